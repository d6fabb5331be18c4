//! Whole messages, as brokers, UDP and HTTP carry them. A [`MessageDecoder`] gives their tuples, and a [`MessageEncoder`]
//! makes them.

mod address;
mod decoder;
mod encoder;
#[cfg(test)]
mod tests;

pub use address::{AddressError, AddressTemplate, Addressing};
pub(crate) use decoder::Record;
pub use decoder::{Incoming, MessageDecoder, RecordCounts};
pub use encoder::{MessageEncoder, Outgoing};
