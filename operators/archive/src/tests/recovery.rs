//! `archive` and `history` with a state folder, and under a wall clock that steps.

use super::following::{archive, collect, eventually, text};
use super::read;
use crate::{Folder, Span, operator};
use dsm_harness::{Fault, FaultyDisk, Live};
use dsm_runtime::state::DiskStore;
use dsm_runtime::{Network, OperatorSpec, Options, time};
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;

/// An archive and a state folder, each on a disk of its own.
struct Gateway {
    scratch: tempfile::TempDir,
    archive_disk: FaultyDisk,
    state_disk: FaultyDisk,
}

impl Gateway {
    fn new() -> Self {
        let (archive_disk, state_disk) = Default::default();
        Self { scratch: tempfile::tempdir().unwrap(), archive_disk, state_disk }
    }

    /// A source, the archive `stored` and the history `past`.
    fn network(&self, more: &[OperatorSpec]) -> Vec<OperatorSpec> {
        let start = [
            OperatorSpec::new("push", "s").declare(&["int n"]),
            archive(&self.scratch.path().join("kept"), "0s"),
            OperatorSpec::new("history", "past").input("stored"),
        ];
        [&start, more].concat()
    }

    /// It takes a checkpoint at the start, and then once a day.
    fn start(&self, operators: &[OperatorSpec], now: i64) -> Live {
        let (mut catalogue, disk) = (crate::catalogue(), Arc::new(self.state_disk.clone()));
        catalogue.add(operator::declare_on(Arc::new(self.archive_disk.clone())));
        let store = DiskStore::open(disk.clone(), &self.scratch.path().join("state"), &|_| ()).unwrap();
        let mut live = Live::new(catalogue, Options { disk, state: Some(store.folder()), ..Options::default() }, now);
        let network = Network { operators: operators.into(), ..Network::default() };
        live.manager.start_kept(&network, Box::new(store), Duration::from_secs(86_400)).unwrap();
        live.advance(0);
        live
    }

    fn kill(&self, live: Live) {
        let disks = [&self.archive_disk, &self.state_disk];
        disks.iter().for_each(|disk| disk.die());
        drop(live);
        disks.iter().for_each(|disk| disk.mend());
    }

    fn folder(&self) -> Folder {
        Folder::new(&self.scratch.path().join("kept"))
    }
}

fn column(live: &Live, name: &str, field: &str) -> Vec<i64> {
    live.rows(name).iter().map(|row| row[field].as_i64().unwrap()).collect()
}

#[test]
fn no_checkpoint_lets_go_of_what_still_waits_for_the_archive() {
    let gateway = Gateway::new();
    let mut live = gateway.start(&gateway.network(&[]), 0);
    gateway.archive_disk.fail_at(gateway.archive_disk.steps(), Fault::Full);
    live.push("s", &[json!({"n": 1}), json!({"n": 2})]);
    let refusal = live.manager.finish().unwrap_err().to_string();
    assert!(refusal.contains("the state was not saved") && refusal.contains("2 tuples are not stored"), "{refusal}");
    gateway.archive_disk.mend();
    gateway.start(&gateway.network(&[]), MINUTE).manager.finish().unwrap();
    let (tuples, losses) = read(&gateway.folder(), Span::ALL);
    assert_eq!((tuples.len(), losses), (2, vec![]));
}

#[test]
fn retention_spares_what_history_reads_again_after_a_crash() {
    let gateway = Gateway::new();
    let mut network = gateway.network(&[]);
    network[1] = network[1].clone().param("retain", "1min");
    let mut live = gateway.start(&network[..2], 0);
    live.push("s", &[json!({"n": 0})]);
    network.push(collect("seen", "past"));
    live.apply(&network).unwrap();
    let store = |live: &mut Live, n: i64, wait| {
        live.advance(wait);
        live.manager.poll();
        live.push("s", &[json!({"n": n})]);
        eventually(|| column(live, "seen", "n").contains(&n) && gateway.folder().numbers().unwrap().end > n as u64);
    };
    (1..4).for_each(|n| store(&mut live, n, HOUR));
    gateway.kill(live);
    let mut live = gateway.start(&network, 3 * HOUR);
    store(&mut live, 4, HOUR);
    assert_eq!(column(&live, "seen", "n"), [0, 1, 2, 3, 4]);
    (5..9).for_each(|n| store(&mut live, n, 25 * HOUR));
    eventually(|| gateway.folder().numbers().unwrap().start >= 5);
}

#[test]
fn history_follows_a_step_of_the_wall_clock_as_the_live_stream_does_also_in_replay() {
    for delta in [3 * HOUR, -3 * HOUR] {
        let gateway = Gateway::new();
        let silent = |name: &str, input: &str| OperatorSpec::new("silent", name).param("for", "10min").input(input);
        let network = gateway.network(&[
            silent("a", "stored"),
            silent("b", "past"),
            collect("live", "a"),
            collect("followed", "b"),
        ]);
        let mut live = gateway.start(&network, 5 * HOUR);
        live.push("s", &[json!({"n": 1})]);
        live.step(delta);
        live.advance(MINUTE);
        live.push("s", &[json!({"n": 2})]);
        live.advance(15 * MINUTE);
        let expected = [5 * HOUR + delta + 11 * MINUTE];
        let alarms = |live: &Live| {
            eventually(|| column(live, "followed", "ts").last() == expected.last());
            assert_eq!([column(live, "live", "ts"), column(live, "followed", "ts")], [expected; 2], "{delta}");
        };
        alarms(&live);
        gateway.kill(live);
        alarms(&gateway.start(&network, 6 * HOUR + delta));
    }
}

#[test]
fn a_step_leaves_a_history_that_waits_for_its_range_where_it_is() {
    let gateway = Gateway::new();
    let hourly = OperatorSpec::new("aggregate", "sum").param("window", "batch(1h)").param("fields", ["total = sum(n)"]);
    let mut network = gateway.network(&[hourly.input("past"), collect("sums", "sum")]);
    network[2] = network[2].clone().param("from", text(time::to_iso(100 * HOUR)));
    let mut live = gateway.start(&network, 0);
    live.push("s", &[json!({"n": 1})]);
    live.step(101 * HOUR);
    live.push("s", &[json!({"n": 2})]);
    live.advance(2 * HOUR);
    eventually(|| !live.rows("sums").is_empty());
    assert_eq!(column(&live, "sums", "total"), [2]);
}
