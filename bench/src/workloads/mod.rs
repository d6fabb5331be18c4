//! The workloads, one a file. Each generates its input from a seed, and fails if dsm and its peer disagree.

mod archive;
mod checkpoints;
mod dtree;
mod filter;
pub mod gateway;
mod json;
mod knowledge;
mod patterns;
mod windows;

use crate::measure::Batches;
use crate::{Result, Setup};
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Field, Schema, Type};

type Workload = fn(&Setup) -> Result<()>;

pub const ALL: &[(&str, Workload)] = &[
    ("filter", filter::run),
    ("windows", windows::run),
    ("json", json::run),
    ("archive", archive::run),
    ("gateway", gateway::run),
    ("patterns", patterns::run),
    ("tag", knowledge::tag),
    ("brick", knowledge::brick),
    ("assert", knowledge::assert),
    ("checkpoints", checkpoints::cost),
    ("wear", checkpoints::wear),
    ("dtree", dtree::rate),
    ("dtree-accuracy", dtree::accuracy),
];

/// The fields of a [`Reading`].
const FIELDS: &[&str] = &["time ts", "string sensorID", "float flowrate"];

struct Reading {
    ts: i64,
    sensor: usize,
    flowrate: f64,
}

/// Readings 10 ms apart, from sensors chosen at random. Half of them, at random, are above 500.
fn readings(count: usize, sensors: usize) -> impl Iterator<Item = Reading> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count as i64).map(move |n| Reading {
        ts: 1_801_641_600_000 + n * 10,
        sensor: random.usize(..sensors),
        flowrate: f64::from(random.u32(1..=10_000)) / 10.0,
    })
}

/// Those readings as BSON, in batches of the runtime's size.
fn batches(count: usize, sensors: usize) -> Result<Batches> {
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
