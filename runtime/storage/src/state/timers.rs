//! At most one timer for each row of a table, fired in order of time, phase and creation.

use dsm_model::Clock;
use serde::{Deserialize, Serialize};

const ABSENT: u32 = u32::MAX;

/// When a timer fires, and its rank among those of the same moment. Packed, it leaves no padding beside a `u32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[repr(Rust, packed(4))]
pub(super) struct Due(pub Clock, pub u64);

const UNSET: Due = Due(Clock::NEVER, 0);

/// One number that orders the entries, so that comparing two takes no branch.
#[inline(always)]
fn order((Due(at, rank), _): (Due, u32)) -> i128 {
    i128::from(at.ms() + at.next_stamp()) << 64 | i128::from(rank)
}

/// A binary heap that knows where each row's entry is.
///
/// Most timers are put off many times before they fire, so putting one off, or clearing it, only changes `wanted`. An entry
/// is never later than its row wants, and is corrected when it reaches the top.
#[derive(Default)]
pub(super) struct Timers {
    heap: Vec<(Due, u32)>,
    /// For each row, its timer and its place in the heap.
    wanted: Vec<(Due, u32)>,
    set: usize,
}

impl Timers {
    pub fn len(&self) -> usize {
        self.set
    }

    #[inline]
    pub fn get(&self, row: u32) -> Option<Due> {
        self.wanted.get(row as usize).map(|(due, _)| *due).filter(|due| *due != UNSET)
    }

    #[inline(always)]
    pub fn touch(&self, row: u32) {
        prefetch_index::prefetch_index(&self.wanted, row as usize);
    }

    /// No timer is earlier than this.
    #[inline]
    pub fn lower_bound(&self) -> Clock {
        self.heap.first().map_or(Clock::NEVER, |(due, _)| due.0)
    }

    pub fn set(&mut self, row: u32, due: Due) {
        if self.wanted.len() <= row as usize {
            self.wanted.resize(row as usize + 1, (UNSET, ABSENT));
        }
        let (old, place) = self.wanted[row as usize];
        self.wanted[row as usize].0 = due;
        self.set += usize::from(old == UNSET);
        if place == ABSENT {
            self.heap.push((due, row));
            self.rise(self.heap.len() - 1, (due, row));
        } else if due < old && due < self.heap[place as usize].0 {
            self.rise(place as usize, (due, row));
        }
    }

    #[inline]
    pub fn clear(&mut self, row: u32) {
        if self.get(row).is_some() {
            self.wanted[row as usize].0 = UNSET;
            self.set -= 1;
        }
    }

    /// The first timer and its row.
    pub fn first(&mut self) -> Option<(Clock, u32)> {
        loop {
            let (due, row) = *self.heap.first()?;
            match self.wanted[row as usize].0 {
                wanted if wanted == due => return Some((due.0, row)),
                UNSET => {
                    self.wanted[row as usize].1 = ABSENT;
                    self.heap.swap_remove(0);
                }
                wanted => self.heap[0].0 = wanted,
            }
            self.sink_first();
        }
    }

    /// Moves the entry at `at` up to where it belongs.
    fn rise(&mut self, mut at: usize, entry: (Due, u32)) {
        while at > 0 && order(entry) < order(self.heap[(at - 1) / 2]) {
            self.place(at, self.heap[(at - 1) / 2]);
            at = (at - 1) / 2;
        }
        self.place(at, entry);
    }

    /// Moves the first entry down to where it belongs. That is mostly near the bottom, so the gap goes all the way down first.
    /// The way down then has no branch that depends on the timers.
    fn sink_first(&mut self) {
        let Some(&entry) = self.heap.first() else { return };
        let mut at = 0;
        while let Some(&left) = self.heap.get(2 * at + 1) {
            let right = self.heap.get(2 * at + 2).copied().unwrap_or(left);
            let child = 2 * at + 1 + usize::from(order(right) < order(left));
            self.place(at, self.heap[child]);
            at = child;
        }
        self.rise(at, entry);
    }

    #[inline(always)]
    fn place(&mut self, at: usize, entry: (Due, u32)) {
        self.heap[at] = entry;
        self.wanted[entry.1 as usize].1 = at as u32;
    }
}
