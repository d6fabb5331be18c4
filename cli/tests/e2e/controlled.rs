//! A network that runs under `--control`, and is fed through its standard input.

use crate::support::{Folder, Ran, Running, eventually};
use rustix::process::Signal;
use serde_json::{Value as Json, json};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

/// Copies numbers to `all.jsonl`.
pub const COPY: &str = r#"stream Count { int n; }
    Count numbers = in("-", format: "json");
    kept = numbers |> filter(n >= 0);
    kept |> out("all.jsonl");"#;

pub struct Controlled {
    pub run: Running,
    pub folder: Folder,
}

impl Controlled {
    /// Runs the first file. The socket is `control`, and standard error goes to `log`.
    pub fn start(files: &[(&str, &str)], options: &str) -> Self {
        Self::start_in(Folder::with(files), &format!("{} {options}", files[0].0))
    }

    pub fn start_in(folder: Folder, arguments: &str) -> Self {
        let mut command = folder.command(&format!("run {arguments} --control control"));
        let log = std::fs::File::create(folder.path("log")).unwrap();
        let mut run = Running(command.stdin(Stdio::piped()).stderr(log).spawn().unwrap());
        eventually("the socket", || {
            assert!(run.0.try_wait().unwrap().is_none(), "{}", folder.read("log"));
            folder.dsm("console --control control -e 1").status == 0
        });
        Self { run, folder }
    }

    pub fn eval(&self, code: &str) -> Ran {
        self.folder.command("console --control control -e").arg(code).output().unwrap().into()
    }

    pub fn reload(&self) -> Ran {
        self.folder.dsm("reload --control control")
    }

    pub fn connect(&self) -> Connection {
        Connection(BufReader::new(UnixStream::connect(self.folder.path("control")).unwrap()))
    }

    pub fn feed(&self, text: &str) {
        self.run.0.stdin.as_ref().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Waits until a file holds this text.
    #[track_caller]
    pub fn sees(&self, file: &str, text: &str) {
        eventually(text, || self.folder.read(file).contains(text));
    }

    /// Demands that a number still gets through [`COPY`].
    #[track_caller]
    pub fn copies(&self, n: u64) {
        self.feed(&format!("{{\"n\":{n}}}\n"));
        self.sees("all.jsonl", &format!("\"n\":{n}}}"));
    }

    #[track_caller]
    pub fn stop(&mut self) {
        self.run.signal(Signal::TERM);
        assert_eq!(self.run.exit_status(), Some(0), "{}", self.folder.read("log"));
    }
}

/// A client that speaks the protocol itself.
pub struct Connection(pub BufReader<UnixStream>);

impl Connection {
    pub fn send(&mut self, mut request: Json) {
        request["version"] = 1.into();
        self.0.get_ref().write_all(format!("{request}\n").as_bytes()).unwrap();
    }

    pub fn reply(&mut self) -> Json {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    /// The last reply.
    pub fn ask(&mut self, request: Json) -> Json {
        self.send(request);
        std::iter::repeat_with(|| self.reply()).find(|reply| reply["reply"] != "output").unwrap()
    }

    #[track_caller]
    pub fn demand(&mut self, request: Json) {
        let last = self.ask(request);
        assert_eq!(last["reply"], "done", "{last}");
    }
}

pub fn eval(code: &str) -> Json {
    json!({ "request": "eval", "code": code })
}
