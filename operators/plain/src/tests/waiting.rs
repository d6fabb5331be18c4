//! `machine`, `delay`, `pair`, `pivot`, `rejects` and the sun through downtime, late tuples, steps and edits.

use super::edits::{WIDER, both_ways};
use super::*;
use dsm_runtime::sun::{Crossing, Location};
use jiff::tz::TimeZone;

const ALARM: &str =
    "off -> pending: v == 1; pending -> siren: after 1min; siren -> quiet: after 10min; * -> off: v == 0;";

pub(super) fn machine(body: &str) -> OperatorSpec {
    keyed("machine", "m").param("transitions", body)
}

pub(super) fn delay(wait: &str) -> OperatorSpec {
    OperatorSpec::new("delay", "d").param("wait", wait).input("s")
}

pub(super) fn pivot(fields: &str) -> OperatorSpec {
    OperatorSpec::new("pivot", "wide").param("name", "k").param("value", "v").param("fields", fields).input("s")
}

/// Pairs the readings of `a` with those of `b`. The `pair` comes first.
pub(super) fn pair(within: &str) -> Vec<OperatorSpec> {
    let mut operators = vec![OperatorSpec::new("pair", "p").param("within", within).input("a").input("b")];
    for key in ["a", "b"] {
        let only = format!("only {key}");
        operators.push(OperatorSpec::new("filter", &only).param("where", format!("k == \"{key}\"")).input("s"));
        operators.push(OperatorSpec::new("select", key).param("fields", format!("{key} = v")).input(&only));
    }
    operators
}

fn field(rows: &[Json], name: &str) -> Json {
    rows.iter().map(|row| row[name].clone()).collect()
}

#[test]
fn a_state_that_began_and_ended_in_a_downtime_causes_no_command() {
    for how in [Ending::Stop, Ending::Crash] {
        let mut gateway = Gateway::new(STAMPED, &[machine(ALARM)]);
        gateway.send(&[reading(NOON, "a", 1)]);
        gateway.restart(how, 8 * HOUR, &[]);
        assert_eq!(gateway.stamps("m"), [0, MINUTE, 11 * MINUTE]);
        assert_eq!(field(&gateway.commands("m"), "state"), json!(["pending", "quiet"]));
    }
}

#[test]
fn a_cycle_skips_the_rounds_of_a_downtime_and_stays_in_step() {
    let blinker = "off -> on: after 3min; on -> off: after 2min; on -> seen: v == 1;";
    let mut gateway = Gateway::new(STAMPED, &[machine(blinker)]);
    gateway.send(&[reading(NOON, "a", 0), reading(NOON, "b", 0)]);
    let kept = [reading(NOON + 61 * MINUTE, "a", 1), reading(NOON + 64 * MINUTE, "b", 1)];
    gateway.restart(Ending::Crash, 100 * HOUR + MINUTE, &kept);
    gateway.live.advance(3 * MINUTE);
    assert_eq!(gateway.column("m", "k"), json!(["a", "b", "b", "a", "a"]));
    assert_eq!(gateway.column("m", "state"), json!(["on", "on", "seen", "off", "on"]));
    assert_eq!(gateway.stamps("m")[2..], [64 * MINUTE, 100 * HOUR, 100 * HOUR + 3 * MINUTE]);
    assert_eq!(field(&gateway.commands("m"), "state"), json!(["off", "on"]));
}

#[test]
fn an_edit_keeps_each_key_in_the_state_of_that_name_with_its_wait() {
    both_ways(|edit| {
        let mut gateway =
            Gateway::new(STAMPED, &[machine("off -> on: v == 1; on -> off: after 10min; * -> gone: v == 2;")]);
        gateway.send(&[reading(NOON, "a", 1), reading(NOON, "b", 2), reading(NOON, "c", 0)]);
        gateway.live.advance(5 * MINUTE);
        edit(&mut gateway, WIDER, machine("new -> off: v == 7; off -> on: v == 8; on -> new: after 20min;"));
        assert!(gateway.has_logged("removed the state of 1 of its keys"));
        let chart = gateway.live.manager.inspect("m").unwrap()["chart"].take();
        assert_eq!(field(chart["states"].as_array().unwrap(), "keys"), json!([0, 1, 1]));
        assert_eq!(chart["transitions"][2], json!({"from": ["on"], "to": "new", "when": "after 20min"}));
        gateway.send(&[reading(gateway.now(), "b", 7)]);
        gateway.live.advance(HOUR);
        assert_eq!(gateway.column("edited", "from"), json!(["new", "on"]));
        assert_eq!(gateway.stamps("edited"), [5 * MINUTE, 20 * MINUTE]);
    });
}

