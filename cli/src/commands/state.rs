//! `dsm run --state`.

use crate::failure::Failure;
use crate::{live, terminal};
use dsm_connectors::sweep_backlogs;
use dsm_runtime::disk::RealDisk;
use dsm_runtime::expr::{self, Length, Syntax};
use dsm_runtime::state::{DiskStore, StateFolder};
use dsm_runtime::{Manager, Network, Options, Refusal, Resumed};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Keep checkpoints in this folder, and go on from the last one there
    #[arg(long, value_name = "DIR", group = "keeper")]
    state: Option<PathBuf>,
    /// The time between checkpoints, such as 10s or 5min [default: 1min, or 1s with --group]
    #[arg(long, value_name = "DURATION", requires = "keeper", value_parser = interval)]
    pub checkpoint_every: Option<Duration>,
    /// The most live input that a power cut can lose; at 0, nothing is acknowledged before it is synced
    #[arg(long, value_name = "DURATION", requires = "state", default_value = "5s", value_parser = sync_interval)]
    sync_every: Duration,
    /// How many MiB of output wait on disk for each peer that is down
    #[arg(long, value_name = "MIB", requires = "state", default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..=2048))]
    backlog_limit: u16,
}

impl Arguments {
    /// These options, with the settings of the journal and the backlogs.
    pub fn tune(&self, options: Options) -> Options {
        Options { sync: self.sync_every, backlog_bytes: usize::from(self.backlog_limit) << 20, ..options }
    }
}

fn sync_interval(text: &str) -> Result<Duration, String> {
    match expr::parse(text).map(|ast| ast.syntax) {
        _ if text == "0" => Ok(Duration::ZERO),
        Ok(Syntax::Duration(Length::Fixed(ms @ 0..))) => Ok(Duration::from_millis(ms as u64)),
        _ => Err("expected 0, or a duration in ms, s, min or h, such as 5s".into()),
    }
}

fn interval(text: &str) -> Result<Duration, String> {
    match expr::parse(text).map(|ast| ast.syntax) {
        Ok(Syntax::Duration(Length::Fixed(ms @ 1..))) => Ok(Duration::from_millis(ms as u64)),
        _ => Err("expected a duration above zero in ms, s, min or h, such as 10s".into()),
    }
}

/// The locked folder.
pub struct State {
    store: DiskStore,
    every: Duration,
}

impl State {
    pub fn open(arguments: &Arguments) -> Result<Option<Self>, Failure> {
        let Some(path) = &arguments.state else { return Ok(None) };
        let store = DiskStore::open(Arc::new(RealDisk), path, &terminal::say).map_err(Failure::running)?;
        Ok(Some(Self { store, every: arguments.checkpoint_every.unwrap_or(Duration::from_secs(60)) }))
    }

    pub fn folder(&self) -> Arc<StateFolder> {
        self.store.folder()
    }

    /// Starts the network, and says what became of the saved one.
    pub fn start(self, manager: &mut Manager, network: &Network) -> Result<(), Refusal> {
        let folder = self.folder();
        let resumed = format!("resumed from checkpoint {} in {}", folder.newest(), folder.path().display());
        let started = manager.start_kept(network, Box::new(self.store), self.every)?;
        sweep_backlogs(&folder, &RealDisk).iter().for_each(|warning| terminal::say(warning));
        let Some(Resumed { mut change, had_ended }) = started else { return Ok(()) };
        change.kept.clear();
        terminal::say(&live::report(&resumed, &change));
        if had_ended {
            terminal::say("its input had been read to the end, and there is no more; a new folder runs it again");
        }
        Ok(())
    }
}
