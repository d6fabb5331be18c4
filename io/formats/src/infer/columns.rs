//! A sample's format, and the columns or keys that its records have.

use super::{Result, Sample, no_records};
use crate::DecodeError;
use crate::Format;
use crate::codecs::{csv, influx, json, p1};
use crate::decoder::text_of;
use dsm_runtime::expr::Selector;
use dsm_runtime::text::Encoding;
use dsm_runtime::tuple::{elements, validate};
use serde_json::Value as Json;
use std::collections::HashSet;

/// The most columns that are declared.
const MAX_COLUMNS: usize = 200;
/// Deeper objects are read whole as text, and longer arrays as lists.
const MAX_DEPTH: usize = 4;
const MAX_ITEMS: usize = 4;
/// BSON's type of an embedded document.
const DOCUMENT: u8 = 3;

pub(super) struct Column {
    /// What the input calls it.
    pub label: String,
    pub from: Selector,
    /// The format offers it, so it is left out if no record has it.
    pub is_optional: bool,
}

pub(super) struct Layout {
    pub format: Format,
    pub header: bool,
    pub columns: Vec<Column>,
    pub left_out: usize,
    /// All its text is valid in its encoding.
    pub is_text: bool,
}

/// Keys in the order in which they were first seen.
#[derive(Default)]
struct Keys(Vec<Column>, HashSet<String>);

impl Keys {
    fn add(&mut self, path: &[String]) {
        let name = match path {
            [key] if !key.starts_with('/') => key.clone(),
            _ => path.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect(),
        };
        if self.1.insert(name.clone()) {
            self.0.push(Column { label: path.join("_"), from: Selector::Names(vec![name]), is_optional: false });
        }
    }

    fn add_json(&mut self, path: &mut Vec<String>, value: &Json) {
        let members: Vec<(String, &Json)> = match value {
            Json::Object(members) if path.len() < MAX_DEPTH => members.iter().map(|(k, v)| (k.clone(), v)).collect(),
            Json::Array(items) if path.len() < MAX_DEPTH && items.len() <= MAX_ITEMS => {
                items.iter().enumerate().map(|(at, item)| (at.to_string(), item)).collect()
            }
            _ => return self.add(path),
        };
        for (key, value) in members {
            path.push(key);
            self.add_json(path, value);
            path.pop();
        }
    }

    fn add_bson(&mut self, path: &mut Vec<String>, document: &[u8]) {
        for (key, cell) in elements(document) {
            path.push(String::from_utf8_lossy(key).into());
            if cell.tag == DOCUMENT && path.len() < MAX_DEPTH {
                self.add_bson(path, cell.payload)
            } else {
                self.add(path)
            }
            path.pop();
        }
    }
}

impl Layout {
    pub fn of(sample: Sample<'_>, encoding: &'static Encoding) -> Result<Self> {
        let named = Format::of_file(sample.name.as_ref());
        let mut keys = Keys::default();
        let mut header = true;
        let mut is_text = true;
        let format = if named == Some(Format::BSON) || bson_documents(sample.bytes).next().is_some() {
            bson_documents(sample.bytes).for_each(|document| keys.add_bson(&mut Vec::new(), document));
            Format::BSON
        } else {
            let text = text_of(sample.bytes, encoding).map_err(|error| DecodeError::unreadable(sample.name, error))?;
            is_text = !text.contains(char::REPLACEMENT_CHARACTER);
            let lines = || text.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
            let points = || lines().filter(|line| !line.starts_with('#')).map(|line| influx::keys(line.as_bytes()));
            // A comment may stand above the first record.
            let is_named_json = (named == Some(Format::JSON) || named == Some(Format::SENML))
                && json_records(&json::with_null_for_words(&text)).next().is_some();
            if is_named_json || json::is_at_start(text.trim_start().as_bytes(), true) == Some(true) {
                let is_entry = |record: Json| {
                    record.get("bn").is_some() || ["n", "v"].map(|key| record.get(key).is_some()) == [true; 2]
                };
                let is_pack = text.trim_start().starts_with('[') && json_records(&text).next().is_some_and(is_entry);
                if is_pack || named == Some(Format::SENML) {
                    ["ts", "n", "u", "v", "vs", "vb", "s"].iter().for_each(|&key| keys.add(&[key.into()]));
                    keys.0.iter_mut().for_each(|column| column.is_optional = true);
                    Format::SENML
                } else {
                    json_records(&json::with_null_for_words(&text))
                        .for_each(|record| keys.add_json(&mut Vec::new(), &record));
                    Format::JSON
                }
            } else if named == Some(Format::P1) || p1::is_in(&text) {
                p1::all_names().for_each(|name| keys.add(&[name.into()]));
                keys.0.iter_mut().for_each(|column| column.is_optional = true);
                Format::P1
            } else if named == Some(Format::INFLUX) || points().take(3).map(|keys| keys.is_some()).min() == Some(true) {
                points().flatten().flatten().for_each(|key| keys.add(&[key]));
                Format::INFLUX
            } else {
                let (names, width) = csv::survey(lines());
                header = names.is_some();
                keys.0 = csv_columns(&names.unwrap_or_else(|| vec![String::new(); width]), header);
                Format::CSV
            }
        };
        if keys.0.is_empty() {
            return Err(no_records(sample));
        }
        let left_out = keys.0.drain(keys.0.len().min(MAX_COLUMNS)..).len();
        Ok(Self { format, header, columns: keys.0, left_out, is_text })
    }
}

/// A column goes by its number if it has no name, or one that an earlier column has.
fn csv_columns(names: &[String], header: bool) -> Vec<Column> {
    let mut seen = HashSet::new();
    let column = |(at, name): (usize, &String)| {
        let is_known = !name.is_empty() && seen.insert(name.clone());
        let label = match name.as_str() {
            "" if names.len() == 2 && at == 1 && !header => "value".into(),
            "" => format!("column{}", at + 1),
            name => name.into(),
        };
        let from = if is_known { Selector::Names(vec![name.clone()]) } else { Selector::Column(at + 1) };
        Column { label, from, is_optional: name.is_empty() }
    };
    let named =
        if header { names.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1) } else { names.len() };
    names[..named].iter().enumerate().map(column).collect()
}

fn bson_documents(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let size = u32::from_le_bytes(*bytes.first_chunk()?) as usize;
        bytes.split_off(..size).filter(|document| validate(document).is_ok())
    })
}

/// The objects of a text. After a broken one it goes on at the next line, or past the fault if that is further.
fn json_records(mut text: &str) -> impl Iterator<Item = Json> {
    std::iter::from_fn(move || {
        loop {
            text = &text[text.find('{')?..];
            let mut values = serde_json::Deserializer::from_str(text).into_iter();
            match values.next()? {
                Ok(record) => {
                    text = &text[values.byte_offset()..];
                    return Some(record);
                }
                Err(error) => text = text.splitn(error.line().max(2), '\n').nth(error.line().max(2) - 1)?,
            }
        }
    })
}
