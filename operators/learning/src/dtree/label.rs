//! What differs between a label that is a class and one that is a number: how it is read, written and scored.

use super::column::MAX_CLASSES;
use super::dictionary::Dictionary;
use super::model::Model;
use super::score::{Errors, NumberScore, Score, Totals};
use super::task::Task;
use super::tree::{ClassLeaf, Estimate, Leaf, Number, NumberLeaf, Tree, Vote};
use dsm_runtime::tuple::{Row, Writer};
use dsm_runtime::{Output, Type};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// For drift, a number is predicted wrongly if it is off by this share of the labels' standard deviation.
const TOLERANCE: f64 = 0.25;
/// The share by which the range of the labels closes in on each.
const RANGE_FADE: f64 = 0.002;

/// The output: the input's fields, `prediction`, its quality, and perhaps a declared field that repeats the prediction.
pub struct Layout {
    /// An input field that the declared one takes the place of.
    pub dropped: Option<usize>,
    pub prediction: Type,
    pub declared: Option<Type>,
}

/// Some figures, by name.
pub type Measures = [(&'static str, Option<f64>); 2];

pub trait Predictor: Leaf + Serialize + DeserializeOwned + Send + 'static {
    /// One tree's.
    type Score: Default + Serialize + DeserializeOwned + Send;
    /// Those of all trees.
    type Totals: Default + Serialize + DeserializeOwned + Send;

    /// The tuple's label, if it has one that can be learned.
    fn read(model: &mut Model<Self>, task: &Task, row: &Row<'_>, out: &Output) -> Option<Self::Label>;

    /// What the tree is to learn for that label.
    #[inline]
    fn lesson(_: &mut Model<Self>, _: &Task, label: Self::Label) -> Self::Label {
        label
    }

    fn write(prediction: Self::Prediction, task: &Task, layout: &Layout, classes: &Dictionary, writer: &mut Writer<'_>);

    /// Counts a prediction for a tuple that has a label. That is none if it could not be learned.
    fn score(prediction: Self::Prediction, label: Option<Self::Label>, score: &mut Self::Score, all: &mut Self::Totals);

    /// Forgets how well the tree did, and keeps what it needs to go on learning.
    fn clear(score: &mut Self::Score);

    /// One tree's share of the totals, and how many predictions that counts.
    fn totals(score: &Self::Score) -> (&Self::Totals, u64);

    fn measures(totals: &Self::Totals) -> Measures;

    /// What this leaf predicts, for people. None if it knows nothing.
    fn conclusion(&self, task: &Task, classes: &Dictionary) -> Option<String>;
}

impl Predictor for ClassLeaf {
    type Score = Score;
    type Totals = Totals;

    #[inline]
    fn read(model: &mut Model<Self>, task: &Task, row: &Row<'_>, out: &Output) -> Option<usize> {
        model.number(task, 0, row, true, out).map(usize::from)
    }

    #[inline]
    fn write(vote: Vote, task: &Task, layout: &Layout, classes: &Dictionary, writer: &mut Writer<'_>) {
        task.label.write(classes, vote.class, layout.prediction, writer);
        writer.float(vote.confidence);
        if let Some(ty) = layout.declared {
            task.label.write(classes, vote.class, ty, writer);
        }
    }

    /// A class that was refused can never be predicted, so it counts as one more that the tree always gets wrong.
    #[inline]
    fn score(vote: Vote, class: Option<usize>, score: &mut Score, all: &mut Totals) {
        score.add(vote.class, class.unwrap_or(MAX_CLASSES), all);
    }

    fn clear(score: &mut Score) {
        *score = Score::default();
    }

    fn totals(score: &Score) -> (&Totals, u64) {
        (&score.totals, score.totals.tested)
    }

    fn measures(totals: &Totals) -> Measures {
        [("accuracy", totals.accuracy()), ("kappa", totals.kappa())]
    }

    fn conclusion(&self, task: &Task, classes: &Dictionary) -> Option<String> {
        let vote = self.majority()?;
        let class = task.label.to_json(classes, vote.class);
        let weight: f64 = self.weights.iter().sum();
        let note = if self.uses_bayes(task.settings.leaf) { ", refined by naive Bayes" } else { "" };
        Some(format!("{class} ({:.0}% of {weight:.0}{note})", vote.confidence * 100.0))
    }
}

impl Predictor for NumberLeaf {
    type Score = NumberScore;
    type Totals = Errors;

    #[inline]
    fn read(_: &mut Model<Self>, task: &Task, row: &Row<'_>, _: &Output) -> Option<Number> {
        task.label.float(row).map(|value| Number { value, tolerance: 0.0 })
    }

    #[inline]
    fn lesson(model: &mut Model<Self>, task: &Task, label: Number) -> Number {
        let tamed = model.score.glitches.add(label.value, RANGE_FADE);
        if tamed.starts_again {
            model.score.labels = Default::default();
            model.tree = Tree::default();
            model.extend(task);
        }
        model.score.labels.add(tamed.value);
        Number { value: tamed.value, tolerance: TOLERANCE * model.score.labels.deviation() }
    }

    #[inline]
    fn write(estimate: Estimate, _: &Task, _: &Layout, _: &Dictionary, writer: &mut Writer<'_>) {
        writer.float(estimate.value).float(estimate.deviation);
    }

    #[inline]
    fn score(estimate: Estimate, label: Option<Number>, score: &mut NumberScore, all: &mut Errors) {
        if let Some(label) = label {
            score.errors.add(estimate.value - label.value);
            all.add(estimate.value - label.value);
        }
    }

    fn clear(score: &mut NumberScore) {
        score.errors = Errors::default();
    }

    fn totals(score: &NumberScore) -> (&Errors, u64) {
        (&score.errors, score.errors.tested)
    }

    fn measures(errors: &Errors) -> Measures {
        [("mae", errors.mean_absolute()), ("rmse", errors.root_mean_square())]
    }

    fn conclusion(&self, task: &Task, _: &Dictionary) -> Option<String> {
        let labels = Some(self.labels).filter(|labels| labels.count > 0.0)?;
        let note = if self.uses_line(task.settings.leaf) { ", refined by a line" } else { "" };
        let mean: f64 = format!("{:.4e}", labels.mean).parse().ok()?;
        Some(format!("{mean} (mean of {:.0}{note})", labels.count))
    }
}
