//! Store and forward: what a sink keeps for a peer that is slow or away.

mod backlog;
mod duplicates;
mod expiry;
mod orphans;
mod queue;
mod sink;
mod spool;
#[cfg(test)]
mod tests;

pub(crate) use backlog::{Backlog, PEER_PATIENCE, QueuedMessage, SinkId};
pub(crate) use expiry::{Expiry, Purpose};
pub use orphans::sweep_backlogs;
pub(crate) use sink::{Destination, ForwardingSink, SendError, Transport};
pub(crate) use spool::digest;
