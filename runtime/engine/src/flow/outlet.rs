//! A node's outputs: where its batches and signals go.

use crate::flow::fan_out::FanOut;
use crate::flow::lockstep::Fork;
use crate::flow::node::Node;
use crate::flow::queue::{Message, Queue, Signal};
use crate::flow::recent::Recent;
use crate::flow::stage::StageContext;
use crate::tuple::Batch;
use crate::{Clock, Reporter, Schema};
use crossbeam::channel::Sender;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

/// How many sent batches an output remembers, to use again once their consumers have let go.
const POOL_SIZE: usize = 24;

/// The nodes after one in its stage, which it calls.
pub(crate) struct Downstream<'a> {
    pub nodes: &'a mut [Node],
    pub stage: &'a StageContext,
}

/// What a node has told its consumers.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub clock: Clock,
    pub end: Option<i64>,
    pub closed: bool,
}

struct Watcher {
    output: usize,
    left: usize,
    rows: Sender<serde_json::Value>,
}

/// Those who want to see a node's next few tuples, or its latest.
#[derive(Default)]
pub(crate) struct Taps {
    any: AtomicBool,
    watchers: Mutex<Watchers>,
}

#[derive(Default)]
struct Watchers {
    next: Vec<Watcher>,
    /// By output.
    recent: BTreeMap<usize, Recent>,
}

impl Watchers {
    fn any(&self) -> bool {
        !self.next.is_empty() || !self.recent.is_empty()
    }
}

impl Taps {
    pub fn add(&self, output: usize, count: usize, rows: Sender<serde_json::Value>) {
        let mut watchers = self.watchers.lock();
        watchers.next.push(Watcher { output, left: count, rows });
        self.any.store(true, Relaxed);
    }

    /// Starts to keep an output's latest tuples.
    pub fn keep(&self, output: usize, so_far: Recent) {
        let mut watchers = self.watchers.lock();
        watchers.recent.insert(output, so_far);
        self.any.store(true, Relaxed);
    }

    /// Keeps this many bytes of the first output's latest tuples, also while no one asks.
    pub fn reserve(&self, schema: &Schema, bytes: usize) {
        let mut watchers = self.watchers.lock();
        watchers.recent.entry(0).or_insert_with(|| Recent::unasked(schema.clone())).reserve = bytes;
        self.any.store(true, Relaxed);
    }

    pub fn recent(&self, output: usize) -> Option<Recent> {
        self.watchers.lock().recent.get_mut(&output).map(Recent::renew)
    }

    /// The outputs that have a lease, each with when it was last asked for.
    pub fn kept(&self) -> Vec<(usize, Instant)> {
        self.watchers.lock().recent.iter().filter_map(|(output, recent)| Some((*output, recent.asked?))).collect()
    }

    pub fn forget(&self, output: usize) {
        if let Some(recent) = self.watchers.lock().recent.get_mut(&output) {
            recent.asked = None;
        }
        self.expire();
    }

    /// Lets go of the tuples that no one asks for any more.
    pub fn expire(&self) {
        if self.any.load(Relaxed) {
            let mut watchers = self.watchers.lock();
            watchers.recent.retain(|_, recent| recent.expire());
            self.any.store(watchers.any(), Relaxed);
        }
    }

    #[inline]
    pub fn show(&self, output: usize, batch: &Arc<Batch>, schema: &Schema) {
        if !self.any.load(Relaxed) {
            return;
        }
        let mut watchers = self.watchers.lock();
        if let Some(recent) = watchers.recent.get_mut(&output) {
            recent.push(batch, schema);
        }
        watchers.next.retain_mut(|watcher| {
            let wanted = if watcher.output == output { watcher.left.min(batch.len()) } else { 0 };
            watcher.left -= wanted;
            batch.iter().take(wanted).all(|tuple| watcher.rows.try_send(tuple.to_json(schema)).is_ok())
                && watcher.left > 0
        });
        self.any.store(watchers.any(), Relaxed);
    }
}

/// Batches that were sent, oldest first.
#[derive(Default)]
pub(crate) struct BatchPool(VecDeque<Arc<Batch>>);

impl BatchPool {
    pub fn sent(&self) -> impl Iterator<Item = &Arc<Batch>> {
        self.0.iter()
    }

    /// Takes the batch's contents to be shared, and leaves it an empty buffer that has been used before if there is one.
    pub fn share(&mut self, batch: &mut Batch) -> Arc<Batch> {
        let crowded = self.0.len() >= POOL_SIZE;
        let mut shared = self.0.pop_front_if(|oldest| crowded || Arc::strong_count(oldest) == 1).unwrap_or_default();
        match Arc::get_mut(&mut shared) {
            Some(spare) => {
                std::mem::swap(spare, batch);
                batch.clear();
            }
            None => shared = Arc::new(std::mem::take(batch)),
        }
        self.0.push_back(shared.clone());
        shared
    }
}

