//! `hold`: fires once a condition has been true for some time.

mod batch;
mod explain;

use super::firings::FiringLimit;
use super::packed::{Packed, unpack};
use super::wait::Wait;
use dsm_runtime::expr::Expr;
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{Cell, Columns, Key, Reader, Tuple, key_cells};
use dsm_runtime::{
    Args, Clauses, Clock, Declaration, Edit, Event, Field, Kind, Operator, Output, Parameter, Plan, Problem, Remark,
    Result, Schema, Timing, Type, time,
};
use serde::{Deserialize, Serialize};

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("hold", "Fires once a condition has been true for some time.", plan)
        .details(
            "It emits the latest tuple for which the condition was known, with `since`, when it became true, and \
             `held = true`. False restarts the wait, and so does a value that is now unknown, such as `unavailable`. \
             Any other null changes nothing. Having fired, it waits for `clear:` before it can fire again. Neither an \
             unknown value nor `stale:` clears a key that has fired.",
        )
        .with(Parameter::new("where", Kind::Expr, "The condition.").positional().required())
        .with(
            Parameter::new(
                "for",
                Kind::Expr,
                "How long it must be true; worked out from the tuple that starts the wait.",
            )
            .required(),
        )
        .keyed()
        .with(Parameter::new(
            "clear",
            Kind::Expr,
            "Arms it again. By default that happens when the condition is false.",
        ))
        .with(
            Parameter::new("armed", Kind::Bool, "Whether it starts armed, or first waits for `clear:`.")
                .default("true"),
        )
        .with(Parameter::new(
            "repeat",
            Kind::Duration,
            "Fires again at this interval until it is cleared; once for all that a downtime has missed.",
        ))
        .with(Parameter::new(
            "stale",
            Kind::DurationOrNever,
            "Ends a wait when no tuple has shown the condition to be true for this long.",
        ))
        .with(FiringLimit::parameter())
        .with(
            Parameter::new("cleared", Kind::Bool, "Also emits the tuple that clears it, with `held = false`.")
                .default("false"),
        )
        // Version 2 adds its own bytes, which may be empty.
        .state_version(2, |_, _, bytes| Ok(bytes.into()))
        .example("stuffy = hold(co2 > 1000, for: 10min, clear: co2 < 800, by: room, air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let (input, added) = (args.input(), [Field::new("since", Type::Time), Field::new("held", Type::Bool)]);
    // The input may come from another `hold`, whose two fields are replaced.
    let kept: Vec<usize> = (1..input.fields().len())
        .filter(|&index| added.iter().all(|field| field.name != input.fields()[index].name))
        .collect();
    let output = Schema::new(kept.iter().map(|&index| input.fields()[index].clone()).chain(added))?;
    let hold = Hold {
        condition: args.snippet("where").map_or_else(Expr::null, |snippet| args.condition(snippet)),
        clear: args.snippet("clear").map(|snippet| args.condition(snippet)),
        clauses: ["where", "clear"].map(|name| args.snippet(name).map(|it| args.clauses(it)).unwrap_or_default()),
        wait: Wait::new(args, "for", 0, input)?,
        stale: args.duration_or_never("stale", 1)?.filter(|ms| *ms < i64::MAX),
        key: args.key(input)?,
        reader: Reader::new(input),
        starts_armed: args.flag("armed"),
        emits_cleared: args.flag("cleared"),
        emitter: Emitter {
            kept,
            repeat: args.duration("repeat", 1)?,
            limit: FiringLimit::from_args(args)?,
            firing_since: None,
        },
    };
    Ok(Plan::operator(hold, [output]).keyed(&["since", "held"]).adapts())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Phase {
    /// It has never been cleared. No row is kept in this phase.
    #[default]
    Unarmed,
    Armed,
    /// The condition has been true since this time.
    Waiting(i64),
    Fired(i64),
    /// As `Waiting`, under `stale:`. The key's timer is for the wait's end or for when it goes stale, whichever is first.
    WaitingWhileFresh {
        since: i64,
        due: i64,
        /// When the condition was last shown to be true.
        shown: i64,
    },
}

impl Phase {
    fn first(starts_armed: bool) -> Self {
        if starts_armed { Self::Armed } else { Self::Unarmed }
    }

    /// Since when the condition has been true.
    fn since(self) -> Option<i64> {
        match self {
            Self::Unarmed | Self::Armed => None,
            Self::Waiting(since) | Self::Fired(since) | Self::WaitingWhileFresh { since, .. } => Some(since),
        }
    }

    fn is_waiting(self) -> bool {
        matches!(self, Self::Waiting(_) | Self::WaitingWhileFresh { .. })
    }
}

#[derive(Default, Serialize, Deserialize)]
struct HoldState {
    phase: Phase,
    /// The fields that it passes on, of the latest tuple.
    latest: Packed,
}

struct Emitter {
    kept: Vec<usize>,
    repeat: Option<i64>,
    limit: FiringLimit,
    /// When it first fired after the last tuple of any key.
    firing_since: Option<i64>,
}

impl Emitter {
    fn emit<'a>(fields: impl Iterator<Item = Cell<'a>>, since: i64, held: bool, out: &mut Output) {
        let mut writer = out.emit(0);
        fields.fold(&mut writer, |writer, cell| writer.cell(cell));
        writer.time(since).bool(held);
    }

    fn fire(&mut self, id: Id, table: &mut Table<HoldState>, out: &mut Output) {
        let state = table.get_mut(id);
        let Some(since) = state.phase.since() else { return };
        state.phase = Phase::Fired(since);
        Self::emit(key_cells(&state.latest.bytes), since, true, out);
        let next = self.repeat.and_then(|interval| self.next_repeat(interval, out));
        table.set_timer(id, next.map_or(Clock::NEVER, Clock::before));
    }

    fn next_repeat(&mut self, interval: i64, out: &Output) -> Option<i64> {
        let now = out.now();
        let firings = (now - *self.firing_since.get_or_insert(now)) / interval + 1;
        let missed = (out.present() - now).max(0) / interval;
        self.limit.allows_more(firings, out).then_some(now + (missed + 1) * interval)
    }
}

