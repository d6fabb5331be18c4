//! Addresses with `{field}` in them. A value is data: it cannot change the address's shape.

use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Problem, Schema, Value};
use std::fmt::{self, Write};

/// The most bytes in an address, which is MQTT's limit for a topic.
const MAX_ADDRESS: usize = 65_535;

/// The kind of an address, which decides what a value may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    /// An MQTT topic.
    Topic,
    /// A URL, or its path and query. Values are percent-encoded.
    Url,
    /// The value of an HTTP header, in UTF-8.
    Header,
    /// A name that people read.
    #[cfg_attr(not(feature = "websocket"), allow(dead_code))]
    Name,
    /// The part of a file's path below a folder.
    Path,
}

/// Why a tuple has no address.
#[derive(Debug, PartialEq)]
pub enum AddressError {
    Value { field: String, place: &'static str, cause: &'static str },
    TooLong,
}

impl fmt::Display for AddressError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value { field, place, cause } => write!(f, "`{field}` cannot go in {place}: {cause}"),
            Self::TooLong => write!(f, "the address is longer than the limit of {MAX_ADDRESS} bytes"),
        }
    }
}

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Field { index: usize, has_levels: bool },
}

/// An address that each tuple fills in.
#[derive(Clone, Debug)]
pub struct AddressTemplate {
    pieces: Vec<Piece>,
    addressing: Addressing,
    schema: Schema,
}

impl AddressTemplate {
    /// Checks a template against the stream's fields. `{{` and `}}` are braces.
    pub fn new(text: &str, addressing: Addressing, schema: &Schema) -> Result<Self, Problem> {
        let mut pieces = Vec::new();
        let mut literal = String::new();
        let mut rest = text;
        while let Some(at) = rest.find(['{', '}']) {
            literal += &rest[..at];
            rest = &rest[at..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                literal += &rest[..1];
                rest = &rest[2..];
                continue;
            }
            let Some((name, after)) = rest.strip_prefix('{').and_then(|inner| inner.split_once('}')) else {
                return Err(Problem::new("a brace has no partner").hint("write `{room}`, or `{{` for a brace"));
            };
            let has_levels = name.starts_with('+');
            if addressing == Addressing::Url {
                let before = &text[..text.len() - rest.len()];
                if before.split_once("://").is_some_and(|(_, host)| !host.contains(['/', '?'])) {
                    return Err(Problem::new("a field cannot be part of the host"));
                }
            }
            if has_levels && addressing != Addressing::Topic {
                return Err(Problem::new(format!("`{{{name}}}` is for MQTT topics only")));
            }
            let index = schema.find(&name[usize::from(has_levels)..])?;
            pieces.extend([Piece::Text(std::mem::take(&mut literal)), Piece::Field { index, has_levels }]);
            rest = after;
        }
        pieces.push(Piece::Text(literal + rest));
        let is_wild = |piece: &Piece| matches!(piece, Piece::Text(text) if text.contains(['+', '#', '\0']));
        if addressing == Addressing::Topic && pieces.iter().any(is_wild) {
            return Err(Problem::new("a topic to publish on cannot hold the wildcards `+` and `#`"));
        }
        Ok(Self { pieces, addressing, schema: schema.clone() })
    }

    /// Replaces `address` with this tuple's, or says why it has none.
    pub fn fill(&self, tuple: Tuple<'_>, address: &mut String) -> Result<(), AddressError> {
        address.clear();
        for piece in &self.pieces {
            match *piece {
                Piece::Text(ref text) => address.push_str(text),
                Piece::Field { index, has_levels } => self.put_field(tuple, index, has_levels, address)?,
            }
        }
        if address.len() > MAX_ADDRESS {
            return Err(AddressError::TooLong);
        }
        Ok(())
    }

