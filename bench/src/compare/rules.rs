//! A hundred rules on one stream, beside one. All read one CSV file, and write to one file of JSON lines.

use super::contest::{Contest, Digest, Round};
use super::results::Target;
use crate::workloads::{self, FIELDS, readings};
use crate::{Result, Setup, measure};
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::process::Command;

const RULES: usize = 100;
const SENSORS: usize = 100;
/// How long a rule's condition must hold, in milliseconds.
const WAIT: i64 = 5000;

/// The thresholds lie close together, so that each rule costs about the same.
fn threshold(rule: usize) -> f64 {
    475.0 + rule as f64 / 2.0
}

/// How often these holds fire.
fn firings(count: usize, rules: Range<usize>) -> usize {
    let of_rule = |rule| {
        let (mut since, mut fired, mut clock) = (vec![None; SENSORS], 0, 0);
        for reading in readings(count, SENSORS) {
            clock = reading.ts;
            if reading.flowrate > threshold(rule) {
                since[reading.sensor].get_or_insert(clock);
            } else if let Some(since) = since[reading.sensor].take() {
                fired += usize::from(clock - since >= WAIT);
            }
        }
        fired + since.into_iter().flatten().filter(|since| clock - since >= WAIT).count()
    };
    rules.map(of_rule).sum()
}

/// How many readings these filters pass.
fn picked(count: usize, rules: Range<usize>) -> usize {
    readings(count, SENSORS).filter(|row| rules.contains(&row.sensor) && row.flowrate > threshold(row.sensor)).count()
}

struct Job {
    name: &'static str,
    title: &'static str,
    rule: fn(usize) -> String,
    expected: fn(usize, Range<usize>) -> usize,
    /// The most CPU time for all rules, to that for one.
    goal: f64,
}

fn run(setup: &Setup, job: &Job) -> Result<()> {
    let (count, folder) = (setup.size(2_000_000), setup.scratch.path());
    workloads::write_csv(folder, count, SENSORS)?;
    let mut contest = Contest::new(setup, count);
    for (name, rules) in [("100 rules", 0..RULES), ("one rule", RULES / 2..RULES / 2 + 1)] {
        let calls = rules.clone().map(job.rule).collect::<Vec<_>>().join(",\n");
        let results = if rules.len() > 1 { format!("join({calls})") } else { calls };
        let (file, fields) = (folder.join(format!("{name}.mdsl")), FIELDS.join("; "));
        std::fs::write(&file, format!(r#"stream r {{ {fields}; }} r s = in("in.csv"); out("out.jsonl", {results});"#))?;
        let expected = (job.expected)(count, rules);
        contest.add(name, None, move |_| {
            let usage = measure::process(Command::new(&setup.dsm).arg("run").arg(&file).current_dir(folder))?;
            let rows = BufReader::new(std::fs::File::open(folder.join("out.jsonl"))?).lines().count();
            std::fs::remove_file(folder.join("out.jsonl"))?;
            if rows != expected {
                return Err(format!("the rules gave {rows} rows, and a plain loop {expected}").into());
            }
            Ok(Round::of_process(usage, Digest::of_count(rows)))
        });
    }
    contest.run(None)?;
    let cpu = contest.measure("CPU", "ns an event", |round| round.cpu_seconds * 1e9 / count as f64);
    let memory = contest.measure("peak memory", "MiB", |round| round.peak_mib);
    contest.record(job.name, job.title, vec![cpu.aiming(Target::TimesAtMost(job.goal)), memory])
}

/// Each is keyed by sensor, and has a threshold of its own.
pub fn holds(setup: &Setup) -> Result<()> {
    let rule = |rule| format!("hold(flowrate > {}, for: {WAIT}ms, by: sensorID, s)", threshold(rule));
    run(setup, &Job { name: "holds", title: "100 holds on one file", rule, expected: firings, goal: 6.0 })
}

/// Each picks the high readings of one sensor.
pub fn filters(setup: &Setup) -> Result<()> {
    let rule = |rule| format!(r#"filter(sensorID == "s{rule}" and flowrate > {}, s)"#, threshold(rule));
    run(setup, &Job { name: "filters", title: "100 filters on one file", rule, expected: picked, goal: 2.5 })
}
