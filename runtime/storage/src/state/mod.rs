//! Operators' keyed state and timers, which the runtime owns, limits and saves.

mod changes;
mod disk_store;
mod folder;
mod log;
mod losses;
mod past;
mod patch;
mod store;
mod table;
mod timers;
mod version;
mod weight;

pub use disk_store::DiskStore;
pub use folder::StateFolder;
pub use losses::Losses;
pub use past::{KeptCheckpoint, Mark, PAST, Retention, is_in_use};
pub use store::{Checkpoint, MemoryStore, Saved, StateStore};
pub use table::NO_ROW;
pub use table::{Id, NO_LIMIT, Ranks, Table};
pub use version::Version;
pub use version::{Part, Upgrade};
