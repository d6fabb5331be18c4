//! The workloads, one a file. Each generates its input from a seed, and fails if dsm and its peer disagree.

mod anomaly;
mod archive;
mod checkpoints;
pub mod dtree;
pub mod filter;
pub mod gateway;
mod influx;
mod json;
mod keys;
mod knowledge;
mod light;
mod modbus;
mod order;
mod outputs;
mod past;
pub mod patterns;
mod queries;
mod rules;
mod simulated;
pub mod soak;
mod sqlite;
mod stuck;
pub mod wear;
mod windows;

use crate::measure::Batches;
use crate::{Result, Setup};
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Field, Schema, Type};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

pub type Workload = fn(&Setup) -> Result<()>;

pub const ALL: &[(&str, Workload)] = &[
    ("filter", filter::run),
    ("windows", windows::run),
    ("json", json::run),
    ("ordered", order::ordered),
    ("unordered", order::unordered),
    ("many-keys", keys::run),
    ("archive", archive::run),
    ("sqlite", sqlite::run),
    ("parquet", crate::compare::parquet::run),
    ("nexmark", crate::compare::nexmark::run),
    ("gateway", gateway::run),
    ("light", light::run),
    ("stuck-branch", stuck::run),
    ("mqtt-outputs", outputs::run),
    ("influx", influx::run),
    ("modbus", modbus::run),
    ("patterns", patterns::run),
    ("slow-rise", patterns::slow_rise),
    ("conjunction", rules::conjunction),
    ("actions", rules::actions),
    ("tag", knowledge::tag),
    ("brick", knowledge::brick),
    ("assert", knowledge::assert),
    ("query-rate", queries::rate),
    ("query-engines", queries::engines),
    ("query-scale", queries::scale),
    ("checkpoints", checkpoints::cost),
    ("wear", checkpoints::wear),
    ("past", past::run),
    ("dtree", dtree::rate),
    ("dtree-accuracy", dtree::accuracy),
    ("anomaly", anomaly::run),
];

/// The fields of a [`Reading`].
pub const FIELDS: &[&str] = &["time ts", "string sensorID", "float flowrate"];

pub const FIVE_MINUTES: i64 = 300_000;

pub struct Reading {
    pub ts: i64,
    pub sensor: usize,
    pub flowrate: f64,
}

impl Reading {
    pub fn json(&self) -> String {
        format!(r#"{{"ts":{},"sensorID":"s{}","flowrate":{:.1}}}"#, self.ts, self.sensor, self.flowrate)
    }
}

pub fn write_lines(path: &Path, lines: impl IntoIterator<Item = String>) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    lines.into_iter().try_for_each(|line| writeln!(file, "{line}"))?;
    // Otherwise the first run would pay for writing the input to disk.
    Ok(file.into_inner()?.sync_all()?)
}

/// Writes [`readings`] as `in.csv`.
pub fn write_csv(folder: &Path, count: usize, sensors: usize) -> Result<()> {
    let rows = readings(count, sensors).map(|row| format!("{},s{},{:.1}", row.ts, row.sensor, row.flowrate));
    write_lines(&folder.join("in.csv"), ["ts,sensorID,flowrate".into()].into_iter().chain(rows))
}

/// Readings 10 ms apart, from sensors chosen at random. Half of them, at random, are above 500.
pub fn readings(count: usize, sensors: usize) -> impl Iterator<Item = Reading> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count as i64).map(move |n| Reading {
        ts: 1_801_641_600_000 + n * 10,
        sensor: random.usize(..sensors),
        flowrate: f64::from(random.u32(1..=10_000)) / 10.0,
    })
}

/// Those readings as BSON, in batches of the runtime's size.
pub fn batches(count: usize, sensors: usize) -> Result<Batches> {
    let schema = Schema::new([Field::new("sensorID", Type::String), Field::new("flowrate", Type::Float)])
        .map_err(|problem| problem.to_string())?;
    let (mut readings, size) = (readings(count, sensors), dsm_runtime::Tuning::default().batch_bytes);
    let next_batch = || {
        let mut batch = Batch::default();
        while let Some(reading) = (batch.bytes().len() < size).then(|| readings.next()).flatten() {
            batch.write(&schema, reading.ts).text(&format!("s{}", reading.sensor)).float(reading.flowrate);
        }
        (!batch.is_empty()).then_some(batch)
    };
    Ok(std::iter::from_fn(next_batch).collect())
}
