//! After a crash, tells which rows a sink had taken of input that is read again.
//!
//! A backlog knows a message by its content. That fails for a file without `ts`, whose stamps differ in each run, and after an
//! edit. It also takes memory for each row. Input that comes again in the same order needs only a place in that order.

use serde::{Deserialize, Serialize};

/// How far a series of rows has come, by their stamps. It grows with each row, in whatever order the stamps are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Place {
    newest: i64,
    /// How many rows have come since the first with that stamp.
    since: u64,
}

impl Default for Place {
    fn default() -> Self {
        Self { newest: i64::MIN, since: 0 }
    }
}

impl Place {
    fn pass(&mut self, ts: i64) {
        *self = if ts > self.newest { Self { newest: ts, since: 0 } } else { Self { since: self.since + 1, ..*self } };
    }
}

/// What shows that a row has been taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Measure {
    /// The same rows come again.
    #[default]
    Count,
    /// Some may be missing or added.
    Stamp,
    /// As `Stamp`, unless the first row has this stamp or a later one, and so has the time at which it is read.
    StampIfBefore(i64),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Replay {
    /// How many rows were taken that have not come again.
    left: u64,
    taken: Place,
    replayed: Place,
    measure: Measure,
}

impl Replay {
    /// Notes a row that was taken after the checkpoint.
    pub fn expect(&mut self, ts: i64) {
        self.left += 1;
        self.taken.pass(ts);
    }

    /// Gives up counting, unless the stamps turn out to be of no use.
    pub fn measure_by(&mut self, measure: Measure) {
        if self.measure != Measure::Stamp {
            self.measure = measure;
        }
    }

    pub fn is_over(&self) -> bool {
        self.left == 0
    }

    /// Whether the next row has been taken before.
    pub fn repeats(&mut self, ts: i64) -> bool {
        if self.is_over() {
            return false;
        }
        if let Measure::StampIfBefore(start) = self.measure {
            self.measure = if ts < start { Measure::Stamp } else { Measure::Count };
        }
        self.replayed.pass(ts);
        let repeats = self.measure == Measure::Count || self.replayed <= self.taken;
        self.left -= u64::from(self.measure == Measure::Count);
        if !repeats || self.is_over() {
            *self = Self::default();
        }
        repeats
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stamps that pass, when `taken` were taken and `replayed` come.
    fn new_rows(measure: Measure, taken: &[i64], replayed: &[i64]) -> Vec<i64> {
        let mut replay = Replay::default();
        taken.iter().for_each(|&ts| replay.expect(ts));
        replay.measure_by(measure);
        replayed.iter().copied().filter(|&ts| !replay.repeats(ts)).collect()
    }

    #[test]
    fn the_same_rows_are_known_in_any_order_by_any_measure() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let stamps: Vec<i64> = (0..20).map(|_| random.i64(0..6)).collect();
            let (taken, new) = stamps.split_at(random.usize(0..=20));
            for measure in [Measure::Count, Measure::Stamp, Measure::StampIfBefore(100)] {
                assert_eq!(new_rows(measure, taken, &stamps), new, "{measure:?}");
            }
        }
    }

    #[test]
    fn after_an_edit_stamps_decide_unless_they_are_times_of_reading() {
        let edited = Measure::StampIfBefore(100);
        assert_eq!(new_rows(edited, &[1, 2, 3, 4], &[2, 4, 6, 8]), [6, 8]);
        assert_eq!(new_rows(edited, &[2, 4], &[1, 2, 3, 4, 5]), [5]);
        assert_eq!(new_rows(edited, &[90, 90], &[100, 101, 102]), [102]);
    }
}
