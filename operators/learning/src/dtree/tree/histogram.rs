//! How a numeric label goes with a numeric feature, in a bounded number of bins.

use super::moments::Moments;
use serde::{Deserialize, Serialize};

pub const MAX_BINS: usize = 32;

/// The labels of the samples whose feature lay from `low` to `high`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Bin {
    pub low: f64,
    pub high: f64,
    pub labels: Moments,
}

/// Its bins are in order and apart. They tend to equal counts and not to equal widths, so a wild value costs no resolution.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Histogram {
    pub bins: Vec<Bin>,
    /// The feature's own values.
    values: Moments,
}

impl Histogram {
    #[inline]
    pub fn add(&mut self, value: f64, label: f64) {
        self.values.add(value);
        let at = self.bins.partition_point(|bin| bin.high < value);
        if self.bins.get(at).is_none_or(|bin| value < bin.low) {
            self.bins.insert(at, Bin { low: value, high: value, labels: Moments::default() });
        }
        self.bins[at].labels.add(label);
        if self.bins.len() >= MAX_BINS {
            self.merge_lightest_pair();
        }
    }

    fn merge_lightest_pair(&mut self) {
        let weight = |at: usize| self.bins[at - 1].labels.count + self.bins[at].labels.count;
        let Some(at) = (1..self.bins.len()).min_by(|a, b| weight(*a).total_cmp(&weight(*b))) else { return };
        let upper = self.bins.remove(at);
        let lower = &mut self.bins[at - 1];
        lower.high = upper.high;
        lower.labels = lower.labels.merged(upper.labels);
    }

    #[inline]
    pub fn range(&self) -> Range {
        let low = self.bins.first().map_or(0.0, |bin| bin.low);
        let high = self.bins.last().map_or(0.0, |bin| bin.high);
        Range { low, mean: self.values.mean, high }
    }
}

/// The values that a feature has had.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Range {
    low: f64,
    mean: f64,
    high: f64,
}

impl Range {
    /// The nearest value within it, or the mean in place of a missing one.
    #[inline]
    pub fn nearest(self, value: f64) -> f64 {
        if value.is_nan() { self.mean } else { value.clamp(self.low, self.high) }
    }
}
