//! The Kafka locations of a network, as their plans have worked them out.

use super::cluster::Cluster;
use dsm_runtime::{Problem, Subject};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};

/// What one `in` or `out` does with Kafka.
#[derive(Clone)]
pub struct TopicUse {
    pub cluster: Cluster,
    pub reads: Option<String>,
    pub writes: Option<String>,
    /// The fields that hold the key of what it reads.
    pub key_fields: Vec<String>,
    /// It stops at the topic's present end.
    pub ends: bool,
}

/// The uses, by operator.
#[derive(Default)]
pub struct TopicUsage(Mutex<BTreeMap<String, TopicUse>>);

impl TopicUsage {
    pub fn note(&self, operator: &str, used: TopicUse) {
        self.0.lock().insert(operator.into(), used);
    }

    pub fn of(&self, operator: &str) -> Option<TopicUse> {
        self.0.lock().get(operator).cloned()
    }

    /// The topics that are read, and those that are written.
    pub fn topics(&self) -> (BTreeSet<String>, BTreeSet<String>) {
        let all = self.0.lock();
        (
            all.values().flat_map(|it| it.reads.clone()).collect(),
            all.values().flat_map(|it| it.writes.clone()).collect(),
        )
    }

    /// The one cluster, with the settings of all locations.
    pub fn cluster(&self) -> Result<Cluster, Problem> {
        let all = self.0.lock();
        let source = all.values().find(|used| used.reads.is_some());
        let none = || Problem::new("a network in a group needs a `kafka://` source");
        let mut cluster = source.ok_or_else(none)?.cluster.clone();
        for (name, used) in all.iter() {
            let blame = |problem: Problem| problem.in_parameter("location").about(Subject::Operator(name.clone()));
            cluster.absorb(&used.cluster).map_err(blame)?;
        }
        Ok(cluster)
    }
}
