//! Drives a [`Source`].

use crate::Intake;
use crate::Position;
use crate::clock::intake::Order;
use crate::clock::live::LiveState;
use crate::clock::order_check::{Lookahead, OrderCheck};
use crate::durability::journal::{Entry, Journal, JournalSlot, source_key};
use crate::durability::poll_log::PollLog;
use crate::flow::node::NodeInfo;
use crate::flow::outlet::{Downstream, Outlets};
use crate::flow::queue::Signal;
use crate::{ArrivalClock, Clock, Context, Error, Poll, Result, Schema, Source, SourceOutput, time};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// An idle live source writes to the journal at this interval, in milliseconds, so that after a crash it is known until when
/// it was listening.
const HEARTBEAT: i64 = 60_000;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Reading,
    /// Told to stop, and handing over what it had received.
    Stopping,
    /// Its input has ended, and the intake is delivering what it held.
    Draining,
    /// Stopped, with its stream left open and what the intake holds left for a checkpoint.
    Suspended,
}

/// How far a source is in finding out whether it must sort.
enum OrderState {
    Unchecked,
    ToLookAhead,
    LookingAhead(Box<Lookahead>),
    ToSort,
    /// The rest of its input is in order, or is being sorted.
    Settled,
}

/// A source in a checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedSource {
    pub position: Vec<u8>,
    order: Order,
    /// The size of an input that is sorted.
    sorted_bytes: Option<u64>,
}

/// Whether a source has sent on tuples that the journal lacks.
#[derive(Clone, Copy, PartialEq)]
enum Gap {
    None,
    Open,
    /// A checkpoint that holds them has been cut, and is not yet committed.
    Cut,
}

/// A source's tie to the journal.
pub(crate) struct Journalled {
    journal: Arc<Mutex<Journal>>,
    pub key: u32,
    schema: Schema,
    /// Where the checkpoint that it was restored from was cut.
    pub from: Option<Position>,
    /// Its own position in the last record replayed, until it has been told.
    replayed: Vec<u8>,
    /// The elapsed time of its last record.
    written: i64,
}

pub(crate) struct SourceDriver {
    pub source: Box<dyn Source>,
    pub intake: Intake,
    pub journalled: Option<Journalled>,
    /// The first stamp beyond its clock that an operator waits for.
    pub awaited: Option<i64>,
    phase: Phase,
    gap: Gap,
    /// Where it started, for a sort, which can only be done again from there.
    start: Vec<u8>,
    order_state: OrderState,
    /// If it sorts, that is because of what it found, and only for the part of its input that it had not yet read.
    sorts_on_demand: bool,
}

impl SourceDriver {
    pub fn new(source: Box<dyn Source>, intake: Intake) -> Self {
        Self {
            source,
            intake,
            journalled: None,
            awaited: None,
            phase: Phase::Reading,
            gap: Gap::None,
            start: Vec::new(),
            order_state: OrderState::Unchecked,
            sorts_on_demand: false,
        }
    }

    pub fn open(&mut self, context: &Context, outputs: &[Schema]) -> Result<()> {
        self.source.open(context)?;
        if self.source.needs_sorting() {
            self.intake.sort();
        }
        if self.intake.sorts() {
            self.start = self.source.position()?;
        }
        self.sorts_on_demand = !self.intake.sorts() && self.source.duplicate().is_some();
        let is_wanted = context.state.is_some()
            && !self.intake.sorts()
            && (self.intake.admission.live || self.source.is_fleeting());
        if let Some(schema) = outputs.first().filter(|_| is_wanted) {
            let (journal, key) =
                (context.services.get::<JournalSlot>().open(context)?, source_key(context.reporter.name(), schema));
            self.journalled = Some(Journalled {
                journal,
                key,
                schema: schema.clone(),
                from: None,
                replayed: Vec::new(),
                written: context.clock.elapsed(),
            });
        }
        Ok(())
    }

