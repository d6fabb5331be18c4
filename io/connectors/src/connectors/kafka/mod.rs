//! `kafka://`, on librdkafka. A build without the feature `kafka` has only the options and the help.
//!
//! What is public here is for the crate that runs a network in a consumer group.

#[cfg(feature = "kafka")]
pub mod client;
#[cfg(feature = "kafka")]
mod cluster;
#[cfg(feature = "kafka")]
mod forwarder;
#[cfg(feature = "kafka")]
mod membership;
#[cfg(feature = "kafka")]
mod metadata;
#[cfg(feature = "kafka")]
mod options;
#[cfg(feature = "kafka")]
mod partition;
#[cfg(feature = "kafka")]
mod sink;
#[cfg(feature = "kafka")]
mod source;
#[cfg(feature = "kafka")]
mod topic_writer;
#[cfg(feature = "kafka")]
mod usage;

#[cfg(feature = "kafka")]
pub use {
    cluster::{Cluster, check_name},
    membership::{Membership, Outgoing, Sealed},
    partition::Cursor,
    source::Handover,
    usage::{TopicUsage, TopicUse},
};

use crate::connector::{Connector, Description};
use crate::guarantee::{Delivery, Guarantee, Recovery};
use crate::live::{Pace, tls};
use crate::location::{Location, Scheme};
use crate::registry::Registration;
use crate::stand_in::{self, Unheard};
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Kind, Parameter, Plan, Problem};

struct Kafka;

inventory::submit!(Registration(&Kafka));

impl Connector for Kafka {
    fn name(&self) -> &'static str {
        "Kafka"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn schemes(&self) -> &'static [Scheme] {
        &[Scheme::Plain("kafka")]
    }

    fn dollar_names(&self) -> &'static [&'static str] {
        &["key", "record_key", "topic", "payload"]
    }

    fn pace(&self) -> Pace {
        Pace::Pipe
    }

    fn input(&self) -> Option<Description> {
        let idle = "How long an empty Kafka partition holds the others back: 5 s by default.";
        let own = [
            Parameter::new("start", Kind::Word(&["earliest", "latest"]), "Where a Kafka topic is first read from."),
            Parameter::new("follow", Kind::Bool, "At `false`, the topic is read to its present end."),
            Parameter::new("partition_idle", Kind::Duration, idle),
            Parameter::new("rejects", Kind::Text, "A Kafka topic for the records that cannot be read."),
        ];
        Some(Description {
            help: "`kafka://host/topic` reads a topic's partitions, merged by `ts`. It needs the feature `kafka`.",
            options: own.into_iter().chain(common_parameters()).collect(),
            guarantees: vec![Guarantee {
                case: "Kafka",
                delivery: Delivery::ExactlyOnce,
                recovery: Recovery::Checkpoint,
                note: "It holds the offset of each partition.",
            }],
        })
    }

    fn output(&self) -> Option<Description> {
        let key = Parameter::new("key", Kind::Expr, "The key of each Kafka record, which chooses its partition.");
        Some(Description {
            help: "`kafka://host/topic` writes each tuple as a record. It needs the feature `kafka`.",
            options: [key].into_iter().chain(common_parameters()).collect(),
            guarantees: vec![Guarantee::confirmed_sink("Kafka, outside a group")],
        })
    }

    fn source_stand_in(&self, args: &Args<'_>, _: &Location) -> Result<StandIn, Problem> {
        Ok(stand_in::source(args, &self.reading(args)?, None, Unheard::Kept))
    }

    #[cfg(feature = "kafka")]
    fn source(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let options = options::InputOptions::from_args(args, location)?;
        source::plan(args, options, &self.reading(args)?)
    }

    #[cfg(feature = "kafka")]
    fn sink(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        sink::plan(args, options::OutputOptions::from_args(args, location)?)
    }

    #[cfg(not(feature = "kafka"))]
    fn source(&self, _: &Args<'_>, _: &Location) -> Result<Plan, Problem> {
        Err(left_out())
    }

    #[cfg(not(feature = "kafka"))]
    fn sink(&self, _: &Args<'_>, _: &Location) -> Result<Plan, Problem> {
        Err(left_out())
    }
}

#[cfg(not(feature = "kafka"))]
fn left_out() -> Problem {
    dsm_runtime::needs_feature("`kafka://`", "kafka").in_parameter("location")
}

fn common_parameters() -> [Parameter; 5] {
    [
        Parameter::new("user", Kind::Text, "The name for a SASL login."),
        Parameter::new("password", Kind::Text, "The user's password. Give it as `env(\"NAME\")`."),
        Parameter::new("tls", Kind::Bool, "Speaks TLS to Kafka, as `ca:` also makes it."),
        tls::ca_parameter(),
        Parameter::new("settings", Kind::Text, "Settings for the Kafka client, one `name=value` a line.").secret(),
    ]
}
