//! Admits a source's records: stamps them, puts them in order, marks the late ones, and keeps the source's clock.

use crate::Tuning;
use crate::clock::live::{Delivery, LiveState};
use crate::clock::rejected::Rejected;
use crate::contract::plan::status_schema;
use crate::durability::poll_log::PollLog;
use crate::flow::sorter::Sorter;
use crate::tuple::{Batch, Freshness, Late, Origin, Tuple, restamp};
use crate::{Admission, Error, ErrorKind, Reporter, Result, Schema, Value, time};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

/// The most bytes that `lateness:` holds back. Past it, the oldest tuples go early.
const MAX_HELD: usize = 64 << 20;
/// What a held tuple costs besides its bytes.
const HELD_OVERHEAD: usize = 48;

/// The part of an intake that a checkpoint holds.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Order {
    /// The source's clock: a tuple before it is late.
    pub clock: i64,
    /// The greatest `ts` admitted.
    pub newest: i64,
    /// Tuples held for `lateness` or while the source catches up, by their place and then by arrival.
    held: BinaryHeap<Reverse<Held>>,
    held_bytes: usize,
    arrivals: u64,
    /// How many tuples a sort has delivered.
    pub sorted: u64,
}

/// A held tuple, after its place and the number of its arrival.
type Held = (i64, u64, Vec<u8>);

/// How an intake stood before a poll's records came.
struct PollStart {
    clock: i64,
    newest: i64,
    first: Option<i64>,
    arrivals: u64,
    /// What the clock had released.
    batch: Batch,
    /// The tuples that were held then, and that the poll has released.
    released: Vec<(Held, Freshness)>,
}

/// Where a [`Source`](crate::Source) puts its records.
pub struct Intake {
    pub(crate) admission: Admission,
    pub(crate) lookup_table: bool,
    pub(crate) order: Order,
    /// Whole batches, which go before `batch`.
    pub(crate) ready: Vec<Arc<Batch>>,
    pub(crate) batch: Batch,
    pub(crate) status: Batch,
    pub(crate) rejected: Rejected,
    /// The first clock, once there is one.
    pub(crate) first: Option<i64>,
    pub(crate) admitted: u64,
    /// What this poll has brought, if the source is journalled.
    pub(crate) log: Option<PollLog>,
    /// The source has called [`give_way`](Self::give_way) in this poll.
    pub(crate) gives_way: bool,
    /// A tuple that is out of order is not delivered, and ends the poll.
    pub(crate) expects_order: bool,
    /// There has been such a tuple.
    pub(crate) is_unordered: bool,
    /// The arrival time of this poll.
    now: i64,
    last_arrival: i64,
    /// Bytes taken in this poll.
    taken: usize,
    pub(crate) batch_bytes: usize,
    sort_bytes: usize,
    sorter: Option<Sorter>,
    /// The least and the greatest clock that the source has given during a sort.
    clocks: Option<(i64, i64)>,
    /// How many of the sorted tuples were delivered before a restore.
    skip: u64,
    poll_start: Option<PollStart>,
    connected: Option<bool>,
    pub(crate) live: LiveState,
    pub(crate) delivery: Delivery,
    pub(crate) reporter: Reporter,
}

impl Intake {
    pub(crate) fn new(admission: Admission, lookup_table: bool, tuning: &Tuning, reporter: Reporter) -> Self {
        Self {
            admission,
            lookup_table,
            order: Order {
                clock: time::MIN,
                newest: time::MIN,
                held: BinaryHeap::new(),
                held_bytes: 0,
                arrivals: 0,
                sorted: 0,
            },
            ready: Vec::new(),
            batch: Batch::default(),
            status: Batch::default(),
            rejected: Rejected::default(),
            first: None,
            admitted: 0,
            log: None,
            gives_way: false,
            expects_order: false,
            is_unordered: false,
            now: time::MIN,
            last_arrival: time::MIN,
            taken: 0,
            batch_bytes: tuning.batch_bytes,
            sort_bytes: tuning.sort_bytes,
            sorter: (admission.sort && admission.stamped).then(|| Sorter::new(tuning.sort_bytes)),
            clocks: None,
            skip: 0,
            poll_start: None,
            connected: None,
            live: LiveState::default(),
            delivery: Delivery::default(),
            reporter,
        }
    }

