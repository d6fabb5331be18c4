//! `in` and `out` in a simulation: their formats, mappings and addresses, with no connector.

use super::connector::mqtt;
use super::location::{Location, Url};
use super::message::{Addressing, Incoming, Maker, Reader, Template};
use dsm_formats::{Encoder, Format, Reading};
use dsm_runtime::simulation::{Message, Receiver, Sender, StandIn};
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Args, Intake, Problem, Reporter, Result};
use std::path::Path;
use std::sync::Arc;

fn topic(location: &Location) -> Option<&str> {
    if let Location::Network(Url { scheme: "mqtt" | "mqtts", path, .. }) = location { Some(path) } else { None }
}

/// The real plan has already refused the `$` names and the options that do not apply.
pub(super) fn source(args: &Args<'_>) -> Result<StandIn, Problem> {
    // The location of `in(IRI, host, port)` is only a name.
    let location = if args.is_given("host") { Location::Pending } else { Location::from_args(args, "-")? };
    let mut reading = Reading::offering(args, Reading::ANY)?;
    if let Location::Path(path) = &location {
        reading.format = reading.format.or(Format::of_file(path));
    }
    Ok(StandIn::Source(Box::new(Listener {
        reader: Reader::new(&Arc::new(reading), args.text("location").unwrap_or(args.name())),
        filter: topic(&location).map(String::from),
        takes_retained: args.flag("retained"),
    })))
}

struct Listener {
    reader: Reader,
    filter: Option<String>,
    takes_retained: bool,
}

impl Receiver for Listener {
    fn filter(&self) -> Option<&str> {
        self.filter.as_deref()
    }

    fn subscribes(&self, topic: &str) -> bool {
        self.filter().is_some_and(|filter| mqtt::matches(filter, topic))
    }

    fn read(&mut self, message: &Message, intake: &mut Intake, reporter: &Reporter) -> Result<()> {
        if message.retained && !self.takes_retained {
            return Ok(());
        }
        let topic = message.address.as_deref();
        let incoming = Incoming { payload: &message.payload, topic, key: &[], retained: message.retained };
        self.reader.read(incoming, intake, reporter).map(drop)
    }
}

pub(super) fn sink(args: &Args<'_>) -> Result<StandIn, Problem> {
    let (location, text) = (Location::from_args(args, "-")?, args.text("location").unwrap_or_default());
    let (pattern, addressing) = match (topic(&location), &location) {
        (Some(topic), _) => (topic, Addressing::Topic),
        (_, Location::Network(Url { scheme: "http" | "https", .. })) => (text, Addressing::Url),
        (_, location) => {
            let path = if let Location::Path(path) = location { Some(path.as_path()) } else { None };
            let lines = Lines { location: text.into(), encoder: Encoder::from_args(args, path)? };
            return Ok(StandIn::Sink(Box::new(lines)));
        }
    };
    Ok(StandIn::Sink(Box::new(Messages {
        pattern: pattern.into(),
        template: Template::new(pattern, addressing, args.input())?,
        maker: Maker::from_args(args, pattern, addressing)?,
    })))
}

/// A sink whose tuples fill in its address.
struct Messages {
    pattern: String,
    template: Template,
    maker: Maker,
}

impl Sender for Messages {
    fn pattern(&self) -> &str {
        &self.pattern
    }

    fn address(&self, written: &str) -> Option<String> {
        self.template.can_give(written).then(|| written.into())
    }

    fn make(&mut self, tuple: Tuple<'_>, reporter: &Reporter) -> Result<Option<Message>> {
        let made = self.maker.make(tuple, reporter)?;
        Ok(made.map(|made| Message {
            address: Some(made.address.into()),
            payload: made.payload.into(),
            retained: false,
        }))
    }
}

/// A file or a stream of bytes, each of whose records counts as a message.
struct Lines {
    location: String,
    encoder: Encoder,
}

impl Sender for Lines {
    fn pattern(&self) -> &str {
        &self.location
    }

    /// The location of a file has its package's directory in front.
    fn address(&self, written: &str) -> Option<String> {
        (!written.is_empty() && Path::new(&self.location).ends_with(written.trim_start_matches("./")))
            .then(|| self.location.clone())
    }

    fn make(&mut self, tuple: Tuple<'_>, _: &Reporter) -> Result<Option<Message>> {
        let mut payload = Vec::new();
        self.encoder.encode(tuple, &mut payload);
        let is_sent = self.encoder.writing().format == Format::Bson || payload.pop().is_some();
        Ok(is_sent.then(|| Message { address: Some(self.location.clone()), payload, retained: false }))
    }
}
