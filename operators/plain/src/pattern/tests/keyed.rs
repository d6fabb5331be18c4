//! `hold`, `silent`, `changed` and `throttle`, beside twins that have no timers.

use super::{Event, agrees, events, harness, operator, refusal, stamps};
use serde_json::{Value as Json, json};

struct Hold {
    wait: Option<i64>,
    clear_below: Option<i64>,
    armed: bool,
    repeat: Option<i64>,
    cleared: bool,
}

impl Hold {
    /// Walks through every millisecond.
    fn twin(&self, events: &[Event], end: i64) -> Vec<Json> {
        let (mut rows, mut armed, mut fired) = (Vec::new(), self.armed, false);
        let (mut since, mut due, mut latest) = (None, None, None);
        let row = |event: Option<&Event>, ts: i64, since: Option<i64>, held: bool| {
            let mut row = event.unwrap().json();
            (row["ts"], row["since"], row["held"]) = (json!(ts), json!(since), json!(held));
            row
        };
        for now in 1000..=end {
            for event in [None].into_iter().chain(events.iter().filter(|event| event.ts == now).map(Some)) {
                if let Some((event, x)) = event.and_then(|event| Some((event, event.x?))) {
                    latest = Some(event);
                    if !armed && x < self.clear_below.unwrap_or(2) {
                        rows.extend((fired && self.cleared).then(|| row(latest, now, since, false)));
                        (armed, fired, since, due) = (true, false, None, None);
                    }
                    if armed && x < 2 {
                        (since, due) = (None, None);
                    } else if armed && since.is_none() {
                        (since, due) = (Some(now), Some(now + self.wait.unwrap_or(event.wait)));
                    }
                }
                if due == Some(now) {
                    rows.push(row(latest, now, since, true));
                    (armed, fired, due) = (false, true, self.repeat.map(|repeat| now + repeat));
                }
            }
        }
        rows
    }
}

#[test]
fn hold_agrees_with_its_twin() {
    for seed in 0..200 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let hold = Hold {
            wait: Some(random.i64(0..8)).filter(|wait| *wait < 6),
            clear_below: [None, Some(1), Some(3)][random.usize(..3)],
            armed: random.bool(),
            repeat: random.bool().then(|| random.i64(1..5)),
            cleared: random.bool(),
        };
        let wait = hold.wait.map_or("wait".into(), |ms| format!("{ms}ms"));
        let (clear, repeat) = (hold.clear_below.map(|x| format!("x < {x}")), hold.repeat.map(|ms| format!("{ms}ms")));
        let mut parameters = vec![("where", "x >= 2"), ("for", &wait), ("by", "k")];
        parameters.extend(clear.as_deref().map(|text| ("clear", text)));
        parameters.extend(repeat.as_deref().map(|text| ("repeat", text)));
        let spec = operator("hold", &parameters).param("armed", hold.armed).param("cleared", hold.cleared);
        agrees(seed, spec, &events(random, 80), |_, events, end| hold.twin(events, end));
    }
}

#[test]
fn silent_agrees_with_its_twin() {
    for seed in 0..120 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (all, cleared, fixed) = (events(random, 60), random.bool(), random.bool().then(|| random.i64(1..8)));
        let wait = fixed.map_or("wait".into(), |ms| format!("{ms}ms"));
        let mut parameters = vec![("for", wait.as_str()), ("by", "k")];
        parameters.extend(fixed.map(|_| ("expect", "[0, 1]")));
        agrees(seed, operator("silent", &parameters).param("cleared", cleared), &all, |key, events, end| {
            let row = |ts: i64, last: Option<i64>, silent: bool| match cleared {
                true => json!({ "ts": ts, "k": key, "last": last, "silent": silent }),
                false => json!({ "ts": ts, "k": key, "last": last }),
            };
            let unseen = key.and(fixed).map(|wait| (all[0].ts + wait, None, 0));
            let seen = events
                .iter()
                .zip(1..)
                .map(|(event, next)| (event.ts + fixed.unwrap_or(event.wait), Some(event.ts), next));
            let mut rows = Vec::new();
            for (due, last, next) in unseen.into_iter().chain(seen) {
                if due <= events.get(next).map_or(end, |event| event.ts) {
                    rows.push(row(due, last, true));
                    rows.extend(events.get(next).filter(|_| cleared).map(|event| row(event.ts, last, false)));
                }
            }
            rows
        });
    }
}

