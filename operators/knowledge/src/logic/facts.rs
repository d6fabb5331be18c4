//! Looks up triples, and remembers them for as long as the store does not change.

use super::{EvaluationError, Node, terms};
use crate::{Ontology, Store};
use foldhash::HashMap;
use oxigraph::model::Term;
use std::sync::Arc;

/// The most that is remembered, by [`Node::weight`]. A larger answer is the only one kept.
const MAX_WEIGHT: usize = 200_000;

type Pairs = Arc<[(Node, Node)]>;

enum FactSource<'a> {
    Store(Arc<Store>),
    Files(&'a Ontology),
}

pub struct Facts<'a> {
    source: FactSource<'a>,
    version: u64,
    known: HashMap<(Option<Node>, Node, Option<Node>), Pairs>,
    weight: usize,
}

impl<'a> Facts<'a> {
    pub fn of_store(store: Arc<Store>) -> Self {
        Self::new(FactSource::Store(store))
    }

    pub fn of_files(ontology: &'a Ontology) -> Self {
        Self::new(FactSource::Files(ontology))
    }

    fn new(source: FactSource<'a>) -> Self {
        Self { source, version: 0, known: HashMap::default(), weight: 0 }
    }

    /// Forgets all if the store has changed, and says whether it has.
    pub fn refresh(&mut self) -> bool {
        let FactSource::Store(store) = &self.source else { return false };
        let version = store.version();
        let changed = std::mem::replace(&mut self.version, version) != version;
        if changed {
            self.forget();
        }
        changed
    }

    fn forget(&mut self) {
        self.known.clear();
        self.weight = 0;
    }

    /// The subjects and objects that a property links, within those given. They come in [`Node::order`].
    pub fn pairs(
        &mut self,
        subject: Option<&Node>,
        property: &Node,
        object: Option<&Node>,
    ) -> Result<Pairs, EvaluationError> {
        let is_stored = |node: &Node| matches!(node, Node::Iri(_) | Node::Blank(_));
        if !is_stored(property) || !subject.is_none_or(is_stored) || object == Some(&Node::Tuple) {
            return Ok(Pairs::default());
        }
        if let Some(value @ (Node::Bool(_) | Node::Int(_) | Node::Real(_) | Node::Time(_))) = object {
            // The store tells `1` from `1.0`, so it cannot be asked for a value.
            let all = self.pairs(subject, property, None)?;
            let start = all.partition_point(|(_, other)| other.order(value).is_lt());
            return Ok(all[start..].iter().take_while(|(_, other)| other == value).cloned().collect());
        }
        let key = (subject.cloned(), property.clone(), object.cloned());
        if let Some(pairs) = self.known.get(&key) {
            return Ok(pairs.clone());
        }
        let pairs = self.fetch([subject, Some(property), object])?;
        let nodes = subject.into_iter().chain(object).chain(pairs.iter().map(|(_, object)| object));
        let weight = 1 + nodes.map(Node::weight).sum::<usize>();
        if self.weight + weight > MAX_WEIGHT {
            self.forget();
        }
        self.weight += weight;
        self.known.insert(key, pairs.clone());
        Ok(pairs)
    }

    fn fetch(&self, pattern: [Option<&Node>; 3]) -> Result<Pairs, EvaluationError> {
        let terms = pattern.map(|node| node.map(Node::to_term));
        if terms.contains(&Some(None)) {
            return Ok(Pairs::default());
        }
        let terms: [Option<Term>; 3] = terms.map(Option::flatten);
        let pattern = terms.each_ref().map(Option::as_ref);
        let triples = match &self.source {
            FactSource::Store(store) => store.matching(pattern).map_err(EvaluationError::Store)?,
            FactSource::Files(ontology) => ontology.matching(pattern),
        };
        let mut pairs: Vec<_> = triples.into_iter().map(|[s, _, o]| (Node::of_term(s), Node::of_term(o))).collect();
        pairs.sort_by(|a, b| a.1.order(&b.1).then_with(|| a.0.order(&b.0)));
        pairs.dedup();
        Ok(pairs.into())
    }

    pub fn objects(&mut self, subject: &Node, property: &Node) -> Result<Vec<Node>, EvaluationError> {
        Ok(self.pairs(Some(subject), property, None)?.iter().map(|(_, object)| object.clone()).collect())
    }

    pub fn holds(&mut self, subject: &Node, property: &Node, object: &Node) -> Result<bool, EvaluationError> {
        let pairs = self.pairs(Some(subject), property, None)?;
        let start = pairs.partition_point(|(_, other)| other.order(object).is_lt());
        Ok(pairs[start..].iter().take_while(|(_, other)| other.order(object).is_eq()).any(|(_, other)| other == object))
    }

    /// The members of an RDF list; none if it is broken, or has more than `most`.
    pub fn list(&mut self, list: &Node, most: usize) -> Result<Option<Vec<Node>>, EvaluationError> {
        let mut cell = list.clone();
        let mut members = Vec::new();
        while cell != terms().nil {
            let first = self.objects(&cell, &terms().first)?;
            let rest = self.objects(&cell, &terms().rest)?;
            let (Some(first), Some(rest), true) = (first.first(), rest.first(), members.len() < most) else {
                return Ok(None);
            };
            members.push(first.clone());
            cell = rest.clone();
        }
        Ok(Some(members))
    }
}
