//! Holds every window and function to the twin, on seeded input with ties, nulls and stamps on edges.

use super::twin::{self, PLAIN, Reading, WEIGHTED};
use super::{Case, assert_close, at};
use dsm_runtime::time;
use fastrand::Rng;
use jiff::ToSpan;
use jiff::civil::{Date, date};
use serde_json::{Value as Json, json};
use std::ops::Range;

const SEEDS: u64 = 12;
const KEYS: [Option<i64>; 3] = [None, Some(1), Some(2)];
const INCREASE: [&str; 1] = ["grown = increase(n)"];

/// Stamps are whole units apart, so that many tie or lie on an edge.
fn readings(random: &mut Rng, mut ts: i64, unit: i64) -> Vec<Reading> {
    let mut next = || {
        ts += unit * [0, 0, 1, 1, 1, 2, 3, random.i64(0..25)][random.usize(..8)];
        Reading {
            ts,
            k: KEYS[random.usize(..3)],
            member: random.i64(0..11),
            x: Some(f64::from(random.i8(-20..20)) / 10.0).filter(|_| random.u8(..5) > 0),
            n: Some(random.i64(-12..12)).filter(|_| random.u8(..5) > 0),
            word: [None, Some(""), Some("on"), Some("off")][random.usize(..4)],
        }
    };
    (0..90).map(|_| next()).collect()
}

fn seeded() -> impl Iterator<Item = (Rng, Vec<Reading>)> {
    (0..SEEDS).map(Rng::with_seed).map(|mut random| {
        let input = readings(&mut random, -60, 1);
        (random, input)
    })
}

fn of_key(input: &[Reading], key: Option<i64>) -> Vec<&Reading> {
    input.iter().filter(|one| one.k == key).collect()
}

fn within<'a>(own: &[&'a Reading], span: &Range<i64>) -> Vec<&'a Reading> {
    own.iter().copied().filter(|one| span.contains(&one.ts)).collect()
}

fn closed(mut results: Json, ts: i64, edges: Range<i64>) -> Json {
    (results["ts"], results["start"], results["end"]) = (ts.into(), edges.start.into(), edges.end.into());
    results
}

fn row_of(one: &Reading) -> Json {
    json!({ "ts": one.ts, "k": one.k, "member": one.member, "x": one.x, "n": one.n, "word": one.word })
}

/// Compares each key's results with what `expected` makes of its tuples.
fn check(case: Case, input: &[Reading], expected: impl Fn(&[&Reading]) -> Vec<Json>) {
    let case = case.with("by", "k");
    let output = case.run(&input.iter().map(row_of).collect::<Vec<_>>());
    assert!(!output.is_empty(), "{case:?}");
    for key in KEYS {
        let own: Vec<Json> = output.iter().filter(|row| row["k"] == json!(key)).cloned().collect();
        assert_close(&own, &expected(&of_key(input, key)), &case);
    }
}

/// The windows that a key emits, among all that there are.
fn emitted(own: &[&Reading], all: &[Range<i64>], fill_to: Option<i64>) -> Vec<Range<i64>> {
    let filled = |span: &Range<i64>| span.end > own[0].ts && fill_to.is_some_and(|end| span.start < end);
    all.iter().filter(|span| !span.is_empty() && (filled(span) || !within(own, span).is_empty())).cloned().collect()
}

fn check_periodic(case: Case, input: &[Reading], all: &[Range<i64>], fill: bool) {
    let fill_to = input.last().map(|last| last.ts).filter(|_| fill);
    check(case.with("fill", &fill.to_string()), input, |own| {
        let result = |span: Range<i64>| closed(twin::plain(&within(own, &span)), span.end - 1, span);
        emitted(own, all, fill_to).into_iter().map(result).collect()
    });
}

fn fixed_windows(size: i64, step: i64) -> (String, Vec<Range<i64>>) {
    let window = if size == step { format!("batch({size}ms)") } else { format!("hopping({size}ms, {step}ms)") };
    (window, (-200..2000).map(|k| k * step..k * step + size).collect())
}

