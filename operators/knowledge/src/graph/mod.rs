//! The triples of the embedded store, with all that follows from them by OWL 2 RL.
//!
//! Oxigraph parses and evaluates; the indexes are these, because its own memory store never frees a deleted triple.
//! [`rules`] has the rules that hold in every graph, and [`definitions`] makes more from the graph's own class expressions.
//! [`infer`] applies both.

mod cancel;
mod contradictions;
mod dataset;
pub mod datatypes;
mod definitions;
mod expressions;
mod index;
mod infer;
mod join;
mod rules;
mod terms;
#[cfg(test)]
mod tests;
mod unused;
mod view;
mod words;

pub use cancel::cancel_on;
pub use rules::{Rule, Slot};
pub use view::{Overlay, View};

use index::Index;
use oxigraph::model::{NamedNode, Term, TermRef, Triple};
use rules::RuleSet;
use spareval::ExpressionTerm;
use std::sync::Arc;
use terms::{Dictionary, Id};

/// The most triples in a graph, stated and inferred.
pub const MAX_TRIPLES: usize = 5_000_000;

/// A triple, by the numbers of its terms in one graph.
pub type Ids = [Id; 3];

/// After a change, call [`infer`](Self::infer) before reading what follows.
#[derive(Clone)]
pub struct Graph {
    terms: Dictionary,
    index: Index,
    rules: Arc<RuleSet>,
    changes: infer::Changes,
}

/// What is wrong with a stated triple.
pub struct Finding {
    pub axiom: Ids,
    pub message: String,
    pub hint: Option<String>,
}

impl Default for Graph {
    fn default() -> Self {
        let mut terms = Dictionary::default();
        for word in words::ALL {
            terms.intern(NamedNode::new_unchecked(*word).into());
        }
        Self { terms, index: Index::default(), rules: RuleSet::general(), changes: infer::Changes::default() }
    }
}

/// The one spelling of a value: `"07"^^xsd:int` is `7`.
pub fn canonical(term: Term) -> Term {
    if term.is_literal() { ExpressionTerm::from(term).into() } else { term }
}

impl Graph {
    /// Whether it is at its limit, where inference stops.
    pub fn is_full(&self) -> bool {
        self.index.len() >= MAX_TRIPLES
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
        self.find(triple).is_some_and(|ids| self.index.is_stated(ids))
    }

    /// States a triple.
    pub fn insert(&mut self, triple: Triple) -> Ids {
        let ids = [triple.subject.into(), triple.predicate.into(), triple.object].map(|term| self.terms.intern(term));
        if self.add(ids) {
            self.changes.added.push(ids);
        }
        self.index.set_stated(ids, true);
        self.changes.touches_definitions |= definitions::can_depend_on(ids);
        self.release(ids);
        ids
    }

    /// Takes back a triple, if it is stated.
    pub fn remove(&mut self, triple: &Triple) {
        if let Some(ids) = self.find(triple).filter(|&ids| self.index.is_stated(ids)) {
            self.index.set_stated(ids, false);
            self.changes.retracted.push(ids);
            self.changes.touches_definitions |= definitions::can_depend_on(ids);
        }
    }

    /// Adds a triple as inferred. Gives whether it is new.
    fn add(&mut self, triple: Ids) -> bool {
        let is_new = self.index.add(triple);
        if is_new {
            triple.into_iter().for_each(|id| self.terms.hold(id));
        }
        is_new
    }

    fn release(&mut self, triple: Ids) {
        triple.into_iter().for_each(|id| self.terms.release(id));
    }

    pub fn view(&self) -> View<'_> {
        View { graph: self, overlay: None }
    }

    /// The triples that have these terms, where they are given. An unnamed property, such as the inverse of another, has
    /// triples too, but they are no RDF, and come only when it is asked for.
    pub fn triples(&self, pattern: [Option<&Term>; 3]) -> Vec<[Term; 3]> {
        let ids = pattern.map(|term| term.map(|term| self.terms.find(canonical(term.clone()).as_ref())));
        if ids.contains(&Some(None)) {
            return Vec::new();
        }
        let is_shown = |&[_, property, _]: &Ids| pattern[1].is_some() || self.terms.get(property).is_named_node();
        let found = self.index.matching(ids.map(Option::flatten)).filter(is_shown);
        found.map(|ids| ids.map(|id| self.terms.get(id).clone())).collect()
    }

    /// The members of a stated list, if it is well formed.
    pub fn members(&self, list: &Term) -> Option<Vec<Term>> {
        let members = self.list(self.terms.find(list.as_ref())?)?;
        Some(members.into_iter().map(|member| self.terms.get(member).clone()).collect())
    }

    /// The rules about individuals that the graph's definitions stand for. It is the same allocation until they change.
    pub fn definitions(&self) -> Arc<[Rule<Term>]> {
        self.rules.about_individuals(&self.terms)
    }

    /// The axioms that the graph contradicts, and those that inference cannot use.
    pub fn review(&self) -> [Vec<Finding>; 2] {
        [contradictions::find(self), unused::find(self)]
    }
}
