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
    let line = |spec: &OperatorSpec| format!("\n  {}  {}({})", spec.name, spec.kind, location(spec).unwrap_or("…"));
    let lines: Vec<String> = specs.into_iter().map(line).collect();
    let more = if lines.len() > LISTED { format!("\n  and {} more", lines.len() - LISTED) } else { String::new() };
    lines.into_iter().take(LISTED).chain([more]).collect()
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
            spec.kind == text || (!text.is_empty() && location(spec).is_some_and(|location| location.contains(text)))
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
