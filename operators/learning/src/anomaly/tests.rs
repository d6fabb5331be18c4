use super::detector::Detector;
use dsm_harness::{Ending, Harness, Live};
use dsm_runtime::{OperatorSpec, Options};
use serde_json::{Value as Json, json};
use std::f64::consts::TAU;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const FIELDS: [&str; 3] = ["time ts", "string room", "float x"];

/// A room's temperature over so many days: a daily swing of 2 degrees each way, and noise.
fn room(days: i64, period: i64, change: impl Fn(i64, f64) -> f64) -> Vec<(i64, f64)> {
    let mut random = fastrand::Rng::with_seed(1);
    let reading = |ts: i64| {
        let noise = 0.2 * (random.f64() + random.f64() + random.f64() - 1.5);
        (ts, change(ts, 21.0 + 2.0 * libm::sin(TAU * ts as f64 / DAY as f64) + noise))
    };
    (0..days * DAY).step_by(period as usize).map(reading).collect()
}

/// The times of the alarms from the fifth day on.
fn alarms(readings: &[(i64, f64)]) -> Vec<i64> {
    let mut detector = Detector::default();
    let alarms = readings.iter().filter(|&&(ts, x)| detector.visit(x, ts, ts).is_some_and(|verdict| verdict.is_alarm));
    alarms.map(|&(ts, _)| ts).filter(|ts| *ts > 4 * DAY).collect()
}

fn anomaly() -> OperatorSpec {
    OperatorSpec::new("anomaly", "a").param("value", "x").param("by", "room").input("s")
}

fn harness(rows: &[Json]) -> Harness {
    crate::harness().feed("s", &FIELDS, rows).with(anomaly()).collect("a")
}

fn rows(readings: &[(i64, f64)]) -> Vec<Json> {
    readings.iter().map(|(ts, x)| json!({ "ts": ts, "room": "hall", "x": x })).collect()
}

#[test]
fn each_kind_of_fault_is_found_soon_at_any_rate_and_a_healthy_series_is_quiet() {
    const START: i64 = 20 * DAY + 5 * HOUR;
    type Fault = fn(i64, f64) -> f64;
    let faults: [(&str, Fault, i64); 5] = [
        ("a spike", |ts, x| if ts == START { 30.0 } else { x }, 0),
        ("a step", |_, x| x + 1.0, HOUR),
        ("the night's value by day", |_, x| x - 3.5, 0),
        ("a stuck sensor", |_, _| 22.9, 4 * HOUR),
        ("a slow drift", |ts, x| x + (ts - START) as f64 / DAY as f64, 12 * HOUR),
    ];
    for period in [20_000, 5 * MINUTE, HOUR] {
        let healthy = alarms(&room(22, period, |_, x| x));
        assert!(healthy.len() <= 3, "every {period} ms: {healthy:?}");
        for (name, fault, patience) in faults {
            let found = alarms(&room(22, period, |ts, x| if ts < START { x } else { fault(ts, x) }));
            let first = found.iter().find(|ts| **ts >= START).map(|ts| ts - START);
            assert!(first.is_some_and(|delay| delay <= patience), "{name}, every {period} ms: {first:?}");
            assert!(found.len() <= healthy.len() + 3, "{name}, every {period} ms: {found:?}");
        }
    }
}

#[test]
fn a_glitch_does_not_hide_what_follows() {
    for glitch in [-127.0, 85.0, 1e100] {
        let change = |ts, x| match ts {
            _ if ts == 8 * DAY || ts == 10 * DAY => glitch,
            _ if ts == 12 * DAY + 6 * HOUR => 25.0,
            _ => x,
        };
        let found = alarms(&room(13, 5 * MINUTE, change));
        assert!([8 * DAY, 10 * DAY, 12 * DAY + 6 * HOUR].iter().all(|ts| found.contains(ts)), "{glitch}: {found:?}");
    }
}

