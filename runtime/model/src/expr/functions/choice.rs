//! Functions that choose among values, and those that read the machine's settings.

use super::{Callable, Family, Function};
use crate::expr::compile::{Compiled, combine, combine_many, constant};
use crate::expr::eval::Node;
use crate::expr::{Ast, Compiler, Scope, Syntax};
use crate::{Problem, Type, Value};
use std::cmp::Ordering;

pub(super) fn family() -> Family {
    let functions = vec![
Function::special("if(condition, a, b)", choose)
.help("`a` if the condition is true, else `b`.")
.example(r#"if(2 > 1, "on", "off")"#, r#""on""#).example("if(null, 1, 0.5)", "0.5"),
Function::special("coalesce(a, …)", coalesce)
.help("The first that is not null.")
.example("coalesce(null, 7)", "7"),
Function::special("nullif(a, b)", null_if)
.help("Null if `a` equals `b`, else `a`. It suits a sensor's code for an error.")
.example("nullif(-127, -127)", "null").example("nullif(21.5, -127)", "21.5"),
Function::special("least(a, …)", |compiler, values, scope| extreme(Ordering::Less, compiler, values, scope))
.help("The least of those that are not null.")
.example("least(3, null, 2.5)", "2.5"),
Function::special("greatest(a, …)", |compiler, values, scope| extreme(Ordering::Greater, compiler, values, scope))
.help("The greatest of those that are not null.")
.example("greatest(1min, 90s)", "90.0"),
Function::special("env(name, [default])", env)
.help("An environment variable, read when the network starts. Without a default, one that is not set is an error.")
.example(r#"env("DSM_HUB", "localhost")"#, r#""localhost""#),
Function::special("secret(file)", secret)
.help("The text of a file, without its last line end, read when the network starts. Messages conceal it, as they do `env`.")
.example(r#"secret("/dev/null")"#, r#""""#),
];
    Family { name: "Choices", details: "", functions }
}

fn choose(compiler: &Compiler<'_>, arguments: &[Ast], scope: &mut dyn Scope) -> Compiled {
    let condition = compiler.compile_as(&arguments[0], Type::Bool, scope)?;
    let (mut branches, ty) = compiler.alike("`if` cannot give", &arguments[1..], scope)?;
    Ok(combine([condition, branches.remove(0), branches.remove(0)], ty, |parts| Node::If(parts.into())))
}

fn coalesce(compiler: &Compiler<'_>, values: &[Ast], scope: &mut dyn Scope) -> Compiled {
    let (parts, ty) = compiler.alike("`coalesce` cannot give", values, scope)?;
    Ok(combine_many(parts, ty, Node::Coalesce))
}

fn null_if(compiler: &Compiler<'_>, values: &[Ast], scope: &mut dyn Scope) -> Compiled {
    let (parts, ty) = compiler.alike("`nullif` cannot take", values, scope)?;
    let unless_equal =
        Callable::new(|a| (a[0].compare(&a[1]) != Some(Ordering::Equal)).then(|| a[0].clone().into_owned()));
    Ok(unless_equal.of(parts, ty))
}

fn extreme(wanted: Ordering, compiler: &Compiler<'_>, values: &[Ast], scope: &mut dyn Scope) -> Compiled {
    let holder = if wanted.is_lt() { "`least` cannot give" } else { "`greatest` cannot give" };
    let (parts, ty) = compiler.alike(holder, values, scope)?;
    Ok(Callable::new(move |values| extreme_of(values, wanted)).of(parts, ty))
}

/// The least or the greatest of the values that are not null.
pub(super) fn extreme_of(values: &[Value], wanted: Ordering) -> Option<Value<'static>> {
    let known = values.iter().filter(|value| !value.is_null());
    let best = known.reduce(|best, next| if next.compare(best) == Some(wanted) { next } else { best })?;
    Some(best.clone().into_owned())
}

fn quoted<'a>(ast: &'a Ast, complaint: &str) -> Compiled<&'a str> {
    match &ast.syntax {
        Syntax::Literal(Value::Text(text)) => Ok(text),
        _ => Err(Problem::new(complaint).at(&ast.span)),
    }
}

fn env(compiler: &Compiler<'_>, arguments: &[Ast], _: &mut dyn Scope) -> Compiled {
    let name = quoted(&arguments[0], "`env` takes the name of an environment variable, in quotes")?;
    let default = arguments.get(1).map(|ast| quoted(ast, "the default of `env` stands in quotes")).transpose()?;
    Ok(constant(compiler.0.env(name, default)?, Type::String))
}

fn secret(compiler: &Compiler<'_>, arguments: &[Ast], _: &mut dyn Scope) -> Compiled {
    let file = quoted(&arguments[0], "`secret` takes the name of a file, in quotes")?;
    Ok(constant(compiler.0.secret(file)?, Type::String))
}
