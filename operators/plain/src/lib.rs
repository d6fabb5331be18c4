//! The plain operators: structure, windows and patterns.

mod overdue;
mod pattern;
mod structure;
#[cfg(test)]
mod tests;
mod window;

pub use window::group::{GroupFunction, GroupValues};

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

/// For how many milliseconds state that has expired is kept, since a late tuple may still need it.
fn kept_for_late_tuples(out: &dsm_runtime::Output) -> i64 {
    if out.timeline().expects_late_tuples() { dsm_runtime::time::DAY } else { 0 }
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
