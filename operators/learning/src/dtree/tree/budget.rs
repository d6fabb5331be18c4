//! Keeps a tree within its memory, by stopping its growth and by deactivating its least promising leaves.
//!
//! Sizes are fixed figures for a 64-bit machine rather than measured, so that every machine grows the same tree.

use super::adwin::MAX_BUCKETS;
use super::leaf::Leaf;
use super::node::{Body, Node};
use serde::{Deserialize, Serialize};

/// What a tree holds, rivals included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeCounts {
    pub nodes: u64,
    /// The leaves that gather evidence.
    pub active: u64,
    /// How many subtrees have been replaced by their rivals.
    pub replaced: u64,
}

/// How much there is to keep count of.
#[derive(Clone, Copy)]
pub struct Extent {
    pub classes: u64,
    pub numeric: u64,
    pub nominal: u64,
    /// The values of all nominal features.
    pub values: u64,
    /// The bytes that the names of classes and values take.
    pub names: u64,
}

/// What each part of a tree costs, in bytes.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct NodeSizes {
    node: u64,
    evidence: u64,
    names: u64,
    /// Nodes may take up to three quarters of what the names leave. The rest is for evidence.
    pub most_nodes: u64,
}

impl NodeSizes {
    pub fn new<L: Leaf>(extent: Extent, drift: bool, memory: u64) -> Self {
        let (labels, evidence) = L::sizes(extent);
        let node = 112 + labels + if drift { 128 + 8 * MAX_BUCKETS as u64 } else { 0 };
        let most_nodes = memory.saturating_sub(extent.names) / 4 * 3 / node;
        Self { node, evidence, names: extent.names, most_nodes }
    }

    #[inline]
    pub fn bytes(&self, node_counts: &NodeCounts) -> u64 {
        self.names + node_counts.nodes * self.node + node_counts.active * self.evidence
    }

    /// The bytes with these names and no leaf active.
    pub fn least(&self, names: u64, new_class: bool, node_counts: &NodeCounts) -> u64 {
        names + node_counts.nodes * (self.node + 8 * u64::from(new_class))
    }

    /// Leaves the most promising leaves active, with an eighth of the room to spare so that this is seldom needed.
    #[cold]
    pub fn review<L: Leaf>(&self, root: &mut Node<L>, node_counts: &mut NodeCounts, memory: u64) {
        let room = memory.saturating_sub(self.bytes(&NodeCounts { active: 0, ..*node_counts })) / self.evidence;
        let mut ranked = Vec::new();
        root.each(&mut |node| {
            if let Body::Leaf(leaf) = &node.body {
                ranked.push((leaf.promise(), ranked.len()));
            }
        });
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        node_counts.active = (room - room / 8).min(ranked.len() as u64);
        let mut chosen = vec![false; ranked.len()];
        ranked[..node_counts.active as usize].iter().for_each(|&(_, index)| chosen[index] = true);
        let mut chosen = chosen.into_iter();
        root.each(&mut |node| {
            if let Body::Leaf(leaf) = &mut node.body {
                leaf.set_active(chosen.next() == Some(true));
            }
        });
    }
}
