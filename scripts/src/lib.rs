//! The Lua layer of dsm: the module `dsm`, with which a script describes a network.

#![warn(missing_docs)]

mod convert;
mod describe;
mod edit;
mod handle;
mod module;
pub mod operator;
mod session;
#[cfg(test)]
mod tests;

pub use describe::{Described, ScriptError, describe};
pub use session::Line;
