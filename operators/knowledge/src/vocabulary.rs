//! What an ontology says about names, for queries that are being compiled.

use super::graph::Graph;
use super::sparql::split;
use dsm_runtime::Type;
use oxigraph::model::vocab::{rdfs, xsd};
use oxigraph::model::{NamedNode, Term};
use std::collections::{BTreeSet, HashSet};

/// The graph holds each chain of subclasses or subproperties as one triple, and an equivalence as one in each direction.
pub fn synonyms(graph: &Graph, name: &str) -> [BTreeSet<String>; 2] {
    let [mut same, mut above] = [BTreeSet::new(), BTreeSet::new()];
    let local =
        |term: &Term| if let Term::NamedNode(iri) = term { Some(split(iri.as_str()).1.to_string()) } else { None };
    for iri in graph.iris().filter(|iri| split(iri).1 == name) {
        let concept = Term::from(NamedNode::new_unchecked(iri));
        for link in [rdfs::SUB_CLASS_OF, rdfs::SUB_PROPERTY_OF].map(Term::from) {
            let under =
                |term: &Term| graph.triples([None, Some(&link), Some(term)]).into_iter().map(|[lower, ..]| lower);
            let over = |term: &Term| -> HashSet<Term> {
                graph.triples([Some(term), Some(&link), None]).into_iter().map(|[.., upper]| upper).collect()
            };
            let strictly_over = |term: &Term| -> HashSet<Term> {
                over(term).into_iter().filter(|upper| !over(upper).contains(term)).collect()
            };
            same.extend(under(&concept).filter_map(|lower| local(&lower)));
            let uppers = strictly_over(&concept);
            let further: HashSet<Term> = uppers.iter().flat_map(strictly_over).collect();
            above.extend(uppers.difference(&further).filter_map(local));
        }
    }
    [same, above]
}

pub fn type_of_values(graph: &Graph, property: &str) -> Option<Type> {
    let of = |[.., value]: [Term; 3]| match value {
        Term::Literal(literal) => match literal.datatype() {
            xsd::INTEGER => Type::Int,
            xsd::DECIMAL | xsd::DOUBLE | xsd::FLOAT => Type::Float,
            xsd::BOOLEAN => Type::Bool,
            xsd::DATE_TIME => Type::Time,
            _ => Type::String,
        },
        _ => Type::Iri,
    };
    let types = graph.triples([None, Some(&NamedNode::new_unchecked(property).into()), None]).into_iter().map(of);
    types.reduce(|a, b| a.unify(b).unwrap_or(Type::String))
}
