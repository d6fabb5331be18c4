//! `in` and `out`. A location chooses a connector, which moves bytes; a [`format`] turns those into tuples and back.

mod connector;
pub mod format;
pub(crate) mod input;
mod location;
pub mod message;
pub(crate) mod output;
#[cfg(test)]
mod tests;
