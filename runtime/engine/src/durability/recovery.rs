//! Starts a network from its last checkpoint.

use crate::Change;
use crate::Refusal;
use crate::change::Occasion;
use crate::check::Planned;
use crate::clock::downtime::Cause;
use crate::contract::plan::Body;
use crate::durability::secrets;
use crate::flow::hidden;
use crate::manager::Manager;
use crate::state::{Checkpoint, StateStore};
use crate::{CheckOptions, Error, Network, check};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// How a network went on from a checkpoint.
#[derive(Clone, Debug, PartialEq)]
pub struct Resumed {
    /// How today's description differs from the saved one.
    pub change: Change,
    /// Every input had been read to its end, and has nothing new.
    pub had_ended: bool,
}

impl Manager {
    /// Starts from a checkpoint, under the description that it holds. The manager must be new. A description lacks its
    /// secrets, which only [`start_from`](Self::start_from) fills in.
    pub fn recover(&mut self, checkpoint: &Checkpoint) -> Result<Change, Refusal> {
        if !self.infos.is_empty() {
            return Err(Refusal::Failed(Error::new("a checkpoint can only be restored into an empty network")));
        }
        self.change(&checkpoint.network, Occasion::Recovery(&checkpoint.operators))
    }

    /// Starts a network whose state is kept in a store: it goes on from the last checkpoint, if there is one. The
    /// manager must be new. If a disk is too full to save an edit, the saved [`network`](Self::network) runs in its place.
    ///
    /// From now on [`poll`](Self::poll) takes checkpoints, as do a change and [`finish`](Self::finish), and
    /// [`Handle::stop`](crate::Handle::stop) leaves streams open for the next start.
    pub fn start_kept(
        &mut self,
        network: &Network,
        mut store: Box<dyn StateStore + Send>,
        every: Duration,
    ) -> Result<Option<Resumed>, Refusal> {
        let saved = store.load().map_err(Refusal::Failed)?;
        self.hold();
        let change = self.start_from(network, saved)?;
        let had_ended = self.nodes.iter().all(|node| node.is_closed());
        self.checkpoint_to(store, every);
        self.checkpoint_change();
        self.release();
        Ok(change.map(|change| Resumed { change, had_ended }))
    }

    /// Starts a network from a checkpoint, if there is one, and gives how it differs from the saved one. The manager must
    /// be new. It takes no checkpoints by itself.
    pub fn start_from(&mut self, network: &Network, saved: Option<Checkpoint>) -> Result<Option<Change>, Refusal> {
        match saved {
            Some(saved) => {
                // No tuple may flow before the network knows how long it was down.
                let was_held = self.is_held();
                self.hold();
                let change = self.go_on(saved, network);
                self.shared.memory.accept_present_use();
                if !was_held {
                    self.release();
                }
                change.map(Some)
            }
            None => self.apply(network).map(|_| None),
        }
    }

    fn go_on(&mut self, mut saved: Checkpoint, today: &Network) -> Result<Change, Refusal> {
        // The files may have moved, or be reached from another working directory.
        for (name, package) in &mut saved.network.packages {
            if let Some(now) = today.packages.get(name) {
                package.directory.clone_from(&now.directory);
            }
        }
        for plugin in &mut saved.network.plugins {
            if let Some(now) = today.plugins.iter().find(|now| now.file_name() == plugin.file_name()) {
                plugin.clone_from(now);
            }
        }
        let left_out = secrets::reveal(&mut saved.network, today, &self.catalogue);
        let mut change = self.change_saved(saved, today)?;
        change.reset.extend(change.added.extract_if(.., |name| left_out.contains(name)));
        change.removed.extend(left_out.into_iter().filter(|name| today.operator(name).is_none()));
        Ok(change)
    }

    /// Restores the saved network, and changes it into today's.
    fn change_saved(&mut self, saved: Checkpoint, today: &Network) -> Result<Change, Refusal> {
        self.shared.is_restart_edited.store(saved.network != *today, SeqCst);
        let recovered = match self.recover(&saved) {
            Err(refusal) if saved.network != *today => return self.salvage(saved, today, &refusal),
            recovered => recovered?,
        };
        // A source that the edit takes away runs once more, so the old operators must know of the downtime as well as the new.
        let downtime = self.find_last_moment().map(|from| self.begin_after_downtime(from, Cause::Restart));
        let mut change = match self.apply(today) {
            Err(refusal) if refusal.is_for_lack_of_room() && self.has_fleeting_input() && self.network != *today => {
                let warning = format!("warning: {refusal}; the saved network runs meanwhile");
                self.shared.report.log(&warning);
                Change::default()
            }
            applied => applied?,
        };
        downtime.into_iter().for_each(|span| self.tell_of_downtime(span, Cause::Restart));
        change.reset.extend(change.kept.extract_if(.., |name| recovered.reset.contains(name)));
        change.reread.extend(change.kept.extract_if(.., |name| recovered.reread.contains(name)));
        Ok(change)
    }

    /// The saved description no longer starts, as when a file that it names has gone. Today's may not need that file, so it
    /// takes the state of the operators that are the same in both, or that adapt.
    fn salvage(&mut self, mut saved: Checkpoint, today: &Network, why: &Refusal) -> Result<Change, Refusal> {
        let options = CheckOptions {
            starting: self.reads_env,
            allow_dormant: true,
            services: self.services.clone(),
            ..CheckOptions::default()
        };
        let [before, now] = [&saved.network, today].map(|network| check(network, &self.catalogue, &options).planned);
        let is_same = |old: &Planned, new: &Planned| {
            // A lookup table is read again, since other operators may need it now.
            !new.lookup_table
                && (&old.name, &old.fingerprint, &old.input_schemas)
                    == (&new.name, &new.fingerprint, &new.input_schemas)
        };
        let converted = self.convert_saved(&saved, today, &options);
        saved.operators.retain(|name, _| {
            name == hidden::WRITTEN
                || self.catalogue.loaders.iter().any(|loader| *name == hidden::resource(loader.name()))
                || before
                    .iter()
                    .find(|old| old.name == *name)
                    .is_some_and(|old| now.iter().any(|new| is_same(old, new)))
        });
        saved.operators.extend(converted);
        // A sink that is reset goes on after what its file holds, as it would in a reload.
        for planned in now.iter().filter(|new| saved.network.operator(&new.name).is_some()).chain(&before) {
            if let Body::Sink(sink) = &planned.plan.body {
                sink.file().iter().for_each(|path| self.written.add(path));
            }
        }
        drop((before, now));
        let mut change = self.change(today, Occasion::Recovery(&saved.operators))?;
        if let Some(from) = self.find_last_moment() {
            self.begin_after_downtime(from, Cause::Restart);
        }
        self.shared
            .report
            .log(&format!("warning: the saved network cannot start, so today's takes over at once: {why}"));
        change.reset.extend(change.added.extract_if(.., |name| saved.network.operator(name).is_some()));
        change.reread.extend(change.reset.extract_if(.., |name| self.is_lookup_table(name)));
        let names = saved.network.operators.into_iter().map(|spec| spec.name);
        change.removed = names.filter(|name| today.operator(name).is_none()).collect();
        Ok(change)
    }
}
