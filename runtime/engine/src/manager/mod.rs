//! The framework manager: builds a network, runs it, and changes, saves and inspects it while it runs.
//!
//! For each of those it sends a barrier from the sources. A stage that the barrier has passed hands its nodes back, so the
//! manager works on a network at rest, and then starts new stages.

pub(crate) mod manual;
pub(crate) mod options;
pub(crate) mod pulse;
pub(crate) mod shared;

use crate::Change;
use crate::Handle;
use crate::Options;
use crate::Refusal;
use crate::change::Occasion;
use crate::change::files::Written;
use crate::contract::resource::Resources;
use crate::durability::checkpointer::Checkpointer;
use crate::flow::hidden::is_hidden;
use crate::flow::layout;
use crate::flow::node::{Node, NodeInfo, Work};
use crate::flow::sink::ClosingSink;
use crate::manager::shared::{Shared, guarded};
use crate::past::era::Era;
use crate::{Catalogue, Clock, Complaint, Declaration, Error, Network, Result, Schema, Services, Stats, time};
use crossbeam::channel::{Receiver, bounded, unbounded};
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

/// The most tuples that one tap shows.
const MAX_TAP: usize = 10_000;
/// Pages of a stack that are not used take no memory, but they do count towards a limit such as `ulimit -d`.
const STACK: usize = 2 << 20;
/// For foreign code, and for the deepest query of a shared resource in a debug build.
const DEEP_STACK: usize = 8 << 20;

/// How a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Some input has not ended.
    Running,
    /// All input has ended and been dealt with. A change can add more.
    Done,
    /// The run is over; [`Manager::finish`] says why.
    Failed,
}

/// An operator of the running network.
#[derive(Clone, Debug)]
pub struct OperatorInfo {
    /// Its name.
    pub name: String,
    /// The schemas of its inputs.
    pub inputs: Vec<Schema>,
    /// The schemas of its outputs.
    pub outputs: Vec<Schema>,
    /// Whether it writes to standard output.
    pub prints: bool,
    /// Its counters.
    pub stats: Stats,
    /// Whether it has failed.
    pub failed: bool,
    /// Why its peer is down, if it is.
    pub outage: Option<Complaint>,
    /// How many messages wait for its peer.
    pub backlog: u64,
}

/// Which keys of a table to list.
pub struct Search<'a> {
    /// What one of a key's fields must hold, in any case. If it is empty, all keys are found.
    pub text: &'a str,
    /// The most keys to list.
    pub most: usize,
}

impl Search<'_> {
    pub(crate) fn finds(&self, key: &serde_json::Value) -> bool {
        let holds = |value| crate::past::plain_text(value).to_lowercase().contains(&self.text.to_lowercase());
        self.text.is_empty() || key.as_object().is_some_and(|fields| fields.values().any(holds))
    }
}

/// Runs one network. Managers share nothing.
pub struct Manager {
    pub(crate) shared: Arc<Shared>,
    pub(crate) catalogue: Catalogue,
    /// What the running network's plugins declare.
    pub(crate) plugins: Vec<Declaration>,
    pub(crate) services: Services,
    pub(crate) network: Network,
    pub(crate) resources: Resources,
    pub(crate) infos: Vec<NodeInfo>,
    /// The nodes, producers first, while no stage has them.
    pub(crate) nodes: Vec<Node>,
    /// Nodes that lack an input for now.
    pub(crate) dormant: HashMap<String, Node>,
    threads: Vec<JoinHandle<Vec<Node>>>,
    /// The threads of removed sinks that may still be writing.
    pub(crate) closing: Vec<ClosingSink>,
    pub(crate) written: Written,
    /// The files that no output may replace.
    pub(crate) protected: Vec<PathBuf>,
    pub(crate) rejects_open: bool,
    /// The store may lack changes that the tables no longer list.
    pub(crate) save_whole: bool,
    /// There is one if it takes checkpoints by itself.
    pub(crate) checkpointer: Option<Checkpointer>,
    /// The source for which the run has started over.
    pub(crate) unordered: Option<String>,
    /// Tuples do not flow, even after a change.
    held: bool,
    /// If not, `env()` is null, as when a network is only checked.
    pub(crate) reads_env: bool,
    /// See [`CheckOptions::recalled`](crate::CheckOptions::recalled).
    pub(crate) recalled: Option<Vec<String>>,
    pub(crate) era: Era,
    /// Its caller turns the network by hand, so each operator does its work at once.
    pub(crate) is_manual: bool,
    pub(crate) cores: usize,
}

