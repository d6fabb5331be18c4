//! What the tree needs of its leaves, whether they predict classes or numbers.

use super::budget::Extent;
use super::split::Test;
use super::{LeafKind, Sample, Scratch, Settings};

/// The test that takes a leaf's place, and for each of its branches the weight that goes there and a new leaf.
pub struct Split<L> {
    pub test: Test,
    pub branches: Vec<(f64, L)>,
}

/// An **active** leaf gathers the evidence for a split. An inactive one keeps only enough to predict.
pub trait Leaf: Sized {
    type Label: Copy;
    type Prediction: Copy;

    /// An active leaf that knows nothing.
    fn empty() -> Self;

    /// The bytes that each leaf keeps for its labels, and those of an active leaf's evidence.
    fn sizes(extent: Extent) -> (u64, u64);

    /// Predicts, and then learns the label if there is one.
    fn visit(
        &mut self,
        sample: Sample<'_>,
        label: Option<Self::Label>,
        kind: LeafKind,
        scratch: &mut Scratch,
    ) -> Option<Self::Prediction>;

    fn is_error(prediction: Self::Prediction, label: Self::Label) -> bool;

    /// Whether it has had `grace` labels since this was last true.
    fn take_due(&mut self, grace: u32) -> bool;

    /// None until the evidence is enough.
    fn split(&self, settings: &Settings, scratch: &mut Scratch) -> Option<Split<Self>>;

    /// The most error that a split could put right.
    fn promise(&self) -> f64;

    fn is_active(&self) -> bool;

    fn set_active(&mut self, is_active: bool);
}
