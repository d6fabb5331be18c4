//! The triples of the embedded store, always with all that follows from them.
//!
//! Oxigraph parses and evaluates; the indexes are these, because its own memory store never frees a deleted triple.

mod cancel;
mod dataset;
mod rules;
mod terms;
#[cfg(test)]
mod tests;

pub use cancel::cancel_on;

use oxigraph::model::{NamedNode, Term, TermRef, Triple};
use spareval::ExpressionTerm;
use std::collections::{BTreeMap, BTreeSet};
use terms::{Dictionary, Id};

/// The most triples in a graph, stated and inferred.
pub const MAX_TRIPLES: usize = 5_000_000;

type Ids = [Id; 3];

#[derive(Clone)]
pub struct Graph {
    terms: Dictionary,
    /// With whether each is stated, rather than only inferred.
    spo: BTreeMap<Ids, bool>,
    pos: BTreeSet<Ids>,
    osp: BTreeSet<Ids>,
}

impl Default for Graph {
    fn default() -> Self {
        let mut terms = Dictionary::default();
        for word in rules::VOCABULARY {
            terms.intern(NamedNode::new_unchecked(word).into());
        }
        Self { terms, spo: BTreeMap::new(), pos: BTreeSet::new(), osp: BTreeSet::new() }
    }
}

/// The one spelling of a value: `"07"^^xsd:int` is `7`.
pub fn canonical(term: Term) -> Term {
    if term.is_literal() { ExpressionTerm::from(term).into() } else { term }
}

impl Graph {
    pub fn len(&self) -> usize {
        self.spo.len()
    }

    /// Whether it is at its limit, where inference stops.
    pub fn is_full(&self) -> bool {
        self.len() >= MAX_TRIPLES
    }

    pub fn knows(&self, term: TermRef<'_>) -> bool {
        self.terms.find(term).is_some()
    }

    pub fn iris(&self) -> impl Iterator<Item = &str> {
        self.terms.iter().filter_map(|term| if let Term::NamedNode(iri) = term { Some(iri.as_str()) } else { None })
    }

    fn find(&self, triple: &Triple) -> Option<Ids> {
        let find = |term| self.terms.find(term);
        Some([
            find(triple.subject.as_ref().into())?,
            find(triple.predicate.as_ref().into())?,
            find(triple.object.as_ref())?,
        ])
    }

    /// Here and below, a triple's object must be [`canonical`].
    pub fn is_stated(&self, triple: &Triple) -> bool {
        self.find(triple).is_some_and(|ids| self.spo.get(&ids) == Some(&true))
    }

    /// States a triple, and infers what follows. Gives whether the graph gained any.
    pub fn insert(&mut self, triple: Triple) -> bool {
        let ids = [triple.subject.into(), triple.predicate.into(), triple.object].map(|term| self.terms.intern(term));
        let is_new = self.derive(ids);
        self.spo.insert(ids, true);
        ids.into_iter().for_each(|id| self.terms.release(id));
        is_new
    }

    /// Takes back a stated triple, and what followed only from it. Gives whether the graph lost any.
    ///
    /// It removes all that the triple helped to infer, and then brings back what still follows from the rest.
    pub fn remove(&mut self, triple: &Triple) -> bool {
        let Some(ids) = self.find(triple).filter(|ids| self.spo.get(ids) == Some(&true)) else { return false };
        let before = self.len();
        let mut doubted = BTreeSet::new();
        let mut work = vec![ids];
        self.spo.insert(ids, false);
        while let Some(next) = work.pop() {
            if self.spo.get(&next) == Some(&false) && doubted.insert(next) {
                self.consequences(next, &mut work);
            }
        }
        for &[s, p, o] in &doubted {
            self.spo.remove(&[s, p, o]);
            self.pos.remove(&[p, o, s]);
            self.osp.remove(&[o, s, p]);
        }
        for &triple in &doubted {
            if !self.spo.contains_key(&triple) && self.follows(triple) {
                self.derive(triple);
            }
        }
        doubted.into_iter().flatten().for_each(|id| self.terms.release(id));
        self.len() < before
    }

    /// Adds a triple as inferred, with all that follows. Gives whether it is new.
    fn derive(&mut self, triple: Ids) -> bool {
        if !self.add(triple) {
            return false;
        }
        let mut work = vec![triple];
        let mut found = Vec::new();
        while let Some(next) = work.pop().filter(|_| !self.is_full()) {
            self.consequences(next, &mut found);
            work.extend(found.drain(..).filter(|&triple| self.add(triple)));
        }
        true
    }

    fn add(&mut self, [s, p, o]: Ids) -> bool {
        let is_new = self.pos.insert([p, o, s]);
        if is_new {
            self.spo.insert([s, p, o], false);
            self.osp.insert([o, s, p]);
            [s, p, o].into_iter().for_each(|id| self.terms.hold(id));
        }
        is_new
    }

    fn matching(&self, [s, p, o]: [Option<Id>; 3]) -> Matches<'_> {
        let range = |a: Option<Id>, b: Option<Id>, c: Option<Id>| {
            [a.unwrap_or(0), b.unwrap_or(0), c.unwrap_or(0)]
                ..=[a.unwrap_or(Id::MAX), b.unwrap_or(Id::MAX), c.unwrap_or(Id::MAX)]
        };
        match (s, p, o) {
            (None, Some(_), _) => Matches::Pos(self.pos.range(range(p, o, s))),
            (_, None, Some(_)) => Matches::Osp(self.osp.range(range(o, s, p))),
            _ => Matches::Spo(self.spo.range(range(s, p, o))),
        }
    }

    /// The triples that have these terms, where they are given.
    pub fn triples(&self, pattern: [Option<&Term>; 3]) -> Vec<[Term; 3]> {
        let ids = pattern.map(|term| term.map(|term| self.terms.find(canonical(term.clone()).as_ref())));
        if ids.contains(&Some(None)) {
            return Vec::new();
        }
        self.matching(ids.map(Option::flatten)).map(|ids| ids.map(|id| self.terms.get(id).clone())).collect()
    }
}

enum Matches<'a> {
    Spo(std::collections::btree_map::Range<'a, Ids, bool>),
    Pos(std::collections::btree_set::Range<'a, Ids>),
    Osp(std::collections::btree_set::Range<'a, Ids>),
}

impl Iterator for Matches<'_> {
    type Item = Ids;

    fn next(&mut self) -> Option<Ids> {
        match self {
            Self::Spo(range) => range.next().map(|(&ids, _)| ids),
            Self::Pos(range) => range.next().map(|&[p, o, s]| [s, p, o]),
            Self::Osp(range) => range.next().map(|&[o, s, p]| [s, p, o]),
        }
    }
}
