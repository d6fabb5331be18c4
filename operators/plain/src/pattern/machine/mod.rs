//! `machine`: moves each key between named states.
//!
//! [`parse`] reads the body, and [`chart`] checks it and says where a tuple or a wait leads.

mod chart;
mod explain;
mod parse;

use super::firings::FiringLimit;
use chart::{BODY, Chart, Stay};
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{Freshness, Key, Reader, Tuple, key_cells};
use dsm_runtime::{
    Args, Clock, Declaration, Edit, Event, Field, Kind, Operator, Output, Parameter, Plan, Problem, RECENT, Remark,
    Result, Schema, Timing, Type, time,
};
use serde_json::{Value as Json, json};

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("machine", "Moves each key between named states, and emits each change.", plan)
        .details(include_str!("help.md"))
        .with(Parameter::new(BODY, Kind::Body, "The transitions.").positional().required())
        .keyed()
        .with(FiringLimit::parameter())
        .example("door = machine({ shut -> ajar: open; ajar -> forgotten: after 10min; * -> shut: not open; }, by: room, doors);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let input = args.input();
    let key = args.key(input)?;
    let chart = Chart::compile(args, &key).map_err(|problem| problem.in_parameter(BODY))?;
    let added = ["from", "state"].map(|name| Field::new(name, Type::String));
    let output = Schema::new(key.fields().iter().cloned().chain(added))
        .map_err(|problem| problem.hint("rename the key in a `select` first").in_parameter("by"))?;
    let reader = Reader::first(input, chart.reach());
    let machine = Machine { chart, key, reader, limit: FiringLimit::from_args(args)?, cycling_since: None };
    Ok(Plan::operator(machine, [output]).keyed(&["from", "state"]).named_fields_only().adapts())
}

struct Machine {
    chart: Chart,
    key: Key,
    reader: Reader,
    limit: FiringLimit,
    /// When a key first moved along a cycle after the last tuple of any key.
    cycling_since: Option<i64>,
}

/// None only before a key's first tuple.
type Stays = Table<Option<Stay>>;

impl Machine {
    fn emit(&self, key: &[u8], from: usize, to: usize, out: &mut Output) {
        let mut writer = out.emit(0);
        key_cells(key).fold(&mut writer, |writer, cell| writer.cell(cell));
        writer.text(&self.chart.states[from]).text(&self.chart.states[to]);
    }

    fn enter(&self, stay: Stay, id: Id, table: &mut Stays) {
        *table.get_mut(id) = Some(stay);
        let deadline = self.chart.deadline(stay, table.key(id));
        table.set_timer(id, deadline.map_or(Clock::NEVER, Clock::before));
    }
}

impl Operator for Machine {
    type State = Option<Stay>;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Stays, out: &mut Output) -> Result<()> {
        self.cycling_since = None;
        let now = tuple.ts();
        let row = self.reader.read(tuple);
        let id = table.entry(self.key.of(&row));
        let is_waiting = table.timer(id).is_some();
        let stay = match *table.get(id) {
            None => Stay { state: 0, since: now },
            Some(stay) if is_waiting && stay.since <= now => stay,
            // A key on a cycle may have skipped rounds in a downtime, or have stopped at the limit of firings.
            Some(stay) => self.chart.on_cycle_at(now, stay, table.key(id)),
        };
        match self.chart.next(stay.state, &row) {
            Some(to) => {
                if to != stay.state {
                    self.emit(table.key(id), stay.state, to, out);
                }
                self.enter(Stay { state: to, since: now }, id, table);
            }
            None if is_waiting => {}
            None => self.enter(stay, id, table),
        }
        Ok(())
    }

    fn timer(&mut self, id: Id, table: &mut Stays, out: &mut Output) -> Result<()> {
        let key = table.key(id);
        let Some(Stay { state: from, .. }) = *table.get(id) else { return Ok(()) };
        let Some(timeout) = self.chart.timeout(from, key) else { return Ok(()) };
        let now = out.now();
        let present = if out.present() - now > RECENT { out.present() } else { now };
        let cycle = self.chart.cycle(timeout.to, key);
        let skipped = cycle.map_or(0, |cycle| (present - now) / cycle.period * cycle.period);
        let stay = Stay { state: timeout.to, since: now + skipped };
        if self.chart.deadline(stay, key).is_some_and(|deadline| deadline <= present) {
            // The state is already over, so it is no news.
            crate::overdue::emit(Freshness::NEW, out, |out| self.emit(key, from, stay.state, out));
        } else {
            self.emit(key, from, stay.state, out);
        }
        self.enter(stay, id, table);
        if let Some(cycle) = cycle {
            let rounds = (now - *self.cycling_since.get_or_insert(now)) / cycle.period;
            if !self.limit.allows_more(rounds * cycle.changes + 1, out) {
                table.clear_timer(id);
            }
        }
        Ok(())
    }

    fn step(&mut self, delta: i64, table: &mut Stays, _: &mut Output) -> Result<()> {
        table.shift_timers(delta);
        for id in table.ids() {
            table.get_mut(id).iter_mut().for_each(|stay| stay.since += delta);
        }
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>> {
        Ok(self.cycling_since.map_or(Vec::new(), |ts| ts.to_le_bytes().into()))
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.cycling_since = saved.try_into().ok().map(i64::from_le_bytes);
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Stays, edit: &Edit<'_>) {
        let mut homeless = 0;
        for id in table.ids() {
            let Some(before) = *table.get(id) else { continue };
            let Some(state) = self.chart.states.iter().position(|name| *name == old.chart.states[before.state]) else {
                table.remove(id);
                homeless += 1;
                continue;
            };
            let stay = Stay { state, ..before };
            *table.get_mut(id) = Some(stay);
            let deadline = self.chart.deadline(stay, table.key(id));
            if deadline != old.chart.deadline(before, table.key(id)) {
                table.set_timer(id, edit.deadline(deadline.map_or(Clock::NEVER, Clock::before)));
            }
        }
        if homeless > 0 {
            let message = || format!("the edit removed the state of {homeless} of its keys, which start afresh");
            edit.out.reporter().warn_of("restarted", homeless, message);
        }
    }

    fn explain(&mut self, event: Event<'_>, table: &mut Stays, out: &mut Output, remark: &mut Remark) -> Result<()> {
        self.explain_event(event, table, out, remark)
    }

    fn describe(&self, key: &[u8], stay: &Option<Stay>) -> Json {
        let state = stay.map(|stay| &self.chart.states[stay.state]);
        json!({ "key": self.key.to_json(key), "state": state, "since": stay.map(|stay| time::to_iso(stay.since)) })
    }

    fn overview(&self, table: &Stays) -> serde_json::Map<String, Json> {
        let Chart { states, transitions, .. } = &self.chart;
        let mut counts = vec![0_usize; states.len()];
        table.ids().into_iter().filter_map(|id| *table.get(id)).for_each(|stay| counts[stay.state] += 1);
        let counted = states.iter().zip(counts).map(|(name, keys)| json!({ "name": name, "keys": keys }));
        let arrows = transitions.iter().map(|transition| {
            let from: Vec<&String> = transition.from.iter().map(|&state| &states[state]).collect();
            let from = if from.is_empty() { json!("*") } else { json!(from) };
            json!({ "from": from, "to": states[transition.to], "when": transition.text })
        });
        let chart = json!({ "states": counted.collect::<Json>(), "transitions": arrows.collect::<Json>() });
        [("chart".to_string(), chart)].into_iter().collect()
    }

    fn describe_absent(&self) -> Option<&'static str> {
        Some("in the first state")
    }
}
