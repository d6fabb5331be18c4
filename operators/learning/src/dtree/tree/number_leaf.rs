//! A leaf that predicts a number: the mean of its labels, or a linear function of the numeric features.
//!
//! It splits where the labels' variance falls most, once the Hoeffding bound holds for the ratio of the two best features'
//! gains, as in FIMT-DD (Ikonomovska, Gama and Džeroski, 2011).

use super::budget::Extent;
use super::histogram::{Histogram, MAX_BINS, Range};
use super::leaf::{Leaf, Split};
use super::moments::Moments;
use super::split::{Test, rounded};
use super::{LeafKind, MISSING, Sample, Scratch, Settings};
use crate::least_squares::{LeastSquares, dot};
use serde::{Deserialize, Serialize};

/// How many labels the recent errors are a mean of.
const ERROR_LABELS: f64 = 100.0;
/// The line is fitted again after this many labels, and after each of the first ones.
const FIT_PERIOD: u64 = 16;
/// Its slopes are drawn towards zero as if by this many labels.
const RIDGE: f64 = 0.1;

#[derive(Clone, Copy)]
pub struct Number {
    pub value: f64,
    /// For drift, a prediction that is further off than this is an error.
    pub tolerance: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    /// The leaf's recent mean absolute error.
    pub deviation: f64,
}

/// A linear function of the features' distances from a point.
#[derive(Clone, Serialize, Deserialize)]
struct Line {
    origin: Vec<f64>,
    level: f64,
    ranges: Vec<Range>,
    /// The first is a constant.
    coefficients: Vec<f64>,
}

impl Line {
    fn inputs(&self, features: &[f64], inputs: &mut Vec<f64>) {
        inputs.clear();
        inputs.push(1.0);
        let distances = features.iter().zip(&self.origin).map(|(x, origin)| x - origin);
        inputs.extend(distances.map(|distance| if distance.is_nan() { 0.0 } else { distance }));
    }

