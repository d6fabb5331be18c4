//! Keeps `rdf:type/rdfs:subClassOf*`, and paths like it, from repeating their solutions.
//!
//! Such a path is written for stores that do not infer. Here a thing has every class between its own and the one that is
//! asked for, and so would match once by way of each.

use super::walk::{IriRole, Visitor, Walk};
use crate::vocabulary::{EQUIVALENT_CLASS, SAME_AS};
use oxigraph::model::vocab::{rdf, rdfs};
use oxigraph::model::{NamedNode, Term};
use spargebra::algebra::{GraphPattern, PropertyPathExpression as Path};
use spargebra::term::{NamedNodePattern, TermPattern, TriplePattern};
use spargebra::{GraphUpdateOperation, Query};
use std::cell::OnceCell;
use std::fmt::Display;

pub fn simplify_class_paths(query: &Query) -> Query {
    simplified(query, query)
}

/// `pattern` is that of the `operation`.
pub fn simplify_class_paths_in(pattern: &GraphPattern, operation: &GraphUpdateOperation) -> GraphPattern {
    simplified(pattern, operation)
}

fn simplified<T: Walk>(part: &T, whole: &dyn Display) -> T {
    let mut part = part.clone();
    part.walk(&mut Simplifier { whole, text: OnceCell::new() });
    part
}

struct Simplifier<'a> {
    whole: &'a dyn Display,
    text: OnceCell<String>,
}

impl Visitor for Simplifier<'_> {
    fn iri(&mut self, _: &NamedNode, _: IriRole) -> Option<Term> {
        None
    }

    fn graph_pattern(&mut self, pattern: &mut GraphPattern) {
        if !has_upward_path(pattern) {
            return;
        }
        let mut parts = Vec::new();
        flatten(std::mem::take(pattern), &mut parts);
        while let Some((first, second, merged)) = self.next_merge(&parts) {
            parts[first] = merged;
            parts.remove(second);
        }
        let join = |left, right| GraphPattern::Join { left: Box::new(left), right: Box::new(right) };
        *pattern = parts.into_iter().reduce(join).unwrap_or_default();
    }
}

impl Simplifier<'_> {
    /// Two parts, of which the second goes up from the class at which the first ends, and the one part that they come to.
    fn next_merge(&self, parts: &[GraphPattern]) -> Option<(usize, usize, GraphPattern)> {
        let steps = || parts.iter().enumerate().filter_map(|(at, part)| Some((at, Step::of(part)?)));
        let seconds: Vec<(usize, Step<'_>)> = steps().filter(|(_, step)| goes_up(&step.path)).collect();
        let merge = |(first_at, first): &(usize, Step<'_>)| {
            let (second_at, second) =
                seconds.iter().find(|(at, second)| at != first_at && second.subject == first.object)?;
            self.only_links(first.object).then(|| (*first_at, *second_at, first.then(second)))
        };
        // The way up is made whole before it is joined to `rdf:type`.
        seconds
            .iter()
            .find_map(merge)
            .or_else(|| steps().filter(|(_, step)| step.is_type()).find_map(|step| merge(&step)))
    }

    /// Whether a node does nothing but link two patterns, as the parser's own does in the middle of a path.
    fn only_links(&self, node: &TermPattern) -> bool {
        if !matches!(node, TermPattern::Variable(_) | TermPattern::BlankNode(_)) {
            return false;
        }
        let text = self.text.get_or_init(|| self.whole.to_string());
        let name = node.to_string();
        let ends_there =
            |(at, _): &(usize, &str)| !text[at + name.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '_');
        text.match_indices(&name).filter(ends_there).count() == 2
    }
}

/// A path or a triple pattern.
struct Step<'a> {
    subject: &'a TermPattern,
    path: Path,
    object: &'a TermPattern,
}

impl<'a> Step<'a> {
    fn of(part: &'a GraphPattern) -> Option<Self> {
        match part {
            GraphPattern::Path { subject, path, object } => Some(Self { subject, path: path.clone(), object }),
            GraphPattern::Bgp { patterns } => Self::of_triple(patterns.first()?),
            _ => None,
        }
    }

    fn of_triple(TriplePattern { subject, predicate, object }: &'a TriplePattern) -> Option<Self> {
        let NamedNodePattern::NamedNode(property) = predicate else { return None };
        Some(Self { subject, path: property.clone().into(), object })
    }

    fn is_type(&self) -> bool {
        matches!(&self.path, Path::NamedNode(iri) if *iri == rdf::TYPE)
    }

    fn then(&self, upward: &Step<'_>) -> GraphPattern {
        let subject = self.subject.clone();
        let object = upward.object.clone();
        let whole = Path::Sequence(Box::new(self.path.clone()), Box::new(upward.path.clone()));
        if !self.is_type() {
            GraphPattern::Path { subject, path: whole, object }
        } else if can_be_empty(&upward.path) {
            GraphPattern::Bgp {
                patterns: vec![TriplePattern { subject, predicate: rdf::TYPE.into_owned().into(), object }],
            }
        } else {
            // Of all paths, only alternatives and repetitions give each end once.
            GraphPattern::Path { subject, path: Path::Alternative(Box::new(whole.clone()), Box::new(whole)), object }
        }
    }
}

fn has_upward_path(pattern: &GraphPattern) -> bool {
    match pattern {
        GraphPattern::Join { left, right } => has_upward_path(left) || has_upward_path(right),
        GraphPattern::Path { path, .. } => goes_up(path),
        GraphPattern::Bgp { patterns } => {
            patterns.len() > 1 && patterns.iter().filter_map(Step::of_triple).any(|step| goes_up(&step.path))
        }
        _ => false,
    }
}

/// The parts of a join, with each triple pattern on its own.
fn flatten(pattern: GraphPattern, parts: &mut Vec<GraphPattern>) {
    match pattern {
        GraphPattern::Join { left, right } => [*left, *right].into_iter().for_each(|side| flatten(side, parts)),
        GraphPattern::Bgp { patterns } => {
            parts.extend(patterns.into_iter().map(|triple| GraphPattern::Bgp { patterns: vec![triple] }));
        }
        other => parts.push(other),
    }
}

/// Whether a path leads from a class only to classes that its members have too.
fn goes_up(path: &Path) -> bool {
    let is_equivalence =
        |path: &Path| matches!(path, Path::NamedNode(iri) if [EQUIVALENT_CLASS, SAME_AS].contains(&iri.as_str()));
    match path {
        Path::NamedNode(iri) => *iri == rdfs::SUB_CLASS_OF || is_equivalence(path),
        Path::Reverse(inner) => is_equivalence(inner),
        Path::ZeroOrMore(inner) | Path::OneOrMore(inner) | Path::ZeroOrOne(inner) => goes_up(inner),
        Path::Sequence(a, b) | Path::Alternative(a, b) => goes_up(a) && goes_up(b),
        Path::NegatedPropertySet(_) => false,
    }
}

fn can_be_empty(path: &Path) -> bool {
    match path {
        Path::ZeroOrMore(_) | Path::ZeroOrOne(_) => true,
        Path::OneOrMore(inner) | Path::Reverse(inner) => can_be_empty(inner),
        Path::Sequence(a, b) => can_be_empty(a) && can_be_empty(b),
        Path::Alternative(a, b) => can_be_empty(a) || can_be_empty(b),
        Path::NamedNode(_) | Path::NegatedPropertySet(_) => false,
    }
}
