//! Many rules on one stream share its columns. Each must give what it gives alone, where it takes tuple after tuple.

use super::{FIELDS, events, operator};
use dsm_runtime::OperatorSpec;

fn rule(random: &mut fastrand::Rng) -> OperatorSpec {
    let condition = ["x >= 2", "x > 0", "x < 3 and n > 20", "x + 1 > 2", "not (x == 1 or x == 4)"][random.usize(..5)];
    if random.u8(..4) == 0 {
        return operator("filter", &[("where", condition)]);
    }
    let wait = format!("{}ms", random.u8(..12));
    let mut parameters = vec![("where", condition), ("for", &wait)];
    parameters.extend([None, Some("k"), Some("k"), Some("wait")][random.usize(..4)].map(|key| ("by", key)));
    parameters.extend([None, None, Some("x < 1"), Some("x < 3")][random.usize(..4)].map(|text| ("clear", text)));
    parameters.extend((random.u8(..8) == 0).then_some(("max_keys", "2")));
    operator("hold", &parameters).param("armed", random.bool()).param("cleared", random.bool())
}

#[test]
fn rules_side_by_side_give_what_each_gives_alone() {
    for seed in 0..60 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let rows: Vec<_> = events(random, 300).iter().map(super::Event::json).collect();
        let rules: Vec<_> = (0..9).map(|n| OperatorSpec { name: format!("rule{n}"), ..rule(random) }).collect();
        let fed = || crate::harness().feed("s", &FIELDS, &rows);
        let all = rules.iter().fold(OperatorSpec::new("join", "all"), |join, rule| join.input(&rule.name));
        let together = rules.iter().fold(fed(), |network, rule| network.with(rule.clone()).collect(&rule.name));
        let together = together.with(all).collect("all").check(seed..seed + 2);

        let mut merged = Vec::new();
        for rule in &rules {
            let alone = fed().with(rule.clone()).collect(&rule.name).run().rows(&rule.name);
            assert_eq!(together.rows(&rule.name), alone, "seed {seed}: {rule:?}");
            merged.extend(alone);
        }
        merged.sort_by_key(|row| row["ts"].as_i64());
        let identity = |row: &serde_json::Value| [&row["ts"], &row["n"], &row["since"]].map(Clone::clone);
        assert!(together.rows("all").iter().map(identity).eq(merged.iter().map(identity)), "seed {seed}");
    }
}
