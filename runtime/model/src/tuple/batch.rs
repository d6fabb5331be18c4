//! A batch: tuples that travel together in one buffer.

use super::selection::ones;
use super::{Form, FormWriter, Tuple, Writer, length_at, restamp, short};
use crate::Schema;
use prefetch_index::prefetch_index;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The bytes in a line of the processor's cache.
pub const CACHE_LINE: usize = 64;
/// Each tuple says where the next begins, so a walk would wait for each line in turn. It asks for the one so many bytes ahead.
const READ_AHEAD: usize = 2048;

/// Where a record came from, for reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The file, location or operator.
    pub source: Arc<str>,
    /// The line at which the record starts, counted from 1, if it has one.
    pub line: Option<u64>,
    /// The whole record, as text.
    pub raw: String,
}

/// Whether a tuple may still cause a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Freshness {
    /// The live input that caused it was this many milliseconds old when it was read.
    Age(i64),
    /// That input had waited at a peer, for a time that cannot be told.
    UnknownAge,
    /// It comes from a window that a signal cut short.
    CutShort,
    /// It comes from a current value that a source gives again, for the operators that an edit has added or reset.
    Repeat {
        /// As in `Age`.
        age: i64,
        /// The number of the first edit whose operators lack the value.
        since: u32,
    },
}

impl Freshness {
    /// That of a tuple without a mark.
    pub const NEW: Self = Self::Age(0);
}

impl Default for Freshness {
    fn default() -> Self {
        Self::NEW
    }
}

/// The mark of a tuple whose stamp is not its place in the stream, or that is not [new](Freshness::NEW).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Late {
    /// The clock when it was admitted, which is its place in a merge.
    pub clock: i64,
    /// Its record, so that the operator that sets it aside can name the line.
    pub origin: Option<Arc<Origin>>,
    /// A batch's encoding leaves this out; see [`Batch::freshness`].
    #[serde(skip)]
    pub freshness: Freshness,
}

impl Late {
    /// The mark of a new tuple that has this place in its stream.
    pub fn at(clock: i64) -> Self {
        Self { clock, origin: None, freshness: Freshness::NEW }
    }
}

/// BSON documents laid end to end, in order of `ts` except for those marked late.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    bytes: Vec<u8>,
    count: usize,
    /// The offsets of the late tuples, rising.
    late: Vec<(usize, Late)>,
}

impl Batch {
    /// How many tuples it holds.
    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether it holds none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// All its documents.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Asks for its first bytes to be brought into the cache. A walk through its tuples asks for the others.
    #[inline]
    pub fn warm(&self) {
        (0..self.bytes.len().min(READ_AHEAD)).step_by(CACHE_LINE).for_each(|at| prefetch_index(&self.bytes, at));
    }

