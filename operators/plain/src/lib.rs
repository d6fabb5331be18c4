//! The plain operators: structure, windows and patterns.

mod pattern;
mod structure;
mod window;

use dsm_runtime::Declaration;

/// The operators, in the order of the manual.
pub fn declarations() -> Vec<Declaration> {
    vec![
        structure::filter::declare(),
        structure::map::declare(),
        structure::select::declare(),
        structure::split::declare(),
        structure::join::declare(),
        structure::ejoin::declare(),
        structure::shed::declare(),
        structure::print::declare(),
        structure::log::declare(),
        window::declare(),
        pattern::hold::declare(),
        pattern::silent::declare(),
        pattern::changed::declare(),
        pattern::throttle::declare(),
        pattern::schedule::declare(),
        pattern::seq::declare(),
    ]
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
