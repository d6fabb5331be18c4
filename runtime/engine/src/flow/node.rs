//! One operator, source or sink at work, with its merge and its outputs.

use crate::Intake;
use crate::check::Planned;
use crate::clock::runner::Runner;
use crate::contract::plan::{Body, print_schema, rejects_schema, status_schema};
use crate::flow::commands;
use crate::flow::merge::{Item, Lane, Merge};
use crate::flow::outlet::{BatchPool, Downstream, Outlets, Taps};
use crate::flow::queue::{Message, Signal};
use crate::flow::repeats::RepeatFilter;
use crate::flow::sink::SinkDriver;
use crate::flow::slow::Pace;
use crate::flow::source::SourceDriver;
use crate::flow::stage::StageContext;
use crate::flow::turns;
use crate::manager::shared::{Shared, guarded};
use crate::state::Version;
use crate::tuple::{Batch, Columns, Cursor, Freshness, Segment};
use crate::{Clock, Context, Input, Output, Reporter, ResourceUse, Result, Schema, Services, Timing, Waker, time};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};

/// What the manager knows of a node, also while a stage has it.
#[derive(Clone)]
pub(crate) struct NodeInfo {
    pub name: String,
    pub fingerprint: String,
    /// If it takes over state whatever the fingerprint: its kind, its key and whatever else must stay the same.
    pub adapts: Option<String>,
    pub outside: u32,
    pub version: Version,
    pub inputs: Vec<Input>,
    pub input_schemas: Vec<Schema>,
    /// The outputs that users see.
    pub outputs: Vec<Schema>,
    pub sides: Vec<usize>,
    /// Whether each input runs on the arrival clock.
    pub live_inputs: Vec<bool>,
    /// See [`Properties::command_age`](crate::Properties::command_age).
    pub command_age: Option<i64>,
    pub own_thread: bool,
    pub prints: bool,
    /// It runs queries or foreign code, which may need a deep stack.
    pub recurses: bool,
    pub resource: Option<ResourceUse>,
    pub has_side_effects: bool,
    pub max_keys: Option<usize>,
    pub reads: Vec<PathBuf>,
    pub writes: Option<PathBuf>,
    /// For a source, the operator whose stored tuples it reads.
    pub follows: Option<String>,
    pub context: Context,
    pub taps: Arc<Taps>,
    pub failed: Arc<AtomicBool>,
    /// A checkpoint has been committed, and the node has yet to hear.
    pub committed: Arc<AtomicBool>,
}

pub(crate) enum Work {
    Operator(Box<Runner>, Output),
    Source(Box<SourceDriver>),
    /// With the tuples that a merge has released to it.
    Sink(SinkDriver, Batch, BatchPool),
}

/// A node without its merge.
pub(crate) struct Core {
    pub info: NodeInfo,
    pub work: Work,
    pub outlets: Outlets,
    pub repeats: RepeatFilter,
}

pub(crate) struct Node {
    pub core: Core,
    /// There is one if it may be slow, has several inputs, or had until a change and still holds their tuples.
    pub merge: Option<Merge>,
    /// There is one if it [may be slow](super::slow).
    pub pace: Option<Pace>,
    /// Its position in the whole network.
    pub index: usize,
    /// It works tuple by tuple; see [`turns`].
    pub takes_turns: bool,
    /// Its merge has been given something, and waits for the end of a [fan-out](super::fan_out).
    pub is_postponed: bool,
}

