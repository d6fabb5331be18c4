//! The types of a query's variables, as far as the query and the store's properties tell. Where they do not, it is `string`.

use super::text::PLACEHOLDER;
use crate::graph::datatypes::whole_numbers;
use crate::term;
use dsm_runtime::Type;
use oxigraph::model::vocab::xsd;
use oxigraph::model::{NamedNode, NamedNodeRef, Term, Variable};
use spargebra::algebra::{
    AggregateExpression, AggregateFunction, Expression, Function, GraphPattern, PropertyPathExpression as Path,
};
use spargebra::term::{GroundTerm, NamedNodePattern, TermPattern};
use std::collections::HashMap;

pub type Types = HashMap<Variable, Type>;

/// The type of a field that holds the values of a datatype.
pub fn type_of_datatype(datatype: NamedNodeRef<'_>) -> Type {
    match datatype {
        xsd::DECIMAL | xsd::DOUBLE | xsd::FLOAT => Type::Float,
        xsd::BOOLEAN => Type::Bool,
        xsd::DATE_TIME | xsd::DATE_TIME_STAMP => Type::Time,
        xsd::DURATION | xsd::DAY_TIME_DURATION => Type::Duration,
        _ if whole_numbers(datatype.as_str()).is_some() => Type::Int,
        _ => Type::String,
    }
}

/// The type of a field that holds this term. A value that its own type cannot hold, such as a month, is text.
pub fn type_of_term(term: &Term) -> Type {
    let Term::Literal(literal) = term else { return Type::Iri };
    let ty = type_of_datatype(literal.datatype());
    if ty == Type::String || term::to_value(term, ty).is_some() { ty } else { Type::String }
}

/// A type that holds the values of both.
pub fn either(a: Type, b: Type) -> Type {
    a.unify(b).unwrap_or(Type::String)
}

pub struct Typing<'a> {
    /// The types of the `$field`s, by their numbers.
    pub fields: &'a [Option<Type>],
    pub of_values: &'a dyn Fn(&str) -> Option<Type>,
}

