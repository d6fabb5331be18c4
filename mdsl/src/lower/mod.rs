//! Statements to a checked network.
//!
//! Order does not matter in mDSL, so there are two passes: the first learns every name, and the second makes operators.

mod arguments;
mod calls;
#[cfg(not(feature = "rules"))]
#[path = "no_dura.rs"]
mod dura;
mod naming;
mod queries;
mod rules;
mod running;
mod streams;
mod verify;

pub use queries::{Occasion, annotations_of};
pub use rules::plain_rules;

#[cfg(feature = "rules")]
use dsm_rules as dura;

use crate::Host;
use crate::findings::Findings;
use crate::load::Unit;
use crate::origins::Origins;
use crate::source::{Site, Sources};
use crate::syntax::{Statement, Word};
use dsm_runtime::{Catalogue, Input, Network, Package, Place, Problem, Subject, Variable, VariableType, expr};
use std::collections::{BTreeMap, HashSet};
use std::path::Path;

/// A package and a name in it.
type Key = (String, String);

struct Lowering<'a> {
    catalogue: &'a Catalogue,
    sources: &'a Sources,
    findings: &'a mut Findings,
    network: Network,
    origins: Origins,
    /// The fields of each stream type; none if it is in error.
    types: BTreeMap<Key, Option<&'a [Site]>>,
    streams: BTreeMap<Key, streams::Stream<'a>>,
    names: naming::Names,
    demands: verify::Demands<'a>,
    /// The queries that are still placeholders.
    queries: Vec<queries::Pending<'a>>,
    /// The streams and properties that the text annotates.
    annotated: HashSet<String>,
    /// The blocks of rules, by where they stand.
    blocks: BTreeMap<Site, rules::Block>,
}

#[expect(clippy::too_many_arguments, reason = "each has another owner")]
pub fn lower(
    units: &[Unit],
    running: Option<&Network>,
    sources: &Sources,
    overrides: &BTreeMap<String, String>,
    host: &dyn Host,
    catalogue: &Catalogue,
    findings: &mut Findings,
    occasion: &mut Occasion<'_>,
) -> (Network, Origins, BTreeMap<String, Input>) {
    let mut lowering = Lowering {
        catalogue,
        sources,
        findings,
        network: Network::default(),
        origins: Origins::default(),
        types: BTreeMap::new(),
        streams: BTreeMap::new(),
        names: naming::Names::default(),
        demands: verify::Demands::default(),
        queries: Vec::new(),
        annotated: HashSet::new(),
        blocks: BTreeMap::new(),
    };
    let statements = || units.iter().flat_map(|unit| unit.statements.iter().map(move |statement| (unit, statement)));
    for unit in units {
        lowering.package(unit).directory = unit.directory.clone();
    }
    statements().for_each(|(unit, statement)| lowering.learn(unit, statement));
    let blocks = statements().filter_map(|(unit, statement)| match statement {
        Statement::Rules(rules) => Some((unit, rules)),
        _ => None,
    });
    // The streams that a broken block defines are unknown, so going on would report echoes.
    if blocks.filter(|(unit, rules)| !lowering.name_rules(unit, rules, running)).count() > 0 {
        return Default::default();
    }
    running.into_iter().for_each(|running| lowering.adopt(running));
    statements().for_each(|(unit, statement)| lowering.build(unit, statement));
    lowering.declare_streams(statements());
    lowering.set_overrides(overrides, host);
    let mut trials = Vec::new();
    for (unit, statement) in statements() {
        if let Statement::Annotate { stream, body } = statement {
            trials.extend(lowering.annotate(unit, stream, *body, occasion.is_setting));
        }
    }
    lowering.expand_queries(trials, running.is_some(), host.now(), occasion);
    lowering.verify(running.is_some());
    let streams = lowering.stream_names();
    (lowering.network, lowering.origins, streams)
}

/// A name as the network has it.
fn qualified(package: &str, name: &str) -> String {
    if package.is_empty() { name.into() } else { format!("{package}.{name}") }
}

fn key(unit: &Unit, name: &Word) -> Key {
    (unit.package.clone(), name.text.clone())
}

impl<'a> Lowering<'a> {
    fn learn(&mut self, unit: &'a Unit, statement: &'a Statement) {
        match statement {
            Statement::Import(file) if crate::load::is_ontology(&file.text) => self.ontology(unit, file),
            Statement::Import(_) | Statement::Test { .. } | Statement::Annotate { .. } | Statement::Rules(_) => {}
            Statement::Prefix { name, namespace } => self.prefix(unit, name, namespace),
            Statement::Store(options) => self.store(unit, options),
            Statement::Plugin(file) => self.plugin(unit, file),
            Statement::Zone(name) => self.zone(unit, name),
            Statement::StreamType { name, fields } => self.stream_type(unit, name, fields),
            Statement::Variable { ty, name, value } => self.variable(unit, *ty, name, *value),
            Statement::Streams { names, flow, .. } => flow.iter().for_each(|flow| self.name_streams(unit, names, flow)),
        }
    }

