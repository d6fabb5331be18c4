//! `udp://`: one datagram is one message.

mod sink;
mod source;

use crate::connector::{Connector, Description};
use crate::delivery::{Expiry, ForwardingSink, Purpose};
use crate::guarantee::Guarantee;
use crate::live::{self, Pace};
use crate::location::{Location, Scheme};
use crate::message::{Addressing, MessageDecoder, MessageEncoder};
use crate::registry::Registration;
use dsm_runtime::{Args, Kind, Parameter, Plan, Problem};
use source::UdpSource;

struct Udp;

inventory::submit!(Registration(&Udp));

impl Connector for Udp {
    fn name(&self) -> &'static str {
        "UDP"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn schemes(&self) -> &'static [Scheme] {
        &[Scheme::Plain("udp")]
    }

    fn dollar_names(&self) -> &'static [&'static str] {
        &["payload"]
    }

    fn input(&self) -> Option<Description> {
        Some(Description {
            help: "`udp://host:port` listens at that address. Each datagram is a message.",
            options: vec![Parameter::new("listen", Kind::Bool, "Changes nothing: a UDP input always listens.")],
            guarantees: vec![Guarantee::unacknowledged_source("UDP")],
        })
    }

    fn output(&self) -> Option<Description> {
        Some(Description {
            help: "`udp://host:port` sends each tuple there as a datagram.",
            options: vec![Expiry::parameter()],
            guarantees: vec![Guarantee::unconfirmed_sink("UDP")],
        })
    }

    fn source(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let url = location.socket_address()?;
        let reading = self.reading(args)?;
        let admission = live::admission(args, reading.is_stamped(), Pace::Live)?;
        let decoder = MessageDecoder::new(&reading, &url.to_string());
        Ok(Plan::source(UdpSource::new(url, decoder), reading.schema.clone(), admission))
    }

    fn sink(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let destination = sink::destination(location.socket_address()?);
        let expiry = Expiry::from_args(args, Purpose::Records)?;
        let encoder = MessageEncoder::from_args(args, "", Addressing::Url)?;
        Ok(expiry.plan(ForwardingSink::new(destination, encoder, expiry.wait)))
    }
}