impl Manager {
    /// A manager with the empty network.
    pub fn new(catalogue: Catalogue, options: Options) -> Self {
        Self {
            protected: options.protected.clone(),
            shared: Arc::new(Shared::new(options)),
            catalogue,
            plugins: Vec::new(),
            services: Services::default(),
            network: Network::default(),
            resources: Resources::default(),
            infos: Vec::new(),
            nodes: Vec::new(),
            dormant: HashMap::new(),
            threads: Vec::new(),
            closing: Vec::new(),
            written: Written::default(),
            rejects_open: false,
            save_whole: true,
            checkpointer: None,
            unordered: None,
            held: false,
            reads_env: true,
            recalled: None,
            era: Era::default(),
            is_manual: false,
            cores: std::thread::available_parallelism().map_or(1, usize::from),
        }
    }

    /// A way to stop it, or wait for it, from any thread.
    pub fn handle(&self) -> Handle {
        Handle(self.shared.clone())
    }

    /// The kinds of operator that it knows.
    pub fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    /// A kind of operator, from the catalogue or from a plugin of the running network. It loads nothing.
    pub fn declaration(&self, kind: &str) -> Option<&Declaration> {
        self.catalogue.get(kind).or_else(|| self.plugins.iter().find(|declaration| declaration.name == kind))
    }

    /// What its operators share.
    pub fn services(&self) -> &Services {
        &self.services
    }

    /// The description of what runs.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// Makes this the running network, between two tuples. Operators that have not changed keep their state.
    pub fn apply(&mut self, network: &Network) -> Result<Change, Refusal> {
        self.change(network, Occasion::Edit)
    }

    /// As [`apply`](Self::apply), for a network that was read from these files. They replace [`Options::protected`].
    /// Lookup tables whose files have changed are read again.
    pub fn apply_from(&mut self, network: &Network, files: &[PathBuf]) -> Result<Change, Refusal> {
        let before = std::mem::replace(&mut self.protected, files.into());
        self.change(network, Occasion::Reload).inspect_err(|_| self.protected = before)
    }

    /// Sees how the run stands, follows a step of the wall clock, and takes a checkpoint that is due. Call it about once a
    /// second, and after [`Handle::wait`].
    pub fn poll(&mut self) -> Status {
        self.shared.polls.fetch_add(1, Relaxed);
        self.follow_freeze();
        self.follow_wall_clock();
        self.infos.iter().for_each(|info| info.taps.expire());
        self.shared.report.flush();
        if self.status() != Status::Failed {
            self.start_over_if_asked();
            self.make_room_if_asked();
            self.publish_early();
            self.checkpoint_if_due();
        }
        self.status()
    }

    /// How the run stands, without the work of a [`poll`](Self::poll).
    pub fn status(&self) -> Status {
        // A stage reports a failure before it stops, so this is the order to look in.
        let running = self.shared.running.load(SeqCst) > 0 || self.shared.awaits_manager();
        match () {
            () if self.shared.failure.lock().is_some() => Status::Failed,
            () if running => Status::Running,
            () => Status::Done,
        }
    }

    /// Runs until all input has ended, and then finishes.
    pub fn run(mut self) -> Result<()> {
        while self.poll() == Status::Running {
            self.handle().wait(self.until_checkpoint().min(Duration::from_secs(1)));
        }
        self.finish()
    }

