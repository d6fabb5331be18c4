//! The store's restrictions, intersections, property chains and keys as rules, so that they apply to conclusions too.

use super::program::Program;
use super::rule::{Argument, Pattern, Rule};
use crate::graph::{self, Slot, datatypes};
use crate::logic::{Node, RuleSource};
use dsm_runtime::{Problem, Type};
use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, Term};
use std::sync::Arc;

#[derive(Default)]
pub struct Definitions {
    source: Arc<[graph::Rule<Term>]>,
    /// Its rules are in the order of the source's.
    pub program: Program,
}

impl Definitions {
    /// Takes the store's rules, unless they are those that it has.
    pub fn follow(&mut self, source: Arc<[graph::Rule<Term>]>) -> Result<(), Problem> {
        if !Arc::ptr_eq(&self.source, &source) {
            let origin = Arc::new(RuleSource::Ontology(None));
            let program = Program::new(source.iter().map(|rule| convert(rule, &origin)).collect(), Vec::new(), None)?;
            *self = Self { source, program };
        }
        Ok(())
    }

    /// Whether a rule takes this as the object of a fact. One for `some xsd:integer` takes only whole numbers.
    pub fn accepts(&self, rule: usize, object: &Node) -> bool {
        let Some(datatype) = &self.source[rule].datatype else { return true };
        // Rules do not tell `1` from `1.0`, so a number is of each datatype that can spell it.
        let spellings = match object {
            Node::Int(_) | Node::Real(_) => &[xsd::DECIMAL, xsd::DOUBLE, xsd::FLOAT][..],
            Node::Bool(_) => &[xsd::BOOLEAN],
            Node::Time(_) => &[xsd::DATE_TIME],
            _ => return object.to_term().is_some_and(|term| datatypes::holds(datatype, &term)),
        };
        let text = object.to_field(Type::String).unwrap_or_default().to_string();
        spellings
            .iter()
            .any(|spelling| datatypes::holds(datatype, &Literal::new_typed_literal(&text, *spelling).into()))
    }
}

fn convert(source: &graph::Rule<Term>, origin: &Arc<RuleSource>) -> Rule {
    let mut rule = Rule::new(origin.clone());
    let mut pattern = |[subject, property, object]: &[Slot<Term>; 3]| {
        let mut argument = |slot: &Slot<Term>| match slot {
            Slot::Is(term) => Argument::Constant(Node::of_term(term.clone())),
            Slot::Variable(number) => rule.variable(&number.to_string()),
        };
        let property = Node::of_term(property.term()?.clone());
        Some(Pattern { subject: argument(subject), property, object: argument(object), span: 0..0 })
    };
    let body = source.premises.iter().filter_map(&mut pattern).collect();
    let head = pattern(&source.conclusion).into_iter().collect();
    Rule { body, head, ..rule }
}
