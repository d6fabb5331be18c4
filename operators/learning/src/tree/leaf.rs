//! A leaf: its classes' weights, its vote, and when it is due for a split.

use super::evidence::{Evidence, Likelihood};
use super::{LeafKind, Sample, Vote};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Leaf {
    /// Each class's weight, with the share that came from the parent.
    pub weights: Vec<f64>,
    /// None while the leaf is inactive: it then only counts classes.
    pub evidence: Option<Box<Evidence>>,
    /// The samples since it last tried to split.
    pub waited: u32,
    /// How many more samples naive Bayes has got right than the majority has.
    bayes_lead: i64,
}

impl Leaf {
    /// An active leaf.
    pub fn new(weights: Vec<f64>) -> Self {
        Self { weights, evidence: Some(Box::default()), ..Self::default() }
    }

    pub fn majority(&self) -> Option<Vote> {
        Vote::among(self.weights.iter().copied())
    }

    /// The weight that its majority gets wrong, which is the most that a split could put right.
    pub fn promise(&self) -> f64 {
        self.weights.iter().sum::<f64>() - self.weights.iter().copied().fold(0.0, f64::max)
    }

    /// Whether its vote is that of naive Bayes.
    pub fn uses_bayes(&self, kind: LeafKind) -> bool {
        self.evidence.is_some() && (kind == LeafKind::Bayes || kind == LeafKind::Adaptive && self.bayes_lead >= 0)
    }

    /// Votes, and then learns the class if there is one.
    #[inline]
    pub fn visit(
        &mut self,
        sample: Sample<'_>,
        class: Option<usize>,
        kind: LeafKind,
        scratch: &mut Vec<Likelihood>,
    ) -> Option<Vote> {
        let (majority, uses_bayes) = (self.majority(), self.uses_bayes(kind));
        let wanted = uses_bayes || kind == LeafKind::Adaptive && class.is_some();
        let evidence = self.evidence.as_ref().filter(|_| wanted);
        let bayes = evidence.and_then(|evidence| evidence.vote(sample, &self.weights, scratch)).or(majority);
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
}
