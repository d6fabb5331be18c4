//! Lua's values as the module's arguments, and problems as Lua's errors.

use crate::edit::{Handle, OperatorEdit};
use crate::session::calling_line;
use dsm_runtime::{Param, Problem};
use mlua::{Lua, MetaMethod, Table, UserData, UserDataMethods, Value};
use std::collections::BTreeMap;

pub type Converted<T> = Result<T, Problem>;

/// What `dsm.expr` gives: source text, where a string would be taken literally.
pub struct Expression(pub String);

impl UserData for Expression {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::ToString, |_, this, ()| Ok(this.0.clone()));
    }
}

/// A problem as an error at the calling line.
pub fn raise(lua: &Lua, problem: &Problem) -> mlua::Error {
    mlua::Error::runtime(calling_line(lua).map_or_else(|| problem.to_string(), |line| format!("{line}: {problem}")))
}

pub fn expected(what: &str, found: &Value) -> Problem {
    Problem::new(format!("expected {what}, found {}", found.type_name()))
}

pub fn text(value: &Value, what: &str) -> Converted<String> {
    let Value::String(text) = value else { return Err(expected(what, value)) };
    text.to_str()
        .map(|text| text.to_string())
        .map_err(|_| Problem::new("this string is not UTF-8").hint("save the file as UTF-8"))
}

pub fn number(value: &Value, what: &str) -> Converted<f64> {
    match *value {
        Value::Integer(number) => Ok(number as f64),
        Value::Number(number) => Ok(number),
        _ => Err(expected(what, value)),
    }
}

/// A whole number from 1.
pub fn count(value: &Value, what: &str) -> Converted<usize> {
    let whole = match *value {
        Value::Integer(number) => usize::try_from(number).ok(),
        Value::Number(number) if number.fract() == 0.0 => Some(number as usize),
        _ => None,
    };
    whole.filter(|&number| number > 0).ok_or_else(|| Problem::new(format!("{what} is a whole number from 1")))
}

/// A handle or a name.
pub fn endpoint(value: &Value) -> Converted<Handle> {
    const WHAT: &str = "an operator or its name";
    match value {
        Value::UserData(data) => {
            data.borrow::<Handle>().map(|handle| handle.clone()).map_err(|_| expected(WHAT, value))
        }
        _ => Ok(Handle { name: text(value, WHAT)?, output: None }),
    }
}

/// A handle or a name, where one output would make no sense.
pub fn operator(value: &Value) -> Converted<String> {
    match endpoint(value)? {
        Handle { name, output: None } => Ok(name),
        Handle { name, .. } => Err(Problem::new(format!("expected an operator, found an output of `{name}`"))),
    }
}

pub fn scalar(value: &Value) -> Converted<Param> {
    const WHAT: &str = "a string, a number, a boolean or `dsm.expr(…)`";
    match value {
        Value::Boolean(value) => Ok(Param::Bool(*value)),
        Value::Integer(value) => Ok(Param::Int(*value)),
        Value::Number(value) if value.is_finite() => Ok(Param::Float(*value)),
        Value::Number(_) => Err(Problem::new("a number must be finite")),
        Value::UserData(data) => {
            data.borrow::<Expression>().map(|source| Param::Expr(source.0.clone())).map_err(|_| expected(WHAT, value))
        }
        _ => text(value, WHAT).map(Param::Text),
    }
}

/// A scalar, or a list of them.
pub fn param(value: &Value) -> Converted<Param> {
    let Value::Table(table) = value else { return scalar(value) };
    let mut entries = entries(table)?;
    entries.sort_by_key(|(key, _)| key.as_integer());
    if !entries.iter().zip(1..).all(|((key, _), index)| key.as_integer() == Some(index)) {
        return Err(Problem::new("expected a list, without keys or gaps")
            .hint(r#"write definitions as { "x = a + 1", "y = b" }"#));
    }
    entries.iter().map(|(_, item)| scalar(item)).collect::<Converted<_>>().map(Param::List)
}

/// A table of parameters, in the order of their names so that the same error comes first on every run.
pub fn settings(value: &Value) -> Converted<Vec<OperatorEdit>> {
    let mut named = match value {
        Value::Nil => Vec::new(),
        Value::Table(table) => {
            let named = entries(table)?.into_iter().map(|(key, value)| Ok((text(&key, "a parameter's name")?, value)));
            named
                .collect::<Converted<_>>()
                .map_err(|problem| problem.hint(r#"name each one, as in { where = "x > 1" }"#))?
        }
        other => return Err(expected("a table of parameters", other)),
    };
    named.sort_by(|(a, _), (b, _)| a.cmp(b));
    let setting = |(name, value): (String, Value)| match param(&value) {
        Ok(param) => Ok(OperatorEdit::Parameter(name, param)),
        Err(mut problem) => {
            problem.message = format!("`{name}`: {}", problem.message);
            Err(problem)
        }
    };
    named.into_iter().map(setting).collect()
}

/// A table of options that are no operator's.
pub fn options(value: &Value) -> Converted<BTreeMap<String, Param>> {
    let option = |setting| if let OperatorEdit::Parameter(name, param) = setting { Some((name, param)) } else { None };
    Ok(settings(value)?.into_iter().filter_map(option).collect())
}

fn entries(table: &Table) -> Converted<Vec<(Value, Value)>> {
    // mlua keeps each value on a stack of its own, which a table without bound would overflow.
    const MAX_ENTRIES: usize = 10_000;
    let entries = table.pairs().take(MAX_ENTRIES + 1).collect::<mlua::Result<Vec<_>>>();
    match entries.map_err(|error| Problem::new(error.to_string()))? {
        entries if entries.len() > MAX_ENTRIES => {
            Err(Problem::new(format!("a table can have at most {MAX_ENTRIES} entries here")))
        }
        entries => Ok(entries),
    }
}
