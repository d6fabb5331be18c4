//! Forecasts one series. It knows nothing of tuples.
//!
//! A forecast is a baseline plus a linear regression on other guesses, such as the median of the same hour in the last week. It is
//! kept until its time has come, and the regression then learns from what was read.

use super::days::{Calendar, mean, median};
use super::history::{DAY, HOUR, History, Reading};
use crate::glitches::Tamed;
use crate::least_squares::{LeastSquares, dot};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// Up to this far ahead, the baseline is the present value.
const NEAR: i64 = 2 * HOUR;
/// The most forecasts that wait for their time. Where readings come faster, only some are learned from.
const MAX_WAITING: i64 = 168;
/// The time in which a lesson loses most of its weight.
const MEMORY: f64 = 30.0 * DAY as f64;
/// The coefficients are drawn towards zero as if by this many lessons.
const RIDGE: f64 = 30.0;
/// An error beyond this share of the usual one has less weight in proportion, so that absolute errors are made least.
const SMALL_ERROR: f64 = 0.3;
/// How many lessons the usual error is a mean of.
const ERROR_LESSONS: f64 = 168.0;
/// The times over which the series' distance from its usual week is averaged.
const DRIFT_TIMES: [i64; 2] = [3 * HOUR, DAY];

/// What one tuple says of a series.
#[derive(Clone, Copy)]
pub enum Observation {
    Value(f64),
    Condition(bool),
    Absent,
    Unknown,
}

impl Observation {
    /// Gives the value as it is kept.
    fn add_to(self, history: &mut History, ts: i64) -> Option<Tamed> {
        match self {
            Self::Value(value) => return Some(history.add(ts, value)),
            Self::Condition(holds) => return Some(history.add_condition(ts, holds)),
            Self::Unknown => history.interrupt(),
            Self::Absent => {}
        }
        None
    }
}

/// What a forecast was made from.
#[derive(Serialize, Deserialize)]
struct Basis {
    /// The time that it is for.
    target: i64,
    baseline: f64,
    inputs: Vec<f64>,
}

/// What holds only for one horizon and one list of features.
#[derive(Default, Serialize, Deserialize)]
struct Regression {
    sums: LeastSquares,
    coefficients: Vec<f64>,
    waiting: VecDeque<Basis>,
    lessons: u64,
    last_lesson: i64,
    usual_error: f64,
}

impl Regression {
    fn predict(&self, basis: &Basis) -> f64 {
        let correction = dot(&self.coefficients, &basis.inputs);
        basis.baseline + if correction.is_finite() { correction } else { 0.0 }
    }

    /// Learns from the forecasts whose time has come. Each is held to the nearest reading, unless its time fell into a gap.
    fn settle(&mut self, before: Option<Reading>, reading: Reading, ahead: i64) {
        while let Some(basis) = self.waiting.pop_front_if(|basis| basis.target <= reading.ts) {
            let distance = |reading: &Reading| (reading.ts - basis.target).abs();
            let nearest = before.filter(|before| distance(before) < distance(&reading)).unwrap_or(reading);
            if distance(&nearest) <= HOUR.min(ahead / 2) {
                self.learn(&basis, nearest.value);
            }
        }
    }

    fn learn(&mut self, basis: &Basis, actual: f64) {
        let error = (actual - self.predict(basis)).abs().min(crate::GREATEST);
        self.lessons += 1;
        self.usual_error += (error - self.usual_error) / ERROR_LESSONS.min(self.lessons as f64);
        let small = SMALL_ERROR * self.usual_error;
        // A gap counts as a day at most, so that a long stop forgets nothing.
        let elapsed = (basis.target - self.last_lesson).clamp(0, DAY);
        self.last_lesson = basis.target;
        self.sums.fade(1.0 - elapsed as f64 / MEMORY);
        self.sums.add(&basis.inputs, actual - basis.baseline, if error > small { small / error } else { 1.0 });
        self.coefficients = self.sums.solve(RIDGE);
    }

