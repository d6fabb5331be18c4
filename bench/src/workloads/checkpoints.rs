//! What `--state` costs: in throughput, and in bytes written to an SD card.

use crate::report::{figure, goal};
use crate::{Result, Setup, measure};
use dsm_harness::{FaultyDisk, Live};
use dsm_runtime::state::DiskStore;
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

/// A simulated hour of 40 sensors that report every 5 s, scaled to a day, and then a day of silence.
pub fn wear(setup: &Setup) -> Result<()> {
    const SENSORS: i64 = 40;
    const PERIOD: i64 = 5000;
    const DAY: i64 = 86_400_000;
    let keyed = |kind| OperatorSpec::new(kind, kind).param("by", "sensorID").input("air");
    let operators = vec![
        OperatorSpec::new("push", "air").declare(&super::FIELDS[1..]),
        keyed("aggregate")
            .param("fields", ["mean = avg(flowrate)", "peak = max(flowrate)"])
            .param("window", "batch(15min)"),
        keyed("hold").param("where", "flowrate > 100").param("for", "10min"),
        keyed("silent").param("for", "5min"),
    ];
    let [journal, checkpoints] = [(); 2].map(|()| FaultyDisk::default());
    let store = DiskStore::open(Arc::new(checkpoints.clone()), &setup.scratch.path().join("wear"), &|_| {})?;
    let options = Options { disk: Arc::new(journal.clone()), state: Some(store.folder()), ..Options::default() };
    let mut live = Live::new(dsm_catalogue::catalogue(), options, 1_801_612_800_000);
    live.manager.start_kept(&Network { operators, ..Network::default() }, Box::new(store), Duration::from_secs(60))?;
    let written = || [&journal, &checkpoints].map(FaultyDisk::bytes_written);
    let report = |day: &str, before: [u64; 2], days: f64| {
        let [journal, checkpoints] = [0, 1].map(|part| (written()[part] - before[part]) as f64 / days / 1e6);
        figure(day, "MB a day", [journal + checkpoints]);
        figure("  to the journal", "MB a day", [journal]);
        figure("  to checkpoints", "MB a day", [checkpoints]);
    };

    // Each reading arrives by itself, and so costs a record of its own in the journal.
    let (before, beats, mut random) = (written(), setup.size(720).max(24) as i64, fastrand::Rng::with_seed(1));
    for sensor in (0..beats).flat_map(|_| 0..SENSORS) {
        live.time.advance(PERIOD / SENSORS);
        let flowrate = f64::from(random.u32(..10_000)) / 10.0;
        live.push("air", &[json!({ "sensorID": format!("s{sensor}"), "flowrate": flowrate })]);
        live.manager.poll();
    }
    if written()[0] == before[0] {
        return Err("nothing was journalled".into());
    }
    report("40 sensors every 5 s", before, (beats * PERIOD) as f64 / DAY as f64);

    let before = written();
    for _ in 0..DAY / 60_000 {
        live.advance(60_000);
        live.manager.poll();
    }
    report("an idle day", before, 1.0);
    Ok(live.manager.finish()?)
}
