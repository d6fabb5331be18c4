//! The classes, properties and individuals of a program's ontologies.

use dsm_knowledge::Ontology;
use lsp_types::{CompletionItem, CompletionItemKind, Documentation};
use oxigraph::model::Term;
use oxigraph::model::vocab::{rdf, rdfs};
use std::collections::BTreeMap;

const OWL: &str = "http://www.w3.org/2002/07/owl#";
const DEFINITION: &str = "http://www.w3.org/2004/02/skos/core#definition";

/// A name that is used in several ways counts as the last of these.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Sort {
    #[default]
    Individual,
    Property,
    Class,
}

#[derive(Default)]
struct Entry {
    sort: Sort,
    comment: Option<String>,
}

fn iri(term: &Term) -> &str {
    if let Term::NamedNode(node) = term { node.as_str() } else { "" }
}

/// What a triple's subject and object must be.
fn sorts(property: &str, object: &str) -> (Sort, Sort) {
    let of_owl = object.strip_prefix(OWL).unwrap_or_default();
    if property == rdfs::SUB_CLASS_OF.as_str() {
        (Sort::Class, Sort::Class)
    } else if property == rdfs::SUB_PROPERTY_OF.as_str() {
        (Sort::Property, Sort::Property)
    } else if property == rdfs::DOMAIN.as_str() || property == rdfs::RANGE.as_str() {
        (Sort::Property, Sort::Class)
    } else if property != rdf::TYPE.as_str() {
        (Sort::Individual, Sort::Individual)
    } else if of_owl == "Class" || object == rdfs::CLASS.as_str() {
        (Sort::Class, Sort::Class)
    } else if of_owl.ends_with("Property") || object == rdf::PROPERTY.as_str() {
        (Sort::Property, Sort::Class)
    } else {
        (Sort::Individual, Sort::Class)
    }
}

/// The local names in a namespace that can follow its prefix. Classes come first, and then properties.
pub fn terms(ontology: &Ontology, namespace: &str) -> Vec<CompletionItem> {
    let is_plain = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    let triples = ontology.matching([None, None, None]);
    let mut entries = BTreeMap::<&str, Entry>::new();
    for [subject, property, object] in &triples {
        let (of_subject, of_object) = sorts(iri(property), iri(object));
        for (term, sort) in [(subject, of_subject), (property, Sort::Property), (object, of_object)] {
            let Some(name) = iri(term).strip_prefix(namespace).filter(is_plain) else { continue };
            let entry = entries.entry(name).or_default();
            entry.sort = entry.sort.max(sort);
            if let Term::Literal(text) = object
                && term == subject
                && [rdfs::COMMENT.as_str(), DEFINITION].contains(&iri(property))
            {
                entry.comment = Some(text.value().into());
            }
        }
    }
    let mut entries: Vec<(&str, Entry)> = entries.into_iter().collect();
    entries.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.sort));
    entries.into_iter().map(|(name, entry)| item(name, entry)).collect()
}

fn item(name: &str, entry: Entry) -> CompletionItem {
    let (kind, detail) = match entry.sort {
        Sort::Class => (CompletionItemKind::Class, "class"),
        Sort::Property => (CompletionItemKind::Property, "property"),
        Sort::Individual => (CompletionItemKind::Value, "individual"),
    };
    CompletionItem {
        label: name.into(),
        kind: Some(kind),
        detail: Some(detail.into()),
        documentation: entry.comment.map(Documentation::String),
        ..CompletionItem::default()
    }
}
