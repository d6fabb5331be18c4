//! What the rules say of themselves: which rule an event fitted, what a match lacked, and what an action waits for.

use super::Engine;
use super::inspect::Inspector;
use super::rows::{Row, Times};
use super::search::Search;
use crate::program::{Branch, CellTest, CompiledHead, Filter, JoinStep, Phase, Program, Trigger};
use crate::syntax::spelled;
use dsm_runtime::past::plain_text;
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{Tuple, key_cells};
use dsm_runtime::{Event, Output, Remark, Result, Type};

/// The most candidates that are tried to find out where a join stops.
const MAX_TRIES: usize = 100_000;

/// A rule, by what it does. None for one that only keeps track of an action's progress.
fn title(branch: &Branch, program: &Program) -> Option<String> {
    let action = |index: usize| spelled(&program.actions[index].name);
    Some(match &branch.head {
        CompiledHead::Derive(kind, _) => format!("the rule for `{}`", spelled(&program.kinds[*kind].name)),
        CompiledHead::Start(starts) => format!("the rule that starts `{}`", action(starts.first()?.action)),
        CompiledHead::End { action: index, phase: Phase::Failed, .. } => format!("the failure of `{}`", action(*index)),
        CompiledHead::End { action: index, .. } => format!("the success of `{}`", action(*index)),
        CompiledHead::Mark(..) => return None,
    })
}

/// Why a join found nothing at this step.
fn lack(index: usize, step: &JoinStep, program: &Program) -> String {
    let is_there = |trigger: &Trigger| (trigger.branch, trigger.atom) == (index, step.atom);
    let kind = program.kinds.iter().find(|kind| kind.triggers.iter().any(is_there));
    let what = kind.map_or("an event or a state".into(), |kind| format!("`{}`", spelled(&kind.name)));
    if step.negation.is_some() { format!("{what} forbade it") } else { format!("it had no {what} that fitted") }
}

impl Engine {
    pub(super) fn explain_event(
        &mut self,
        event: Event<'_>,
        table: &mut Table<Row>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        let causes = match event {
            Event::Tuple(input, tuple) => self.offer_in_thought(input, tuple, out.now(), table),
            Event::Timer(id) => self.resume_in_thought(id, table),
            Event::Standing(id) => {
                self.explain_action(id, table, remark);
                return Ok(());
            }
        };
        event.apply(self, table, out)?;
        if !remark.has_emitted(out) {
            let mut said = Vec::new();
            causes.into_iter().for_each(|cause| said.extend((!said.contains(&cause)).then_some(cause)));
            said.iter().for_each(|cause| remark.say(cause));
        } else if let Event::Timer(_) = event {
            remark.say("a deadline came");
        }
        Ok(())
    }

    /// The first of these steps at which the match in the frame finds nothing.
    fn first_lack(&mut self, index: usize, steps: &[JoinStep], turn: u64, table: &Table<Row>) -> Option<String> {
        let Self { program, memory } = self;
        let (branch, mut fuel) = (&program.branches[index], MAX_TRIES);
        let mut search = Search {
            table,
            branch,
            frame: &mut memory.frame,
            key: &mut memory.key,
            turn,
            stored: None,
            fuel: &mut fuel,
        };
        // A search that is told to stop at its first result goes through to the end only if there is none.
        let count = (1..=steps.len()).find(|&count| search.join(&steps[..count], &mut |_| false))?;
        Some(lack(index, &steps[count - 1], program))
    }