    fn remember(&mut self, basis: Basis, ahead: i64) {
        if self.waiting.back().is_none_or(|last| (basis.target - last.target) * MAX_WAITING >= ahead) {
            self.waiting.push_back(basis);
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Forecaster {
    history: History,
    features: Vec<History>,
    /// Running means of how far the series has been from its usual week, as of `drift_stamp`.
    drifts: [f64; DRIFT_TIMES.len()],
    drift_stamp: i64,
    regression: Regression,
}

impl Forecaster {
    pub fn readings(&self) -> u64 {
        self.history.readings()
    }

    /// The mean absolute error of its recent forecasts.
    pub fn error(&self) -> Option<f64> {
        (self.regression.lessons > 0).then_some(self.regression.usual_error)
    }

    /// Drops the forecasts that wait, since their times no longer mean what they did.
    pub fn forget_waiting(&mut self) {
        self.regression.waiting.clear();
    }

    /// Starts a new regression on the histories that it has. `places` has the old position of each feature.
    pub fn restart(&mut self, places: &[Option<usize>]) {
        let mut old = std::mem::take(&mut self.features);
        let kept = |place: &Option<usize>| place.and_then(|place| old.get_mut(place)).map(std::mem::take);
        self.features = places.iter().map(kept).map(Option::unwrap_or_default).collect();
        self.regression = Regression::default();
    }

    /// Learns from what a tuple says, and gives the value expected `ahead` milliseconds later. `offset` gives how many
    /// milliseconds the local clock is ahead at a time.
    pub fn visit(
        &mut self,
        ts: i64,
        observed: Observation,
        features: &[Observation],
        ahead: i64,
        offset: &impl Fn(i64) -> i64,
    ) -> Option<f64> {
        let before = self.history.last();
        let value = observed.add_to(&mut self.history, ts);
        let mut starts_again = value.as_ref().is_some_and(|tamed| tamed.starts_again);
        self.features.resize_with(features.len(), History::default);
        for (feature, history) in features.iter().zip(&mut self.features) {
            starts_again |= feature.add_to(history, ts).is_some_and(|tamed| tamed.starts_again);
        }
        if starts_again {
            self.regression = Regression::default();
            self.drifts = Default::default();
        }
        if let Some(Tamed { value, .. }) = value {
            self.regression.settle(before, Reading { ts, value }, ahead);
        }
        let basis = self.basis(ts, ahead, offset)?;
        let forecast = self.history.plausible(self.regression.predict(&basis));
        if value.is_some() {
            self.regression.remember(basis, ahead);
        }
        Some(forecast)
    }

    /// None if nothing is known of the present, nor of that time of day.
    fn basis(&mut self, now: i64, ahead: i64, offset: &impl Fn(i64) -> i64) -> Option<Basis> {
        let target = now + ahead;
        // The days before the target that are still to come.
        let unseen = ((ahead - 1) / DAY) as usize;
        let then = Calendar::before(target, offset).read(&self.history, unseen);
        let last_day = then.all().next();
        let last_week = mean(then.all().take(7));
        let same_weekday = mean(then.same_weekday());
        let present = self.history.current(now);
        let seasonal = mean([last_day, last_week, same_weekday].into_iter().flatten());
        let baseline = if ahead <= NEAR { present.or(seasonal) } else { seasonal.or(present) }?;

        let guesses = [
            present,
            last_day,
            last_week,
            same_weekday,
            median(then.all().take(3)),
            median(then.all().take(7)),
            median(then.all()),
            median(then.same_weekday()),
            then.same_kind().next(),
            median(then.same_kind()),
        ];
        let mut inputs = vec![1.0];
        inputs.extend(guesses.map(|guess| difference(guess, Some(baseline))));

        let calendar = Calendar::before(now, offset);
        let usual = calendar.read(&self.history, 0);
        let from_usual_week = difference(present, mean(usual.same_weekday()));
        inputs.extend([from_usual_week, difference(present, mean(usual.all().take(7)))]);
        let elapsed = (now - self.drift_stamp).max(0) as f64;
        self.drift_stamp = now;
        for (drift, time) in self.drifts.iter_mut().zip(DRIFT_TIMES) {
            *drift += (from_usual_week - *drift) * elapsed / (elapsed + time as f64);
        }
        inputs.extend(self.drifts);

        // A feature counts by how it differs from what it was when the guesses were read.
        for history in &self.features {
            let usual = calendar.read(history, unseen);
            let earlier =
                [history.at(now - ahead), usual.all().next(), mean(usual.all().take(7)), mean(usual.same_weekday())];
            inputs.extend(earlier.map(|earlier| difference(history.current(now), earlier)));
        }
        Some(Basis { target, baseline, inputs })
    }
}

/// Zero if either is unknown, which leaves the forecast as it is.
fn difference(value: Option<f64>, from: Option<f64>) -> f64 {
    value.zip(from).map_or(0.0, |(value, from)| value - from)
}
