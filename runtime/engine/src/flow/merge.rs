//! Merges several inputs by time.
//!
//! A merge takes whatever it is given, so it never blocks a queue: waiting there would deadlock a diamond whose tuples share one
//! `ts`. It keeps each input in a lane, and releases a tuple once no other lane can bring one that goes before it.
//!
//! A live input does not wait for one that follows its data and has gone quiet. What that one brings later may be late.

use crate::flow::queue::Signal;
use crate::flow::spill::SpillBuffer;
use crate::tuple::{Batch, Cursor, Freshness, Segment, Tuple, Tuples};
use crate::{Clock, Result, time};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

/// What a merge releases.
pub(crate) enum Item<'a> {
    Tuples(usize, Segment<'a>),
    Signal(Signal),
}

/// The tuples of one input that have not been released.
pub(crate) struct Lane {
    buffer: SpillBuffer,
    cursor: Cursor,
    /// What the producer has promised about tuples after these.
    clock: Clock,
    end: Option<i64>,
    closed: bool,
    is_live: bool,
    is_quiet: bool,
}

impl Lane {
    pub fn new(memory: usize) -> Self {
        Self {
            buffer: SpillBuffer::new(memory),
            cursor: Cursor::default(),
            clock: Clock::START,
            end: None,
            closed: false,
            is_live: false,
            is_quiet: false,
        }
    }

    #[inline]
    fn head(&self) -> Option<i64> {
        Some(self.buffer.front()?.segment(self.cursor)?.time())
    }

    /// No tuple of this lane is earlier.
    #[inline]
    fn frontier(&self) -> Clock {
        self.head().map_or(if self.closed { Clock::NEVER } else { self.clock }, Clock::before)
    }

    /// Whether a merge with a live input goes on without it.
    fn is_passed_over(&self) -> bool {
        self.is_quiet && !self.is_live && self.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.front().is_none()
    }

    pub fn is_crowded(&self) -> bool {
        self.buffer.is_crowded()
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.buffer.spilled_bytes()
    }

    /// A segment of its first tuple alone.
    pub fn first_tuple(&self) -> Option<Segment<'_>> {
        match self.buffer.front()?.segment(self.cursor)? {
            Segment::Run(mut run) => Some(Segment::Run(Tuples::new(run.next()?.bytes()))),
            late => Some(late),
        }
    }

    /// Lets go of its first tuple.
    pub fn pass_first(&mut self) -> Result<()> {
        let mut cursor = self.cursor;
        self.first_tuple().inspect(|first| cursor.pass(first));
        self.cursor = cursor;
        if self.buffer.front().is_some_and(|batch| cursor.offset == batch.bytes().len()) {
            self.cursor = Cursor::default();
            self.buffer.pop()?;
        }
        Ok(())
    }

    /// Forgets what the producer has said. After a change, every producer says it again.
    pub fn relinked(self) -> Self {
        Self { clock: Clock::START, end: None, closed: false, is_quiet: false, ..self }
    }

    /// Replaces each tuple by what `write` appends, and moves the marks of late ones by `delta`.
    pub fn rewrite(&mut self, delta: i64, memory: usize, mut write: impl FnMut(Tuple<'_>, &mut Vec<u8>)) -> Result<()> {
        let mut old = std::mem::replace(&mut self.buffer, SpillBuffer::new(memory));
        while let Some(batch) = old.pop()? {
            self.buffer.push(Arc::new(batch.rewritten(std::mem::take(&mut self.cursor), delta, &mut write)))?;
        }
        self.clock = self.clock.shifted(delta);
        Ok(())
    }
}

/// A merge in a checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedMerge {
    first: Clock,
    lanes: Vec<(Cursor, Vec<Arc<Batch>>)>,
}

impl SavedMerge {
    /// What the encoding of its batches leaves out.
    pub fn freshness(&self) -> Vec<Freshness> {
        self.lanes.iter().flat_map(|(_, batches)| batches).flat_map(|batch| batch.freshness()).collect()
    }

    pub fn restore_freshness(&mut self, saved: Vec<Freshness>) {
        let mut saved = saved.into_iter();
        for batch in self.lanes.iter_mut().flat_map(|(_, batches)| batches) {
            Arc::make_mut(batch).restore_freshness(&mut saved);
        }
    }
}

pub(crate) struct Merge {
    pub lanes: Vec<Lane>,
    /// The lanes in the order in which they go on a tie.
    order: Vec<usize>,
    /// The earliest first clock of any lane: the start of the merged stream.
    pub first: Clock,
    /// The clock that was last released.
    clock: Clock,
    /// All its inputs are quiet, and it has said so.
    is_quiet: bool,
    ended: bool,
    closed: bool,
}