#[test]
fn changed_agrees_with_its_twin() {
    for seed in 0..40 {
        let mut events = events(&mut fastrand::Rng::with_seed(seed), 80);
        events.iter_mut().for_each(|event| (event.x, event.wait) = (event.x.map(|x| x / 3), event.wait / 7));
        agrees(seed, operator("changed", &[("fields", "x; wait"), ("by", "k")]), &events, |_, events, _| {
            let differs = |at: usize, field: fn(&Event) -> Option<i64>| {
                field(&events[at]).is_some_and(|value| events[..at].iter().rev().find_map(field) != Some(value))
            };
            let passes = |&at: &usize| at == 0 || differs(at, |event| event.x) || differs(at, |event| Some(event.wait));
            (0..events.len()).filter(passes).map(|at| events[at].json()).collect()
        });
    }
}

#[test]
fn throttle_agrees_with_its_twin() {
    for seed in 0..60 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let fixed = random.bool().then(|| random.i64(0..8));
        let every = fixed.map_or("wait".into(), |ms| format!("{ms}ms"));
        agrees(seed, operator("throttle", &[("every", &every), ("by", "k")]), &events(random, 80), |_, events, _| {
            let mut passed: Vec<&Event> = Vec::new();
            for event in events {
                if passed.last().is_none_or(|last| event.ts - last.ts >= fixed.unwrap_or(last.wait)) {
                    passed.push(event);
                }
            }
            passed.into_iter().map(Event::json).collect()
        });
    }
}

#[test]
fn silent_expects_the_keys_of_a_lookup_table() {
    let seen = Event { ts: 1000, k: Some(1), n: 0, x: None, wait: 50 };
    let spec = operator("silent", &[("for", "wait"), ("by", "k")]).input("devices");
    let devices = [json!({"k": 1, "wait": 10}), json!({"k": 2, "wait": 20})];
    let harness = harness(spec, &[seen]).feed("devices", &["int k", "duration wait"], &devices).until(2000);
    let expected = [json!({"ts": 1020, "k": 2, "last": null}), json!({"ts": 1050, "k": 1, "last": 1000})];
    assert_eq!(harness.check(0..4).rows("op"), expected);
}

#[test]
fn at_the_limit_of_keys_the_oldest_is_evicted_with_a_warning() {
    let events: Vec<Event> = (0..5).map(|n| Event { ts: n, k: Some(n), n: 0, x: Some(1), wait: 0 }).collect();
    for spec in [
        operator("hold", &[("where", "x > 0"), ("for", "10ms")]),
        operator("silent", &[("for", "10ms")]),
        operator("seq", &[("steps", "a; not b;"), ("within", "10ms")]),
    ] {
        let outcome = harness(spec.param("by", "k").param("max_keys", 3), &events).until(100).run();
        assert_eq!((stamps(&outcome.rows("op")), outcome.count("op", "evicted")), (vec![12, 13, 14], 2));
        assert!(outcome.log.concat().contains("limit of 3 keys"), "{:?}", outcome.log);
    }
}

#[test]
fn a_tuple_without_a_wait_is_rejected() {
    let event = Event { ts: 0, k: None, n: 0, x: None, wait: 0 };
    let outcome = harness(operator("throttle", &[("every", "if(x > 0, 1s, null)")]), &[event]).run();
    assert!(outcome.rows("op").is_empty() && outcome.log.concat().contains("`every:` is null"), "{:?}", outcome.log);
}

#[test]
fn bad_parameters_are_refused() {
    for (spec, cause) in [
        (operator("hold", &[("where", "x > 0")]), "for"),
        (operator("hold", &[("where", "x"), ("for", "1s")]), "expected a condition"),
        (operator("hold", &[("where", "x > 0"), ("for", "1s"), ("repeat", "0s")]), "at least 1ms"),
        (operator("silent", &[("for", "0s")]), "at least 1ms"),
        (operator("silent", &[("for", "1s"), ("expect", "[1]")]), "no keys to list"),
        (operator("silent", &[("for", "wait"), ("by", "k"), ("expect", "[1]")]), "never seen"),
        (operator("silent", &[("for", "1s"), ("by", "k"), ("expect", "[[1, 2]]")]), "one for each field"),
        (operator("changed", &[("fields", "y")]), "`y`"),
    ] {
        let message = refusal(spec);
        assert!(message.contains(cause), "{message}");
    }
}
