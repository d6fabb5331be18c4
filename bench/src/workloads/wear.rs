//! The bytes that a day-long sliding mean writes under `--state`, in simulated time.

use super::simulated::{MINUTES_A_DAY, Simulated, network};
use crate::report::{figure, goal};
use crate::{Result, Setup};
use dsm_runtime::OperatorSpec;

/// How many lengths of the window are measured, once it is full. Each file of checkpoints is written anew within them.
const WINDOWS: usize = 8;

/// `--shrink` shortens the window and the run alike, and the bytes are scaled to a day.
pub fn sliding(setup: &Setup) -> Result<()> {
    let window = setup.size(MINUTES_A_DAY);
    let mean = OperatorSpec::new("aggregate", "mean")
        .param("fields", ["mean = avg(flowrate)"])
        .param("by", "sensorID")
        .param("window", format!("sliding({window}min)"))
        .input("air");
    let mut run = Simulated::start(&network([mean]), &setup.scratch.path().join("state"), None)?;

    let mut journal = 0;
    let mut checkpoints = 0;
    for minute in 0..(1 + WINDOWS) * window {
        let written = run.minute()?;
        if minute >= window {
            journal += written.journal;
            checkpoints += written.checkpoint;
        }
    }
    let a_day = |bytes: u64| bytes as f64 * MINUTES_A_DAY as f64 / (WINDOWS * window) as f64 / 1e6;
    figure("to the journal", "MB a day", [a_day(journal)]);
    figure("to checkpoints", "MB a day", [a_day(checkpoints)]);
    goal("MB a day in all", a_day(journal + checkpoints), ..100.0);
    Ok(run.manager.finish()?)
}
