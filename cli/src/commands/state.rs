//! `dsm run --state`.

use crate::failure::Failure;
use crate::terminal;
use dsm_host::Checkpoints;
use dsm_runtime::Options;
use dsm_runtime::expr::{self, Length, Syntax};
use dsm_runtime::state::Retention;
use std::path::PathBuf;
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
    /// How much of the past to keep for `dsm why` and `dsm try`, such as 12h or 7d; 0 keeps none
    #[arg(long, value_name = "DURATION", requires = "state", default_value = "48h", value_parser = kept_time)]
    keep: Duration,
    /// How many MiB the past may take. It also keeps to a quarter of the free room
    #[arg(long, value_name = "MIB", requires = "state", default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..))]
    keep_limit: u32,
}

impl Arguments {
    /// Locks the state folder, if there is one.
    pub fn open(&self) -> Result<Option<Checkpoints>, Failure> {
        let Some(folder) = &self.state else { return Ok(None) };
        let interval = self.checkpoint_every.unwrap_or(Duration::from_secs(60));
        let checkpoints = Checkpoints::open(folder, interval, &terminal::say)?;
        if !self.keep.is_zero() {
            checkpoints.keep_past(Retention { time: self.keep, bytes: u64::from(self.keep_limit) << 20 });
        }
        Ok(Some(checkpoints))
    }

    /// These options, with the settings of the journal and the backlogs.
    pub fn tune(&self, options: Options) -> Options {
        Options { sync: self.sync_every, backlog_bytes: usize::from(self.backlog_limit) << 20, ..options }
    }
}

fn sync_interval(text: &str) -> Result<Duration, &'static str> {
    match expr::parse(text).map(|ast| ast.syntax) {
        _ if text == "0" => Ok(Duration::ZERO),
        Ok(Syntax::Duration(Length::Fixed(ms @ 0..))) => Ok(Duration::from_millis(ms as u64)),
        _ => Err("expected 0, or a duration in ms, s, min or h, such as 5s"),
    }
}

fn kept_time(text: &str) -> Result<Duration, &'static str> {
    let ms = match expr::parse(text).map(|ast| ast.syntax) {
        _ if text == "0" => Some(0),
        Ok(Syntax::Duration(length)) => length.ms().and_then(|ms| u64::try_from(ms).ok()),
        _ => None,
    };
    ms.map(Duration::from_millis).ok_or("expected 0, or a duration such as 12h or 7d")
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    match expr::parse(text).map(|ast| ast.syntax) {
        Ok(Syntax::Duration(Length::Fixed(ms @ 1..))) => Ok(Duration::from_millis(ms as u64)),
        _ => Err("expected a duration above zero in ms, s, min or h, such as 10s"),
    }
}
