//! Random networks, with random downtime, buffered senders and clock steps, beside the same input read from a file.
//!
//! `DSM_RANDOM_HOUSES=1000` tries more.

use super::*;
use dsm_runtime::COMMAND_AGE;
use fastrand::Rng;

const KEYS: [&str; 3] = ["a", "b", "c"];
/// After this much silence, every window and deadline is over.
const AFTERMATH: i64 = 48 * HOUR;

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("DSM_RANDOM_HOUSES").map_or(40, |count| count.parse().unwrap())
}

/// The kinds of operator that [`network`] knows.
const ALL: &[u8] = &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10];
/// Those that emit nothing while a key is silent, so that it makes no difference when its tuples come.
const WITHOUT_DEADLINES: &[u8] = &[0, 1, 2, 3, 4, 5];
/// Those that measure no wait. A wait keeps the time that it has left when the clock is set, which a file cannot show.
const WITHOUT_WAITS: &[u8] = &[0, 1, 3, 5, 7, 8, 9];

/// Operators that all keep the fields `k` and `v`, each on the source or on an earlier one.
fn network(random: &mut Rng, kinds: &[u8]) -> Vec<OperatorSpec> {
    let mut operators: Vec<OperatorSpec> = Vec::new();
    for number in 0..random.usize(1..5) {
        let name = format!("op{number}");
        let span = format!("{}min", random.choice([1, 4, 15]).unwrap());
        let spec = match random.choice(kinds).unwrap() {
            0 => OperatorSpec::new("filter", &name).param("where", "v != 1"),
            1 => keyed("changed", &name).param("fields", "v"),
            2 => keyed("throttle", &name).param("every", &*span),
            3 => keyed("map", &name).param("fields", "v = (v + coalesce(prev.v, 0)) % 3"),
            4 => aggregate(&name, &format!("sliding({span})"), &["v = sum(v) % 3"]),
            5 => aggregate(&name, "sliding(3)", &["v = max(v)"]),
            6 => hold(&name, &span).param("cleared", random.bool()),
            7 => aggregate(&name, &format!("batch({span})"), &["v = (sum(v) + last(v)) % 3"]),
            8 => aggregate(&name, &format!("hopping(30min, {span})"), &["v = (count() + first(v)) % 3"]),
            9 => aggregate(&name, &format!("session({span})"), &["v = count() % 3"]),
            _ => keyed("seq", &name)
                .param(
                    "steps",
                    ["x: x.v == 0; y: y.v == 2;", "x: x.v == 0; not z for 20s: z.v == 1; y: y.v == 2;"][number % 2],
                )
                .param("fields", "v = y.v - x.v")
                .param("within", &*span),
        };
        let input = operators.get(random.usize(..=number)).map_or("s", |earlier| &earlier.name).to_string();
        operators.push(OperatorSpec { inputs: Vec::new(), ..spec }.input(&input));
    }
    operators
}

/// Readings whose gaps are no round numbers, so that none ties with a deadline.
fn readings(random: &mut Rng) -> Vec<Json> {
    let mut ts = NOON;
    let next = |_| {
        ts += random.i64(10 * SECOND..6 * MINUTE);
        reading(ts, random.choice(KEYS).unwrap(), random.i64(0..3))
    };
    (0..40).map(next).collect()
}

fn stamp(row: &Json) -> i64 {
    row["ts"].as_i64().unwrap()
}

fn sorted(mut rows: Vec<Json>) -> Vec<Json> {
    rows.sort_by_key(|row| (stamp(row), row["k"].to_string()));
    rows
}

/// Demands the results that the readings give as a file.
fn check_results(gateway: &mut Gateway, operators: &[OperatorSpec], rows: &[Json], seed: u64) {
    gateway.live.advance(AFTERMATH);
    let end = gateway.now();
    let marked = [rows, &[reading(end, "the end", 0)]].concat();
    let names = || operators.iter().map(|spec| spec.name.as_str()).chain(["s"]);
    let harness = operators.iter().fold(crate::harness().feed("s", STAMPED, &marked), |it, spec| it.with(spec.clone()));
    let outcome = names().fold(harness, |it, name| it.collect(name)).run();
    for name in names() {
        let expected = outcome.rows(name).into_iter().filter(|row| row["k"] != "the end").collect();
        assert_eq!(sorted(gateway.rows(name)), sorted(expected), "seed {seed}, `{name}` of {operators:?}");
    }
}

/// Demands that a reading was a command exactly if it was known to be fresh when it was read.
fn check_commands(gateway: &Gateway, fresh: Vec<Json>, seed: u64) {
    assert_eq!(sorted(gateway.commands("s")), sorted(fresh), "seed {seed}");
}

