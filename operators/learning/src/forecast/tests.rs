use super::forecaster::{Forecaster, Observation};
use super::history::{DAY, HOUR};
use dsm_harness::{Harness, Live};
use dsm_runtime::{OperatorSpec, Options, Param};
use serde_json::{Value as Json, json};

const FIELDS: [&str; 4] = ["time ts", "string room", "float x", "float u"];
/// 1 February 2027, a Monday.
const START: i64 = 1_801_440_000_000;

/// An office's load at a local time: high from 8 to 17 on working days.
fn office(local: i64) -> f64 {
    let is_open = (local - START).div_euclid(DAY) % 7 < 5 && (8..17).contains(&(local % DAY / HOUR));
    if is_open { 30.0 } else { 10.0 }
}

fn forecast(ahead: &str) -> OperatorSpec {
    let spec = OperatorSpec::new("forecast", "f").param("value", "x").param("ahead", Param::Expr(ahead.into()));
    spec.param("by", "room").input("s")
}

fn harness(spec: OperatorSpec, rows: &[Json]) -> Harness {
    crate::harness().feed("s", &FIELDS, rows).with(spec).collect("f")
}

fn hourly(days: i64, mut load: impl FnMut(i64) -> f64) -> Vec<Json> {
    (0..days * 24)
        .map(|hour| START + hour * HOUR)
        .map(|ts| json!({ "ts": ts, "room": "hall", "x": load(ts) }))
        .collect()
}

/// The mean absolute error of the forecasts for the last so many hours.
fn error(rows: &[Json], ahead: usize, hours: usize) -> f64 {
    let error = |at: usize| (rows[at]["x"].as_f64().unwrap() - rows[at - ahead]["forecast"].as_f64().unwrap()).abs();
    (rows.len() - hours..rows.len()).map(error).sum::<f64>() / hours as f64
}

#[test]
fn it_learns_the_days_and_weeks_at_any_horizon() {
    let mut random = fastrand::Rng::with_seed(1);
    // The noise alone makes an error of 0.5.
    let rows = hourly(49, |ts| office(ts) + 2.0 * random.f64());
    for hours in [1, 5, 24, 36, 168] {
        let found = harness(forecast(&format!("{hours}h")), &rows).run().rows("f");
        assert_eq!(found[0]["forecast"], found[0]["x"]);
        assert!(error(&found, hours, 168) < 0.75, "{hours} hours ahead: {}", error(&found, hours, 168));
    }
}

#[test]
fn it_follows_the_local_clock_into_summer_time() {
    // Berlin's clocks change at 01:00 UTC on 28 March.
    let change = START + 55 * DAY + HOUR;
    let rows = hourly(60, |ts| office(ts + if ts < change { HOUR } else { 2 * HOUR }));
    let error_in = |zone| error(&harness(forecast("24h"), &rows).zone(zone).run().rows("f"), 24, 96);
    assert!(
        error_in("Europe/Berlin") < 0.2 && error_in("UTC") > 0.5,
        "{} {}",
        error_in("Europe/Berlin"),
        error_in("UTC")
    );
}

#[test]
fn a_feature_explains_what_the_past_cannot() {
    let mut random = fastrand::Rng::with_seed(2);
    let weather: Vec<f64> = (0..50).map(|_| 10.0 * random.f64()).collect();
    let weather_at = |ts: i64| weather[((ts - START) / DAY) as usize];
    let mut rows = hourly(42, |ts| office(ts) + 20.0 - 2.0 * weather_at(ts));
    rows.iter_mut().for_each(|row| row["u"] = weather_at(row["ts"].as_i64().unwrap() + DAY).into());
    let without = error(&harness(forecast("24h"), &rows).run().rows("f"), 24, 168);
    let with = error(&harness(forecast("24h").param("features", "u"), &rows).run().rows("f"), 24, 168);
    assert!(with < without / 3.0, "{with} and {without}");
}

