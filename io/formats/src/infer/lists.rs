//! Recognises a column whose values are JSON arrays, and infers its items as records of their own.

use super::{Sample, Settings, infer};
use crate::codecs::json::with_null_for_words;
use dsm_runtime::expr::Declared;
use dsm_runtime::{MAX_TYPE_DEPTH, Type};
use serde_json::{Value as Json, json};

/// The type of the list that each of these texts is, with the members of its records.
pub(super) fn list_type(texts: &[String], of: Sample<'_>) -> Option<(Type, Vec<Declared>)> {
    let mut items = Vec::new();
    for text in texts {
        let Json::Array(found) =
            serde_json::from_str(&with_null_for_words(text.starts_with('[').then_some(text)?)).ok()?
        else {
            return None;
        };
        items.extend(found.into_iter().filter(|item| !item.is_null()));
    }
    if items.is_empty() || texts.iter().any(|text| depth(text) > MAX_TYPE_DEPTH) {
        return None;
    }
    let are_records = items.iter().all(Json::is_object);
    // An inner list goes as text, since a short array would be split into its items.
    let record = |item: &Json| match item {
        Json::Object(_) if are_records => format!("{item}\n"),
        Json::Array(_) | Json::Object(_) => format!("{}\n", json!({"item": item.to_string()})),
        _ => format!("{}\n", json!({"item": item})),
    };
    let records: String = items.iter().map(record).collect();
    let settings = Settings { encoding: None, ..of.settings };
    let sample =
        Sample { name: "items.jsonl", bytes: records.as_bytes(), is_whole: true, is_live: true, settings, ..of };
    let mut fields: Vec<Declared> = infer(sample).ok()?.fields.into_iter().map(|(field, _)| field).collect();
    if are_records {
        let record = Type::record(fields.iter().map(|field| (field.name.clone(), field.ty))).ok()?;
        return Some((Type::list(record).ok()?, fields));
    }
    let item = fields.pop()?;
    Some((Type::list(item.ty).ok()?, item.members))
}

/// How deep brackets nest in the text. Those in strings count too, since a string can hold a list.
fn depth(text: &str) -> usize {
    let step = |open: &mut usize, byte: u8| {
        *open = (*open + usize::from(b"[{".contains(&byte))).saturating_sub(usize::from(b"]}".contains(&byte)));
        Some(*open)
    };
    text.bytes().scan(0, step).max().unwrap_or(0)
}
