//! Visits the parts of a parsed query or update.

use oxigraph::model::{NamedNode, Term};
use spargebra::algebra::{
    AggregateExpression, Expression, Function, GraphPattern, OrderExpression, PropertyPathExpression,
};
use spargebra::term::{GroundTerm, GroundTermPattern, NamedNodePattern, TermPattern};
use spargebra::{GraphUpdateOperation, Query, Update};

/// What an IRI stands as.
#[derive(Clone, Copy, PartialEq)]
pub enum IriRole {
    Class,
    Property,
    Other,
}

#[allow(unused_variables)]
pub trait Visitor {
    /// Sees an IRI, and may give a term to stand in its place.
    fn iri(&mut self, iri: &NamedNode, role: IriRole) -> Option<Term>;
    /// The term that was just given cannot stand there.
    fn misfit(&mut self) {}
    fn subject(&mut self, variable: &str) {}
    /// Sees a graph pattern before its parts, and may change it.
    fn graph_pattern(&mut self, pattern: &mut GraphPattern) {}
    /// Sees this many triple patterns.
    fn patterns(&mut self, count: usize) {}
    /// Sees `VALUES` with this many rows.
    fn rows(&mut self, count: usize) {}
    fn function(&mut self, function: &Function) {}
    /// Sees the use of another graph or another store, by its keyword.
    fn elsewhere(&mut self, keyword: &'static str) {}
    /// Whether what follows is inserted, rather than matched.
    fn inserting(&mut self, inserting: bool) {}
}

pub trait Walk: Clone {
    fn walk(&mut self, visitor: &mut dyn Visitor);
}

/// The term to stand for `iri`, if there is one and it fits in a `T`.
fn replacement<T: TryFrom<Term>>(iri: &NamedNode, role: IriRole, visitor: &mut dyn Visitor) -> Option<T> {
    let fitted = T::try_from(visitor.iri(iri, role)?).ok();
    if fitted.is_none() {
        visitor.misfit();
    }
    fitted
}

fn named(iri: &mut NamedNode, role: IriRole, visitor: &mut dyn Visitor) {
    if let Some(new) = replacement(iri, role, visitor) {
        *iri = new;
    }
}

fn ground(term: &mut GroundTerm, role: IriRole, visitor: &mut dyn Visitor) {
    if let GroundTerm::NamedNode(iri) = term
        && let Some(new) = replacement(iri, role, visitor)
    {
        *term = new;
    }
}

fn term(term: &mut TermPattern, role: IriRole, visitor: &mut dyn Visitor) {
    if let TermPattern::NamedNode(iri) = term
        && let Some(new) = replacement::<GroundTerm>(iri, role, visitor)
    {
        *term = Term::from(new).into();
    }
}

fn ground_pattern(term: &mut GroundTermPattern, role: IriRole, visitor: &mut dyn Visitor) {
    if let GroundTermPattern::NamedNode(iri) = term
        && let Some(new) = replacement::<GroundTerm>(iri, role, visitor)
    {
        *term = new.into();
    }
}

fn subject(subject: &mut TermPattern, visitor: &mut dyn Visitor) {
    if let TermPattern::Variable(variable) = subject {
        visitor.subject(variable.as_str());
    }
    term(subject, IriRole::Other, visitor);
}

/// Visits a property, and gives the role of its object.
fn property(iri: &mut NamedNode, visitor: &mut dyn Visitor) -> IriRole {
    use oxigraph::model::vocab::{rdf, rdfs};
    named(iri, IriRole::Property, visitor);
    if *iri == rdf::TYPE || *iri == rdfs::SUB_CLASS_OF { IriRole::Class } else { IriRole::Other }
}

fn predicate(predicate: &mut NamedNodePattern, visitor: &mut dyn Visitor) -> IriRole {
    if let NamedNodePattern::NamedNode(iri) = predicate { property(iri, visitor) } else { IriRole::Other }
}

fn path(whole: &mut PropertyPathExpression, visitor: &mut dyn Visitor) -> IriRole {
    use PropertyPathExpression::*;
    match whole {
        NamedNode(iri) => return property(iri, visitor),
        ZeroOrMore(inner) | OneOrMore(inner) | ZeroOrOne(inner) => return path(inner, visitor),
        Sequence(first, last) | Alternative(first, last) => {
            path(first, visitor);
            return path(last, visitor);
        }
        Reverse(inner) => _ = path(inner, visitor),
        NegatedPropertySet(all) => all.iter_mut().for_each(|iri| named(iri, IriRole::Property, visitor)),
    }
    IriRole::Other
}

impl Walk for Expression {
    fn walk(&mut self, visitor: &mut dyn Visitor) {
        use Expression::*;
        match self {
            NamedNode(iri) => match replacement(iri, IriRole::Other, visitor) {
                Some(GroundTerm::NamedNode(iri)) => *self = NamedNode(iri),
                Some(GroundTerm::Literal(literal)) => *self = Literal(literal),
                None => {}
            },
            Literal(_) | Variable(_) | Bound(_) => {}
            Or(a, b)
            | And(a, b)
            | Equal(a, b)
            | SameTerm(a, b)
            | Greater(a, b)
            | GreaterOrEqual(a, b)
            | Less(a, b)
            | LessOrEqual(a, b)
            | Add(a, b)
            | Subtract(a, b)
            | Multiply(a, b)
            | Divide(a, b) => [a, b].into_iter().for_each(|part| part.walk(visitor)),
            UnaryPlus(a) | UnaryMinus(a) | Not(a) => a.walk(visitor),
            If(a, b, c) => [a, b, c].into_iter().for_each(|part| part.walk(visitor)),
            In(a, all) => all.iter_mut().chain([&mut **a]).for_each(|part| part.walk(visitor)),
            Exists(pattern) => pattern.walk(visitor),
            Coalesce(all) => all.iter_mut().for_each(|part| part.walk(visitor)),
            FunctionCall(function, all) => {
                visitor.function(function);
                all.iter_mut().for_each(|part| part.walk(visitor));
            }
        }
    }
}

impl Walk for GraphPattern {
    fn walk(&mut self, visitor: &mut dyn Visitor) {
        use GraphPattern::*;
        visitor.graph_pattern(self);
        match self {
            Bgp { patterns } => patterns.iter_mut().for_each(|triple| {
                visitor.patterns(1);
                subject(&mut triple.subject, visitor);
                term(&mut triple.object, predicate(&mut triple.predicate, visitor), visitor);
            }),
            Path { subject: start, path: steps, object } => {
                subject(start, visitor);
                term(object, path(steps, visitor), visitor);
            }
            Join { left, right } | Lateral { left, right } | Union { left, right } | Minus { left, right } => {
                [left, right].into_iter().for_each(|part| part.walk(visitor))
            }
            LeftJoin { left, right, expression } => {
                [left, right].into_iter().for_each(|part| part.walk(visitor));
                expression.iter_mut().for_each(|expression| expression.walk(visitor));
            }
            Filter { expr: expression, inner } | Extend { inner, expression, .. } => {
                inner.walk(visitor);
                expression.walk(visitor);
            }
            Values { bindings, .. } => {
                visitor.rows(bindings.len());
                bindings.iter_mut().flatten().flatten().for_each(|value| ground(value, IriRole::Other, visitor))
            }
            OrderBy { inner, expression } => {
                inner.walk(visitor);
                for OrderExpression::Asc(key) | OrderExpression::Desc(key) in expression {
                    key.walk(visitor);
                }
            }
            Project { inner, .. } | Distinct { inner } | Reduced { inner } | Slice { inner, .. } => inner.walk(visitor),
            Group { inner, aggregates, .. } => {
                inner.walk(visitor);
                for (_, aggregate) in aggregates {
                    if let AggregateExpression::FunctionCall { expr, .. } = aggregate {
                        expr.walk(visitor);
                    }
                }
            }
            Graph { name, inner } => {
                if let NamedNodePattern::NamedNode(iri) = name {
                    named(iri, IriRole::Other, visitor);
                }
                inner.walk(visitor);
            }
            Service { .. } => visitor.elsewhere("SERVICE"),
        }
    }
}

impl Walk for Query {
    fn walk(&mut self, visitor: &mut dyn Visitor) {
        let (Query::Select { pattern, .. }
        | Query::Ask { pattern, .. }
        | Query::Construct { pattern, .. }
        | Query::Describe { pattern, .. }) = self;
        pattern.walk(visitor);
    }
}

impl Walk for Update {
    fn walk(&mut self, visitor: &mut dyn Visitor) {
        for operation in &mut self.operations {
            match operation {
                GraphUpdateOperation::InsertData { data } => {
                    visitor.inserting(true);
                    for quad in data {
                        if let oxigraph::model::NamedOrBlankNode::NamedNode(iri) = &mut quad.subject {
                            named(iri, IriRole::Other, visitor);
                        }
                        let role = property(&mut quad.predicate, visitor);
                        if let Term::NamedNode(iri) = &quad.object
                            && let Some(new) = replacement::<GroundTerm>(iri, role, visitor)
                        {
                            quad.object = new.into();
                        }
                    }
                }
                GraphUpdateOperation::DeleteData { data } => data.iter_mut().for_each(|quad| {
                    named(&mut quad.subject, IriRole::Other, visitor);
                    ground(&mut quad.object, property(&mut quad.predicate, visitor), visitor);
                }),
                GraphUpdateOperation::DeleteInsert { delete, insert, pattern, .. } => {
                    pattern.walk(visitor);
                    for quad in delete {
                        if let GroundTermPattern::NamedNode(iri) = &mut quad.subject {
                            named(iri, IriRole::Other, visitor);
                        }
                        ground_pattern(&mut quad.object, predicate(&mut quad.predicate, visitor), visitor);
                    }
                    visitor.inserting(true);
                    for quad in insert {
                        if let TermPattern::NamedNode(iri) = &mut quad.subject {
                            named(iri, IriRole::Other, visitor);
                        }
                        term(&mut quad.object, predicate(&mut quad.predicate, visitor), visitor);
                    }
                }
                GraphUpdateOperation::Load { .. } => visitor.elsewhere("LOAD"),
                GraphUpdateOperation::Clear { .. } => visitor.elsewhere("CLEAR"),
                GraphUpdateOperation::Create { .. } => visitor.elsewhere("CREATE"),
                GraphUpdateOperation::Drop { .. } => visitor.elsewhere("DROP"),
            }
            visitor.inserting(false);
        }
    }
}
