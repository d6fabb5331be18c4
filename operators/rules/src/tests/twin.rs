//! Random queries, held to a naive evaluator that keeps every event and tries every combination.

use super::*;
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone)]
struct Event {
    stream: String,
    begin: i64,
    end: i64,
    /// When its first and its last part were handled.
    turns: [usize; 2],
    area: Option<i64>,
    v: i64,
    name: String,
}

/// Takes the events of the atoms so far.
type Test = Box<dyn Fn(&[&Event]) -> bool>;

/// `x` against `y`, which is extended by so much.
fn relation(name: &str, x: &Event, y: &Event, more: i64) -> bool {
    let b = x.begin;
    let e = x.end;
    let yb = y.begin;
    let ye = y.end + more;
    match name {
        "before" => e < yb,
        "after" => ye < b,
        "meets" => e == yb,
        "overlaps" => b < yb && yb < e && e < ye,
        "starts" => b == yb && e < ye,
        "finishes" => b > yb && e == ye,
        "equals" => b == yb && e == ye,
        _ if b == e => (yb < b || yb == b && x.turns[1] >= y.turns[0]) && e <= ye,
        _ => yb < b && e < ye,
    }
}

fn condition(random: &mut Rng, atoms: usize, depth: u8) -> (String, Test) {
    let x = random.usize(..atoms);
    let y = random.usize(..atoms);
    let k = random.i64(0..4);
    match random.u8(..if depth < 2 { 7 } else { 5 }) {
        0..=2 => {
            let name = ["before", "after", "meets", "overlaps", "starts", "finishes", "equals", "during", "during"]
                [random.usize(..9)];
            (format!("e{x} {name} extend(e{y}, {k} ms)"), Box::new(move |all| relation(name, all[x], all[y], k)))
        }
        3 => (format!("end(e{x}) - begin(e{y}) < {k} ms"), Box::new(move |all| all[x].end - all[y].begin < k)),
        4 => (format!("var V{x} <= var V{y} + {k} - 1"), Box::new(move |all| all[x].v < all[y].v + k)),
        5 => {
            let (text, test) = condition(random, atoms, depth + 1);
            (format!("not ({text})"), Box::new(move |all| !test(all)))
        }
        _ => {
            let (a, left) = condition(random, atoms, depth + 1);
            let (b, right) = condition(random, atoms, depth + 1);
            (format!("({a}) or ({b})"), Box::new(move |all| left(all) || right(all)))
        }
    }
}

