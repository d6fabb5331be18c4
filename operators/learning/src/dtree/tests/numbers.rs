//! A label that is a number.

use super::{dtree, measure};
use dsm_harness::Harness;
use serde_json::{Value as Json, json};

const FIELDS: [&str; 5] = ["time ts", "string room", "float lux", "float noise", "float y"];

fn harness(options: &[(&str, &str)], rows: &[Json]) -> Harness {
    crate::harness().feed("s", &FIELDS, rows).with(dtree(options)).collect("t")
}

/// Tuples whose label is `concept(position, room, lux)`, give or take 1. That alone makes an error of 0.5.
fn rows(count: usize, concept: impl Fn(usize, usize, f64) -> f64) -> Vec<Json> {
    let mut random = fastrand::Rng::with_seed(1);
    let row = |n| {
        let room = random.usize(..3);
        let lux = random.f64() * 1000.0;
        let y = concept(n, room, lux) + 2.0 * random.f64() - 1.0;
        json!({ "ts": n, "room": format!("r{room}"), "lux": lux, "noise": random.f64(), "y": y })
    };
    (0..count).map(row).collect()
}

fn error(rows: &[Json]) -> f64 {
    let error = |row: &Json| (row["prediction"].as_f64().unwrap() - row["y"].as_f64().unwrap()).abs();
    rows.iter().map(error).sum::<f64>() / rows.len() as f64
}

/// A slope that ends at a bend, and a level for each room.
fn bent(_: usize, room: usize, lux: f64) -> f64 {
    30.0 * room as f64 + (600.0 - lux).max(0.0) / 10.0
}

#[test]
fn it_learns_levels_slopes_and_bends_and_knows_its_error() {
    let rows = rows(5000, bent);
    let outcome = harness(&[], &rows).run();
    let found = outcome.rows("t");
    assert_eq!((&found[0]["prediction"], &found[0]["deviation"]), (&Json::Null, &Json::Null));
    assert!(error(&found[4000..]) < 0.7, "{}", error(&found[4000..]));
    let deviation = found[4000..].iter().map(|row| row["deviation"].as_f64().unwrap()).sum::<f64>() / 1000.0;
    assert!((0.4..0.9).contains(&deviation), "{deviation}");
    assert!((measure(&outcome, "mae") - error(&found[1..])).abs() < 1e-9);
    let of_means = error(&harness(&[("leaf", "mean")], &rows).run().rows("t")[4000..]);
    assert!((0.9..5.0).contains(&of_means), "{of_means}");
}

#[test]
fn a_leaf_of_means_gives_the_mean_of_the_labels_before_and_noise_makes_no_split() {
    let rows = rows(3000, |_, _, _| 1e6);
    let found = harness(&[("leaf", "mean")], &rows).run().rows("t");
    let mut sum = 0.0;
    for (count, pair) in (1..).zip(found.windows(2)) {
        sum += pair[0]["y"].as_f64().unwrap();
        assert!((pair[1]["prediction"].as_f64().unwrap() - sum / f64::from(count)).abs() < 1e-6, "after {count}");
    }
}

#[test]
fn drift_follows_a_change() {
    let rows = rows(6000, |n, room, lux| bent(n, if n < 4000 { room } else { 2 - room }, lux));
    let late = |drift| error(&harness(&[("drift", drift)], &rows).run().rows("t")[5500..]);
    assert!(late("true") < 2.0 && late("true") < late("false"), "{} and {}", late("true"), late("false"));
}

#[test]
fn missing_and_wild_features_give_tame_predictions_across_changes_and_crashes() {
    let mut rows = rows(900, bent);
    for (n, row) in rows.iter_mut().enumerate() {
        match n % 50 {
            0 => row["lux"] = Json::Null,
            7 => row["noise"] = [f64::MAX, -1e30, 5e-324][n % 3].into(),
            9 => row["room"] = Json::Null,
            _ => {}
        }
    }
    let found = harness(&[("drift", "true"), ("grace", "50"), ("memory", "30000")], &rows).check(0..3).rows("t");
    assert!(found[1..].iter().all(|row| (-100.0..250.0).contains(&row["prediction"].as_f64().unwrap())));
    assert!(error(&found[700..]) < 8.0, "{}", error(&found[700..]));
}

#[test]
fn a_prediction_never_depends_on_its_own_label() {
    let mut rows = rows(700, bent);
    let told = harness(&[], &rows).run().rows("t");
    rows[699]["y"] = Json::Null;
    assert_eq!(harness(&[], &rows).run().rows("t")[699]["prediction"], told[699]["prediction"]);
}

#[test]
fn a_wild_label_does_no_lasting_harm_even_among_the_first() {
    for at in [0, 5, 300] {
        let mut rows = rows(5000, bent);
        rows[at]["y"] = 1e30.into();
        let found = harness(&[], &rows).run().rows("t");
        assert!(error(&found[4000..]) < 1.0, "{} after one at {at}", error(&found[4000..]));
    }
}
