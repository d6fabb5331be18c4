//! Ten minutes of MQTT, patterns, a tree, an archive and checkpoints, under a cap on data memory.

use crate::broker::Broker;
use crate::report::{figure, goal};
use crate::{Result, Setup, measure};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

const CAP: usize = 32 << 20;
const SENSORS: usize = 200;
/// Messages are sent in ten bursts a second.
const BURST: usize = 100;
const BEAT: Duration = Duration::from_millis(100);

/// The tree's label is noisy, so it would grow for ever but for its budget, which it fills in the first two minutes.
const NETWORK: &str = r#"
    stream reading { string sensorID; float flowrate; float noise; bool open; }
    reading air = in("mqtt://BROKER/soak/in");
    stored = archive("archive", max_size: "4MB", flush: 1s, air);
    out("held.jsonl", hold(flowrate > 300, for: 1s, by: sensorID, stored));
    out("silent.jsonl", silent(for: 1s, by: sensorID, stored));
    out("falls.jsonl", seq({ a: flowrate > 900; b: flowrate < 100; }, by: sensorID, within: 5s, stored));
    smooth = aggregate(mean = avg(flowrate), by: sensorID, window: sliding(10s), stored);
    guessed = dtree(label: open, features: [flowrate, noise, mean], drift: true, memory: 131072, smooth);
    out("mqtt://BROKER/soak/out", select(sensorID, flowrate, prediction, guessed));
"#;

/// Fails unless each part of the network has left something behind.
fn check_outputs(setup: &Setup, folder: &Path) -> Result<()> {
    for name in ["held.jsonl", "silent.jsonl", "falls.jsonl"] {
        if std::fs::metadata(folder.join(name))?.len() == 0 {
            return Err(format!("{name} is empty").into());
        }
    }
    measure::process(Command::new(&setup.dsm).args(["archive", "verify", "archive"]).current_dir(folder)).map(drop)
}

pub fn run(setup: &Setup) -> Result<()> {
    let (folder, beats) = (setup.scratch.path(), setup.size(6000));
    let broker = Broker::start(folder)?;
    std::fs::write(folder.join("soak.mdsl"), NETWORK.replace("BROKER", &format!("127.0.0.1:{}", broker.port)))?;
    let mut command = Command::new("prlimit");
    command.arg(format!("--data={CAP}")).arg(&setup.dsm).current_dir(folder);
    command.args(["run", "soak.mdsl", "--strict", "--state", "state", "--checkpoint-every", "2s"]);
    let mut clients = broker.clients("soak", 1)?;
    let (mut dsm, _) = clients.launch(&mut command)?;

    let (mut readings, mut random) = (super::readings(beats * BURST, SENSORS), fastrand::Rng::with_seed(2));
    let (start, mut resident, mut data) = (Instant::now(), Vec::<f64>::new(), Vec::new());
    for beat in 0..beats {
        std::thread::sleep((BEAT * beat as u32).saturating_sub(start.elapsed()));
        let burst: Vec<_> = readings.by_ref().take(BURST).collect();
        for super::Reading { sensor, flowrate, .. } in &burst {
            let noise = random.f64();
            let open = (flowrate / 1000.0 > noise) != (random.f64() < 0.1);
            clients
                .send(&format!(r#"{{"sensorID":"s{sensor}","flowrate":{flowrate},"noise":{noise},"open":{open}}}"#))?;
        }
        for sent in burst {
            let message = clients.receive().map_err(|error| {
                let [data, resident] = [&data, &resident].map(|sizes| sizes.last().copied().unwrap_or(0.0));
                let seconds = (BEAT * beat as u32).as_secs();
                format!("{error}, {seconds} s in, at {data:.1} MiB of data memory, of which {resident:.1} resident")
            })?;
            if !message.contains(&format!(r#""sensorID":"s{}","flowrate":{}"#, sent.sensor, sent.flowrate)) {
                return Err(format!("{} came back as {message}", sent.json()).into());
            }
        }
        resident.push(dsm.mib("RssAnon:")?);
        data.push(dsm.mib("VmData:")?);
    }
    figure("messages, each answered in order", "a second", [(beats * BURST) as f64 / start.elapsed().as_secs_f64()]);
    let peak = dsm.mib("VmHWM:")?;
    measure::process(Command::new("sh").args(["-c", &format!("kill -TERM {}", dsm.0.id())]))?;
    if !dsm.0.wait()?.success() {
        return Err("dsm did not end cleanly".into());
    }
    check_outputs(setup, folder)?;

    let tenths: Vec<f64> = (0..10)
        .map(|tenth| {
            let samples = resident[tenth * beats / 10..(tenth + 1) * beats / 10].iter().copied();
            figure(&format!("memory that is not program code, tenth {}", tenth + 1), "MiB", samples)
        })
        .collect();
    figure("peak memory, with program code", "MiB", [peak]);
    goal("peak data memory, in MiB", data.into_iter().fold(0.0, f64::max), ..=(CAP >> 20) as f64);
    goal("flat: the last tenth / the third", tenths[9] / tenths[2], ..=1.05);
    Ok(())
}
