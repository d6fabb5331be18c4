mod clock;
mod delay;
mod keyed;
mod machine;
mod schedule;
mod sequence_cost;
mod sequence_twin;
mod sequences;
mod shared;
mod sun;

use dsm_harness::Harness;
use dsm_runtime::{OperatorSpec, Param, time};
use serde_json::{Value as Json, json};

const FIELDS: [&str; 5] = ["time ts", "int k", "int n", "int x", "duration wait"];
const KEYS: [Option<i64>; 3] = [Some(0), Some(1), None];

/// A tuple of [`FIELDS`]; `n` is its position in the stream.
#[derive(Clone, Copy, Debug)]
struct Event {
    ts: i64,
    k: Option<i64>,
    n: usize,
    x: Option<i64>,
    wait: i64,
}

impl Event {
    fn json(&self) -> Json {
        json!({ "ts": self.ts, "k": self.k, "n": self.n, "x": self.x, "wait": self.wait })
    }
}

/// Stamps and waits are a few milliseconds, so that many tuples tie, or fall exactly on a deadline.
fn events(random: &mut fastrand::Rng, count: usize) -> Vec<Event> {
    let mut ts = 1000;
    let event = |n| {
        ts += [0, 0, 1, 1, 1, 2, 5][random.usize(..7)];
        let x = Some(random.i64(0..6)).filter(|x| *x < 5);
        Event { ts, k: KEYS[random.usize(..KEYS.len())], n, x, wait: random.i64(1..8) }
    };
    (0..count).map(event).collect()
}

/// An operator named `op` on the stream `s`, whose parameters are given as source text.
fn operator(kind: &str, parameters: &[(&str, &str)]) -> OperatorSpec {
    let spec = OperatorSpec::new(kind, "op").input("s");
    parameters.iter().fold(spec, |spec, (name, text)| match *name {
        "steps" | "cron" | "mode" => spec.param(name, *text),
        "fields" => spec.param(name, text.split("; ").collect::<Vec<_>>()),
        _ => spec.param(name, Param::Expr((*text).into())),
    })
}

fn harness(spec: OperatorSpec, events: &[Event]) -> Harness {
    crate::harness().feed("s", &FIELDS, &events.iter().map(Event::json).collect::<Vec<_>>()).with(spec).collect("op")
}

/// Holds an operator to a twin, which gets one key's events and the final clock.
fn agrees(seed: u64, spec: OperatorSpec, events: &[Event], twin: impl Fn(Option<i64>, &[Event], i64) -> Vec<Json>) {
    let end = events[events.len() - 1].ts + (seed % 4) as i64 * 3;
    // One case in eight also goes through other batch cuts, threads and crashes.
    let seeds = seed..seed + u64::from(seed.is_multiple_of(8));
    let found = harness(spec.clone(), events).until(end).check(seeds).rows("op");
    assert!(found.is_sorted_by_key(|row| row["ts"].as_i64()), "seed {seed}: {spec:?}");
    for key in KEYS {
        let own: Vec<Event> = events.iter().filter(|event| event.k == key).copied().collect();
        let mut found: Vec<Json> = found.iter().filter(|row| row["k"] == json!(key)).cloned().collect();
        let mut expected = twin(key, &own, end);
        // The order among the combinations that one tuple completes is not promised.
        if spec.params.get("mode") == Some(&"all".into()) || format!("{:?}", spec.params.get("steps")).contains("all ")
        {
            [&mut found, &mut expected].into_iter().for_each(|rows| rows.sort_by_cached_key(Json::to_string));
        }
        assert_eq!(found, expected, "seed {seed}, key {key:?}: {spec:?}\n{own:?}");
    }
}

fn refusal(spec: OperatorSpec) -> String {
    harness(spec, &[]).try_run().unwrap_err()
}

fn at(iso: &str) -> i64 {
    time::parse_iso(iso, &jiff::tz::TimeZone::UTC).unwrap()
}

fn stamps(rows: &[Json]) -> Vec<i64> {
    rows.iter().map(|row| row["ts"].as_i64().unwrap()).collect()
}
