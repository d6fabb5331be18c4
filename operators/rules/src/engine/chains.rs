//! What a waiting match carries over from its cause, beyond its frame.
//!
//! After downtime, a rule that triggers itself goes round for the whole gap, so that the events which a broker kept find the
//! state of a run that never stopped. But only its first round is emitted.

use dsm_runtime::tuple::Freshness;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The way from an input to a match, through any overdue deadlines.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Chain {
    /// The digests of the branches that have fired on it since the first overdue deadline.
    branches: Vec<u64>,
    is_muted: bool,
    freshness: Freshness,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Chains {
    /// By the number of the waiting match. Most have none.
    waiting: BTreeMap<u64, Chain>,
    /// An overdue deadline is in hand.
    #[serde(skip)]
    is_overdue: bool,
    /// The branches that led to that deadline, and then those that it has fired.
    #[serde(skip)]
    branches: Vec<u64>,
    /// How many of them led to it.
    #[serde(skip)]
    inherited: usize,
    /// The event in hand follows from a rule that has come round again, so what it causes is not emitted.
    #[serde(skip)]
    pub is_muted: bool,
}

impl Chains {
    /// Takes up the chain of a match whose wait is over, and gives the freshness of what it causes.
    pub fn resume(&mut self, number: u64, is_overdue: bool) -> Freshness {
        let chain = self.waiting.remove(&number).unwrap_or_default();
        self.is_overdue = is_overdue;
        self.inherited = chain.branches.len();
        self.branches = chain.branches;
        self.is_muted = chain.is_muted;
        chain.freshness
    }

    /// All that the deadline causes has been done.
    pub fn end(&mut self) {
        self.is_overdue = false;
        self.is_muted = false;
        self.branches.clear();
    }

    /// Notes that a branch fires, and gives whether it has done so earlier in the chain.
    #[inline]
    pub fn repeats(&mut self, branch: u64) -> bool {
        if !self.is_overdue {
            return false;
        }
        let position = self.branches.iter().position(|known| *known == branch);
        if position.is_none() {
            self.branches.push(branch);
        }
        position.is_some_and(|position| position < self.inherited)
    }

    /// Hands the chain on to a match that starts to wait. `is_overdue` says whether its deadline has already passed.
    #[inline]
    pub fn defer(&mut self, number: u64, is_overdue: bool, freshness: Freshness) {
        if is_overdue && self.is_overdue {
            self.waiting.insert(number, Chain { branches: self.branches.clone(), is_muted: self.is_muted, freshness });
        } else if freshness != Freshness::NEW {
            self.waiting.insert(number, Chain { freshness, ..Chain::default() });
        }
    }

    /// Whether no waiting match has a chain.
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// A match waits no longer.
    pub fn cancel(&mut self, number: u64) {
        self.waiting.remove(&number);
    }
}
