//! Gives each key of an operator its own line of time, on which a late tuple is news if it is the key's newest.
//!
//! A device that sends its buffer sets deadlines that the clock has long passed. Such a deadline waits a moment for the rest of
//! the buffer, and fires between the right two of its tuples. So the key gets the results of a stream that was never late.
//! In the same way, the deadline of a device that lags a little waits for that lag, since the tuple that refutes it lags too.

use crate::clock::runner::{Arrival, shifted};
use crate::clock::timeline::{CLOCK_SKEW, RECENT};
use crate::flow::driver::Task;
use crate::state::{Id, Saved, Table};
use crate::tuple::{Key, Late, Reader};
use crate::{Clock, Output, Result, Schema, Timing, time};
use serde::{Deserialize, Serialize};

/// In a checkpoint, this byte sets these rows apart from the operator's. No key of `by:` starts with it.
const ROW_PREFIX: u8 = 0xFF;

/// How many keys have a time besides those for which the operator holds state, unless it has `max_keys:`.
const IDLE_KEYS: usize = 250_000;

/// A row's timer is when its `overdue` deadline stops waiting.
#[derive(Default, Serialize, Deserialize)]
struct KeyTime {
    /// The time of the key's newest tuple.
    newest: Option<i64>,
    /// The time of the last deadline that emitted something. An earlier tuple that is news is handled as of then, so that its
    /// result does not look older than the one that it corrects.
    fired: Option<i64>,
    /// How far the key's last tuple was behind the clock, unless it came from a buffer.
    lag: i64,
    /// The operator's timer, while it is taken out of the operator's table.
    overdue: Option<Clock>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct KeyTimes {
    /// No key that is missing from `times` has had a later tuple.
    forgotten: i64,
    #[serde(skip)]
    times: Table<KeyTime>,
    #[serde(skip)]
    max_keys: Option<usize>,
    #[serde(skip)]
    inputs: Vec<(Reader, Key)>,
    /// The key in hand.
    #[serde(skip)]
    key: Vec<u8>,
}

impl KeyTimes {
    /// For an operator whose clock is at `now`.
    pub fn new(now: i64) -> Self {
        Self { forgotten: now, times: Table::default(), max_keys: None, inputs: Vec::new(), key: Vec::new() }
    }

    pub fn prepare(&mut self, keys: &[(Schema, Key)], max_keys: Option<usize>) {
        self.inputs = keys.iter().map(|(schema, key)| (Reader::first(schema, key.reach()), key.clone())).collect();
        self.max_keys = max_keys;
    }

    /// Hands over a tuple whose time is `ts`, unless its key has had a newer one. Gives whether it did.
    pub fn take(&mut self, arrival: &Arrival<'_>, ts: i64, task: &mut dyn Task, out: &mut Output) -> Result<bool> {
        self.key.clear();
        if let Some((reader, key)) = self.inputs.get_mut(arrival.input) {
            self.key.extend_from_slice(key.of(&reader.read(arrival.tuple)));
        }
        if ts == time::MIN {
            // A row of a lookup table is outside time.
            return arrival.handle_at(ts, task, out).map(|()| true);
        }
        let id = self.row(task, out);
        let known = self.times.get(id).newest.or_else(|| task.timer_of(&self.key).map(|_| self.forgotten));
        let newest = known.unwrap_or(ts);
        let is_buffered = arrival.lag() > RECENT;
        // Two devices that share a key never quite agree on the time, so recent tuples count in the order of their arrival.
        if ts < newest && is_buffered {
            return Ok(false);
        }
        let ts = ts.max(newest);
        self.put_back(id, task);
        self.fire_through(Clock::of_tuple(ts), id, task, out)?;
        let time = self.times.get_mut(id);
        time.newest = Some(ts);
        time.lag = if is_buffered { 0 } else { (arrival.mark.clock - ts).max(0) };
        arrival.handle_at(time.fired.map_or(ts, |fired| fired.max(ts)), task, out)?;
        match task.timer_of(&self.key).filter(|due| *due <= out.clock) {
            Some(due) if is_buffered => self.put_off(due, out.clock.shifted(CLOCK_SKEW), id, task),
            Some(due) if self.wait_for_lag(due, id, task, out) => {}
            Some(_) => self.fire_through(out.clock, id, task, out)?,
            None => {}
        }
        Ok(true)
    }

    fn row(&mut self, task: &dyn Task, out: &Output) -> Id {
        self.times.set_limit(self.max_keys.unwrap_or(task.keys() + IDLE_KEYS));
        let id = self.times.entry(&self.key);
        if self.times.take_evicted() > 0 {
            self.forgotten = out.clock.ms();
        }
        id
    }

    /// Takes the deadline of the key in hand out of the operator's table, until the clock reaches `until`.
    fn put_off(&mut self, due: Clock, until: Clock, id: Id, task: &mut dyn Task) {
        task.set_timer_of(&self.key, Clock::NEVER);
        self.times.get_mut(id).overdue = Some(due);
        self.times.set_timer(id, until);
    }

