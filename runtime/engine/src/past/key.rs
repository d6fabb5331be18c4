//! The key that a question is about, and which tuples belong to it.

use super::plain_text;
use crate::tuple::Tuple;
use crate::{Checked, Error, Input, OperatorSpec, Result, Schema, Type, Value};
use serde_json::Value as Json;
use std::collections::BTreeMap;

/// One `--key`: a value that one of some fields must have.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyChoice {
    /// The names of those fields.
    pub fields: Vec<String>,
    /// The value, as the user typed it. Above the operator that makes the key, it is each value that the key was made from.
    pub values: Vec<String>,
}

/// The key that a question is about, all the way up.
#[derive(Clone, Default)]
pub struct Keys {
    /// As it was asked.
    pub asked: Vec<KeyChoice>,
    /// By operator, for those above one that makes the key.
    pub(super) above: BTreeMap<String, Vec<KeyChoice>>,
}

impl Keys {
    /// The key on an operator's outputs.
    pub fn of(&self, operator: &str) -> &[KeyChoice] {
        self.above.get(operator).unwrap_or(&self.asked)
    }
}

impl KeyChoice {
    fn is(&self, value: &Value<'_>) -> bool {
        self.values.iter().any(|wanted| match value {
            Value::Text(text) => *text == *wanted,
            Value::Int(n) => wanted.parse() == Ok(*n),
            Value::Float(x) => wanted.parse() == Ok(*x),
            other => other.to_string() == *wanted,
        })
    }

    /// Whether a key's state, as an operator describes it, holds a tuple of this key.
    pub(super) fn is_held_in(&self, state: &Json) -> bool {
        match state {
            Json::Object(fields) => fields.iter().any(|(name, value)| {
                (self.fields.contains(name) && self.values.contains(&plain_text(value))) || self.is_held_in(value)
            }),
            Json::Array(items) => items.iter().any(|item| self.is_held_in(item)),
            _ => false,
        }
    }

    /// Whether a key, as an operator describes it, can be this one.
    pub(super) fn fits_description(&self, key: &Json) -> bool {
        let mut values = self.fields.iter().filter_map(|name| key.get(name)).peekable();
        values.peek().is_none() || values.any(|value| self.values.contains(&plain_text(value)))
    }
}

/// Reads each `--key` for an operator.
pub(super) fn choose_key(texts: &[String], spec: &OperatorSpec, checked: &Checked) -> Result<Vec<KeyChoice>> {
    let stream = |input: &Input| checked.outputs(&input.from)?.get(input.output);
    let own = checked.outputs(&spec.name).unwrap_or_default();
    let schemas: Vec<&Schema> = spec.inputs.iter().filter_map(stream).chain(own).collect();
    let fields = || schemas.iter().flat_map(|schema| schema.payload());
    let producers = spec.inputs.iter().map(|input| &input.from).chain([&spec.name]);
    let candidates = [
        checked.properties(&spec.name).map(|properties| properties.key.clone()).unwrap_or_default(),
        producers.flat_map(|name| checked.keys(name)).cloned().collect(),
        fields().filter(|field| matches!(field.ty, Type::String | Type::Iri)).map(|field| field.name.clone()).collect(),
    ];
    let mut usual: Vec<String> = Vec::new();
    for name in candidates.into_iter().find(|names| !names.is_empty()).unwrap_or_default() {
        usual.extend((!usual.contains(&name)).then_some(name));
    }
    let named = |text: &String| {
        let (name, value) = text.split_once('=').filter(|(name, _)| fields().any(|field| field.name == *name))?;
        Some(KeyChoice { fields: vec![name.into()], values: vec![value.into()] })
    };
    // A value for each field of the key goes in the order of `by:`. A single value may be that of any field.
    let is_in_order = texts.len() == usual.len() && !texts.iter().any(|text| named(text).is_some());
    let choose = |(position, text): (usize, &String)| match named(text) {
        Some(choice) => Ok(choice),
        None if usual.is_empty() => Err(Error::new(format!(
            "`{}` has no key; leave `--key` out, or name a field, as in `--key FIELD={text}`",
            spec.name
        ))),
        None if is_in_order => Ok(KeyChoice { fields: vec![usual[position].clone()], values: vec![text.clone()] }),
        None => Ok(KeyChoice { fields: usual.clone(), values: vec![text.clone()] }),
    };
    texts.iter().enumerate().map(choose).collect()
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

    /// How many of the choices it tests.
    pub fn tests(&self) -> usize {
        self.choices.len()
    }

    /// How many fields it looks at.
    pub fn fields(&self) -> usize {
        self.choices.iter().map(|(indexes, _)| indexes.len()).sum()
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
