//! `dsm store serve`.

use crate::failure::Failure;
use crate::terminal;
use dsm_knowledge::{Access, Server, Store};
use signal_hook::consts::{SIGINT, SIGTERM};
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serve ontologies, and what follows from them, as a SPARQL 1.1 endpoint
    Serve(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The ontologies
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The address and port to listen on. Whoever can reach it can read the store
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7878")]
    listen: String,
    /// A name under which clients reach it, besides localhost and addresses
    #[arg(long, value_name = "NAME")]
    host: Vec<String>,
    /// Accept updates that bear the token in this file. They are kept in memory only
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// How long a request can run
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
}

pub fn store(Command::Serve(arguments): &Command) -> Result<(), Failure> {
    let token = arguments.token_file.as_deref().map(crate::token::read).transpose()?;
    let store = Store::from_files(&arguments.files).map_err(Failure::usage)?;
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM]).map_err(crate::signals::cannot_handle)?;
    let mode = if token.is_some() { "with updates" } else { "read-only" };
    let access = Access { token, hosts: arguments.host.clone(), timeout: Duration::from_secs(arguments.timeout) };
    let warn = |warning| terminal::say(&format!("warning: {warning}"));
    let server = Server::start(store, &arguments.listen, access, warn).map_err(Failure::running)?;
    terminal::say(&format!("serving {} ({mode})", server.url()));
    signals.forever().next();
    Ok(())
}
