//! `increase` on meters with faults, as `docs/meters.md` describes it.

use super::Case;
use super::simulator::{self, DAYS, FAULTS, Fault, Meter};
use dsm_runtime::OperatorSpec;
use dsm_runtime::time::DAY;
use serde_json::{Value as Json, json};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const VERDICTS: [&str; 6] = ["glitches", "restarts", "wraps", "jumps", "new_meters", "unconfirmed"];

fn increase(window: &str) -> Case {
    Case::new(&["r = increase(x)"], window)
}

/// A reading every five minutes, from 00:01.
fn rows(readings: &[f64]) -> Vec<Json> {
    readings.iter().zip(0..).map(|(x, index)| json!({ "ts": MINUTE + index * 5 * MINUTE, "x": x })).collect()
}

fn results(rows: &[Json]) -> Vec<f64> {
    rows.iter().map(|row| row["r"].as_f64().unwrap()).collect()
}

/// What follows the readings 5000 to 5003, the growth from there, and the verdict.
const FAULTY: [(&[f64], f64, &str); 13] = [
    (&[5002.8, 5004.0], 1.0, ""),
    (&[0.0, 0.0, 0.0, 5006.0], 3.0, "glitches"),
    (&[500.0, 1700.0, 1701.0, 5006.0], 3.0, "glitches"),
    (&[50_040.0, 50_050.0, 50_060.0, 5007.0], 4.0, "glitches"),
    (&[5300.0, 5301.0, 5006.0], 3.0, "glitches"),
    (&[0.0, 99_999.0, 5006.0], 3.0, "glitches"),
    (&[0.0, 1.0, 2.0], 2.0, "restarts"),
    (&[1.0, 2.0, 3.0], 3.0, "restarts"),
    (&[700.0, 701.0, 702.0], 2.0, "new_meters"),
    (&[5300.0, 5301.0, 5302.0, 5303.0, 5304.0, 5305.0, 5306.0], 303.0, "jumps"),
    (&[9e4, 90_001.0, 9e4, 9e4, 9e4, 9e4, 9e4, 9e4, 9e4, 9e4, 9e4, 9e4, 90_002.0], 2.0, "new_meters"),
    (&[5004.0, 50_050.0], 1.0, "unconfirmed"),
    (&[5004.0, 0.0], 1.0, "restarts"),
];

#[test]
fn each_fault_gets_its_verdict_in_every_window() {
    for (after, growth, verdict) in FAULTY {
        let rows = rows(&[&[5000.0, 5001.0, 5002.0, 5003.0], after].concat());
        let tumbling = ["batch(1d)", "batch(5min)", "batch(10min)", "batch(1)", "batch(3)", "session(1min)"];
        for window in tumbling.into_iter().chain(["sliding(1d)", "sliding(100)", "hopping(2d, 1d)"]) {
            let outcome = increase(window).harness(&rows).run();
            let found = results(&increase(window).run(&rows));
            let total = if tumbling.contains(&window) { found.iter().sum() } else { found[found.len() - 1] };
            assert_eq!(total, 3.0 + growth, "{after:?} in {window}");
            let counted: Vec<_> = VERDICTS.into_iter().filter(|kind| outcome.count("a", kind) > 0).collect();
            assert_eq!(counted.concat(), verdict, "{after:?} in {window}");
        }
    }
}

#[test]
fn the_first_readings_are_judged_too() {
    let cases: [(&[f64], f64); 7] = [
        (&[500.0], 0.0),
        (&[500.0, 0.0, 4.0, 9.0], 9.0),
        (&[500.0, 0.0, 0.0, 506.0], 6.0),
        (&[500.0, 5010.0, 502.0], 2.0),
        (&[0.0, 8200.0, 8201.0, 8202.0], 2.0),
        (&[0.0, 100.0, 250.0], 250.0),
        (&[100.0, 900.0, 1700.0], 1600.0),
    ];
    for (readings, growth) in cases {
        assert_eq!(results(&increase("batch(1d)").run(&rows(readings))), [growth], "{readings:?}");
    }
}

