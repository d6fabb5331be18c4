//! The naive twin: it lists the tuples of each window, and works each function out from the list.

use serde_json::{Value as Json, json};
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Reading {
    pub ts: i64,
    pub k: Option<i64>,
    pub member: i64,
    pub x: Option<f64>,
    pub n: Option<i64>,
    pub word: Option<&'static str>,
}

/// The definitions that [`plain`] works out.
pub const PLAIN: [&str; 30] = [
    "tuples = count()",
    "known = count(x)",
    "sum_x = sum(x)",
    "sum_n = sum(n)",
    "avg_x = avg(x)",
    "avg_n = avg(n)",
    "min_x = min(x)",
    "max_word = max(word)",
    "stddev_x = stddev(x)",
    "first_x = first(x)",
    "last_word = last(word)",
    "any_big = any(n > 5)",
    "all_big = all(n > -5)",
    "words = distinct(word)",
    "xs = distinct(x)",
    "median = quantile(x, 0.5)",
    "high = quantile(n, 0.9)",
    "top = quantile(x, 1)",
    "slope_x = slope(x)",
    "range = max(n) - min(n)",
    "variance_x = variance(x)",
    "median_n = median(n)",
    "all_words = collect(word)",
    "greatest_x = max(collect(x))",
    "mean_sum = avg(sum([member, member]))",
    "word_of_max = argmax(word, n)",
    "x_of_min = argmin(x, word)",
    "corr_xn = corr(x, n)",
    "slope_xn = slope(x, n)",
    "slope_ts = slope(x, ts)",
];

pub fn plain(window: &[&Reading]) -> Json {
    let mut results = of_one_value(window);
    results.as_object_mut().unwrap().append(of_two_values(window).as_object_mut().unwrap());
    results["slope_ts"] = results["slope_x"].clone();
    results
}

fn of_two_values(window: &[&Reading]) -> Json {
    let (xs, ns): (Vec<f64>, Vec<f64>) = window.iter().filter_map(|one| Some((one.x?, one.n? as f64))).unzip();
    let (x_varies, n_varies) = (different(&xs) > 1, different(&ns) > 1);
    let word_of_max = window.iter().filter_map(|one| one.word.zip(one.n)).min_by_key(|(_, n)| -n);
    let x_of_min = window.iter().filter_map(|one| one.x.zip(one.word)).min_by_key(|(_, word)| *word);
    json!({
        "word_of_max": word_of_max.map(|(word, _)| word),
        "x_of_min": x_of_min.map(|(x, _)| x),
        "corr_xn": (x_varies && n_varies).then(|| products(&xs, &ns) / (products(&xs, &xs) * products(&ns, &ns)).sqrt()),
        "slope_xn": n_varies.then(|| products(&xs, &ns) / products(&ns, &ns)),
    })
}

/// The best tuples by `n`, in order.
pub fn top<'a>(window: &[&'a Reading], count: usize, is_lowest: bool) -> Vec<&'a Reading> {
    let mut ranked: Vec<&Reading> = window.iter().copied().filter(|one| one.n.is_some()).collect();
    ranked.sort_by_key(|one| one.n.map(|n| if is_lowest { n } else { -n }));
    ranked.truncate(count);
    ranked
}

fn of_one_value(window: &[&Reading]) -> Json {
    let xs: Vec<f64> = window.iter().filter_map(|one| one.x).collect();
    let ns: Vec<i64> = window.iter().filter_map(|one| one.n).collect();
    let wide: Vec<f64> = ns.iter().map(|&n| n as f64).collect();
    let words: Vec<&str> = window.iter().filter_map(|one| one.word).collect();
    let seconds: Vec<f64> =
        window.iter().filter(|one| one.x.is_some()).map(|one| (one.ts - window[0].ts) as f64 / 1000.0).collect();
    let moved = seconds.first() != seconds.last();
    json!({
        "tuples": window.len(),
        "known": xs.len(),
        "sum_x": xs.iter().copied().reduce(|a, b| a + b),
        "sum_n": ns.iter().copied().reduce(|a, b| a + b),
        "avg_x": mean(&xs),
        "avg_n": mean(&wide),
        "min_x": xs.iter().copied().reduce(f64::min),
        "max_word": words.iter().max(),
        "stddev_x": (xs.len() > 1).then(|| (products(&xs, &xs) / (xs.len() - 1) as f64).sqrt()),
        "first_x": xs.first(),
        "last_word": words.last(),
        "any_big": ns.iter().map(|&n| n > 5).max(),
        "all_big": ns.iter().map(|&n| n > -5).min(),
        "words": different(&words),
        "xs": different(&xs),
        "median": quantile(&xs, 0.5),
        "high": quantile(&wide, 0.9),
        "top": quantile(&xs, 1.0),
        "slope_x": moved.then(|| products(&seconds, &xs) / products(&seconds, &seconds)),
        "range": ns.iter().max().zip(ns.iter().min()).map(|(max, min)| max - min),
        "variance_x": (xs.len() > 1).then(|| products(&xs, &xs) / (xs.len() - 1) as f64),
        "median_n": quantile(&wide, 0.5),
        "all_words": words,
        "greatest_x": xs.iter().copied().reduce(f64::max),
        "mean_sum": mean(&window.iter().map(|one| 2.0 * one.member as f64).collect::<Vec<_>>()),
    })
}

/// JSON shows the NaN of an empty list as null.
fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn products(a: &[f64], b: &[f64]) -> f64 {
    let (mean_a, mean_b) = (mean(a), mean(b));
    a.iter().zip(b).map(|(a, b)| (a - mean_a) * (b - mean_b)).sum()
}

fn different<T: PartialEq>(values: &[T]) -> usize {
    (0..values.len()).filter(|&at| !values[..at].contains(&values[at])).count()
}

fn quantile(values: &[f64], q: f64) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = sorted.len().checked_sub(1)? as f64 * q;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    Some(below + (above - below) * rank.fract())
}

/// The definitions that [`weighted`] works out.
pub const WEIGHTED: [&str; 2] = ["mean = twavg(x)", "area = integral(x)"];

/// Looks up the value of each millisecond of `span` in a key's tuples so far.
pub fn weighted(so_far: &[&Reading], span: Range<i64>, stale: i64) -> Json {
    let known: Vec<(i64, f64)> = so_far.iter().filter_map(|one| Some((one.ts, one.x?))).collect();
    let at = |ms: i64| known.iter().rfind(|(ts, _)| *ts <= ms).filter(|(ts, _)| ms < ts + stale).map(|(_, x)| *x);
    let held: Vec<f64> = span.clone().filter_map(at).collect();
    match known.last() {
        _ if !held.is_empty() => json!({ "mean": mean(&held), "area": held.iter().sum::<f64>() / 1000.0 }),
        Some((ts, x)) if *ts >= span.start => json!({ "mean": x, "area": 0.0 }),
        _ => json!({ "mean": null, "area": null }),
    }
}

/// The growth of a counter `n` that only rises, from the last of the tuples `before` a window to the last of those `so_far`.
pub fn increase(before: &[&Reading], so_far: &[&Reading]) -> Json {
    let last = |readings: &[&Reading]| readings.iter().rev().find_map(|one| one.n);
    let from = last(before).or(so_far.iter().find_map(|one| one.n));
    json!({ "grown": last(so_far).zip(from).map(|(to, from)| to - from) })
}
