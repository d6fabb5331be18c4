//! JSON lines through a filter, file to file, beside `jq`.

use crate::measure::{self, Usage};
use crate::report::{figure, goal};
use crate::{Result, Setup};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

const NETWORK: &str = r#"
    stream reading { time ts; string sensorID; float flowrate; }
    reading air = in("in.jsonl");
    out("dsm.jsonl", filter(flowrate > 500, air));
"#;

pub(super) fn write_input(folder: &Path, count: usize) -> Result<()> {
    super::write_lines(&folder.join("in.jsonl"), super::readings(count, 1000).map(|reading| reading.json()))
}

/// The number of lines and the sum of their flow rates. The two programs spell times and whole floats differently.
fn digest(path: &Path) -> Result<(usize, f64)> {
    BufReader::new(File::open(path)?).lines().try_fold((0, 0.0), |(count, sum), line| {
        let flowrate: f64 = line?.rsplit(':').next().unwrap_or_default().trim_end_matches('}').parse()?;
        Ok((count + 1, sum + flowrate))
    })
}

pub fn run(setup: &Setup) -> Result<()> {
    let (folder, count) = (setup.scratch.path(), setup.size(2_000_000));
    std::fs::write(folder.join("filter.mdsl"), NETWORK)?;
    let dsm = || {
        File::create(folder.join("dsm.jsonl"))?;
        measure::process(Command::new(&setup.dsm).args(["run", "filter.mdsl"]).current_dir(folder))
    };
    let jq = || {
        measure::process(
            Command::new("jq")
                .args(["-c", "select(.flowrate > 500)", "in.jsonl"])
                .current_dir(folder)
                .stdout(File::create(folder.join("jq.jsonl"))?),
        )
    };

    write_input(folder, count)?;
    let (ours, theirs): (Vec<Usage>, Vec<Usage>) =
        (0..setup.rounds()).map(|_| Ok((dsm()?, jq()?))).collect::<Result<_>>()?;
    if digest(&folder.join("dsm.jsonl"))? != digest(&folder.join("jq.jsonl"))? {
        return Err("dsm and jq passed different lines".into());
    }
    let rate = |what, runs: &[Usage], seconds: fn(&Usage) -> f64| {
        figure(what, "M lines/s", runs.iter().map(|run| count as f64 / seconds(run) / 1e6))
    };
    goal(
        "dsm / jq, by wall time",
        rate("dsm", &ours, |run| run.seconds) / rate("jq", &theirs, |run| run.seconds),
        3.0..,
    );
    goal(
        "dsm / jq, by CPU time",
        rate("dsm, by CPU time", &ours, |run| run.cpu_seconds)
            / rate("jq, by CPU time", &theirs, |run| run.cpu_seconds),
        3.0..,
    );
    let memory = figure("dsm, peak memory", "MiB", ours.iter().map(|run| run.peak_mib));
    goal("peak memory, in MiB", memory, ..20.0);

    write_input(folder, count * 10)?;
    let peaks: Vec<Usage> = (0..setup.rounds().min(3)).map(|_| dsm()).collect::<Result<_>>()?;
    goal(
        "memory at ten times the lines / before",
        figure("dsm, peak memory at ten times the lines", "MiB", peaks.iter().map(|run| run.peak_mib)) / memory,
        ..=1.05,
    );
    Ok(())
}
