//! A query, to one SPARQL 1.1 query over exported archives. R1 to R10 are the rewriting rules of the SCEPter paper.

mod expression;
mod inference;

use super::Outcome;
use super::annotation::Mapping;
use super::model::{Event, Name, Query, Size, Stream};
use super::text::{Prefixes, RDFS, XSD, sparql_string};
use dsm_runtime::expr::{Ast, Compiler, Length};
use dsm_runtime::{Problem, Type, rdf};
use expression::Translator;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

/// Gives each thing a SPARQL variable of its own, with a name as near as can be to the one wanted.
#[derive(Default)]
struct Variables(RefCell<BTreeMap<[String; 3], String>>);

impl Variables {
    /// The same `kind`, `owner` and `name` always get the same variable.
    fn get(&self, kind: &str, owner: &str, name: &str) -> String {
        let mut known = self.0.borrow_mut();
        let key = [kind, owner, name].map(String::from);
        if let Some(variable) = known.get(&key) {
            return variable.clone();
        }
        let words = [owner, name].into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
        let wanted = format!("?{}", words.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        let mut candidates = std::iter::once(wanted.clone()).chain((2..).map(|number| format!("{wanted}_{number}")));
        let variable = candidates.find(|variable| known.values().all(|other| other != variable)).unwrap_or_default();
        known.insert(key, variable.clone());
        variable
    }
}

/// One place of an event variable in the rewriting. A sliding aggregate has two: the event that ends a window, and one in it.
#[derive(Clone, Copy)]
struct Role<'a> {
    event: &'a Event,
    ends_window: bool,
}

struct Rewriter<'a> {
    query: &'a Query<'a>,
    compiler: Compiler<'a>,
    /// What the export calls each stream.
    exported_as: &'a dyn Fn(&str) -> String,
    prefixes: Prefixes,
    variables: Variables,
}

pub fn rewrite(query: &Query<'_>, compiler: Compiler<'_>, exported_as: &dyn Fn(&str) -> String) -> Outcome<String> {
    let mut prefixes = query.text.prefixes.clone();
    prefixes.0.extend(
        [("dsm", rdf::NAMESPACE), ("field", rdf::FIELDS), ("xsd", XSD)].map(|(name, iri)| (name.into(), iri.into())),
    );
    let rewriter = Rewriter { query, compiler, exported_as, prefixes, variables: Variables::default() };
    let text = rewriter.select().map_err(|mut problem| {
        problem.message = format!("this cannot be rewritten to SPARQL: {}", problem.message);
        problem
    })?;
    let used = rewriter.prefixes.0.iter().filter(|(name, _)| text.contains(&format!("{name}:")));
    Ok(used.map(|(name, iri)| format!("PREFIX {name}: <{iri}>\n")).collect::<String>() + &text)
}

fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}

fn braced(head: &str, lines: Vec<String>, tail: &str) -> Vec<String> {
    std::iter::once(format!("{head}{{")).chain(indented(lines)).chain([format!("}}{tail}")]).collect()
}

