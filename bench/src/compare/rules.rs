//! A hundred rules on one stream, beside one. Each is a keyed `hold` with a threshold of its own.

use super::contest::{Contest, Round};
use super::results::{Figure, Measure, Target};
use crate::workloads::{self, FIELDS, readings};
use crate::{Result, Setup, measure};
use dsm_runtime::OperatorSpec;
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

/// How often these rules fire.
fn expected(count: usize, rules: Range<usize>) -> usize {
    let firings = |rule| {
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
    rules.map(firings).sum()
}

fn check(fired: usize, expected: usize) -> Result<()> {
    if fired == expected { Ok(()) } else { Err(format!("rules fired {fired} times, and in a loop {expected}").into()) }
}

/// The peak memory of a process that runs all the rules from file to file, in a few rounds.
fn peaks(setup: &Setup, count: usize, expected: usize) -> Result<Vec<f64>> {
    let (folder, fields) = (setup.scratch.path(), FIELDS.join("; "));
    let rule = |rule| format!("hold(flowrate > {}, for: {WAIT}ms, by: sensorID, s)", threshold(rule));
    let rules = (0..RULES).map(rule).collect::<Vec<_>>().join(",\n");
    let network = format!(r#"stream r {{ {fields}; }} r s = in("in.csv"); out("out.jsonl", join({rules}));"#);
    std::fs::write(folder.join("rules.mdsl"), network)?;
    workloads::write_csv(folder, count, SENSORS)?;
    let peak = |_| {
        let usage = measure::process(Command::new(&setup.dsm).args(["run", "rules.mdsl"]).current_dir(folder))?;
        check(BufReader::new(std::fs::File::open(folder.join("out.jsonl"))?).lines().count(), expected)?;
        Ok(usage.peak_mib)
    };
    (0..setup.rounds().min(3)).map(peak).collect()
}

pub fn run(setup: &Setup) -> Result<()> {
    let count = setup.size(300_000);
    let sides = [("100 rules", 0..RULES), ("one rule", RULES / 2..RULES / 2 + 1)]
        .map(|(name, rules)| (name, expected(count, rules.clone()), rules));
    // This comes first, while this process is small: its peak counts towards its child's.
    let peaks = Figure::new("100 rules", peaks(setup, count, sides[0].1)?);

    let batches = &workloads::batches(count, SENSORS)?;
    let mut contest = Contest::new(setup, count);
    for (name, expected, rules) in sides {
        let rule = |rule| {
            OperatorSpec::new("hold", &format!("rule{rule}"))
                .param("where", format!("flowrate > {}", threshold(rule)))
                .param("for", format!("{WAIT}ms"))
                .param("by", "sensorID")
        };
        contest.add(name, None, move |_| {
            let (seconds, fired) = measure::side_by_side(FIELDS, batches, rules.clone().map(rule).collect())?;
            check(fired, expected).map(|()| Round { seconds, ..Round::default() })
        });
    }
    contest.run(None)?;
    let cost = contest.measure("cost", "ns an event", |round| round.seconds * 1e9 / count as f64);
    let memory = Measure::new("peak memory", "MiB", vec![peaks]);
    let measures = vec![cost.aiming(Target::TimesAtMost(RULES as f64)), memory.aiming(Target::AtMost(16.0))];
    contest.record("rules", "100 rules on one stream", measures)
}
