//! The graph as Oxigraph's evaluator sees it.

use super::terms::Id;
use super::{Graph, canonical};
use oxigraph::model::Term;
use spareval::{InternalQuad, QueryableDataset};
use std::convert::Infallible;
use std::rc::Rc;

#[derive(PartialEq, Eq, Hash)]
pub enum Node {
    Known(Id),
    /// A term of the query that the graph lacks.
    Other(Rc<Term>),
}

impl Clone for Node {
    fn clone(&self) -> Self {
        super::cancel::check();
        match self {
            Self::Known(id) => Self::Known(*id),
            Self::Other(term) => Self::Other(term.clone()),
        }
    }
}

impl<'a> QueryableDataset<'a> for &'a Graph {
    type InternalTerm = Node;
    type Error = Infallible;

    fn internal_quads_for_pattern(
        &self,
        subject: Option<&Node>,
        predicate: Option<&Node>,
        object: Option<&Node>,
        graph_name: Option<Option<&Node>>,
    ) -> impl Iterator<Item = Result<InternalQuad<Node>, Infallible>> + use<'a> {
        let (graph, pattern): (&'a Graph, _) = (self, [subject, predicate, object]);
        let possible = graph_name == Some(None) && !pattern.iter().any(|node| matches!(node, Some(Node::Other(_))));
        let ids = pattern.map(|node| if let Some(Node::Known(id)) = node { Some(*id) } else { None });
        possible.then(|| graph.matching(ids)).into_iter().flatten().map(|ids| {
            super::cancel::check();
            let [subject, predicate, object] = ids.map(Node::Known);
            Ok(InternalQuad { subject, predicate, object, graph_name: None })
        })
    }

    fn internalize_term(&self, term: Term) -> Result<Node, Infallible> {
        let term = canonical(term);
        Ok(self.terms.find(term.as_ref()).map_or_else(|| Node::Other(Rc::new(term)), Node::Known))
    }

    fn externalize_term(&self, node: Node) -> Result<Term, Infallible> {
        Ok(match node {
            Node::Known(id) => self.terms.get(id).clone(),
            Node::Other(term) => Rc::unwrap_or_clone(term),
        })
    }
}
