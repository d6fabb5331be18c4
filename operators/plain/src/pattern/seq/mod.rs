//! `seq`: finds sequences of tuples.
//!
//! [`parse`] reads the body, [`scope`] and [`pattern`] check it, [`runs`] and [`store`] are a key's state and [`matcher`]
//! moves that on.

mod matcher;
mod parse;
mod pattern;
mod runs;
mod scope;
mod store;

use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{Key, Reader, Tuple};
use dsm_runtime::{
    Args, Clock, Declaration, Edit, Field, Kind, Operator, Output, Parameter, Plan, Problem, Result, Role, Schema,
    Timing, Type, time,
};
use matcher::{Matcher, Mode};
use pattern::{Pattern, Stage, StepFilter};
use runs::{Run, Runs};
use serde_json::json;

/// A stored tuple has one byte for its input.
const MAX_INPUTS: usize = 256;
/// How many of a key's runs `inspect` shows.
const SHOWN_RUNS: usize = 20;

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    let mode = "Which tuple a run takes for its next step: the first that fits, only the key's very next one, or each that fits.";
    let streams = "What the steps call the inputs, if not by their operators' names. mDSL fills it in.";
    Declaration::new("seq", "Finds sequences of tuples within a span of time.", plan)
        .alias("cep-seq")
        .details(
            "A step is `[not] name [repeat] [in stream] [: condition];`, where `repeat` is `+`, `{3}`, `{2,5}` or `{2,}`. Conditions \
             and fields can use earlier steps (`a.x`), the run's latest tuple (`prev.x`) and sums over a step (`count(a)`, `avg(a.x)`). \
             A match has `ts`, `start`, the keys and the fields defined.",
        )
        .inputs(1..=MAX_INPUTS)
        .with(Parameter::new("steps", Kind::Body, "The steps.").positional().required())
        .with(Parameter::new("fields", Kind::Definitions, "The fields of a match."))
        .with(Parameter::new("within", Kind::Duration, "A match spans less time than this, which bounds every run.").required())
        .keyed()
        .with(Parameter::new("mode", Kind::Word(&["next", "strict", "all"]), mode).default("next"))
        .with(Parameter::new("overlap", Kind::Bool, "A match leaves the key's other runs alone, and its last tuple can start one.").default("false"))
        .with(Parameter::new("max_runs", Kind::Int, "The most runs for one key. Past it, the oldest is dropped, counted and warned about.").default("10000"))
        .with(Parameter::new("streams", Kind::Exprs, streams).role(Role::InputNames))
        .example("jumps = seq({ a; b: b.co2 - a.co2 > 300; }, low = a.co2, high = b.co2, by: room, within: 10min, air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let keys = args.keys()?;
    let (pattern, defined) = Pattern::compile(args, keys[0].fields())?;
    let output = Schema::new(
        [Field::new("start", Type::Time)].into_iter().chain(keys[0].fields().iter().cloned()).chain(defined),
    )?;
    let input = |(input, key)| Input { reader: Reader::new(&args.inputs()[input]), key, sieve: pattern.sieve(input) };
    let inputs = keys.into_iter().enumerate().map(input).collect();
    let mode = match args.text("mode") {
        Some("strict") => Mode::Strict,
        Some("all") => Mode::All,
        _ => Mode::Next,
    };
    let (within, max_runs) =
        (args.duration("within", 1)?.unwrap_or(1), args.count("max_runs", 1..=1 << 24)?.unwrap_or(1));
    let matcher = Matcher {
        pattern,
        mode,
        overlap: args.flag("overlap") || mode == Mode::All,
        within,
        max_runs,
        nothing: Default::default(),
    };
    let reads: Vec<_> = matcher.pattern.stages.iter().flat_map(Stage::tests).map(|test| &test.reads).collect();
    let basis = format!("{} {reads:?}", args.settings());
    Ok(Plan::operator(Seq { inputs, matcher }, [output]).keyed(&["start", "end"]).adapts_if_same(basis))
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
        let pattern @ Pattern { stages, columns, kept, .. } = &self.matcher.pattern;
        let stage = &stages[run.stage()];
        let ready = run.count >= stage.least;
        let following = stages.get(run.stage() + 1).map_or("the deadline", |next| &next.test.name);
        let waits_for: Vec<&str> = ready
            .then_some(following)
            .into_iter()
            .chain((run.count < stage.most).then_some(stage.test.name.as_str()))
            .collect();
        let taken = stages.iter().zip((0..).map_while(|stage| run.taken(stage))).map(|(stage, at)| {
            let (input, cells) = runs.store.get(at);
            let field = |(&column, cell): (&usize, _)| {
                (columns[column].name.as_str(), pattern.value(column, input, cell).to_json())
            };
            (stage.test.name.as_str(), kept.iter().zip(cells).map(field).collect::<serde_json::Value>())
        });
        json!({
            "deadline": time::to_iso(run.start + self.matcher.within),
            "waits for": waits_for.join(" or "),
            "ended by": stage.forbidden.iter().filter(|_| ready).map(|test| &test.name).collect::<Vec<_>>(),
            "count": run.count,
            "taken": taken.collect::<serde_json::Value>(),
        })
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
        let (key, starts) = (key.of(&row), self.matcher.starts(&candidate));
        let Some(id) = (if starts { Some(table.entry(key)) } else { table.find(key) }) else { return Ok(()) };
        let runs = table.get_mut(id);
        self.matcher.tuple(key, runs, candidate, starts, out);
        // A timer that is set is never too late, since runs only get younger. Leaving it saves work, and it frees the row.
        if starts && table.timer(id).is_none() {
            table.set_timer(id, Clock::before(tuple.ts() + self.matcher.within));
        }
        Ok(())
    }

    #[inline]
    fn foresee<'a>(&'a mut self, input: usize, tuple: Tuple<'a>) -> Option<&'a [u8]> {
        let Input { reader, key, .. } = &mut self.inputs[input];
        Some(key.of(&reader.read(tuple)))
    }

    fn touch(runs: &Runs) -> u64 {
        runs.store.touch() ^ runs.all.back().map_or(0, |run| run.count.into())
    }

    fn timer(&mut self, id: Id, table: &mut Table<Runs>, out: &mut Output) -> Result<()> {
        let (key, runs) = table.key_and_state(id);
        self.matcher.expire(key, runs, out);
        match runs.all.front().map(|run| run.start + self.matcher.within) {
            Some(deadline) => table.set_timer(id, Clock::before(deadline)),
            None => drop(table.remove(id)),
        }
        Ok(())
    }

    fn step(&mut self, delta: i64, table: &mut Table<Runs>, _: &mut Output) -> Result<()> {
        table.shift_timers(delta);
        table.ids().into_iter().for_each(|id| table.get_mut(id).shift(&self.matcher.pattern, delta));
        Ok(())
    }

    /// It reads the same fields as `old`, but they may lie in another order.
    fn take_over(&mut self, old: &Self, table: &mut Table<Runs>, _: &Edit<'_>) {
        let before = &old.matcher.pattern;
        for id in table.ids() {
            table.get_mut(id).store.reorder(before, &self.matcher.pattern);
        }
    }

    fn describe(&self, key: &[u8], runs: &Runs) -> serde_json::Value {
        let shown: Vec<_> = runs.all.iter().take(SHOWN_RUNS).map(|run| self.describe_run(run, runs)).collect();
        json!({ "key": self.inputs[0].key.to_json(key), "runs": runs.all.len(), "oldest": shown })
    }

    fn describe_absent(&self) -> Option<&'static str> {
        Some("no run; waiting for the first step")
    }
}
