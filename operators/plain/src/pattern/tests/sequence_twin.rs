//! `seq`, beside a twin that follows each start on its own to its end, and then picks among the matches.

use super::{Event, agrees, events, operator};
use serde_json::{Value as Json, json};

type Holds = fn(&Event, &Run) -> Option<bool>;
type Condition = (&'static str, Holds);

/// These read no earlier tuple.
const PLAIN: [Condition; 4] = [
    ("true", |_, _| Some(true)),
    ("x >= 2", |event, _| Some(event.x? >= 2)),
    ("x < 2", |event, _| Some(event.x? < 2)),
    ("x == 4", |event, _| Some(event.x? == 4)),
];
const OFTEN: [Condition; 8] = [
    PLAIN[1],
    PLAIN[2],
    PLAIN[3],
    ("x > s0.x", |event, run| Some(event.x? > run.first()?.x?)),
    ("x >= prev.x", |event, run| Some(event.x? >= run.latest?.x?)),
    ("ts > s0.ts", |event, run| Some(event.ts > run.first()?.ts)),
    ("x == s0[1].x", |event, run| Some(event.x? == run.taken[0].first()?.x?)),
    ("x < sum(s0.x)", |event, run| Some(event.x? < run.taken[0].iter().filter_map(|it| it.x).reduce(|a, b| a + b)?)),
];
/// These let runs pile up, so that they are indexed.
const SELDOM: [Condition; 6] = [
    ("n % 97 == 0", |event, _| Some(event.n.is_multiple_of(97))),
    ("n - s0.n > 130 + x", |event, run| Some(event.n - run.first()?.n > 130 + event.x? as usize)),
    ("abs(prev.n - n) * 2 >= 260", |event, run| Some(event.n - run.latest?.n >= 130)),
    ("not (ts - s0.ts < 190ms or s0.x == 1)", |event, run| {
        Some(event.ts - run.first()?.ts >= 190 && run.first()?.x? != 1)
    }),
    ("(ts - prev.ts) / 3 == 50ms", |event, run| Some((149..=151).contains(&(event.ts - run.latest?.ts)))),
    ("n == s0.n + 40 * s0.wait / 1ms", |event, run| Some(event.n == run.first()?.n + 40 * run.first()?.wait as usize)),
];
const REPEATS: [(&str, usize, usize); 7] = [
    ("+", 1, usize::MAX),
    ("{2}", 2, 2),
    ("{1,3}", 1, 3),
    ("{2,}", 2, usize::MAX),
    ("?", 0, 1),
    ("*", 0, usize::MAX),
    ("{0,2}", 0, 2),
];
const MODES: [&str; 3] = ["next", "strict", "all"];

struct Take {
    /// Each step's position in [`Run::taken`], and its condition.
    members: Vec<(usize, Holds)>,
    least: usize,
    most: usize,
    mode: &'static str,
    until: Option<Holds>,
}

enum Item {
    Take(Take),
    Not(Holds),
    Wait(Holds, i64),
}

#[derive(Clone, Default)]
struct Run {
    start: i64,
    /// The events that each step has taken.
    taken: Vec<Vec<Event>>,
    latest: Option<Event>,
    /// The item that it has reached.
    at: usize,
    /// What its next wait counts from.
    since: i64,
    is_closed: bool,
    is_passed: bool,
}

impl Run {
    fn first(&self) -> Option<&Event> {
        self.taken[0].last()
    }

    fn moved_to(&self, at: usize) -> Self {
        Self { at, is_closed: false, is_passed: false, ..self.clone() }
    }

    fn count(&self, take: &Take) -> usize {
        take.members.iter().map(|(step, _)| self.taken[*step].len()).sum()
    }
}

/// A match, and the position of the first event that is handled after it.
struct Match {
    after: usize,
    ts: i64,
    run: Run,
}

#[derive(Default)]
struct Sequence {
    lookback: Option<(Holds, i64)>,
    items: Vec<Item>,
    steps: usize,
    overlap: bool,
    within: i64,
}

impl Sequence {
    fn take(&self, at: usize) -> Option<&Take> {
        if let Item::Take(take) = &self.items[at] { Some(take) } else { None }
    }

    fn is_required(&self, at: usize) -> bool {
        matches!(self.items[at], Item::Wait(..) | Item::Take(Take { least: 1.., .. }))
    }

    /// The items from this one to the first that cannot be left out.
    fn reach(&self, from: usize) -> Vec<usize> {
        (from..self.items.len()).take_while(|&at| (from..at).all(|before| !self.is_required(before))).collect()
    }

    fn is_ready(&self, run: &Run) -> bool {
        self.take(run.at).is_none_or(|take| run.count(take) >= take.least)
    }

    fn ahead(&self, run: &Run) -> Vec<usize> {
        if self.is_ready(run) { self.reach(run.at + 1) } else { Vec::new() }
    }

    /// The items that can take the run's next event, in the order in which they are tried.
    fn ways(&self, run: &Run) -> Vec<(usize, &Take)> {
        let is_open = self.take(run.at).is_some_and(|take| run.count(take) < take.most && !run.is_closed);
        let all = self.ahead(run).into_iter().rev().chain(is_open.then_some(run.at));
        all.filter_map(|at| Some((at, self.take(at)?))).collect()
    }

    fn is_full(&self, run: &Run) -> bool {
        self.is_ready(run) && !self.ahead(run).into_iter().any(|at| self.is_required(at))
    }

    fn has_not_ahead(&self, run: &Run) -> bool {
        self.ahead(run).into_iter().any(|at| matches!(self.items[at], Item::Not(_)))
    }

    fn is_complete(&self, run: &Run) -> bool {
        self.is_full(run) && !self.has_not_ahead(run) && self.ways(run).iter().all(|(_, take)| take.until.is_none())
    }

    fn wait(&self, run: &Run) -> Option<(usize, Holds, i64)> {
        let at = *self.ahead(run).last()?;
        if let Item::Wait(holds, length) = self.items[at] { Some((at, holds, length)) } else { None }
    }

    /// The runs that come of taking an event in one of these ways, and whether the run itself is among them.
    fn longer(run: &Run, ways: Vec<(usize, &Take)>, event: &Event) -> (Vec<Run>, bool) {
        let holds = |holds: Holds| holds(event, run) == Some(true);
        let mut longer = Vec::new();
        for (at, take) in ways {
            if take.mode == "strict" && run.is_passed || take.until.is_some_and(holds) {
                continue;
            }
            for &(step, condition) in &take.members {
                if holds(condition) && (take.members.len() == 1 || run.taken[step].is_empty()) {
                    let mut next = Run { latest: Some(*event), since: event.ts, ..run.moved_to(at) };
                    next.taken[step].push(*event);
                    longer.push(next);
                    if take.mode != "all" {
                        return (longer, true);
                    }
                }
            }
        }
        (longer, false)
    }

    /// All matches that grow from a run, with the events from position `next` on.
    fn follow(&self, mut run: Run, events: &[Event], next: usize, end: i64) -> Vec<Match> {
        let mut matches = Vec::new();
        let deadline = run.start + self.within;
        for at in next..=events.len() {
            let mut ts = events[at - 1].ts;
            let now = events.get(at).map_or(end, |event| event.ts).min(deadline);
            while let Some((item, _, length)) = self.wait(&run).filter(|(_, _, length)| run.since + length <= now) {
                ts = run.since + length;
                run = Run { since: ts, ..run.moved_to(item) };
            }
            if self.is_complete(&run) {
                matches.push(Match { after: at, ts, run });
                break;
            }
            let awaits_deadline = self.is_full(&run) && self.has_not_ahead(&run);
            let Some(event) = events.get(at).filter(|_| now < deadline) else {
                matches.extend((awaits_deadline && now == deadline).then_some(Match { after: at, ts: deadline, run }));
                break;
            };

            let before = run.clone();
            let holds = |holds: Holds| holds(event, &before) == Some(true);
            if self.ahead(&run).into_iter().any(|at| matches!(self.items[at], Item::Not(not) if holds(not))) {
                break;
            }
            let closes = self.ways(&run).iter().any(|(at, take)| *at == run.at && take.until.is_some_and(holds));
            if closes {
                run = Run { is_closed: true, ..run.moved_to(run.at) };
                if !self.is_ready(&run) {
                    break;
                } else if self.is_complete(&run) {
                    continue;
                }
            }
            let ways = self.ways(&run);
            let (longer, is_taken) = Self::longer(&run, ways.clone(), event);
            matches.extend(longer.into_iter().flat_map(|longer| self.follow(longer, events, at + 1, end)));
            if is_taken || self.wait(&run).is_some_and(|(_, forbidden, _)| holds(forbidden)) {
                break;
            }
            let is_last = (run.at + 1..self.items.len()).all(|at| self.take(at).is_none());
            if let Some((item, take)) = ways.iter().find(|(_, take)| take.until.is_some_and(holds)) {
                run = Run { is_closed: true, ..run.moved_to(*item) };
                if take.least > 0 {
                    break;
                }
            } else if !(closes || awaits_deadline && is_last) {
                run.is_passed = true;
                let is_stuck = ways.iter().all(|(_, take)| take.mode == "strict");
                if is_stuck && !self.is_full(&run) && self.wait(&run).is_none() {
                    break;
                }
            }
        }
        matches
    }

    fn twin(&self, events: &[Event], begin: i64, end: i64) -> Vec<Json> {
        let mut matches: Vec<(usize, Match)> = Vec::new();
        for (at, event) in events.iter().enumerate() {
            let empty = Run { start: event.ts, taken: vec![Vec::new(); self.steps], ..Run::default() };
            let is_blocked = self.lookback.is_some_and(|(holds, length)| {
                let mut recent = events[..at].iter().filter(|earlier| earlier.ts + length > event.ts);
                begin + length > event.ts || recent.any(|earlier| holds(earlier, &empty) == Some(true))
            });
            let entries = self.reach(0).into_iter().rev().filter_map(|at| Some((at, self.take(at)?)));
            for run in Self::longer(&empty, entries.filter(|_| !is_blocked).collect(), event).0 {
                matches.extend(self.follow(run, events, at + 1, end).into_iter().map(|found| (at, found)));
            }
        }
        matches.sort_by_key(|(start, found)| (found.after, found.ts, *start));
        let mut rows = Vec::new();
        let mut free = 0;
        for (start, Match { after, ts, run }) in matches {
            if self.overlap || start >= free {
                let mut row = json!({ "ts": ts, "start": run.start, "k": events[0].k });
                for (step, events) in run.taken.iter().enumerate() {
                    let all: Vec<usize> = events.iter().map(|event| event.n).collect();
                    row[format!("last{step}")] = json!(all.last());
                    row[format!("count{step}")] = json!(all.len());
                    row[format!("sum{step}")] = json!(all.iter().copied().reduce(|a, b| a + b));
                    row[format!("second{step}")] = json!(all.get(1));
                    row[format!("before{step}")] = json!(all.iter().nth_back(1));
                    row[format!("all{step}")] = json!(all);
                }
                rows.push(row);
                free = after;
            }
        }
        rows
    }
}

/// Makes a random sequence, and its text.
struct Author<'a> {
    random: &'a mut fastrand::Rng,
    /// Whether its runs are to be many and long.
    is_slow: bool,
    mode: &'static str,
    sequence: Sequence,
    text: String,
}