#[test]
fn uneven_readings_gaps_and_glitches_do_little_harm_and_the_state_is_bounded() {
    let truth = |ts: i64| 20.0 + 5.0 * libm::sin(std::f64::consts::TAU * (ts % DAY) as f64 / DAY as f64);
    let mut random = fastrand::Rng::with_seed(3);
    let mut forecaster = Forecaster::default();
    let mut errors = Vec::new();
    let mut ts = START;
    while ts < START + 40 * DAY {
        ts += random.i64(1..HOUR / 6) + if (ts - START) / DAY == 20 { 4 * DAY } else { 0 };
        let observed = match random.u32(..1000) {
            0 if ts > START + DAY => Observation::Value(1e100),
            1..20 => Observation::Unknown,
            20..60 => Observation::Absent,
            _ => Observation::Value(truth(ts)),
        };
        let forecast = forecaster.visit(ts, observed, &[], DAY, &|_| 0);
        if ts > START + 10 * DAY {
            errors.extend(forecast.map(|forecast| (forecast - truth(ts + DAY)).abs()));
        }
    }
    let mean = errors.iter().sum::<f64>() / errors.len() as f64;
    assert!(errors.len() > 7000 && mean < 0.25, "{mean} over {}", errors.len());
    assert!(errors.iter().all(|error| *error < 20.0));
    assert!(postcard::to_stdvec(&forecaster).unwrap().len() < 48 << 10);
}

#[test]
fn a_glitch_among_the_first_readings_or_in_a_constant_does_no_lasting_harm() {
    for at in [0, 5, 12, 100] {
        let mut rows = hourly(42, office);
        rows[at]["x"] = 1e30.into();
        let found = harness(forecast("24h"), &rows).run().rows("f");
        assert!(error(&found, 24, 168) < 0.5, "{} after one at {at}", error(&found, 24, 168));

        let mut rows = hourly(9, |_| 7.0);
        rows[at]["x"] = 65535.into();
        assert_eq!(error(&harness(forecast("24h"), &rows).run().rows("f"), 24, 100), 0.0, "{at}");
    }
}

#[test]
fn a_load_that_is_on_for_one_reading_a_day_is_no_glitch() {
    let rows = hourly(14, |ts| if ts % DAY == 20 * HOUR { 3.0 } else { 0.0 });
    assert!(error(&harness(forecast("24h"), &rows).run().rows("f"), 24, 96) < 0.02);
}

#[test]
fn it_never_looks_ahead_and_keys_survive_changes_and_crashes_on_their_own() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut hall = hourly(9, |ts| office(ts) + random.f64());
    hall.iter_mut().for_each(|row| row["u"] = random.f64().into());
    hall[100]["x"] = Json::Null;
    let spec = || forecast("24h").param("features", "u");
    let with_loft = |row: &Json| [row.clone(), json!({ "ts": row["ts"], "room": "loft" })];
    let both = harness(spec(), &hall.iter().flat_map(with_loft).collect::<Vec<_>>()).check(0..3).rows("f");
    assert!(both.iter().all(|row| row["forecast"].is_null() == (row["room"] == "loft")));
    let found: Vec<Json> = both.into_iter().step_by(2).collect();
    for count in [1, 30, 101, hall.len()] {
        assert_eq!(harness(spec(), &hall[..count]).run().rows("f"), found[..count]);
    }
}

#[test]
fn an_edit_of_the_horizon_keeps_the_history() {
    let network = |spec: OperatorSpec| {
        [OperatorSpec::new("push", "s").declare(&FIELDS), spec, OperatorSpec::new("collect", "c").input("f")]
    };
    let rows = hourly(3, office);
    let mut live = Live::new(crate::declarations().into_iter().collect(), Options::default(), START + 3 * DAY);
    live.apply(&network(forecast("1h"))).unwrap();
    live.push("s", &rows[..71]);
    live.apply(&network(forecast("12h").param("features", "u"))).unwrap();
    live.push("s", &rows[71..]);
    assert_eq!(live.rows("c")[71]["forecast"], 30.0);
}

#[test]
fn bad_arguments_are_named() {
    for (spec, message) in [
        (forecast("8d"), "at most 7d"),
        (forecast("0s"), "at least 1ms"),
        (forecast("1h").param("value", "room"), "expected a number, but this is a string"),
        (forecast("1h").param("features", ["u"; 9]), "at most 8 features"),
    ] {
        let error = harness(spec, &[]).try_run().unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}
