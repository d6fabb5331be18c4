//! Fields without their names, for state that holds tuples.

use dsm_runtime::tuple::Cell;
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
