//! A network for what a broker carries, with a test for each stream from a message that was seen.

use super::{Broker, Program};
use crate::listen::listen;
use crate::secrets::is_secret_parameter;
use crate::{Error, Stream, quoted, statements, topics};
use dsm_runtime::expr::{Declared, Selector};
use dsm_runtime::{Log, Type};
use serde_json::Value as Json;
use std::time::Duration;

/// What stands for a text that may be a secret.
const HIDDEN: &str = "hidden";
/// The most fields that a test compares.
const MAX_EXPECTED: usize = 6;

/// Listens to the broker's topic and to all below it, for a while.
pub fn look(broker: &Broker, span: Duration, log: Log) -> Result<Program, Error> {
    let filter = match &broker.topic {
        None => "#".into(),
        Some(topic) if topic.contains(['#', '+']) => topic.clone(),
        Some(topic) => format!("{topic}/#"),
    };
    let location = format!("{}/{filter}", broker.address);
    let mut messages = listen(&location, broker.options_with_password().as_deref(), span, log)?;
    if !messages.keys().all(|topic| holds_settings(topic)) {
        messages.retain(|topic, _| !holds_settings(topic));
    }
    for (topic, payloads) in &mut messages {
        for payload in payloads {
            *payload = without_secrets(topic, payload);
        }
    }
    let streams = topics::by_topic(&location, &messages);
    if streams.is_empty() {
        return Err(Error::NoMessages(location));
    }
    let mut network =
        format!("// Prints what the devices report. Add your rules at the end.\n{}\n", broker.statement());
    let mut tests = String::from("// Each message is one that the broker carried.\n");
    for (stream, topic) in &streams {
        let path = stream.location.as_deref().and_then(|it| it.strip_prefix(&broker.address)).unwrap_or_default();
        let options: String = stream.inferred.options.iter().map(|option| format!(", {option}")).collect();
        network += &format!("\n{}", statements(stream, &format!("in(broker + {}{options})", quoted(path))));
        tests += &format!("\n{}", test(stream, topic, &messages[*topic]));
    }
    Ok(Program { network, tests })
}

/// Whether it is a topic on which zigbee2mqtt, Tasmota or Home Assistant's discovery describe devices.
fn holds_settings(topic: &str) -> bool {
    topic.starts_with("zigbee2mqtt/bridge/") || topic.starts_with("tasmota/discovery/") || topic.ends_with("/config")
}

/// Samples end up in comments and tests, so a text is hidden if its key or its topic's last level names a secret.
fn without_secrets(topic: &str, payload: &str) -> String {
    fn hide(value: &mut Json, is_secret: bool) {
        match value {
            Json::String(text) if is_secret => *text = HIDDEN.into(),
            Json::Array(items) => items.iter_mut().for_each(|item| hide(item, is_secret)),
            Json::Object(members) => {
                members.iter_mut().for_each(|(key, member)| hide(member, is_secret || is_secret_parameter(key)));
            }
            _ => {}
        }
    }
    match serde_json::from_str(payload) {
        Ok(mut object @ Json::Object(_)) => {
            hide(&mut object, false);
            object.to_string()
        }
        Ok(Json::Number(_) | Json::Bool(_)) => payload.into(),
        _ if topic.rsplit('/').next().is_some_and(is_secret_parameter) => HIDDEN.into(),
        _ => payload.into(),
    }
}

fn test(stream: &Stream, topic: &str, payloads: &[String]) -> String {
    let name = &stream.name;
    // A device that sends objects may also send a bare word, which its stream does not read.
    let payload =
        payloads.iter().find(|it| matches!(serde_json::from_str(it), Ok(Json::Object(_)))).unwrap_or(&payloads[0]);
    // A bare text is read as it is, with any quotes.
    let parsed = serde_json::from_str(payload).ok().filter(|value: &Json| !value.is_string());
    let message = parsed.unwrap_or_else(|| payload.as_str().into());
    let written = literal(&message).filter(|_| message.is_object()).unwrap_or_else(|| quoted(payload));
    let expected =
        |(field, _): &(Declared, String)| Some(format!("{}: {}", field.name, value_of(field, topic, &message)?));
    let fields: Vec<String> = stream.inferred.fields.iter().filter_map(expected).take(MAX_EXPECTED).collect();
    let tuple = if fields.is_empty() { String::new() } else { format!(" {{{}}}", fields.join(", ")) };
    format!(
        "test \"a message reaches {name}\" {{\n  publish {} {written};\n  expect {name}{tuple};\n}}\n",
        quoted(topic)
    )
}

/// A plain value, or an object of such, as mDSL writes it.
fn literal(value: &Json) -> Option<String> {
    match value {
        Json::Object(members) if !members.is_empty() => {
            let member = |(key, value): (&String, &Json)| Some(format!("{}: {}", quoted(key), literal(value)?));
            Some(format!("{{{}}}", members.iter().map(member).collect::<Option<Vec<_>>>()?.join(", ")))
        }
        Json::Number(number) if number.is_f64() || number.as_i64().is_some_and(|it| it != i64::MIN) => {
            Some(value.to_string())
        }
        Json::Bool(_) | Json::String(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The value that a field reads from a message, if it takes it as it is.
fn value_of(field: &Declared, topic: &str, message: &Json) -> Option<String> {
    let value = match &field.from {
        Selector::Special(_, Some(level)) => {
            return topic.split('/').nth(level - 1).filter(|it| is_word(it)).map(quoted);
        }
        Selector::Special(part, None) if part == "payload" => message,
        _ => topics::key(field).and_then(|key| message.get(key).or_else(|| message.pointer(key)))?,
    };
    let is_read_as_it_is = match (field.ty, value) {
        (Type::Bool, Json::Bool(_)) | (Type::Float, Json::Number(_)) => true,
        (Type::Int, Json::Number(number)) => number.is_i64(),
        (Type::String, Json::String(text)) => is_word(text),
        _ => false,
    };
    literal(value).filter(|_| is_read_as_it_is)
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.trim() == text
}
