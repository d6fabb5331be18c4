//! Keeps a graph's inferred triples true to its stated ones.

use super::rules::RuleSet;
use super::{Graph, Ids, definitions};
use std::collections::BTreeSet;
use std::sync::Arc;

/// What has happened to a graph since it last inferred.
#[derive(Clone, Default)]
pub struct Changes {
    /// The triples that it did not have.
    pub added: Vec<Ids>,
    /// The triples that are no longer stated. They are still in the index.
    pub retracted: Vec<Ids>,
    pub touches_definitions: bool,
}

impl Graph {
    /// Infers what follows from the inserted triples, and takes away what followed only from the removed ones.
    /// Gives whether any answer may have changed.
    pub fn infer(&mut self) -> bool {
        let Changes { mut added, retracted, touches_definitions } = std::mem::take(&mut self.changes);
        if touches_definitions {
            let defined = definitions::rules(self);
            if defined != self.rules.defined() {
                self.rules = Arc::new(RuleSet::new(defined));
                self.infer_anew();
                return true;
            }
        }
        let has_gained = !added.is_empty();
        // A deletion removes all that the triples helped to infer, and then brings back what still follows from the rest.
        let doubted = self.inferred_with(retracted);
        doubted.iter().for_each(|&triple| self.index.remove(triple));
        added.retain(|triple| !doubted.contains(triple));
        for &triple in &doubted {
            if self.view().follows(triple) && self.add(triple) {
                added.push(triple);
            }
        }
        self.saturate(added);
        let has_lost = doubted.iter().any(|&triple| !self.index.contains(triple));
        doubted.into_iter().for_each(|triple| self.release(triple));
        has_gained || has_lost
    }

    /// These triples and all that they help to infer, less those that are stated.
    fn inferred_with(&self, mut work: Vec<Ids>) -> BTreeSet<Ids> {
        let mut found = BTreeSet::new();
        while let Some(next) = work.pop() {
            if self.index.contains(next) && !self.index.is_stated(next) && found.insert(next) {
                self.view().consequences(next, &mut work);
            }
        }
        found
    }

    /// Starts again from the stated triples, as it must when the rules have changed.
    fn infer_anew(&mut self) {
        let mut work = Vec::new();
        let mut inferred = Vec::new();
        for (triple, is_stated) in self.index.iter() {
            if is_stated { &mut work } else { &mut inferred }.push(triple);
        }
        for triple in inferred {
            self.index.remove(triple);
            self.release(triple);
        }
        for fact in self.rules.clone().facts() {
            if self.view().is_triple(fact) && self.add(fact) {
                work.push(fact);
            }
        }
        self.saturate(work);
    }

    /// Adds all that follows from these triples of the graph.
    fn saturate(&mut self, mut work: Vec<Ids>) {
        let mut found = Vec::new();
        while let Some(next) = work.pop().filter(|_| !self.is_full()) {
            self.view().consequences(next, &mut found);
            work.extend(found.drain(..).filter(|&triple| self.add(triple)));
        }
    }
}
