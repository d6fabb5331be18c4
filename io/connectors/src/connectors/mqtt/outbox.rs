//! The messages that wait for the broker on behalf of the sinks with one topic, `qos` and `retain`.

use crate::delivery::Backlog;
use rumqttc::QoS;

pub(super) struct Outbox {
    pub backlog: Backlog,
    pub qos: QoS,
    pub retain: bool,
    pub confirmed: u64,
    /// The backlog has what an earlier run left.
    pub has_started: bool,
}
