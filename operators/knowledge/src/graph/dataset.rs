//! The graph as Oxigraph's evaluator sees it.

use super::terms::Id;
use super::{Ids, View, canonical};
use oxigraph::model::Term;
use spareval::{InternalQuad, QueryableDataset};
use std::convert::Infallible;
use std::rc::Rc;

#[derive(PartialEq, Eq, Hash)]
pub enum QueryTerm {
    Known(Id),
    /// A term of the query that the graph lacks.
    Other(Rc<Term>),
}

impl Clone for QueryTerm {
    fn clone(&self) -> Self {
        super::cancel::check();
        match self {
            Self::Known(id) => Self::Known(*id),
            Self::Other(term) => Self::Other(term.clone()),
        }
    }
}

impl<'a> QueryableDataset<'a> for View<'a> {
    type InternalTerm = QueryTerm;
    type Error = Infallible;

    fn internal_quads_for_pattern(
        &self,
        subject: Option<&QueryTerm>,
        predicate: Option<&QueryTerm>,
        object: Option<&QueryTerm>,
        graph_name: Option<Option<&QueryTerm>>,
    ) -> impl Iterator<Item = Result<InternalQuad<QueryTerm>, Infallible>> + use<'a> {
        let view = *self;
        let pattern = [subject, predicate, object];
        let possible =
            graph_name == Some(None) && !pattern.iter().any(|node| matches!(node, Some(QueryTerm::Other(_))));
        let ids = pattern.map(|node| if let Some(QueryTerm::Known(id)) = node { Some(*id) } else { None });
        let hidden = view.hidden();
        let is_shown = move |&[s, p, o]: &Ids| {
            view.term(p).is_named_node() && Some(o) != hidden && (Some(s) != hidden || ids[0].is_some())
        };
        possible.then(|| view.matching(ids)).into_iter().flatten().filter(is_shown).map(|ids| {
            super::cancel::check();
            let [subject, predicate, object] = ids.map(QueryTerm::Known);
            Ok(InternalQuad { subject, predicate, object, graph_name: None })
        })
    }

    fn internalize_term(&self, term: Term) -> Result<QueryTerm, Infallible> {
        let term = canonical(term);
        Ok(self.find(term.as_ref()).map_or_else(|| QueryTerm::Other(Rc::new(term)), QueryTerm::Known))
    }

    fn externalize_term(&self, node: QueryTerm) -> Result<Term, Infallible> {
        Ok(match node {
            QueryTerm::Known(id) => self.term(id).clone(),
            QueryTerm::Other(term) => Rc::unwrap_or_clone(term),
        })
    }
}
