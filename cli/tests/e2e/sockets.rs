//! TCP, UDP and HTTP, against peers on loopback.

use crate::support::{Folder, Running, eventually};
use rustix::process::Signal;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn start(network: &str) -> (Folder, Running) {
    let folder = Folder::with(&[("n.mdsl", network), ("two.json", "{\"v\":1}\n{\"v\":2}\n")]);
    let file = |name| File::create(folder.path(name)).unwrap();
    let child = folder.command("run n.mdsl").stdout(file("out")).stderr(file("err")).spawn().unwrap();
    (folder, Running(child))
}

fn connect(port: u16) -> TcpStream {
    let mut stream = None;
    eventually("the listener", || {
        stream = TcpStream::connect(("127.0.0.1", port)).ok();
        stream.is_some()
    });
    stream.unwrap()
}

#[track_caller]
fn shows(folder: &Folder, file: &str, text: &str) {
    eventually(text, || folder.read(file).contains(text));
}

#[test]
fn half_a_line_waits_while_other_peers_go_on() {
    let (port, (server, to)) = (listener().1, listener());
    let (folder, _dsm) = start(&format!(
        r#"stream r {{ float v; }} r s = in("tcp://127.0.0.1:{port}", listen: true, format: json);
           out("tcp://127.0.0.1:{to}", payload: v, s);"#
    ));
    let (mut slow, mut other) = (connect(port), connect(port));
    let mut lines = BufReader::new(server.accept().unwrap().0).lines().map(Result::unwrap);
    slow.write_all(b"{\"v\":4").unwrap();
    connect(port).write_all(b"{\"v\":9").unwrap();
    other.write_all(b"{\"v\":7.5}\n").unwrap();
    assert_eq!(lines.next().unwrap(), "7.5");
    slow.write_all(b"8.25}\n").unwrap();
    assert_eq!(lines.next().unwrap(), "48.25");
    shows(&folder, "err", "tcp://127.0.0.1");
}

#[test]
fn a_quiet_source_closes_its_window_whatever_a_device_says_the_time_is() {
    let (server, port) = listener();
    let (folder, _dsm) = start(&format!(
        r#"stream r {{ time ts; int v; }} r s = in("urn:meter", "127.0.0.1", {port}, lateness: 100ms);
           n = aggregate(total = sum(v), window: batch(1s), s); out("-", n);
           link = status(s); out("link.json", link);"#
    ));
    let mut peer = server.accept().unwrap().0;
    peer.write_all(b"{\"ts\":\"2099-01-01T00:00:00Z\",\"v\":3}\n{\"ts\":\"1971-01-01T00:00:00Z\",\"v\":4}\n").unwrap();
    shows(&folder, "out", "\"total\":7");
    shows(&folder, "err", "the arrival time is used");
    drop(peer);
    let _again = server.accept().unwrap();
    eventually("three changes", || folder.read("link.json").matches("connected").count() == 3);
}

#[test]
fn datagrams_go_in_and_out() {
    let [ours, theirs] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    let (to, from) = (ours.local_addr().unwrap(), theirs.local_addr().unwrap());
    drop(theirs);
    let (folder, _dsm) = start(&format!(
        r#"stream r {{ int v; }} r s = in("udp://{from}"); out("udp://{to}", payload: v + 1, s);
           link = status(s); out("-", link);"#
    ));
    shows(&folder, "out", "true");
    ours.send_to(b"{\"v\":", from).unwrap();
    ours.send_to(b"{\"v\":41}", from).unwrap();
    let mut datagram = [0; 16];
    let size = ours.recv(&mut datagram).unwrap();
    assert_eq!(&datagram[..size], b"42");
}

#[test]
fn http_answers_say_what_was_admitted() {
    let port = listener().1;
    let (folder, _dsm) = start(&format!(
        r#"stream r {{ int v; }} r a = in("http://127.0.0.1:{port}/a", token: "sesame"); out("-", a);
           r b = in("http://127.0.0.1:{port}/b", format: json); out("b.json", b); link = status(b); out("up", link);"#
    ));
    shows(&folder, "up", "true");
    let post = |path: &str, token: &str, size: usize, body: &str| {
        let mut stream = connect(port);
        let head =
            format!("POST {path} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\ncontent-length: {size}");
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        BufReader::new(stream).lines().next().unwrap().unwrap()[9..12].to_string()
    };
    let _stalled = connect(port);
    assert_eq!(post("/a", "guess", 7, "{\"v\":1}"), "401");
    assert_eq!(post("/c", "", 7, "{\"v\":1}"), "404");
    assert_eq!(post("/b", "", 3, "{\"v"), "400");
    assert_eq!(post("/b", "", 2 << 20, ""), "413");
    assert_eq!(post("/a", "sesame", 7, "{\"v\":5}"), "204");
    shows(&folder, "out", "\"v\":5");
    assert_eq!(folder.read("out").lines().count(), 1);
}

#[test]
fn a_post_is_repeated_after_503_and_rejected_after_400() {
    let (server, port) = listener();
    let (folder, mut dsm) = start(&format!(
        r#"stream r {{ int v; }} r s = in("two.json"); out("http://127.0.0.1:{port}/v/{{v}}", payload: v, token: "abc", s);"#
    ));
    for (path, status) in [("/v/1", 503), ("/v/1", 200), ("/v/2", 400)] {
        let mut stream = BufReader::new(server.accept().unwrap().0);
        let head: Vec<_> = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert_eq!(head[0], format!("POST {path} HTTP/1.1"));
        assert!(head.iter().any(|line| line.ends_with("Bearer abc")));
        stream.read_exact(&mut [0]).unwrap();
        write!(stream.get_mut(), "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
    }
    assert_eq!(dsm.exit_status(), Some(0));
    shows(&folder, "err", "the server answered 400");
}

#[test]
fn a_listening_output_keeps_its_records_for_the_first_peer() {
    let port = listener().1;
    let (folder, mut dsm) = start(&format!(
        r#"stream r {{ int v; }} r s = in("two.json"); out("tcp://127.0.0.1:{port}", listen: true, payload: v, s);"#
    ));
    assert_eq!(std::io::read_to_string(connect(port)).unwrap(), "1\n2\n");
    assert_eq!(dsm.exit_status(), Some(0), "{}", folder.read("err"));
}

#[test]
fn a_taken_address_is_an_error_and_a_missing_peer_a_warning() {
    let (taken, port) = listener();
    let network =
        |options| format!(r#"stream r {{ int v; }} r s = in("tcp://127.0.0.1:{port}"{options}); out("-", s);"#);
    Folder::with(&[("n.mdsl", &network(", listen: true"))]).dsm("run n.mdsl").says(1, &["cannot listen on"]);
    Folder::with(&[("n.mdsl", &network(", token: \"x\""))]).dsm("check n.mdsl").says(2, &["does not apply"]);
    drop(taken);
    let (folder, mut dsm) = start(&network(""));
    shows(&folder, "err", "cannot connect");
    dsm.signal(Signal::TERM);
    assert_eq!(dsm.exit_status(), Some(0));
}
