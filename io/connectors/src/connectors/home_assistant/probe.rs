//! `dsm infer` of a Home Assistant: a stream for each kind of entity.

use super::api::{ApiError, Login};
use super::entity_state::EntityState;
use super::instance::{Instance, USUAL_CONNECTION};
use super::patterns::Patterns;
use crate::infer::{InferredStream, Probe};
use dsm_formats::{Inferred, Sample, Settings};
use dsm_runtime::expr::{Declared, Selector};
use dsm_runtime::{Error, Result, Type};
use serde_json::Value as Json;
use std::collections::{BTreeMap, BTreeSet};

/// The most streams that are printed.
const MAX_STREAMS: usize = 40;
/// The domains whose states are `on` and `off`.
const SWITCHED: [&str; 13] = [
    "automation",
    "binary_sensor",
    "calendar",
    "fan",
    "humidifier",
    "input_boolean",
    "light",
    "remote",
    "schedule",
    "script",
    "siren",
    "switch",
    "update",
];
const NUMERIC: [&str; 4] = ["counter", "input_number", "number", "zone"];
const TIMED: [&str; 5] = ["button", "datetime", "event", "input_button", "scene"];
/// Attributes that only describe an entity to the pages, or that a record's own keys hide.
const LEFT_OUT: [&str; 12] = [
    "attribution",
    "available",
    "device_class",
    "editable",
    "entity_id",
    "icon",
    "last_changed",
    "last_updated",
    "restored",
    "state",
    "state_class",
    "supported_features",
];

type States = BTreeMap<String, EntityState>;

pub(super) fn plan(instance: Instance, patterns: Patterns) -> Probe {
    Box::new(move |_| {
        let states = present_states(&instance, &patterns)?;
        if states.is_empty() {
            return Err(Error::new(format!(
                "no entity of {} matches `{}`",
                instance.address,
                patterns.all().join(", ")
            )));
        }
        let mut streams = streams(&states, &patterns);
        for stream in &mut streams {
            stream.connection = Some((USUAL_CONNECTION, instance.address.to_string()));
        }
        Ok(streams)
    })
}

fn present_states(instance: &Instance, patterns: &Patterns) -> Result<States> {
    let mut login = Login::new(instance)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::io("cannot start the client", &error))?;
    let states = runtime.block_on(async {
        let mut session = login.open().await?;
        let present = session.subscribe(patterns.all()).await?;
        session.close().await;
        Ok(present.added)
    });
    runtime.shutdown_background();
    states.map_err(|error: ApiError| Error::new(format!("cannot read {}: {error}", instance.address)))
}

/// The kinds with the most entities come first.
fn streams(states: &States, asked: &Patterns) -> Vec<InferredStream> {
    let mut kinds = BTreeMap::<String, Vec<(&str, &EntityState)>>::new();
    for (entity_id, state) in states {
        kinds.entry(kind(entity_id, state)).or_default().push((entity_id, state));
    }
    let mut kinds: Vec<_> = kinds.into_iter().collect();
    kinds.sort_by_key(|(_, entities)| std::cmp::Reverse(entities.len()));
    let left_out = kinds.split_off(kinds.len().min(MAX_STREAMS)).len();
    let stream = |(kind, entities): &(String, Vec<(&str, &EntityState)>)| {
        let ids: Vec<&str> = entities.iter().map(|(id, _)| *id).collect();
        let whole_domain = format!("{}.*", domain(ids[0]));
        let is_whole_domain = asked.all().iter().any(|pattern| pattern == "*" || *pattern == whole_domain)
            && states.keys().filter(|id| domain(id) == domain(ids[0])).count() == ids.len()
            && !domain(ids[0]).ends_with("sensor");
        let location = Some(if is_whole_domain { whole_domain } else { ids.join(", ") });
        InferredStream { operator: "ha", location, ..InferredStream::new(&format!("{kind}_states"), fields(entities)) }
    };
    let mut streams: Vec<_> = kinds.iter().map(stream).collect();
    let note =
        format!("{left_out} more kinds of entity are left out; end the location with a pattern, such as /light.*");
    streams[0].inferred.notes.extend((left_out > 0).then_some(note));
    streams
}

fn domain(entity_id: &str) -> &str {
    entity_id.split('.').next().unwrap_or_default()
}

/// A name that entities share if one declaration suits them all.
fn kind(entity_id: &str, state: &EntityState) -> String {
    let domain = domain(entity_id);
    let class = state.attributes.get("device_class").and_then(Json::as_str);
    let kind = match (domain, class, state_type(entity_id, state)) {
        ("sensor", Some(class), Type::String) => format!("{class}_text"),
        ("sensor" | "binary_sensor", Some(class), _) => format!("{class}_{domain}"),
        ("sensor", None, Type::String) => "text_sensor".into(),
        _ => domain.into(),
    };
    let name = kind.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("entity_{name}") }
}

/// It follows from what the entity is, since its present state may be `unavailable`, or only happen to look like a number.
fn state_type(entity_id: &str, state: &EntityState) -> Type {
    let domain = domain(entity_id);
    let has = |attribute| domain == "sensor" && state.attributes.get(attribute).is_some_and(|value| !value.is_null());
    if SWITCHED.contains(&domain) {
        Type::Bool
    } else if TIMED.contains(&domain) || (has("device_class") && state.attributes["device_class"] == "timestamp") {
        Type::Time
    } else if NUMERIC.contains(&domain) || has("unit_of_measurement") || has("state_class") {
        Type::Float
    } else {
        Type::String
    }
}

fn fields(entities: &[(&str, &EntityState)]) -> Inferred {
    let own = |name: &str, ty, examples: BTreeSet<&str>| {
        let more = (examples.len() > 3).then_some("…");
        let summary = examples.into_iter().take(3).chain(more).collect::<Vec<_>>().join(", ");
        (Declared { name: name.into(), ty, from: Selector::OwnName, members: Vec::new() }, summary)
    };
    let (first_id, first) = entities[0];
    let mut fields = vec![
        own("entity_id", Type::String, entities.iter().map(|(id, _)| *id).collect()),
        own("state", state_type(first_id, first), entities.iter().map(|(_, it)| it.state.as_str()).collect()),
    ];
    let lines: String = entities.iter().map(|(_, state)| format!("{}\n", plain_attributes(state))).collect();
    let settings = Settings::default();
    let sample = Sample { name: "", bytes: lines.as_bytes(), is_whole: true, is_all: false, is_live: true, settings };
    // Entities without such attributes give nothing to learn from.
    let attributes = dsm_formats::infer(sample).unwrap_or_default().fields.into_iter();
    fields.extend(attributes.filter(|(field, _)| !LEFT_OUT.contains(&field.name.as_str())));
    Inferred { fields, records: entities.len(), ..Inferred::default() }
}

/// The attributes with one value each. A camera's token, which its picture's address also holds, is not among them.
fn plain_attributes(state: &EntityState) -> Json {
    let is_plain = |(name, value): &(&String, &Json)| {
        let is_secret = name.contains("token") || name.starts_with("entity_picture");
        !(is_secret || LEFT_OUT.contains(&name.as_str()) || value.is_array() || value.is_object() || value.is_null())
    };
    state.attributes.iter().filter(is_plain).map(|(name, value)| (name.clone(), value.clone())).collect()
}