    /// What would keep each rule from matching this tuple. It changes only scratch space.
    fn offer_in_thought(&mut self, input: usize, tuple: Tuple<'_>, now: i64, table: &Table<Row>) -> Vec<String> {
        let kind = self.program.inputs[input].kind;
        let schema = self.program.inputs[input].schema.clone();
        let turn = self.memory.counters.turn + 1;
        let times = Times::instant(now - self.memory.frame.skew, turn);
        let mut causes = Vec::new();
        for (state, _) in &self.program.inputs[input].feeds {
            causes.push(format!("it fed the state `{}`", spelled(&self.program.states[*state].name)));
        }
        for at in 0..self.program.kinds[kind].triggers.len() {
            let trigger = &self.program.kinds[kind].triggers[at];
            let (index, join) = (trigger.branch, trigger.join.clone());
            let branch = &self.program.branches[index];
            let is_unsaid_failure =
                matches!(branch.head, CompiledHead::End { phase: Phase::Failed, .. }) && join.is_none();
            let Some(title) = title(branch, &self.program).filter(|_| !is_unsaid_failure) else { continue };
            let mut fits =
                |filter: &Filter| self.memory.frame.admits(branch, trigger.atom, filter, times, tuple.cells(&schema));
            if !fits(&trigger.filter) {
                let tests = &trigger.filter.tests;
                let first = |count: usize| Filter { tests: tests[..count].to_vec(), conditions: Vec::new() };
                let failed = (1..=tests.len()).find(|&count| !fits(&first(count))).map(|count| &tests[count - 1]);
                let cause = match failed.and_then(|(field, test)| Some((schema.fields().get(*field)?, test))) {
                    Some((field, CellTest::Is(constant))) => {
                        let ty = if field.ty.is_number() && constant[0] == dsm_runtime::tuple::tag::DOUBLE {
                            Type::Float
                        } else {
                            field.ty
                        };
                        let wanted =
                            key_cells(constant).next().map(|cell| cell.value(ty).to_json()).unwrap_or_default();
                        format!("`{}` was not {wanted}", field.name)
                    }
                    Some((field, CellTest::Bind { .. })) => format!("`{}` had no value", field.name),
                    Some((field, CellTest::Same { .. })) => format!("`{}` differed from its variable", field.name),
                    None => "its `where` was not true".into(),
                };
                causes.push(format!("it did not fit {title}, since {cause}"));
                continue;
            }
            let (waits, last_steps) = (!branch.waits.is_empty(), branch.last_steps.clone());
            causes.push(match join {
                None => format!("it was kept for {title}"),
                Some(mut steps) => {
                    steps.extend(last_steps.into_iter().filter(|_| !waits));
                    match self.first_lack(index, &steps, turn, table) {
                        Some(lack) => format!("it fitted {title}, but {lack}"),
                        None if waits => format!("it fitted {title}, which then waited for its time bound"),
                        None => format!("it fitted {title}"),
                    }
                }
            });
        }
        causes
    }

    /// What would keep the first match that is due from being carried out.
    fn resume_in_thought(&mut self, id: Id, table: &Table<Row>) -> Vec<String> {
        let mut cause = || {
            let Row::Due(matches) = table.get(id) else { return None };
            let ((_, number), waiting) = matches.first_key_value()?;
            let index = *self.program.positions.get(&waiting.branch)?;
            let branch = &self.program.branches[index];
            let title = title(branch, &self.program)?;
            if number & super::groups::CLOSES_GROUP != 0 {
                return Some(format!("a group of {title} ended, and its `where` was not true"));
            }
            self.memory.frame.load(&branch.extents[0], &waiting.frame);
            let steps = branch.last_steps.clone();
            Some(format!("the wait of {title} ended, but {}", self.first_lack(index, &steps, u64::MAX, table)?))
        };
        cause().into_iter().collect()
    }

    fn explain_action(&self, id: Id, table: &Table<Row>, remark: &mut Remark) {
        let Row::Instance(instance) = table.get(id) else { return };
        if instance.ended.is_some() {
            return;
        }
        let tree = Inspector { program: &self.program, skew: self.memory.frame.skew }.tree(table, instance, 0);
        let awaited: Vec<String> = tree["waits for"].as_array().into_iter().flatten().map(plain_text).collect();
        let awaited = if awaited.is_empty() { "a deadline".into() } else { awaited.join(" or ") };
        let started = remark.time(instance.started + self.memory.frame.skew);
        let (action, parameters) = (plain_text(&tree["action"]), &tree["parameters"]);
        remark.say(format!("`{action}` {parameters}, started at {started}, was waiting for {awaited}"));
    }
}
