//! What the tests of the connectors share when they run the `dsm` binary, and the tests of no single connector.

use crate::support::{Folder, Running, eventually, free_port};
use rustix::process::Signal;
use std::fs::File;
use std::net::TcpListener;
use std::process::Stdio;

/// One of each type, with hard values, and then nulls.
#[cfg(any(feature = "parquet", feature = "postgres", feature = "sqlite"))]
pub const EVERY_TYPE: &str = r#"{"ts":"2027-02-03T04:05:06.789Z","n":-9223372036854775808,"x":0.1,"ok":true,"a \"b\"; --":"it's \"Küche\"\n'); DROP TABLE t; --","at":"0099-01-02T03:04:05.000Z","took":90.5,"raw":"AP8Q","list":[1.5,null],"slot":{"name":"a","start":"2027-01-01T00:00:00.000Z"}}
{"ts":"2027-02-03T04:05:07.000Z","n":null,"x":null,"ok":null,"a \"b\"; --":null,"at":null,"took":null,"raw":null,"list":null,"slot":null}
{"ts":"2027-02-03T04:05:08.000Z","n":0,"x":1e+300,"ok":false,"a \"b\"; --":"","at":null,"took":-0.001,"raw":null,"list":[],"slot":{"name":null,"start":null}}
"#;
#[cfg(any(feature = "parquet", feature = "postgres", feature = "sqlite"))]
pub const EVERY_TYPE_STREAM: &str = r#"stream slot_type { string name; time start; }
    stream r { time ts; int n; float x; bool ok; string `a "b"; --`; time at; duration took; bytes raw; [float] list; slot_type slot; }"#;

pub fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

pub fn start(network: &str) -> (Folder, Running) {
    start_with("", network)
}

/// It can be reloaded, and so outlives its input.
pub fn start_controlled(network: &str) -> (Folder, Running) {
    start_with("--control control", network)
}

fn start_with(options: &str, network: &str) -> (Folder, Running) {
    let folder = Folder::with(&[("n.mdsl", network), ("two.json", "{\"v\":1}\n{\"v\":2}\n")]);
    let file = |name| File::create(folder.path(name)).unwrap();
    let mut command = folder.command(&format!("run n.mdsl {options}"));
    let child = command.stdin(Stdio::piped()).stdout(file("out")).stderr(file("err")).spawn().unwrap();
    (folder, Running(child))
}

#[track_caller]
pub fn shows(folder: &Folder, file: &str, text: &str) {
    eventually(text, || folder.read(file).contains(text));
}

/// Replaces the network, and waits for the reload.
pub fn reload(folder: &Folder, network: &str) {
    folder.write("n.mdsl", network);
    eventually("the control socket", || folder.path("control").exists());
    folder.dsm("reload --control control").ok();
}

#[test]
fn a_location_from_the_environment_is_checked_and_never_shown() {
    let port = free_port();
    let network = r#"stream r { int v; } r s = in("two.json"); out(env("HOOK"), payload: v, expire: 50ms, s);
        stream t { string id from $topic[2]; } t m = in(env("HUB") + "/a/+", qos: 0); out("-", m);"#;
    let folder = Folder::with(&[("n.mdsl", network), ("two.json", "{\"v\":1}\n")]);
    let mut command = folder.command("run n.mdsl --rejects rejects");
    command.env("HOOK", format!("http://localhost:{port}/quince/{{v}}")).env("HUB", format!("MQTT://localhost:{port}"));
    let mut dsm = Running(command.stderr(File::create(folder.path("err")).unwrap()).spawn().unwrap());
    ["cannot connect", "expired"].iter().for_each(|text| shows(&folder, "err", text));
    dsm.signal(Signal::TERM);
    assert_eq!(dsm.exit_status(), Some(0));
    let shown = folder.read("err") + &folder.read("rejects") + &folder.dsm("compile n.mdsl").ok();
    assert!(!shown.contains("quince") && !shown.contains("localhost"), "{shown}");
}

#[test]
fn a_bad_stamp_from_a_socket_is_replaced_and_its_sender_named_but_a_data_clock_rejects_it() {
    use std::io::Write;
    const RECORD: &str = "{\"ts\":\"0000-00-00T00:00:00\",\"v\":7}\n";
    for (scheme, options) in [("tcp", ", listen: true"), ("udp", ""), ("http", ""), ("http", ", clock: data")] {
        let port = free_port();
        let (folder, _dsm) = start(&format!(
            r#"stream r {{ time ts; int v; }} r s = in("{scheme}://127.0.0.1:{port}"{options}); out("-", s);
               link = status(s); out("link", link);"#
        ));
        shows(&folder, "link", "connected");
        let head = format!("POST / HTTP/1.1\r\nhost: x\r\ncontent-length: {}\r\n\r\n", RECORD.len());
        let mut stream = (scheme != "udp").then(|| crate::support::connect(port));
        match &mut stream {
            Some(stream) => write!(stream, "{}{RECORD}", if scheme == "http" { &head } else { "" }).unwrap(),
            None => {
                let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
                socket.send_to(RECORD.as_bytes(), ("127.0.0.1", port)).unwrap();
            }
        }
        if options.contains("data") {
            shows(&folder, "err", "is not read as a time");
        } else {
            shows(&folder, "out", "\"v\":7");
            shows(&folder, "err", "127.0.0.1: a record's stamp is missing or unreadable");
        }
    }
}
