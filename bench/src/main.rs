//! Measures dsm beside its peers in the same run. `docs/performance.md` has the figures, and `README.md` the method.

mod broker;
mod compare;
mod measure;
mod report;
mod subject;
mod workloads;

use clap::Parser;
use compare::Peer;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use workloads::Workload;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Measures dsm beside its peers. Build first, with `cargo build --release`.
#[derive(Parser)]
struct Cli {
    /// The workloads to run. `compare` is those of the comparison with other products, and `all` is all but `soak` and `wear-sliding`
    #[arg(default_value = "all", value_parser = clap::builder::PossibleValuesParser::new(names()))]
    workloads: Vec<String>,
    /// Use tiny inputs: this checks the results, and its timings mean nothing
    #[arg(long, conflicts_with = "shrink")]
    tiny: bool,
    /// Divide the size of the inputs by this
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=200))]
    shrink: u16,
    /// Measure each side this many times [default: 7, or 1 with --tiny]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// Fetch and run none of the other products
    #[arg(long, conflicts_with = "peers")]
    dsm_only: bool,
    /// Run only these of the other products
    #[arg(long, value_delimiter = ',')]
    peers: Vec<Peer>,
    /// Merge the comparison into comparison.json, .md and .svg here [default: target/bench, at full size with all peers]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Run this workload of those named, in this process
    #[arg(long, hide = true)]
    worker: Option<String>,
    /// Be the bare relay between these two ports
    #[arg(long, hide = true, num_args = 2)]
    relay: Vec<u16>,
}

/// What every workload gets.
struct Setup {
    cli: Cli,
    /// The `dsm` binary, which lies beside this one.
    dsm: PathBuf,
    scratch: tempfile::TempDir,
}

impl Setup {
    /// This size, or a small part of it.
    fn size(&self, full: usize) -> usize {
        full.div_ceil(if self.cli.tiny { 200 } else { self.cli.shrink.into() })
    }

    /// How many times each side is measured.
    fn rounds(&self) -> usize {
        self.cli.rounds.map_or(if self.cli.tiny { 1 } else { 7 }, usize::from)
    }

    fn wants(&self, peer: Peer) -> bool {
        !self.cli.dsm_only && (self.cli.peers.is_empty() || self.cli.peers.contains(&peer))
    }

    /// Where the comparison is recorded. A partial run replaces no figures unless it is asked to.
    fn out(&self) -> Option<PathBuf> {
        let whole = self.size(200) == 200 && !self.cli.dsm_only && self.cli.peers.is_empty();
        self.cli.out.clone().or_else(|| whole.then(|| target().join("bench")))
    }
}

/// The checkout's ignored folder.
fn target() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).with_file_name("target")
}

/// Each workload, with the groups that it is in.
fn catalogue() -> impl Iterator<Item = (&'static str, Workload, &'static [&'static str])> {
    let group = |list: &'static [(&'static str, Workload)], groups: &'static [&'static str]| {
        list.iter().map(move |&(name, workload)| (name, workload, groups))
    };
    group(compare::ALL, &["all", "compare"])
        .chain(group(workloads::ALL, &["all"]))
        .chain(group(&[("soak", workloads::soak::run), ("wear-sliding", workloads::wear::sliding)], &[]))
}

fn names() -> impl Iterator<Item = &'static str> {
    ["all", "compare"].into_iter().chain(catalogue().map(|(name, ..)| name))
}

fn run(cli: Cli) -> Result<()> {
    if let [from, to] = cli.relay[..] {
        return workloads::gateway::relay(from, to);
    }
    let dsm = std::env::current_exe()?.with_file_name("dsm");
    if !dsm.is_file() {
        return Err(format!("{} is missing; run `cargo build --release`", dsm.display()).into());
    }
    let wanted = |name: &str, groups: &[&str]| match &cli.worker {
        Some(worker) => worker == name,
        None => cli.workloads.iter().any(|wanted| wanted == name || groups.contains(&wanted.as_str())),
    };
    let chosen: Vec<_> = catalogue().filter(|(name, _, groups)| wanted(name, groups)).collect();
    if let [(name, workload, _)] = chosen[..] {
        println!("{name}");
        return workload(&Setup { cli, dsm, scratch: tempfile::tempdir()? });
    }
    let mut failed = Vec::new();
    for (name, ..) in chosen {
        // Linux counts a parent's peak memory towards its child's, so each workload starts from a fresh process.
        let mut worker = Command::new(std::env::current_exe()?);
        if !worker.args(["--worker", name]).args(std::env::args_os().skip(1)).status()?.success() {
            failed.push(name);
        }
    }
    if failed.is_empty() { Ok(()) } else { Err(format!("these workloads failed: {}", failed.join(", ")).into()) }
}

fn main() -> ExitCode {
    run(Cli::parse()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
