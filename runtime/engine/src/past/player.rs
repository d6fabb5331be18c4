//! A restored network that is fed its past by hand, on one thread.

use super::Scene;
use super::copies::Copies;
use super::era::RecalledScripts;
use super::stand_in::{Cast, ReplayedFolder, WATCH};
use crate::clock::step::Step;
use crate::contract::plan::Body;
use crate::durability::journal::{Entry, Record, source_key};
use crate::durability::saving::{Head, SavedWork};
use crate::flow::hidden::CLOCK;
use crate::flow::node::{Node, NodeInfo, Work};
use crate::flow::outlet::{Downstream, Outlets};
use crate::flow::queue::Signal;
use crate::flow::source::SourceDriver;
use crate::flow::stage::Stage;
use crate::state::Checkpoint;
use crate::{
    Catalogue, CheckOptions, Checked, Error, Manager, ManualTime, Network, Options, Refusal, Result, Tuning, check,
    time,
};
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;

/// Small batches keep a file from being read far past the time that is wanted.
const BATCH_BYTES: usize = 8 << 10;

pub(super) struct Player {
    pub manager: Manager,
    pub cast: Arc<Cast>,
    pub copies: Copies,
    /// Its networks have the files of its era, and not those of today.
    recalls: bool,
    /// While it plays, this has the manager's nodes.
    stage: Option<Stage>,
    /// What marks the records of each source that the journal feeds, with its position among the nodes.
    journalled: Vec<(u32, usize)>,
    /// The positions of the sources that read their files again, until each has nothing more.
    reading: Vec<usize>,
    /// The position of the clock of the operators without input, if the journal does not move it.
    free_clock: Option<usize>,
    /// The source whose last polls have yet to be sent on, and the arrival time of the last.
    unsent: Option<(usize, i64)>,
}

/// What a source is tied to.
struct Links<'a, 'b> {
    info: &'a NodeInfo,
    outlets: &'a mut Outlets,
    down: &'a mut Downstream<'b>,
}

impl Links<'_, '_> {
    fn send(&mut self, driver: &mut SourceDriver) {
        driver.send(&self.info.context, self.outlets, self.down);
    }
}

fn refused(refusal: &Refusal) -> Error {
    Error::new(format!("the past cannot be replayed: {refusal}"))
}

impl Player {
    /// A player with the empty network. `now` is the arrival time of the checkpoint that it is to restore.
    pub fn new(folder: &Path, catalogue: &Catalogue, plugins_of: &Network, cast: Arc<Cast>, now: i64) -> Result<Self> {
        // Plugins are loaded first, so that their sources and sinks are stood in for too.
        let real = catalogue.with_plugins(plugins_of).map_err(|problem| refused(&Refusal::Invalid(vec![problem])))?;
        let time = Arc::<ManualTime>::default();
        time.step(now);
        let options = Options {
            time,
            tuning: Tuning { batch_bytes: BATCH_BYTES, ..Tuning::default() },
            until: cast.setting.until,
            log: Arc::new(|_| {}),
            stdout: Some(Arc::new(Mutex::new(std::io::sink()))),
            ..Options::default()
        };
        let mut manager = Manager::manual(cast.catalogue(&real), options);
        manager.recalled = Some(cast.setting.variables.clone());
        manager.services.get::<ReplayedFolder>().0.get_or_init(|| folder.into());
        let (journalled, reading) = (Vec::new(), Vec::new());
        let copies = Copies::of(&cast.setting)?;
        let mut player = Self {
            manager,
            cast,
            copies,
            recalls: true,
            stage: None,
            journalled,
            reading,
            free_clock: None,
            unsent: None,
        };
        player.recall_files(true);
        Ok(player)
    }

    /// Says whether the networks from now on have the scripts, tables and ontologies of its era, or those of today.
    pub fn recall_files(&mut self, recalls: bool) {
        self.recalls = recalls;
        let scripts = if recalls { self.cast.setting.scripts.clone() } else { Default::default() };
        *self.manager.services.get::<RecalledScripts>().0.lock() = scripts;
    }

    /// A network as it is played.
    pub fn as_played(&self, network: &Network) -> Network {
        if self.recalls { self.copies.used_by(network, &self.cast.setting) } else { network.clone() }
    }

    pub fn check(&self, network: &Network) -> Result<Checked> {
        let Manager { catalogue, recalled, services, .. } = &self.manager;
        let (recalled, services) = (recalled.clone(), services.clone());
        let options = CheckOptions { starting: false, recalled, allow_dormant: true, simulated: true, services };
        let checked = check(&self.as_played(network), catalogue, &options);
        if checked.is_ok() { Ok(checked) } else { Err(refused(&Refusal::Invalid(checked.problems))) }
    }