impl Rewriter<'_> {
    fn own(&self, role: Role<'_>, kind: &str, name: &str) -> String {
        let suffix = if role.ends_window { "-last" } else { "" };
        self.variables.get(kind, &format!("{}{suffix}", role.event.name), name)
    }

    fn stamp(&self, role: Role<'_>) -> String {
        self.own(role, "attribute", "ts")
    }

    /// What orders events: their time, then their stream's place in a union, then their number in the archive.
    fn place(&self, role: Role<'_>) -> Vec<String> {
        let stream = (role.event.streams.len() > 1).then(|| self.own(role, "own", "stream"));
        [self.stamp(role)].into_iter().chain(stream).chain([self.own(role, "own", "number")]).collect()
    }

    /// An event whose patterns have several solutions comes once for each, in the order of their values.
    fn order(&self, role: Role<'_>) -> Vec<String> {
        let values = role.event.variables.iter().map(|name| {
            let variable = self.name(Name::Variable(name), role.ends_window);
            if self.query.variables[name].ty.is_text() { format!("STR({variable})") } else { variable }
        });
        self.place(role).into_iter().chain(values).collect()
    }

    fn name(&self, name: Name<'_>, ends_window: bool) -> String {
        match name {
            Name::Attribute(_, attribute) => self.own(
                Role { event: &self.query.events[self.query.owner(name)], ends_window },
                "attribute",
                attribute,
            ),
            Name::Variable(variable) => self.variables.get("variable", if ends_window { "last" } else { "" }, variable),
        }
    }

    /// All that is bound for an event.
    fn bound(&self, role: Role<'_>) -> Vec<String> {
        let attributes =
            role.event.attributes.keys().filter(|name| *name != "ts").map(|name| self.own(role, "attribute", name));
        let variables = role.event.variables.iter().map(|name| self.name(Name::Variable(name), role.ends_window));
        self.place(role).into_iter().chain(attributes).chain(variables).collect()
    }

    fn translate(&self, ast: &Ast, ends_window: bool) -> Outcome<String> {
        Translator { rewriter: self, ends_window }.value(ast)
    }

    /// A solution for each event, and for each set of values that its patterns give to the query's variables.
    fn events(&self, role: Role<'_>) -> Outcome<Vec<String>> {
        let mut lines = Vec::new();
        for (place, stream) in role.event.streams.iter().enumerate() {
            let group = self.events_of(role, stream, place)?;
            lines.extend(if role.event.streams.len() == 1 {
                group
            } else {
                braced(if place == 0 { "" } else { "UNION " }, group, "")
            });
        }
        Ok(braced(&format!("{{ SELECT DISTINCT {} WHERE ", self.bound(role).join(" ")), lines, " }"))
    }

    /// R2, with the triple patterns of R1 and R4.
    fn events_of(&self, role: Role<'_>, stream: &Stream, place: usize) -> Outcome<Vec<String>> {
        let query = self.query;
        let event = self.own(role, "own", "");
        let stamp = self.stamp(role);
        let name = sparql_string(&(self.exported_as)(&stream.name));
        let number = self.own(role, "own", "number");
        let mut lines = vec![format!("{event} dsm:stream {name} ; dsm:timestamp {stamp} ; dsm:sequence {number} .")];
        let property = |field: &str| self.prefixes.spell(&rdf::field_iri(field));
        let variable = |name: &str| self.name(Name::Variable(name), role.ends_window);
        let mut fields = BTreeSet::new();
        let mut mapped = Vec::new();
        let mut stated = Vec::new();
        let mut inferred = Vec::new();
        let mut given = BTreeSet::new();
        for (at, pattern) in role.event.patterns.iter().map(|&at| (at, &query.patterns[at])) {
            let mut terms = pattern.terms.each_ref().map(|term| term.spell(&self.prefixes, &variable));
            if let Some(sources) = stream.inferred(query, at) {
                inferred.extend(self.inferred(role, stream, at, sources, &terms[2])?);
                continue;
            }
            let mapping =
                pattern.terms[1].iri().and_then(|iri| stream.mappings.get(iri)).filter(|_| query.is_mapped(pattern));
            let Some(mapping) = mapping else {
                // A store that infers nothing then still finds the members of subclasses.
                if pattern.class().is_some() {
                    terms[1] += &format!("/{}*", self.prefixes.spell(&format!("{RDFS}subClassOf")));
                }
                stated.push(format!("{} .", terms.join(" ")));
                continue;
            };
            fields.extend(mapping.fields());
            let is_new = pattern.terms[2].variable().is_some_and(|name| given.insert(name));
            let value = if is_new { terms[2].clone() } else { self.own(role, "value", &at.to_string()) };
            let values = self.values(role, stream, mapping, &at.to_string(), &value);
            mapped.push(values.map_err(|problem| problem.at(&pattern.spans[1]))?);
            mapped.push(if is_new {
                format!("FILTER(BOUND({value}))")
            } else {
                format!("FILTER({value} = {})", terms[2])
            });
        }
        lines.extend(
            fields.into_iter().map(|field| format!("{event} {} {} .", property(field), self.own(role, "field", field))),
        );
        // The group keeps a value that could not be made from matching every subject.
        if !mapped.is_empty() {
            lines = braced("", [lines, mapped].concat(), "");
        }
        lines.extend(inferred);
        lines.extend(stated);
        lines.extend(self.least_names(role));
        for (attribute, field) in stream.fields.iter().filter(|(attribute, _)| *attribute != "ts") {
            let value = self.own(role, "attribute", attribute);
            lines.push(match field.as_str() {
                "ts" => format!("BIND({stamp} AS {value})"),
                _ => format!("OPTIONAL {{ {event} {} {value} }}", property(field)),
            });
        }
        if role.event.streams.len() > 1 {
            lines.push(format!("BIND({place} AS {})", self.own(role, "own", "stream")));
        }
        for (op, end) in [">=", "<"].into_iter().zip(query.range.iter().flatten()) {
            lines.extend(end.iter().map(|(_, ms)| format!("FILTER({stamp} {op} {ms})")));
        }
        Ok(lines)
    }

    /// Binds `value` to each value of a mapping, once its fields are bound. `place` tells this use of it from others.
    fn values(&self, role: Role<'_>, stream: &Stream, mapping: &Mapping, place: &str, value: &str) -> Outcome<String> {
        let is_timed = |field: &&str| {
            stream
                .schema
                .index_of(field)
                .is_some_and(|at| matches!(stream.schema.fields()[at].ty, Type::Time | Type::Duration))
        };
        if mapping.fields().iter().any(is_timed) {
            return Err(Problem::new("this property's mapping uses a time or a duration"));
        }
        let field = |name: &str| self.own(role, "field", name);
        let inner = |name: &str| self.own(role, &format!("mapping {place}"), name);
        mapping.inline(value, &field, &inner)
    }

    /// R3.
    fn filters(&self, ends_window: bool) -> Outcome<Vec<String>> {
        self.query.conditions.iter().map(|ast| Ok(format!("FILTER({})", self.translate(ast, ends_window)?))).collect()
    }

    /// The window's milliseconds, and whether it slides. A window has no effect on single events.
    fn window(&self) -> Outcome<Option<(i64, bool)>> {
        let Some(window) =
            self.query.window.as_ref().filter(|_| self.query.is_aggregate || self.query.events.len() > 1)
        else {
            return Ok(None);
        };
        match window.size {
            Size::Time(Length::Fixed(ms)) => Ok(Some((ms, window.sliding))),
            _ => Err(Problem::new("the rules cover windows of a fixed time alone").at(&window.span)),
        }
    }

    fn select(&self) -> Outcome<String> {
        let query = self.query;
        let bounds = ["ts", "start", "end"].into_iter().take(if query.is_batched() { 3 } else { 1 });
        let outputs = bounds.chain(query.columns.iter().map(|(name, _)| name.as_str()));
        let outputs: Vec<String> = outputs.map(|name| self.variables.get("output", "", name)).collect();
        let roles: Vec<Role<'_>> = query.events.iter().map(|event| Role { event, ends_window: false }).collect();
        let first = self.stamp(roles[0]);
        let last = self.stamp(roles[roles.len() - 1]);
        let mut body = roles.iter().map(|&role| self.events(role)).collect::<Outcome<Vec<_>>>()?.concat();
        body.extend(self.filters(false)?);
        // R5.
        body.extend(roles.windows(2).map(|pair| format!("FILTER({} < {})", self.stamp(pair[0]), self.stamp(pair[1]))));
        // R4 and R7.
        let last_first = roles.iter().cycle().skip(roles.len() - 1).take(roles.len());
        let mut order: Vec<String> = last_first.flat_map(|&role| self.order(role)).collect();
        let mut values = vec![last.clone()];
        let mut groups = Vec::new();
        let mut ends_window = false;
        let keys = |ends_window| query.keys.iter().filter_map(Name::of).map(move |key| self.name(key, ends_window));
        match (self.window()?, query.is_aggregate) {
            (None, _) => {}
            // R6.
            (Some((size, true)), false) => body.push(format!("FILTER({last} - {first} < {size})")),
            // R8.
            (Some((size, false)), false) => {
                body.push(format!("FILTER(FLOOR({last} / {size}) - FLOOR({first} / {size}) = 0)"))
            }
            // R9, looking back.
            (Some((size, true)), true) => {
                let end = Role { ends_window: true, ..roles[0] };
                body.extend([self.events(end)?, self.filters(true)?].concat());
                let pairs = self.order(roles[0]).into_iter().zip(self.order(end)).rev();
                let is_earlier = pairs.fold(String::new(), |rest, (a, b)| match rest.as_str() {
                    "" => format!("{a} <= {b}"),
                    _ => format!("{a} < {b} || {a} = {b} && ({rest})"),
                });
                body.push(format!("FILTER({} - {first} < {size} && ({is_earlier}))", self.stamp(end)));
                body.extend(
                    keys(false)
                        .zip(keys(true))
                        .map(|(a, b)| format!("FILTER({a} = {b} || !BOUND({a}) && !BOUND({b}))")),
                );
                (values, groups, order, ends_window) = (vec![self.stamp(end)], self.bound(end), self.order(end), true);
            }
            // R10.
            (Some((size, false)), true) => {
                let batch = self.variables.get("own", "", "batch");
                body.push(format!("BIND(xsd:integer(FLOOR({first} / {size})) * {size} AS {batch})"));
                values = vec![format!("{batch} + {}", size - 1), batch.clone(), format!("{batch} + {size}")];
                // A batch's groups come in the order of their first events. Numbers of one width sort as text.
                let mut place = self.place(roles[0]);
                place[0] = format!("{first} - {batch}");
                let digits: Vec<String> =
                    place.iter().map(|part| format!("STR({} + ({part}))", 10_i64.pow(18))).collect();
                let earliest = (!query.keys.is_empty()).then(|| format!("MIN(CONCAT({}))", digits.join(", ")));
                order = [batch.clone()].into_iter().chain(earliest).chain(keys(false)).collect();
                groups = [batch].into_iter().chain(keys(false)).collect();
            }
        }
        // It is the same order, in a form that more stores can sort groups by.
        order[0].clone_from(&outputs[0]);
        // R1.
        for (_, value) in &query.columns {
            values.push(self.translate(value, ends_window)?);
        }
        let mut lines = vec!["SELECT".to_string()];
        lines.extend(indented(
            values.iter().zip(outputs).map(|(value, output)| format!("({value} AS {output})")).collect(),
        ));
        lines.extend(braced("WHERE ", body, ""));
        if !groups.is_empty() {
            lines.extend([format!("GROUP BY {}", groups.join(" ")), "HAVING(COUNT(*) > 0)".into()]);
        }
        lines.push(format!("ORDER BY {}\n", order.join(" ")));
        Ok(lines.join("\n"))
    }
}
