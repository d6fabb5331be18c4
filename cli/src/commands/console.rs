//! `dsm console`.

use crate::control::{Client, Request};
use crate::failure::Failure;
use crate::live::Live;
use crate::program::{self, Program};
use crate::{prompt, terminal};
use dsm_runtime::{Manager, Options, Status};
use std::io::IsTerminal;
use std::path::PathBuf;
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
    let converse = |mut client: Client| match &arguments.eval {
        Some(code) => client.demand(&Request::Eval { code: code.clone() }),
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
    let manager = Manager::new(catalogue, Options { interactive: true, protected, ..Options::default() });
    let live = Live::new(manager, network, file);
    if is_typed {
        live.lock().start_above(|_| true).map_err(Failure::running)?;
    }
    let poller = live.clone();
    let poll = move || {
        while !poller.handle.is_stopping() {
            poller.lock().manager.poll();
            std::thread::sleep(Duration::from_secs(1));
        }
    };
    std::thread::Builder::new().name("dsm-poll".into()).spawn(poll).map_err(Failure::running)?;
    let mut outcome = converse(Client::local(live.clone())?);
    if outcome.is_ok() && !is_typed {
        super::run::stop_on_signals(live.handle.clone())?;
        outcome = live.lock().start_above(|_| true).map_err(Failure::running);
    }
    if outcome.is_err() || is_typed {
        live.handle.stop();
    }
    while live.lock().manager.poll() == Status::Running {
        live.handle.wait(Duration::from_secs(1));
    }
    let failed = live.lock().manager.operators().into_iter().find(|operator| operator.failed && !is_typed);
    outcome.and(live.finish().map_err(Failure::running))?;
    failed.map_or(Ok(()), |operator| Err(Failure::running(format_args!("`{}` failed", operator.name))))
}