#[test]
fn a_delayed_tuple_is_as_old_as_it_is_overdue() {
    for how in [Ending::Stop, Ending::Crash] {
        let mut gateway = Gateway::new(STAMPED, &[delay("v * 1min")]);
        gateway.send(&[reading(NOON, "long overdue", 5), reading(NOON, "just overdue", 478)]);
        let kept = [reading(NOON + HOUR, "kept and overdue", 5), reading(NOON + HOUR, "kept and in time", 480)];
        gateway.restart(how, 8 * HOUR, &kept);
        gateway.send(&[reading(NOON + 7 * HOUR, "buffered", 10)]);
        gateway.live.advance(2 * HOUR);
        assert_eq!(gateway.stamps("d"), [5, 65, 478, 430, 540].map(|minutes| minutes * MINUTE));
        assert_eq!(field(&gateway.commands("d"), "k"), json!(["just overdue", "kept and in time"]));
    }
}

#[test]
fn an_edit_measures_a_delay_anew_and_keeps_the_order() {
    both_ways(|edit| {
        let mut gateway = Gateway::new(STAMPED, &[delay("1h")]);
        gateway.send(&[reading(NOON, "a", 1), reading(NOON, "b", 2)]);
        gateway.live.advance(20 * MINUTE);
        gateway.send(&[reading(gateway.now(), "c", 3)]);
        edit(&mut gateway, WIDER, delay("10min"));
        gateway.live.advance(HOUR);
        assert_eq!(gateway.column("edited", "v"), json!([1, 2, 3]));
        assert_eq!(gateway.stamps("edited"), [20 * MINUTE, 20 * MINUTE, 30 * MINUTE]);
    });
}

#[test]
fn waits_keep_the_time_that_they_had_left_when_the_clock_steps() {
    for step in [5 * HOUR, -5 * HOUR] {
        let operators = [pair("2min"), vec![machine(ALARM), delay("1min")]].concat();
        let mut gateway = Gateway::new(UNSTAMPED, &operators);
        gateway.send(&[json!({"k": "a", "v": 1})]);
        gateway.live.advance(20 * SECOND);
        gateway.live.step(step);
        gateway.live.advance(50 * SECOND);
        gateway.send(&[json!({"k": "b", "v": 0})]);
        gateway.live.advance(SECOND);
        assert_eq!(gateway.stamps("m"), [0, step + MINUTE]);
        assert_eq!(gateway.stamps("d"), [step + MINUTE]);
        assert_eq!(gateway.stamps("p"), [step + 70 * SECOND]);
    }
}

#[test]
fn a_late_tuple_meets_earlier_and_later_partners_for_five_minutes() {
    let mut gateway = Gateway::new(STAMPED, &pair("1min"));
    for (v, gap) in [(1, 0), (2, MINUTE), (3, MINUTE)] {
        gateway.live.advance(gap);
        gateway.send(&[reading(gateway.now(), "a", v)]);
    }
    gateway.live.advance(3 * MINUTE);
    gateway.send(&[reading(NOON + 30 * SECOND, "b", 8), reading(NOON - 10 * SECOND, "b", 9)]);
    gateway.live.advance(SECOND);
    assert_eq!(gateway.column("p", "a"), json!([1, 2]));
    assert_eq!(gateway.stamps("p"), [30 * SECOND, MINUTE]);
    assert_eq!(gateway.count("p", "late"), 1);
}

#[test]
fn an_edit_keeps_the_tuples_of_a_pair_when_its_inputs_change_places() {
    both_ways(|edit| {
        let mut gateway = Gateway::new(STAMPED, &pair("1min"));
        gateway.send(&[reading(NOON, "a", 1)]);
        gateway.live.advance(30 * SECOND);
        edit(&mut gateway, WIDER, OperatorSpec::new("pair", "p").param("within", "1h").input("b").input("a"));
        gateway.live.advance(30 * MINUTE);
        gateway.send(&[reading(gateway.now(), "b", 2)]);
        gateway.live.advance(SECOND);
        assert_eq!([gateway.column("edited", "a"), gateway.column("edited", "b")], [json!([1]), json!([2])]);
    });
}

