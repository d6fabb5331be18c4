//! `kafka://`, on librdkafka. A build without the feature `kafka` has only the options.

#[cfg(feature = "kafka")]
pub mod client;
#[cfg(feature = "kafka")]
mod cluster;
#[cfg(feature = "kafka")]
mod forwarder;
#[cfg(feature = "kafka")]
mod lane;
#[cfg(feature = "kafka")]
mod outlet;
#[cfg(feature = "kafka")]
mod share;
#[cfg(feature = "kafka")]
mod sink;
#[cfg(feature = "kafka")]
mod source;
#[cfg(feature = "kafka")]
mod survey;
#[cfg(feature = "kafka")]
mod watch;

#[cfg(not(feature = "kafka"))]
pub(crate) use {left_out as sink, left_out as source};
#[cfg(feature = "kafka")]
pub(crate) use {sink::plan as sink, source::plan as source};

#[cfg(feature = "kafka")]
pub use {
    cluster::{Cluster, check_name},
    lane::Cursor,
    share::{Outgoing, Sealed, Share},
    source::Handover,
    survey::{Survey, Use},
};

use dsm_runtime::{Kind, Parameter};

#[cfg(not(feature = "kafka"))]
pub(crate) fn left_out(
    _: &dsm_runtime::Args<'_>,
    _: &crate::location::Url,
) -> Result<dsm_runtime::Plan, dsm_runtime::Problem> {
    Err(dsm_runtime::needs_feature("`kafka://`", "kafka").in_parameter("location"))
}

fn with_shared(own: impl IntoIterator<Item = Parameter>) -> impl Iterator<Item = Parameter> {
    own.into_iter().chain([
        Parameter::new("tls", Kind::Bool, "Speaks TLS to Kafka, as `ca:` also makes it."),
        Parameter::new("settings", Kind::Text, "Settings for the Kafka client, one `name=value` a line."),
    ])
}

/// None has a declared default, since that would count towards the fingerprint of every `in`.
pub(crate) fn source_options() -> impl Iterator<Item = Parameter> {
    let idle = "How long an empty Kafka partition holds the others back: 5 s by default.";
    with_shared([
        Parameter::new("start", Kind::Word(&["earliest", "latest"]), "Where a Kafka topic is first read from."),
        Parameter::new("partition_idle", Kind::Duration, idle),
        Parameter::new("rejects", Kind::Text, "A Kafka topic for the records that cannot be read."),
    ])
}

pub(crate) fn sink_options() -> impl Iterator<Item = Parameter> {
    with_shared([Parameter::new("key", Kind::Expr, "The key of each Kafka record, which chooses its partition.")])
}
