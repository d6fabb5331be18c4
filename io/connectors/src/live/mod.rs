//! What the connectors have in common whose records come in their own time.

mod clock;
mod endpoints;
mod inbox;
#[cfg(feature = "websocket")]
mod outage;
mod peer_health;
mod pipe;
mod returns;
mod schedule;
pub(crate) mod tcp;
pub(crate) mod tls;
mod unseen_keys;

pub(crate) use clock::{Pace, admission, is_on_arrival_clock};
pub(crate) use endpoints::{shared, shared_in_process};
pub(crate) use inbox::{Inbox, InboxReader, InboxSender};
#[cfg(feature = "websocket")]
pub(crate) use outage::Outages;
pub(crate) use peer_health::PeerHealth;
pub(crate) use pipe::{Pipe, STANDARD_INPUT};
pub(crate) use returns::Returns;
pub(crate) use schedule::{Every, PollSchedule};
pub(crate) use unseen_keys::UnseenKeys;
