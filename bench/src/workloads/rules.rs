//! The two-alarm conjunction beside the plain filter, and the memory of actions as they complete.

use crate::measure::{self, Batches};
use crate::report::{figure, goal};
use crate::{Result, Setup};
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Field, OperatorSpec, Schema, Type};
use std::collections::VecDeque;
use std::io::Write;
use std::process::Command;

const AREAS: usize = 1000;
const WITHIN: i64 = 120_000;
const FIELDS: &[&str] = &["time ts", "int area", "float flowrate"];
const FIRE: &str = "DETECT fire{ area{var A} }
    ON and{ event t: heat{ area{var A} }, event s: smoke{ area{var A} } } where { {t,s} within 2 min } END";

/// An area has one alarm in two minutes on average, so there is a match for every other tuple, as the filter has. Those that
/// pass the filter are heat, and the others smoke.
fn alarms(count: usize) -> impl Iterator<Item = super::Reading> {
    let apart = |(n, reading)| super::Reading { ts: n * WITHIN / AREAS as i64, ..reading };
    (0..).zip(super::readings(count, AREAS)).map(apart)
}

fn batches(mut alarms: impl Iterator<Item = super::Reading>) -> Result<Batches> {
    let schema = Schema::new([Field::new("area", Type::Int), Field::new("flowrate", Type::Float)])
        .map_err(|problem| problem.to_string())?;
    let size = dsm_runtime::Tuning::default().batch_bytes;
    let next_batch = || {
        let mut batch = Batch::default();
        while let Some(alarm) = (batch.bytes().len() < size).then(|| alarms.next()).flatten() {
            batch.write(&schema, alarm.ts).push(&dsm_runtime::Value::Int(alarm.sensor as i64)).float(alarm.flowrate);
        }
        (!batch.is_empty()).then_some(batch)
    };
    Ok(std::iter::from_fn(next_batch).collect())
}

fn expected_matches(count: usize) -> usize {
    let mut recent = vec![[VecDeque::new(), VecDeque::new()]; AREAS];
    let matches = |alarm: super::Reading| {
        let (area, own) = (&mut recent[alarm.sensor], usize::from(alarm.flowrate > 500.0));
        area[own].push_back(alarm.ts);
        area[1 - own].retain(|ts| alarm.ts - ts <= WITHIN);
        area[1 - own].len()
    };
    alarms(count).map(matches).sum()
}

pub fn conjunction(setup: &Setup) -> Result<()> {
    let count = setup.size(5_000_000);
    let of_kind = |is_heat: bool| batches(alarms(count).filter(|alarm| (alarm.flowrate > 500.0) == is_heat));
    let (all, heat, smoke, expected) =
        (batches(alarms(count))?, of_kind(true)?, of_kind(false)?, expected_matches(count));
    let (mut ours, mut filter) = (Vec::new(), Vec::new());
    for _ in 0..setup.rounds() {
        let rules = OperatorSpec::new("rules", "rules").param("text", FIRE);
        let (seconds, matches) = measure::merged(FIELDS, &[("heat", &heat), ("smoke", &smoke)], rules)?;
        if matches != expected {
            return Err(format!("dsm found {matches} matches, and a loop {expected}").into());
        }
        ours.push(seconds * 1e9 / count as f64);
        filter.push(measure::in_memory(FIELDS, &all, super::filter::filter())?.0 * 1e9 / count as f64);
    }
    let ratio = figure("filter", "ns a tuple", filter) / figure("conjunction, 1,000 areas", "ns a tuple", ours);
    goal("conjunction's rate / filter's", ratio, 0.1..);
    Ok(())
}

/// Every valve is new, and one in ten needs the retry. The whole has a deadline far beyond the input, which must not be kept.
const CLOSING: &str = r#"stream row { time ts; int valve; bool closed; } row rows = in("in.jsonl");
    shut, leak = split(closed, rows);
    rules {
      ACTION close{ valve{long} } succeeds on and{ event i: action$initiated{ valve{var V} }, event e: shut{ valve{var V} } }
        where { e during extend(i, 10 sec) } END
      FOR secure{ valve{var V} } DO
        action a: close{ valve{var V} }, IF event: a$failed{} THEN action b: close{ valve{var V} } END
        succeeds on or{ event e: a$succeeded{}, event e: b$succeeded{} } where { e during extend(init(action), 30 days) }
      END
      ON event: leak{ valve{var V} } DO action: secure{ valve{var V} } END
    }
    secure$succeeded |> aggregate(n = count(), window: batch(1w)) |> select(n) |> out("out.jsonl");"#;

fn complete(setup: &Setup, count: i64) -> Result<measure::Usage> {
    let path = |name: &str| setup.scratch.path().join(name);
    let mut file = std::io::BufWriter::new(std::fs::File::create(path("in.jsonl"))?);
    // A valve leaks every 100 ms, and closes after 5 s, or after 15 s.
    for n in 0..count + 150 {
        let (prompt, slow) =
            (Some(n - 50).filter(|valve| valve % 10 != 0), Some(n - 150).filter(|valve| valve % 10 == 0));
        for (valve, closed) in [(Some(n), false), (prompt, true), (slow, true)] {
            if let Some(valve) = valve.filter(|valve| (0..count).contains(valve)) {
                writeln!(file, r#"{{"ts":{},"valve":{valve},"closed":{closed}}}"#, 1_801_641_600_000 + n * 100)?;
            }
        }
    }
    file.flush()?;
    std::fs::write(path("closing.mdsl"), CLOSING)?;
    let usage = measure::process(Command::new(&setup.dsm).arg("run").arg(path("closing.mdsl")))?;
    if !std::fs::read_to_string(path("out.jsonl"))?.contains(&format!("\"n\":{count}}}")) {
        return Err("not every action succeeded".into());
    }
    Ok(usage)
}

pub fn actions(setup: &Setup) -> Result<()> {
    let count = setup.size(1_000_000) as i64;
    let (few, many) = (complete(setup, count / 5)?, complete(setup, count)?);
    figure("complex actions", "thousand/s", [count as f64 / many.seconds / 1e3]);
    let few = figure("peak memory, 200,000 completed", "MiB", [few.peak_mib]);
    goal("1,000,000 / 200,000", figure("peak memory, 1,000,000 completed", "MiB", [many.peak_mib]) / few, ..=1.1);
    Ok(())
}
