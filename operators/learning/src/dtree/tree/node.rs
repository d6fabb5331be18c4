//! The walk of one sample down the tree: it predicts, learns, splits leaves and replaces subtrees that have gone stale.

use super::adwin::Adwin;
use super::budget::NodeCounts;
use super::leaf::{Leaf, Split};
use super::split::Test;
use super::{Limit, MAX_DEPTH, Sample, Scratch, Settings, Vote};
use serde::{Deserialize, Serialize};

/// The outcomes that a subtree and its rival must each have before one of them goes.
const TRIAL: f64 = 300.0;
/// The accepted chance that the wrong one goes.
const TRIAL_DELTA: f64 = 0.05;

#[derive(Serialize, Deserialize)]
pub struct Node<L> {
    pub body: Body<L>,
    /// Only with `drift`, from the node's first label on.
    pub watch: Option<Box<DriftMonitor<L>>>,
}

#[derive(Serialize, Deserialize)]
pub enum Body<L> {
    Leaf(L),
    Fork(Fork<L>),
}

#[derive(Serialize, Deserialize)]
pub struct Fork<L> {
    pub test: Test,
    pub branches: Vec<Branch<L>>,
    /// The branch with the most weight. It takes the samples that have none of their own.
    pub usual: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Branch<L> {
    weight: f64,
    /// None for a value that has not come this way.
    pub node: Option<Box<Node<L>>>,
}

/// A subtree's recent errors, and the subtree that has been growing beside it since they rose.
#[derive(Serialize, Deserialize)]
pub struct DriftMonitor<L> {
    errors: Adwin,
    pub rival: Option<Node<L>>,
}

/// One sample on its way down.
pub struct Walk<'a, L: Leaf> {
    pub sample: Sample<'a>,
    pub label: Option<L::Label>,
    pub settings: &'a Settings,
    pub scratch: &'a mut Scratch,
    pub node_counts: &'a mut NodeCounts,
    /// How many nodes the budget has room for.
    pub most_nodes: u64,
    /// Whether it is inside a rival, which has no rivals of its own.
    pub in_rival: bool,
}

impl<L: Leaf> Walk<'_, L> {
    /// A third of the room is kept for rivals, so that a full tree can still follow drift.
    fn has_room(&self, nodes: usize, for_rival: bool) -> bool {
        let most = if self.settings.drift && !for_rival { self.most_nodes * 2 / 3 } else { self.most_nodes };
        self.node_counts.nodes + nodes as u64 <= most
    }

    /// As [`has_room`](Self::has_room), for nodes that are wanted where it now is.
    fn can_grow(&mut self, nodes: usize) -> bool {
        let has_room = self.has_room(nodes, self.in_rival);
        if !has_room {
            self.scratch.stunted = Some(Limit::Memory);
        }
        has_room
    }

    fn new_leaf(&mut self, leaf: L) -> Node<L> {
        self.node_counts.nodes += 1;
        self.node_counts.active += 1;
        Node::leaf(leaf)
    }
}

impl<L: Leaf> Node<L> {
    pub fn leaf(leaf: L) -> Self {
        Self { body: Body::Leaf(leaf), watch: None }
    }

    /// Gives the vote from before it learned from the sample.
    pub fn visit(&mut self, walk: &mut Walk<'_, L>, depth: usize) -> Option<L::Prediction> {
        let vote = match &mut self.body {
            Body::Fork(fork) => fork.visit(walk, depth),
            Body::Leaf(leaf) => {
                let vote = leaf.visit(walk.sample, walk.label, walk.settings.leaf, walk.scratch);
                if leaf.take_due(walk.settings.grace)
                    && let Some(fork) = Fork::grow(leaf, walk, depth)
                {
                    self.body = Body::Fork(fork);
                }
                vote
            }
        };
        if walk.settings.drift { self.watch(vote, walk, depth) } else { vote }
    }

    /// The Hoeffding adaptive tree (Bifet and Gavaldà, 2009). A rival's vote counts while it has the fewer errors.
    fn watch(&mut self, own: Option<L::Prediction>, walk: &mut Walk<'_, L>, depth: usize) -> Option<L::Prediction> {
        let mut vote = own;
        if let Some(DriftMonitor { errors, rival: Some(rival) }) = self.watch.as_deref_mut() {
            let leads = rival.watch.as_ref().is_some_and(|watch| watch.errors.rate() < errors.rate());
            walk.in_rival = true;
            vote = rival.visit(walk, depth).filter(|_| leads).or(own);
            walk.in_rival = false;
        }
        let (Some(label), Some(own)) = (walk.label, own) else { return vote };
        let watch = self.watch.get_or_insert_with(|| Box::new(DriftMonitor { errors: Adwin::default(), rival: None }));
        let worse = watch.errors.add(L::is_error(own, label));
        if !walk.in_rival && watch.errors.was_tested() {
            self.judge(worse, walk);
        }
        vote
    }

