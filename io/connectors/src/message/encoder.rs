//! Turns a tuple into a message.

use super::{AddressTemplate, Addressing};
use dsm_formats::{Encoder, Format, Unwritable};
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Args, Problem, Reporter, Result};

/// A message to send.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outgoing<'a> {
    /// The template, filled in; or only the values, after [`MessageEncoder::giving_values_of`].
    pub address: &'a str,
    /// Its bytes, with no final line end.
    pub payload: &'a [u8],
}

/// Makes the messages of one sink.
pub struct MessageEncoder {
    template: AddressTemplate,
    /// If there are any, a message has the values of their fields in place of an address.
    open_templates: Vec<AddressTemplate>,
    encoder: Encoder,
    address: String,
    bytes: Vec<u8>,
}

impl MessageEncoder {
    /// Reads the options of `out`. `template` is the part of the location that tuples fill in, and may be empty.
    pub fn from_args(args: &Args<'_>, template: &str, addressing: Addressing) -> Result<Self, Problem> {
        Ok(Self {
            template: AddressTemplate::new(template, addressing, args.input())
                .map_err(|problem| problem.in_parameter("location"))?,
            open_templates: Vec::new(),
            encoder: Encoder::from_args(args, None)?,
            address: String::new(),
            bytes: Vec::new(),
        })
    }

    /// Gives each message only the values of these templates' fields, a line each. The transport fills them in as it sends,
    /// so that the rest of their text, which can hold a key, is never in a backlog.
    pub fn giving_values_of(self, open_templates: Vec<AddressTemplate>) -> Self {
        Self { open_templates, ..self }
    }

    pub fn format(&self) -> Format {
        self.encoder.format()
    }

    /// The media type of its messages.
    pub fn media_type(&self) -> &'static str {
        self.encoder.media_type()
    }

    /// This tuple's message. There is none if its payload is null, or if it is a reject: it has no address, or its format
    /// cannot hold it.
    pub fn make(&mut self, tuple: Tuple<'_>, reporter: &Reporter) -> Result<Option<Outgoing<'_>>> {
        match self.encoder.encode_message(tuple, &mut self.bytes) {
            Ok(true) => {}
            Ok(false) => return Ok(None),
            Err(Unwritable(reason)) => return self.encoder.reject(tuple, reason, reporter).map(|()| None),
        }
        self.address.clear();
        let addressed = match &self.open_templates[..] {
            [] => self.template.fill(tuple, &mut self.address),
            templates => templates.iter().try_for_each(|template| template.take_values(tuple, &mut self.address)),
        };
        if let Err(error) = addressed {
            return self.encoder.reject(tuple, &error.to_string(), reporter).map(|()| None);
        }
        Ok(Some(Outgoing { address: &self.address, payload: &self.bytes }))
    }
}
