//! A Mosquitto on loopback, with its own clients to feed a process and to hear it.

use crate::Result;
use crate::subject::Subject;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(2);
/// A reading that passes every network, and shows that one is listening.
const PROBE: &str = r#"{"ts":0,"sensorID":"probe","flowrate":1000.0}"#;

pub struct Broker {
    pub port: u16,
    /// Its configuration, one setting a line.
    pub settings: String,
    _process: Subject,
}

impl Broker {
    pub fn start(folder: &Path) -> Result<Self> {
        Self::start_with(folder, true)
    }

    /// Without `nodelay`, which is Mosquitto's default, it holds a small packet back until TCP has acknowledged the last.
    pub fn start_with(folder: &Path, nodelay: bool) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let settings =
            format!("allow_anonymous true\nlog_type error\nmax_queued_messages 0\nset_tcp_nodelay {nodelay}");
        std::fs::write(folder.join("mosquitto.conf"), format!("listener {port} 127.0.0.1\n{settings}\n"))?;
        // Debian puts the broker in /usr/sbin.
        let path = format!("{}:/usr/sbin", std::env::var("PATH")?);
        let mut process =
            Subject::start(Command::new("mosquitto").env("PATH", path).arg("-c").arg(folder.join("mosquitto.conf")))?;
        let start = Instant::now();
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            if start.elapsed() > PATIENCE || process.0.try_wait()?.is_some() {
                return Err("Mosquitto did not start".into());
            }
            std::thread::sleep(PAUSE);
        }
        Ok(Self { port, settings, _process: process })
    }

    /// Clients that publish to `NAME/in` and subscribe to `NAME/out` and the topics below it.
    pub fn clients(&self, name: &str, qos: u8) -> Result<Clients> {
        let client = |program, topic| {
            let mut command = Command::new(program);
            command.args(["--nodelay", "-h", "127.0.0.1", "-p", &self.port.to_string(), "-q", &qos.to_string()]);
            command.args(["-t", &format!("{name}/{topic}")]);
            command
        };
        let mut subscriber = Subject::start(client("mosquitto_sub", "out/#").stdout(Stdio::piped()))?;
        let (lines, (sender, heard)) = (subscriber.0.stdout.take().ok_or("no pipe")?, channel());
        std::thread::spawn(move || {
            BufReader::new(lines).lines().map_while(|line| line.ok()).try_for_each(|line| sender.send(line))
        });
        let publisher = Subject::start(client("mosquitto_pub", "in").arg("-l").stdin(Stdio::piped()))?;
        // The publisher takes a tenth of a second to see that it is connected, which is not the subject's start-up.
        std::thread::sleep(Duration::from_millis(300));
        Ok(Clients { publisher, _subscriber: subscriber, heard })
    }
}

pub struct Clients {
    publisher: Subject,
    _subscriber: Subject,
    heard: Receiver<String>,
}

impl Clients {
    pub fn send(&mut self, message: &str) -> Result<()> {
        Ok(self.publisher.0.stdin.as_mut().ok_or("no pipe")?.write_all(format!("{message}\n").as_bytes())?)
    }

    /// Waits for the next message that is not a probe.
    pub fn receive(&self) -> Result<String> {
        loop {
            let message = self.heard.recv_timeout(PATIENCE).map_err(|_| "a message did not come back")?;
            if !message.contains("probe") {
                return Ok(message);
            }
        }
    }

    /// Starts a process that stands between the two topics. Gives the seconds until it first passed a message on.
    pub fn launch(&mut self, command: &mut Command) -> Result<(Subject, f64)> {
        let (start, mut subject) = (Instant::now(), Subject::start(command)?);
        while start.elapsed() < PATIENCE && subject.0.try_wait()?.is_none() {
            self.send(PROBE)?;
            if self.heard.recv_timeout(PAUSE).is_ok() {
                return Ok((subject, start.elapsed().as_secs_f64()));
            }
        }
        Err(format!("{} passed no message on", command.get_program().display()).into())
    }
}
