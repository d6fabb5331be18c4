//! Runs a device that is written in Python. It prints what happens to it, and takes commands on its standard input.

use crate::support::{Folder, Running, eventually, root};
use std::fs::File;
use std::io::Write;
use std::process::{Command, Stdio};

pub struct Device {
    process: Running,
    folder: Folder,
}

impl Device {
    /// Waits until it prints `ready`. The script's path starts at the root of the repository.
    pub fn start(script: &str, arguments: &[&str]) -> Self {
        let folder = Folder::with(&[]);
        let log = File::create(folder.path("log")).unwrap();
        let mut python = Command::new("python3");
        python.arg(root().join(script)).args(arguments).env("PYTHONPATH", root().join("target/peers/python"));
        python.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log);
        let mut device = Self { process: Running(python.spawn().unwrap()), folder };
        eventually("the device", || {
            assert!(device.process.0.try_wait().unwrap().is_none(), "{}", device.folder.read("log"));
            device.count("ready") > 0
        });
        device
    }

    /// Gives it a command, and waits until that is done.
    pub fn tell(&mut self, command: &str) {
        let done = self.count("done");
        writeln!(self.process.0.stdin.as_mut().unwrap(), "{command}").unwrap();
        eventually(command, || self.count("done") > done);
    }

    /// The rest of each whole line that it has printed with this start.
    pub fn lines(&self, start: &str) -> Vec<String> {
        let log = self.folder.read("log");
        let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.filter_map(|line| Some(line.strip_prefix(start)?.trim().to_string())).collect()
    }

    pub fn count(&self, start: &str) -> usize {
        self.lines(start).len()
    }
}
