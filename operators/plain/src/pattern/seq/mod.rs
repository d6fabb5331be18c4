//! `seq`: finds sequences of tuples.
//!
//! | Modules | Job |
//! |---|---|
//! | [`parse`], [`scope`], [`stages`], [`pattern`] | read and check the body |
//! | [`runs`], [`list`], [`run`], [`sums`], [`store`] | a key's state |
//! | [`matcher`], [`turn`] | move that on |
//! | [`index`], [`bounds`] | find the runs that a tuple can move |
//! | [`edit`] | carries runs over to an edited pattern |
//! | [`explain`] | says what became of them |

mod bounds;
mod edit;
mod explain;
mod index;
mod list;
mod matcher;
mod parse;
mod pattern;
mod run;
mod runs;
mod scope;
mod stages;
mod store;
mod sums;
mod turn;

use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{Key, Reader, Tuple};
use dsm_runtime::{
    Args, Clock, Declaration, Edit, Event, Field, Kind, Operator, Output, Parameter, Plan, Problem, Remark, Result,
    Role, Schema, Timing, Type, time,
};
use edit::Succession;
use matcher::Matcher;
use parse::Mode;
use pattern::{Pattern, StepFilter};
use run::Run;
use runs::Runs;
use serde_json::json;
use stages::{Steps, numbers};

/// A stored tuple has one byte for its input.
const MAX_INPUTS: usize = 256;
/// How many of a key's runs `inspect` shows.
const SHOWN_RUNS: usize = 20;

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    let mode = "Which tuple a run takes for its next step: the first that fits, only the key's very next one, or each that fits. A step can have its own.";
    let streams = "What the steps call the inputs, if not by their operators' names. mDSL fills it in.";
    Declaration::new("seq", "Finds sequences of tuples within a span of time.", plan)
        .alias("cep-seq")
        .details(include_str!("help.md"))
        .inputs(1..=MAX_INPUTS)
        .with(Parameter::new("steps", Kind::Body, "The steps.").positional().required())
        .with(Parameter::new("fields", Kind::Definitions, "The fields of a match."))
        .with(Parameter::new("within", Kind::Duration, "A match spans less time than this, which bounds every run.").required())
        .keyed()
        .with(Parameter::new("mode", Kind::Word(&["next", "strict", "all"]), mode).default("next"))
        .with(Parameter::new("overlap", Kind::Bool, "A match leaves the key's other runs alone, and its last tuple can start one.").default("false"))
        .with(Parameter::new("max_runs", Kind::Int, "The most runs for one key. Past it, the oldest is dropped, counted and warned about. Without it, only memory limits them."))
        .with(Parameter::new("streams", Kind::Exprs, streams).role(Role::InputNames))
        .state_version(2, runs::upgrade)
        .example("jumps = seq({ a; b: b.co2 - a.co2 > 300; }, low = a.co2, high = b.co2, by: room, within: 10min, air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let keys = args.keys()?;
    let mode = Mode::named(args.text("mode").unwrap_or_default());
    let (pattern, defined) = Pattern::compile(args, keys[0].fields(), mode)?;
    let output = Schema::new(
        [Field::new("start", Type::Time)].into_iter().chain(keys[0].fields().iter().cloned()).chain(defined),
    )?;
    let input = |(input, key)| Input { reader: Reader::new(&args.inputs()[input]), key, sieve: pattern.sieve(input) };
    let inputs = keys.into_iter().enumerate().map(input).collect();
    let max_runs = args.count("max_runs", 1..=1 << 24)?;
    let matcher = Matcher::new(pattern, args.flag("overlap") || mode == Mode::All, max_runs);
    Ok(Plan::operator(Seq { inputs, matcher }, [output]).keyed(&["start", "end"]).adapts())
}

struct Input {
    reader: Reader,
    key: Key,
    sieve: StepFilter,
}

struct Seq {
    inputs: Vec<Input>,
    matcher: Matcher,
}

impl Seq {
    fn describe_run(&self, run: &Run, runs: &Runs) -> serde_json::Value {
        let pattern @ Pattern { stages, tests, columns, kept, .. } = &self.matcher.pattern;
        let names = |steps: Steps| numbers(steps).map(|number| tests[number].name.clone()).collect::<Vec<_>>();
        let stage = &stages[run.stage()];
        let mut waits_for = names(run.takers(pattern));
        waits_for.reverse();
        if run.awaits_deadline(pattern) {
            waits_for.insert(0, "the deadline".into());
        }
        if let Some((end, next)) = run.wait_end(pattern, &runs.store) {
            let after = names(stages[next].exits.ways.iter().fold(0, |steps, &way| steps | stages[way].members));
            let end = time::to_iso(end);
            waits_for.push(if after.is_empty() { end } else { format!("{} from {end} on", after.join(" or ")) });
        }
        let taken = stages.iter().flat_map(|stage| numbers(stage.members)).filter_map(|number| {
            let (input, cells) = runs.store.get(run.taken(tests[number].taker)?);
            let field = |(&column, cell): (&usize, _)| {
                (columns[column].name.as_str(), pattern.value(column, input, cell).to_json())
            };
            Some((tests[number].name.as_str(), kept.iter().zip(cells).map(field).collect::<serde_json::Value>()))
        });
        json!({
            "deadline": time::to_iso(run.start + pattern.within),
            "waits for": waits_for.join(" or "),
            "ended by": names(if run.is_ready(stage) { stage.exits.enders() } else { 0 }),
            "count": run.count,
            "taken": taken.collect::<serde_json::Value>(),
        })
    }

