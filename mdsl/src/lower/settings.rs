//! The statements that make no operator: what a package or the network as a whole has.

use super::written::Edit;
use super::{Lowering, Scope, qualified};
use crate::Host;
use crate::load::Unit;
use crate::origins::Origin;
use crate::source::Site;
use crate::syntax::{Field, Flow, Setting, TypeName, Word};
use dsm_runtime::sun::Location;
use dsm_runtime::{Package, Param, Place, Problem, Subject, Type, Variable, VariableType, connection_options};
use std::collections::BTreeMap;
use std::path::Path;

impl<'a> Lowering<'a> {
    pub(super) fn package(&mut self, unit: &Unit) -> &mut Package {
        self.network.packages.entry(unit.package.clone()).or_default()
    }

    pub(super) fn plugin(&mut self, unit: &Unit, file: &Word) {
        let path = unit.directory.join(&file.text);
        if !self.network.plugins.contains(&path) {
            self.network.plugins.push(path);
        }
    }

    pub(super) fn ontology(&mut self, unit: &Unit, file: &Word) {
        let path = unit.directory.join(&file.text);
        if !self.network.ontologies.contains(&path) {
            self.origins.note(Subject::Ontology(path.clone()), Place::Whole, file.site);
            self.network.ontologies.push(path);
        }
    }

    pub(super) fn prefix(&mut self, unit: &Unit, name: &Word, namespace: &Word) {
        if self.package(unit).prefixes.insert(name.text.clone(), namespace.text.clone()).is_some() {
            return self.defined_twice("prefix", name);
        }
        self.origins.note(Subject::Prefix(unit.package.clone(), name.text.clone()), Place::Whole, namespace.site);
    }

    pub(super) fn store(&mut self, scope: &Scope<'a>, options: &[Setting]) {
        let site = options[0].1.site;
        if self.network.store.is_some() {
            return self.findings.report(site, Problem::new("a network has one store, and it is already set"));
        }
        let mut store = dsm_runtime::StoreSpec { package: scope.package.into(), ..Default::default() };
        self.origins.note(Subject::Store, Place::Whole, site);
        for (name, value) in options {
            let words: &[&str] = if name.text == "outage" { &["wait", "null"] } else { &[] };
            let is_duration = matches!(&*name.text, "timeout" | "refresh");
            let (param, origin) = self.writer(scope).constant(value, is_duration, words);
            self.origins.note(Subject::Store, Place::Parameter(name.text.clone(), 0), origin);
            if store.options.insert(name.text.clone(), param).is_some() {
                self.defined_twice("option", name);
            }
        }
        self.network.store = Some(store);
    }

    pub(super) fn zone(&mut self, unit: &Unit, name: &Word) {
        if self.package(unit).zone.is_some() {
            return self.findings.report(name.site, Problem::new("a package has one zone, and it is already set"));
        }
        self.package(unit).zone = Some(name.text.clone());
        self.origins.note(Subject::Zone(unit.package.clone()), Place::Whole, name.site);
    }

    pub(super) fn location(&mut self, unit: &Unit, latitude: f64, longitude: f64, site: Site) {
        match Location::new(latitude, longitude) {
            _ if self.package(unit).location.is_some() => {
                self.findings.report(site, Problem::new("a package has one location, and it is already set"));
            }
            Ok(location) => self.package(unit).location = Some(location),
            Err(problem) => {
                self.findings.report(site, problem);
                self.findings.lose("location");
            }
        }
    }

    pub(super) fn variable(&mut self, scope: &Scope<'a>, ty: &TypeName, name: &Word, value: &Flow) {
        let Some(ty) = self.variable_type(scope, ty) else { return self.lose_name(name) };
        let value = self.value_of_variable(scope, ty, value);
        self.set_variable(scope.package, scope.full_name(&name.text), ty, value);
    }

    pub(super) fn value_of_variable(&self, scope: &Scope<'a>, ty: VariableType, value: &Flow) -> (Param, Origin) {
        match ty {
            VariableType::Value(ty) if ty.is_nested() => self.writer(scope).computed(value),
            _ => self.writer(scope).constant(value, ty == VariableType::Value(Type::Duration), &[]),
        }
    }

    pub(super) fn set_variable(&mut self, package: &str, name: String, ty: VariableType, value: (Param, Origin)) {
        let (value, origin) = value;
        self.origins.note(Subject::Variable(package.into(), name.clone()), Place::Whole, origin);
        self.network.packages.entry(package.into()).or_default().variables.insert(name, Variable { ty, value });
    }

    pub(super) fn connection(&mut self, scope: &Scope<'a>, name: &Word, value: &Flow, options: &[Setting]) {
        let value = self.value_of_variable(scope, VariableType::Path, value);
        self.set_variable(scope.package, name.text.clone(), VariableType::Path, value);
        let subject = Subject::Connection(scope.package.into(), name.text.clone());
        self.origins.note(subject.clone(), Place::Whole, name.site);
        let mut params = BTreeMap::new();
        for (option, value) in options {
            // The checker reports an unknown one.
            let (param, origins) = match connection_options(self.catalogue).find(|known| known.name == option.text) {
                Some(parameter) => self.writer(scope).option(parameter, value),
                None => (Param::Bool(true), vec![option.site.into()]),
            };
            for (index, origin) in origins.into_iter().enumerate() {
                self.origins.note(subject.clone(), Place::Parameter(option.text.clone(), index), origin);
            }
            if params.insert(option.text.clone(), param).is_some() {
                self.defined_twice("option", option);
            }
        }
        self.package(scope.unit).connections.insert(name.text.clone(), params);
    }

    pub(super) fn function(&mut self, scope: &Scope<'a>, name: &Word, parameters: &[Field], body: &Flow) {
        let mut edits = Vec::<Edit>::new();
        let broken = parameters.iter().filter(|parameter| self.spell_out(scope, &parameter.ty, &mut edits).is_none());
        if broken.count() > 0 {
            return self.lose_name(name);
        }
        let written = self.writer(scope).splice(name.site.to(body.site), edits);
        self.origins.note(Subject::Function(scope.package.into(), name.text.clone()), Place::Whole, written.origin);
        self.package(scope.unit).functions.insert(name.text.clone(), written.text);
    }

    /// Notes that a definition is in error, so that its uses draw no more.
    fn lose_name(&mut self, name: &Word) {
        self.findings.lose_words(&name.text);
    }

    /// A file is made absolute, so that the compiled Lua means the same from any directory.
    pub(super) fn set_overrides(&mut self, overrides: &BTreeMap<String, String>, host: &dyn Host) {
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
