//! What follows for an event from its annotations. An export holds all else that follows, but an event has only its fields.

use super::{Rewriter, Role, braced};
use crate::scep::Outcome;
use crate::scep::model::{Name, Stream};
use dsm_runtime::Problem;
use dsm_runtime::rdf::{self, Link};
use std::collections::BTreeSet;

const SAME_AS: &str = "http://www.w3.org/2002/07/owl#sameAs";

impl Rewriter<'_> {
    /// The pattern at this position, which is about the event: a union of the ways in which it can have this `object`.
    pub(super) fn inferred(
        &self,
        role: Role<'_>,
        stream: &Stream,
        at: usize,
        sources: &BTreeSet<(String, Link)>,
        object: &str,
    ) -> Outcome<Vec<String>> {
        let pattern = &self.query.patterns[at];
        let mut lines = Vec::new();
        for (number, source) in sources.iter().enumerate() {
            let way = self.way(role, stream, source, &format!("{at}_{number}"));
            let (mut way, value) = way.map_err(|problem| problem.at(&pattern.spans[1]))?;
            way.push(match pattern.terms[2].variable() {
                Some(_) => format!("BIND({value} AS {object})"),
                None => format!("FILTER({value} = {object})"),
            });
            lines.extend(braced(if number == 0 { "" } else { "UNION " }, way, ""));
        }
        Ok(lines)
    }

    /// Patterns for one source, and an expression for the values that they give.
    fn way(
        &self,
        role: Role<'_>,
        stream: &Stream,
        (property, link): &(String, Link),
        place: &str,
    ) -> Outcome<(Vec<String>, String)> {
        let mapping = &stream.mappings[property];
        let event = self.own(role, "own", "");
        let annotated = self.own(role, "value", place);
        let reached = self.own(role, "own", &format!("reached{place}"));
        let field = |name: &str| {
            format!("{event} {} {} .", self.prefixes.spell(&rdf::field_iri(name)), self.own(role, "field", name))
        };
        let mut lines: Vec<String> = mapping.fields().into_iter().map(field).collect();
        lines.push(self.values(role, stream, mapping, place, &annotated)?);
        lines.push(format!("FILTER(BOUND({annotated}))"));
        let mut lines = braced("", lines, "");
        let value = match link {
            Link::Value if !self.query.has_aliases => annotated,
            Link::Value => {
                lines.push(format!("OPTIONAL {{ {annotated} {} {reached} }}", self.prefixes.spell(SAME_AS)));
                format!("COALESCE({reached}, {annotated})")
            }
            Link::Path(path) => {
                lines.push(format!("{annotated} {path} {reached} ."));
                reached
            }
            Link::Class(class) => self.prefixes.spell(class),
            Link::Definition => {
                return Err(Problem::new(
                    "an event can have this through a restriction, an intersection or a property chain",
                ));
            }
        };
        Ok((lines, value))
    }

    /// Of the solutions that differ only in the name of an individual, keeps that with the least.
    pub(super) fn least_names(&self, role: Role<'_>) -> Vec<String> {
        let same_as = self.prefixes.spell(SAME_AS);
        let is_least = |name: &String| {
            let variable = self.name(Name::Variable(name), role.ends_window);
            let alias = self.own(role, "own", "alias");
            let is_less = format!("isIRI({alias}) && (isBlank({variable}) || STR({alias}) < STR({variable}))");
            format!("FILTER NOT EXISTS {{ {variable} {same_as} {alias} FILTER({is_less}) }}")
        };
        let can_have_aliases = |name: &&String| self.query.has_aliases && self.query.variables[*name].ty.is_text();
        role.event.variables.iter().filter(can_have_aliases).map(is_least).collect()
    }
}
