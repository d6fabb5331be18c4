//! The Lua layer of dsm: the module `dsm`, with which a script describes a network.

#![warn(missing_docs)]

mod console;
mod convert;
mod describe;
mod edit;
mod handle;
mod interrupt;
mod live;
mod mdsl;
mod module;
pub mod operator;
mod session;
#[cfg(test)]
mod tests;

pub use console::{Console, EvalError};
pub use describe::{Described, ScriptError, describe, describe_within};
pub use live::Host;