    /// Says what the network now needs of its order. Called after each change.
    pub fn check_order(&mut self, check: OrderCheck) {
        self.intake.expects_order = false;
        match (check, &self.order_state) {
            (_, OrderState::Settled) | (OrderCheck::Ahead, OrderState::LookingAhead(_)) => {}
            (OrderCheck::None, _) => self.order_state = OrderState::Unchecked,
            (OrderCheck::WhileReading, _) => self.intake.expects_order = true,
            (OrderCheck::Ahead, _) => self.order_state = OrderState::ToLookAhead,
            (OrderCheck::Sort, _) => self.order_state = OrderState::ToSort,
        }
    }

    /// Takes one step towards knowing whether to sort. Gives false if there was none to take.
    fn settle_order(&mut self, context: &Context) -> Result<bool> {
        self.order_state = match &mut self.order_state {
            OrderState::Unchecked | OrderState::Settled => return Ok(false),
            OrderState::ToLookAhead => match Lookahead::of(&mut *self.source, self.intake.admission, context)? {
                Some(lookahead) => OrderState::LookingAhead(lookahead.into()),
                None => OrderState::Settled,
            },
            OrderState::LookingAhead(lookahead) => match lookahead.poll(context.clock.now()) {
                None => return Ok(true),
                Some(true) => OrderState::Settled,
                Some(false) => OrderState::ToSort,
            },
            OrderState::ToSort => {
                self.start = self.source.position()?;
                self.source.stop_merging();
                self.intake.sort();
                OrderState::Settled
            }
        };
        Ok(true)
    }

    /// Polls once and sends on what came. Gives whether there may be more at once.
    pub fn turn(&mut self, context: &Context, outlets: &mut Outlets, down: &mut Downstream<'_>) -> Result<bool> {
        let shared = &down.stage.shared;
        if self.intake.is_unordered || (self.intake.ticks() && shared.freeze.has_seen_one(&shared.clock)) {
            return Ok(false);
        }
        let may_stop = !down.stage.is_lent && shared.stopping.load(SeqCst);
        if may_stop && (shared.suspends.load(SeqCst) || !self.source.ends_with_network()) {
            self.stop();
            if shared.suspends.load(SeqCst) && self.phase != Phase::Stopping {
                self.phase = Phase::Suspended;
                return Ok(false);
            }
        }
        if self.phase == Phase::Reading && self.settle_order(context)? {
            return Ok(true);
        }
        let poll = self.poll(context, outlets, down)?;
        if self.intake.is_unordered {
            down.stage.shared.request_start_over(context.reporter.name());
            return Ok(false);
        }
        if poll == Poll::Done {
            if self.sorts_on_demand {
                self.intake.end_sort();
            }
            let Intake { admission, order, lookup_table, .. } = &self.intake;
            let arrived = (admission.live).then(|| self.intake.now());
            let last = [arrived, down.stage.shared.options.until].into_iter().flatten().fold(order.clock, i64::max);
            outlets.signal(Signal::End(if *lookup_table { time::MIN } else { last }), down);
            outlets.signal(Signal::Close, down);
        }
        if poll == Poll::Idle && context.timeline.can_go_quiet {
            outlets.signal(Signal::Quiet(true), down);
        }
        Ok(poll != Poll::Idle)
    }

    /// Hands over all that it has received, and sends no end: a change is taking it away.
    pub fn retire(&mut self, context: &Context, outlets: &mut Outlets, down: &mut Downstream<'_>) -> Result<()> {
        self.source.dismiss();
        self.stop();
        while !self.intake.sorts() && self.poll(context, outlets, down)? != Poll::Done {}
        Ok(())
    }

    pub fn is_suspended(&self) -> bool {
        self.phase == Phase::Suspended || self.intake.is_unordered
    }

    fn stop(&mut self) {
        if self.phase == Phase::Reading {
            self.phase = if self.source.stop() { Phase::Stopping } else { Phase::Draining };
        }
    }

