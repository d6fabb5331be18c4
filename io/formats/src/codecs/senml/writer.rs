//! Writes each tuple as a pack on one line.

use super::FIRST_ABSOLUTE;
use crate::codec::{RecordWriter, Unwritable};
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Field, Schema, Type, Value};
use serde_json::{Map, Value as Json, json};

const VALUE_LABELS: [&str; 4] = ["v", "vs", "vb", "vd"];

pub(super) struct PackWriter {
    schema: Schema,
    /// The entry's name for each field after `ts`. None if each tuple is an entry already.
    names: Option<Vec<String>>,
}

impl PackWriter {
    pub fn new(schema: &Schema) -> Self {
        Self { schema: schema.clone(), names: (!holds_entries(schema)).then(|| entry_names(schema)) }
    }

    fn entry(&self, tuple: Tuple<'_>, t: f64) -> Result<Json, Unwritable> {
        let values = self.schema.names().zip(tuple.values(&self.schema)).skip(1);
        let mut entry: Map<String, Json> =
            values.filter_map(|(label, value)| Some((label.into(), labelled(&value)?.1))).collect();
        let name = entry.get("n").and_then(Json::as_str).filter(|name| !name.is_empty()).map(valid_name);
        entry
            .insert("n".into(), name.ok_or(Unwritable("a SenML entry needs a name, and `n` is null or empty"))?.into());
        match VALUE_LABELS.iter().filter(|label| entry.contains_key(**label)).count() {
            0 if !entry.contains_key("s") => return Err(Unwritable("a SenML entry needs a value or a sum")),
            2.. => return Err(Unwritable("a SenML entry has only one of `v`, `vs`, `vb` and `vd`")),
            _ => {}
        }
        entry.insert("t".into(), t.into());
        Ok(entry.into())
    }
}

impl RecordWriter for PackWriter {
    fn write(&mut self, tuple: Tuple<'_>, out: &mut Vec<u8>) -> Result<(), Unwritable> {
        let t = tuple.ts() as f64 / 1000.0;
        if t < FIRST_ABSOLUTE {
            return Err(Unwritable("SenML takes a time before July 1978 to count from now"));
        }
        let entries = match &self.names {
            None => vec![self.entry(tuple, t)?],
            Some(names) => {
                let values = names.iter().zip(tuple.values(&self.schema).skip(1));
                let entry = |(name, value): (&String, Value<'_>)| {
                    labelled(&value).map(|(label, value)| json!({"n": name, "t": t, label: value}))
                };
                values.filter_map(entry).collect()
            }
        };
        if entries.is_empty() {
            return Err(Unwritable("a SenML pack needs an entry, and all fields are null"));
        }
        out.extend_from_slice(format!("{}\n", Json::from(entries)).as_bytes());
        Ok(())
    }
}

/// Whether the fields are those of an entry: a name and a value, and none that SenML would take for something else.
fn holds_entries(schema: &Schema) -> bool {
    let fits = |field: &Field| match field.name.as_str() {
        "n" | "u" | "vs" => field.ty.is_text(),
        "vd" => field.ty.is_text() || field.ty == Type::Bytes,
        "v" | "s" | "ut" => matches!(field.ty, Type::Int | Type::Float | Type::Duration),
        "vb" => field.ty == Type::Bool,
        "t" | "bn" | "bt" | "bu" | "bv" | "bs" | "bver" => false,
        other => !other.ends_with('_'),
    };
    let has = |name: &str| schema.index_of(name).is_some();
    has("n") && (has("s") || VALUE_LABELS.into_iter().any(has)) && schema.payload().iter().all(fits)
}

/// A field keeps a name that is valid. Any other gets one that no field has.
fn entry_names(schema: &Schema) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for field in schema.payload() {
        let base = valid_name(&field.name);
        let mut name = base.clone();
        for number in 2.. {
            if name == field.name || (schema.index_of(&name).is_none() && !names.contains(&name)) {
                break;
            }
            name = format!("{base}_{number}");
        }
        names.push(name);
    }
    names
}

/// A name has only ASCII letters, digits and `-:./_`, and starts with a letter or a digit.
fn valid_name(name: &str) -> String {
    let lead = if name.starts_with(|c: char| c.is_ascii_alphanumeric()) { "" } else { "x" };
    lead.to_string() + &name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-:./_".contains(c), "_")
}

/// A value that is not null, with the label of its type.
fn labelled(value: &Value<'_>) -> Option<(&'static str, Json)> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(b) => ("vb", json!(b)),
        Value::Int(n) => ("v", json!(n)),
        Value::Float(x) => ("v", json!(x)),
        Value::Duration(ms) => ("v", json!(*ms as f64 / 1000.0)),
        // RFC 8428 has the alphabet for URLs, with no padding.
        Value::Bytes(_) => ("vd", json!(value.to_string().trim_end_matches('=').replace('+', "-").replace('/', "_"))),
        _ => ("vs", json!(value.to_string())),
    })
}
