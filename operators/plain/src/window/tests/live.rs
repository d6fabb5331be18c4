//! Windows that emit tuples, through late tuples, edits, steps of the clock and a signal.

use super::{Case, at};
use dsm_harness::{Ending, Live};
use dsm_runtime::{OperatorSpec, Options};
use serde_json::{Value as Json, json};

const MINUTE: i64 = 60_000;
const START: &str = "2027-02-03T08:00";

fn network(case: &Case, fields: &[&str], sink: &str) -> [OperatorSpec; 3] {
    let source = OperatorSpec::new("push", "s").declare(fields);
    [source, case.spec.clone(), OperatorSpec::new("collect", sink).input("a")]
}

fn start(case: &Case, fields: &[&str]) -> Live {
    let mut live = Live::new(crate::catalogue(), Options::default(), at(START));
    live.apply(&network(case, fields, "out")).unwrap();
    live
}

/// Each result that this sink took, as a list of these fields.
fn results(live: &Live, sink: &str, names: &[&str]) -> Json {
    live.rows(sink).iter().map(|row| names.iter().map(|name| row[name].clone()).collect::<Json>()).collect()
}

#[test]
fn a_late_tuple_takes_its_place_by_its_stamp() {
    let collect = |window| Case::new(&["r = collect(n)"], window);
    for (case, name, expected) in [
        (collect("batch(1h)"), "r", json!([[[2, 3, 1]]])),
        (collect("batch(1h)").with("running", "true"), "r", json!([[[1]], [[2, 1]], [[2, 3, 1]]])),
        (collect("batch(1h)").with("rows", "true"), "n", json!([[2], [3], [1]])),
        (Case::new(&["r = argmax(n, 0)"], "hopping(1h, 30min)"), "r", json!([[2], [2]])),
        (Case::top(2, "0", "batch(1h)"), "n", json!([[2], [3]])),
        (Case::top(1, "n", "hopping(1h, 20min)"), "n", json!([[3], [3], [1]])),
    ] {
        let mut live = start(&case, &["time ts", "int n"]);
        live.advance(25 * MINUTE);
        for (minute, n) in [(25, 1), (5, 2), (10, 3)] {
            live.push("s", &[json!({ "ts": at(START) + minute * MINUTE, "n": n })]);
            live.advance(10_000);
        }
        live.advance(120 * MINUTE);
        assert_eq!(results(&live, "out", &[name]), expected, "{case:?}");
    }
}

#[test]
fn kept_tuples_follow_an_edit_of_the_fields_and_a_step_of_the_clock() {
    for case in [Case::top(2, "n", "batch(1h)"), Case::new(&["r = count()"], "batch(1h)").with("rows", "true")] {
        let mut live = start(&case, &["int n"]);
        live.advance(MINUTE);
        live.push("s", &[json!({ "n": 2 })]);
        live.apply(&network(&case, &["string word", "int n"], "edited")).unwrap();
        live.step(-180 * MINUTE);
        live.advance(MINUTE);
        live.push("s", &[json!({ "word": "new", "n": 1 })]);
        live.advance(60 * MINUTE);
        let first = at(START) - 179 * MINUTE;
        let expected = json!([[first, null, 2], [first + MINUTE, "new", 1]]);
        assert_eq!(results(&live, "edited", &["at", "word", "n"]), expected, "{case:?}");
        assert!(live.rows("edited").iter().all(|row| !row["rank"].is_null() || row["r"] == 2));
    }
}

#[test]
fn an_edit_that_turns_running_on_keeps_the_window() {
    let case = Case::new(&["r = sum(n)"], "batch(1h)");
    let mut live = start(&case, &["int n"]);
    live.push("s", &[json!({ "n": 2 })]);
    live.apply(&network(&case.with("running", "true"), &["int n"], "edited")).unwrap();
    live.push("s", &[json!({ "n": 3 })]);
    live.advance(61 * MINUTE);
    assert_eq!(results(&live, "edited", &["r"]), json!([[5]]));
}

#[test]
fn a_signal_cuts_the_window_short() {
    for window in ["batch(1h, closed: end)", "session(1h)", "all"] {
        let rows = Case::new(&["r = count()"], window).with("rows", "true");
        for (case, name) in [(Case::top(1, "n", window), "rank"), (rows, "r")] {
            let mut live = start(&case, &["int n"]);
            live.advance(MINUTE);
            live.push("s", &[json!({ "n": 2 })]);
            live.advance(MINUTE);
            live.end(Ending::Stop);
            let expected = json!([[at(START) + 2 * MINUTE, at(START) + MINUTE, 1]]);
            assert_eq!(results(&live, "out", &["ts", "at", name]), expected, "{case:?}");
        }
    }
}
