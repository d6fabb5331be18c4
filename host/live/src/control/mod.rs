//! The control socket's messages. Each is one line of JSON, which carries the protocol's version.
//!
//! A request gets any number of `output` and `warning` replies and then one other. `interrupt` gets none.

mod client;
mod connection;
mod socket;

pub use client::Client;
pub use socket::Socket;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, Read, Write};

const VERSION: u64 = 1;
/// The most bytes in a message.
const MAX_MESSAGE: usize = 2 << 20;

#[derive(Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
pub enum Request {
    Eval {
        code: String,
    },
    Complete {
        line: String,
    },
    Query {
        text: String,
        #[serde(default)]
        table: bool,
    },
    Reload,
    /// What a reload would do. It is no field of `Reload`, which an older dsm would ignore.
    PreviewReload,
    Interrupt,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "reply", rename_all = "snake_case")]
pub enum Reply {
    Output { text: String },
    Warning { text: String },
    Done,
    Failed { why: String },
    Incomplete { why: String },
    Completions { start: usize, words: Vec<String> },
}

fn too_long() -> io::Error {
    io::Error::other(format!("a message can be at most {} MiB", MAX_MESSAGE >> 20))
}

fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut value = serde_json::to_value(message)?;
    value["version"] = VERSION.into();
    let line = format!("{value}\n");
    if line.len() > MAX_MESSAGE { Err(too_long()) } else { to.write_all(line.as_bytes()) }
}

/// The next message, or none at the end. After a timeout, `line` holds what has come so far.
fn receive<T: DeserializeOwned>(from: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<Option<T>> {
    from.take((MAX_MESSAGE - line.len()) as u64).read_until(b'\n', line)?;
    if line.last() != Some(&b'\n') {
        return if line.len() == MAX_MESSAGE { Err(too_long()) } else { Ok(None) };
    }
    let value: serde_json::Value = serde_json::from_slice(&std::mem::take(line))?;
    if value["version"] != VERSION {
        return Err(io::Error::other(format!(
            "expected version {VERSION} of the protocol, found {}",
            value["version"]
        )));
    }
    Ok(Some(serde_json::from_value(value)?))
}
