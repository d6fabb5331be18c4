//! The `dsm` command: its flags, the terminal, signals and exit codes. The crates in `host` do the work.

mod commands;
mod failure;
#[cfg(target_env = "gnu")]
mod glibc;
mod packaging;
mod program;
mod prompt;
mod router;
mod service;
mod signals;
mod terminal;
#[cfg(any(feature = "knowledge", feature = "dashboard"))]
mod token;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

// They unwind to cancel a query, and to reject a damaged file.
#[cfg(all(panic = "abort", any(feature = "knowledge", feature = "parquet")))]
compile_error!("the profile `router` cannot have the features `knowledge` and `parquet`");

#[cfg(not(feature = "knowledge"))]
const NO_STORE: &str = "`dsm store` needs the cargo feature `knowledge`, which this build lacks";

/// Stream processing for home gateways and buildings.
#[derive(Parser)]
#[command(name = "dsm", version, disable_help_subcommand = true)]
#[command(
    after_help = "Results go to standard output, and all else to standard error.\nExit status: 0 done, 1 failed while running, 2 bad usage or a compile error."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a network, written in mDSL or Lua
    Run(commands::run::Arguments),
    /// Start a folder with a network, its test and a service file
    New(commands::new::Arguments),
    /// Print a network that reads a file, a broker, a device or a database
    Infer(commands::infer::Arguments),
    /// Edit a new or a running network in Lua
    Console(commands::console::Arguments),
    /// Have a running network apply its edited file
    Reload(commands::reload::Arguments),
    /// Say what an operator did at some time in the past, and why
    Why(commands::past::WhyArguments),
    /// Run an edited network over the past, and show how its outputs would have differed
    Try(commands::past::TryArguments),
    /// Answer a SCEP query, on archives or on a running network
    Query(commands::query::Arguments),
    /// Check a network's names and types, and open nothing
    Check(program::Arguments),
    /// Run a network's tests, in simulated time
    Test(commands::test::Arguments),
    /// Lay out mDSL files in the usual way
    Fmt(commands::fmt::Arguments),
    /// Serve an editor, by the Language Server Protocol
    Lsp(commands::lsp::Arguments),
    /// Print the Lua that an mDSL file compiles to, or its plain rules
    Compile(commands::check::CompileArguments),
    /// Draw a network, as DOT, Mermaid or SVG
    Graph(commands::graph::Arguments),
    /// Describe, check or export an archive
    Archive(commands::archive::Arguments),
    /// Query or check ontologies, or offer them to other machines
    #[cfg(feature = "knowledge")]
    #[command(subcommand)]
    Store(commands::store::Command),
    #[cfg(not(feature = "knowledge"))]
    #[command(hide = true, disable_help_flag = true, about = NO_STORE)]
    Store {
        #[arg(allow_hyphen_values = true, hide = true)]
        _arguments: Vec<String>,
    },
    /// Explain an operator, a function, a connector, a format or a command
    Help(commands::help::Arguments),
}

fn main() -> ExitCode {
    #[cfg(target_env = "gnu")]
    glibc::configure();
    // Unhandled, this signal ends the process at a limit on file size. Handled, the write fails as on a full disk.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default());
    let result = if cfg!(feature = "no-tools") { router::run() } else { run(Cli::parse().command) };
    result.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}

fn run(command: Command) -> Result<(), failure::Failure> {
    match command {
        Command::Run(arguments) => commands::run::run(&arguments),
        Command::Check(arguments) => commands::check::check(&arguments),
        Command::Console(arguments) => commands::console::console(&arguments),
        Command::Reload(arguments) => commands::reload::reload(&arguments),
        Command::New(arguments) => commands::new::new(&arguments),
        Command::Infer(arguments) => commands::infer::infer(&arguments),
        Command::Why(arguments) => commands::past::why(arguments),
        Command::Try(arguments) => commands::past::try_edit(&arguments),
        Command::Query(arguments) => commands::query::query(&arguments),
        Command::Test(arguments) => commands::test::test(&arguments),
        Command::Fmt(arguments) => commands::fmt::fmt(&arguments),
        Command::Lsp(arguments) => commands::lsp::lsp(&arguments),
        Command::Compile(arguments) => commands::check::compile(&arguments),
        Command::Graph(arguments) => commands::graph::graph(&arguments),
        Command::Archive(arguments) => commands::archive::archive(&arguments),
        #[cfg(feature = "knowledge")]
        Command::Store(command) => commands::store::store(&command),
        #[cfg(not(feature = "knowledge"))]
        Command::Store { .. } => Err(failure::Failure::usage(NO_STORE)),
        Command::Help(arguments) => commands::help::help(&arguments),
    }
}
