//! Signs of life from the stages and the manager, by which a watchdog tells an engine that is stuck from one that waits.
//!
//! A stage is stuck if it is at work, and yet ends no round and moves no tuple. One that waits for input, for a peer or for the
//! next stage is not at work. An operator whose work can be long gives a [`heartbeat`].

use crate::flow::hidden::is_hidden;
use crate::flow::node::Node;
use crate::{Handle, Reporter};
use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

thread_local! {
    /// That of the stage whose own thread this is.
    static OWN: OnceCell<Arc<Pulse>> = const { OnceCell::new() };
}

/// Only the thread that runs the stage writes to it.
#[derive(Default)]
pub(crate) struct Pulse {
    beats: AtomicU64,
    is_at_work: AtomicBool,
    operators: Vec<Reporter>,
}

impl Pulse {
    pub fn of(nodes: &[Node]) -> Arc<Self> {
        let operators = nodes.iter().map(|node| node.info().context.reporter.clone()).collect();
        Arc::new(Self { operators, ..Self::default() })
    }

    /// Makes it the one that [`heartbeat`] and [`wait`] tell on this thread.
    pub fn adopt(self: &Arc<Self>) {
        OWN.with(|own| drop(own.set(self.clone())));
    }

    pub fn set_at_work(&self, is_at_work: bool) {
        self.beats.store(self.beats.load(Relaxed) + 1, Relaxed);
        self.is_at_work.store(is_at_work, Relaxed);
    }

    /// A number that changes with any progress.
    fn progress(&self) -> u64 {
        let gauges = self.operators.iter().map(Reporter::gauges);
        let counts = gauges.flat_map(|gauges| [&gauges.received, &gauges.emitted, &gauges.bytes_read]);
        counts.chain([&self.beats]).fold(0, |sum, count| sum.wrapping_add(count.load(Relaxed)))
    }

    fn describe(&self) -> String {
        let names = self.operators.iter().map(Reporter::name).filter(|name| !is_hidden(name));
        format!("the stage of {}", names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", "))
    }
}

fn set_own_at_work(is_at_work: bool) {
    OWN.with(|own| {
        if let Some(pulse) = own.get() {
            pulse.set_at_work(is_at_work);
        }
    });
}

/// Tells the watchdog that this thread's stage is alive. An operator calls it while it waits for a peer, and in work that is slow
/// but has an end.
pub fn heartbeat() {
    set_own_at_work(true);
}

/// Has this thread's stage wait for another thread, which is no fault of its own however long it takes.
pub(crate) fn wait(block: impl FnOnce()) {
    set_own_at_work(false);
    block();
    set_own_at_work(true);
}

/// A part of the engine that has made no progress.
#[derive(Debug)]
pub struct Stall {
    /// Which, for people.
    pub part: String,
    /// For at least how long.
    pub length: Duration,
}

/// A count, and since when it has been seen to stand still.
#[derive(Clone, Copy)]
struct Reading {
    count: u64,
    since: Instant,
}

impl Reading {
    fn take(count: u64, before: Option<Self>, now: Instant) -> Self {
        before.filter(|before| before.count == count).unwrap_or(Self { count, since: now })
    }
}

/// Looks at a running network from another thread. It wakes nothing, and waits for no part of the engine.
pub struct Monitor {
    handle: Handle,
    manager: Option<Reading>,
    stages: Vec<(Arc<Pulse>, Reading)>,
}

impl Monitor {
    /// The network must have started, and be [polled](crate::Manager::poll) from now on.
    pub fn new(handle: Handle) -> Self {
        Self { handle, manager: None, stages: Vec::new() }
    }

    /// The stage that has been at work for longest without progress, if any has since the last call.
    pub fn stalled_stage(&mut self) -> Option<Stall> {
        let now = Instant::now();
        let read = |pulse: &Arc<Pulse>| {
            let before = self.stages.iter().find(|(known, _)| Arc::ptr_eq(known, pulse));
            (pulse.clone(), Reading::take(pulse.progress(), before.map(|(_, reading)| *reading), now))
        };
        let pulses = self.handle.0.pulses.lock().clone();
        self.stages = pulses.iter().filter(|pulse| pulse.is_at_work.load(Relaxed)).map(read).collect();
        let (pulse, reading) = self.stages.iter().min_by_key(|(_, reading)| reading.since)?;
        (reading.since < now).then(|| Stall { part: pulse.describe(), length: now - reading.since })
    }

    /// The manager, if it has not been polled since the last call. That holds during an edit or a checkpoint, too.
    pub fn stalled_manager(&mut self) -> Option<Stall> {
        let now = Instant::now();
        let shared = &self.handle.0;
        // A stage that holds up a barrier is judged by itself.
        let is_at_work = |pulse: &Arc<Pulse>| pulse.is_at_work.load(Relaxed);
        let awaits_stage = shared.pausing.load(Relaxed) && shared.pulses.lock().iter().any(is_at_work);
        let reading = Reading::take(shared.polls.load(Relaxed), self.manager.filter(|_| !awaits_stage), now);
        self.manager = Some(reading);
        let is_stalled = reading.since < now && !self.handle.is_stopping();
        is_stalled.then(|| Stall { part: "the manager".into(), length: now - reading.since })
    }
}