    fn poll(&mut self, context: &Context, outlets: &mut Outlets, down: &mut Downstream<'_>) -> Result<Poll> {
        self.pass_replayed()?;
        self.intake.rejected.is_wanted = outlets.all[SourceOutput::Rejects as usize].is_read();
        let (before, phase) = (self.intake.order.clock, self.phase);
        let elapsed = if self.journalled.is_some() { context.clock.elapsed() } else { 0 };
        let now = context.clock.now();
        if let Some(journalled) = &self.journalled {
            self.intake.log.get_or_insert_with(|| PollLog::new(journalled.schema.clone())).begin(now);
        }
        self.intake.delivery.clock_is_unset = context.clock.unset_for().is_some();
        self.intake.begin_poll(now);
        if self.journalled.is_some() {
            self.intake.note_poll_start();
        }
        let result = match self.phase {
            Phase::Draining | Phase::Suspended => {
                self.intake.drain().map(|done| if done { Poll::Done } else { Poll::More })
            }
            phase => self.source.poll(&mut self.intake).map(|poll| {
                self.intake.end_poll();
                self.intake.give_up_if_due();
                if poll == Poll::Done || (poll, phase) == (Poll::Idle, Phase::Stopping) {
                    self.phase = Phase::Draining;
                    return Poll::More;
                }
                poll
            }),
        };
        let recorded = if phase == Phase::Draining { Ok(()) } else { self.record(before, elapsed) };
        if self.gap == Gap::None {
            self.source.confirm();
        }
        // What was admitted before a failure still goes out.
        self.send(context, outlets, down);
        result.and_then(|poll| recorded.map(|()| poll))
    }

    /// Journals a poll, before anything that it causes can leave. If it only moved a clock that nobody waits for, the
    /// clock is put back, so that an idle source writes only its heartbeat.
    fn record(&mut self, before: i64, elapsed: i64) -> Result<()> {
        let is_heartbeat = self.next_heartbeat().is_some_and(|at| at <= elapsed);
        let (Some(Journalled { journal, key, written, .. }), Some(PollLog { bytes: log, .. })) =
            (&mut self.journalled, &self.intake.log)
        else {
            return Ok(());
        };
        let clock = self.intake.order.clock;
        let is_awaited = (before == time::MIN && clock > before) || self.awaited.is_some_and(|stamp| stamp <= clock);
        if log.is_empty() && self.intake.batch.is_empty() && !is_awaited && !is_heartbeat {
            self.intake.order.clock = before;
            return Ok(());
        }
        *written = elapsed;
        let position = &self.source.journal_position()?;
        let is_written = journal.lock().write(self.intake.now(), Entry::Poll { source: *key, clock, position, log });
        if !is_written && !log.is_empty() {
            self.miss_poll();
        }
        Ok(())
    }

    /// The journal has not taken the last poll.
    fn miss_poll(&mut self) {
        if self.source.refuse() {
            self.intake.withdraw_poll();
            self.intake.rejected.batch.clear();
        } else {
            self.gap = Gap::Open;
        }
    }

    /// The elapsed time at which it writes to the journal even if nothing has happened.
    fn next_heartbeat(&self) -> Option<i64> {
        self.journalled.as_ref().filter(|_| self.intake.admission.live).map(|journalled| journalled.written + HEARTBEAT)
    }

    /// How many milliseconds may pass until its next poll, if its clock must reach `wanted`.
    pub fn patience(&self, wanted: Option<i64>, clock: &ArrivalClock) -> Option<i64> {
        let due = self.intake.due(wanted).map(|due| due - clock.now());
        due.into_iter().chain(self.next_heartbeat().map(|at| at - clock.elapsed())).min()
    }

    /// Admits a poll from the journal.
    pub fn replay(&mut self, now: i64, clock: i64, position: &[u8], log: &[u8], info: &NodeInfo) -> Result<()> {
        let context = &info.context;
        self.intake.begin_poll(now);
        PollLog::play(log, &info.outputs[0], &mut self.intake, context.reporter.name())?;
        if self.intake.admitted > 0 {
            context.reporter.count("replayed", self.intake.admitted);
            self.intake.end_poll();
        }
        self.intake.tick(clock);
        self.journalled.iter_mut().for_each(|journalled| position.clone_into(&mut journalled.replayed));
        self.source.replayed(position)
    }

    /// Moves a source that has a position of its own past what was replayed.
    fn pass_replayed(&mut self) -> Result<()> {
        match self.journalled.as_mut().filter(|journalled| !journalled.replayed.is_empty()) {
            Some(journalled) => self.source.seek(&std::mem::take(&mut journalled.replayed)),
            None => Ok(()),
        }
    }

