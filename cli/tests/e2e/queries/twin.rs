//! Random events and queries, and the rows that a naive reading of the manual gives for them.

use dsm_runtime::time::to_iso;
use fastrand::Rng;
use serde_json::{Map, Value as Json, json};
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct Event {
    pub ts: i64,
    /// 0 for `a`, and 1 for `b`.
    pub stream: usize,
    pub sensor: Option<usize>,
    pub flow: Option<f64>,
    pub n: usize,
}

/// In the order of their union, with equal stamps and nulls. They start before 1970, where rounding down is easy to get wrong.
pub fn events(random: &mut Rng, count: usize) -> Vec<Event> {
    let mut ts = -10_000;
    let event = |n| {
        ts += random.i64(0..4) * 500;
        let sensor = (random.u8(..12) > 0).then(|| random.usize(..6));
        let flow = (random.u8(..12) > 0).then(|| f64::from(random.i32(-4..40)) / 2.0);
        Event { ts, stream: usize::from(random.u8(..3) == 0), sensor, flow, n }
    };
    let mut events: Vec<Event> = (0..count).map(event).collect();
    events.sort_by_key(|event| (event.ts, event.stream));
    events
}

/// The input of one stream.
pub fn lines(events: &[Event], stream: usize) -> String {
    let line = |event: &Event| {
        let mut row = json!({ "ts": to_iso(event.ts), "sensor": event.sensor_name(), "n": event.n });
        row[["airflow", "airvolume"][stream]] = json!(event.flow);
        format!("{row}\n")
    };
    events.iter().filter(|event| event.stream == stream).map(line).collect()
}

impl Event {
    fn sensor_name(&self) -> Option<String> {
        self.sensor.map(|number| format!("s{number}"))
    }

