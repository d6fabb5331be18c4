//! The commands of the build for routers. They have a parser of their own, so that the others' flags and help take no room.

use crate::failure::Failure;
use crate::{commands, program};
use clap::Parser;

/// Stream processing for home gateways and buildings. This is the small build for routers.
#[derive(Parser)]
#[command(name = "dsm", version, disable_help_subcommand = true)]
enum Command {
    /// Run a network, written in mDSL or Lua
    Run(Box<commands::run::Arguments>),
    /// Check a network's names and types, and open nothing
    Check(program::Arguments),
    /// Edit a new or a running network in Lua
    Console(commands::console::Arguments),
    /// Have a running network apply its edited file
    Reload(commands::reload::Arguments),
    #[command(external_subcommand)]
    Other(Vec<String>),
}

pub fn run() -> Result<(), Failure> {
    match Command::parse() {
        Command::Run(arguments) => commands::run::run(&arguments),
        Command::Check(arguments) => commands::check::check(&arguments),
        Command::Console(arguments) => commands::console::console(&arguments),
        Command::Reload(arguments) => commands::reload::reload(&arguments),
        Command::Other(words) => Err(Failure::usage(format_args!(
            "the build for routers has no `{}`, but only `run`, `check`, `console` and `reload`",
            words[0]
        ))),
    }
}
