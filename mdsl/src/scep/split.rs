//! Shares the triple patterns out among the events.
//!
//! Each pattern is evaluated for one event, the nearest, so that the answer depends on that event alone and can be cached.
//! The variables that several events then bind are what joins them.

use super::Outcome;
use super::annotation::Mapping;
use super::model::{Name, Query, Stream, Variable, names};
use super::patterns::Pattern;
use dsm_runtime::rdf::{Link, Vocabulary};
use dsm_runtime::{Problem, Type};
use std::collections::BTreeSet;

pub fn share_patterns(
    query: &mut Query<'_>,
    ontology: Option<&dyn Vocabulary>,
    taken: &BTreeSet<String>,
) -> Outcome<()> {
    let patterns = query.patterns;
    (0..patterns.len()).try_for_each(|at| find_sources(query, at, ontology))?;
    let subject = |pattern: &Pattern| query.position(pattern.terms[0].variable()?);
    let mut owners: Vec<Option<usize>> = patterns.iter().map(subject).collect();
    let bound_by = |owners: &[Option<usize>]| -> Vec<BTreeSet<&str>> {
        let of = |event| {
            let own = patterns.iter().zip(owners).filter(|(_, owner)| **owner == Some(event));
            own.flat_map(|(pattern, _)| pattern.variables()).collect()
        };
        (0..query.events.len()).map(of).collect()
    };
    let bound = loop {
        let bound = bound_by(&owners);
        let before = owners.clone();
        for (pattern, owner) in patterns.iter().zip(&mut owners).filter(|(_, owner)| owner.is_none()) {
            *owner = bound.iter().position(|bound| pattern.variables().any(|variable| bound.contains(variable)));
        }
        if owners == before {
            match owners.iter_mut().find(|owner| owner.is_none()) {
                Some(unconnected) => *unconnected = Some(0),
                None => break bound,
            }
        }
    };
    let is_used = |variable: &str| query.expressions().flat_map(names).any(|name| name == Name::Variable(variable));
    let joins = |variable: &str| bound.iter().filter(|bound| bound.contains(variable)).count() > 1;
    let all: BTreeSet<&str> = patterns.iter().flat_map(Pattern::variables).collect();
    let kept = all.into_iter().filter(|name| query.position(name).is_none() && (is_used(name) || joins(name)));
    for name in kept.collect::<Vec<_>>() {
        let mut column = name.to_string();
        let is_other =
            |column: &str| column != name && patterns.iter().flat_map(Pattern::variables).any(|other| other == column);
        while taken.contains(&column)
            || is_other(&column)
            || query.variables.values().any(|other| other.column == column)
        {
            column.push('_');
        }
        let ty = type_of(query, name, ontology);
        query.variables.insert(name.into(), Variable { ty, column });
    }
    let is_needed: Vec<bool> = patterns.iter().map(|pattern| !follows_from_range(query, pattern, ontology)).collect();
    for (at, (event, bound)) in query.events.iter_mut().zip(bound).enumerate() {
        event.patterns =
            (0..patterns.len()).filter(|&pattern| owners[pattern] == Some(at) && is_needed[pattern]).collect();
        event.variables = query.variables.keys().filter(|name| bound.contains(name.as_str())).cloned().collect();
    }
    Ok(())
}

/// Whether a pattern asks for a class that the value of an event's property has by that property's range.
fn follows_from_range(query: &Query<'_>, pattern: &Pattern, ontology: Option<&dyn Vocabulary>) -> bool {
    let (Some(ontology), Some(class)) = (ontology, pattern.class()) else { return false };
    let mut givers = query.patterns.iter().filter(|other| query.is_mapped(other) && other.terms[2] == pattern.terms[0]);
    givers.any(|giver| giver.terms[1].iri().is_some_and(|property| ontology.has_range(property, class)))
}

