//! `in` and `out`. A location chooses a connector, which moves bytes; a format turns those into tuples and back.

mod connector;
mod input;
mod live;
mod location;
mod message;
mod output;
mod sockets;
mod stand_in;
mod status;
#[cfg(test)]
mod tests;

#[cfg(feature = "kafka")]
pub use connector::kafka;
pub use live::sweep_backlogs;

/// The operators, in the order of the manual.
pub fn declarations() -> Vec<dsm_runtime::Declaration> {
    vec![input::declare(), output::declare(), status::declare()]
}

/// These operators, and the plain ones.
#[cfg(test)]
fn catalogue() -> dsm_runtime::Catalogue {
    declarations().into_iter().chain(dsm_operators::declarations()).collect()
}

#[cfg(test)]
fn harness() -> dsm_harness::Harness {
    dsm_harness::Harness::new(catalogue())
}