impl Typing<'_> {
    pub fn variables(&self, pattern: &GraphPattern) -> Types {
        use GraphPattern::*;
        let of_object = |object: &TermPattern, ty: Option<Type>| match object {
            TermPattern::Variable(variable) => Types::from([(variable.clone(), ty.unwrap_or(Type::String))]),
            _ => Types::new(),
        };
        match pattern {
            Bgp { patterns } => {
                let each = patterns.iter().map(|triple| match &triple.predicate {
                    NamedNodePattern::NamedNode(property) => {
                        of_object(&triple.object, (self.of_values)(property.as_str()))
                    }
                    NamedNodePattern::Variable(_) => of_object(&triple.object, None),
                });
                each.fold(Types::new(), of_join)
            }
            Path { path, object, .. } => of_object(object, self.end_of(path)),
            Join { left, right } | Lateral { left, right } => of_join(self.variables(left), self.variables(right)),
            Union { left, right } | LeftJoin { left, right, .. } => {
                merged(self.variables(left), self.variables(right), either)
            }
            Extend { inner, variable, expression } => {
                let mut types = self.variables(inner);
                types.insert(variable.clone(), self.expression(expression, &types));
                types
            }
            Values { variables, bindings } => {
                let of_value = |value: &GroundTerm| match value {
                    GroundTerm::NamedNode(iri) => self.of_iri(iri),
                    GroundTerm::Literal(literal) => type_of_term(&literal.clone().into()),
                };
                let column =
                    |at: usize| bindings.iter().filter_map(|row| row[at].as_ref()).map(of_value).reduce(either);
                variables
                    .iter()
                    .enumerate()
                    .filter_map(|(at, variable)| Some((variable.clone(), column(at)?)))
                    .collect()
            }
            Group { inner, aggregates, .. } => {
                let mut types = self.variables(inner);
                for (variable, aggregate) in aggregates {
                    types.insert(variable.clone(), self.aggregate(aggregate, &types));
                }
                types
            }
            Project { inner, variables } => {
                let mut types = self.variables(inner);
                types.retain(|variable, _| variables.contains(variable));
                types
            }
            Minus { left: inner, .. }
            | Filter { inner, .. }
            | Graph { inner, .. }
            | OrderBy { inner, .. }
            | Distinct { inner }
            | Reduced { inner }
            | Slice { inner, .. } => self.variables(inner),
            Service { .. } => Types::new(),
        }
    }

    fn end_of(&self, path: &Path) -> Option<Type> {
        match path {
            Path::NamedNode(property) => (self.of_values)(property.as_str()),
            Path::Sequence(_, last) | Path::OneOrMore(last) => self.end_of(last),
            Path::Alternative(a, b) => [a, b].into_iter().filter_map(|path| self.end_of(path)).reduce(either),
            _ => Some(Type::String),
        }
    }

    /// An IRI can be the placeholder of a field.
    pub fn of_iri(&self, iri: &NamedNode) -> Type {
        let Some(number) = iri.as_str().strip_prefix(PLACEHOLDER) else { return Type::Iri };
        let ty = number.parse().ok().and_then(|number: usize| *self.fields.get(number)?);
        ty.filter(|ty| Type::ALL.contains(ty) && *ty != Type::Bytes).unwrap_or(Type::String)
    }

    fn aggregate(&self, aggregate: &AggregateExpression, types: &Types) -> Type {
        let AggregateExpression::FunctionCall { name, expr, .. } = aggregate else { return Type::Int };
        match (name, self.expression(expr, types)) {
            (AggregateFunction::Count, _) | (AggregateFunction::Sum, Type::Int) => Type::Int,
            (AggregateFunction::Sum | AggregateFunction::Avg, _) => Type::Float,
            (AggregateFunction::Min | AggregateFunction::Max | AggregateFunction::Sample, ty) => ty,
            _ => Type::String,
        }
    }

    fn expression(&self, expression: &Expression, types: &Types) -> Type {
        use Expression::*;
        let of = |part: &Expression| self.expression(part, types);
        match expression {
            NamedNode(iri) => self.of_iri(iri),
            Literal(literal) => type_of_term(&literal.clone().into()),
            Variable(variable) => types.get(variable).copied().unwrap_or(Type::String),
            Or(..) | And(..) | Not(_) | Bound(_) | Exists(_) | In(..) | Equal(..) | SameTerm(..) | Greater(..)
            | GreaterOrEqual(..) | Less(..) | LessOrEqual(..) => Type::Bool,
            Add(a, b) | Subtract(a, b) | Multiply(a, b) => match [of(a), of(b)] {
                [Type::Int, Type::Int] => Type::Int,
                [Type::Time | Type::Duration, _] | [_, Type::Time | Type::Duration] => Type::String,
                _ => Type::Float,
            },
            Divide(..) => Type::Float,
            UnaryPlus(inner) | UnaryMinus(inner) => as_number(of(inner)),
            If(_, a, b) => either(of(a), of(b)),
            Coalesce(all) => all.iter().map(of).reduce(either).unwrap_or(Type::String),
            FunctionCall(function, arguments) => result_of(function, arguments.first().map(of)),
        }
    }
}

fn as_number(ty: Type) -> Type {
    if ty == Type::Int { ty } else { Type::Float }
}

fn result_of(function: &Function, argument: Option<Type>) -> Type {
    use Function::*;
    match function {
        StrLen | Year | Month | Day | Hours | Minutes => Type::Int,
        Rand | Seconds => Type::Float,
        Abs | Ceil | Floor | Round => as_number(argument.unwrap_or(Type::Float)),
        LangMatches | Contains | StrStarts | StrEnds | Regex | IsIri | IsBlank | IsLiteral | IsNumeric => Type::Bool,
        Now => Type::Time,
        // A cast.
        Custom(datatype) => type_of_datatype(datatype.as_ref()),
        _ => Type::String,
    }
}

/// A value that two patterns share fits both, so the one that tells more decides.
fn of_join(left: Types, right: Types) -> Types {
    merged(left, right, |a, b| if a.is_text() { b } else { a })
}

fn merged(mut left: Types, right: Types, merge: fn(Type, Type) -> Type) -> Types {
    for (variable, ty) in right {
        left.entry(variable).and_modify(|known| *known = merge(*known, ty)).or_insert(ty);
    }
    left
}
