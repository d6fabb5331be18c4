//! What `--state` costs: in throughput, and in bytes written to an SD card.

use crate::report::{figure, goal};
use crate::{Result, Setup, measure};
use dsm_runtime::state::DiskStore;
use dsm_runtime::testing::{FaultyDisk, Live};
use dsm_runtime::{Network, OperatorSpec, Options};
use serde_json::json;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

const NETWORK: &str = r#"
    stream reading { time ts; string sensorID; float flowrate; }
    reading air = in("in.jsonl");
    trend = map(rise = flowrate - prev.flowrate, by: sensorID, air);
    out("means.csv", aggregate(mean = avg(flowrate), steepest = max(rise), by: sensorID, window: batch(10min), trend));
"#;

/// A file-to-file run with a checkpoint ten times a second, beside the same without any.
pub fn cost(setup: &Setup) -> Result<()> {
    let (folder, count) = (setup.scratch.path(), setup.size(5_000_000));
    std::fs::write(folder.join("means.mdsl"), NETWORK)?;
    super::json::write_input(folder, count)?;
    let run = |options: &[&str]| -> Result<_> {
        let usage =
            measure::process(Command::new(&setup.dsm).args(["run", "means.mdsl"]).args(options).current_dir(folder))?;
        Ok((count as f64 / usage.seconds / 1e6, std::fs::read(folder.join("means.csv"))?))
    };
    let (mut without, mut with) = (Vec::new(), Vec::new());
    for round in 0..setup.rounds() {
        let (plain, kept) = (run(&[])?, run(&["--state", &format!("state-{round}"), "--checkpoint-every", "100ms"])?);
        if plain.1 != kept.1 {
            return Err("the outputs differ".into());
        }
        without.push(plain.0);
        with.push(kept.0);
    }
    let without = figure("without state", "M lines/s", without);
    goal("with / without", figure("a checkpoint every 100 ms", "M lines/s", with) / without, 0.9..);
    Ok(())
}

/// A simulated day of 40 sensors that report every 5 s, and then a day of silence.
pub fn wear(setup: &Setup) -> Result<()> {
    const BEATS_A_DAY: usize = 17_280;
    let keyed = |kind| OperatorSpec::new(kind, kind).param("by", "sensorID").input("air");
    let operators = vec![
        OperatorSpec::new("push", "air").declare(&super::FIELDS[1..]),
        keyed("aggregate")
            .param("fields", ["mean = avg(flowrate)", "peak = max(flowrate)"])
            .param("window", "batch(15min)"),
        keyed("hold").param("where", "flowrate > 100").param("for", "10min"),
        keyed("silent").param("for", "5min"),
    ];
    let (disk, beats, mut random) = (FaultyDisk::default(), setup.size(BEATS_A_DAY), fastrand::Rng::with_seed(1));
    let store = DiskStore::open(Arc::new(disk.clone()), &setup.scratch.path().join("wear"), &|_| {})?;
    let options = Options { disk: Arc::new(disk.clone()), state: Some(store.folder()), ..Options::default() };
    let mut live = Live::new(dsm_operators::catalogue(), options, 1_801_612_800_000);
    live.manager.start_kept(&Network { operators, ..Network::default() }, Box::new(store), Duration::from_secs(60))?;
    for (day, sensors) in [("40 sensors every 5 s", 40), ("an idle day", 0)] {
        let before = (disk.bytes_written(), disk.steps());
        for _ in 0..beats {
            let row = |sensor| json!({ "sensorID": format!("s{sensor}"), "flowrate": f64::from(random.u32(..10_000)) / 10.0 });
            live.push("air", &(0..sensors).map(row).collect::<Vec<_>>());
            live.advance(5000);
            live.manager.poll();
        }
        let a_day = |count: u64| count as f64 * BEATS_A_DAY as f64 / beats as f64;
        figure(day, "MB a day", [a_day(disk.bytes_written() - before.0) / 1e6]);
        figure("  in writes and syncs", "a day", [a_day(disk.steps() - before.1)]);
    }
    Ok(live.manager.finish()?)
}
