//! `dsm run`.

use super::http;
use super::state::{self, State};
use crate::control::Socket;
use crate::failure::Failure;
use crate::live::{Live, Triggers};
use crate::program::{self, Program};
use crate::terminal::{self, Progress};
use dsm_runtime::{Error, Handle, Manager, Network, Options, Refusal, Status, Threads, time};
use parking_lot::Mutex;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// A stop that takes longer is explained.
const SLOW_DRAIN: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    program: program::Arguments,
    /// Keep each rejected record in this file, as a JSON line
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    /// Fail at the first reject
    #[arg(long)]
    strict: bool,
    /// When the input ends, move the clock on to this time (ISO 8601; in the network's zone if it has no offset)
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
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
    let catalogue = crate::catalogue::built_in();
    let program = Program::load(&arguments.program, &catalogue)?;
    if let Some(name) = &arguments.group {
        terminal::say(&program.warnings);
        let options = options(arguments, &program, &Progress::new())?;
        return super::group::run(name, &program, &catalogue, options, arguments.state.checkpoint_every);
    }
    let triggers = Triggers::new(arguments.watch.then_some(&program.files))?;
    terminal::say(&program.warnings);
    let dashboard = arguments.http.listen()?;
    let state = State::open(&arguments.state)?;
    let socket = arguments.control.as_deref().map(Socket::bind).transpose()?;
    let progress = Progress::new();
    let options = Options { state: state.as_ref().map(State::folder), ..options(arguments, &program, &progress)? };
    let mut manager = Manager::new(crate::catalogue::with_queries(catalogue), arguments.state.tune(options));
    let handle = manager.handle();
    stop_on_signals(handle.clone(), &[SIGINT, SIGTERM])?;
    let started = match state {
        Some(state) => state.start(&mut manager, program.network()),
        None => manager.apply(program.network()).map(drop),
    };
    started.map_err(|refusal| match refusal {
        Refusal::Invalid(problems) => {
            Failure::compile(program.render(problems.iter().filter(|problem| !problem.warning)))
        }
        Refusal::Failed(error) => Failure::running(error),
    })?;
    let live = Live::new(manager, program.network().clone(), Some(arguments.program.clone()));
    live.lock().program = Some(program);
    dashboard.iter().for_each(|dashboard| dashboard.show(live.clone()));
    triggers.serve(live.clone())?;
    socket.iter().try_for_each(|socket| socket.serve(live.clone()))?;
    loop {
        let mut state = live.lock();
        match state.manager.poll() {
            Status::Running => {}
            Status::Done if arguments.is_interactive() && !handle.is_stopping() => {}
            Status::Done | Status::Failed => break,
        }
        let ((read, in_all), until_checkpoint) = (state.manager.progress(), state.manager.until_checkpoint());
        drop(state);
        progress.update((read, in_all));
        let beat = Duration::from_millis(if Progress::is_possible() && read < in_all { 100 } else { 1000 });
        handle.wait(beat.min(until_checkpoint));
    }
    progress.clear();
    if dashboard.is_some() && !handle.is_stopping() && live.lock().manager.poll() == Status::Done {
        terminal::say("the input has ended, and the dashboard with it; --watch keeps it open");
    }
    live.finish().map_err(Failure::running)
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
        strict: arguments.strict,
        interactive: arguments.is_interactive(),
        rejects: arguments.rejects.clone(),
        protected: program.files.clone(),
        log: Arc::new(move |line| log.say(line)),
        stdout: std::io::stdout().is_terminal().then(|| Arc::new(Mutex::new(progress.clone())) as _),
        ..Options::default()
    })
}

fn until(text: &str, network: &Network) -> Result<i64, Failure> {
    let zone = network.packages.get("").and_then(|package| package.zone.as_deref()).unwrap_or("UTC");
    let parsed = time::zone(zone).and_then(|zone| time::parse_iso(text, &zone));
    parsed
        .ok_or_else(|| Failure::usage(format_args!("--until {text}: that is not a time; write it as 2027-02-03T08:00")))
}

/// The first signal ends the input, so that the network drains. A second ends the process, unless it is SIGHUP, which a
/// terminal that closes can send twice.
pub fn stop_on_signals(handle: Handle, signals: &[i32]) -> Result<(), Failure> {
    let failed = |error| Failure::running(Error::io("cannot handle signals", &error));
    let mut signals = signal_hook::iterator::Signals::new(signals).map_err(failed)?;
    let listen = move || {
        for signal in &mut signals {
            if handle.is_stopping() && signal != SIGHUP {
                terminal::say("error: stopped before the network had drained");
                std::process::exit(128 + signal);
            }
            handle.stop();
            // The hint is all that is lost if there is no thread for it.
            let _ = std::thread::Builder::new().spawn(|| {
                std::thread::sleep(SLOW_DRAIN);
                terminal::say("waiting for the network to drain; a second signal ends it at once");
            });
        }
    };
    std::thread::Builder::new().name("dsm-signals".into()).stack_size(256 << 10).spawn(listen).map(drop).map_err(failed)
}
