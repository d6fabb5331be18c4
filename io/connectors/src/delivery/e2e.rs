//! Store and forward, to peers on loopback.

use crate::journal::{Gateway, checkpoint, has_logged, is_degraded};
use crate::support::{Folder, Running, connect, eventually, free_port};
use dsm_harness::{Fault, Live};
use dsm_runtime::disk::{Entry, Format, RealDisk, RecordReader, RecordWriter};
use dsm_runtime::{OperatorSpec, Options};
use rustix::process::Signal;
use serde_json::json;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

fn network(location: String) -> Vec<OperatorSpec> {
    let out = OperatorSpec::new("out", "o").param("location", location).param("payload", "v").input("a");
    vec![OperatorSpec::new("push", "a").declare(&["string v"]), out]
}

/// A sink that waits for its peer to connect.
pub fn listening(port: u16) -> Vec<OperatorSpec> {
    let mut network = network(format!("tcp://127.0.0.1:{port}"));
    network[1] = network[1].clone().param("listen", true);
    network
}

fn push(live: &mut Live, text: &str) {
    live.push("a", &[json!({ "v": text })]);
    live.advance(1000);
}

/// All that a new peer is sent, up to a last message.
pub fn drain(live: &mut Live, port: u16) -> Vec<String> {
    push(live, "end");
    BufReader::new(connect(port)).lines().map(Result::unwrap).take_while(|line| line != "end").collect()
}

#[test]
fn a_backlog_larger_than_memory_outlasts_a_crash_in_order_and_up_to_its_limit() {
    let sync = std::time::Duration::from_secs(60);
    let port = free_port();
    let gateway = Gateway { backlog_bytes: 10 << 20, sync, ..Gateway::new() };
    let message = |n: usize| format!("{n:02}{}", "x".repeat(500_000));
    let mut live = gateway.start(&listening(port), 0).unwrap();
    (0..20).for_each(|n| push(&mut live, &message(n)));
    checkpoint(&mut live);
    (20..22).for_each(|n| push(&mut live, &message(n)));
    assert!(has_logged(&live, &["at its limit of 10 MiB"]));
    gateway.kill(live);
    let mut live = gateway.start(&listening(port), 120_000).unwrap();
    assert!(drain(&mut live, port) == (2..22).map(message).collect::<Vec<_>>());
}

#[test]
fn what_waits_through_a_restart_still_expires() {
    // The second clock has gone back, so the age of what waits is unknown.
    for (now, sent) in [(1_030_000, &["old", "new"][..]), (1_061_000, &["new"]), (0, &[])] {
        let gateway = Gateway::new();
        let port = free_port();
        let mut network = listening(port);
        network[1] = network[1].clone().param("expire", "1min");
        let mut live = gateway.start(&network, 1_000_000).unwrap();
        push(&mut live, "old");
        live.advance(20_000);
        push(&mut live, "new");
        gateway.kill(live);
        let mut live = gateway.start(&network, now).unwrap();
        live.manager.poll();
        assert_eq!(drain(&mut live, port), sent);
        assert_eq!(has_logged(&live, &["expired after waiting 1min"]), sent.len() < 2);
    }
}

#[test]
fn a_message_that_only_the_journal_has_is_as_old_as_its_input() {
    for (now, sent) in [(1_030_000, &["old"][..]), (1_061_000, &[]), (0, &[])] {
        let gateway = Gateway::new();
        let port = free_port();
        let mut network = listening(port);
        network[1] = network[1].clone().param("expire", "1min");
        let mut live = gateway.start(&network, 1_000_000).unwrap();
        push(&mut live, "old");
        gateway.kill(live);
        std::fs::remove_dir_all(gateway.folder.path("state/backlog")).unwrap();
        let mut live = gateway.start(&network, now).unwrap();
        assert_eq!(drain(&mut live, port), sent);
    }
}

