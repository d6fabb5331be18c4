//! Stamps on a live source, and what operators do with late tuples.

use super::*;
use dsm_runtime::time::DAY;

#[test]
fn a_stamp_is_believed_unless_it_cannot_be_true() {
    let mut gateway = Gateway::new(STAMPED, &[]);
    let offsets = [-3 * HOUR, -40, 1500, 10 * MINUTE, -2 * 365 * DAY, dsm_runtime::time::MIN - NOON];
    let rows: Vec<Json> = offsets.iter().map(|offset| reading(NOON + offset, "a", 1)).collect();
    gateway.send(&rows);
    assert_eq!(gateway.stamps("s"), [-3 * HOUR, -40, 1500, 0, 0, 0]);
    assert_eq!(gateway.count("s", "restamped"), 3);
    assert_eq!(gateway.commands("s").len(), 5);
}

#[test]
fn a_steady_lag_is_a_wrong_clock_and_a_shrinking_one_a_buffer() {
    let mut gateway = Gateway::new(STAMPED, &[]);
    for n in 0..4 {
        let now = gateway.now();
        gateway.send(&[reading(now - 40 * SECOND, "slow", n), reading(NOON - HOUR + n * MINUTE, "buffer", n)]);
        gateway.live.advance(2 * SECOND);
    }
    let stamps = gateway.stamps("s");
    let of_sender = |first: usize| stamps.iter().skip(first).step_by(2).map(|ms| ms / SECOND).collect::<Vec<_>>();
    assert_eq!(of_sender(0), [-40, -38, 4, 6]);
    assert_eq!(of_sender(1), [-3600, -3540, -3480, -3420]);
    assert!(gateway.has_logged("slow: its clock is 40 seconds behind"), "{:?}", gateway.live.log());
    // What is known of the clock outlasts a restart, and corrects the stamps that the broker kept.
    let sent = gateway.now() + HOUR;
    gateway.restart(Ending::Stop, 2 * HOUR, &[reading(sent - 40 * SECOND, "slow", 9)]);
    assert_eq!(gateway.stamps("s").last(), Some(&(sent - NOON)));
}

#[test]
fn a_window_waits_two_seconds_and_holds_up_nothing_below() {
    let minutes = aggregate("minutes", "batch(1min)", &["n = count()", "final = last(v)"]);
    let hours = aggregate("hours", "batch(1h)", &["n = sum(n)"]);
    let hours = OperatorSpec { inputs: Vec::new(), ..hours }.input("minutes");
    let joined = keyed("ejoin", "joined").input("minutes");
    let mut gateway = Gateway::new(STAMPED, &[minutes, hours, joined]);
    gateway.live.advance(HOUR + 100);
    let end = NOON + HOUR;
    gateway.send(&[reading(end + 50, "a", 3), reading(end - 200, "a", 2), reading(end - 900, "a", 1)]);
    gateway.live.advance(1);
    assert_eq!(gateway.column("joined", "v"), json!([3, 2, 1]));
    gateway.live.advance(1898);
    assert_eq!(gateway.rows("minutes").len(), 0);
    gateway.live.advance(1);
    assert_eq!(gateway.column("minutes", "final"), json!([2]));
    assert_eq!((gateway.column("hours", "n"), gateway.stamps("hours")), (json!([2]), vec![HOUR - 1]));
    assert_eq!(gateway.commands("hours").len(), 1);
}

#[test]
fn an_open_window_counts_a_buffer_and_a_closed_one_rejects_it() {
    let fields = ["total = sum(v)", "a = first(v)", "z = last(v)", "kinds = distinct(v)"];
    let windows = [
        aggregate("day", "batch(1d)", &fields),
        aggregate("hop", "hopping(4h, 1h)", &fields),
        aggregate("hour", "batch(1h)", &fields),
    ];
    let mut gateway = Gateway::new(STAMPED, &windows);
    gateway.live.advance(MINUTE);
    gateway.send(&[reading(NOON, "a", 1), reading(NOON - 3 * HOUR, "a", 10), reading(NOON - HOUR, "a", 100)]);
    gateway.live.advance(DAY);
    let day = &gateway.rows("day")[0];
    assert_eq!(json!([day["total"], day["a"], day["z"], day["kinds"]]), json!([111, 10, 1, 3]));
    assert_eq!(gateway.column("hop", "total"), json!([111, 101, 101, 1]));
    assert_eq!(gateway.column("hop", "a"), json!([10, 100, 100, 1]));
    assert_eq!(gateway.column("hop", "kinds"), json!([3, 2, 2, 1]));
    assert_eq!((gateway.column("hour", "total"), gateway.count("hour", "late")), (json!([1]), 2));
}