    fn judge(&mut self, worse: bool, walk: &mut Walk<'_, L>) {
        let Some(DriftMonitor { errors, rival }) = self.watch.as_deref_mut() else { return };
        let Some(theirs) = rival.as_ref().and_then(|rival| rival.watch.as_ref()).map(|watch| &watch.errors) else {
            if worse && rival.is_none() && walk.has_room(1, true) {
                *rival = Some(walk.new_leaf(L::empty()));
            }
            return;
        };
        let (rate, lead) = (errors.rate(), errors.rate() - theirs.rate());
        let spread = 2.0 * rate * (1.0 - rate) * (1.0 / errors.width() + 1.0 / theirs.width());
        let settled =
            errors.width().min(theirs.width()) >= TRIAL && lead * lead > spread * libm::log(2.0 / TRIAL_DELTA);
        // A rival that is no better when errors rise again has learned what is now the past.
        let Some(mut loser) = rival.take_if(|_| settled || worse && lead <= 0.0) else { return };
        if lead > 0.0 {
            std::mem::swap(self, &mut loser);
            walk.node_counts.replaced += 1;
        } else if worse {
            *rival = Some(walk.new_leaf(L::empty()));
        }
        loser.each(&mut |node| {
            walk.node_counts.nodes -= 1;
            walk.node_counts.active -= u64::from(matches!(&node.body, Body::Leaf(leaf) if leaf.is_active()));
        });
    }

    /// Calls `visit` for this node and all below it, rivals too.
    pub fn each(&mut self, visit: &mut impl FnMut(&mut Self)) {
        visit(self);
        if let Body::Fork(fork) = &mut self.body {
            fork.branches.iter_mut().filter_map(|branch| branch.node.as_mut()).for_each(|node| node.each(visit));
        }
        if let Some(rival) = self.watch.as_mut().and_then(|watch| watch.rival.as_mut()) {
            rival.each(visit);
        }
    }
}

impl<L: Leaf> Fork<L> {
    #[cold]
    fn grow(leaf: &L, walk: &mut Walk<'_, L>, depth: usize) -> Option<Self> {
        let Split { test, branches } = leaf.split(walk.settings, walk.scratch)?;
        if depth >= MAX_DEPTH {
            walk.scratch.stunted = Some(Limit::Depth);
            return None;
        }
        if !walk.can_grow(branches.len()) {
            return None;
        }
        walk.node_counts.active -= 1;
        let branch = |(weight, leaf)| Branch { weight, node: (weight > 0.0).then(|| Box::new(walk.new_leaf(leaf))) };
        let branches: Vec<Branch<L>> = branches.into_iter().map(branch).collect();
        let usual = Vote::among(branches.iter().map(|branch| branch.weight)).map_or(0, |vote| vote.class);
        Some(Self { test, branches, usual })
    }

    #[inline]
    fn visit(&mut self, walk: &mut Walk<'_, L>, depth: usize) -> Option<L::Prediction> {
        let index = match self.test.branch(walk.sample) {
            Some(index) if self.branches.get(index).is_some_and(|branch| branch.node.is_some()) => {
                if walk.label.is_some() {
                    self.branches[index].weight += 1.0;
                    if self.branches[index].weight > self.branches[self.usual].weight {
                        self.usual = index;
                    }
                }
                index
            }
            Some(index) if walk.label.is_some() && walk.can_grow(1) => {
                return self.sprout(index, walk, depth);
            }
            _ => self.usual,
        };
        self.branches[index].node.as_mut()?.visit(walk, depth + 1)
    }

    /// Gives a new value a leaf of its own. The usual branch votes this once, as it would have without a label.
    #[cold]
    fn sprout(&mut self, index: usize, walk: &mut Walk<'_, L>, depth: usize) -> Option<L::Prediction> {
        let label = walk.label.take();
        let vote = self.visit(walk, depth);
        walk.label = label;
        self.branches.resize_with(self.branches.len().max(index + 1), || Branch { weight: 0.0, node: None });
        self.branches[index].node = Some(Box::new(walk.new_leaf(L::empty())));
        self.visit(walk, depth);
        vote
    }
}
