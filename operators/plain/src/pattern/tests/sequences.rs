//! `seq`, beside a twin that follows each start on its own to its end, and then picks among the matches.

use super::{Event, FIELDS, agrees, events, harness, operator, refusal};
use serde_json::{Value as Json, json};

/// The events that each step has taken.
type Taken = Vec<Vec<Event>>;
type Holds = fn(&Event, &Taken) -> Option<bool>;

/// The first step can have the first four.
const CONDITIONS: [(&str, Holds); 8] = [
    ("", |_, _| Some(true)),
    (": x >= 2", |event, _| Some(event.x? >= 2)),
    (": x < 2", |event, _| Some(event.x? < 2)),
    (": x == 4", |event, _| Some(event.x? == 4)),
    (": x > s0.x", |event, taken| Some(event.x? > taken[0].last()?.x?)),
    (": x >= prev.x", |event, taken| Some(event.x? >= taken.last()?.last()?.x?)),
    (": ts > s0.ts", |event, taken| Some(event.ts > taken[0].last()?.ts)),
    (": x < sum(s0.x)", |event, taken| {
        Some(event.x? < taken[0].iter().filter_map(|event| event.x).reduce(|a, b| a + b)?)
    }),
];
const REPEATS: [(&str, usize, usize); 4] =
    [("+", 1, usize::MAX), ("{2}", 2, 2), ("{1,3}", 1, 3), ("{2,}", 2, usize::MAX)];

struct Step {
    holds: Holds,
    least: usize,
    most: usize,
    /// The `not` steps after it.
    forbidden: Vec<Holds>,
}

struct Sequence {
    steps: Vec<Step>,
    mode: &'static str,
    overlap: bool,
    within: i64,
}

/// A match, and the position of the first event that is handled after it.
struct Match {
    after: usize,
    ts: i64,
    taken: Taken,
}

impl Sequence {
    /// All matches that grow from `taken`, with the events from position `next` on.
    fn follow(&self, taken: Taken, events: &[Event], next: usize, end: i64) -> Vec<Match> {
        let (step, following) = (&self.steps[taken.len() - 1], self.steps.get(taken.len()));
        let (count, deadline) = (taken[taken.len() - 1].len(), taken[0][0].ts + self.within);
        let (ready, mut matches) = (count >= step.least, Vec::new());
        let full = ready && following.is_none();
        if full && step.forbidden.is_empty() {
            return vec![Match { after: next, ts: events[next - 1].ts, taken }];
        }
        let after = events.iter().take_while(|event| event.ts < deadline).count();
        for (at, event) in events.iter().enumerate().take(after).skip(next) {
            let holds = |holds: &Holds| holds(event, &taken) == Some(true);
            if ready && step.forbidden.iter().any(holds) {
                return matches;
            }
            let advances = ready && following.is_some_and(|step| holds(&step.holds));
            let repeats = count < step.most && holds(&step.holds);
            for (_, advance) in [(advances, true), (repeats, false)].into_iter().filter(|(can, _)| *can) {
                let mut longer = taken.clone();
                longer.extend(advance.then(Vec::new));
                longer.last_mut().unwrap().push(*event);
                matches.extend(self.follow(longer, events, at + 1, end));
                if self.mode != "all" {
                    return matches;
                }
            }
            if self.mode == "strict" && !full {
                return matches;
            }
        }
        matches.extend((full && deadline <= end).then_some(Match { after, ts: deadline, taken }));
        matches
    }

    fn twin(&self, events: &[Event], end: i64) -> Vec<Json> {
        let starts = (0..events.len()).filter(|&at| (self.steps[0].holds)(&events[at], &Vec::new()) == Some(true));
        let from = |at: usize| {
            self.follow(vec![vec![events[at]]], events, at + 1, end).into_iter().map(move |found| (at, found))
        };
        let mut matches: Vec<(usize, Match)> = starts.flat_map(from).collect();
        matches.sort_by_key(|(start, found)| (found.after, found.ts, *start));
        let (mut rows, mut free) = (Vec::new(), 0);
        for (start, Match { after, ts, taken }) in matches {
            if self.overlap || self.mode == "all" || start >= free {
                let mut row = json!({ "ts": ts, "start": taken[0][0].ts, "k": taken[0][0].k });
                for (step, events) in taken.iter().enumerate() {
                    row[format!("last{step}")] = json!(events[events.len() - 1].n);
                    row[format!("count{step}")] = json!(events.len());
                    row[format!("sum{step}")] = json!(events.iter().map(|event| event.n).sum::<usize>());
                }
                rows.push(row);
                free = after;
            }
        }
        rows
    }
}

