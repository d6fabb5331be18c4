//! The names under which a stream can have an attribute.

use super::{iri, objects, owl, subjects};
use crate::graph::Graph;
use crate::sparql::split;
use oxigraph::model::Term;
use oxigraph::model::vocab::rdfs;
use std::collections::{BTreeSet, HashSet};

fn local_name(term: &Term) -> Option<String> {
    if let Term::NamedNode(iri) = term { Some(split(iri.as_str()).1.to_string()) } else { None }
}

/// Whether a term is a concept of the ontology's own, unlike `owl:Thing` or a restriction, under which anything can stand.
fn is_concept(term: &Term) -> bool {
    let is_built_in =
        |iri: &str| crate::sparql::prefixes(Default::default()).values().any(|start| iri.starts_with(start));
    matches!(term, Term::NamedNode(iri) if !is_built_in(iri.as_str()))
}

/// The graph holds each chain of subclasses or subproperties as one triple, and an equivalence as one in each direction.
pub fn of(graph: &Graph, name: &str) -> [BTreeSet<String>; 3] {
    let mut narrower = BTreeSet::new();
    let mut wider = BTreeSet::new();
    let mut siblings = BTreeSet::new();
    for concept in graph.iris().filter(|iri| split(iri).1 == name).map(iri) {
        narrower.extend(objects(graph, &concept, owl("sameAs")).iter().filter_map(local_name));
        for (link, disjoint) in [(rdfs::SUB_CLASS_OF, "disjointWith"), (rdfs::SUB_PROPERTY_OF, "propertyDisjointWith")]
        {
            let strictly_over = |term: &Term| -> HashSet<Term> {
                let is_strict = |upper: &Term| is_concept(upper) && !objects(graph, upper, link).contains(term);
                objects(graph, term, link).into_iter().filter(is_strict).collect()
            };
            narrower.extend(subjects(graph, link, &concept).iter().filter_map(local_name));
            let uppers = strictly_over(&concept);
            let further: HashSet<Term> = uppers.iter().flat_map(strictly_over).collect();
            let others = disjoint_from(graph, &concept, disjoint);
            let is_other = |term: &Term| {
                others.contains(term) || objects(graph, term, link).iter().any(|upper| others.contains(upper))
            };
            for parent in uppers.difference(&further) {
                wider.extend(local_name(parent));
                siblings
                    .extend(subjects(graph, link, parent).iter().filter(|term| !is_other(term)).filter_map(local_name));
            }
        }
    }
    [narrower, wider, siblings]
}

/// What a concept is said to be disjoint with: by `word`, or as a member of the same list of disjoint things.
fn disjoint_from(graph: &Graph, concept: &Term, word: &str) -> Vec<Term> {
    let mut others = [objects(graph, concept, owl(word)), subjects(graph, owl(word), concept)].concat();
    let groups =
        ["members", "disjointUnionOf"].into_iter().flat_map(|word| graph.triples([None, Some(&owl(word)), None]));
    for members in groups.filter_map(|[.., list]| graph.members(&list)).filter(|members| members.contains(concept)) {
        others.extend(members.into_iter().filter(|member| member != concept));
    }
    others
}
