//! Chooses the test that a leaf is replaced with, by information gain and the Hoeffding bound.

use super::evidence::{Evidence, Summary};
use super::{MISSING, Sample, Settings};
use serde::{Deserialize, Serialize};
use std::f64::consts::LN_2;

/// How many evenly spaced thresholds are tried for a numeric feature.
const THRESHOLDS: u32 = 10;
/// Two branches must each get this share of the samples.
const LEAST_SHARE: f64 = 0.01;
/// A gain below this, in bits, is rounding.
const LEAST_GAIN: f64 = 1e-9;

/// A feature is named by its position among those of its kind.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Test {
    /// Branch 0 takes the values up to the threshold, and branch 1 the others.
    Threshold(usize, f64),
    /// Each value has the branch of its number.
    Value(usize),
}

impl Test {
    /// None if the feature is missing.
    #[inline]
    pub fn branch(self, sample: Sample<'_>) -> Option<usize> {
        match self {
            Self::Threshold(feature, threshold) => {
                Some(sample.numeric[feature]).filter(|x| !x.is_nan()).map(|x| usize::from(x > threshold))
            }
            Self::Value(feature) => Some(sample.nominal[feature]).filter(|&value| value != MISSING).map(usize::from),
        }
    }

    /// Sets `table` to the weight of each class in each branch, a branch a row.
    pub fn distribute(self, evidence: &Evidence, table: &mut Vec<f64>) {
        table.clear();
        let classes = evidence.classes.iter();
        match self {
            Self::Threshold(feature, threshold) => {
                let of = |class: &Summary| class.numeric.get(feature).copied().unwrap_or_default();
                table.extend(classes.clone().map(|class| of(class).at_most(threshold)));
                for (index, class) in classes.enumerate() {
                    table.push(of(class).count - table[index]);
                }
            }
            Self::Value(feature) => {
                for value in 0..evidence.all.nominal[feature].counts.len() {
                    table.extend(classes.clone().map(|class| class.nominal.get(feature).map_or(0.0, |t| t.of(value))));
                }
            }
        }
    }
}

fn x_ln_x(x: f64) -> f64 {
    if x > 0.0 { x * libm::log(x) } else { 0.0 }
}

/// The entropy of some weights in nats, times their sum; and that sum.
fn disorder(weights: impl Iterator<Item = f64>) -> (f64, f64) {
    let (terms, sum) = weights.fold((0.0, 0.0), |(terms, sum), weight| (terms + x_ln_x(weight), sum + weight));
    (x_ln_x(sum) - terms, sum)
}

/// The best of one feature's tests, with its gain in bits. The samples that lack the feature gain nothing.
fn best_of(tests: impl Iterator<Item = Test>, evidence: &Evidence, table: &mut Vec<f64>) -> Option<(f64, Test)> {
    let (classes, mut best, mut whole) = (evidence.classes.len(), None, None);
    for test in tests {
        test.distribute(evidence, table);
        let columns = (0..classes).map(|class| table.iter().skip(class).step_by(classes).sum());
        let (before, known) = *whole.get_or_insert_with(|| disorder(columns));
        let (mut after, mut largest) = (0.0, 0.0f64);
        for (disorder, weight) in table.chunks(classes).map(|branch| disorder(branch.iter().copied())) {
            (after, largest) = (after + disorder, largest.max(weight));
        }
        let gain = (before - after) / (evidence.all.count * LN_2);
        if known - largest >= LEAST_SHARE * known && gain > best.map_or(LEAST_GAIN, |(gain, _)| gain) {
            best = Some((gain, test));
        }
    }
    best
}

/// The test to split on, once the evidence is enough. `table` is scratch space.
pub fn choose(evidence: &Evidence, settings: &Settings, table: &mut Vec<f64>) -> Option<Test> {
    let (count, counts) = (evidence.all.count, evidence.classes.iter().map(|class| class.count));
    if counts.clone().fold(0.0, f64::max) >= settings.purity * count {
        return None;
    }
    let range = libm::log2(counts.clone().filter(|&count| count > 0.0).count() as f64);
    let bound = range * (-libm::log(settings.delta) / (2.0 * count)).sqrt();
    // No test gains more than the leaf's entropy.
    if bound >= settings.tie && bound >= disorder(counts).0 / (count * LN_2) {
        return None;
    }
    let (mut best, mut second) = (None::<(f64, Test)>, 0.0f64);
    let mut rank = |candidate: Option<(f64, Test)>| {
        let Some((gain, _)) = candidate else { return };
        let leading = best.map_or(0.0, |(gain, _)| gain);
        second = second.max(gain.min(leading));
        if gain > leading {
            best = candidate;
        }
    };
    for (feature, all) in evidence.all.numeric.iter().enumerate().filter(|(_, all)| all.min < all.max) {
        let step = (all.max - all.min) / f64::from(THRESHOLDS + 1);
        let tests = (1..=THRESHOLDS).map(|n| Test::Threshold(feature, rounded(all.min + step * f64::from(n), step)));
        // One wild value stretches the range so far that all others lie below the first threshold, or above the last.
        let of_classes = evidence.classes.iter().filter_map(|class| class.numeric.get(feature));
        let edges = of_classes.flat_map(|class| [class.min.next_down(), class.max]);
        let at_edges = edges.map(|edge| Test::Threshold(feature, edge));
        rank(best_of(tests, evidence, table).or_else(|| best_of(at_edges, evidence, table)));
    }
    for feature in 0..evidence.all.nominal.len() {
        rank(best_of([Test::Value(feature)].into_iter(), evidence, table));
    }
    best.filter(|(gain, _)| gain - second > bound || bound < settings.tie).map(|(_, test)| test)
}

/// Drops the digits that are below a hundredth of `step`, so that a rule shows its exact threshold and is still short.
pub fn rounded(x: f64, step: f64) -> f64 {
    let mut scale = 1.0;
    while step * scale < 100.0 && scale < 1e22 {
        scale *= 10.0;
    }
    if step * scale < 100.0 { x } else { (x * scale).round() / scale }
}
