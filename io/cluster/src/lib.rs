//! Runs a network in a consumer group: one instance of it for each partition number that this process holds.
//!
//! The group only says who should run a partition. Safety rests on each partition's transactional id: whoever takes that up
//! fences off its earlier holder, and only then reads the state. So two processes that both think a partition is theirs cost
//! time, and never a wrong result.

#![cfg(feature = "kafka")]

mod changelog;
mod check;
mod instance;
mod member;
mod store;
mod topics;

use dsm_connectors::kafka::{Cluster, TopicUsage, check_name};
use dsm_runtime::{Catalogue, CheckOptions, Network, Options, Problem, Result};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// The most bytes in a group's name, which leaves room for what the name of its topic adds.
const LONGEST_NAME: usize = 200;

/// A network that may be partitioned, and the group to run it in.
pub struct Group {
    name: String,
    network: Network,
    catalogue: Catalogue,
    cluster: Cluster,
    inputs: BTreeSet<String>,
    outputs: BTreeSet<String>,
    redact: Arc<dyn Fn(&str) -> String + Send + Sync>,
}

impl Group {
    /// Reads `env()`, and opens nothing. The problems say why the network cannot run in a group.
    pub fn new(name: &str, network: &Network, catalogue: &Catalogue) -> Result<Self, Vec<Problem>> {
        if name.len() > LONGEST_NAME || check_name("a group", name).is_err() {
            let rule = format!("the name of a group is up to {LONGEST_NAME} letters, digits, `.`, `_` and `-`");
            return Err(vec![Problem::new(rule)]);
        }
        let options = CheckOptions { starting: true, ..CheckOptions::default() };
        let checked = dsm_runtime::check(network, catalogue, &options);
        let usage = options.services.get::<TopicUsage>();
        let redact = checked.redactor();
        let problems = match checked.is_ok() {
            true => check::partitioned(network, &checked, &usage),
            false => checked.problems.into_iter().filter(|problem| !problem.warning).collect(),
        };
        if !problems.is_empty() {
            return Err(problems);
        }
        let cluster = usage.cluster().map_err(|mut problem| {
            problem.message = redact(&problem.message);
            vec![problem]
        })?;
        let (inputs, outputs) = usage.topics();
        let name = name.into();
        let network = network.clone();
        let catalogue = catalogue.clone();
        Ok(Self { name, network, catalogue, cluster, inputs, outputs, redact: Arc::new(redact) })
    }

    /// Runs until `stop` is set or an instance fails. Each instance has these options, and commits at this interval.
    pub fn run(self, options: Options, every: Duration, stop: &AtomicBool) -> Result<()> {
        member::run(self, options, every, stop)
    }

    fn state_topic(&self) -> String {
        format!("dsm-{}-state", self.name)
    }
}
