//! The clocks of real sources, under a wall clock that the test moves.

use crate::support::{Folder, connect, eventually, free_port};
use dsm_harness::Live;
use dsm_runtime::{OperatorSpec, Options, Stats};
use std::io::Write;
use std::net::TcpStream;

/// 2026-05-04T09:00:00Z.
const NINE: i64 = 1_777_885_200_000;
const MINUTE: i64 = 60_000;

/// Counts the tuples of `source`, which is named `s`, by the minute.
fn counting(source: OperatorSpec) -> Live {
    let mut live = Live::new(dsm_catalogue::catalogue(), Options::default(), NINE);
    let count = OperatorSpec::new("aggregate", "m").param("fields", vec!["n = count()"]).param("window", "batch(1min)");
    live.apply(&[source, count.input("s"), OperatorSpec::new("collect", "minutes").input("m")]).unwrap();
    live
}

fn listening(fields: &[&str], options: impl FnOnce(OperatorSpec) -> OperatorSpec) -> (Live, TcpStream) {
    let port = free_port();
    let source = OperatorSpec::new("in", "s").param("location", format!("tcp://127.0.0.1:{port}"));
    (counting(options(source.param("listen", true).declare(fields))), connect(port))
}

fn stats(live: &Live) -> Stats {
    live.manager.operators().into_iter().find(|operator| operator.name == "s").unwrap().stats
}

fn counter(live: &Live, name: &str) -> u64 {
    stats(live).counts.get(name).copied().unwrap_or(0)
}

/// Sends a record with each stamp, in seconds, and waits until the source has them.
fn send(live: &Live, to: &mut impl Write, stamps: &[i64]) {
    let received = || stats(live).received;
    let wanted = received() + stamps.len() as u64;
    stamps.iter().for_each(|stamp| to.write_all(format!("{{\"ts\":{stamp},\"v\":1}}\n").as_bytes()).unwrap());
    eventually("the records", || received() == wanted);
}

/// Lets time pass, and gives the first minute that closes: its start and its count.
fn first_minute(live: &mut Live, after: i64) -> (i64, i64) {
    live.advance(0);
    assert!(live.rows("minutes").is_empty());
    live.advance(after);
    eventually("the window", || !live.rows("minutes").is_empty());
    let row = &live.rows("minutes")[0];
    (row["ts"].as_i64().unwrap() + 1 - MINUTE, row["n"].as_i64().unwrap())
}

#[test]
fn a_window_closes_in_silence() {
    let (mut live, mut peer) = listening(&["int v"], |source| source);
    for pause in [7000, 24_000] {
        live.advance(pause);
        send(&live, &mut peer, &[0]);
    }
    live.advance(28_999);
    assert_eq!(first_minute(&mut live, 1), (NINE, 2));
}

#[test]
fn wrong_device_clocks_take_their_arrival_time_and_make_nothing_late() {
    let (mut live, mut peer) = listening(&["time ts", "int v"], |source| source);
    live.advance(12_900);
    let now = NINE / 1000 + 12;
    send(&live, &mut peer, &[now + 900, now, now + 400_000_000, now - 1, 35, now]);
    assert_eq!(first_minute(&mut live, MINUTE), (NINE, 6));
    assert_eq!((counter(&live, "restamped"), counter(&live, "late")), (3, 0));
}

#[test]
fn a_step_of_the_gateways_clock_makes_nothing_late() {
    for step in [200 * MINUTE, -200 * MINUTE] {
        let (mut live, mut peer) = listening(&["time ts", "int v"], |source| source);
        send(&live, &mut peer, &[NINE / 1000]);
        live.step(step);
        send(&live, &mut peer, &[(NINE + step) / 1000 + 1]);
        live.advance(2 * MINUTE);
        eventually("both", || live.rows("minutes").iter().map(|row| row["n"].as_i64().unwrap()).sum::<i64>() == 2);
        assert_eq!(counter(&live, "restamped") + counter(&live, "late"), 0);
    }
}

#[test]
fn a_replay_follows_its_stamps_and_runs_on_when_idle() {
    let replay = |live: &mut Live, mut to: &mut dyn Write| {
        let then = NINE - 9000 * MINUTE;
        send(live, &mut to, &[then / 1000 + 5, then / 1000 + 40]);
        live.advance(29_999);
        assert_eq!(first_minute(live, 1), (then, 2));
    };
    let idle = |source: OperatorSpec| source.param("idle", "10s");
    let (mut live, mut peer) = listening(&["time ts", "int v"], |source| idle(source).param("clock", "data"));
    replay(&mut live, &mut peer);

    let folder = Folder::with(&[("log.json", "")]);
    assert!(std::process::Command::new("mkfifo").arg(folder.path("pipe")).status().unwrap().success());
    for (name, follow) in [("log.json", true), ("pipe", false)] {
        let mut file = std::fs::File::options().read(true).append(true).open(folder.path(name)).unwrap();
        let source = OperatorSpec::new("in", "s").param("location", folder.path(name).display().to_string());
        replay(&mut counting(idle(source).param("follow", follow).declare(&["time ts", "int v"])), &mut file);
    }
}

#[test]
fn a_named_pipe_and_a_followed_file_without_stamps_run_on_the_arrival_clock() {
    let folder = Folder::with(&[("log.json", "")]);
    assert!(std::process::Command::new("mkfifo").arg(folder.path("pipe")).status().unwrap().success());
    for (name, follow) in [("log.json", true), ("pipe", false)] {
        let mut file = std::fs::File::options().read(true).append(true).open(folder.path(name)).unwrap();
        let source = OperatorSpec::new("in", "s").param("location", folder.path(name).display().to_string());
        let mut live = counting(source.param("follow", follow).declare(&["int v"]));
        send(&live, &mut file, &[0, 0, 0]);
        assert_eq!(first_minute(&mut live, MINUTE), (NINE, 3));
    }
}
