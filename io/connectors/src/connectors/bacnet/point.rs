//! How a field names a property, as in `"analog-input:3"`, and how its value gets the field's type.

use crate::device::{Answer, Point, PointSyntax, value_of_json, whole_number, widened};
use bacnet_types::enums::{ObjectType, PropertyIdentifier};
use bacnet_types::primitives::{ObjectIdentifier, PropertyValue};
use dsm_runtime::expr::{Declared, Selector};
use dsm_runtime::{Args, Problem, Type, Value};
use std::fmt;

const HINT: &str = r#"write "analog-input:3" for its present value, or "analog-input:3/units" for another property"#;

/// One property of one object, or one item of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Reference {
    pub object: ObjectIdentifier,
    pub property: PropertyIdentifier,
    pub index: Option<u32>,
}

impl Reference {
    pub fn new(object: ObjectIdentifier, property: PropertyIdentifier) -> Self {
        Self { object, property, index: None }
    }

    /// A maker's own types and properties go by their numbers.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let malformed = || Problem::new(format!("`{text}` names no BACnet object")).hint(HINT);
        let (object, property) = text.split_once('/').unwrap_or((text, "present-value"));
        let (kind, instance) = object.split_once([':', ',']).ok_or_else(malformed)?;
        let kind = named("object type", kind, ObjectType::ALL_NAMED, ObjectType::from_raw)?;
        let instance = instance.trim().parse().map_err(|_| malformed())?;
        let object = ObjectIdentifier::new_addressable(kind, instance).map_err(|_| malformed())?;
        let (property, index) = match property.strip_suffix(']').and_then(|rest| rest.split_once('[')) {
            Some((property, index)) => (property, Some(index.parse().map_err(|_| malformed())?)),
            None => (property, None),
        };
        let property = named("property", property, PropertyIdentifier::ALL_NAMED, PropertyIdentifier::from_raw)?;
        if [PropertyIdentifier::ALL, PropertyIdentifier::REQUIRED, PropertyIdentifier::OPTIONAL].contains(&property) {
            return Err(Problem::new("a field reads one property").hint(HINT));
        }
        Ok(Self { object, property, index })
    }

    /// The flags that say whether its value can be trusted, if it is a present value.
    pub fn status_flags(self) -> Option<Self> {
        let is_present_value = self.property == PropertyIdentifier::PRESENT_VALUE;
        is_present_value.then(|| Self::new(self.object, PropertyIdentifier::STATUS_FLAGS))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", spelt(self.object.object_type()), self.object.instance_number())?;
        if self.property != PropertyIdentifier::PRESENT_VALUE || self.index.is_some() {
            write!(f, "/{}", spelt(self.property))?;
        }
        self.index.map_or(Ok(()), |index| write!(f, "[{index}]"))
    }
}

/// A name as the standard spells it, such as `analog-input`.
pub(super) fn spelt(name: impl fmt::Display) -> String {
    name.to_string().to_ascii_lowercase().replace('_', "-")
}

fn named<T: std::str::FromStr>(
    what: &str,
    name: &str,
    all: &[(&str, T)],
    numbered: fn(u32) -> T,
) -> Result<T, Problem> {
    let found = name.parse().ok().or_else(|| name.parse().ok().map(numbered));
    found.ok_or_else(|| Problem::unknown(what, name, all.iter().map(|(known, _)| spelt(known))))
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct BacnetPoint {
    pub reference: Reference,
    pub ty: Type,
}

impl BacnetPoint {
    pub fn answer(&self, value: &PropertyValue) -> Answer {
        self.typed(plain(value)?)
    }

    fn typed(&self, value: Value<'static>) -> Answer {
        let whole = whole_number(&value).and_then(|whole| i64::try_from(whole).ok());
        let typed = match (self.ty, &value) {
            (_, Value::Null) | (Type::String, Value::Text(_)) | (Type::Bytes, Value::Bytes(_)) => Some(value.clone()),
            (Type::Float, _) => value.as_float().or(whole.map(|whole| whole as f64)).map(Value::Float),
            (Type::Int, _) => whole.map(Value::Int),
            (Type::Bool, _) => whole.filter(|whole| matches!(whole, 0 | 1)).map(|whole| Value::Bool(whole == 1)),
            _ => None,
        };
        // The value is left out, so that the fault is the same at each poll.
        typed.ok_or_else(|| format!("its value is not {}", self.ty.with_article()))
    }
}

/// The first bit of a bit string is the lowest of its int.
pub(super) fn plain(value: &PropertyValue) -> Answer {
    Ok(match value {
        PropertyValue::Null => Value::Null,
        PropertyValue::Boolean(truth) => Value::Bool(*truth),
        PropertyValue::Unsigned(number) => {
            Value::Int(i64::try_from(*number).map_err(|_| "it is too large for an int")?)
        }
        PropertyValue::Signed(number) => Value::Int((*number).into()),
        PropertyValue::Enumerated(number) => Value::Int((*number).into()),
        PropertyValue::Real(number) => widened(*number),
        PropertyValue::Double(number) => Value::float(*number),
        PropertyValue::CharacterString(text) => Value::text(text.clone()),
        PropertyValue::OctetString(bytes) => Value::bytes(bytes),
        PropertyValue::BitString { data, .. } if data.len() < 8 => {
            Value::Int(data.iter().rev().fold(0, |bits, byte| bits << 8 | i64::from(byte.reverse_bits())))
        }
        _ => return Err("it is no number, flag or text".into()),
    })
}

/// Whether this bit of a bit string is set.
pub(super) fn has_bit(value: &PropertyValue, bit: usize) -> bool {
    let PropertyValue::BitString { data, .. } = value else { return false };
    data.get(bit / 8).is_some_and(|byte| byte & (0x80 >> (bit % 8)) != 0)
}

impl fmt::Display for BacnetPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reference.fmt(f)
    }
}

