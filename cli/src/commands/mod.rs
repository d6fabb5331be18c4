//! The commands, one a file.

pub mod archive;
pub mod check;
pub mod console;
pub mod fmt;
pub mod graph;
mod group;
pub mod help;
mod http;
pub mod infer;
pub mod lsp;
pub mod new;
pub mod past;
pub mod query;
pub mod reload;
pub mod run;
mod state;
#[cfg(feature = "knowledge")]
pub mod store;
pub mod test;
