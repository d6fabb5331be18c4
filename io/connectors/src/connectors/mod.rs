//! The connectors. Each registers itself, so a new one needs only its line here.

pub mod file;
mod http;
pub mod kafka;
mod mqtt;
mod stdio;
mod tcp;
mod udp;