impl Node {
    pub fn new(planned: Planned, shared: &Shared, services: &Services) -> Self {
        let Planned {
            name,
            plan,
            inputs,
            input_schemas,
            fingerprint,
            outside,
            version,
            max_keys,
            lookup_table,
            takes_turns,
            timeline,
            live_inputs,
        } = planned;
        let (reporter, tuning) = (Reporter::new(&name, shared.report.clone()), &shared.options.tuning);
        let mut schemas = plan.outputs.clone();
        let properties = plan.properties;
        let repeats = RepeatFilter::new(inputs.len(), &properties);
        let pace = (properties.may_be_slow && !takes_turns).then(Pace::default);
        let mut writes = properties.stores.or(properties.replaces);
        let work = match plan.body {
            Body::Operator(task) => {
                schemas.extend(properties.prints.then(print_schema));
                let keys = input_schemas.iter().cloned().zip(plan.keys).collect();
                Work::Operator(
                    Runner::new(task, properties.late_policy, keys).into(),
                    Output::new(schemas.clone(), timeline, tuning.batch_bytes, reporter.clone()),
                )
            }
            Body::Source(source, admission) => {
                schemas.extend([status_schema(), rejects_schema()]);
                Work::Source(Box::new(SourceDriver::new(
                    source,
                    Intake::new(admission, lookup_table, tuning, reporter.clone()),
                )))
            }
            Body::Sink(sink) => {
                writes = sink.file();
                Work::Sink(SinkDriver::new(sink, tuning.queue_capacity), Batch::default(), BatchPool::default())
            }
        };
        let outlets = Outlets::new(&schemas, plan.outputs.len(), reporter.clone());
        let merge = (inputs.len() > 1 || pace.is_some()).then(|| {
            Merge::new(inputs.iter().map(|_| Lane::new(tuning.merge_bytes)).collect(), &properties.sides, &live_inputs)
        });
        let info = NodeInfo {
            name,
            adapts: properties.adapts,
            fingerprint,
            outside,
            version,
            inputs,
            input_schemas,
            outputs: plan.outputs,
            sides: properties.sides,
            live_inputs,
            command_age: properties.command_age,
            own_thread: properties.own_thread,
            recurses: properties.own_thread || takes_turns || properties.resource.is_some(),
            resource: properties.resource,
            has_side_effects: properties.has_side_effects,
            max_keys,
            reads: Vec::new(),
            writes,
            prints: properties.prints,
            follows: properties.follows,
            context: Context {
                reporter,
                waker: Waker::default(),
                clock: shared.clock.clone(),
                timeline,
                services: services.clone(),
                leaving: shared.leaving.clone(),
                stopping: shared.stopping.clone(),
                changes: shared.changes.clone(),
                disk: shared.options.disk.clone(),
                state: shared.options.state.clone(),
                health: shared.health.clone(),
                sync: shared.options.sync,
                backlog_bytes: shared.options.backlog_bytes,
                is_restart_edited: shared.is_restart_edited.load(SeqCst),
            },
            taps: outlets.taps.clone(),
            failed: Arc::default(),
            committed: Arc::default(),
        };
        Self { core: Core { info, work, outlets, repeats }, merge, pace, index: 0, takes_turns, is_postponed: false }
    }

    pub fn info(&self) -> &NodeInfo {
        &self.core.info
    }

    pub fn source(&self) -> Option<&SourceDriver> {
        if let Work::Source(source) = &self.core.work { Some(source) } else { None }
    }

    pub fn is_sink(&self) -> bool {
        matches!(self.core.work, Work::Sink(..))
    }

    pub fn is_closed(&self) -> bool {
        self.core.outlets.progress.closed
    }

    /// Whether it can wait for a clock.
    pub fn waits_on_time(&self) -> bool {
        self.merge.is_some()
            || self.info().follows.is_some()
            || matches!(&self.core.work, Work::Operator(runner, _) if runner.task.timing() != Timing::Ignores)
    }

    /// The stamp that its inputs' clocks must reach for it to have something to do.
    pub fn awaited(&mut self) -> Option<i64> {
        let own = match &mut self.core.work {
            Work::Operator(runner, out) => {
                let tie = runner.awaited_tie(out).map(Clock::after);
                runner.next_timer(out).into_iter().chain(tie).min().map(Clock::next_stamp)
            }
            Work::Source(driver) => driver.source.awaited(),
            Work::Sink(..) => None,
        };
        [own, self.merge.as_ref().and_then(Merge::awaited)].into_iter().flatten().min()
    }

    pub fn open(&mut self) -> Result<()> {
        let Core { info, work, .. } = &mut self.core;
        guarded(|| match work {
            Work::Operator(runner, _) => runner.task.open(&info.context),
            Work::Source(driver) => {
                driver.open(&info.context, &info.outputs).map(|()| info.reads = driver.source.files())
            }
            Work::Sink(driver, ..) => driver.sink().map_or(Ok(()), |sink| sink.open(&info.context)),
        })
        .map_err(|error| error.of_operator(&info.name))
    }

