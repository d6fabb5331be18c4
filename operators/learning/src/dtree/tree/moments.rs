//! The count, the mean and the spread of some numbers.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Moments {
    pub count: f64,
    pub mean: f64,
    /// The sum of squared distances from the mean.
    pub squares: f64,
}

impl Moments {
    #[inline]
    pub fn add(&mut self, x: f64) {
        *self = self.merged(Self { count: 1.0, mean: x, squares: 0.0 });
    }

    /// As Chan, Golub and LeVeque merge them.
    #[inline]
    pub fn merged(self, other: Self) -> Self {
        let count = self.count + other.count;
        let share = other.count / count.max(1.0);
        let gap = other.mean - self.mean;
        Self {
            count,
            mean: self.mean + gap * share,
            squares: self.squares + other.squares + gap * gap * self.count * share,
        }
    }

    /// The standard deviation; 0 of no numbers.
    #[inline]
    pub fn deviation(self) -> f64 {
        (self.squares / self.count.max(1.0)).sqrt()
    }
}
