//! Finds the message on which a broker hangs up, which is the only way that MQTT 3.1.1 gives it to refuse one.
//!
//! The messages that were unconfirmed when a connection broke are suspects. While there are any, messages go one at a time, and only
//! once the connection has answered a ping.

use crate::delivery::{QueuedMessage, digest};
use std::collections::HashMap;

/// A message is refused if the broker hangs up so many times while it alone is on its way.
pub(super) const HANG_UPS: u32 = 3;

#[derive(Default)]
pub(super) struct Suspects(HashMap<u64, u32>);

fn key(message: &QueuedMessage) -> u64 {
    digest(&[message.target.as_bytes(), &message.payload])
}

impl Suspects {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, message: &QueuedMessage) {
        self.0.entry(key(message)).or_default();
    }

    /// The broker has hung up while only this message was on its way. Gives whether it now counts as refused.
    pub fn blame(&mut self, message: &QueuedMessage) -> bool {
        let hang_ups = self.0.entry(key(message)).or_default();
        *hang_ups += 1;
        *hang_ups >= HANG_UPS
    }

    /// It has been confirmed, or rejected.
    pub fn remove(&mut self, message: &QueuedMessage) {
        if !self.is_empty() {
            self.0.remove(&key(message));
        }
    }

    /// Nothing waits, so any suspects that are left have expired.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}
