//! The points of a plot: one field of an operator's latest tuples, with a line for each chosen key.

use super::ErrorReply;
use super::query::Query;
use crate::graph::shorten;
use dsm_host::Host;
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Handle, Recent, Value};
use hyper::StatusCode;
use serde_json::{Value as Json, json};
use std::collections::HashMap;

const MAX_LINES: usize = 12;
/// A longer line is thinned to about this many points.
const MAX_POINTS: usize = 600;
/// The most keys that are offered for choice. Any other can be typed.
const MAX_OFFERED: usize = 2000;
const LONGEST_KEY: usize = 300;

/// A time and a value. A line has a gap where the value is unknown.
type Point = (i64, Option<f64>);

/// `field` is plotted, and the fields `by` make the key. If no `key` is chosen, the keys with the most tuples get a line.
pub fn of(host: &Host, query: &Query) -> Result<Json, ErrorReply> {
    let missing = |what: &str| (StatusCode::NOT_FOUND, format!("there is no such {what}"));
    let recent = host.lock().manager_mut().latest(query.operator()?, query.output()?);
    let recent = recent.ok_or_else(|| missing("operator"))?;
    let column = |name: &str| recent.schema().index_of(name).ok_or_else(|| missing("field"));
    let field = column(query.get("field").unwrap_or_default())?;
    let by = query.all("by").map(column).collect::<Result<Vec<_>, _>>()?;

    let mut lines = lines(&recent, field, &by, host.handle());
    let mut keys: Vec<String> = lines.keys().cloned().collect();
    keys.sort_by_cached_key(|key| (std::cmp::Reverse(lines[key].len()), key.len(), key.clone()));
    let mut chosen: Vec<&str> = query.all("key").take(MAX_LINES).collect();
    if chosen.is_empty() {
        chosen = keys.iter().take(MAX_LINES).map(String::as_str).collect();
    }
    let line = |key: &&str| json!({ "key": key, "points": thinned(lines.remove(*key).unwrap_or_default()) });
    let drawn: Json = chosen.iter().map(line).collect();
    Ok(json!({ "lines": drawn, "keyCount": keys.len(), "keys": keys[..keys.len().min(MAX_OFFERED)] }))
}

/// The points of each key, under the text that shows it.
fn lines(recent: &Recent, field: usize, by: &[usize], handle: &Handle) -> HashMap<String, Vec<Point>> {
    let schema = recent.schema();
    let key = |tuple: Tuple<'_>| {
        let text = |&index: &usize| match tuple.get(schema, index) {
            Value::Text(text) => text.into_owned(),
            other => other.to_json().to_string(),
        };
        by.iter().map(text).collect::<Vec<_>>().join(", ")
    };
    let mut lines = HashMap::<String, Vec<Point>>::new();
    for tuple in recent.tuples() {
        lines.entry(key(tuple)).or_default().push((tuple.ts(), number(&tuple.get(schema, field))));
    }
    lines.into_iter().map(|(key, points)| (shorten(&handle.redact(&key), LONGEST_KEY), points)).collect()
}

/// A duration is in seconds.
fn number(value: &Value<'_>) -> Option<f64> {
    match *value {
        Value::Bool(value) => Some(f64::from(value)),
        Value::Int(value) => Some(value as f64),
        Value::Float(value) => Some(value),
        Value::Duration(ms) => Some(ms as f64 / 1000.0),
        _ => None,
    }
}

/// Puts points in order. Of each run of a long line it keeps the least, the greatest and the last, so that no spike is lost.
fn thinned(mut points: Vec<Point>) -> Vec<Point> {
    points.sort_by_key(|point| point.0);
    // The page draws one point for each time, and a null must not take the place of a value.
    points.dedup_by(|later, earlier| {
        let hides = later.0 == earlier.0 && (later.1.is_none() || earlier.1.is_none());
        if hides {
            earlier.1 = earlier.1.or(later.1);
        }
        hides
    });
    if points.len() <= MAX_POINTS {
        return points;
    }
    let extremes = |run: &[Point]| {
        let known = || run.iter().enumerate().filter_map(|(at, point)| Some((at, point.1?)));
        let least = known().min_by(|a, b| a.1.total_cmp(&b.1));
        let greatest = known().max_by(|a, b| a.1.total_cmp(&b.1));
        let mut kept: Vec<usize> = least.into_iter().chain(greatest).map(|it| it.0).chain([run.len() - 1]).collect();
        kept.sort_unstable();
        kept.dedup();
        kept.into_iter().map(|at| run[at]).collect::<Vec<_>>()
    };
    points.chunks(points.len().div_ceil(MAX_POINTS / 3)).flat_map(extremes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_null_gives_way_to_a_value_of_its_time() {
        let points = vec![(1, Some(5.0)), (1, None), (2, None), (2, Some(6.0)), (3, None)];
        assert_eq!(thinned(points), [(1, Some(5.0)), (2, Some(6.0)), (3, None)]);
    }

    #[test]
    fn a_long_line_keeps_its_spikes_and_its_end() {
        let mut points: Vec<Point> = (0..50_000).map(|at| (at, Some((at % 7) as f64))).collect();
        let special = [(12_345, Some(99.0)), (30_001, Some(-5.0)), (49_999, None)];
        special.iter().for_each(|point| points[point.0 as usize] = *point);
        let thinned = thinned(points);
        assert!(thinned.len() <= MAX_POINTS && thinned.is_sorted_by_key(|point| point.0));
        assert!(special.iter().all(|point| thinned.contains(point)));
    }
}
