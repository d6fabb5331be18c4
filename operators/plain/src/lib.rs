//! The plain operators: structure, windows and patterns.

mod pattern;
mod structure;
mod window;

use dsm_runtime::Declaration;

/// Each operator's file submits one of these.
struct Registration(fn() -> Declaration);

inventory::collect!(Registration);

/// The operators, by name.
pub fn declarations() -> Vec<Declaration> {
    let mut all: Vec<Declaration> = inventory::iter::<Registration>().map(|Registration(declare)| declare()).collect();
    all.sort_by(|one, other| one.name.cmp(&other.name));
    all
}

/// These operators.
#[cfg(test)]
fn catalogue() -> dsm_runtime::Catalogue {
    declarations().into_iter().collect()
}

#[cfg(test)]
fn harness() -> dsm_harness::Harness {
    dsm_harness::Harness::new(catalogue())
}
