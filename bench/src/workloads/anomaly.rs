//! `anomaly` and `forecast`: their rates, and the size of a key's state once it has stopped growing.

use crate::measure::{self, Batches};
use crate::report::{figure, goal};
use crate::{Result, Setup};
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Field, OperatorSpec, Schema, Type};
use std::fs::File;
use std::process::Command;

const SENSORS: usize = 100;
/// The readings of one sensor in three weeks, which fill all that `anomaly` remembers.
const READINGS_TO_FILL: usize = 21 * 288;

/// Each sensor reports every five minutes: a daily swing, and noise.
fn readings(count: usize, sensors: usize) -> impl Iterator<Item = super::Reading> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(move |n| {
        let round = n / sensors;
        let swing = (std::f64::consts::TAU * round as f64 / 288.0).sin();
        let ts = 1_801_641_600_000 + round as i64 * super::FIVE_MINUTES;
        super::Reading { ts, sensor: n % sensors, flowrate: 500.0 + 200.0 * swing + 20.0 * random.f64() }
    })
}

fn batches(count: usize) -> Result<Batches> {
    let schema = Schema::new([Field::new("sensorID", Type::String), Field::new("flowrate", Type::Float)])
        .map_err(|problem| problem.to_string())?;
    let size = dsm_runtime::Tuning::default().batch_bytes;
    let mut batches = Vec::new();
    let mut batch = Batch::default();
    for reading in readings(count, SENSORS) {
        batch.write(&schema, reading.ts).text(&format!("s{}", reading.sensor)).float(reading.flowrate);
        batches.extend((batch.bytes().len() >= size).then(|| std::mem::take(&mut batch)));
    }
    Ok(batches.into_iter().chain([batch]).collect())
}

/// In thousands of tuples a second.
fn rate(setup: &Setup, kind: &str, batches: &Batches, count: usize) -> Result<f64> {
    let mut rates = Vec::new();
    for _ in 0..setup.rounds() {
        let operator = OperatorSpec::new(kind, "it").param("value", "flowrate").param("by", "sensorID");
        let (seconds, passed) = measure::in_memory(super::FIELDS, batches, operator)?;
        if passed != count {
            return Err(format!("{passed} of {count} tuples came through").into());
        }
        rates.push(count as f64 / seconds / 1e3);
    }
    Ok(figure(kind, "k tuples/s", rates))
}

/// The KiB of peak memory that each key adds, between a run with one key and a run with many over the same file.
fn memory_for_a_key(setup: &Setup, kind: &str, sensors: usize) -> Result<f64> {
    let folder = setup.scratch.path();
    let peak = |key: &str| -> Result<f64> {
        let network = format!(
            r#"stream reading {{ time ts; string sensorID; float flowrate; }} reading s = in("in.jsonl");
               out("-", s |> {kind}(flowrate{key}) |> filter(flowrate < 0));"#
        );
        std::fs::write(folder.join("n.mdsl"), network)?;
        let mut command = Command::new(&setup.dsm);
        command.args(["run", "n.mdsl"]).current_dir(folder).stdout(File::create(folder.join("out"))?);
        Ok(measure::process(&mut command)?.peak_mib * 1024.0)
    };
    Ok((peak(", by: sensorID")? - peak("")?) / sensors as f64)
}

pub fn run(setup: &Setup) -> Result<()> {
    let sensors = setup.size(400);
    let lines = readings(sensors * READINGS_TO_FILL, sensors).map(|reading| reading.json());
    super::write_lines(&setup.scratch.path().join("in.jsonl"), lines)?;
    goal("anomaly, KiB for a key", memory_for_a_key(setup, "anomaly", sensors)?, ..=64.0);
    figure("forecast, memory for a key", "KiB", [memory_for_a_key(setup, "forecast", sensors)?]);

    let count = setup.size(1_000_000);
    let batches = batches(count)?;
    goal("anomaly, k tuples/s", rate(setup, "anomaly", &batches, count)?, 200.0..);
    rate(setup, "forecast", &batches, count)?;
    Ok(())
}