#[test]
fn batch_and_hopping() {
    for (mut random, input) in seeded() {
        let size = random.i64(1..30);
        for step in [size, random.i64(1..=size), size + 2] {
            let (window, all) = fixed_windows(size, step);
            check_periodic(Case::new(&PLAIN, &window), &input, &all, random.bool());
        }
    }
}

#[test]
fn calendar_windows_across_changes_of_offset() {
    // An ordinary change each way; half an hour; a skipped midnight; a repeated one; a skipped day.
    let changes = [
        ("Europe/Brussels", date(2027, 3, 28)),
        ("America/New_York", date(2027, 11, 7)),
        ("Australia/Lord_Howe", date(2027, 10, 3)),
        ("America/Sao_Paulo", date(2018, 11, 4)),
        ("America/Havana", date(2027, 11, 7)),
        ("Pacific/Apia", date(2011, 12, 30)),
    ];
    for (seed, (name, day)) in changes.into_iter().enumerate() {
        let (mut random, zone) = (Rng::with_seed(seed as u64), time::zone(name).unwrap());
        let midnight = |day: Date| zone.to_timestamp(day.at(0, 0, 0, 0)).unwrap().as_millisecond();
        let monday = day.nth_weekday(-1, jiff::civil::Weekday::Monday).unwrap();
        let windows = [
            ("batch(1d)", day, 1.days(), 1.days(), 30),
            ("hopping(3d, 1d)", day, 3.days(), 1.days(), 30),
            ("batch(1w)", monday, 7.days(), 7.days(), 240),
            ("hopping(1w, 1d)", day, 7.days(), 1.days(), 60),
            ("batch(1mo)", day.first_of_month(), 1.months(), 1.months(), 720),
            ("hopping(3mo, 1mo)", day.first_of_month(), 3.months(), 1.months(), 720),
        ];
        for (window, origin, size, step, minutes) in windows {
            let starts = (-60..60).map(|k: i64| origin + step * k);
            let all: Vec<_> = starts.map(|start| midnight(start)..midnight(start + size)).collect();
            let input = readings(&mut random, midnight(day) - 96 * minutes * 60_000, minutes * 60_000);
            check_periodic(Case::new(&PLAIN, window).zone(name), &input, &all, random.bool());
        }
    }
}

#[test]
fn a_calendar_day_that_starts_every_half_hour_holds_the_tuples_between_its_edges() {
    for from in ["2027-03-26T12:00", "2027-10-29T12:00"] {
        let input = readings(&mut Rng::with_seed(1), at(from), 900_000);
        let rows: Vec<Json> = input.iter().map(|one| json!({ "ts": one.ts })).collect();
        let output = Case::new(&["tuples = count()"], "hopping(1d, 30min)").zone("Europe/Brussels").run(&rows);
        let edges = |row: &Json| row["start"].as_i64().unwrap()..row["end"].as_i64().unwrap();
        for row in &output {
            assert_eq!(row["tuples"], input.iter().filter(|one| edges(row).contains(&one.ts)).count(), "{row}");
            assert_eq!(row["ts"].as_i64().unwrap(), edges(row).end - 1);
        }
        assert!(output.windows(2).all(|pair| edges(&pair[1]).start - edges(&pair[0]).start == 1_800_000));
        assert!(output.iter().any(|row| (edges(row).end - edges(row).start - time::DAY).abs() == 3_600_000));
    }
}

#[test]
fn sessions_and_counted_batches() {
    for (mut random, input) in seeded() {
        let size = random.i64(1..9);
        let result = |run: &[&Reading], gap: i64| {
            let end = run[run.len() - 1].ts + gap;
            closed(twin::plain(run), end - gap.signum(), run[0].ts..end)
        };
        check(Case::new(&PLAIN, &format!("session({size}ms)")), &input, |own| {
            own.chunk_by(|a, b| b.ts - a.ts < size).map(|run| result(run, size)).collect()
        });
        check(Case::new(&PLAIN, &format!("batch({size})")), &input, |own| {
            own.chunks(size as usize).map(|run| result(run, 0)).collect()
        });
    }
}