#[test]
fn a_buffer_is_judged_on_its_own_line_of_time() {
    let mut gateway = Gateway::new(STAMPED, &[hold("alarm", "10min")]);
    let at = |minutes: i64, v| reading(NOON - HOUR + minutes * MINUTE, "a", v);
    // The first wait is refuted by the next message, and the second is not.
    for row in [at(0, 1), at(5, 0), at(20, 1), at(40, 0), at(45, 1)] {
        gateway.send(&[row]);
        gateway.live.advance(10);
    }
    assert_eq!(gateway.stamps("alarm"), [-30 * MINUTE]);
    gateway.restart(Ending::Crash, 2 * SECOND, &[]);
    assert_eq!(gateway.stamps("alarm"), [-30 * MINUTE, -5 * MINUTE]);
    gateway.send(&[at(44, 0)]);
    assert_eq!(gateway.count("alarm", "late"), 1);
}

#[test]
fn an_all_clear_from_a_buffer_follows_its_alarm() {
    let moved = OperatorSpec::new("changed", "moved").param("fields", "held").param("by", "k").input("alarm");
    let mut gateway = Gateway::new(STAMPED, &[hold("alarm", "10min").param("cleared", true), moved]);
    gateway.send(&[reading(NOON, "a", 1)]);
    gateway.live.advance(HOUR);
    gateway.send(&[reading(NOON + 5 * MINUTE, "a", 0)]);
    assert_eq!(gateway.column("moved", "held"), json!([true, false]));
}

#[test]
fn each_member_of_latest_has_its_own_newest() {
    let total = OperatorSpec::new("aggregate", "total").param("window", "latest(k)").param("fields", "all = sum(v)");
    let mut gateway = Gateway::new(STAMPED, &[total.input("s")]);
    gateway.send(&[reading(NOON, "a", 1), reading(NOON - HOUR, "b", 10), reading(NOON - HOUR, "a", 100)]);
    assert_eq!((gateway.column("total", "all"), gateway.count("total", "late")), (json!([1, 11]), 1));
}

#[test]
fn a_signal_cuts_windows_short_and_they_cause_no_command() {
    let mut live = Live::new(crate::catalogue(), Options::default(), NOON);
    let day = aggregate("day", "batch(1d)", &["n = sum(n)"]);
    let operators = [
        OperatorSpec::new("push", "s").declare(STAMPED),
        aggregate("hour", "batch(1h)", &["n = count()"]),
        aggregate("other", "batch(1h)", &["m = count()"]),
        OperatorSpec::new("ejoin", "both").param("by", "k").input("hour").input("only m"),
        OperatorSpec::new("select", "only m").param("fields", vec!["k", "m"]).input("other"),
        OperatorSpec { inputs: Vec::new(), ..day }.input("both"),
        OperatorSpec::new("collect", "all").input("day"),
        OperatorSpec::new("collect", "commands").param("command", true).input("day"),
    ];
    live.apply(&operators).unwrap();
    live.advance(MINUTE);
    live.push("s", &[reading(NOON + MINUTE - 5, "a", 1)]);
    live.end(Ending::Stop);
    let rows: Vec<Json> = live.rows("all").iter().map(|row| json!([row["ts"], row["end"], row["n"]])).collect();
    assert_eq!(rows, [json!([NOON + MINUTE, NOON + MINUTE, 1])]);
    assert_eq!(live.rows("commands").len(), 0);
}

#[test]
fn a_wrong_stamp_in_a_file_causes_no_flood() {
    let rows = [reading(0, "a", 1), reading(1000 * DAY, "a", 1), reading(1000 * DAY + 2 * MINUTE, "a", 1)];
    let reminder = hold("it", "1min").param("repeat", "1min");
    let schedule = OperatorSpec::new("schedule", "it").param("cron", "* * * * *").input("s");
    for (spec, before) in [(reminder, vec![1, 2, 3]), (schedule, vec![0, 1, 2, 3])] {
        let harness = crate::harness().feed("s", STAMPED, &rows).with(spec.param("max_firings", 3));
        let fired = harness.collect("it").check(0..3).rows("it");
        let minutes: Vec<i64> = fired.iter().map(|row| row["ts"].as_i64().unwrap() / MINUTE).collect();
        assert_eq!(minutes, [before, vec![1_440_001, 1_440_002]].concat());
    }
}

