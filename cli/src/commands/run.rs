//! `dsm run`.

use super::http::{self, Dashboard};
use super::state;
use crate::failure::Failure;
use crate::program;
use crate::service;
use crate::signals::{self, Hangups};
use crate::terminal::{self, Progress};
use dsm_host::control::Socket;
use dsm_host::{Host, Program, Watcher};
use dsm_runtime::{Network, Options, Status, Threads, time};
use parking_lot::Mutex;
use signal_hook::consts::{SIGINT, SIGTERM};
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    program: program::Arguments,
    /// Keep each rejected record in this file, as a JSON line
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    /// Fail at the first reject. The results up to there are written, and open windows are not
    #[arg(long)]
    strict: bool,
    /// When the input ends, move the clock on to this time (ISO 8601; in the network's zone if it has no offset)
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// The most memory to use, such as 500MB or 2GiB [default: half of what the machine or cgroup has]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    memory: Option<u64>,
    /// How operators are laid out on threads; the results are the same
    #[arg(long, value_enum, default_value_t)]
    threads: ThreadPlan,
    #[command(flatten)]
    state: state::Arguments,
    /// Share the work with this Kafka consumer group: run the network once for each partition held
    #[arg(long, value_name = "NAME", group = "keeper", conflicts_with_all = ["control", "watch", "until", "http"])]
    group: Option<String>,
    /// Listen here for `dsm console` and `dsm reload`, and run until stopped
    #[arg(long, value_name = "SOCKET")]
    control: Option<PathBuf>,
    /// Reload when the file or an import changes, and run until stopped
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    http: http::Arguments,
}

impl Arguments {
    /// Whether the run expects edits, and so outlives its inputs.
    fn is_interactive(&self) -> bool {
        self.control.is_some() || self.watch
    }
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum ThreadPlan {
    /// Neighbours share a thread, except where another pays
    #[default]
    Auto,
    /// Every operator has its own
    Each,
    /// Linked operators share one
    #[value(alias = "1")]
    One,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let catalogue = dsm_host::catalogue();
    let program = Program::load(arguments.program.program_file(), &catalogue)?;
    let progress = Progress::new();
    if let Some(name) = &arguments.group {
        terminal::show(program.warnings());
        let options = options(arguments, &program, &progress)?;
        service::announce_member();
        return super::group::run(name, &program, &catalogue, options, arguments.state.checkpoint_every);
    }
    let hangups = Hangups::catch()?;
    let watcher = arguments.watch.then(|| Watcher::new(&program));
    terminal::show(program.warnings());
    let dashboard = Dashboard::listen(&arguments.http)?;
    let checkpoints = arguments.state.open()?;
    let socket = arguments.control.as_deref().map(Socket::bind).transpose()?;
    let options = arguments.state.tune(options(arguments, &program, &progress)?);

    let host = Host::new(catalogue, options, checkpoints);
    signals::stop_on(&[SIGINT, SIGTERM], host.handle().clone())?;
    host.start(program)?;
    if let Some(dashboard) = &dashboard {
        dashboard.show(host.clone());
    }
    if let Some(watcher) = watcher {
        watcher.start(&host)?;
    }
    hangups.reload(host.clone())?;
    if let Some(socket) = &socket {
        socket.serve(host.clone())?;
    }

    service::announce(&host)?;

    let show_progress = |read, in_all| progress.update(read, in_all);
    host.wait(if Progress::is_possible() { Some(&show_progress) } else { None });
    progress.clear();
    if host.handle().is_stopping() {
        service::announce_stop();
    }
    if dashboard.is_some() && !host.handle().is_stopping() && host.poll() == Status::Done {
        terminal::say("the input has ended, and the dashboard with it; --watch keeps it open");
    }
    Ok(host.finish()?)
}

fn options(arguments: &Arguments, program: &Program, progress: &Progress) -> Result<Options, Failure> {
    let log = progress.clone();
    Ok(Options {
        threads: match arguments.threads {
            ThreadPlan::Auto => Threads::Auto,
            ThreadPlan::Each => Threads::Each,
            ThreadPlan::One => Threads::One,
        },
        until: arguments.until.as_deref().map(|text| until(text, program.network())).transpose()?,
        memory: arguments.memory,
        strict: arguments.strict,
        interactive: arguments.is_interactive(),
        keeps_latest: arguments.http.is_given(),
        rejects: arguments.rejects.clone(),
        protected: program.files().to_vec(),
        log: Arc::new(move |line| log.say(line)),
        stdout: std::io::stdout().is_terminal().then(|| Arc::new(Mutex::new(progress.clone())) as _),
        ..Options::default()
    })
}

fn memory(text: &str) -> Result<u64, &'static str> {
    dsm_runtime::parse_size(text)
        .filter(|bytes| *bytes >= 1_000_000)
        .ok_or("expected a size of at least 1MB, such as 500MB or 2GiB")
}

fn until(text: &str, network: &Network) -> Result<i64, Failure> {
    let zone = network.packages.get("").and_then(|package| package.zone.as_deref()).unwrap_or("UTC");
    let parsed = time::zone(zone).and_then(|zone| time::parse_iso(text, &zone));
    parsed
        .ok_or_else(|| Failure::usage(format_args!("--until {text}: that is not a time; write it as 2027-02-03T08:00")))
}
