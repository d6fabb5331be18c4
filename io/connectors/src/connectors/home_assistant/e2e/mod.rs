//! The tests of Home Assistant that need the `dsm` binary. Those of `real` are run by `cli/tests/home-assistant.sh`.

mod offline;
mod real;

use crate::mqtt::Hub;
use crate::support::{Running, free_port, root};
use rustix::process::Signal;
use serde_json::{Value as Json, json};
use std::fs::File;
use std::io::Write;
use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};

const START_TIME: Duration = Duration::from_secs(240);

/// A real Home Assistant, with its broker.
pub struct Hass {
    process: Option<Running>,
    pub hub: Hub,
    pub port: u16,
    pub token: String,
}

impl Hass {
    pub fn up() -> Self {
        let mut hass = Self { process: None, hub: Hub::up(), port: free_port(), token: String::new() };
        hass.start();
        hass
    }

    fn start(&mut self) {
        let folder = &self.hub.folder;
        let mut command = Command::new(root().join("target/peers/home-assistant/bin/python"));
        command.arg(root().join("cli/tests/peers/home_assistant.py")).arg(folder.path("hass"));
        command.args([self.port, self.hub.port].map(|port| port.to_string()));
        command.stdout(File::create(folder.path("hass.out")).unwrap());
        command.stderr(File::options().create(true).append(true).open(folder.path("hass.log")).unwrap());
        let mut process = Running(command.spawn().unwrap());
        let start = Instant::now();
        while !folder.read("hass.out").contains("ready") {
            let is_starting = process.0.try_wait().unwrap().is_none() && start.elapsed() < START_TIME;
            assert!(is_starting, "Home Assistant did not start");
            std::thread::sleep(Duration::from_millis(100));
        }
        self.token = folder.read("hass/token");
        self.process = Some(process);
    }

    fn stop(&mut self) {
        let mut process = self.process.take().unwrap();
        process.signal(Signal::TERM);
        process.exit_status();
    }

    /// Asks its REST API, which dsm does not use.
    fn ask(&self, method: &str, path: &str, body: &str) -> Json {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let head = format!("{method} /api/{path} HTTP/1.0\r\nauthorization: Bearer {}\r\n", self.token);
        stream.write_all(format!("{head}content-length: {}\r\n\r\n{body}", body.len()).as_bytes()).unwrap();
        let answer = std::io::read_to_string(stream).unwrap();
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    pub fn set(&self, entity_id: &str, state: &str, attributes: Json) {
        let body = json!({ "state": state, "attributes": attributes }).to_string();
        assert_eq!(self.ask("POST", &format!("states/{entity_id}"), &body)["state"], state);
    }

    pub fn get(&self, entity_id: &str) -> Json {
        self.ask("GET", &format!("states/{entity_id}"), "")
    }
}

impl Drop for Hass {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.hub.folder.read("hass.log"));
        }
    }
}
