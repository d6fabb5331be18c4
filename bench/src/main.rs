//! Measures dsm beside a peer in the same run. `docs/performance.md` has the method and the figures.

mod measure;
mod report;
mod workloads;

use clap::Parser;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Measures dsm beside its peers. Build first, with `cargo build --release`.
#[derive(Parser)]
struct Cli {
    /// The workloads to run; all, if none is named
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(workloads::ALL.iter().map(|(name, _)| *name)))]
    workloads: Vec<String>,
    /// Use tiny inputs: this checks the results, and its timings mean nothing
    #[arg(long)]
    tiny: bool,
    /// Be the bare relay between these two ports
    #[arg(long, hide = true, num_args = 2)]
    relay: Vec<u16>,
}

/// What every workload gets.
struct Setup {
    tiny: bool,
    /// The `dsm` binary, which lies beside this one.
    dsm: PathBuf,
    scratch: tempfile::TempDir,
}

impl Setup {
    /// This size, or a small part of it.
    fn size(&self, full: usize) -> usize {
        if self.tiny { full.div_ceil(200) } else { full }
    }

    /// How many times each side is measured.
    fn rounds(&self) -> usize {
        if self.tiny { 1 } else { 7 }
    }
}

fn run(cli: &Cli) -> Result<()> {
    if let [from, to] = cli.relay[..] {
        return workloads::gateway::relay(from, to);
    }
    let dsm = std::env::current_exe()?.with_file_name("dsm");
    if !dsm.is_file() {
        return Err(format!("{} is missing; run `cargo build --release`", dsm.display()).into());
    }
    let wanted = |name: &str| cli.workloads.is_empty() || cli.workloads.iter().any(|wanted| wanted == name);
    for (name, workload) in workloads::ALL.iter().filter(|(name, _)| wanted(name)) {
        if cli.workloads.len() == 1 {
            println!("{name}");
            return workload(&Setup { tiny: cli.tiny, dsm, scratch: tempfile::tempdir()? });
        }
        // Linux counts a parent's peak memory towards its child's, so each workload starts from a fresh process.
        measure::process(Command::new(std::env::current_exe()?).arg(name).args(cli.tiny.then_some("--tiny")))?;
    }
    Ok(())
}

fn main() -> ExitCode {
    run(&Cli::parse()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
