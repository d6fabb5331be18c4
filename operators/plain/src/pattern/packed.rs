//! Fields without their names, for state that holds tuples.

use dsm_runtime::Schema;
use dsm_runtime::tuple::{Cell, Writer, key_cells};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Fields as a key has them, so [`key_cells`](dsm_runtime::tuple::key_cells) reads them. A few numbers need no allocation.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Packed {
    pub bytes: SmallVec<[u8; 24]>,
}

impl Packed {
    #[inline(always)]
    pub fn push(&mut self, cell: Cell<'_>) {
        self.bytes.push(cell.tag);
        self.bytes.extend_from_slice(cell.payload);
    }
}

/// A tuple that has these packed fields at these positions, and null elsewhere.
pub(super) fn unpack(packed: &[u8], positions: &[usize], schema: &Schema, ts: i64) -> Vec<u8> {
    let mut cells = vec![Cell::NULL; schema.fields().len()];
    for (&position, cell) in positions.iter().zip(key_cells(packed)) {
        cells[position] = cell;
    }
    let mut tuple = Vec::new();
    cells[1..].iter().fold(&mut Writer::new(&mut tuple, schema, ts), |writer, cell| writer.cell(*cell));
    tuple
}
