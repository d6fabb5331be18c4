//! A machine's states and transitions, checked and compiled.

use super::parse::{self, Mention, Written};
use dsm_runtime::expr::{Env, Expr, Slot};
use dsm_runtime::tuple::{Key, Row, key_cells};
use dsm_runtime::{Args, Clauses, Place, Problem, Snippet, Type, Value, nearest, time};
use serde::{Deserialize, Serialize};

const MAX_STATES: usize = 100;

/// The parameter that holds the body.
pub(super) const BODY: &str = "transitions";

pub(super) struct Transition {
    /// Empty for `*`.
    pub from: Vec<usize>,
    pub to: usize,
    /// What follows its colon, as it is written.
    pub text: String,
    is_wait: bool,
    pub expr: Expr,
    pub clauses: Clauses,
}

impl Transition {
    fn leaves(&self, state: usize) -> bool {
        if self.from.is_empty() { state != self.to } else { self.from.contains(&state) }
    }
}

/// The transitions that leave one state, in the order written.
struct Exits {
    conditions: Vec<usize>,
    waits: Vec<usize>,
}

/// A key's state, and when it entered it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Stay {
    pub state: usize,
    pub since: i64,
}

/// The `after` by which a key leaves a state if no tuple moves it.
#[derive(Clone, Copy)]
pub(super) struct Timeout {
    pub wait: i64,
    pub to: usize,
}

/// Timeouts that lead back to where they began.
#[derive(Clone, Copy)]
pub(super) struct Cycle {
    pub period: i64,
    pub changes: i64,
}

pub(super) struct Chart {
    /// The names of the states. A key starts in the first.
    pub states: Vec<String>,
    pub transitions: Vec<Transition>,
    exits: Vec<Exits>,
    key: Key,
}

impl Chart {
    pub fn compile(args: &Args<'_>, key: &Key) -> Result<Self, Problem> {
        let written = parse::transitions(args.text(BODY).unwrap_or_default())?;
        let mentions: Vec<&Mention> = written.iter().flat_map(|it| it.from.iter().chain([&it.to])).collect();
        let states = states(&mentions)?;
        let transitions = args.all(written.iter().map(|written| transition(written, &states, key, args)))?;
        let leaving = |state, is_wait| {
            let fits = |&index: &usize| transitions[index].is_wait == is_wait && transitions[index].leaves(state);
            (0..transitions.len()).filter(fits).collect()
        };
        let exits = |state| Exits { conditions: leaving(state, false), waits: leaving(state, true) };
        let exits = (0..states.len()).map(exits).collect();
        let chart = Self { states, transitions, exits, key: key.clone() };
        chart.check_reachable(&mentions)?;
        chart.warn_of_slips(&mentions, args);
        Ok(chart)
    }

    /// Blames a state that nothing leads to, if there is one, since the others may only be cut off by that.
    fn check_reachable(&self, mentions: &[&Mention]) -> Result<(), Problem> {
        let mut reached = vec![0];
        while let Some(next) =
            self.transitions.iter().find(|it| !reached.contains(&it.to) && reached.iter().any(|&from| it.leaves(from)))
        {
            reached.push(next.to);
        }
        let unreached = (0..self.states.len()).filter(|state| !reached.contains(state));
        let Some(state) = unreached.min_by_key(|&state| self.transitions.iter().any(|it| it.to == state)) else {
            return Ok(());
        };
        let name = &self.states[state];
        let hint = match self.lookalike(name) {
            Some(other) => format!("is it meant to be the same state as `{other}`?"),
            None => format!("a key starts in `{}`, the first state named", self.states[0]),
        };
        let span = mentions.iter().find(|mention| mention.name == *name).map_or(0..0, |mention| mention.span.clone());
        Err(Problem::new(format!("no key can reach the state `{name}`")).hint(hint).at(&span))
    }

    /// A misspelt target is a state of its own, which is named once and looks like another.
    fn warn_of_slips(&self, mentions: &[&Mention], args: &Args<'_>) {
        let is_named_once = |name: &str| mentions.iter().filter(|mention| mention.name == name).count() == 1;
        for Mention { name, span } in mentions.iter().filter(|mention| is_named_once(&mention.name)) {
            if let Some(other) = self.lookalike(name) {
                let problem = Problem::new(format!("the state `{name}` is named only here"))
                    .hint(format!("did you mean `{other}`? If not, name it again, as in `{name} -> {name}: false;`"));
                args.report(problem.at(span).in_parameter(BODY).as_warning());
            }
        }
    }

    /// Another state whose name is nearly the same. Names such as `level1` and `level2` are meant to differ.
    fn lookalike(&self, name: &str) -> Option<&str> {
        let stem = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
        nearest(name, self.states.iter().map(String::as_str).filter(|other| stem(other) != stem(name)))
    }

    /// How many leading fields of a tuple it reads.
    pub fn reach(&self) -> usize {
        self.transitions.iter().map(|transition| transition.expr.reach()).fold(self.key.reach(), usize::max)
    }