    /// Restores a part of a scene's network, of which `checked` is the check.
    pub fn restore(&mut self, network: &Network, checked: &Checked, scene: &mut Scene) -> Result<()> {
        let mut operators = std::mem::take(&mut scene.state);
        operators.retain(|name, _| !self.cast.bypassed.contains(name));
        for planned in &checked.planned {
            let Some(saved) = operators.get_mut(&planned.name) else { continue };
            let mut head = Head::decode(&saved.head)?;
            match (&planned.plan.body, &head.work) {
                // A lookup table that is not opened has no files to compare.
                (Body::Source(..), SavedWork::Source(_)) if !self.cast.reads_again(&planned.name) => {
                    head.outside = planned.outside;
                    saved.head = head.encode()?;
                }
                (Body::Source(..), SavedWork::Source(_))
                | (Body::Operator(_), SavedWork::Operator(..))
                | (Body::Sink(_), SavedWork::Sink(_)) => {}
                // Its stand-in is of another kind.
                _ => drop(operators.remove(&planned.name)),
            }
        }
        let checkpoint = Checkpoint { network: self.as_played(network), operators };
        self.manager.recover(&checkpoint).map_err(|refusal| refused(&refusal))?;
        self.find_sources();
        self.relay_as_in_whole();
        Ok(())
    }

    /// A repeated value passes an operator for the sake of others below it, which a part of the network may lack. A watcher sees all.
    fn relay_as_in_whole(&mut self) {
        for node in &mut self.manager.nodes {
            let info = &node.core.info;
            let relayed = self.cast.setting.relays.get(&info.name).and_then(|edit| u32::try_from(*edit).ok());
            let Some(edit) = relayed.or(info.name.starts_with(WATCH).then_some(u32::MAX)) else { continue };
            let inputs = node.core.repeats.latest.iter_mut().enumerate();
            inputs.filter(|(input, _)| !info.sides.contains(input)).for_each(|(_, latest)| *latest = edit.max(*latest));
        }
    }

    /// Lets go, unheard, the tuples that waited for a slow operator or a lookup table when the era began. The replay of the era
    /// before has had them.
    pub fn skip_backlog(&mut self) {
        let mut lanes = self.manager.nodes.iter().filter_map(|node| node.merge.as_ref()).flat_map(|merge| &merge.lanes);
        if lanes.all(|lane| lane.is_empty()) {
            return;
        }
        let listeners = std::mem::take(&mut *self.cast.listeners.lock());
        self.stage = self.manager.replay_stage();
        let is_table = |at: &usize| self.driver(*at).is_some_and(|driver| driver.intake.lookup_table);
        let (tables, others) = self.reading.iter().copied().partition(is_table);
        self.reading = tables;
        self.read_files(i64::MAX);
        self.reading = others;
        self.at_rest();
        *self.cast.listeners.lock() = listeners;
    }

    /// Changes the restored network into another, at this arrival time. It stands for the `last_edit` that the run had made, so
    /// what it adds or resets gets the values that were repeated for that.
    pub fn edit(&mut self, network: &Network, now: i64, last_edit: u32) -> Result<()> {
        let change = self.manager.apply(&self.as_played(network)).map_err(|refusal| refused(&refusal))?;
        let is_unreadable = |name: &&String| self.manager.is_lookup_table(name) && !self.cast.reads_again(name);
        if let Some(table) = change.reread.iter().find(is_unreadable) {
            return Err(Error::new(format!(
                "the edit needs the rows of `{table}` again, and a replay cannot read them"
            )));
        }
        for node in &mut self.manager.nodes {
            if change.added.contains(&node.info().name) || change.reset.contains(&node.info().name) {
                node.core.repeats.joined.fill(Some(last_edit));
            }
        }
        self.manager.repeat_current_values();
        self.find_sources();
        self.free_clock = self.manager.nodes.iter().position(|node| node.info().name == CLOCK);
        self.journalled.retain(|(_, at)| Some(*at) != self.free_clock);
        // A new schedule counts from its first clock.
        self.tick_free_clock(now);
        Ok(())
    }

    fn find_sources(&mut self) {
        let sources =
            self.manager.nodes.iter().enumerate().filter(|(_, node)| node.source().is_some() && !node.is_closed());
        let is_read = |node: &Node| node.info().name != CLOCK && self.cast.reads_again(&node.info().name);
        let (read, journalled): (Vec<_>, Vec<_>) = sources.partition(|(_, node)| is_read(node));
        let keyed = |(at, node): (usize, &Node)| (source_key(&node.info().name, &node.info().outputs[0]), at);
        self.journalled = journalled.into_iter().map(keyed).collect();
        self.reading = read.into_iter().map(|(at, _)| at).collect();
    }

    pub fn needs_journal(&self) -> bool {
        !self.journalled.is_empty() || self.free_clock.is_some()
    }

    fn driver(&self, at: usize) -> Option<&SourceDriver> {
        self.stage.as_ref().map_or(&self.manager.nodes, |stage| &stage.nodes).get(at)?.source()
    }

    fn clock(&self, at: usize) -> i64 {
        self.driver(at).map_or(time::MIN, |driver| driver.intake.order.clock)
    }

