//! Type-checks a syntax tree and turns it into an [`Expr`].

use super::eval::{Node, Outcomes};
use super::functions::{self, Callable};
use super::{Ast, BinaryOp, Constants, Expr, Scope, Slot, Syntax, arithmetic};
use crate::{Problem, Span, Type, Value, time};
use std::cmp::Ordering;

pub(super) type Compiled<T = Expr> = Result<T, Problem>;

fn months() -> Problem {
    Problem::new("a month has no fixed length, so only a window can use it").hint("count in days, as in `30d`")
}

/// Compiles the expressions of one package.
#[derive(Clone, Copy)]
pub struct Compiler<'a>(pub &'a dyn Constants);

impl Compiler<'_> {
    /// Compiles an expression of any type.
    pub fn compile(&self, ast: &Ast, scope: &mut dyn Scope) -> Compiled {
        let mut expr = self.unplaced(ast, scope).map_err(|problem| problem.at(&ast.span))?;
        if let Node::Call(callable, _) = &mut expr.node {
            callable.meaning.get_or_insert_with(|| meaning(&ast.syntax).into());
        }
        Ok(expr)
    }

    /// Compiles an expression that must have this type. An int serves as a float, and a constant string as a time.
    pub fn compile_as(&self, ast: &Ast, ty: Type, scope: &mut dyn Scope) -> Compiled {
        let expr = self.beside(ast, Some(ty), scope)?;
        match expr.ty {
            Some(found) if !found.serves_as(ty) => {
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
            Syntax::Call(name, arguments) => self.call(name, arguments, scope),
            Syntax::Named(name, _) => Err(Problem::new(format!("this function has no option `{name}`"))),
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
                let a = self.compile(left, scope)?;
                let b = self.beside(right, a.ty.filter(|ty| ty.is_nested()), scope)?;
                let Some(outcomes) = Outcomes::of(*op) else { return calculate(*op, a, b) };
                let a = self.coerce(a, b.ty, &left.span)?;
                let b = self.coerce(b, a.ty, &right.span)?;
                compare(outcomes, a, b)
            }
            Syntax::In(item, list) => self.among(item, list, scope),
            Syntax::List(items) => self.list(items, scope),
            Syntax::Object(members) => self.record(members, scope),
            Syntax::Index(list, index) => self.index(list, index, scope),
            Syntax::Member(record, name) => self.member(record, name, scope),
            Syntax::Lambda(..) => Err(Problem::new("`x => …` cannot stand here")
                .hint("it is the second argument of functions such as `transform` and `keep`")),
        }
    }

    /// The program's own functions come first, so that a new built-in one changes no program.
    fn call(&self, name: &str, arguments: &[Ast], scope: &mut dyn Scope) -> Compiled {
        if let Some(defined) = self.0.function(name) {
            return defined?.call(self, arguments, scope);
        }
        let name = name.strip_prefix(super::BUILT_IN).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name);
        match scope.call(self, name, arguments) {
            Some(result) => result.map(slot),
            None => functions::call(self, name, arguments, scope),
        }
    }

    /// The longest start of the path that is a field or a variable counts. The rest names members of records.
    fn name(&self, path: &[String], span: &Span, scope: &mut dyn Scope) -> Compiled {
        for length in (1..=path.len()).rev() {
            let (start, members) = path.split_at(length);
            let found = self.field_or_variable(start, span, scope)?;
            if let Some(found) = found.filter(|found| members.is_empty() || found.ty.is_some_and(Type::is_nested)) {
                return members.iter().try_fold(found, |record, name| super::nested::member_of(record, name));
            }
        }
        let mut known = scope.names();
        let what = if known.is_empty() { "variable" } else { "field" };
        known.extend(self.0.names());
        Err(scope.explain(path).unwrap_or_else(|| Problem::unknown(what, &path.join("."), known)))
    }

    fn field_or_variable(&self, path: &[String], span: &Span, scope: &mut dyn Scope) -> Compiled<Option<Expr>> {
        if let Some(found) = scope.find(path) {
            if !scope.is_local(&path[0]) {
                self.0.note_field(path, found.1, span);
            }
            return Ok(Some(slot(found)));
        }
        match self.0.variable(path) {
            Some(_) if self.0.holds_months(path) => Err(months()),
            found => Ok(found.map(|(value, ty)| constant(value, ty))),
        }
    }

    /// Compiles an expression that stands beside one of type `beside`, from which `[]` and a time in quotes take theirs.
    pub(super) fn beside(&self, ast: &Ast, beside: Option<Type>, scope: &mut dyn Scope) -> Compiled {
        match (&ast.syntax, beside) {
            (Syntax::List(items), Some(ty @ Type::List(item)))
                if items.iter().all(is_untyped) || item.ty() == Type::Time =>
            {
                let items = items.iter().map(|ast| self.compile_as(ast, item.ty(), scope));
                Ok(super::nested::list_of(items.collect::<Compiled<_>>()?, ty))
            }
            _ => self.coerce(self.compile(ast, scope)?, beside, &ast.span),
        }
    }

    /// Reads a constant string as a time where a time is wanted.
    pub(super) fn coerce(&self, expr: Expr, wanted: Option<Type>, span: &Span) -> Compiled {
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

    /// Compiles values that must share a type, and gives that type. `holder` starts the error, as in "`if` cannot give".
    pub(super) fn alike(
        &self,
        holder: &str,
        values: &[Ast],
        scope: &mut dyn Scope,
    ) -> Compiled<(Vec<Expr>, Option<Type>)> {
        let mut parts = vec![Expr::null(); values.len()];
        let mut ty = None::<Type>;
        let mut order: Vec<usize> = (0..values.len()).collect();
        order.sort_by_key(|&index| is_untyped(&values[index]));
        for index in order {
            let part = self.beside(&values[index], ty, scope)?;
            ty = match ty.zip(part.ty) {
                Some((a, b)) => Some(a.unify(b).ok_or_else(|| {
                    Problem::new(format!("{holder} both {} and {}", a.with_article(), b.with_article()))
                        .at(&values[index].span)
                })?),
                None => ty.or(part.ty),
            };
            parts[index] = part;
        }
        Ok((parts.into_iter().map(|part| widen(part, ty)).collect(), ty))
    }
}

