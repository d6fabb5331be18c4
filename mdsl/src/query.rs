//! A SCEP query by itself, as `dsm query` takes it.

use crate::findings::Findings;
use crate::load::Unit;
use crate::lower::{self, Occasion};
use crate::source::{Site, Sources};
use crate::syntax::{Call, Flow, Form, Reference, Shape, Statement, Value};
use crate::{Compilation, Host, MAX_SOURCE};
use dsm_diagnostics::{Location, Severity};
use dsm_runtime::{Annotation, Network, Problem};
use std::collections::BTreeMap;
use std::path::Path;

/// The name that messages give to the query.
const NAME: &str = "(query)";

/// What a query runs on.
#[derive(Clone, Copy)]
pub enum Queried<'a> {
    /// A network that has started.
    Running,
    /// A network that replays archives.
    Archives,
    /// The same, and its rewriting to SPARQL is wanted too. Each stream has this name in the exports.
    Exports(&'a BTreeMap<String, String>),
}

/// What its runner must know of a query.
#[derive(Default)]
pub struct Outline {
    /// The operator that gives its rows.
    pub output: String,
    /// The ends of its `RANGE`.
    pub range: [Option<i64>; 2],
    /// Its rewriting, if that was wanted.
    pub sparql: Option<String>,
}

/// Adds a query's operators to a network. The compilation has no Lua, and only the query's own warnings.
pub fn compile_query(
    network: &Network,
    text: &str,
    subject: Queried<'_>,
    host: &dyn Host,
) -> (Compilation, Option<Outline>) {
    let mut sources = Sources::default();
    let mut findings = Findings::default();
    let file = sources.add(Path::new(NAME), &dsm_runtime::text::decode(text.as_bytes()).unwrap_or(text.into()));
    let site = Site { file, start: 0, end: sources.file(file).len() };
    let call = Call { name: Reference::of(vec!["scep".into()], site), arguments: Vec::new(), query: Some(site) };
    let flow = Flow { head: Value { shape: Shape::Call(call), site }, pipes: Vec::new(), site };
    let mut statements =
        vec![Statement { form: Form::Streams { ty: None, names: Vec::new(), flow: Some(flow) }, site }];
    if text.len() > MAX_SOURCE {
        findings.report(None, Problem::new(format!("a query can be at most {} MiB", MAX_SOURCE >> 20)));
        statements.clear();
    }
    let packages = network.packages.keys().cloned().chain([String::new()]);
    let visible = packages.map(|name| (name.clone(), name)).collect();
    let units = [Unit {
        package: String::new(),
        file,
        directory: Default::default(),
        imports: Vec::new(),
        visible,
        statements,
    }];
    let mut occasion = Occasion {
        has_started: matches!(subject, Queried::Running),
        exported_as: if let Queried::Exports(names) = subject { Some(names) } else { None },
        ..Occasion::default()
    };
    let catalogue = crate::load::plugins(&units, Some(network), host, &mut findings);
    let (network, origins, streams) = lower::lower(
        &units,
        Some(network),
        &sources,
        &network.overrides,
        host,
        &catalogue,
        &mut findings,
        &mut occasion,
    );
    let outline = (!findings.has_errors()).then_some(occasion.last);
    let mut diagnostics = findings.into_diagnostics(&sources);
    let is_in_query = |location: &Location| location.path == Path::new(NAME);
    diagnostics.retain(|diagnostic| {
        diagnostic.severity == Severity::Error || diagnostic.location.as_ref().is_some_and(is_in_query)
    });
    let lua = None;
    let files = Vec::new();
    let test_blocks = Vec::new();
    (Compilation { diagnostics, lua, network, files, sources, origins, streams, test_blocks }, outline)
}

/// Gives `sources` the ontologies, prefixes, zone and variables of a file, and the annotations of its streams of their names.
/// The file need not define those streams.
pub fn compile_setting(sources: &Network, path: &Path, host: &dyn Host) -> Compilation {
    let occasion = Occasion { is_setting: true, ..Occasion::default() };
    let mut compilation = crate::compile_beside(Some(sources), path, &sources.overrides, host, occasion);
    let mut annotations = Vec::new();
    for source in &sources.operators {
        let Some(stream) = compilation.streams.get(&source.name) else { continue };
        let moved = |known: &Annotation| Annotation { from: source.name.clone(), output: 0, ..known.clone() };
        annotations
            .extend(lower::annotations_of(&compilation.network, host.catalogue(), stream).into_iter().map(moved));
    }
    compilation.network.operators = sources.operators.clone();
    compilation.network.annotations = annotations;
    compilation
}
