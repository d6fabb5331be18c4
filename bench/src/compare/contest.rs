//! Runs the sides of a workload in turn, and holds each to the expected output.

use super::Peer;
use super::peers::Worker;
use super::results::{Entrant, Figure, Measure, Outcome};
use crate::measure::{self, Usage};
use crate::{Result, Setup};
use serde::Deserialize;
use std::process::Command;
use std::time::{Duration, Instant};

/// The side that goals are about.
pub const DSM: &str = "dsm";
/// The least that another product runs before it is timed, in milliseconds.
const WARM_UP: usize = 5000;

/// An output in brief: its rows, and the sum of their values, each weighted by its sensor's number plus one.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Digest {
    pub count: usize,
    pub sum: Option<f64>,
}

impl FromIterator<(usize, f64)> for Digest {
    fn from_iter<I: IntoIterator<Item = (usize, f64)>>(rows: I) -> Self {
        let add = |(count, total), (sensor, value): (usize, f64)| (count + 1, total + (sensor + 1) as f64 * value);
        let (count, sum) = rows.into_iter().fold((0, 0.0), add);
        Self { count, sum: Some(sum) }
    }
}

impl Digest {
    pub fn of_count(count: usize) -> Self {
        Self { count, sum: None }
    }

    /// The sides add floats in different orders, so sums may differ by rounding. A timed round may leave its sum out.
    fn agrees_with(self, expected: Self, pass: Pass) -> bool {
        self.count == expected.count
            && match (self.sum, expected.sum) {
                (Some(sum), Some(expected)) => (sum - expected).abs() <= 1e-10 * expected.abs(),
                (None, Some(_)) => pass == Pass::Time,
                (_, None) => true,
            }
    }
}

/// The number in a sensor's name.
pub fn sensor(name: &str) -> Result<usize> {
    Ok(name.strip_prefix('s').and_then(|number| number.parse().ok()).ok_or(format!("{name:?} is not a sensor"))?)
}

/// What a round is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// It reads every row of the output, and is not timed.
    Check,
    Time,
}

/// One pass of one side over the input. What a side does not measure is zero.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Round {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
    pub accuracy: f64,
    #[serde(flatten)]
    pub digest: Digest,
}

impl Round {
    pub fn of_process(usage: Usage, digest: Digest) -> Self {
        let Usage { seconds, cpu_seconds, peak_mib } = usage;
        Self { seconds, cpu_seconds, peak_mib, digest, ..Self::default() }
    }
}

struct Side<'a> {
    entrant: Entrant,
    warm_up: Duration,
    run: Box<dyn FnMut(Pass) -> Result<Round> + 'a>,
    rounds: Vec<Round>,
}

pub struct Contest<'a> {
    setup: &'a Setup,
    events: usize,
    sides: Vec<Side<'a>>,
    missing: Vec<String>,
}

impl<'a> Contest<'a> {
    pub fn new(setup: &'a Setup, events: usize) -> Self {
        Self { setup, events, sides: Vec::new(), missing: Vec::new() }
    }

    /// Adds a side that is dsm. `startup` is in seconds.
    pub fn add(&mut self, name: &str, startup: Option<f64>, run: impl FnMut(Pass) -> Result<Round> + 'a) {
        let entrant = Entrant::new(name, env!("CARGO_PKG_VERSION"), startup);
        self.sides.push(Side { entrant, warm_up: Duration::ZERO, run: Box::new(run), rounds: Vec::new() });
    }

    /// Whether this peer is to run, and is now installed. One that cannot be had is reported, and the rest go on.
    pub fn invites(&mut self, peer: Peer) -> bool {
        self.setup.wants(peer)
            && peer.fetch().map_err(|error| self.missing.push(format!("{}: {error}", peer.name()))).is_ok()
    }