impl Merge {
    pub fn new(mut lanes: Vec<Lane>, sides: &[usize], live: &[bool]) -> Self {
        lanes.iter_mut().zip(live).for_each(|(lane, is_live)| lane.is_live = *is_live);
        let mut order: Vec<usize> = (0..lanes.len()).collect();
        order.sort_by_key(|lane| !sides.contains(lane));
        Self { lanes, order, first: Clock::NEVER, clock: Clock::START, is_quiet: false, ended: false, closed: false }
    }

    /// Whether it has so many lanes that a look at each, for each message or tuple, would cost too much.
    pub fn is_wide(&self) -> bool {
        self.lanes.len() > 4
    }

    /// Gives whether the batch went to disk.
    pub fn push(&mut self, input: usize, batch: Arc<Batch>) -> Result<bool> {
        self.lanes[input].buffer.push(batch)
    }

    pub fn signal(&mut self, input: usize, signal: Signal) {
        let lane = &mut self.lanes[input];
        let clock = match signal {
            Signal::Clock(clock) => clock,
            Signal::End(last) => Clock::before(*lane.end.insert(last)),
            Signal::Quiet(quiet) => return lane.is_quiet = quiet,
            Signal::Close => return lane.closed = true,
        };
        if lane.clock == Clock::START && clock > Clock::START {
            self.first = self.first.min(clock);
        }
        lane.clock = lane.clock.max(clock);
    }

    /// The lane that goes next, its frontier, and the stamp at which another lane may go before it.
    #[inline]
    fn next(&self, frontier: impl Fn(&Lane) -> Clock) -> (usize, Clock, i64) {
        let (mut best, mut least, mut bound) = (self.order[0], Clock::NEVER, i64::MAX);
        let mut earliest = Clock::NEVER;
        for &index in &self.order {
            let clock = frontier(&self.lanes[index]);
            earliest = earliest.min(clock);
            if clock.next_stamp() < least.next_stamp() {
                (best, bound, least) = (index, least.next_stamp(), clock);
            } else {
                bound = bound.min(clock.next_stamp() + 1);
            }
        }
        (best, earliest, bound)
    }