impl Author<'_> {
    fn one_in(&mut self, count: usize) -> bool {
        self.random.usize(..count) == 0
    }

    fn condition(&mut self) -> Condition {
        let choices: &[Condition] = match self.sequence.items.len() {
            0 => &PLAIN[..if self.is_slow { 2 } else { 4 }],
            _ if self.is_slow && !self.one_in(6) => &SELDOM,
            _ => &OFTEN,
        };
        choices[self.random.usize(..choices.len())]
    }

    fn member(&mut self, repeat: &str) -> (usize, Holds) {
        let (text, holds) = self.condition();
        self.text += &format!("s{}{repeat}: {text}", self.sequence.steps);
        self.sequence.steps += 1;
        (self.sequence.steps - 1, holds)
    }

    fn take(&mut self) {
        // Combinations of many tuples would be too many.
        let can_fork = !self.is_slow || self.sequence.items.len() == 1;
        let mut take = Take { members: Vec::new(), least: 1, most: 1, mode: self.mode, until: None };
        if self.one_in(5) {
            take.mode = MODES[self.random.usize(..if can_fork { 3 } else { 2 })];
            self.text += &format!("{} ", take.mode);
        }
        let is_single = self.is_slow && take.mode == "all";
        if self.one_in(5) && !is_single {
            let count = self.random.usize(2..=3);
            let is_each = self.random.bool();
            self.text += if is_each { "each { " } else { "any { " };
            for _ in 0..count {
                take.members.push(self.member(""));
                self.text += "; ";
            }
            self.text += "} ";
            (take.least, take.most) = if is_each { (count, count) } else { (1, 1) };
        } else {
            let repeat = REPEATS.get(self.random.usize(..14)).filter(|_| !is_single);
            let (repeat, least, most) = repeat.copied().unwrap_or(("", 1, 1));
            (take.least, take.most) = (least, most);
            take.members.push(self.member(repeat));
            if !repeat.is_empty() && self.one_in(3) {
                let (text, holds) = if self.sequence.items.is_empty() { PLAIN[3] } else { self.condition() };
                self.text += &format!(" until {text}");
                take.until = Some(holds);
            }
            self.text += "; ";
        }
        self.sequence.overlap |= take.mode == "all";
        self.sequence.items.push(Item::Take(take));
    }

    fn not(&mut self) {
        let (text, holds) = self.condition();
        let name = format!("no{}", self.sequence.items.len());
        if self.random.bool() && (0..self.sequence.items.len()).any(|at| self.sequence.is_required(at)) {
            let length = self.random.i64(1..=1 + self.sequence.within / if self.is_slow { 2 } else { 4 });
            self.text += &format!("not {name} for {length}ms: {text}; ");
            self.sequence.items.push(Item::Wait(holds, length));
        } else {
            self.text += &format!("not {name}: {text}; ");
            self.sequence.items.push(Item::Not(holds));
        }
    }

    fn write(&mut self) {
        if !self.is_slow && self.one_in(6) {
            let (text, holds) = PLAIN[self.random.usize(..4)];
            let length = self.random.i64(1..8);
            self.text += &format!("not earlier for {length}ms: {text}; ");
            self.sequence.lookback = Some((holds, length));
        }
        for _ in 0..self.random.usize(1..=3) + usize::from(self.one_in(6)) {
            self.take();
            while self.one_in(3) {
                self.not();
            }
        }
        if !self.is_slow && self.text.contains("all ") {
            self.sequence.within = self.sequence.within.min(9);
        }
    }
}