    pub fn add_peer(&mut self, peer: Peer, startup: f64, run: impl FnMut(Pass) -> Result<Round> + 'a) -> Result<()> {
        let entrant = Entrant::new(peer.name(), &peer.version()?, Some(startup));
        let warm_up = Duration::from_millis(self.setup.size(WARM_UP) as u64);
        self.sides.push(Side { entrant, warm_up, run: Box::new(run), rounds: Vec::new() });
        Ok(())
    }

    /// Adds a peer that does this job on a file of the scratch folder, and sums up its own output.
    pub fn add_worker(&mut self, peer: Peer, job: &str, input: &str) -> Result<()> {
        let (mut worker, startup) = Worker::start(peer, self.setup.scratch.path(), &[job, input])?;
        self.add_peer(peer, startup, move |pass| worker.round(pass))
    }

    /// Checks and warms up each side, and then times them in turn. Without `expected`, sides check themselves.
    pub fn run(&mut self, expected: Option<Digest>) -> Result<()> {
        let round = |side: &mut Side<'_>, pass| -> Result<Round> {
            let name = &side.entrant.name;
            let round = (side.run)(pass).map_err(|error| format!("{name}: {error}"))?;
            match expected {
                Some(expected) if !round.digest.agrees_with(expected, pass) => {
                    Err(format!("{name} gave {:?}, and a plain loop {expected:?}", round.digest).into())
                }
                _ => Ok(round),
            }
        };
        for side in &mut self.sides {
            let start = Instant::now();
            // The check comes second, so that it also shows if one round's state leaks into the next.
            round(side, Pass::Time)?;
            round(side, Pass::Check)?;
            while start.elapsed() < side.warm_up {
                round(side, Pass::Time)?;
            }
        }
        for _ in 0..self.setup.rounds() {
            for side in &mut self.sides {
                let timed = round(side, Pass::Time)?;
                side.rounds.push(timed);
            }
        }
        Ok(())
    }

    /// A figure for each side, from its timed rounds.
    pub fn measure(&self, name: &str, unit: &str, of: impl Fn(&Round) -> f64) -> Measure {
        let figure = |side: &Side<'_>| Figure::new(&side.entrant.name, side.rounds.iter().map(&of).collect());
        Measure::new(name, unit, self.sides.iter().map(figure).collect())
    }

    /// Events a second, by wall time.
    pub fn rate(&self) -> Measure {
        self.measure("rate", "M events/s", |round| self.events as f64 / round.seconds / 1e6)
    }

    fn outcome(self, workload: &str, title: &str, measures: Vec<Measure>) -> Outcome {
        Outcome {
            workload: workload.into(),
            title: title.into(),
            machine: super::results::machine(),
            events: self.events,
            sides: self.sides.into_iter().map(|side| side.entrant).collect(),
            missing: self.missing,
            measures,
        }
    }

    /// Prints an outcome that is no part of the results.
    pub fn print(self, measures: Vec<Measure>) {
        self.outcome("", "", measures).print();
    }

    /// Prints the outcome, and merges it into the results under the workload's name.
    pub fn record(self, workload: &str, title: &str, measures: Vec<Measure>) -> Result<()> {
        let folder = self.setup.out();
        let outcome = self.outcome(workload, title, measures);
        outcome.print();
        folder.map_or(Ok(()), |folder| outcome.merge_into(&folder))
    }
}

/// The seconds that `dsm run` takes to apply this mDSL call to an empty file with these fields.
pub fn dsm_startup(setup: &Setup, fields: &[&str], call: &str) -> Result<f64> {
    let (folder, fields) = (setup.scratch.path(), fields.join("; "));
    let network = format!(r#"stream r {{ {fields}; }} r s = in("empty.jsonl"); s |> {call} |> out("none.jsonl");"#);
    std::fs::write(folder.join("empty.jsonl"), "")?;
    std::fs::write(folder.join("startup.mdsl"), network)?;
    Ok(measure::process(Command::new(&setup.dsm).args(["run", "startup.mdsl"]).current_dir(folder))?.seconds)
}