/// For the windows that emit every tuple. `results` gets a key's tuples so far, and the newest.
fn check_each(case: Case, input: &[Reading], results: impl Fn(&[&Reading], &Reading) -> Json) {
    check(case, input, |own| {
        let extended = |(index, one): (usize, &&Reading)| {
            let mut row = results(&own[..=index], one);
            (row["ts"], row["word"]) = (one.ts.into(), one.word.into());
            row
        };
        own.iter().enumerate().map(extended).collect()
    });
}

#[test]
fn sliding_and_latest() {
    for (mut random, input) in seeded() {
        let size = random.i64(1..40);
        check_each(Case::new(&PLAIN, &format!("sliding({size}ms)")), &input, |so_far, one| {
            twin::plain(&within(so_far, &(one.ts - size + 1..one.ts + 1)))
        });
        let count = random.usize(1..12);
        check_each(Case::new(&PLAIN, &format!("sliding({count})")), &input, |so_far, _| {
            twin::plain(&so_far[so_far.len().saturating_sub(count)..])
        });
        check_each(Case::new(&PLAIN, "latest(member)"), &input, |so_far, _| {
            let is_last = |&at: &usize| so_far[at + 1..].iter().all(|later| later.member != so_far[at].member);
            twin::plain(&(0..so_far.len()).filter(is_last).map(|at| so_far[at]).collect::<Vec<_>>())
        });
    }
}

#[test]
fn time_weighted_functions() {
    for (mut random, input) in seeded() {
        let (size, last) = (random.i64(1..30), input[input.len() - 1].ts);
        let stale = if random.bool() { random.i64(1..15) } else { 10_000 };
        let case = |window: &str| Case::new(&WEIGHTED, window).with("stale", &format!("{stale}ms"));
        for step in [size, random.i64(1..=size), size + 2] {
            let (window, all) = fixed_windows(size, step);
            check(case(&window), &input, |own| {
                let result = |span: Range<i64>| {
                    let so_far = within(own, &(i64::MIN..span.end));
                    closed(twin::weighted(&so_far, span.start..span.end.min(last), stale), span.end - 1, span)
                };
                emitted(own, &all, Some(last)).into_iter().map(result).collect()
            });
        }
        check_each(case(&format!("sliding({size}ms)")), &input, |so_far, one| {
            twin::weighted(so_far, one.ts - size..one.ts, stale)
        });
    }
}

/// Makes `n` a counter for each key, whose steps are all plausible.
fn rising(mut input: Vec<Reading>) -> Vec<Reading> {
    for key in KEYS {
        let own = input.iter_mut().filter(|one| one.k == key);
        own.zip(1000..).for_each(|(one, count)| one.n = one.n.map(|_| count));
    }
    input
}

#[test]
fn increase_in_batch_and_hopping_takes_the_first_reading_on_the_end() {
    for (mut random, input) in seeded() {
        let input = rising(input);
        let size = random.i64(1..30);
        for step in [size, random.i64(1..=size), size + 2] {
            let (window, all) = fixed_windows(size, step);
            check(Case::new(&[INCREASE[0], "tuples = count()"], &window), &input, |own| {
                let until = |edge: i64| {
                    let before = own.partition_point(|one| one.ts < edge);
                    &own[..before + usize::from(own.get(before).is_some_and(|one| one.ts == edge))]
                };
                let result = |span: &Range<i64>| {
                    let mut results = twin::increase(until(span.start), until(span.end));
                    let tuples = within(own, span).len();
                    results["tuples"] = tuples.into();
                    let is_emitted = tuples > 0 || results["grown"].as_i64() > Some(0);
                    is_emitted.then(|| closed(results, span.end - 1, span.clone()))
                };
                all.iter().filter_map(result).collect()
            });
        }
    }
}

