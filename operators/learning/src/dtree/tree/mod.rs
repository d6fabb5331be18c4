//! The Hoeffding tree (Domingos and Hulten, 2000), over numbered classes and values. It knows nothing of tuples.

mod adwin;
mod budget;
mod class_leaf;
mod evidence;
mod gaussian;
mod histogram;
mod leaf;
mod moments;
mod node;
mod number_leaf;
mod split;

pub use budget::{Extent, NodeCounts};
pub use class_leaf::ClassLeaf;
pub use leaf::Leaf;
pub use moments::Moments;
pub use node::{Body, Node};
pub use number_leaf::{Estimate, Number, NumberLeaf};
pub use split::Test;

use budget::NodeSizes;
use node::Walk;
use serde::{Deserialize, Serialize};

/// The most tests on the way to a leaf.
pub const MAX_DEPTH: usize = 48;
/// A nominal feature that has no value.
pub const MISSING: u16 = u16::MAX;
/// Once the budget has been reached, inactive leaves get another chance after this many labels.
const REVIEW_PERIOD: u64 = 1 << 14;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum LeafKind {
    Majority,
    Bayes,
    Adaptive,
    Mean,
    Linear,
}

/// What can keep a tree from growing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Depth,
    Memory,
}

pub struct Settings {
    pub delta: f64,
    pub tie: f64,
    pub grace: u32,
    pub purity: f64,
    pub leaf: LeafKind,
    pub drift: bool,
    /// In bytes.
    pub memory: u64,
}

/// The features of one tuple. A missing one is NaN or [`MISSING`].
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub numeric: &'a [f64],
    pub nominal: &'a [u16],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Vote {
    pub class: usize,
    pub confidence: f64,
}

impl Vote {
    /// The first of the heaviest, with its share. None if there is no weight.
    #[inline]
    fn among(weights: impl Iterator<Item = f64>) -> Option<Self> {
        let (mut class, mut most, mut sum) = (0, 0.0, 0.0);
        for (index, weight) in weights.enumerate() {
            (class, most) = if weight > most { (index, weight) } else { (class, most) };
            sum += weight;
        }
        (sum > 0.0).then(|| Self { class, confidence: most / sum })
    }

    #[inline]
    fn is(vote: Option<Self>, class: usize) -> bool {
        vote.is_some_and(|vote| vote.class == class)
    }
}

/// Buffers that trees share, so that a sample allocates nothing.
#[derive(Default)]
pub struct Scratch {
    likelihoods: Vec<evidence::Likelihood>,
    table: Vec<f64>,
    features: Vec<f64>,
    inputs: Vec<f64>,
    /// Set when a limit keeps a tree from growing, for the caller to take.
    pub stunted: Option<Limit>,
}

#[derive(Serialize, Deserialize)]
pub struct Tree<L> {
    pub root: Node<L>,
    pub node_counts: NodeCounts,
    /// How many labels it has learned from.
    pub learned: u64,
    /// Whether it has ever reached its budget.
    pub squeezed: bool,
    node_sizes: NodeSizes,
}

impl<L: Leaf> Default for Tree<L> {
    fn default() -> Self {
        let node_counts = NodeCounts { nodes: 1, active: 1, replaced: 0 };
        Self {
            root: Node::leaf(L::empty()),
            node_counts,
            learned: 0,
            squeezed: false,
            node_sizes: NodeSizes::default(),
        }
    }
}

impl<L: Leaf> Tree<L> {
    /// Must be called before it learns a class or a value that is new.
    pub fn extend(&mut self, extent: Extent, settings: &Settings) {
        self.node_sizes = NodeSizes::new::<L>(extent, settings.drift, settings.memory);
    }

    /// Whether names of this size, and perhaps one more class, fit. Names may take a quarter of the budget.
    pub fn can_afford(&self, names: u64, new_class: bool, settings: &Settings) -> bool {
        names <= settings.memory / 4 && self.node_sizes.least(names, new_class, &self.node_counts) <= settings.memory
    }

    /// The memory that counts against its budget.
    pub fn bytes(&self) -> u64 {
        self.node_sizes.bytes(&self.node_counts)
    }

    /// Predicts, and then learns the label if there is one. The prediction never depends on it.
    #[inline]
    pub fn visit(
        &mut self,
        sample: Sample<'_>,
        label: Option<L::Label>,
        settings: &Settings,
        scratch: &mut Scratch,
    ) -> Option<L::Prediction> {
        let (node_counts, most_nodes) = (&mut self.node_counts, self.node_sizes.most_nodes);
        let vote = self
            .root
            .visit(&mut Walk { sample, label, settings, scratch, node_counts, most_nodes, in_rival: false }, 0);
        if label.is_some() {
            self.learned += 1;
            let over = self.bytes() > settings.memory && self.node_counts.active > 0;
            if over || self.squeezed && self.learned.is_multiple_of(REVIEW_PERIOD) {
                self.squeezed = true;
                self.node_sizes.review(&mut self.root, &mut self.node_counts, settings.memory);
            }
        }
        vote
    }
}
