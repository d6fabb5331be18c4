//! The archive beside a JSON file: its size, a replay of all of it, and a replay of its last hour.

use crate::measure;
use crate::report::{figure, goal};
use crate::{Result, Setup};
use dsm_runtime::time::to_iso;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

const STREAM: &str = "stream reading { time ts; string sensor; float temperature; float humidity; int co2; }";
const SENSORS: usize = 40;
/// Each sensor reports this often, in milliseconds.
const PERIOD: i64 = 5000;
const HOUR: i64 = 3_600_000;
const END: i64 = 1_801_641_600_000;

/// Readings up to [`END`], with jittered stamps and values that wander.
fn write_input(path: &Path, rounds: usize) -> Result<()> {
    let (mut file, mut random) = (BufWriter::new(File::create(path)?), fastrand::Rng::with_seed(1));
    let mut sensors: Vec<[i32; 3]> =
        (0..SENSORS).map(|_| [random.i32(1500..2500), random.i32(300..700), random.i32(400..1500)]).collect();
    for round in 0..rounds as i64 {
        for (sensor, values) in (0..).zip(&mut sensors) {
            values.iter_mut().for_each(|value| *value = (*value + random.i32(-3..=3)).abs());
            let ts = END - (rounds as i64 - round) * PERIOD + sensor * PERIOD / SENSORS as i64 + random.i64(0..100);
            let (temperature, humidity, co2) = (f64::from(values[0]) / 100.0, f64::from(values[1]) / 10.0, values[2]);
            writeln!(
                file,
                r#"{{"ts":{ts},"sensor":"room-{sensor}","temperature":{temperature},"humidity":{humidity},"co2":{co2}}}"#
            )?;
        }
    }
    Ok(file.into_inner()?.sync_all()?)
}

fn size(folder: &Path) -> Result<u64> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.metadata()?.len())).sum()
}

pub fn run(setup: &Setup) -> Result<()> {
    let (folder, rounds) = (setup.scratch.path(), setup.size(50_000));
    let dsm = |statements: &str| -> Result<f64> {
        fs::write(folder.join("archive.mdsl"), format!("{STREAM} {statements}"))?;
        Ok(measure::process(Command::new(&setup.dsm).args(["run", "archive.mdsl"]).current_dir(folder))?.seconds)
    };
    let store = |name: &str, rounds| {
        write_input(&folder.join("readings.jsonl"), rounds)?;
        dsm(&format!(r#"reading air = in("readings.jsonl"); archive("{name}", air);"#))
    };
    let sum = |source: &str, output: &str| {
        let total = "aggregate(n = count(), co2 = sum(co2), window: batch(1h), air)";
        dsm(&format!(r#"reading air = {source}; out("{output}", {total});"#))
    };
    let compare = |a: &str, b: &str| -> Result<(Vec<f64>, Vec<f64>)> {
        (0..setup.rounds()).map(|_| Ok((sum(a, "a.jsonl")?, sum(b, "b.jsonl")?))).collect()
    };

    store("small", rounds / 10)?;
    let count = (rounds * SENSORS) as f64;
    figure("storing", "M tuples/s", [count / store("large", rounds)? / 1e6]);
    let json = figure("JSON", "bytes/tuple", [fs::metadata(folder.join("readings.jsonl"))?.len() as f64 / count]);
    let stored = figure("archive", "bytes/tuple", [size(&folder.join("large"))? as f64 / count]);
    goal("archive / JSON, by size", stored / json, ..0.33);

    let (ours, theirs) = compare(r#"replay("large")"#, r#"in("readings.jsonl")"#)?;
    if fs::read(folder.join("a.jsonl"))? != fs::read(folder.join("b.jsonl"))? {
        return Err("the archive and the JSON file gave different sums".into());
    }
    let rate = |what, seconds: Vec<f64>| figure(what, "M tuples/s", seconds.iter().map(|run| count / run / 1e6));
    goal("archive / JSON, by rate of replay", rate("replay", ours) / rate("the JSON file", theirs), 1.0..);

    let last_hour =
        |name| format!(r#"replay("{name}", from: "{}")"#, to_iso(END - HOUR.min(rounds as i64 / 10 * PERIOD)));
    let (large, small) = compare(&last_hour("large"), &last_hour("small"))?;
    let time = |what, seconds: Vec<f64>| figure(what, "ms", seconds.iter().map(|run| run * 1e3));
    let ratio = time("the last hour, at ten times the size", large) / time("the last hour", small);
    goal("the last hour, at ten times the size / before", ratio, ..=1.1);
    Ok(())
}
