//! Reads OWL's class expressions and lists from the stated triples, and puts them into words.

use super::Graph;
use super::terms::Id;
use super::words::*;
use crate::sparql::split;
use oxigraph::model::Term;
use std::collections::{BTreeSet, HashSet};

/// The properties that make their subject an expression.
const CONSTRUCTORS: [Id; 7] = [INTERSECTION, UNION, ONE_OF, COMPLEMENT, ON_PROPERTY, ON_DATATYPE, DATATYPE_COMPLEMENT];
/// How much of an expression a message shows.
const SHOWN_DEPTH: usize = 3;
const SHOWN_MEMBERS: usize = 4;

pub enum Expression {
    Intersection(Vec<Id>),
    Union(Vec<Id>),
    OneOf(Vec<Id>),
    Complement(Id),
    /// A restriction of a property.
    Restriction(Id, Constraint),
    /// A datatype with facets, or the complement of one.
    NarrowedDatatype(Id),
    /// Its list is none.
    Broken,
}

#[derive(Clone, Copy)]
pub enum Constraint {
    Some(Id),
    Only(Id),
    Value(Id),
    /// At most this many values, of this class.
    AtMost(u64, Id),
    AtLeast(u64, Id),
    Exactly(u64, Id),
    Itself,
}

impl Graph {
    pub(super) fn stated_values(&self, subject: Id, property: Id) -> impl Iterator<Item = Id> {
        self.index.stated([Some(subject), Some(property), None]).map(|[.., value]| value)
    }

    /// None if a cell lacks its member or its rest, has two, or comes twice.
    pub(super) fn list(&self, mut cell: Id) -> Option<Vec<Id>> {
        let only = |cell, property| {
            let mut values = self.stated_values(cell, property);
            values.next().filter(|_| values.next().is_none())
        };
        let mut seen = HashSet::new();
        let mut members = Vec::new();
        while cell != NIL {
            members.push(only(cell, FIRST).filter(|_| seen.insert(cell))?);
            cell = only(cell, REST)?;
        }
        Some(members)
    }

    /// The values of a data range that is an enumeration.
    pub(super) fn enumerated_values(&self, range: Id) -> Option<Vec<Id>> {
        let values = self.list(self.stated_values(range, ONE_OF).next()?)?;
        values.iter().all(|&value| self.terms.get(value).is_literal()).then_some(values)
    }

    /// The nodes that stand for an expression.
    pub(super) fn defined_classes(&self) -> BTreeSet<Id> {
        let triples = CONSTRUCTORS.into_iter().flat_map(|word| self.index.stated([None, Some(word), None]));
        triples.map(|[class, ..]| class).collect()
    }

    /// What a node stands for: nothing if it is a plain class, and as a rule one expression.
    pub(super) fn expressions(&self, class: Id) -> Vec<Expression> {
        let mut found = Vec::new();
        for word in CONSTRUCTORS {
            for value in self.stated_values(class, word) {
                let listed = |make: fn(Vec<Id>) -> Expression| self.list(value).map_or(Expression::Broken, make);
                match word {
                    INTERSECTION => found.push(listed(Expression::Intersection)),
                    UNION => found.push(listed(Expression::Union)),
                    ONE_OF => found.push(listed(Expression::OneOf)),
                    COMPLEMENT => found.push(Expression::Complement(value)),
                    ON_PROPERTY => {
                        let constraints = self.constraints(class);
                        found.extend(constraints.is_empty().then_some(Expression::Broken));
                        found.extend(constraints.into_iter().map(|it| Expression::Restriction(value, it)));
                    }
                    _ => found.push(Expression::NarrowedDatatype(value)),
                }
            }
        }
        found
    }

    fn constraints(&self, restriction: Id) -> Vec<Constraint> {
        let filler =
            [ON_CLASS, ON_DATA_RANGE].into_iter().find_map(|word| self.stated_values(restriction, word).next());
        let constraint = |[_, word, value]: [Id; 3]| {
            let count =
                || if let Term::Literal(count) = self.terms.get(value) { count.value().parse().ok() } else { None };
            Some(match word {
                SOME_VALUES => Constraint::Some(value),
                ALL_VALUES => Constraint::Only(value),
                HAS_VALUE => Constraint::Value(value),
                HAS_SELF => Constraint::Itself,
                AT_MOST => Constraint::AtMost(count()?, THING),
                AT_MOST_OF => Constraint::AtMost(count()?, filler?),
                AT_LEAST => Constraint::AtLeast(count()?, THING),
                AT_LEAST_OF => Constraint::AtLeast(count()?, filler?),
                EXACTLY => Constraint::Exactly(count()?, THING),
                EXACTLY_OF => Constraint::Exactly(count()?, filler?),
                _ => return None,
            })
        };
        self.index.stated([Some(restriction), None, None]).filter_map(constraint).collect()
    }

    /// A term as Protégé shows it: its local name, or its expression in the Manchester syntax.
    pub(super) fn describe(&self, id: Id) -> String {
        self.describe_within(id, SHOWN_DEPTH)
    }

    fn describe_within(&self, id: Id, depth: usize) -> String {
        match self.terms.get(id) {
            Term::NamedNode(iri) if split(iri.as_str()).1.is_empty() => return iri.to_string(),
            Term::NamedNode(iri) => return split(iri.as_str()).1.into(),
            Term::Literal(literal) => return format!("{:?}", literal.value()),
            Term::BlankNode(_) if depth == 0 => return "…".into(),
            Term::BlankNode(_) => {}
        }
        let part = |id: Id| self.describe_within(id, depth - 1);
        let joined = |members: &[Id], separator: &str| {
            let shown = members.iter().take(SHOWN_MEMBERS).map(|&member| part(member));
            shown.chain((members.len() > SHOWN_MEMBERS).then(|| "…".into())).collect::<Vec<_>>().join(separator)
        };
        let text = match self.expressions(id).into_iter().next() {
            Some(Expression::Intersection(members)) => joined(&members, " and "),
            Some(Expression::Union(members)) => joined(&members, " or "),
            Some(Expression::OneOf(members)) => return format!("{{{}}}", joined(&members, ", ")),
            Some(Expression::Complement(class)) => format!("not {}", part(class)),
            Some(Expression::NarrowedDatatype(datatype)) => return format!("{}[…]", part(datatype)),
            Some(Expression::Restriction(property, constraint)) => {
                let counted = |word: &str, count: u64, class: Id| match class {
                    THING => format!("{word} {count}"),
                    _ => format!("{word} {count} {}", part(class)),
                };
                let constraint = match constraint {
                    Constraint::Some(class) => format!("some {}", part(class)),
                    Constraint::Only(class) => format!("only {}", part(class)),
                    Constraint::Value(value) => format!("value {}", part(value)),
                    Constraint::AtMost(count, class) => counted("max", count, class),
                    Constraint::AtLeast(count, class) => counted("min", count, class),
                    Constraint::Exactly(count, class) => counted("exactly", count, class),
                    Constraint::Itself => "Self".into(),
                };
                format!("{} {constraint}", part(property))
            }
            Some(Expression::Broken) | None => match self.stated_values(id, INVERSE).next() {
                Some(property) => format!("inverse {}", part(property)),
                None => return "[…]".into(),
            },
        };
        if depth == SHOWN_DEPTH { text } else { format!("({text})") }
    }
}
