//! Two jobs from file to file, beside DuckDB on one thread.

use super::Peer;
use super::contest::{Contest, DSM, Digest, Pass, Round, dsm_startup, sensor};
use super::memory::{self, SENSORS};
use super::peers::Worker;
use super::results::Target;
use crate::workloads::{self, FIELDS, readings};
use crate::{Result, Setup, measure};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

struct Job {
    name: &'static str,
    title: &'static str,
    call: &'static str,
    /// That of the input and of the output.
    extension: &'static str,
    /// Reads a line of the output.
    row: fn(&str) -> Result<(usize, f64)>,
    /// The least rate by CPU time, to DuckDB's.
    goal: f64,
}

pub fn json_row(line: &str) -> Result<(usize, f64)> {
    #[derive(serde::Deserialize)]
    struct Row<'a> {
        #[serde(rename = "ts")]
        _ts: serde::de::IgnoredAny,
        #[serde(rename = "sensorID")]
        name: &'a str,
        flowrate: f64,
    }
    let row: Row<'_> = serde_json::from_str(line)?;
    Ok((sensor(row.name)?, row.flowrate))
}

/// The last two columns are the sensor and its mean.
fn csv_row(line: &str) -> Result<(usize, f64)> {
    let mut columns = line.rsplit(',');
    let mean = columns.next().unwrap_or_default().parse()?;
    Ok((sensor(columns.next().unwrap_or_default())?, mean))
}

impl Job {
    /// Sums up an output and deletes it, so that no round pays for truncating it or for writing it back.
    fn consume(&self, path: &Path, pass: Pass) -> Result<Digest> {
        let lines = BufReader::new(std::fs::File::open(path)?).lines().skip(usize::from(self.extension == "csv"));
        let digest = match pass {
            Pass::Check => lines.map(|line| (self.row)(&line?)).collect::<Result<_>>()?,
            Pass::Time => Digest::of_count(lines.count()),
        };
        std::fs::remove_file(path)?;
        Ok(digest)
    }

    fn run(&self, setup: &Setup, count: usize, expected: Digest) -> Result<()> {
        let (folder, fields, call) = (setup.scratch.path(), FIELDS.join("; "), self.call);
        let [input, output] = ["in", "out"].map(|stem| format!("{stem}.{}", self.extension));
        let network = format!(r#"stream r {{ {fields}; }} r s = in("{input}"); s |> {call} |> out("{output}");"#);
        std::fs::write(folder.join("job.mdsl"), network)?;

        let written = &folder.join(&output);
        let mut contest = Contest::new(setup, count);
        contest.add(DSM, Some(dsm_startup(setup, FIELDS, call)?), |pass| {
            let usage = measure::process(Command::new(&setup.dsm).args(["run", "job.mdsl"]).current_dir(folder))?;
            Ok(Round::of_process(usage, self.consume(written, pass)?))
        });
        if contest.invites(Peer::Duckdb) {
            let (mut worker, startup) = Worker::start(Peer::Duckdb, folder, &[self.name, &input, &output])?;
            contest.add_peer(Peer::Duckdb, startup, move |pass| {
                let round = worker.round(pass)?;
                Ok(Round { digest: self.consume(written, pass)?, ..round })
            })?;
        }
        contest.run(Some(expected))?;
        let by_cpu =
            contest.measure("rate by CPU time", "M events/CPU s", |round| count as f64 / round.cpu_seconds / 1e6);
        let measures =
            vec![contest.rate().aiming(Target::TimesAtLeast(1.5)), by_cpu.aiming(Target::TimesAtLeast(self.goal))];
        contest.record(self.name, self.title, measures)
    }
}

pub fn json_filter(setup: &Setup) -> Result<()> {
    let count = setup.size(3_000_000);
    workloads::write_lines(&setup.scratch.path().join("in.jsonl"), readings(count, SENSORS).map(|row| row.json()))?;
    Job {
        name: "json-filter",
        title: "JSON file, filter",
        call: memory::FILTER,
        extension: "jsonl",
        row: json_row,
        goal: 1.0,
    }
    .run(setup, count, memory::expected_highs(count))
}

pub fn csv_mean(setup: &Setup) -> Result<()> {
    let count = setup.size(5_000_000);
    workloads::write_csv(setup.scratch.path(), count, SENSORS)?;
    Job {
        name: "csv-mean",
        title: "CSV file, 5-minute mean",
        call: memory::MEAN,
        extension: "csv",
        row: csv_row,
        goal: 2.0,
    }
    .run(setup, count, memory::expected_means(count))
}
