//! Whole messages, as MQTT, UDP and HTTP carry them: a [`Reader`] gives their tuples, and a [`Maker`] makes them.

mod maker;
mod reader;
mod template;
#[cfg(test)]
mod tests;

pub use maker::{Maker, Outgoing};
#[cfg(feature = "kafka")]
pub(super) use reader::Record;
pub use reader::{Incoming, Reader, Tally};
pub use template::{Addressing, Template};
