//! `archive`, `history` and `replay` in networks.

use super::read;
use crate::harness;
use crate::{Folder, Span, operator};
use dsm_harness::{Fault, FaultyDisk, Harness, Live};
use dsm_runtime::{Catalogue, OperatorSpec, Options, Param, time};
use serde_json::{Value as Json, json};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

const FIELDS: &[&str] = &["time ts", "int n"];

pub(super) fn text(text: impl ToString) -> Param {
    Param::Text(text.to_string())
}

fn expr(text: &str) -> Param {
    Param::Expr(text.into())
}

pub(super) fn archive(folder: &Path, flush: &str) -> OperatorSpec {
    OperatorSpec::new("archive", "stored")
        .param("folder", text(folder.display()))
        .param("flush", expr(flush))
        .input("s")
}

fn count_windows(name: &str, input: &str) -> OperatorSpec {
    let window = OperatorSpec::new("aggregate", name).param("window", expr("batch(20ms)"));
    window.param("fields", expr("total = sum(n)")).input(input)
}

pub(super) fn collect(name: &str, input: &str) -> OperatorSpec {
    OperatorSpec::new("collect", name).input(input)
}

#[track_caller]
pub(super) fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// With equal stamps, and late ones.
fn random_rows(random: &mut fastrand::Rng) -> Vec<Json> {
    let mut clock = 1000;
    let row = |n| {
        clock += random.i64(0..3);
        json!({"ts": if random.u8(..12) == 0 { clock - random.i64(0..30) } else { clock }, "n": n})
    };
    (0..300).map(row).collect()
}

#[test]
fn history_equals_the_whole_input_under_any_schedule_and_crash() {
    for seed in 0..24 {
        let (mut random, scratch) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let rows = random_rows(&mut random);
        let (earlier, later) = rows.split_at(random.usize(..rows.len()) * (seed as usize % 2));
        let (from, flush) = (random.i64(900..1200), ["0s", "1h"][random.usize(..2)]);
        let network = |rows| harness().feed("s", FIELDS, rows).with(archive(scratch.path(), flush));
        network(earlier).run();
        let history = OperatorSpec::new("history", "past").param("from", text(time::to_iso(from))).input("stored");
        let outcome = network(later).with(history).with(count_windows("sums", "past")).collect("past").collect("sums");
        let outcome = outcome.run_varied(seed);

        let wanted: Vec<Json> = rows.iter().filter(|row| row["ts"].as_i64() >= Some(from)).cloned().collect();
        let twin = harness().feed("s", FIELDS, &wanted).with(count_windows("sums", "s")).collect("sums").run();
        assert_eq!(outcome.rows("past"), wanted, "seed {seed}");
        assert_eq!(outcome.rows("sums"), twin.rows("sums"), "seed {seed}");
        let replay = OperatorSpec::new("replay", "all").param("folder", text(scratch.path().display()));
        let replay = replay.param("sort", false);
        assert_eq!(harness().with(replay).collect("all").run().rows("all"), rows, "seed {seed}");
    }
}

