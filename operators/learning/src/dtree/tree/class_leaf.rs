//! A leaf that predicts a class: the commonest, or that of naive Bayes.

use super::budget::Extent;
use super::evidence::Evidence;
use super::leaf::{Leaf, Split};
use super::{LeafKind, Sample, Scratch, Settings, Vote, split};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct ClassLeaf {
    /// Each class's weight, with the share that came from the parent.
    pub weights: Vec<f64>,
    /// None while the leaf is inactive: it then only counts classes.
    evidence: Option<Box<Evidence>>,
    /// The samples since it last tried to split.
    waited: u32,
    /// How many more samples naive Bayes has got right than the majority has.
    bayes_lead: i64,
}

impl ClassLeaf {
    /// An active leaf.
    fn new(weights: Vec<f64>) -> Self {
        Self { weights, evidence: Some(Box::default()), ..Self::default() }
    }

    pub fn majority(&self) -> Option<Vote> {
        Vote::among(self.weights.iter().copied())
    }

    /// Whether its vote is that of naive Bayes. A tie goes to the majority: naive Bayes that has never done better has only
    /// its assumptions to go on, and they fail once the features move away from those that it learned from.
    pub fn uses_bayes(&self, kind: LeafKind) -> bool {
        self.evidence.is_some() && (kind == LeafKind::Bayes || kind == LeafKind::Adaptive && self.bayes_lead > 0)
    }
}

impl Leaf for ClassLeaf {
    type Label = usize;
    type Prediction = Vote;

    fn empty() -> Self {
        Self::new(Vec::new())
    }

    fn sizes(extent: Extent) -> (u64, u64) {
        let summary = 88 + 40 * extent.numeric + 48 * extent.nominal + 8 * extent.values;
        (8 * extent.classes, 48 + (extent.classes + 1) * summary)
    }

    #[inline]
    fn visit(
        &mut self,
        sample: Sample<'_>,
        class: Option<usize>,
        kind: LeafKind,
        scratch: &mut Scratch,
    ) -> Option<Vote> {
        let (majority, uses_bayes) = (self.majority(), self.uses_bayes(kind));
        let wanted = uses_bayes || kind == LeafKind::Adaptive && class.is_some();
        let evidence = self.evidence.as_ref().filter(|_| wanted);
        let bayes =
            evidence.and_then(|evidence| evidence.vote(sample, &self.weights, &mut scratch.likelihoods)).or(majority);
        if let Some(class) = class {
            self.bayes_lead += i64::from(Vote::is(bayes, class)) - i64::from(Vote::is(majority, class));
            if self.weights.len() <= class {
                self.weights.resize(class + 1, 0.0);
            }
            self.weights[class] += 1.0;
            if let Some(evidence) = &mut self.evidence {
                evidence.add(sample, class);
                self.waited += 1;
            }
        }
        if uses_bayes { bayes } else { majority }
    }

    #[inline]
    fn is_error(vote: Vote, class: usize) -> bool {
        vote.class != class
    }

    #[inline]
    fn take_due(&mut self, grace: u32) -> bool {
        let is_due = self.waited >= grace;
        if is_due {
            self.waited = 0;
        }
        is_due
    }

    fn split(&self, settings: &Settings, scratch: &mut Scratch) -> Option<Split<Self>> {
        let evidence = self.evidence.as_ref()?;
        let test = split::choose(evidence, settings, &mut scratch.table)?;
        test.distribute(evidence, &mut scratch.table);
        let rows = scratch.table.chunks(evidence.classes.len());
        Some(Split { test, branches: rows.map(|weights| (weights.iter().sum(), Self::new(weights.into()))).collect() })
    }

    /// The weight that its majority gets wrong.
    fn promise(&self) -> f64 {
        self.weights.iter().sum::<f64>() - self.weights.iter().copied().fold(0.0, f64::max)
    }

    fn is_active(&self) -> bool {
        self.evidence.is_some()
    }

    fn set_active(&mut self, is_active: bool) {
        self.evidence = is_active.then(|| self.evidence.take().unwrap_or_default());
    }
}
