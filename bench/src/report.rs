//! Prints figures, and holds them to their goals.

use std::ops::RangeBounds;

/// Prints the median and the range of some measurements, and gives the median.
pub fn figure(what: &str, unit: &str, samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    let median = samples[samples.len() / 2];
    println!("  {what:<44}{median:>9.2} {unit:<12} ({:.2} to {:.2})", samples[0], samples[samples.len() - 1]);
    median
}

/// Prints a figure beside its goal. A miss is reported and is no failure, since a busy machine can cause one.
pub fn goal(what: &str, value: f64, goal: impl RangeBounds<f64> + std::fmt::Debug) {
    let range = format!("{goal:?}");
    let wanted = match range.split_once("..") {
        Some((least, "")) => format!("at least {least}"),
        Some(("", most)) => format!("at most {}", most.trim_start_matches('=')),
        _ => range,
    };
    println!("  {what:<44}{value:>9.2} {:<12} goal: {wanted}", if goal.contains(&value) { "met" } else { "MISSED" });
}
