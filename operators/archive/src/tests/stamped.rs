//! Archives of live streams whose records carry stamps: a little behind, hours behind, or ahead.

use super::following::{archive, collect, eventually, text};
use super::read;
use crate::{Folder, Span, harness};
use dsm_harness::{Ending, Live};
use dsm_runtime::{OperatorSpec, Options, time};
use serde_json::{Value as Json, json};
use std::path::Path;

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
/// A midnight in 2026.
const START: i64 = 20_500 * time::DAY;

fn new_live() -> Live {
    Live::new(crate::catalogue(), Options::default(), START)
}

/// The source `s`, the archive `stored`, and more.
fn network(folder: &Path, flush: &str, more: &[OperatorSpec]) -> Vec<OperatorSpec> {
    let source = OperatorSpec::new("push", "s").declare(&["time ts", "string k", "int n"]);
    [&[source, archive(folder, flush)], more].concat()
}

fn history() -> OperatorSpec {
    OperatorSpec::new("history", "past").input("stored")
}

fn row(ts: i64, key: &str, n: i64) -> Json {
    json!({"ts": ts, "k": key, "n": n})
}

fn commands(name: &str, input: &str) -> OperatorSpec {
    collect(name, input).param("command", true)
}

fn column(rows: &[Json], field: &str) -> Vec<i64> {
    rows.iter().map(|row| row[field].as_i64().unwrap()).collect()
}

fn sums(name: &str, input: &str) -> OperatorSpec {
    OperatorSpec::new("aggregate", name).param("window", "batch(10s)").param("fields", ["total = sum(n)"]).input(input)
}

const CONSUMERS: [&str; 4] = ["tuples", "sums", "holds", "silences"];

/// The [`CONSUMERS`] of a stream, each collected as `INPUT NAME`.
fn consumers(input: &str) -> Vec<OperatorSpec> {
    let name = |consumer: &str| format!("{input}_{consumer}");
    let keyed = |kind: &str, consumer: &str| OperatorSpec::new(kind, &name(consumer)).param("by", "k").input(input);
    let operators = [
        OperatorSpec::new("filter", &name("tuples")).param("where", "true").input(input),
        sums(&name("sums"), input),
        keyed("hold", "holds").param("where", "n % 8 > 1").param("for", "4s"),
        keyed("silent", "silences").param("for", "6s"),
    ];
    let sinks = CONSUMERS.map(|consumer| collect(&format!("{input} {consumer}"), &name(consumer)));
    operators.into_iter().chain(sinks).collect()
}

#[track_caller]
fn assert_history_agrees(live: &Live, case: &str) {
    for consumer in CONSUMERS {
        let expected = live.rows(&format!("stored {consumer}"));
        assert!(!expected.is_empty(), "{consumer}, {case}");
        let followed = || live.rows(&format!("past {consumer}"));
        eventually(|| followed().len() >= expected.len());
        assert_eq!(followed(), expected, "{consumer}, {case}");
    }
}

/// Sends 60 readings, and gives them.
fn send_randomly(live: &mut Live, random: &mut fastrand::Rng) -> Vec<Json> {
    let mut now = START;
    let send = |n| {
        let pause = random.i64(0..3 * SECOND);
        live.advance(pause);
        now += pause;
        let lag = match random.u8(..8) {
            0 => random.i64(-2 * SECOND..0),
            1 => random.i64(6 * SECOND..HOUR),
            _ => random.i64(0..30),
        };
        let reading = row(now - lag, ["a", "b", "c"][random.usize(..3)], n);
        live.push("s", std::slice::from_ref(&reading));
        reading
    };
    (0..60).map(send).collect()
}

#[test]
fn history_gives_its_consumers_what_the_live_stream_gives_them_also_later_from_disk() {
    for seed in 0..6 {
        let scratch = tempfile::tempdir().unwrap();
        let mut live = new_live();
        let direct = network(scratch.path(), ["0s", "1h"][seed as usize % 2], &consumers("stored"));
        let both = [direct.clone(), vec![history()], consumers("past")].concat();
        live.apply(if seed < 3 { &both } else { &direct }).unwrap();
        let sent = send_randomly(&mut live, &mut fastrand::Rng::with_seed(seed));
        live.advance(MINUTE);
        live.apply(&both).unwrap();
        assert_eq!(live.rows("stored tuples"), sent);
        assert_history_agrees(&live, &format!("seed {seed}"));
    }
}

