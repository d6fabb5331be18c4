//! The operator. It knows plain rules only.
//!
//! An event is handled in three parts: it is offered to each trigger of its kind, which only collects matches; then the heads of
//! those are carried out; then the events that they caused are handled, in order, each with all that it causes.

mod actions;
mod chains;
mod edit;
mod explain;
mod frame;
mod groups;
mod inspect;
mod matching;
mod objects;
mod outbox;
mod rows;
mod search;
mod storing;
mod tables;

use dsm_runtime::tuple::pack;

use crate::program::{EventOrigin, Implied, Input, Program};
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{Freshness, Tuple, key_cells};
use dsm_runtime::{Clock, Edit, Error, Event, Operator, Output, Remark, Result, Timing, Value};
use frame::Frame;
use outbox::Outbox;
use rows::{Row, Times};
use serde::{Deserialize, Serialize};
use std::cell::Cell;

/// The most reactions that can follow one from the other in one millisecond.
const MAX_DEPTH: u32 = 1000;
/// The most events that one tuple or deadline can cause.
const MAX_CAUSED: usize = 10_000_000;

/// What is saved besides the table.
#[derive(Default, Serialize, Deserialize)]
struct Counters {
    /// Numbers the events, the versions and the waiting matches.
    turn: u64,
    actions: u64,
}

pub struct Engine {
    program: Program,
    memory: WorkingMemory,
}

struct WorkingMemory {
    counters: Counters,
    /// The rules that the table was filled under, until it has been fitted to today's.
    earlier: Option<edit::ProgramSummary>,
    /// For one key.
    max_events: usize,
    /// Why the run must end, once the tuple or timer in hand has been handled.
    failure: Option<Error>,
    /// The tuple or timer in hand has lost something that a group may need.
    has_lost: Cell<bool>,
    /// Starts the ids of this operator's actions.
    tag: u16,
    frame: Frame,
    outbox: Outbox,
    /// The matches of the event in hand, and their frames.
    matches: Vec<matching::Match>,
    frames: Vec<u8>,
    key: Vec<u8>,
    cells: Vec<u8>,
}

/// The handling of one tuple or timer.
struct Evaluation<'a> {
    program: &'a Program,
    memory: &'a mut WorkingMemory,
    table: &'a mut Table<Row>,
    out: &'a mut Output,
    /// In the engine's time.
    now: i64,
}

impl Engine {
    pub fn new(program: Program, name: &str, max_events: usize) -> Self {
        let memory = WorkingMemory {
            counters: Counters::default(),
            earlier: None,
            max_events,
            failure: None,
            has_lost: Cell::new(false),
            tag: (crate::digest(name) >> 24) as u16,
            frame: Frame::new(&program.branches),
            outbox: Outbox::default(),
            matches: Vec::new(),
            frames: Vec::new(),
            key: Vec::new(),
            cells: Vec::new(),
        };
        Self { program, memory }
    }

    #[inline(always)]
    fn run<'a>(&'a mut self, table: &'a mut Table<Row>, out: &'a mut Output) -> Evaluation<'a> {
        self.memory.outbox.depth = 0;
        Evaluation {
            program: &self.program,
            now: out.now() - self.memory.frame.skew,
            memory: &mut self.memory,
            table,
            out,
        }
    }
}

impl Evaluation<'_> {
    #[inline]
    fn next_turn(&mut self) -> u64 {
        self.memory.counters.turn += 1;
        self.memory.counters.turn
    }

    /// A moment is twice its millisecond, and one more after that millisecond's tuples.
    fn set_timer(&mut self, id: Id, moment: i64) {
        let ms = (moment >> 1) + self.memory.frame.skew;
        self.table.set_timer(id, if moment & 1 == 0 { Clock::before(ms) } else { Clock::after(ms) });
    }

    /// Whether something new can have a row. The rest of the table is for the actions in flight, which must never lose theirs.
    #[inline]
    fn has_room(&self) -> bool {
        self.is_below(8)
    }

    /// Whether the table is less than so many tenths full. If not, the caller refuses something.
    #[inline]
    fn is_below(&self, tenths: u64) -> bool {
        let limit = self.table.limit();
        let has_room = 10 * (self.table.len() as u64) < tenths * limit as u64;
        if !has_room {
            let message = || {
                format!("near its limit of {limit} keys, so an event, object or action was refused; see `max_keys:`")
            };
            self.out.reporter().warn("refused", message);
            self.memory.has_lost.set(true);
        }
        has_room
    }

    #[inline(always)]
    fn input(&mut self, input: &Input, tuple: Tuple<'_>) -> Result<()> {
        for (state, sources) in &input.feeds {
            self.feed(&self.program.states[*state], sources, tuple, &input.schema);
            self.drain()?;
        }
        if self.is_rereading() {
            return Ok(());
        }
        let triggers = &self.program.kinds[input.kind].triggers;
        let times = Times::instant(self.now, self.next_turn());
        if input.implied.is_empty() {
            triggers.iter().for_each(|trigger| self.offer(trigger, times, tuple.cells(&input.schema)));
        } else {
            let mut cells = self.memory.outbox.buffer();
            tuple.cells(&input.schema).for_each(|cell| cell.pack(&mut cells));
            for implied in &input.implied {
                match implied {
                    Implied::Id => pack(&mut cells, &Value::text(self.id(times.turn()))),
                    Implied::ReceptionTime => pack(&mut cells, &Value::Time(tuple.ts())),
                }
            }
            triggers.iter().for_each(|trigger| self.offer(trigger, times, key_cells(&cells)));
            self.memory.outbox.recycle(cells);
        }
        self.settle()
    }

    /// Carries out the matches that have been collected, and all that follows.
    #[inline(always)]
    fn settle(&mut self) -> Result<()> {
        if self.memory.matches.is_empty() && self.memory.outbox.events.is_empty() {
            return Ok(());
        }
        self.conclude();
        self.drain()
    }

    fn drain(&mut self) -> Result<()> {
        let mut first_new = 0;
        for handled in 0.. {
            self.memory.outbox.events[first_new..].reverse();
            let Some(outbox::Event { kind, mut times, cells, depth, is_muted }) = self.memory.outbox.events.pop()
            else {
                break;
            };
            let kind = &self.program.kinds[kind];
            if depth > MAX_DEPTH || handled > MAX_CAUSED {
                let name = crate::syntax::spelled(&kind.name);
                let time = dsm_runtime::time::to_iso(self.out.now());
                return Err(Error::new(format!(
                    "a chain of reactions through `{name}` never lets time advance from {time}; give it a condition or a delay"
                )));
            }
            first_new = self.memory.outbox.events.len();
            self.memory.outbox.depth = depth;
            self.memory.outbox.chains.is_muted = is_muted;
            if times.turn() == 0 {
                let turn = self.next_turn();
                times.turns = [if times.turns[0] == 0 { turn } else { times.turns[0] }, turn];
            }
            self.record(kind, times, &cells);
            kind.triggers.iter().for_each(|trigger| self.offer(trigger, times, key_cells(&cells)));
            self.conclude();
            if let EventOrigin::Action(action, phase) = kind.origin {
                self.after(&self.program.actions[action], phase, &cells);
            }
            self.memory.outbox.recycle(cells);
        }
        self.memory.outbox.depth = 0;
        Ok(())
    }
}

