//! Turns a tuple into a message.

use super::{AddressTemplate, Addressing};
use dsm_formats::Encoder;
use dsm_runtime::tuple::{Origin, Tuple};
use dsm_runtime::{Args, Problem, Reporter, Result, Schema};

/// A message to send.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outgoing<'a> {
    /// The template, filled in.
    pub address: &'a str,
    /// Its bytes, with no final line end.
    pub payload: &'a [u8],
}

/// Makes the messages of one sink.
pub struct MessageEncoder {
    template: AddressTemplate,
    encoder: Encoder,
    schema: Schema,
    address: String,
    bytes: Vec<u8>,
}

impl MessageEncoder {
    /// Reads the options of `out`. `template` is the part of the location that tuples fill in, and may be empty.
    pub fn from_args(args: &Args<'_>, template: &str, addressing: Addressing) -> Result<Self, Problem> {
        let schema = args.input().clone();
        Ok(Self {
            template: AddressTemplate::new(template, addressing, &schema)
                .map_err(|problem| problem.in_parameter("location"))?,
            encoder: Encoder::from_args(args, None)?,
            schema,
            address: String::new(),
            bytes: Vec::new(),
        })
    }

    /// The media type of its messages.
    pub fn media_type(&self) -> &'static str {
        self.encoder.media_type()
    }

    /// This tuple's message. There is none if its payload is null, or if it has no address, which is reported as a reject.
    pub fn make(&mut self, tuple: Tuple<'_>, reporter: &Reporter) -> Result<Option<Outgoing<'_>>> {
        if !self.encoder.encode_message(tuple, &mut self.bytes) {
            return Ok(None);
        }
        if let Err(error) = self.template.fill(tuple, &mut self.address) {
            let raw = tuple.to_json(&self.schema).to_string();
            return reporter
                .reject(&Origin { source: reporter.name().into(), line: None, raw }, &error.to_string())
                .map(|()| None);
        }
        Ok(Some(Outgoing { address: &self.address, payload: &self.bytes }))
    }
}
