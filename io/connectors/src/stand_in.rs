//! The parts from which connectors make their stand-ins: formats, mappings and addresses, with no I/O.

use crate::message::{AddressTemplate, Addressing, Incoming, MessageDecoder, MessageEncoder};
use dsm_formats::{Encoder, Reading, Unwritable, Writing};
use dsm_runtime::simulation::{Message, Receiver, Sender, StandIn};
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Args, Intake, Problem, Reporter, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Which messages a source gets, if its protocol has topics.
pub(crate) struct Subscription {
    pub filter: String,
    /// Whether a filter matches a topic.
    pub matches: fn(&str, &str) -> bool,
    pub takes_retained: bool,
}

/// What becomes of the input that is sent to a source while dsm is down.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unheard {
    Kept,
    Lost,
}

impl Unheard {
    /// A broker keeps nothing at QoS 0.
    pub fn at_broker(args: &Args<'_>) -> Self {
        if args.int("qos") == Some(0) { Self::Lost } else { Self::Kept }
    }
}

/// A source that decodes the messages that a test sends.
pub(crate) fn source(
    args: &Args<'_>,
    reading: &Arc<Reading>,
    subscription: Option<Subscription>,
    unheard: Unheard,
) -> StandIn {
    let decoder = MessageDecoder::new(reading, args.text("location").unwrap_or(args.name()));
    StandIn::Source(Box::new(Listener { decoder, subscription, unheard }))
}

struct Listener {
    decoder: MessageDecoder,
    subscription: Option<Subscription>,
    unheard: Unheard,
}

impl Receiver for Listener {
    fn filter(&self) -> Option<&str> {
        self.subscription.as_ref().map(|subscription| subscription.filter.as_str())
    }

    fn subscribes(&self, topic: &str) -> bool {
        self.subscription.as_ref().is_some_and(|Subscription { filter, matches, .. }| matches(filter, topic))
    }

    fn takes_retained(&self) -> bool {
        self.subscription.as_ref().is_some_and(|subscription| subscription.takes_retained)
    }

    fn keeps_input(&self) -> bool {
        self.unheard == Unheard::Kept
    }

    fn read(&mut self, message: &Message, intake: &mut Intake, reporter: &Reporter) -> Result<()> {
        let topic = message.address.as_deref();
        let incoming = Incoming { payload: &message.payload, topic, key: &[], retained: message.retained };
        self.decoder.read(incoming, intake, reporter).map(drop)
    }
}

/// A sink whose tuples fill in this address.
pub(crate) fn message_sink(args: &Args<'_>, pattern: &str, addressing: Addressing) -> Result<StandIn, Problem> {
    Ok(StandIn::Sink(Box::new(Messages {
        pattern: pattern.into(),
        template: AddressTemplate::new(pattern, addressing, args.input())?,
        encoder: MessageEncoder::from_args(args, pattern, addressing)?,
        retain: args.flag("retain"),
    })))
}

/// A sink that writes a file or a stream of bytes.
pub(crate) fn record_sink(args: &Args<'_>, file: Option<&Path>) -> Result<StandIn, Problem> {
    let location = args.text("location").unwrap_or_default().into();
    Ok(StandIn::Sink(Box::new(Lines { location, encoder: encoder(args, file)? })))
}

/// The same, for files whose `names` below `folder` hold fields.
pub(crate) fn files_by_field(
    args: &Args<'_>,
    path: &Path,
    folder: PathBuf,
    names: AddressTemplate,
) -> Result<StandIn, Problem> {
    let lines = Lines { location: path.to_string_lossy().into(), encoder: encoder(args, Some(path))? };
    Ok(StandIn::Sink(Box::new(LinesByField { lines, folder, names })))
}

fn encoder(args: &Args<'_>, file: Option<&Path>) -> Result<Encoder, Problem> {
    let real = Encoder::from_args(args, file)?;
    let format = real.format().in_tests();
    Ok(if format == real.format() { real } else { Encoder::new(Writing::new(format), args.input()) })
}

struct LinesByField {
    lines: Lines,
    folder: PathBuf,
    names: AddressTemplate,
}

impl Sender for LinesByField {
    fn pattern(&self) -> &str {
        self.lines.pattern()
    }

    /// A test may write the last parts of the folder before the name.
    fn address(&self, written: &str) -> Option<String> {
        let written = written.trim_start_matches("./");
        let starts = written.match_indices('/').map(|(at, _)| at + 1);
        let mut splits = [0].into_iter().chain(starts).map(|at| written.split_at(at));
        let (_, name) = splits.find(|(folder, name)| self.folder.ends_with(folder) && self.names.can_give(name))?;
        Some(self.folder.join(name).to_string_lossy().into())
    }

    fn make(&mut self, tuple: Tuple<'_>, reporter: &Reporter) -> Result<Option<Message>> {
        let mut name = String::new();
        if let Err(error) = self.names.fill(tuple, &mut name) {
            return self.lines.encoder.reject(tuple, &error.to_string(), reporter).map(|()| None);
        }
        let address = Some(self.folder.join(name).to_string_lossy().into());
        Ok(self.lines.make(tuple, reporter)?.map(|message| Message { address, ..message }))
    }
}

struct Messages {
    pattern: String,
    template: AddressTemplate,
    encoder: MessageEncoder,
    retain: bool,
}

impl Sender for Messages {
    fn pattern(&self) -> &str {
        &self.pattern
    }

    fn address(&self, written: &str) -> Option<String> {
        self.template.can_give(written).then(|| written.into())
    }

    fn make(&mut self, tuple: Tuple<'_>, reporter: &Reporter) -> Result<Option<Message>> {
        let made = self.encoder.make(tuple, reporter)?;
        Ok(made.map(|made| Message {
            address: Some(made.address.into()),
            payload: made.payload.into(),
            retained: self.retain,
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

    fn make(&mut self, tuple: Tuple<'_>, reporter: &Reporter) -> Result<Option<Message>> {
        let mut payload = Vec::new();
        if let Err(Unwritable(reason)) = self.encoder.encode(tuple, &mut payload) {
            return self.encoder.reject(tuple, reason, reporter).map(|()| None);
        }
        let is_sent = self.encoder.format().is_binary() || payload.pop().is_some();
        Ok(is_sent.then(|| Message { address: Some(self.location.clone()), payload, retained: false }))
    }
}
