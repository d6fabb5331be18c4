//! Random complex actions. Step `n` of the instance for area `a` works on area `100 a + n`, which tells them apart.

use super::*;
use fastrand::Rng;
use std::collections::BTreeMap;

const ACTIONS: [&str; 4] = ["fan", "vent", "sign", "twice"];
const TWICE: &str = "FOR twice{ area{var A} } DO action a: vent{ area{var A + 50} },
    IF event: a$failed{} THEN action: vent{ area{var A + 70} } END END";
const MOMENTS: [(&str, &str); 3] = [("init", "initiated"), ("succ", "succeeded"), ("fail", "failed")];
const INSTANCES: i64 = 4;

struct Step {
    action: &'static str,
    /// An earlier step, which of its moments, and the delay.
    waits: Vec<(usize, usize, i64)>,
    /// The step whose moment an `IF` asks for, and whether this is its `THEN`.
    guard: Option<(usize, usize, bool)>,
}

fn workflow(random: &mut Rng) -> (Vec<Step>, String, bool) {
    let mut steps = Vec::new();
    let mut items = Vec::new();
    let mut constraints = Vec::new();
    for n in 0..random.usize(1..=6) {
        let mut wait = || (random.usize(..n), [0, 1, 1, 1, 2][random.usize(..5)], random.i64(0..3) * 2000);
        let waits: Vec<_> =
            (0..n.min(2)).map(|_| wait()).collect::<Vec<_>>().into_iter().filter(|_| random.u8(..3) == 0).collect();
        constraints.extend(waits.iter().map(|&(other, moment, delay)| match (moment, delay) {
            (1, 0) => format!("s{other} before s{n}"),
            _ => format!("{}(s{other}) + {delay} ms <= init(s{n})", MOMENTS[moment].0),
        }));
        let guard = (n > 0 && random.u8(..3) == 0).then(|| (random.usize(..n), random.usize(1..3), random.bool()));
        let action = ACTIONS[random.usize(..4)];
        let start = format!("action s{n}: {action}{{ area{{var A * 100 + {n}}} }}");
        items.push(guard.map_or(start.clone(), |(other, moment, then)| {
            let branches =
                if then { start } else { format!("action: sign{{ area{{var A * 100 + 99}} }} ELSE {start}") };
            format!("IF event: s{other}${}{{}} THEN {branches} END", MOMENTS[moment].1)
        }));
        steps.push(Step { action, waits, guard });
    }
    let [x, y] = [(); 2].map(|()| random.usize(..steps.len()));
    let verdict = match random.u8(..9) {
        0 => format!("succeeds on {{ {{s{x}, s{y}}} within 12 sec }}"),
        1 => format!("succeeds on or{{ event: s{x}$succeeded{{}}, event: s{y}$failed{{}} }}"),
        2 => format!("fails on event: s{x}$failed{{}}"),
        3 => format!(
            "fails on event e: stop{{ area{{var A}} }} where {{ e during extend(s{x}, 3 sec) }} succeeds on {{ s{x} before s{y} }}"
        ),
        4 => format!(
            "succeeds on and{{ event d: s{x}$succeeded{{}}, not event e: stop{{ area{{var A}} }} }} where {{ e during extend(s{y}, 3 sec) }}"
        ),
        _ => String::new(),
    };
    let body = format!("concurrent{{ {} }} where {{ {} }} {verdict}", items.join(", "), constraints.join(", "));
    (steps, plan(&body) + TWICE, verdict.is_empty())
}

fn script(random: &mut Rng) -> Vec<(String, Json)> {
    let mut all = Vec::new();
    for instance in 1..=INSTANCES {
        all.push(("alarm".to_string(), json!({"ts": random.i64(0..8) * 1000, "area": instance})));
        all.push(("stop".to_string(), json!({"ts": random.i64(0..40) * 1000, "area": instance})));
        for _ in 0..60 {
            let area = instance * 100 + random.i64(0..6) + [0, 0, 50, 70][random.usize(..4)];
            all.push((
                ["fan_ok", "vent_ok"][random.usize(..2)].into(),
                json!({"ts": random.i64(0..30) * 1000, "area": area}),
            ));
        }
    }
    all.sort_by_key(|(_, row)| row["ts"].as_i64());
    all
}

