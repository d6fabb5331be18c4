//! Restarts, and wall clocks that are set late.

use super::*;
use dsm_runtime::time::DAY;

const ENDINGS: [Ending; 2] = [Ending::Stop, Ending::Crash];

fn schedule(name: &str, cron: &str) -> OperatorSpec {
    OperatorSpec::new("schedule", name).param("cron", cron).input("s")
}

#[test]
fn what_the_broker_kept_is_played_before_overdue_deadlines() {
    for how in ENDINGS {
        let mut gateway = Gateway::new(STAMPED, &[hold("alarm", "10min").param("repeat", "10min")]);
        gateway.send(&[reading(NOON, "front", 1), reading(NOON, "garage", 1)]);
        gateway.restart(how, 4 * HOUR + MINUTE, &[reading(NOON + 7 * MINUTE, "front", 0)]);
        assert_eq!(gateway.column("alarm", "k"), json!(["garage"]));
        gateway.live.advance(9 * MINUTE);
        assert_eq!(gateway.stamps("alarm"), [10 * MINUTE, 4 * HOUR + 10 * MINUTE]);
        assert_eq!(gateway.commands("alarm").len(), 2);
        assert_eq!((gateway.rows("s").len(), gateway.commands("s").len()), (3, 2));
    }
}

#[test]
fn a_kept_message_without_a_stamp_is_as_old_as_the_downtime() {
    for how in ENDINGS {
        let mut gateway = Gateway::new(UNSTAMPED, &[]);
        // Nothing but the heartbeat says that it was running.
        gateway.live.advance(50 * MINUTE);
        gateway.restart(how, 10 * SECOND, &[json!({"v": 1})]);
        gateway.restart(how, 8 * HOUR, &[json!({"v": 2})]);
        assert_eq!(gateway.stamps("s"), [50 * MINUTE, 50 * MINUTE + 10 * SECOND]);
        assert_eq!(gateway.commands("s").len(), 1);
        assert!(gateway.has_logged("was 8 hours old when it was read"), "{:?}", gateway.live.log());
    }
}

#[test]
fn silence_does_not_count_downtime() {
    for how in ENDINGS {
        let mut gateway = Gateway::new(STAMPED, &[keyed("silent", "lost").param("for", "10min")]);
        gateway.send(&[reading(NOON, "a", 1), reading(NOON, "b", 1)]);
        gateway.live.advance(4 * MINUTE);
        gateway.restart(how, HOUR, &[reading(NOON + 20 * MINUTE, "b", 1)]);
        gateway.live.advance(HOUR);
        assert_eq!(gateway.stamps("lost"), [70 * MINUTE, 74 * MINUTE]);
    }
}

#[test]
fn a_schedule_skips_and_counts_what_it_missed() {
    let operators = [
        schedule("often", "*/5 * * * *"),
        schedule("daily", "30 6 * * *"),
        schedule("owed", "30 6 * * *").param("missed", "last"),
    ];
    let mut gateway = Gateway::new(UNSTAMPED, &operators);
    gateway.restart(Ending::Stop, 2 * DAY + MINUTE, &[]);
    assert_eq!((gateway.stamps("often"), gateway.count("often", "missed")), (vec![0, 2 * DAY], 575));
    assert_eq!((gateway.stamps("daily"), gateway.count("daily", "missed")), (vec![], 2));
    assert_eq!((gateway.stamps("owed"), gateway.count("owed", "missed")), (vec![DAY + 18 * HOUR + 30 * MINUTE], 1));
}

#[test]
fn deadlines_wait_half_a_minute_for_a_broker_that_is_away() {
    let mut gateway = Gateway::new(UNSTAMPED, &[hold("alarm", "10min")]);
    gateway.send(&[json!({"k": "a", "v": 1})]);
    gateway.live.cut_off("s", true);
    gateway.restart(Ending::Stop, HOUR, &[json!({"k": "b", "v": 0})]);
    gateway.live.advance(29 * SECOND);
    assert_eq!(gateway.rows("alarm").len(), 0);
    gateway.live.advance(SECOND);
    assert_eq!(gateway.stamps("alarm"), [10 * MINUTE]);
    gateway.live.cut_off("s", false);
    gateway.live.advance(SECOND);
    assert_eq!((gateway.rows("s").len(), gateway.commands("s").len()), (2, 1));
}

#[test]
fn nothing_is_measured_from_a_clock_that_boots_into_the_past() {
    let operators = [
        hold("alarm", "2min").param("repeat", "10min"),
        schedule("hourly", "30 * * * *"),
        aggregate("day", "batch(1d)", &["n = count()"]),
    ];
    let mut gateway = Gateway::new(STAMPED, &operators);
    gateway.send(&[reading(NOON, "a", 1)]);
    gateway.live.end(Ending::Stop);
    gateway.live.time.step(-NOON);
    gateway.live.keep("s", &[reading(NOON + 20 * HOUR, "b", 0)]);
    gateway.start();
    gateway.live.advance(MINUTE);
    assert_eq!((gateway.rows("alarm").len(), gateway.commands("s").len()), (0, 1));
    gateway.live.step(NOON + DAY);
    assert_eq!(gateway.stamps("day"), [12 * HOUR - 1]);
    gateway.live.advance(DAY - HOUR);
    assert_eq!(gateway.stamps("s"), [0, 20 * HOUR]);
    assert_eq!(gateway.stamps("alarm")[..2], [DAY + 2 * MINUTE, DAY + 12 * MINUTE]);
    assert_eq!(gateway.stamps("hourly")[0], DAY + 30 * MINUTE);
    assert_eq!(gateway.column("day", "start"), json!([NOON - 12 * HOUR, NOON + 12 * HOUR]));
}

#[test]
fn a_clock_that_stays_behind_but_is_plausible_is_followed_in_the_end() {
    let mut gateway = Gateway::new(UNSTAMPED, &[]);
    gateway.live.end(Ending::Stop);
    gateway.live.time.step(-100 * DAY);
    gateway.start();
    gateway.send(&[json!({"v": 1})]);
    gateway.live.advance(15 * MINUTE);
    gateway.send(&[json!({"v": 2})]);
    assert_eq!(gateway.stamps("s"), [0, 15 * MINUTE - 100 * DAY]);
}

#[test]
fn an_edit_of_the_source_during_the_downtime_causes_no_flood() {
    let operators = [
        hold("alarm", "2min").param("repeat", "10min"),
        schedule("ticks", "1 * * * *"),
        keyed("silent", "lost").param("for", "1h"),
    ];
    for is_kept in [true, false] {
        let mut gateway = Gateway::new(UNSTAMPED, &operators);
        gateway.operators[0] = gateway.operators[0].clone().param("broker", is_kept);
        gateway.restart(Ending::Stop, 0, &[]);
        gateway.send(&[json!({"k": "a", "v": 1})]);
        gateway.operators[0] = gateway.operators[0].clone().param("lateness", "0s");
        gateway.restart(Ending::Stop, DAY, &[]);
        assert_eq!(["alarm", "ticks", "lost"].map(|name| gateway.rows(name).len()), [1, 0, 0]);
    }
}

#[test]
fn the_empty_windows_of_a_gap_are_no_row_of_commands() {
    for fields in [STAMPED, UNSTAMPED] {
        let mut gateway = Gateway::new(fields, &[aggregate("level", "batch(10min)", &["v = twavg(v)"])]);
        gateway.send(&[reading(NOON, "a", 1)]);
        gateway.restart(Ending::Stop, DAY + MINUTE, &[]);
        assert_eq!((gateway.rows("level").len(), gateway.commands("level").len()), (144, 2));
    }
}
