//! Writes to a property at a priority, and gives that priority up again.

use super::options::DeviceOptions;
use super::point::Reference;
use super::session::{Refusal, Session, sorted};
use crate::delivery::{Destination, QueuedMessage, SendError, Transport};
use crate::device::{Command, CommandEncoder, Outage, device_thread, value_of_json, whole_number};
use crate::location::Location;
use bacnet_encoding::primitives::encode_property_value;
use bacnet_types::enums::{ErrorCode, PropertyIdentifier};
use bacnet_types::primitives::PropertyValue;
use bytes::BytesMut;
use dsm_runtime::{Args, Problem, Result, Type, Value};
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// The lowest, so that by default a write overrules nothing else.
const USUAL_PRIORITY: usize = 16;
/// After this long without a write, another device may have been given the address.
const SESSION_IDLE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub(super) struct Write {
    /// Null gives up the priority.
    value: serde_json::Value,
    point: String,
    priority: u8,
}

impl Command for Write {
    fn shown(&self) -> String {
        match &self.value {
            serde_json::Value::Null => "release".into(),
            serde_json::Value::String(text) => text.clone(),
            other => other.to_string(),
        }
    }
}

pub(super) fn plan(args: &Args<'_>, location: &Location) -> Result<(DeviceOptions, CommandEncoder<Write>), Problem> {
    let (options, point) = DeviceOptions::with_rest(args, location)?;
    if point.is_empty() {
        let problem = Problem::new("the location needs an object").hint("write `bacnet://host/1234/analog-value:1`");
        return Err(problem.in_parameter("location"));
    }
    let point = Reference::parse(&point).map_err(|problem| problem.in_parameter("location"))?.to_string();
    let priority = args.count("priority", 1..=16)?.unwrap_or(USUAL_PRIORITY) as u8;
    let release = args.snippet("release").map(|condition| args.condition(condition));
    let payload = args.snippet("payload").map(|snippet| {
        let payload = args.compile(snippet, None, &mut args.input())?;
        match payload.ty() {
            None | Some(Type::Float | Type::Int | Type::Bool | Type::String) => Ok(payload),
            Some(ty) => Err(snippet.blame(Problem::new(format!("a property cannot be given {}", ty.with_article())))),
        }
    });
    let payload = payload.transpose()?;
    if payload.is_none() && release.is_none() {
        return Err(Problem::new("a write needs its value").hint("add an option such as `payload: setpoint`"));
    }
    let encoder = CommandEncoder::new(args, format!("{point} at priority {priority}"), move |row| {
        let releases = release.as_ref().is_some_and(|release| release.eval(row).as_bool() == Some(true));
        let value = payload.as_ref().filter(|_| !releases).map(|payload| payload.eval(row)).unwrap_or_default();
        Ok((releases || !value.is_null()).then(|| Write { value: value.to_json(), point: point.clone(), priority }))
    })?;
    Ok((options, encoder))
}

pub(super) fn destination(options: DeviceOptions) -> Destination {
    let identity = format!("{:?}", options.timeout);
    Destination { identity, ..Destination::new(options.name.clone(), move || transport(&options)) }
}

fn transport(options: &DeviceOptions) -> Result<Transport> {
    let thread = device_thread()?;
    let mut writer = DeviceWriter { options: options.clone(), session: None };
    Ok(Box::new(move |message: &QueuedMessage| thread.block_on(writer.send(message))))
}

struct DeviceWriter {
    options: DeviceOptions,
    /// With the time of its last write.
    session: Option<(Session, Instant)>,
}

impl DeviceWriter {
    async fn send(&mut self, message: &QueuedMessage) -> Result<(), SendError> {
        let unfit = |cause: &dyn std::fmt::Display| SendError::Permanent(format!("not written: {cause}"));
        let away = |outage: Outage| SendError::Transient(format!("{}: {}", self.options.name, outage.cause()));
        let refused = |refusal: Refusal| match refusal {
            Refusal::Error(ErrorCode::BUSY | ErrorCode::DEVICE_BUSY) => away(Outage::Unreachable(refusal.to_string())),
            _ => unfit(&refusal),
        };
        let write: Write = serde_json::from_slice(&message.payload).map_err(|error| unfit(&error))?;
        let reference = Reference::parse(&write.point).map_err(|problem| unfit(&problem))?;
        let session = match self.session.take().filter(|(_, used)| used.elapsed() < SESSION_IDLE) {
            Some((session, _)) => session,
            None => Session::open_for_writes(&self.options).await.map_err(away)?,
        };
        let value = match value_of_json(&write.value) {
            Value::Null => PropertyValue::Null,
            value => {
                let present = session.read(reference).await.map_err(away)?.map_err(refused)?;
                like(&present, &value).map_err(|cause| unfit(&cause))?
            }
        };
        let mut encoded = BytesMut::new();
        encode_property_value(&mut encoded, &value).map_err(|error| unfit(&error))?;
        if message.deadline().is_some_and(|deadline| deadline <= Instant::now()) {
            return Err(away(Outage::Unreachable("it answers too slowly".into())));
        }
        let Reference { object, property, index } = reference;
        let priority = (property == PropertyIdentifier::PRESENT_VALUE).then_some(write.priority);
        let written =
            session.client.write_property(&session.address, object, property, index, encoded.into(), priority).await;
        let outcome = sorted(written).map_err(away)?;
        self.session = Some((session, Instant::now()));
        outcome.map_err(refused)
    }
}

/// A device takes a value only in the type that its property has, which the present value shows.
fn like(present: &PropertyValue, value: &Value<'_>) -> Result<PropertyValue, String> {
    let whole = whole_number(value);
    let (converted, kind) = match present {
        PropertyValue::Real(_) => {
            let single = value.as_float().map(|number| number as f32).filter(|single| single.is_finite());
            (single.map(PropertyValue::Real), "a number of 32 bits")
        }
        PropertyValue::Double(_) => (value.as_float().map(PropertyValue::Double), "a number"),
        PropertyValue::Unsigned(_) => {
            (whole.and_then(|it| it.try_into().ok()).map(PropertyValue::Unsigned), "a whole number from 0")
        }
        PropertyValue::Signed(_) => {
            (whole.and_then(|it| it.try_into().ok()).map(PropertyValue::Signed), "a whole number of 32 bits")
        }
        PropertyValue::Enumerated(_) => {
            (whole.and_then(|it| it.try_into().ok()).map(PropertyValue::Enumerated), "a bool, or the number of a state")
        }
        PropertyValue::Boolean(_) => {
            (whole.filter(|it| matches!(it, 0 | 1)).map(|it| PropertyValue::Boolean(it == 1)), "a bool")
        }
        PropertyValue::CharacterString(_) => {
            (value.as_text().map(|text| PropertyValue::CharacterString(text.into())), "text")
        }
        _ => return Err("the property holds no number, flag or text".into()),
    };
    converted.ok_or_else(|| format!("{value} does not fit the property, which holds {kind}"))
}
