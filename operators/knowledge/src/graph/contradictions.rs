//! The rules of OWL 2 RL that conclude "false": finds the axioms that the rest of a graph contradicts.

use super::expressions::{Constraint, Expression};
use super::terms::Id;
use super::words::*;
use super::{Finding, Graph, Ids};
use crate::logic::Node;
use std::collections::HashMap;

/// Each axiom is found once, with the first case against it.
pub fn find(graph: &Graph) -> Vec<Finding> {
    let classes =
        [NOTHING, IRREFLEXIVE, ASYMMETRIC, FUNCTIONAL, ALL_DIFFERENT, ALL_DISJOINT_CLASSES, ALL_DISJOINT_PROPERTIES];
    let properties =
        [DIFFERENT, DISJOINT_CLASS, COMPLEMENT, DISJOINT_PROPERTY, SOURCE_INDIVIDUAL, AT_MOST, AT_MOST_OF, RANGE];
    let patterns = classes.map(|class| [None, Some(TYPE), Some(class)]).into_iter();
    let patterns =
        patterns.chain(properties.map(|word| [None, Some(word), None])).chain([[None, Some(SUB_CLASS), Some(NOTHING)]]);
    let check = |axiom| {
        let message = format!("the ontology contradicts itself: {}", Checker(graph).case_against(axiom)?);
        Some(Finding { axiom, message, hint: None })
    };
    patterns.flat_map(|pattern| graph.index.stated(pattern)).filter_map(check).collect()
}

#[derive(Clone, Copy)]
struct Checker<'a>(&'a Graph);

