//! `mqtt://` and `mqtts://`.
//!
//! Packets are rumqttc's, and the loop around them is ours: the crate's own takes an oversized message for a broken
//! connection, which a retained one would turn into an endless series of them.

mod broker;
mod connection;
mod filter;
mod flood;
mod frames;
mod identity;
mod inbox;
mod outbox;
mod session;
mod sink;
mod source;
mod transport;

pub(crate) use filter::matches;
pub(crate) use sink::plan as sink;
pub(crate) use source::plan as source;

use dsm_runtime::{Kind, Parameter};

/// The largest message, with its topic.
const MESSAGE_LIMIT: usize = 1 << 20;

/// The options that `in` and `out` share.
pub(crate) fn options() -> [Parameter; 5] {
    let option = Parameter::new;
    [
        option("qos", Kind::Int, "MQTT's quality of service: 0, 1 (the default) or 2."),
        option("user", Kind::Text, "The name to log in to a broker with."),
        option("password", Kind::Text, "The user's password. Give it as `env(\"NAME\")`."),
        option("ca", Kind::Path, "A PEM file of the authorities to trust, in place of the system's."),
        option("client_id", Kind::Text, "The MQTT client id. By default it is random, and kept under `--state`."),
    ]
}
