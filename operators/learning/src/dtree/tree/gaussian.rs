//! A running normal approximation of a numeric feature.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Gaussian {
    pub count: f64,
    pub mean: f64,
    /// The sum of squared distances from the mean.
    pub squares: f64,
    pub min: f64,
    pub max: f64,
}

impl Gaussian {
    /// Welford's update.
    #[inline]
    pub fn add(&mut self, x: f64) {
        if self.count == 0.0 {
            (self.min, self.max) = (x, x);
        }
        self.min = if x < self.min { x } else { self.min };
        self.max = if x > self.max { x } else { self.max };
        self.count += 1.0;
        let distance = x - self.mean;
        self.mean += distance / self.count;
        self.squares += distance * (x - self.mean);
    }

    /// About how many of the values were at most `x`.
    pub fn at_most(&self, x: f64) -> f64 {
        if self.count == 0.0 || x < self.min {
            0.0
        } else if x >= self.max {
            self.count
        } else {
            let scale = (2.0 * self.squares / (self.count - 1.0)).sqrt().max(f64::MIN_POSITIVE);
            self.count * 0.5 * libm::erfc((self.mean - x) / scale)
        }
    }
}
