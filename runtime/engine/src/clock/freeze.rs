//! Notices that the whole process has stood still, as under SIGSTOP, in a swap storm or in a paused machine, and takes that for
//! downtime. Otherwise a deadline would fire before the message that refutes it had been read from its socket.
//!
//! The sign is that the manager's thread oversleeps. Sources look for it too, since they may wake first.

use crate::clock::downtime::Cause;
use crate::flow::node::{Node, Work};
use crate::manager::Manager;
use crate::{ArrivalClock, Handle, time};
use parking_lot::Mutex;
use std::time::Duration;

/// A thread that wakes this many milliseconds late has not merely waited for its turn.
const OVERSLEPT: i64 = 1000;

/// The elapsed times at which the manager's thread fell asleep, and by which it must be awake. They stay until a freeze has been
/// dealt with.
#[derive(Default)]
pub(crate) struct FreezeWatch(Mutex<Option<(i64, i64)>>);

impl FreezeWatch {
    pub fn has_seen_one(&self, clock: &ArrivalClock) -> bool {
        self.0.lock().is_some_and(|(_, limit)| limit <= clock.elapsed())
    }
}

impl Handle {
    /// Runs `sleep`, which takes at most this long unless the process stands still. Live sources then rest until the next
    /// [`Manager::poll`], so it is for the one thread that calls that.
    pub fn keep_watch(&self, longest: Duration, sleep: impl FnOnce()) {
        let (watch, clock) = (&self.0.freeze.0, &self.0.clock);
        let (now, longest) = (clock.elapsed(), i64::try_from(longest.as_millis()).unwrap_or(i64::MAX));
        *watch.lock() = Some((now, (now + OVERSLEPT).saturating_add(longest)));
        sleep();
        watch.lock().take_if(|(_, limit)| clock.elapsed() < *limit);
    }
}

impl Manager {
    pub(crate) fn follow_freeze(&mut self) {
        if !self.shared.freeze.has_seen_one(&self.shared.clock) {
            return;
        }
        self.at_rest(|manager| {
            let Some((asleep, _)) = manager.shared.freeze.0.lock().take() else { return };
            let length = manager.shared.clock.elapsed() - asleep;
            for node in &mut manager.nodes {
                if let Work::Source(driver) = &mut node.core.work {
                    driver.intake.put_off_idling(length);
                }
            }
            let Some(polled) =
                manager.nodes.iter().filter_map(Node::source).filter_map(|it| it.intake.live.polled).max()
            else {
                return;
            };
            let from = polled.max(manager.shared.clock.now() - length);
            let span = manager.begin_after_downtime(from, Cause::Freeze);
            let length = time::rough_text(span.end - span.start);
            manager.shared.report.log(&format!("warning: dsm was kept from running for {length}, and catches up"));
        });
    }
}