#[test]
fn random_sequences_agree_with_the_twin() {
    let mut matched = 0;
    for seed in 0..500 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (mut steps, mut body, mut fields) = (Vec::new(), String::new(), Vec::new());
        for number in 0..random.usize(1..=4) {
            let (condition, holds) = CONDITIONS[random.usize(..if number == 0 { 4 } else { 8 })];
            let (repeat, least, most) = REPEATS.get(random.usize(..10)).copied().unwrap_or(("", 1, 1));
            body += &format!("s{number}{repeat}{condition}; ");
            let mut forbidden = Vec::new();
            while random.u8(..4) == 0 {
                let (condition, holds) = CONDITIONS[random.usize(2..8)];
                body += &format!("not no{number}_{}{condition}; ", forbidden.len());
                forbidden.push(holds);
            }
            steps.push(Step { holds, least, most, forbidden });
            fields.push(format!(
                "last{number} = s{number}.n; count{number} = count(s{number}); sum{number} = sum(s{number}.n)"
            ));
        }
        let mode = ["next", "strict", "all"][random.usize(..3)];
        let within = random.i64(1..if mode == "all" { 10 } else { 40 });
        let sequence = Sequence { steps, mode, overlap: random.bool(), within };
        let (within, fields) = (format!("{within}ms"), fields.join("; "));
        let parameters =
            [("steps", body.as_str()), ("fields", &fields), ("within", &within), ("mode", mode), ("by", "k")];
        let events = events(random, 90);
        matched += usize::from(sequence.mode != "all" && !sequence.twin(&events, 0).is_empty());
        agrees(seed, operator("seq", &parameters).param("overlap", sequence.overlap), &events, |_, events, end| {
            sequence.twin(events, end)
        });
    }
    assert!(matched > 120, "only {matched} sequences matched anything");
}

#[test]
fn steps_read_their_own_streams() {
    let steps = "opened in doors: open; not closed in doors: not open; warm in s: x > 3;";
    let spec =
        operator("seq", &[("steps", steps), ("fields", "x = warm.x"), ("within", "10ms"), ("by", "k")]).input("doors");
    let door = |ts: i64, k: i64, open: bool| json!({ "ts": ts, "k": k, "open": open });
    let readings = [0, 1].map(|k| Event { ts: 5, k: Some(k), n: 0, x: Some(4 + k), wait: 0 });
    let doors = [door(1, 0, true), door(2, 1, true), door(3, 0, false)];
    let harness = harness(spec, &readings).feed("doors", &["time ts", "bool open", "int k"], &doors);
    assert_eq!(harness.check(0..4).rows("op"), [json!({ "ts": 5, "start": 2, "k": 1, "x": 5 })]);
}

#[test]
fn at_the_limit_of_runs_the_oldest_is_dropped_with_a_warning() {
    let events: Vec<Event> = (0..6).map(|n| Event { ts: n, k: None, n: 0, x: Some(n), wait: 0 }).collect();
    let spec = operator("seq", &[("steps", "a: x < 5; b: x == 5;"), ("within", "1s"), ("max_runs", "2")]);
    let outcome = harness(spec, &events).run();
    assert_eq!((outcome.rows("op"), outcome.count("op", "runs evicted")), (vec![json!({ "ts": 5, "start": 3 })], 3));
    assert!(outcome.log.concat().contains("max_runs"), "{:?}", outcome.log);
}

#[test]
fn runs_share_their_tuples_and_an_idle_key_is_forgotten() {
    let mut live = super::clock::live(
        "2027-02-01T08:00:00Z",
        &FIELDS[1..],
        operator("seq", &[("steps", "a: x == 0; b: x == 1; c: x > b.x;"), ("within", "1min")]),
    );
    live.push("s", &vec![json!({ "x": 0 }); 100]);
    let size = |view: Json| view["bytes"].as_u64().unwrap();
    let before = size(live.manager.inspect("op").unwrap());
    live.push("s", &[json!({ "x": 1 })]);
    let view = live.manager.inspect("op").unwrap();
    let run = &view["state"][0]["oldest"][0];
    assert_eq!(
        (&run["waits for"], &run["deadline"], &run["taken"]["b"]["x"]),
        (&json!("c"), &json!("2027-02-01T08:01:00.000Z"), &json!(1))
    );
    assert!(size(view) < before + 100 * 4);
    live.advance(60_000);
    assert_eq!(live.manager.inspect("op").unwrap()["keys"], 0);
}

#[test]
fn bad_sequences_are_refused() {
    assert!(refusal(operator("seq", &[("steps", "a; b;")])).contains("within"));
    for (steps, fields, cause) in [
        ("a: x > b.x; b;", "y = 1", "`b` is a later step"),
        ("a: count(b) > 1; b;", "y = 1", "`b` is a later step"),
        ("not a; b;", "y = 1", "cannot start with `not`"),
        ("a; not b; c;", "y = b.x", "`not` step"),
        ("a; not b+; c;", "y = 1", "cannot repeat"),
        ("a; a;", "y = 1", "two steps"),
        ("a{0};", "y = 1", "at least one tuple"),
        ("a{3,2};", "y = 1", "above the most"),
        ("a{99999999999};", "y = 1", "too large"),
        ("a in elsewhere;", "y = 1", "not among the inputs"),
        ("a b;", "y = 1", "expected"),
        ("", "y = 1", "at least one step"),
        ("a: x;", "y = 1", "expected a condition"),
        ("a;", "y = x", "for each step"),
        ("a;", "y = twavg(a.x)", "needs a window"),
    ] {
        let message = refusal(operator("seq", &[("steps", steps), ("fields", fields), ("within", "1s")]));
        assert!(message.contains(cause), "{steps}: {message}");
    }
}
