//! The last four weeks of a series, as the mean of each quarter of an hour.

use crate::glitches::{GlitchFilter, Tamed};
use serde::{Deserialize, Serialize};

pub const HOUR: i64 = 3_600_000;
pub const DAY: i64 = 24 * HOUR;
const SLOT: i64 = HOUR / 4;
/// Four weeks, and a day for the changes of the clock.
const SLOTS: i64 = 29 * DAY / SLOT;
/// Readings that are at most this far apart are joined by a line.
const BRIDGED: i64 = 3 * HOUR;
/// The time in which the range of a series would close in on its values.
const RANGE_MEMORY: f64 = 28.0 * DAY as f64;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Reading {
    pub ts: i64,
    pub value: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct History {
    /// A ring, with NaN where nothing is known. Each slot is centred on a quarter of an hour.
    slots: Vec<f64>,
    newest_slot: i64,
    /// How many readings that slot has.
    in_newest: f64,
    /// None once the value has become unknown.
    last: Option<Reading>,
    readings: u64,
    glitches: GlitchFilter,
    has_negatives: bool,
}

fn slot_of(ts: i64) -> i64 {
    (ts + SLOT / 2).div_euclid(SLOT)
}

fn place_of(slot: i64) -> usize {
    slot.rem_euclid(SLOTS) as usize
}

impl History {
    pub fn readings(&self) -> u64 {
        self.readings
    }

    pub fn last(&self) -> Option<Reading> {
        self.last
    }

    /// The last value, if it is recent enough to stand for this time.
    pub fn current(&self, now: i64) -> Option<f64> {
        self.last.filter(|last| now - last.ts <= BRIDGED).map(|last| last.value)
    }

    /// The value has become unknown, so no line leads from the last reading to the next.
    pub fn interrupt(&mut self) {
        self.last = None;
    }

    /// The nearest value that the series could well have.
    pub fn plausible(&self, value: f64) -> f64 {
        let value = self.glitches.nearest(value);
        if self.has_negatives { value } else { value.max(0.0) }
    }

    /// Takes a condition as 0 or 1. However rare one of them is, it is no glitch.
    pub fn add_condition(&mut self, ts: i64, holds: bool) -> Tamed {
        self.glitches = GlitchFilter::of_range(0.0, 1.0);
        self.add(ts, f64::from(holds))
    }

    /// Takes a reading, and gives its value as it is kept.
    pub fn add(&mut self, ts: i64, value: f64) -> Tamed {
        let elapsed = self.last.map_or(0, |last| (ts - last.ts).clamp(0, DAY));
        let tamed = self.glitches.add(value, elapsed as f64 / RANGE_MEMORY);
        if tamed.starts_again {
            *self = Self { glitches: std::mem::take(&mut self.glitches), ..Self::default() };
        }
        let value = tamed.value;
        self.has_negatives |= value < 0.0;
        let slot = slot_of(ts);
        // The second case is a wall clock that was set back by days, whose old dates were wrong.
        if self.readings == 0 || slot < self.newest_slot - DAY / SLOT {
            self.slots = vec![f64::NAN; SLOTS as usize];
            self.newest_slot = slot - 1;
        }
        let reading = Reading { ts, value };
        if slot > self.newest_slot {
            self.fill_up_to(slot, reading);
        } else if slot == self.newest_slot {
            self.in_newest += 1.0;
            let mean = &mut self.slots[place_of(slot)];
            *mean += (value - *mean) / self.in_newest;
        }
        self.last = Some(reading);
        self.readings += 1;
        tamed
    }

    fn fill_up_to(&mut self, slot: i64, reading: Reading) {
        let from = self.last.filter(|last| (1..=BRIDGED).contains(&(reading.ts - last.ts)));
        for between in (self.newest_slot + 1).max(slot - SLOTS)..slot {
            self.slots[place_of(between)] = from.map_or(f64::NAN, |from| {
                let share = (between * SLOT - from.ts) as f64 / (reading.ts - from.ts) as f64;
                from.value + share * (reading.value - from.value)
            });
        }
        self.slots[place_of(slot)] = reading.value;
        self.newest_slot = slot;
        self.in_newest = 1.0;
    }

    fn slot(&self, slot: i64) -> Option<f64> {
        let is_kept = (0..SLOTS).contains(&(self.newest_slot - slot));
        self.slots.get(place_of(slot)).copied().filter(|value| is_kept && !value.is_nan())
    }

    /// The value at a time.
    pub fn at(&self, ts: i64) -> Option<f64> {
        let nearest = slot_of(ts);
        let value = self.slot(nearest)?;
        let beyond = ts - nearest * SLOT;
        let neighbour = self.slot(nearest + beyond.signum()).unwrap_or(value);
        Some(value + (neighbour - value) * beyond.abs() as f64 / SLOT as f64)
    }
}
