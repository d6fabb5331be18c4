//! Results worked out by hand: precision, types, limits and errors.

use super::{Case, assert_close, at};
use dsm_runtime::{OperatorSpec, time};
use serde_json::{Value as Json, json};

/// One tuple a millisecond.
fn series<T: Into<Json>>(field: &str, values: impl IntoIterator<Item = T>) -> Vec<Json> {
    values.into_iter().enumerate().map(|(ts, value)| json!({ "ts": ts, field: value.into() })).collect()
}

fn stamps(stamps: &[i64]) -> Vec<Json> {
    stamps.iter().map(|ts| json!({ "ts": ts, "x": 1.0 })).collect()
}

fn column(rows: &[Json], name: &str) -> Json {
    rows.iter().map(|row| row[name].clone()).collect()
}

fn results(expression: &str, window: &str, rows: &[Json]) -> Json {
    column(&Case::new(&[&format!("r = {expression}")], window).run(rows), "r")
}

#[test]
fn a_huge_value_leaves_no_trace() {
    let rows = series("x", [0.25, 1e18, 0.5, 0.125, 0.25]);
    for window in ["sliding(2)", "sliding(2ms)"] {
        assert_eq!(results("sum(x)", window, &rows), json!([0.25, 1e18, 1e18, 0.625, 0.375]));
    }
    assert_eq!(results("sum(x)", "latest(member)", &rows)[2], 0.5);
    assert_eq!(results("sum(x)", "batch(1s)", &series("x", [1e18, 1.0, -1e18])), json!([1.0]));
}

#[test]
fn only_equal_calls_share_a_result() {
    let rows = series("x", [1.0, 2.0, 3.0]);
    let digits = "quantile(x, 0) + 10 * quantile(x, 1) + 100 * max(x + 1) + 1000 * max(x) + 10000 * max(x)";
    assert_eq!(results(digits, "batch(1s)", &rows), json!([33431.0]));
    assert_eq!(results("max(abs(x + 1)) - max(sqrt(x + 1))", "batch(1s)", &rows), json!([2.0]));
    assert_eq!(results("argmax(x, x) - argmax(x, -x)", "batch(1s)", &rows), json!([2.0]));
}

#[test]
fn equal_values_are_their_own_mean_with_no_spread() {
    for x in [0.1, 21.7, 1e9 + 0.3] {
        let rows = Case::new(&["off = avg(x) - x", "spread = stddev(x)"], "sliding(7)").run(&series("x", [x; 30]));
        assert!(rows[1..].iter().all(|row| row["off"] == 0.0 && row["spread"] == 0.0), "{rows:?}");
    }
}

#[test]
fn large_offsets_cost_no_precision() {
    let rows: Vec<Json> = (0..3).map(|i| json!({ "ts": at("2027-02-03") + i, "x": 1e12 + i as f64 })).collect();
    assert_eq!(results("stddev(x)", "batch(1h)", &rows), json!([1.0]));
    assert_eq!(results("slope(x)", "batch(1h)", &rows), json!([1000.0]));
    assert_eq!(results("variance(x)", "batch(1h)", &rows), json!([1.0]));
    assert_eq!(results("slope(x, ts)", "batch(1h)", &rows), json!([1000.0]));
    assert_eq!(results("slope(x, 2 * x)", "batch(1h)", &rows), json!([0.5]));
    assert_eq!(results("round(corr(-x, ts), 12)", "batch(1h)", &rows), json!([-1.0]));
    assert_eq!(results("quantile(x, 0.5)", "batch(2)", &series("x", [-1.5e308, 1.5e308])), json!([0.0]));
}

#[test]
fn an_int_sum_is_exact_or_null() {
    let rows = series("n", [i64::MAX - 1, 1, 1, -5]);
    assert_eq!(results("sum(n)", "sliding(4)", &rows), json!([i64::MAX - 1, i64::MAX, null, i64::MAX - 4]));
    assert_eq!(results("sum(x)", "sliding(2)", &series("x", [1e308, 1e308, 0.0])), json!([1e308, null, 1e308]));
}

#[test]
fn durations_and_times_keep_their_type() {
    let rows = series("wait", [1000, 4001]);
    let seconds = [("sum(wait)", 5.001), ("avg(wait)", 2.501), ("max(wait)", 4.001), ("quantile(wait, 0.25)", 1.75)];
    for (call, expected) in seconds.into_iter().chain([("stddev(wait)", 2.122), ("last(ts) - first(ts)", 0.001)]) {
        assert_eq!(results(&format!("seconds({call})"), "batch(1s)", &rows), json!([expected]), "{call}");
    }
}

