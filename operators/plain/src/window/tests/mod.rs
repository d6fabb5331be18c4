mod clock;
mod counters;
mod examples;
mod live;
mod properties;
mod readings;
mod simulator;
mod twin;

use dsm_harness::Harness;
use dsm_runtime::{OperatorSpec, Param, time};
use serde_json::Value as Json;

const FIELDS: [&str; 7] = ["time ts", "int k", "int member", "float x", "int n", "string word", "duration wait"];

/// An `aggregate` named `a`, on a stream `s` of [`FIELDS`].
#[derive(Clone, Debug)]
struct Case {
    spec: OperatorSpec,
    zone: &'static str,
}

impl Case {
    fn new(fields: &[&str], window: &str) -> Self {
        let spec = OperatorSpec::new("aggregate", "a").param("fields", fields.to_vec()).input("s");
        Self { spec, zone: "UTC" }.with("window", window)
    }

    /// A `top` in its place.
    fn top(count: usize, score: &str, window: &str) -> Self {
        let spec = OperatorSpec::new("top", "a").input("s");
        Self { spec, zone: "UTC" }.with("count", &count.to_string()).with("score", score).with("window", window)
    }

    fn with(self, name: &str, text: &str) -> Self {
        Self { spec: self.spec.param(name, Param::Expr(text.into())), ..self }
    }

    fn zone(self, zone: &'static str) -> Self {
        Self { zone, ..self }
    }

    fn harness(&self, rows: &[Json]) -> Harness {
        crate::harness().zone(self.zone).feed("s", &FIELDS, rows).with(self.spec.clone()).collect("a")
    }

    /// The results, which must be the same under other batch cuts, threads and crashes.
    fn run(&self, rows: &[Json]) -> Vec<Json> {
        let seed = format!("{self:?}{rows:?}").bytes().map(u64::from).sum();
        self.harness(rows).check(seed..seed + 1).rows("a")
    }
}

fn at(iso: &str) -> i64 {
    time::parse_iso(iso, &jiff::tz::TimeZone::UTC).unwrap()
}

/// Compares the fields that `expected` has. Floats may differ by rounding.
fn assert_close(found: &[Json], expected: &[Json], case: &Case) {
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        for (name, wanted) in expected.as_object().unwrap() {
            let close = match (found[name].as_f64(), wanted.as_f64()) {
                (Some(a), Some(b)) if found[name].is_f64() => (a - b).abs() <= 1e-9 * b.abs().max(1.0),
                _ => found.get(name) == Some(wanted),
            };
            assert!(close, "`{name}` of result {index}\n   found {found}\nexpected {expected}\n{case:?}");
        }
    }
    assert_eq!(found.len(), expected.len(), "{case:?}");
}
