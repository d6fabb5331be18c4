//! What a tuple costs `seq` while many runs wait, and that its index changes no result.

use super::operator;
use dsm_harness::Outcome;
use serde_json::{Value as Json, json};

fn run(steps: &str, within: &str, overlap: bool, rows: &[Json]) -> Outcome {
    let spec = operator("seq", &[("steps", steps), ("within", within)]).param("overlap", overlap);
    crate::harness().feed("s", &["time ts", "float x", "int big"], rows).with(spec).collect("op").run()
}

/// One reading a second.
fn readings(count: i64, mut x: impl FnMut(f64) -> f64) -> Vec<Json> {
    (0..count).map(|second| json!({ "ts": second * 1000, "x": x(second as f64) })).collect()
}

#[test]
fn a_rise_is_found_however_many_runs_wait() {
    let outcome = run("a; b: b.x - a.x > 5;", "6h", false, &readings(12_500, |second| 4.0 + second / 2400.0));
    assert_eq!(outcome.rows("op"), [json!({ "ts": 12_001_000, "start": 0 })]);
    assert_eq!(outcome.count("op", "runs evicted"), 0);
}

/// The evaluations for so many readings that drift by less than 5, within a minute and within a longer span.
fn costs(steps: &str, longer: &str, count: i64) -> [u64; 2] {
    let mut random = fastrand::Rng::with_seed(1);
    let rows = readings(count, |second| 20.0 + 2.0 * (second / 500.0).sin() + random.f64() / 2.0);
    let costs = ["1min", longer].map(|within| run(steps, within, false, &rows).count("op", "evaluations"));
    assert!(costs[0] >= count as u64, "{steps}: nothing was counted");
    costs
}

#[test]
fn six_hours_cost_a_tuple_no_more_than_a_minute() {
    let [minute, hours] = costs("a; b: b.x - a.x > 5;", "6h", 25_000);
    assert!(hours <= minute, "{hours} evaluations within six hours, and {minute} within a minute");
}

#[test]
fn so_it_is_however_the_condition_is_written() {
    for steps in [
        "a; b: a.x - 5 >= x;",
        "a; b: abs(x - a.x) > 5 and x > 0;",
        "a; not c: x < a.x / 2; b: x / prev.x > 1.5 or not (x > 0);",
        "a; any { up: x > a.x + 5; down: x < a.x - 5; }",
    ] {
        let [minute, longer] = costs(steps, "30min", 2500);
        assert!(longer <= minute, "{steps}: {longer} evaluations, and {minute} within a minute");
    }
}

#[test]
fn a_run_that_moves_costs_only_the_way_down_to_it() {
    for steps in ["a; not c for 20s: x > 2 * a.x; b: x > a.x + 5;", "a; b: x > 0; c: x > 100;"] {
        let [minute, longer] = costs(steps, "30min", 2500);
        assert!(longer <= 2 * minute, "{steps}: {longer} evaluations, and {minute} within a minute");
    }
}

#[test]
fn a_timer_does_not_look_at_every_waiting_run() {
    let outcome = run("a; not b for 20min: x > 0;", "2h", true, &readings(3000, |_| 0.0));
    assert_eq!(outcome.rows("op").len(), 3000 - 1200);
    let evaluations = outcome.count("op", "evaluations");
    assert!(evaluations < 3000 * 40, "{evaluations}");
}

/// `coalesce` hides a condition from the index.
#[test]
fn the_index_misses_nothing_at_the_edges_of_numbers() {
    let mut random = fastrand::Rng::with_seed(2);
    let row = |n: i64| {
        let x = match random.u8(..60) {
            0 => None,
            1 if n > 300 => Some([0.0, 1e308, -1e308][random.usize(..3)]),
            _ => Some((n - 100 + random.i64(0..4)) as f64 / 10.0),
        };
        json!({ "ts": n * 7, "x": x, "big": (1i64 << 60) + n + random.i64(0..3) })
    };
    let rows: Vec<Json> = (0..400).map(row).collect();
    for condition in [
        "x - a.x >= 6.1",
        "x - a.x == 6.1",
        "-(a.x - x) * 0.3 > 2.1",
        "x * a.x < -12",
        "x / a.x <= -1",
        "big - a.big > 60",
        "big == a.big + 60",
        "not (big - a.big != 60)",
        "(ts - a.ts) * 0.1 >= 43ms",
        "seconds(ts - a.ts) >= 0.427 and (x > 0) == (a.x > 0)",
    ] {
        let [indexed, hidden] = [condition.to_string(), format!("coalesce({condition}, false)")]
            .map(|condition| run(&format!("a; b: {condition};"), "1s", true, &rows).rows("op"));
        assert!(!hidden.is_empty(), "{condition} never holds");
        assert_eq!(indexed, hidden, "{condition}");
    }
}
