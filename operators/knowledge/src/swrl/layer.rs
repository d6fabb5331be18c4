//! Facts that rules have concluded, indexed for each way in which an atom asks for them.

use crate::logic::Node;
use foldhash::{HashMap, HashSet};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fact {
    pub subject: Node,
    pub property: Node,
    pub object: Node,
}

impl Fact {
    pub fn new(subject: &Node, property: &Node, object: &Node) -> Self {
        Self { subject: subject.clone(), property: property.clone(), object: object.clone() }
    }
}

/// A property, with a subject, an object or neither.
type Key = (Option<Node>, Node, Option<Node>);

#[derive(Default)]
pub struct Layer {
    /// In the order of their arrival.
    pub facts: Vec<Fact>,
    /// The sum of their objects' weights.
    pub weight: usize,
    all: HashSet<Fact>,
    index: HashMap<Key, Vec<u32>>,
}

impl Layer {
    pub fn clear(&mut self) {
        self.facts.clear();
        self.all.clear();
        self.index.clear();
        self.weight = 0;
    }

    pub fn contains(&self, fact: &Fact) -> bool {
        self.all.contains(fact)
    }

    /// Adds a fact that it lacks.
    pub fn insert(&mut self, fact: Fact) {
        for (subject, object) in [(None, None), (Some(&fact.subject), None), (None, Some(&fact.object))] {
            let key = (subject.cloned(), fact.property.clone(), object.cloned());
            self.index.entry(key).or_default().push(self.facts.len() as u32);
        }
        self.weight += fact.object.weight();
        self.all.insert(fact.clone());
        self.facts.push(fact);
    }

    /// The facts of a property, with this subject or this object if one is given; not both.
    pub fn find(&self, subject: Option<&Node>, property: &Node, object: Option<&Node>) -> impl Iterator<Item = &Fact> {
        let key = (!self.facts.is_empty()).then(|| (subject.cloned(), property.clone(), object.cloned()));
        key.and_then(|key| self.index.get(&key)).into_iter().flatten().map(|at| &self.facts[*at as usize])
    }
}
