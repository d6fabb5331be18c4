//! The key that a question is about, and which tuples belong to it.

use super::plain_text;
use crate::tuple::Tuple;
use crate::{Schema, Value};
use serde_json::Value as Json;

/// One `--key`: a value that one of some fields must have.
#[derive(Clone, Debug)]
pub struct KeyChoice {
    /// The names of those fields.
    pub fields: Vec<String>,
    /// The value, as the user typed it.
    pub value: String,
}

impl KeyChoice {
    fn is(&self, value: &Value<'_>) -> bool {
        match value {
            Value::Text(text) => *text == self.value,
            Value::Int(n) => self.value.parse() == Ok(*n),
            Value::Float(x) => self.value.parse() == Ok(*x),
            other => other.to_string() == self.value,
        }
    }

    /// Whether a key, as an operator describes it, can be this one.
    pub(super) fn fits_description(&self, key: &Json) -> bool {
        let mut values = self.fields.iter().filter_map(|name| key.get(name)).peekable();
        values.peek().is_none() || values.any(|value| plain_text(value) == self.value)
    }
}

/// Tests the tuples of one stream. A choice whose fields the stream lacks excludes nothing.
#[derive(Clone)]
pub(super) struct KeyFilter {
    pub schema: Schema,
    choices: Vec<(Vec<usize>, KeyChoice)>,
}

impl KeyFilter {
    pub fn new(schema: &Schema, choices: &[KeyChoice]) -> Self {
        let placed = |choice: &KeyChoice| {
            let indexes: Vec<usize> = choice.fields.iter().filter_map(|name| schema.index_of(name)).collect();
            (!indexes.is_empty()).then(|| (indexes, choice.clone()))
        };
        Self { schema: schema.clone(), choices: choices.iter().filter_map(placed).collect() }
    }

    pub fn admits(&self, tuple: Tuple<'_>) -> bool {
        let has = |(indexes, choice): &(Vec<usize>, KeyChoice)| {
            indexes.iter().any(|&index| choice.is(&tuple.get(&self.schema, index)))
        };
        self.choices.iter().all(has)
    }

    /// What a tuple has in place of the first value that is asked for.
    pub fn value_in<'a>(&self, tuple: Tuple<'a>) -> Option<Value<'a>> {
        Some(tuple.get(&self.schema, self.choices.first()?.0[0]))
    }
}