/// The annotations of a stream that can satisfy a pattern about its events. None if the store cannot infer for an event.
pub fn sources(
    stream: &Stream,
    pattern: &Pattern,
    ontology: Option<&dyn Vocabulary>,
) -> Option<BTreeSet<(String, Link)>> {
    let annotated: Vec<&str> = stream.mappings.keys().map(String::as_str).collect();
    ontology?.sources(pattern.terms[1].iri()?, pattern.class(), &annotated)
}

/// Checks a pattern and, if it is about an event, notes its sources in each of the event's streams.
fn find_sources(query: &mut Query<'_>, at: usize, ontology: Option<&dyn Vocabulary>) -> Outcome<()> {
    let pattern = &query.patterns[at];
    let event = |place: usize| query.position(pattern.terms[place].variable()?);
    if let Some(place) = [1, 2].into_iter().find(|&place| event(place).is_some()) {
        return Err(Problem::new("an event can only be the subject of a pattern").at(&pattern.spans[place]));
    }
    let Some(event) = event(0) else { return Ok(()) };
    let Some(property) = pattern.terms[1].iri() else {
        return Err(Problem::new("a property of an event must be named").at(&pattern.spans[1]));
    };
    for stream in &mut query.events[event].streams {
        stream.sources.extend(sources(stream, pattern, ontology).map(|sources| (at, sources)));
    }
    let lacks_it = |stream: &&Stream| {
        !stream.mappings.contains_key(property) && stream.sources.get(&at).is_none_or(BTreeSet::is_empty)
    };
    let Some(stream) = query.events[event].streams.iter().find(lacks_it) else {
        return Ok(());
    };
    let name = &stream.name;
    let property = query.text.prefixes.spell(property);
    let known: Vec<String> = stream.mappings.keys().map(|known| query.text.prefixes.spell(known)).collect();
    let hint = match dsm_runtime::nearest(&property, known.iter().map(String::as_str)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("write `annotate {name} {{ {property} <…{{field}}>; }}`"),
    };
    Err(Problem::new(format!("the events of `{name}` have no property `{property}`")).hint(hint).at(&pattern.spans[1]))
}

/// An `iri` if it stands as a subject or a property. Otherwise the type of what its property has for values, or a string.
fn type_of(query: &Query<'_>, name: &str, ontology: Option<&dyn Vocabulary>) -> Type {
    let stands = |pattern: &&Pattern, place: usize| pattern.terms[place].variable() == Some(name);
    if query.patterns.iter().any(|pattern| stands(&pattern, 0) || stands(&pattern, 1)) {
        return Type::Iri;
    }
    let of_values = |(at, pattern): (usize, &Pattern)| {
        let property = pattern.terms[1].iri()?;
        let stored = || ontology?.type_of_values(property);
        let Some(event) = pattern.terms[0].variable().and_then(|subject| query.position(subject)) else {
            return stored();
        };
        let stream = &query.events[event].streams[0];
        let Some(sources) = stream.sources.get(&at) else { return type_of_mapping(stream, property, ontology) };
        let types = sources.iter().filter_map(|(source, link)| match link {
            Link::Value => type_of_mapping(stream, source, ontology),
            Link::Path(_) | Link::Class(_) => Some(Type::Iri),
            Link::Definition => stored(),
        });
        types.reduce(|a, b| a.unify(b).unwrap_or(Type::String))
    };
    let mut giving = query.patterns.iter().enumerate().filter(|(_, pattern)| stands(pattern, 2));
    giving.find_map(of_values).unwrap_or(Type::String)
}

fn type_of_mapping(stream: &Stream, property: &str, ontology: Option<&dyn Vocabulary>) -> Option<Type> {
    match stream.mappings.get(property)? {
        Mapping::Iri(_) => Some(Type::Iri),
        Mapping::Field(field) => Some(stream.schema.fields()[stream.schema.index_of(field)?].ty),
        Mapping::Query(variable, tokens) => {
            let before = tokens
                .windows(2)
                .find(|pair| pair[1].written == format!("?{variable}") && pair[0].written.starts_with('<'));
            ontology?.type_of_values(&before?[0].value)
        }
    }
}
