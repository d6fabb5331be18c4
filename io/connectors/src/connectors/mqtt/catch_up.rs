//! Finds the end of the messages that a broker kept for a session, which MQTT does not mark.
//!
//! A broker sends its queue one window of unacknowledged messages at a time, and answers packets in order. So a *round*
//! acknowledges what has come, sends a ping, and counts the messages that come before the answer. While the queue lasts, each
//! round fills the window. A round that does not is checked with a pause in which nothing is acknowledged, since a window can
//! be measured in bytes, and some brokers fill it only after they have answered.

use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_millis(20);
/// Traffic that always fills the window looks like a queue with no end, so catching up stops after this long.
pub(super) const LONGEST: Duration = Duration::from_secs(5 * 60);
/// With more unacknowledged messages than this the broker has no window, and might run out of packet ids.
const LARGEST_WINDOW: usize = 10_000;
/// So many pauses in a row that overfill the window show heavy live traffic.
const OVERFLOWS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    /// The messages up to this serial number are acknowledged as they become safe.
    Acknowledging(u64),
    /// A ping is due at this moment.
    Waiting(Instant),
    /// The ping is on its way. The count is void if a place in the window has been freed since.
    Counting { is_void: bool },
}

pub(super) struct CatchUp {
    phase: Phase,
    started: Instant,
    /// The most messages that have been unacknowledged at the end of a round.
    window: usize,
    /// The count of the round that is being checked with a pause.
    doubted: Option<usize>,
    /// Since the last pause, a round has brought messages at once.
    is_prompt: bool,
    overflows: u32,
}

impl CatchUp {
    pub fn new(now: Instant) -> Self {
        Self { phase: Phase::Waiting(now), started: now, window: 0, doubted: None, is_prompt: false, overflows: 0 }
    }

    /// Whether the oldest of the `unacknowledged` messages, which has this serial number, may be acknowledged.
    pub fn may_acknowledge(&self, serial: u64, unacknowledged: usize) -> bool {
        matches!(self.phase, Phase::Acknowledging(last) if serial <= last) || unacknowledged > LARGEST_WINDOW
    }

    /// A packet has been sent that frees a place in the broker's window.
    pub fn note_freed(&mut self) {
        self.doubted = None;
        if let Phase::Counting { is_void } = &mut self.phase {
            *is_void = true;
        }
    }

    /// Whether a ping must be sent now. `oldest` is the serial number of the oldest unacknowledged message.
    pub fn take_ping(&mut self, oldest: Option<u64>, now: Instant) -> bool {
        let is_due = match self.phase {
            Phase::Acknowledging(last) => oldest.is_none_or(|oldest| oldest > last),
            Phase::Waiting(until) => until <= now,
            Phase::Counting { .. } => false,
        };
        if is_due {
            self.phase = Phase::Counting { is_void: false };
        }
        is_due
    }

    /// Whether it has lasted so long that the rest must count as live.
    pub fn is_overdue(&self, now: Instant) -> bool {
        now >= self.started + LONGEST
    }

    /// When a pause ends.
    pub fn due(&self) -> Option<Instant> {
        if let Phase::Waiting(until) = self.phase { Some(until) } else { None }
    }

    /// Every ping has been answered. `count` messages are unacknowledged, and `newest` is the last serial number. Gives whether
    /// all that the broker kept has come.
    pub fn end_round(&mut self, count: usize, newest: u64, now: Instant) -> bool {
        let Phase::Counting { is_void } = self.phase else { return false };
        if is_void {
            self.phase = Phase::Waiting(now);
            return false;
        }
        let has_room = count < self.window;
        self.window = self.window.max(count);
        self.phase = Phase::Acknowledging(newest);
        let Some(before_pause) = self.doubted.take() else {
            self.is_prompt |= count > 0;
            if count == 0 || has_room {
                self.doubted = Some(count);
                self.phase = Phase::Waiting(now + PAUSE);
            }
            return false;
        };
        // What comes with no acknowledgement to make room for it is live, unless the broker is slow to fill its window. Such a
        // broker fills it to the brim, and never at once.
        let has_grown = count > before_pause;
        let was_prompt = std::mem::take(&mut self.is_prompt);
        self.overflows = if has_grown && was_prompt { self.overflows + 1 } else { 0 };
        count == 0 || (has_grown && has_room) || self.overflows == OVERFLOWS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the last of the rounds with these counts ends the catch-up. No earlier one may.
    fn ends(counts: &[usize]) -> bool {
        let mut now = Instant::now();
        let mut catch_up = CatchUp::new(now);
        let mut has_ended = false;
        for &count in counts {
            assert!(!has_ended, "{counts:?} ended early");
            now += PAUSE;
            assert!(catch_up.take_ping(None, now));
            has_ended = catch_up.end_round(count, 0, now);
        }
        has_ended
    }

    #[test]
    fn it_ends_when_the_broker_falls_silent() {
        assert!(ends(&[0, 0]));
        assert!(ends(&[1, 1, 1, 0, 0]));
        assert!(ends(&[20, 20, 7, 7, 0, 0]));
    }

    #[test]
    fn it_ends_under_live_traffic() {
        assert!(ends(&[20, 20, 7, 9]));
        assert!(ends(&[0, 5, 0, 4]));
        assert!(ends(&[20, 3, 20, 20, 6, 20, 11, 20]));
    }

    #[test]
    fn a_window_that_is_always_full_ends_it_in_time() {
        let start = Instant::now();
        let mut catch_up = CatchUp::new(start);
        let is_over = |seconds: &u64| {
            let now = start + Duration::from_secs(*seconds);
            catch_up.take_ping(None, now);
            catch_up.end_round(20, 0, now) || catch_up.is_overdue(now)
        };
        assert_eq!((0..1000).find(is_over), Some(300));
    }

    #[test]
    fn it_outlasts_a_window_of_bytes_and_a_broker_that_fills_its_window_late() {
        assert!(!ends(&[10, 3, 3, 1, 1, 8, 8, 2, 2]));
        assert!(!ends(&[0, 20, 0, 20, 4, 20, 0, 20, 0, 20]));
    }
}