    /// Puts a deadline off if the key's own time has not reached it. Gives whether it did.
    fn wait_for_lag(&mut self, due: Clock, id: Id, task: &mut dyn Task, out: &Output) -> bool {
        let until = due.shifted(self.times.get(id).lag);
        let waits = until > out.clock;
        if waits {
            self.put_off(due, until, id, task);
        }
        waits
    }

    /// Returns an overdue deadline to the operator's table.
    fn put_back(&mut self, id: Id, task: &mut dyn Task) {
        if let Some(due) = self.times.get_mut(id).overdue.take() {
            self.times.clear_timer(id);
            task.set_timer_of(&self.key, due);
        }
    }

    /// Returns the overdue deadlines to the operator for the time of `work`. Those that are still overdue then wait as before.
    pub fn with_all_timers(&mut self, task: &mut dyn Task, clock: Clock, work: impl FnOnce(&mut dyn Task)) {
        let waiting: Vec<(Id, Clock)> =
            self.times.ids().into_iter().filter_map(|id| Some((id, self.times.timer(id)?))).collect();
        for &(id, _) in &waiting {
            self.times.key(id).clone_into(&mut self.key);
            self.put_back(id, task);
        }
        work(task);
        for (id, until) in waiting {
            self.times.key(id).clone_into(&mut self.key);
            if let Some(due) = task.timer_of(&self.key).filter(|due| *due <= clock) {
                self.put_off(due, until, id, task);
            }
        }
    }

    /// Fires the deadlines of the key in hand, each under its own stamp.
    fn fire_through(&mut self, last: Clock, id: Id, task: &mut dyn Task, out: &mut Output) -> Result<()> {
        while let Some(due) = task.timer_of(&self.key).filter(|due| *due <= last) {
            if self.fire(due, task, out)? {
                self.times.get_mut(id).fired = Some(due.ms());
            }
        }
        Ok(())
    }

    /// Gives whether the operator emitted anything.
    fn fire(&mut self, due: Clock, task: &mut dyn Task, out: &mut Output) -> Result<bool> {
        let before = out.pending();
        out.now = due.ms().clamp(time::MIN, time::MAX);
        out.late = (out.now != out.clock.ms()).then(|| Late::at(out.clock.ms()));
        let result = task.fire(&self.key, out);
        out.late = None;
        result.map(|()| out.pending() > before)
    }

    /// As [`Task::advance`].
    pub fn advance(&mut self, to: Clock, task: &mut dyn Task, out: &mut Output) -> Result<bool> {
        let limit = match (task.timing(), out.final_clock) {
            (Timing::Deadlines, Some(last)) => to.min(Clock::after(last)),
            _ => to,
        };
        while out.clock > Clock::START {
            let waiting = self.times.first_timer().filter(|(at, _)| *at <= to);
            let own = task.first_timer().filter(|(due, _)| *due <= limit);
            if out.full && (waiting.is_some() || own.is_some()) {
                return Ok(false);
            }
            match (own.filter(|(due, _)| waiting.is_none_or(|(at, _)| *due < at)), waiting) {
                (Some((due, key)), _) => {
                    key.clone_into(&mut self.key);
                    out.clock = out.clock.max(due.min(Clock::after(time::MAX)));
                    let is_put_off = self.times.find(&self.key).is_some_and(|id| self.wait_for_lag(due, id, task, out));
                    if !is_put_off && self.fire(due, task, out)? {
                        let id = self.row(task, out);
                        self.times.get_mut(id).fired = Some(due.ms());
                    }
                }
                (None, Some((at, id))) => {
                    self.times.key(id).clone_into(&mut self.key);
                    out.clock = out.clock.max(at.min(limit));
                    self.put_back(id, task);
                    self.times.clear_timer(id);
                    self.fire_through(out.clock, id, task, out)?;
                }
                (None, None) => break,
            }
        }
        task.advance(to, out)
    }

    pub fn next_timer(&mut self) -> Option<Clock> {
        self.times.first_timer().map(|(at, _)| at)
    }

    pub fn step(&mut self, delta: i64) {
        self.forgotten = shifted(self.forgotten, delta);
        self.times.shift_timers(delta);
        for id in self.times.ids() {
            let KeyTime { newest, fired, overdue, .. } = self.times.get_mut(id);
            newest.iter_mut().chain(fired).for_each(|ms| *ms += delta);
            *overdue = overdue.map(|due| due.shifted(delta));
        }
    }

    /// Adds its rows to the operator's.
    pub fn save_rows(&mut self, saved: &mut Saved) -> Result<()> {
        let rows = self.times.save(saved.whole)?.rows;
        saved.rows.extend(rows.into_iter().map(|(key, row)| ([&[ROW_PREFIX], &key[..]].concat(), row)));
        Ok(())
    }

    pub fn restore_rows(&mut self, saved: &Saved) -> Result<()> {
        self.times.restore(saved)
    }
}

/// The operator's rows, and those that [`KeyTimes::save_rows`] added.
pub(crate) fn split_rows(saved: &Saved) -> (Saved, Saved) {
    let mut own = saved.clone();
    let added = own.rows.split_off(&[ROW_PREFIX][..]);
    let rows = added.into_iter().map(|(key, row)| (key[1..].to_vec(), row)).collect();
    (own, Saved { rows, whole: true, ..Saved::default() })
}