    /// Releases all that can go, in order.
    pub fn release(&mut self, take: &mut dyn FnMut(Item<'_>)) -> Result<()> {
        self.release_some(true, take).map(drop)
    }

    /// Releases the signals that come before the next tuple. Gives that tuple's lane, if it can go.
    pub fn release_signals(&mut self, take: &mut dyn FnMut(Item<'_>)) -> Result<Option<usize>> {
        self.release_some(false, take)
    }

    /// Whether this clock comes before all that it has yet to release. Once an input has ended, it does not say.
    pub fn has_passed(&self, clock: Clock) -> bool {
        self.lanes.iter().all(|lane| lane.end.is_none() && !lane.closed && clock < lane.frontier())
    }

    #[inline]
    fn release_some(&mut self, with_tuples: bool, take: &mut dyn FnMut(Item<'_>)) -> Result<Option<usize>> {
        let last = self.lanes.iter().try_fold(time::MIN, |last, lane| Some(last.max(lane.end?)));
        let is_live = self.lanes.iter().any(|lane| lane.is_live && !lane.closed);
        let is_quiet = self.lanes.iter().all(|lane| lane.is_quiet || lane.closed);
        if !is_quiet && std::mem::take(&mut self.is_quiet) {
            take(Item::Signal(Signal::Quiet(false)));
        }
        let frontier_of = |lane: &Lane| if is_live && lane.is_passed_over() { Clock::NEVER } else { lane.frontier() };
        let mut has_heaped = !with_tuples || !self.is_wide();
        loop {
            if !has_heaped && self.clock > Clock::START && self.lanes.iter().any(|lane| !lane.is_empty()) {
                has_heaped = true;
                self.release_by_heap(last.filter(|_| !self.ended).unwrap_or(i64::MAX), frontier_of, take)?;
            }
            let (index, frontier, mut bound) = self.next(frontier_of);
            if self.clock == Clock::START && frontier > Clock::START && self.first != Clock::NEVER {
                self.clock = self.first.min(frontier);
                take(Item::Signal(Signal::Clock(self.clock)));
            }
            match last.filter(|_| !self.ended) {
                Some(last) if frontier.next_stamp() >= last => {
                    self.ended = true;
                    take(Item::Signal(Signal::End(last)));
                }
                Some(last) => bound = bound.min(last),
                None => {}
            }
            if !with_tuples && !self.lanes[index].is_empty() {
                return Ok(Some(index));
            }
            if !self.release_from(index, bound, take)? {
                if frontier == Clock::NEVER && !std::mem::replace(&mut self.closed, true) {
                    take(Item::Signal(Signal::Close));
                } else if !self.ended && frontier > self.clock {
                    self.clock = frontier;
                    take(Item::Signal(Signal::Clock(frontier)));
                }
                if is_quiet && !std::mem::replace(&mut self.is_quiet, true) {
                    take(Item::Signal(Signal::Quiet(true)));
                }
                return Ok(None);
            }
        }
    }

    /// Releases the tuples before `limit` that can go, in the order that [`next`](Self::next) gives.
    fn release_by_heap(
        &mut self,
        limit: i64,
        frontier: impl Fn(&Lane) -> Clock,
        take: &mut dyn FnMut(Item<'_>),
    ) -> Result<()> {
        // One number orders the lanes by stamp and then by rank, so that comparing two takes no branch.
        let entry = |stamp: i64, rank: usize| Reverse(i128::from(stamp) << 64 | rank as i128);
        let parts = |Reverse(entry): Reverse<i128>| ((entry >> 64) as i64, entry as u64 as usize);
        let ranked = self.order.iter().enumerate();
        let mut heap: BinaryHeap<_> =
            ranked.map(|(rank, &lane)| entry(frontier(&self.lanes[lane]).next_stamp(), rank)).collect();
        while let Some((stamp, rank)) = heap.pop().map(parts) {
            let bound =
                heap.peek().copied().map(parts).map_or(i64::MAX, |(next, other)| next + i64::from(other > rank));
            let lane = self.order[rank];
            if stamp >= limit || !self.release_from(lane, bound.min(limit), take)? {
                break;
            }
            heap.push(entry(frontier(&self.lanes[lane]).next_stamp(), rank));
        }
        Ok(())
    }

    /// Releases in order, without waiting for empty lanes, until these lanes are empty. It is for lanes that a change removes.
    pub fn drain(&mut self, lanes: &[usize], take: &mut dyn FnMut(Item<'_>)) -> Result<()> {
        while lanes.iter().any(|&lane| !self.lanes[lane].is_empty()) {
            let (index, _, bound) = self.next(|lane| lane.head().map_or(Clock::NEVER, Clock::before));
            self.release_from(index, bound, take)?;
        }
        Ok(())
    }

    /// Releases a lane's leading tuples that are before `bound`, which its first is. Gives whether it had any.
    #[inline]
    fn release_from(&mut self, index: usize, bound: i64, take: &mut dyn FnMut(Item<'_>)) -> Result<bool> {
        let lane = &mut self.lanes[index];
        let Some(batch) = lane.buffer.front() else { return Ok(false) };
        let segment = match batch.segment(lane.cursor) {
            Some(Segment::Run(run)) => Segment::Run(run.before(bound)),
            Some(late) => late,
            None => return lane.buffer.pop().map(|_| true),
        };
        lane.cursor.pass(&segment);
        take(Item::Tuples(index, segment));
        if lane.cursor.offset == batch.bytes().len() {
            lane.cursor = Cursor::default();
            lane.buffer.pop()?;
        }
        Ok(true)
    }

    /// The stamp that the other inputs' clocks must reach for the oldest waiting tuple to go.
    pub fn awaited(&self) -> Option<i64> {
        self.lanes.iter().filter_map(Lane::head).min().map(|head| head + 1)
    }

    pub fn waiting(&self) -> usize {
        self.lanes.iter().map(|lane| lane.buffer.tuples()).sum()
    }

    pub fn step(&mut self, delta: i64) {
        (self.first, self.clock) = (self.first.shifted(delta), self.clock.shifted(delta));
    }

    pub fn save(&mut self) -> Result<SavedMerge> {
        let lanes =
            self.lanes.iter_mut().map(|lane| Ok((lane.cursor, lane.buffer.contents()?))).collect::<Result<_>>()?;
        Ok(SavedMerge { first: self.first, lanes })
    }

    pub fn restore(&mut self, saved: SavedMerge) -> Result<()> {
        self.first = saved.first;
        for (lane, (cursor, batches)) in self.lanes.iter_mut().zip(saved.lanes) {
            lane.cursor = cursor;
            batches.into_iter().try_for_each(|batch| lane.buffer.push(batch).map(drop))?;
        }
        Ok(())
    }
}