#[test]
fn increase_in_the_other_windows() {
    for (mut random, input) in seeded() {
        let input = rising(input);
        let size = random.i64(1..12);
        let of_runs = |own: &[&Reading], lengths: Vec<usize>| {
            let mut end = 0;
            let result = |length: usize| {
                end += length;
                twin::increase(&own[..end - length], &own[..end])
            };
            lengths.into_iter().map(result).collect()
        };
        check(Case::new(&INCREASE, &format!("session({size}ms)")), &input, |own| {
            of_runs(own, own.chunk_by(|a, b| b.ts - a.ts < size).map(<[_]>::len).collect())
        });
        check(Case::new(&INCREASE, &format!("batch({size})")), &input, |own| {
            of_runs(own, own.chunks(size as usize).map(<[_]>::len).collect())
        });
        check_each(Case::new(&INCREASE, &format!("sliding({size}ms)")), &input, |so_far, one| {
            twin::increase(&within(so_far, &(i64::MIN..one.ts - size + 1)), so_far)
        });
        check_each(Case::new(&INCREASE, &format!("sliding({size})")), &input, |so_far, _| {
            twin::increase(&so_far[..so_far.len().saturating_sub(size as usize)], so_far)
        });
    }
}

#[test]
fn windows_that_divide_a_day_follow_the_local_clock() {
    const MINUTE: i64 = 60_000;
    let changes = [
        ("Asia/Kathmandu", "2027-02-03T00:00"),
        ("Australia/Adelaide", "2027-04-03T16:30"),
        ("Australia/Lord_Howe", "2027-10-02T15:30"),
        ("Europe/Brussels", "2027-03-28T01:00"),
        ("America/St_Johns", "2027-11-07T04:30"),
    ];
    for (seed, (name, change)) in changes.into_iter().enumerate() {
        let zone = time::zone(name).unwrap();
        let minute_of_day = |ts: i64| {
            let local = zone.to_datetime(time::timestamp(ts));
            i64::from(local.hour()) * 60 + i64::from(local.minute())
        };
        let input = readings(&mut Rng::with_seed(seed as u64), at(change) - time::DAY, 15 * MINUTE);
        for step in [15, 60, 360, 1440] {
            let minutes = (-5000..7000).map(|minute| at(change) + minute * MINUTE);
            let starts_step = |&ts: &i64| {
                let jumps_over = minute_of_day(ts) / step > minute_of_day(ts - MINUTE) / step;
                minute_of_day(ts) % step == 0 || jumps_over
            };
            let starts: Vec<i64> = minutes.filter(starts_step).collect();
            for steps in [1, 3].into_iter().filter(|steps| steps * step <= 1440) {
                let all: Vec<_> =
                    starts.windows(steps as usize + 1).map(|edges| edges[0]..edges[steps as usize]).collect();
                let window = format!("hopping({}min, {step}min)", steps * step);
                check_periodic(Case::new(&PLAIN, &window).zone(name), &input, &all, false);
            }
        }
    }
}

/// A window's results. It holds the stamps of `span`, which lie `lag` after its edges.
fn closed_with_lag(results: Json, span: &Range<i64>, lag: i64) -> Json {
    closed(results, span.end - 1, span.start - lag..span.end - lag)
}

/// As [`fixed_windows`], with a random offset. Closed at the end, a window holds stamps that are later by a `lag` of 1.
fn placed_windows(random: &mut Rng, size: i64, step: i64, lag: i64) -> (String, Vec<Range<i64>>) {
    let (offset, closed) = (random.i64(1 - step..step), if lag == 1 { "end" } else { "start" });
    let (window, all) = fixed_windows(size, step);
    let window = window.replace(')', &format!(", offset: {offset}ms, closed: {closed})"));
    (window, all.into_iter().map(|span| span.start + offset + lag..span.end + offset + lag).collect())
}

#[test]
fn windows_with_an_offset_or_closed_at_the_end() {
    for (mut random, input) in seeded().take(8) {
        let (input, size, lag) = (rising(input), random.i64(1..30), random.i64(0..2));
        let last = input[input.len() - 1].ts;
        for step in [size, random.i64(1..=size), size + 2] {
            let (window, all) = placed_windows(&mut random, size, step, lag);
            check(Case::new(&PLAIN, &window), &input, |own| {
                let result = |span: &Range<i64>| closed_with_lag(twin::plain(&within(own, span)), span, lag);
                emitted(own, &all, None).iter().map(result).collect()
            });
            check(Case::new(&WEIGHTED, &window).with("stale", "9ms"), &input, |own| {
                let result = |span: &Range<i64>| {
                    let so_far = within(own, &(i64::MIN..span.end));
                    let results = twin::weighted(&so_far, span.start - lag..(span.end - lag).min(last), 9);
                    closed_with_lag(results, span, lag)
                };
                emitted(own, &all, Some(last + lag)).iter().map(result).collect()
            });
            let (window, all) = placed_windows(&mut random, size, step, 1);
            check(Case::new(&INCREASE, &window), &input, |own| {
                let until = |edge: i64| within(own, &(i64::MIN..edge));
                let result =
                    |span: &Range<i64>| closed_with_lag(twin::increase(&until(span.start), &until(span.end)), span, 1);
                emitted(own, &all, None).iter().map(result).collect()
            });
        }
    }
}

