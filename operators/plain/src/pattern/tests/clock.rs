//! Timers on a live source, through steps of the wall clock and edits of the network.

use super::{at, operator, stamps};
use dsm_harness::Live;
use dsm_runtime::{OperatorSpec, Options};
use serde_json::json;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const JUMP: i64 = 3 * HOUR + 30 * MINUTE;

/// The source `s`, this operator, and `found`, which collects what it emits.
pub(super) fn live(now: &str, fields: &[&str], spec: OperatorSpec) -> Live {
    let mut live = Live::new(crate::catalogue(), Options::default(), at(now));
    live.apply(&[
        OperatorSpec::new("push", "s").declare(fields),
        spec,
        OperatorSpec::new("collect", "found").input("op"),
    ])
    .unwrap();
    live
}

/// Each fires 20 minutes after one tuple.
fn twenty_minutes() -> [OperatorSpec; 4] {
    [
        operator("hold", &[("where", "open"), ("for", "20min")]),
        operator("silent", &[("for", "20min")]),
        operator("seq", &[("steps", "a: open; not b: not open;"), ("within", "20min")]),
        operator("seq", &[("steps", "a: open; not b for 20min: not open;"), ("within", "1h")]),
    ]
}

#[test]
fn a_step_of_the_clock_neither_fires_a_wait_nor_prolongs_it() {
    for (spec, jump) in twenty_minutes().into_iter().flat_map(|spec| [(spec.clone(), JUMP), (spec, -JUMP)]) {
        let mut live = live("2027-02-01T03:00:00Z", &["bool open"], spec);
        live.push("s", &[json!({ "open": true })]);
        live.advance(5 * MINUTE);
        live.step(jump);
        live.advance(15 * MINUTE - 1);
        assert!(live.rows("found").is_empty());
        live.advance(1);
        let (rows, start) = (live.rows("found"), at("2027-02-01T03:00:00Z") + jump);
        assert_eq!(stamps(&rows), [start + 20 * MINUTE]);
        assert!(["since", "last", "start"].iter().any(|name| rows[0][name] == start), "{rows:?}");
        live.push("s", &[json!({ "open": false })]);
        assert!(!live.log().concat().contains("late"), "{:?}", live.log());
    }
}

#[test]
fn a_schedule_fires_at_the_true_time_after_a_step() {
    for (boot, jump) in [("2027-02-01T03:00:00Z", JUMP), ("2027-02-01T10:00:00Z", -JUMP)] {
        let mut live = live(boot, &["bool open"], operator("schedule", &[("cron", "0 7 * * *")]));
        live.step(jump);
        live.advance(30 * MINUTE - 1);
        assert!(live.rows("found").is_empty());
        live.advance(1);
        assert_eq!(stamps(&live.rows("found")), [at("2027-02-01T07:00:00Z")]);
    }
}

#[test]
fn a_schedule_does_not_make_up_for_a_step() {
    let mut live = live("2027-02-01T03:01:00Z", &["bool open"], operator("schedule", &[("cron", "*/10 * * * *")]));
    live.step(JUMP);
    live.advance(9 * MINUTE);
    assert_eq!(stamps(&live.rows("found")), [at("2027-02-01T06:40:00Z")]);
}

#[test]
fn a_small_correction_neither_skips_nor_repeats_a_firing() {
    for (before, jump) in [(0, 2 * MINUTE), (90_000, -2 * MINUTE)] {
        let mut live = live("2027-02-01T06:59:00Z", &["bool open"], operator("schedule", &[("cron", "0 7 * * *")]));
        live.advance(before);
        live.step(jump);
        live.advance(HOUR);
        assert_eq!(live.rows("found").len(), 1);
    }
}

#[test]
fn a_timer_outlasts_an_edit_of_another_rule() {
    for spec in twenty_minutes() {
        let mut live = live("2027-02-01T18:00:00Z", &["bool open"], spec);
        let mut operators = live.manager.network().operators.clone();
        operators.push(OperatorSpec::new("filter", "other").param("where", "open").input("s"));
        live.apply(&operators).unwrap();
        live.push("s", &[json!({ "open": true })]);
        live.advance(5 * MINUTE);
        operators[3] = operators[3].clone().param("where", "not open");
        live.apply(&operators).unwrap();
        assert_eq!(live.manager.inspect("op").unwrap()["state"][0]["timer"], "2027-02-01T18:20:00.000Z");
        live.advance(HOUR);
        assert_eq!(stamps(&live.rows("found")), [at("2027-02-01T18:20:00Z")]);
    }
}
