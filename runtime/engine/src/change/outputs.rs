//! The manager's part in owning output files: when a draft replaces its file, and when a sink may be taken away.

use crate::durability::output_file::{OutputFile, OutputFiles};
use crate::flow::node::{NodeInfo, Work};
use crate::manager::Manager;
use crate::{Error, Result};
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// How long the manager waits for a sink to write what it has been given.
const PATIENCE: Duration = Duration::from_secs(10);

/// A file whose new contents wait in a draft.
pub(crate) struct Draft {
    sink: String,
    path: PathBuf,
    file: Arc<OutputFile>,
    /// It may replace the file.
    is_due: bool,
}

impl Draft {
    fn publish(&self) -> Result<()> {
        self.file.publish().map_err(|error| Error::io(format_args!("cannot replace {}", self.path.display()), &error))
    }
}

impl Manager {
    /// A draft is due once its input has ended with no failure above it, or once a change has linked it to live input.
    pub(crate) fn drafts(&self) -> Vec<Draft> {
        let files = self.services.get::<OutputFiles>();
        if !files.has_drafts() {
            return Vec::new();
        }
        let mut failed = HashSet::new();
        let mut drafts = Vec::new();
        for info in &self.infos {
            let mut above = info.inputs.iter().map(|input| &input.from).chain(&info.follows);
            let has_failed = info.failed.load(SeqCst) || above.any(|name| failed.contains(name));
            failed.extend(has_failed.then_some(&info.name));
            let Some(path) = &info.writes else { continue };
            let Some(file) = files.with_draft(path) else { continue };
            let is_due = (file.take_complete() || info.context.timeline.is_fleeting) && !has_failed;
            drafts.push(Draft { sink: info.name.clone(), path: path.clone(), file, is_due });
        }
        drafts
    }

    /// A run that outlasts its files has no end to wait for, so each draft replaces its file as soon as it is due.
    pub(crate) fn publish_early(&mut self) {
        if !self.shared.options.interactive && !self.infos.iter().any(|info| info.context.timeline.is_fleeting) {
            return;
        }
        for draft in self.drafts().into_iter().filter(|draft| draft.is_due) {
            let published = self.at_rest(|manager| manager.write_out(&draft.sink).map(|()| draft.publish()));
            match published {
                Ok(Ok(())) => {}
                Ok(Err(error)) => drop(self.shared.fail(&draft.sink, error)),
                // Its disk is full, so the next poll tries again.
                Err(_) => draft.file.set_complete(),
            }
        }
    }

    /// The run is over, and its sinks are closed.
    pub(crate) fn publish_last(&self, drafts: &[Draft], has_succeeded: bool) -> Result<()> {
        for draft in drafts {
            if has_succeeded && draft.is_due {
                draft.publish()?;
            } else {
                self.shared
                    .report
                    .log(&format!("{} is left as it was, since the run did not finish", draft.path.display()));
            }
        }
        Ok(())
    }

    /// Refuses a change that would take away a sink while it holds output for which its disk has no room.
    pub(super) fn check_nothing_owed(&mut self, leaving: &[&NodeInfo]) -> Result<()> {
        for info in leaving.iter().filter(|info| info.writes.is_some() && !info.failed.load(SeqCst)) {
            self.at_rest(|manager| manager.write_out(&info.name)).map_err(|error| {
                Error::new(format!(
                    "`{}` cannot be changed or removed until it has written its output: {error}",
                    info.name
                ))
            })?;
        }
        Ok(())
    }

    /// Waits until a sink has written all that it was given. The network is at rest.
    fn write_out(&mut self, name: &str) -> Result<()> {
        let node = self.nodes.iter_mut().chain(self.dormant.values_mut()).find(|node| node.info().name == name);
        let Some(Work::Sink(sink, ..)) = node.map(|node| &mut node.core.work) else { return Ok(()) };
        sink.prepare().recv_timeout(PATIENCE).map_err(|_| Error::new("it is blocked"))?.map(drop)
    }
}

/// A sink has been given all its input.
pub(crate) fn note_complete(info: &NodeInfo) {
    let files = info.context.services.get::<OutputFiles>();
    if let Some(file) = info.writes.as_deref().and_then(|path| files.with_draft(path)) {
        file.set_complete();
    }
}