    fn at(&self, features: &[f64], inputs: &mut Vec<f64>) -> Option<f64> {
        self.inputs(features, inputs);
        Some(self.level + dot(&self.coefficients, inputs)).filter(|value| value.abs() <= crate::GREATEST)
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Evidence {
    labels: Moments,
    numeric: Vec<Histogram>,
    /// For each feature, the labels of each of its values.
    nominal: Vec<Vec<Moments>>,
    sums: LeastSquares,
    /// It passes through the first sample.
    line: Option<Line>,
    /// The parent's, which stands in while there are too few labels for a line.
    inherited: Option<Line>,
}

impl Evidence {
    fn has_own_line(&self) -> bool {
        self.labels.count >= 4.0 * (self.numeric.len() + 1) as f64
    }

    fn best_line(&self) -> Option<&Line> {
        if self.has_own_line() { self.line.as_ref() } else { self.inherited.as_ref() }
    }

    /// A line is not followed beyond the values that it was fitted to, so a wild feature gives no wild prediction.
    fn on_line(&self, sample: Sample<'_>, scratch: &mut Scratch) -> Option<f64> {
        let line = self.best_line()?;
        scratch.features.clear();
        scratch.features.extend(line.ranges.iter().zip(sample.numeric).map(|(range, &x)| range.nearest(x)));
        line.at(&scratch.features, &mut scratch.inputs)
    }

    fn add(&mut self, sample: Sample<'_>, label: f64, scratch: &mut Scratch) {
        self.labels.add(label);
        self.numeric.resize_with(sample.numeric.len(), Histogram::default);
        self.nominal.resize_with(sample.nominal.len(), Vec::new);
        for (values, &value) in self.nominal.iter_mut().zip(sample.nominal).filter(|(_, value)| **value != MISSING) {
            values.resize(values.len().max(usize::from(value) + 1), Moments::default());
            values[usize::from(value)].add(label);
        }
        let unknown = || Line {
            origin: vec![f64::NAN; sample.numeric.len()],
            level: label,
            ranges: Vec::new(),
            coefficients: Vec::new(),
        };
        let line = self.line.get_or_insert_with(unknown);
        scratch.features.clear();
        line.ranges.clear();
        for ((seen, origin), &x) in self.numeric.iter_mut().zip(&mut line.origin).zip(sample.numeric) {
            if !x.is_nan() {
                seen.add(x, label);
            }
            if origin.is_nan() {
                *origin = x;
            }
            line.ranges.push(seen.range());
            scratch.features.push(seen.range().nearest(x));
        }
        line.inputs(&scratch.features, &mut scratch.inputs);
        self.sums.add(&scratch.inputs, label - line.level, 1.0);
        let count = self.labels.count as u64;
        let period = FIT_PERIOD.max(sample.numeric.len() as u64);
        if count.is_multiple_of(period) || count < FIT_PERIOD {
            line.coefficients = self.sums.solve(RIDGE);
        }
    }

    /// Each feature's best test, with the labels of each branch.
    fn candidates(&self) -> impl Iterator<Item = (Test, Vec<Moments>)> {
        let numeric = self.numeric.iter().enumerate().filter_map(|(feature, seen)| best_threshold(feature, seen));
        numeric.chain(self.nominal.iter().enumerate().map(|(feature, values)| (Test::Value(feature), values.clone())))
    }
}

fn total(parts: impl Iterator<Item = Moments>) -> Moments {
    parts.fold(Moments::default(), Moments::merged)
}

/// By how much the sum of squares falls.
fn gain(branches: &[Moments]) -> f64 {
    let mean = total(branches.iter().copied()).mean;
    branches.iter().map(|branch| branch.count * (branch.mean - mean) * (branch.mean - mean)).sum()
}

fn best_threshold(feature: usize, histogram: &Histogram) -> Option<(Test, Vec<Moments>)> {
    let bins = &histogram.bins;
    let sides = |at: usize| [&bins[..at], &bins[at..]].map(|side| total(side.iter().map(|bin| bin.labels)));
    // One odd sample is no reason for a branch.
    let splits =
        (1..bins.len()).map(|at| (at, sides(at))).filter(|(_, sides)| sides.iter().all(|side| side.count > 2.0));
    let (at, sides) = splits.max_by(|(_, a), (_, b)| gain(a).total_cmp(&gain(b)))?;
    let gap = bins[at].low - bins[at - 1].high;
    let threshold = rounded(bins[at - 1].high + gap / 2.0, 10.0 * gap);
    let threshold = if threshold < bins[at].low { threshold } else { bins[at - 1].high };
    Some((Test::Threshold(feature, threshold), sides.into()))
}

#[derive(Default, Serialize, Deserialize)]
pub struct NumberLeaf {
    /// With the share that came from the parent.
    pub labels: Moments,
    evidence: Option<Box<Evidence>>,
    /// The samples since it last tried to split.
    waited: u32,
    /// The recent mean absolute errors of the mean and of the line, and how many labels they are of.
    mean_error: f64,
    line_error: f64,
    tested: f64,
}

impl NumberLeaf {
    /// Whether its prediction is that of a line.
    pub fn uses_line(&self, kind: LeafKind) -> bool {
        let is_wanted = kind == LeafKind::Linear || kind == LeafKind::Adaptive && self.line_error < self.mean_error;
        is_wanted && self.evidence.as_ref().is_some_and(|evidence| evidence.best_line().is_some())
    }

    fn child(&self, labels: Moments) -> Self {
        let inherited = self.evidence.as_ref().and_then(|evidence| evidence.best_line()).cloned();
        Self {
            labels,
            evidence: Some(Box::new(Evidence { inherited, ..Evidence::default() })),
            waited: 0,
            mean_error: labels.deviation(),
            line_error: self.line_error,
            tested: 1.0,
        }
    }
}

impl Leaf for NumberLeaf {
    type Label = Number;
    type Prediction = Estimate;

    fn empty() -> Self {
        Self { evidence: Some(Box::default()), ..Self::default() }
    }

    fn sizes(extent: Extent) -> (u64, u64) {
        let inputs = extent.numeric + 1;
        let lines = 4 * inputs * (inputs + 1) + 96 * inputs;
        (24, 256 + lines + (48 + 40 * MAX_BINS as u64) * extent.numeric + 24 * (extent.nominal + extent.values))
    }

    fn visit(
        &mut self,
        sample: Sample<'_>,
        label: Option<Number>,
        kind: LeafKind,
        scratch: &mut Scratch,
    ) -> Option<Estimate> {
        let mean = (self.labels.count > 0.0).then_some(self.labels.mean);
        let on_line = self.evidence.as_ref().and_then(|evidence| evidence.on_line(sample, scratch));
        let estimate = match on_line.filter(|_| self.uses_line(kind)) {
            Some(value) => Some(Estimate { value, deviation: self.line_error }),
            None => mean.map(|value| Estimate { value, deviation: self.mean_error }),
        };
        let Some(Number { value, .. }) = label else { return estimate };
        if let Some(mean) = mean {
            self.tested = ERROR_LABELS.min(self.tested + 1.0);
            self.mean_error += ((value - mean).abs() - self.mean_error) / self.tested;
            self.line_error += ((value - on_line.unwrap_or(mean)).abs() - self.line_error) / self.tested;
        }
        self.labels.add(value);
        if let Some(evidence) = &mut self.evidence {
            evidence.add(sample, value, scratch);
            self.waited += 1;
        }
        estimate
    }

    fn is_error(estimate: Estimate, label: Number) -> bool {
        (estimate.value - label.value).abs() > label.tolerance
    }

    fn take_due(&mut self, grace: u32) -> bool {
        let is_due = self.waited >= grace;
        if is_due {
            self.waited = 0;
        }
        is_due
    }

    fn split(&self, settings: &Settings, _: &mut Scratch) -> Option<Split<Self>> {
        let evidence = self.evidence.as_ref()?;
        let all = evidence.labels;
        let variance = all.squares / all.count;
        let surprise = -libm::log(settings.delta);
        // What a test gains beyond that which chance would give its branches.
        let merit = |branches: &[Moments]| {
            let used = branches.iter().filter(|branch| branch.count > 0.0).count() as f64;
            gain(branches) - variance * (used + 2.0 * surprise)
        };
        let mut ranked: Vec<_> =
            evidence.candidates().map(|(test, branches)| (merit(&branches), test, branches)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (best, test, branches) = ranked.first()?;
        let second = ranked.get(1).map_or(0.0, |second| second.0);
        let bound = (surprise / (2.0 * all.count)).sqrt();
        let is_rounding = all.deviation() <= 1e-12 * all.mean.abs();
        if is_rounding || *best <= 0.0 || (second / best >= 1.0 - bound && bound >= settings.tie) {
            return None;
        }
        Some(Split {
            test: *test,
            branches: branches.iter().map(|&labels| (labels.count, self.child(labels))).collect(),
        })
    }

    fn promise(&self) -> f64 {
        self.labels.squares
    }

    fn is_active(&self) -> bool {
        self.evidence.is_some()
    }

    fn set_active(&mut self, is_active: bool) {
        self.evidence = is_active.then(|| self.evidence.take().unwrap_or_default());
    }
}
