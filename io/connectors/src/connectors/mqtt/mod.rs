//! `mqtt://` and `mqtts://`.
//!
//! Packets are rumqttc's, and the loop around them is ours: the crate's own takes an oversized message for a broken
//! connection, which a retained one would turn into an endless series of them.

mod broker;
mod catch_up;
mod connection;
mod dialer;
mod endpoint;
mod filter;
mod flood;
mod frames;
mod handled;
mod handover;
mod identity;
mod inbox;
mod options;
mod outbox;
mod packets;
#[cfg(feature = "websocket")]
pub(super) mod plain;
mod publisher;
mod reason;
mod route;
mod session;
mod sink;
mod source;
mod suspects;
mod terms;

use crate::connector::{Connector, Description};
use crate::guarantee::{Delivery, Guarantee, Recovery};
use crate::location::{Location, Scheme};
use crate::message::Addressing;
use crate::registry::Registration;
use crate::stand_in::{self, Subscription};
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Plan, Problem};
use options::{InputOptions, OutputOptions};

/// The largest message, with its topic.
const MESSAGE_LIMIT: usize = 1 << 20;

struct Mqtt;

inventory::submit!(Registration(&Mqtt));

impl Connector for Mqtt {
    fn name(&self) -> &'static str {
        "MQTT"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn schemes(&self) -> &'static [Scheme] {
        &[Scheme::Plain("mqtt"), Scheme::Secure("mqtts")]
    }

    fn dollar_names(&self) -> &'static [&'static str] {
        &["topic", "payload", "retained"]
    }

    fn input(&self) -> Option<Description> {
        Some(Description {
            help: "`mqtt://host/filter` or `mqtts://…` subscribes to a topic filter, which may hold `+` and `#`, and start \
                   with `$share/GROUP/`.",
            options: InputOptions::parameters(),
            guarantees: vec![
                Guarantee {
                    case: "MQTT at QoS 1 or 2",
                    delivery: Delivery::ExactlyOnce,
                    recovery: Recovery::Journal,
                    note: "What the broker kept follows. A message that it sends again is known, and skipped.",
                },
                Guarantee::unacknowledged_source("MQTT at QoS 0"),
            ],
        })
    }

    fn output(&self) -> Option<Description> {
        Some(Description {
            help: "`mqtt://host/topic` or `mqtts://…` publishes each tuple. `{field}` in the topic is filled in.",
            options: OutputOptions::parameters(),
            guarantees: vec![
                Guarantee {
                    case: "MQTT at QoS 2",
                    delivery: Delivery::ExactlyOnce,
                    recovery: Recovery::Backlog,
                    note: "The broker must keep the session.",
                },
                Guarantee::confirmed_sink("MQTT at QoS 1"),
                Guarantee::unconfirmed_sink("MQTT at QoS 0"),
            ],
        })
    }

    fn source(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let options = InputOptions::from_args(args, location)?;
        source::plan(args, options, &self.reading(args)?)
    }

    fn sink(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        sink::plan(args, OutputOptions::from_args(args, location)?)
    }

    fn source_stand_in(&self, args: &Args<'_>, location: &Location) -> Result<StandIn, Problem> {
        let InputOptions { filter, retained, .. } = InputOptions::from_args(args, location)?;
        let subscription = Subscription { filter, matches: filter::matches, takes_retained: retained };
        Ok(stand_in::source(args, &self.reading(args)?, Some(subscription), stand_in::Unheard::at_broker(args)))
    }

    fn sink_stand_in(&self, args: &Args<'_>, location: &Location) -> Result<StandIn, Problem> {
        stand_in::message_sink(args, &OutputOptions::from_args(args, location)?.url.path, Addressing::Topic)
    }
}
