//! Reads each parameter as its declared kind.

use super::constants::{PackageConstants, tree_of};
use super::{Definition, Snippet};
use crate::expr::{self, Ast, Syntax};
use crate::{Declaration, Kind, OperatorSpec, PER_PARTITION, Param, Place, Problem, Type, Value, VariableType};
use std::collections::BTreeMap;

pub(super) enum Read {
    Constant(Value<'static>),
    Snippets(Vec<Snippet>),
    Definitions(Vec<Definition>),
    Body(String),
}

pub(super) fn read(
    spec: &OperatorSpec,
    declaration: &Declaration,
    constants: &PackageConstants<'_>,
    problems: &mut Vec<Problem>,
) -> BTreeMap<String, Read> {
    let mut misspelt = false;
    for name in spec.params.keys().filter(|name| declaration.parameter(name).is_none()) {
        let mut problem =
            Problem::unknown("option", name, declaration.parameters.iter().map(|parameter| &parameter.name));
        problem.message = format!("`{}` has no option `{name}`", spec.kind);
        problems.push(problem.in_parameter(name));
        misspelt = true;
    }
    if spec.params.get(PER_PARTITION).is_some_and(|mark| !matches!(mark, Param::Bool(_))) {
        problems.push(Problem::new("expected `true` or `false`").in_parameter(PER_PARTITION));
    }
    let mut values = BTreeMap::new();
    for parameter in &declaration.parameters {
        let (name, default) = (&parameter.name, parameter.default.clone().map(Param::Expr));
        match spec
            .params
            .get(name)
            .filter(|param| !matches!(param, Param::List(items) if items.is_empty()))
            .or(default.as_ref())
        {
            Some(param) => {
                drop(values.insert(name.clone(), read_one(name, parameter.kind, param, constants, problems)))
            }
            None if parameter.required && !misspelt => {
                problems.push(Problem::new(format!("`{}` needs `{name}`", spec.kind)).hint(&parameter.help))
            }
            None => {}
        }
    }
    values
}

/// A single value as source text.
pub(super) fn source_text(param: &Param) -> Option<String> {
    match param {
        Param::Bool(b) => Some(b.to_string()),
        Param::Int(n) => Some(n.to_string()),
        Param::Float(x) => Some(format!("{x:?}")),
        Param::Text(text) | Param::Expr(text) => Some(text.clone()),
        Param::List(_) => None,
    }
}

pub(super) fn read_one(
    name: &str,
    kind: Kind,
    param: &Param,
    constants: &PackageConstants<'_>,
    problems: &mut Vec<Problem>,
) -> Read {
    if kind.is_constant() {
        return Read::Constant(constant(name, kind, param, constants).unwrap_or_else(|problem| {
            problems.push(problem.in_parameter(name));
            Value::Null
        }));
    }
    let items = match param {
        Param::List(items) if kind.is_list() => items.as_slice(),
        single => std::slice::from_ref(single),
    };
    let (mut snippets, mut definitions) = (Vec::new(), Vec::new());
    for (index, item) in items.iter().enumerate() {
        let place = Place::Parameter(name.into(), index);
        let result = match (kind, source_text(item)) {
            (_, None) => Err(Problem::new("expected one value, not a list")),
            (Kind::Body, Some(text)) => return Read::Body(text),
            (Kind::Definitions, Some(text)) => definition(&text, &place).map(|definition| definitions.push(definition)),
            (Kind::Names, Some(text)) => names(&text)
                .map(|names| snippets.extend(names.into_iter().map(|ast| Snippet { ast, place: place.clone() }))),
            (_, Some(text)) => expr::parse(&text).map(|ast| snippets.push(Snippet { ast, place: place.clone() })),
        };
        problems.extend(result.err().map(|problem| problem.within(&place)));
    }
    if kind == Kind::Definitions { Read::Definitions(definitions) } else { Read::Snippets(snippets) }
}

fn definition(text: &str, place: &Place) -> Result<Definition, Problem> {
    let (named, ast) = expr::parse_definition(text)?;
    let bare = named.is_none();
    let own_name = ast.as_name().map(|name| (name.to_string(), ast.span.clone()));
    let (name, name_span) = named
        .or(own_name)
        .ok_or_else(|| Problem::new("this value needs a name").hint("write `name = …`").at(&ast.span))?;
    Ok(Definition { name, name_span, bare, value: Snippet { ast, place: place.clone() } })
}

fn names(text: &str) -> Result<Vec<Ast>, Problem> {
    let names = match expr::parse(text)? {
        Ast { syntax: Syntax::List(items), .. } => items,
        single => vec![single],
    };
    match names.iter().find(|ast| ast.as_name().is_none()) {
        Some(Ast { syntax: Syntax::Literal(Value::Text(_)), span }) => {
            Err(Problem::new("expected the name of a field, without quotes").at(span))
        }
        Some(other) => Err(Problem::new("expected the name of a field")
            .hint("work the value out in a `map` first")
            .at(&other.span)),
        None => Ok(names),
    }
}

fn is_never(ast: &Ast) -> bool {
    match &ast.syntax {
        Syntax::Literal(Value::Text(word)) => word == Kind::NEVER,
        _ => ast.as_name() == Some(Kind::NEVER),
    }
}

fn constant(
    name: &str,
    kind: Kind,
    param: &Param,
    constants: &PackageConstants<'_>,
) -> Result<Value<'static>, Problem> {
    let ty = match kind {
        Kind::Path => VariableType::Path,
        Kind::Bool => VariableType::Value(Type::Bool),
        Kind::Int => VariableType::Value(Type::Int),
        Kind::Float => VariableType::Value(Type::Float),
        Kind::Duration | Kind::DurationOrNever => VariableType::Value(Type::Duration),
        Kind::Time => VariableType::Value(Type::Time),
        _ => VariableType::Value(Type::String),
    };
    let value = tree_of(param, ty).and_then(|ast| {
        if kind == Kind::Path && name == super::connections::LOCATION {
            constants.connection.replace(constants.connection_in(&ast));
        }
        value_of(kind, &ast, ty, constants)
    });
    value.map_err(|mut problem| {
        if kind == Kind::DurationOrNever {
            problem.hint.get_or_insert_with(|| "write a duration, such as `30s`, or `never`".into());
        }
        problem
    })
}

fn value_of(
    kind: Kind,
    ast: &Ast,
    ty: VariableType,
    constants: &PackageConstants<'_>,
) -> Result<Value<'static>, Problem> {
    let value = match (kind, ast.as_name()) {
        (Kind::DurationOrNever, _) if is_never(ast) => Value::text(Kind::NEVER),
        (Kind::Word(words), Some(word)) if words.contains(&word) || !constants.has_variable(&[word.into()]) => {
            Value::text(word.to_string())
        }
        _ => constants.value_of(ast, ty)?,
    };
    match (kind, &value) {
        (Kind::Word(words), Value::Text(word)) if !words.contains(&word.as_ref()) => {
            Err(Problem::unknown("choice", word, words))
        }
        (_, Value::Null) if !constants.unknown.get() => Err(Problem::new("this value is null")),
        _ => Ok(value),
    }
}
