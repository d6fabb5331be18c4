//! A counter's readings, and how fast it usually grows.

use serde::{Deserialize, Serialize};

/// How many recent steps are remembered.
const STEPS: usize = 24;
/// A step of up to this many usual ones is plausible.
const PLAUSIBLE_STEPS: f64 = 6.0;

/// A reading. An int is held exactly, as the nearest float and the rest.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(in crate::window) struct Reading {
    pub(super) value: f64,
    rest: f64,
}

impl Reading {
    pub fn of_float(value: f64) -> Self {
        Self { value, rest: 0.0 }
    }

    pub fn of_int(int: i64) -> Self {
        let value = int as f64;
        Self { value, rest: (i128::from(int) - value as i128) as f64 }
    }

    pub(super) fn minus(self, other: Self) -> f64 {
        (self.value - other.value) + (self.rest - other.rest)
    }

    /// The growth from `earlier`, if the counter has passed its modulus once.
    pub(super) fn minus_across(self, earlier: Self, modulus: f64) -> f64 {
        Self::of_float(modulus).minus(earlier) + self.value
    }
}

/// What is usual for one counter.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Pace {
    /// The last steps above zero, newest first, each scaled down to one usual interval.
    steps: [f32; STEPS],
    /// The usual milliseconds between readings, or 0 if that is not known yet.
    interval: f64,
}

impl Pace {
    /// The second greatest recent step, so that one jump changes nothing. None until the counter has grown.
    pub fn usual_step(&self) -> Option<f64> {
        let (greatest, second) = self
            .steps
            .iter()
            .fold((0f32, 0f32), |(greatest, second), &step| (greatest.max(step), second.max(step.min(greatest))));
        let knows_three = self.steps[2] > 0.0;
        (greatest > 0.0).then_some(f64::from(if knows_three { second } else { greatest }))
    }

    /// How many usual intervals this time holds, but at least one.
    pub fn intervals(&self, ms: i64) -> f64 {
        if self.interval > 0.0 { (ms as f64 / self.interval).max(1.0) } else { 1.0 }
    }

    /// How many usual steps the counter can plausibly take in this time.
    pub fn plausible_steps(&self, ms: i64) -> f64 {
        PLAUSIBLE_STEPS.max(2.0 * self.intervals(ms))
    }

    pub fn learn_step(&mut self, step: f64, ms: i64) {
        // A reading that is only a little late is no sign of an outage.
        let intervals = (self.intervals(ms) / 2.0).max(1.0);
        self.steps.rotate_right(1);
        self.steps[0] = (step / intervals) as f32;
    }

    /// One outage moves the usual interval only a little.
    pub fn learn_interval(&mut self, ms: i64) {
        if self.interval == 0.0 {
            self.interval = ms as f64;
        } else if ms > 0 {
            self.interval += ((ms as f64).min(4.0 * self.interval) - self.interval) / 8.0;
        }
    }
}
