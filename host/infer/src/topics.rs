//! Sorts a broker's topics into streams: those whose messages are alike share one.

use super::Stream;
use super::listen::Messages;
use dsm_formats::{Sample, infer};
use dsm_runtime::Type;
use dsm_runtime::expr::{Declared, Selector};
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

/// The streams with the most messages come first.
pub(crate) fn by_topic(location: &str, messages: &Messages) -> Vec<Stream> {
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
        // A filter that would also take in topics of another shape is no use.
        if messages.keys().filter(|topic| matches(&filter, topic)).count() == topics.len() {
            groups.push((is_bare, topics));
        } else {
            groups.extend(topics.into_iter().map(|topic| (is_bare, vec![topic])));
        }
    }
    let count = |topics: &[&str]| topics.iter().map(|&topic| messages[topic].len()).sum::<usize>();
    groups.sort_by_key(|(_, topics)| std::cmp::Reverse(count(topics)));
    let broker = location.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
    let mut streams: Vec<Stream> = Vec::new();
    for (is_bare, topics) in groups.iter().take(MAX_STREAMS) {
        streams.extend(stream(&broker, topics, *is_bare, messages, &streams));
    }
    if let (left_out @ 1.., Some(first)) = (groups.len() - streams.len(), streams.first_mut()) {
        first
            .inferred
            .notes
            .insert(0, format!("{left_out} more kinds of topic are left out; narrow the topic to see them."));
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

fn stream(broker: &str, topics: &[&str], is_bare: bool, messages: &Messages, earlier: &[Stream]) -> Option<Stream> {
    let record = |text: &String| if is_bare { Some(json!({ "value": text })) } else { object(text).map(Json::Object) };
    let records = topics.iter().flat_map(|&topic| &messages[topic]).filter_map(record);
    let lines: String = records.map(|record| format!("{record}\n")).collect();
    let sample = Sample {
        name: "",
        bytes: lines.as_bytes(),
        is_whole: true,
        is_live: true,
        time_format: None,
        date_advice: None,
    };
    let (mut inferred, filter) = (infer(sample).ok()?, filter(topics));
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
    inferred.notes.insert(0, format!("Inferred from {} messages. `ts` is the time of arrival.", inferred.records));
    let word =
        filter.iter().rev().find(|level| level.starts_with(|c: char| c.is_ascii_alphabetic())).unwrap_or(&"topic");
    let base = format!("{}_messages", word.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
    let name = free(&base, |name| earlier.iter().any(|stream| stream.name == name));
    Some(Stream { name, location: format!("{broker}/{}", filter.join("/")), inferred })
}

/// This name, with a number if it is taken.
fn free(base: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut names = std::iter::once(base.into()).chain((2..).map(|number| format!("{base}_{number}")));
    names.find(|name: &String| !is_taken(name)).unwrap_or_default()
}
