//! The plumbing that dsm's network clients and servers share. It knows no tuples and no operators.

mod backoff;
mod body;
pub mod http;
pub mod tcp;
#[cfg(feature = "tls")]
pub mod tls;
pub mod udp;
mod worker;

pub use backoff::Backoff;
pub use worker::Worker;

/// The error for a secure location, in a build without the feature `tls`.
pub const NO_TLS: &str = "this build has no TLS; it needs the cargo feature `tls`";
