//! Lists a device's objects for `dsm infer`.

use super::options::DeviceOptions;
use super::point::{Reference, plain, spelt};
use super::session::{Property, Session};
use crate::device::{Outage, device_thread};
use crate::infer::InferredStream;
use bacnet_types::enums::{EngineeringUnits, ObjectType, PropertyIdentifier};
use bacnet_types::primitives::{ObjectIdentifier, PropertyValue};
use dsm_formats::{FieldNames, Inferred};
use dsm_runtime::expr::{Declared, Selector};
use dsm_runtime::{Error, Result, Type};

/// A stream has room for a few more fields than this.
const MAX_OBJECTS: u64 = 1000;
/// What is read of each object.
const DESCRIBED: [PropertyIdentifier; 4] = [
    PropertyIdentifier::OBJECT_NAME,
    PropertyIdentifier::PRESENT_VALUE,
    PropertyIdentifier::UNITS,
    PropertyIdentifier::DESCRIPTION,
];

pub(super) fn describe(options: &DeviceOptions) -> Result<Vec<InferredStream>> {
    let stream = device_thread()?.block_on(stream_of(options));
    Ok(vec![stream.map_err(|outage| Error::new(format!("bacnet://{}: {}", options.authority, outage.cause())))?])
}

async fn stream_of(options: &DeviceOptions) -> Result<InferredStream, Outage> {
    let mut session = Session::open(options).await?;
    let mut inferred = Inferred { options: vec!["every: 1min".into()], records: 1, ..Inferred::default() };
    let objects = objects(&mut session, &mut inferred.notes).await?;
    let references = objects.iter().flat_map(|(object, _)| DESCRIBED.map(|property| Reference::new(*object, property)));
    let properties = session.read_all(&references.collect::<Vec<_>>()).await?;
    let mut names = FieldNames::default();
    let (descriptions, _) = properties.as_chunks::<{ DESCRIBED.len() }>();
    for ((object, ty), [name, value, units, description]) in objects.into_iter().zip(descriptions) {
        let point = Reference::new(object, PropertyIdentifier::PRESENT_VALUE).to_string();
        let name = names.take(&text(name).unwrap_or(&point).to_lowercase());
        let value = value.as_ref().ok().and_then(|value| plain(value).ok());
        let mut summary = value.map_or("cannot be read".into(), |value| value.to_string());
        if let Ok(PropertyValue::Enumerated(units)) = units {
            summary += &format!(" {}", spelt(EngineeringUnits::from_raw(*units)));
        }
        summary.extend(text(description).map(|description| format!("; {description}")));
        inferred.fields.push((Declared { name, ty, from: Selector::Names(vec![point]), members: Vec::new() }, summary));
    }
    if inferred.fields.is_empty() {
        return Err(Outage::Unreachable("the device has no object with a value".into()));
    }
    let is_numbered = options.instance != ObjectIdentifier::WILDCARD_INSTANCE;
    let location =
        (!is_numbered).then(|| format!("bacnet://{}/{}", options.authority, session.device.instance_number()));
    Ok(InferredStream { location, ..InferredStream::new("device", inferred) })
}

/// The objects that have a plain value. The list is read item by item, since a whole one seldom fits in a message.
async fn objects(session: &mut Session, notes: &mut Vec<String>) -> Result<Vec<(ObjectIdentifier, Type)>, Outage> {
    let list = Reference::new(session.device, PropertyIdentifier::OBJECT_LIST);
    let item = |index| Reference { index: Some(index), ..list };
    let Ok(PropertyValue::Unsigned(count)) = session.read(item(0)).await? else {
        return Err(Outage::Garbled("the device does not list its objects".into()));
    };
    notes.extend((count > MAX_OBJECTS).then(|| format!("Only the first {MAX_OBJECTS} of {count} objects are listed.")));
    let items: Vec<Reference> = (1..=count.min(MAX_OBJECTS) as u32).map(item).collect();
    let typed = |item: Property| match item {
        Ok(PropertyValue::ObjectIdentifier(object)) => Some((object, value_type(object.object_type())?)),
        _ => None,
    };
    Ok(session.read_all(&items).await?.into_iter().filter_map(typed).collect())
}

fn value_type(kind: ObjectType) -> Option<Type> {
    match kind {
        ObjectType::ANALOG_INPUT
        | ObjectType::ANALOG_OUTPUT
        | ObjectType::ANALOG_VALUE
        | ObjectType::LARGE_ANALOG_VALUE
        | ObjectType::LIGHTING_OUTPUT
        | ObjectType::LOOP
        | ObjectType::PULSE_CONVERTER => Some(Type::Float),
        ObjectType::BINARY_INPUT | ObjectType::BINARY_OUTPUT | ObjectType::BINARY_VALUE => Some(Type::Bool),
        ObjectType::MULTI_STATE_INPUT
        | ObjectType::MULTI_STATE_OUTPUT
        | ObjectType::MULTI_STATE_VALUE
        | ObjectType::ACCUMULATOR
        | ObjectType::INTEGER_VALUE
        | ObjectType::POSITIVE_INTEGER_VALUE => Some(Type::Int),
        ObjectType::CHARACTERSTRING_VALUE => Some(Type::String),
        _ => None,
    }
}

fn text(property: &Property) -> Option<&String> {
    if let Ok(PropertyValue::CharacterString(text)) = property {
        Some(text).filter(|text| !text.is_empty())
    } else {
        None
    }
}
