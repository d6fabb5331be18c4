//! `in` and `out`. A location chooses a connector, which moves bytes; a [`format`] turns those into tuples and back.

mod connector;
pub mod format;
pub mod http;
pub(crate) mod input;
pub mod live;
mod location;
pub mod message;
pub(crate) mod output;
mod sockets;
mod stand_in;
pub(crate) mod status;
#[cfg(test)]
mod tests;

#[cfg(feature = "kafka")]
pub use connector::kafka::group::Group;
