//! The host, and the running network that it shares between consoles, reloads, queries and its owner.

use crate::query::AttachedQuery;
use crate::{Checkpoints, Error, Program, ReloadStep, Result};
use dsm_runtime::{Catalogue, GUEST, Handle, Log, Manager, Network, Options, Status};
use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// The longest time between two looks at the network.
const POLL_EVERY: Duration = Duration::from_secs(1);
/// The same while someone follows the reading of files.
const PROGRESS_EVERY: Duration = Duration::from_millis(100);

/// Runs one network. Any thread can use it.
pub struct Host {
    network: Mutex<LiveNetwork>,
    /// Held through a reload, so that an older reading of the file cannot overtake a newer one.
    pub(crate) reloading: Mutex<()>,
    pub(crate) reload_observer: OnceLock<fn(ReloadStep)>,
    /// The manager takes them over at the start.
    checkpoints: Mutex<Option<Checkpoints>>,
    state_folder: Option<PathBuf>,
    /// Whether the network expects edits, and so outlives its inputs.
    is_interactive: bool,
    pub(crate) catalogue: Catalogue,
    pub(crate) handle: Handle,
    log: Log,
}

/// A host's network. No user's Lua runs while it is locked.
pub struct LiveNetwork {
    pub(crate) manager: Manager,
    pub(crate) description: Network,
    /// Clients' queries, by number.
    pub(crate) queries: BTreeMap<i64, AttachedQuery>,
    pub(crate) program: Option<Program>,
    /// Why the last reload was refused, if it was.
    pub(crate) refusal: Option<Vec<String>>,
    /// Whether there has been an edit since the waiting sources were last looked at.
    pub(crate) is_edited: bool,
    /// When the program was last tried, if the saved network runs in its place for lack of room.
    pub(crate) put_off: Option<Instant>,
}

impl Host {
    /// A host with an empty network. Put the program's [files](Program::files) in `options.protected`, so that no output
    /// replaces them.
    pub fn new(catalogue: Catalogue, mut options: Options, checkpoints: Option<Checkpoints>) -> Arc<Self> {
        options.state = checkpoints.as_ref().map(Checkpoints::folder);
        let state_folder = options.state.as_ref().map(|folder| folder.path().to_path_buf());
        let is_interactive = options.interactive;
        let log = options.log.clone();
        let manager = Manager::new(crate::catalogue::with_queries(catalogue), options);
        Arc::new(Self {
            reloading: Mutex::new(()),
            reload_observer: OnceLock::new(),
            checkpoints: Mutex::new(checkpoints),
            state_folder,
            is_interactive,
            catalogue: manager.catalogue().clone(),
            handle: manager.handle(),
            log,
            network: Mutex::new(LiveNetwork {
                manager,
                description: Network::default(),
                queries: BTreeMap::new(),
                program: None,
                refusal: None,
                is_edited: true,
                put_off: None,
            }),
        })
    }

    /// Starts a program, from the last checkpoint if there is one.
    pub fn start(&self, program: Program) -> Result<()> {
        let mut network = self.lock();
        network.manager.name_streams(program.streams());
        let checkpoints = self.checkpoints.lock().take();
        let is_kept = checkpoints.is_some();
        let started = match checkpoints {
            Some(checkpoints) => checkpoints.resume(&mut network.manager, program.network(), &self.log),
            None => network.manager.apply(program.network()).map(drop),
        };
        started.map_err(|refusal| program.refused(refusal))?;
        network.adopt(program);
        if is_kept && *network.manager.network() != network.description {
            network.description = network.manager.network().clone();
            network.description.operators.retain(|spec| !spec.name.starts_with(GUEST));
            network.refusal = Some(vec!["the edit waits for room on the disk".into()]);
            network.put_off = Some(Instant::now());
        }
        Ok(())
    }

    /// Takes a program in place of [`start`](Self::start), so that a console can edit it first. Its sources wait for an edit
    /// that links them to a sink, or for [`start_sources`](Self::start_sources). It keeps no checkpoints.
    pub fn prepare(&self, program: Program) {
        self.lock().adopt(program);
    }