/// Gives whether anything matched.
fn agrees_with_the_twin(seed: u64, is_slow: bool) -> bool {
    let random = &mut fastrand::Rng::with_seed(seed);
    let events = events(random, if is_slow { 450 } else { 90 });
    let mode = if is_slow { "next" } else { MODES[random.usize(..5) % 3] };
    let within = random.i64(if is_slow { 250..400 } else { 1..if mode == "all" { 10 } else { 40 } });
    let overlap = random.bool();
    let sequence = Sequence { overlap: overlap || mode == "all", within, ..Sequence::default() };
    let mut author = Author { random, is_slow, mode, sequence, text: String::new() };
    author.write();
    let Author { sequence, text, .. } = author;

    let fields = (0..sequence.steps).map(|n| {
        format!(
            "last{n} = s{n}.n; count{n} = count(s{n}); sum{n} = sum(s{n}.n); second{n} = s{n}[2].n; \
             before{n} = s{n}[-2].n; all{n} = collect(s{n}.n)"
        )
    });
    let fields = fields.collect::<Vec<_>>().join("; ");
    let within = format!("{}ms", sequence.within);
    let parameters = [("steps", text.as_str()), ("fields", &fields), ("within", &within), ("mode", mode), ("by", "k")];
    let has_matched = std::cell::Cell::new(false);
    agrees(seed, operator("seq", &parameters).param("overlap", overlap), &events, |_, own, end| {
        let rows = sequence.twin(own, events[0].ts, end);
        has_matched.set(has_matched.get() || !rows.is_empty());
        rows
    });
    has_matched.get()
}

/// So many, or a multiple for a longer search.
fn seeds(count: u64) -> u64 {
    count * std::env::var("DSM_MORE_SEQUENCES").map_or(1, |factor| factor.parse().unwrap())
}

#[test]
fn random_sequences_agree_with_the_twin() {
    let matched = (0..seeds(160)).filter(|&seed| agrees_with_the_twin(seed, false)).count();
    assert!(matched > 80, "only {matched} sequences matched anything");
}

#[test]
fn random_sequences_with_many_runs_agree_with_the_twin() {
    let matched = (0..seeds(16)).filter(|&seed| agrees_with_the_twin(seed, true)).count();
    assert!(matched > 5, "only {matched} sequences matched anything");
}
