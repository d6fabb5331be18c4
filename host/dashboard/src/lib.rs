//! Shows a network: as a [`graph`], and with the feature `server` as a live page, with `/metrics` and `/healthz`.

pub mod graph;
#[cfg(feature = "server")]
mod server;

#[cfg(feature = "server")]
pub use server::{Dashboard, ListenError};
