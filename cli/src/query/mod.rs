//! Runs SCEP queries: on archives, or as an addition to a running network.

pub mod live;
pub mod outbox;
pub mod rows;
#[cfg(feature = "knowledge")]
pub mod sparql;
pub mod stored;

#[cfg(not(feature = "knowledge"))]
pub fn needs_knowledge(what: &str) -> crate::failure::Failure {
    crate::failure::Failure::usage(format_args!("{what} needs the cargo feature `knowledge`, which this build lacks"))
}