#[test]
fn a_tuple_that_was_late_stays_late_although_what_moved_the_clock_was_dropped() {
    let scratch = tempfile::tempdir().unwrap();
    let rows = [(0, 1), (50, 0), (10, 2), (60, 4)].map(|(ts, n)| json!({"ts": ts, "n": n}));
    let kept = OperatorSpec::new("filter", "s").param("where", expr("n > 0")).input("all");
    harness().feed("all", FIELDS, &rows).with(kept).with(archive(scratch.path(), "1h")).run();
    let replay = OperatorSpec::new("replay", "old").param("folder", text(scratch.path().display()));
    let totals = |replay| {
        let outcome = harness().with(replay).with(count_windows("sums", "old")).collect("sums").run();
        outcome.rows("sums").iter().map(|row| row["total"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(totals(replay.clone().param("sort", false)), [1, 4]);
    assert_eq!(totals(replay.clone()), [3, 4]);
    assert_eq!(totals(replay.param("sort", Param::Bool(true))), [3, 4]);
}

#[test]
fn history_added_to_a_live_network_misses_nothing_through_edits_and_has_its_clock() {
    for flush in ["0s", "1h"] {
        let scratch = tempfile::tempdir().unwrap();
        let mut live = Live::new(crate::catalogue(), Options::default(), 1000);
        let source = |fields: &[&str]| OperatorSpec::new("push", "s").declare(fields);
        let mut network = vec![source(&["int n"]), archive(scratch.path(), flush)];
        live.apply(&network).unwrap();
        for n in 0..12 {
            match n {
                3 => network.extend([
                    OperatorSpec::new("history", "past").input("stored"),
                    OperatorSpec::new("select", "numbers").param("fields", expr("n")).input("past"),
                    collect("seen", "numbers"),
                ]),
                5 => network[1] = network[1].clone().param("retain", expr("1d")),
                7 => network[0] = source(&["int n", "string room"]),
                9 => network.extend([count_windows("sums", "past"), collect("totals", "sums")]),
                _ => {}
            }
            if n == 7 || n == 9 {
                eventually(|| live.rows("seen").len() == n);
            }
            live.apply(&network).unwrap();
            live.push("s", &[json!({"n": n})]);
        }
        eventually(|| live.rows("seen").len() >= 12);
        assert_eq!(live.rows("seen").iter().map(|row| row["n"].clone()).collect::<Vec<_>>(), Vec::from_iter(0..12));
        live.advance(20);
        eventually(|| !live.rows("totals").is_empty());
        assert_eq!(live.rows("totals")[0]["total"], 9 + 10 + 11);
    }
}

#[test]
fn a_full_disk_stops_nothing_and_writing_resumes() {
    let (scratch, disk) = (tempfile::tempdir().unwrap(), FaultyDisk::default());
    let mut catalogue = crate::catalogue();
    catalogue.add(operator::declare_on(Arc::new(disk.clone())));
    let mut live = Live::new(catalogue, Options::default(), 1000);
    let source = OperatorSpec::new("push", "s").declare(&["string text"]);
    live.apply(&[source, archive(scratch.path(), "0s"), collect("passed", "stored")]).unwrap();
    let folder = Folder::new(scratch.path());
    live.push("s", &[json!({"text": "saved"})]);
    eventually(|| disk.steps() == 4);

    disk.fail_at(disk.steps(), Fault::Full);
    (0..12).for_each(|_| live.push("s", &[json!({"text": "x".repeat(1 << 20)})]));
    assert_eq!(live.rows("passed").len(), 13);
    let logged = |words: &str| live.log().iter().any(|line| line.contains(words));
    assert!(logged("No space left") && logged("are dropped"), "{:?}", live.log());
    let health = live.manager.handle().health().clone();
    assert!(health.degraded().iter().any(|(part, cause)| part.contains("the archive") && cause.contains("No space")));
    disk.mend();
    eventually(|| logged("is written again"));
    assert!(health.degraded().is_empty());
    // A retry that was under way stores the tuples that it began with, dropped or not, and leaves the rest to the next.
    eventually(|| read(&folder, Span::ALL).0.last().is_some_and(|(number, _)| *number == 12));
    let (tuples, losses) = read(&folder, Span::ALL);
    let lost = 13 - tuples.len() as u64;
    let expected: Vec<u64> = (0..5u64.saturating_sub(lost)).chain(5..=12).collect();
    assert_eq!(tuples.iter().map(|(number, _)| *number).collect::<Vec<_>>(), expected);
    assert!(lost <= 4 && losses.len() == usize::from(lost > 0), "{lost} lost: {losses:?}");
    assert!(losses.iter().all(|loss| loss.contains(&format!("{lost} tuple"))), "{losses:?}");
}

#[test]
fn a_run_that_ends_on_a_full_disk_fails() {
    let (scratch, disk) = (tempfile::tempdir().unwrap(), FaultyDisk::default());
    disk.fail_at(0, Fault::Full);
    let network = Harness::new(Catalogue::from_iter([operator::declare_on(Arc::new(disk))]));
    let network = network.feed("s", FIELDS, &[json!({"ts": 1}), json!({"ts": 2})]).with(archive(scratch.path(), "1h"));
    let error = network.try_run().unwrap_err();
    assert!(error.contains("No space left on device; 2 tuples are not stored"), "{error}");
}
