//! Traces a property or a class of an event back to the annotations from which it can follow.

use super::{iri, is_a, objects, owl, subjects};
use crate::graph::{Graph, Rule, Slot};
use dsm_runtime::rdf::Link;
use oxigraph::model::Term;
use oxigraph::model::vocab::{rdf, rdfs};
use std::collections::{BTreeSet, HashMap};

/// Where the event stands in a triple.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum End {
    Subject,
    Object,
}

impl End {
    fn opposite(self) -> Self {
        if self == Self::Subject { Self::Object } else { Self::Subject }
    }
}

/// Something that can hold of the event.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Goal {
    Property(Term, End),
    /// It is of this class, or of any.
    Class(Option<Term>),
}

pub fn of(graph: &Graph, property: &str, class: Option<&str>, annotated: &[&str]) -> BTreeSet<(String, Link)> {
    let start = if property == rdf::TYPE.as_str() {
        Goal::Class(class.map(iri))
    } else {
        Goal::Property(iri(property), End::Subject)
    };
    let rules = graph.definitions();
    let mut search = Search { graph, rules: &rules, work: vec![(start, Link::Value)] };
    let mut reached: HashMap<Goal, BTreeSet<Link>> = HashMap::new();
    while let Some((goal, link)) = search.work.pop() {
        if reached.entry(goal.clone()).or_default().insert(link.clone()) {
            match goal {
                Goal::Property(property, end) => search.property(&property, end, &link),
                Goal::Class(class) => search.class(class.as_ref(), &link),
            }
        }
    }
    let links = |property: &&str| {
        let links = reached.get(&Goal::Property(iri(property), End::Subject)).into_iter().flatten();
        links.map(|link| (property.to_string(), link.clone())).collect::<Vec<_>>()
    };
    annotated.iter().flat_map(links).collect()
}

struct Search<'a> {
    graph: &'a Graph,
    rules: &'a [Rule<Term>],
    /// Goals, each with how it leads to the first.
    work: Vec<(Goal, Link)>,
}

impl Search<'_> {
    fn push(&mut self, properties: Vec<Term>, end: End, link: &Link) {
        self.work.extend(properties.into_iter().map(|property| (Goal::Property(property, end), link.clone())));
    }

    fn property(&mut self, property: &Term, end: End, link: &Link) {
        let graph = self.graph;
        self.push(subjects(graph, rdfs::SUB_PROPERTY_OF, property), end, link);
        self.push(objects(graph, property, owl("sameAs")), end, link);
        self.push(objects(graph, property, owl("inverseOf")), end.opposite(), link);
        if is_a(graph, property, "SymmetricProperty") {
            self.push(vec![property.clone()], end.opposite(), link);
        }
        if *link == Link::Value && is_a(graph, property, "TransitiveProperty") {
            let onwards = match end {
                _ if property.is_blank_node() => Link::Definition,
                End::Subject => Link::Path(property.to_string()),
                End::Object => Link::Path(format!("^{property}")),
            };
            self.push(vec![property.clone()], end, &onwards);
        }
        // The classes have their own goals.
        if *property != Term::from(rdf::TYPE) {
            for rule in self.rules.iter().filter(|rule| rule.conclusion[1].term() == Some(property)) {
                self.premises(rule, &rule.conclusion[if end == End::Subject { 0 } else { 2 }]);
            }
        }
    }

    fn class(&mut self, class: Option<&Term>, link: &Link) {
        let graph = self.graph;
        let is_asked_for = *link == Link::Value;
        let type_property = Term::from(rdf::TYPE);
        self.push(vec![type_property.clone()], End::Subject, link);
        if is_asked_for {
            self.push(vec![type_property.clone()], End::Subject, &Link::Path(rdfs::SUB_CLASS_OF.to_string()));
        }
        for (word, end) in [(rdfs::DOMAIN, End::Subject), (rdfs::RANGE, End::Object)] {
            for [property, _, class] in graph.triples([None, Some(&word.into()), class]) {
                let link = match class {
                    Term::NamedNode(class) if is_asked_for => Link::Class(class.into_string()),
                    _ => Link::Definition,
                };
                self.push(vec![property], end, &link);
            }
        }
        let narrower = class.map(|class| [subjects(graph, rdfs::SUB_CLASS_OF, class), vec![class.clone()]].concat());
        for rule in self.rules {
            if let [member, Slot::Is(property), Slot::Is(concluded)] = &rule.conclusion
                && *property == type_property
                && narrower.as_ref().is_none_or(|narrower| narrower.contains(concluded))
            {
                self.premises(rule, member);
            }
        }
    }

    /// Follows the premises that are about the `event`.
    fn premises(&mut self, rule: &Rule<Term>, event: &Slot<Term>) {
        for [subject, property, object] in &rule.premises {
            let Some(property) = property.term() else { continue };
            let goal = match object {
                Slot::Is(class) if subject == event && *property == Term::from(rdf::TYPE) => {
                    Goal::Class(Some(class.clone()))
                }
                _ if subject == event => Goal::Property(property.clone(), End::Subject),
                _ if object == event => Goal::Property(property.clone(), End::Object),
                _ => continue,
            };
            self.work.push((goal, Link::Definition));
        }
    }
}
