//! Random networks with diamonds give the same bytes for any batch cut, queue size, thread plan, barrier and crash.

use dsm_harness::Harness;
use dsm_runtime::{Admission, OperatorSpec};
use fastrand::Rng;
use serde_json::{Value, json};

/// Rows with long runs of one stamp, gaps, nulls and some disorder.
fn rows(random: &mut Rng) -> Vec<Value> {
    let (mut clock, tied) = (random.i64(0..50), random.u8(..4) == 0);
    let count = [0, 1, 40, 150][random.usize(..4)];
    let row = |_| {
        clock += if tied { i64::from(random.u8(..60) == 0) } else { [0, 0, 1, 2, 5, 40][random.usize(..6)] };
        let back = if random.u8(..10) == 0 { random.i64(0..12) } else { 0 };
        json!({"ts": clock - back, "k": random.i64(0..3), "v": Some(random.i64(0..11)).filter(|v| *v < 10)})
    };
    (0..count).map(row).collect()
}

/// Adds some operators that read earlier streams. Each stream has the fields `k` and `v`.
fn grow(harness: Harness, random: &mut Rng, streams: &[String], name: &str) -> Harness {
    let [a, b, c] = [(); 3].map(|()| streams[random.usize(..streams.len())].as_str());
    let (inner, side, n) = (format!("{name} inner"), format!("{name} side"), random.i64(1..9));
    let reshaped = |harness: Harness, v: &str| {
        harness.with(OperatorSpec::new("select", name).param("fields", ["k", v]).input(&inner))
    };
    match random.u8(..10) {
        0 => harness.with(OperatorSpec::new("filter", name).param("where", format!("v > {n}")).input(a)),
        1 => harness.with(
            OperatorSpec::new("map", name)
                .param("fields", "v = (coalesce(v, 1) + coalesce(prev.v, 0)) % 10")
                .param("by", "k")
                .input(a),
        ),
        2 => harness.with(OperatorSpec::new("shed", name).param("keep", 0.7).param("seed", n).input(a)),
        3 => {
            let split = OperatorSpec::new("split", &inner).param("where", format!("v < {n}")).input(a);
            harness.with(split).with(OperatorSpec::new("join", name).input_from(&inner, 1).input(&inner))
        }
        4 => harness.with(OperatorSpec::new("join", name).input(a).input(b).input(c)),
        5 | 6 => {
            let ejoin = OperatorSpec::new("ejoin", &inner)
                .param("by", "k")
                .param("within", format!("{}ms", n * n))
                .input(a)
                .input(&side);
            reshaped(
                harness.with(OperatorSpec::new("select", &side).param("fields", ["k", "w = v"]).input(b)).with(ejoin),
                "v = coalesce(w, v)",
            )
        }
        _ => {
            let windows = [
                format!("batch({n}0ms)"),
                format!("hopping(25ms, {n}ms)"),
                format!("session({n}ms)"),
                format!("sliding({n}ms)"),
                format!("batch({n})"),
                format!("sliding({n})"),
            ];
            let which = random.usize(..windows.len());
            let mut aggregate = OperatorSpec::new("aggregate", &inner)
                .param("fields", "total = sum(v) + count()")
                .param("window", windows[which].as_str())
                .input(a);
            let keyed = random.bool();
            if keyed {
                aggregate = aggregate.param("by", "k");
            }
            if which < 2 && random.bool() {
                aggregate = aggregate.param("fill", true);
            }
            let fields = [if keyed { "k" } else { "k = 0" }, "v = total % 10"];
            harness.with(aggregate).with(OperatorSpec::new("select", name).param("fields", fields).input(&inner))
        }
    }
}

#[test]
fn any_schedule_gives_the_same_bytes() {
    let count = std::env::var("DSM_RANDOM_NETWORKS").map_or(60, |count| count.parse().unwrap());
    let mut tuples = 0;
    for seed in 0..count {
        println!("network {seed}");
        let mut random = Rng::with_seed(seed);
        let (mut harness, mut streams) = (Harness::new(dsm_catalogue::catalogue()), Vec::new());
        for source in 0..random.usize(1..4) {
            let admission =
                Admission { lateness: [0, 0, 6][random.usize(..3)], sort: random.u8(..6) == 0, ..Admission::default() };
            streams.push(format!("source {source}"));
            harness =
                harness.feed_with(&streams[source], &["time ts", "int k", "int v"], &rows(&mut random), admission);
        }
        for step in 0..random.usize(2..9) {
            let name = format!("step {step}");
            harness = grow(harness, &mut random, &streams, &name).collect(&name);
            if random.u8(..4) == 0 {
                harness = harness.with(OperatorSpec::new("print", &format!("print {step}")).input(&name));
            }
            streams.push(name);
        }
        if random.u8(..4) == 0 {
            harness = harness.until(random.i64(0..2000));
        }
        tuples += harness.check(seed * 4..seed * 4 + 4).rows(streams.last().unwrap()).len() as u64;
    }
    assert!(tuples > count * 10, "the networks carried only {tuples} tuples");
}

#[test]
fn a_diamond_whose_tuples_share_one_stamp_does_not_deadlock() {
    let rows: Vec<Value> = (0..3000).map(|v| json!({"ts": 7, "v": v})).collect();
    let outcome = Harness::new(dsm_catalogue::catalogue())
        .feed("s", &["time ts", "int v"], &rows)
        .with(OperatorSpec::new("select", "side").param("fields", "w = v").input("s"))
        .with(OperatorSpec::new("ejoin", "both").input("s").input("side"))
        .collect("both")
        .check(0..9);
    assert_eq!(outcome.rows("both"), (0..3000).map(|v| json!({"ts": 7, "v": v, "w": 2999})).collect::<Vec<_>>());
}
