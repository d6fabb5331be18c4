//! An expression, to SPARQL. Null is an unbound variable or an error, whose logic has the same three values.
//! Times and durations are whole milliseconds, and an `iri` is its text.

use super::Rewriter;
use crate::scep::Outcome;
use crate::scep::model::{Name, as_aggregate};
use crate::scep::text::sparql_string;
use crate::scep::types::{Names, is_event};
use dsm_runtime::expr::{Ast, BinaryOp, Expr, Syntax};
use dsm_runtime::{Problem, Type, Value, rdf};

const NULL: &str = "(1 / 0)";
/// Some forms repeat an operand, so the text can double with each level. Parsers are slow on deep brackets too.
const MAX_SIZE: usize = 1 << 16;
const MAX_DEPTH: usize = 24;

#[derive(Clone, Copy)]
pub(super) struct Translator<'a> {
    pub rewriter: &'a Rewriter<'a>,
    /// Outside an aggregate, names are those of the event that ends a sliding window.
    pub ends_window: bool,
}

fn literal(value: &Value<'_>) -> String {
    match value {
        Value::Null => NULL.into(),
        Value::Bool(value) => value.to_string(),
        Value::Text(text) => sparql_string(text),
        Value::Bytes(_) | Value::List(_) | Value::Record(_) => sparql_string(&value.to_string()),
        Value::Float(x) if x.is_sign_negative() => format!("({x:e})"),
        Value::Float(x) => format!("{x:e}"),
        Value::Int(n) | Value::Time(n) | Value::Duration(n) if *n < 0 => format!("({n})"),
        Value::Int(n) | Value::Time(n) | Value::Duration(n) => n.to_string(),
    }
}

