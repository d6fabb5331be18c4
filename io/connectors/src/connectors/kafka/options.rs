//! The options of a Kafka source and of a Kafka sink.

use super::cluster::{Cluster, check_name};
use crate::location::{Location, Url};
use dsm_runtime::expr::Expr;
use dsm_runtime::{Args, Problem};
use std::time::Duration;

const USUAL_PORT: u16 = 9092;
/// How many milliseconds an empty partition holds the others back, unless `partition_idle:` says otherwise.
const PARTITION_IDLE: i64 = 5000;

pub(super) struct InputOptions {
    /// Its path is the topic.
    pub url: Url,
    pub cluster: Cluster,
    pub follow: bool,
    pub from_latest: bool,
    pub partition_idle: Duration,
    pub rejects: Option<String>,
}

impl InputOptions {
    pub fn from_args(args: &Args<'_>, location: &Location) -> Result<Self, Problem> {
        let url = location.url(Some(USUAL_PORT))?;
        let cluster = Cluster::from_args(args, &url)?;
        let rejects = args.text("rejects");
        if let Some(topic) = rejects {
            check_name("a topic", topic).map_err(|problem| problem.in_parameter("rejects"))?;
            if topic == url.path {
                return Err(Problem::new("rejects cannot go to the topic that they came from").in_parameter("rejects"));
            }
        }
        let partition_idle = args.duration("partition_idle", 1)?.unwrap_or(PARTITION_IDLE);
        Ok(Self {
            url,
            cluster,
            follow: args.flag("follow") || !args.is_given("follow"),
            from_latest: args.text("start") == Some("latest"),
            partition_idle: Duration::from_millis(partition_idle.unsigned_abs()),
            rejects: rejects.map(String::from),
        })
    }
}

pub(super) struct OutputOptions {
    pub cluster: Cluster,
    pub topic: String,
    pub key: Option<Expr>,
}

impl OutputOptions {
    pub fn from_args(args: &Args<'_>, location: &Location) -> Result<Self, Problem> {
        let url = location.url(Some(USUAL_PORT))?;
        let cluster = Cluster::from_args(args, &url)?;
        let key = args.snippet("key").map(|key| args.compile(key, None, &mut args.input())).transpose()?;
        Ok(Self { cluster, topic: url.path, key })
    }
}
