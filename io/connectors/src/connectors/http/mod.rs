//! `http://` and `https://`: a server that accepts posts, and a client that sends them.

mod options;
mod request;
mod sink;
mod source;

use crate::connector::{Connector, Description};
use crate::delivery::{Expiry, ForwardingSink, Purpose};
use crate::guarantee::{Delivery, Guarantee, Recovery};
use crate::live::{self, Pace};
use crate::location::{Location, Scheme};
use crate::message::{Addressing, MessageDecoder, MessageEncoder};
use crate::registry::Registration;
use crate::stand_in;
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Plan, Problem};
use options::{InputOptions, OutputOptions};
use source::HttpSource;

struct Http;

inventory::submit!(Registration(&Http));

impl Connector for Http {
    fn name(&self) -> &'static str {
        "HTTP"
    }

    fn schemes(&self) -> &'static [Scheme] {
        &[Scheme::Plain("http"), Scheme::Secure("https")]
    }

    fn dollar_names(&self) -> &'static [&'static str] {
        &["payload"]
    }

    fn input(&self) -> Option<Description> {
        Some(Description {
            help: "`http://host:port/path` listens at that address. Each POST to the path is a message.",
            options: InputOptions::parameters(),
            guarantees: vec![Guarantee {
                case: "HTTP",
                delivery: Delivery::AtLeastOnce,
                recovery: Recovery::Journal,
                note: "It holds every post that was answered 204 or 422.",
            }],
        })
    }

    fn output(&self) -> Option<Description> {
        Some(Description {
            help: "`http://host/path` or `https://…` posts each tuple. `{field}` in the path or the query is filled in.",
            options: OutputOptions::parameters(),
            guarantees: vec![Guarantee::confirmed_sink("HTTP")],
        })
    }

    fn source(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let InputOptions { url, token } = InputOptions::from_args(args, location)?;
        let reading = self.reading(args)?;
        let admission = live::admission(args, reading.is_stamped(), Pace::Live)?;
        let decoder = MessageDecoder::new(&reading, &url.to_string());
        Ok(Plan::source(HttpSource::new(url, token, decoder), reading.schema.clone(), admission))
    }

    fn sink(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let encoder = MessageEncoder::from_args(args, args.text("location").unwrap_or_default(), Addressing::Url)?;
        let options = OutputOptions::from_args(args, location, encoder.media_type())?;
        let encoder = encoder.giving_values_of(options.request.templates().cloned().collect());
        let expiry = Expiry::from_args(args, Purpose::Requests)?;
        Ok(expiry.plan(ForwardingSink::new(sink::destination(options), encoder, expiry.wait)))
    }

    fn sink_stand_in(&self, args: &Args<'_>, _: &Location) -> Result<StandIn, Problem> {
        stand_in::message_sink(args, args.text("location").unwrap_or_default(), Addressing::Url)
    }
}
