//! ADWIN (Bifet and Gavaldà, 2007): a window over a stream of errors that drops its past when that differs from its present.

use serde::{Deserialize, Serialize};

/// Outcomes are gathered into buckets of this many, and the window is tested once for each.
const BLOCK: u64 = 32;
/// How many buckets there may be of one size before the oldest two are merged.
const PER_SIZE: usize = 5;
/// The accepted chance of a false alarm.
const DELTA: f64 = 0.002;
/// The oldest are forgotten beyond this many buckets, which hold some millions of outcomes.
pub const MAX_BUCKETS: usize = 80;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Bucket {
    width: u64,
    errors: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Adwin {
    /// The oldest, and so the widest, first.
    buckets: Vec<(u32, u32)>,
    /// The sum of the buckets.
    closed: Bucket,
    open: Bucket,
}

impl Adwin {
    pub fn width(&self) -> f64 {
        (self.closed.width + self.open.width) as f64
    }

    /// The share of errors in the window.
    pub fn rate(&self) -> f64 {
        (self.closed.errors + self.open.errors) as f64 / self.width().max(1.0)
    }

    /// Whether the last outcome closed a bucket.
    pub fn was_tested(&self) -> bool {
        self.open.width == 0
    }

    /// Adds an outcome, and says whether errors have been found to be more frequent than they were.
    #[inline]
    pub fn add(&mut self, error: bool) -> bool {
        self.open.width += 1;
        self.open.errors += u64::from(error);
        self.open.width == BLOCK && self.close()
    }

    fn close(&mut self) -> bool {
        let Bucket { width, errors } = std::mem::take(&mut self.open);
        self.closed = Bucket { width: self.closed.width + width, errors: self.closed.errors + errors };
        self.buckets.push((width as u32, errors as u32));
        let mut end = self.buckets.len();
        while end > PER_SIZE && self.buckets[end - 1 - PER_SIZE].0 == self.buckets[end - 1].0 {
            end -= PER_SIZE;
            let (width, errors) = self.buckets.remove(end);
            self.buckets[end - 1].0 += width;
            self.buckets[end - 1].1 += errors;
        }
        if self.buckets.len() >= MAX_BUCKETS {
            self.drop_oldest();
        }
        let (before, mut cut) = (self.rate(), false);
        while self.has_cut() {
            self.drop_oldest();
            cut = true;
        }
        cut && self.rate() > before
    }

    fn drop_oldest(&mut self) {
        let (width, errors) = self.buckets.remove(0);
        self.closed.width -= u64::from(width);
        self.closed.errors -= u64::from(errors);
    }

    /// Whether an older and a newer part differ by more than `sqrt(2·m·variance·l) + 2/3·m·l`, where `m` is the sum of
    /// the inverses of their widths. Both sides are multiplied by the two widths and squared, so a cut costs no division.
    fn has_cut(&self) -> bool {
        let (width, errors, rate) = (self.width(), self.closed.errors as f64, self.rate());
        let l = libm::log(2.0 * libm::log(width) / DELTA);
        let (spread, slack) = (2.0 * rate * (1.0 - rate) * l * width, 2.0 / 3.0 * l * width);
        let (mut old_width, mut old_errors) = (0.0, 0.0);
        self.buckets[..self.buckets.len() - 1].iter().any(|bucket| {
            old_width += f64::from(bucket.0);
            old_errors += f64::from(bucket.1);
            let excess = (old_errors * width - errors * old_width).abs() - slack;
            excess > 0.0 && excess * excess > spread * old_width * (width - old_width)
        })
    }
}
