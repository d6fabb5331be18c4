//! A query, to the operators that answer it.
//!
//! Each event variable gets a branch: `history` or a `filter` for the range, a `tag` for its patterns, and a `join` for a
//! union. Equal branches are shared. Then comes `seq` or `aggregate`, and a `select` that gives the fields their names.

use super::model::{Event, Name, Past, Query, Size, Stream, Window, as_aggregate, names};
use super::tag::EventPatterns;
use super::types::is_event;
use dsm_runtime::expr::{Ast, BinaryOp, Calendar, Length, Syntax, quote_name};
use dsm_runtime::{Input, OperatorSpec, Param, Span};

/// The kind of operator that reads a query's `RANGE` from an archive.
pub const HISTORY: &str = "history";

/// The field that counts a stream's events, for a sequence within a length.
const NUMBER: &str = "$number";
/// It is part of the name of a query's `seq`, by which checkpoints hold its partial matches, and limits nothing.
const SEQUENCE_MARK: (&str, i64) = ("max_runs", 1 << 20);
/// What a sequence within a length has as its limit of time.
const FOR_EVER: &str = "36500d";

/// Takes an operator, the description from which its name is to be made, and the part of the query that it is for. State is
/// found by that name, so the description has nothing that an edit of the ontology, or an upgrade, can change.
pub type Add<'a> = dyn FnMut(OperatorSpec, OperatorSpec, &Span) -> Input + 'a;

/// Adds all operators but the last, which it gives.
pub fn lower(query: &Query<'_>, add: &mut Add<'_>) -> OperatorSpec {
    let mut builder = Builder { query, add, made: Vec::new() };
    let (input, values) = match &query.window {
        Some(window) if query.events.len() > 1 => builder.sequence(window),
        window => builder.single(window.as_ref().filter(|_| query.is_aggregate)),
    };
    let bounds = ["start", "end"].into_iter().filter(|_| query.is_batched()).map(String::from);
    let columns = query.columns.iter().zip(values).map(|((name, _), value)| definition(name, &value));
    let fields: Vec<String> = bounds.chain(columns).collect();
    spec("select", input).param("fields", if fields.is_empty() { vec!["ts".into()] } else { fields })
}

fn spec(kind: &str, input: Input) -> OperatorSpec {
    OperatorSpec { inputs: vec![input], ..OperatorSpec::new(kind, "") }
}

fn definition(name: &str, value: &str) -> String {
    let name = quote_name(name);
    if name == value { value.into() } else { format!("{name} = {value}") }
}

fn all_of(conditions: &[String]) -> String {
    match conditions {
        [only] => only.clone(),
        _ => conditions.iter().map(|condition| format!("({condition})")).collect::<Vec<_>>().join(" and "),
    }
}

/// The name of an event's step in `seq`.
fn step(event: usize) -> String {
    format!("e{}", event + 1)
}

struct Builder<'a, 'b> {
    query: &'a Query<'a>,
    add: &'a mut Add<'b>,
    made: Vec<(OperatorSpec, Input)>,
}

impl Builder<'_, '_> {
    fn add(&mut self, spec: OperatorSpec, span: &Span) -> Input {
        self.add_as(spec.clone(), spec, span)
    }

    fn add_as(&mut self, spec: OperatorSpec, identity: OperatorSpec, span: &Span) -> Input {
        if let Some((_, output)) = self.made.iter().find(|(known, _)| *known == spec) {
            return output.clone();
        }
        let output = (self.add)(spec.clone(), identity, span);
        self.made.push((spec, output.clone()));
        output
    }

    fn filter(&mut self, input: Input, conditions: &[String]) -> Input {
        match conditions {
            [] => input,
            _ => self.add(spec("filter", input).param("where", all_of(conditions)), &self.query.text.whole()),
        }
    }

    /// The field that has a name's value at the end of an event's branch, or in one of its streams.
    fn field(&self, name: Name<'_>, stream: Option<&Stream>) -> String {
        let field = match (name, stream, &self.query.events[self.query.owner(name)].streams[..]) {
            (Name::Variable(variable), ..) => &self.query.variables[variable].column,
            (Name::Attribute(_, attribute), Some(stream), _) | (Name::Attribute(_, attribute), _, [stream]) => {
                &stream.fields[attribute]
            }
            (Name::Attribute(_, attribute), ..) => attribute,
        };
        quote_name(field).into_owned()
    }

