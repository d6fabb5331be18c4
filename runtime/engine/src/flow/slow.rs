//! Runs an operator that [may be slow](crate::Plan::may_be_slow), such as a script, so that it delays nothing else.
//!
//! Its input always goes into the lanes of a merge, which spill to disk, are saved in checkpoints and outlast edits. Its stage
//! works them off in short slices. So a barrier or a stop waits for one slice, and not for all that is queued.

use crate::flow::flow_control::Pressure;
use crate::flow::merge::{Lane, Merge};
use crate::flow::node::{Core, Node, Work};
use crate::flow::outlet::Downstream;
use crate::flow::queue::Signal;
use crate::flow::spill::MAX_WAITING;
use crate::flow::stage::StageContext;
use crate::manager::shared::{STOP_PATIENCE, Shared};
use crate::tuple::{Batch, Freshness, Late, Segment, Tuple};
use crate::{ArrivalClock, Clock, RECENT, Result, time};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

/// How long an operator works before its stage looks at its queues again.
const SLICE: Duration = Duration::from_millis(20);
/// An operator's speed is judged anew after it has worked for this long.
const JUDGED_AFTER: Duration = Duration::from_secs(1);
/// One that needs more than this for a tuple is slow. A faster one may hold a live source back, since that delays others little.
const SLOW_TUPLE: Duration = Duration::from_millis(1);
/// How many barriers may interrupt the work on one tuple. The next waits for it, so that frequent ones cannot starve it.
const MAX_INTERRUPTIONS: u32 = 3;
/// How long a stop lets it work if the state folder keeps the rest.
const STOP_PATIENCE_IF_KEPT: Duration = Duration::from_secs(1);
/// How long one tuple may take while the network is at rest.
const PATIENCE_AT_REST: Duration = Duration::from_secs(2);
/// The times at which tuples began to wait are known to within this many milliseconds.
const WAIT_PRECISION: i64 = 1000;

/// Tells an operator when to give up a long call and [put its tuple back](crate::Output::put_back).
#[derive(Clone)]
pub struct Interrupter {
    shared: Arc<Shared>,
    deadline: Option<Instant>,
    yields_to_barrier: bool,
}

impl Interrupter {
    /// Whether the network is waiting for the operator.
    pub fn is_due(&self) -> bool {
        (self.yields_to_barrier && self.shared.pausing.load(SeqCst))
            || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
            || is_out_of_time(&self.shared)
    }
}

/// Whether a stop has waited long enough.
fn is_out_of_time(shared: &Shared) -> bool {
    let patience = if shared.suspends.load(SeqCst) { STOP_PATIENCE_IF_KEPT } else { STOP_PATIENCE };
    shared.has_stop_waited(patience)
}

/// How far a node has come with its input.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    CaughtUp,
    Behind,
    /// It is behind, and leaves the rest until after the barrier or the stop.
    Yielded,
}

/// What the engine knows of an operator that may be slow.
#[derive(Default)]
pub(crate) struct Pace {
    /// Its merge has something for it.
    pub is_behind: bool,
    is_slow: bool,
    /// The time that it has worked since it was last judged, and the steps that it has taken.
    busy: Duration,
    steps: u32,
    /// How often the work on its next tuple has been interrupted.
    interruptions: u32,
    /// The places of some waiting tuples, each with the elapsed time at which it began to wait.
    arrivals: VecDeque<(i64, i64)>,
}

impl Pace {
    fn note_arrival(&mut self, batch: &Batch, clock: &ArrivalClock) {
        let lag = i64::try_from(clock.replay_lag().as_millis()).unwrap_or(i64::MAX).min(time::MAX);
        let since = clock.elapsed() - lag;
        if self.arrivals.back().is_none_or(|(_, last)| since - last >= WAIT_PRECISION) {
            self.arrivals.extend(batch.segment(Default::default()).map(|first| (first.time(), since)));
        }
    }

    /// How many milliseconds the tuple with this place has waited. One from an earlier run has done so since its place.
    fn waited(&mut self, place: i64, clock: &ArrivalClock) -> i64 {
        while self.arrivals.get(1).is_some_and(|(next, _)| *next <= place) {
            self.arrivals.pop_front();
        }
        match self.arrivals.front().filter(|(first, _)| *first <= place) {
            Some((_, since)) => clock.elapsed() - since,
            None => clock.now() - place,
        }
    }

    /// Gives whether it has just been found to be slow.
    fn note_work(&mut self, busy: Duration) -> bool {
        self.busy += busy;
        if self.busy < JUDGED_AFTER {
            return false;
        }
        self.is_slow = std::mem::take(&mut self.busy) > SLOW_TUPLE * std::mem::take(&mut self.steps);
        self.is_slow
    }
}

fn is_full(lane: &Lane) -> bool {
    lane.spilled_bytes() > MAX_WAITING
}

/// The parts of such a node.
struct SlowNode<'a> {
    core: &'a mut Core,
    merge: &'a mut Merge,
    pace: &'a mut Pace,
}

