//! `serial://`: each line or frame on a serial port is one message.

mod framing;
mod line;
mod port;
mod probe;
mod sink;
mod source;

pub(crate) use line::LineSettings;
#[cfg(feature = "modbus")]
pub(crate) use line::{for_task, open};

use crate::connector::{Connector, Description};
use crate::delivery::{Expiry, ForwardingSink, Purpose};
use crate::guarantee::Guarantee;
use crate::infer::Probe;
use crate::live::{self, Pace};
use crate::location::{Location, Scheme};
use crate::message::{Addressing, MessageDecoder, MessageEncoder};
use crate::registry::Registration;
use crate::stand_in;
use dsm_formats::Format;
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Kind, Parameter, Plan, Problem};
use framing::Framing;
use source::{Listening, SerialSource};
use std::path::PathBuf;

/// The speed of a P1 port since DSMR 4.
const P1_BAUD: u32 = 115_200;

struct Serial;

inventory::submit!(Registration(&Serial));

impl Connector for Serial {
    fn name(&self) -> &'static str {
        "serial lines"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn schemes(&self) -> &'static [Scheme] {
        &[Scheme::Plain("serial")]
    }

    fn dollar_names(&self) -> &'static [&'static str] {
        &["payload"]
    }

    fn input(&self) -> Option<Description> {
        let own = [
            Parameter::new("frame_end", Kind::Expr, "The string or bytes that end a message, in place of a line end."),
            Parameter::new("frame_gap", Kind::Duration, "Ends a message after this much silence, and at no byte."),
        ];
        Some(Description {
            help: "`serial:///dev/ttyUSB0` reads that port. Each line, frame or P1 telegram is a message.",
            options: LineSettings::parameters().into_iter().chain(own).collect(),
            guarantees: vec![Guarantee::unacknowledged_source("a serial line")],
        })
    }

    fn output(&self) -> Option<Description> {
        let end = "The string or bytes that follow each message. By default text gets a line feed, and bytes nothing.";
        let own = [Parameter::new("frame_end", Kind::Expr, end), Expiry::parameter()];
        Some(Description {
            help: "`serial:///dev/ttyUSB0` writes each tuple or `payload` to that port, as a command.",
            options: LineSettings::parameters().into_iter().chain(own).collect(),
            guarantees: vec![Guarantee::unconfirmed_sink("a serial line")],
        })
    }

    fn source(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let path = path_of(location)?;
        let reading = self.reading(args)?;
        if reading.format == Some(Format::CSV) && args.flag("header") {
            let problem = Problem::new("a port can be opened at any line, so its CSV has no header");
            return Err(problem.hint("add `header: false`, and declare the fields in the order of the columns"));
        }
        let listening = Listening { settings: settings(args)?, framing: Framing::from_args(args, reading.format)? };
        let admission = live::admission(args, reading.is_stamped(), Pace::Live)?;
        let decoder = MessageDecoder::new(&reading, &name_of(&path));
        Ok(Plan::source(SerialSource::new(path, listening, decoder), reading.schema.clone(), admission))
    }

    fn sink(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let encoder = MessageEncoder::from_args(args, "", Addressing::Url)?;
        let is_text = !matches!(encoder.media_type(), "application/octet-stream" | "application/bson");
        let ending = framing::frame_end(args)?.unwrap_or(if is_text { b"\n".into() } else { Vec::new() });
        let given = LineSettings::is_given(args).then(|| settings(args)).transpose()?;
        let destination = sink::destination(path_of(location)?, given, ending, is_text);
        let expiry = Expiry::from_args(args, Purpose::Commands)?;
        Ok(expiry.plan(ForwardingSink::new(destination, encoder, expiry.wait)))
    }

    fn sink_stand_in(&self, args: &Args<'_>, location: &Location) -> Result<StandIn, Problem> {
        stand_in::message_sink(args, &name_of(&path_of(location)?), Addressing::Url)
    }

    fn probe(&self, args: &Args<'_>, location: &Location) -> Result<Option<Probe>, Problem> {
        let path = path_of(location)?;
        let settings = settings(args)?;
        Ok(Some(Box::new(move |reading| probe::listen(&path, settings, reading))))
    }
}

fn settings(args: &Args<'_>) -> Result<LineSettings, Problem> {
    let is_p1 = args.text("format").and_then(Format::named) == Some(Format::P1);
    LineSettings::from_args(args, if is_p1 { P1_BAUD } else { LineSettings::USUAL_BAUD })
}

fn path_of(location: &Location) -> Result<PathBuf, Problem> {
    if !location.rest.starts_with('/') {
        let problem = Problem::new("the location needs the whole path of a port");
        return Err(problem.hint("write `serial:///dev/ttyUSB0`, with three slashes").in_parameter("location"));
    }
    Ok(location.rest.as_str().into())
}

fn name_of(path: &std::path::Path) -> String {
    format!("serial://{}", path.display())
}