    /// Its stream has ended, but a change has given it an input that has not.
    pub fn reopen(&mut self) {
        let progress = &mut self.core.outlets.progress;
        (progress.end, progress.closed) = (None, false);
        if let Work::Operator(_, out) = &mut self.core.work {
            out.final_clock = None;
        }
    }

    /// Gives a message to the first of these nodes, which passes its results on to the others.
    pub fn deliver(nodes: &mut [Node], input: usize, message: &Message, stage: &StageContext) {
        if nodes.first().is_some_and(|node| node.pace.is_some()) {
            match message {
                Message::Data(batch) => Self::defer_batch(nodes, input, batch, stage),
                Message::Signal(signal) => Self::defer_signal(nodes, input, *signal, stage),
                Message::Barrier => {}
            }
            if stage.is_replay {
                Self::catch_up(nodes, stage);
            }
            return;
        }
        let Some((node, below)) = nodes.split_first_mut() else { return };
        let down = &mut Downstream { nodes: below, stage };
        let Some(merge) = &mut node.merge else {
            return node.core.attempt(down, |core, down| {
                match message {
                    Message::Data(batch) => core.batch(batch, down)?,
                    Message::Signal(signal) => core.signal(*signal, down)?,
                    Message::Barrier => {}
                }
                core.settle(down)
            });
        };
        node.core.attempt(down, |core, _| {
            match message {
                Message::Data(batch) if merge.push(input, batch.clone())? => {
                    core.info.context.reporter.count("spilled", batch.len() as u64)
                }
                Message::Signal(signal) => merge.signal(input, *signal),
                _ => {}
            }
            Ok(())
        });
        node.is_postponed = merge.is_wide() && !node.takes_turns && stage.postponing.postpones();
        if !node.is_postponed {
            Self::release(nodes, stage);
        }
    }

    /// Has the first of these nodes take what its merge can release.
    pub fn release(nodes: &mut [Node], stage: &StageContext) {
        let Some((Node { core, merge: Some(merge), index, .. }, nodes)) = nodes.split_first_mut() else { return };
        core.attempt(&mut Downstream { nodes, stage }, |core, down| {
            core.take_released(down, |take| merge.release(take))?;
            core.info.context.reporter.gauges().merging.store(merge.waiting() as u64, Relaxed);
            stage.flow_control.note_lanes(*index, merge.lanes.iter().map(Lane::is_crowded));
            core.settle(down)
        });
        if core.info.failed.load(Relaxed) {
            stage.flow_control.note_lanes(*index, std::iter::repeat(false));
        }
    }

    /// Offers a whole batch to the first of these nodes. Gives whether it has taken it.
    pub fn offer(nodes: &mut [Node], columns: &Columns<'_>, stage: &StageContext) -> bool {
        let Some((node, nodes)) = nodes.split_first_mut() else { return false };
        let mut is_taken = false;
        node.core.attempt(&mut Downstream { nodes, stage }, |core, down| {
            let Work::Operator(runner, out) = &mut core.work else { return Ok(()) };
            is_taken = runner.is_direct() && runner.task.batch(columns, out)?;
            if !is_taken {
                send_all(out, &mut core.outlets, down);
                return Ok(());
            }
            core.info.context.reporter.gauges().received.fetch_add(columns.tuples().len() as u64, Relaxed);
            core.settle(down)
        });
        is_taken
    }
}

