//! MQTT in, a filter and MQTT out, through Mosquitto, beside Node-RED.

use super::Peer;
use super::contest::{Contest, DSM, Pass, Round};
use super::files::json_row;
use super::memory::{self, FILTER, SENSORS};
use super::results::Target;
use crate::broker::{Broker, Clients};
use crate::subject::Subject;
use crate::workloads::readings;
use crate::{Result, Setup};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

/// The most answers that may be due. At QoS 0 nothing else holds the sender back.
const WINDOW: usize = 2000;

/// Sends `count` readings, one each `period`, and hears those that pass.
fn round(subject: &Subject, clients: &mut Clients, count: usize, period: Duration) -> Result<Round> {
    let (start, cpu, mut due, mut heard) = (Instant::now(), subject.cpu()?, 0, Vec::new());
    for (n, reading) in readings(count, SENSORS).enumerate() {
        std::thread::sleep((period * n as u32).saturating_sub(start.elapsed()));
        clients.send(&reading.json())?;
        due += usize::from(reading.flowrate > 500.0);
        if due - heard.len() > WINDOW {
            heard.push(clients.receive()?);
        }
    }
    while heard.len() < due {
        heard.push(clients.receive()?);
    }
    Ok(Round {
        seconds: start.elapsed().as_secs_f64(),
        cpu_seconds: subject.cpu()?.saturating_sub(cpu).as_secs_f64(),
        peak_mib: subject.mib("VmHWM:")?,
        digest: heard.iter().map(|message| json_row(message)).collect::<Result<_>>()?,
        ..Round::default()
    })
}

fn dsm(setup: &Setup, port: u16) -> Result<Command> {
    let (file, topic) = (setup.scratch.path().join("mqtt.mdsl"), format!("mqtt://127.0.0.1:{port}/dsm"));
    // The stamp passes through as a plain number, as it does in Node-RED, and the stream runs on the arrival clock.
    let network = format!(
        r#"stream r {{ int sent from "ts"; string sensorID; float flowrate; }}
           r s = in("{topic}/in", qos: 0);
           s |> {FILTER} |> out("{topic}/out", payload: {{ts: sent, sensorID: sensorID, flowrate: flowrate}}, qos: 0);"#
    );
    std::fs::write(&file, network)?;
    let mut command = Command::new(&setup.dsm);
    command.arg("run").arg(file);
    Ok(command)
}

fn node_red(folder: &Path, port: u16) -> Result<Command> {
    // Node-RED writes beside its flows.
    for name in ["settings.json", "flows.json"] {
        std::fs::copy(Peer::NodeRed.sources().join(name), folder.join(name))?;
    }
    let mut command = Command::new("node");
    command.arg(Peer::NodeRed.home().join("node_modules/node-red/red.js")).env("BROKER_PORT", port.to_string());
    command.arg("--userDir").arg(folder).arg("--settings").arg(folder.join("settings.json"));
    Ok(command)
}

fn run(setup: &Setup, name: &str, title: &str, count: usize, period: Duration) -> Result<()> {
    let broker = Broker::start(setup.scratch.path())?;
    let launch = |topic, mut command: Command| -> Result<_> {
        let mut clients = broker.clients(topic, 0)?;
        let (subject, startup) = clients.launch(&mut command)?;
        Ok((startup, move |_: Pass| round(&subject, &mut clients, count, period)))
    };
    let mut contest = Contest::new(setup, count);
    let (startup, run) = launch("dsm", dsm(setup, broker.port)?)?;
    contest.add(DSM, Some(startup), run);
    if contest.invites(Peer::NodeRed) {
        let (startup, run) = launch("node-red", node_red(setup.scratch.path(), broker.port)?)?;
        contest.add_peer(Peer::NodeRed, startup, run)?;
    }
    contest.run(Some(memory::expected_highs(count)))?;
    let measures = [
        contest.measure("CPU", "µs a message", |round| round.cpu_seconds * 1e6 / count as f64),
        contest.measure("peak memory", "MiB", |round| round.peak_mib),
    ];
    contest.record(name, title, measures.map(|measure| measure.aiming(Target::TimesAtMost(0.1))).into())
}

pub fn flood(setup: &Setup) -> Result<()> {
    run(setup, "mqtt", "MQTT filter, flat out", setup.size(50_000), Duration::ZERO)
}

/// Each message comes alone, so each costs a wake-up.
pub fn paced(setup: &Setup) -> Result<()> {
    run(setup, "mqtt-paced", "MQTT filter, 1,000 a second", setup.size(2000), Duration::from_millis(1))
}