    /// Starts all the sources that wait.
    pub fn start_sources(&self) -> Result<()> {
        self.lock().start_above(|_| true).map_err(Error::Edit)
    }

    /// Stops or wakes the network from any thread, and never waits for a lock on it.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Where the network keeps its state and its past, if it does.
    pub fn state_folder(&self) -> Option<&Path> {
        self.state_folder.as_deref()
    }

    /// The kinds of operators that the network can use, without those of its plugins.
    pub fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    /// Edits, reloads and checkpoints wait while the network is locked. Tuples flow on.
    pub fn lock(&self) -> MutexGuard<'_, LiveNetwork> {
        self.network.lock()
    }

    /// Locks the network in order to change it.
    pub(crate) fn lock_to_edit(&self) -> Result<MutexGuard<'_, LiveNetwork>> {
        let network = self.lock();
        if self.handle.is_stopping() { Err(Error::Stopping) } else { Ok(network) }
    }

    /// Looks after the network once: notes failures, and takes a checkpoint if one is due.
    pub fn poll(&self) -> Status {
        self.lock().manager.poll()
    }

    /// Looks after the network until it fails, or is stopped, or its input ends. An interactive one outlives its input.
    /// `progress` is told how many bytes of the input files have been read, and how many they hold.
    pub fn wait(&self, progress: Option<&dyn Fn(u64, u64)>) {
        loop {
            let mut network = self.lock();
            match network.manager.poll() {
                Status::Running => {}
                Status::Done if self.is_interactive && !self.handle.is_stopping() => {}
                Status::Done | Status::Failed => return,
            }
            self.retry_put_off(&mut network);
            let (read, in_all) = network.manager.progress();
            let until_checkpoint = network.manager.until_checkpoint();
            drop(network);
            if let Some(progress) = progress {
                progress(read, in_all);
            }
            let interval = if progress.is_some() && read < in_all { PROGRESS_EVERY } else { POLL_EVERY };
            let pause = interval.min(until_checkpoint);
            self.handle.keep_watch(pause, || self.handle.wait(pause));
        }
    }

    /// Looks after the network until nothing more runs, even if it is interactive.
    pub fn wait_until_idle(&self) {
        while self.poll() == Status::Running {
            self.handle.wait(POLL_EVERY);
        }
    }

    /// Closes the network, and gives its failure if it had one. Clients that remain can change nothing.
    pub fn finish(&self) -> Result<()> {
        let empty = Manager::new(Catalogue::default(), Options::default());
        let manager = std::mem::replace(&mut self.lock().manager, empty);
        if manager.status() == Status::Done {
            self.handle.end();
        } else {
            self.handle.stop();
        }
        Ok(manager.finish()?)
    }

    /// Writes to the log, without the values from `env()`.
    pub(crate) fn log(&self, text: &str) {
        (self.log)(&self.handle.redact(text));
    }
}

impl LiveNetwork {
    /// What runs, and also the sources that wait to start. Clients' queries are no part of it.
    pub fn description(&self) -> &Network {
        &self.description
    }

    /// The file as it was last applied, which knows where each operator is written.
    pub fn program(&self) -> Option<&Program> {
        self.program.as_ref()
    }

    /// Whether the last reload was refused.
    pub fn is_outdated(&self) -> bool {
        self.refusal.is_some()
    }

    /// The errors for which the last reload was refused, each with its place. They quote no line of the file, since that may
    /// hold a password.
    pub fn refusal(&self) -> Option<&[String]> {
        self.refusal.as_deref()
    }

    pub fn manager(&self) -> &Manager {
        &self.manager
    }

    /// For looking into operators. A change that is made through it would be missing from the description.
    pub fn manager_mut(&mut self) -> &mut Manager {
        &mut self.manager
    }

    pub(crate) fn adopt(&mut self, program: Program) {
        self.description = program.network().clone();
        self.program = Some(program);
        self.put_off = None;
    }
}
