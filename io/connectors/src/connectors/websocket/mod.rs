//! `ws://` and `wss://`: a client that reads a server's messages, or sends it some.

mod options;
mod sink;
mod socket;
mod source;

pub(super) use options::{ping, ping_parameter};
pub(super) use socket::{Dialer, Failure, Server, Socket};

use crate::connector::{Connector, Description};
use crate::delivery::{Expiry, ForwardingSink, Purpose};
use crate::guarantee::Guarantee;
use crate::live::{self, Pace};
use crate::location::{Location, Scheme};
use crate::message::{Addressing, MessageDecoder, MessageEncoder};
use crate::registry::Registration;
use crate::stand_in;
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Plan, Problem};
use options::Options;
use sink::Frames;
use source::WebSocketSource;

struct WebSocket;

inventory::submit!(Registration(&WebSocket));

impl Connector for WebSocket {
    fn name(&self) -> &'static str {
        "WebSocket"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn schemes(&self) -> &'static [Scheme] {
        &[Scheme::Plain("ws"), Scheme::Secure("wss")]
    }

    fn dollar_names(&self) -> &'static [&'static str] {
        &["payload"]
    }

    fn input(&self) -> Option<Description> {
        Some(Description {
            help: "`ws://host/path` or `wss://…` connects to a server, and reads the messages that it sends.",
            options: Options::parameters(),
            guarantees: vec![Guarantee::unacknowledged_source("WebSocket")],
        })
    }

    fn output(&self) -> Option<Description> {
        Some(Description {
            help: "`ws://host/path` or `wss://…` connects to a server, and sends each tuple as a message.",
            options: Options::parameters().into_iter().chain([Expiry::parameter()]).collect(),
            guarantees: vec![Guarantee::unconfirmed_sink("WebSocket")],
        })
    }

    fn source(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let options = Options::from_args(args, location)?;
        let reading = self.reading(args)?;
        let admission = live::admission(args, reading.is_stamped(), Pace::Live)?;
        let decoder = MessageDecoder::new(&reading, &options.server.url.to_string());
        Ok(Plan::source(WebSocketSource::new(options, decoder), reading.schema.clone(), admission))
    }

    fn sink(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let options = Options::from_args(args, location)?;
        let encoder = MessageEncoder::from_args(args, "", Addressing::Url)?;
        let is_binary = matches!(encoder.media_type(), "application/octet-stream" | "application/bson");
        let destination = sink::destination(options, if is_binary { Frames::Binary } else { Frames::Text });
        let expiry = Expiry::from_args(args, Purpose::Requests)?;
        Ok(expiry.plan(ForwardingSink::new(destination, encoder, expiry.wait)))
    }

    fn sink_stand_in(&self, args: &Args<'_>, _: &Location) -> Result<StandIn, Problem> {
        stand_in::message_sink(args, args.text("location").unwrap_or_default(), Addressing::Url)
    }
}