    pub fn repeat_current_values(&mut self, edit: u32) -> Result<()> {
        self.pass_replayed()?;
        self.source.repeat_current_values(edit);
        Ok(())
    }

    /// The checkpoint that holds its last position has been committed.
    pub fn acknowledge(&mut self) -> Result<()> {
        self.journalled.iter().for_each(|journalled| journalled.journal.lock().committed());
        if self.gap == Gap::Cut {
            self.gap = Gap::None;
            self.source.confirm();
        }
        self.source.acknowledge()
    }

    pub fn send(&mut self, context: &Context, outlets: &mut Outlets, down: &mut Downstream<'_>) {
        let (intake, gauges) = (&mut self.intake, context.reporter.gauges());
        gauges.received.fetch_add(std::mem::take(&mut intake.admitted), Relaxed);
        if let Some((read, in_all)) = self.source.progress() {
            gauges.bytes_read.store(read, Relaxed);
            gauges.bytes_in_all.store(in_all, Relaxed);
        }
        if !intake.batch.is_empty() || !intake.ready.is_empty() {
            outlets.signal(Signal::Quiet(false), down);
        }
        if let Some(first) = intake.first.filter(|_| outlets.progress.clock == Clock::START) {
            outlets.signal(Signal::Clock(Clock::before(first)), down);
        }
        intake.ready.drain(..).for_each(|batch| outlets.send_shared(0, batch, down));
        outlets.send(0, &mut intake.batch, down);
        outlets.send(SourceOutput::Status as usize, &mut intake.status, down);
        if let Some(rejects) = intake.sendable_rejects() {
            outlets.send(SourceOutput::Rejects as usize, rejects, down);
        }
        outlets.signal(Signal::Clock(Clock::before(intake.order.clock)), down);
    }

    pub fn save(&mut self) -> Result<SavedSource> {
        self.pass_replayed()?;
        if self.gap == Gap::Open {
            self.gap = Gap::Cut;
        }
        let mut position = if self.intake.sorts() { self.start.clone() } else { self.source.position()? };
        position.extend(self.journalled.iter().flat_map(|journalled| journalled.journal.lock().cut().to_le_bytes()));
        // Until such a sort has delivered something, a restart can as well decide anew.
        let sorted_bytes = self.sorted_bytes().filter(|_| !self.sorts_on_demand || self.intake.order.sorted > 0);
        Ok(SavedSource { position, order: self.intake.order.clone(), sorted_bytes })
    }

    fn sorted_bytes(&self) -> Option<u64> {
        self.source.progress().filter(|_| self.intake.sorts()).map(|(_, in_all)| in_all)
    }

    /// Gives whether an input that had ended goes on.
    pub fn restore(
        &mut self,
        mut saved: SavedSource,
        live: Option<LiveState>,
        had_ended: bool,
        info: &NodeInfo,
    ) -> Result<bool> {
        if let (Some(Journalled { journal, from, .. }), Some((own, cut))) =
            (&mut self.journalled, saved.position.split_last_chunk())
        {
            journal.lock().ledger.reach(*from.insert(Position::from_le_bytes(*cut)));
            saved.position = own.into();
        }
        let resumes_sort = self.sorts_on_demand && saved.sorted_bytes.is_some();
        if resumes_sort {
            self.intake.sort();
            self.order_state = OrderState::Settled;
        }
        let is_resized = saved.sorted_bytes != self.sorted_bytes();
        if is_resized && !had_ended && saved.order.clock > time::MIN {
            return Err(Error::new("its input was half sorted when the state was saved, and has changed since"));
        }
        self.intake.restore(saved.order, live, &info.outputs[0])?;
        self.source.seek(&saved.position)?;
        if resumes_sort {
            self.source.stop_merging();
        }
        self.start = saved.position;
        let has_more = had_ended && if self.intake.sorts() { is_resized } else { self.source.has_more() };
        if has_more && self.intake.sorts() {
            let message = "its input has changed, but a sorted input is read only once";
            info.context.reporter.warn("changed", || message.into());
            return Ok(false);
        }
        Ok(has_more && !self.intake.lookup_table)
    }
}
