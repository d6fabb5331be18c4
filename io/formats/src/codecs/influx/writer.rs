//! Writes each tuple as a point.

use crate::codec::{RecordWriter, Unwritable};
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Args, Field, Problem, Schema, Value};
use std::fmt::Write;

const DEFAULT_MEASUREMENT: &str = "dsm";

/// Which fields are tags.
#[derive(Clone)]
pub(super) enum Tags {
    /// Those that `tags:` names.
    Chosen(Vec<String>),
    /// These keys, and all text.
    KeysAndText(Vec<String>),
}

impl Default for Tags {
    fn default() -> Self {
        Self::KeysAndText(Vec::new())
    }
}

impl Tags {
    pub fn from_args(args: &Args<'_>) -> Result<Self, Problem> {
        if !args.is_given("tags") {
            return Ok(Self::KeysAndText(args.input_keys().into()));
        }
        let schema = args.input();
        let chosen = args.fields("tags", schema)?;
        let refuse = |message: &str| Err(Problem::new(message).in_parameter("tags"));
        if chosen.contains(&0) {
            return refuse("`ts` is the point's time, so it cannot be a tag");
        }
        let tags = Self::Chosen(chosen.into_iter().map(|index| schema.fields()[index].name.clone()).collect());
        if !tags.roles(schema).contains(&Role::Field) {
            return refuse("a point needs a field that is not a tag");
        }
        Ok(tags)
    }

    /// The role of each field after `ts`. A point needs a field, so by default text, and then keys, stop being tags if
    /// nothing else is left.
    fn roles(&self, schema: &Schema) -> Vec<Role> {
        let roles_if = |is_tag: &dyn Fn(&Field) -> bool| -> Vec<Role> {
            let role = |field: &Field| match field.name.as_str() {
                "measurement" if field.ty.is_text() => Role::Measurement,
                _ if is_tag(field) => Role::Tag,
                _ => Role::Field,
            };
            schema.payload().iter().map(role).collect()
        };
        match self {
            Self::Chosen(tags) => roles_if(&|field| tags.contains(&field.name)),
            Self::KeysAndText(keys) => {
                let keys_and_text = roles_if(&|field| keys.contains(&field.name) || field.ty.is_text());
                let only_keys = roles_if(&|field| keys.contains(&field.name));
                let usable = [keys_and_text, only_keys].into_iter().find(|roles| roles.contains(&Role::Field));
                usable.unwrap_or_else(|| roles_if(&|_| false))
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Measurement,
    Tag,
    Field,
}

pub(super) struct PointWriter {
    schema: Schema,
    /// The role and the escaped name of each field after `ts`.
    columns: Vec<(Role, String)>,
}

impl PointWriter {
    pub fn new(tags: &Tags, schema: &Schema) -> Self {
        let names = schema.payload().iter().map(|field| escape(&field.name, ", =\\"));
        Self { schema: schema.clone(), columns: tags.roles(schema).into_iter().zip(names).collect() }
    }
}

impl RecordWriter for PointWriter {
    fn write(&mut self, tuple: Tuple<'_>, out: &mut Vec<u8>) -> Result<(), Unwritable> {
        let mut measurement = DEFAULT_MEASUREMENT.to_string();
        let mut tags = String::new();
        let mut fields = Vec::new();
        for ((role, name), value) in self.columns.iter().zip(tuple.values(&self.schema).skip(1)) {
            match role {
                _ if value.is_null() || value.as_text() == Some("") => {}
                Role::Measurement => measurement = word(&value, ", ")?,
                Role::Tag => _ = write!(tags, ",{name}={}", word(&value, ", =")?),
                Role::Field => fields.push(format!("{name}={}", field_value(&value))),
            }
        }
        if fields.is_empty() {
            return Err(Unwritable("a point of line protocol needs a field, and all are null or empty"));
        }
        if measurement.starts_with('#') {
            return Err(Unwritable("a measurement that starts with `#` would be a comment in line protocol"));
        }
        let nanoseconds = tuple.ts().checked_mul(1_000_000);
        let nanoseconds = nanoseconds.ok_or(Unwritable("line protocol holds only times from 1678 to 2261"))?;
        out.extend_from_slice(format!("{measurement}{tags} {} {nanoseconds}\n", fields.join(",")).as_bytes());
        Ok(())
    }
}

/// A measurement or a tag's value. InfluxDB has no escape for a backslash there, so one that would escape something is lost.
fn word(value: &Value<'_>, special: &str) -> Result<String, Unwritable> {
    let text = value.to_string();
    let escapes = |(at, _): (usize, &str)| text[at + 1..].chars().next().is_none_or(|next| ", =\\\r\n".contains(next));
    if text.match_indices('\\').any(escapes) {
        return Err(Unwritable("a tag of line protocol cannot hold this backslash; `tags:` chooses the tags"));
    }
    Ok(escape(&text, special))
}

fn field_value(value: &Value<'_>) -> String {
    match value {
        Value::Int(n) => format!("{n}i"),
        Value::Duration(ms) => (*ms as f64 / 1000.0).to_string(),
        Value::Float(_) | Value::Bool(_) => value.to_string(),
        _ => format!("\"{}\"", escape(&value.to_string(), "\"\\")),
    }
}

/// Line ends become spaces, so that a value cannot add a point.
fn escape(text: &str, special: &str) -> String {
    let spaced = text.chars().map(|c| if matches!(c, '\n' | '\r') { ' ' } else { c });
    spaced.flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c])).collect()
}
