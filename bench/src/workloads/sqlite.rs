//! Readings from a CSV file into a table of SQLite, without and with `--state`.

use crate::measure::{self, Usage};
use crate::report::{figure, goal};
use crate::{Result, Setup};
use std::process::Command;

const WRITE: &str = r#"
    stream reading { time ts; string sensorID; float flowrate; }
    reading air = in("../in.csv");
    out("sqlite://home.db", table: "air", air);
"#;

const CHECK: &str = r#"
    stream total { int tenths; }
    total all = in("sqlite://home.db", query: "SELECT sum(CAST(round(flowrate * 10) AS INTEGER)) AS tenths FROM air");
    out("-", payload: tenths, all);
"#;

/// Fills a new database, and checks the sum of its readings.
fn load(setup: &Setup, options: &[&str], tenths: f64) -> Result<Usage> {
    let folder = tempfile::tempdir_in(setup.scratch.path())?;
    std::fs::write(folder.path().join("write.mdsl"), WRITE)?;
    std::fs::write(folder.path().join("check.mdsl"), CHECK)?;
    let usage =
        measure::process(Command::new(&setup.dsm).args(["run", "write.mdsl"]).args(options).current_dir(&folder))?;
    let found = Command::new(&setup.dsm).args(["run", "check.mdsl"]).current_dir(&folder).output()?.stdout;
    if String::from_utf8(found)?.trim().parse() != Ok(tenths) {
        return Err("the table does not have each reading once".into());
    }
    Ok(usage)
}

pub fn run(setup: &Setup) -> Result<()> {
    let count = setup.size(1_000_000);
    super::write_csv(setup.scratch.path(), count, 1000)?;
    let tenths = super::readings(count, 1000).map(|reading| (reading.flowrate * 10.0).round()).sum();
    for (name, options) in [("without --state", &[][..]), ("with --state", &["--state", "state"])] {
        let runs: Vec<Usage> = (0..setup.rounds()).map(|_| load(setup, options, tenths)).collect::<Result<_>>()?;
        let rate = figure(name, "k rows/s", runs.iter().map(|run| count as f64 / run.seconds / 1e3));
        figure("  by CPU time", "k rows/s", runs.iter().map(|run| count as f64 / run.cpu_seconds / 1e3));
        figure("  peak memory", "MiB", runs.iter().map(|run| run.peak_mib));
        goal("thousands of rows a second", rate, 50.0..);
    }
    Ok(())
}
