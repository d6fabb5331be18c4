//! What an edit keeps, in a reload and across a restart alike.

use super::*;

/// [`STAMPED`], with its fields in another order and one more.
pub(super) const WIDER: &[&str] = &["time ts", "bool new", "int v", "string k"];

/// Runs a test with edits that are reloads, and with edits between a crash and the next start. What the
/// operator emits after the edit is the stream `edited`.
pub(super) fn both_ways(test: impl Fn(&dyn Fn(&mut Gateway, &[&str], OperatorSpec))) {
    for is_restart in [false, true] {
        test(&|gateway, fields, edited| {
            gateway.operators[0] = OperatorSpec::new("push", "s").declare(fields);
            gateway.operators.push(OperatorSpec::new("collect", "all edited").input(&edited.name));
            gateway.operators[1] = edited;
            if is_restart {
                gateway.restart(Ending::Crash, 0, &[]);
            } else {
                gateway.live.apply(&gateway.operators).unwrap();
            }
        });
    }
}

impl Gateway {
    pub(super) fn send_now(&mut self, k: &str, v: i64) {
        self.send(&[reading(self.now(), k, v)]);
    }
}

#[test]
fn a_hold_measures_its_new_wait_from_the_start_and_asks_its_new_condition() {
    both_ways(|edit| {
        let mut gateway = Gateway::new(STAMPED, &[hold("h", "10min")]);
        gateway.send_now("high", 9);
        gateway.send_now("low", 1);
        gateway.live.advance(5 * MINUTE);
        edit(&mut gateway, WIDER, hold("h", "20min").param("where", "v > 5"));
        gateway.live.advance(HOUR);
        assert_eq!(gateway.stamps("h"), [20 * MINUTE]);
        assert_eq!(gateway.column("edited", "k"), json!(["high"]));
        assert_eq!(gateway.column("edited", "v"), json!([9]));
    });
}

#[test]
fn a_wait_that_an_edit_makes_overdue_fires_at_once() {
    both_ways(|edit| {
        let mut gateway = Gateway::new(STAMPED, &[hold("h", "1h")]);
        gateway.send_now("a", 1);
        gateway.live.advance(10 * MINUTE);
        gateway.send_now("a", 2);
        edit(&mut gateway, STAMPED, hold("h", "1min"));
        assert_eq!(gateway.column("h", "since"), json!([NOON]));
        assert_eq!(gateway.commands("h").len(), 1);
    });
}

#[test]
fn a_deadline_that_waits_for_a_buffer_follows_the_edit() {
    let mut gateway = Gateway::new(STAMPED, &[hold("h", "10min")]);
    gateway.send(&[reading(NOON - 30 * MINUTE, "a", 1)]);
    gateway.operators[1] = hold("h", "1h");
    gateway.live.apply(&gateway.operators).unwrap();
    gateway.live.advance(HOUR);
    assert_eq!(gateway.stamps("h"), [30 * MINUTE]);
}

#[test]
fn another_key_resets() {
    both_ways(|edit| {
        let mut gateway = Gateway::new(STAMPED, &[hold("h", "10min")]);
        gateway.send_now("a", 1);
        edit(&mut gateway, STAMPED, hold("h", "10min").param("by", "v"));
        gateway.live.advance(HOUR);
        assert!(gateway.rows("h").is_empty());
    });
}

