//! Expressions, and the declarations and definitions of fields.

use crate::seeds::{Seeds, as_seeds, literals};
use dsm_runtime::expr::{Compiler, Constants, function_names, parse, parse_declaration, parse_definition};
use dsm_runtime::tuple::{Reader, Tuple, Writer};
use dsm_runtime::{Field, Problem, Schema, Type, Value, time};

struct Brussels;

impl Constants for Brussels {
    fn zone(&self) -> jiff::tz::TimeZone {
        time::zone("Europe/Brussels").unwrap()
    }

    fn variable(&self, path: &[String]) -> Option<(Value<'static>, Type)> {
        (path == ["limit"]).then_some((Value::Float(10.0), Type::Float))
    }

    fn names(&self) -> Vec<String> {
        vec!["limit".into()]
    }

    fn env(&self, name: &str, _: Option<&str>) -> Result<Value<'static>, Problem> {
        Ok(Value::text(name.to_lowercase()))
    }

    fn secret(&self, path: &str) -> Result<Value<'static>, Problem> {
        Ok(Value::text(path.to_string()))
    }
}

fn evaluate(text: &str) -> Result<String, Problem> {
    let fields = [
        ("n", Type::Int),
        ("big", Type::Int),
        ("x", Type::Float),
        ("room name", Type::String),
        ("in", Type::Bool),
        ("gone", Type::Float),
    ];
    let schema = Schema::new(fields.map(|(name, ty)| Field::new(name, ty))).unwrap();
    let mut bytes = Vec::new();
    Writer::new(&mut bytes, &schema, 1_801_641_600_000)
        .push(&Value::Int(7))
        .push(&Value::Int(i64::MAX))
        .float(2.5)
        .text("a_Küche")
        .push(&Value::Bool(true));
    let expr = Compiler(&Brussels).compile(&parse(text)?, &mut &schema)?;
    let mut reader = Reader::first(&schema, expr.reach());
    Ok(expr.eval(&reader.read(Tuple::new(&bytes))).to_string())
}

pub fn seeds() -> Seeds {
    let mut texts = literals("runtime/model/src/expr");
    texts.retain(|text| evaluate(text).is_ok() || parse_declaration(text).is_ok());
    texts.extend(function_names().map(|name| format!("{name}(x, big)")));
    as_seeds(texts)
}

/// An error must point into the text.
pub fn expression(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let problems = [evaluate(&text).err(), parse_declaration(&text).err(), parse_definition(&text).err()];
    for span in problems.iter().flatten().filter_map(|problem| problem.span.clone()) {
        assert!(text.get(span).is_some(), "an error's place is not in the text");
    }
    problems[0].is_none()
}
