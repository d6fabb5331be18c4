//! Takes checkpoints by itself: on a beat unless nothing has happened, after each change, and at the end.

use super::cut::Cut;
use super::manager::Manager;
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

pub(super) struct Keeper {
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
    pub(super) fn keep_in(&mut self, store: Box<dyn StateStore + Send>, every: Duration) {
        let every = i64::try_from(every.as_millis()).unwrap_or(i64::MAX);
        self.keeper = Some(Keeper { store, every, due: 0, activity: None, pending: None });
        self.shared.suspends.store(true, SeqCst);
    }

    /// How soon [`poll`](Self::poll) should be called for the sake of checkpoints.
    pub fn until_checkpoint(&self) -> Duration {
        match &self.keeper {
            None => Duration::MAX,
            Some(keeper) if keeper.pending.is_some() => LOOK_EVERY,
            Some(keeper) => Duration::from_millis(keeper.due.saturating_sub(self.shared.clock.elapsed()).max(0) as u64),
        }
    }

    /// A number that moves when a tuple or a reject does. Clocks are left out: they move again by themselves after a restart.
    fn activity(&self) -> u64 {
        let gauges = self.cards.iter().map(|card| card.context.reporter.gauges());
        let tuples: u64 = gauges.map(|gauges| gauges.received.load(Relaxed) + gauges.emitted.load(Relaxed)).sum();
        tuples + self.shared.report.total.load(Relaxed)
    }

    /// Takes a checkpoint if one is due.
    pub(super) fn keep_up(&mut self) {
        let Some(mut keeper) = self.keeper.take() else { return };
        let now = self.shared.clock.elapsed();
        self.attempt(&mut keeper, |manager, keeper| {
            manager.settle(keeper, Some(Duration::ZERO))?;
            if keeper.pending.is_some() || now < keeper.due {
                return Ok(());
            }
            keeper.due = now.saturating_add(keeper.every);
            if keeper.activity == Some(manager.activity()) {
                return Ok(());
            }
            manager.at_rest(|manager| manager.begin(keeper))?;
            manager.settle(keeper, Some(PATIENCE))
        });
        self.keeper = Some(keeper);
    }

    /// Saves a network at rest that has just changed, so that no tuple meets operators which a restart would not know.
    pub(super) fn keep_change(&mut self) {
        let Some(mut keeper) = self.keeper.take() else { return };
        (keeper.activity, keeper.due) = (None, 0);
        self.attempt(&mut keeper, |manager, keeper| {
            manager.settle(keeper, Some(Duration::ZERO))?;
            if keeper.pending.is_none() {
                manager.begin(keeper)?;
                manager.settle(keeper, Some(PATIENCE))?;
            }
            Ok(())
        });
        self.keeper = Some(keeper);
    }

    /// Takes the last checkpoint, unless the run has failed.
    pub(super) fn keep_last(&mut self) -> Result<()> {
        let Some(mut keeper) = self.keeper.take() else { return Ok(()) };
        self.hold();
        if self.shared.failure.lock().is_some() {
            return Ok(());
        }
        self.attempt(&mut keeper, |manager, keeper| manager.settle(keeper, None));
        let saved = self.begin(&mut keeper).and_then(|()| self.settle(&mut keeper, None));
        saved.map_err(|error| Error::new(format!("the state was not saved: {error}")))
    }

    fn begin(&mut self, keeper: &mut Keeper) -> Result<()> {
        keeper.activity = Some(self.activity());
        keeper.pending = Some((self.cut()?, self.shared.clock.elapsed()));
        Ok(())
    }

    /// Commits the pending cut, if its sinks get ready in time.
    fn settle(&mut self, keeper: &mut Keeper, patience: Option<Duration>) -> Result<()> {
        let Some((mut cut, since)) = keeper.pending.take() else { return Ok(()) };
        if let Some(sink) = cut.wait(patience.map(|patience| Instant::now() + patience))? {
            if self.shared.clock.elapsed() - since >= BLOCKED_AFTER {
                self.degrade(Error::new(format!("{sink} is blocked")));
            }
            keeper.pending = Some((cut, since));
            return Ok(());
        }
        self.commit(cut, &mut *keeper.store)?;
        if keeper.activity.is_some() {
            keeper.due = self.shared.clock.elapsed().saturating_add(keeper.every);
        }
        if self.shared.health.mend(PART) {
            self.shared.report.log("checkpoints are being saved again");
        }
        Ok(())
    }

    /// A checkpoint that fails leaves the network running.
    fn attempt(&mut self, keeper: &mut Keeper, work: impl FnOnce(&mut Self, &mut Keeper) -> Result<()>) {
        if let Err(error) = work(self, keeper) {
            (self.save_whole, keeper.activity) = (true, None);
            keeper.due = self.shared.clock.elapsed() + keeper.every.min(RETRY_AFTER);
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
