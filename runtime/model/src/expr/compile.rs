//! Type-checks a syntax tree and turns it into an [`Expr`].

use super::eval::{Node, Outcomes};
use super::functions::{Function, SIGNATURES, Signature, format_time};
use super::{Ast, BinaryOp, Expr, Slot, Syntax, arithmetic, function_names};
use crate::{Problem, Schema, Span, Type, Value, time};
use jiff::tz::TimeZone;
use std::cmp::Ordering;

type Compiled<T = Expr> = Result<T, Problem>;

/// The names that an operator offers to its expressions.
pub trait Scope {
    /// The slot and type of a name such as `co2` or `prev.co2`.
    fn find(&mut self, path: &[String]) -> Option<(Slot, Type)>;

    /// The names that it knows, to suggest one.
    fn names(&self) -> Vec<String>;

    /// A better message than "unknown field" for this name, if there is one.
    fn explain(&self, _path: &[String]) -> Option<Problem> {
        None
    }

    /// Takes over a call that is the operator's own, such as `avg(x)`, and gives the slot of its result.
    fn call(&mut self, _compiler: &Compiler<'_>, _name: &str, _arguments: &[Ast]) -> Option<Compiled<(Slot, Type)>> {
        None
    }

    /// The names of those calls, to suggest one.
    fn functions(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The fields of one tuple, in group 0.
impl Scope for &Schema {
    fn find(&mut self, path: &[String]) -> Option<(Slot, Type)> {
        let [name] = path else { return None };
        self.index_of(name).map(|index| (Slot { group: 0, index }, self.fields()[index].ty))
    }

    fn names(&self) -> Vec<String> {
        Schema::names(self).map(String::from).collect()
    }
}

/// No fields, for constants.
impl Scope for () {
    fn find(&mut self, _: &[String]) -> Option<(Slot, Type)> {
        None
    }

    fn names(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What a package offers to its expressions.
pub trait Constants {
    /// The package's zone.
    fn zone(&self) -> TimeZone;
    /// The value and type of a variable.
    fn variable(&self, path: &[String]) -> Option<(Value<'static>, Type)>;
    /// Whether a variable holds months, which no expression can use.
    fn holds_months(&self, _path: &[String]) -> bool {
        false
    }
    /// The names of the variables.
    fn names(&self) -> Vec<String>;
    /// The value of `env(name)`.
    fn env(&self, name: &str) -> Compiled<Value<'static>>;
    /// Hears of each field that an expression reads.
    fn note_field(&self, _path: &[String], _ty: Type, _span: &Span) {}
}

fn months() -> Problem {
    Problem::new("a month has no fixed length, so only a window can use it").hint("count in days, as in `30d`")
}

/// Compiles the expressions of one package.
#[derive(Clone, Copy)]
pub struct Compiler<'a>(pub &'a dyn Constants);

impl Compiler<'_> {
    /// Compiles an expression of any type.
    pub fn compile(&self, ast: &Ast, scope: &mut dyn Scope) -> Compiled {
        self.unplaced(ast, scope).map_err(|problem| problem.at(&ast.span))
    }

    /// Compiles an expression that must have this type. An int serves as a float, and a constant string as a time.
    pub fn compile_as(&self, ast: &Ast, ty: Type, scope: &mut dyn Scope) -> Compiled {
        let expr = self.coerce(self.compile(ast, scope)?, Some(ty), &ast.span)?;
        match expr.ty {
            Some(found)
                if found != ty && !(found.is_text() && ty.is_text()) && (found, ty) != (Type::Int, Type::Float) =>
            {
                let wanted = if ty == Type::Bool { "a condition".into() } else { ty.with_article() };
                let problem =
                    Problem::new(format!("expected {wanted}, but this is {}", found.with_article())).at(&ast.span);
                Err(if ty == Type::Duration && found.is_number() {
                    problem.hint("give it a unit, as in `30s` or `5min`")
                } else {
                    problem
                })
            }
            _ => Ok(Expr { ty: Some(ty), ..widen(expr, Some(ty)) }),
        }
    }

    /// The value of an expression that reads no field.
    pub fn constant(&self, ast: &Ast, ty: Option<Type>) -> Compiled<Value<'static>> {
        let expr = ty.map_or_else(|| self.compile(ast, &mut ()), |ty| self.compile_as(ast, ty, &mut ()))?;
        Ok(expr.eval(&()).into_owned())
    }

    fn unplaced(&self, ast: &Ast, scope: &mut dyn Scope) -> Compiled {
        match &ast.syntax {
            Syntax::Literal(value) => Ok(literal(value.clone())),
            Syntax::Duration(length) => length.ms().map(|ms| literal(Value::Duration(ms))).ok_or_else(months),
            Syntax::Name(path) => self.name(path, &ast.span, scope),
            Syntax::Call(name, arguments) => match scope.call(self, name, arguments) {
                Some(result) => result.map(slot),
                None => self.call(name, arguments, scope),
            },
            Syntax::Not(inner) => {
                Ok(combine([self.compile_as(inner, Type::Bool, scope)?], BOOL, |[a]| Node::Not(a.into())))
            }
            Syntax::IsNull(inner) => Ok(combine([self.compile(inner, scope)?], BOOL, |[a]| Node::IsNull(a.into()))),
            Syntax::Negate(inner) => match self.compile(inner, scope)? {
                inner if inner.ty == Some(Type::Duration) => {
                    calculate(BinaryOp::Subtract, literal(Value::Duration(0)), inner)
                }
                inner if inner.ty.is_none_or(Type::is_number) => {
                    calculate(BinaryOp::Subtract, literal(Value::Int(0)), inner)
                }
                inner => Err(Problem::new(format!("cannot negate {}", describe(&inner)))),
            },
            Syntax::Binary(op @ (BinaryOp::And | BinaryOp::Or), left, right) => {
                let sides = [self.compile_as(left, Type::Bool, scope)?, self.compile_as(right, Type::Bool, scope)?];
                Ok(combine(sides, BOOL, |sides| {
                    if *op == BinaryOp::And { Node::And(sides.into()) } else { Node::Or(sides.into()) }
                }))
            }
            Syntax::Binary(op, left, right) => {
                let (a, b) = (self.compile(left, scope)?, self.compile(right, scope)?);
                let Some(outcomes) = Outcomes::of(*op) else { return calculate(*op, a, b) };
                let a = self.coerce(a, b.ty, &left.span)?;
                let b = self.coerce(b, a.ty, &right.span)?;
                compare(outcomes, a, b)
            }
            Syntax::In(item, list) => self.among(item, list, scope),
            Syntax::List(_) => {
                Err(Problem::new("a list is not a value").hint("test for one of several values with `x in [a, b]`"))
            }
            Syntax::Object(_) => Err(Problem::new("an object is not a value")),
        }
    }

    fn name(&self, path: &[String], span: &Span, scope: &mut dyn Scope) -> Compiled {
        if let Some(found) = scope.find(path) {
            self.0.note_field(path, found.1, span);
            return Ok(slot(found));
        }
        if let Some((value, ty)) = self.0.variable(path) {
            return if self.0.holds_months(path) { Err(months()) } else { Ok(Expr { ty: Some(ty), ..literal(value) }) };
        }
        let mut known = scope.names();
        let what = if known.is_empty() { "variable" } else { "field" };
        known.extend(self.0.names());
        Err(scope.explain(path).unwrap_or_else(|| Problem::unknown(what, &path.join("."), known)))
    }

    /// Reads a constant string as a time where a time is wanted.
    fn coerce(&self, expr: Expr, wanted: Option<Type>, span: &Span) -> Compiled {
        let (Some(Type::Time), Some(Value::Text(text))) = (wanted, expr.as_constant()) else { return Ok(expr) };
        match time::parse_iso(text, &self.0.zone()) {
            Some(ms) => Ok(literal(Value::Time(ms))),
            None => Err(Problem::new("this string is not a time").hint("write it as \"2027-02-03T08:00\"").at(span)),
        }
    }

    fn among(&self, item: &Ast, list: &[Ast], scope: &mut dyn Scope) -> Compiled {
        let item = self.compile(item, scope)?;
        let (mut constants, mut parts) = (Vec::new(), Vec::new());
        for ast in list {
            let member = self.coerce(self.compile(ast, scope)?, item.ty, &ast.span)?;
            comparable(&item, &member).map_err(|problem| problem.at(&ast.span))?;
            match member.as_constant() {
                Some(value) if !value.is_null() && item.ty.is_some() => constants.push(value.clone()),
                _ => parts.push(member),
            }
        }
        constants.sort_by(|a, b| a.compare(b).unwrap_or(Ordering::Equal));
        parts.insert(0, item);
        Ok(combine_many(parts, BOOL, |mut nodes| Node::In(nodes.remove(0).into(), constants, nodes)))
    }

    /// Compiles values that must share a type, and gives that type.
    fn alike(&self, name: &str, arguments: &[Ast], scope: &mut dyn Scope) -> Compiled<(Vec<Expr>, Option<Type>)> {
        let (mut parts, mut ty) = (Vec::new(), None::<Type>);
        for ast in arguments {
            let part = self.coerce(self.compile(ast, scope)?, ty, &ast.span)?;
            ty = match ty.zip(part.ty) {
                Some((a, b)) => Some(a.unify(b).ok_or_else(|| {
                    Problem::new(format!("`{name}` cannot give both {} and {}", a.with_article(), b.with_article()))
                        .at(&ast.span)
                })?),
                None => ty.or(part.ty),
            };
            parts.push(part);
        }
        Ok((parts.into_iter().map(|part| widen(part, ty)).collect(), ty))
    }

    fn call(&self, name: &str, arguments: &[Ast], scope: &mut dyn Scope) -> Compiled {
        match (name, arguments) {
            ("if", [condition, _, _]) => {
                let condition = self.compile_as(condition, Type::Bool, scope)?;
                let (mut branches, ty) = self.alike(name, &arguments[1..], scope)?;
                Ok(combine([condition, branches.remove(0), branches.remove(0)], ty, |parts| Node::If(parts.into())))
            }
            ("if", _) => Err(Problem::new("`if` takes a condition and two values")),
            ("coalesce" | "least" | "greatest", []) => Err(Problem::new(format!("`{name}` needs at least one value"))),
            ("coalesce" | "least" | "greatest", _) => {
                let (parts, ty) = self.alike(name, arguments, scope)?;
                Ok(combine_many(parts, ty, |nodes| match name {
                    "coalesce" => Node::Coalesce(nodes),
                    "least" => Node::Call(Function::Extreme(Ordering::Less), nodes),
                    _ => Node::Call(Function::Extreme(Ordering::Greater), nodes),
                }))
            }
            ("env", [Ast { syntax: Syntax::Literal(Value::Text(variable)), .. }]) => {
                Ok(Expr { ty: Some(Type::String), ..literal(self.0.env(variable)?) })
            }
            ("env", _) => Err(Problem::new("`env` takes the name of an environment variable, in quotes")),
            _ => match SIGNATURES.iter().find(|signature| signature.name == name) {
                Some(signature) => self.function(signature, arguments, scope),
                None if ["min", "max"].contains(&name) && arguments.len() > 1 => {
                    Err(Problem::new(format!("unknown function `{name}`"))
                        .hint("compare values with `least` and `greatest`"))
                }
                None if ["count", "sum", "avg", "min", "max", "stddev", "first", "last"].contains(&name) => {
                    Err(Problem::new(format!("`{name}` sums up many tuples, so it cannot stand here"))
                        .hint("use it in `aggregate`, and not inside another such function"))
                }
                None => {
                    Err(Problem::unknown("function", name, function_names().map(String::from).chain(scope.functions())))
                }
            },
        }
    }

    fn function(&self, signature: &Signature, arguments: &[Ast], scope: &mut dyn Scope) -> Compiled {
        let (name, least, most) = (signature.name, signature.required, signature.arguments.len());
        if !(least..=most).contains(&arguments.len()) {
            let count = if least == most { format!("{most}") } else { format!("{least} or {most}") };
            return Err(Problem::new(format!(
                "`{name}` takes {count} argument{}, not {}",
                if most == 1 { "" } else { "s" },
                arguments.len()
            )));
        }
        let mut parts = Vec::new();
        for (ast, accepts) in arguments.iter().zip(signature.arguments) {
            let part = self.compile(ast, scope)?;
            if part.ty.is_some_and(|ty| !accepts.fits(ty)) {
                return Err(Problem::new(format!(
                    "`{name}` needs {} here, not {}",
                    accepts.describe(),
                    describe(&part)
                ))
                .at(&ast.span));
            }
            parts.push(part);
        }
        let mut function = Function::Plain(signature.body, self.0.zone());
        let bad_pattern =
            |error: &dyn std::fmt::Display| Problem::new(format!("bad pattern: {error}")).at(&arguments[1].span);
        match (name, parts.get(1).and_then(Expr::as_constant).and_then(Value::as_text)) {
            ("matches", Some(pattern)) => {
                function = Function::Matches(regex_lite::Regex::new(pattern).map_err(|error| bad_pattern(&error))?)
            }
            ("format", Some(pattern)) if !pattern.contains('%') => {
                return Err(bad_pattern(&"it has no field").hint("write it as in \"%Y-%m-%d %H:%M\""));
            }
            ("format", Some(pattern)) => {
                drop(format_time(0, pattern, &self.0.zone()).map_err(|error| bad_pattern(&error))?)
            }
            _ => {}
        }
        let ty = signature.result.or(parts[0].ty);
        Ok(combine_many(parts, ty, |nodes| Node::Call(function, nodes)))
    }
}

const BOOL: Option<Type> = Some(Type::Bool);

fn describe(expr: &Expr) -> String {
    expr.ty.map_or("null".into(), Type::with_article)
}

fn literal(value: Value<'static>) -> Expr {
    let ty = match value {
        Value::Null => None,
        Value::Bool(_) => Some(Type::Bool),
        Value::Int(_) => Some(Type::Int),
        Value::Float(_) => Some(Type::Float),
        Value::Text(_) => Some(Type::String),
        Value::Time(_) => Some(Type::Time),
        Value::Duration(_) => Some(Type::Duration),
    };
    Expr { node: Node::Constant(value), ty, slots: Vec::new() }
}

fn slot((slot, ty): (Slot, Type)) -> Expr {
    Expr { node: Node::Slot(slot), ty: Some(ty), slots: vec![slot] }
}

/// An expression that reads no slot is worked out at once.
fn folded(node: Node, ty: Option<Type>, slots: Vec<Slot>) -> Expr {
    let node = if slots.is_empty() { Node::Constant(node.value(&()).into_owned()) } else { node };
    Expr { node, ty, slots }
}

fn combine<const N: usize>(parts: [Expr; N], ty: Option<Type>, make: impl FnOnce([Node; N]) -> Node) -> Expr {
    let slots = parts.iter().flat_map(|part| &part.slots).copied().collect();
    folded(make(parts.map(|part| part.node)), ty, slots)
}

fn combine_many(parts: Vec<Expr>, ty: Option<Type>, make: impl FnOnce(Vec<Node>) -> Node) -> Expr {
    let slots = parts.iter().flat_map(|part| &part.slots).copied().collect();
    folded(make(parts.into_iter().map(|part| part.node).collect()), ty, slots)
}

fn widen(expr: Expr, ty: Option<Type>) -> Expr {
    if (expr.ty, ty) == (Some(Type::Int), Some(Type::Float)) {
        combine([expr], ty, |[a]| Node::Widen(a.into()))
    } else {
        expr
    }
}

fn comparable(a: &Expr, b: &Expr) -> Compiled<()> {
    match a.ty.zip(b.ty) {
        Some((x, y)) if x.unify(y).is_none() => {
            let problem = Problem::new(format!("cannot compare {} with {}", describe(a), describe(b)));
            Err(if x == Type::Duration && y.is_number() {
                problem.hint("give the number a unit, as in `30s`")
            } else {
                problem
            })
        }
        _ => Ok(()),
    }
}

fn compare(outcomes: Outcomes, a: Expr, b: Expr) -> Compiled {
    comparable(&a, &b)?;
    let small = |expr: &Expr| matches!(expr.as_constant(), Some(Value::Int(n)) if n.unsigned_abs() < 1 << 53);
    // A small int is exact as a float, and no other int rounds to it.
    let exact = small(&a) || small(&b) || (a.ty, b.ty) == (Some(Type::Float), Some(Type::Float));
    let limit = b.as_constant().and_then(Value::as_float);
    Ok(combine([a, b], BOOL, |sides| match (&sides[0], limit) {
        (Node::Slot(slot), Some(limit)) if exact => Node::Threshold(outcomes, *slot, limit),
        _ if exact => Node::CompareFloats(outcomes, sides.into()),
        _ => Node::Compare(outcomes, sides.into()),
    }))
}

fn calculate(op: BinaryOp, a: Expr, b: Expr) -> Compiled {
    let (Some(x), Some(y)) = (a.ty, b.ty) else {
        let known = a.ty.or(b.ty);
        return Ok(Expr { ty: known.and_then(|ty| arithmetic::result_type(op, ty, ty)).or(known), ..Expr::null() });
    };
    let Some(ty) = arithmetic::result_type(op, x, y) else {
        let problem = Problem::new(format!("cannot apply `{}` to {} and {}", op.symbol(), describe(&a), describe(&b)));
        return Err(if op == BinaryOp::Add && (x.is_text() || y.is_text()) {
            problem.hint("turn a value into text with `string(x)`")
        } else {
            problem
        });
    };
    let on_floats = ty == Type::Float && x.is_number();
    Ok(combine([a, b], Some(ty), |sides| {
        if on_floats { Node::FloatArithmetic(op, sides.into()) } else { Node::Arithmetic(op, sides.into()) }
    }))
}