    /// Stops where the network stands, closes the sinks, and reports the totals. A closed pipe is no failure.
    pub fn finish(mut self) -> Result<()> {
        let kept = self.checkpoint_last();
        self.shared.leaving.store(true, SeqCst);
        self.pause();
        let drafts = self.drafts();
        self.close();
        self.shared.report.flush();
        let failure = self.shared.failure.lock().take();
        let published = self.publish_last(&drafts, failure.is_none() && kept.is_ok());
        let rejects = self.shared.report.total.load(Relaxed);
        if rejects > 0 {
            let place = self
                .shared
                .options
                .rejects
                .as_ref()
                .map_or("; --rejects FILE keeps them".into(), |path| format!(", kept in {}", path.display()));
            self.shared.report.log(&format!("{rejects} reject{} in all{place}", if rejects == 1 { "" } else { "s" }));
        }
        if let missing @ 1.. = self.shared.report.rejects_missing() {
            self.shared.report.log(&format!("warning: {missing} of the rejects could not be written"));
        }
        failure
            .filter(|error| !error.is_closed_pipe())
            .map_or(kept.and(published), Err)
            .map_err(|error| self.redacted(error))
    }

    /// The operators that run, producers first.
    pub fn operators(&self) -> Vec<OperatorInfo> {
        let describe = |info: &NodeInfo| OperatorInfo {
            name: info.name.clone(),
            inputs: info.input_schemas.clone(),
            outputs: info.outputs.clone(),
            prints: info.prints,
            stats: info.context.reporter.stats(),
            failed: info.failed.load(SeqCst),
            outage: info.context.reporter.outage(),
            backlog: info.context.reporter.gauges().backlog.load(Relaxed),
        };
        self.infos.iter().filter(|info| !is_hidden(&info.name)).map(describe).collect()
    }

