//! Resolves the entries of a SenML pack (RFC 8428), and writes tuples as packs.

use super::convert::{Converter, Outcome, Quoting, Raw};
use super::reading::Slot;
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Schema, Value};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

/// Times below this many seconds count from now.
const FIRST_ABSOLUTE: f64 = (1 << 28) as f64;
const VERSION: f64 = 10.0;

/// The base fields, each of which holds until it is given again or the pack ends.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Pack {
    name: String,
    unit: Option<String>,
    time: f64,
    value: Option<f64>,
    sum: Option<f64>,
    now: Option<i64>,
    /// Why the rest of the pack cannot be understood.
    refusal: Option<String>,
}

impl Pack {
    pub fn convert(&mut self, bytes: &[u8], converter: &mut Converter) -> Outcome {
        let entry = serde_json::from_slice(bytes).map_err(|error| format!("not valid JSON: {error}"));
        let (entry, ts) = match entry.and_then(|entry| self.resolve(entry, converter.envelope.now)) {
            Ok(Some(resolved)) => resolved,
            Ok(None) => return Outcome::Queued,
            Err(reason) => return converter.refuse(reason),
        };
        let reading = converter.reading.clone();
        converter.convert(|slot| match &reading.slots[slot] {
            Slot::Name(name) if name == "ts" => Raw::Time(ts),
            Slot::Name(name) => match entry.get(&name.to_ascii_lowercase()) {
                Some(Json::String(text)) => Raw::Text(text.as_bytes(), Quoting::None),
                Some(Json::Bool(b)) => Raw::Bool(*b),
                Some(Json::Number(x)) => x.as_i64().map(Raw::Int).or(x.as_f64().map(Raw::Float)).unwrap_or(Raw::Null),
                Some(Json::Null) | None => Raw::Null,
                Some(_) => Raw::Other("an object or an array"),
            },
            Slot::Column(_) => Raw::Absent,
        })
    }

    /// The entry with its bases applied, and its time. None if it holds only base fields.
    fn resolve(&mut self, mut entry: Entry, now: Option<i64>) -> Result<Option<(Entry, i64)>, String> {
        if self.refusal.is_none() {
            self.refusal = self.take_bases(&entry).err();
        }
        if let Some(refusal) = &self.refusal {
            return Err(format!("the pack cannot be understood: {refusal}"));
        }
        if entry.keys().all(|key| key.starts_with('b')) {
            return Ok(None);
        }
        let name = self.name.clone() + &text(&entry, "n")?.unwrap_or_default();
        if name.is_empty() {
            return Err("the entry has no name".into());
        }
        entry.insert("n".into(), name.into());
        entry.insert("u".into(), text(&entry, "u")?.or(self.unit.clone()).into());
        let has_value = ["vs", "vb", "vd", "s"].iter().any(|key| entry.contains_key(*key));
        for (key, base, stands_alone) in [("v", self.value, !has_value), ("s", self.sum, true)] {
            if let (Some(own), Some(base)) = (number(&entry, key)?.or(stands_alone.then_some(0.0)), base) {
                entry.insert(key.into(), (base + own).into());
            }
        }
        let seconds = self.time + number(&entry, "t")?.unwrap_or(0.0);
        let now = *self.now.get_or_insert_with(|| now.unwrap_or_else(|| jiff::Timestamp::now().as_millisecond()));
        let ts = ((seconds * 1000.0).round() as i64).saturating_add(if seconds < FIRST_ABSOLUTE { now } else { 0 });
        entry.insert("t".into(), (ts as f64 / 1000.0).into());
        Ok(Some((entry, ts)))
    }

    fn take_bases(&mut self, entry: &Entry) -> Result<(), String> {
        if let Some(key) = entry.keys().find(|key| key.ends_with('_')) {
            return Err(format!("`{}` must be understood, and is unknown", super::convert::excerpt(key.as_bytes())));
        }
        if number(entry, "bver")?.is_some_and(|version| version > VERSION) {
            return Err(format!("its version is above {VERSION}"));
        }
        if let Some(name) = text(entry, "bn")? {
            self.name = name;
        }
        self.unit = text(entry, "bu")?.or(self.unit.take());
        self.time = number(entry, "bt")?.unwrap_or(self.time);
        self.value = number(entry, "bv")?.or(self.value);
        self.sum = number(entry, "bs")?.or(self.sum);
        Ok(())
    }
}

type Entry = Map<String, Json>;

fn number(entry: &Entry, key: &str) -> Result<Option<f64>, String> {
    entry.get(key).map(|value| value.as_f64().ok_or_else(|| format!("`{key}` is not a number"))).transpose()
}

fn text(entry: &Entry, key: &str) -> Result<Option<String>, String> {
    entry
        .get(key)
        .map(|value| value.as_str().map(String::from).ok_or_else(|| format!("`{key}` is not text")))
        .transpose()
}

/// Appends a pack on one line. A stream with a field `n` holds entries already; in any other, each field is an entry.
pub(super) fn write(tuple: Tuple<'_>, schema: &Schema, out: &mut Vec<u8>) {
    let t = tuple.ts() as f64 / 1000.0;
    let values = schema.names().zip(tuple.values(schema)).skip(1).filter_map(|(name, value)| {
        Some(match value {
            Value::Null => return None,
            Value::Bool(b) => (name, "vb", json!(b)),
            Value::Int(n) => (name, "v", json!(n)),
            Value::Float(x) => (name, "v", json!(x)),
            Value::Duration(ms) => (name, "v", json!(ms as f64 / 1000.0)),
            Value::Text(_) | Value::Time(_) => (name, "vs", json!(value.to_string())),
        })
    });
    let pack: Json = if schema.index_of("n").is_some() {
        json!([values.map(|(name, _, value)| (name, value)).chain([("t", json!(t))]).collect::<Json>()])
    } else {
        values.map(|(name, kind, value)| json!({"n": name, "t": t, kind: value})).collect()
    };
    out.extend_from_slice(format!("{pack}\n").as_bytes());
}