impl Operator for Engine {
    type State = Row;

    const TAKES_TABLES_AGAIN: bool = true;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    #[inline]
    fn tuple(&mut self, input: usize, tuple: Tuple<'_>, table: &mut Table<Row>, out: &mut Output) -> Result<()> {
        let mut run = self.run(table, out);
        run.input(&run.program.inputs[input], tuple)?;
        run.note_losses();
        self.memory.failure.take().map_or(Ok(()), Err)
    }

    fn timer(&mut self, id: Id, table: &mut Table<Row>, out: &mut Output) -> Result<()> {
        let mut run = self.run(table, out);
        match run.table.get(id) {
            Row::Events(_) => run.sweep(id),
            Row::Object(_) => run.forget_versions(id),
            Row::Instance(_) => run.retire(id),
            Row::Due(_) => run.resume(id),
            _ if rows::split_key(run.table.key(id)).0 == rows::EDIT => run.follow_edit(id)?,
            _ => drop(run.table.remove(id)),
        }
        let result = run.settle();
        run.note_losses();
        run.memory.outbox.chains.end();
        run.out.set_freshness(Freshness::NEW);
        result.and(self.memory.failure.take().map_or(Ok(()), Err))
    }

    /// An action in flight must reach its outcome, so it keeps its row and its deadlines.
    fn can_lose(row: &Row) -> bool {
        matches!(row, Row::Events(_) | Row::Object(_))
    }

    fn step(&mut self, delta: i64, table: &mut Table<Row>, _: &mut Output) -> Result<()> {
        self.memory.frame.skew += delta;
        table.shift_timers(delta);
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>> {
        let today = self.memory.earlier.is_none().then(|| edit::ProgramSummary::of(&self.program));
        let saved = postcard::to_stdvec(&(
            &self.memory.counters,
            self.memory.frame.skew,
            self.memory.earlier.as_ref().or(today.as_ref()),
        ))?;
        let chains = &self.memory.outbox.chains;
        Ok(if chains.is_empty() { saved } else { postcard::to_extend(chains, saved)? })
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        let chains;
        ((self.memory.counters, self.memory.frame.skew, self.memory.earlier), chains) =
            postcard::take_from_bytes(saved)?;
        if !chains.is_empty() {
            self.memory.outbox.chains = postcard::from_bytes(chains)?;
        }
        Ok(())
    }

    fn restored(&mut self, table: &mut Table<Row>) {
        let is_pending = table.find(&rows::EDIT.to_le_bytes()).is_some();
        self.memory.earlier.take_if(|earlier| earlier.digest == self.program.digest && !is_pending);
        if self.memory.earlier.is_some() {
            let id = table.entry(&rows::EDIT.to_le_bytes());
            table.set_timer(id, Clock::START);
        }
    }

    fn forget_table(&mut self, input: usize, table: &mut Table<Row>, _: &Edit<'_>) {
        for (state, _) in &self.program.inputs[input].feeds {
            tables::forget_objects(&self.program.states[*state], table);
        }
    }

    fn explain(
        &mut self,
        event: Event<'_>,
        table: &mut Table<Row>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        self.explain_event(event, table, out, remark)
    }

    fn overview(&self, table: &Table<Row>) -> serde_json::Map<String, serde_json::Value> {
        inspect::Inspector { program: &self.program, skew: self.memory.frame.skew }.overview(table)
    }
}
