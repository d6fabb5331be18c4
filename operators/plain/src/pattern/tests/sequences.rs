//! Examples of `seq`, and what it refuses.

use super::{Event, FIELDS, harness, operator, refusal};
use dsm_runtime::OperatorSpec;
use serde_json::{Value as Json, json};

/// The fields `y` of the matches among tuples that have these values of `x`, a millisecond apart.
fn found(steps: &str, y: &str, xs: &[i64]) -> Json {
    let event = |(n, x): (usize, &i64)| Event { ts: n as i64, k: None, n, x: Some(*x), wait: 0 };
    let events: Vec<Event> = xs.iter().enumerate().map(event).collect();
    let spec = operator("seq", &[("steps", steps), ("fields", &format!("y = {y}")), ("within", "1s")]);
    harness(spec, &events).until(100).run().rows("op").iter().map(|row| row["y"].clone()).collect()
}

#[test]
fn the_words_of_steps_are_still_names() {
    let steps = "all in s: x == 1; any{2}: x == 2; strict; not for: x == 9; each {1,} in s; until: x == 5; next";
    assert_eq!(
        found(steps, "[all.n, any.n, strict.n, each.n, until.n, next.n]", &[1, 2, 2, 3, 4, 5, 6]),
        json!([[0, 2, 3, 4, 5, 6]])
    );
    assert_eq!(found("all all: x == 1; all /* ; */ any: x > 1 // ;\n", "any.x", &[1, 2, 3]), json!([2, 3]));
}

#[test]
fn a_wait_counts_from_the_last_tuple_of_a_repeat() {
    let presses = "press+: x == 1; not more for 3ms: x == 1;";
    assert_eq!(found(presses, "count(press)", &[1, 0, 1, 0, 0, 1, 0, 0, 0, 1, 1, 1]), json!([2, 1, 3]));
}

#[test]
fn a_first_wait_looks_back_but_not_before_the_stream() {
    assert_eq!(found("not before for 3ms: x == 1; a: x == 1;", "a.n", &[0, 1, 0, 1, 0, 0, 1, 1]), json!([6]));
}

#[test]
fn a_last_repeat_goes_on_until_its_end() {
    assert_eq!(
        found("a: x == 0; b*: x > 1 until b.x == 1;", "collect(b.x)", &[0, 1, 0, 5, 0, 7, 1]),
        json!([[], [5, 7]])
    );
}

#[test]
fn a_function_of_a_list_is_that_of_lists() {
    let rows = [(1, 1, 3), (2, 0, 1), (3, 4, 8)].map(|(ts, p, q)| json!({ "ts": ts, "p": p, "q": q }));
    let run = |steps: &str, fields: &str| {
        let lists = OperatorSpec::new("map", "s").param("fields", "xs = [p, q]").input("pairs");
        let spec = operator("seq", &[("steps", steps), ("fields", fields), ("within", "1s")]);
        let harness = crate::harness().feed("pairs", &["time ts", "int p", "int q"], &rows);
        harness.with(lists).with(spec).collect("op").try_run()
    };
    let fields =
        "mean = avg(a.xs); big = any(b.xs, x => x > 7); most = max(collect(sum(b.xs))); last = min(last(b.xs))";
    let outcome = run("a; b+: sum(xs) > max(a.xs);", fields).unwrap();
    assert_eq!(outcome.rows("op"), [json!({ "ts": 3, "start": 1, "mean": 2.0, "big": true, "most": 12, "last": 4 })]);
    assert!(run("a; b+;", "y = avg(b.xs)").err().unwrap().contains("a list for each tuple"));
}

#[test]
fn combinations_that_double_with_each_tuple_fail_a_run_over_files() {
    let events: Vec<Event> = (0..60).map(|ts| Event { ts, k: None, n: 0, x: Some(0), wait: 0 }).collect();
    // Many sums make each run large, so that few are needed.
    let sums: Vec<String> = (1..200).map(|n| format!("y{n} = b[{n}].x")).collect();
    let spec = operator("seq", &[("steps", "all a+; b: x > 0;"), ("fields", &sums.join("; ")), ("within", "1s")]);
    let message = harness(spec, &events).try_run().err().unwrap();
    assert!(message.contains("`op`") && message.contains("outgrown 128 MiB"), "{message}");
}

#[test]
fn steps_that_cannot_work_draw_a_warning() {
    for (steps, cause) in [("a; b*;", "never takes a tuple"), ("a; not b for 1s; c;", "nothing can match")] {
        let network = dsm_runtime::Network {
            operators: vec![
                OperatorSpec::new("schedule", "s").param("cron", "* * * * *"),
                operator("seq", &[("steps", steps), ("within", "1s")]),
            ],
            ..Default::default()
        };
        let problems = format!("{:?}", dsm_runtime::check(&network, &crate::catalogue(), &Default::default()).problems);
        assert!(problems.contains(cause), "{steps}: {problems}");
    }
}

#[test]
fn steps_read_their_own_streams() {
    let steps = "opened in doors: open; not closed in doors: not open; warm in s: x > 3;";
    let spec =
        operator("seq", &[("steps", steps), ("fields", "x = warm.x"), ("within", "10ms"), ("by", "k")]).input("doors");
    let door = |ts: i64, k: i64, open: bool| json!({ "ts": ts, "k": k, "open": open });
    let readings = [0, 1].map(|k| Event { ts: 5, k: Some(k), n: 0, x: Some(4 + k), wait: 0 });
    let doors = [door(1, 0, true), door(2, 1, true), door(3, 0, false)];
    let harness = harness(spec, &readings).feed("doors", &["time ts", "bool open", "int k"], &doors);
    assert_eq!(harness.check(0..4).rows("op"), [json!({ "ts": 5, "start": 2, "k": 1, "x": 5 })]);
}