#[test]
fn silent_follows_its_wait_and_its_list() {
    both_ways(|edit| {
        let silent = |wait, list| keyed("silent", "q").param("for", wait).param("expect", list);
        let mut gateway = Gateway::new(STAMPED, &[silent("10min", r#"["gone", "stays"]"#)]);
        gateway.send_now("seen", 1);
        gateway.live.advance(5 * MINUTE);
        gateway.send_now("seen", 1);
        edit(&mut gateway, WIDER, silent("20min", r#"["stays", "new"]"#));
        gateway.live.advance(HOUR);
        assert_eq!(gateway.column("q", "k"), json!(["stays", "seen", "new"]));
        assert_eq!(gateway.stamps("q"), [20 * MINUTE, 25 * MINUTE, 25 * MINUTE]);
    });
}

#[test]
fn a_throttle_measures_its_new_pause_from_the_start() {
    both_ways(|edit| {
        let throttle = |every| keyed("throttle", "t").param("every", every);
        let mut gateway = Gateway::new(STAMPED, &[throttle("10min")]);
        gateway.send_now("a", 1);
        edit(&mut gateway, WIDER, throttle("20min"));
        for v in 2..4 {
            gateway.live.advance(11 * MINUTE);
            gateway.send_now("a", v);
        }
        assert_eq!(gateway.column("edited", "v"), json!([3]));
    });
}

#[test]
fn prev_and_changed_keep_the_fields_that_remain() {
    both_ways(|edit| {
        let total = "total = v + coalesce(prev.total, 0)";
        let mut gateway = Gateway::new(STAMPED, &[keyed("map", "m").param("fields", total)]);
        gateway.send_now("a", 100);
        edit(&mut gateway, WIDER, keyed("map", "m").param("fields", vec!["n = coalesce(prev.n, 0) + 1", total]));
        gateway.send_now("a", 1);
        let inspected = gateway.live.manager.inspect("m").unwrap();
        assert_eq!(inspected["state"][0]["prev"]["total"], 101);
        assert_eq!(inspected["state"][0]["prev"]["n"], 1);

        let mut gateway = Gateway::new(STAMPED, &[keyed("changed", "c").param("fields", "v")]);
        gateway.send_now("a", 1);
        edit(&mut gateway, WIDER, keyed("changed", "c").param("fields", vec!["new", "v"]));
        gateway.send_now("a", 1);
        gateway.send_now("a", 2);
        assert_eq!(gateway.column("edited", "v"), json!([2]));
    });
}

#[test]
fn a_new_function_is_null_until_its_window_is_whole() {
    // The tuples are a minute apart, and have the values 1, 2, 4 and so on. The edit comes after the second.
    for (window, kept, added) in [
        ("batch(3min)", json!([7, 56]), json!([null, 3])),
        ("hopping(3min, 1min)", json!([7, 14, 28, 56]), json!([null, null, 3, 3])),
        ("batch(3)", json!([7, 56]), json!([null, 3])),
        ("sliding(3min)", json!([7, 14, 28, 56]), json!([null, null, 3, 3])),
        ("sliding(3)", json!([7, 14, 28, 56]), json!([null, null, 3, 3])),
    ] {
        both_ways(|edit| {
            let mut gateway = Gateway::new(STAMPED, &[aggregate("w", window, &["top = max(v)", "total = sum(v)"])]);
            for minute in 0..6 {
                gateway.send_now("a", 1 << minute);
                gateway.live.advance(MINUTE);
                if minute == 1 {
                    edit(&mut gateway, WIDER, aggregate("w", window, &["n = count()", "total = sum(v)"]));
                }
            }
            gateway.live.advance(3 * SECOND);
            let rows: Vec<Json> =
                gateway.rows("edited").into_iter().filter(|row| row["total"].as_i64() >= Some(7)).collect();
            assert_eq!(rows.iter().map(|row| row["total"].clone()).collect::<Json>(), kept, "{window}");
            assert_eq!(rows.iter().map(|row| row["n"].clone()).collect::<Json>(), added, "{window}");
        });
    }
}

#[test]
fn a_new_increase_waits_for_a_reading_before_its_window() {
    both_ways(|edit| {
        let mut gateway = Gateway::new(STAMPED, &[aggregate("w", "batch(2)", &["n = count()"])]);
        gateway.send_now("a", 10);
        edit(&mut gateway, STAMPED, aggregate("w", "batch(2)", &["n = count()", "used = increase(v)"]));
        [20, 30, 40].into_iter().for_each(|v| gateway.send_now("a", v));
        assert_eq!(gateway.column("edited", "used"), json!([null, 20.0]));
    });
}

#[test]
fn a_new_function_over_the_latest_waits_for_every_member() {
    both_ways(|edit| {
        let latest = |fields| aggregate("w", "latest(k)", fields).param("by", Vec::<&str>::new());
        let mut gateway = Gateway::new(STAMPED, &[latest(&["total = sum(v)"])]);
        gateway.send_now("a", 1);
        gateway.send_now("b", 2);
        edit(&mut gateway, WIDER, latest(&["top = max(v)", "total = sum(v)"]));
        (0..9).for_each(|_| gateway.send_now("a", 1));
        gateway.send_now("b", 5);
        let rows = gateway.rows("edited");
        let last: Vec<Json> = rows[rows.len() - 2..].iter().map(|row| json!([row["total"], row["top"]])).collect();
        assert_eq!(last, [json!([3, null]), json!([6, 5])]);
    });
}

#[test]
fn a_sequence_keeps_its_runs_when_fields_move() {
    both_ways(|edit| {
        let seq = OperatorSpec::new("seq", "p").input("s").param("within", "1h");
        let seq = seq.param("steps", "a; b: b.v > a.v;").param("fields", vec!["who = a.k", "low = a.v"]);
        let mut gateway = Gateway::new(STAMPED, std::slice::from_ref(&seq));
        gateway.send_now("first", 1);
        edit(&mut gateway, WIDER, seq);
        gateway.send_now("second", 2);
        assert_eq!(gateway.column("p", "who"), json!(["first"]));
        assert_eq!(gateway.column("p", "low"), json!([1]));
    });
}

#[test]
fn ejoin_keeps_a_side_that_gains_a_field() {
    let network = |side: &[&str]| {
        [
            OperatorSpec::new("push", "main").declare(&["string k"]),
            OperatorSpec::new("push", "side").declare(side),
            OperatorSpec::new("ejoin", "e").param("by", "k").input("main").input("side"),
            OperatorSpec::new("collect", "c").input("e"),
        ]
    };
    let mut live = Live::new(crate::catalogue(), Options::default(), NOON);
    live.apply(&network(UNSTAMPED)[..3]).unwrap();
    live.push("side", &[json!({"k": "a", "v": 7})]);
    live.advance(SECOND);
    live.apply(&network(&WIDER[1..])).unwrap();
    live.push("main", &[json!({"k": "a"})]);
    live.advance(SECOND);
    assert_eq!(live.rows("c"), [json!({"ts": NOON + SECOND, "k": "a", "new": null, "v": 7})]);
}

#[test]
fn an_interpolating_ejoin_keeps_what_waits_through_an_edit_and_a_crash() {
    let network = |within: &str| {
        let part = |name, condition| OperatorSpec::new("filter", name).param("where", condition).input("s");
        let side = OperatorSpec::new("select", "side").param("fields", "x = float(v)").input("others");
        let join = OperatorSpec::new("ejoin", "e").param("interpolate", true).param("within", within);
        let count = OperatorSpec::new("aggregate", "w").param("window", "batch(1min)").param("fields", "n = count()");
        [
            part("main", "k == \"a\""),
            part("others", "k != \"a\""),
            side,
            join.input("main").input("side"),
            count.input("e"),
        ]
    };
    let mut gateway = Gateway::new(STAMPED, &network("10min"));
    gateway.send(&[reading(NOON, "b", 10)]);
    gateway.live.advance(MINUTE);
    gateway.send(&[reading(NOON + MINUTE - SECOND, "a", 0)]);
    gateway.live.advance(MINUTE);
    let edited = gateway.operators.iter_mut().find(|spec| spec.name == "e").unwrap();
    *edited = network("5min")[3].clone();
    gateway.restart(Ending::Crash, SECOND, &[]);
    gateway.live.advance(MINUTE - 4 * SECOND);
    assert!(gateway.rows("e").is_empty());
    gateway.send(&[reading(gateway.now(), "b", 40)]);
    gateway.live.advance(3 * SECOND);
    gateway.send(&[reading(gateway.now(), "a", 0)]);
    gateway.live.advance(5 * MINUTE + 3 * SECOND);
    assert_eq!(gateway.stamps("e"), [MINUTE - SECOND, 3 * MINUTE]);
    assert_eq!(gateway.column("e", "x"), json!([20.0, 40.0]));
    assert_eq!(gateway.column("w", "n"), json!([1, 1]));
}
