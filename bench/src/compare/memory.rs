//! Four jobs on readings in memory, beside Esper, Siddhi and Flink.

use super::Peer;
use super::contest::{Contest, DSM, Digest, Pass, Round, dsm_startup, sensor};
use super::results::Target;
use crate::workloads::{self, FIELDS, FIVE_MINUTES, filter, patterns, readings};
use crate::{Result, Setup, measure};
use dsm_runtime::OperatorSpec;
use dsm_runtime::tuple::{Tuple, elements};
use std::collections::{BTreeMap, VecDeque};

pub const SENSORS: usize = 1000;
pub const FILTER: &str = "filter(flowrate > 500)";
pub const MEAN: &str = "aggregate(mean = avg(flowrate), by: sensorID, window: batch(5min))";

struct Job {
    name: &'static str,
    title: &'static str,
    events: usize,
    operator: OperatorSpec,
    /// The operator in mDSL, for the start-up time.
    call: &'static str,
    /// The field of the output that is summed.
    value: &'static str,
    expected: fn(usize) -> Digest,
    /// The least rate, to that of the best other engine.
    goal: f64,
}

pub fn expected_highs(count: usize) -> Digest {
    readings(count, SENSORS).filter(|row| row.flowrate > 500.0).map(|row| (row.sensor, row.flowrate)).collect()
}

pub fn expected_means(count: usize) -> Digest {
    let mut windows: BTreeMap<(i64, usize), (f64, f64)> = BTreeMap::new();
    for reading in readings(count, SENSORS) {
        let (sum, count) = windows.entry((reading.ts / FIVE_MINUTES, reading.sensor)).or_default();
        (*sum, *count) = (*sum + reading.flowrate, *count + 1.0);
    }
    windows.into_iter().map(|((_, sensor), (sum, count))| (sensor, sum / count)).collect()
}

fn expected_sliding_means(count: usize) -> Digest {
    let mut windows = vec![VecDeque::new(); SENSORS];
    let mean = |reading: workloads::Reading| {
        let window = &mut windows[reading.sensor];
        window.retain(|(ts, _)| reading.ts - ts < FIVE_MINUTES);
        window.push_back((reading.ts, reading.flowrate));
        (reading.sensor, window.iter().map(|(_, flowrate)| flowrate).sum::<f64>() / window.len() as f64)
    };
    readings(count, SENSORS).map(mean).collect()
}

fn row(tuple: Tuple<'_>, value: &str) -> Result<(usize, f64)> {
    let field = |wanted: &str| {
        let cell = elements(tuple.bytes()).find_map(|(name, cell)| (name == wanted.as_bytes()).then_some(cell));
        cell.ok_or_else(|| format!("the output lacks {wanted}"))
    };
    Ok((sensor(str::from_utf8(field("sensorID")?.bytes())?)?, field(value)?.float().ok_or("a result is null")?))
}

fn run(setup: &Setup, job: &Job) -> Result<()> {
    let count = setup.size(job.events);
    let (batches, mut contest) = (workloads::batches(count, SENSORS)?, Contest::new(setup, count));
    contest.add(DSM, Some(dsm_startup(setup, FIELDS, job.call)?), move |pass| {
        if pass == Pass::Check {
            let output = measure::output(FIELDS, &batches, job.operator.clone())?;
            let digest = output.iter().map(|tuple| row(tuple, job.value)).collect::<Result<_>>()?;
            return Ok(Round { digest, ..Round::default() });
        }
        let (seconds, count) = measure::in_memory(FIELDS, &batches, job.operator.clone())?;
        Ok(Round { seconds, digest: Digest::of_count(count), ..Round::default() })
    });
    let peers: Vec<Peer> =
        [Peer::Esper, Peer::Siddhi, Peer::Flink].into_iter().filter(|&peer| contest.invites(peer)).collect();
    if !peers.is_empty() {
        workloads::write_csv(setup.scratch.path(), count, SENSORS)?;
    }
    peers.into_iter().try_for_each(|peer| contest.add_worker(peer, job.name, "in.csv"))?;
    contest.run(Some((job.expected)(count)))?;
    let rate = contest.rate().aiming(Target::TimesAtLeast(job.goal));
    contest.record(job.name, job.title, vec![rate])
}

fn means(window: &str) -> OperatorSpec {
    let aggregate = OperatorSpec::new("aggregate", "means").param("fields", ["mean = avg(flowrate)"]);
    aggregate.param("by", "sensorID").param("window", window)
}

pub fn threshold(setup: &Setup) -> Result<()> {
    let job = Job {
        name: "threshold",
        title: "Threshold filter",
        events: 5_000_000,
        operator: filter::filter(),
        call: FILTER,
        value: "flowrate",
        expected: expected_highs,
        goal: 3.0,
    };
    run(setup, &job)
}

pub fn mean(setup: &Setup) -> Result<()> {
    let job = Job {
        name: "mean",
        title: "Keyed 5-minute mean",
        events: 3_000_000,
        operator: means("batch(5min)"),
        call: MEAN,
        value: "mean",
        expected: expected_means,
        goal: 4.0,
    };
    run(setup, &job)
}

pub fn sliding(setup: &Setup) -> Result<()> {
    let job = Job {
        name: "sliding",
        title: "Keyed sliding mean",
        events: 2_000_000,
        operator: means("sliding(5min)"),
        call: "aggregate(mean = avg(flowrate), by: sensorID, window: sliding(5min))",
        value: "mean",
        expected: expected_sliding_means,
        goal: 3.0,
    };
    run(setup, &job)
}

/// The second step is the key's very next reading, since that is the sequence on which all four products agree.
pub fn sequence(setup: &Setup) -> Result<()> {
    let job = Job {
        name: "sequence",
        title: "Keyed two-step sequence",
        events: 1_000_000,
        operator: patterns::sequence(FIVE_MINUTES)
            .param("mode", "strict")
            .param("fields", ["fall = a.flowrate - b.flowrate"]),
        call: "seq({ a: flowrate > 500; b: flowrate <= 500; }, fall = a.flowrate - b.flowrate, mode: strict, \
               by: sensorID, within: 5min)",
        value: "fall",
        expected: |count| patterns::matches(count, SENSORS, FIVE_MINUTES).collect(),
        goal: 4.0,
    };
    run(setup, &job)
}