#[test]
fn a_live_replay_gives_its_windows_what_the_live_stream_gave_them() {
    for seed in 0..6 {
        let scratch = tempfile::tempdir().unwrap();
        let mut live = new_live();
        live.apply(&network(scratch.path(), "0s", &[sums("sums", "stored"), collect("seen", "sums")])).unwrap();
        send_randomly(&mut live, &mut fastrand::Rng::with_seed(seed));
        live.advance(MINUTE);
        let expected = live.rows("seen");
        live.end(Ending::Stop);
        assert!(Folder::new(scratch.path()).has_late_live_tuples(Span::ALL).unwrap());
        let replay =
            OperatorSpec::new("replay", "old").param("folder", text(scratch.path().display())).param("live", true);
        let replayed = harness().with(replay).with(sums("sums", "old")).collect("sums").run().rows("sums");
        assert_eq!(replayed, expected, "seed {seed}");
    }
}

#[test]
fn history_follows_a_restart_and_steps_of_the_wall_clock_without_a_false_alarm() {
    for (ending, step) in [(Ending::Stop, HOUR), (Ending::Crash, -HOUR)] {
        let scratch = tempfile::tempdir().unwrap();
        let state = scratch.path().join("state");
        let more = [vec![history(), commands("sent", "past")], consumers("stored"), consumers("past")].concat();
        let network = network(&scratch.path().join("kept"), "0s", &more);
        let mut live = new_live();
        live.start_in(&state, &network);
        live.advance(SECOND);
        live.push("s", &[row(START + 990, "closes", 2), row(START + SECOND, "stays", 3)]);
        eventually(|| live.rows("sent").len() == 2);
        live.end(ending);
        live.time.advance(4 * HOUR);
        live.keep("s", &[row(START + 3 * SECOND, "closes", 8), row(START + 4 * HOUR - MINUTE, "recent", 9)]);
        live.start_in(&state, &network);
        live.advance(MINUTE);
        eventually(|| !live.rows("past silences").is_empty());
        live.step(step);
        live.push("s", &[row(START + 4 * HOUR + MINUTE + step + 997, "stepped", 16)]);
        live.advance(MINUTE);
        eventually(|| column(&live.rows("sent"), "n").contains(&16));
        let silences = |input: &str| {
            let mut rows = live.rows(&format!("{input} silences"));
            rows.sort_by_key(|row| row["k"].to_string());
            rows
        };
        eventually(|| silences("past").len() >= silences("stored").len());
        assert_eq!(silences("past"), silences("stored"));
        assert_eq!(column(&live.rows("past holds"), "n"), [3]);
        assert_eq!(live.rows("past sums"), live.rows("stored sums"));
        let sent = column(&live.rows("sent"), "n");
        assert!(sent.ends_with(&[9, 16]) && !sent.contains(&8), "{sent:?}");
    }
}

#[test]
fn what_is_old_when_history_reads_it_causes_no_command() {
    let scratch = tempfile::tempdir().unwrap();
    let mut live = new_live();
    live.apply(&network(scratch.path(), "0s", &[])).unwrap();
    live.push("s", &[row(START - 3, "a", 1)]);
    live.advance(HOUR);
    live.apply(&network(scratch.path(), "0s", &[history(), commands("sent", "past"), collect("all", "past")])).unwrap();
    live.push("s", &[row(START + MINUTE, "b", 2), row(START + HOUR + 1500, "c", 3)]);
    eventually(|| live.rows("all").len() == 3 && !live.rows("sent").is_empty());
    assert_eq!(column(&live.rows("sent"), "n"), [3]);
}

#[test]
fn an_overdue_alarm_is_as_new_below_history_as_above_it() {
    let scratch = tempfile::tempdir().unwrap();
    let state = scratch.path().join("state");
    let network = [
        OperatorSpec::new("push", "door").declare(&["int n"]),
        OperatorSpec::new("hold", "s").param("where", "n > 0").param("for", "1min").input("door"),
        archive(&scratch.path().join("kept"), "0s"),
        history(),
        commands("sent", "past"),
    ];
    let mut live = new_live();
    live.start_in(&state, &network);
    live.push("door", &[json!({"n": 1})]);
    live.end(Ending::Stop);
    live.time.advance(4 * HOUR);
    live.start_in(&state, &network);
    eventually(|| !live.rows("sent").is_empty());
    assert_eq!(column(&live.rows("sent"), "ts"), [START + MINUTE]);
}

#[test]
fn a_range_ends_by_the_clock_and_waits_for_the_tuples_on_their_way() {
    for flush in ["0s", "1h"] {
        let scratch = tempfile::tempdir().unwrap();
        let to = START + MINUTE;
        let range = history().param("from", text(time::to_iso(START))).param("to", text(time::to_iso(to)));
        let mut live = new_live();
        live.apply(&network(scratch.path(), flush, &[range, collect("seen", "past"), collect("all", "stored")]))
            .unwrap();
        live.advance(MINUTE - SECOND);
        live.push("s", &[row(to + 500, "ahead", 1), row(START - HOUR, "buffered", 2)]);
        live.push("s", &[row(to - SECOND, "a", 3)]);
        live.advance(SECOND + 20);
        live.push("s", &[row(to + 10, "a", 4), row(to - 5, "b", 5)]);
        live.advance(2 * SECOND);
        live.push("s", &[row(to - 4, "c", 6)]);
        eventually(|| live.rows("seen").len() >= 2);
        live.advance(0);
        assert_eq!(column(&live.rows("seen"), "n"), [3, 5]);
    }
}

