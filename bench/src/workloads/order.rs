//! What it costs that a file may be out of order.

use crate::measure::{self, Usage};
use crate::report::{figure, goal};
use crate::{Result, Setup};
use std::path::Path;
use std::process::Command;

const SENSORS: usize = 100;

/// Gives what the run used, and its results.
fn count_readings(setup: &Setup, input: &str) -> Result<(Usage, String)> {
    let folder = setup.scratch.path();
    let network = format!(
        r#"stream reading {{ time ts; string sensorID; float flowrate; }}
           reading air = in({input});
           out("out.csv", aggregate(n = count(), peak = max(flowrate), by: sensorID, window: batch(1h), air));"#
    );
    std::fs::write(folder.join("order.mdsl"), network)?;
    let usage = measure::process(Command::new(&setup.dsm).args(["run", "order.mdsl", "--strict"]).current_dir(folder))?;
    Ok((usage, std::fs::read_to_string(folder.join("out.csv"))?))
}

/// The same readings as [`write_csv`](super::write_csv) gives, with stamps that leap about all of their span.
fn write_shuffled(folder: &Path, count: usize) -> Result<()> {
    // A prime that does not divide the count reaches every place once.
    const STRIDE: usize = 1_000_003;
    let rows = super::readings(count, SENSORS).enumerate().map(|(n, row)| {
        let ts = row.ts + 10 * ((n * STRIDE % count) as i64 - n as i64);
        format!("{ts},s{},{:.1}", row.sensor, row.flowrate)
    });
    super::write_lines(&folder.join("in.csv"), ["ts,sensorID,flowrate".into()].into_iter().chain(rows))
}

pub fn ordered(setup: &Setup) -> Result<()> {
    let count = setup.size(5_000_000);
    super::write_csv(setup.scratch.path(), count, SENSORS)?;
    let mut checked = Vec::new();
    let mut unchecked = Vec::new();
    for _ in 0..setup.rounds() {
        let (by_default, results) = count_readings(setup, r#""in.csv""#)?;
        let (as_it_comes, expected) = count_readings(setup, r#""in.csv", sort: false"#)?;
        if results != expected {
            return Err("`sort: false` changed the results of an ordered file".into());
        }
        checked.push(by_default.seconds);
        unchecked.push(as_it_comes.seconds);
    }
    let ratio = figure("by default", "s", checked) / figure("with sort: false", "s", unchecked);
    goal("by default / with sort: false", ratio, ..=1.1);
    Ok(())
}

/// Gives the seconds and the peak memory.
fn sort(setup: &Setup, count: usize) -> Result<(f64, f64)> {
    write_shuffled(setup.scratch.path(), count)?;
    let mut runs = Vec::new();
    for _ in 0..setup.rounds().min(3) {
        let (usage, results) = count_readings(setup, r#""in.csv""#)?;
        let counts = results.lines().skip(1).filter_map(|line| line.rsplit(',').nth(1)?.parse::<usize>().ok());
        if counts.sum::<usize>() != count {
            return Err("the windows do not hold every reading".into());
        }
        runs.push(usage);
    }
    let seconds = figure(&format!("{count} readings"), "s", runs.iter().map(|run| run.seconds));
    Ok((seconds, figure("peak memory", "MiB", runs.iter().map(|run| run.peak_mib))))
}

pub fn unordered(setup: &Setup) -> Result<()> {
    let count = setup.size(2_000_000);
    let (seconds, memory) = sort(setup, count)?;
    let (more_seconds, more_memory) = sort(setup, 10 * count)?;
    goal("time at ten times the size / before", more_seconds / seconds, ..=13.0);
    goal("memory at ten times the size / before", more_memory / memory, ..=1.2);
    Ok(())
}
