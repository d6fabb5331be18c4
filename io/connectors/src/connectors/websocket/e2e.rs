//! WebSocket against Python's `websockets`.

use crate::conformance::SECRET;
use crate::connectors::{reload, shows, start, start_controlled};
use crate::support::{Folder, Running, eventually, free_port, root};
use rustix::process::Signal;
use std::fs::File;
use std::io::Write;
use std::process::{Command, Stdio};

/// `cli/tests/peers/websocket_server.py`, which says what it takes and prints.
pub struct Server {
    process: Option<Running>,
    pub folder: Folder,
    pub port: u16,
}

impl Server {
    pub fn plain() -> Self {
        let mut server = Self { process: None, folder: Folder::with(&[]), port: free_port() };
        server.start(&[]);
        server
    }

    /// In place of the one that ran before.
    pub fn start(&mut self, certificate_and_key: &[&str]) {
        self.process = None;
        let mut command = Command::new("python3");
        command.arg(root().join("cli/tests/peers/websocket_server.py")).args([&self.port.to_string(), SECRET]);
        command.args(certificate_and_key).env("PYTHONPATH", root().join("target/peers/python"));
        command.stdin(Stdio::piped()).stdout(File::create(self.folder.path("seen")).unwrap());
        command.stderr(File::create(self.folder.path("log")).unwrap()).current_dir(self.folder.path(""));
        self.process = Some(Running(command.spawn().unwrap()));
        self.saw("listening");
    }

    pub fn say(&mut self, lines: &str) {
        self.process.as_mut().unwrap().0.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
    }

    #[track_caller]
    fn saw(&self, text: &str) {
        shows(&self.folder, "seen", text);
    }

    /// The arguments of an `in` or an `out` for it.
    fn at(&self, path: &str) -> String {
        format!(r#""ws://127.0.0.1:{}{path}", token: "{SECRET}""#, self.port)
    }
}

#[test]
#[ignore = "needs websockets in target/peers/python"]
fn each_connection_starts_with_the_first_messages_and_outlasts_an_edit() {
    let mut server = Server::plain();
    let source = format!(r#"r s = in({}, first: ["hello", {{type: "sub", args: [1, "a"]}}]);"#, server.at("/feed?v=2"));
    let network = |fields| format!(r#"stream r {{ {fields} }} {source} out("-", s); out("link", status(s));"#);
    let (folder, _dsm) = start_controlled(&network("int n;"));
    let opening = "open /feed?v=2\nhello\n{\"type\":\"sub\",\"args\":[1,\"a\"]}\n";
    server.saw(opening);
    server.say("{\"n\":1}\nparts {\"n\": 2}\nbinary 7b226e223a337d\nping\n");
    server.saw("pong");
    ["\"n\":1", "\"n\":2", "\"n\":3"].iter().for_each(|text| shows(&folder, "out", text));

    reload(&folder, &network("int n; int m;"));
    server.say("{\"n\":4,\"m\":5}\n");
    shows(&folder, "out", "\"n\":4,\"m\":5");
    assert_eq!(server.folder.read("seen").matches("open").count(), 1);

    server.say("close 4000 maintenance\n");
    shows(&folder, "err", "it closed with the code 4000: \"maintenance\"");
    server.saw(&format!("closed 4000\n{opening}"));
    shows(&folder, "link", "false");
}

#[test]
#[ignore = "needs websockets in target/peers/python"]
fn a_message_that_is_too_large_is_a_reject_and_the_run_goes_on() {
    let mut server = Server::plain();
    let (folder, _dsm) =
        start(&format!(r#"stream r {{ int n; }} r s = in({}); out("-", s); out("bad", rejects(s));"#, server.at("")));
    server.saw("open /");
    server.say("large 1048577\n{\"n\":1}\n");
    shows(&folder, "out", "\"n\":1");
    shows(&folder, "bad", "larger than the limit of 1 MiB");
    assert!(!folder.read("err").contains("lost"));

    server.say("large 17000000\n");
    shows(&folder, "err", "it sent a message of over 16 MiB");
    eventually("a second connection", || server.folder.read("seen").matches("open").count() == 2);
    server.say("{\"n\":2}\n");
    shows(&folder, "out", "\"n\":2");
    assert_eq!(folder.read("bad").lines().count(), 2);
}

#[test]
#[ignore = "needs websockets in target/peers/python"]
fn pings_find_a_peer_that_has_frozen() {
    let server = Server::plain();
    let (folder, _dsm) =
        start(&format!(r#"stream r {{ int n; }} r s = in({}, ping: 1s); out("-", s);"#, server.at("")));
    server.saw("open /");
    server.process.as_ref().unwrap().signal(Signal::STOP);
    shows(&folder, "err", "it does not answer");
    server.process.as_ref().unwrap().signal(Signal::CONT);
    shows(&folder, "err", "is connected now");
}

#[test]
#[ignore = "needs websockets in target/peers/python"]
fn a_sink_answers_pings_while_it_is_idle_and_sends_bytes_as_binary() {
    let mut server = Server::plain();
    let (_folder, mut dsm) = start(&format!(
        r#"stream r {{ string v; }} r s = in("-");
           out({0}, first: "hello", payload: {{v: v}}, filter(v == "ü", s)); out({0}, payload: hex(v), filter(v == "41", s));"#,
        server.at("")
    ));
    let mut input = dsm.0.stdin.take().unwrap();
    input.write_all("{\"v\":\"ü\"}\n".as_bytes()).unwrap();
    server.saw("hello\n{\"v\":\"ü\"}\n");
    server.say("ping\n");
    server.saw("pong");
    input.write_all(b"{\"v\":\"41\"}\n").unwrap();
    drop(input);
    assert_eq!(dsm.exit_status(), Some(0));
    server.saw("binary 41");
}

#[test]
#[cfg(feature = "tls")]
#[ignore = "needs websockets in target/peers/python"]
fn tls_checks_the_certificate_and_a_refusal_gives_its_status() {
    let mut server = Server::plain();
    server.folder.certificates();
    server.start(&["hub.pem", "hub.key"]);
    let source = |name, authority: &str, token| {
        let ca = server.folder.path(authority);
        format!(r#"r {name} = in("wss://127.0.0.1:{}", ca: {ca:?}, token: "{token}"); out("-", {name});"#, server.port)
    };
    let sources =
        [source("a", "ours.pem", SECRET), source("b", "other.pem", SECRET), source("c", "ours.pem", "nettle")];
    let (folder, _dsm) = start(&format!("stream r {{ int n; }} {}", sources.concat()));
    server.saw("open /");
    server.say("{\"n\":1}\n");
    shows(&folder, "out", "\"n\":1");
    shows(&folder, "err", "not signed by a trusted authority");
    shows(&folder, "err", "it answered 401 Unauthorized");
}

#[test]
fn what_no_request_can_hold_is_refused_by_the_check() {
    for (arguments, cause) in [
        (r#""ws://hub/a b""#, "holds no field"),
        (r#""ws://hub/{room}""#, "holds no field"),
        (r#""ws://hub", headers: "Title: Tür""#, "in ASCII"),
        (r#""ws://hub", first: {room: room}"#, "room"),
        (r#""ws://hub", ping: 0s"#, "at least"),
    ] {
        let network = format!(r#"stream r {{ string room; }} r s = in("-"); out({arguments}, s);"#);
        Folder::with(&[("n.mdsl", &network)]).dsm("check n.mdsl").says(2, &[cause]);
    }
}