#[test]
fn a_pivot_waits_for_the_rows_on_their_way_and_a_buffered_one_stays_old() {
    let mut gateway = Gateway::new(STAMPED, &[pivot("[a, b]")]);
    for ts in [NOON, NOON - HOUR] {
        gateway.send(&[reading(ts, "a", 1)]);
        gateway.live.advance(SECOND);
        gateway.send(&[reading(ts, "b", 2)]);
        gateway.live.advance(2 * SECOND);
    }
    let wide = |ts| json!({"ts": ts, "a": 1, "b": 2});
    assert_eq!(gateway.rows("wide"), [wide(NOON), wide(NOON - HOUR)]);
    assert_eq!(gateway.commands("wide"), [wide(NOON)]);
}

#[test]
fn an_edit_keeps_the_values_that_a_pivot_has_gathered() {
    both_ways(|edit| {
        let mut gateway = Gateway::new(STAMPED, &[pivot("[a, b]")]);
        gateway.send(&[reading(NOON, "a", 1), reading(NOON, "b", 2)]);
        edit(&mut gateway, WIDER, pivot("[c, a]"));
        gateway.send(&[reading(NOON, "c", 3)]);
        gateway.live.advance(MINUTE);
        assert_eq!(gateway.rows("edited"), [json!({"ts": NOON, "c": 3, "a": 1})]);
    });
}

#[test]
fn an_edit_keeps_the_earlier_outputs_of_a_map() {
    both_ways(|edit| {
        let mut gateway = Gateway::new(STAMPED, &[keyed("map", "m").param("fields", "old = prev[2].v")]);
        gateway.send(&[reading(NOON, "a", 1), reading(NOON, "a", 2), reading(NOON, "a", 3)]);
        edit(&mut gateway, WIDER, keyed("map", "m").param("fields", "old = [prev[2].v, prev[3].v]"));
        gateway.send(&[reading(NOON, "a", 4), reading(NOON, "a", 5)]);
        assert_eq!(gateway.column("edited", "old"), json!([[2, null], [3, 2]]));
    });
}

#[test]
fn the_sunsets_of_a_downtime_are_skipped_unless_the_last_is_wanted() {
    let brussels = Location::new(50.85, 4.35).unwrap();
    let dusk = |day: i64| brussels.crossing(Crossing::Sunset, NOON + day * 24 * HOUR, &TimeZone::UTC).unwrap() - HOUR;
    for (missed, days) in [("skip", vec![0, 4]), ("last", vec![0, 3, 4])] {
        let schedule = OperatorSpec::new("schedule", "dusk").param("cron", "sunset - 1h").param("missed", missed);
        let mut gateway = Gateway::new(STAMPED, &[]);
        gateway.live.location = Some(brussels);
        gateway.operators.extend([schedule.input("s"), OperatorSpec::new("collect", "all dusk").input("dusk")]);
        gateway.restart(Ending::Stop, 0, &[]);
        gateway.live.advance(24 * HOUR);
        gateway.restart(Ending::Crash, 72 * HOUR, &[]);
        gateway.live.advance(24 * HOUR);
        assert_eq!(gateway.column("dusk", "ts"), days.iter().map(|&day| dusk(day)).collect::<Json>());
    }
}

#[test]
fn a_live_reject_comes_once_across_a_crash_and_a_kept_one_is_old() {
    for how in [Ending::Stop, Ending::Crash] {
        let mut gateway = Gateway::new(STAMPED, &[OperatorSpec::new("rejects", "r").input("s")]);
        gateway.live.advance(MINUTE);
        gateway.send(&[json!("first"), reading(gateway.now(), "a", 1)]);
        gateway.restart(how, HOUR, &[json!("kept")]);
        gateway.send(&[json!("last")]);
        gateway.restart(how, 0, &[]);
        assert_eq!(gateway.column("r", "record"), json!(["first", "kept", "last"]));
        assert_eq!(gateway.stamps("r"), [MINUTE, MINUTE, HOUR + MINUTE]);
        assert_eq!(field(&gateway.commands("r"), "record"), json!(["first", "last"]));
    }
}
