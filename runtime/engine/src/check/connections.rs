//! Connections: variables whose options go to every operator whose location starts with them.

use super::constants::{PackageConstants, Variables};
use super::params::{Read, read_one};
use crate::{Catalogue, Declaration, Kind, Network, OperatorSpec, Param, Parameter, Problem, ProblemKind, Subject};
use std::collections::BTreeMap;

/// The parameter of [`Kind::Path`] by which an operator takes a connection.
pub(super) const LOCATION: &str = "location";

/// The options that a connection can have. Several operators can each have one of the same name.
pub fn connection_options(catalogue: &Catalogue) -> impl Iterator<Item = &Parameter> {
    let has_location = |kind: &&Declaration| kind.parameter(LOCATION).is_some_and(|it| it.kind == Kind::Path);
    catalogue.iter().filter(has_location).flat_map(|kind| &kind.parameters).filter(|it| it.name != LOCATION)
}

/// Checks every connection's options, whether or not it is used.
pub(super) fn check(network: &Network, catalogue: &Catalogue, variables: &Variables<'_>, problems: &mut Vec<Problem>) {
    for (package, contents) in &network.packages {
        let constants = variables.of_package(package);
        for (connection, options) in &contents.connections {
            let found = options.iter().flat_map(|(name, param)| check_option(name, param, catalogue, &constants));
            problems
                .extend(found.map(|problem| problem.about(Subject::Connection(package.clone(), connection.clone()))));
        }
    }
}

/// An option is sound if any operator takes it.
fn check_option(name: &str, param: &Param, catalogue: &Catalogue, constants: &PackageConstants<'_>) -> Vec<Problem> {
    let read = |parameter: &Parameter| {
        let mut problems = Vec::new();
        read_one(name, parameter.kind, param, constants, &mut problems);
        problems
    };
    let readings = connection_options(catalogue).filter(|parameter| parameter.name == name).map(read);
    readings.min_by_key(Vec::len).unwrap_or_else(|| {
        let mut problem = Problem::unknown("option", name, connection_options(catalogue).map(|it| &it.name));
        problem.message = format!("a connection has no option `{name}`");
        vec![problem.in_parameter(name)]
    })
}

/// Whose variable of this name is the usual connection for a package: its own, or else the main one's, or any other's.
pub(super) fn package_with<'a>(network: &'a Network, own: &'a str, name: &str) -> Option<&'a str> {
    let has_it = |package: &&str| network.packages.get(*package).is_some_and(|it| it.variables.contains_key(name));
    std::iter::once(own).chain(network.packages.keys().map(String::as_str)).find(has_it)
}

/// Gives a call without a location its kind's usual connection. Returns whether there is one.
pub(super) fn imply(
    spec: &OperatorSpec,
    declaration: &Declaration,
    constants: &PackageConstants<'_>,
    values: &mut BTreeMap<String, Read>,
    problems: &mut Vec<Problem>,
) -> bool {
    let Some(name) = declaration.usual_connection.filter(|_| !spec.params.contains_key(LOCATION)) else { return false };
    let Some(package) = package_with(constants.variables.network, constants.package, name) else { return false };
    let its_constants = constants.variables.of_package(package);
    values.insert(LOCATION.into(), read_one(LOCATION, Kind::Path, &Param::Expr(name.into()), &its_constants, problems));
    constants.connection.replace(its_constants.connection.take());
    constants.used.borrow_mut().extend(its_constants.used.take());
    constants.unknown.set(constants.unknown.get() || its_constants.unknown.get());
    true
}

/// Adds those options of the operator's connection that it knows and does not give itself, and gives their names.
pub(super) fn inherit(
    spec: &OperatorSpec,
    declaration: &Declaration,
    constants: &PackageConstants<'_>,
    values: &mut BTreeMap<String, Read>,
    problems: &mut Vec<Problem>,
) -> Vec<String> {
    let Some((package, connection)) = constants.connection.take() else { return Vec::new() };
    let its_constants = constants.variables.of_package(&package);
    let mut inherited = Vec::new();
    let mut found = Vec::new();
    for (name, param) in &constants.variables.network.packages[&package].connections[&connection] {
        if let Some(parameter) = declaration.parameter(name).filter(|_| !spec.params.contains_key(name)) {
            values.insert(name.clone(), read_one(name, parameter.kind, param, &its_constants, &mut found));
            inherited.push(name.clone());
        }
    }
    constants.used.borrow_mut().extend(its_constants.used.take());
    constants.unknown.set(constants.unknown.get() || its_constants.unknown.get());
    // As a rule `check` has reported it. If only this operator refuses it, the echo is all that is left to show.
    let echo = |problem: Problem| {
        Problem::new(format!("in the connection `{connection}`: {}", problem.message)).of_kind(ProblemKind::Echo)
    };
    problems.extend(found.into_iter().map(echo));
    inherited
}
