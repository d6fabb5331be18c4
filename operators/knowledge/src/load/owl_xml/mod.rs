//! OWL/XML, to the triples that "OWL 2 Mapping to RDF Graphs" gives for it. Its rules take SWRL's RDF syntax.
//!
//! The annotations of axioms are left out, except for those of rules.

mod axioms;
mod expressions;
mod rules;
mod tree;

use crate::term::is_iri;
use oxigraph::model::vocab::rdf;
use oxigraph::model::{BlankNode, Literal, NamedNode, NamedOrBlankNode, Term, Triple};
use std::collections::BTreeMap;
use tree::{Document, Element};

const OWL: &str = "http://www.w3.org/2002/07/owl#";
const PLAIN_LITERAL: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#PlainLiteral";

pub struct SyntaxError {
    pub message: String,
    pub offset: usize,
}

type Outcome<T> = Result<T, SyntaxError>;

fn owl(name: &str) -> NamedNode {
    NamedNode::new_unchecked(format!("{OWL}{name}"))
}

pub struct Reader<'a> {
    document: Document<'a>,
    base: String,
    pub prefixes: BTreeMap<String, String>,
    ontology: Term,
    blanks: usize,
    /// Those of the element at hand.
    triples: Vec<Triple>,
}

impl<'a> Reader<'a> {
    /// None if the text is no OWL/XML. `base` is for a document that names none.
    pub fn open(text: &'a str, base: &str) -> Option<Self> {
        let (document, root) = Document::open(text).ok()?;
        // In RDF/XML too the root can be an `owl:Ontology`.
        if root.name != "Ontology" || root.attribute("rdf:about").is_some() {
            return None;
        }
        let name = root.attribute("ontologyIRI").filter(|name| is_iri(name));
        let base = root.attribute("xml:base").or(name).unwrap_or(base).into();
        let ontology =
            name.map_or(BlankNode::new_unchecked("ontology").into(), |name| NamedNode::new_unchecked(name).into());
        let prefixes = crate::sparql::prefixes(BTreeMap::new());
        let mut reader = Self { document, base, prefixes, ontology, blanks: 0, triples: Vec::new() };
        reader.add(&reader.ontology.clone(), rdf::TYPE, owl("Ontology"));
        Some(reader)
    }

    /// The triples of the next axiom, and where it starts.
    pub fn next_axiom(&mut self) -> Outcome<Option<(Vec<Triple>, usize)>> {
        let Some(element) = self.document.next_child()? else { return Ok(None) };
        let ontology = self.ontology.clone();
        match element.name.as_str() {
            "Prefix" => {
                let [name, iri] = [attribute(&element, "name")?, attribute(&element, "IRI")?];
                self.prefixes.insert(name.into(), iri.into());
            }
            "Import" => {
                let imported = self.iri(element.text.trim(), &element)?;
                self.add(&ontology, owl("imports"), imported);
            }
            "Annotation" => self.annotate(&ontology, &element)?,
            "DLSafeRule" => self.rule(&element)?,
            _ => self.axiom(&element)?,
        }
        Ok(Some((std::mem::take(&mut self.triples), element.offset)))
    }

    /// The callers see to it that the subject is no literal.
    fn add(&mut self, subject: &Term, property: impl Into<NamedNode>, object: impl Into<Term>) {
        if let Ok(subject) = NamedOrBlankNode::try_from(subject.clone()) {
            self.triples.push(Triple::new(subject, property, object));
        }
    }

    fn blank(&mut self) -> Term {
        self.blanks += 1;
        BlankNode::new_unchecked(format!("made{}", self.blanks)).into()
    }

    /// A new blank node of this class.
    fn node(&mut self, class: impl Into<Term>) -> Term {
        let node = self.blank();
        self.add(&node, rdf::TYPE, class);
        node
    }

    fn list(&mut self, members: Vec<Term>) -> Term {
        members.into_iter().rev().fold(rdf::NIL.into(), |rest, member| {
            let cell = self.blank();
            self.add(&cell, rdf::FIRST, member);
            self.add(&cell, rdf::REST, rest);
            cell
        })
    }

    fn annotate(&mut self, subject: &Term, annotation: &Element) -> Outcome<()> {
        let [property, value] = operands(annotation)?;
        let property = self.entity(property)?;
        let value = self.term(value)?;
        self.add(subject, property, value);
        Ok(())
    }

    /// Protégé writes a relative IRI as what follows the base, whatever that ends with, and reads it so.
    fn iri(&self, text: &str, element: &Element) -> Outcome<NamedNode> {
        let base = if text.starts_with('#') { self.base.trim_end_matches('#') } else { &self.base };
        checked(if is_iri(text) { text.into() } else { format!("{base}{text}") }, element)
    }

    fn abbreviated_iri(&self, text: &str, element: &Element) -> Outcome<NamedNode> {
        let (prefix, local) = text.split_once(':').unwrap_or(("", text));
        let namespace =
            self.prefixes.get(prefix).ok_or_else(|| element.error(format!("unknown prefix `{prefix}:`")))?;
        checked(format!("{namespace}{local}"), element)
    }

    /// The IRI of a class, a property, an individual or the like.
    fn entity(&self, element: &Element) -> Outcome<NamedNode> {
        match element.attribute("abbreviatedIRI") {
            Some(text) => self.abbreviated_iri(text, element),
            None => self.iri(attribute(element, "IRI")?, element),
        }
    }

    fn literal(&self, element: &Element) -> Outcome<Literal> {
        let text = element.text.as_str();
        match (element.attribute("xml:lang").filter(|tag| !tag.is_empty()), element.attribute("datatypeIRI")) {
            (Some(tag), _) => Literal::new_language_tagged_literal(text, tag)
                .map_err(|error| element.error(format!("`{tag}` is not a language: {error}"))),
            (None, None | Some(PLAIN_LITERAL)) => Ok(Literal::new_simple_literal(text)),
            (None, Some(datatype)) => Ok(Literal::new_typed_literal(text, self.iri(datatype, element)?)),
        }
    }
}

fn checked(iri: String, element: &Element) -> Outcome<NamedNode> {
    if is_iri(&iri) { Ok(NamedNode::new_unchecked(iri)) } else { Err(element.error(format!("<{iri}> is not an IRI"))) }
}

fn attribute<'e>(element: &'e Element, name: &str) -> Outcome<&'e str> {
    element.attribute(name).ok_or_else(|| element.error(format!("`{}` needs the attribute `{name}`", element.name)))
}

/// An element's children, less its annotations.
fn all_operands(element: &Element) -> Vec<&Element> {
    element.children.iter().filter(|child| child.name != "Annotation").collect()
}

fn operands<const COUNT: usize>(element: &Element) -> Outcome<[&Element; COUNT]> {
    all_operands(element).try_into().map_err(|given: Vec<_>| {
        let noun = if COUNT == 1 { "part" } else { "parts" };
        element.error(format!("`{}` takes {COUNT} {noun}, and has {}", element.name, given.len()))
    })
}

/// An element's first operand, and the others.
fn head_and_rest(element: &Element) -> Outcome<(&Element, Vec<&Element>)> {
    let mut rest = all_operands(element);
    if rest.is_empty() {
        return Err(element.error(format!("`{}` is empty", element.name)));
    }
    Ok((rest.remove(0), rest))
}

fn unknown(element: &Element) -> SyntaxError {
    element.error(format!("OWL/XML has no `{}` in this place", element.name))
}