impl Core {
    /// Does some of its work, unless it has failed. If the work fails or panics, the node has failed.
    #[inline]
    pub fn attempt(
        &mut self,
        down: &mut Downstream<'_>,
        work: impl FnOnce(&mut Self, &mut Downstream<'_>) -> Result<()>,
    ) {
        if self.info.failed.load(Relaxed) {
            return;
        }
        let outcome = guarded(|| work(self, down).inspect_err(|_| self.flush(down)));
        if let Err(error) = outcome {
            self.info.context.reporter.note_failure(&error);
            self.info.failed.store(true, SeqCst);
            if down.stage.shared.fail(&self.info.name, error) {
                self.outlets.end_here(down);
            }
        }
    }

    /// Takes what a merge releases.
    pub fn take_released(
        &mut self,
        down: &mut Downstream<'_>,
        release: impl FnOnce(&mut dyn FnMut(Item<'_>)) -> Result<()>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        release(&mut |item| {
            if outcome.is_ok() {
                outcome = match item {
                    Item::Tuples(input, segment) => self.segment(input, segment, down),
                    Item::Signal(signal) => self.signal(signal, down),
                };
            }
        })?;
        outcome
    }

    fn batch(&mut self, batch: &Arc<Batch>, down: &mut Downstream<'_>) -> Result<()> {
        match &mut self.work {
            Work::Sink(..) if self.info.command_age.is_some() && batch.has_late() => {}
            Work::Sink(..) if batch.freshness().any(|freshness| matches!(freshness, Freshness::Repeat { .. })) => {}
            Work::Sink(driver, ..) => return write(driver, batch, &self.info, down.stage),
            Work::Operator(_, out) if self.info.own_thread => {
                let before = self.info.context.reporter.gauges().queued.load(Relaxed) as usize;
                out.backlog = before + self.outlets.queues().map(|queue| queue.backlog()).sum::<usize>();
            }
            _ => {}
        }
        if self.info.outputs.is_empty() && matches!(self.work, Work::Operator(..)) {
            self.info.taps.show(0, batch, &self.info.input_schemas[0]);
        }
        batch.warm();
        let mut cursor = Cursor::default();
        while let Some(segment) = batch.segment(cursor) {
            cursor.pass(&segment);
            self.segment(0, segment, down)?;
        }
        Ok(())
    }

    pub(super) fn segment(&mut self, input: usize, segment: Segment<'_>, down: &mut Downstream<'_>) -> Result<()> {
        let admitted;
        let mut segment = segment;
        if let Segment::Late(tuple, late) = segment {
            self.advance(Clock::before(late.clock), down)?;
            if matches!(late.freshness, Freshness::Repeat { .. }) {
                let Some(mark) = self.repeats.admit(input, late) else { return Ok(()) };
                admitted = mark;
                segment = Segment::Late(tuple, &admitted);
            }
        }
        let (schema, received) = (&self.info.input_schemas[input], &self.info.context.reporter.gauges().received);
        match (&mut self.work, segment) {
            (Work::Operator(runner, out), Segment::Run(mut tuples)) => {
                while !tuples.bytes().is_empty() {
                    // Only this thread writes the count, so it needs no locked instruction.
                    received.store(received.load(Relaxed) + runner.run(input, schema, &mut tuples, out)?, Relaxed);
                    if out.full {
                        if self.info.name == turns::GATE {
                            turns::lead_clock(out.clock, &mut self.outlets, down);
                        }
                        send_all(out, &mut self.outlets, down);
                    }
                }
            }
            (Work::Operator(runner, out), Segment::Late(tuple, late)) => {
                received.fetch_add(1, Relaxed);
                runner.take(input, schema, tuple, late.clone(), out)?;
                if out.full {
                    if self.info.name == turns::GATE {
                        turns::lead_clock(out.clock, &mut self.outlets, down);
                    }
                    send_all(out, &mut self.outlets, down);
                }
            }
            (Work::Sink(driver, pending, pool), segment) => {
                match segment {
                    Segment::Run(tuples) => tuples.for_each(|tuple| pending.push(tuple)),
                    Segment::Late(tuple, late) => {
                        let admits = |age| commands::admits(tuple, late, age, schema, &self.info.context.reporter);
                        if self.info.command_age.map_or(Ok(true), admits)? {
                            pending.mark_next(late.clone());
                            pending.push(tuple);
                        }
                    }
                }
                if pending.bytes().len() >= down.stage.shared.options.tuning.batch_bytes {
                    write(driver, &pool.share(pending), &self.info, down.stage)?;
                }
            }
            (Work::Source(_), _) => {}
        }
        Ok(())
    }

    pub(super) fn signal(&mut self, signal: Signal, down: &mut Downstream<'_>) -> Result<()> {
        match signal {
            _ if self.outlets.progress.closed => return Ok(()),
            Signal::Clock(clock) if self.outlets.progress.clock > Clock::START => return self.advance(clock, down),
            // The first clock is passed on by itself, since it is the start of the stream.
            Signal::Clock(clock) => return self.advance(clock, down).and_then(|()| self.settle(down)),
            Signal::Quiet(_) => self.settle(down)?,
            Signal::End(last) => {
                self.advance(Clock::before(last), down)?;
                if let Work::Operator(runner, out) = &mut self.work
                    && runner.awaited_tie(out) == Some(last)
                {
                    self.advance(Clock::after(last), down)?;
                }
                self.settle(down)?;
                if let Work::Operator(runner, out) = &mut self.work {
                    out.final_clock = Some(last);
                    // The end is then passed on when the operator settles.
                    if runner.task.holds_back().is_some_and(|place| place < last) {
                        return Ok(());
                    }
                }
            }
            Signal::Close => {
                // Only now has it been given all the windows that were cut short above it.
                if let Work::Operator(runner, out) = &mut self.work
                    && let Some(last) = out.final_clock.filter(|last| *last > time::MIN)
                    && down.stage.shared.stopping.load(SeqCst)
                {
                    runner.interrupt(last, out)?;
                    send_all(out, &mut self.outlets, down);
                }
                self.advance(Clock::NEVER, down)?;
                if let Work::Operator(runner, out) = &mut self.work
                    && runner.task.holds_back().zip(out.final_clock).is_some_and(|(place, last)| place < last)
                {
                    runner.task.let_go(out);
                }
                if self.outlets.progress.end.is_none() && matches!(self.work, Work::Operator(..)) {
                    self.settle(down)?;
                }
                if let Work::Operator(runner, out) = &mut self.work {
                    runner.task.finish(out)?;
                }
                self.settle(down)?;
                if let Work::Sink(driver, ..) = &mut self.work {
                    driver.sink().into_iter().for_each(|sink| sink.input_ended());
                    let shared = &down.stage.shared;
                    // A stop ends the input early, unless the state is kept.
                    if !shared.stopping.load(SeqCst) || shared.suspends.load(SeqCst) {
                        crate::change::outputs::note_complete(&self.info, true);
                        shared.notify();
                    }
                }
            }
        }
        self.outlets.signal(signal, down);
        Ok(())
    }

    fn advance(&mut self, to: Clock, down: &mut Downstream<'_>) -> Result<()> {
        if let Work::Operator(runner, out) = &mut self.work {
            while !runner.advance(to, out)? {
                send_all(out, &mut self.outlets, down);
            }
        }
        Ok(())
    }

    fn flush(&mut self, down: &mut Downstream<'_>) {
        if let Work::Operator(_, out) = &mut self.work {
            send_all(out, &mut self.outlets, down);
        }
    }

    /// Fires what is due, and sends on all results and then the clock.
    pub fn settle(&mut self, down: &mut Downstream<'_>) -> Result<()> {
        match &mut self.work {
            Work::Operator(runner, out) => {
                while !runner.advance(out.clock, out)? {
                    send_all(out, &mut self.outlets, down);
                }
                runner.task.settled(out);
                runner.task.report(out);
                if runner.task.keys() > 0 && down.stage.shared.memory.is_short() {
                    down.stage.shared.request_room();
                }
                send_all(out, &mut self.outlets, down);
                if self.info.name == turns::GATE {
                    turns::lead_clock(out.clock, &mut self.outlets, down);
                }
                // The first clock is the start of the stream, before which there is nothing to emit.
                let tie = runner.awaited_tie(out).filter(|_| self.outlets.progress.clock > Clock::START);
                let clock = tie.map_or(out.clock, |stamp| Clock::before(stamp - 1));
                let held = runner.task.holds_back();
                if let Some(last) = out.final_clock.filter(|last| held.is_none_or(|place| place >= *last)) {
                    self.outlets.signal(Signal::End(last), down);
                }
                self.outlets.signal(Signal::Clock(held.map_or(clock, |place| clock.min(Clock::before(place)))), down);
            }
            Work::Sink(driver, pending, pool) if !pending.is_empty() => {
                write(driver, &pool.share(pending), &self.info, down.stage)?
            }
            _ => {}
        }
        Ok(())
    }
}

fn send_all(out: &mut Output, outlets: &mut Outlets, down: &mut Downstream<'_>) {
    out.full = false;
    out.batches.iter_mut().enumerate().for_each(|(output, batch)| outlets.send(output, batch, down));
}

fn write(driver: &mut SinkDriver, batch: &Arc<Batch>, info: &NodeInfo, stage: &StageContext) -> Result<()> {
    info.context.reporter.gauges().received.fetch_add(batch.len() as u64, Relaxed);
    info.taps.show(0, batch, &info.input_schemas[0]);
    driver.write(batch, info, stage)
}
