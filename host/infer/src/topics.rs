//! Sorts a broker's topics into streams: those whose messages are alike share one.

use super::listen::Messages;
use super::{Stream, counted, quoted};
use dsm_formats::{Inferred, Sample, Settings, infer};
use dsm_runtime::Type;
use dsm_runtime::expr::{Declared, Selector, quote_name};
use serde_json::{Map, Value as Json, json};
use std::collections::{BTreeMap, BTreeSet};

/// The most streams that are printed.
const MAX_STREAMS: usize = 20;

/// What the messages of a topic look like.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Shape<'a> {
    Objects(BTreeSet<String>),
    /// With the last level of the topic, which usually says what the value is.
    Values(&'a str),
}

fn object(payload: &str) -> Option<Map<String, Json>> {
    serde_json::from_str(payload).ok()
}

/// Each stream, with one of its topics. Those with the most messages come first.
pub(crate) fn by_topic<'a>(location: &str, messages: &'a Messages) -> Vec<(Stream, &'a str)> {
    let mut alike = BTreeMap::<_, Vec<&str>>::new();
    for (topic, payloads) in messages {
        let keys: BTreeSet<_> = payloads.iter().filter_map(|text| object(text)).flatten().map(|(key, _)| key).collect();
        let last = topic.rsplit('/').next().unwrap_or_default();
        let shape = if keys.is_empty() { Shape::Values(last) } else { Shape::Objects(keys) };
        alike.entry((topic.split('/').count(), shape)).or_default().push(topic);
    }
    let mut groups = Vec::new();
    for ((_, shape), topics) in alike {
        let (filter, is_bare) = (filter(&topics), matches!(shape, Shape::Values(_)));
        // A bare value has no key to tell it from the other messages that its filter would take in.
        if !is_bare || messages.keys().filter(|topic| matches(&filter, topic)).count() == topics.len() {
            groups.push((is_bare, topics));
        } else {
            groups.extend(topics.into_iter().map(|topic| (is_bare, vec![topic])));
        }
    }
    let count = |topics: &[&str]| topics.iter().map(|&topic| messages[topic].len()).sum::<usize>();
    groups.sort_by_key(|(_, topics)| std::cmp::Reverse(count(topics)));
    let broker = location.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
    let mut streams: Vec<(Stream, &str)> = Vec::new();
    for (is_bare, topics) in groups.iter().take(MAX_STREAMS) {
        streams.extend(stream(&broker, topics, *is_bare, messages, &streams).map(|stream| (stream, topics[0])));
    }
    if let (left_out @ 1.., Some((first, _))) = (groups.len() - streams.len(), streams.first_mut()) {
        let kinds = counted(left_out, "more kind");
        first.inferred.notes.insert(0, format!("This leaves out {kinds} of topic. A narrower topic shows the rest."));
    }
    streams
}

/// The levels that topics of one depth share, with `+` for the others.
fn filter<'a>(topics: &[&'a str]) -> Vec<&'a str> {
    let mut levels: Vec<&str> = topics[0].split('/').collect();
    for topic in topics {
        levels
            .iter_mut()
            .zip(topic.split('/'))
            .filter(|(level, other)| *level != other)
            .for_each(|(level, _)| *level = "+");
    }
    levels
}

fn matches(filter: &[&str], topic: &str) -> bool {
    let levels = || topic.split('/');
    levels().count() == filter.len()
        && filter.iter().zip(levels()).all(|(&wanted, level)| wanted == "+" || wanted == level)
}

/// The fields of these topics' messages.
fn sample(topics: &[&str], is_bare: bool, messages: &Messages) -> Option<Inferred> {
    let record = |text: &String| if is_bare { Some(json!({ "value": text })) } else { object(text).map(Json::Object) };
    let records = topics.iter().flat_map(|&topic| &messages[topic]).filter_map(record);
    let lines: String = records.map(|record| format!("{record}\n")).collect();
    let settings = Settings::default();
    infer(Sample { name: "", bytes: lines.as_bytes(), is_whole: true, is_all: false, is_live: true, settings }).ok()
}

/// The key or pointer that a field reads.
pub(crate) fn key(field: &Declared) -> Option<&str> {
    match &field.from {
        Selector::OwnName => Some(&field.name),
        Selector::Names(names) => names.first().map(String::as_str),
        _ => None,
    }
}

/// What tells a stream's messages from the others that its filter takes in.
enum Distinction {
    /// A field that only its own messages have, so that a new device of its kind is let in too.
    Field(String),
    /// A condition that lists its topics.
    Topics(String),
}

