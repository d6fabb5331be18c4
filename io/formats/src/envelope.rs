//! What a record offers besides its own keys: the `$` names.

use super::convert::{Quoting, Raw};
use dsm_runtime::Problem;

/// The thing that a `$` name stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Part {
    File,
    Topic,
    /// A level of the topic, counted from 0.
    Level(usize),
    Payload,
    /// The message as it came, for a field of `bytes`.
    PayloadBytes,
    Retained,
    /// What `each:` has matched.
    Key,
    /// The key of a Kafka record.
    RecordKey,
    RecordKeyBytes,
    Value,
}

impl Part {
    /// What a field of `bytes` reads of it.
    pub fn as_bytes(self) -> Self {
        match self {
            Self::Payload => Self::PayloadBytes,
            Self::RecordKey => Self::RecordKeyBytes,
            other => other,
        }
    }

    /// Reads `$name` or `$name[index]`, if the name is among `offers`.
    pub fn named(name: &str, index: Option<usize>, offers: &[&str]) -> Result<Self, Problem> {
        match (name, index) {
            _ if !offers.contains(&name) => {
                let hint = match offers {
                    [] => "it offers none".into(),
                    _ => format!("it offers `${}`", offers.join("`, `$")),
                };
                Err(Problem::new(format!("this source offers no such `${name}`")).hint(hint))
            }
            ("topic", None) => Ok(Self::Topic),
            ("topic", Some(0)) => Err(Problem::new("a topic's levels are counted from 1")),
            ("topic", Some(level)) => Ok(Self::Level(level - 1)),
            ("key", None) if offers.contains(&"value") => Ok(Self::Key),
            ("key" | "record_key", None) => Ok(Self::RecordKey),
            ("value", None) => Ok(Self::Value),
            ("file", None) => Ok(Self::File),
            ("payload", None) => Ok(Self::Payload),
            ("retained", None) => Ok(Self::Retained),
            _ => Err(Problem::new(format!("`${name}` has no levels"))),
        }
    }
}

/// The values of the `$` names.
#[derive(Default)]
pub(super) struct Envelope {
    pub file: String,
    pub topic: Option<String>,
    /// Empty if there is none.
    pub record_key: Vec<u8>,
    pub payload: Vec<u8>,
    pub retained: bool,
    /// When the message arrived.
    pub now: Option<i64>,
}

impl Envelope {
    /// `key` and `value` are what `each:` has matched.
    pub fn get<'a>(&'a self, part: Part, key: &'a str, value: Raw<'a>) -> Raw<'a> {
        let topic = self.topic.as_deref();
        let text = match part {
            Part::File => Some(self.file.as_bytes()),
            Part::Topic => topic.map(str::as_bytes),
            Part::Level(level) => topic.and_then(|topic| topic.split('/').nth(level)).map(str::as_bytes),
            Part::Payload => Some(self.payload.trim_ascii_end()).filter(|payload| !payload.is_empty()),
            Part::Key => Some(key.as_bytes()),
            Part::RecordKey => Some(&self.record_key[..]).filter(|key| !key.is_empty()),
            Part::PayloadBytes => return Raw::Bytes(&self.payload),
            Part::RecordKeyBytes if self.record_key.is_empty() => None,
            Part::RecordKeyBytes => return Raw::Bytes(&self.record_key),
            Part::Value => return value,
            Part::Retained => return Raw::Bool(self.retained),
        };
        text.map_or(Raw::Null, |text| Raw::Text(text, Quoting::None))
    }
}
