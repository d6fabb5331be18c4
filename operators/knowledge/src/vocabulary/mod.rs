//! What a network's ontologies and `assert`s say about names, for queries and rules that are being compiled.

mod sources;
mod synonyms;

use super::graph::Graph;
use super::ontology::HashedGraph;
use super::sparql::{Asserted, either, type_of_datatype, type_of_term};
use dsm_runtime::Type;
use dsm_runtime::rdf::{Link, Vocabulary};
use oxigraph::model::vocab::{rdf, rdfs};
use oxigraph::model::{NamedNode, Term};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::sync::Arc;

pub const SAME_AS: &str = "http://www.w3.org/2002/07/owl#sameAs";
pub const EQUIVALENT_CLASS: &str = "http://www.w3.org/2002/07/owl#equivalentClass";

fn iri(text: &str) -> Term {
    NamedNode::new_unchecked(text).into()
}

fn owl(name: &str) -> Term {
    iri(&format!("http://www.w3.org/2002/07/owl#{name}"))
}

fn subjects(graph: &Graph, property: impl Into<Term>, object: &Term) -> Vec<Term> {
    graph.triples([None, Some(&property.into()), Some(object)]).into_iter().map(|[subject, ..]| subject).collect()
}

fn objects(graph: &Graph, subject: &Term, property: impl Into<Term>) -> Vec<Term> {
    graph.triples([Some(subject), Some(&property.into()), None]).into_iter().map(|[.., object]| object).collect()
}

/// Whether a property is of this class of OWL's, such as `TransitiveProperty`.
fn is_a(graph: &Graph, property: &Term, class: &str) -> bool {
    objects(graph, property, rdf::TYPE).contains(&owl(class))
}

#[derive(Clone)]
pub struct Names {
    /// None without files, and once the store has them.
    pub files: Arc<Mutex<Option<HashedGraph>>>,
    pub asserted: Arc<Asserted>,
    /// The store is on another machine, and nothing is known of what it holds.
    pub is_remote: bool,
}

impl Names {
    pub fn graph(&self) -> Option<Arc<Graph>> {
        self.files.lock().as_ref().map(|(graph, _)| graph.clone())
    }

    /// A type for the values that a property has, and for those that an `assert` gives it; failing both, for its range.
    pub fn value_type(&self, property: &str) -> Option<Type> {
        let graph = self.graph().unwrap_or_default();
        let term = iri(property);
        let stored = graph.triples([None, Some(&term), None]).into_iter().map(|[.., value]| type_of_term(&value));
        let narrower = subjects(&graph, rdfs::SUB_PROPERTY_OF, &term);
        let writes = self.asserted.values.iter().filter(|(name, _)| *name == property || narrower.contains(&iri(name)));
        let asserted: Vec<Option<Type>> = writes.flat_map(|(_, types)| types).copied().collect();
        let range = objects(&graph, &term, rdfs::RANGE).into_iter().find_map(|range| match range {
            Term::NamedNode(datatype) => Some(type_of_datatype(datatype.as_ref())).filter(|ty| *ty != Type::String),
            _ => None,
        });
        match stored.chain(asserted.iter().flatten().copied()).reduce(either) {
            // Later values need not be whole.
            Some(Type::Int) if range == Some(Type::Float) || range.is_none() && asserted.contains(&None) => {
                Some(Type::Float)
            }
            known => known.or(range),
        }
    }
}

impl Vocabulary for Names {
    fn synonyms(&self, name: &str) -> [BTreeSet<String>; 3] {
        self.graph().map(|graph| synonyms::of(&graph, name)).unwrap_or_default()
    }

    /// The SPARQL of a query has durations as milliseconds, and so cannot compute with those of the store.
    fn type_of_values(&self, property: &str) -> Option<Type> {
        self.value_type(property).map(|ty| if ty == Type::Duration { Type::String } else { ty })
    }

    fn sources(&self, property: &str, class: Option<&str>, annotated: &[&str]) -> Option<BTreeSet<(String, Link)>> {
        let graph = self.graph().or_else(|| (!self.asserted.iris.is_empty()).then(Arc::default));
        Some(sources::of(&*graph.filter(|_| !self.is_remote)?, property, class, annotated))
    }

    fn has_range(&self, property: &str, class: &str) -> bool {
        self.graph().is_some_and(|graph| objects(&graph, &iri(property), rdfs::RANGE).contains(&iri(class)))
    }

    fn has_aliases(&self) -> bool {
        let graph = self.graph().unwrap_or_default();
        let same_as = iri(SAME_AS);
        let can_conclude_it = || graph.definitions().iter().any(|rule| rule.conclusion[1].term() == Some(&same_as));
        self.asserted.iris.contains(SAME_AS)
            || !graph.triples([None, Some(&same_as), None]).is_empty()
            || !self.asserted.iris.is_empty() && can_conclude_it()
    }
}
