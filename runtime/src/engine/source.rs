//! Drives a [`Source`].

use super::Intake;
use super::intake::Order;
use super::outlet::{Downstream, Outlets};
use super::queue::Signal;
use crate::{Clock, Context, Error, Poll, Reporter, Result, Source, time};
use serde::{Deserialize, Serialize};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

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

/// A source in a checkpoint.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedSource {
    pub position: Vec<u8>,
    order: Order,
    /// The size of an input that is sorted.
    sorted_bytes: Option<u64>,
}

pub(super) struct SourceDriver {
    pub source: Box<dyn Source>,
    pub intake: Intake,
    phase: Phase,
    /// Where it started, for a sort, which can only be done again from there.
    start: Vec<u8>,
}

impl SourceDriver {
    pub fn new(source: Box<dyn Source>, intake: Intake) -> Self {
        Self { source, intake, phase: Phase::Reading, start: Vec::new() }
    }

    pub fn open(&mut self, context: &Context) -> Result<()> {
        self.source.open(context)?;
        if self.intake.sorts() {
            self.start = self.source.position()?;
        }
        Ok(())
    }

    /// Polls once and sends on what came. Gives whether there may be more at once.
    pub fn turn(&mut self, context: &Context, outlets: &mut Outlets, down: &mut Downstream<'_>) -> Result<bool> {
        let shared = &down.site.shared;
        if shared.stopping.load(SeqCst) && (shared.suspends.load(SeqCst) || !self.source.ends_with_network()) {
            self.stop();
            if shared.suspends.load(SeqCst) && self.phase != Phase::Stopping {
                self.phase = Phase::Suspended;
                return Ok(false);
            }
        }
        let poll = self.poll(context, outlets, down)?;
        if poll == Poll::Done {
            let Intake { admission, order, lookup_table, .. } = &self.intake;
            let arrived = (admission.live).then(|| self.intake.now());
            let last = [arrived, down.site.shared.options.until].into_iter().flatten().fold(order.clock, i64::max);
            outlets.signal(Signal::End(if *lookup_table { time::MIN } else { last }), down);
            outlets.signal(Signal::Close, down);
        }
        Ok(poll != Poll::Idle)
    }

    /// Hands over all that it has received, and sends no end: a change is taking it away.
    pub fn retire(&mut self, context: &Context, outlets: &mut Outlets, down: &mut Downstream<'_>) -> Result<()> {
        self.stop();
        while !self.intake.sorts() && self.poll(context, outlets, down)? != Poll::Done {}
        Ok(())
    }

    pub fn is_suspended(&self) -> bool {
        self.phase == Phase::Suspended
    }

    fn stop(&mut self) {
        if self.phase == Phase::Reading {
            self.phase = if self.source.stop() { Phase::Stopping } else { Phase::Draining };
        }
    }

    fn poll(&mut self, context: &Context, outlets: &mut Outlets, down: &mut Downstream<'_>) -> Result<Poll> {
        self.intake.begin_poll(context.clock.now());
        let result = match self.phase {
            Phase::Draining | Phase::Suspended => {
                self.intake.drain().map(|done| if done { Poll::Done } else { Poll::More })
            }
            phase => self.source.poll(&mut self.intake).map(|poll| {
                self.intake.end_poll();
                if poll == Poll::Done || (poll, phase) == (Poll::Idle, Phase::Stopping) {
                    self.phase = Phase::Draining;
                    return Poll::More;
                }
                poll
            }),
        };
        // What was admitted before a failure still goes out.
        self.send(context, outlets, down);
        result
    }

    fn send(&mut self, context: &Context, outlets: &mut Outlets, down: &mut Downstream<'_>) {
        let (intake, gauges) = (&mut self.intake, context.reporter.gauges());
        gauges.received.fetch_add(std::mem::take(&mut intake.admitted), Relaxed);
        if let Some((read, in_all)) = self.source.progress() {
            gauges.bytes_read.store(read, Relaxed);
            gauges.bytes_in_all.store(in_all, Relaxed);
        }
        if let Some(first) = intake.first.filter(|_| outlets.progress.clock == Clock::START) {
            outlets.signal(Signal::Clock(Clock::before(first)), down);
        }
        intake.ready.drain(..).for_each(|batch| outlets.send_shared(0, batch, down));
        outlets.send(0, &mut intake.batch, down);
        outlets.send(1, &mut intake.status, down);
        outlets.signal(Signal::Clock(Clock::before(intake.order.clock)), down);
    }

    pub fn save(&mut self) -> Result<SavedSource> {
        let position = if self.intake.sorts() { self.start.clone() } else { self.source.position()? };
        Ok(SavedSource { position, order: self.intake.order.clone(), sorted_bytes: self.sorted_bytes() })
    }

    fn sorted_bytes(&self) -> Option<u64> {
        self.source.progress().filter(|_| self.intake.sorts()).map(|(_, in_all)| in_all)
    }

    /// Gives whether an input that had ended goes on.
    pub fn restore(&mut self, saved: SavedSource, had_ended: bool, reporter: &Reporter) -> Result<bool> {
        let is_resized = saved.sorted_bytes != self.sorted_bytes();
        if is_resized && !had_ended && saved.order.clock > time::MIN {
            return Err(Error::new("its input was half sorted when the state was saved, and has changed since"));
        }
        self.intake.restore(saved.order);
        self.source.seek(&saved.position)?;
        self.start = saved.position;
        let has_more = had_ended && if self.intake.sorts() { is_resized } else { self.source.has_more() };
        if has_more && (self.intake.sorts() || self.intake.lookup_table) {
            let message = "its input has changed, but a sorted input or a lookup table is read only once";
            reporter.warn("changed", || message.into());
            return Ok(false);
        }
        Ok(has_more)
    }
}
