//! The messages that wait for the broker on behalf of the sinks with one topic, `qos` and `retain`.

use crate::io::live::{Backlog, Waiting};
use rumqttc::QoS;

pub(super) struct Outbox {
    pub backlog: Backlog,
    pub qos: QoS,
    pub retain: bool,
    /// How many messages are on their way, and not yet confirmed.
    pub unconfirmed: usize,
    pub confirmed: u64,
}

impl Outbox {
    pub fn is_done(&self) -> bool {
        self.backlog.is_empty() && self.unconfirmed == 0
    }

    /// The next message that is still worth sending.
    pub fn take(&mut self) -> Option<Waiting> {
        self.backlog.pop().inspect(|_| self.unconfirmed += 1)
    }
}
