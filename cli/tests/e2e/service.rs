//! What dsm tells a service manager: that it is ready, that it reloads, and that its engine makes progress.

use crate::support::{Folder, Running, eventually, free_port, root};
use dsm_runtime::{Catalogue, Manager, Monitor, Options};
use rustix::process::Signal;
use std::io::Write;
use std::os::unix::net::UnixDatagram;
use std::process::{Command, Stdio};
use std::time::Duration;

const SOURCE: &str = r#"stream r { int n; } r s = in("-", format: json);"#;
const FED: &str = "WATCHDOG=1\n";

/// A run of `n.mdsl` with a watchdog of 0.1 s. Nobody reads its standard output.
struct Service {
    run: Running,
    socket: UnixDatagram,
    folder: Folder,
}

impl Service {
    fn start(folder: Folder, statements: &str) -> Self {
        folder.write("n.mdsl", &format!("{SOURCE} {statements}"));
        let socket = UnixDatagram::bind(folder.path("notify")).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let mut command = folder.command("run n.mdsl --control control --state state --checkpoint-every 100ms");
        command.env("NOTIFY_SOCKET", folder.path("notify")).env("WATCHDOG_USEC", "100000").env("FAULT", "hangs");
        let log = std::fs::File::create(folder.path("log")).unwrap();
        let run = Running(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap());
        let service = Self { run, socket, folder };
        assert_eq!(service.next_with("READY"), "READY=1\nSTATUS=running\n");
        service
    }

    /// The next message that holds this text.
    #[track_caller]
    fn next_with(&self, text: &str) -> String {
        let mut message = String::new();
        eventually(text, || {
            let mut buffer = [0; 4096];
            let size = self.socket.recv(&mut buffer).unwrap_or_else(|_| panic!("{}", self.folder.read("log")));
            message = String::from_utf8_lossy(&buffer[..size]).into();
            message.contains(text)
        });
        message
    }

    fn feed(&self, text: &str) {
        self.run.0.stdin.as_ref().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Demands more signs of life than the socket can hold from before, and for longer than the manager may be busy.
    #[track_caller]
    fn stays_alive(&self) {
        (0..80).for_each(|_| drop(self.next_with(FED)));
    }
}

#[test]
fn it_reports_each_reload_and_its_stop() {
    let mut service = Service::start(Folder::with(&[]), r#"out("all.jsonl", s);"#);
    service.run.signal(Signal::HUP);
    assert!(service.next_with("RELOADING=1").contains("MONOTONIC_USEC="));
    assert_eq!(service.next_with("READY"), "READY=1\nSTATUS=running\n");

    service.folder.write("n.mdsl", "a mistake");
    let mut reload = Running(service.folder.command("reload --control control").stderr(Stdio::null()).spawn().unwrap());
    service.next_with("RELOADING=1");
    assert!(service.next_with("READY").contains("the last reload was refused"));
    assert_ne!(reload.exit_status(), Some(0));

    service.run.signal(Signal::TERM);
    service.next_with("STOPPING=1");
    assert_eq!(service.run.exit_status(), Some(0));
}

#[test]
fn the_watchdog_goes_hungry_for_as_long_as_a_stage_is_stuck() {
    let folder = Folder::with(&[]);
    crate::plugins::compile(&folder, root().join("cli/tests/plugins/faulty.c"), "faulty.so");
    assert!(Command::new("mkfifo").arg(folder.path("go-on")).status().unwrap().success());
    let service = Service::start(folder, r#"plugin "faulty.so"; hung = echo(s); out("all.jsonl", hung);"#);
    service.feed("{\"n\":1}\n");
    assert!(service.next_with("`hung`").contains("has made no progress"));

    service.socket.set_read_timeout(Some(Duration::from_millis(500))).unwrap();
    assert!(service.socket.recv(&mut [0; 64]).is_err());
    service.socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    service.folder.write("go-on", "");
    assert_eq!(service.next_with(FED), "WATCHDOG=1\nSTATUS=running\n");
}

#[test]
fn a_slow_script_feeds_the_watchdog() {
    let folder = Folder::with(&[("f.lua", "function on_tuple(t) while true do end end")]);
    let service = Service::start(folder, r#"out("all.jsonl", lua("f.lua", timeout: 1h, s));"#);
    service.feed("{\"n\":1}\n");
    service.stays_alive();
}

#[test]
fn a_peer_that_is_down_and_a_blocked_pipe_feed_the_watchdog() {
    let long = "x".repeat(10_000);
    let outputs = format!(r#"out("tcp://127.0.0.1:{}", s); out("-", payload: "{long}" + string(n), s);"#, free_port());
    let service = Service::start(Folder::with(&[]), &outputs);
    service.feed(&"{\"n\":1}\n".repeat(500));
    service.stays_alive();
}

#[test]
#[cfg(feature = "knowledge")]
fn a_network_that_waits_for_a_store_feeds_the_watchdog() {
    let store = format!(r#"store "http://127.0.0.1:{}/sparql", outage: wait;"#, free_port());
    let asked = r#"out("all.jsonl", tag({ ASK { ?s ?p $n } }, s));"#;
    let service = Service::start(Folder::with(&[]), &format!("{store} {asked}"));
    service.feed("{\"n\":1}\n");
    service.stays_alive();
    assert!(service.folder.read("log").contains("tuples wait for it"));
}

#[test]
fn a_manager_is_stalled_until_it_is_polled() {
    let mut manager = Manager::new(Catalogue::default(), Options::default());
    let mut monitor = Monitor::new(manager.handle());
    assert!(monitor.stalled_manager().is_none());
    eventually("the stall", || monitor.stalled_manager().is_some());
    manager.poll();
    assert!(monitor.stalled_manager().is_none());
}
