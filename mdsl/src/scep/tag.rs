//! The `tag` that evaluates an event's triple patterns.

use super::model::{Event, Query, Stream};
use super::patterns::Term;
use super::text::{Prefixes, RDFS, quoted};
use dsm_runtime::OperatorSpec;
use dsm_runtime::expr::quote_name;
use dsm_runtime::rdf::EVENT;
use std::collections::BTreeSet;

/// The patterns of an event, in one of its streams.
pub struct EventPatterns<'a> {
    pub query: &'a Query<'a>,
    pub event: &'a Event,
    pub stream: &'a Stream,
}

impl EventPatterns<'_> {
    /// A `tag` in which a pattern about the event stands for the mapping of its own property.
    pub fn as_annotated(&self, tag: OperatorSpec) -> OperatorSpec {
        self.with_query(tag, false)
    }

    /// Where more can follow for the event than its annotations say, the store is given these as triples, and infers it.
    pub fn with_inference(&self, tag: OperatorSpec) -> OperatorSpec {
        let patterns = || self.event.patterns.iter();
        let is_given = patterns().any(|&at| self.stream.inferred(self.query, at).is_some());
        let mut tag = self.with_query(tag, is_given);
        if is_given {
            let sources = patterns().filter_map(|at| self.stream.sources.get(at)).flatten();
            let properties: BTreeSet<&String> = sources.map(|(property, _)| property).collect();
            let construct = |property: &String| {
                let values = self.stream.mappings[property].for_tag("?value");
                quoted(&format!("CONSTRUCT {{ <{EVENT}> <{property}> ?value }} WHERE {values}"))
            };
            tag = tag.param("given", properties.into_iter().map(construct).collect::<Vec<_>>());
        }
        if self.event.variables.is_empty() { tag } else { tag.param("one_name", true) }
    }

    fn variable(&self, name: &str) -> String {
        match self.query.variables.get(name) {
            Some(variable) => format!("?{}", variable.column),
            None => format!("?_{name}"),
        }
    }

    fn with_query(&self, mut tag: OperatorSpec, is_given: bool) -> OperatorSpec {
        let body = self.body(is_given);
        let variables = &self.event.variables;
        if variables.is_empty() {
            return tag.param("query", format!("ASK {{\n  {body}\n}}"));
        }
        let selected = variables.iter().map(|name| self.variable(name)).collect::<Vec<_>>().join(" ");
        let declared = variables.iter().map(|name| &self.query.variables[name]);
        tag.declared
            .insert(0, declared.map(|variable| format!("{} {}", variable.ty, quote_name(&variable.column))).collect());
        tag.param("query", format!("SELECT DISTINCT {selected} WHERE {{\n  {body}\n}}"))
            .param("all", true)
            .param("required", true)
    }

    fn body(&self, is_given: bool) -> String {
        let in_full = Prefixes(Default::default());
        let mut about_event = Vec::new();
        let mut stated = Vec::new();
        for &at in &self.event.patterns {
            let pattern = &self.query.patterns[at];
            let [subject, property, object] =
                pattern.terms.each_ref().map(|term| term.spell(&in_full, &|name| self.variable(name)));
            if !self.query.is_mapped(pattern) {
                stated.push(format!("{subject} {property} {object} ."));
                continue;
            }
            let mapping = pattern.terms[1].iri().and_then(|iri| self.stream.mappings.get(iri)).filter(|_| !is_given);
            let values = |value: &str| {
                mapping.map_or_else(|| format!("<{EVENT}> {property} {value} ."), |mapping| mapping.for_tag(value))
            };
            let value = format!("?{at}_value");
            about_event.push(match pattern.terms[2] {
                Term::Variable(_) => values(&object),
                // A store on another machine can be given nothing, but it knows its classes.
                _ if pattern.class().is_some() && !is_given => {
                    format!(
                        "{} FILTER({value} = {object} || EXISTS {{ {value} <{RDFS}subClassOf>+ {object} }})",
                        values(&value)
                    )
                }
                _ => format!("{} FILTER({value} = {object})", values(&value)),
            });
        }
        [about_event, stated].concat().join("\n  ")
    }
}