    /// All its tuples, late ones included.
    #[inline]
    pub fn iter(&self) -> Tuples<'_> {
        Tuples(&self.bytes)
    }

    /// All its tuples, each with its mark if it is late.
    pub fn marked(&self) -> impl Iterator<Item = (Tuple<'_>, Option<&Late>)> {
        let (mut offset, mut marks) = (0, self.late.iter().peekable());
        self.iter().map(move |tuple| {
            let mark = marks.next_if(|(at, _)| *at == offset);
            offset += tuple.bytes().len();
            (tuple, mark.map(|(_, late)| late))
        })
    }

    /// Appends a copy of a tuple.
    #[inline]
    pub fn push(&mut self, tuple: Tuple<'_>) {
        self.count += 1;
        short::append(&mut self.bytes, tuple.bytes());
    }

    /// Appends a copy of a tuple if `wanted`, without a branch.
    #[inline(always)]
    pub fn push_if(&mut self, wanted: bool, tuple: Tuple<'_>) {
        let kept = self.bytes.len() + tuple.bytes().len() * usize::from(wanted);
        self.count += usize::from(wanted);
        short::append(&mut self.bytes, tuple.bytes());
        self.bytes.truncate(kept);
    }

    /// Appends the selected tuples of a run. Gives the number of all, and the `ts` of the last.
    ///
    /// One loop notes a bit for each of many tuples, so that neither a branch nor an address waits for a test. The next copies.
    #[inline(always)]
    pub fn push_selected(&mut self, mut run: Tuples<'_>, mut selects: impl FnMut(Tuple<'_>) -> bool) -> (u64, i64) {
        let (mut seen, mut last) = (0, 0);
        let mut tuples = [Tuple::new(&[]); u64::BITS as usize];
        while !run.0.is_empty() {
            let (mut count, mut selected) = (0, 0);
            for (place, tuple) in tuples.iter_mut().zip(&mut run) {
                *place = tuple;
                selected |= u64::from(selects(tuple)) << count;
                count += 1;
            }
            self.push_some(&tuples, selected);
            (seen, last) = (seen + count as u64, tuples[count - 1].ts());
        }
        (seen, last)
    }

    /// `selected` has a bit for each tuple.
    #[inline(never)]
    fn push_some(&mut self, tuples: &[Tuple<'_>; u64::BITS as usize], selected: u64) {
        ones(selected).for_each(|at| self.push(tuples[at]));
    }

    /// Appends a copy of a tuple, with another `ts`.
    #[inline]
    pub fn push_at(&mut self, tuple: Tuple<'_>, ts: i64) {
        let start = self.bytes.len();
        self.push(tuple);
        restamp(&mut self.bytes[start..], ts);
    }

    /// Starts a new tuple.
    #[inline(always)]
    pub fn write<'a>(&'a mut self, schema: &'a Schema, ts: i64) -> Writer<'a> {
        self.count += 1;
        Writer::new(&mut self.bytes, schema, ts)
    }

    /// Starts to append tuples of one form, which is quicker than a [`Writer`] for each.
    #[inline]
    pub fn write_form<'a>(&'a mut self, form: &'a Form) -> FormWriter<'a> {
        FormWriter::new(form, &mut self.bytes, &mut self.count)
    }

    /// Marks the tuple that is appended next as late.
    pub fn mark_next(&mut self, late: Late) {
        self.late.push((self.bytes.len(), late));
    }

    /// Empties it, and keeps its memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.late.clear();
        self.count = 0;
    }

    /// A copy of what lies at and after the cursor. `write` appends each tuple, and late ones are marked `delta` later.
    pub fn rewritten(&self, from: Cursor, delta: i64, mut write: impl FnMut(Tuple<'_>, &mut Vec<u8>)) -> Self {
        let (mut copy, mut offset) = (Self::default(), 0);
        for (tuple, late) in self.marked() {
            if offset >= from.offset {
                if let Some(late) = late {
                    copy.mark_next(Late { clock: late.clock + delta, ..late.clone() });
                }
                copy.count += 1;
                write(tuple, &mut copy.bytes);
            }
            offset += tuple.bytes().len();
        }
        copy
    }

    /// The freshness of each marked tuple. Whoever stores a batch stores these beside it.
    pub fn freshness(&self) -> impl Iterator<Item = Freshness> {
        self.late.iter().map(|(_, late)| late.freshness)
    }

    /// Takes back what [`freshness`](Self::freshness) gave.
    pub fn restore_freshness(&mut self, saved: &mut impl Iterator<Item = Freshness>) {
        self.late.iter_mut().zip(saved).for_each(|((_, late), freshness)| late.freshness = freshness);
    }

    /// Whether any tuple is marked late.
    pub fn has_late(&self) -> bool {
        !self.late.is_empty()
    }

    /// The memory that it holds on to, in bytes.
    pub fn footprint(&self) -> usize {
        let origins = self.late.iter().filter_map(|(_, late)| late.origin.as_ref());
        size_of::<Self>() + self.bytes.capacity() + origins.map(|origin| origin.raw.len() + 96).sum::<usize>()
    }

    /// What lies at the cursor: a run of tuples that are on time, or one late tuple.
    #[inline]
    pub fn segment(&self, cursor: Cursor) -> Option<Segment<'_>> {
        match self.late.get(cursor.marks) {
            Some((at, late)) if *at == cursor.offset => Some(Segment::Late(Tuples(&self.bytes[*at..]).next()?, late)),
            Some((at, _)) => Some(Segment::Run(Tuples(&self.bytes[cursor.offset..*at]))),
            None => (cursor.offset < self.bytes.len()).then(|| Segment::Run(Tuples(&self.bytes[cursor.offset..]))),
        }
    }
}

/// A position in a batch.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Cursor {
    /// In bytes.
    pub offset: usize,
    marks: usize,
}

impl Cursor {
    /// Moves past the segment that starts here.
    #[inline]
    pub fn pass(&mut self, segment: &Segment<'_>) {
        match segment {
            Segment::Run(run) => self.offset += run.0.len(),
            Segment::Late(tuple, _) => {
                self.offset += tuple.bytes().len();
                self.marks += 1;
            }
        }
    }
}

/// A part of a batch.
#[derive(Clone)]
pub enum Segment<'a> {
    /// Tuples that are in order and on time.
    Run(Tuples<'a>),
    /// One late tuple, with its mark.
    Late(Tuple<'a>, &'a Late),
}

impl Segment<'_> {
    /// The place in time of its first tuple.
    #[inline]
    pub fn time(&self) -> i64 {
        match self {
            Self::Run(run) => Tuple::new(run.0).ts(),
            Self::Late(_, late) => late.clock,
        }
    }
}

/// The tuples in a run of documents.
#[derive(Clone, Debug)]
pub struct Tuples<'a>(&'a [u8]);

impl<'a> Tuples<'a> {
    /// The tuples in these bytes, which [`Writer`]s wrote.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// The documents that are left.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.0
    }

    /// The leading tuples that are stamped before `bound`.
    #[inline]
    pub fn before(&self, bound: i64) -> Self {
        let size: usize = self.clone().take_while(|tuple| tuple.ts() < bound).map(|tuple| tuple.bytes().len()).sum();
        Self(&self.0[..size])
    }
}

impl<'a> Iterator for Tuples<'a> {
    type Item = Tuple<'a>;

    #[inline]
    fn next(&mut self) -> Option<Tuple<'a>> {
        if self.0.is_empty() {
            return None;
        }
        prefetch_index(self.0, READ_AHEAD);
        let (tuple, rest) = self.0.split_at(length_at(self.0, 0));
        self.0 = rest;
        Some(Tuple::new(tuple))
    }
}
