//! Connectors: where bytes come from and go to. None of them knows a format's syntax.

mod file_reader;
mod file_sink;
mod files;
mod follow;
pub(super) mod http_sink;
pub(super) mod http_source;
pub mod kafka;
mod mark;
pub(super) mod mqtt;
mod path;
mod pipe;
mod stdout;
pub(super) mod tcp;
pub(super) mod tcp_sink;
pub(super) mod tcp_source;
pub(super) mod udp;

pub(super) use file_sink::FileSink;
pub(super) use follow::Follow;
pub(super) use path::PathSource;
pub(super) use pipe::{Pipe, STANDARD_INPUT};
pub(super) use stdout::StandardOutput;

/// How many bytes are read or written at once.
const CHUNK: usize = 64 << 10;
/// The most steps in one poll. Rejects do not fill an intake, and must not keep the thread from its other work.
const STEPS_IN_A_POLL: usize = 4096;
const GZIP_MAGIC: [u8; 2] = [0x1F, 0x8B];