    fn rooms(&self) -> &'static [&'static str] {
        match self.sensor {
            Some(0 | 1) => &["urn:c:r0"],
            Some(2) => &["urn:c:r1"],
            Some(3) => &["urn:c:r2"],
            Some(5) => &["urn:c:r0", "urn:c:r1"],
            _ => &[],
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Patterns {
    None,
    /// Each event is from some office.
    Offices,
    /// All are from one sensor in an office.
    OneSensor,
    /// All are from one room, which is selected.
    OneRoom,
}

/// A condition on the first event and the last, which may be the same.
type Condition = (&'static str, fn(&Event, &Event) -> bool);

const CONDITIONS: [Condition; 8] = [
    ("?A.flowrate > 5", |a, _| a.flow.is_some_and(|x| x > 5.0)),
    ("NOT (?Z.flowrate >= 15)", |_, z| z.flow.is_some_and(|x| x < 15.0)),
    ("(?A.flowrate IS NULL OR ?Z.n % 3 <> 0)", |a, z| a.flow.is_none() || z.n % 3 != 0),
    ("?Z.sensor IN ['s0', \"s2\", 's4', 's5']", |_, z| matches!(z.sensor, Some(0 | 2 | 4 | 5))),
    ("?A.sensor = ?Z.sensor", |a, z| a.sensor.is_some() && a.sensor == z.sensor),
    ("?Z.flowrate * 2 - ?A.flowrate > 3", |a, z| a.flow.zip(z.flow).is_some_and(|(a, z)| z * 2.0 - a > 3.0)),
    ("ABS(?A.n / 2 - 10) > 1.75", |a, _| (a.n as f64 / 2.0 - 10.0).abs() > 1.75),
    ("?Z.ts - ?A.ts != 1s", |a, z| z.ts - a.ts != 1000),
];

pub struct Query {
    /// The streams of each event variable.
    from: Vec<&'static [usize]>,
    conditions: Vec<Condition>,
    patterns: Patterns,
    is_aggregate: bool,
    is_grouped: bool,
    pub by_length: bool,
    sliding: bool,
    /// In milliseconds, or in events.
    size: i64,
    pub range: [Option<i64>; 2],
}

/// An event with its place in the range, and a value that its patterns give.
type Solution<'a> = (i64, &'a Event, &'static str);

impl Query {
    pub fn random(random: &mut Rng, events: &[Event]) -> Self {
        let (count, sliding) = ([1, 1, 1, 2, 2, 3][random.usize(..6)], random.bool());
        let is_aggregate = count == 1 && random.u8(..4) > 0;
        let by_length = random.u8(..6) == 0 && (sliding || !is_aggregate);
        let choices: [&[usize]; 3] = [&[0], &[1], &[0, 1]];
        let common = Some(choices[random.usize(..3 - usize::from(by_length))]).filter(|_| by_length || random.bool());
        let (early, late) = events.split_at(events.len() / 2);
        Self {
            from: (0..count).map(|_| common.unwrap_or_else(|| choices[random.usize(..3)])).collect(),
            conditions: CONDITIONS.into_iter().filter(|_| random.u8(..7) == 0).collect(),
            patterns: [Patterns::None, Patterns::Offices, Patterns::OneSensor, Patterns::OneRoom][random.usize(..4)],
            is_aggregate,
            is_grouped: is_aggregate && random.bool(),
            by_length,
            sliding,
            size: if by_length { random.i64(2..8) } else { random.i64(2..16) * 500 },
            range: [early, late].map(|half| random.bool().then(|| half[random.usize(..half.len())].ts)),
        }
    }

    /// Whether it reads `b`, and so waits for its clock.
    pub fn reads_b(&self) -> bool {
        self.from.iter().any(|streams| streams.contains(&1))
    }

    pub fn text(&self) -> String {
        let each = |part: &dyn Fn(usize) -> String, gap| (0..self.from.len()).map(part).collect::<Vec<_>>().join(gap);
        let mut text = String::from("SELECT ");
        text += &match self.is_aggregate {
            true => {
                ["AVG", "SUM", "MIN", "MAX", "COUNT", "STDDEV"].map(|f| format!("{f}(?e0.flowrate), ")).concat()
                    + "COUNT(*)"
            }
            false => each(&|at| format!("?e{at}.n, ?e{at}.flowrate"), ", "),
        };
        text += if self.selects_room() { ", ?room FROM " } else { " FROM " };
        let streams = |at: usize| self.from[at].iter().map(|&stream| ["a", "b"][stream]).collect::<Vec<_>>().join(", ");
        text += &each(&|at| format!("?e{at} {}", streams(at)), ", ");
        for (at, (condition, _)) in self.conditions.iter().enumerate() {
            text += if at == 0 { " WHERE " } else { " AND " };
            text += &condition.replace("?A", "?e0").replace("?Z", &format!("?e{}", self.from.len() - 1));
        }
        let pattern = |at| match self.patterns {
            Patterns::None => String::new(),
            Patterns::Offices => format!(" {{?e{at} c:room ?r{at} . ?r{at} a c:Office}}"),
            Patterns::OneSensor => format!(" {{?e{at} c:source ?s}} ."),
            Patterns::OneRoom => format!(" {{?e{at} c:source ?s{at}}} . {{?s{at} c:in ?room}}"),
        };
        text += &each(&pattern, "");
        text += if self.patterns == Patterns::OneSensor { " {?s c:in ?r} . {?r rdf:type c:Office}" } else { "" };
        if self.is_grouped {
            text += if self.patterns == Patterns::OneRoom { " GROUP BY ?room" } else { " GROUP BY ?e0.sensor" };
        }
        let (kind, unit) = if self.by_length { ("length", "") } else { ("time", "ms") };
        text += &format!(" WINDOW({kind}, {}{unit}, {})", self.size, if self.sliding { "sliding" } else { "batch" });
        if self.range != [None; 2] {
            let [from, to] = self.range.map(|end| end.map(to_iso).unwrap_or_default());
            text += &format!(" RANGE[{from}, {to}]");
        }
        text
    }

    fn selects_room(&self) -> bool {
        self.patterns == Patterns::OneRoom && (!self.is_aggregate || self.sliding || self.is_grouped)
    }

    fn solutions<'a>(&self, events: &'a [Event], variable: usize) -> Vec<Solution<'a>> {
        let [from, to] = [self.range[0].unwrap_or(i64::MIN), self.range[1].unwrap_or(i64::MAX)];
        let own =
            events.iter().filter(|event| self.from[variable].contains(&event.stream) && (from..to).contains(&event.ts));
        let values = |event: &Event| match self.patterns {
            Patterns::None => vec![""],
            Patterns::OneRoom if self.selects_room() => event.rooms().into(),
            Patterns::OneRoom if !event.rooms().is_empty() => vec![""],
            _ if event.rooms().iter().all(|room| *room == "urn:c:r2") => vec![],
            Patterns::OneSensor => vec![["0", "1", "2", "3", "4", "5"][event.sensor.unwrap()]],
            _ => vec![""],
        };
        (0..).zip(own).flat_map(|(at, event)| values(event).into_iter().map(move |value| (at, event, value))).collect()
    }

    fn holds(&self, first: &Event, last: &Event) -> bool {
        self.conditions.iter().all(|(_, holds)| holds(first, last))
    }

    fn in_one_window(&self, first: &Solution<'_>, last: &Solution<'_>) -> bool {
        let [a, z] = [first, last].map(|(at, event, _)| if self.by_length { *at } else { event.ts });
        if self.sliding { z - a < self.size } else { a.div_euclid(self.size) == z.div_euclid(self.size) }
    }

    /// In no particular order.
    pub fn rows(&self, events: &[Event]) -> Vec<Json> {
        if self.is_aggregate { self.aggregates(events) } else { self.matches(events) }
    }

    fn matches(&self, events: &[Event]) -> Vec<Json> {
        let mut runs: Vec<Vec<Solution<'_>>> = self.solutions(events, 0).into_iter().map(|first| vec![first]).collect();
        for variable in 1..self.from.len() {
            let all = self.solutions(events, variable);
            let longer = |run: &Vec<_>| {
                let (first, last): (Solution<'_>, Solution<'_>) = (run[0], run[variable - 1]);
                let later = all[all.partition_point(|next| next.1.ts <= last.1.ts)..].iter();
                let fitting =
                    later.take_while(|next| self.in_one_window(&first, next)).filter(|next| next.2 == first.2);
                fitting.map(|next| [&run[..], &[*next]].concat()).collect::<Vec<_>>()
            };
            runs = runs.iter().flat_map(longer).collect();
        }
        let row = |run: &Vec<Solution<'_>>| {
            let mut row =
                json!({ "ts": to_iso(run[run.len() - 1].1.ts), "room": self.selects_room().then_some(run[0].2) });
            for (at, (_, event, _)) in run.iter().enumerate() {
                let prefix = if run.len() > 1 { format!("e{at}_") } else { String::new() };
                row[format!("{prefix}n")] = json!(event.n);
                row[format!("{prefix}flowrate")] = json!(event.flow);
            }
            row
        };
        runs.iter().filter(|run| self.holds(run[0].1, run[run.len() - 1].1)).map(row).collect()
    }

    fn aggregates(&self, events: &[Event]) -> Vec<Json> {
        let mut groups = BTreeMap::<_, Vec<Solution<'_>>>::new();
        for (_, event, value) in self.solutions(events, 0).into_iter().filter(|(_, event, _)| self.holds(event, event))
        {
            let key = if self.patterns == Patterns::OneRoom { Some(value.into()) } else { event.sensor_name() };
            let group = groups.entry(key.filter(|_| self.is_grouped)).or_default();
            group.push((group.len() as i64, event, value));
        }
        let mut rows = Vec::new();
        for (key, group) in &groups {
            for (at, last) in group.iter().enumerate() {
                if !self.sliding && group.get(at + 1).is_some_and(|next| self.in_one_window(last, next)) {
                    continue;
                }
                let window: Vec<_> =
                    group[..=at].iter().rev().take_while(|first| self.in_one_window(first, last)).collect();
                let mut row = summary(&window.iter().filter_map(|(_, event, _)| event.flow).collect::<Vec<_>>());
                row["count"] = json!(window.len());
                row["room"] = json!(self.selects_room().then_some(last.2));
                row["sensor"] = json!(key.as_ref().filter(|_| self.patterns != Patterns::OneRoom));
                row["ts"] = json!(to_iso(last.1.ts));
                if !self.sliding {
                    let start = last.1.ts - last.1.ts.rem_euclid(self.size);
                    for (name, ms) in [("ts", start + self.size - 1), ("start", start), ("end", start + self.size)] {
                        row[name] = json!(to_iso(ms));
                    }
                }
                rows.push(row);
            }
        }
        rows
    }
}