struct Hold {
    condition: Expr,
    clear: Option<Expr>,
    /// Those of the condition, and of `clear:`.
    clauses: [Clauses; 2],
    wait: Wait,
    stale: Option<i64>,
    key: Key,
    reader: Reader,
    starts_armed: bool,
    emits_cleared: bool,
    emitter: Emitter,
}

impl Hold {
    /// Under `stale:`, notes that a waiting key's condition was true at this time. Gives when its timer must then fire.
    fn refresh(&self, shown: i64, id: Id, table: &mut Table<HoldState>) -> Option<Clock> {
        let stale = self.stale?;
        let (since, due) = match table.get(id).phase {
            Phase::Waiting(since) => (since, table.timer(id)?.ms()),
            Phase::WaitingWhileFresh { since, due, .. } => (since, due),
            _ => return None,
        };
        table.get_mut(id).phase = Phase::WaitingWhileFresh { since, due, shown };
        Some(Clock::before(due.min(shown + stale)))
    }

    /// Converts the row of a key whose condition has been true `since` then.
    fn take_over_key(&mut self, old: &Self, since: i64, id: Id, table: &mut Table<HoldState>, edit: &Edit<'_>) {
        let timer = table.timer(id);
        let state = table.get_mut(id);
        let old_tuple = unpack(&state.latest.bytes, &old.emitter.kept, old.reader.schema(), since);
        let mut tuple = Vec::new();
        Tuple::new(&old_tuple).convert(old.reader.schema(), self.reader.schema(), &mut tuple);
        let mut old_reader = old.reader.clone();
        let old_row = old_reader.read(Tuple::new(&old_tuple));
        let row = self.reader.read(Tuple::new(&tuple));
        state.latest.bytes.clear();
        self.emitter.kept.iter().for_each(|&index| state.latest.push(row.cell(index)));

        if state.phase == Phase::Fired(since) {
            let next = match (timer, old.emitter.repeat, self.emitter.repeat) {
                (_, before, now) if before == now => return,
                (_, _, None) => Clock::NEVER,
                (Some(due), Some(before), Some(now)) => due.shifted(now - before),
                (_, _, Some(now)) => Clock::before(edit.now + now),
            };
            table.set_timer(id, edit.deadline(next));
        } else if old.condition.holds(&old_row) && self.condition.truth(&row) == Some(false) {
            state.phase = Phase::Armed;
            table.clear_timer(id);
        } else if let Some(wait) = self.wait.length(&row).filter(|wait| Some(*wait) != old.wait.length(&old_row)) {
            table.set_timer(id, edit.deadline(Clock::before(since + wait)));
        }
    }
}

