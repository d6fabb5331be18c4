//! `machine`, beside a twin that looks at every millisecond.

use super::{Event, Json, agrees, events, harness, json, refusal, stamps};
use dsm_runtime::OperatorSpec;

fn machine(body: &str) -> OperatorSpec {
    OperatorSpec::new("machine", "op").param("transitions", body).param("by", "k").input("s")
}

#[derive(Clone, Copy, PartialEq)]
enum When {
    Below(i64),
    After(i64),
}

/// With none for `*`.
type Arrow = (Option<usize>, usize, When);

fn twin(arrows: &[Arrow], key: Option<i64>, events: &[Event], end: i64) -> Vec<Json> {
    let Some(first) = events.first() else { return Vec::new() };
    let mut changes = Vec::new();
    let mut state = 0;
    let mut since = first.ts;
    for now in first.ts..=end {
        // The clock goes before the tuples of its millisecond.
        for event in [None].into_iter().chain(events.iter().filter(|event| event.ts == now).map(Some)) {
            let fits = |&&(from, to, when): &&Arrow| {
                let is_due = match (when, event) {
                    (When::After(wait), None) => now - since == wait,
                    (When::Below(limit), Some(event)) => event.x.is_some_and(|x| x < limit),
                    _ => false,
                };
                is_due && from.map_or(to != state, |from| from == state)
            };
            let Some(&(_, to, _)) = arrows.iter().find(fits) else { continue };
            if to != state {
                changes.push(json!({"ts": now, "k": key, "from": format!("s{state}"), "state": format!("s{to}")}));
            }
            state = to;
            since = now;
        }
    }
    changes
}

#[test]
fn agrees_with_its_twin() {
    for seed in 0..64 {
        let mut random = fastrand::Rng::with_seed(seed);
        let states = random.usize(2..5);
        let mut arrows: Vec<Arrow> = Vec::new();
        // The first few make every state reachable.
        for number in 1..states + random.usize(..6) {
            let to = if number < states { number } else { random.usize(..states) };
            let from = if number < states { Some(random.usize(..to)) } else { Some(random.usize(..=states)) };
            let from = from.filter(|from| *from < states);
            let is_wait = from != Some(to) && random.bool();
            arrows.push((
                from,
                to,
                if is_wait { When::After(random.i64(1..7)) } else { When::Below(random.i64(1..5)) },
            ));
        }
        let text = |&(from, to, when): &Arrow| {
            let from = from.map_or("*".into(), |from| format!("s{from}"));
            match when {
                When::Below(limit) => format!("{from} -> s{to}: x < {limit};"),
                When::After(wait) => format!("{from} -> s{to}: after {wait}ms;"),
            }
        };
        let body: String = arrows.iter().map(text).collect();
        agrees(seed, machine(&body), &events(&mut random, 80), |key, events, end| twin(&arrows, key, events, end));
    }
}

fn event(ts: i64, k: i64, x: i64) -> Event {
    Event { ts, k: Some(k), n: 0, x: Some(x), wait: 0 }
}

#[test]
fn a_body_can_have_comments_lists_quoted_states_and_a_wait_for_each_key() {
    let body = "// the start\n idle, `not yet` -> on /* ; */ : (x == 1) ; on -> `not yet`: after k * 10ms // the end";
    let rows = harness(machine(body), &[event(0, 1, 1), event(0, 2, 1), event(30, 1, 1)]).run().rows("op");
    assert_eq!(stamps(&rows), [0, 0, 10, 20, 30]);
    assert_eq!(rows[4].to_string(), r#"{"ts":30,"k":1,"from":"not yet","state":"on"}"#);
}

#[test]
fn a_cycle_stops_at_the_limit_of_firings_and_is_in_step_at_the_next_tuple() {
    let spec = machine("off -> on: after 3ms; on -> off: after 2ms; on -> done: x == 1;").param("max_firings", 5);
    let outcome = harness(spec, &[event(0, 1, 0), event(5_000_001, 1, 1), event(5_000_004, 1, 1)]).check(0..3);
    assert_eq!(stamps(&outcome.rows("op")), [3, 5, 8, 10, 13, 5_000_003, 5_000_004]);
    assert_eq!(outcome.count("op", "unfired"), 1);
}

#[test]
fn a_bad_body_is_refused_with_its_cause() {
    for (body, cause) in [
        ("", "at least two states"),
        ("* -> a: x > 1;", "at least two states"),
        ("a b: x > 1;", "expected `->`, found `b`"),
        ("a -> *: x > 1;", "expected the name of a state, found `*`"),
        ("a -> b;", "expected `:`, found `;`"),
        ("a -> b: x > ;", "expected a value"),
        ("a -> b: x = 1;", "compare with `==`"),
        ("a -> b: x > 1\n b -> a: x < 1;", "expected `;`, found `b`"),
        ("a -> b: x > 1 * -> a: x < 1;", "expected `;`, found `*`"),
        ("a -> b: x;", "expected a condition"),
        ("a -> b: after 5;", "give it a unit"),
        ("a -> b: after 0s;", "at least 1ms"),
        ("a -> b: after wait;", "only the fields of `by:`, and `wait` is not one"),
        ("a -> b: true; b -> b: after 1s;", "must lead to another state"),
        ("a -> b: true; y -> z: true; z -> y: true;", "no key can reach the state `y`"),
        ("a -> b: true; y -> b: true; z -> y: true;", "no key can reach the state `z`"),
        ("off -> pendng: true; pending -> off: true;", "the same state as `pendng`"),
    ] {
        let message = refusal(machine(body));
        assert!(message.contains(cause), "{body}: {message}");
    }
}

#[test]
fn a_misspelt_target_draws_a_warning() {
    let warnings = |body| {
        let source = OperatorSpec::new("schedule", "s").param("cron", "* * * * *");
        let spec = OperatorSpec::new("machine", "op").param("transitions", body).input("s");
        let network = dsm_runtime::Network { operators: vec![source, spec], ..Default::default() };
        let checked = dsm_runtime::check(&network, &crate::catalogue(), &Default::default());
        assert!(checked.is_ok(), "{:?}", checked.problems);
        checked.problems.iter().map(|problem| problem.message.clone()).collect::<Vec<_>>()
    };
    let slip = "disarmed -> armed: true; armed -> disarmd: true; * -> disarmed: true;";
    assert_eq!(warnings(slip), ["the state `disarmd` is named only here"]);
    assert!(warnings("level1 -> level2: true; level2 -> level3: true; level3 -> finished: true;").is_empty());
    assert!(warnings("off -> on: true; * -> off: true;").is_empty());
}