    fn render(&self, ast: &Ast, spell: &dyn Fn(Name<'_>) -> String) -> String {
        self.query.text.rewrite(ast, &|part| match as_aggregate(part) {
            Some((_, [only])) if is_event(self.query, only) => Some("count()".into()),
            _ => Name::of(part).map(spell),
        })
    }

    /// `early` holds conditions on the event's attributes alone, which spare the store if they come first.
    fn branch(&mut self, event: &Event, early: &[&Ast], is_numbered: bool) -> Input {
        let query = self.query;
        let mut inputs = Vec::new();
        for stream in &event.streams {
            let mut input = stream.output.clone();
            let mut conditions = Vec::new();
            match &query.range {
                Some(ends) if stream.past == Past::Archived => {
                    let mut history = spec(HISTORY, input);
                    let given = ["from", "to"]
                        .into_iter()
                        .zip(ends)
                        .filter_map(|(name, end)| Some((name.into(), Param::Expr(end.clone()?.0))));
                    history.params.extend(given);
                    input = self.add(history, &stream.span);
                }
                Some(ends) => {
                    let test = |(op, end): (&str, &Option<(String, i64)>)| Some(format!("ts {op} {}", end.as_ref()?.0));
                    conditions.extend([">=", "<"].into_iter().zip(ends).filter_map(test));
                }
                None => {}
            }
            conditions.extend(early.iter().map(|ast| self.render(ast, &|name| self.field(name, Some(stream)))));
            input = self.filter(input, &conditions);
            if is_numbered {
                let count = format!("{NUMBER} = coalesce(prev.{NUMBER}, -1) + 1");
                input = self.add(spec("map", input).param("fields", [count]), &stream.span);
            }
            input = self.tag(event, stream, input);
            if event.streams.len() > 1 {
                let attributes =
                    stream.fields.iter().map(|(attribute, field)| definition(attribute, &quote_name(field)));
                let variables = event.variables.iter().map(|name| self.field(Name::Variable(name), None));
                input = self.add(
                    spec("select", input).param("fields", attributes.chain(variables).collect::<Vec<_>>()),
                    &stream.span,
                );
            }
            inputs.push(input);
        }
        match inputs.len() {
            1 => inputs.remove(0),
            _ => self.add(OperatorSpec { inputs, ..OperatorSpec::new("join", "") }, &query.text.whole()),
        }
    }

    fn tag(&mut self, event: &Event, stream: &Stream, input: Input) -> Input {
        let query = self.query;
        let (Some(&first), Some(&last)) = (event.patterns.first(), event.patterns.last()) else { return input };
        let patterns = EventPatterns { query, event, stream };
        let identity = patterns.as_annotated(spec("tag", input.clone()));
        let span = query.patterns[first].spans[0].start..query.patterns[last].spans[2].end;
        self.add_as(patterns.with_inference(spec("tag", input)), identity, &span)
    }

    /// Gives the stream of results, and each column's value in it.
    fn single(&mut self, window: Option<&Window>) -> (Input, Vec<String>) {
        let query = self.query;
        let is_early = |ast: &&Ast| names(ast).all(|name| matches!(name, Name::Attribute(..)));
        let (early, late): (Vec<&Ast>, Vec<&Ast>) = query.conditions.iter().partition(is_early);
        let input = self.branch(&query.events[0], &early, false);
        let render = |ast: &Ast| self.render(ast, &|name| self.field(name, None));
        let values: Vec<String> = query.columns.iter().map(|(_, value)| render(value)).collect();
        let (late, keys): (Vec<_>, Vec<_>) =
            (late.into_iter().map(render).collect(), query.keys.iter().map(render).collect());
        let input = self.filter(input, &late);
        let Some(window) = window else { return (input, values) };
        let (results, definitions) = numbered(values);
        let shape = format!("{}({})", if window.sliding { "sliding" } else { "batch" }, window.written);
        let mut aggregate = spec("aggregate", input).param("fields", definitions).param("window", shape);
        aggregate.params.extend((!keys.is_empty()).then(|| ("by".into(), keys.into())));
        (self.add(aggregate, &window.span), results)
    }

    fn sequence(&mut self, window: &Window) -> (Input, Vec<String>) {
        let query = self.query;
        let mut inputs = Vec::new();
        let mut input_of = Vec::new();
        for event in &query.events {
            let input = self.branch(event, &[], matches!(window.size, Size::Count(_)));
            input_of.push(inputs.iter().position(|known| *known == input).unwrap_or(inputs.len()));
            inputs.extend((!inputs.contains(&input)).then_some(input));
        }
        let render =
            |ast: &Ast| self.render(ast, &|name| format!("{}.{}", step(query.owner(name)), self.field(name, None)));
        let mut keys = self.equal_attributes();
        let mut conditions = vec![Vec::new(); query.events.len()];
        for (at, conditions) in conditions.iter_mut().enumerate().skip(1) {
            conditions.push(format!("{}.ts > {}.ts", step(at), step(at - 1)));
            conditions.extend(same_batch(window, &step(at)));
        }
        for variable in query.variables.keys() {
            let binders: Vec<usize> =
                (0..query.events.len()).filter(|&at| query.events[at].variables.contains(variable)).collect();
            let field = self.field(Name::Variable(variable), None);
            if binders.len() == query.events.len() {
                keys.push(field);
                continue;
            }
            for &at in &binders[1..] {
                conditions[at].push(format!("{}.{field} == {}.{field}", step(at), step(binders[0])));
            }
        }
        for ast in &query.conditions {
            conditions[names(ast).map(|name| query.owner(name)).max().unwrap_or(0)].push(render(ast));
        }
        let mut steps = String::new();
        for (at, conditions) in conditions.iter().enumerate() {
            let input = if inputs.len() > 1 { format!(" in s{}", input_of[at] + 1) } else { String::new() };
            if let (Size::Count(size), 1..) = (window.size, at) {
                let first =
                    if window.sliding { format!("e1.{NUMBER}") } else { format!("e1.{NUMBER} + e1.{NUMBER} % {size}") };
                steps += &format!("not past{at}{input}: {NUMBER} - {first} >= {size};\n");
            }
            let colon = if conditions.is_empty() { "" } else { ": " };
            steps += &format!("{}{input}{colon}{};\n", step(at), all_of(conditions));
        }
        let within = match window.size {
            Size::Count(_) => FOR_EVER.into(),
            Size::Time(Length::Calendar(..)) => "32d".into(),
            Size::Time(_) => window.written.clone(),
        };
        let (results, definitions) = numbered(query.columns.iter().map(|(_, value)| render(value)).collect());
        let streams: Vec<String> = (1..=inputs.len()).map(|number| format!("s{number}")).collect();
        let mut seq = OperatorSpec { inputs, ..OperatorSpec::new("seq", "") }
            .param("steps", steps)
            .param("fields", definitions)
            .param("within", within)
            .param("mode", "all");
        seq.params.extend((streams.len() > 1).then(|| ("streams".into(), streams.into())));
        seq.params.extend((!keys.is_empty()).then(|| ("by".into(), keys.into())));
        let identity = seq.clone().param(SEQUENCE_MARK.0, SEQUENCE_MARK.1);
        (self.add_as(seq, identity, &window.span), results)
    }

    /// The fields that `WHERE` demands to be the same in all events. They can partition the sequence.
    fn equal_attributes(&self) -> Vec<String> {
        let query = self.query;
        let mut links: Vec<(String, [usize; 2])> = Vec::new();
        for ast in &query.conditions {
            if let Syntax::Binary(BinaryOp::Equal, left, right) = &ast.syntax
                && let (Some(a @ Name::Attribute(_, x)), Some(b @ Name::Attribute(_, y))) =
                    (Name::of(left), Name::of(right))
                && query.events[query.owner(a)].attributes[x] == query.events[query.owner(b)].attributes[y]
                && self.field(a, None) == self.field(b, None)
                && !["ts", "start"].contains(&self.field(a, None).as_str())
            {
                links.push((self.field(a, None), [query.owner(a), query.owner(b)]));
            }
        }
        let links_all = |field: &String| {
            let mut reached = std::collections::BTreeSet::from([0]);
            for _ in &query.events {
                for (_, pair) in links.iter().filter(|(other, _)| other == field) {
                    reached.extend(
                        pair.iter().any(|event| reached.contains(event)).then_some(*pair).into_iter().flatten(),
                    );
                }
            }
            reached.len() == query.events.len()
        };
        let fields: std::collections::BTreeSet<String> = links.iter().map(|(field, _)| field.clone()).collect();
        fields.into_iter().filter(links_all).collect()
    }
}

/// Names for some results that can clash with no key, and their definitions.
fn numbered(values: Vec<String>) -> (Vec<String>, Vec<String>) {
    (1..).zip(values).map(|(number, value)| (format!("${number}"), format!("${number} = {value}"))).unzip()
}

/// The condition that a step's event lies in the same batch of time as the first.
fn same_batch(window: &Window, step: &str) -> Option<String> {
    let pattern = match window.size {
        Size::Time(Length::Fixed(_)) if !window.sliding => {
            let size = format!("({})", window.written);
            return Some(format!(
                "{step}.ts - e1.ts <= (({step}.ts - time(\"1970-01-01T00:00Z\")) % {size} + {size}) % {size}"
            ));
        }
        Size::Time(Length::Calendar(_, Calendar::Days)) => "%F",
        Size::Time(Length::Calendar(_, Calendar::Weeks)) => "%G-%V",
        Size::Time(Length::Calendar(_, Calendar::Months)) => "%Y-%m",
        _ => return None,
    };
    Some(format!("format({step}.ts, \"{pattern}\") == format(e1.ts, \"{pattern}\")"))
}
