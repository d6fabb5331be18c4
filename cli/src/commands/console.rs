//! `dsm console`.

use crate::failure::Failure;
use crate::terminal::Terminal;
use crate::{program, prompt, signals};
use dsm_host::control::{Client, Request};
use dsm_host::{Host, ProgramFile};
use dsm_runtime::Options;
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
        Some(code) => Ok(client.execute(&Request::Eval { code }, &mut Terminal)?),
        None if is_typed => prompt::typed(client),
        None => prompt::piped(client),
    };
    if let Some(path) = &arguments.control {
        return converse(Client::connect(path)?);
    }
    let catalogue = dsm_host::catalogue();
    let file = arguments.file.as_ref().map(ProgramFile::new);
    let program = file.map(|file| program::load(file, &catalogue)).transpose()?;
    let protected = program.as_ref().map(|program| program.files().to_vec()).unwrap_or_default();
    let host = Host::new(catalogue, Options { interactive: true, protected, ..Options::default() }, None);
    if let Some(program) = program {
        host.prepare(program);
    }
    // At a terminal, Ctrl-C only interrupts the entry.
    let stop_signals: &[i32] = if is_typed { &[SIGTERM, SIGHUP] } else { &[SIGTERM, SIGHUP, SIGINT] };
    signals::stop_on(stop_signals, host.handle().clone())?;
    if is_typed {
        host.start_sources()?;
    }
    let client = Client::local(host.clone())?;
    let conversed = attend(&host, move || converse(client))?;
    let is_cut_short = conversed.is_none();
    let mut outcome = conversed.unwrap_or_else(|| Err(Failure::running("stopped by a signal")));
    if outcome.is_ok() && !is_typed {
        outcome = host.start_sources().map_err(Failure::from);
    }
    if outcome.is_err() || is_typed {
        host.handle().stop();
    }
    host.wait_until_idle();
    let failed = host.lock().manager().operators().into_iter().find(|operator| operator.failed && !is_typed);
    let finished = host.finish().map_err(Failure::from);
    if is_typed && is_cut_short && finished.is_ok() {
        // The prompt still has the terminal in raw mode, which a shell puts right after a death by signal.
        let _ = signal_hook::low_level::emulate_default_handler(SIGTERM);
    }
    outcome.and(finished)?;
    failed.map_or(Ok(()), |operator| Err(Failure::running(format_args!("`{}` failed", operator.name))))
}

/// Looks after the network while a conversation goes on. Gives its outcome, or none if a signal came first.
fn attend<T: Send + 'static>(host: &Host, converse: impl FnOnce() -> T + Send + 'static) -> Result<Option<T>, Failure> {
    let (sender, outcome) = mpsc::channel();
    let handle = host.handle().clone();
    let converse = move || {
        let _ = sender.send(converse());
        handle.wake();
    };
    std::thread::Builder::new().name("dsm-prompt".into()).spawn(converse).map_err(Failure::running)?;
    loop {
        match outcome.try_recv() {
            Err(mpsc::TryRecvError::Empty) if !host.handle().is_stopping() => {}
            received => return Ok(received.ok()),
        }
        host.poll();
        host.handle().wait(Duration::from_secs(1));
    }
}
