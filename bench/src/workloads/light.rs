//! The time from a stamped motion message to the light's command, through Mosquitto at QoS 1.

use crate::broker::{Broker, Clients};
use crate::report::{figure, goal};
use crate::{Result, Setup};
use std::process::Command;
use std::time::{Duration, Instant, UNIX_EPOCH};

/// The pause after each command, so that every message finds the processes asleep.
const PAUSE: Duration = Duration::from_millis(10);

/// Sends `count` messages, one at a time. Gives the milliseconds until each one's command was heard, in rising order.
pub(super) fn latencies(clients: &mut Clients, count: usize) -> Result<Vec<f64>> {
    let mut latencies = Vec::new();
    for n in 0..count {
        std::thread::sleep(PAUSE);
        let ts = UNIX_EPOCH.elapsed()?.as_millis();
        let start = Instant::now();
        clients.send(&format!(r#"{{"ts":{ts},"sensorID":"room{n}","occupancy":true}}"#))?;
        let command = clients.receive()?;
        latencies.push(start.elapsed().as_secs_f64() * 1e3);
        if command != format!("room{n} ON") {
            return Err(format!("the motion in room{n} was answered with {command:?}").into());
        }
    }
    latencies.sort_by(f64::total_cmp);
    Ok(latencies)
}

/// Prints the figures of one process, and gives its 99th percentile.
fn measure(setup: &Setup, broker: &Broker, keeps_state: bool) -> Result<f64> {
    let name = if keeps_state { "durable" } else { "plain" };
    let topic = format!("mqtt://127.0.0.1:{}/{name}", broker.port);
    let folder = tempfile::tempdir_in(setup.scratch.path())?;
    let file = folder.path().join("light.mdsl");
    let network = format!(
        r#"stream motion {{ time ts; string sensorID; bool occupancy; }}
           motion seen = in("{topic}/in");
           seen |> filter(sensorID == "probe" or occupancy) |> out("{topic}/out", payload: sensorID + " ON");"#
    );
    std::fs::write(&file, network)?;
    let mut command = Command::new(&setup.dsm);
    // The probes that find out when it listens have no true stamp, and each draws a warning.
    command.arg("run").arg(file).stderr(std::fs::File::create(folder.path().join("log"))?);
    if keeps_state {
        command.arg("--state").arg(folder.path().join("state"));
    }
    let mut clients = broker.clients(name, 1)?;
    let _dsm = clients.launch(&mut command)?;
    let count = setup.size(300);
    latencies(&mut clients, count.div_ceil(10))?;
    let rounds = (0..setup.rounds()).map(|_| latencies(&mut clients, count)).collect::<Result<Vec<_>>>()?;
    let percentile = |rank: usize| {
        let what = format!("p{rank}, {} --state", if keeps_state { "with" } else { "without" });
        figure(&what, "ms", rounds.iter().map(|round| round[count * rank / 100]))
    };
    percentile(50);
    Ok(percentile(99))
}

pub fn run(setup: &Setup) -> Result<()> {
    for nodelay in [true, false] {
        let broker = Broker::start_with(setup.scratch.path(), nodelay)?;
        println!("  Mosquitto: {}", broker.settings.replace('\n', ", "));
        let slowest = measure(setup, &broker, false)?.max(measure(setup, &broker, true)?);
        if nodelay {
            goal("the greater p99, in ms", slowest, ..10.0);
        }
    }
    Ok(())
}
