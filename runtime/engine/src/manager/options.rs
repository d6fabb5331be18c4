//! The settings of a manager.

use crate::Log;
use crate::SystemTime;
use crate::TimeSource;
use crate::disk::{Disk, RealDisk};
use crate::state::StateFolder;
use parking_lot::Mutex;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

/// How operators are laid out on threads. Results are the same for all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Threads {
    /// Neighbours share a thread, except where a second one pays.
    #[default]
    Auto,
    /// Every operator has its own.
    Each,
    /// Linked operators share one, unless a queue was asked for. Sinks that can block still have their own.
    One,
}

/// Sizes that change speed and memory, and never a result.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// A batch is sent on once it holds this many bytes.
    pub batch_bytes: usize,
    /// How many batches and signals a queue holds.
    pub queue_capacity: usize,
    /// How many bytes each input of a merge holds in memory before it spills to disk.
    pub merge_bytes: usize,
    /// How many bytes a sort holds in memory.
    pub sort_bytes: usize,
    /// The fewest tuples in a batch for which the operators that read it share its columns.
    pub column_tuples: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { batch_bytes: 32 << 10, queue_capacity: 16, merge_bytes: 4 << 20, sort_bytes: 4 << 20, column_tuples: 16 }
    }
}

/// The settings of a [`Manager`](crate::Manager).
#[derive(Clone)]
pub struct Options {
    /// The thread plan.
    pub threads: Threads,
    /// Sizes of buffers.
    pub tuning: Tuning,
    /// Moves the final clock on to this time.
    pub until: Option<i64>,
    /// The most bytes of memory that the process may use. By default, half of what the machine or its cgroup has.
    pub memory: Option<u64>,
    /// The first reject ends the run.
    pub strict: bool,
    /// The file that keeps each reject.
    pub rejects: Option<PathBuf>,
    /// Files that no output may replace, such as the network's own text.
    pub protected: Vec<PathBuf>,
    /// The network is edited while it runs: an operator may lack inputs, and one that fails stops only its own branch.
    pub interactive: bool,
    /// Keeps the [latest](crate::Manager::latest) tuples of live sources before anyone asks for them.
    pub keeps_latest: bool,
    /// Takes the lines meant for standard error.
    pub log: Log,
    /// Stands in for standard output.
    pub stdout: Option<Arc<Mutex<dyn Write + Send>>>,
    /// The machine's clocks.
    pub time: Arc<dyn TimeSource>,
    /// The file system.
    pub disk: Arc<dyn Disk>,
    /// How long the journal and backlogs may wait for a sync. At zero, nothing is acknowledged or sent before one.
    pub sync: std::time::Duration,
    /// The most bytes that wait in the state folder for one peer.
    pub backlog_bytes: usize,
    /// The folder in which checkpoints are kept.
    pub state: Option<Arc<StateFolder>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: Threads::Auto,
            tuning: Tuning::default(),
            until: None,
            memory: None,
            strict: false,
            rejects: None,
            protected: Vec::new(),
            interactive: false,
            keeps_latest: false,
            // With standard error closed, there is nowhere left to complain.
            log: Arc::new(|line| drop(std::io::stderr().write_all(format!("{line}\n").as_bytes()))),
            stdout: None,
            time: Arc::new(SystemTime::default()),
            disk: Arc::new(RealDisk),
            sync: std::time::Duration::from_secs(5),
            backlog_bytes: 256 << 20,
            state: None,
        }
    }
}
