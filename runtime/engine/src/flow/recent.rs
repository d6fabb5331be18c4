//! A node's latest tuples. They are kept while someone keeps asking for them, and those of a live source if the host wishes.

use crate::Manager;
use crate::Schema;
use crate::flow::layout;
use crate::flow::node::Node;
use crate::tuple::{Batch, Tuple};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The oldest tuples of an output are let go when together they take more memory than this.
const MAX_BYTES: usize = 2 << 20;
/// They are let go in chunks of about this size.
const CHUNK_BYTES: usize = 32 << 10;
/// The most outputs whose tuples are kept. One more takes the place of the one that was asked for longest ago.
const MAX_OUTPUTS: usize = 8;
/// The memory that the live sources share while no one asks for their tuples.
const RESERVE_BYTES: usize = 2 << 20;
/// How long tuples are kept after the last request.
const LEASE: Duration = Duration::from_secs(300);

/// The latest tuples of one output. They are copied, since a live stream's batch holds one tuple in a large buffer.
#[derive(Clone)]
pub struct Recent {
    schema: Schema,
    /// Oldest first. Readers share them.
    chunks: VecDeque<Arc<Batch>>,
    /// The memory of the chunks.
    bytes: usize,
    /// The tuples after the last chunk.
    newest: Batch,
    /// None once the lease has ended.
    pub(crate) asked: Option<Instant>,
    /// The memory that it may keep without a lease.
    pub(crate) reserve: usize,
}

impl Recent {
    fn new(schema: Schema) -> Self {
        Self {
            schema,
            chunks: VecDeque::new(),
            bytes: 0,
            newest: Batch::default(),
            asked: Some(Instant::now()),
            reserve: 0,
        }
    }

    pub(crate) fn unasked(schema: Schema) -> Self {
        Self { asked: None, ..Self::new(schema) }
    }

    pub(crate) fn push(&mut self, batch: &Batch, schema: &Schema) {
        if *schema != self.schema {
            *self = Self { asked: self.asked, reserve: self.reserve, ..Self::new(schema.clone()) };
        }
        for tuple in batch.iter() {
            if self.newest.bytes().len() >= CHUNK_BYTES {
                self.close_chunk();
            }
            self.newest.push(tuple);
        }
    }

    fn close_chunk(&mut self) {
        // A clone has no spare capacity.
        let chunk = self.newest.clone();
        self.newest.clear();
        self.bytes += chunk.footprint();
        self.chunks.push_back(Arc::new(chunk));
        self.trim();
    }

    fn trim(&mut self) {
        let most = if self.asked.is_some() { MAX_BYTES } else { self.reserve };
        while self.bytes > most {
            let Some(oldest) = self.chunks.pop_front() else { break };
            self.bytes -= oldest.footprint();
        }
    }

    /// Extends the lease, and gives a copy that can be read without a lock.
    pub(crate) fn renew(&mut self) -> Self {
        self.asked = Some(Instant::now());
        self.clone()
    }

    /// Ends a lease that has run out, and gives whether any tuples are still wanted.
    pub(crate) fn expire(&mut self) -> bool {
        self.asked = self.asked.filter(|asked| asked.elapsed() < LEASE);
        self.trim();
        self.asked.is_some() || self.reserve > 0
    }

    /// The schema of its tuples.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    fn batches(&self) -> impl DoubleEndedIterator<Item = &Batch> {
        self.chunks.iter().map(|chunk| &**chunk).chain([&self.newest])
    }

    /// All its tuples, oldest first.
    pub fn tuples(&self) -> impl Iterator<Item = Tuple<'_>> {
        self.batches().flat_map(Batch::iter)
    }

    /// All its tuples, newest first.
    pub fn newest_first(&self) -> impl Iterator<Item = Tuple<'_>> {
        self.batches().rev().flat_map(|batch| batch.iter().collect::<Vec<_>>().into_iter().rev())
    }
}

impl Manager {
    /// The last 2 MiB of tuples of an operator's output, or of the input of one that has no output.
    ///
    /// The first call finds only those whose buffers have not been used again, as a rule the last batch. From then on tuples
    /// are kept, until no one has asked for five minutes or eight other outputs have been asked for.
    pub fn latest(&mut self, name: &str, output: usize) -> Option<Recent> {
        let info = self.infos.iter().find(|info| info.name == name && output < info.outputs.len().max(1))?;
        let taps = info.taps.clone();
        if !taps.kept().iter().any(|(kept, _)| *kept == output) {
            self.make_room_for_output();
        }
        if let Some(recent) = taps.recent(output) {
            return Some(recent);
        }
        self.at_rest(|manager| manager.left_over(name, output).map(|so_far| taps.keep(output, so_far)))?;
        taps.recent(output)
    }

    /// Gives each live source its share of the reserve. The network must be at rest.
    pub(crate) fn reserve_latest(&self) {
        if !self.shared.options.keeps_latest {
            return;
        }
        let is_live = |node: &&Node| node.source().is_some_and(|driver| driver.intake.admission.live);
        let sources: Vec<_> = self.nodes.iter().filter(is_live).map(Node::info).collect();
        for info in &sources {
            info.taps.reserve(&info.outputs[0], RESERVE_BYTES / sources.len());
        }
    }

    fn make_room_for_output(&self) {
        let mut kept = Vec::new();
        for info in &self.infos {
            kept.extend(info.taps.kept().into_iter().map(|(output, asked)| (asked, output, &info.taps)));
        }
        kept.sort_by_key(|(asked, ..)| std::cmp::Reverse(*asked));
        kept.iter().skip(MAX_OUTPUTS - 1).for_each(|(_, output, taps)| taps.forget(*output));
    }

    fn left_over(&self, name: &str, output: usize) -> Option<Recent> {
        let at = self.nodes.iter().position(|node| node.info().name == name)?;
        let (at, output) = match self.nodes[at].info() {
            info if info.outputs.is_empty() => (*layout::producers(&self.nodes)[at].first()?, info.inputs[0].output),
            _ => (at, output),
        };
        let outlet = self.nodes[at].core.outlets.all.get(output)?;
        let mut recent = Recent::new(outlet.schema.clone());
        outlet.pool.sent().for_each(|batch| recent.push(batch, &outlet.schema));
        Some(recent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Field, Type, Value};

    #[test]
    fn the_newest_tuples_are_kept_in_order_and_in_bounded_memory() {
        let schema = Schema::new([Field::new("n", Type::Int)]).unwrap();
        let mut recent = Recent::new(schema.clone());
        for ts in 0..200_000 {
            let mut batch = Batch::default();
            batch.write(&schema, ts).push(&Value::Int(ts));
            recent.push(&batch, &schema);
        }
        let bytes: usize = recent.batches().map(Batch::footprint).sum();
        assert!((MAX_BYTES - CHUNK_BYTES..MAX_BYTES + 3 * CHUNK_BYTES).contains(&bytes), "{bytes}");
        let kept = 200_000 - recent.tuples().count() as i64..200_000;
        assert!(recent.tuples().map(Tuple::ts).eq(kept.clone()));
        assert!(recent.newest_first().map(Tuple::ts).eq(kept.rev()));

        (recent.asked, recent.reserve) = (None, MAX_BYTES / 4);
        assert!(recent.expire());
        assert!((MAX_BYTES / 5..=MAX_BYTES / 4).contains(&recent.bytes), "{}", recent.bytes);
        assert_eq!(recent.newest_first().next().map(Tuple::ts), Some(199_999));
    }
}
