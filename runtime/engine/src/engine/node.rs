//! One operator, source or sink at work, with its merge and its outputs.

use super::merge::{Item, Lane, Merge};
use super::outlet::{Downstream, Outlets, Spares, Taps};
use super::queue::{Message, Signal};
use super::shared::{Shared, guarded};
use super::sink::SinkDriver;
use super::source::SourceDriver;
use super::stage::Site;
use super::{Intake, Task, turns};
use crate::check::Planned;
use crate::plan::{Body, print_schema, status_schema};
use crate::semantics::StoreUse;
use crate::state::Version;
use crate::tuple::{Batch, Cursor, Segment};
use crate::{Clock, Context, Input, Output, Reporter, Result, Schema, Services, Timing, Waker};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};

/// What the manager knows of a node, also while a stage has it.
#[derive(Clone)]
pub(super) struct Card {
    pub name: String,
    pub fingerprint: String,
    /// Its kind, if it takes that kind's state whatever the fingerprint.
    pub adapts: Option<String>,
    pub outside: u32,
    pub version: Version,
    pub inputs: Vec<Input>,
    pub input_schemas: Vec<Schema>,
    /// The outputs that users see.
    pub outputs: Vec<Schema>,
    pub sides: Vec<usize>,
    pub own_thread: bool,
    /// It runs queries or foreign code, which may need a deep stack.
    pub recurses: bool,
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

pub(super) enum Work {
    Operator(Box<dyn Task>, Output),
    Source(Box<SourceDriver>),
    /// With the tuples that a merge has released to it.
    Sink(SinkDriver, Batch, Spares),
}

/// A node without its merge.
pub(super) struct Core {
    pub card: Card,
    pub work: Work,
    pub outlets: Outlets,
}

pub(super) struct Node {
    pub core: Core,
    /// There is one if it has several inputs, or had until a change and still holds their tuples.
    pub merge: Option<Merge>,
    /// Its position in the whole network.
    pub index: usize,
    /// It works tuple by tuple; see [`turns`].
    pub takes_turns: bool,
}

impl Node {
    pub fn new(planned: Planned, shared: &Shared, services: &Services) -> Self {
        let Planned { name, plan, inputs, input_schemas, fingerprint, outside, version, max_keys, lookup_table } =
            planned;
        let (reporter, tuning) = (Reporter::new(&name, shared.report.clone()), &shared.options.tuning);
        let mut schemas = plan.outputs.clone();
        let mut writes = plan.archive;
        let work = match plan.body {
            Body::Operator(task) => {
                schemas.extend(plan.prints.then(print_schema));
                Work::Operator(task, Output::new(schemas.clone(), tuning.batch_bytes, reporter.clone()))
            }
            Body::Source(source, admission) => {
                schemas.push(status_schema());
                Work::Source(Box::new(SourceDriver::new(
                    source,
                    Intake::new(admission, lookup_table, tuning, reporter.clone()),
                )))
            }
            Body::Sink(sink) => {
                writes = sink.file();
                Work::Sink(SinkDriver::new(sink, tuning.queue_capacity), Batch::default(), Spares::default())
            }
        };
        let outlets = Outlets::new(&schemas, plan.outputs.len(), reporter.clone());
        let merge = (inputs.len() > 1)
            .then(|| Merge::new(inputs.iter().map(|_| Lane::new(tuning.merge_bytes)).collect(), &plan.sides));
        let card = Card {
            name,
            adapts: fingerprint.split(' ').next().filter(|_| plan.adapts).map(String::from),
            fingerprint,
            outside,
            version,
            inputs,
            input_schemas,
            outputs: plan.outputs,
            sides: plan.sides,
            own_thread: plan.own_thread,
            recurses: plan.own_thread || plan.takes_turns || plan.store != StoreUse::None,
            max_keys,
            reads: Vec::new(),
            writes,
            follows: plan.follows,
            context: Context {
                reporter,
                waker: Waker::default(),
                clock: shared.clock.clone(),
                services: services.clone(),
                leaving: shared.leaving.clone(),
                disk: shared.options.disk.clone(),
                state: shared.options.state.clone(),
                health: shared.health.clone(),
                sync: shared.options.sync,
                backlog_bytes: shared.options.backlog_bytes,
            },
            taps: outlets.taps.clone(),
            failed: Arc::default(),
            committed: Arc::default(),
        };
        Self { core: Core { card, work, outlets }, merge, index: 0, takes_turns: plan.takes_turns }
    }

