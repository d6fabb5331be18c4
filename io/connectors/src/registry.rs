//! The registry of connectors, and what `in` and `out` take from it.

use crate::connector::{Connector, Description};
use crate::guarantee::Guarantee;
use crate::location::{Location, Scheme};
use dsm_formats::{Direction, Format};
use dsm_runtime::{Args, Declaration, Problem};
use std::sync::LazyLock;

/// A connector's entry in the registry. Its own folder submits it, with `inventory::submit!`.
pub(crate) struct Registration(pub &'static dyn Connector);

inventory::collect!(Registration);

static CONNECTORS: LazyLock<Vec<&'static dyn Connector>> = LazyLock::new(|| {
    let mut connectors: Vec<_> = inventory::iter::<Registration>().map(|entry| entry.0).collect();
    connectors.sort_by_key(|connector| connector.name().to_lowercase());
    connectors
});

/// Every connector, in order of their names.
pub(crate) fn connectors() -> impl Iterator<Item = &'static dyn Connector> {
    CONNECTORS.iter().copied()
}

/// Every scheme, with its connector.
pub(crate) fn schemes() -> impl Iterator<Item = (Scheme, &'static dyn Connector)> {
    connectors().flat_map(|connector| connector.schemes().iter().map(move |scheme| (*scheme, connector)))
}

/// The connectors that work in this direction.
pub(crate) fn descriptions(direction: Direction) -> impl Iterator<Item = (&'static dyn Connector, Description)> {
    connectors().filter_map(move |connector| {
        let description = match direction {
            Direction::In => connector.input(),
            Direction::Out => connector.output(),
        };
        Some((connector, description?))
    })
}

/// What the sources or the sinks promise, each with the name of its connector.
pub fn guarantees(direction: Direction) -> Vec<(&'static str, Guarantee)> {
    let mut all = Vec::new();
    for (connector, description) in descriptions(direction) {
        all.extend(description.guarantees.into_iter().map(|guarantee| (connector.name(), guarantee)));
    }
    all
}

/// Adds the options and the help of every format and every connector to `in` or `out`.
pub(crate) fn with_groups(mut declaration: Declaration, direction: Direction) -> Declaration {
    for format in Format::all() {
        let options = format.parameters(direction);
        if !options.is_empty() {
            declaration = declaration.with_group(format.title(), "", options);
        }
    }
    for (connector, Description { help, options, .. }) in descriptions(direction) {
        declaration = declaration.with_group(&capitalised(connector.name()), help, options);
    }
    declaration
}

/// Fails if an option is given that only other connectors take.
pub(crate) fn refuse_foreign_options(
    args: &Args<'_>,
    location: &Location,
    direction: Direction,
) -> Result<(), Problem> {
    let all: Vec<_> = descriptions(direction).collect();
    let options = all.iter().flat_map(|(_, description)| &description.options);
    for name in options.map(|option| &option.name).filter(|name| args.is_given(name)) {
        let owners = all.iter().filter(|(_, description)| description.options.iter().any(|own| own.name == *name));
        let owners: Vec<&str> = owners.map(|(connector, _)| connector.name()).collect();
        if !owners.contains(&location.connector.name()) {
            let problem = Problem::new(format!("`{name}` does not apply to {}", location.scheme));
            return Err(problem.hint(format!("it is for {}", listed(&owners))).in_parameter(name));
        }
    }
    Ok(())
}

pub(crate) fn capitalised(name: &str) -> String {
    let mut letters = name.chars();
    letters.next().map(|first| first.to_uppercase().chain(letters).collect()).unwrap_or_default()
}

/// "a, b and c".
fn listed(names: &[&str]) -> String {
    match names {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => names.concat(),
    }
}
