//! One operator: its text, its latest tuples and its state.

use super::inspector::Inspector;
use super::query::Query;
use super::sanitizer::Sanitizer;
use super::{ErrorReply, view};
use crate::graph::source;
use dsm_host::Host;
use dsm_runtime::{OperatorSpec, Param};
use hyper::StatusCode;
use serde_json::{Map, Value as Json, json};

const SHOWN_TUPLES: usize = 50;

pub fn of(host: &Host, query: &Query, inspector: &mut Inspector) -> Result<Json, ErrorReply> {
    let (name, output) = (query.operator()?, query.output()?);
    let mut network = host.lock();
    let spec = network.description().operator(name).cloned();
    let spec = spec.ok_or_else(|| (StatusCode::NOT_FOUND, "there is no such operator".to_string()))?;
    let declaration = network.manager().declaration(&spec.kind).cloned();
    // After an edit at a console, the file's line would mislead.
    let program = network.program().filter(|program| program.network().operator(name) == Some(&spec));
    let place = program.and_then(|program| program.place_of(name));
    let operator = network.manager().operators().into_iter().find(|operator| operator.name == name);
    let outputs = operator.map_or(0, |operator| operator.outputs.len());
    let stream_name = |output| program?.compilation()?.stream_name(name, output);
    let streams: Json = (0..outputs).map(stream_name).collect();
    let recent = network.manager_mut().latest(name, output);
    let complaints = network.manager().complaints(name);
    let search = query.get("search").unwrap_or_default();
    let (inspected, age) = inspector.state(name, search, network.manager_mut()).unzip();
    drop(network);

    let fields = recent.iter().flat_map(|recent| recent.schema().fields());
    let complaints = complaints.iter().map(|(kind, complaint)| (kind.to_string(), view::complaint(complaint)));
    let tuples = recent.as_ref().map(|recent| Sanitizer::new(host.handle()).rows(recent, SHOWN_TUPLES));
    Ok(json!({
        "source": source::statement(&spec, declaration.as_ref()),
        "summary": declaration.map(|declaration| declaration.summary),
        "place": place,
        "streams": streams,
        "by": key_fields(&spec),
        "complaints": complaints.collect::<Map<_, _>>(),
        "fields": fields.map(|field| json!({ "name": field.name, "type": field.ty.name() })).collect::<Json>(),
        "tuples": tuples.unwrap_or_default(),
        "state": inspected,
        "age": age.map(|age| age.as_secs()),
    }))
}

pub fn key_fields(spec: &OperatorSpec) -> Vec<&str> {
    let params = match spec.params.get("by") {
        Some(Param::List(items)) => items.iter().collect(),
        other => Vec::from_iter(other),
    };
    let names = params.into_iter().filter_map(|param| match param {
        Param::Text(name) | Param::Expr(name) => Some(name.trim_matches('`')),
        _ => None,
    });
    names.collect()
}
