//! MQTT in, filters and MQTT out, through Mosquitto, beside Node-RED and eKuiper.

use super::contest::{Contest, DSM, Pass, Round};
use super::files::json_row;
use super::memory::SENSORS;
use super::results::Target;
use super::{Peer, ekuiper};
use crate::broker::{Broker, Clients};
use crate::subject::Subject;
use crate::workloads::readings;
use crate::{Result, Setup};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

/// The most answers that may be due. At QoS 0 nothing else holds the sender back, and eKuiper drops what is past 1,024 messages.
const WINDOW: usize = 400;

/// How long eKuiper gets to start its other rules, once the first has answered.
const SETTLING: Duration = Duration::from_secs(3);

/// Passes the readings above 500.
#[derive(Clone, Copy)]
struct Job {
    name: &'static str,
    title: &'static str,
    count: usize,
    period: Duration,
    /// With a rule and a topic for each of so many sensors. Otherwise there is one rule for all.
    rules: Option<usize>,
    cpu_goal: Option<Target>,
}

impl Job {
    fn sensors(&self) -> usize {
        self.rules.unwrap_or(SENSORS)
    }

    /// Each rule's condition and topic, in a language that compares with `equals`. The first also passes the probe.
    fn rules(&self, topic: &str, equals: &str) -> Vec<(String, String)> {
        let Some(count) = self.rules else { return vec![("flowrate > 500".into(), format!("{topic}/out"))] };
        let rule = |number| {
            let probe = if number == 0 { format!(r#" or sensorID {equals} "probe""#) } else { String::new() };
            (format!(r#"sensorID {equals} "s{number}" and flowrate > 500{probe}"#), format!("{topic}/out/{number}"))
        };
        (0..count).map(rule).collect()
    }
}

/// Sends the readings on the beat, and hears those that pass.
fn round(subject: &Subject, clients: &mut Clients, job: Job) -> Result<Round> {
    let (start, cpu, mut due, mut heard) = (Instant::now(), subject.cpu()?, 0, Vec::new());
    for (n, reading) in readings(job.count, job.sensors()).enumerate() {
        std::thread::sleep((job.period * n as u32).saturating_sub(start.elapsed()));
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

fn dsm(setup: &Setup, port: u16, job: Job) -> Result<Command> {
    let (file, topic) = (setup.scratch.path().join("mqtt.mdsl"), format!("mqtt://127.0.0.1:{port}/dsm"));
    // The stamp passes through as a plain number, as it does in the others, and the stream runs on the arrival clock.
    let mut network = format!(
        r#"stream r {{ int sent from "ts"; string sensorID; float flowrate; }} r s = in("{topic}/in", qos: 0);"#
    );
    for (condition, topic) in job.rules(&topic, "==") {
        let payload = "{ts: sent, sensorID: sensorID, flowrate: flowrate}";
        network += &format!(r#"s |> filter({condition}) |> out("{topic}", payload: {payload}, qos: 0);"#);
    }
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

fn run(setup: &Setup, job: Job) -> Result<()> {
    let folder = setup.scratch.path();
    let broker = Broker::start(folder)?;
    let launch = |topic, mut command: Command| -> Result<_> {
        let mut clients = broker.clients(topic, 0)?;
        let (subject, startup) = clients.launch(&mut command)?;
        Ok((startup, move |_: Pass| round(&subject, &mut clients, job)))
    };
    let mut contest = Contest::new(setup, job.count);
    let (startup, run) = launch("dsm", dsm(setup, broker.port, job)?)?;
    contest.add(DSM, Some(startup), run);
    if job.rules.is_none() && contest.invites(Peer::NodeRed) {
        let (startup, run) = launch("node-red", node_red(folder, broker.port)?)?;
        contest.add_peer(Peer::NodeRed, startup, run)?;
    }
    if contest.invites(Peer::Ekuiper) {
        let command = ekuiper::command(folder, broker.port, "ekuiper/in", &job.rules("ekuiper", "="))?;
        let (startup, run) = launch("ekuiper", command)?;
        std::thread::sleep(SETTLING);
        contest.add_peer(Peer::Ekuiper, startup, run)?;
    }
    let highs = readings(job.count, job.sensors()).filter(|row| row.flowrate > 500.0);
    contest.run(Some(highs.map(|row| (row.sensor, row.flowrate)).collect()))?;
    let cpu = contest.measure("CPU", "µs a message", |round| round.cpu_seconds * 1e6 / job.count as f64);
    let memory = contest.measure("peak memory", "MiB", |round| round.peak_mib);
    let measures =
        vec![job.cpu_goal.into_iter().fold(cpu, |cpu, goal| cpu.aiming(goal)), memory.aiming(Target::AtMost(12.0))];
    contest.record(job.name, job.title, measures)
}

pub fn fast(setup: &Setup) -> Result<()> {
    let job = Job {
        name: "mqtt",
        title: "MQTT filter, 20,000 a second",
        count: setup.size(40_000),
        period: Duration::from_micros(50),
        rules: None,
        cpu_goal: Some(Target::TimesAtMost(0.0667)),
    };
    run(setup, job)
}

/// Each message comes alone, so each costs a wake-up.
fn one_at_a_time(setup: &Setup) -> Job {
    Job {
        name: "mqtt-paced",
        title: "MQTT filter, 1,000 a second",
        count: setup.size(2000),
        period: Duration::from_millis(1),
        rules: None,
        cpu_goal: None,
    }
}

pub fn paced(setup: &Setup) -> Result<()> {
    run(setup, one_at_a_time(setup))
}

pub fn many_rules(setup: &Setup) -> Result<()> {
    let job = Job {
        name: "mqtt-rules",
        title: "100 MQTT rules, 1,000 a second",
        rules: Some(100),
        cpu_goal: Some(Target::TimesAtMost(0.167)),
        ..one_at_a_time(setup)
    };
    run(setup, job)
}