#[test]
fn a_jump_after_a_quiet_week_or_an_outage_is_booked_on_its_day() {
    let hourly = |hour: i64, x: f64| json!({ "ts": hour * HOUR + MINUTE, "x": x });
    let start = (0..4).map(|hour| hourly(hour, 20.0 + hour as f64 / 4.0));
    let quiet = (4..180).map(|hour| hourly(hour, 20.75));
    let end = (180..200).map(|hour| hourly(hour, 80.75));
    let charge: Vec<Json> = start.clone().chain(quiet).chain(end.clone()).collect();
    assert_eq!(results(&increase("batch(1d)").run(&charge)), [0.75, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 60.0, 0.0]);
    let outage: Vec<Json> = start.chain(end).collect();
    assert_eq!(results(&increase("batch(1d)").run(&outage)), [0.75, 60.0, 0.0]);
}

#[test]
fn a_wrap_loses_nothing_once_the_modulus_is_known() {
    let rows = rows(&[65_300.0, 65_400.0, 0.0, 65_500.0, 64.0, 164.0]);
    let outcome = increase("batch(1d)").with("wrap", "65536").harness(&rows).run();
    assert_eq!(results(&outcome.rows("a")), [400.0]);
    assert_eq!([outcome.count("a", "wraps"), outcome.count("a", "glitches")], [1, 1]);
    assert_eq!(results(&increase("batch(1d)").run(&rows)), [364.0]);
}

#[test]
fn large_ints_stay_exact() {
    let rows: Vec<Json> = (0..4).map(|index| json!({ "ts": index + 1, "n": i64::MAX - 9 + 3 * index })).collect();
    assert_eq!(results(&Case::new(&["r = increase(n)"], "batch(1d)").run(&rows)), [9.0]);
}

#[test]
fn hours_with_readings_on_their_edges_add_up_to_days() {
    let reading = |hour: i64, k: i64| json!({ "ts": hour * HOUR + k % 2, "k": k, "x": hour as f64 });
    let mut rows: Vec<Json> = (0..=48).flat_map(|hour| [0, 2, 1].map(|k| reading(hour, k))).collect();
    rows.pop();
    let days = OperatorSpec::new("aggregate", "days").param("fields", vec!["r = sum(r)"]).param("window", "batch(1d)");
    let harness = increase("batch(1h)").with("by", "k").harness(&rows).with(days.input("a")).collect("days");
    assert_eq!(results(&harness.check(0..8).rows("days")), [24.0 + 24.0 + 23.0, 72.0, 0.0]);
}

/// What `increase` gives for each day of each meter.
fn daily_results(meters: &[Meter]) -> Vec<[f64; DAYS]> {
    let of_meter = |meter: &Meter| {
        let rows: Vec<Json> = meter.readings.iter().map(|(ts, x)| json!({ "ts": ts, "x": x })).collect();
        let mut days = [0.0; DAYS];
        for row in increase("batch(1d)").harness(&rows).run().rows("a") {
            days[(row["start"].as_i64().unwrap() / DAY) as usize] = row["r"].as_f64().unwrap();
        }
        days
    };
    meters.iter().map(of_meter).collect()
}

/// `DSM_METERS` is how many to try. The judge was tuned on the seeds below 2000.
#[test]
fn at_least_99_in_100_days_of_simulated_meters_are_right() {
    let count = std::env::var("DSM_METERS").map_or(100, |count| count.parse().unwrap());
    let meters: Vec<Meter> = (1_000_000..1_000_000 + count).map(simulator::meter).collect();
    let found = daily_results(&meters);
    let share_right = |is_chosen: &dyn Fn(Fault) -> bool| {
        let chosen = meters.iter().zip(&found).filter(|(meter, _)| is_chosen(meter.fault));
        let days: Vec<bool> =
            chosen.flat_map(|(meter, days)| (0..DAYS).map(|day| meter.is_right(day, days[day]))).collect();
        100.0 * days.iter().filter(|is_right| **is_right).count() as f64 / days.len() as f64
    };
    for fault in FAULTS {
        println!("{fault:?}: {:.2}%", share_right(&|own| own == fault));
    }
    let share = share_right(&|_| true);
    println!("All: {share:.2}%");
    assert!(share >= 99.0, "{share}");
    assert_eq!(share_right(&|fault| fault == Fault::Clean), 100.0);

    // A real jump may be booked a day late, but it is never lost.
    for (meter, days) in meters.iter().zip(&found).filter(|(meter, _)| meter.fault == Fault::Jumps) {
        let used: f64 = meter.used.iter().sum();
        assert!((days.iter().sum::<f64>() - used).abs() < 0.01, "{days:?} for {:?}", meter.used);
    }
}
