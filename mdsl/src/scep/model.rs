//! A query whose names are resolved and whose types are checked.

use super::annotation::Mapping;
use super::patterns::Pattern;
use super::text::Text;
use dsm_runtime::expr::{Ast, Length, Syntax};
use dsm_runtime::rdf::Link;
use dsm_runtime::{Input, Schema, Span, Type};
use std::collections::{BTreeMap, BTreeSet};

pub const AGGREGATES: [&str; 6] = ["avg", "sum", "min", "max", "count", "stddev"];

pub struct Query<'a> {
    pub text: &'a Text,
    /// In the order of the sequence.
    pub events: Vec<Event>,
    pub patterns: &'a [Pattern],
    /// The variables of the patterns that an expression uses, or that join events.
    pub variables: BTreeMap<String, Variable>,
    /// Without `ts`, `start` and `end`.
    pub columns: Vec<(String, Ast)>,
    /// The parts of `WHERE`, all of which must hold.
    pub conditions: Vec<Ast>,
    pub keys: Vec<Ast>,
    pub is_aggregate: bool,
    /// Something in the store can have several names.
    pub has_aliases: bool,
    pub window: Option<Window>,
    /// Each end in mDSL and in milliseconds, if there is a `RANGE`.
    pub range: Option<[Option<(String, i64)>; 2]>,
}

/// An event variable.
pub struct Event {
    pub name: String,
    /// Several are a union.
    pub streams: Vec<Stream>,
    pub attributes: BTreeMap<String, Type>,
    /// The patterns that are evaluated for it.
    pub patterns: BTreeSet<usize>,
    /// Those of the query's variables that they bind.
    pub variables: BTreeSet<String>,
}

#[derive(Clone)]
pub struct Stream {
    pub name: String,
    pub span: Span,
    pub output: Input,
    pub schema: Schema,
    pub past: Past,
    /// By property.
    pub mappings: BTreeMap<String, Mapping>,
    /// For each pattern about its events, by position, the annotated properties that can satisfy it, and how. A pattern is
    /// missing if the store cannot infer for an event.
    pub sources: BTreeMap<usize, BTreeSet<(String, Link)>>,
    /// The field that each attribute means. One that only `?e` brings in can be missing.
    pub fields: BTreeMap<String, String>,
}

impl Stream {
    /// The sources of a pattern about its events, unless the annotation of the pattern's own property is all there is.
    pub fn inferred(&self, query: &Query<'_>, pattern: usize) -> Option<&BTreeSet<(String, Link)>> {
        let property = query.patterns[pattern].terms[1].iri();
        let is_own = |(source, link): &(String, Link)| Some(source.as_str()) == property && *link == Link::Value;
        self.sources.get(&pattern).filter(|sources| query.has_aliases || !sources.iter().all(is_own))
    }
}

/// Where a stream's earlier events are.
#[derive(Clone, PartialEq)]
pub enum Past {
    Archived,
    /// It comes from files, so all of it is still to be read.
    Ahead,
    /// With the name of an archive that it feeds, if any.
    Gone(Option<String>),
}

pub struct Variable {
    pub ty: Type,
    /// A name that no field has.
    pub column: String,
}

pub struct Window {
    pub size: Size,
    /// The size in mDSL.
    pub written: String,
    pub sliding: bool,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub enum Size {
    Count(i64),
    /// It follows the calendar only where that makes a difference.
    Time(Length),
}

/// What a name in an expression refers to, unless it is a package's variable.
#[derive(Clone, Copy, PartialEq)]
pub enum Name<'a> {
    /// `?e.flowrate`
    Attribute(&'a str, &'a str),
    /// `?room`, or a whole event
    Variable(&'a str),
}

impl<'a> Name<'a> {
    pub fn of(ast: &'a Ast) -> Option<Self> {
        if let Syntax::Name(path) = &ast.syntax { Self::at(path) } else { None }
    }

    pub fn at(path: &'a [String]) -> Option<Self> {
        match path {
            [variable] => Some(Self::Variable(variable.strip_prefix('$')?)),
            [event, attribute] => Some(Self::Attribute(event.strip_prefix('$')?, attribute)),
            _ => None,
        }
    }
}

/// An expression and all that are inside it.
pub fn parts(ast: &Ast) -> Vec<&Ast> {
    let mut all = Vec::new();
    let mut open = vec![ast];
    while let Some(next) = open.pop() {
        all.push(next);
        open.extend(next.children().into_iter().rev());
    }
    all
}

pub fn names(ast: &Ast) -> impl Iterator<Item = Name<'_>> {
    parts(ast).into_iter().filter_map(Name::of)
}

/// The function and the arguments of a call such as `avg(x)`.
pub fn as_aggregate(ast: &Ast) -> Option<(&str, &[Ast])> {
    match &ast.syntax {
        Syntax::Call(name, arguments) if AGGREGATES.contains(&name.as_str()) => Some((name, arguments)),
        _ => None,
    }
}

impl Query<'_> {
    pub fn position(&self, event: &str) -> Option<usize> {
        self.events.iter().position(|known| known.name == event)
    }

    /// The first event with which a name has its value.
    pub fn owner(&self, name: Name<'_>) -> usize {
        let owner = match name {
            Name::Attribute(event, _) => self.position(event),
            Name::Variable(variable) => self.events.iter().position(|event| event.variables.contains(variable)),
        };
        owner.unwrap_or_default()
    }

    /// Whether a pattern is about an event, and so stands for a mapping.
    pub fn is_mapped(&self, pattern: &Pattern) -> bool {
        pattern.terms[0].variable().is_some_and(|subject| self.position(subject).is_some())
    }

    /// Whether its rows are those of batches, with `start` and `end`.
    pub fn is_batched(&self) -> bool {
        self.is_aggregate && self.window.as_ref().is_some_and(|window| !window.sliding)
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Ast> {
        self.columns.iter().map(|(_, value)| value).chain(&self.conditions).chain(&self.keys)
    }
}
