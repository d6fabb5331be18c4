//! The operators on a live clock: late stamps, downtime and wrong clocks, as `docs/time.md` describes them.

mod downtime;
mod edits;
mod late;
mod properties;
mod sequences;
mod waiting;

use dsm_harness::{Ending, Live};
use dsm_runtime::{OperatorSpec, Options, TimeSource};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
/// Noon on 1 February 2027.
const NOON: i64 = 1_801_483_200_000;

const STAMPED: &[&str] = &["time ts", "string k", "int v"];
const UNSTAMPED: &[&str] = &["string k", "int v"];

fn reading(ts: i64, k: &str, v: i64) -> Json {
    json!({"ts": ts, "k": k, "v": v})
}

/// An operator on the source `s`, keyed by `k`.
fn keyed(kind: &str, name: &str) -> OperatorSpec {
    OperatorSpec::new(kind, name).param("by", "k").input("s")
}

fn hold(name: &str, wait: &str) -> OperatorSpec {
    keyed("hold", name).param("where", "v > 0").param("for", wait)
}

fn aggregate(name: &str, window: &str, fields: &[&str]) -> OperatorSpec {
    keyed("aggregate", name).param("window", window).param("fields", fields.to_vec())
}

/// A network under a state folder, started at noon. Its source is `s`, and every stream is collected.
struct Gateway {
    live: Live,
    operators: Vec<OperatorSpec>,
    state: TempDir,
}

impl Gateway {
    fn new(fields: &[&str], operators: &[OperatorSpec]) -> Self {
        let mut all = vec![OperatorSpec::new("push", "s").declare(fields)];
        all.extend_from_slice(operators);
        for name in all.iter().map(|spec| spec.name.clone()).collect::<Vec<_>>() {
            all.push(OperatorSpec::new("collect", &format!("all {name}")).input(&name));
            all.push(OperatorSpec::new("collect", &format!("commands {name}")).param("command", true).input(&name));
        }
        let live = Live::new(crate::catalogue(), Options::default(), NOON);
        let mut gateway = Self { live, operators: all, state: TempDir::new().unwrap() };
        gateway.start();
        gateway
    }

    fn start(&mut self) {
        self.live.start_in(self.state.path(), &self.operators);
    }

    fn now(&self) -> i64 {
        self.live.time.wall()
    }

    fn send(&mut self, rows: &[Json]) {
        self.live.push("s", rows);
    }

    /// Is down for a time, in which the broker keeps these rows.
    fn restart(&mut self, how: Ending, down: i64, kept: &[Json]) {
        self.live.end(how);
        self.live.time.advance(down);
        self.live.keep("s", kept);
        self.start();
    }

    fn rows(&self, stream: &str) -> Vec<Json> {
        self.live.rows(&format!("all {stream}"))
    }

    /// What a stream would have sent as commands.
    fn commands(&self, stream: &str) -> Vec<Json> {
        self.live.rows(&format!("commands {stream}"))
    }

    fn column(&self, stream: &str, field: &str) -> Json {
        self.rows(stream).iter().map(|row| row[field].clone()).collect()
    }

    /// A stream's stamps, in milliseconds from noon.
    fn stamps(&self, stream: &str) -> Vec<i64> {
        self.rows(stream).iter().map(|row| row["ts"].as_i64().unwrap() - NOON).collect()
    }

    fn count(&self, operator: &str, counter: &str) -> u64 {
        let info = self.live.manager.operators().into_iter().find(|info| info.name == operator).unwrap();
        info.stats.counts.get(counter).copied().unwrap_or(0)
    }

    fn has_logged(&self, text: &str) -> bool {
        self.live.log().iter().any(|line| line.contains(text))
    }
}
