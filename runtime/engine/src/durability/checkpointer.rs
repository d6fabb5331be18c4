//! Takes checkpoints by itself: on a beat unless nothing has happened, after each change, and at the end.

use crate::durability::cut::{Cut, shown};
use crate::durability::journal::JournalSlot;
use crate::manager::Manager;
use crate::manager::shared::STOP_PATIENCE;
use crate::state::StateStore;
use crate::{Error, Result};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

/// The name of checkpoints in [`Health`](crate::Health).
const PART: &str = "checkpoints";
/// How long the manager waits for sinks before it turns to other work. After a change, tuples wait with it.
const PATIENCE: Duration = Duration::from_secs(1);
/// After that, how often it looks at them.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A sink that holds up a checkpoint for this many milliseconds is reported.
const BLOCKED_AFTER: i64 = 30_000;
/// The most milliseconds until a checkpoint that failed is tried again.
const RETRY_AFTER: i64 = 10_000;

pub(crate) struct Checkpointer {
    store: Box<dyn StateStore + Send>,
    every: i64,
    /// When the next is due, as elapsed time.
    due: i64,
    /// The network's activity at the last cut; none if another is needed whatever happens.
    activity: Option<u64>,
    /// A cut that waits for a sink, and since when.
    pending: Option<(Cut, i64)>,
}

impl Manager {
    pub(crate) fn checkpoint_to(&mut self, store: Box<dyn StateStore + Send>, every: Duration) {
        let every = i64::try_from(every.as_millis()).unwrap_or(i64::MAX);
        self.checkpointer = Some(Checkpointer { store, every, due: 0, activity: None, pending: None });
        self.shared.suspends.store(true, SeqCst);
    }

    /// How soon [`poll`](Self::poll) should be called for the sake of checkpoints.
    pub fn until_checkpoint(&self) -> Duration {
        match &self.checkpointer {
            None => Duration::MAX,
            Some(checkpointer) if checkpointer.pending.is_some() => LOOK_EVERY,
            Some(checkpointer) => {
                Duration::from_millis(checkpointer.due.saturating_sub(self.shared.clock.elapsed()).max(0) as u64)
            }
        }
    }

    /// A number that moves when a tuple or a reject does. Clocks are left out: they move again by themselves after a restart.
    fn activity(&self) -> u64 {
        let gauges = self.infos.iter().map(|info| info.context.reporter.gauges());
        let tuples: u64 = gauges.map(|gauges| gauges.received.load(Relaxed) + gauges.emitted.load(Relaxed)).sum();
        tuples + self.shared.report.total.load(Relaxed)
    }

    /// Takes a checkpoint if one is due.
    pub(crate) fn checkpoint_if_due(&mut self) {
        let Some(mut checkpointer) = self.checkpointer.take() else { return };
        let now = self.shared.clock.elapsed();
        // Until a checkpoint holds what the journal has missed, sources confirm nothing.
        if self.services.get::<JournalSlot>().get().is_some_and(|journal| journal.lock().gap.is_some()) {
            checkpointer.activity = None;
            checkpointer.due = checkpointer.due.min(now + RETRY_AFTER);
        }
        if self.shared.options.state.as_ref().is_some_and(|state| state.take_checkpoint_request()) {
            checkpointer.due = now;
        }
        self.attempt(&mut checkpointer, |manager, checkpointer| {
            manager.settle(checkpointer, Some(Duration::ZERO))?;
            if checkpointer.pending.is_some() || now < checkpointer.due {
                return Ok(());
            }
            checkpointer.due = now.saturating_add(checkpointer.every);
            if checkpointer.activity == Some(manager.activity()) {
                return Ok(());
            }
            manager.at_rest(|manager| manager.begin(checkpointer))?;
            manager.settle(checkpointer, Some(PATIENCE))
        });
        self.checkpointer = Some(checkpointer);
    }