#[test]
fn an_offset_follows_the_local_calendar() {
    let (mut random, zone) = (Rng::with_seed(3), time::zone("Europe/Brussels").unwrap());
    let day = date(2027, 3, 28);
    let windows = [
        ("batch(1d, offset: 6h", day.at(6, 0, 0, 0), 1.days(), 1.days(), 30),
        ("batch(12h, offset: 5h", day.at(5, 0, 0, 0), 12.hours(), 12.hours(), 30),
        ("batch(1w, offset: -1d", day.at(0, 0, 0, 0), 7.days(), 7.days(), 240),
        ("batch(1mo, offset: 23d", date(2027, 3, 24).at(0, 0, 0, 0), 1.months(), 1.months(), 720),
        ("hopping(3mo, 1mo, offset: 23d", date(2027, 3, 24).at(0, 0, 0, 0), 3.months(), 1.months(), 720),
        ("batch(1y", date(2027, 1, 1).at(0, 0, 0, 0), 1.years(), 1.years(), 7200),
        ("batch(1y, offset: 3mo", date(2027, 4, 1).at(0, 0, 0, 0), 1.years(), 1.years(), 7200),
    ];
    for (window, origin, size, step, minutes) in windows {
        for (closed, lag) in [("start", 0), ("end", 1)] {
            let instant = |local: jiff::civil::DateTime| zone.to_timestamp(local).unwrap().as_millisecond();
            let starts = (-60..60).map(|k: i64| origin + step * k);
            let all: Vec<_> = starts.map(|start| instant(start) + lag..instant(start + size) + lag).collect();
            let input = readings(&mut random, instant(origin) - 96 * minutes * 60_000, minutes * 60_000);
            let case = Case::new(&PLAIN, &format!("{window}, closed: {closed})")).zone("Europe/Brussels");
            check(case, &input, |own| {
                let result = |span: &Range<i64>| closed_with_lag(twin::plain(&within(own, span)), span, lag);
                emitted(own, &all, None).iter().map(result).collect()
            });
        }
    }
}

#[test]
fn the_whole_input() {
    for (_, input) in seeded() {
        let last = input[input.len() - 1].ts;
        check(Case::new(&PLAIN, "all"), &input, |own| {
            vec![closed(twin::plain(own), last, own[0].ts..own[own.len() - 1].ts)]
        });
    }
}

#[test]
fn running_results() {
    let running = |fields: &[&str], window: &str| Case::new(fields, window).with("running", "true");
    for (mut random, input) in seeded() {
        let (input, size, lag) = (rising(input), random.i64(1..30), random.i64(0..2));
        let (window, all) = placed_windows(&mut random, size, size, lag);
        let span_of = |one: &Reading| all.iter().find(|span| span.contains(&one.ts)).unwrap();
        check_each(running(&PLAIN, &window), &input, |so_far, one| twin::plain(&within(so_far, span_of(one))));
        check_each(running(&["from = start"], &window), &input, |_, one| json!({ "from": span_of(one).start - lag }));
        check_each(running(&WEIGHTED, &window).with("stale", "9ms"), &input, |so_far, one| {
            twin::weighted(so_far, span_of(one).start - lag..one.ts, 9)
        });
        check_each(running(&INCREASE, &window), &input, |so_far, one| {
            let start = span_of(one).start;
            let before = so_far.partition_point(|other| other.ts < start);
            let is_on_edge = lag == 0 && so_far[before].ts == start;
            twin::increase(&so_far[..before + usize::from(is_on_edge)], so_far)
        });
        check_each(running(&PLAIN, "all"), &input, |so_far, _| twin::plain(so_far));
        check_each(running(&PLAIN, "batch(5)"), &input, |so_far, _| twin::plain(so_far.chunks(5).last().unwrap()));
        check_each(running(&PLAIN, "session(4ms)"), &input, |so_far, _| {
            twin::plain(so_far.chunk_by(|a, b| b.ts - a.ts < 4).next_back().unwrap())
        });
    }
}

