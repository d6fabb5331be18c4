//! Runs a network for a program, such as `dsm`: it loads the network, reloads it, and serves consoles and queries.
//!
//! Load a [`Program`], and give it to a [`Host`]. A [`Watcher`] reloads it when its files change, and a [`control::Socket`]
//! lets clients in. [`archives`] answers queries when no network runs.
//!
//! This crate handles no signals and never ends the process. Its messages go to the log in the host's options, and the
//! results of a request go to the caller's [`Recipient`]. `tests/embedding.rs` is a whole example.

pub mod archives;
mod catalogue;
mod checkpoints;
mod compile;
pub mod control;
mod diagnostics;
mod edit;
mod error;
mod host;
mod program;
mod query;
mod recipient;
mod reload;
mod watcher;

pub use catalogue::catalogue;
pub use checkpoints::Checkpoints;
pub use compile::network_of_text;
pub use diagnostics::Diagnostics;
pub use error::{Error, QueryError, ReloadError, Result};
pub use host::{Host, LiveNetwork};
pub use program::{Program, ProgramFile};
pub use query::{RowFormat, without_controls};
pub use recipient::Recipient;
pub use reload::{ReloadStep, Reloaded};
pub use watcher::Watcher;