    /// Saves a network at rest that has just changed, so that no tuple meets operators which a restart would not know.
    pub(crate) fn checkpoint_change(&mut self) {
        let Some(mut checkpointer) = self.checkpointer.take() else { return };
        (checkpointer.activity, checkpointer.due) = (None, 0);
        self.attempt(&mut checkpointer, |manager, checkpointer| {
            manager.settle(checkpointer, Some(Duration::ZERO))?;
            if checkpointer.pending.is_none() {
                manager.begin(checkpointer)?;
                manager.settle(checkpointer, Some(PATIENCE))?;
            }
            Ok(())
        });
        self.checkpointer = Some(checkpointer);
    }

    /// Takes the last checkpoint, unless the run has failed.
    pub(crate) fn checkpoint_last(&mut self) -> Result<()> {
        let Some(mut checkpointer) = self.checkpointer.take() else { return Ok(()) };
        self.hold();
        if self.shared.failure.lock().is_some() {
            return Ok(());
        }
        self.attempt(&mut checkpointer, |manager, checkpointer| manager.settle_last(checkpointer));
        self.era.is_ending = true;
        let saved = self.begin(&mut checkpointer).and_then(|()| self.settle_last(&mut checkpointer));
        saved.map_err(|error| Error::new(format!("the state was not saved: {error}")))
    }

    /// Commits the pending cut, unless a sink stays blocked for as long as a stop waits.
    fn settle_last(&mut self, checkpointer: &mut Checkpointer) -> Result<()> {
        while let Some((cut, _)) = &mut checkpointer.pending {
            let blocked = cut.wait(Some(Instant::now() + PATIENCE));
            let is_a_file =
                |name: &str| self.infos.iter().any(|info| shown(&info.name) == name && info.writes.is_some());
            let failure = match blocked {
                Ok(None) => return self.settle(checkpointer, None),
                Ok(Some(sink)) if is_a_file(&sink) || !self.shared.has_stop_waited(STOP_PATIENCE) => continue,
                Ok(Some(sink)) => Error::new(format!("{sink} is blocked")),
                Err(error) => error,
            };
            checkpointer.pending = None;
            return Err(failure);
        }
        Ok(())
    }

    fn begin(&mut self, checkpointer: &mut Checkpointer) -> Result<()> {
        checkpointer.activity = Some(self.activity());
        checkpointer.pending = Some((self.cut()?, self.shared.clock.elapsed()));
        Ok(())
    }

    /// Commits the pending cut, if its sinks get ready in time.
    fn settle(&mut self, checkpointer: &mut Checkpointer, patience: Option<Duration>) -> Result<()> {
        let Some((mut cut, since)) = checkpointer.pending.take() else { return Ok(()) };
        if let Some(sink) = cut.wait(patience.map(|patience| Instant::now() + patience))? {
            if self.shared.clock.elapsed() - since >= BLOCKED_AFTER {
                self.degrade(Error::new(format!("{sink} is blocked")));
            }
            checkpointer.pending = Some((cut, since));
            return Ok(());
        }
        self.commit(cut, &mut *checkpointer.store)?;
        if checkpointer.activity.is_some() {
            checkpointer.due = self.shared.clock.elapsed().saturating_add(checkpointer.every);
        }
        if self.shared.health.mend(PART) {
            self.shared.report.log("checkpoints are being saved again");
        }
        Ok(())
    }

    /// A checkpoint that fails leaves the network running.
    fn attempt(
        &mut self,
        checkpointer: &mut Checkpointer,
        work: impl FnOnce(&mut Self, &mut Checkpointer) -> Result<()>,
    ) {
        if let Err(error) = work(self, checkpointer) {
            (self.save_whole, checkpointer.activity) = (true, None);
            checkpointer.due = self.shared.clock.elapsed() + checkpointer.every.min(RETRY_AFTER);
            self.degrade(error);
        }
    }

    fn degrade(&self, error: Error) {
        let error = self.redacted(error);
        if self.shared.failure.lock().is_none() && self.shared.health.degrade(PART, &error) {
            self.shared.report.log(&format!("warning: no checkpoint can be saved: {error}; the network runs on"));
        }
    }
}
