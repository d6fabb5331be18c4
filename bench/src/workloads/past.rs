//! What it costs to keep two days of a house's past, and to ask about it.

use super::simulated::{MINUTES_A_DAY, Simulated, network};
use crate::report::{figure, goal};
use crate::{Result, Setup};
use dsm_past::{Answer, Request};
use dsm_runtime::state::Retention;
use dsm_runtime::{Network, OperatorSpec};
use std::path::Path;
use std::time::{Duration, Instant};

/// Ten `hold`s, a `silent` and a mean, each by sensor and with a file of its own. The first `hold` has this limit.
fn rules(folder: &Path, first_limit: f64) -> Network {
    let hold = |n: usize| {
        let limit = if n == 0 { first_limit } else { 19.0 + n as f64 / 10.0 };
        OperatorSpec::new("hold", &format!("high{n}"))
            .param("where", format!("flowrate > {limit}"))
            .param("for", "1min")
    };
    let quiet = OperatorSpec::new("silent", "quiet").param("for", "1min");
    let mean =
        OperatorSpec::new("aggregate", "mean").param("fields", ["mean = avg(flowrate)"]).param("window", "batch(1h)");
    let with_file = |rule: OperatorSpec| {
        let file = folder.join(format!("{}.csv", rule.name)).display().to_string();
        let sink =
            OperatorSpec::new("out", &format!("{}_file", rule.name)).param("location", file).input(rule.name.as_str());
        [rule.param("by", "sensorID").input("air"), sink]
    };
    network((0..10).map(hold).chain([quiet, mean]).flat_map(with_file))
}

fn seconds(setup: &Setup, what: &str, says: &str, ask: impl Fn() -> dsm_runtime::Result<Answer>) -> Result<()> {
    let mut times = Vec::new();
    for _ in 0..setup.rounds() {
        let start = Instant::now();
        let answer = ask()?.to_string();
        times.push(start.elapsed().as_secs_f64());
        if !answer.contains(says) {
            return Err(format!("{what} gave: {answer}").into());
        }
    }
    goal(&format!("seconds for {what}"), figure(what, "s", times), ..2.0);
    Ok(())
}

pub fn run(setup: &Setup) -> Result<()> {
    let minutes = setup.size(2 * MINUTES_A_DAY);
    let folder = setup.scratch.path();
    let house = |name: &str, past| -> Result<(Simulated, f64)> {
        let mut run = Simulated::start(&rules(folder, 19.0), &folder.join(name), past)?;
        let minute = |_| run.minute().map(|written| written.journal + written.checkpoint);
        let bytes: u64 = (0..minutes).map(minute).sum::<Result<_>>()?;
        Ok((run, bytes as f64 * MINUTES_A_DAY as f64 / minutes as f64 / 1e6))
    };
    let (run, without) = house("present", None)?;
    run.manager.finish()?;
    let (run, with) = house("past", Some(Retention { time: Duration::from_secs(48 * 3600), bytes: 256 << 20 }))?;
    figure("written with no past", "MB a day", [without]);
    figure("written with the past", "MB a day", [with]);
    goal("bytes written, to those with no past", with / without, ..1.1);

    let state = folder.join("past");
    let sizes = state.join("past").read_dir().into_iter().flatten().flatten().filter_map(|file| file.metadata().ok());
    figure("the past", "MB", [sizes.map(|file| file.len()).sum::<u64>() as f64 / 1e6]);
    let request = Request { operator: "high0".into(), key: vec!["s7".into()], ..Request::default() };
    seconds(setup, "why", "high0", || dsm_past::why(&state, &run.catalogue, &request))?;
    let never = Request { operator: "quiet".into(), ..request };
    seconds(setup, "why over all that is kept", "did not fire", || dsm_past::why(&state, &run.catalogue, &never))?;
    let edited = rules(folder, 18.0);
    seconds(setup, "try", "high0.csv", || dsm_past::try_edit(&state, &run.catalogue, &edited, None, 20))?;
    Ok(run.manager.finish()?)
}
