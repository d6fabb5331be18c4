//! Keeps a wild reading out of sums, where it would outweigh all others for years.

use serde::{Deserialize, Serialize};

/// How many values it takes to know a range.
const EARLY: usize = 16;
/// So many of those at each end may be glitches.
const RARE: usize = 2;
/// They are if they lie this many widths outside the range of the others.
const WILD: f64 = 20.0;
/// The range counts as at least this share of its widest, so that a load which has long been off is soon believed again.
const LEAST_WIDTH: f64 = 1.0 / 16.0;
/// No load is this many widths outside its own range. Such a value widens the range only if the next is as far out.
const ABSURD: f64 = 1e6;

/// A value as it is to be learned.
pub struct Tamed {
    pub value: f64,
    /// One of the values before has turned out to be a glitch, so what was learned from them must go.
    pub starts_again: bool,
}

/// The range that a series has kept to lately. A wild value can at most double it, so a glitch does little harm, and a lasting
/// change gets through in a few values.
#[derive(Default, Serialize, Deserialize)]
pub struct GlitchFilter {
    /// The first values, which nothing can judge when they come.
    early: Vec<f64>,
    is_settled: bool,
    low: f64,
    high: f64,
    widest: f64,
    /// A constant has no width. How far it was left before takes the place of that.
    departure: f64,
    last_was_absurd: bool,
}

impl GlitchFilter {
    /// For a series that is known to have this range.
    pub fn of_range(low: f64, high: f64) -> Self {
        Self { is_settled: true, low, high, widest: high - low, ..Self::default() }
    }

    /// The nearest value within one width of the range.
    pub fn nearest(&self, value: f64) -> f64 {
        let width =
            if self.widest > 0.0 { (self.high - self.low).max(LEAST_WIDTH * self.widest) } else { self.departure };
        value.clamp(self.low - width, self.high + width)
    }

    /// Takes a value. The range first closes in on it by the share `fade`.
    pub fn add(&mut self, value: f64, fade: f64) -> Tamed {
        if !self.is_settled {
            return self.add_early(value);
        }
        let tamed = self.nearest(value);
        let is_absurd = self.widest > 0.0 && (value - tamed).abs() > ABSURD * self.widest;
        let is_first_absurd = is_absurd && !self.last_was_absurd;
        self.last_was_absurd = is_absurd;
        if is_first_absurd {
            return Tamed { value: tamed, starts_again: false };
        }
        if self.widest == 0.0 {
            self.departure = self.departure.max((value - self.low).abs());
        }
        self.low = tamed.min(self.low + fade * (tamed - self.low));
        self.high = tamed.max(self.high + fade * (tamed - self.high));
        self.widest = self.widest.max(self.high - self.low);
        Tamed { value: tamed, starts_again: false }
    }

    #[cold]
    fn add_early(&mut self, value: f64) -> Tamed {
        self.early.insert(self.early.partition_point(|other| *other < value), value);
        self.low = self.early[0];
        self.high = self.early[self.early.len() - 1];
        self.widest = self.high - self.low;
        if self.early.len() < EARLY {
            return Tamed { value, starts_again: false };
        }
        let common = Self::of_range(self.early[RARE], self.early[EARLY - 1 - RARE]);
        let departure = (common.low - self.low).max(self.high - common.high);
        let starts_again = departure > WILD * (common.high - common.low);
        *self = if starts_again { Self { departure, ..common } } else { Self::of_range(self.low, self.high) };
        Tamed { value: value.clamp(self.low, self.high), starts_again }
    }
}
