//! The threads of a network with many MQTT outputs to one broker.

use crate::broker::Broker;
use crate::report::{figure, goal};
use crate::{Result, Setup};
use std::collections::BTreeSet;
use std::process::Command;

/// Gives the number of threads, once every output has sent a message.
fn measure(setup: &Setup, broker: &Broker, count: usize, keeps_state: bool) -> Result<f64> {
    let name = if keeps_state { "durable" } else { "plain" };
    let topic = format!("mqtt://127.0.0.1:{}/{name}", broker.port);
    let folder = tempfile::tempdir_in(setup.scratch.path())?;
    let file = folder.path().join("outputs.mdsl");
    let mut network = format!(
        r#"stream reading {{ string sensorID; }}
           reading readings = in("{topic}/in");
           readings |> filter(sensorID == "probe") |> out("{topic}/out", payload: sensorID);
           wanted = filter(sensorID != "probe", readings);"#
    );
    // A topic of its own gives each output a backlog of its own.
    network.extend((0..count).map(|n| format!("\nout(\"{topic}/out/{n}\", payload: sensorID + \" {n}\", wanted);")));
    std::fs::write(&file, network)?;
    let mut command = Command::new(&setup.dsm);
    command.arg("run").arg(file);
    if keeps_state {
        command.arg("--state").arg(folder.path().join("state"));
    }
    let mut clients = broker.clients(name, 1)?;
    let (dsm, _) = clients.launch(&mut command)?;
    clients.send(r#"{"sensorID":"all"}"#)?;
    let heard = (0..count).map(|_| clients.receive()).collect::<Result<BTreeSet<_>>>()?;
    if heard != (0..count).map(|n| format!("all {n}")).collect() {
        return Err("not every output sent its message".into());
    }
    let threads = std::fs::read_dir(format!("/proc/{}/task", dsm.0.id()))?.count();
    let what = format!("{count} outputs, {} --state", if keeps_state { "with" } else { "without" });
    Ok(figure(&what, "threads", [threads as f64]))
}

pub fn run(setup: &Setup) -> Result<()> {
    let broker = Broker::start(setup.scratch.path())?;
    let count = setup.size(500);
    let most = measure(setup, &broker, count, false)?.max(measure(setup, &broker, count, true)?);
    goal("the greater number of threads", most, ..20.0);
    Ok(())
}