#[test]
fn whichever_step_fails_nothing_safe_is_lost_or_repeated() {
    // Delivers 0 and 1, and leaves 2 and 3 waiting. Gives how many were taken in good health.
    let run = |gateway: &Gateway, port| {
        let Ok(mut live) = gateway.start(&listening(port), 0) else { return 0 };
        let mut peer = Some(connect(port));
        let mut safe = 0;
        for n in 0..4 {
            push(&mut live, &n.to_string());
            peer.iter_mut().for_each(|peer| peer.read_exact(&mut [0; 2]).unwrap());
            if n == 1 {
                // The sink hangs up in turn once it has seen the peer go.
                let mut peer = peer.take().unwrap();
                peer.shutdown(std::net::Shutdown::Write).and_then(|()| peer.read_to_end(&mut Vec::new())).unwrap();
            }
            safe += usize::from(safe == n && live.manager.handle().health().degraded().is_empty());
        }
        // A peer takes what waits, unknown to the disk, so that the sink closes at once.
        gateway.disk.die();
        let _peer = connect(port);
        gateway.kill(live);
        safe
    };
    let sound = Gateway::new();
    assert_eq!(run(&sound, free_port()), 4);
    std::thread::scope(|scope| {
        for fault in Fault::ALL {
            let steps = sound.disk.steps();
            scope.spawn(move || {
                for step in 0..steps {
                    let gateway = Gateway::new();
                    let port = free_port();
                    gateway.disk.fail_at(step, fault);
                    let safe = run(&gateway, port);
                    gateway.disk.power_cut_seeded(step);
                    let sent = drain(&mut gateway.start(&listening(port), 60_000).unwrap(), port);
                    for n in 0..4 {
                        let times = sent.iter().filter(|line| **line == n.to_string()).count();
                        // The record of the first delivery may have failed just after health was looked at.
                        let is_right =
                            if n < safe && (n, safe) != (0, 1) { times == usize::from(n >= 2) } else { times <= 1 };
                        assert!(is_right, "{fault:?} at step {step}, with {safe} safe: {sent:?}");
                    }
                }
            });
        }
    });
}

#[test]
fn on_a_full_disk_messages_wait_in_memory_and_keep_their_order() {
    let gateway = Gateway::new();
    let port = free_port();
    let mut live = gateway.start(&listening(port), 0).unwrap();
    push(&mut live, "a");
    gateway.disk.fail_at(gateway.disk.steps(), Fault::Full);
    push(&mut live, "b");
    gateway.disk.mend();
    push(&mut live, "c");
    checkpoint(&mut live);
    assert!(is_degraded(&live, "backlog"));
    assert_eq!(drain(&mut live, port), ["a", "b", "c"]);
    checkpoint(&mut live);
    assert!(!is_degraded(&live, "backlog"));
}

#[test]
fn version_1_of_a_backlog_is_read() {
    let gateway = Gateway::new();
    let port = free_port();
    let mut live = gateway.start(&listening(port), 0).unwrap();
    ["on", "off"].iter().for_each(|text| push(&mut live, text));
    live.manager.finish().unwrap();
    gateway.lay("backlog-1.log", "backlog");
    assert_eq!(drain(&mut gateway.start(&listening(port), 60_000).unwrap(), port), ["on", "off"]);
}

