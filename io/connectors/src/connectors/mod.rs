//! The connectors. Each registers itself, so a new one needs only its line here.

#[cfg(feature = "bacnet")]
mod bacnet;
pub mod file;
#[cfg(feature = "websocket")]
pub mod home_assistant;
pub(crate) mod http;
pub mod kafka;
#[cfg(feature = "modbus")]
mod modbus;
mod mqtt;
#[cfg(feature = "postgres")]
mod postgres;
mod serial;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
mod stdio;
mod tcp;
mod udp;
#[cfg(feature = "websocket")]
mod websocket;
