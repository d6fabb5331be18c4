//! The events that rules cause. Each goes to its output at once, and then waits for its turn.

use super::chains::Chains;
use super::frame::{Frame, pack_as};
use super::rows::Times;
use crate::program::{Branch, EventOrigin, Operand, Program};
use dsm_runtime::tuple::{Cell, key_cells, tag};
use dsm_runtime::{Output, Type};

/// How many spare buffers to keep, and how large.
const SPARES: usize = 256;
const SPARE_BYTES: usize = 1024;

pub struct Event {
    pub kind: usize,
    /// Its turns are zero until it is handled, except for a version.
    pub times: Times,
    pub cells: Vec<u8>,
    pub depth: u32,
    /// See [`Chains::is_muted`].
    pub is_muted: bool,
}

#[derive(Default)]
pub struct Outbox {
    /// The next to be handled is last, except that those of the event in hand are in the order of their causes.
    pub events: Vec<Event>,
    /// How many reactions have led to the event in hand.
    pub depth: u32,
    pub chains: Chains,
    spares: Vec<Vec<u8>>,
}

#[inline(always)]
pub fn pack_time(ms: i64, cells: &mut Vec<u8>) {
    cells.push(tag::DATETIME);
    cells.extend_from_slice(&ms.to_le_bytes());
}

impl Outbox {
    #[inline]
    pub fn buffer(&mut self) -> Vec<u8> {
        self.spares.pop().unwrap_or_default()
    }

    #[inline]
    pub fn recycle(&mut self, mut buffer: Vec<u8>) {
        if self.spares.len() < SPARES && (1..=SPARE_BYTES).contains(&buffer.capacity()) {
            buffer.clear();
            self.spares.push(buffer);
        }
    }

    /// Makes an event, whose cells after `ts` are those that `fill` appends.
    #[inline(always)]
    pub fn publish(
        &mut self,
        program: &Program,
        index: usize,
        times: Times,
        out: &mut Output,
        fill: impl FnOnce(&mut Vec<u8>),
    ) {
        let kind = &program.kinds[index];
        let mut cells = self.buffer();
        pack_time(out.now(), &mut cells);
        let start = cells.len();
        fill(&mut cells);
        let is_muted = self.chains.is_muted;
        if is_muted {
            out.reporter().count("missed", u64::from(kind.output.is_some()));
        } else if let Some(output) = kind.output {
            let mut writer = out.emit(output);
            key_cells(&cells[start..])
                .take(program.outputs[output].payload().len())
                .for_each(|cell| _ = writer.cell(cell));
        }
        if kind.triggers.is_empty() && !matches!(kind.origin, EventOrigin::Action(..) | EventOrigin::Mark) {
            self.recycle(cells);
        } else {
            self.events.push(Event { kind: index, times, cells, depth: self.depth, is_muted });
        }
    }

    #[inline(always)]
    pub fn derive(
        &mut self,
        program: &Program,
        branch: &Branch,
        (kind, values): (usize, &[Operand]),
        frame: &Frame,
        out: &mut Output,
    ) {
        let times = frame.span(branch, out.now() - frame.skew);
        let was_muted = self.chains.is_muted;
        // What a later round detects for the first time is news.
        self.chains.is_muted &= self.chains.repeats(branch.digest);
        self.publish(program, kind, times, out, |cells| {
            pack_time(times.at[0] + frame.skew, cells);
            frame.append(branch, values, cells);
        });
        self.chains.is_muted = was_muted;
    }
}

/// Appends a cell as a field of this type has it.
pub fn pack_field(cell: Cell<'_>, ty: Option<Type>, cells: &mut Vec<u8>) {
    pack_as(cell, ty == Some(Type::Float), cells);
}