impl Point for BacnetPoint {
    fn simulate(&self, given: &serde_json::Value) -> Answer {
        self.typed(value_of_json(given))
    }
}

pub(super) struct BacnetSyntax;

impl PointSyntax for BacnetSyntax {
    type Point = BacnetPoint;

    fn named(&self, field: &Declared) -> Result<BacnetPoint, Problem> {
        let text = name_of(field).ok_or_else(|| {
            let problem = Problem::new(format!("`{}` does not say which object it reads", field.name));
            problem.hint(r#"write `from "analog-input:3"`"#)
        })?;
        if !matches!(field.ty, Type::Float | Type::Int | Type::Bool | Type::String | Type::Bytes) {
            let problem = Problem::new(format!("a property cannot be read as {}", field.ty.with_article()));
            return Err(problem.hint("read a float, an int, a bool, a string or bytes"));
        }
        Ok(BacnetPoint { reference: Reference::parse(text)?, ty: field.ty })
    }
}

fn name_of(field: &Declared) -> Option<&str> {
    match &field.from {
        Selector::Names(names) if names.len() == 1 => Some(&names[0]),
        _ => None,
    }
}

/// Whether all that this source reads is objects, by the names of their types.
pub(super) fn reads_objects(args: &Args<'_>) -> bool {
    let is_object = |name: &str| name.starts_with(char::is_alphabetic) && Reference::parse(name).is_ok();
    let fields = args.declared(0).unwrap_or_default().iter();
    let read = fields.filter(|field| !matches!(field.from, Selector::Computed(_)));
    let is_polled = args.is_given("every") || args.is_given("cov");
    is_polled && read.map(|field| name_of(field).is_some_and(is_object)).min() == Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_read_as_tools_spell_them_and_shown_as_the_standard_does() {
        for (written, shown) in [
            ("analog-input:3", "analog-input:3"),
            ("analogInput,3/presentValue", "analog-input:3"),
            ("binary-output:1/priority-array[8]", "binary-output:1/priority-array[8]"),
            ("600:2/5001", "600:2/5001"),
        ] {
            assert_eq!(Reference::parse(written).unwrap().to_string(), shown);
        }
        for wrong in
            ["analog-input", "analog-input:x", "analog-input:4194303", "1024:1", "device:1/all", "device:1/a[b]"]
        {
            assert!(Reference::parse(wrong).is_err(), "{wrong}");
        }
        assert!(Reference::parse("analog-imput:3").unwrap_err().to_string().contains("`analog-input`"));
    }

    #[test]
    fn a_value_takes_the_type_of_its_field_or_none() {
        let read =
            |ty, value| BacnetPoint { reference: Reference::parse("analog-input:1").unwrap(), ty }.answer(&value);
        assert_eq!(read(Type::Float, PropertyValue::Real(21.3)), Ok(Value::Float(21.3)));
        assert_eq!(read(Type::Float, PropertyValue::Real(f32::NAN)), Ok(Value::Null));
        assert_eq!(read(Type::Bool, PropertyValue::Enumerated(1)), Ok(Value::Bool(true)));
        assert_eq!(read(Type::Int, PropertyValue::BitString { unused_bits: 4, data: vec![0x40] }), Ok(Value::Int(2)));
        assert!(read(Type::Int, PropertyValue::Real(21.5)).is_err());
        assert!(read(Type::Bool, PropertyValue::Unsigned(2)).is_err());
        assert!(read(Type::Float, PropertyValue::CharacterString("21".into())).is_err());
    }
}
