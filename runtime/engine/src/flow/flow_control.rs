//! Tells sources when to wait, and when their clock is wanted.
//!
//! A merge never refuses a batch, so memory is bounded at the other end: a source whose tuples crowd a merge waits while a
//! source that it is merged with is behind it. The one furthest behind never waits, so nothing starves.
//!
//! A live clock does not tick. Each operator posts the stamp that it waits for, and the sources above it sleep until then.

use crate::flow::node::Node;
use crate::{Waker, time};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, Ordering::SeqCst};

const NOTHING: i64 = i64::MAX;

/// How much waits for a node that [may be slow](super::slow).
#[derive(Clone, Copy)]
pub(crate) enum Pressure {
    None,
    /// The sources whose input can wait should do so.
    Crowded,
    /// All sources should.
    Full,
}

#[derive(Default)]
struct NodeFlow {
    waker: Waker,
    stage: usize,
    /// A source's clock.
    stamp: AtomicI64,
    /// The stamp that it waits for.
    awaited: AtomicI64,
    /// Whether each of a merge's lanes is crowded. A sink has one flag, for being overfull.
    crowded: Vec<AtomicBool>,
    /// For a source: the lanes that it alone of their merge's inputs feeds.
    lanes: Vec<(usize, usize)>,
    /// For a source: the sources of those merges' other lanes.
    rivals: BTreeSet<usize>,
    /// For a source: all the others that it is merged with.
    merged_with: BTreeSet<usize>,
    /// For a source: the clock that its merged_with take when they give way.
    lead: AtomicI64,
    /// For a source: the sinks below it.
    sinks: Vec<usize>,
    /// A [`Pressure`].
    pressure: AtomicU8,
    /// For a source: the nodes below it that may be slow, and the pressure at which it waits for them.
    slow: Vec<usize>,
    waits_at: u8,
    /// For a source that ticks, the nodes below it that wait on time. For those nodes, such sources.
    timed: Vec<usize>,
}

pub(crate) struct FlowControl {
    nodes: Vec<NodeFlow>,
    sources: Vec<usize>,
    any_waits: AtomicBool,
}

/// The sources above each node. `producers` gives the node at each input.
pub(crate) fn sources_above(nodes: &[Node], producers: &[Vec<usize>]) -> Vec<BTreeSet<usize>> {
    let mut above: Vec<BTreeSet<usize>> = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        let own = node.source().filter(|_| !node.is_closed()).map(|_| index);
        above.push(producers[index].iter().flat_map(|&producer| &above[producer]).copied().chain(own).collect());
    }
    above
}

/// The sources whose clocks each node depends on: those above it, and those above any operator that they follow.
fn clocks_above(nodes: &[Node], producers: &[Vec<usize>]) -> Vec<BTreeSet<usize>> {
    let with_followed = |(node, producers): (&Node, &Vec<usize>)| {
        let name = node.info().follows.as_ref();
        let followed = name.and_then(|name| nodes.iter().position(|other| other.info().name == *name));
        producers.iter().copied().chain(followed).collect()
    };
    sources_above(nodes, &nodes.iter().zip(producers).map(with_followed).collect::<Vec<_>>())
}

impl FlowControl {
    pub fn new(nodes: &[Node], producers: &[Vec<usize>], stage_of: &[usize]) -> Self {
        let (above, clocks) = (sources_above(nodes, producers), clocks_above(nodes, producers));
        let mut flows: Vec<NodeFlow> = nodes.iter().map(|_| NodeFlow::default()).collect();
        for (index, node) in nodes.iter().enumerate() {
            let flow = &mut flows[index];
            (flow.waker, flow.stage) = (node.info().context.waker.clone(), stage_of[index]);
            flow.stamp = AtomicI64::new(node.source().map_or(NOTHING, |source| source.intake.order.clock));
            flow.awaited = AtomicI64::new(NOTHING);
            flow.lead = AtomicI64::new(node.source().map_or(time::MIN, |source| source.intake.lead()));
            flow.pressure = AtomicU8::new(node.pressure() as u8);
            let admission = node.source().map(|source| source.intake.admission);
            let must_flow = admission.is_some_and(|admission| admission.live && !admission.can_wait);
            flow.waits_at = if must_flow { Pressure::Full } else { Pressure::Crowded } as u8;
            flow.crowded.resize_with(producers[index].len() + 1, AtomicBool::default);
            if let crate::flow::node::Work::Sink(sink, ..) = &node.core.work {
                flow.crowded[producers[index].len()].store(sink.overfull, SeqCst);
            }
            for &source in &clocks[index] {
                if node.waits_on_time() && nodes[source].source().is_some_and(|source| source.intake.ticks()) {
                    flows[source].timed.push(index);
                    flows[index].timed.push(source);
                }
            }
            for &source in above[index].iter().filter(|&&source| source != index) {
                if node.is_sink() {
                    flows[source].sinks.push(index);
                }
                if node.pace.is_some() {
                    flows[source].slow.push(index);
                }
                if node.merge.is_some() {
                    flows[source].merged_with.extend(above[index].iter().filter(|&&other| other != source));
                }
                let mut fed =
                    producers[index].iter().enumerate().filter(|(_, producer)| above[**producer].contains(&source));
                if let (Some((lane, producer)), None, true) = (fed.next(), fed.next(), node.merge.is_some()) {
                    flows[source].lanes.push((index, lane));
                    flows[source].rivals.extend(above[index].difference(&above[*producer]));
                }
            }
        }
        let sources = (0..nodes.len()).filter(|&index| nodes[index].source().is_some()).collect();
        Self { nodes: flows, sources, any_waits: AtomicBool::new(false) }
    }

