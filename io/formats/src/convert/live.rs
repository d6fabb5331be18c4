//! Reads the `ts` of a record on the arrival clock.
//!
//! One source can have many senders, so earlier records say nothing about a stamp. Where it can be read in two ways, the
//! arrival decides.

use super::Raw;
use super::local::Trail;
use super::value::Values;
use dsm_runtime::{Type, Value, time};
use std::time::UNIX_EPOCH;

impl Values<'_> {
    /// The stamp, or [`time::MIN`] if it is missing or unreadable.
    #[inline(never)]
    pub fn live_stamp(&mut self, raw: Raw<'_>, arrival: Option<i64>, scratch: &mut String) -> i64 {
        let arrival = arrival.unwrap_or_else(|| UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64);
        self.memory.trails[0] = Trail::near(arrival);
        if let Some(at) = self.common_time(raw, 0) {
            return at;
        }
        let conventions = self.memory.conventions;
        let readings = [true, false].map(|day_first| {
            self.memory.trails[0] = Trail::near(arrival);
            self.memory.conventions.day_first = Some(day_first);
            if let Ok(Value::Time(at)) = self.convert(raw, Type::Time, 0, scratch) { Some(at) } else { None }
        });
        self.memory.conventions = conventions;
        readings.into_iter().flatten().min_by_key(|at| at.abs_diff(arrival)).unwrap_or(time::MIN)
    }
}
