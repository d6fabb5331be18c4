//! Takes a checkpoint in two steps: a cut while the network is at rest, and a commit once the sinks have caught up with it.

use crate::durability::saving::{Head, SavedWork};
use crate::durability::secrets;
use crate::flow::hidden;
use crate::flow::node::Work;
use crate::flow::sink::Prepared;
use crate::manager::Manager;
use crate::state::{Checkpoint, Saved, StateStore};
use crate::{Error, Result};
use crossbeam::channel::RecvTimeoutError;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

/// A checkpoint that is not yet committed.
pub(crate) struct Cut {
    checkpoint: Checkpoint,
    /// The sinks that have yet to give their positions.
    sinks: Vec<(String, Head, Prepared)>,
    /// Its nodes' flags for the news of the commit.
    committed: Vec<Arc<AtomicBool>>,
}

impl Cut {
    /// Waits for the sinks, for ever if there is no deadline. Gives the name of one that is still busy.
    pub fn wait(&mut self, deadline: Option<Instant>) -> Result<Option<String>> {
        while let Some((name, head, prepared)) = self.sinks.last_mut() {
            let position = match deadline.map_or_else(|| Ok(prepared.recv()?), |at| prepared.recv_deadline(at)) {
                Ok(position) => position?,
                Err(RecvTimeoutError::Timeout) => return Ok(Some(shown(name))),
                Err(RecvTimeoutError::Disconnected) => return Err(Error::new(format!("{} has failed", shown(name)))),
            };
            head.work = SavedWork::Sink(position);
            self.checkpoint.operators.entry(name.clone()).or_default().head = head.encode()?;
            self.sinks.pop();
        }
        Ok(None)
    }
}

/// A sink's name, for people.
pub(crate) fn shown(name: &str) -> String {
    if hidden::is_hidden(name) { "standard output".into() } else { format!("`{name}`") }
}

impl Manager {
    /// Saves a consistent cut. Tuples flow again as soon as the changed state has been copied.
    pub fn checkpoint(&mut self, store: &mut dyn StateStore) -> Result<()> {
        let saved = self.at_rest(Self::cut).and_then(|mut cut| {
            cut.wait(None)?;
            self.commit(cut, store)
        });
        saved.inspect_err(|_| self.save_whole = true)
    }

    /// Copies what has changed. The network is at rest. If the cut fails or is never committed, the next must be whole.
    pub(crate) fn cut(&mut self) -> Result<Cut> {
        if let Some(info) = self.infos.iter().find(|info| info.failed.load(SeqCst)) {
            return Err(Error::new(format!("{} has failed, so the network's state is not whole", shown(&info.name))));
        }
        let whole = std::mem::take(&mut self.save_whole);
        let mut cut = Cut {
            checkpoint: Checkpoint {
                network: secrets::conceal(&self.network, &self.catalogue),
                ..Checkpoint::default()
            },
            sinks: Vec::new(),
            committed: self.infos.iter().map(|info| info.committed.clone()).collect(),
        };
        for (name, resource) in &self.resources.0 {
            let written = resource.save(&self.services, whole)?;
            cut.checkpoint.operators.extend(written.map(|saved| (hidden::resource(name), saved)));
        }
        if !self.written.paths.is_empty() {
            let saved = Saved { head: postcard::to_stdvec(&self.written.paths)?, whole, ..Saved::default() };
            cut.checkpoint.operators.insert(hidden::WRITTEN.into(), saved);
        }
        self.end_era_at_gap();
        // A sink without an input is not saved, but a restart must find its file whole.
        for node in self.dormant.values_mut() {
            if let Work::Sink(sink, ..) = &mut node.core.work {
                drop(sink.prepare());
            }
        }
        for node in &mut self.nodes {
            let name = node.info().name.clone();
            node.core.acknowledge()?;
            let (head, mut saved) = node.save(whole).map_err(|error| error.context(shown(&name)))?;
            match &mut node.core.work {
                Work::Sink(sink, ..) => cut.sinks.push((name.clone(), head, sink.prepare())),
                _ => saved.head = head.encode()?,
            }
            cut.checkpoint.operators.insert(name, saved);
        }
        self.mark(&mut cut.checkpoint, whole)?;
        Ok(cut)
    }

    /// Commits a cut whose sinks are all ready, and tells its connectors.
    pub(crate) fn commit(&self, cut: Cut, store: &mut dyn StateStore) -> Result<()> {
        self.shared.report.flush();
        store.commit(cut.checkpoint)?;
        cut.committed.iter().for_each(|flag| flag.store(true, SeqCst));
        self.shared.wake_stages();
        Ok(())
    }
}
