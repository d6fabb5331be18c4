//! Store and forward: what a sink keeps for a peer that is slow or away.

mod backlog;
mod batching;
mod concealed;
mod duplicates;
mod expiry;
mod orphans;
mod peer_sink;
mod queue;
mod sender;
mod sink;
mod spool;
mod suspect;
#[cfg(feature = "websocket")]
mod task;
#[cfg(test)]
mod tests;

pub(crate) use backlog::{Backlog, PEER_PATIENCE, QueuedMessage, SinkId};
pub(crate) use batching::BatchLimit;
pub(crate) use expiry::{Expiry, Purpose};
pub use orphans::sweep_backlogs;
pub(crate) use peer_sink::PeerSink;
pub(crate) use sender::{Destination, SendError, Transport};
#[cfg(any(feature = "bacnet", feature = "modbus"))]
pub(crate) use sink::Encode;
pub(crate) use sink::ForwardingSink;
pub(crate) use spool::digest;
#[cfg(feature = "websocket")]
pub(crate) use task::{Requests, task_transport};