    /// Where the first transition that fits this tuple leads.
    #[inline]
    pub fn next(&self, state: usize, row: &Row<'_>) -> Option<usize> {
        self.conditional_exits(state).find(|transition| transition.expr.holds(row)).map(|transition| transition.to)
    }

    /// The transitions by which a tuple can move a key out of this state, in the order written.
    #[inline]
    pub fn conditional_exits(&self, state: usize) -> impl Iterator<Item = &Transition> {
        self.exits[state].conditions.iter().map(|&index| &self.transitions[index])
    }

    /// The shortest `after` counts, and the first of several that are as short.
    pub fn timeout(&self, state: usize, key: &[u8]) -> Option<Timeout> {
        let fields = KeyFields { key: &self.key, value: key };
        let timeout = |&index: &usize| {
            let Transition { expr, to, .. } = &self.transitions[index];
            Some(Timeout { wait: expr.eval(&fields).as_int()?.clamp(1, time::MAX - time::MIN), to: *to })
        };
        self.exits[state].waits.iter().filter_map(timeout).min_by_key(|timeout| timeout.wait)
    }

    /// When a stay ends by its timeout.
    pub fn deadline(&self, stay: Stay, key: &[u8]) -> Option<i64> {
        self.timeout(stay.state, key).map(|timeout| stay.since + timeout.wait)
    }

    /// The cycle that this state lies on.
    pub fn cycle(&self, start: usize, key: &[u8]) -> Option<Cycle> {
        let mut state = start;
        let mut period = 0;
        for changes in 1..=self.states.len() as i64 {
            let timeout = self.timeout(state, key)?;
            period += timeout.wait;
            state = timeout.to;
            if state == start {
                return Some(Cycle { period, changes });
            }
        }
        None
    }

    /// Where on its cycle a key is at `now`, however many rounds before or after this stay that is. Off a cycle, it stays.
    pub fn on_cycle_at(&self, now: i64, mut stay: Stay, key: &[u8]) -> Stay {
        let Some(cycle) = self.cycle(stay.state, key) else { return stay };
        stay.since = now - (now - stay.since).rem_euclid(cycle.period);
        while let Some(timeout) = self.timeout(stay.state, key).filter(|timeout| stay.since + timeout.wait <= now) {
            stay = Stay { state: timeout.to, since: stay.since + timeout.wait };
        }
        stay
    }
}

/// The names of the states, in the order of their first mention.
fn states(mentions: &[&Mention]) -> Result<Vec<String>, Problem> {
    let mut states = Vec::new();
    for Mention { name, span } in mentions {
        if !states.contains(name) {
            states.push(name.clone());
        }
        if states.len() > MAX_STATES {
            return Err(Problem::new(format!("a machine can have at most {MAX_STATES} states")).at(span));
        }
    }
    if states.len() < 2 {
        return Err(Problem::new("a machine needs at least two states").hint("write `off -> on: condition;`"));
    }
    Ok(states)
}

fn transition(written: &Written, states: &[String], key: &Key, args: &Args<'_>) -> Result<Transition, Problem> {
    let number = |mention: &Mention| states.iter().position(|name| *name == mention.name).unwrap_or(0);
    let from: Vec<usize> = written.from.iter().map(number).collect();
    let to = number(&written.to);
    let snippet = Snippet { ast: written.expression.clone(), place: Place::Parameter(BODY.into(), 0) };
    if written.is_wait && from.contains(&to) {
        let problem =
            Problem::new("an `after` must lead to another state").hint("`schedule` gives a tuple at intervals");
        return Err(snippet.blame(problem.at(&written.to.span)));
    }
    let expr = if written.is_wait { wait(&snippet, key, args)? } else { args.condition(&snippet) };
    let clauses = if written.is_wait { Clauses::default() } else { args.clauses(&snippet) };
    Ok(Transition { from, to, text: written.text.clone(), is_wait: written.is_wait, expr, clauses })
}

fn wait(snippet: &Snippet, key: &Key, args: &Args<'_>) -> Result<Expr, Problem> {
    let expr = args.compile(snippet, Some(Type::Duration), &mut args.input())?;
    if let Some(slot) = expr.slots().iter().find(|slot| !key.indexes().contains(&slot.index)) {
        let name = &args.input().fields()[slot.index].name;
        let problem = Problem::new(format!("an `after` can read only the fields of `by:`, and `{name}` is not one"));
        return Err(snippet.blame(problem));
    }
    match expr.as_constant().map(Value::as_int) {
        Some(Some(..=0)) => Err(snippet.blame(Problem::new("an `after` must be at least 1ms"))),
        Some(None) if !args.awaits_env() => Err(snippet.blame(Problem::new("this value is null"))),
        _ => Ok(expr),
    }
}

/// The fields of `by:`, which are all that an `after` reads.
struct KeyFields<'a> {
    key: &'a Key,
    value: &'a [u8],
}

impl Env for KeyFields<'_> {
    fn value(&self, slot: Slot) -> Value<'_> {
        let mut fields = self.key.indexes().iter().zip(self.key.fields()).zip(key_cells(self.value));
        let found = fields.find(|((index, _), _)| **index == slot.index);
        found.map_or(Value::Null, |((_, field), cell)| cell.value(field.ty))
    }
}