fn summary(values: &[f64]) -> Json {
    let (count, sum) = (values.len() as f64, values.iter().copied().reduce(|a, b| a + b));
    let mean = sum.map(|sum| sum / count);
    let squares = mean.filter(|_| count > 1.0).map(|mean| values.iter().map(|x| (x - mean).powi(2)).sum::<f64>());
    json!({
        "avg_flowrate": mean,
        "sum_flowrate": sum,
        "min_flowrate": values.iter().copied().reduce(f64::min),
        "max_flowrate": values.iter().copied().reduce(f64::max),
        "count_flowrate": values.len(),
        "stddev_flowrate": squares.map(|squares| (squares / (count - 1.0)).sqrt()),
    })
}

/// Rows as text that can be compared: without nulls, with sorted fields and with rounded floats.
pub fn plain(rows: &[Json]) -> Vec<String> {
    let line = |row: &Map<String, Json>| {
        // The small shift keeps an exact half from being rounded either way.
        let shown = |value: &Json| {
            value.as_f64().filter(|_| value.is_f64()).map_or(value.to_string(), |x| format!("{:.4}", x + 1.3e-6))
        };
        let fields = row.iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name, shown(value)));
        format!("{:?}", fields.collect::<BTreeMap<_, _>>())
    };
    rows.iter().map(|row| line(row.as_object().unwrap())).collect()
}

/// Demands the twin's rows, each once, in order of time.
#[track_caller]
pub fn check(query: &Query, events: &[Event], rows: &[Json], what: &str) {
    assert!(rows.is_sorted_by_key(|row| row["ts"].as_str()), "{what} is out of order: {}", query.text());
    let [mut got, mut wanted] = [plain(rows), plain(&query.rows(events))];
    got.sort();
    wanted.sort();
    same(&got, &wanted, &format!("{what}: {}", query.text()));
}

#[track_caller]
pub fn same(got: &[String], wanted: &[String], what: &str) {
    if let Some(at) = (0..got.len().max(wanted.len())).find(|&at| got.get(at) != wanted.get(at)) {
        let [got, wanted] =
            [got, wanted].map(|rows| format!("of {}, {}", rows.len(), rows.get(at).map_or("none", |row| row)));
        panic!("{what}\nrow {at} {got}\nshould be {wanted}");
    }
}
