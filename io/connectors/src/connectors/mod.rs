//! The connectors. Each registers itself, so a new one needs only its line here.

pub mod file;
pub(crate) mod http;
pub mod kafka;
mod mqtt;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
mod stdio;
mod tcp;
mod udp;