#[test]
fn another_stream_can_end_a_repeat() {
    let steps = "opened in doors: open; warm* in s until in doors: not open;";
    let spec =
        operator("seq", &[("steps", steps), ("fields", "xs = collect(warm.x)"), ("within", "1s")]).input("doors");
    let readings = [1, 3, 4, 6].map(|ts| Event { ts, k: None, n: 0, x: Some(ts), wait: 0 });
    let doors = [json!({ "ts": 2, "open": true }), json!({ "ts": 5, "open": false })];
    let harness = harness(spec, &readings).feed("doors", &["time ts", "bool open"], &doors);
    assert_eq!(harness.check(0..2).rows("op"), [json!({ "ts": 5, "start": 2, "xs": [3, 4] })]);
}

#[test]
fn at_the_limit_of_runs_the_oldest_is_dropped_with_a_warning() {
    let events: Vec<Event> = (0..6).map(|n| Event { ts: n, k: None, n: 0, x: Some(n), wait: 0 }).collect();
    let spec = operator("seq", &[("steps", "a: x < 5; b: x == 5;"), ("within", "1s"), ("max_runs", "2")]);
    let outcome = harness(spec, &events).run();
    assert_eq!((outcome.rows("op"), outcome.count("op", "runs evicted")), (vec![json!({ "ts": 5, "start": 3 })], 3));
    assert!(outcome.log.concat().contains("max_runs"), "{:?}", outcome.log);
}

#[test]
fn runs_share_their_tuples_and_an_idle_key_is_forgotten() {
    let mut live = super::clock::live(
        "2027-02-01T08:00:00Z",
        &FIELDS[1..],
        operator("seq", &[("steps", "a: x == 0; b: x == 1; c: x > b.x;"), ("within", "1min")]),
    );
    live.push("s", &vec![json!({ "x": 0 }); 100]);
    let size = |view: Json| view["bytes"].as_u64().unwrap();
    let before = size(live.manager.inspect("op").unwrap());
    live.push("s", &[json!({ "x": 1 })]);
    let view = live.manager.inspect("op").unwrap();
    let run = &view["state"][0]["oldest"][0];
    assert_eq!(
        (&run["waits for"], &run["deadline"], &run["taken"]["b"]["x"]),
        (&json!("c"), &json!("2027-02-01T08:01:00.000Z"), &json!(1))
    );
    assert!(size(view) < before + 100 * 4);
    live.advance(60_000);
    assert_eq!(live.manager.inspect("op").unwrap()["keys"], 0);
}

#[test]
fn bad_sequences_are_refused() {
    assert!(refusal(operator("seq", &[("steps", "a; b;")])).contains("within"));
    for (steps, fields, cause) in [
        ("a: x > b.x; b;", "y = 1", "`b` is a later step"),
        ("a: count(b) > 1; b;", "y = 1", "`b` is a later step"),
        ("not a; b;", "y = 1", "cannot start with `not`"),
        ("a; not b; c;", "y = b.x", "`not` step"),
        ("a; not b+; c;", "y = 1", "cannot repeat"),
        ("a; a;", "y = 1", "two steps"),
        ("a{0};", "y = 1", "able to take a tuple"),
        ("a{x};", "y = 1", "a count such as"),
        ("a: x = 1; b;", "y = 1", "found `=`"),
        ("a: x > ; b;", "y = 1", "expected a value"),
        ("a: ; b;", "y = 1", "expected a condition"),
        ("a; }", "y = 1", "expected a name"),
        ("a; any { b; c;", "y = 1", "expected a name"),
        ("a; each {}", "y = 1", "at least one step"),
        ("a; each { b+; c; }", "y = 1", "exactly one tuple"),
        ("a; any { each { b; } }", "y = 1", "a plain step"),
        ("a; b until x > 1;", "y = 1", "ends a repeat"),
        ("a; b for 1ms;", "y = 1", "only a `not` step"),
        ("a; strict not b;", "y = 1", "has no mode"),
        ("a; not b for 10;", "y = 1", "expected a duration"),
        ("a; not b for 0s;", "y = 1", "at least 1ms"),
        ("a?; not b for 1ms; c;", "y = 1", "no tuple to count from"),
        ("not b for 1ms;", "y = 1", "at least one step"),
        ("a;", "y = a[0].x", "counted from 1"),
        ("a;", "y = a[1].z", "a.z"),
        ("a+;", "y = sum(a.x - a[1].x)", "cannot stand in"),
        ("a{3,2};", "y = 1", "above the most"),
        ("a{99999999999};", "y = 1", "too large"),
        ("a in elsewhere;", "y = 1", "not among the inputs"),
        ("a b;", "y = 1", "expected"),
        ("", "y = 1", "at least one step"),
        ("a: x;", "y = 1", "expected a condition"),
        ("a;", "y = x", "for each step"),
        ("a;", "y = twavg(a.x)", "needs a window"),
    ] {
        let message = refusal(operator("seq", &[("steps", steps), ("fields", fields), ("within", "1s")]));
        assert!(message.contains(cause), "{steps}: {message}");
    }
}
