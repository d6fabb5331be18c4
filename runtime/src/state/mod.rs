//! Operators' keyed state and timers, which the runtime owns, limits and saves.

mod folder;
mod store;
mod table;
mod timers;

pub use folder::StateFolder;
pub use store::{Checkpoint, MemoryStore, Saved, StateStore};
pub use table::{DEFAULT_MAX_KEYS, Id, Table};
