//! A broker on loopback, and the `dsm` processes that use it.

use crate::support::{Folder, Ran, Running, eventually, free_port, root};
use rustix::process::Signal;
use std::fs::File;
use std::io::Write;
use std::process::{Command, Stdio};

pub const PASSWORD: &str = "correct-horse";

pub struct Broker {
    pub port: u16,
    /// It wants TLS and a login here.
    pub secure_port: u16,
    pub folder: Folder,
    controller_port: u16,
    process: Option<Running>,
}

/// A record as the Java client has read it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record {
    pub partition: u32,
    pub key: String,
    pub value: String,
}

fn script() -> Command {
    Command::new(root().join("bench/kafka/kafka.sh"))
}

impl Broker {
    /// `topics` is a list such as `a:3 b:1`.
    pub fn start(topics: &str) -> Self {
        Ran::from(script().arg("fetch").output().unwrap()).ok();
        let folder = Folder::with(&[]);
        folder.certificates();
        folder.write("store.pem", &(folder.read("hub.key") + &folder.read("hub.pem")));
        let [port, secure_port, controller_port] = [(); 3].map(|()| free_port());
        let mut broker = Self { port, secure_port, controller_port, folder, process: None };
        broker.restart();
        broker.client(&format!("create {topics}"), "");
        broker
    }

    pub fn restart(&mut self) {
        let Self { port, secure_port, controller_port, folder, .. } = self;
        let login = "org.apache.kafka.common.security.plain.PlainLoginModule required";
        let listeners = [("PLAINTEXT", *port), ("SASL_SSL", *secure_port), ("CONTROLLER", *controller_port)];
        let mut command = script();
        command.arg("broker").arg(folder.path("broker")).arg(port.to_string()).args([
            format!("listeners={}", listeners.map(|(name, port)| format!("{name}://127.0.0.1:{port}")).join(",")),
            format!("controller.quorum.voters=1@127.0.0.1:{controller_port}"),
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL".into(),
            "sasl.enabled.mechanisms=PLAIN".into(),
            format!("listener.name.sasl_ssl.plain.sasl.jaas.config={login} user_meter=\"{PASSWORD}\";"),
            "ssl.keystore.type=PEM".into(),
            format!("ssl.keystore.location={}", folder.path("store.pem").display()),
        ]);
        self.process = Some(Running(command.spawn().unwrap()));
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn client(&self, arguments: &str, input: &str) -> String {
        let mut command = script();
        command.args(["client", &self.port.to_string()]).args(arguments.split_whitespace());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        Ran::from(child.wait_with_output().unwrap()).ok()
    }

    /// Writes records, each made by [`record`].
    pub fn write(&self, records: impl IntoIterator<Item = String>) {
        self.client("write", &records.into_iter().collect::<String>());
    }

    /// A topic's committed records, once there are at least so many. Each partition's are in order.
    pub fn read(&self, topic: &str, least: usize) -> Vec<Record> {
        let parse = |line: &str| {
            let parts: Vec<&str> = line.splitn(4, '\t').collect();
            Record { partition: parts[1].parse().unwrap(), key: parts[2].into(), value: parts[3].into() }
        };
        self.client(&format!("read {topic} {least}"), "").lines().map(parse).collect()
    }

    /// A folder with `n.mdsl`, in which `KAFKA` stands for this broker.
    pub fn network(&self, text: &str) -> Folder {
        Folder::with(&[("n.mdsl", &self.locate(text))])
    }

    pub fn locate(&self, text: &str) -> String {
        text.replace("KAFKA", &format!("kafka://127.0.0.1:{}", self.port))
    }
}

/// With no partition, the key decides.
pub fn record(topic: &str, partition: impl Into<Option<u32>>, key: &str, value: &str) -> String {
    format!("{topic}\t{}\t{key}\t{value}\n", partition.into().map(|it| it.to_string()).unwrap_or_default())
}

/// A `dsm` that runs until it is stopped.
pub struct Worker {
    pub process: Running,
    log: std::path::PathBuf,
}

impl Worker {
    pub fn start(folder: &Folder, name: &str, arguments: &str) -> Self {
        let log = folder.path(&format!("{name}.log"));
        Self { process: Running(folder.command(arguments).stderr(File::create(&log).unwrap()).spawn().unwrap()), log }
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn wait_for(&self, words: &str) {
        eventually(words, || self.log().contains(words));
    }

    /// Gives its log.
    #[track_caller]
    pub fn stop(mut self) -> String {
        self.process.signal(Signal::TERM);
        assert_eq!(self.process.exit_status(), Some(0), "{}", self.log());
        self.log()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}:\n{}", self.log.display(), self.log());
        }
    }
}