/// An event or a negation: its streams, and whether it joins on the area.
struct Atom(Vec<&'static str>, bool);

struct Negation {
    atom: Atom,
    /// Takes the forbidden event after those of the match.
    test: Test,
    /// The atom, and how long after its end the negation ends.
    bound: (usize, i64),
}

#[derive(Default)]
struct Query {
    parts: Vec<String>,
    conditions: Vec<String>,
    atoms: Vec<Atom>,
    tests: Vec<Test>,
    negations: Vec<Negation>,
    /// The atom, the offset, and whether it is `valid-at`.
    state: Option<(usize, i64, bool)>,
    /// It is grouped by the first atom; and whether also by the value of the last.
    grouping: Option<bool>,
}

/// A match's end, its beginning, the names of its events and its version, and those events.
type Match = (i64, i64, String, Vec<Event>);

fn query(random: &mut Rng) -> Query {
    let mut query = Query::default();
    let count = random.usize(1..=3);
    let atom = |random: &mut Rng, n: usize, joins: bool| {
        let streams =
            [&["a"][..], &["b"], &["c"], &["pair"], &["a", "c"]][random.usize(..if n < count { 5 } else { 4 })];
        let area = if joins { "area{var A}, " } else { "" };
        let each: Vec<String> = streams
            .iter()
            .map(|name| format!("event e{n}: {name}{{ {area}v{{var V{n}}}, ref{{var R{n}}} }}"))
            .collect();
        (format!("or{{ {} }}", each.join(", ")), Atom(streams.into(), joins))
    };
    for n in 0..count {
        let joins = n == 0 || random.u8(..4) > 0;
        let (text, atom) = atom(random, n, joins);
        query.parts.push(text);
        query.atoms.push(atom);
    }
    let span = random.i64(1..8);
    let labels = (0..count).map(|n| format!("e{n}")).collect::<Vec<_>>().join(",");
    query.conditions.push(format!("{{{labels}}} within {span} ms"));
    query.tests.push(Box::new(move |all| all.iter().all(|x| all.iter().all(|y| x.end - y.begin <= span))));
    for (text, test) in (0..random.u8(..3)).map(|_| condition(random, count, 0)).collect::<Vec<_>>() {
        query.conditions.push(text);
        query.tests.push(test);
    }
    for n in count..count + random.usize(..3) {
        let joins = random.u8(..4) > 0;
        let of = random.usize(..count);
        let back = random.i64(0..4);
        let on = random.i64(2..6);
        let style = random.u8(..4);
        let (text, atom) = atom(random, n, joins);
        let (when, test): (String, Test) = match style {
            0 => (
                format!("e{n} during extend(e{of}, {on} ms)"),
                Box::new(move |all| relation("during", all[count], all[of], on)),
            ),
            1 => (
                format!("end(e{n}) < end(e{of}) + {on} ms, var V{n} = var V{of}"),
                Box::new(move |all| all[count].end < all[of].end + on && all[count].v == all[of].v),
            ),
            _ => (
                format!("end(e{n}) >= end(e{of}) - {back} ms, end(e{n}) <= end(e{of}) + {on} ms, var V{n} > 1"),
                Box::new(move |all| (-back..=on).contains(&(all[count].end - all[of].end)) && all[count].v > 1),
            ),
        };
        query.parts.push(format!("not {text}"));
        query.conditions.push(when);
        query.negations.push(Negation { atom, test, bound: (of, on) });
    }
    if random.u8(..3) == 0 {
        let of = random.usize(..count);
        let is_point = random.bool();
        let offset = random.i64(if is_point { -3 } else { 0 }..4);
        query.parts.push("state s: zone{ area{var A}, ref{var S} }".into());
        query.conditions.push(match is_point {
            true => format!("s valid-at end(e{of}) + {offset} ms"),
            false => format!("s valid-during extend(e{of}, {offset} ms)"),
        });
        query.state = Some((of, offset, is_point));
    }
    query
}

impl Query {
    fn text(&self) -> String {
        let names: String = (0..self.atoms.len()).map(|n| format!("var R{n} + ")).collect();
        let names = format!("{names}{}", if self.state.is_some() { "var S" } else { "\"\"" });
        let last = self.atoms.len() - 1;
        let (head, grouping) = match self.grouping {
            None => (format!("names{{{names}}}"), String::new()),
            Some(by_value) => (
                "about{var R0}, matches{var M}, events{var E}, total{var T}, least{var L}, kinds{var K}".into(),
                format!(
                    "group by {{ e0{} }} aggregate {{ var M = count(), var E = count(e{last}), var T = sum(var V{last}),
                       var L = min({names}), var K = distinct(var V{last}) }}",
                    if by_value { format!(", var V{last}") } else { String::new() }
                ),
            ),
        };
        format!(
            "STATE zone{{ area{{long}}, ref{{string}} }} KEY area FROM z END
             DETECT found{{ {head} }} ON and{{ {} }} where {{ {} }} {grouping} END
             DETECT pair{{ area{{var A}}, v{{var V}}, ref{{var X + var Y}} }}
             ON and{{ event x: a{{ area{{var A}}, v{{var V}}, ref{{var X}} }}, event y: b{{ area{{var A}}, ref{{var Y}} }} }} where {{ {{x,y}} within 3 ms }} END",
            self.parts.join(", "),
            self.conditions.join(", ")
        )
    }

    fn naive<'a>(&self, events: &'a [Event], chosen: &mut Vec<&'a Event>, found: &mut Vec<Match>) {
        let area = chosen.first().and_then(|first| first.area);
        let fits = |Atom(streams, joins): &Atom, event: &Event| {
            streams.contains(&event.stream.as_str()) && (!joins || area.is_some() && event.area == area)
        };
        if let Some(atom) = self.atoms.get(chosen.len()) {
            let is_first = chosen.is_empty();
            for event in events
                .iter()
                .filter(|event| if is_first { atom.0.contains(&event.stream.as_str()) } else { fits(atom, event) })
            {
                if chosen.iter().skip(usize::from(self.grouping.is_some())).any(|other| other.name == event.name) {
                    continue;
                }
                chosen.push(event);
                self.naive(events, chosen, found);
                chosen.pop();
            }
            return;
        }
        let is_broken = |Negation { atom, test, .. }: &Negation| {
            let others =
                events.iter().filter(|event| fits(atom, event) && chosen.iter().all(|own| own.name != event.name));
            others.into_iter().any(|event| test(&[&chosen[..], &[event]].concat()))
        };
        if !self.tests.iter().all(|test| test(chosen)) || self.negations.iter().any(is_broken) {
            return;
        }
        let bounds = self.negations.iter().map(|negation| chosen[negation.bound.0].end + negation.bound.1);
        let end = chosen.iter().map(|event| event.end).chain(bounds).max().unwrap();
        let begin = chosen.iter().map(|event| event.begin).min().unwrap();
        let names = chosen.iter().map(|event| event.name.as_str()).collect::<String>();
        let members: Vec<Event> = chosen.iter().copied().cloned().collect();
        let Some((of, offset, is_point)) = self.state else { return found.push((end, begin, names, members)) };
        let versions: Vec<&Event> = events.iter().filter(|event| fits(&Atom(vec!["z"], true), event)).collect();
        for (at, version) in versions.iter().enumerate() {
            let until = versions.get(at + 1).map_or(i64::MAX, |next| next.begin);
            let to = chosen[of].end + offset;
            let from = if is_point { to } else { chosen[of].begin };
            if version.begin <= to && (until > from || !is_point && version.begin >= from) {
                let end = end.max(if is_point { to } else { version.begin });
                found.push((end, begin, names.clone() + &version.name, members.clone()));
            }
        }
    }
}