    fn build(&mut self, unit: &'a Unit, statement: &'a Statement) {
        match statement {
            _ if self.findings.is_full() => {}
            Statement::Streams { ty, names, flow: Some(flow) } => self.define_streams(unit, ty.as_ref(), names, flow),
            Statement::Rules(rules) => self.define_rules(unit, rules),
            _ => {}
        }
    }

    fn package(&mut self, unit: &Unit) -> &mut Package {
        self.network.packages.entry(unit.package.clone()).or_default()
    }

    fn plugin(&mut self, unit: &Unit, file: &Word) {
        let path = unit.directory.join(&file.text);
        if !self.network.plugins.contains(&path) {
            self.network.plugins.push(path);
        }
    }

    fn ontology(&mut self, unit: &Unit, file: &Word) {
        let path = unit.directory.join(&file.text);
        if !self.network.ontologies.contains(&path) {
            self.origins.note(Subject::Ontology(path.clone()), Place::Whole, file.site);
            self.network.ontologies.push(path);
        }
    }

    fn prefix(&mut self, unit: &Unit, name: &Word, namespace: &Word) {
        if self.package(unit).prefixes.insert(name.text.clone(), namespace.text.clone()).is_some() {
            return self.defined_twice("prefix", name);
        }
        self.origins.note(Subject::Prefix(unit.package.clone(), name.text.clone()), Place::Whole, namespace.site);
    }

    fn store(&mut self, unit: &Unit, options: &[(Word, Site)]) {
        if self.network.store.is_some() {
            return self.findings.report(options[0].1, Problem::new("a network has one store, and it is already set"));
        }
        let mut store = dsm_runtime::StoreSpec { package: unit.package.clone(), ..Default::default() };
        self.origins.note(Subject::Store, Place::Whole, options[0].1);
        for (name, site) in options {
            let words: &[&str] = if name.text == "outage" { &["wait", "null"] } else { &[] };
            let is_duration = matches!(&*name.text, "timeout" | "refresh");
            let (param, origin) = arguments::constant(self.sources.text(*site), *site, is_duration, words);
            self.origins.note(Subject::Store, Place::Parameter(name.text.clone(), 0), origin);
            if store.options.insert(name.text.clone(), param).is_some() {
                self.defined_twice("option", name);
            }
        }
        self.network.store = Some(store);
    }

    fn zone(&mut self, unit: &Unit, name: &Word) {
        if self.package(unit).zone.is_some() {
            return self.findings.report(name.site, Problem::new("a package has one zone, and it is already set"));
        }
        self.package(unit).zone = Some(name.text.clone());
        self.origins.note(Subject::Zone(unit.package.clone()), Place::Whole, name.site);
    }

    /// The fields are parsed here as well as by the checker, which sees only the types that are used.
    fn stream_type(&mut self, unit: &Unit, name: &Word, fields: &'a [Site]) {
        if VariableType::named(&name.text).is_some() {
            return self.findings.report(name.site, Problem::new(format!("`{}` is a built-in type", name.text)));
        }
        let mut sound = true;
        for &field in fields {
            if let Err(problem) = expr::parse_declaration(self.sources.text(field)) {
                self.findings.report(field.narrowed(problem.span.as_ref()), problem);
                sound = false;
            }
        }
        if self.types.insert(key(unit, name), sound.then_some(fields)).is_some() {
            self.defined_twice("stream type", name);
        }
    }

    fn variable(&mut self, unit: &Unit, ty: VariableType, name: &Word, value: Site) {
        if self.package(unit).variables.contains_key(&name.text) {
            return self.defined_twice("variable", name);
        }
        let is_duration = ty == VariableType::Value(dsm_runtime::Type::Duration);
        let (value, origin) = arguments::constant(self.sources.text(value), value, is_duration, &[]);
        self.package(unit).variables.insert(name.text.clone(), Variable { ty, value });
        self.origins.note(Subject::Variable(unit.package.clone(), name.text.clone()), Place::Whole, origin);
    }

    fn defined_twice(&mut self, what: &str, name: &Word) {
        self.findings.report(name.site, Problem::new(format!("the {what} `{}` is defined twice", name.text)));
    }

    /// A file is made absolute, so that the compiled Lua means the same from any directory.
    fn set_overrides(&mut self, overrides: &BTreeMap<String, String>, host: &dyn Host) {
        self.network.overrides = overrides.clone();
        let Ok(working_directory) = host.canonicalize(Path::new(".")) else { return };
        for (package, contents) in &self.network.packages {
            for (name, _) in contents.variables.iter().filter(|(_, variable)| variable.ty == VariableType::Path) {
                let given = self.network.overrides.get_mut(&qualified(package, name));
                if let Some(text) = given.filter(|text| !matches!(text.as_str(), "" | "-") && !text.contains("://")) {
                    *text = working_directory.join(&text).to_string_lossy().into_owned();
                }
            }
        }
    }
}