    /// An operator's latest warning of each kind and, under `failed`, why it has failed.
    pub fn complaints(&self, name: &str) -> BTreeMap<&'static str, Complaint> {
        let info = self.infos.iter().find(|info| info.name == name);
        info.map(|info| info.context.reporter.complaints()).unwrap_or_default()
    }

    /// The bytes read and the bytes in all, over the sources that know.
    pub fn progress(&self) -> (u64, u64) {
        let gauges = self.infos.iter().map(|info| info.context.reporter.gauges());
        gauges.fold((0, 0), |(read, in_all), gauges| {
            (read + gauges.bytes_read.load(Relaxed), in_all + gauges.bytes_in_all.load(Relaxed))
        })
    }

    /// The next `count` tuples of an operator's output, or of the input of one that has no output. It never slows the network.
    pub fn tap(&self, name: &str, output: usize, count: usize) -> Option<Receiver<serde_json::Value>> {
        let info = self.infos.iter().find(|info| info.name == name && output < info.outputs.len().max(1))?;
        let (rows, receiver) = unbounded();
        info.taps.add(output, count.min(MAX_TAP), rows);
        Some(receiver)
    }

    /// Stops tuples until [`release`](Self::release), so that a tap can be set on a new source before its first one.
    pub fn hold(&mut self) {
        self.pause();
        self.held = true;
    }

    pub(crate) fn is_held(&self) -> bool {
        self.held
    }

    /// During a [`hold`](Self::hold): whether an operator that [may be slow](crate::Plan::may_be_slow) has work left.
    pub fn is_behind(&self) -> bool {
        self.nodes.iter().any(Node::is_behind)
    }

    /// Ends a [`hold`](Self::hold).
    pub fn release(&mut self) {
        if std::mem::take(&mut self.held) {
            self.resume();
        }
    }

    /// An operator's clock and, for each of its oldest thousand keys, its state and its timer.
    pub fn inspect(&mut self, name: &str) -> Option<serde_json::Value> {
        self.inspect_keys(name, &Search { text: "", most: 1000 })
    }

    /// As [`inspect`](Self::inspect), for the keys that a search finds.
    pub fn inspect_keys(&mut self, name: &str, search: &Search<'_>) -> Option<serde_json::Value> {
        self.at_rest(|manager| {
            let node =
                manager.nodes.iter_mut().find(|node| node.info().name == name).or(manager.dormant.get_mut(name))?;
            let clock = Some(node.core.outlets.progress.clock).filter(|clock| *clock > Clock::START);
            let mut view =
                serde_json::json!({ "clock": clock.map(|clock| time::to_iso(clock.ms())), "ended": node.is_closed() });
            if let (Work::Operator(runner, _), Some(view)) = (&mut node.core.work, view.as_object_mut()) {
                view.append(guarded(|| Ok(runner.task.inspect(search))).ok()?.as_object_mut()?);
            }
            Some(view)
        })
    }

    pub(crate) fn redacted(&self, error: Error) -> Error {
        let message = self.shared.report.redact_message(&error.to_string());
        error.reworded(message)
    }

    pub(crate) fn at_rest<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.pause();
        let result = work(self);
        self.resume();
        result
    }

    /// Sends a barrier, and takes the nodes back. All queues are then empty.
    pub(crate) fn pause(&mut self) {
        self.shared.request_pause();
        for thread in self.threads.drain(..) {
            // Operators' panics are caught in the stage, so one that gets here is the engine's own.
            self.nodes.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        self.shared.pulses.lock().clear();
        self.nodes.sort_by_key(|node| node.index);
    }

    pub(crate) fn resume(&mut self) {
        {
            let failure = self.shared.failure.lock();
            if failure.is_some() || self.held {
                return;
            }
            self.shared.pausing.store(false, SeqCst);
        }
        let stages = layout::stages(std::mem::take(&mut self.nodes), &self.shared, self.cores);
        *self.shared.stages.lock() = stages.iter().map(|stage| stage.waker.clone()).collect();
        *self.shared.pulses.lock() = stages.iter().map(|stage| stage.pulse.clone()).collect();
        // A stage is handed over only once all have a thread, since one without would block the others for ever.
        let mut slots = Vec::new();
        for stage in &stages {
            let stack = if stage.nodes.iter().any(|node| node.info().recurses) { DEEP_STACK } else { STACK };
            let ((slot, handed), shared) = (bounded::<crate::flow::stage::Stage>(1), self.shared.clone());
            let run = move || {
                let Ok(stage) = handed.recv() else { return Vec::new() };
                let nodes = crate::flow::lending::run(stage);
                if shared.running.fetch_sub(1, SeqCst) == 1 {
                    shared.notify();
                }
                nodes
            };
            match std::thread::Builder::new().name("dsm-stage".into()).stack_size(stack).spawn(run) {
                Ok(thread) => self.threads.push(thread),
                Err(error) => {
                    self.shared.failure.lock().get_or_insert(Error::io("cannot start a thread", &error));
                    return self.nodes.extend(stages.into_iter().flat_map(|stage| stage.nodes));
                }
            }
            slots.push(slot);
        }
        self.shared.running.store(stages.len(), SeqCst);
        slots.into_iter().zip(stages).for_each(|(slot, stage)| drop(slot.send(stage)));
    }

    fn close(&mut self) {
        self.shared.leaving.store(true, SeqCst);
        self.pause();
        self.infos.clear();
        let nodes: Vec<Node> = self.nodes.drain(..).chain(self.dormant.drain().map(|(_, node)| node)).collect();
        for mut node in nodes {
            if let Err(error) = guarded(|| node.core.acknowledge()) {
                self.shared.fail(&node.info().name, error);
            }
            self.dispose(node);
        }
        self.closing.drain(..).for_each(|sink| sink.wait(&self.shared));
        self.shared.report.unlock_rejects();
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.close();
        }
    }
}
