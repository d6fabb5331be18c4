//! How well a tree predicts each label before it learns from it.

use super::tree::Moments;
use crate::glitches::GlitchFilter;
use serde::{Deserialize, Serialize};

/// The totals over the tuples that had both a prediction and a label.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    pub tested: u64,
    correct: u64,
    /// How many would have been right by chance.
    lucky: f64,
}

impl Totals {
    pub fn accuracy(&self) -> Option<f64> {
        (self.tested > 0).then(|| self.correct as f64 / self.tested as f64)
    }

    /// None while chance alone would always be right.
    pub fn kappa(&self) -> Option<f64> {
        let room = self.tested as f64 - self.lucky;
        (room > 1e-6).then(|| (self.correct as f64 - self.lucky) / room)
    }
}

/// One tree's score.
#[derive(Default, Serialize, Deserialize)]
pub struct Score {
    pub totals: Totals,
    /// How often each class was predicted, and how often it was the label.
    margins: Vec<(f64, f64)>,
    /// The sum of the products of those pairs.
    products: f64,
}

impl Score {
    /// Adds an outcome here, and to the totals of all trees.
    #[inline]
    pub fn add(&mut self, predicted: usize, actual: usize, all: &mut Totals) {
        if self.margins.len() <= predicted.max(actual) {
            self.margins.resize(predicted.max(actual) + 1, (0.0, 0.0));
        }
        self.margins[predicted].0 += 1.0;
        self.products += self.margins[predicted].1 + self.margins[actual].0;
        self.margins[actual].1 += 1.0;
        let lucky = self.products / (self.totals.tested + 1) as f64;
        all.lucky += lucky - self.totals.lucky;
        self.totals.lucky = lucky;
        for totals in [&mut self.totals, all] {
            totals.tested += 1;
            totals.correct += u64::from(predicted == actual);
        }
    }
}

/// The same for numbers.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Errors {
    pub tested: u64,
    absolute: f64,
    squared: f64,
}

impl Errors {
    #[inline]
    pub fn add(&mut self, error: f64) {
        self.tested += 1;
        self.absolute += error.abs();
        self.squared += error * error;
    }

    pub fn mean_absolute(&self) -> Option<f64> {
        (self.tested > 0).then(|| self.absolute / self.tested as f64)
    }

    pub fn root_mean_square(&self) -> Option<f64> {
        (self.tested > 0).then(|| (self.squared / self.tested as f64).sqrt())
    }
}

/// One tree's errors, with the spread of the labels that it has learned from.
#[derive(Default, Serialize, Deserialize)]
pub struct NumberScore {
    pub errors: Errors,
    pub labels: Moments,
    pub glitches: GlitchFilter,
}