impl Operator for Hold {
    type State = HoldState;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<HoldState>, out: &mut Output) -> Result<()> {
        self.emitter.firing_since = None;
        let row = self.reader.read(tuple);
        let (key, truth) = (self.key.of(&row), self.condition.truth(&row));
        // A key in its first phase has no row, so a quiet one costs nothing.
        let (first, found) = (Phase::first(self.starts_armed), table.find(key));
        let before = found.map_or(first, |id| table.get(id).phase);
        let mut phase = before;
        if matches!(phase, Phase::Unarmed | Phase::Fired(_))
            && self.clear.as_ref().map_or(truth == Some(false), |clear| clear.holds(&row))
        {
            if let (Phase::Fired(since), true) = (phase, self.emits_cleared) {
                Emitter::emit(self.emitter.kept.iter().map(|&index| row.cell(index)), since, false, out);
            }
            phase = Phase::Armed;
        }
        let mut wait = None;
        match (phase, truth) {
            (Phase::Armed, Some(true)) => {
                wait = self.wait.of(&row, out)?.inspect(|_| phase = Phase::Waiting(tuple.ts()))
            }
            (_, Some(false)) if phase.is_waiting() => phase = Phase::Armed,
            (_, None) if phase.is_waiting() && self.condition.reads_unknown(&row) => phase = Phase::Armed,
            _ => {}
        }
        if phase == first {
            found.map(|id| table.remove(id));
            return Ok(());
        }
        let id = table.entry(key);
        let state = table.get_mut(id);
        state.phase = phase;
        if truth.is_some() && phase != Phase::Armed {
            state.latest.bytes.clear();
            self.emitter.kept.iter().for_each(|&index| state.latest.push(row.cell(index)));
        }
        match wait {
            Some(0) => self.emitter.fire(id, table, out),
            Some(wait) => table.set_timer(id, Clock::before(tuple.ts() + wait)),
            None if phase != before => table.clear_timer(id),
            None => {
                // Repeats that had reached their limit go on.
                if let (Phase::Fired(_), Some(interval), None) = (phase, self.emitter.repeat, table.timer(id)) {
                    table.set_timer(id, Clock::before(tuple.ts() + interval));
                }
            }
        }
        if truth == Some(true)
            && let Some(timer) = self.refresh(tuple.ts(), id, table)
        {
            table.set_timer(id, timer);
        }
        Ok(())
    }

    fn columns(&self) -> Option<Vec<usize>> {
        let conditions = self.clear.iter().chain([&self.condition]);
        self.fixed_wait()
            .map(|_| conditions.flat_map(Expr::columns).chain(self.key.indexes().iter().copied()).collect())
    }

    fn batch(&mut self, columns: &Columns<'_>, table: &mut Table<HoldState>, out: &mut Output) -> bool {
        self.take_batch(columns, table, out)
    }

    fn timer(&mut self, id: Id, table: &mut Table<HoldState>, out: &mut Output) -> Result<()> {
        let is_stale = match (table.get(id).phase, self.stale) {
            (Phase::WaitingWhileFresh { due, shown, .. }, Some(stale)) => shown + stale < due,
            _ => false,
        };
        if !is_stale {
            self.emitter.fire(id, table, out);
        } else if self.starts_armed {
            table.remove(id);
        } else {
            table.get_mut(id).phase = Phase::Armed;
        }
        Ok(())
    }

    fn step(&mut self, delta: i64, table: &mut Table<HoldState>, _: &mut Output) -> Result<()> {
        table.shift_timers(delta);
        for id in table.ids() {
            match &mut table.get_mut(id).phase {
                Phase::Unarmed | Phase::Armed => {}
                Phase::Waiting(since) | Phase::Fired(since) => *since += delta,
                Phase::WaitingWhileFresh { since, due, shown } => {
                    [since, due, shown].into_iter().for_each(|time| *time += delta);
                }
            }
        }
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>> {
        let firing_since = self.emitter.repeat.and(self.emitter.firing_since);
        Ok(firing_since.map_or(Vec::new(), |ts| ts.to_le_bytes().into()))
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.emitter.firing_since = saved.try_into().ok().map(i64::from_le_bytes);
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<HoldState>, edit: &Edit<'_>) {
        for id in table.ids() {
            let mut last_shown = edit.now;
            if let Phase::WaitingWhileFresh { since, due, shown } = table.get(id).phase {
                last_shown = shown;
                table.get_mut(id).phase = Phase::Waiting(since);
                table.set_timer(id, Clock::before(due));
            }
            match table.get(id).phase.since() {
                Some(since) => self.take_over_key(old, since, id, table, edit),
                None => table.get_mut(id).latest.bytes.clear(),
            }
            if let Some(timer) = self.refresh(last_shown, id, table) {
                table.set_timer(id, edit.deadline(timer));
            }
        }
    }

    fn explain(
        &mut self,
        event: Event<'_>,
        table: &mut Table<HoldState>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        self.explain_event(event, table, out, remark)
    }

    fn describe(&self, key: &[u8], state: &HoldState) -> serde_json::Value {
        let (phase, since) = match state.phase {
            Phase::Unarmed => ("not armed; waiting for `clear:`", None),
            Phase::Armed => ("armed; the condition is not true", None),
            Phase::Waiting(since) | Phase::WaitingWhileFresh { since, .. } => {
                ("true, but not yet for long enough", Some(since))
            }
            Phase::Fired(since) => ("fired; waiting to be cleared", Some(since)),
        };
        let fields = self
            .emitter
            .kept
            .iter()
            .map(|&index| &self.reader.schema().fields()[index])
            .zip(key_cells(&state.latest.bytes));
        let latest: Option<serde_json::Value> =
            since.map(|_| fields.map(|(field, cell)| (field.name.as_str(), cell.value(field.ty).to_json())).collect());
        serde_json::json!({ "key": self.key.to_json(key), "phase": phase, "since": since.map(time::to_iso), "latest": latest })
    }

    fn describe_absent(&self) -> Option<&'static str> {
        Some(if self.starts_armed { "armed; the condition is not true" } else { "not armed; waiting for `clear:`" })
    }
}
