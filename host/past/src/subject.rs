//! Finds the operator that a user means.

use dsm_runtime::past::Scene;
use dsm_runtime::{Error, GUEST, Network, OperatorSpec, Param, Result, nearest};

/// The most operators that an error lists.
const LISTED: usize = 40;

/// What a question is about.
#[derive(Clone)]
pub struct Subject {
    pub operator: String,
    /// If a stream was named, which of the operator's outputs that is.
    pub output: Option<usize>,
    /// What to call it.
    pub name: String,
}

/// Where an input or an output leads, as it is written.
pub fn location(spec: &OperatorSpec) -> Option<&str> {
    if let Param::Text(text) | Param::Expr(text) = spec.params.get("location")? { Some(text) } else { None }
}

/// Whether the compiler made up this name, as it does `filter_3fa2`.
pub fn is_unnamed(spec: &OperatorSpec) -> bool {
    let own = spec.name.rsplit('.').next().unwrap_or_default();
    let digits = own.strip_prefix(&spec.kind).and_then(|rest| rest.strip_prefix('_')?.split('_').next());
    digits.is_some_and(|digits| digits.len() >= 4 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

fn listed<'a>(specs: impl IntoIterator<Item = &'a OperatorSpec>) -> String {
    let line = |spec: &OperatorSpec| {
        let inputs: String = spec.inputs.iter().map(|input| format!(", {}", input.from)).collect();
        format!("\n  {}  {}({}{inputs})", spec.name, spec.kind, location(spec).unwrap_or("…"))
    };
    let lines: Vec<String> = specs.into_iter().map(line).collect();
    let more = if lines.len() > LISTED { format!("\n  and {} more", lines.len() - LISTED) } else { String::new() };
    lines.into_iter().take(LISTED).chain([more]).collect()
}

/// Whether a text is a part of a location, or the end of one with values in place of its `{field}` levels.
fn is_in_location(text: &str, location: &str) -> bool {
    let levels = || location.trim_end_matches('"').rsplit(['/', '"']);
    let pairs = || text.rsplit('/').zip(levels());
    let is_filled_in = text.split('/').count() <= levels().count()
        && pairs().all(|(given, written)| given == written || (written.starts_with('{') && written.ends_with('}')))
        && pairs().any(|(given, written)| given == written);
    !text.is_empty() && (location.contains(text) || is_filled_in)
}

fn own_operators(network: &Network) -> impl Iterator<Item = &OperatorSpec> {
    network.operators.iter().filter(|spec| !spec.name.starts_with(GUEST))
}

impl Subject {
    pub fn find(text: &str, scene: &Scene) -> Result<Self> {
        let network = &scene.network;
        let whole = |spec: &OperatorSpec| Self { operator: spec.name.clone(), output: None, name: spec.name.clone() };
        if let Some(stream) = scene.streams().get(text).filter(|stream| network.operator(&stream.from).is_some()) {
            return Ok(Self { operator: stream.from.clone(), output: Some(stream.output), name: text.into() });
        }
        if let Some(spec) = network.operator(text) {
            return Ok(whole(spec));
        }
        let is_meant = |spec: &&OperatorSpec| {
            spec.kind == text || location(spec).is_some_and(|location| is_in_location(text, location))
        };
        let meant: Vec<&OperatorSpec> = own_operators(network).filter(is_meant).collect();
        let names =
            own_operators(network).map(|spec| spec.name.as_str()).chain(scene.streams().keys().map(String::as_str));
        Err(Error::new(match (&meant[..], nearest(text, names)) {
            ([only], _) => return Ok(whole(only)),
            ([], Some(near)) => format!("the network had no operator `{text}` at that time; did you mean `{near}`?"),
            ([], None) => {
                format!("the network had no operator `{text}` at that time. It had:{}", listed(own_operators(network)))
            }
            (several, _) => {
                format!("`{text}` fits several operators. Name one of them:{}", listed(several.iter().copied()))
            }
        }))
    }
}
