//! Runs a stage: on its own thread, and while that sleeps, on the thread that has just read a message for it.
//!
//! A wake-up costs more than a hundred rules do, so a live message is best worked off by the thread that read it. That thread
//! also serves a connection, so it borrows only a stage in which nothing can wait, and leaves long work to the stage's own.

use crate::flow::node::Node;
use crate::flow::stage::{Roster, Round, Stage};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// A loan that takes longer is followed by none for [`REST`] times as long.
const LONGEST_LOAN: Duration = Duration::from_millis(2);
const REST: u32 = 50;
/// The most time for which loans are refused.
const LONGEST_REST: Duration = Duration::from_secs(10);
/// Sources count their patience in whole milliseconds, so the same deadline can seem this much earlier.
const ROUNDING: Duration = Duration::from_millis(1);

/// It holds the stage from its start to its end.
#[derive(Default)]
pub(crate) struct Lendable(Mutex<Option<Running>>);

struct Running {
    stage: Stage,
    roster: Roster,
    /// When its own thread wakes by itself.
    wakes_at: Option<Instant>,
    /// From when it may be lent. None if never.
    lends_from: Option<Instant>,
}

/// Whether a stage's work never waits for another stage, and needs no deep stack.
fn never_waits(stage: &Stage) -> bool {
    let may_wait =
        |node: &Node| node.pace.is_some() || node.info().recurses || node.core.outlets.queues().next().is_some();
    stage.inlets.is_empty() && !stage.nodes.iter().any(may_wait)
}

/// Runs a stage until it is done, and gives its nodes back.
pub(crate) fn run(mut stage: Stage) -> Vec<Node> {
    stage.pulse.adopt();
    let lendable = Arc::new(Lendable::default());
    let roster = stage.begin(&Arc::downgrade(&lendable));
    let lends_from = never_waits(&stage).then(Instant::now);
    let mut slot = lendable.0.lock();
    *slot = Some(Running { stage, roster, wakes_at: None, lends_from });
    while let Some(running) = &mut *slot {
        match running.round() {
            Round::Busy => {}
            Round::Idle(patience) => {
                running.wakes_at = patience.and_then(|span| Instant::now().checked_add(span));
                parking_lot::MutexGuard::unlocked(&mut slot, || {
                    patience.map_or_else(std::thread::park, std::thread::park_timeout)
                });
            }
            Round::Done => break,
        }
    }
    let Some(Running { stage, .. }) = slot.take() else { return Vec::new() };
    let pulse = stage.pulse.clone();
    let nodes = stage.end();
    pulse.set_at_work(false);
    nodes
}

impl Lendable {
    /// Does the stage's work on the calling thread, if it may. Gives whether its own thread can sleep on.
    pub fn borrow(&self) -> bool {
        self.0.try_lock().is_some_and(|mut slot| slot.as_mut().is_some_and(Running::lend))
    }
}

impl Running {
    fn round(&mut self) -> Round {
        self.stage.pulse.set_at_work(true);
        let round = self.stage.round(&mut self.roster);
        self.stage.pulse.set_at_work(false);
        round
    }

    fn may_lend(&self, now: Instant) -> bool {
        let Stage { nodes, context, .. } = &self.stage;
        let polls_anywhere = |&at: &usize| nodes[at].source().is_some_and(|driver| driver.source.polls_on_any_thread());
        self.lends_from.is_some_and(|from| from <= now)
            && !context.shared.pausing.load(SeqCst)
            && !context.shared.stopping.load(SeqCst)
            && self.roster.sources.iter().all(polls_anywhere)
    }

    fn lend(&mut self) -> bool {
        let start = Instant::now();
        if !self.may_lend(start) {
            return false;
        }
        self.stage.context.is_lent = true;
        let (round, now) = loop {
            let (round, now) = (self.round(), Instant::now());
            if !matches!(round, Round::Busy) || now - start > LONGEST_LOAN || self.stage.context.lacked_room.get() {
                break (round, now);
            }
        };
        self.stage.context.is_lent = false;
        if self.stage.context.lacked_room.take() {
            self.lends_from = Some(now + LONGEST_REST);
        } else if now - start > LONGEST_LOAN {
            self.lends_from = Some(now + LONGEST_REST.min(REST * (now - start)));
        }
        match round {
            Round::Idle(patience) => {
                let due = patience.and_then(|span| now.checked_add(span + ROUNDING));
                due.is_none_or(|due| self.wakes_at.is_some_and(|wakes_at| wakes_at <= due))
            }
            Round::Busy | Round::Done => false,
        }
    }
}
