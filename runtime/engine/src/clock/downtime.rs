//! Tells a network at rest of the time in which it was not running, and follows a wall clock that is set late.

use crate::clock::arrival::FIRST_PLAUSIBLE_TIME;
use crate::clock::step::Step;
use crate::durability::journal::{Entry, JournalSlot};
use crate::flow::node::{Node, Work};
use crate::manager::Manager;
use crate::time;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A wall clock that is plausible, and has stayed behind the saved state for this many milliseconds, is taken to be right.
/// It was then the clock of the earlier run that was wrong.
const TRUST_AFTER: i64 = 15 * 60_000;

/// Why a network was down. The journal holds the number of the variant, so the order must not change.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Cause {
    /// The machine was off, which has come to light only when its clock was set.
    ClockSet,
    Restart,
    /// The process stood still, with its sockets open.
    Freeze,
}

impl Manager {
    /// The last moment at which a network that has been restored is known to have run. None if it has no live source.
    ///
    /// A gateway without a battery boots into the past. The arrival clock then goes on from that moment.
    pub(crate) fn find_last_moment(&mut self) -> Option<i64> {
        let intakes = self.nodes.iter().filter_map(Node::source).map(|driver| &driver.intake);
        let live = intakes.filter(|intake| intake.admission.live && intake.order.clock > time::MIN);
        let last =
            live.map(|intake| intake.live.polled.unwrap_or(intake.order.clock + intake.admission.lateness)).max()?;
        let wall = self.shared.clock.now();
        self.shared.clock.start_no_earlier_than(last);
        if self.shared.clock.unset_for().is_some() {
            let (wall, last) = (time::to_iso(wall), time::to_iso(last));
            self.shared.report.log(&format!(
                "warning: the wall clock shows {wall}, which is before the saved state; time goes on from {last} until it is set"
            ));
        }
        Some(last)
    }

    /// The network was down from this time until now. Gives that span.
    pub(crate) fn begin_after_downtime(&mut self, from: i64, cause: Cause) -> Range<i64> {
        let now = self.shared.clock.now();
        if let Some(journal) = self.services.get::<JournalSlot>().get() {
            journal.lock().write(now, Entry::Downtime { from, cause });
        }
        self.tell_of_downtime(from..now, cause);
        from..now
    }

    /// If the downtime has come to light when the clock was set, nothing tells which waits began before it and which after.
    /// So only what keeps dates is told of it. For the rest, the clock steps.
    pub(crate) fn tell_of_downtime(&mut self, downtime: Range<i64>, cause: Cause) {
        for node in self.nodes.iter_mut().filter(|node| node.info().context.timeline.is_live && !node.is_closed()) {
            match &mut node.core.work {
                Work::Operator(runner, out) if cause != Cause::ClockSet || out.timeline.keeps_dates => {
                    runner.expect_downtime(downtime.clone(), out);
                }
                Work::Source(driver) if driver.intake.admission.live => match cause {
                    Cause::ClockSet => {}
                    Cause::Restart => {
                        driver.intake.resume_after(downtime.start, downtime.end, driver.source.peer_keeps_input());
                    }
                    Cause::Freeze => driver.intake.thaw_after(&downtime, &*driver.source),
                },
                _ => {}
            }
        }
        if cause == Cause::ClockSet {
            self.shift(downtime.end - downtime.start, Step::AllButDates);
        }
    }

    /// Deals with any difference between the wall clock and the arrival clock.
    pub(crate) fn follow_wall_clock(&mut self) {
        let clock = self.shared.clock.clone();
        let Some(delta) = clock.pending_step() else { return clock.note_set() };
        match clock.unset_for() {
            None => self.at_rest(|manager| manager.step(delta)),
            // Only now does it show how long the machine was off.
            Some(_) if delta > 0 => self.at_rest(|manager| {
                let from = clock.now();
                clock.step(delta);
                clock.note_set();
                manager.begin_after_downtime(from, Cause::ClockSet);
                manager.shared.report.log(&format!("the wall clock has been set to {}", time::to_iso(clock.now())));
            }),
            Some(waited) if waited >= TRUST_AFTER && clock.now() + delta >= FIRST_PLAUSIBLE_TIME => {
                clock.note_set();
                self.at_rest(|manager| manager.step(delta));
            }
            Some(_) => {}
        }
    }
}