#[test]
fn a_constant_is_quiet_and_a_new_level_becomes_usual() {
    assert_eq!(alarms(&room(9, 5 * MINUTE, |_, _| 0.1)), [0; 0]);
    assert_eq!(alarms(&room(9, 5 * MINUTE, |ts, _| if ts < 6 * DAY { 0.0 } else { 1.0 })), [6 * DAY]);
    let moved = room(40, 5 * MINUTE, |ts, x| if ts < 6 * DAY { x } else { x + 500.0 });
    let mut detector = Detector::default();
    let scores: Vec<f64> = moved.iter().filter_map(|&(ts, x)| Some(detector.visit(x, ts, ts)?.score)).collect();
    assert!(scores.iter().all(|score| (0.0..=1.0).contains(score)));
    assert!(scores[9 * 288..].iter().filter(|score| **score > 0.5).count() < 50);
    assert!(detector.usual().is_some_and(|span| span.low > 500.0));
    assert!(postcard::to_stdvec(&detector).unwrap().len() < 16 << 10);
}

#[test]
fn it_never_looks_ahead_and_keys_survive_changes_and_crashes_on_their_own() {
    let hall = rows(&room(12, HOUR, |ts, x| if ts == 9 * DAY { 40.0 } else { x }));
    let with_loft = |row: &Json| [row.clone(), json!({ "ts": row["ts"], "room": "loft", "x": 5.0 })];
    let both = harness(&hall.iter().flat_map(with_loft).collect::<Vec<_>>()).check(0..3).rows("a");
    let found: Vec<Json> = both.into_iter().step_by(2).collect();
    assert_eq!((&found[63]["score"], &found[63]["anomalous"]), (&Json::Null, &json!(false)));
    assert!(found[64]["score"].is_f64() && found[9 * 24]["anomalous"] == true);
    for count in [70, 9 * 24, 9 * 24 + 1, hall.len()] {
        assert_eq!(harness(&hall[..count]).run().rows("a"), found[..count]);
    }
}

#[test]
fn a_tuple_without_a_value_changes_nothing() {
    let plain = rows(&room(6, HOUR, |_, x| x));
    let with_null = |row: &Json| [row.clone(), json!({ "ts": row["ts"], "room": "hall" })];
    let found = harness(&plain.iter().flat_map(with_null).collect::<Vec<_>>()).run().rows("a");
    assert!(found.iter().skip(1).step_by(2).all(|row| row["score"].is_null() && row["anomalous"] == false));
    assert_eq!(found.into_iter().step_by(2).collect::<Vec<_>>(), harness(&plain).run().rows("a"));
}

#[test]
fn a_buffer_a_crash_and_an_edit_give_the_scores_of_the_file_and_an_older_tuple_is_a_reject() {
    const NOW: i64 = 1_801_641_600_000;
    let readings: Vec<(i64, f64)> =
        room(5, HOUR, |_, x| x).into_iter().map(|(ts, x)| (NOW - 5 * DAY + ts, x)).collect();
    let rows = rows(&readings);
    let network = |fields: &[&str], sink: &str| {
        [OperatorSpec::new("push", "s").declare(fields), anomaly(), OperatorSpec::new("collect", sink).input("a")]
    };
    let folder = tempfile::tempdir().unwrap();
    let mut live = Live::new(crate::declarations().into_iter().collect(), Options::default(), NOW);
    live.start_in(folder.path(), &network(&FIELDS, "before"));
    live.push("s", &rows[..80]);
    live.end(Ending::Crash);
    live.start_in(folder.path(), &network(&["time ts", "int other", "float x", "string room"], "after"));
    live.push("s", &rows[80..]);
    live.push("s", &rows[3..4]);
    let scores = |rows: Vec<Json>| rows.iter().rev().take(40).map(|row| row["score"].clone()).collect::<Vec<_>>();
    assert_eq!(scores(live.rows("after")), scores(harness(&rows).run().rows("a")));
    assert!(live.log().concat().contains("late for `a`"), "{:?}", live.log());
}
