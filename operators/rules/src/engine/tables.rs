//! Fills a state again from a lookup table that is read again.
//!
//! An object that only the table has written goes, and comes back if it still has a row. One that has been changed since
//! stays, and takes its row's values in the fields that no rule writes.

use super::Evaluation;
use super::actions::NULL;
use super::objects::index_key;
use super::rows::{Row, split_key};
use crate::program::{Change, CompiledHead, ObjectType, Operand};
use dsm_runtime::state::Table;
use dsm_runtime::time;

/// A version that begins before this is from a table. Steps of the wall clock move that beginning, but by far less.
const BEFORE_ALL_EVENTS: i64 = time::MIN / 2;

pub(super) fn forget_objects(state: &ObjectType, table: &mut Table<Row>) {
    let keys = table.ids().into_iter().map(|id| table.key(id)).filter(|key| split_key(key).0 == state.digest);
    for key in keys.map(<[u8]>::to_vec).collect::<Vec<_>>() {
        let Some(id) = table.find(&key) else { continue };
        let Row::Object(object) = table.get(id) else { continue };
        if object.current.first().is_none_or(|(times, _)| times.at[0] >= BEFORE_ALL_EVENTS) {
            continue;
        }
        let serial = object.serial;
        let versions = object.past.iter().chain(object.current.iter());
        let listings: Vec<Vec<u8>> =
            versions.flat_map(|(_, cells)| state.indexes.iter().map(move |index| index_key(index, cells))).collect();
        table.remove(id);
        listings.iter().for_each(|listing| unlist(listing, serial, table));
    }
}

fn unlist(listing: &[u8], serial: u64, table: &mut Table<Row>) {
    let Some(id) = table.find(listing) else { return };
    let Row::Members(members) = table.get_mut(id) else { return };
    members.remove(&serial);
    if members.is_empty() {
        table.remove(id);
    }
}

impl Evaluation<'_> {
    /// Whether the tuple in hand is a row of a table that is read again.
    #[inline]
    pub(super) fn is_rereading(&self) -> bool {
        self.out.now() == time::MIN && self.out.clock().ms() > time::MIN
    }

    /// For each field of a state, whether a rule can write it.
    #[cold]
    pub(super) fn fields_of_rules(&self, state: &ObjectType) -> Vec<bool> {
        let program = self.program;
        let mut is_written = vec![false; program.kinds[state.kind].columns.len() - 1];
        let writes_state =
            |(index, change): (usize, Change)| program.states[index].digest == state.digest && change == Change::Write;
        for branch in &program.branches {
            let CompiledHead::Start(starts) = &branch.head else { continue };
            for start in starts.iter().filter(|start| program.actions[start.action].change.is_some_and(writes_state)) {
                for (is_written, value) in is_written.iter_mut().zip(&start.values) {
                    *is_written |= !matches!(value, Operand::Constant(cell) if cell == NULL);
                }
            }
        }
        is_written
    }
}
