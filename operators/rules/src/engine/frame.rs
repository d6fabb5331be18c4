//! A match in the making: the value of each variable, and the times of each atom.

use super::rows::Times;
use crate::compile::{TURNS, VARIABLES};
use crate::logic::Formula;
use crate::program::{Branch, CellTest, Extent, Filter, Index, Operand};
use dsm_runtime::expr::{Env, Expr, Slot};
use dsm_runtime::tuple::{Cell, key_cells, pack, short, tag};
use dsm_runtime::{Type, Value, time};

/// Appends a cell to a field that may be a float, so that equal values have equal bytes.
#[inline(always)]
pub fn pack_as(cell: Cell<'_>, is_float: bool, bytes: &mut Vec<u8>) {
    match is_float.then(|| cell.float()).flatten() {
        Some(x) => Cell { tag: tag::DOUBLE, payload: &(x + 0.0).to_le_bytes() }.pack(bytes),
        None => cell.pack(bytes),
    }
}

pub fn cell_at(cells: &[u8], index: usize) -> Cell<'_> {
    key_cells(cells).nth(index).unwrap_or(Cell::NULL)
}

#[inline(always)]
fn only_cell(bytes: &[u8]) -> Cell<'_> {
    bytes.split_first().map_or(Cell::NULL, |(&tag, payload)| Cell { tag, payload })
}

#[inline(always)]
fn equal(a: Cell<'_>, b: Cell<'_>, are_floats: bool) -> bool {
    if are_floats { a.float() == b.float() } else { a.tag == b.tag && short::equal(a.payload, b.payload) }
}

pub struct Frame {
    pub slots: Vec<Vec<u8>>,
    pub times: Vec<Times>,
    /// The stream's time less the engine's, which a step of the wall clock does not move.
    pub skew: i64,
}

impl Frame {
    pub fn new(branches: &[Branch]) -> Self {
        let most = |size: fn(&Branch) -> usize| branches.iter().map(size).max().unwrap_or(0);
        let slots = most(|branch| branch.slots.len());
        let atoms = most(|branch| branch.atoms);
        Self { slots: vec![Vec::new(); slots], times: vec![Times::default(); atoms], skew: 0 }
    }

    /// Binds an atom to an event or a version, if that passes the filter.
    #[inline(always)]
    pub fn admits<'a>(
        &mut self,
        branch: &Branch,
        atom: usize,
        filter: &Filter,
        times: Times,
        mut cells: impl Iterator<Item = Cell<'a>>,
    ) -> bool {
        let mut cell = Cell::NULL;
        let mut taken = 0;
        for (index, test) in &filter.tests {
            while taken <= *index {
                cell = cells.next().unwrap_or(Cell::NULL);
                taken += 1;
            }
            let passes = match *test {
                CellTest::Bind { slot, is_float, required } => {
                    let slot = &mut self.slots[slot];
                    slot.clear();
                    pack_as(cell, is_float, slot);
                    !(required && cell.is_null())
                }
                CellTest::Same { slot, is_float } => {
                    !cell.is_null() && equal(cell, only_cell(&self.slots[slot]), is_float)
                }
                CellTest::Is(ref constant) => equal(cell, only_cell(constant), constant[0] == tag::DOUBLE),
            };
            if !passes {
                return false;
            }
        }
        self.times[atom] = times;
        filter.conditions.iter().all(|condition| self.holds(branch, condition))
    }

    #[inline(always)]
    pub fn point(&self, point: usize) -> i64 {
        self.times[point / 2].at[point % 2]
    }

    #[inline(always)]
    fn holds(&self, branch: &Branch, formula: &Formula<Expr>) -> bool {
        match *formula {
            Formula::Gap { from, to, most } => 2 * (self.point(to) - self.point(from)) <= most,
            _ => self.compound_holds(branch, formula),
        }
    }

    fn compound_holds(&self, branch: &Branch, formula: &Formula<Expr>) -> bool {
        let turn = |point: usize| self.times[point / 2].turns[point % 2];
        match formula {
            Formula::Gap { .. } => self.holds(branch, formula),
            &Formula::Handled { first, second, wanted } => (turn(first) < turn(second)) == wanted,
            Formula::Value(condition) => condition.holds(&View(self, &branch.slots)),
            Formula::All(parts) => parts.iter().all(|part| self.holds(branch, part)),
            Formula::Any(parts) => parts.iter().any(|part| self.holds(branch, part)),
        }
    }

    #[inline(always)]
    pub fn append(&self, branch: &Branch, sources: &[Operand], bytes: &mut Vec<u8>) {
        for source in sources {
            match source {
                Operand::Slot(slot) => only_cell(&self.slots[*slot]).pack(bytes),
                Operand::Constant(constant) => bytes.extend_from_slice(constant),
                Operand::Computed(expr) => pack(bytes, &expr.eval(&View(self, &branch.slots))),
            }
        }
    }

    #[inline(always)]
    pub fn append_slots(&self, slots: &[usize], bytes: &mut Vec<u8>) {
        slots.iter().for_each(|&slot| only_cell(&self.slots[slot]).pack(bytes));
    }

    #[inline(always)]
    pub fn key<'a>(&self, branch: &Branch, index: &Index, key: &'a mut Vec<u8>) -> &'a [u8] {
        key.clear();
        key.extend_from_slice(&index.digest.to_le_bytes());
        self.append(branch, &index.values, key);
        key
    }

    /// The match, as expressions read it.
    pub fn view<'a>(&'a self, branch: &'a Branch) -> impl Env {
        View(self, &branch.slots)
    }

    /// Appends a part of the match.
    pub fn save(&self, extent: &Extent, bytes: &mut Vec<u8>) {
        extent.atoms.iter().for_each(|&atom| bytes.extend_from_slice(&self.times[atom].to_bytes()));
        self.append_slots(&extent.slots, bytes);
    }

    pub fn load(&mut self, extent: &Extent, mut bytes: &[u8]) {
        for &atom in &extent.atoms {
            (self.times[atom], bytes) = Times::split(bytes).unwrap_or_default();
        }
        for (&slot, cell) in extent.slots.iter().zip(key_cells(bytes)) {
            self.slots[slot].clear();
            cell.pack(&mut self.slots[slot]);
        }
    }

    /// The times of a match that ends now. Its own turn is still to come.
    #[inline(always)]
    pub fn span(&self, branch: &Branch, now: i64) -> Times {
        let begins = branch.events.iter().map(|&atom| (self.times[atom].at[0], self.times[atom].turns[0]));
        let (begin, turn) = begins.min().unwrap_or((now, 0));
        Times { at: [begin, now], turns: [turn, 0] }
    }
}

struct View<'a>(&'a Frame, &'a [Option<Type>]);

impl Env for View<'_> {
    fn value(&self, slot: Slot) -> Value<'_> {
        match slot.group {
            VARIABLES => only_cell(&self.0.slots[slot.index]).value(self.1[slot.index].unwrap_or(Type::String)),
            TURNS => Value::Int(self.0.times[slot.index].turn() as i64),
            _ => Value::time((self.0.point(slot.index) + self.0.skew).min(time::MAX)),
        }
    }
}