/// For each action and area, when it started, succeeded and failed. It demands exactly one outcome for each start.
fn moments(outcome: &Outcome) -> BTreeMap<(&'static str, i64), [Option<i64>; 3]> {
    let mut all = BTreeMap::new();
    for action in ACTIONS.into_iter().chain(["plan"]) {
        let mut by_id = BTreeMap::<String, (i64, [Option<i64>; 3])>::new();
        for (moment, (_, stream)) in MOMENTS.into_iter().enumerate() {
            for row in outcome.rows(&format!("{action}${stream}")) {
                let area = row["area"].as_i64().unwrap();
                let (known, times) = by_id.entry(row["action_id"].to_string()).or_insert((area, [None; 3]));
                assert!(
                    *known == area && times[moment].replace(row["ts"].as_i64().unwrap()).is_none(),
                    "{action} {row}"
                );
            }
        }
        for (area, times) in by_id.into_values() {
            let [start, success, failure] = times;
            assert!(start.is_some() && success.xor(failure) >= start, "{action} {area} has {times:?}");
            assert!(area % 100 == 99 || all.insert((action, area), times).is_none(), "{action} {area} started twice");
        }
    }
    all
}

#[test]
fn each_start_has_one_outcome_comes_when_it_may_and_ignores_other_instances() {
    let cases = std::env::var("DSM_RANDOM_RULES").map_or(100, |cases| cases.parse().unwrap());
    let mut seen = [0; 3];
    for seed in 0..cases {
        let mut random = Rng::with_seed(seed);
        let (steps, text, is_default) = workflow(&mut random);
        let script = script(&mut random);
        println!("seed {seed}: {text}");
        let all = moments(&outcome(&text, &script, seed..seed + u64::from(seed % 5 == 0)));
        for instance in 1..=INSTANCES {
            let [Some(start), success, failure] = all[&("plan", instance)] else { panic!("no start") };
            let of = |n: usize| all.get(&(steps[n].action, instance * 100 + n as i64)).copied().unwrap_or_default();
            let end = success.or(failure).unwrap();
            for (n, step) in steps.iter().enumerate() {
                let guard = step.guard.map(|(other, moment, then)| of(other)[if then { moment } else { 3 - moment }]);
                let waits = step.waits.iter().map(|&(other, moment, delay)| Some(of(other)[moment]? + delay));
                let earliest = waits.chain(guard).try_fold(start, |latest, time| Some(latest.max(time?)));
                match (of(n)[0], step.guard) {
                    // `ELSE` is also taken when the step that the `IF` asks about can no longer start.
                    (Some(started), Some((other, _, false))) if of(other)[0].is_none() => {
                        assert!(step.waits.iter().all(|&(other, moment, delay)| {
                            of(other)[moment].is_some_and(|time| time + delay <= started)
                        }))
                    }
                    (Some(started), _) => {
                        assert!(Some(started) == earliest && started <= end, "step {n} of {instance}")
                    }
                    (None, _) => {
                        assert!(earliest.is_none_or(|earliest| earliest >= end), "step {n} of {instance} is missing")
                    }
                }
                seen[0] += usize::from(of(n)[0] > Some(start));
            }
            if is_default {
                let ends = || (0..steps.len()).filter_map(|n| of(n)[1].or(of(n)[2]));
                assert!(success.is_none_or(|success| ends().max() == Some(success)), "success of {instance}");
                assert!(failure.is_none() || (0..steps.len()).any(|n| of(n)[2] == failure), "failure of {instance}");
            }
            seen[1 + usize::from(failure.is_some())] += 1;
        }
        let chosen = random.i64(1..=INSTANCES);
        let is_chosen = |area: i64| area == chosen || area / 100 == chosen;
        let own: Vec<_> = script.iter().filter(|(_, row)| is_chosen(row["area"].as_i64().unwrap())).cloned().collect();
        let mut among_others = all;
        among_others.retain(|(_, area), _| is_chosen(*area));
        assert_eq!(moments(&harness(block(&text), &text, &own).run()), among_others);
    }
    assert!(seen.iter().all(|&count| count as u64 > cases / 2), "{seen:?}");
}