    /// Whether a source should not be polled. If so, it is woken when that may have changed.
    pub fn holds_back(&self, source: usize, live: bool) -> bool {
        let flow = &self.nodes[source];
        let must_wait = || {
            let overfull = |&sink: &usize| self.nodes[sink].crowded.last().is_some_and(|flag| flag.load(SeqCst));
            let crowds = |&(merge, lane): &(usize, usize)| self.nodes[merge].crowded[lane].load(SeqCst);
            let behind = |&rival: &usize| self.nodes[rival].stamp.load(SeqCst) < flow.stamp.load(SeqCst);
            let presses = |&node: &usize| self.nodes[node].pressure.load(SeqCst) >= flow.waits_at;
            flow.sinks.iter().any(overfull)
                || flow.slow.iter().any(presses)
                || !live && flow.lanes.iter().any(crowds) && flow.rivals.iter().any(behind)
        };
        must_wait() && {
            self.any_waits.store(true, SeqCst);
            must_wait()
        }
    }

    fn wake_waiting(&self) {
        if self.any_waits.load(SeqCst) && self.any_waits.swap(false, SeqCst) {
            self.sources.iter().for_each(|&source| self.nodes[source].waker.wake());
        }
    }

    /// A source's clock; none once it has ended.
    pub fn note_clock(&self, source: usize, clock: Option<i64>) {
        let clock = clock.unwrap_or(NOTHING);
        if self.nodes[source].stamp.swap(clock, SeqCst) != clock {
            self.wake_waiting();
        }
    }

    pub fn note_lead(&self, source: usize, lead: i64) {
        if self.nodes[source].lead.swap(lead, SeqCst) != lead {
            self.wake_waiting();
        }
    }

    /// The furthest lead among a source's merged_with. It is woken when that may have changed.
    pub fn lead_of_merged(&self, source: usize) -> Option<i64> {
        let merged_with = &self.nodes[source].merged_with;
        self.any_waits.fetch_or(!merged_with.is_empty(), SeqCst);
        merged_with.iter().map(|&other| self.nodes[other].lead.load(SeqCst)).max()
    }

    pub fn note_lanes(&self, merge: usize, crowded: impl Iterator<Item = bool>) {
        for (flag, crowded) in self.nodes[merge].crowded.iter().zip(crowded) {
            if flag.load(SeqCst) != crowded {
                flag.store(crowded, SeqCst);
                self.wake_waiting();
            }
        }
    }

    pub fn note_pressure(&self, node: usize, pressure: Pressure) {
        if self.nodes[node].pressure.swap(pressure as u8, SeqCst) > pressure as u8 {
            self.wake_waiting();
        }
    }

    /// A sink that was overfull has room again.
    pub fn note_room(&self, sink: usize) {
        self.nodes[sink].crowded.last().inspect(|flag| flag.store(false, SeqCst));
        self.wake_waiting();
    }

    /// Whether a clock above this node runs by itself.
    pub fn is_ticked(&self, node: usize) -> bool {
        !self.nodes[node].timed.is_empty()
    }

    /// The stamp that a node waits for.
    pub fn note_awaited(&self, node: usize, stamp: Option<i64>) {
        let (flow, stamp) = (&self.nodes[node], stamp.unwrap_or(NOTHING));
        if flow.awaited.swap(stamp, SeqCst) != stamp && stamp != NOTHING {
            let elsewhere =
                flow.timed.iter().map(|&source| &self.nodes[source]).filter(|source| source.stage != flow.stage);
            elsewhere.for_each(|source| source.waker.wake());
        }
    }

    /// The first stamp beyond a source's clock that a node below it waits for.
    pub fn awaited(&self, source: usize, clock: i64) -> Option<i64> {
        self.nodes[source]
            .timed
            .iter()
            .map(|&node| self.nodes[node].awaited.load(SeqCst))
            .filter(|&stamp| stamp > clock && stamp != NOTHING)
            .min()
    }
}
