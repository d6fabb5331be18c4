//! TCP, UDP and HTTP, against peers on loopback.

use crate::support::{Folder, Running, connect, eventually, free_port};
use rustix::process::Signal;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::process::{Command, Stdio};

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn start(network: &str) -> (Folder, Running) {
    start_with("", network)
}

/// It can be reloaded, and so outlives its input.
fn start_controlled(network: &str) -> (Folder, Running) {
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
fn shows(folder: &Folder, file: &str, text: &str) {
    eventually(text, || folder.read(file).contains(text));
}

#[test]
fn half_a_line_waits_while_other_peers_go_on() {
    let (port, (server, to)) = (free_port(), listener());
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
    let port = free_port();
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
    let port = free_port();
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

/// Replaces the network, and waits for the reload.
fn reload(folder: &Folder, network: &str) {
    folder.write("n.mdsl", network);
    eventually("the control socket", || folder.path("control").exists());
    folder.dsm("reload --control control").ok();
}

#[test]
fn peers_stay_connected_while_both_ends_are_kept_or_replaced() {
    let (from, to) = (free_port(), free_port());
    let network = |round: usize| {
        let extra = if round % 4 < 2 { "" } else { "int w;" };
        format!(
            r#"stream r {{ int v; {extra} }} r s = in("tcp://127.0.0.1:{from}", listen: true);
               s |> filter(v > -{round} - 1) |> out("tcp://127.0.0.1:{to}", listen: true, payload: v);"#
        )
    };
    let (folder, _dsm) = start_controlled(&network(0));
    let (mut feed, drain) = (connect(from), connect(to));
    feed.write_all(b"w,v\n").unwrap();
    let text: String = (0..6000).map(|v| format!("7,{v}\n")).collect();
    for (round, piece) in text.as_bytes().chunks(2003).enumerate() {
        feed.write_all(piece).unwrap();
        reload(&folder, &network(round + 1));
    }
    assert!(BufReader::new(drain).lines().take(6000).map(|line| line.unwrap().parse::<i32>().unwrap()).eq(0..6000));
    assert!(!folder.read("err").contains("warning"), "{}", folder.read("err"));
}

#[test]
fn what_waits_for_an_absent_peer_outlasts_an_edit() {
    for scheme in ["tcp", "http"] {
        let (from, to) = (free_port(), free_port());
        let network = |bound| {
            format!(
                r#"stream r {{ int v; }} r s = in("tcp://127.0.0.1:{from}", listen: true); out("-", s);
                   s |> filter(v > {bound}) |> out("{scheme}://127.0.0.1:{to}", payload: v);"#
            )
        };
        let (folder, _dsm) = start_controlled(&network(1));
        connect(from).write_all(b"{\"v\":8642}\n").unwrap();
        shows(&folder, "out", "8642");
        reload(&folder, &network(2));
        assert!(!folder.read("err").contains("not sent"), "{}", folder.read("err"));
        let (mut peer, mut seen) = (TcpListener::bind(("127.0.0.1", to)).unwrap().accept().unwrap().0, Vec::new());
        while !seen.ends_with(b"8642") {
            let mut byte = [0];
            peer.read_exact(&mut byte).unwrap();
            seen.extend(byte);
        }
    }
}

#[test]
fn standard_input_keeps_its_header_and_half_a_record_when_its_source_is_replaced() {
    let (folder, mut dsm) = start_controlled(r#"stream r { int v; } r s = in("-"); out("-", s);"#);
    let mut input = dsm.0.stdin.take().unwrap();
    input.write_all(b"v,w\n1,10\n2,2").unwrap();
    shows(&folder, "out", "\"v\":1}");
    reload(&folder, r#"stream r { int v; int w; } r s = in("-"); out("-", s);"#);
    input.write_all(b"0\n").unwrap();
    drop(input);
    shows(&folder, "out", "\"v\":2,\"w\":20}");
    assert_eq!(folder.read("out").lines().count(), 2);
}

fn peak_mib(dsm: &Running) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", dsm.0.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() >> 10
}

#[test]
fn peers_that_flood_or_garble_harm_no_other() {
    let port = free_port();
    let (folder, dsm) =
        start(&format!(r#"stream r {{ int v; }} r s = in("tcp://127.0.0.1:{port}", listen: true); out("-", s);"#));
    let mut sound = connect(port);
    let before = peak_mib(&dsm);
    let noise: Vec<u8> = (0..1u32 << 20).map(|n| (n.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
    let endless = vec![b'x'; 1 << 20];
    let floods: [(&[u8], &[u8], usize); 4] = [
        (b"{\"v\":\"", &endless, 48),
        (b"{\"w\":1}\n", &noise, 2),
        (b"", &noise, 2),
        (b"\xff\xff\0\0\x10v\0", &endless, 2),
    ];
    for (v, (opening, filling, times)) in floods.into_iter().enumerate() {
        let mut bad = connect(port);
        // It may be hung up on.
        let _ = bad.write_all(opening).and_then(|()| (0..times).try_for_each(|_| bad.write_all(filling)));
        writeln!(sound, "{{\"v\":{v}}}").unwrap();
        shows(&folder, "out", &format!("\"v\":{v}}}"));
    }
    assert!(peak_mib(&dsm) < before + 32);
    assert!(folder.read("err").lines().count() < 50, "{}", folder.read("err"));
}

#[test]
fn a_peer_that_reads_nothing_holds_up_no_other_output() {
    let (from, (_stalled, to)) = (free_port(), listener());
    let (folder, dsm) = start(&format!(
        r#"stream r {{ int v; string text; }} r s = in("tcp://127.0.0.1:{from}", listen: true);
           out("tcp://127.0.0.1:{to}", payload: text, s); out("-", payload: v, s);"#
    ));
    let (mut feed, text) = (connect(from), "x".repeat(100_000));
    let before = peak_mib(&dsm);
    (1..=500).for_each(|v| writeln!(feed, "{{\"v\":{v},\"text\":\"{text}\"}}").unwrap());
    shows(&folder, "out", "\n500\n");
    shows(&folder, "err", "the backlog is at its limit");
    assert!(peak_mib(&dsm) < before + 40);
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
#[ignore = "needs OpenSSL"]
fn https_posts_only_to_a_server_that_its_authority_vouches_for() {
    let (port, server) = (free_port(), Folder::with(&[]));
    server.certificates();
    let mut command = Command::new("openssl");
    command.args(format!("s_server -quiet -accept 127.0.0.1:{port} -cert hub.pem -key hub.key").split(' '));
    command.current_dir(server.path("")).stdin(Stdio::piped()).stderr(Stdio::null());
    let _server = Running(command.stdout(File::create(server.path("seen")).unwrap()).spawn().unwrap());
    let post = |ca: &str| {
        let file = server.path(&format!("{ca}.pem"));
        start(&format!(
            r#"stream r {{ int v; }} r s = in("two.json"); out("https://127.0.0.1:{port}/{ca}", ca: {file:?}, s);"#
        ))
    };
    drop(connect(port));
    shows(&post("other").0, "err", "certificate");
    let _trusting = post("ours");
    shows(&server, "seen", "\"v\":1}");
    assert!(server.read("seen").starts_with("POST /ours "));
}
