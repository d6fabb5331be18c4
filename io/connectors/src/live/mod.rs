//! What the connectors that talk to a peer have in common.

mod backlog;
mod clock;
mod courier;
mod echoes;
mod endpoints;
mod inbox;
mod orphans;
mod queue;
mod spool;

pub use backlog::{Backlog, PARTING, Seat, Waiting, expiry};
pub use clock::{Pace, admission};
pub(super) use courier::{Carrier, Courier, Destination, Undelivered};
pub(super) use endpoints::shared;
pub(super) use inbox::{Claim, Inbox, Post};
pub use orphans::sweep_backlogs;
pub(super) use spool::digest;
