//! `http://` and `https://`: a server that accepts posts, a source that polls, a sink that posts, and `fetch`.

mod client;
pub(crate) mod fetch;
mod links;
mod options;
mod pages;
mod poller;
mod probe;
mod request;
mod sink;
mod source;
mod status;

use crate::connector::{Connector, Description};
use crate::delivery::{Expiry, ForwardingSink, Purpose};
use crate::guarantee::{Delivery, Guarantee, Recovery};
use crate::infer::Probe;
use crate::live::{self, Every, Pace};
use crate::location::{Location, Scheme};
use crate::message::{Addressing, MessageDecoder, MessageEncoder};
use crate::registry::Registration;
use crate::stand_in;
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Plan, Problem};
use options::{InputOptions, OutputOptions, PollOptions};
use poller::Poller;
use source::HttpSource;

struct Http;

inventory::submit!(Registration(&Http));

impl Connector for Http {
    fn name(&self) -> &'static str {
        "HTTP"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn schemes(&self) -> &'static [Scheme] {
        &[Scheme::Plain("http"), Scheme::Secure("https")]
    }

    fn dollar_names(&self) -> &'static [&'static str] {
        &["payload"]
    }

    fn input(&self) -> Option<Description> {
        Some(Description {
            help: "`http://host:port/path` listens at that address. Each POST to the path is a message. \
                   With `every:`, it asks an `http://` or `https://` URL instead, and each reply is a message.",
            options: InputOptions::parameters(),
            guarantees: vec![
                Guarantee {
                    case: "HTTP",
                    delivery: Delivery::AtLeastOnce,
                    recovery: Recovery::Journal,
                    note: "It holds every post that was answered 204 or 422.",
                },
                Guarantee {
                    case: "HTTP with `every:`",
                    delivery: Delivery::AtMostOnce,
                    recovery: Recovery::Journal,
                    note: "It holds every reply that was admitted. The polls that fall in a downtime are not made up for.",
                },
            ],
        })
    }

    fn output(&self) -> Option<Description> {
        Some(Description {
            help: "`http://host/path` or `https://…` posts each tuple. `{field}` in the path or the query is filled in. \
                   With `format: influx`, a post holds many tuples.",
            options: OutputOptions::parameters(),
            guarantees: vec![Guarantee::confirmed_sink("HTTP")],
        })
    }

    fn source(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let reading = self.reading(args)?;
        let admission = live::admission(args, reading.is_stamped(), Pace::Live)?;
        if let Some(every) = Every::from_args(args)? {
            let schema = reading.schema.clone();
            let poller = Poller::new(PollOptions::from_args(args, location)?, every, reading);
            return Ok(Plan::source(poller, schema, admission));
        }
        let InputOptions { url, token } = InputOptions::from_args(args, location)?;
        let decoder = MessageDecoder::new(&reading, &url.to_string());
        Ok(Plan::source(HttpSource::new(url, token, decoder), reading.schema.clone(), admission))
    }

    fn sink(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let encoder = MessageEncoder::from_args(args, args.text("location").unwrap_or_default(), Addressing::Url)?;
        let options = OutputOptions::from_args(args, location, &encoder)?;
        let encoder = encoder.giving_values_of(options.request.templates().cloned().collect());
        let expiry = Expiry::from_args(args, Purpose::Requests)?;
        Ok(expiry.plan(ForwardingSink::new(sink::destination(options), encoder, expiry.wait)))
    }

    fn probe(&self, args: &Args<'_>, location: &Location) -> Result<Option<Probe>, Problem> {
        Ok(Some(probe::probe(PollOptions::from_args(args, location)?)))
    }

    fn sink_stand_in(&self, args: &Args<'_>, _: &Location) -> Result<StandIn, Problem> {
        stand_in::message_sink(args, args.text("location").unwrap_or_default(), Addressing::Url)
    }
}