/// The fixture holds `on`, and a message that names the variable `PATH`.
#[test]
fn version_2_of_a_backlog_is_read() {
    let gateway = Gateway::new();
    let port = free_port();
    let mut network = listening(port);
    network[1] = network[1].clone().param("payload", r#"if(v == "on", v, v + env("PATH"))"#);
    let mut live = gateway.start(&network, 0).unwrap();
    ["on", "path="].iter().for_each(|text| push(&mut live, text));
    live.manager.finish().unwrap();
    gateway.lay("backlog-2.log", "backlog");
    let _live = gateway.start(&network, 60_000).unwrap();
    let sent: Vec<String> = BufReader::new(connect(port)).lines().map(Result::unwrap).take(2).collect();
    assert_eq!(sent, ["on".into(), format!("path={}", std::env::var("PATH").unwrap())]);
}

#[test]
fn a_message_from_before_all_time_is_still_in_the_backlog() {
    let gateway = Gateway::new();
    let port = free_port();
    let mut live = gateway.start(&listening(port), 0).unwrap();
    live.push("a", &[json!({ "v": "on" })]);
    live.manager.finish().unwrap();
    let file = gateway.files("backlog").remove(0);
    let format = Format { name: "backlog", magic: *b"dsm-bklg", version: 2 };
    let mut reader = RecordReader::open(&RealDisk, &file, &format).unwrap();
    let Entry::Record(_, taken) = reader.read().unwrap() else { panic!("the backlog is empty") };
    // In place of its time, which is one byte, the least that postcard can write.
    let record = [&taken[..1], &[0xFF; 9], &[1], &taken[2..]].concat();
    let mut writer = RecordWriter::create(&RealDisk, &file, &format).unwrap();
    writer.push(&record).and_then(|_| writer.flush()).unwrap();
    assert_eq!(drain(&mut gateway.start(&listening(port), 60_000).unwrap(), port), ["on"]);
}

#[test]
fn a_change_does_not_wait_for_a_removed_sink_whose_peer_is_down() {
    for scheme in ["tcp", "http", "mqtt"] {
        let mut live = Live::new(dsm_catalogue::catalogue(), Options::default(), 0);
        let port = free_port();
        let network = network(format!("{scheme}://127.0.0.1:{port}{}", if scheme == "tcp" { "" } else { "/x" }));
        live.apply(&network).unwrap();
        push(&mut live, "on");
        live.apply(&network[..1]).unwrap();
        // Had the change waited, the message would be a reject by now.
        assert!(!has_logged(&live, &["not sent"]), "{scheme}");
        // Its manager would wait for the sink at the end, and the test need not.
        std::thread::spawn(move || drop(live));
    }
}

/// Reads a request, and gives its body.
fn body(peer: &mut BufReader<TcpStream>) -> String {
    let head: Vec<String> = peer.lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let size = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
    std::io::read_to_string(peer.take(size)).unwrap()
}

#[test]
fn an_answered_post_survives_sigkill_and_only_the_post_in_flight_is_repeated() {
    let from = free_port();
    let to = free_port();
    let network = format!(
        r#"stream r {{ int v; }} r s = in("http://127.0.0.1:{from}/"); out("http://127.0.0.1:{to}/", payload: v, s);"#
    );
    let folder = Folder::with(&[("n.mdsl", &network)]);
    let start = || {
        let log = std::fs::File::create(folder.path("err")).unwrap();
        Running(folder.command("run n.mdsl --state state --sync-every 0").stderr(log).spawn().unwrap())
    };
    let post = |v: i32| {
        eventually("a post to be taken", || {
            let mut stream = connect(from);
            write!(stream, "POST / HTTP/1.1\r\nhost: x\r\ncontent-length: 7\r\n\r\n{{\"v\":{v}}}").unwrap();
            BufReader::new(stream).lines().next().unwrap().unwrap().contains("204")
        });
    };
    let mut dsm = start();
    post(1);
    dsm.signal(Signal::TERM);
    assert_eq!(dsm.exit_status(), Some(0));
    assert!(folder.read("err").contains("until the next run: 1"), "{}", folder.read("err"));
    let dsm = start();
    (2..=4).for_each(post);
    drop(dsm);
    let server = TcpListener::bind(("127.0.0.1", to)).unwrap();
    for expected in [&["1", "2", "3"][..], &["3", "4"]] {
        let _dsm = start();
        let mut peer = BufReader::new(server.accept().unwrap().0);
        for (at, text) in expected.iter().enumerate() {
            if at > 0 {
                peer.get_mut().write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
            }
            assert_eq!(body(&mut peer), *text);
        }
    }
}

#[test]
fn a_run_over_files_fails_if_its_peer_stays_down() {
    std::thread::scope(|scope| {
        for location in ["tcp://HOST", "http://HOST/x", "mqtt://HOST/x"] {
            scope.spawn(move || {
                let location = location.replace("HOST", &format!("127.0.0.1:{}", free_port()));
                let network = format!(r#"stream r {{ int v; }} r s = in("two.json"); out("{location}", s);"#);
                let folder = Folder::with(&[("n.mdsl", &network), ("two.json", "{\"v\":1}\n{\"v\":2}\n")]);
                folder.dsm("run n.mdsl").says(1, &["cannot deliver to", "messages not delivered: 2"]);
            });
        }
    });
}

#[test]
fn a_backlog_holds_one_descriptor() {
    let from = free_port();
    let to = free_port();
    let mut network = format!(r#"stream r {{ int v; }} r s = in("tcp://127.0.0.1:{from}", listen: true);"#);
    network.extend((0..5).map(|n| format!(r#"out("mqtt://127.0.0.1:{to}/{n}", s);"#)));
    let folder = Folder::with(&[("n.mdsl", &network)]);
    let dsm = Running(folder.command("run n.mdsl --state state").stderr(std::process::Stdio::null()).spawn().unwrap());
    connect(from).write_all(b"{\"v\":1}\n").unwrap();
    let open_backlogs = || {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", dsm.0.id())).unwrap().flatten();
        let files = descriptors.filter_map(|entry| entry.path().read_link().ok());
        files.filter(|path| path.to_string_lossy().contains("/backlog/")).count()
    };
    let written = || folder.path("state/backlog").read_dir().map_or(0, Iterator::count);
    eventually("one for each backlog", || written() == 5 && open_backlogs() == 5);
}