/// Runs a query over random events. Gives the rows of the engine, and the matches of the naive evaluator.
fn run_both(query: &Query, mut random: Rng, seed: u64) -> (Vec<Json>, Vec<Match>) {
    let text = query.text();
    let mut now = 0;
    let order: Vec<String> = block(&text).inputs.into_iter().map(|input| input.from).collect();
    let event = |n: usize| {
        now += random.i64(0..2);
        let stream = order[random.usize(..order.len())].clone();
        let area = Some(random.i64(0..9) / 4).filter(|area| *area < 2);
        Event { stream, begin: now, end: now, turns: [0; 2], area, v: random.i64(0..4), name: format!("{n}.") }
    };
    let mut events: Vec<Event> = (0..40).map(event).collect();
    events.sort_by_key(|event| (event.end, order.iter().position(|name| *name == event.stream)));
    events.iter_mut().enumerate().for_each(|(turn, event)| event.turns = [2 * turn; 2]);
    let row = |event: &Event| {
        (event.stream.clone(), json!({"ts": event.end, "area": event.area, "v": event.v, "ref": event.name}))
    };
    let rows =
        outcome(&text, &events.iter().map(row).collect::<Vec<_>>(), seed..seed + u64::from(seed.is_multiple_of(5)))
            .rows("found");

    let of = |stream: &str| events.iter().filter(|event| event.stream == stream).cloned().collect::<Vec<_>>();
    for (x, others) in of("a").into_iter().zip(std::iter::repeat(of("b"))) {
        for y in others.iter().filter(|y| x.area.is_some() && x.area == y.area && (x.end - y.end).abs() <= 3) {
            let turns = [x.turns[0].min(y.turns[0]), x.turns[0].max(y.turns[0]) + 1];
            let stream = "pair".into();
            let name = format!("{}{}", x.name, y.name);
            events.push(Event { stream, begin: x.end.min(y.end), end: x.end.max(y.end), turns, name, ..x.clone() });
        }
    }
    let mut matches = Vec::new();
    query.naive(&events, &mut Vec::new(), &mut matches);
    (rows, matches)
}

fn cases() -> u64 {
    std::env::var("DSM_RANDOM_RULES").map_or(250, |cases| cases.parse().unwrap())
}

#[test]
fn the_engine_agrees_with_a_naive_evaluator() {
    let mut matches = 0;
    for seed in 0..cases() {
        let mut random = Rng::with_seed(seed);
        let query = query(&mut random);
        let (rows, expected) = run_both(&query, random, seed);
        let found = |row: &Json| {
            (row["ts"].as_i64().unwrap(), row["begin"].as_i64().unwrap(), row["names"].as_str().unwrap().to_string())
        };
        let mut found: Vec<_> = rows.iter().map(found).collect();
        let mut expected: Vec<_> = expected.into_iter().map(|(end, begin, names, _)| (end, begin, names)).collect();
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "seed {seed}: {}", query.text());
        matches += found.len() as u64;
    }
    assert!(matches > 3 * cases(), "{matches}");
}

/// The row of a group, without its `ts`.
fn summary(group: &[&Match]) -> Json {
    let members = || group.iter().map(|(.., events)| events.last().unwrap());
    json!({
        "begin": group.iter().map(|(_, begin, ..)| begin).min(),
        "about": group[0].3[0].name,
        "matches": group.len(),
        "events": members().map(|event| &event.name).collect::<BTreeSet<_>>().len(),
        "total": members().map(|event| event.v).sum::<i64>() as f64,
        "least": group.iter().map(|(_, _, names, _)| names).min(),
        "kinds": members().map(|event| event.v).collect::<BTreeSet<_>>().len(),
    })
}

#[test]
fn groups_agree_with_a_naive_evaluator() {
    let mut shared = 0;
    for seed in 0..cases() / 2 {
        let mut random = Rng::with_seed(seed);
        let by_value = random.bool();
        let query = Query { grouping: Some(by_value), ..query(&mut random) };
        let (mut rows, matches) = run_both(&query, random, seed);
        let mut groups = BTreeMap::<_, Vec<&Match>>::new();
        for one @ (.., events) in &matches {
            groups
                .entry((&events[0].name, events.last().filter(|_| by_value).map(|last| last.v)))
                .or_default()
                .push(one);
        }
        assert_eq!(rows.len(), groups.len(), "seed {seed}: {}", query.text());
        let stamps: Vec<Json> = rows.iter_mut().map(|row| row["ts"].take()).collect();
        rows.iter_mut().for_each(|row| row.as_object_mut().unwrap().retain(|name, _| name != "ts"));
        for group in groups.values() {
            let expected = summary(group);
            let at = rows.iter().position(|row| *row == expected);
            let at = at.unwrap_or_else(|| panic!("seed {seed}: no {expected} in {rows:?} of {}", query.text()));
            assert!(group.iter().all(|(end, ..)| Some(*end) <= stamps[at].as_i64()), "seed {seed}");
            shared += u64::from(group.len() > 1);
        }
    }
    assert!(shared > cases() / 2, "{shared}");
}
