//! A keyed sequence beside the plain filter, its cost as keys multiply or its span grows, and the memory of pending timers.

use super::FIVE_MINUTES;
use crate::report::{figure, goal};
use crate::{Result, Setup, measure};
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Field, OperatorSpec, Schema, Type};
use std::io::Write;
use std::process::Command;

/// A high reading and then a low one. Every tuple satisfies one of the steps, so each must find its key.
pub fn sequence(within: i64) -> OperatorSpec {
    OperatorSpec::new("seq", "drops")
        .param("steps", "a: flowrate > 500; b: flowrate <= 500;")
        .param("fields", ["high = a.flowrate", "low = b.flowrate"])
        .param("by", "sensorID")
        .param("within", format!("{within}ms"))
}

/// A low reading matches if its sensor's latest was a high one, and recent enough. Gives the sensor and the fall.
pub fn matches(count: usize, sensors: usize, within: i64) -> impl Iterator<Item = (usize, f64)> {
    let mut latest: Vec<Option<(i64, f64)>> = vec![None; sensors];
    super::readings(count, sensors).filter_map(move |reading| {
        let (ts, high) = latest[reading.sensor].replace((reading.ts, reading.flowrate))?;
        (high > 500.0 && reading.flowrate <= 500.0 && reading.ts - ts < within)
            .then_some((reading.sensor, high - reading.flowrate))
    })
}

/// The nanoseconds for a tuple in each round, of the sequence and of the filter.
fn costs(setup: &Setup, sensors: usize, within: i64) -> Result<[Vec<f64>; 2]> {
    let (count, mut costs) = (setup.size(5_000_000), [Vec::new(), Vec::new()]);
    let (batches, expected) = (super::batches(count, sensors)?, matches(count, sensors, within).count());
    for _ in 0..setup.rounds() {
        let (seconds, matches) = measure::in_memory(super::FIELDS, &batches, sequence(within))?;
        if matches != expected {
            return Err(format!("dsm found {matches} matches, and a loop {expected}").into());
        }
        costs[0].push(seconds * 1e9 / count as f64);
        costs[1].push(measure::in_memory(super::FIELDS, &batches, super::filter::filter())?.0 * 1e9 / count as f64);
    }
    Ok(costs)
}

/// The peak memory of a process in which each sensor starts a timer. They all fire at the end, which shows that they were set.
fn timers(setup: &Setup, call: &str) -> Result<f64> {
    let (count, path) = (setup.size(100_000), |name: &str| setup.scratch.path().join(name));
    let mut file = std::io::BufWriter::new(std::fs::File::create(path("in.jsonl"))?);
    for (sensor, reading) in super::readings(count, 1).enumerate() {
        writeln!(file, r#"{{"ts":{},"sensorID":"s{sensor}","flowrate":{}}}"#, reading.ts, reading.flowrate)?;
    }
    file.flush()?;
    let fields = super::FIELDS.join("; ");
    let end = "aggregate(n = count(), window: batch(1w)) |> select(n) |> out(\"out.jsonl\")";
    std::fs::write(
        path("timers.mdsl"),
        format!("stream r {{ {fields}; }} r s = in(\"in.jsonl\"); s |> {call} |> {end};"),
    )?;
    let usage =
        measure::process(Command::new(&setup.dsm).arg("run").arg(path("timers.mdsl")).args(["--until", "2027-02-05"]))?;
    if !std::fs::read_to_string(path("out.jsonl"))?.contains(&format!("\"n\":{count}}}")) {
        return Err(format!("not every timer of {call} fired").into());
    }
    Ok(usage.peak_mib)
}

pub fn run(setup: &Setup) -> Result<()> {
    for (name, call) in [
        ("hold", "hold(flowrate > 0, for: 1d, by: sensorID)"),
        ("silent", "silent(for: 1d, by: sensorID)"),
        ("seq", "seq({ a; not b; }, within: 1d, by: sensorID)"),
    ] {
        goal(&format!("MiB with 100,000 timers of {name}"), timers(setup, call)?, ..=30.0);
    }
    let [ours, filter] = costs(setup, 1000, FIVE_MINUTES)?;
    let ratio = figure("filter", "ns a tuple", filter) / figure("sequence, 1,000 keys", "ns a tuple", ours);
    goal("sequence's rate / filter's", ratio, 0.2..);
    // The span grows with the keys, so that all of them are live and a key sees as many tuples in it.
    let [few, _] = costs(setup, 10_000, 10 * FIVE_MINUTES)?;
    let [many, _] = costs(setup, 100_000, 100 * FIVE_MINUTES)?;
    let few = figure("sequence, 10,000 keys", "ns a tuple", few);
    goal("100,000 / 10,000", figure("sequence, 100,000 keys", "ns a tuple", many) / few, ..=2.0);
    Ok(())
}

/// "Rises by 5" on a reading a second, within six hours and within a minute. Each reading starts a run. The temperature
/// drifts by less than that, and jumps once a day.
pub fn slow_rise(setup: &Setup) -> Result<()> {
    const DAY: usize = 86_400;
    let count = setup.size(5_000_000);
    let schema = Schema::new([Field::new("temp", Type::Float)]).map_err(|problem| problem.to_string())?;
    let mut random = fastrand::Rng::with_seed(1);
    let seconds: Vec<usize> = (0..count).collect();
    let batch = |seconds: &[usize]| {
        let mut batch = Batch::default();
        for &second in seconds {
            let jump = if second % DAY == 100 { 10.0 } else { 0.0 };
            let temp = 20.0 + 2.0 * (second as f64 / 5000.0).sin() + random.f64() / 2.0 + jump;
            batch.write(&schema, 1_801_641_600_000 + 1000 * second as i64).float(temp);
        }
        batch
    };
    let batches: measure::Batches = seconds.chunks(1000).map(batch).collect();
    let jumps = (100..count).step_by(DAY).count();
    let cost = |within: &str| {
        let rise =
            OperatorSpec::new("seq", "rises").param("steps", "a; b: b.temp - a.temp > 5;").param("within", within);
        let round = |_| match measure::in_memory(&["time ts", "float temp"], &batches, rise.clone())? {
            (seconds, matches) if matches == jumps => Ok(seconds * 1e9 / count as f64),
            (_, matches) => Err(format!("dsm found {matches} rises, and there are {jumps}").into()),
        };
        let costs: Result<Vec<f64>> = (0..setup.rounds()).map(round).collect();
        costs.map(|costs| figure(&format!("a rise within {within}"), "ns a tuple", costs))
    };
    goal("six hours / a minute", cost("6h")? / cost("1min")?, ..=1.5);
    Ok(())
}
