//! The folder of `--state`, as connectors see it.

use super::past::{self, Retention};
use crate::disk::{Disk, Reserve, ReservedDisk};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

/// The state folder, and the numbers of the checkpoints that a restart can go back to. They count from 1.
#[derive(Debug)]
pub struct StateFolder {
    path: PathBuf,
    oldest: AtomicU64,
    newest: AtomicU64,
    wants_checkpoint: AtomicBool,
    claimed: Mutex<HashSet<PathBuf>>,
    reserve: Arc<Reserve>,
    retention: OnceLock<Retention>,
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
            retention: OnceLock::new(),
        }
    }

    /// Keeps so much of the past. Call it before the network starts.
    pub fn keep_past(&self, retention: Retention) {
        self.retention.get_or_init(|| retention);
    }

    /// How much of the past is kept, if any.
    pub fn retention(&self) -> Option<Retention> {
        self.retention.get().copied()
    }

    /// The path of a file of the past, in a folder that exists. None if no past is kept.
    pub fn in_past(&self, name: &str) -> Option<PathBuf> {
        self.retention().map(|_| past::create(&self.path).join(name))
    }

    /// Moves a file that recovery no longer needs into the past, under this name. Gives whether it did.
    pub fn retire(&self, file: &Path, name: &str) -> bool {
        self.in_past(name).is_some_and(|kept| std::fs::rename(file, kept).is_ok())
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
