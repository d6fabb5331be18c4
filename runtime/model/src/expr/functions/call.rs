//! Finds the function that a call means, and checks its arguments.

use super::declaration::{Accepts, Body, CallSite, Form, Gives, Outcome};
use super::{Function, all, function_names};
use crate::expr::compile::{Compiled, combine_many, describe, widen};
use crate::expr::eval::Node;
use crate::expr::{Ast, Compiler, Expr, Scope};
use crate::{Problem, Type, Value};
use std::fmt;
use std::sync::Arc;

/// The functions of `aggregate` that people try elsewhere.
const OVER_WINDOWS: [&str; 9] = ["count", "sum", "avg", "min", "max", "median", "stddev", "first", "last"];

type Closure = dyn Fn(&[Value]) -> Outcome + Send + Sync;

/// A function's body, with what was worked out for it at compile time.
#[derive(Clone)]
pub(in crate::expr) struct Callable {
    body: Arc<Closure>,
    /// Tells it from other functions in a dump, by which operators compare compiled expressions.
    pub meaning: Option<Arc<str>>,
}

impl Callable {
    pub fn new(body: impl Fn(&[Value]) -> Outcome + Send + Sync + 'static) -> Self {
        Self { body: Arc::new(body), meaning: None }
    }

    pub fn apply(&self, arguments: &[Value]) -> Value<'static> {
        (self.body)(arguments).unwrap_or_default()
    }

    /// The expression that applies it to these arguments.
    pub fn of(self, arguments: Vec<Expr>, ty: Option<Type>) -> Expr {
        combine_many(arguments, ty, |nodes| Node::Call(self, nodes))
    }
}

impl fmt::Debug for Callable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Callable({:?})", self.meaning)
    }
}

/// Compiles a call of a built-in function.
pub(in crate::expr) fn call(compiler: &Compiler<'_>, name: &str, written: &[Ast], scope: &mut dyn Scope) -> Compiled {
    let mut candidates: Vec<&Function> = all().filter(|function| function.name() == name).collect();
    if candidates.is_empty() {
        let known = function_names().map(String::from).chain(scope.functions()).chain(compiler.0.function_names());
        return Err(misplaced(name, written).unwrap_or_else(|| Problem::unknown("function", name, known)));
    }
    let signatures = one_of(candidates.iter().map(|function| format!("`{}`", function.signature)));
    candidates.retain(|function| function.takes(written.len()));
    match candidates.first().map(|function| &function.form) {
        Some(Form::Special(compile)) => return compile(compiler, written, scope),
        Some(Form::Typed { .. }) => {}
        None => {
            let count = written.len();
            let problem =
                Problem::new(format!("`{name}` does not take {count} argument{}", if count == 1 { "" } else { "s" }));
            return Err(misplaced(name, written).unwrap_or(problem.hint(format!("write {signatures}"))));
        }
    }
    let mut arguments = written.iter().map(|ast| compiler.compile(ast, scope)).collect::<Compiled<Vec<Expr>>>()?;
    for position in 0..arguments.len() {
        let first = arguments[0].ty;
        let wanted: Vec<Accepts> = candidates.iter().filter_map(|function| accepts(function, position)).collect();
        if let [only] = wanted[..] {
            let argument = std::mem::replace(&mut arguments[position], Expr::null());
            arguments[position] = compiler.coerce(argument, only.exact(first), &written[position].span)?;
        }
        let Some(found) = arguments[position].ty else { continue };
        candidates.retain(|function| accepts(function, position).is_some_and(|accepts| accepts.fits(found, first)));
        if candidates.is_empty() {
            let wanted = one_of(wanted.iter().map(|accepts| accepts.describe(first)));
            let problem = Problem::new(format!("`{name}` needs {wanted} here, not {}", describe(&arguments[position])));
            let misplaced = misplaced(name, written).filter(|_| !found.is_nested());
            return Err(misplaced.unwrap_or(problem.at(&written[position].span)));
        }
    }
    let Form::Typed { gives, body, .. } = &candidates[0].form else {
        unreachable!("`accepts` keeps only typed functions")
    };
    let ty = gives.of(&arguments)?;
    if matches!(gives, Gives::Common) {
        arguments = arguments.into_iter().map(|argument| widen(argument, ty)).collect();
    }
    let callable = match *body {
        Body::Plain(body) => Callable::new(body),
        Body::Zoned(body) => {
            let zone = compiler.0.zone();
            Callable::new(move |values| body(values, &zone))
        }
        Body::Prepared(prepare) => prepare(&CallSite { constants: compiler.0, written, arguments: &arguments })?,
    };
    Ok(callable.of(arguments, ty))
}

fn accepts(function: &Function, position: usize) -> Option<Accepts> {
    let Form::Typed { accepts, .. } = &function.form else { return None };
    accepts.get(position).copied()
}

/// The error for a function of windows that stands outside one.
fn misplaced(name: &str, written: &[Ast]) -> Option<Problem> {
    if ["min", "max"].contains(&name) && written.len() > 1 {
        return Some(
            Problem::new(format!("`{name}` takes one list")).hint("compare values with `least` and `greatest`"),
        );
    }
    OVER_WINDOWS.contains(&name).then(|| {
        Problem::new(format!("`{name}` sums up many tuples, so it cannot stand here"))
            .hint("use it in `aggregate`, and not inside another such function")
    })
}

fn one_of(choices: impl Iterator<Item = String>) -> String {
    let mut choices: Vec<String> = choices.collect();
    choices.dedup();
    choices.join(" or ")
}

impl Accepts {
    /// The one type that it stands for, if it does.
    fn exact(self, first: Option<Type>) -> Option<Type> {
        match self {
            Self::Only(ty) => Some(ty),
            Self::Item => first?.item(),
            Self::Any | Self::Such(..) => None,
        }
    }

    fn fits(self, ty: Type, first: Option<Type>) -> bool {
        match self {
            Self::Any => true,
            Self::Only(only) => ty == only,
            Self::Such(test, _) => test(ty),
            Self::Item => self.exact(first).is_none_or(|item| item.unify(ty).is_some()),
        }
    }

    fn describe(self, first: Option<Type>) -> String {
        match self {
            Self::Such(_, description) => description.into(),
            _ => self.exact(first).map_or("a value".into(), Type::with_article),
        }
    }
}

impl Gives {
    fn of(self, arguments: &[Expr]) -> Result<Option<Type>, Problem> {
        let first = arguments.first().and_then(Expr::ty);
        Ok(match self {
            Self::Fixed(ty) => Some(ty),
            Self::ListOf(item) => Some(Type::list(item)?),
            Self::First => first,
            Self::Item => first.and_then(Type::item),
            Self::FromItem(rule) => first.and_then(Type::item).map(rule),
            Self::Common => arguments.iter().filter_map(Expr::ty).reduce(|a, b| a.unify(b).unwrap_or(a)),
        })
    }
}
