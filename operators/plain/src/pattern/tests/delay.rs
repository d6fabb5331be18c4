//! `delay`, beside a twin that sorts.

use super::{Event, events, harness, operator};

#[test]
fn agrees_with_a_stable_sort_by_the_later_stamp() {
    for seed in 0..9 {
        let events = events(&mut fastrand::Rng::with_seed(seed), 100);
        let end = events[events.len() - 1].ts + seed as i64 / 3 * 2;
        let fixed = [Some(0), Some(4), None][seed as usize % 3];
        let later = |event: &Event| Event { ts: event.ts + fixed.unwrap_or(event.wait), ..*event };
        let mut expected: Vec<Event> = events.iter().map(later).filter(|event| event.ts <= end).collect();
        expected.sort_by_key(|event| event.ts);
        let wait = fixed.map_or("wait".into(), |ms| format!("{ms}ms"));
        let outcome = harness(operator("delay", &[("wait", &wait)]), &events).until(end).check(seed..seed + 2);
        assert_eq!(outcome.rows("op"), expected.iter().map(Event::json).collect::<Vec<_>>(), "seed {seed}");
    }
}