    pub fn card(&self) -> &Card {
        &self.core.card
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
        self.merge.is_some() || matches!(&self.core.work, Work::Operator(task, _) if task.timing() != Timing::Ignores)
    }

    /// The stamp that its inputs' clocks must reach for it to have something to do.
    pub fn awaited(&mut self) -> Option<i64> {
        let timer = if let Work::Operator(task, _) = &mut self.core.work { task.next_timer() } else { None };
        [timer.map(Clock::next_stamp), self.merge.as_ref().and_then(Merge::awaited)].into_iter().flatten().min()
    }

    pub fn open(&mut self) -> Result<()> {
        let Core { card, work, .. } = &mut self.core;
        guarded(|| match work {
            Work::Operator(task, _) => task.open(&card.context),
            Work::Source(driver) => {
                driver.open(&card.context, &card.outputs).map(|()| card.reads = driver.source.files())
            }
            Work::Sink(driver, ..) => driver.sink().map_or(Ok(()), |sink| sink.open(&card.context)),
        })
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
    pub fn deliver(nodes: &mut [Node], input: usize, message: &Message, site: &Site) {
        let Some((Node { core, merge, index, .. }, nodes)) = nodes.split_first_mut() else { return };
        core.attempt(&mut Downstream { nodes, site }, |core, down| {
            match (merge, message) {
                (_, Message::Barrier) => {}
                (None, Message::Data(batch)) => core.batch(batch, down)?,
                (None, Message::Signal(signal)) => core.signal(*signal, down)?,
                (Some(merge), message) => {
                    match message {
                        Message::Data(batch) if merge.push(input, batch.clone())? => {
                            core.card.context.reporter.count("spilled", batch.len() as u64)
                        }
                        Message::Signal(signal) => merge.signal(input, *signal),
                        _ => {}
                    }
                    core.take_released(down, |take| merge.release(take))?;
                    core.card.context.reporter.gauges().merging.store(merge.waiting() as u64, Relaxed);
                    site.pace.note_lanes(*index, merge.lanes.iter().map(Lane::is_crowded));
                }
            }
            core.settle(down)
        });
        if core.card.failed.load(Relaxed) {
            site.pace.note_lanes(*index, std::iter::repeat(false));
        }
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
        if self.card.failed.load(Relaxed) {
            return;
        }
        let outcome = guarded(|| work(self, down).inspect_err(|_| self.flush(down)));
        if let Err(error) = outcome {
            self.card.context.reporter.note_failure(&error);
            self.card.failed.store(true, SeqCst);
            if down.site.shared.fail(&self.card.name, error) {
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
            Work::Sink(driver, ..) => return write(driver, batch, &self.card, down.site),
            Work::Operator(_, out) if self.card.own_thread => {
                let before = self.card.context.reporter.gauges().queued.load(Relaxed) as usize;
                out.backlog = before + self.outlets.queues().map(|queue| queue.backlog()).sum::<usize>();
            }
            _ => {}
        }
        if self.card.outputs.is_empty() {
            self.card.taps.show(0, batch, &self.card.input_schemas[0]);
        }
        let mut cursor = Cursor::default();
        while let Some(segment) = batch.segment(cursor) {
            cursor.pass(&segment);
            self.segment(0, segment, down)?;
        }
        Ok(())
    }

    fn segment(&mut self, input: usize, segment: Segment<'_>, down: &mut Downstream<'_>) -> Result<()> {
        if let Segment::Late(_, late) = &segment {
            self.advance(Clock::before(late.clock), down)?;
        }
        let (schema, received) = (&self.card.input_schemas[input], &self.card.context.reporter.gauges().received);
        match (&mut self.work, segment) {
            (Work::Operator(task, out), Segment::Run(mut tuples)) => {
                while !tuples.bytes().is_empty() {
                    // Only this thread writes the count, so it needs no locked instruction.
                    received.store(received.load(Relaxed) + task.run(input, schema, &mut tuples, out)?, Relaxed);
                    if out.full {
                        if self.card.name == turns::GATE {
                            turns::lead_clock(out.clock, &mut self.outlets, down);
                        }
                        send_all(out, &mut self.outlets, down);
                    }
                }
            }
            (Work::Operator(task, out), Segment::Late(tuple, late)) => {
                received.fetch_add(1, Relaxed);
                task.late(input, schema, tuple, late.clone(), out)?;
                if out.full {
                    if self.card.name == turns::GATE {
                        turns::lead_clock(out.clock, &mut self.outlets, down);
                    }
                    send_all(out, &mut self.outlets, down);
                }
            }
            (Work::Sink(driver, pending, spares), segment) => {
                match segment {
                    Segment::Run(tuples) => tuples.for_each(|tuple| pending.push(tuple)),
                    Segment::Late(tuple, late) => {
                        pending.mark_next(late.clone());
                        pending.push(tuple);
                    }
                }
                if pending.bytes().len() >= down.site.shared.options.tuning.batch_bytes {
                    write(driver, &spares.share(pending), &self.card, down.site)?;
                }
            }
            (Work::Source(_), _) => {}
        }
        Ok(())
    }

    fn signal(&mut self, signal: Signal, down: &mut Downstream<'_>) -> Result<()> {
        match signal {
            _ if self.outlets.progress.closed => return Ok(()),
            Signal::Clock(clock) if self.outlets.progress.clock > Clock::START => return self.advance(clock, down),
            // The first clock is passed on by itself, since it is the start of the stream.
            Signal::Clock(clock) => return self.advance(clock, down).and_then(|()| self.settle(down)),
            Signal::End(last) => {
                self.advance(Clock::before(last), down)?;
                self.settle(down)?;
                if let Work::Operator(_, out) = &mut self.work {
                    out.final_clock = Some(last);
                }
            }
            Signal::Close => {
                self.advance(Clock::NEVER, down)?;
                if let Work::Operator(task, out) = &mut self.work {
                    task.finish(out)?;
                }
                self.settle(down)?;
                if let Work::Sink(driver, ..) = &mut self.work {
                    driver.sink().into_iter().for_each(|sink| sink.input_ended());
                }
            }
        }
        self.outlets.signal(signal, down);
        Ok(())
    }

    fn advance(&mut self, to: Clock, down: &mut Downstream<'_>) -> Result<()> {
        if let Work::Operator(task, out) = &mut self.work {
            while !task.advance(to, out)? {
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
            Work::Operator(task, out) => {
                while !task.advance(out.clock, out)? {
                    send_all(out, &mut self.outlets, down);
                }
                task.settled(out);
                task.report(out);
                send_all(out, &mut self.outlets, down);
                if self.card.name == turns::GATE {
                    turns::lead_clock(out.clock, &mut self.outlets, down);
                }
                self.outlets.signal(Signal::Clock(out.clock), down);
            }
            Work::Sink(driver, pending, spares) if !pending.is_empty() => {
                write(driver, &spares.share(pending), &self.card, down.site)?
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

fn write(driver: &mut SinkDriver, batch: &Arc<Batch>, card: &Card, site: &Site) -> Result<()> {
    card.context.reporter.gauges().received.fetch_add(batch.len() as u64, Relaxed);
    card.taps.show(0, batch, &card.input_schemas[0]);
    driver.write(batch, &card.context, &card.failed, &site.shared)
}
