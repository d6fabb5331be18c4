//! Bounds the time that is lost in calls which never end, since barriers and the sources above a script wait for it.

use std::time::{Duration, Instant};

/// After a call has used up its whole `timeout`, calls have a shorter limit for this many times as long.
const PROBATION: u32 = 60;
/// That limit is one part in this many of `timeout`, or [`HEADROOM`] times the longest call that has ended in time.
const SHORT_SHARE: u32 = 100;
const HEADROOM: u32 = 10;
/// Calls that overrun the shorter limit get one `timeout` in all, and beyond that one part in this many of the time.
const LOST_SHARE: u32 = 10;

pub struct Overruns {
    timeout: Duration,
    longest_in_time: Duration,
    probation_until: Option<Instant>,
    /// When the time that was lost on probation is back within its share.
    repaid_at: Option<Instant>,
}

impl Overruns {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, longest_in_time: Duration::ZERO, probation_until: None, repaid_at: None }
    }

    /// The CPU time that the next call may take.
    pub fn limit(&mut self, now: impl FnOnce() -> Instant) -> Duration {
        self.probation_until.take_if(|until| *until <= now());
        match self.probation_until {
            Some(_) => (self.longest_in_time * HEADROOM).clamp(self.timeout / SHORT_SHARE, self.timeout),
            None => self.timeout,
        }
    }

    /// Whether so much time has been lost that tuples are to be set aside without a call.
    pub fn is_suspended(&mut self, now: impl Fn() -> Instant) -> bool {
        self.repaid_at.take_if(|at| *at <= now());
        self.repaid_at.is_some_and(|at| at.saturating_duration_since(now()) > self.timeout * LOST_SHARE)
    }

    /// Notes that a call with this limit has used so much.
    pub fn note(&mut self, used: Duration, limit: Duration, now: impl FnOnce() -> Instant) {
        if used <= limit {
            self.longest_in_time = self.longest_in_time.max(used);
        } else if self.probation_until.is_none() {
            self.probation_until = now().checked_add(self.timeout * PROBATION);
        } else {
            let now = now();
            self.repaid_at = self.repaid_at.map_or(now, |at| at.max(now)).checked_add(used * LOST_SHARE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn a_script_that_always_loops_takes_a_small_share_of_the_time() {
        let mut overruns = Overruns::new(SECOND);
        let start = Instant::now();
        let mut now = start;
        let mut lost = Duration::ZERO;
        while now < start + 600 * SECOND {
            if !overruns.is_suspended(|| now) {
                let limit = overruns.limit(|| now);
                lost += limit + MS;
                now += limit + MS;
                overruns.note(limit + MS, limit, || now);
            }
            now += MS;
        }
        assert!(lost > 30 * SECOND && lost < 80 * SECOND, "{lost:?}");
    }

    #[test]
    fn one_overrun_leaves_room_for_the_usual_calls_and_is_forgotten() {
        let mut overruns = Overruns::new(SECOND);
        let now = Instant::now();
        overruns.note(20 * MS, SECOND, || now);
        overruns.note(SECOND + MS, SECOND, || now);
        assert!(!overruns.is_suspended(|| now));
        assert_eq!(overruns.limit(|| now), 200 * MS);
        assert_eq!(overruns.limit(|| now + 60 * SECOND), SECOND);
    }
}