/// The windows of a key, each with the stamp of its result.
type Windows<'a> = Vec<(i64, Vec<&'a Reading>)>;

/// Checks `rows: true` and `top` in one kind of window.
fn check_kept(
    random: &mut Rng,
    window: &str,
    input: &[Reading],
    windows: impl for<'a> Fn(&[&'a Reading]) -> Windows<'a>,
) {
    let with_tuple = |mut row: Json, ts: i64, one: &Reading| {
        (row["ts"], row["at"], row["member"], row["x"]) = (ts.into(), one.ts.into(), one.member.into(), one.x.into());
        row
    };
    check(Case::new(&PLAIN, window).with("rows", "true"), input, |own| {
        let mut rows = Vec::new();
        for (ts, tuples) in windows(own) {
            let results = twin::plain(&tuples);
            rows.extend(tuples.iter().map(|one| with_tuple(results.clone(), ts, one)));
        }
        rows
    });
    let (count, is_lowest) = (random.usize(1..5), random.bool());
    check(Case::top(count, "n", window).with("lowest", &is_lowest.to_string()), input, |own| {
        let mut rows = Vec::new();
        for (ts, tuples) in windows(own) {
            let ranked = twin::top(&tuples, count, is_lowest).into_iter().zip(1..);
            rows.extend(ranked.map(|(one, rank)| with_tuple(json!({ "rank": rank }), ts, one)));
        }
        rows
    });
}

#[test]
fn rows_and_top() {
    for (mut random, input) in seeded().take(6) {
        let (size, lag, last) = (random.i64(1..30), random.i64(0..2), input[input.len() - 1].ts);
        for step in [size, random.i64(1..=size), size + 2] {
            let (window, all) = placed_windows(&mut random, size, step, lag);
            check_kept(&mut random, &window, &input, |own| {
                emitted(own, &all, None).iter().map(|span| (span.end - 1, within(own, span))).collect()
            });
        }
        check_kept(&mut random, "all", &input, |own| vec![(last, own.to_vec())]);
        check_kept(&mut random, "batch(7)", &input, |own| {
            own.chunks(7).map(|run| (run[run.len() - 1].ts, run.to_vec())).collect()
        });
        check_kept(&mut random, "session(6ms)", &input, |own| {
            own.chunk_by(|a, b| b.ts - a.ts < 6).map(|run| (run[run.len() - 1].ts + 5, run.to_vec())).collect()
        });
    }
}

#[test]
fn past_max_values_a_result_is_right_or_null() {
    let fields = ["a = sum(x)", "b = max(n)", "c = median(x)", "d = collect(x)", "e = integral(x)", "f = increase(n)"];
    let (mut nulls, mut recoveries) = (0, 0);
    for (mut random, input) in seeded() {
        let rows: Vec<Json> = rising(input).iter().filter(|one| one.k.is_none()).map(row_of).collect();
        for window in ["sliding(15ms)", "hopping(20ms, 2ms)", "batch(20ms)"] {
            let case = Case::new(&fields, window);
            let limited = case.clone().with("max_values", &random.u8(1..4).to_string()).run(&rows);
            let mut expected = case.run(&rows);
            for name in ["a", "b", "c", "d", "e", "f"] {
                let mut was_lost = false;
                for (found, wanted) in limited.iter().zip(&mut expected) {
                    let is_lost = found[name].is_null() && !wanted[name].take().is_null();
                    nulls += usize::from(is_lost);
                    recoveries += usize::from(was_lost && !found[name].is_null());
                    was_lost = is_lost;
                }
            }
            assert_close(&limited, &expected, &case);
        }
    }
    assert!(nulls > 100 && recoveries > 20, "{nulls} {recoveries}");
}