impl SlowNode<'_> {
    fn work_slice(&mut self, deadline: Option<Instant>, down: &mut Downstream<'_>) -> Result<Progress> {
        let start = Instant::now();
        let shared = &down.stage.shared;
        let yields_to_barrier = deadline.is_none() && self.pace.interruptions < MAX_INTERRUPTIONS;
        self.set_interrupter(Some(Interrupter { shared: shared.clone(), deadline, yields_to_barrier }));
        let mut progress = self.step(down);
        while matches!(progress, Ok(Progress::Behind)) && start.elapsed() < SLICE {
            progress = self.step(down);
        }
        self.set_interrupter(None);
        let progress = progress?;
        self.pace.is_behind = progress != Progress::CaughtUp;
        if self.pace.note_work(start.elapsed()) && self.core.info.context.timeline.must_flow {
            self.reject_excess()?;
        }
        self.core.settle(down).map(|()| progress)
    }

    fn set_interrupter(&mut self, interrupter: Option<Interrupter>) {
        if let Work::Operator(_, out) = &mut self.core.work {
            out.interrupter = interrupter;
        }
    }

    /// Fires the next timer, or takes the next tuple.
    fn step(&mut self, down: &mut Downstream<'_>) -> Result<Progress> {
        let shared = &down.stage.shared;
        let gives_up = is_out_of_time(shared);
        if let Some(due) = self.due_timer() {
            if gives_up && shared.suspends.load(SeqCst) {
                return Ok(Progress::Yielded);
            }
            self.pace.steps += 1;
            return self.core.signal(Signal::Clock(due), down).map(|()| Progress::Behind);
        }
        let mut next = None;
        self.core.take_released(down, |take| self.merge.release_signals(take).map(|input| next = input))?;
        match next {
            None => Ok(Progress::CaughtUp),
            Some(_) if gives_up && shared.suspends.load(SeqCst) => Ok(Progress::Yielded),
            Some(input) if gives_up => self.reject_first(input, "the run was stopped").map(|()| Progress::Behind),
            Some(input) => self.take_first(input, down),
        }
    }

    fn due_timer(&mut self) -> Option<Clock> {
        let Work::Operator(runner, out) = &mut self.core.work else { return None };
        let due = runner.next_timer(out)?;
        (out.clock > Clock::START && due > out.clock && self.merge.has_passed(due)).then_some(due)
    }

    fn take_first(&mut self, input: usize, down: &mut Downstream<'_>) -> Result<Progress> {
        let shared = &down.stage.shared;
        if let Some(first) = self.merge.lanes[input].first_tuple() {
            // The replay of the journal has its own account of the time that has passed.
            let ages = self.core.info.context.timeline.is_live && !down.stage.is_replay && first.time() > time::MIN;
            let waited = self.pace.waited(first.time(), &shared.clock);
            match (ages && waited > RECENT).then(|| aged(&first, waited)).flatten() {
                Some((tuple, mark)) => self.core.segment(input, Segment::Late(tuple, &mark), down)?,
                None => self.core.segment(input, first, down)?,
            }
        }
        if let Work::Operator(_, out) = &mut self.core.work
            && std::mem::take(&mut out.is_put_back)
        {
            self.core.info.context.reporter.gauges().received.fetch_sub(1, Relaxed);
            if out.interrupter.as_ref().is_some_and(|interrupter| !interrupter.is_due()) {
                return Ok(Progress::Behind);
            }
            self.pace.interruptions += 1;
            let is_to_be_rejected = is_out_of_time(shared) && !shared.suspends.load(SeqCst);
            return Ok(if is_to_be_rejected { Progress::Behind } else { Progress::Yielded });
        }
        self.pace.interruptions = 0;
        self.pace.steps += 1;
        self.merge.lanes[input].pass_first().map(|()| Progress::Behind)
    }

    fn reject_excess(&mut self) -> Result<()> {
        let cause = format!("it is too slow, and {} MiB already wait for it on disk", MAX_WAITING >> 20);
        for input in 0..self.merge.lanes.len() {
            while is_full(&self.merge.lanes[input]) {
                self.reject_first(input, &cause)?;
            }
        }
        Ok(())
    }

    fn reject_first(&mut self, input: usize, cause: &str) -> Result<()> {
        let lane = &mut self.merge.lanes[input];
        if let Some(first) = lane.first_tuple() {
            reject(self.core, input, tuple_of(&first), cause)?;
        }
        lane.pass_first()
    }
}

fn tuple_of<'a>(segment: &Segment<'a>) -> Tuple<'a> {
    match segment {
        Segment::Run(run) => Tuple::new(run.bytes()),
        Segment::Late(tuple, _) => *tuple,
    }
}

