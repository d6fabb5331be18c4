//! The latency of one rule while another branch of its stream is stuck, as a multiple of its usual latency.

use super::light::latencies;
use crate::broker::{Broker, Clients};
use crate::report::{figure, goal};
use crate::subject::Subject;
use crate::{Result, Setup};
use std::net::TcpListener;
use std::process::Command;

/// The rule of `light`, beside another branch that gets the same messages.
struct Rig {
    name: &'static str,
    clients: Clients,
    _dsm: Subject,
    /// The median latency of each round.
    medians: Vec<f64>,
}

impl Rig {
    fn start(name: &'static str, branch: &str, broker: &Broker, setup: &Setup) -> Result<Self> {
        let topic = format!("mqtt://127.0.0.1:{}/{name}", broker.port);
        let path = |extension: &str| setup.scratch.path().join(format!("stuck-{name}.{extension}"));
        let network = format!(
            r#"stream motion {{ time ts; string sensorID; bool occupancy; }}
               motion seen = in("{topic}/in");
               seen |> filter(sensorID == "probe" or occupancy) |> out("{topic}/out", payload: sensorID + " ON");
               {branch}"#
        );
        std::fs::write(path("mdsl"), network)?;
        let mut command = Command::new(&setup.dsm);
        command.arg("run").arg(path("mdsl")).arg("--state").arg(path("state")).args(["--checkpoint-every", "1s"]);
        command.stderr(std::fs::File::create(path("log"))?);
        let mut clients = broker.clients(name, 1)?;
        let (dsm, _) = clients.launch(&mut command)?;
        Ok(Self { name, clients, _dsm: dsm, medians: Vec::new() })
    }

    fn measure(&mut self, count: usize) -> Result<()> {
        self.medians.push(latencies(&mut self.clients, count)?[count / 2]);
        Ok(())
    }
}

pub fn run(setup: &Setup) -> Result<()> {
    let broker = Broker::start(setup.scratch.path())?;
    // The system accepts its connections, and nothing ever reads or answers them.
    let deaf_server = TcpListener::bind("127.0.0.1:0")?;
    let post = format!(r#"out("http://{}/", seen);"#, deaf_server.local_addr()?);
    std::fs::write(setup.scratch.path().join("loop.lua"), "function on_tuple() while true do end end")?;
    let mut rigs = [
        Rig::start("usual", "", &broker, setup)?,
        Rig::start("sink", &post, &broker, setup)?,
        Rig::start("script", r#"looped = lua("loop.lua", seen);"#, &broker, setup)?,
    ];
    let count = setup.size(300);
    for _ in 0..setup.rounds() {
        rigs.iter_mut().try_for_each(|rig| rig.measure(count))?;
    }
    let [usual, stuck @ ..] = &rigs;
    figure("p50, with nothing stuck", "ms", usual.medians.iter().copied());
    for rig in stuck {
        figure(&format!("p50, with a stuck {}", rig.name), "ms", rig.medians.iter().copied());
        let ratios = rig.medians.iter().zip(&usual.medians).map(|(stuck, usual)| stuck / usual);
        let ratio = figure("as a multiple of the usual", "times", ratios);
        goal(&format!("that multiple, with a stuck {}", rig.name), ratio, ..2.0);
    }
    Ok(())
}