    /// Sets a key's timer, for `earliest` if it is overdue, or removes a row that holds nothing.
    fn schedule(&self, id: Id, earliest: Clock, table: &mut Table<Runs>, out: &Output) {
        let runs = table.get_mut(id);
        match self.matcher.next_timer(runs, out) {
            Some(due) => table.set_timer(id, Clock::before(due).max(earliest)),
            None if runs.blocked_at().is_some() => table.clear_timer(id),
            None => drop(table.remove(id)),
        }
    }
}

impl Operator for Seq {
    type State = Runs;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    #[inline(always)]
    fn tuple(&mut self, input: usize, tuple: Tuple<'_>, table: &mut Table<Runs>, out: &mut Output) -> Result<()> {
        let Input { reader, key, sieve } = &mut self.inputs[input];
        let row = reader.read(tuple);
        let Some(candidate) = self.matcher.candidate(sieve, input, &row) else { return Ok(()) };
        let key = key.of(&row);
        let opening = self.matcher.opening(&candidate);
        let id =
            if opening.needs_row() { Some(table.entry(key)) } else { table.find(key).map(|id| table.mark_used(id)) };
        let Some(id) = id else { return Ok(()) };
        let due = self.matcher.tuple(key, table.get_mut(id), candidate, opening, out)?;
        // A timer that is too early does no harm, and leaving it saves work.
        if due < i64::MAX && table.timer(id).is_none_or(|set| Clock::before(due) < set) {
            table.set_timer(id, Clock::before(due));
        }
        Ok(())
    }

    #[inline]
    fn foresee<'a>(&'a mut self, input: usize, tuple: Tuple<'a>) -> Option<&'a [u8]> {
        let Input { reader, key, .. } = &mut self.inputs[input];
        Some(key.of(&reader.read(tuple)))
    }

    #[inline(always)]
    fn touch(runs: &Runs) {
        runs.store.touch();
        runs.all.newest().inspect(|run| prefetch_index::prefetch_index(std::slice::from_ref(*run), 0));
    }

    fn timer(&mut self, id: Id, table: &mut Table<Runs>, out: &mut Output) -> Result<()> {
        let (key, runs) = table.key_and_state(id);
        self.matcher.timer(key, runs, out);
        self.schedule(id, Clock::START, table, out);
        Ok(())
    }

    fn begin(&mut self, _: &mut Table<Runs>, out: &mut Output) -> Result<()> {
        self.matcher.watching_since = self.matcher.pattern.lookback.map(|_| out.now());
        Ok(())
    }

    #[cfg(test)]
    fn finish(&mut self, _: &mut Table<Runs>, out: &mut Output) -> Result<()> {
        out.reporter().count("evaluations", self.matcher.pattern.evaluations.get());
        Ok(())
    }

    fn step(&mut self, delta: i64, table: &mut Table<Runs>, _: &mut Output) -> Result<()> {
        self.matcher.watching_since = self.matcher.watching_since.map(|since| since + delta);
        table.shift_timers(delta);
        table.ids().into_iter().for_each(|id| table.get_mut(id).shift(&self.matcher.pattern, delta));
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>> {
        Ok(self.matcher.watching_since.map_or(Vec::new(), |ts| ts.to_le_bytes().into()))
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.matcher.watching_since = saved.try_into().ok().map(i64::from_le_bytes);
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<Runs>, edit: &Edit<'_>) {
        let before = &old.matcher.pattern;
        let succession = Succession::new(before, &self.matcher.pattern, edit.inputs, self.inputs[0].key.fields());
        for id in table.ids() {
            let (key, runs) = table.key_and_state(id);
            succession.convert(key, runs);
            self.schedule(id, edit.deadline(Clock::START), table, edit.out);
        }
        let since = match before.lookback.filter(|_| succession.keeps_lookback()) {
            Some(_) if edit.out.timeline().expects_late_tuples() => self.matcher.watching_since,
            // What lay further back has been forgotten.
            Some(wait) => self.matcher.watching_since.max(Some(edit.now - wait.length)),
            None => Some(edit.now),
        };
        self.matcher.watching_since = self.matcher.pattern.lookback.and(since);
    }

    fn explain(
        &mut self,
        event: Event<'_>,
        table: &mut Table<Runs>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        self.explain_event(event, table, out, remark)
    }

    fn describe(&self, key: &[u8], runs: &Runs) -> serde_json::Value {
        let shown: Vec<_> = runs.all.iter().take(SHOWN_RUNS).map(|run| self.describe_run(run, runs)).collect();
        let mut view = json!({ "key": self.inputs[0].key.to_json(key), "runs": runs.all.len(), "oldest": shown });
        if let Some((ts, wait)) = runs.blocked_at().zip(self.matcher.pattern.lookback) {
            view["no run starts before"] = time::to_iso(ts + wait.length).into();
        }
        view
    }

    fn describe_absent(&self) -> Option<&'static str> {
        Some("no run; waiting for the first step")
    }
}