/// A tuple with a mark which says that it is at least as old as its wait, so that it causes no stale command.
fn aged<'a>(first: &Segment<'a>, waited: i64) -> Option<(Tuple<'a>, Late)> {
    let mut mark = if let Segment::Late(_, mark) = first { (*mark).clone() } else { Late::at(first.time()) };
    let (Freshness::Age(age) | Freshness::Repeat { age, .. }) = &mut mark.freshness else { return None };
    *age = waited.max(*age);
    Some((tuple_of(first), mark))
}

fn reject(core: &Core, input: usize, tuple: Tuple<'_>, cause: &str) -> Result<()> {
    let Work::Operator(_, out) = &core.work else { return Ok(()) };
    core.info.context.health.note_loss(&core.info.name, 1);
    out.reject(tuple, &core.info.input_schemas[input], &format!("not handled: {cause}"))
}

impl Node {
    /// Has the first of these nodes do something, if it may be slow and has not failed. It passes its results on to the others.
    fn as_slow<T>(
        nodes: &mut [Node],
        stage: &StageContext,
        work: impl FnOnce(&mut SlowNode<'_>, &mut Downstream<'_>) -> Result<T>,
    ) -> Option<T> {
        let (node, nodes) = nodes.split_first_mut()?;
        let Node { core, merge: Some(merge), pace: Some(pace), .. } = node else { return None };
        let mut outcome = None;
        core.attempt(&mut Downstream { nodes, stage }, |core, down| {
            outcome = Some(work(&mut SlowNode { core, merge, pace }, down)?);
            Ok(())
        });
        pace.is_behind &= outcome.is_some();
        core.info.context.reporter.gauges().merging.store(merge.waiting() as u64, Relaxed);
        stage
            .flow_control
            .note_lanes(node.index, merge.lanes.iter().map(|lane| outcome.is_some() && lane.is_crowded()));
        stage.flow_control.note_pressure(node.index, node.pressure());
        outcome
    }

    /// Lets a batch wait for the first of these nodes.
    pub(super) fn defer_batch(nodes: &mut [Node], input: usize, batch: &Arc<Batch>, stage: &StageContext) {
        Self::as_slow(nodes, stage, |SlowNode { core, merge, pace }, _| {
            pace.is_behind = true;
            pace.note_arrival(batch, &stage.shared.clock);
            match merge.push(input, batch.clone()) {
                Err(error) if core.info.context.timeline.must_flow => {
                    batch.iter().try_for_each(|tuple| reject(core, input, tuple, &error.to_string()))
                }
                pushed => pushed.map(drop),
            }
        });
    }

    pub(super) fn defer_signal(nodes: &mut [Node], input: usize, signal: Signal, stage: &StageContext) {
        Self::as_slow(nodes, stage, |node, _| {
            node.pace.is_behind = true;
            node.merge.signal(input, signal);
            Ok(())
        });
    }

    /// Has the first of these nodes work for a moment, if it is behind.
    pub fn work_slice(nodes: &mut [Node], stage: &StageContext) -> Progress {
        let is_behind = nodes.first().is_some_and(Node::is_behind);
        let progress = is_behind.then(|| Self::as_slow(nodes, stage, |node, down| node.work_slice(None, down)));
        progress.flatten().unwrap_or(Progress::CaughtUp)
    }

    /// On a network at rest: has the first of these nodes work until it has caught up, or is found to be slow.
    pub fn catch_up(nodes: &mut [Node], stage: &StageContext) {
        Self::as_slow(nodes, stage, |node, down| {
            while node.pace.is_behind && !node.pace.is_slow {
                if node.work_slice(Some(Instant::now() + PATIENCE_AT_REST), down)? == Progress::Yielded {
                    break;
                }
            }
            Ok(())
        });
    }

    /// A change takes these inputs from the first of these nodes. What it cannot handle at once there is rejected.
    pub fn give_up_inputs(nodes: &mut [Node], inputs: &[usize], stage: &StageContext) {
        if inputs.is_empty() {
            return;
        }
        Self::catch_up(nodes, stage);
        Self::as_slow(nodes, stage, |node, down| {
            if node.pace.is_behind && node.work_slice(Some(Instant::now() + SLICE), down)? != Progress::CaughtUp {
                for &input in inputs {
                    while !node.merge.lanes[input].is_empty() {
                        node.reject_first(input, "an edit removed the operator or its input while it was behind")?;
                    }
                }
            }
            Ok(())
        });
    }

    /// Whether it may be slow, and has input that it could handle now.
    pub fn is_behind(&self) -> bool {
        self.pace.as_ref().is_some_and(|pace| pace.is_behind)
    }

    /// Which of the sources above it should wait for it.
    pub fn pressure(&self) -> Pressure {
        match (&self.pace, &self.merge) {
            (Some(Pace { is_behind: true, is_slow: false, .. }), Some(merge)) if merge.lanes.iter().any(is_full) => {
                Pressure::Full
            }
            (Some(Pace { is_behind: true, .. }), Some(merge)) if merge.lanes.iter().any(Lane::is_crowded) => {
                Pressure::Crowded
            }
            _ => Pressure::None,
        }
    }
}