    /// The least clock of the sources that the journal feeds.
    pub fn journal_clock(&self) -> Option<i64> {
        self.journalled.iter().map(|&(_, at)| self.clock(at)).min()
    }

    /// The least clock of the sources that are still reading files.
    pub fn file_clock(&self) -> Option<i64> {
        self.reading.iter().map(|&at| self.clock(at)).min()
    }

    /// The first clock that a source has had since it was restored.
    pub fn first_clock(&self) -> Option<i64> {
        let nodes = self.stage.as_ref().map_or(&self.manager.nodes, |stage| &stage.nodes);
        nodes.iter().filter_map(|node| node.source()?.intake.first).min()
    }

    fn with_source(&mut self, at: usize, work: impl FnOnce(&mut SourceDriver, Links<'_, '_>) -> Result<()>) {
        if self.stage.is_none() {
            self.stage = self.manager.replay_stage();
        }
        let Some(stage) = &mut self.stage else { return };
        stage.with(at, |core, down| match &mut core.work {
            Work::Source(driver) => work(driver, Links { info: &core.info, outlets: &mut core.outlets, down }),
            _ => Ok(()),
        });
    }

    /// Takes a record of the journal. Polls of one source in a row go on as one batch.
    pub fn play(&mut self, record: &Record<'_>) -> Result<()> {
        match record.entry {
            Entry::Poll { source, clock, log, .. } => {
                let Some(&(_, at)) = self.journalled.iter().find(|(key, _)| *key == source) else {
                    self.tick_free_clock(record.now);
                    return Ok(());
                };
                if self.unsent.is_some_and(|(unsent, _)| unsent != at) || self.clock(at) == time::MIN {
                    self.send();
                }
                let mut is_full = false;
                self.with_source(at, |driver, links| {
                    driver.replay(record.now, clock, &[], log, links.info)?;
                    is_full = driver.intake.batch.bytes().len() >= BATCH_BYTES;
                    Ok(())
                });
                self.unsent = Some((at, record.now));
                if !is_full {
                    return Ok(());
                }
                self.send();
            }
            Entry::Step(delta) => self.at_rest().shift(delta, Step::All),
            Entry::Downtime { from, cause } => self.at_rest().tell_of_downtime(from..record.now, cause),
        }
        self.outcome()
    }

    fn tick_free_clock(&mut self, now: i64) {
        if let Some(at) = self.free_clock {
            self.with_source(at, |driver, mut links| {
                driver.replay(now, now, &[], &[], links.info)?;
                links.send(driver);
                Ok(())
            });
        }
    }

    /// Sends on what the journal has given, and lets the other sources keep up with it.
    pub fn send(&mut self) {
        let Some((at, now)) = self.unsent.take() else { return };
        self.read_files(self.clock(at));
        self.with_source(at, |driver, mut links| {
            links.send(driver);
            Ok(())
        });
        self.tick_free_clock(now);
    }

    /// Reads each file until its clock is past this time, or it has no more.
    pub fn read_files(&mut self, until: i64) {
        while let Some(&at) =
            self.reading.iter().filter(|&&at| self.clock(at) <= until).min_by_key(|&&at| self.clock(at))
        {
            let mut goes_on = false;
            self.with_source(at, |driver, links| {
                goes_on =
                    driver.turn(&links.info.context, links.outlets, links.down)? && !links.outlets.progress.closed;
                Ok(())
            });
            self.reading.retain(|other| goes_on || *other != at);
        }
    }

    /// Ends the input of the sources that the journal feeds, as a pipe's end did at this time.
    pub fn end_input(&mut self, last: i64) {
        self.send();
        for (_, at) in std::mem::take(&mut self.journalled) {
            self.with_source(at, |driver, mut links| {
                while !driver.intake.drain()? {
                    links.send(driver);
                }
                links.send(driver);
                links.outlets.signal(Signal::End(last), links.down);
                links.outlets.signal(Signal::Close, links.down);
                Ok(())
            });
        }
    }

    /// The manager, with its nodes.
    pub fn at_rest(&mut self) -> &mut Manager {
        self.send();
        self.manager.nodes.extend(self.stage.take().into_iter().flat_map(|stage| stage.nodes));
        &mut self.manager
    }

    /// Fails if an operator has.
    pub fn outcome(&self) -> Result<()> {
        let failure = self.manager.shared.failure.lock().clone();
        failure.map_or(Ok(()), |error| Err(self.manager.redacted(error).context("the past cannot be replayed")))
    }

    /// Has each tracer ask how its operator stands.
    pub fn note_standing(&mut self) -> Result<()> {
        for node in &mut self.at_rest().nodes {
            if let Work::Operator(runner, out) = &mut node.core.work
                && let Some(mut tracer) = out.tracer.take()
            {
                tracer.note_standing(&mut *runner.task, out)?;
            }
        }
        Ok(())
    }
}
