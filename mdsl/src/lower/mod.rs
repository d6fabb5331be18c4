//! Statements to a checked network.
//!
//! Order does not matter in mDSL, so there are passes: the first learns every name, the second reads the settings, types and
//! definitions, and the third makes operators.

mod arguments;
mod calls;
mod definitions;
#[cfg(not(feature = "rules"))]
#[path = "no_dura.rs"]
mod dura;
mod instances;
mod naming;
mod notes;
mod queries;
mod rules;
mod running;
mod scope;
mod settings;
mod streams;
mod types;
mod verify;
mod written;

pub use definitions::trial_name;
pub use naming::without_layout;
pub use notes::Notes;
pub use queries::{Occasion, annotations_of};
pub use rules::{plain_rules, streams_of_rules};
pub use written::lambda_head;

#[cfg(feature = "rules")]
use dsm_rules as dura;

use crate::Host;
use crate::findings::Findings;
use crate::load::Unit;
use crate::origins::Origins;
use crate::source::{Site, Sources};
use crate::syntax::{Form, Statement, Word};
use dsm_runtime::{Catalogue, Input, Network, Problem};
use scope::Scope;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

/// A package and a name in it.
type Key = (String, String);

struct Lowering<'a> {
    catalogue: &'a Catalogue,
    sources: &'a Sources,
    findings: &'a mut Findings,
    network: Network,
    origins: Origins,
    variables: BTreeSet<Key>,
    functions: BTreeSet<Key>,
    types: types::Types<'a>,
    /// The operators that the text defines; none for one that is in error.
    definitions: BTreeMap<Key, Option<Rc<definitions::Definition<'a>>>>,
    instances: instances::Instances,
    budget: written::Budget,
    /// How many calls are being read.
    depth: usize,
    streams: BTreeMap<Key, streams::Stream<'a>>,
    /// The statements that define or declare streams, with those in each call of a defined operator.
    declarations: Vec<(Scope<'a>, &'a Form)>,
    names: naming::Names,
    demands: verify::Demands,
    /// The queries that are still placeholders.
    queries: Vec<queries::Pending<'a>>,
    /// The streams and properties that the text annotates.
    annotated: HashSet<String>,
    /// The blocks of rules, by where they stand.
    blocks: BTreeMap<Site, rules::Block>,
    notes: Option<Notes>,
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
        variables: BTreeSet::new(),
        functions: BTreeSet::new(),
        types: types::Types::default(),
        definitions: BTreeMap::new(),
        instances: instances::Instances::default(),
        budget: written::Budget::default(),
        depth: 0,
        streams: BTreeMap::new(),
        declarations: Vec::new(),
        names: naming::Names::default(),
        demands: verify::Demands::default(),
        queries: Vec::new(),
        annotated: HashSet::new(),
        blocks: BTreeMap::new(),
        notes: occasion.notes.take(),
    };
    let statements =
        || units.iter().flat_map(|unit| unit.statements.iter().map(move |statement| (Scope::of(unit), statement)));
    for unit in units {
        lowering.package(unit).directory = unit.directory.clone();
    }
    statements().for_each(|(scope, statement)| lowering.learn(scope.unit, statement));
    statements().for_each(|(scope, statement)| lowering.read(&scope, statement));
    for (scope, statement) in statements() {
        if let Form::Rules(rules) = &statement.form {
            lowering.name_rules(scope.unit, rules, running);
        }
    }
    running.into_iter().for_each(|running| lowering.adopt(running));
    lowering.try_definitions();
    statements().for_each(|(scope, statement)| lowering.build(&scope, statement));
    lowering.redirect();
    lowering.declare_streams();
    if let Some((site, problem)) = lowering.budget.overrun() {
        lowering.findings.report(site, problem);
        return Default::default();
    }
    let trials_of_definitions = lowering.take_trials();
    lowering.set_overrides(overrides, host);
    let mut trials = Vec::new();
    for (scope, statement) in statements() {
        if let Form::Annotate { stream, body } = &statement.form {
            trials.extend(lowering.annotate(&scope, stream, *body, occasion.is_setting));
        }
    }
    lowering.expand_queries(trials, running.is_some(), host.now(), occasion);
    lowering.verify(trials_of_definitions, running.is_some());
    let streams = lowering.stream_names();
    occasion.notes = lowering.notes;
    (lowering.network, lowering.origins, streams)
}

/// A name as the network has it.
pub fn qualified(package: &str, name: &str) -> String {
    if package.is_empty() { name.into() } else { format!("{package}.{name}") }
}

fn key(unit: &Unit, name: &Word) -> Key {
    (unit.package.clone(), name.text.clone())
}

impl<'a> Lowering<'a> {
    fn learn(&mut self, unit: &'a Unit, statement: &'a Statement) {
        let (what, name, is_new) = match &statement.form {
            Form::StreamType { name, fields } => return self.learn_type(unit, name, fields),
            Form::Variable { name, .. } | Form::Connection { name, .. } => {
                ("variable", name, self.variables.insert(key(unit, name)))
            }
            Form::Function { name, .. } => ("function", name, self.functions.insert(key(unit, name))),
            Form::Operator(it) => ("operator", &it.name, self.definitions.insert(key(unit, &it.name), None).is_none()),
            _ => return,
        };
        if !is_new {
            self.defined_twice(what, name);
        }
    }

    fn read(&mut self, scope: &Scope<'a>, statement: &'a Statement) {
        let unit = scope.unit;
        match &statement.form {
            _ if self.findings.is_full() => {}
            Form::Import(file) if crate::load::is_ontology(&file.text) => self.ontology(unit, file),
            Form::Import(_) | Form::Test { .. } | Form::Annotate { .. } | Form::Rules(_) | Form::Return(_) => {}
            Form::Prefix { name, namespace } => self.prefix(unit, name, namespace),
            Form::Store(options) => self.store(scope, options),
            Form::Plugin(file) => self.plugin(unit, file),
            Form::Zone(name) => self.zone(unit, name),
            Form::Location { latitude, longitude } => self.location(unit, *latitude, *longitude, statement.site),
            Form::StreamType { name, .. } => drop(self.expand_type(key(unit, name), scope.package, name.site)),
            Form::Variable { ty, name, value } => self.variable(scope, ty, name, value),
            Form::Connection { name, value, options } => self.connection(scope, name, value, options),
            Form::Function { name, parameters, body } => self.function(scope, name, parameters, body),
            Form::Operator(operator) => self.define_operator(scope, operator),
            Form::Streams { names, flow, .. } => flow.iter().for_each(|flow| self.name_streams(scope, names, flow)),
        }
    }

    fn build(&mut self, scope: &Scope<'a>, statement: &'a Statement) {
        match &statement.form {
            _ if self.findings.is_full() => {}
            Form::Streams { ty, names, flow } => {
                self.declarations.push((scope.clone(), &statement.form));
                flow.iter().for_each(|flow| self.define_streams(scope, ty.as_ref(), names, flow));
            }
            Form::Rules(rules) => self.define_rules(scope, rules),
            _ => {}
        }
    }

    fn defined_twice(&mut self, what: &str, name: &Word) {
        self.findings.report(name.site, Problem::new(format!("the {what} `{}` is defined twice", name.text)));
    }
}