impl Checker<'_> {
    fn name(self, id: Id) -> String {
        format!("`{}`", self.0.describe(id))
    }

    fn holds(self, triple: Ids) -> bool {
        self.0.index.contains(triple)
    }

    fn members(self, class: Id) -> impl Iterator<Item = Id> {
        self.0.index.matching([None, Some(TYPE), Some(class)]).map(|[member, ..]| member)
    }

    fn pairs(self, property: Id) -> impl Iterator<Item = (Id, Id)> {
        self.0.index.matching([None, Some(property), None]).map(|[subject, _, object]| (subject, object))
    }

    fn values(self, subject: Id, property: Id) -> impl Iterator<Item = Id> {
        self.0.index.matching([Some(subject), Some(property), None]).map(|[.., value]| value)
    }

    fn case_against(self, [subject, word, object]: Ids) -> Option<String> {
        let listed = || {
            let lists = [MEMBERS, DISTINCT_MEMBERS].into_iter().flat_map(|word| self.0.stated_values(subject, word));
            lists.filter_map(|list| self.0.list(list)).next()
        };
        match (word, object) {
            (DIFFERENT, _) => self.not_different(&[subject, object]),
            (DISJOINT_CLASS | COMPLEMENT, _) => self.shared_member(&[subject, object]),
            (DISJOINT_PROPERTY, _) => self.shared_pair(&[subject, object]),
            (SOURCE_INDIVIDUAL, _) => self.denied(subject, object),
            (AT_MOST | AT_MOST_OF, _) => self.too_many(subject),
            (RANGE, _) => self.unlisted_value(subject, object),
            (SUB_CLASS, _) => {
                let member = self.members(subject).next()?;
                Some(format!("{} is a {}, which can have no members", self.name(member), self.name(subject)))
            }
            (_, NOTHING) => Some(format!("{} is a `Nothing`", self.name(subject))),
            (_, ALL_DIFFERENT) => self.not_different(&listed()?),
            (_, ALL_DISJOINT_CLASSES) => self.shared_member(&listed()?),
            (_, ALL_DISJOINT_PROPERTIES) => self.shared_pair(&listed()?),
            (_, FUNCTIONAL) => self.pairs(subject).find_map(|(holder, _)| self.two_values(holder, subject)),
            (_, IRREFLEXIVE) => {
                let (holder, _) = self.pairs(subject).find(|(a, b)| a == b)?;
                Some(format!("the irreflexive {} links {} to itself", self.name(subject), self.name(holder)))
            }
            _ => {
                let (a, b) = self.pairs(subject).find(|&(a, b)| self.holds([b, subject, a]))?;
                Some(format!(
                    "the asymmetric {} links {} and {} both ways",
                    self.name(subject),
                    self.name(a),
                    self.name(b)
                ))
            }
        }
    }

    fn not_different(self, individuals: &[Id]) -> Option<String> {
        let names = |individual| std::iter::once(individual).chain(self.values(individual, SAME));
        let (_, [a, b]) = overlap(individuals, names)?;
        Some(format!("{} and {} are both the same and different", self.name(a), self.name(b)))
    }

    fn shared_member(self, classes: &[Id]) -> Option<String> {
        let (member, [a, b]) = overlap(classes, |class| self.members(class))?;
        Some(format!("{} is both a {} and a {}, which are disjoint", self.name(member), self.name(a), self.name(b)))
    }

    fn shared_pair(self, properties: &[Id]) -> Option<String> {
        let ((subject, object), [a, b]) = overlap(properties, |property| self.pairs(property))?;
        let [subject, object, a, b] = [subject, object, a, b].map(|id| self.name(id));
        Some(format!("both {a} and {b}, which are disjoint, link {subject} to {object}"))
    }

    fn unlisted_value(self, property: Id, range: Id) -> Option<String> {
        let value = |id| Node::of_term(self.0.terms.get(id).clone());
        let listed: Vec<Node> = self.0.enumerated_values(range)?.into_iter().map(value).collect();
        let (holder, unlisted) = self.pairs(property).find(|&(_, id)| !listed.contains(&value(id)))?;
        let [holder, property, unlisted] = [holder, property, unlisted].map(|id| self.name(id));
        Some(format!("{holder} has the {property} {unlisted}, which its range does not list"))
    }

    /// Of a negative property assertion.
    fn denied(self, assertion: Id, source: Id) -> Option<String> {
        let property = self.values(assertion, ASSERTION_PROPERTY).next()?;
        let mut targets = [TARGET_INDIVIDUAL, TARGET_VALUE].into_iter().flat_map(|word| self.values(assertion, word));
        let target = targets.find(|&target| self.holds([source, property, target]))?;
        Some(format!(
            "{} links {} to {}, and is said not to",
            self.name(property),
            self.name(source),
            self.name(target)
        ))
    }

    fn too_many(self, restriction: Id) -> Option<String> {
        self.0.expressions(restriction).into_iter().find_map(|expression| {
            let Expression::Restriction(property, Constraint::AtMost(most, filler)) = expression else { return None };
            let counts = |value: &Id| {
                filler == THING
                    || self.holds([*value, TYPE, filler])
                    || super::datatypes::holds(self.0.terms.get(filler), self.0.terms.get(*value))
            };
            self.members(restriction).find_map(|member| match most {
                0 => self.values(member, property).find(counts).map(|value| {
                    format!(
                        "{} can have no such {}, and has {}",
                        self.name(member),
                        self.name(property),
                        self.name(value)
                    )
                }),
                1 if self.values(member, property).all(|value| counts(&value)) => self.two_values(member, property),
                _ => None,
            })
        })
    }

    /// Two individuals can be the same, but two different literals cannot.
    fn two_values(self, holder: Id, property: Id) -> Option<String> {
        let mut literals = self.values(holder, property).filter(|&value| self.0.terms.get(value).is_literal());
        let value = |id| Node::of_term(self.0.terms.get(id).clone());
        let first = literals.next()?;
        let second = literals.find(|&other| value(other) != value(first))?;
        let [holder, property, first, second] = [holder, property, first, second].map(|id| self.name(id));
        Some(format!("{holder} can have one {property}, and has {first} and {second}"))
    }
}

/// An item that two of these `owners` have, and those two.
fn overlap<T, I>(owners: &[Id], items: impl Fn(Id) -> I) -> Option<(T, [Id; 2])>
where
    T: Copy + Eq + std::hash::Hash,
    I: Iterator<Item = T>,
{
    let mut first_owners = HashMap::new();
    for (at, &owner) in owners.iter().enumerate() {
        for item in items(owner) {
            let first = *first_owners.entry(item).or_insert(at);
            if first != at {
                return Some((item, [owners[first], owner]));
            }
        }
    }
    None
}
