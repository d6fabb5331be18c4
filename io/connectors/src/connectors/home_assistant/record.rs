//! Makes a tuple of an entity's state, by way of a JSON record that the stream's declaration reads.

use super::entity_state::{EntityState, UNAVAILABLE, UNKNOWN};
use crate::delivery::digest;
use crate::message::{Incoming, MessageDecoder, Record};
use dsm_formats::Reading;
use dsm_runtime::expr::{Declared, Selector};
use dsm_runtime::tuple::{Tuple, Writer};
use dsm_runtime::{Intake, Reporter, Result, Schema, time};
use serde_json::{Map, Value as Json};
use std::collections::BTreeSet;
use std::sync::Arc;

/// The keys that a declaration reads, in lower case, since a field finds its key in any case.
#[derive(Clone)]
pub(super) struct Keys(BTreeSet<String>);

impl Keys {
    pub fn of(declared: &[Declared]) -> Self {
        let names = declared.iter().flat_map(|field| match &field.from {
            Selector::OwnName => std::slice::from_ref(&field.name),
            Selector::Names(names) => names.as_slice(),
            _ => &[],
        });
        let mut keys = BTreeSet::new();
        for name in names.map(|name| name.to_lowercase()) {
            let Some(pointer) = name.strip_prefix('/') else {
                keys.insert(name);
                continue;
            };
            let mut steps = pointer.split('/').map(|step| step.replace("~1", "/").replace("~0", "~"));
            keys.extend(steps.next());
        }
        Self(keys)
    }

    fn has(&self, key: &str) -> bool {
        self.0.contains(&key.to_lowercase())
    }

    /// Drops the attributes that no field reads.
    pub fn trim(&self, state: &mut EntityState) {
        if !self.has("attributes") {
            state.attributes.retain(|name, _| self.has(name));
        }
    }

    /// Since when a state has been what it is to the fields. A newer attribute must not make an old press of a button look fresh.
    pub fn since(&self, state: &EntityState) -> i64 {
        if self.has("state") { state.last_changed() } else { state.last_updated() }
    }

    /// The record of a state whose attributes have been trimmed.
    pub fn record(&self, entity_id: &str, state: &EntityState) -> StateRecord {
        let mut attributes = state.attributes.clone();
        attributes.sort_keys();
        let mut members = attributes.clone();
        members.extend(own_members(entity_id, state));
        members.insert("attributes".into(), attributes.into());
        members.retain(|key, _| self.has(key));
        members.sort_keys();
        // Home Assistant gives every entity new times when it restarts, so they are no part of what it says.
        let said = members.iter().filter(|(key, _)| !["last_changed", "last_updated"].contains(&key.as_str()));
        let said: String = said.map(|(key, value)| format!("{key:?}{value}")).collect();
        let digest = digest(&[state.state.as_bytes(), said.as_bytes()]);
        members.insert("ts".into(), time::to_iso(state.last_updated()).into());
        StateRecord { entity_id: entity_id.into(), json: Json::from(members).to_string(), digest }
    }
}

/// What a record has besides the attributes. These hide an attribute of the same name.
fn own_members(entity_id: &str, state: &EntityState) -> Map<String, Json> {
    let members = [
        ("entity_id", entity_id.into()),
        ("state", state_value(&state.state)),
        ("available", (state.state != UNAVAILABLE).into()),
        ("last_changed", time::to_iso(state.last_changed()).into()),
        ("last_updated", time::to_iso(state.last_updated()).into()),
    ];
    members.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

fn state_value(state: &str) -> Json {
    if [UNAVAILABLE, UNKNOWN].contains(&state) { Json::Null } else { state.into() }
}

pub(super) struct StateRecord {
    pub entity_id: String,
    json: String,
    /// Of the state, and of the attributes that are read.
    pub digest: u64,
}

/// Reads the records of one source.
pub(super) struct RecordReader {
    decoder: MessageDecoder,
    schema: Schema,
    buffer: Vec<u8>,
}

impl RecordReader {
    pub fn new(reading: &Arc<Reading>) -> Self {
        Self { decoder: MessageDecoder::new(reading, ""), schema: reading.schema.clone(), buffer: Vec::new() }
    }

    /// A state is complete, so whatever it lacks is unknown.
    pub fn read(&mut self, record: &StateRecord, intake: &mut Intake, reporter: &Reporter) -> Result<()> {
        let Self { decoder, schema, buffer } = self;
        decoder.arrived(intake.now());
        intake.sent_by(&record.entity_id);
        let message =
            Incoming { payload: record.json.as_bytes(), topic: Some(&record.entity_id), ..Incoming::default() };
        let counts = decoder.records(message, |found, origin| match found {
            Record::Tuple(tuple) => intake.admit(with_nulls_unknown(tuple, schema, buffer), origin),
            Record::Fault(reason) => intake.reject(&origin(), reason),
            Record::Warning(warning) => {
                reporter.warn("doubtful", || warning.into());
                Ok(())
            }
        })?;
        decoder.note_keys(&counts, reporter);
        Ok(())
    }
}

fn with_nulls_unknown<'a>(tuple: Tuple<'_>, schema: &Schema, buffer: &'a mut Vec<u8>) -> Tuple<'a> {
    buffer.clear();
    let mut writer = Writer::new(buffer, schema, tuple.ts());
    for cell in tuple.cells(schema).skip(1) {
        if cell.is_null() {
            writer.unknown();
        } else {
            writer.cell(cell);
        }
    }
    drop(writer);
    Tuple::new(buffer)
}
