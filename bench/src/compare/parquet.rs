//! Reads a Parquet file through a filter that passes little, beside DuckDB on one thread.

use super::Peer;
use super::contest::Pass;
use super::memory::SENSORS;
use super::peers::Worker;
use crate::measure::{self, Usage};
use crate::report::{figure, goal};
use crate::workloads::{self, FIELDS, readings};
use crate::{Result, Setup};
use std::process::Command;

/// It looks at the sensor and the flow rate of every row, so that neither side can leave a column undecoded.
const FILTER: &str = r#"filter(flowrate > 999.9 or sensorID == "s5x")"#;

fn run_network(setup: &Setup, input: &str, steps: &str) -> Result<Usage> {
    let network = format!(r#"stream r {{ {}; }} r s = in("{input}"); s |> {steps};"#, FIELDS.join("; "));
    std::fs::write(setup.scratch.path().join("job.mdsl"), network)?;
    measure::process(Command::new(&setup.dsm).args(["run", "job.mdsl"]).current_dir(&setup.scratch))
}

/// Writes `in.parquet`, and gives how many of its rows pass the filter.
fn write_input(setup: &Setup, count: usize) -> Result<usize> {
    workloads::write_csv(setup.scratch.path(), count, SENSORS)?;
    let usage = run_network(setup, "in.csv", r#"out("in.parquet")"#)?;
    figure("writing it from CSV, by CPU time", "M rows/s", [count as f64 / usage.cpu_seconds / 1e6]);
    Ok(readings(count, SENSORS).filter(|reading| reading.flowrate > 999.9).count())
}

fn read(setup: &Setup, expected: usize) -> Result<Usage> {
    let usage = run_network(setup, "in.parquet", &format!(r#"{FILTER} |> out("out.jsonl")"#))?;
    if std::fs::read_to_string(setup.scratch.path().join("out.jsonl"))?.lines().count() != expected {
        return Err("dsm passed the wrong number of rows".into());
    }
    Ok(usage)
}

pub fn run(setup: &Setup) -> Result<()> {
    let count = setup.size(20_000_000);
    let expected = write_input(setup, count / 10)?;
    let small = figure("dsm, peak memory at a tenth of the rows", "MiB", [read(setup, expected)?.peak_mib]);

    let expected = write_input(setup, count)?;
    let mut duckdb = None;
    if setup.wants(Peer::Duckdb) {
        Peer::Duckdb.fetch()?;
        duckdb = Some(Worker::start(Peer::Duckdb, setup.scratch.path(), &["parquet", "in.parquet", "duckdb.jsonl"])?.0);
    }
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    for _ in 0..setup.rounds() {
        ours.push(read(setup, expected)?);
        theirs.extend(duckdb.as_mut().map(|worker| worker.round(Pass::Time)).transpose()?);
    }
    if theirs.iter().any(|round| round.digest.count != expected) {
        return Err("DuckDB passed the wrong number of rows".into());
    }
    let rate = |seconds: f64| count as f64 / seconds / 1e6;
    let by_wall = figure("dsm", "M rows/s", ours.iter().map(|run| rate(run.seconds)));
    let by_cpu = figure("dsm, by CPU time", "M rows/s", ours.iter().map(|run| rate(run.cpu_seconds)));
    if !theirs.is_empty() {
        let their_wall = figure("DuckDB", "M rows/s", theirs.iter().map(|round| rate(round.seconds)));
        let their_cpu = figure("DuckDB, by CPU time", "M rows/s", theirs.iter().map(|round| rate(round.cpu_seconds)));
        goal("dsm / DuckDB, by wall time", by_wall / their_wall, 0.5..);
        goal("dsm / DuckDB, by CPU time", by_cpu / their_cpu, 0.5..);
    }
    let large = figure("dsm, peak memory", "MiB", ours.iter().map(|run| run.peak_mib));
    goal("memory at ten times the rows / before", large / small, ..=1.1);
    Ok(())
}
