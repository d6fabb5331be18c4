//! `delay`: emits each tuple some time later.

use super::wait::Wait;
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{Freshness, Reader, Tuple, restamp};
use dsm_runtime::{
    Args, Clock, Declaration, Edit, Event, Kind, LatePolicy, Operator, Output, Parameter, Plan, Problem, Remark,
    Result, Timing,
};
use serde::{Deserialize, Serialize};

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("delay", "Emits each tuple some time later, with the later `ts`.", plan)
        .details(
            "Tuples that are due together keep their order. One that a downtime has made overdue is as old as it is overdue, so it \
             causes no stale command.",
        )
        .with(Parameter::new("wait", Kind::Expr, "How much later; worked out from the tuple.").positional().required())
        .example("earlier = delay(5min, air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let input = args.input();
    let delay = Delay { wait: Wait::new(args, "wait", 0, input)?, reader: Reader::new(input), taken: 0 };
    let plan = Plan::operator(delay, [input.clone()]).stateless().late_tuples(LatePolicy::Asks).adapts();
    Ok(plan.actions(args.takes_actions().then_some(0)))
}

/// Each waiting tuple has a row of its own, so a checkpoint writes it once.
struct Delay {
    wait: Wait,
    reader: Reader,
    /// How many tuples it has taken. That number is the key of the last one's row.
    taken: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Waiting {
    tuple: Vec<u8>,
    wait: i64,
    /// As it was when the tuple came.
    freshness: Freshness,
}

impl Waiting {
    fn due(&self) -> i64 {
        Tuple::new(&self.tuple).ts() + self.wait
    }
}

impl Operator for Delay {
    type State = Waiting;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<Waiting>, out: &mut Output) -> Result<()> {
        let Some(wait) = self.wait.of(&self.reader.read(tuple), out)? else { return Ok(()) };
        self.taken += 1;
        let id = table.entry(&self.taken.to_be_bytes());
        *table.get_mut(id) = Waiting { tuple: tuple.bytes().into(), wait, freshness: out.freshness() };
        table.set_timer(id, Clock::before(tuple.ts() + wait));
        Ok(())
    }

    fn takes_late(&mut self, _: usize, _: Tuple<'_>, _: &Table<Waiting>, _: &Output) -> bool {
        true
    }

    fn timer(&mut self, id: Id, table: &mut Table<Waiting>, out: &mut Output) -> Result<()> {
        let waiting = table.remove(id);
        // The wait was meant, so it does not count towards the age.
        let freshness = crate::overdue::with_age(waiting.freshness, |age| (age - waiting.wait).max(0));
        crate::overdue::emit(freshness, out, |out| {
            out.emit_at(0, waiting.due()).extend(Tuple::new(&waiting.tuple), self.reader.schema());
        });
        Ok(())
    }

    fn step(&mut self, delta: i64, table: &mut Table<Waiting>, _: &mut Output) -> Result<()> {
        table.shift_timers(delta);
        for id in table.ids() {
            let tuple = &mut table.get_mut(id).tuple;
            let ts = Tuple::new(tuple).ts();
            restamp(tuple, ts + delta);
        }
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&self.taken)?)
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.taken = postcard::from_bytes(saved)?;
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<Waiting>, edit: &Edit<'_>) {
        for id in table.ids() {
            let waiting = table.get_mut(id);
            let before = std::mem::take(&mut waiting.tuple);
            Tuple::new(&before).convert(old.reader.schema(), self.reader.schema(), &mut waiting.tuple);
            let tuple = Tuple::new(&waiting.tuple);
            if let Some(wait) = self.wait.length(&self.reader.read(tuple)).filter(|wait| *wait != waiting.wait) {
                let due = edit.deadline(Clock::before(tuple.ts() + wait));
                waiting.wait = due.ms() - tuple.ts();
                table.set_timer(id, due);
            }
        }
    }

    fn explain(
        &mut self,
        event: Event<'_>,
        table: &mut Table<Waiting>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        if let Event::Timer(id) | Event::Standing(id) = event {
            let waiting = table.get(id);
            let tuple = Tuple::new(&waiting.tuple);
            remark.comes_of(tuple);
            let end = if let Event::Timer(_) = event {
                "had waited".into()
            } else {
                format!("waited until {}", remark.time(waiting.due()))
            };
            remark.say(format!("the tuple of {} {end}", remark.time(tuple.ts())));
        }
        let taken = self.taken;
        event.apply(self, table, out)?;
        if let Some(id) = table.find(&self.taken.to_be_bytes()).filter(|_| self.taken > taken) {
            remark.say(format!("it was held until {}", remark.time(table.get(id).due())));
        }
        Ok(())
    }

    fn describe(&self, _: &[u8], waiting: &Waiting) -> serde_json::Value {
        serde_json::json!({ "tuple": Tuple::new(&waiting.tuple).to_json(self.reader.schema()) })
    }
}