/// Makes a stream fit a filter that also takes in the `others`.
fn set_apart(inferred: &mut Inferred, topics: &[&str], others: &[&str], messages: &Messages) -> Distinction {
    // The others' values are read too, so a key that both have needs a type that holds both.
    let together = sample(&[topics, others].concat(), false, messages).unwrap_or_default();
    for (field, _) in &mut inferred.fields {
        let shared = together.fields.iter().find(|(other, _)| key(other).is_some() && key(other) == key(field));
        field.ty = shared.map_or(field.ty, |(other, _)| other.ty);
    }
    let objects = |topics: &[&str]| -> Vec<Map<String, Json>> {
        topics.iter().flat_map(|&topic| &messages[topic]).filter_map(|text| object(text)).collect()
    };
    let own = objects(topics);
    let foreign = objects(others);
    let is_telling = |key: &str| {
        own.iter().all(|object| object.get(key).is_some_and(|value| !value.is_null()))
            && !foreign.iter().flat_map(Map::keys).any(|other| other.eq_ignore_ascii_case(key))
    };
    if let Some((field, _)) = inferred.fields.iter().find(|(field, _)| key(field).is_some_and(is_telling)) {
        return Distinction::Field(field.name.clone());
    }
    let name = free("topic", |name| inferred.fields.iter().any(|(field, _)| field.name == name));
    let condition = format!("{name} in [{}]", topics.iter().map(|topic| quoted(topic)).collect::<Vec<_>>().join(", "));
    let field = Declared { name, ty: Type::String, from: Selector::Special("topic".into(), None), members: Vec::new() };
    inferred.fields.push((field, "no key tells these devices from the others".into()));
    Distinction::Topics(condition)
}

fn stream(
    broker: &str,
    topics: &[&str],
    is_bare: bool,
    messages: &Messages,
    earlier: &[(Stream, &str)],
) -> Option<Stream> {
    let mut inferred = sample(topics, is_bare, messages)?;
    let filter = filter(topics);
    let taken_in = messages.keys().map(String::as_str).filter(|topic| matches(&filter, topic));
    let others: Vec<&str> = taken_in.filter(|topic| !topics.contains(topic)).collect();
    let distinction = (!others.is_empty()).then(|| set_apart(&mut inferred, topics, &others, messages));
    if is_bare {
        inferred.fields[0].0.from = Selector::Special("payload".into(), None);
    }
    for (at, level) in (0..filter.len()).filter(|&level| filter[level] == "+").enumerate() {
        let name = free("device", |name| inferred.fields.iter().any(|(field, _)| field.name == name));
        let seen: BTreeSet<&str> = topics.iter().filter_map(|topic| topic.split('/').nth(level)).collect();
        let seen = seen.iter().copied().take(3).chain((seen.len() > 3).then_some("…")).collect::<Vec<_>>().join(", ");
        let from = Selector::Special("topic".into(), Some(level + 1));
        inferred.fields.insert(at, (Declared { name, ty: Type::String, from, members: Vec::new() }, seen));
    }
    let extent = counted(inferred.records, "message");
    inferred.notes.insert(0, format!("Inferred from {extent}. `ts` is the time of arrival."));
    let (base, condition) = match distinction {
        None => (name_of(&filter), None),
        Some(Distinction::Topics(condition)) => (name_of(&filter), Some(condition)),
        Some(Distinction::Field(field)) => {
            (format!("{}_devices", field.to_lowercase()), Some(format!("{field} is not null")))
        }
    };
    // The source of a stream that has a condition is named `all_…`.
    let clashes = |one: &str, other: &str| one == other || one.strip_prefix("all_") == Some(other);
    let is_taken = |name: &str| earlier.iter().any(|(it, _)| clashes(&it.name, name) || clashes(name, &it.name));
    let name = free(&base, is_taken);
    let location = Some(format!("{broker}/{}", filter.join("/")));
    Some(Stream { location, condition, ..Stream::new(&name, inferred) })
}

/// A stream's name, from the levels of its filter. The first is a prefix that many devices share, so it is left out if it can
/// be: `zigbee2mqtt/front-door` gives `front_door`, and `tele/washer/SENSOR` gives `washer_sensor`.
fn name_of(filter: &[&str]) -> String {
    let joined = |levels: &[&str]| {
        let words = levels.iter().flat_map(|level| level.split(|c: char| !c.is_alphanumeric()));
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_").to_lowercase()
    };
    let start = filter.len().saturating_sub(2).max(1);
    let mut names = (0..=start).rev().map(|level| joined(&filter[level..]));
    names.find(|name| quote_name(name) == *name).unwrap_or_else(|| "messages".into())
}

/// This name, with a number if it is taken.
pub(crate) fn free(base: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut names = std::iter::once(base.into()).chain((2..).map(|number| format!("{base}_{number}")));
    names.find(|name: &String| !is_taken(name)).unwrap_or_default()
}
