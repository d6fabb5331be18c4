//! Which tuples a key is made from, where an operator makes it: a room from a device by a table, or from a topic by `map`.

use super::KeyChoice;
use crate::tuple::Tuple;
use crate::{Input, Schema, Type, Value};
use std::collections::BTreeSet;

/// A field with more values than this does not say whose tuple it is.
const MAX_VALUES: usize = 4096;
/// The most values above that one key is made from.
const MAX_WANTED: usize = 16;

/// A field of the input, with its values in the tuples that gave the wanted key and in those that gave others.
struct Candidate {
    name: String,
    index: usize,
    /// The network itself uses it as a key.
    is_key: bool,
    wanted: BTreeSet<String>,
    others: BTreeSet<String>,
}

/// Learns that for one input, from what the operator does.
pub(super) struct Descent {
    pub stream: Input,
    schema: Schema,
    candidates: Vec<Candidate>,
    /// A tuple that did not have the key has given one that has.
    pub is_made: bool,
    /// The operator looks the key up, so one value may give it at one time and another key at another.
    looks_up: bool,
}

impl Descent {
    /// `keys` are the likeliest fields, in that order. With `any_text`, each other field of text may be the one too.
    pub fn new(stream: &Input, schema: &Schema, keys: &[String], any_text: bool, looks_up: bool) -> Self {
        let texts = schema.payload().iter().filter(|field| any_text && matches!(field.ty, Type::String | Type::Iri));
        let others = texts.map(|field| &field.name).filter(|name| !keys.contains(name));
        let candidate = |name: &String| {
            let (wanted, others) = Default::default();
            Some(Candidate {
                name: name.clone(),
                index: schema.index_of(name)?,
                is_key: keys.contains(name),
                wanted,
                others,
            })
        };
        let candidates = keys.iter().chain(others).filter_map(candidate).collect();
        Self { stream: stream.clone(), schema: schema.clone(), candidates, is_made: false, looks_up }
    }

    pub fn is_of(&self, stream: &Input, schema: &Schema) -> bool {
        self.stream == *stream && self.schema == *schema
    }

    /// Takes a tuple that gave a result.
    pub fn note(&mut self, tuple: Tuple<'_>, is_wanted: bool) {
        self.candidates.retain_mut(|candidate| {
            let values = if is_wanted { &mut candidate.wanted } else { &mut candidate.others };
            match tuple.get(&self.schema, candidate.index) {
                Value::Text(text) if values.contains(&*text) => {}
                value => drop(values.insert(value.to_string())),
            }
            candidate.wanted.len() <= MAX_WANTED && candidate.others.len() <= MAX_VALUES
        });
    }

    /// Takes a key of the operator's own that would give the wanted key, as that of a table's row does.
    pub fn note_key(&mut self, key: &[(String, String)]) {
        for (name, value) in key {
            let candidate = self.candidates.iter_mut().find(|it| it.name == *name && it.wanted.len() < MAX_WANTED);
            if let Some(candidate) = candidate {
                candidate.wanted.insert(value.clone());
                self.is_made = true;
            }
        }
    }

    /// Whether no tuple has given the wanted key.
    pub fn is_blank(&self) -> bool {
        !self.candidates.is_empty() && self.candidates.iter().all(|candidate| candidate.wanted.is_empty())
    }

    /// Whether the input has a field of this key.
    pub fn has_field_of(&self, key: &[KeyChoice]) -> bool {
        key.iter().flat_map(|choice| &choice.fields).any(|field| self.schema.index_of(field).is_some())
    }

    /// The key on the input, if a field tells the tuples that gave the wanted key from the rest. If the operator has had
    /// all tuples, and not just those that reached it, there must be such a rest.
    pub fn key(&self, has_had_all: bool) -> Option<KeyChoice> {
        let tells = |candidate: &&Candidate| {
            !candidate.wanted.is_empty()
                && ((candidate.is_key && !has_had_all) || !candidate.others.is_empty())
                && (self.looks_up || candidate.wanted.is_disjoint(&candidate.others))
        };
        let telling = self.candidates.iter().filter(|_| self.is_made).filter(tells);
        let best = telling.min_by_key(|candidate| if candidate.is_key { 0 } else { candidate.wanted.len() })?;
        Some(KeyChoice { fields: vec![best.name.clone()], values: best.wanted.iter().cloned().collect() })
    }
}
