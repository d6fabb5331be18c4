//! The short cut for readings gives the same bytes as the long way, which an argument that is not a bare field takes.

use super::Case;
use fastrand::Rng;
use serde_json::{Value as Json, json};

/// With ties, gaps, late stamps, huge values, and nulls in both fields.
fn rows(random: &mut Rng) -> Vec<Json> {
    let mut ts = 0;
    let mut row = |_| {
        ts += [0, 0, 1, 1, 2, if random.u8(..20) == 0 { 150 } else { 1 }][random.usize(..6)];
        let word = [None, Some(""), Some("hall"), Some("a name of more than sixteen bytes")][random.usize(..4)];
        let x = match random.u8(..30) {
            0 | 1 => None,
            2 => Some(1e308),
            _ => Some(f64::from(random.i8(-20..20)) / 10.0),
        };
        json!({ "ts": if random.u8(..60) == 0 { ts - 9 } else { ts }, "x": x, "word": word })
    };
    (0..400).map(&mut row).collect()
}

#[test]
fn a_sum_or_a_mean_by_one_text_agrees_with_the_long_way() {
    let mut random = Rng::with_seed(1);
    for window in ["batch(40ms)", "hopping(60ms, 20ms)", "sliding(50ms)", "sliding(7)"] {
        for (option, value) in [("max_fill", "9"), ("max_keys", "3"), ("max_values", "7"), ("fill", "true")] {
            if option == "fill" && window.starts_with("sliding") {
                continue;
            }
            let (input, function) = (rows(&mut random), ["avg", "sum"][random.usize(..2)]);
            let run = |argument: &str| {
                let case = Case::new(&[&format!("y = {function}({argument})")], window);
                case.with("by", "word").with(option, value).run(&input)
            };
            let short = run("x");
            assert!(short.iter().any(|row| row["y"].is_f64()), "{window}, {option}");
            assert_eq!(short, run("x * 1.0"), "{function} over {window}, with {option}");
        }
    }
}
