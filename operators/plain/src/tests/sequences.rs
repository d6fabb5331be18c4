//! `seq` through edits, downtime, steps of the clock and late tuples.

use super::edits::{WIDER, both_ways};
use super::*;

const RISE: &str = "a: v == 1; b: v > a.v + 5;";

fn seq(steps: &str, within: &str, fields: &[&str]) -> OperatorSpec {
    keyed("seq", "p").param("steps", steps).param("within", within).param("fields", fields.to_vec())
}

#[test]
fn a_run_outlasts_an_edit_of_what_lies_before_it() {
    both_ways(|edit| {
        let mut gateway = Gateway::new(STAMPED, &[seq(RISE, "10min", &["low = a.v"])]);
        gateway.send_now("hall", 1);
        gateway.live.advance(5 * MINUTE);
        edit(
            &mut gateway,
            WIDER,
            seq("a: v==1; not c: new; b: v > a.v + 2;", "1h", &["rise = b.v - a.v", "who = a.k"]),
        );
        gateway.live.advance(30 * MINUTE);
        gateway.send_now("hall", 4);
        assert_eq!(
            gateway.rows("edited"),
            [json!({"ts": NOON + 35 * MINUTE, "start": NOON, "k": "hall", "rise": 3, "who": "hall"})]
        );
    });
}

#[test]
fn a_run_ends_if_an_edit_changes_its_past_or_needs_more_of_it() {
    for (steps, within) in [
        ("a: v == 2; b: v == 9;", "1h"),
        ("a: abs(v) == 1; b: v == 9;", "1h"),
        ("a: sign(v) == 1; not c: v > a.v; b: v == 9;", "1h"),
        ("a: sign(v) == 1; b: v > 2 * max(a.v);", "1h"),
        ("not c for 1s; a: sign(v) == 1; b: v == 9;", "1h"),
        ("a: sign(v) == 1; b: v == 9;", "1min"),
    ] {
        both_ways(|edit| {
            let mut gateway = Gateway::new(STAMPED, &[seq("a: sign(v) == 1; b: v == 9;", "1h", &["y = b.v"])]);
            gateway.send_now("hall", 1);
            gateway.live.advance(5 * MINUTE);
            edit(&mut gateway, STAMPED, seq(steps, within, &["y = b.v"]));
            gateway.send_now("hall", 9);
            assert!(gateway.rows("edited").is_empty(), "{steps}");
        });
    }
}

#[test]
fn a_function_that_an_edit_adds_is_null_for_the_tuples_that_it_missed() {
    both_ways(|edit| {
        let steps = "a+: v < 5; b: v == 9;";
        let mut gateway = Gateway::new(STAMPED, &[seq(steps, "1h", &["n = count(a)", "total = sum(a.v)"])]);
        gateway.send_now("hall", 1);
        edit(&mut gateway, WIDER, seq(steps, "1h", &["all = collect(a.v)", "total = sum(a.v)", "top = max(b.v)"]));
        [2, 9, 3, 9].into_iter().for_each(|v| gateway.send_now("hall", v));
        assert_eq!(gateway.column("edited", "all"), json!([null, [3]]));
        assert_eq!(gateway.column("edited", "total"), json!([3, 3]));
        assert_eq!(gateway.column("edited", "top"), json!([9, 9]));
    });
}

#[test]
fn an_edited_wait_is_measured_from_its_start() {
    for (length, fires) in [("20min", 20 * MINUTE), ("1min", 5 * MINUTE)] {
        both_ways(|edit| {
            let quiet = |length: &str| seq(&format!("a: v == 1; not b for {length}: v == 0;"), "1h", &["y = a.v"]);
            let mut gateway = Gateway::new(STAMPED, &[quiet("10min")]);
            gateway.send_now("hall", 1);
            gateway.live.advance(5 * MINUTE);
            gateway.send_now("loft", 0);
            edit(&mut gateway, STAMPED, quiet(length));
            gateway.live.advance(HOUR);
            assert_eq!(gateway.stamps("p"), [fires]);
        });
    }
}

#[test]
fn a_wait_that_ends_in_a_downtime_fires_unless_a_kept_tuple_refutes_it() {
    for how in [Ending::Stop, Ending::Crash] {
        let mut gateway = Gateway::new(STAMPED, &[seq("a: v == 1; not b for 10min: v == 0;", "1h", &["y = a.v"])]);
        gateway.send(&[reading(NOON, "front", 1), reading(NOON, "garage", 1)]);
        let kept = [reading(NOON + 7 * MINUTE, "front", 0), reading(NOON + 11 * MINUTE, "garage", 0)];
        gateway.restart(how, 4 * HOUR, &kept);
        assert_eq!((gateway.column("p", "k"), gateway.stamps("p")), (json!(["garage"]), vec![10 * MINUTE]));
    }
}

#[test]
fn a_late_tuple_falls_into_the_wait_of_its_stamp() {
    let steps = "a: v == 1; not b for 10min: v == 0; c: v == 2;";
    let mut gateway = Gateway::new(STAMPED, &[seq(steps, "1h", &["y = c.v"])]);
    gateway.send(&["refuted", "early", "fine"].map(|k| reading(NOON, k, 1)));
    gateway.live.advance(30 * MINUTE);
    gateway.send(&[
        reading(NOON + 9 * MINUTE, "refuted", 0),
        reading(NOON + 9 * MINUTE, "early", 2),
        reading(NOON + 10 * MINUTE, "fine", 0),
        reading(NOON + 11 * MINUTE, "refuted", 2),
        reading(NOON + 12 * MINUTE, "fine", 2),
    ]);
    assert_eq!((gateway.column("p", "k"), gateway.stamps("p")), (json!(["fine"]), vec![12 * MINUTE]));
}

#[test]
fn a_first_wait_remembers_across_a_restart_an_edit_and_a_step_of_the_clock() {
    both_ways(|edit| {
        let first = |within: &str| seq("not before for 10min; a;", within, &["y = a.v"]);
        let mut gateway = Gateway::new(UNSTAMPED, &[first("1min")]);
        let send_after = |gateway: &mut Gateway, minutes: i64, v: i64| {
            gateway.live.advance(minutes * MINUTE);
            gateway.send(&[json!({"k": "hall", "v": v})]);
        };
        gateway.send(&[json!({"k": "loft", "v": 0})]);
        send_after(&mut gateway, 10, 1);
        edit(&mut gateway, UNSTAMPED, first("2min"));
        send_after(&mut gateway, 9, 2);
        gateway.live.step(3 * HOUR);
        send_after(&mut gateway, 9, 3);
        send_after(&mut gateway, 10, 4);
        assert_eq!(gateway.column("p", "y"), json!([1, 4]));
    });
}
