//! What `seq` says of itself, from a key's oldest runs before and after an event.

use super::Seq;
use super::pattern::Pattern;
use super::run::Run;
use super::runs::Runs;
use super::stages::{Steps, numbers};
use dsm_runtime::state::Table;
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Event, Output, Remark, Result, time};

/// How many of a key's runs are spoken of.
const WATCHED: usize = 3;

/// What is needed of a run once the event has changed or ended it.
struct Before {
    start: i64,
    /// Its stage, and how many tuples that had taken.
    progress: (usize, u32),
    /// The steps that it was waiting for.
    takers: Steps,
    /// The step that forbids the tuple in hand, if one does.
    forbidden_by: Option<usize>,
}

fn names(steps: Steps, pattern: &Pattern) -> String {
    numbers(steps).map(|number| format!("`{}`", pattern.tests[number].name)).collect::<Vec<_>>().join(" or ")
}

/// Why none of these steps took a tuple of this input.
fn why_not(steps: Steps, input: usize, pattern: &Pattern) -> String {
    let causes = numbers(steps).map(|number| &pattern.tests[number]).map(|test| match test.reads[input] {
        true => format!("`{}` needs \"{}\"", test.name, test.written),
        false => format!("`{}` is in another stream", test.name),
    });
    causes.collect::<Vec<_>>().join(", and ")
}

fn awaited(run: &Run, pattern: &Pattern) -> String {
    let stage = &pattern.stages[run.stage()];
    match run.takers(pattern) {
        0 => format!("for the time in which {} must not come", names(stage.exits.enders(), pattern)),
        takers if run.is_ready(stage) => format!("for {}", names(takers, pattern)),
        takers => format!("for {}, of which it had {} of {}", names(takers, pattern), run.count, stage.least),
    }
}

impl Seq {
    pub(super) fn explain_event(
        &mut self,
        event: Event<'_>,
        table: &mut Table<Runs>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        let (key, tuple) = match event {
            Event::Tuple(input, tuple) => {
                let super::Input { reader, key, .. } = &mut self.inputs[input];
                (key.of(&reader.read(tuple)).to_vec(), Some((input, tuple)))
            }
            Event::Timer(id) => (table.key(id).to_vec(), None),
            Event::Standing(id) => {
                self.explain_standing(table.get(id), remark);
                return Ok(());
            }
        };
        let before = table.find(&key).map(|id| self.watch(table.get(id), tuple)).unwrap_or_default();
        event.apply(self, table, out)?;
        if remark.has_emitted(out) {
            remark.say("a run was complete, so it fired");
            return Ok(());
        }
        let none = Runs::default();
        let runs = table.find(&key).map_or(&none, |id| table.get(id));
        let input = tuple.map(|(input, _)| input);
        before.iter().for_each(|before| self.explain_run(before, runs, input, remark));
        if let Some((input, tuple)) = tuple {
            self.explain_opening(input, tuple, runs, before.is_empty(), remark);
        }
        Ok(())
    }

    fn watch(&mut self, runs: &Runs, tuple: Option<(usize, Tuple<'_>)>) -> Vec<Before> {
        let pattern = &self.matcher.pattern;
        let mut watch = |run: &Run| {
            let stage = &pattern.stages[run.stage()];
            let forbidden_by = tuple.filter(|_| run.is_ready(stage)).and_then(|(input, tuple)| {
                let super::Input { reader, sieve, .. } = &mut self.inputs[input];
                let row = reader.read(tuple);
                self.matcher.candidate(sieve, input, &row)?.first_of(
                    stage.exits.enders(),
                    pattern,
                    Some(run),
                    &runs.store,
                )
            });
            Before { start: run.start, progress: (run.stage(), run.count), takers: run.takers(pattern), forbidden_by }
        };
        runs.all.iter().take(WATCHED).map(&mut watch).collect()
    }

    /// Without an input, the event was a timer.
    fn explain_run(&self, before: &Before, runs: &Runs, input: Option<usize>, remark: &mut Remark) {
        let pattern = &self.matcher.pattern;
        let run = format!("the run of {}", remark.time(before.start));
        let step = names(before.takers, pattern);
        let oldest = runs.all.iter().take_while(|run| run.start <= before.start);
        let after = oldest.filter(|run| run.start == before.start).max_by_key(|run| (run.stage(), run.count));
        remark.say(match (after, input, before.forbidden_by) {
            (Some(_), None, _) => return,
            (Some(after), Some(input), _) if (after.stage(), after.count) == before.progress => match before.takers {
                0 => format!("it did not end {run}"),
                takers => format!("{run} did not take it, since {}", why_not(takers, input, pattern)),
            },
            (Some(after), ..) => format!("{run} took it as {}", names(pattern.stages[after.stage()].members, pattern)),
            (None, _, Some(number)) => format!("{run} died, since the step {} forbids it", names(1 << number, pattern)),
            (None, Some(input), None) => {
                format!("{run} died at the step {step}, since {}", why_not(before.takers, input, pattern))
            }
            (None, None, None) => {
                format!(
                    "{run} died at the step {step}, since `within: {}` ran out",
                    time::duration_text(pattern.within)
                )
            }
        });
    }

    fn explain_opening(&self, input: usize, tuple: Tuple<'_>, runs: &Runs, had_none: bool, remark: &mut Remark) {
        let pattern = &self.matcher.pattern;
        let firsts = pattern.entries.ways.iter().fold(0, |steps, &way| steps | pattern.stages[way].members);
        let quiet_since = runs.blocked_at().max(self.matcher.watching_since);
        let is_blocked = |wait: &super::stages::Wait| quiet_since.is_none_or(|since| tuple.ts() < since + wait.length);
        if runs.all.newest().is_some_and(|run| run.start == tuple.ts() && !run.has_ended()) {
            // Where each tuple of a repeat starts a run too, only the first is news.
            if had_none || pattern.stages[0].most == 1 {
                remark.say(format!("a run began with {}", names(firsts, pattern)));
            }
        } else if let Some(wait) = pattern.lookback.filter(is_blocked) {
            let (length, step) = (time::duration_text(wait.length), names(1 << wait.step, pattern));
            remark.say(format!("no run began, since that takes {length} without {step}"));
        } else if had_none {
            remark.say(format!("no run began, since {}", why_not(firsts, input, pattern)));
        }
    }

    fn explain_standing(&self, runs: &Runs, remark: &mut Remark) {
        let pattern = &self.matcher.pattern;
        let Some(run) = runs.all.oldest() else { return remark.say("no run was under way") };
        let (start, deadline) = (remark.time(run.start), remark.time(run.start + pattern.within));
        remark.say(format!("the run of {start} was waiting {}, until {deadline} at most", awaited(run, pattern)));
    }
}
