//! Runs a network again from the start, since a file that it took to be in order is not.

use super::files::{self, Written};
use crate::durability::output_file::OutputFiles;
use crate::manager::Manager;
use crate::{Error, Refusal, Result};
use std::fs::File;
use std::path::PathBuf;

impl Manager {
    /// Whether nothing but its outputs could show that a new network has run once before.
    pub(super) fn may_start_over(&self) -> bool {
        let options = &self.shared.options;
        let keeps_state = options.state.is_some() || self.checkpointer.is_some() || self.is_held();
        let rejects_can_be_undone = options.rejects.as_deref().is_none_or(|path| files::identity(path).is_some());
        self.unordered.is_none() && !options.interactive && !keeps_state && rejects_can_be_undone
    }

    /// Starts over if a source has asked for it. That source then sorts, and the others look ahead, so it happens only once.
    pub(crate) fn start_over_if_asked(&mut self) {
        if self.shared.unordered.lock().is_none() {
            return;
        }
        self.pause();
        self.unordered = self.shared.unordered.lock().take();
        if let Err(error) = self.start_over() {
            self.shared.failure.lock().get_or_insert(error);
        }
    }

    fn start_over(&mut self) -> Result<()> {
        let outputs = self.services.get::<OutputFiles>();
        // A draft goes with its sink. A file that needed none held nothing before.
        let written = self.infos.drain(..).filter_map(|info| info.writes);
        let in_place: Vec<PathBuf> = written.filter(|path| outputs.with_draft(path).is_none()).collect();
        for node in std::mem::take(&mut self.nodes) {
            self.close_if_sink(node);
        }
        for path in in_place {
            File::create(&path).map_err(|error| Error::io(format_args!("cannot write {}", path.display()), &error))?;
        }
        self.written = Written::default();
        self.rejects_open = false;
        self.save_whole = true;
        self.shared.report.start_over();
        match self.apply(&self.network.clone()) {
            Ok(_) => Ok(()),
            Err(Refusal::Failed(error)) => Err(error),
            Err(refusal) => Err(Error::new(refusal.to_string())),
        }
    }
}
