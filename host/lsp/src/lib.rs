//! The language server for mDSL. The compiler's [`Analysis`](dsm_mdsl::analysis::Analysis) knows the program, and this crate
//! speaks the Language Server Protocol.
//!
//! It reads what `dsm check` reads, with the editor's unsaved text in place of the files. It opens no connection, and loads
//! plugins only if it is told to.

mod completion;
mod diagnostics;
mod formatting;
mod highlighting;
mod hover;
mod lines;
mod navigation;
#[cfg(feature = "knowledge")]
mod ontology;
mod rename;
mod server;
mod uri;
mod workspace;

pub use dsm_mdsl::analysis::Plugins;
pub use server::{Error, serve};
