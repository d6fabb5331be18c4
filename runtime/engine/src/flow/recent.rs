//! A node's latest tuples. They are kept only while someone keeps asking for them.

use crate::Manager;
use crate::Schema;
use crate::flow::layout;
use crate::tuple::Batch;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

const MAX_TUPLES: usize = 200;
/// Older batches are let go when together they take more memory than this.
const MAX_BYTES: usize = 256 << 10;
/// How long tuples are kept after the last request.
const LEASE: Duration = Duration::from_secs(60);

/// The last batches of one output. They are shared with its consumers, so keeping one copies nothing.
#[derive(Clone)]
pub(crate) struct Recent {
    batches: VecDeque<(Arc<Batch>, Schema)>,
    tuples: usize,
    bytes: usize,
    asked: Instant,
}

impl Recent {
    fn new() -> Self {
        Self { batches: VecDeque::new(), tuples: 0, bytes: 0, asked: Instant::now() }
    }

    pub fn push(&mut self, batch: &Arc<Batch>, schema: &Schema) {
        (self.tuples, self.bytes) = (self.tuples + batch.len(), self.bytes + batch.footprint());
        self.batches.push_back((batch.clone(), schema.clone()));
        while self.batches.len() > 1 && (self.tuples - self.batches[0].0.len() >= MAX_TUPLES || self.bytes > MAX_BYTES)
        {
            let Some((oldest, _)) = self.batches.pop_front() else { break };
            (self.tuples, self.bytes) = (self.tuples - oldest.len(), self.bytes - oldest.footprint());
        }
    }

    /// Extends the lease, and gives a copy that can be read without a lock.
    pub fn renew(&mut self) -> Self {
        self.asked = Instant::now();
        self.clone()
    }

    pub fn is_wanted(&self) -> bool {
        self.asked.elapsed() < LEASE
    }

    fn to_json(&self) -> Vec<serde_json::Value> {
        let tuples = self.batches.iter().flat_map(|(batch, schema)| batch.iter().map(move |tuple| (tuple, schema)));
        tuples.skip(self.tuples.saturating_sub(MAX_TUPLES)).map(|(tuple, schema)| tuple.to_json(schema)).collect()
    }
}

impl Manager {
    /// The last tuples of an operator's output, or of the input of one that has no output: at most 200, oldest first.
    ///
    /// The first call finds only those whose buffers have not been used again, as a rule the last batch. From then on tuples
    /// are kept, until no one has asked for a minute.
    pub fn latest(&mut self, name: &str, output: usize) -> Option<Vec<serde_json::Value>> {
        let info = self.infos.iter().find(|info| info.name == name && output < info.outputs.len().max(1))?;
        let taps = info.taps.clone();
        if taps.recent(output).is_none() {
            self.at_rest(|manager| taps.keep(output, manager.left_over(name, output).unwrap_or_else(Recent::new)));
        }
        taps.recent(output).map(|recent| recent.to_json())
    }

    fn left_over(&self, name: &str, output: usize) -> Option<Recent> {
        let at = self.nodes.iter().position(|node| node.info().name == name)?;
        let (at, output) = match self.nodes[at].info() {
            info if info.outputs.is_empty() => (*layout::producers(&self.nodes)[at].first()?, info.inputs[0].output),
            _ => (at, output),
        };
        let (outlet, mut recent) = (self.nodes[at].core.outlets.all.get(output)?, Recent::new());
        outlet.pool.sent().for_each(|batch| recent.push(batch, &outlet.schema));
        Some(recent)
    }
}