/// What a call does, leaving out its arguments.
fn meaning(syntax: &Syntax) -> String {
    match syntax {
        Syntax::Call(name, _) => format!("{name}()"),
        Syntax::Name(path) => format!("{path:?}"),
        Syntax::Member(_, name) => format!(".{name}"),
        Syntax::Object(members) => format!("{{{:?}}}", members.iter().map(|(key, _)| key).collect::<Vec<_>>()),
        other => format!("{:?}", std::mem::discriminant(other)),
    }
}

/// Whether it is `null`, `[]` or a list of such, which have no type of their own.
fn is_untyped(ast: &Ast) -> bool {
    match &ast.syntax {
        Syntax::Literal(value) => value.is_null(),
        Syntax::List(items) => items.iter().all(is_untyped),
        _ => false,
    }
}

pub(super) const BOOL: Option<Type> = Some(Type::Bool);

pub(super) fn describe(expr: &Expr) -> String {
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
        Value::Bytes(_) => Some(Type::Bytes),
        Value::List(_) | Value::Record(_) => unreachable!("the parser makes no literal of a list or a record"),
    };
    Expr { node: Node::Constant(value), ty, slots: Vec::new() }
}

pub(super) fn constant(value: Value<'static>, ty: Type) -> Expr {
    Expr { node: Node::Constant(value), ty: Some(ty), slots: Vec::new() }
}

pub(super) fn slot((slot, ty): (Slot, Type)) -> Expr {
    Expr { node: Node::Slot(slot), ty: Some(ty), slots: vec![slot] }
}

/// An expression that reads no slot is worked out at once.
pub(super) fn folded(node: Node, ty: Option<Type>, slots: Vec<Slot>) -> Expr {
    let node = if slots.is_empty() { Node::Constant(node.value(&()).into_owned()) } else { node };
    Expr { node, ty, slots }
}

pub(super) fn combine<const N: usize>(
    parts: [Expr; N],
    ty: Option<Type>,
    make: impl FnOnce([Node; N]) -> Node,
) -> Expr {
    let slots = parts.iter().flat_map(|part| &part.slots).copied().collect();
    folded(make(parts.map(|part| part.node)), ty, slots)
}

pub(super) fn combine_many(parts: Vec<Expr>, ty: Option<Type>, make: impl FnOnce(Vec<Node>) -> Node) -> Expr {
    let slots = parts.iter().flat_map(|part| &part.slots).copied().collect();
    folded(make(parts.into_iter().map(|part| part.node).collect()), ty, slots)
}

pub(super) fn widen(expr: Expr, ty: Option<Type>) -> Expr {
    match expr.ty.zip(ty) {
        Some((Type::Int, Type::Float)) => combine([expr], ty, |[a]| Node::Widen(a.into())),
        Some((own, wider)) if own.is_nested() && own != wider => {
            Callable::new(move |values| Some(values[0].widened(wider))).of(vec![expr], ty)
        }
        _ => expr,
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
    let sides = [a, b].map(|side| widen(side, Some(ty).filter(|ty| ty.is_nested())));
    Ok(combine(sides, Some(ty), |sides| {
        if on_floats { Node::FloatArithmetic(op, sides.into()) } else { Node::Arithmetic(op, sides.into()) }
    }))
}
