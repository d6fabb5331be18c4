//! The manager's part in owning output files: when a draft replaces its file, and when a sink may be taken away.

use crate::durability::output_file::{OutputFile, OutputFiles};
use crate::flow::node::{NodeInfo, Work};
use crate::manager::Manager;
use crate::{Error, Result};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// How long the manager waits for a sink to write what it has been given.
const PATIENCE: Duration = Duration::from_secs(10);

/// The new contents of a sink's files, which wait in drafts.
pub(crate) struct Draft {
    sink: String,
    /// None if the sink has no file of a fixed name. It may then make drafts until it has written all that it was given.
    file: Option<Arc<OutputFile>>,
    /// It may replace the files.
    is_due: bool,
}

/// The sinks without a file of a fixed name that have been given all their input.
#[derive(Default)]
struct CompleteSinks(Mutex<HashSet<String>>);

impl Manager {
    /// A draft is due once its input has ended with no failure above it, or once a change has linked it to live input.
    pub(crate) fn drafts(&self) -> Vec<Draft> {
        let files = self.services.get::<OutputFiles>();
        let complete = self.services.get::<CompleteSinks>();
        let mut failed = HashSet::new();
        let mut drafts = Vec::new();
        for info in &self.infos {
            let mut above = info.inputs.iter().map(|input| &input.from).chain(&info.follows);
            let has_failed = info.failed.load(SeqCst) || above.any(|name| failed.contains(name));
            failed.extend(has_failed.then_some(&info.name));
            let (file, is_complete) = match info.writes.as_ref().map(|path| files.with_draft(path)) {
                Some(Some(file)) => (Some(file.clone()), file.take_complete()),
                None if info.outputs.is_empty() => (None, complete.0.lock().contains(&info.name)),
                _ => continue,
            };
            let is_due = (is_complete || info.context.timeline.is_fleeting) && !has_failed;
            drafts.push(Draft { sink: info.name.clone(), file, is_due });
        }
        drafts
    }

    fn files_of(&self, draft: &Draft) -> Vec<Arc<OutputFile>> {
        match &draft.file {
            Some(file) => vec![file.clone()],
            None => self.services.get::<OutputFiles>().drafts_named_by(&draft.sink),
        }
    }

    fn publish(&self, draft: &Draft) -> Result<()> {
        self.files_of(draft).iter().try_for_each(|file| {
            file.publish().map_err(|error| Error::io(format_args!("cannot replace {}", file.path().display()), &error))
        })
    }

    /// A run that outlasts its files has no end to wait for, so each draft replaces its file as soon as it is due.
    pub(crate) fn publish_early(&mut self) {
        if !self.shared.options.interactive && !self.has_fleeting_input() {
            return;
        }
        if !self.services.get::<OutputFiles>().has_drafts() {
            return;
        }
        let mut due = self.drafts();
        due.retain(|draft| draft.is_due && !self.files_of(draft).is_empty());
        for draft in due {
            let published = self.at_rest(|manager| manager.write_out(&draft.sink).map(|()| manager.publish(&draft)));
            match published {
                Ok(Ok(())) => {}
                Ok(Err(error)) => drop(self.shared.fail(&draft.sink, error)),
                // Its disk is full, so the next poll tries again.
                Err(_) => draft.file.iter().for_each(|file| file.set_complete()),
            }
        }
    }

    /// The run is over, and its sinks are closed.
    pub(crate) fn publish_last(&self, drafts: &[Draft], has_succeeded: bool) -> Result<()> {
        for draft in drafts {
            if has_succeeded && draft.is_due {
                self.publish(draft)?;
            } else if let [first, others @ ..] = &self.files_of(draft)[..] {
                let path = first.path().display();
                let left = if others.is_empty() {
                    format!("{path} is left as it was")
                } else {
                    format!("{path} and {} more files are left as they were", others.len())
                };
                self.shared.report.log(&format!("{left}, since the run did not finish"));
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

/// Notes whether a sink has been given all its input.
pub(crate) fn note_complete(info: &NodeInfo, is_complete: bool) {
    let services = &info.context.services;
    match &info.writes {
        Some(path) if is_complete => {
            services.get::<OutputFiles>().with_draft(path).iter().for_each(|file| file.set_complete())
        }
        Some(_) => {}
        None if is_complete => drop(services.get::<CompleteSinks>().0.lock().insert(info.name.clone())),
        None => drop(services.get::<CompleteSinks>().0.lock().remove(&info.name)),
    }
}
