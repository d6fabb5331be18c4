//! `dsm console`.

use crate::control::{Client, Request};
use crate::failure::Failure;
use crate::live::Live;
use crate::program::{self, Program};
use crate::{prompt, terminal};
use dsm_runtime::{Manager, Options, Status};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Arguments {
    /// A network to start with: a .mdsl file, or a .lua file
    #[arg(conflicts_with = "control")]
    file: Option<PathBuf>,
    /// Work on the running network that listens on this socket
    #[arg(long, value_name = "SOCKET")]
    control: Option<PathBuf>,
    /// Run this Lua, and leave
    #[arg(short, long, value_name = "LUA", allow_hyphen_values = true)]
    eval: Option<String>,
}

pub fn console(arguments: &Arguments) -> Result<(), Failure> {
    let is_typed = arguments.eval.is_none() && std::io::stdin().is_terminal();
    let eval = arguments.eval.clone();
    let converse = move |mut client: Client| match eval {
        Some(code) => client.demand(&Request::Eval { code }),
        None if is_typed => prompt::typed(client),
        None => prompt::piped(client),
    };
    if let Some(path) = &arguments.control {
        return converse(Client::connect(path)?);
    }
    let catalogue = crate::catalogue::built_in();
    let file = arguments.file.clone().map(|file| program::Arguments { file, overrides: Vec::new() });
    let program = file.as_ref().map(|file| Program::load(file, &catalogue)).transpose()?;
    program.iter().for_each(|program| terminal::say(&program.warnings));
    let (network, protected) = program.map(|program| (program.network().clone(), program.files)).unwrap_or_default();
    let manager = Manager::new(
        crate::catalogue::with_queries(catalogue),
        Options { interactive: true, protected, ..Options::default() },
    );
    let live = Live::new(manager, network, file);
    // At a terminal, Ctrl-C only interrupts the entry.
    let signals: &[i32] = if is_typed { &[SIGTERM, SIGHUP] } else { &[SIGTERM, SIGHUP, SIGINT] };
    super::run::stop_on_signals(live.handle.clone(), signals)?;
    if is_typed {
        live.lock().start_above(|_| true).map_err(Failure::running)?;
    }
    let client = Client::local(live.clone())?;
    let conversed = attend(&live, move || converse(client))?;
    let is_cut_short = conversed.is_none();
    let mut outcome = conversed.unwrap_or_else(|| Err(Failure::running("stopped by a signal")));
    if outcome.is_ok() && !is_typed {
        outcome = live.lock().start_above(|_| true).map_err(Failure::running);
    }
    if outcome.is_err() || is_typed {
        live.handle.stop();
    }
    while live.lock().manager.poll() == Status::Running {
        live.handle.wait(Duration::from_secs(1));
    }
    let failed = live.lock().manager.operators().into_iter().find(|operator| operator.failed && !is_typed);
    let finished = live.finish().map_err(Failure::running);
    if is_typed && is_cut_short && finished.is_ok() {
        // The prompt still has the terminal in raw mode, which a shell puts right after a death by signal.
        let _ = signal_hook::low_level::emulate_default_handler(SIGTERM);
    }
    outcome.and(finished)?;
    failed.map_or(Ok(()), |operator| Err(Failure::running(format_args!("`{}` failed", operator.name))))
}

/// Looks after the network while a conversation goes on. Gives its outcome, or none if a signal came first.
fn attend<T: Send + 'static>(live: &Live, converse: impl FnOnce() -> T + Send + 'static) -> Result<Option<T>, Failure> {
    let ((sender, outcome), handle) = (mpsc::channel(), live.handle.clone());
    let converse = move || {
        let _ = sender.send(converse());
        handle.wake();
    };
    std::thread::Builder::new().name("dsm-prompt".into()).spawn(converse).map_err(Failure::running)?;
    loop {
        match outcome.try_recv() {
            Err(mpsc::TryRecvError::Empty) if !live.handle.is_stopping() => {}
            received => return Ok(received.ok()),
        }
        live.lock().manager.poll();
        live.handle.wait(Duration::from_secs(1));
    }
}