    /// Whether the source should return from its poll. It may admit more first, such as the rest of one message.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.taken >= self.batch_bytes
    }

    /// The arrival time of the records of this poll.
    pub fn now(&self) -> i64 {
        self.now
    }

    /// Takes a record. Its `ts` is ignored unless the source is [`stamped`](Admission::stamped). On the arrival clock,
    /// [`time::MIN`] stands for a stamp that is missing or unreadable. `origin` is asked only if there is something to report.
    #[inline]
    pub fn admit(&mut self, tuple: Tuple<'_>, origin: impl FnOnce() -> Origin) -> Result<()> {
        self.count(tuple);
        let Admission { stamped, live, lateness, .. } = self.admission;
        if let Some(since) = self.delivery.repeat {
            self.admit_repeat(tuple, since);
            return Ok(());
        }
        if live {
            self.admit_live(tuple, origin);
            return Ok(());
        }
        if let Some(log) = &mut self.log {
            log.tuple(tuple, tuple.ts());
        }
        let mut ts = tuple.ts();
        if self.lookup_table {
            self.batch.push_at(tuple, time::MIN);
            return Ok(());
        } else if !stamped {
            ts = self.now.max(self.order.clock);
        } else if let Some(sorter) = &mut self.sorter {
            return sorter.push(tuple);
        } else if ts < self.order.clock {
            if self.expects_order {
                self.is_unordered = true;
                self.taken = self.taken.max(self.batch_bytes);
            } else {
                self.deliver_late(tuple, Some(Arc::new(origin())));
            }
            return Ok(());
        }
        self.order.newest = self.order.newest.max(ts);
        if lateness == 0 {
            self.deliver(tuple, ts)
        } else {
            self.hold(tuple, ts, &Late::at(ts))
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn count(&mut self, tuple: Tuple<'_>) {
        self.taken += tuple.bytes().len();
        self.admitted += 1;
    }

    /// Takes a batch whose tuples are in order and on time, without copying it where nothing is to be done to them.
    /// `last` is the `ts` of its last tuple.
    pub fn admit_ordered(&mut self, batch: &Arc<Batch>, last: i64) -> Result<()> {
        let Some(first) = batch.iter().next().map(Tuple::ts) else { return Ok(()) };
        if !self.leaves_tuples_alone() || first < self.order.clock || batch.has_late() || !self.batch.is_empty() {
            let source: Arc<str> = self.reporter.name().into();
            return batch
                .iter()
                .try_for_each(|tuple| self.admit(tuple, || Origin { source: source.clone(), ..Origin::default() }));
        }
        self.taken += batch.bytes().len();
        self.admitted += batch.len() as u64;
        self.first.get_or_insert(first);
        (self.order.clock, self.order.newest) = (last, last);
        self.ready.push(batch.clone());
        Ok(())
    }

    /// Lets a source append tuples straight to the batch, if nothing is to be done to those that are on time. `fill` is
    /// given the clock and how many bytes there is room for. It keeps to the order of time, and gives the clock after it.
    #[inline]
    pub fn admit_in_place(&mut self, fill: impl FnOnce(&mut Batch, i64, usize) -> i64) {
        if !self.leaves_tuples_alone() || self.lookup_table || self.first.is_none() || self.is_full() {
            return;
        }
        let (count, size) = (self.batch.len(), self.batch.bytes().len());
        let last = fill(&mut self.batch, self.order.clock, self.batch_bytes - self.taken);
        if self.batch.len() > count {
            self.taken += self.batch.bytes().len() - size;
            self.admitted += (self.batch.len() - count) as u64;
            (self.order.clock, self.order.newest) = (last, last);
        }
    }

    #[inline]
    fn leaves_tuples_alone(&self) -> bool {
        let Admission { stamped, live, lateness, .. } = self.admission;
        stamped && !live && lateness == 0 && self.sorter.is_none() && self.log.is_none()
    }

    /// Moves the clock of a source that follows its data: it promises that no record before `ts` follows. During a sort,
    /// it only says that the stream spans this time.
    pub fn advance(&mut self, ts: i64) {
        if self.sorts() {
            let (least, greatest) = self.clocks.unwrap_or((ts, ts));
            self.clocks = Some((least.min(ts), greatest.max(ts)));
            return;
        }
        if let Some(log) = self.log.as_mut().filter(|_| ts > self.order.clock) {
            log.advance(ts);
        }
        self.tick(ts);
    }

    /// Says that records may be waiting which the source cannot get at, as in an outage. That is no silence to `idle:`.
    pub fn stall(&mut self) {
        self.last_arrival = self.now;
    }

    /// So many milliseconds were no silence to `idle:`, since the process stood still.
    pub(crate) fn put_off_idling(&mut self, length: i64) {
        self.last_arrival += if self.last_arrival == time::MIN { 0 } else { length };
    }

    /// Says that the source has been empty for long enough. Until its next poll, its clock follows those of the sources that
    /// it is merged with, less its lateness.
    pub fn give_way(&mut self) {
        self.gives_way = true;
    }

    /// The clock that another source needs for all that this one has delivered to pass a merge.
    pub(crate) fn lead(&self) -> i64 {
        let Order { clock, newest, .. } = self.order;
        clock + i64::from(clock == newest && clock > time::MIN)
    }

    pub(crate) fn tick(&mut self, ts: i64) {
        self.release(ts);
        if ts > self.order.clock {
            self.first.get_or_insert(ts);
            self.order.clock = ts;
        }
    }

    /// Says whether the source is connected. `status(source)` carries each change.
    pub fn status(&mut self, connected: bool) {
        if self.connected != Some(connected) {
            self.log.iter_mut().for_each(|log| log.status(connected));
            self.change_status(connected);
        }
    }

    pub(crate) fn change_status(&mut self, connected: bool) {
        self.connected = Some(connected);
        if !connected {
            self.note_disconnection();
        }
        self.status.write(&status_schema(), self.now.max(self.order.clock)).push(&Value::Bool(connected));
    }

    #[inline]
    fn deliver(&mut self, tuple: Tuple<'_>, ts: i64) {
        self.first.get_or_insert(ts);
        self.order.clock = ts;
        self.batch.push_at(tuple, ts);
    }

    fn deliver_late(&mut self, tuple: Tuple<'_>, origin: Option<Arc<Origin>>) {
        self.batch.mark_next(Late { origin, ..Late::at(self.order.clock) });
        self.batch.push(tuple);
        self.reporter.count("late", 1);
    }

    pub(crate) fn deliver_marked(&mut self, tuple: Tuple<'_>, ts: i64, mark: Late) {
        let place = mark.clock;
        if place != ts || mark.freshness != Freshness::NEW {
            self.batch.mark_next(mark);
        }
        self.first.get_or_insert(place);
        self.order.clock = place;
        self.batch.push_at(tuple, ts);
    }

    pub(crate) fn hold(&mut self, tuple: Tuple<'_>, ts: i64, mark: &Late) {
        let order = &mut self.order;
        order.arrivals += 1;
        order.held_bytes += tuple.bytes().len() + HELD_OVERHEAD;
        let mut bytes = tuple.bytes().to_vec();
        restamp(&mut bytes, ts);
        order.held.push(Reverse((mark.clock, order.arrivals, bytes)));
        if mark.freshness != Freshness::NEW {
            self.live.freshness.insert(order.arrivals, mark.freshness);
        }
        if let (true, Some(Reverse((oldest, ..)))) = (order.held_bytes > MAX_HELD, order.held.peek()) {
            let oldest = *oldest;
            self.reporter.warn("released early", || {
                format!(
                    "`lateness:` and catching up hold at most {} MiB, so tuples go on early; for a file, use `sort: true`",
                    MAX_HELD >> 20
                )
            });
            self.release(oldest);
        }
        if !self.admission.live {
            self.release(self.order.newest - self.admission.lateness);
        }
    }

    /// Delivers the held tuples up to this stamp.
    pub(crate) fn release(&mut self, up_to: i64) {
        while self.next_held().is_some_and(|ts| ts <= up_to) {
            let Some(Reverse((place, number, bytes))) = self.order.held.pop() else { break };
            self.order.held_bytes -= bytes.len() + HELD_OVERHEAD;
            let tuple = Tuple::new(&bytes);
            let freshness = self.live.freshness.remove(&number).unwrap_or_default();
            self.deliver_marked(tuple, tuple.ts(), Late { freshness, ..Late::at(place) });
            if let Some(start) = self.poll_start.as_mut().filter(|start| number <= start.arrivals) {
                start.released.push(((place, number, bytes), freshness));
            }
        }
    }

    fn next_held(&self) -> Option<i64> {
        self.order.held.peek().map(|Reverse((ts, ..))| *ts)
    }

    pub(crate) fn begin_poll(&mut self, now: i64) {
        (self.now, self.taken, self.gives_way) = (now, 0, false);
        self.delivery.begin_poll();
        self.poll_start = None;
        if self.admission.live {
            self.live.polled = Some(now);
            if !self.is_catching_up() {
                self.tick(now - self.admission.lateness);
            }
        } else if self.admission.lateness == 0 {
            // An edit may have taken `lateness:` away.
            self.release(i64::MAX);
        }
    }

    /// From here on, what the poll does can be [withdrawn](Self::withdraw_poll).
    pub(crate) fn note_poll_start(&mut self) {
        let Order { clock, newest, arrivals, .. } = self.order;
        let batch = self.batch.clone();
        self.poll_start = Some(PollStart { clock, newest, first: self.first, arrivals, batch, released: Vec::new() });
    }

    /// Drops the records of this poll, since their senders will send them again, and undoes their effect on the clock.
    pub(crate) fn withdraw_poll(&mut self) {
        let Some(start) = self.poll_start.take() else { return };
        let order = &mut self.order;
        order.held.retain(|Reverse((_, number, _))| *number <= start.arrivals);
        self.live.freshness.retain(|number, _| *number <= start.arrivals);
        for (held, freshness) in start.released {
            self.live.freshness.extend((freshness != Freshness::NEW).then_some((held.1, freshness)));
            order.held.push(Reverse(held));
        }
        order.held_bytes = order.held.iter().map(|Reverse((.., bytes))| bytes.len() + HELD_OVERHEAD).sum();
        order.clock = start.clock;
        order.newest = start.newest;
        self.first = start.first;
        self.batch = start.batch;
        self.ready.clear();
        self.admitted = 0;
    }

    pub(crate) fn end_poll(&mut self) {
        if self.taken > 0 || self.last_arrival == time::MIN {
            self.last_arrival = self.now;
        } else if let Some(silence) = self.idle_from().map(|from| self.now - from).filter(|silence| *silence >= 0) {
            self.tick(self.order.newest + silence);
        }
    }

    /// The arrival time from which a clock that follows the data runs on by itself.
    fn idle_from(&self) -> Option<i64> {
        self.admission
            .idle
            .filter(|_| !self.admission.live && self.order.newest > time::MIN)
            .map(|idle| self.last_arrival + idle)
    }

    /// Whether time alone can move the clock.
    pub(crate) fn ticks(&self) -> bool {
        self.admission.live || self.admission.idle.is_some()
    }

    /// The arrival time at which a held tuple is due, or the clock reaches `wanted`.
    pub(crate) fn due(&self, wanted: Option<i64>) -> Option<i64> {
        if self.is_catching_up() {
            return self.live.gives_up;
        }
        let stamp = [wanted, self.next_held()].into_iter().flatten().min()?;
        if self.admission.live {
            Some(stamp + self.admission.lateness)
        } else {
            Some(self.idle_from()? + (stamp - self.order.newest).max(0))
        }
    }

    /// Delivers a batch of what was held or sorted, once the input has ended. Gives whether that was all.
    pub(crate) fn drain(&mut self) -> Result<bool> {
        let Some(mut sorter) = self.sorter.take() else {
            while let Some(next) = self.next_held().filter(|_| self.batch.bytes().len() < self.batch_bytes) {
                self.release(next);
            }
            return Ok(self.order.held.is_empty());
        };
        let mut done = false;
        while !done && self.batch.bytes().len() < self.batch_bytes {
            match sorter.next()? {
                Some(_) if self.skip > 0 => self.skip -= 1,
                Some(tuple) => {
                    self.order.sorted += 1;
                    if let (None, Some((least, _))) = (self.first, self.clocks) {
                        self.tick(least.min(tuple.ts()));
                    }
                    // The clock may come from an earlier part of the input, which was not sorted with this one.
                    if tuple.ts() < self.order.clock {
                        self.deliver_late(tuple, None);
                    } else {
                        self.deliver(tuple, tuple.ts());
                    }
                }
                None => done = true,
            }
        }
        if let (true, Some((_, greatest))) = (done, self.clocks) {
            self.tick(greatest);
        }
        self.sorter = Some(sorter);
        Ok(done)
    }

    /// Sorts all that is admitted from now on.
    pub(crate) fn sort(&mut self) {
        self.sorter = Some(Sorter::new(self.sort_bytes));
    }

    /// The sort has delivered all. Whatever the input gains later is read as if there had been none.
    pub(crate) fn end_sort(&mut self) {
        self.sorter = None;
        self.order.sorted = 0;
    }

    /// Whether a restore reads the input again from its start.
    pub(crate) fn sorts(&self) -> bool {
        self.sorter.is_some()
    }

    /// Whether it is reading the input again for a sort that had begun to deliver.
    pub(crate) fn sorts_again(&self) -> bool {
        self.skip > 0
    }

    pub(crate) fn restore(&mut self, order: Order, live: Option<LiveState>, schema: &Schema) -> Result<()> {
        if order.held.iter().any(|Reverse((.., bytes))| Tuple::checked(bytes, schema).is_err()) {
            return Err(Error::of_kind(ErrorKind::UnreadableState, "a tuple in its saved state is garbled"));
        }
        self.skip = order.sorted;
        self.order = order;
        match live {
            Some(live) => self.live = live,
            // A held tuple's place was then its stamp, and version 1 of the checkpoint has it only in the heap's key.
            None => self.move_held(|place, _| (place, place)),
        }
        Ok(())
    }

    /// Gives each held tuple a new place and stamp.
    fn move_held(&mut self, moved: impl Fn(i64, i64) -> (i64, i64)) {
        let held = self.order.held.drain().map(|Reverse((place, number, mut bytes))| {
            let (place, ts) = moved(place, Tuple::new(&bytes).ts());
            restamp(&mut bytes, ts);
            Reverse((place, number, bytes))
        });
        self.order.held = held.collect();
    }

    /// The wall clock has stepped. What is held was stamped by the old one, and moves with it if this clock `follows`.
    pub(crate) fn step(&mut self, delta: i64, follows: bool) {
        let shift = |ms: &mut i64| *ms += if *ms == time::MIN { 0 } else { delta };
        shift(&mut self.last_arrival);
        if follows {
            shift(&mut self.order.clock);
            shift(&mut self.order.newest);
            // A stamp that differs from its place is a device's own.
            self.move_held(|place, ts| (place + delta, if ts == place { ts + delta } else { ts }));
            self.live.step(delta);
        }
    }
}