pub(crate) struct Outlet {
    pub schema: Schema,
    /// Its readers among the nodes after this one in its stage.
    pub local: FanOut,
    pub queues: Vec<Arc<Queue>>,
    pub pool: BatchPool,
    /// Whether its tuples count as emitted.
    counted: bool,
}

pub(crate) struct Outlets {
    pub all: Vec<Outlet>,
    pub progress: Progress,
    pub fork: Option<Fork>,
    /// The last [`Signal::Quiet`].
    quiet: bool,
    pub taps: Arc<Taps>,
    reporter: Reporter,
}

impl Outlets {
    /// Only the first `counted` outputs carry results.
    pub fn new(schemas: &[Schema], counted: usize, reporter: Reporter) -> Self {
        let outlet = |(index, schema): (usize, &Schema)| Outlet {
            schema: schema.clone(),
            local: FanOut::default(),
            queues: Vec::new(),
            pool: BatchPool::default(),
            counted: index < counted,
        };
        Self {
            all: schemas.iter().enumerate().map(outlet).collect(),
            progress: Progress::default(),
            fork: None,
            quiet: false,
            taps: Arc::default(),
            reporter,
        }
    }

    /// Sends a batch's tuples, if it has any, and leaves it empty.
    #[inline]
    pub fn send(&mut self, output: usize, batch: &mut Batch, down: &mut Downstream<'_>) {
        if !batch.is_empty() {
            let shared = self.all[output].pool.share(batch);
            self.send_shared(output, shared, down);
        }
    }

    pub fn send_shared(&mut self, output: usize, batch: Arc<Batch>, down: &mut Downstream<'_>) {
        let outlet = &self.all[output];
        if outlet.counted {
            self.reporter.gauges().emitted.fetch_add(batch.len() as u64, Relaxed);
            self.taps.show(output, &batch, &outlet.schema);
        }
        if let Some(fork) = &self.fork {
            fork.send(&batch, outlet, self.progress.clock, down);
            return outlet.queues.iter().for_each(|queue| queue.push(Message::Data(batch.clone())));
        }
        outlet.post(&Message::Data(batch), down);
    }

    /// Sends a signal, if it is news.
    #[inline]
    pub fn signal(&mut self, signal: Signal, down: &mut Downstream<'_>) {
        let progress = &mut self.progress;
        match signal {
            Signal::Clock(clock) if clock > progress.clock && progress.end.is_none() => {
                if let Some(fork) = &self.fork {
                    fork.lead_clock(&self.all, progress.clock, clock, down);
                }
                progress.clock = clock;
            }
            Signal::Quiet(quiet) if quiet != self.quiet => self.quiet = quiet,
            Signal::End(last) if progress.end.is_none() => progress.end = Some(last),
            Signal::Close if !progress.closed => progress.closed = true,
            _ => return,
        }
        self.broadcast(signal, down);
    }

    /// Ends the stream where it stands.
    pub fn end_here(&mut self, down: &mut Downstream<'_>) {
        self.signal(Signal::End(self.progress.clock.ms()), down);
        self.signal(Signal::Close, down);
    }

    /// Tells consumers, some of which may be new, how far the stream has come.
    pub fn repeat_progress(&mut self, down: &mut Downstream<'_>) {
        let Progress { clock, end, closed } = self.progress;
        let signals = [
            (clock > Clock::START).then_some(Signal::Clock(clock)),
            self.quiet.then_some(Signal::Quiet(true)),
            end.map(Signal::End),
            closed.then_some(Signal::Close),
        ];
        signals.into_iter().flatten().for_each(|signal| self.broadcast(signal, down));
    }

    fn broadcast(&self, signal: Signal, down: &mut Downstream<'_>) {
        self.all.iter().for_each(|outlet| outlet.post(&Message::Signal(signal), down));
    }

    pub fn queues(&self) -> impl Iterator<Item = &Queue> {
        self.all.iter().flat_map(|outlet| &outlet.queues).map(|queue| &**queue)
    }
}

impl Outlet {
    pub fn is_read(&self) -> bool {
        !self.local.is_empty() || !self.queues.is_empty()
    }

    #[inline]
    fn post(&self, message: &Message, down: &mut Downstream<'_>) {
        self.local.deliver(message, &self.schema, down.nodes, down.stage);
        self.queues.iter().for_each(|queue| queue.push(message.clone()));
    }
}
