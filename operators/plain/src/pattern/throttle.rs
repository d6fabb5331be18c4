//! `throttle`: passes a tuple, and then none for some time.

use super::wait::Wait;
use dsm_runtime::state::{Id, Part, Table};
use dsm_runtime::tuple::{Key, Reader, Tuple};
use dsm_runtime::{
    Args, Clock, Declaration, Edit, Event, Kind, Operator, Output, Parameter, Plan, Problem, Remark, Result, Timing,
};
use serde::{Deserialize, Serialize};

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("throttle", "Passes a tuple at once, and then none of that key for some time.", plan)
        .with(Parameter::new("every", Kind::Expr, "How long; worked out from the tuple that passes.").required())
        .keyed()
        .state_version(2, upgrade)
        .example("air |> filter(co2 > 1400) |> throttle(every: 1h, by: room) |> print();")
}

/// Version 2 adds `until` to each row.
fn upgrade(_: u32, part: Part, bytes: &[u8]) -> Result<Vec<u8>> {
    Ok(if part == Part::Row { postcard::to_extend(&None::<i64>, bytes.to_vec())? } else { bytes.into() })
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let input = args.input();
    let (wait, key) = (Wait::new(args, "every", 0, input)?, args.key(input)?);
    let reader = Reader::first(input, wait.expr().reach().max(key.reach()));
    Ok(Plan::operator(Throttle { wait, key, reader }, [input.clone()]).keyed(&[]).named_fields_only().adapts())
}

struct Throttle {
    wait: Wait,
    key: Key,
    reader: Reader,
}

/// A key has a row only while its timer runs.
#[derive(Default, Serialize, Deserialize)]
struct Pause {
    /// How many tuples were held back since one passed.
    held_back: u64,
    /// Its end, where the timer runs on for the sake of late tuples.
    until: Option<i64>,
}

impl Operator for Throttle {
    type State = Pause;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<Pause>, out: &mut Output) -> Result<()> {
        let row = self.reader.read(tuple);
        let id = table.entry(self.key.of(&row));
        // Timers do not fire between the windows that are flushed at the end, so having one is not enough.
        let end = table.get(id).until.map(Clock::before).or(table.timer(id));
        if end.is_some_and(|end| end > Clock::before(tuple.ts())) {
            table.get_mut(id).held_back += 1;
        } else if let Some(wait) = self.wait.of(&row, out)? {
            let until = tuple.ts() + wait;
            let kept = crate::kept_for_late_tuples(out);
            *table.get_mut(id) = Pause { held_back: 0, until: (kept > 0).then_some(until) };
            table.set_timer(id, Clock::before(until + kept));
            out.pass(0, tuple);
        } else {
            table.remove(id);
        }
        Ok(())
    }

    fn timer(&mut self, id: Id, table: &mut Table<Pause>, _: &mut Output) -> Result<()> {
        table.remove(id);
        Ok(())
    }

    fn step(&mut self, delta: i64, table: &mut Table<Pause>, _: &mut Output) -> Result<()> {
        table.shift_timers(delta);
        for id in table.ids() {
            table.get_mut(id).until.iter_mut().for_each(|until| *until += delta);
        }
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<Pause>, edit: &Edit<'_>) {
        for id in table.ids() {
            let before = old.wait.length_for_key(&old.key, table.key(id));
            let now = self.wait.length_for_key(&self.key, table.key(id));
            if let (Some(before), Some(now), Some(due)) = (before, now, table.timer(id))
                && now != before
            {
                table.get_mut(id).until.iter_mut().for_each(|until| *until += now - before);
                table.set_timer(id, edit.deadline(due.shifted(now - before)));
            }
        }
    }

    fn explain(
        &mut self,
        event: Event<'_>,
        table: &mut Table<Pause>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        event.apply(self, table, out)?;
        let id = match event {
            Event::Tuple(_, tuple) if !remark.has_emitted(out) => table.find(self.key.of(&self.reader.read(tuple))),
            Event::Standing(id) => Some(id),
            Event::Tuple(..) | Event::Timer(_) => None,
        };
        if let Some(end) = id.and_then(|id| table.get(id).until.or(table.timer(id).map(Clock::ms))) {
            let what = if let Event::Standing(_) = event {
                "nothing could pass"
            } else {
                "it was dropped, since nothing could pass"
            };
            remark.say(format!("{what} before {}", remark.time(end)));
        }
        Ok(())
    }

    fn describe(&self, key: &[u8], pause: &Pause) -> serde_json::Value {
        serde_json::json!({ "key": self.key.to_json(key), "held back": pause.held_back })
    }

    fn describe_absent(&self) -> Option<&'static str> {
        Some("their next tuple passes")
    }
}
