//! Turns a tuple into a message.

use super::{Addressing, Template};
use dsm_formats::{Encoder, Format, Payload, Writing};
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
pub struct Maker {
    template: Template,
    payload: Option<Payload>,
    encoder: Encoder,
    schema: Schema,
    address: String,
    bytes: Vec<u8>,
}

impl Maker {
    /// Reads the options of `out`. `template` is the part of the location that tuples fill in, and may be empty.
    pub fn from_args(args: &Args<'_>, template: &str, addressing: Addressing) -> Result<Self, Problem> {
        let schema = args.input().clone();
        Ok(Self {
            template: Template::new(template, addressing, &schema)
                .map_err(|problem| problem.in_parameter("location"))?,
            payload: Payload::from_args(args)?,
            encoder: Encoder::new(Writing::from_args(args, None)?, &schema),
            schema,
            address: String::new(),
            bytes: Vec::new(),
        })
    }

    /// The media type of its messages.
    pub fn content_type(&self) -> &'static str {
        match (&self.payload, self.encoder.writing().format) {
            (Some(payload), _) if !payload.is_json() => "text/plain; charset=utf-8",
            (Some(_), _) => Format::Json.content_type(),
            (None, format) => format.content_type(),
        }
    }

    /// This tuple's message. There is none if its payload is null, or if it has no address, which is reported as a reject.
    pub fn make(&mut self, tuple: Tuple<'_>, reporter: &Reporter) -> Result<Option<Outgoing<'_>>> {
        self.bytes.clear();
        if let Some(payload) = &mut self.payload {
            if !payload.write(tuple, &mut self.bytes) {
                return Ok(None);
            }
        } else {
            self.encoder.header(&mut self.bytes);
            self.encoder.encode(tuple, &mut self.bytes);
            if self.encoder.writing().format != Format::Bson && self.bytes.pop().is_none() {
                return Ok(None);
            }
        }
        if let Err(reason) = self.template.fill(tuple, &mut self.address) {
            let raw = tuple.to_json(&self.schema).to_string();
            return reporter
                .reject(&Origin { source: reporter.name().into(), line: None, raw }, &reason)
                .map(|()| None);
        }
        Ok(Some(Outgoing { address: &self.address, payload: &self.bytes }))
    }
}
