//! What a tuple of a live stream has besides its stamp: its place in the stream, and the time of what caused it.

use dsm_runtime::tuple::Freshness;
use dsm_runtime::{ArrivalClock, Output, RECENT, time};
use serde::{Deserialize, Serialize};

const SECOND: i64 = 1000;
/// No two times are further apart than this many milliseconds.
const ALL_TIME: i64 = time::MAX - time::MIN;

/// When a tuple was new, which decides whether it may still cause a command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Cause {
    /// Within a second of its stamp.
    #[default]
    AtStamp,
    /// So many seconds after its stamp, as for a deadline that was overdue.
    After(i64),
    Unknown,
    /// It comes from a window that a signal cut short.
    CutShort,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Placement {
    /// Its place less its stamp, in milliseconds.
    pub lag: i64,
    pub cause: Cause,
}

impl Placement {
    /// That of the tuple which an operator is handling.
    pub fn of(out: &Output, wall: &ArrivalClock) -> Self {
        let ts = out.now();
        let since_arrival = i64::try_from(wall.replay_lag().as_millis()).ok();
        let cause = match (out.freshness(), since_arrival) {
            (Freshness::CutShort, _) => Cause::CutShort,
            (Freshness::UnknownAge, _) | (_, None) => Cause::Unknown,
            (Freshness::Age(age) | Freshness::Repeat { age, .. }, Some(since_arrival)) => {
                match (wall.now() - since_arrival - age - ts) / SECOND {
                    0 => Cause::AtStamp,
                    seconds => Cause::After(seconds),
                }
            }
        };
        Self { lag: out.clock().ms() - ts, cause }
    }

    /// Whether its numbers can be added to a stamp.
    pub fn is_plausible(self) -> bool {
        let is_span = |ms: i64| (-ALL_TIME..=ALL_TIME).contains(&ms);
        is_span(self.lag) && !matches!(self.cause, Cause::After(seconds) if !is_span(seconds.saturating_mul(SECOND)))
    }

    /// The freshness of a tuple with this stamp that is read at `now`.
    pub fn freshness(self, ts: i64, now: i64) -> Freshness {
        let age = match self.cause {
            Cause::AtStamp => now - ts,
            Cause::After(seconds) => now - ts - seconds * SECOND,
            Cause::Unknown => return Freshness::UnknownAge,
            Cause::CutShort => return Freshness::CutShort,
        };
        // The wall clock has gone back since the tuple was stored.
        if age < -RECENT { Freshness::UnknownAge } else { Freshness::Age(age.max(0)) }
    }
}
