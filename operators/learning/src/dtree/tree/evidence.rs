//! What an active leaf knows of each feature, and the naive Bayes vote that follows from it.

use super::gaussian::Gaussian;
use super::{MISSING, Sample, Vote};
use serde::{Deserialize, Serialize};

/// How much of an observation of the whole leaf's variance each class starts with, so that none has a variance of zero.
const SHRINKAGE: f64 = 0.1;
/// The greatest squared distance, in standard deviations. It keeps sums finite.
const FARTHEST: f64 = 1e12;

/// How often each value of a nominal feature came.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    total: f64,
    pub counts: Vec<f64>,
}

impl Tally {
    #[inline]
    fn add(&mut self, value: u16) {
        let value = usize::from(value);
        if self.counts.len() <= value {
            self.counts.reserve_exact(value + 1 - self.counts.len());
            self.counts.resize(value + 1, 0.0);
        }
        self.counts[value] += 1.0;
        self.total += 1.0;
    }

    #[inline]
    pub fn of(&self, value: usize) -> f64 {
        self.counts.get(value).copied().unwrap_or(0.0)
    }
}

/// The features of some samples. Both lists are empty until there is one.
#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub count: f64,
    pub numeric: Vec<Gaussian>,
    pub nominal: Vec<Tally>,
}

impl Summary {
    #[inline]
    fn add(&mut self, sample: Sample<'_>) {
        if self.count == 0.0 {
            self.numeric = vec![Gaussian::default(); sample.numeric.len()];
            self.nominal = vec![Tally::default(); sample.nominal.len()];
        }
        self.count += 1.0;
        for (gaussian, &x) in self.numeric.iter_mut().zip(sample.numeric).filter(|(_, x)| !x.is_nan()) {
            gaussian.add(x);
        }
        for (tally, &value) in self.nominal.iter_mut().zip(sample.nominal).filter(|(_, value)| **value != MISSING) {
            tally.add(value);
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Evidence {
    pub all: Summary,
    pub classes: Vec<Summary>,
}

/// A likelihood as `sqrt(factor · exp(exponent))`, which takes no logarithm or root for a feature.
#[derive(Clone, Copy)]
pub struct Likelihood {
    factor: f64,
    exponent: f64,
}

impl Likelihood {
    const NONE: Self = Self { factor: 0.0, exponent: f64::NEG_INFINITY };

    #[inline]
    fn scale(&mut self, by: f64) {
        self.factor *= by;
        if !(1e-100..1e100).contains(&self.factor) {
            *self = Self { factor: 1.0, exponent: self.exponent + libm::log(self.factor) };
        }
    }
}

impl Evidence {
    #[inline]
    pub fn add(&mut self, sample: Sample<'_>, class: usize) {
        if self.classes.len() <= class {
            self.classes.resize_with(class + 1, Summary::default);
        }
        self.classes[class].add(sample);
        self.all.add(sample);
    }

    /// The naive Bayes vote among the classes seen here, with these weights as priors. None if there are none.
    #[inline]
    pub fn vote(&self, sample: Sample<'_>, priors: &[f64], scratch: &mut Vec<Likelihood>) -> Option<Vote> {
        scratch.clear();
        scratch.extend(self.classes.iter().zip(priors).map(|(class, &prior)| self.likelihood(class, prior, sample)));
        let top = scratch.iter().map(|likelihood| likelihood.exponent).fold(f64::NEG_INFINITY, f64::max);
        Vote::among(scratch.iter().map(|&Likelihood { factor, exponent }| match exponent {
            _ if factor == 0.0 => 0.0,
            _ if exponent == top => factor.sqrt(),
            _ => factor.sqrt() * libm::exp(0.5 * (exponent - top)),
        }))
    }

    /// A feature that is missing, that has been constant or whose value is new here says nothing.
    #[inline]
    fn likelihood(&self, class: &Summary, prior: f64, sample: Sample<'_>) -> Likelihood {
        if class.count == 0.0 {
            return Likelihood::NONE;
        }
        let mut likelihood = Likelihood { factor: prior * prior, exponent: 0.0 };
        for ((own, all), &x) in class.numeric.iter().zip(&self.all.numeric).zip(sample.numeric) {
            if x.is_nan() || all.squares < 1e-200 {
                continue;
            }
            let (own, pooled) = (if own.count > 0.0 { own } else { all }, all.squares / all.count);
            let precision = (own.count - 1.0 + SHRINKAGE) / (own.squares + SHRINKAGE * pooled);
            let distance = (x - own.mean) * (x - own.mean) * precision;
            likelihood.exponent -= if distance < FARTHEST { distance } else { FARTHEST };
            likelihood.scale(precision * pooled);
        }
        for ((own, all), &value) in class.nominal.iter().zip(&self.all.nominal).zip(sample.nominal) {
            if all.of(value.into()) > 0.0 {
                let chance = (own.of(value.into()) + 1.0) / (own.total + all.counts.len() as f64);
                likelihood.scale(chance * chance);
            }
        }
        likelihood
    }
}
