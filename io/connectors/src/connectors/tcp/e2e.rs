//! TCP, through the `dsm` binary.

use crate::connectors::{listener, reload, shows, start, start_controlled};
use crate::support::{Folder, Running, connect, eventually, free_port};
use rustix::process::Signal;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

#[test]
fn half_a_line_waits_while_other_peers_go_on() {
    let port = free_port();
    let (server, to) = listener();
    let (folder, _dsm) = start(&format!(
        r#"stream r {{ float v; }} r s = in("tcp://127.0.0.1:{port}", listen: true, format: json);
           out("tcp://127.0.0.1:{to}", payload: v, s);"#
    ));
    let mut slow = connect(port);
    let mut other = connect(port);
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

#[test]
fn peers_stay_connected_while_both_ends_are_kept_or_replaced() {
    let from = free_port();
    let to = free_port();
    let network = |round: usize| {
        let extra = if round % 4 < 2 { "" } else { "int w;" };
        format!(
            r#"stream r {{ int v; {extra} }} r s = in("tcp://127.0.0.1:{from}", listen: true);
               s |> filter(v > -{round} - 1) |> out("tcp://127.0.0.1:{to}", listen: true, payload: v);"#
        )
    };
    let (folder, _dsm) = start_controlled(&network(0));
    let mut feed = connect(from);
    let drain = connect(to);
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
        let from = free_port();
        let to = free_port();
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
        let mut peer = TcpListener::bind(("127.0.0.1", to)).unwrap().accept().unwrap().0;
        let mut seen = Vec::new();
        while !seen.ends_with(b"8642") {
            let mut byte = [0];
            peer.read_exact(&mut byte).unwrap();
            seen.extend(byte);
        }
    }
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
    let from = free_port();
    let (_stalled, to) = listener();
    let (folder, dsm) = start(&format!(
        r#"stream r {{ int v; string text; }} r s = in("tcp://127.0.0.1:{from}", listen: true);
           out("tcp://127.0.0.1:{to}", payload: text, s); out("-", payload: v, s);"#
    ));
    let mut feed = connect(from);
    let text = "x".repeat(100_000);
    let before = peak_mib(&dsm);
    (1..=500).for_each(|v| writeln!(feed, "{{\"v\":{v},\"text\":\"{text}\"}}").unwrap());
    shows(&folder, "out", "\n500\n");
    shows(&folder, "err", "the backlog is at its limit");
    assert!(peak_mib(&dsm) < before + 40);
}

#[test]
fn idle_peers_make_room_for_one_that_has_something_to_say() {
    let port = free_port();
    let (folder, _dsm) =
        start(&format!(r#"stream r {{ int v; }} r s = in("tcp://127.0.0.1:{port}", listen: true); out("-", s);"#));
    let mut device = connect(port);
    device.write_all(b"{\"v\":1}\n").unwrap();
    shows(&folder, "out", "\"v\":1");
    let _idle: Vec<_> = (0..300).map(|_| connect(port)).collect();
    connect(port).write_all(b"{\"v\":2}\n").unwrap();
    shows(&folder, "out", "\"v\":2");
    device.write_all(b"{\"v\":3}\n").unwrap();
    shows(&folder, "out", "\"v\":3");
}
