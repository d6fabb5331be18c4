//! `throttle`: passes a tuple, and then none for some time.

use super::wait::Wait;
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{Key, Reader, Tuple};
use dsm_runtime::{Args, Clock, Declaration, Kind, Operator, Output, Parameter, Plan, Problem, Result, Timing};

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("throttle", "Passes a tuple at once, and then none of that key for some time.", plan)
        .with(Parameter::new("every", Kind::Expr, "How long; worked out from the tuple that passes.").required())
        .keyed()
        .example("air |> filter(co2 > 1400) |> throttle(every: 1h, by: room) |> print();")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let input = args.input();
    let (wait, key) = (Wait::new(args, "every", 0, input)?, args.key(input)?);
    let reader = Reader::first(input, wait.expr().reach().max(key.reach()));
    Ok(Plan::operator(Throttle { wait, key, reader }, [input.clone()]).keyed(&[]).named_fields_only())
}

struct Throttle {
    wait: Wait,
    key: Key,
    reader: Reader,
}

impl Operator for Throttle {
    /// How many tuples were held back since one passed. A key has a row only while its timer runs.
    type State = u64;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<u64>, out: &mut Output) -> Result<()> {
        let row = self.reader.read(tuple);
        let id = table.entry(self.key.of(&row));
        // Timers do not fire between the windows that are flushed at the end, so having one is not enough.
        if table.timer(id).is_some_and(|due| due > Clock::before(tuple.ts())) {
            *table.get_mut(id) += 1;
        } else if let Some(wait) = self.wait.of(&row, out)? {
            *table.get_mut(id) = 0;
            table.set_timer(id, Clock::before(tuple.ts() + wait));
            out.pass(0, tuple);
        } else {
            table.remove(id);
        }
        Ok(())
    }

    fn timer(&mut self, id: Id, table: &mut Table<u64>, _: &mut Output) -> Result<()> {
        table.remove(id);
        Ok(())
    }

    fn describe(&self, key: &[u8], held_back: &u64) -> serde_json::Value {
        serde_json::json!({ "key": self.key.to_json(key), "held back": held_back })
    }

    fn describe_absent(&self) -> Option<&'static str> {
        Some("their next tuple passes")
    }
}