#[test]
fn downtime_and_late_clocks_change_no_result_and_send_no_stale_command() {
    for seed in seeds() {
        let random = &mut Rng::with_seed(seed);
        let boots_in_the_past = random.u8(..3) == 0;
        let operators = network(random, if boots_in_the_past { WITHOUT_WAITS } else { ALL });
        let rows = readings(random);
        let mut gateway = Gateway::new(STAMPED, &operators);
        let mut fresh = Vec::new();
        let mut rest = &rows[..];
        while let Some(next) = rest.first() {
            if random.u8(..6) > 0 {
                gateway.live.advance(stamp(next) + random.i64(0..1500) - gateway.now());
                gateway.send(std::slice::from_ref(next));
                fresh.push(next.clone());
                rest = &rest[1..];
                continue;
            }
            let kept;
            (kept, rest) = rest.split_at(random.usize(1..10).min(rest.len()));
            let back = stamp(&kept[kept.len() - 1]) + 3 * SECOND;
            let how = if random.bool() { Ending::Stop } else { Ending::Crash };
            gateway.restart(how, back - gateway.now(), kept);
            fresh.extend(kept.iter().filter(|row| back - stamp(row) <= COMMAND_AGE).cloned());
            if boots_in_the_past {
                // One more boot, in 1970, and the clock is set a moment later.
                gateway.live.end(how);
                gateway.live.time.step(-NOON);
                gateway.start();
                gateway.live.advance(SECOND);
                gateway.live.step(NOON + 2 * SECOND);
            }
        }
        check_results(&mut gateway, &operators, &rows, seed);
        check_commands(&gateway, fresh, seed);
    }
}

#[test]
fn downtime_changes_nothing_that_a_machine_a_delay_a_pair_or_a_pivot_gives() {
    use super::waiting::{delay, machine, pair, pivot};
    for seed in seeds().step_by(4) {
        let random = &mut Rng::with_seed(seed);
        let body = "off -> on: v == 1; on -> late: after 4min; late -> over: after 9min; * -> off: v == 2;";
        let operators = [pair("7min"), vec![machine(body), delay("11min"), pivot("[a, b]")]].concat();
        let rows = readings(random);
        let mut gateway = Gateway::new(STAMPED, &operators);
        for some in rows.chunks(random.usize(2..9)) {
            let (first, kept) = some.split_at(1);
            gateway.live.advance(stamp(&first[0]) + random.i64(0..1500) - gateway.now());
            gateway.send(first);
            let back = stamp(&some[some.len() - 1]) + 3 * SECOND;
            gateway.restart(if random.bool() { Ending::Stop } else { Ending::Crash }, back - gateway.now(), kept);
        }
        check_results(&mut gateway, &operators, &rows, seed);
    }
}

#[test]
fn a_sender_that_buffers_changes_no_result_and_sends_no_stale_command() {
    for seed in seeds() {
        let random = &mut Rng::with_seed(seed);
        let mut operators = network(random, WITHOUT_DEADLINES);
        operators.push(aggregate("day", "batch(1d)", &["n = count()", "a = first(v)", "rise = increase(v)"]));
        let rows = readings(random);
        let mut gateway = Gateway::new(STAMPED, &operators);
        let mut fresh = Vec::new();
        let mut buffer = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            gateway.live.advance(stamp(row) + 100 - gateway.now());
            if random.u8(..10) == 0 {
                gateway.restart(if random.bool() { Ending::Stop } else { Ending::Crash }, 0, &[]);
            }
            let mut sent = Vec::new();
            if row["k"] == "a" { &mut buffer } else { &mut sent }.push(row.clone());
            if index + 1 == rows.len() || (row["k"] == "a" && random.u8(..4) == 0) {
                sent.append(&mut buffer);
            }
            gateway.send(&sent);
            fresh.extend(sent.into_iter().filter(|row| gateway.now() - stamp(row) <= COMMAND_AGE));
        }
        check_results(&mut gateway, &operators, &rows, seed);
        check_commands(&gateway, fresh, seed);
    }
}

#[test]
fn the_output_after_a_gap_or_a_step_does_not_grow_with_its_length() {
    for seed in seeds() {
        let output = |days: i64| {
            let random = &mut Rng::with_seed(seed);
            let mut operators = network(random, ALL);
            operators.push(hold("reminder", "1min").param("repeat", "1min"));
            operators.push(keyed("silent", "lost").param("for", "1h"));
            operators.push(OperatorSpec::new("schedule", "ticks").param("cron", "0 * * * *").input("s"));
            let mut gateway = Gateway::new(STAMPED, &operators);
            for row in &readings(random)[..6] {
                gateway.live.advance(stamp(row) - gateway.now());
                gateway.send(std::slice::from_ref(row));
            }
            let gap = days * 24 * HOUR;
            match random.u8(..4) {
                0 => gateway.restart(Ending::Stop, gap, &[]),
                1 => gateway.restart(Ending::Crash, gap, &[]),
                2 => gateway.live.step(gap),
                _ => gateway.live.step(-gap),
            }
            gateway.live.advance(MINUTE);
            operators.iter().map(|spec| gateway.rows(&spec.name).len()).collect::<Vec<_>>()
        };
        assert_eq!(output(1), output(100), "seed {seed}");
    }
}