    /// The names of its fields, in order.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Text(_) => None,
            Piece::Field { index, .. } => Some(self.schema.fields()[*index].name.as_str()),
        })
    }

    /// Adds to `values` what this tuple puts in place of each field, and a line end after each. No value holds one.
    pub fn take_values(&self, tuple: Tuple<'_>, values: &mut String) -> Result<(), AddressError> {
        for piece in &self.pieces {
            if let Piece::Field { index, has_levels } = *piece {
                self.put_field(tuple, index, has_levels, values)?;
                values.push('\n');
            }
        }
        if values.len() > MAX_ADDRESS {
            return Err(AddressError::TooLong);
        }
        Ok(())
    }

    /// Fills it with the lines that [`take_values`](Self::take_values) wrote, unless there are too few.
    pub fn fill_with<'a>(&self, values: &mut impl Iterator<Item = &'a str>) -> Option<String> {
        let mut address = String::new();
        for piece in &self.pieces {
            match piece {
                Piece::Text(text) => address += text,
                Piece::Field { .. } => address += values.next()?,
            }
        }
        Some(address)
    }

    fn put_field(
        &self,
        tuple: Tuple<'_>,
        index: usize,
        has_levels: bool,
        text: &mut String,
    ) -> Result<(), AddressError> {
        let put = self.put(&tuple.get(&self.schema, index), has_levels, text);
        put.map_err(|cause| {
            let field = self.schema.fields()[index].name.clone();
            let place = if self.addressing == Addressing::Header {
                "a header"
            } else if self.addressing == Addressing::Name {
                "a name"
            } else if self.addressing == Addressing::Path {
                "a file's name"
            } else {
                "the address"
            };
            AddressError::Value { field, place, cause }
        })
    }

    /// Whether some tuple might give this address.
    pub fn can_give(&self, address: &str) -> bool {
        let bytes = address.as_bytes();
        // Whether the pieces so far can end at each offset.
        let mut ends: Vec<bool> = (0..=bytes.len()).map(|at| at == 0).collect();
        for piece in &self.pieces {
            let mut next = vec![false; ends.len()];
            for at in 0..ends.len() {
                next[at] = match piece {
                    Piece::Text(text) => bytes[..at].ends_with(text.as_bytes()) && ends[at - text.len()],
                    Piece::Field { has_levels, .. } => {
                        let takes_slashes = *has_levels || self.addressing == Addressing::Name;
                        at > 0 && (ends[at - 1] || next[at - 1]) && (takes_slashes || bytes[at - 1] != b'/')
                    }
                };
            }
            ends = next;
        }
        ends[bytes.len()]
    }

    fn put(&self, value: &Value<'_>, has_levels: bool, address: &mut String) -> Result<(), &'static str> {
        let text = value.to_string();
        match self.addressing {
            _ if matches!(value, Value::Null) => return Err("it is null"),
            Addressing::Header | Addressing::Name if text.chars().any(char::is_control) => {
                return Err("it holds a control character");
            }
            Addressing::Header | Addressing::Name => address.push_str(&text),
            _ if text.is_empty() => return Err("it is empty"),
            Addressing::Path if text.contains(['/', '\\']) => return Err("it would add a folder"),
            Addressing::Path if text.chars().any(char::is_control) => return Err("it holds a control character"),
            Addressing::Path
                if text.starts_with('.')
                    && (address.trim_end_matches('.').is_empty() || address.trim_end_matches('.').ends_with('/')) =>
            {
                return Err("a name that starts with a dot would be hidden, or leave the folder");
            }
            Addressing::Path => address.push_str(&text),
            Addressing::Url if text == "." || text == ".." => return Err("it would change the path"),
            Addressing::Url => text.bytes().for_each(|byte| match byte {
                b'-' | b'.' | b'_' | b'~' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => address.push(byte.into()),
                _ => drop(write!(address, "%{byte:02X}")),
            }),
            Addressing::Topic if text.contains(['+', '#']) => return Err("it holds a wildcard"),
            Addressing::Topic if !has_levels && text.contains('/') => {
                return Err("it holds a `/`, which only `{+field}` allows");
            }
            // A broker may close the connection over one of these.
            Addressing::Topic if text.chars().any(is_unprintable) => return Err("it holds a control character"),
            Addressing::Topic if address.is_empty() && text.starts_with('$') => {
                return Err("topics that start with `$` are the broker's");
            }
            Addressing::Topic => address.push_str(&text),
        }
        Ok(())
    }
}

fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{FDD0}'..='\u{FDEF}') || u32::from(c) & 0xFFFE == 0xFFFE
}
