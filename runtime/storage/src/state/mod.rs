//! Operators' keyed state and timers, which the runtime owns, limits and saves.

mod disk_store;
mod folder;
mod log;
mod store;
mod table;
mod timers;
mod version;

pub use disk_store::DiskStore;
pub use folder::StateFolder;
pub use store::{Checkpoint, MemoryStore, Saved, StateStore};
pub use table::NO_ROW;
pub use table::{DEFAULT_MAX_KEYS, Id, Table};
pub use version::Version;
pub use version::{Part, Upgrade};
