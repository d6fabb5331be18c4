//! What the connectors that talk to a peer have in common.

mod backlog;
mod backoff;
mod clock;
mod courier;
mod echoes;
mod inbox;
mod orphans;
mod queue;
mod spool;
#[cfg(feature = "tls")]
pub(super) mod trust;
mod worker;

pub use backlog::{Backlog, PARTING, Seat, Waiting, expiry};
pub use backoff::Backoff;
pub use clock::{Pace, admission};
pub(super) use courier::{Carrier, Courier, Destination, Undelivered};
pub(super) use inbox::{Claim, Inbox, Post};
pub use orphans::sweep_backlogs;
pub(super) use spool::digest;
pub(super) use worker::{Worker, shared};
