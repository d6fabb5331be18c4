//! The folder of `--state`, as connectors see it.

use crate::disk::{Disk, Reserve, ReservedDisk};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

/// The state folder, and the numbers of the checkpoints that a restart can go back to. They count from 1.
#[derive(Debug)]
pub struct StateFolder {
    path: PathBuf,
    oldest: AtomicU64,
    newest: AtomicU64,
    wants_checkpoint: AtomicBool,
    claimed: Mutex<HashSet<PathBuf>>,
    reserve: Arc<Reserve>,
}

impl StateFolder {
    /// A folder without checkpoints.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            oldest: AtomicU64::new(0),
            newest: AtomicU64::new(0),
            wants_checkpoint: AtomicBool::new(false),
            claimed: Mutex::default(),
            reserve: Arc::default(),
        }
    }

    /// This disk, for files below the folder. When it is full, they get the room that the folder has set aside.
    pub fn with_reserve(&self, disk: Arc<dyn Disk>) -> Arc<dyn Disk> {
        Arc::new(ReservedDisk { disk, reserve: self.reserve.clone() })
    }

    pub(super) fn fill_reserve(&self) {
        self.reserve.fill(&self.path);
    }

    /// Where it is. It exists, and is locked for this process. Connectors keep their files in folders below it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The last checkpoint committed or recovered from; 0 if there is none. A position that a connector gives now is in no
    /// checkpoint before `newest() + 1`.
    pub fn newest(&self) -> u64 {
        self.newest.load(SeqCst)
    }

    /// The oldest checkpoint that recovery may fall back to; 0 if it may have to start afresh.
    pub fn oldest_kept(&self) -> u64 {
        self.oldest.load(SeqCst)
    }

    /// Asks for a checkpoint before one is due. A ledger is trimmed only as checkpoints pass, so one that grows fast needs more.
    pub fn request_checkpoint(&self) {
        self.wants_checkpoint.store(true, SeqCst);
    }

    /// Whether one has been asked for since the last call.
    pub fn take_checkpoint_request(&self) -> bool {
        self.wants_checkpoint.swap(false, SeqCst)
    }

    /// Whether this run has opened a ledger in this folder, which is below [`path`](Self::path).
    pub fn is_claimed(&self, folder: &Path) -> bool {
        self.claimed.lock().contains(folder)
    }

    /// Notes that this run has opened a ledger in this folder.
    pub fn claim(&self, folder: &Path) {
        self.claimed.lock().insert(folder.into());
    }

    /// The store says which checkpoints it has, before connectors hear of a commit.
    pub fn set_kept(&self, oldest: u64, newest: u64) {
        self.newest.store(newest, SeqCst);
        self.oldest.store(oldest, SeqCst);
    }
}
