//! `tcp://`: a stream of records, to or from one peer or many.

mod sink;
mod source;

use crate::connector::{Connector, Description};
use crate::delivery::{Expiry, Purpose};
use crate::guarantee::Guarantee;
use crate::live::{self, Pace};
use crate::location::{Location, Scheme, Url};
use crate::registry::Registration;
use dsm_formats::Encoder;
use dsm_runtime::{Args, Kind, Parameter, Plan, Problem};
use sink::TcpSink;
use source::TcpSource;

struct Tcp;

inventory::submit!(Registration(&Tcp));

impl Connector for Tcp {
    fn name(&self) -> &'static str {
        "TCP"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn schemes(&self) -> &'static [Scheme] {
        &[Scheme::Plain("tcp")]
    }

    fn dollar_names(&self) -> &'static [&'static str] {
        &["file"]
    }

    fn input(&self) -> Option<Description> {
        let host = "With `port`, a TCP peer to connect to. The location is then only its name.";
        Some(Description {
            help: "`tcp://host:port` connects to a peer, and reads the records that it sends.",
            options: vec![
                Parameter::new("host", Kind::Text, host).positional(),
                Parameter::new("port", Kind::Int, "The port of `host`.").positional(),
                listen_parameter(),
            ],
            guarantees: vec![Guarantee::unacknowledged_source("TCP")],
        })
    }

    fn output(&self) -> Option<Description> {
        Some(Description {
            help: "`tcp://host:port` connects to a peer, and sends it the records.",
            options: vec![listen_parameter(), Expiry::parameter()],
            guarantees: vec![Guarantee::unconfirmed_sink("TCP")],
        })
    }

    /// `in(IRI, host, port)` reads from that peer, whatever its IRI looks like. A part that waits for `env()` is checked as
    /// any other value would be.
    fn implied_location(&self, args: &Args<'_>) -> Result<Option<String>, Problem> {
        if args.is_given("host") != args.is_given("port") {
            return Err(Problem::new("a named source needs both a host and a port").hint("write `in(IRI, host, port)`"));
        }
        if !args.is_given("host") {
            return Ok(None);
        }
        let port = args.count("port", 1..=usize::from(u16::MAX))?.unwrap_or(1);
        let host = args.text("host").unwrap_or("localhost").trim_matches(['[', ']']);
        let authority = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let url = Url::parse("tcp", &authority, None).map_err(|problem| problem.in_parameter("host"))?;
        Ok(Some(url.to_string()))
    }

    fn source(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let Options { url, listen } = Options::from_args(args, location)?;
        let name =
            if args.is_given("host") { args.text("location").unwrap_or_default().into() } else { url.to_string() };
        let reading = self.reading(args)?;
        let schema = reading.schema.clone();
        let admission = live::admission(args, reading.is_stamped(), Pace::Live)?;
        Ok(Plan::source(TcpSource::new(url, name, listen, reading), schema, admission))
    }

    fn sink(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let Options { url, listen } = Options::from_args(args, location)?;
        let expiry = Expiry::from_args(args, Purpose::Records)?;
        Ok(expiry.plan(TcpSink::new(url, listen, Encoder::from_args(args, None)?, expiry.wait)))
    }
}

fn listen_parameter() -> Parameter {
    Parameter::new("listen", Kind::Bool, "Accepts TCP peers at the address, in place of connecting to it.")
        .default("false")
}

struct Options {
    url: Url,
    listen: bool,
}

impl Options {
    fn from_args(args: &Args<'_>, location: &Location) -> Result<Self, Problem> {
        Ok(Self { url: location.socket_address()?, listen: args.flag("listen") })
    }
}
