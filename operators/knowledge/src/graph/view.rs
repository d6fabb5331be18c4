//! A graph as inference and queries read it: alone, or with triples that hold for one query only.

use super::index::Index;
use super::terms::Id;
use super::{Graph, Ids, canonical, words};
use oxigraph::model::{NamedNodeRef, Term, TermRef, Triple};

/// The terms that only an overlay has are numbered from here.
const FIRST_OVERLAID: Id = 1 << 31;

/// Triples on top of a graph, with what follows from both. Those that define classes and chains define nothing here.
#[derive(Default)]
pub struct Overlay {
    index: Index,
    terms: Vec<Term>,
    /// An individual that a query finds only by its name, and that is never the value of a variable.
    hidden: Option<Id>,
}

impl Overlay {
    /// The most triples, given and inferred.
    pub const MAX_TRIPLES: usize = 10_000;

    /// None if there would be more than [`MAX_TRIPLES`](Self::MAX_TRIPLES).
    pub fn new(graph: &Graph, triples: Vec<Triple>, hidden: NamedNodeRef<'_>) -> Option<Self> {
        if triples.len() > Self::MAX_TRIPLES {
            return None;
        }
        let mut overlay = Self::default();
        let mut work = Vec::new();
        for Triple { subject, predicate, object } in triples {
            work.push([subject.into(), predicate.into(), canonical(object)].map(|term| overlay.intern(graph, term)));
        }
        while let Some(next) = work.pop() {
            if !graph.index.contains(next) && overlay.index.add(next) {
                overlay.over(graph).consequences(next, &mut work);
            }
            if overlay.index.len() > Self::MAX_TRIPLES {
                return None;
            }
        }
        overlay.hidden = overlay.over(graph).find(hidden.into());
        Some(overlay)
    }

    fn intern(&mut self, graph: &Graph, term: Term) -> Id {
        self.over(graph).find(term.as_ref()).unwrap_or_else(|| {
            self.terms.push(term);
            FIRST_OVERLAID + self.terms.len() as Id - 1
        })
    }

    /// The graph must be the one that it was made for, and unchanged.
    pub fn over<'a>(&'a self, graph: &'a Graph) -> View<'a> {
        View { graph, overlay: Some(self) }
    }
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(super) graph: &'a Graph,
    pub(super) overlay: Option<&'a Overlay>,
}

impl<'a> View<'a> {
    pub(super) fn find(self, term: TermRef<'_>) -> Option<Id> {
        let overlaid = || self.overlay?.terms.iter().position(|known| known.as_ref() == term);
        self.graph.terms.find(term).or_else(|| Some(FIRST_OVERLAID + overlaid()? as Id))
    }

    pub(super) fn term(self, id: Id) -> &'a Term {
        match self.overlay {
            Some(overlay) if id >= FIRST_OVERLAID => &overlay.terms[(id - FIRST_OVERLAID) as usize],
            _ => self.graph.terms.get(id),
        }
    }

    /// False only if no triple has this term. A word is held once by the graph itself.
    pub(super) fn may_use(self, id: Id) -> bool {
        !words::is_word(id) || self.graph.terms.uses(id) > 1 || self.overlay.is_some()
    }

    pub(super) fn hidden(self) -> Option<Id> {
        self.overlay?.hidden
    }

    pub(super) fn matching(self, pattern: [Option<Id>; 3]) -> impl Iterator<Item = Ids> + use<'a> {
        let overlaid = self.overlay.into_iter().flat_map(move |overlay| overlay.index.matching(pattern));
        self.graph.index.matching(pattern).chain(overlaid)
    }
}