#[test]
fn results_read_keys_and_edges_or_else_the_tuple() {
    let rows = [json!({ "ts": 1500, "k": 7, "x": 2.0, "word": "on" })];
    let closed = Case::new(&["rate = k * count() / seconds(end - start)"], "batch(2s)").with("by", "k").run(&rows);
    assert_eq!(closed[0].to_string(), r#"{"ts":1999,"start":0,"end":2000,"k":7,"rate":3.5}"#);
    let extended = Case::new(&["more = x + 1", "word = count()", "x = -avg(x)"], "sliding(1s)").run(&rows);
    let expected = r#"{"ts":1500,"k":7,"member":null,"x":-2.0,"n":null,"word":1,"wait":null,"more":3.0}"#;
    assert_eq!(extended[0].to_string(), expected);
}

#[test]
fn a_day_follows_the_calendar_and_so_do_24_hours() {
    let edges = |window| {
        let row =
            &Case::new(&["r = count()"], window).zone("Europe/Brussels").run(&stamps(&[at("2027-03-28T12:00")]))[0];
        json!([row["start"], row["end"]])
    };
    assert_eq!(edges("batch(1d)"), json!([at("2027-03-27T23:00"), at("2027-03-28T22:00")]));
    assert_eq!(edges("batch(24h)"), edges("batch(1d)"));
    assert_eq!(edges("batch(3mo)"), json!([at("2026-12-31T23:00"), at("2027-03-31T22:00")]));
}

#[test]
fn tuples_at_the_ends_of_time_are_counted() {
    for zone in ["Pacific/Kiritimati", "America/Los_Angeles"] {
        for window in [
            "batch(1d)",
            "batch(1mo)",
            "batch(7h)",
            "batch(1w)",
            "session(1h)",
            "batch(1200mo)",
            "batch(1y, offset: 50d, closed: end)",
        ] {
            let rows = Case::new(&["r = count()"], window).zone(zone).run(&stamps(&[time::MIN + 1, time::MAX]));
            assert_eq!(column(&rows, "r"), json!([1, 1]), "{window}");
        }
    }
}

#[test]
fn short_batches_come_last_in_order_of_their_last_tuple() {
    let rows = Case::new(&["r = count()"], "batch(3)").with("by", "k").run(&series("k", [1, 2, 3, 3, 1, 3]));
    assert_eq!((column(&rows, "k"), column(&rows, "ts")), (json!([3, 2, 1]), json!([5, 1, 4])));
}

#[test]
fn fill_runs_from_the_start_of_the_stream_to_the_final_clock() {
    let case = Case::new(&["r = count()"], "batch(10ms)").with("fill", "true");
    let mut spec = case.spec.clone();
    spec.inputs[0].from = "some".into();
    let harness = crate::harness()
        .feed("s", &super::FIELDS, &stamps(&[5, 25]))
        .with(OperatorSpec::new("filter", "some").param("where", "ts > \"1970-01-01T00:00:00.020Z\"").input("s"));
    let rows = harness.with(spec).collect("a").until(50).check(0..3).rows("a");
    assert_eq!(column(&rows, "r"), json!([0, 0, 1, 0, 0]));
}

#[test]
fn one_wrong_stamp_does_not_fill_for_years() {
    let case = Case::new(&["r = count()"], "batch(1ms)").with("fill", "true").with("max_fill", "3");
    let outcome = case.harness(&stamps(&[0, at("2037-01-01"), at("2037-01-01") + 2])).check(0..3);
    assert_eq!(column(&outcome.rows("a"), "r"), json!([1, 0, 0, 0, 1, 0, 1]));
    assert_eq!(outcome.count("a", "unfilled"), 1);
    assert!(outcome.log[0].contains("max_fill"), "{:?}", outcome.log);
}

#[test]
fn a_window_past_its_limit_warns() {
    for (call, window, expected) in [
        ("sum(n)", "sliding(1s)", json!([1, 3, null, null])),
        ("distinct(n)", "sliding(1s)", json!([1, 2, null, null])),
        ("sum(n)", "latest(n)", json!([1, 3, null, null])),
        ("collect(n)", "batch(3ms)", json!([null, [4]])),
        ("distinct(n)", "batch(3ms)", json!([null, 1])),
        ("quantile(n, 0.5)", "batch(3)", json!([null, 4.0])),
    ] {
        let case = Case::new(&[&format!("r = {call}")], window).with("max_values", "2");
        let outcome = case.harness(&series("n", 1..5)).run();
        assert_eq!(column(&outcome.rows("a"), "r"), expected, "{case:?}");
        assert!(outcome.count("a", "overflowed") > 0 && outcome.log[0].contains("max_values"), "{case:?}");
    }
}

#[test]
fn a_result_that_lost_state_is_null_until_it_is_whole_again() {
    // Key 3 pushes out key 1, which then comes again.
    let rows = [(0, 1), (1, 2), (2, 3), (3, 1), (4, 1), (21, 1)].map(|(ts, k)| json!({ "ts": ts, "k": k, "n": 1 }));
    for (window, expected) in [
        ("batch(10ms)", json!([null, 1])),
        ("hopping(20ms, 10ms)", json!([null, null, 1, 1])),
        ("session(5ms)", json!([null, 1])),
        ("sliding(5ms)", json!([1, null, null, 1])),
        ("sliding(2)", json!([1, null, 2, 2])),
        ("batch(3)", json!([3])),
        ("all", json!([null])),
        ("latest(member)", json!([1, null, null, null])),
    ] {
        let mut found = Case::new(&["r = sum(n)"], window).with("by", "k").with("max_keys", "2").run(&rows);
        found.retain(|row| row["k"] == 1);
        assert_eq!(column(&found, "r"), expected, "{window}");
    }
}

#[test]
fn tuples_of_a_window_that_lost_state_have_null_results_and_ranks() {
    let rows = [(0, 1), (1, 2), (2, 3), (3, 1), (21, 1)].map(|(ts, k)| json!({ "ts": ts, "k": k, "n": 1 }));
    let sum = Case::new(&["r = sum(n)"], "batch(10ms)");
    for (case, name, expected) in [
        (sum.clone().with("running", "true"), "r", json!([1, null, 1])),
        (sum.with("rows", "true"), "r", json!([null, 1])),
        (Case::top(2, "n", "batch(10ms)"), "rank", json!([null, 1])),
    ] {
        let mut found = case.clone().with("by", "k").with("max_keys", "2").run(&rows);
        found.retain(|row| row["k"] == 1);
        assert_eq!(column(&found, name), expected, "{case:?}");
    }
}

#[test]
fn lists_and_records_in_windows() {
    let rows = series("n", [1, 2, 6]);
    for (expression, expected) in [
        ("sum(collect(n))", json!(9)),
        ("sum(sum([n, 10]))", json!(39)),
        ("max(min([n, 3]))", json!(3)),
        ("max([avg(n), first(n)])", json!(3.0)),
        ("avg(last([n, 0]))", json!(3.0)),
        ("transform(collect(n), v => v - min(n))", json!([0, 1, 5])),
        ("collect(x)", json!([])),
        ("first({a: n})", json!({ "a": 1 })),
        ("argmax({a: n, b: 0}, -n).a + 10 * last({a: 0, b: n}).b", json!(61)),
        ("count([n]) + distinct([n > 1])", json!(5)),
    ] {
        assert_eq!(results(expression, "all", &rows), json!([expected]), "{expression}");
    }
    let deep = format!("{}max(n){}", "sum([".repeat(30), "])".repeat(30));
    assert_eq!(results(&deep, "all", &rows), json!([6]));
}

#[test]
fn a_key_can_be_a_list_a_record_or_bytes() {
    let keys = OperatorSpec::new("map", "keyed").input("s");
    let keys = keys.param("fields", ["list = [k]", "record = {a: k}", "raw = hex(\"0\" + string(k))"]);
    for (name, first) in [("list", json!([1])), ("record", json!({ "a": 1 })), ("raw", json!("AQ=="))] {
        let mut case =
            Case::new(&[&format!("r = count({name})"), &format!("own = last({name})")], "all").with("by", name);
        case.spec.inputs[0].from = "keyed".into();
        let harness = crate::harness().feed("s", &super::FIELDS, &series("k", [1, 2, 1])).with(keys.clone());
        let rows = harness.with(case.spec).collect("a").check(0..3).rows("a");
        assert_eq!(column(&rows, "r"), json!([1, 2]), "{name}");
        assert_eq!((&rows[1][name], &rows[1]["own"]), (&first, &first));
    }
}

#[test]
fn idle_keys_are_forgotten() {
    for window in ["batch(5ms)", "hopping(5ms, 2ms)", "session(5ms)", "sliding(5ms)", "batch(1)"] {
        let case = Case::new(&["r = count()"], window).with("by", "k").with("max_keys", "8");
        assert_eq!(case.harness(&series("k", 0..100)).run().count("a", "evicted"), 0, "{window}");
    }
}

#[test]
fn a_value_holds_across_windows_until_it_is_stale() {
    let case = Case::new(&["mean = twavg(x)", "area = integral(x)"], "batch(10s)").with("stale", "15s");
    let rows = [json!({ "ts": 2000, "x": 1.0 }), json!({ "ts": 8000, "x": 5.0 })];
    let expected = [(Some(2.0), Some(16.0)), (Some(5.0), Some(50.0)), (Some(5.0), Some(15.0)), (None, None)];
    let expected = expected.map(|(mean, area)| json!({ "mean": mean, "area": area }));
    assert_close(&case.harness(&rows).until(40_000).check(0..3).rows("a"), &expected, &case);
}

#[test]
fn mistakes_are_explained() {
    for (field, window, words) in [
        ("r = x", "batch(1h)", "`last(x)`"),
        ("r = avg(wrod)", "batch(1h)", "did you mean `word`"),
        ("r = stdev(x)", "batch(1h)", "did you mean `stddev`"),
        ("r = avg(word)", "batch(1h)", "needs a number, not a string"),
        ("r = any(x)", "batch(1h)", "needs a condition"),
        ("r = max(slope(x))", "batch(1h)", "inside another"),
        ("r = min(x, n)", "sliding(1h)", "`least`"),
        ("r = max(avg(x))", "batch(1h)", "inside another"),
        ("r = count(collect(x))", "batch(1h)", "inside another"),
        ("r = sum([x, x])", "sliding(1h)", "each tuple's list first"),
        ("r = max([x, x])", "batch(1h)", "each tuple's list first"),
        ("r = argmax(x)", "batch(1h)", "takes 2 arguments"),
        ("r = corr(x, word)", "batch(1h)", "not a string"),
        ("r = count()", "batch(1h, offset: 1h)", "shorter than the step"),
        ("r = count()", "batch(100d, offset: 1mo)", "offset by months"),
        ("r = count()", "batch(1h, ofset: 1s)", "did you mean `offset`"),
        ("r = count()", "batch(1h, closed: both)", "`start` or its `end`"),
        ("r = count()", "batch(1h, closed: end, closed: end)", "twice"),
        ("r = count()", "batch(10, closed: end)", "no options"),
        ("r = sum()", "batch(1h)", "takes 1 argument"),
        ("r = quantile(x, 95)", "batch(1h)", "from 0 to 1"),
        ("start = count()", "batch(1h)", "already has a field `start`"),
        ("r = twavg(x)", "batch(10)", "a length in time"),
        ("r = increase(x)", "latest(member)", "one counter"),
        ("r = count()", "1h", "expected a window"),
        ("r = count()", "slidng(1h)", "did you mean `sliding`"),
        ("r = count()", "batch(0s)", "at least 1ms"),
        ("r = count()", "batch(-3)", "at least one tuple"),
        ("r = count()", "batch(null)", "null"),
        ("r = count()", "batch(1.5)", "give it a unit"),
        ("r = count()", "batch(999999d)", "1000 years"),
        ("r = count()", "hopping(1h)", "then the step"),
        ("r = count()", "hopping(1h, 1ms)", "100000 steps"),
        ("r = count()", "session(10)", "expected a duration"),
        ("r = count()", "sliding(1mo)", "no fixed length"),
        ("r = count()", "sliding(3000000000)", "at most"),
        ("r = count()", "latest(membr)", "did you mean `member`"),
    ] {
        let error = Case::new(&[field], window).harness(&[]).try_run().unwrap_err();
        assert!(error.contains(words), "{field} in {window}: {error}");
    }
    let error = Case::new(&["r = count()"], "session(1h)").with("fill", "true").harness(&[]).try_run().unwrap_err();
    assert!(error.contains("nothing to fill"), "{error}");
    let count = |window| Case::new(&["r = count()"], window);
    for (case, words) in [
        (count("hopping(1h, 1min)").with("running", "true"), "in one window"),
        (count("sliding(1h)").with("rows", "true"), "already adds"),
        (count("all").with("rows", "true").with("running", "true"), "not both"),
        (count("batch(1h)").with("rows", "true").with("fill", "true"), "nothing to fill"),
        (Case::new(&["at = count()"], "all").with("rows", "true"), "another field has that name"),
        (Case::top(1, "x", "sliding(1h)"), "a window that ends"),
        (Case::top(0, "x", "all"), "count"),
    ] {
        let error = case.harness(&[]).try_run().unwrap_err();
        assert!(error.contains(words), "{case:?}: {error}");
    }
    let error = Case::new(&["r = increase(n)"], "batch(1h)").with("wrap", "0").harness(&[]).try_run().unwrap_err();
    assert!(error.contains("`wrap` must be above 0"), "{error}");
}