fn depth(text: &str) -> usize {
    let step = |depth: &mut usize, c: char| {
        *depth = (*depth + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
        Some(*depth)
    };
    text.chars().scan(0, step).max().unwrap_or(0)
}

impl Translator<'_> {
    fn compile(self, ast: &Ast) -> Outcome<Expr> {
        self.rewriter.compiler.compile(ast, &mut Names { query: self.rewriter.query, aggregates: true })
    }

    fn type_of(self, ast: &Ast) -> Outcome<Option<Type>> {
        Ok(self.compile(ast)?.ty())
    }

    pub fn value(self, ast: &Ast) -> Outcome<String> {
        let expr = self.compile(ast)?;
        let text = match expr.as_constant() {
            Some(value) => literal(value),
            None => self.form(ast, expr.ty()).map_err(|problem| problem.at(&ast.span))?,
        };
        if text.len() > MAX_SIZE || expr.as_constant().is_none() && depth(&text) > MAX_DEPTH {
            return Err(Problem::new("the expression is too large").at(&ast.span));
        }
        Ok(text)
    }

    /// Beside a time, a constant string is one.
    fn beside(self, ast: &Ast, other: Option<Type>) -> Outcome<String> {
        match (other, self.type_of(ast)?) {
            (Some(Type::Time), Some(Type::String)) => Ok(literal(&self.rewriter.compiler.constant(ast, other)?)),
            _ => self.value(ast),
        }
    }

    fn form(self, ast: &Ast, ty: Option<Type>) -> Outcome<String> {
        if let Some(name) = Name::of(ast) {
            let variable = self.rewriter.name(name, self.ends_window);
            let may_be_iri = ty == Some(Type::Iri) || ty == Some(Type::String) && self.may_hold_iri(name);
            return Ok(if may_be_iri { format!("STR({variable})") } else { variable });
        }
        if let Some((function, arguments)) = as_aggregate(ast) {
            return Self { ends_window: false, ..self }.aggregate(function, arguments.first());
        }
        Ok(match &ast.syntax {
            Syntax::Not(inner) => format!("(!{})", self.value(inner)?),
            Syntax::Negate(inner) => format!("(0 - {})", self.value(inner)?),
            Syntax::IsNull(inner) => format!("(!COALESCE(isLiteral({}), false))", self.value(inner)?),
            Syntax::In(item, list) => {
                let ty = self.type_of(item)?;
                let members = list.iter().map(|member| self.beside(member, ty)).collect::<Outcome<Vec<_>>>()?;
                format!("({} IN ({}))", self.value(item)?, members.join(", "))
            }
            Syntax::Binary(op, left, right) => self.binary(*op, left, right, ty)?,
            Syntax::Call(function, arguments) => self.call(function, arguments, ty)?,
            _ => return Err(Problem::new("it has no such value")),
        })
    }

    fn may_hold_iri(self, name: Name<'_>) -> bool {
        let query = self.rewriter.query;
        matches!(name, Name::Variable(_)) || query.events[query.owner(name)].streams.len() > 1
    }

    fn binary(self, op: BinaryOp, left: &Ast, right: &Ast, ty: Option<Type>) -> Outcome<String> {
        let x = self.type_of(left)?;
        let y = self.type_of(right)?;
        let a = self.beside(left, y)?;
        let b = self.beside(right, x)?;
        let is_scaled = ty == Some(Type::Duration) && (op == BinaryOp::Divide || [x, y].contains(&Some(Type::Float)));
        // SPARQL has no order of bools in every store.
        let (a, b) = match (op, x) {
            (BinaryOp::Less | BinaryOp::AtMost | BinaryOp::Greater | BinaryOp::AtLeast, Some(Type::Bool)) => {
                (format!("xsd:integer({a})"), format!("xsd:integer({b})"))
            }
            _ => (a, b),
        };
        // The parts of a chain of `and` or of `or` need no brackets of their own.
        let is_chain = matches!(&left.syntax, Syntax::Binary(inner, ..) if *inner == op) && a.starts_with('(');
        let chained = if is_chain { &a[1..a.len() - 1] } else { &a };
        Ok(match op {
            _ if is_scaled => return Err(Problem::new("it scales a duration")),
            BinaryOp::Or => format!("({chained} || {b})"),
            BinaryOp::And => format!("({chained} && {b})"),
            BinaryOp::Equal => format!("({a} = {b})"),
            BinaryOp::Add if ty == Some(Type::String) => format!("CONCAT({a}, {b})"),
            BinaryOp::Divide => format!("IF({b} = 0, {NULL}, xsd:double({a}) / {b})"),
            BinaryOp::Remainder => format!("({a} - ({b} * xsd:integer({a} / {b})))"),
            _ => format!("({a} {} {b})", op.symbol()),
        })
    }

    fn call(self, function: &str, arguments: &[Ast], ty: Option<Type>) -> Outcome<String> {
        let values = arguments.iter().map(|argument| self.beside(argument, ty)).collect::<Outcome<Vec<_>>>()?;
        if self.rewriter.compiler.0.function(function).is_some() {
            return Err(Problem::new(format!("it has no `{function}`, which the program defines")));
        }
        let name = match (function, self.type_of(&arguments[0])?) {
            ("abs" | "floor" | "ceil" | "if" | "coalesce" | "contains", _) => function.to_uppercase(),
            ("lower", _) => "LCASE".into(),
            ("upper", _) => "UCASE".into(),
            ("length", _) => "STRLEN".into(),
            ("starts_with", _) => "STRSTARTS".into(),
            ("ends_with", _) => "STRENDS".into(),
            ("int", Some(Type::Int | Type::Float)) => "xsd:integer".into(),
            ("float", Some(Type::Int | Type::Float)) => "xsd:double".into(),
            ("seconds", _) => return Ok(format!("({} / 1e3)", values[0])),
            _ => return Err(Problem::new(format!("it has no `{function}`"))),
        };
        Ok(format!("{name}({})", values.join(", ")))
    }

    /// One error spoils a SPARQL aggregate, so each null is replaced by a value that changes nothing.
    fn aggregate(self, function: &str, argument: Option<&Ast>) -> Outcome<String> {
        let Some(argument) = argument.filter(|argument| !is_event(self.rewriter.query, argument)) else {
            return Ok("COUNT(*)".into());
        };
        let x = self.value(argument)?;
        let ty = self.type_of(argument)?.unwrap_or(Type::Float);
        let count = format!("SUM(IF(COALESCE(isLiteral({x}), false), 1, 0))");
        let sum = format!("SUM(COALESCE({x}, 0))");
        let extreme = |least: &str, greatest: &str| match function {
            "min" => format!("MIN(COALESCE({x}, {greatest}))"),
            _ => format!("MAX(COALESCE({x}, {least}))"),
        };
        let value = match function {
            "count" => return Ok(count),
            "sum" => sum,
            "min" | "max" if ty.is_text() => extreme("\"\"", "\"\\U0010FFFD\""),
            "min" | "max" if ty == Type::Bool => return Err(Problem::new("it has no order of bools")),
            "min" | "max" => extreme("xsd:double(\"-INF\")", "xsd:double(\"INF\")"),
            _ if ty == Type::Duration => return Err(Problem::new("it scales a duration").hint("use `seconds(…)`")),
            "avg" => format!("xsd:double({sum}) / {count}"),
            _ => {
                let sum = format!("xsd:double({sum})");
                let squares = format!("SUM(COALESCE(xsd:double({x}) * {x}, 0))");
                let variance = format!("ABS({squares} - (({sum} * {sum}) / {count})) / ({count} - 1)");
                return Ok(format!("IF({count} > 1, <{}>({variance}), {NULL})", rdf::SQRT));
            }
        };
        Ok(format!("IF({count} > 0, {value}, {NULL})"))
    }
}
