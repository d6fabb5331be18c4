//! Turns local times into instants. In an hour that the clock repeats, the order of the rows decides.

use dsm_runtime::time;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use serde::{Deserialize, Serialize};

const HOUR: i64 = 3_600_000;
/// A step back that is no longer than this is a row out of order, not the clock being set back.
const JITTER: i64 = 120_000;

/// The local times that one field has had.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Trail {
    last: Option<i64>,
    /// The record that `last` is from. One that is read again after an ambiguity must not count twice.
    record: u64,
    /// How far `last` is from the stamp before it.
    step: i64,
    /// How many rows have had `last`, and how many had the stamp before it.
    run: u32,
    previous_run: u32,
    /// Below zero if the newest rows come first.
    trend: i8,
    /// A local hour that has one offset throughout, and that offset.
    #[serde(skip)]
    steady: Option<(i64, i64)>,
    /// If there is one, the instant nearest to it is meant, whatever the rows before.
    #[serde(skip)]
    arrival: Option<i64>,
}

fn offsets(zone: &TimeZone, local: i64) -> AmbiguousOffset {
    zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(time::timestamp(local))).offset()
}

fn milliseconds(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * 1000
}

impl Trail {
    /// For one time that arrived at this moment.
    pub fn near(arrival: i64) -> Self {
        Self { arrival: Some(arrival), ..Self::default() }
    }

    #[inline]
    pub fn resolve(&mut self, local: i64, zone: &TimeZone, record: u64) -> i64 {
        let at = match (self.steady, self.last) {
            (_, Some(last)) if self.record == record => return last,
            (Some((hour, offset)), _) if hour == local.div_euclid(HOUR) => local - offset,
            _ => self.look_up(local, zone),
        };
        match self.last {
            Some(last) if last != at => {
                (self.step, self.previous_run, self.run) = ((at - last).abs(), self.run, 1);
                self.trend = (self.trend + if at > last { 1 } else { -1 }).clamp(-3, 3);
            }
            _ => self.run = self.run.saturating_add(1),
        }
        (self.last, self.record) = (Some(at), record);
        at
    }

    fn look_up(&mut self, local: i64, zone: &TimeZone) -> i64 {
        match offsets(zone, local) {
            steady @ AmbiguousOffset::Unambiguous { offset } => {
                let hour = local.div_euclid(HOUR);
                if [hour * HOUR, (hour + 1) * HOUR - 1].into_iter().all(|edge| offsets(zone, edge) == steady) {
                    self.steady = Some((hour, milliseconds(offset)));
                }
                local - milliseconds(offset)
            }
            // A clock that shows a skipped time has not been set forward yet.
            AmbiguousOffset::Gap { before, .. } => local - milliseconds(before),
            AmbiguousOffset::Fold { before, after } => {
                self.choose(local - milliseconds(before), local - milliseconds(after))
            }
        }
    }

    fn choose(&self, earlier: i64, later: i64) -> i64 {
        if let Some(arrival) = self.arrival {
            return if arrival.abs_diff(earlier) <= arrival.abs_diff(later) { earlier } else { later };
        }
        let Some(last) = self.last else { return earlier };
        let (first, second, behind) =
            if self.trend < 0 { (later, earlier, later - last) } else { (earlier, later, last - earlier) };
        let fold = later - earlier;
        // Hourly rows repeat one stamp. The second round starts once there have been as many rows as in the hour before.
        let is_second_round = behind == 0 && self.step >= fold && self.run >= self.previous_run;
        // From far ahead, the rows have started over, as for the next sensor of an export.
        if is_second_round || (behind > JITTER && behind < 2 * fold) { second } else { first }
    }
}