#[test]
fn a_window_meets_the_price_of_its_own_period() {
    let operators = [
        aggregate("used", "batch(1min)", &["n = count()"]),
        OperatorSpec::new("ejoin", "priced").param("by", "k").input("used").input("s"),
        OperatorSpec::new("schedule", "tick").param("cron", "* * * * *").input("s"),
        OperatorSpec::new("ejoin", "report").input("tick").input("used"),
    ];
    let mut gateway = Gateway::new(STAMPED, &operators);
    for price in 1..=3 {
        gateway.live.advance(50);
        gateway.send(&vec![reading(gateway.now() - 10, "a", price); price as usize]);
        gateway.live.advance(MINUTE - 50);
    }
    gateway.live.advance(3 * SECOND);
    assert_eq!(gateway.column("priced", "v"), json!([1, 2, 3]));
    assert_eq!(gateway.column("report", "n"), json!([null, 1, 2, 3]));
}

#[test]
fn a_wait_allows_for_the_lag_of_its_device() {
    let mut gateway = Gateway::new(STAMPED, &[hold("long", "1s")]);
    for pressed in [200, 1500] {
        gateway.send(&[reading(gateway.now() - 1200, "a", 1)]);
        gateway.live.advance(pressed);
        gateway.send(&[reading(gateway.now() - 1200, "a", 0)]);
    }
    assert_eq!(gateway.stamps("long"), [0]);
}

#[test]
fn tuples_that_wait_for_a_window_follow_an_edit_of_its_input() {
    let chosen = |fields: &[&str]| OperatorSpec::new("select", "chosen").param("fields", fields.to_vec()).input("s");
    let total = OperatorSpec::new("aggregate", "total").param("window", "batch(1min)").param("fields", "all = sum(v)");
    let mut gateway = Gateway::new(STAMPED, &[chosen(&["v"]), total.input("chosen")]);
    gateway.send(&[reading(NOON, "a", 7)]);
    gateway.operators[1] = chosen(&["k", "v"]);
    gateway.live.apply(&gateway.operators).unwrap();
    gateway.live.advance(2 * MINUTE);
    assert_eq!(gateway.column("total", "all"), json!([7]));
}

#[test]
fn a_wrong_clock_stays_known_over_a_step_and_a_slow_meter_is_none() {
    let mut gateway = Gateway::new(STAMPED, &[]);
    for _ in 0..3 {
        gateway.send(&[reading(gateway.now() - HOUR, "slow", 1)]);
        gateway.live.advance(2 * SECOND);
    }
    gateway.live.step(4 * SECOND);
    gateway.send(&[reading(gateway.now() - HOUR - 4 * SECOND, "slow", 0)]);
    assert_eq!(gateway.stamps("s")[2..], [4 * SECOND, 10 * SECOND]);
    for _ in 0..4 {
        gateway.send(&[reading(gateway.now() - 15 * MINUTE, "meter", 1)]);
        gateway.live.advance(15 * MINUTE);
    }
    assert_eq!(gateway.count("s", "restamped"), 2);
}

#[test]
fn a_live_reading_on_the_hour_counts_for_the_hour_and_the_day_before() {
    for lateness in [None, Some("1s")] {
        let days = OperatorSpec::new("aggregate", "days").param("fields", vec!["used = sum(used)"]);
        let operators = [
            aggregate("hours", "batch(1h)", &["used = increase(v)"]),
            days.param("window", "batch(1d)").input("hours"),
        ];
        let mut gateway = Gateway::new(STAMPED, &operators);
        if let Some(lateness) = lateness {
            gateway.operators[0] = gateway.operators[0].clone().param("lateness", lateness);
            gateway.restart(dsm_harness::Ending::Stop, 0, &[]);
        }
        for hour in 1..=12 {
            gateway.live.advance(NOON + hour * HOUR + 300 - gateway.now());
            gateway.send(&[reading(NOON + hour * HOUR, "a", hour), reading(NOON + hour * HOUR + 100, "b", hour)]);
            // One step for each millisecond at which something may close.
            [699, 1, 1, 998, 1, 1].into_iter().for_each(|ms| gateway.live.advance(ms));
        }
        gateway.live.advance(MINUTE);
        assert_eq!(gateway.column("days", "used"), json!([11.0 + 10.0]), "{:?}", gateway.live.log());
    }
}
