//! Resolves the entries of a SenML pack (RFC 8428), and writes tuples as packs.

mod writer;

use crate::codec::{Codec, RecordWriter};
use crate::convert::{Converter, Outcome, Quoting, Raw};
use crate::decoder::Parser;
use crate::reading::Slot;
use crate::{Format, Reading, Writing};
use dsm_runtime::{Result, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use std::fmt;
use writer::PackWriter;

/// Times below this many seconds count from now.
const FIRST_ABSOLUTE: f64 = (1 << 28) as f64;
const VERSION: f64 = 10.0;

struct SenmlCodec;

impl Format {
    /// Packs of measurements in JSON, as RFC 8428 has them.
    pub const SENML: Self = Self(&SenmlCodec);
}

inventory::submit!(Format::SENML);

impl Codec for SenmlCodec {
    fn name(&self) -> &'static str {
        "senml"
    }

    fn title(&self) -> &'static str {
        "SenML"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["senml", "sensml"]
    }

    fn media_type(&self) -> &'static str {
        "application/senml+json"
    }

    fn holds_nested(&self) -> bool {
        false
    }

    fn parser(&self, reading: &Reading) -> Result<Parser> {
        let mut parser = super::json::Json::new(reading)?;
        parser.pack = Some(Pack::default());
        Ok(Parser::Json(parser))
    }

    fn writer(&self, _: &Writing, schema: &Schema) -> Box<dyn RecordWriter> {
        Box::new(PackWriter::new(schema))
    }
}

/// Why an entry gives no tuple.
enum EntryError {
    NotJson(serde_json::Error),
    /// An earlier entry of its pack had this fault in its base fields.
    PackRefused(String),
    NoName,
    UnknownKey(String),
    NewerVersion,
    NotNumber(&'static str),
    NotText(&'static str),
}

impl fmt::Display for EntryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotJson(error) => write!(f, "not valid JSON: {error}"),
            Self::PackRefused(refusal) => write!(f, "the pack cannot be understood: {refusal}"),
            Self::NoName => f.write_str("the entry has no name"),
            Self::UnknownKey(key) => write!(f, "`{key}` must be understood, and is unknown"),
            Self::NewerVersion => write!(f, "its version is above {VERSION}"),
            Self::NotNumber(key) => write!(f, "`{key}` is not a number"),
            Self::NotText(key) => write!(f, "`{key}` is not text"),
        }
    }
}

/// The base fields, each of which holds until it is given again or the pack ends.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Pack {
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
        let Ok(text) = str::from_utf8(bytes) else { return converter.refuse_as_no_text() };
        let entry = serde_json::from_str(text).map_err(EntryError::NotJson);
        let (entry, ts) = match entry.and_then(|entry| self.resolve(entry, converter.envelope.now)) {
            Ok(Some(resolved)) => resolved,
            Ok(None) => return Outcome::Queued,
            Err(error) => return converter.refuse(error.to_string()),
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
    fn resolve(&mut self, mut entry: Entry, now: Option<i64>) -> Result<Option<(Entry, i64)>, EntryError> {
        if self.refusal.is_none() {
            self.refusal = self.take_bases(&entry).err().map(|error| error.to_string());
        }
        if let Some(refusal) = &self.refusal {
            return Err(EntryError::PackRefused(refusal.clone()));
        }
        if entry.keys().all(|key| key.starts_with('b')) {
            return Ok(None);
        }
        let name = self.name.clone() + &text(&entry, "n")?.unwrap_or_default();
        if name.is_empty() {
            return Err(EntryError::NoName);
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

    fn take_bases(&mut self, entry: &Entry) -> Result<(), EntryError> {
        if let Some(key) = entry.keys().find(|key| key.ends_with('_')) {
            return Err(EntryError::UnknownKey(crate::convert::excerpt(key.as_bytes()).to_string()));
        }
        if number(entry, "bver")?.is_some_and(|version| version > VERSION) {
            return Err(EntryError::NewerVersion);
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

fn number(entry: &Entry, key: &'static str) -> Result<Option<f64>, EntryError> {
    entry.get(key).map(|value| value.as_f64().ok_or(EntryError::NotNumber(key))).transpose()
}

fn text(entry: &Entry, key: &'static str) -> Result<Option<String>, EntryError> {
    entry.get(key).map(|value| value.as_str().map(String::from).ok_or(EntryError::NotText(key))).transpose()
}
