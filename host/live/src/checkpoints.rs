//! The folder in which a host keeps its network's state.

use crate::Result;
use crate::reload::summary;
use dsm_connectors::sweep_backlogs;
use dsm_runtime::disk::RealDisk;
use dsm_runtime::state::{DiskStore, Retention, StateFolder};
use dsm_runtime::{Log, Manager, Network, Refusal, Resumed};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// A locked state folder, and how often a checkpoint is written to it.
pub struct Checkpoints {
    store: DiskStore,
    interval: Duration,
}

impl Checkpoints {
    /// `warn` is told of damage in the folder.
    pub fn open(folder: &Path, interval: Duration, warn: &dyn Fn(&str)) -> Result<Self> {
        Ok(Self { store: DiskStore::open(Arc::new(RealDisk), folder, warn)?, interval })
    }

    /// Keeps so much of the past in the folder, so that it can be replayed.
    pub fn keep_past(&self, retention: Retention) {
        self.store.folder().keep_past(retention);
    }

    pub(crate) fn folder(&self) -> Arc<StateFolder> {
        self.store.folder()
    }

    /// Starts the network, and logs what became of the saved one.
    pub(crate) fn resume(self, manager: &mut Manager, network: &Network, log: &Log) -> Result<(), Refusal> {
        let folder = self.folder();
        let heading = format!("resumed from checkpoint {} in {}", folder.newest(), folder.path().display());
        let resumed = manager.start_kept(network, Box::new(self.store), self.interval)?;
        for warning in sweep_backlogs(&folder, &RealDisk) {
            log(&warning);
        }
        let Some(Resumed { mut change, had_ended }) = resumed else { return Ok(()) };
        change.kept.clear();
        log(&summary(&heading, &change));
        if had_ended {
            log("its input had been read to the end, and there is no more; a new folder runs it again");
        }
        Ok(())
    }
}