#[test]
fn replay_loses_nothing_of_a_stamped_live_stream() {
    let scratch = tempfile::tempdir().unwrap();
    let mut live = new_live();
    live.apply(&network(scratch.path(), "0s", &[])).unwrap();
    let mut sent = send_randomly(&mut live, &mut fastrand::Rng::with_seed(1));
    live.end(Ending::Stop);
    let replay = OperatorSpec::new("replay", "old").param("folder", text(scratch.path().display()));
    assert_eq!(harness().with(replay.clone().param("sort", false)).collect("old").run().rows("old"), sent);
    let outcome = harness().with(replay).with(sums("sums", "old")).collect("old").collect("sums").check(0..4);
    sent.sort_by_key(|row| row["ts"].as_i64());
    assert_eq!(outcome.rows("old"), sent);
    assert_eq!(column(&outcome.rows("sums"), "total").iter().sum::<i64>(), (0..60).sum::<i64>());
}

#[test]
fn a_replay_that_has_to_sort_still_runs_to_the_end_of_its_range() {
    let scratch = tempfile::tempdir().unwrap();
    let mut live = new_live();
    live.apply(&network(scratch.path(), "0s", &[])).unwrap();
    live.advance(10 * MINUTE);
    live.push("s", &[row(START + 10 * MINUTE, "a", 1), row(START + 10 * MINUTE - 5, "b", 2)]);
    live.advance(HOUR);
    live.push("s", &[row(START + 70 * MINUTE, "a", 3)]);
    live.end(Ending::Stop);
    let replay = OperatorSpec::new("replay", "old")
        .param("folder", text(scratch.path().display()))
        .param("from", text(time::to_iso(START + MINUTE)))
        .param("to", text(time::to_iso(START + HOUR)));
    let silent = OperatorSpec::new("silent", "quiet").param("for", "5min").input("old");
    let outcome = harness().with(replay).with(silent).collect("quiet").check(0..4);
    assert_eq!(column(&outcome.rows("quiet"), "ts"), [START + 15 * MINUTE]);
}

#[test]
fn retention_and_scans_go_by_stamps_among_which_are_old_ones() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = Folder::new(scratch.path());
    let mut network = network(scratch.path(), "0s", &[]);
    network[1] = network[1].clone().param("retain", "8h");
    let mut live = new_live();
    live.apply(&network).unwrap();
    for hour in 0..24 {
        // Not after the last push: the stop may write once more, and retention would then go by a later clock.
        live.advance(if hour == 0 { 0 } else { HOUR });
        let now = START + hour * HOUR;
        live.push("s", &[row(now - 5, "prompt", hour), row(now - (20 + hour) * HOUR, &format!("buffer{hour}"), hour)]);
        eventually(|| folder.numbers().unwrap().end == 2 * hour as u64 + 2);
    }
    live.end(Ending::Stop);
    let numbers = |from, to| {
        let span = Span::new(Some(from), Some(to)).unwrap();
        let (tuples, _) = read(&folder, span);
        let wanted = tuples.into_iter().filter(|(_, bytes)| span.contains(dsm_runtime::tuple::Tuple::new(bytes).ts()));
        wanted.map(|(number, _)| number).collect::<Vec<_>>()
    };
    assert_eq!(numbers(START, START + 24 * HOUR), Vec::from_iter((32..48).step_by(2)));
    assert_eq!(numbers(START - 20 * HOUR, START), Vec::from_iter((33..48).step_by(2)));
}

#[test]
fn the_place_of_a_tuple_costs_about_a_byte() {
    const TUPLES: i64 = 5000;
    let size = |is_live: bool| {
        let mut random = fastrand::Rng::with_seed(1);
        let schema = dsm_runtime::Schema::new([]).unwrap();
        let mut rows = crate::Rows::new(0, &schema);
        for n in 0..TUPLES {
            let lag = random.i64(1..40);
            if is_live {
                rows.place(crate::placement::Placement { lag, ..Default::default() });
            }
            rows.write(START + n * SECOND - lag);
        }
        crate::columns::pack(&rows).unwrap().len() as f64 / TUPLES as f64
    };
    let cost = size(true) - size(false);
    println!("{cost} bytes");
    assert!((0.5..1.1).contains(&cost), "{cost}");
}
