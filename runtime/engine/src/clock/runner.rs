//! Stands between a node and its operator, and applies the rules of live time: late tuples, and downtime.
//!
//! On a file's clock it does nothing, and whole runs of tuples go straight to the operator.

use crate::clock::key_times::{self, KeyTimes};
use crate::clock::reorder::Reorder;
use crate::clock::timeline::{CLOCK_SKEW, COMMAND_AGE};
use crate::flow::driver::{Task, reject_late};
use crate::state::{NO_LIMIT, Saved};
use crate::tuple::{Freshness, Key, Late, Tuple, Tuples, restamp};
use crate::{Clock, Edit, LatePolicy, Output, Result, Schema, Timing, time};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::ops::Range;

/// A tuple as it reaches an operator.
pub(crate) struct Arrival<'a> {
    pub input: usize,
    pub tuple: Tuple<'a>,
    pub mark: Late,
}

impl Arrival<'_> {
    /// How many milliseconds its stamp is behind its place.
    pub fn lag(&self) -> i64 {
        self.mark.clock - self.tuple.ts()
    }

    /// Hands the tuple to the operator, as of this time.
    pub fn handle_at(&self, ts: i64, task: &mut dyn Task, out: &mut Output) -> Result<()> {
        let is_plain = ts == self.mark.clock && self.mark.freshness == Freshness::NEW;
        let mark = (!is_plain).then(|| self.mark.clone());
        if ts == self.tuple.ts() {
            return task.handle(self.input, self.tuple, mark, out);
        }
        let mut bytes = self.tuple.bytes().to_vec();
        restamp(&mut bytes, ts);
        task.handle(self.input, Tuple::new(&bytes), mark, out)
    }
}

/// What a [`LatePolicy`] needs to remember.
#[derive(Serialize, Deserialize)]
enum LateHandling {
    /// With the time of the last tuple or timer.
    AsIfRecent(i64),
    NewestOfKey(Box<KeyTimes>),
    Asks,
    SortsThenAsks(Reorder),
}

/// The part of a runner that a checkpoint holds.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SavedRunner {
    downtimes: VecDeque<Range<i64>>,
    resumed: Option<i64>,
    /// A [`LateHandling`], without the rows of its table.
    late: Option<Vec<u8>>,
}

pub(crate) struct Runner {
    pub task: Box<dyn Task>,
    policy: LatePolicy,
    keys: Vec<(Schema, Key)>,
    /// There is one from the moment that late tuples are expected.
    late: Option<LateHandling>,
    /// The times in which the network was down, and that the clock has yet to reach.
    downtimes: VecDeque<Range<i64>>,
    /// Its output has a tracer, which sees only tuples that are taken one by one.
    pub is_traced: bool,
}

impl Runner {
    /// `keys` has the schema and the key of each input, under [`LatePolicy::NewestOfKey`].
    pub fn new(task: Box<dyn Task>, policy: LatePolicy, keys: Vec<(Schema, Key)>) -> Self {
        Self { task, policy, keys, late: None, downtimes: VecDeque::new(), is_traced: false }
    }

    pub fn needs_late_handling(&self, out: &Output) -> bool {
        out.timeline.expects_late_tuples() && self.task.timing() != Timing::Ignores
    }

    /// Gets ready for late tuples, if its timeline has them. Called after each change.
    pub fn prepare(&mut self, max_keys: Option<usize>, out: &Output) {
        self.task.set_limit(max_keys.unwrap_or(NO_LIMIT));
        if self.late.is_none() && self.needs_late_handling(out) {
            self.late = Some(match self.policy {
                LatePolicy::AsIfRecent => LateHandling::AsIfRecent(out.clock.ms()),
                LatePolicy::NewestOfKey => LateHandling::NewestOfKey(KeyTimes::new(out.clock.ms()).into()),
                LatePolicy::Asks => LateHandling::Asks,
                LatePolicy::SortsThenAsks => LateHandling::SortsThenAsks(Reorder::new(out.clock)),
            });
        }
        if let Some(LateHandling::NewestOfKey(times)) = &mut self.late {
            times.prepare(&self.keys, max_keys);
        }
    }

    /// Converts what was restored from `old`. Its inputs had the fields `from`, and now have `to`.
    pub fn take_over(&mut self, old: &Runner, from: &[Schema], to: &[Schema], edit: &Edit<'_>) {
        if let Some(LateHandling::SortsThenAsks(reorder)) = &mut self.late {
            reorder.convert(from, to, edit.inputs);
        }
        self.with_all_timers(edit, |task| task.take_over(&*old.task, edit));
    }

    pub fn forget_table(&mut self, input: usize, edit: &Edit<'_>) {
        self.with_all_timers(edit, |task| task.forget_table(input, edit));
    }

    /// Lets the operator work on a table that has all its timers, also those that wait for late tuples.
    fn with_all_timers(&mut self, edit: &Edit<'_>, work: impl FnOnce(&mut dyn Task)) {
        match &mut self.late {
            Some(LateHandling::NewestOfKey(times)) => times.with_all_timers(&mut *self.task, edit.out.clock, work),
            _ => work(&mut *self.task),
        }
    }

    /// Whether its clock has yet to go through a downtime.
    pub fn awaits_downtime(&self) -> bool {
        !self.downtimes.is_empty()
    }

    /// Being told of the same downtime again changes nothing.
    pub fn expect_downtime(&mut self, span: Range<i64>, out: &Output) {
        let is_known = self.downtimes.contains(&span) || out.resumed == span.end || out.clock.ms() >= span.end;
        if !span.is_empty() && !is_known && self.task.timing() != Timing::Ignores {
            self.downtimes.push_back(span);
        }
    }

    /// Whether tuples that are on time go straight to the operator.
    #[inline]
    pub fn is_direct(&self) -> bool {
        self.late.is_none() && self.downtimes.is_empty() && !self.is_traced
    }

    /// Takes tuples from the front of a run, and gives how many.
    #[inline]
    pub fn run(&mut self, input: usize, schema: &Schema, tuples: &mut Tuples<'_>, out: &mut Output) -> Result<u64> {
        if self.is_direct() {
            return self.task.run(input, schema, tuples, out);
        }
        let mut count = 0;
        while let Some(tuple) = tuples.clone().next().filter(|_| !out.full) {
            if !self.advance(Clock::of_tuple(tuple.ts()), out)? {
                break;
            }
            self.take(input, schema, tuple, Late::at(tuple.ts()), out)?;
            tuples.next();
            count += 1;
        }
        Ok(count)
    }

    /// Takes one tuple. The clock has been moved to its mark.
    pub fn take(
        &mut self,
        input: usize,
        schema: &Schema,
        tuple: Tuple<'_>,
        mut mark: Late,
        out: &mut Output,
    ) -> Result<()> {
        if tuple.ts() == time::MIN && self.task.is_reread(input, tuple, out) {
            return self.task.late(input, schema, tuple, mark, out);
        }
        mark.clock = mark.clock.max(out.clock.ms());
        let arrival = Arrival { input, tuple, mark };
        let task = &mut *self.task;
        // Only a machine whose clock is not set believes a stamp that is this far ahead. It must not put a deadline off.
        let ts = if arrival.lag() < -CLOCK_SKEW { arrival.mark.clock } else { tuple.ts() };
        let is_taken = match &mut self.late {
            None if arrival.lag() == 0 => arrival.handle_at(ts, task, out).map(|()| true)?,
            None => return task.late(input, schema, tuple, arrival.mark, out),
            Some(LateHandling::AsIfRecent(_)) if arrival.lag() > COMMAND_AGE => false,
            Some(LateHandling::AsIfRecent(newest)) => {
                *newest = ts.clamp(arrival.mark.clock - CLOCK_SKEW, arrival.mark.clock).max(*newest);
                arrival.handle_at(*newest, task, out).map(|()| true)?
            }
            Some(LateHandling::NewestOfKey(times)) => times.take(&arrival, ts, task, out)?,
            Some(LateHandling::Asks) if arrival.lag() > 0 && !task.takes_late(input, tuple, out) => false,
            Some(LateHandling::Asks) => arrival.handle_at(ts, task, out).map(|()| true)?,
            Some(LateHandling::SortsThenAsks(reorder)) => reorder.take(&arrival, task, out)?,
        };
        if is_taken { Ok(()) } else { reject_late(tuple, schema, arrival.mark, out) }
    }

    /// Fires the timers up to `to`, and moves the clock there. Gives whether it got there.
    #[inline]
    pub fn advance(&mut self, to: Clock, out: &mut Output) -> Result<bool> {
        while let Some(next) = self.downtimes.front().filter(|next| next.start <= to.ms()).cloned() {
            // An operator that is new starts with its stream, which may be in the downtime or after it.
            let start = if out.clock == Clock::START { to } else { Clock::before(next.start) };
            if !self.move_clock(start, out)? {
                return Ok(false);
            }
            self.downtimes.pop_front();
            if out.clock.ms() < next.end {
                out.resumed = next.end;
                self.task.downtime(out.clock.ms().max(next.start)..next.end);
            }
        }
        self.move_clock(to, out)
    }

    #[inline]
    fn move_clock(&mut self, to: Clock, out: &mut Output) -> Result<bool> {
        let task = &mut *self.task;
        match &mut self.late {
            None | Some(LateHandling::Asks) => task.advance(to, out),
            Some(LateHandling::AsIfRecent(newest)) => {
                if task.next_timer().is_some_and(|due| due <= to) {
                    *newest = to.ms().min(time::MAX).max(*newest);
                }
                task.advance(to, out)
            }
            Some(LateHandling::NewestOfKey(times)) => times.advance(to, task, out),
            Some(LateHandling::SortsThenAsks(reorder)) => reorder.advance(to, task, out),
        }
    }

    /// The next stamp, if the operator [emits before](crate::Operator::emits_before) it. The clock that is passed on must then
    /// stay a millisecond behind that stamp.
    pub fn awaited_tie(&mut self, out: &Output) -> Option<i64> {
        let is_behind = matches!(self.late, Some(LateHandling::SortsThenAsks(_))) && out.final_clock.is_none();
        let stamp = out.clock.next_stamp();
        let own = if is_behind { stamp - out.timeline.grace } else { stamp };
        (own > time::MIN && own <= time::MAX && self.task.emits_before(own)).then_some(stamp)
    }

    /// The clock at which it next has something to do.
    pub fn next_timer(&mut self, out: &Output) -> Option<Clock> {
        let own = self.task.next_timer();
        match &mut self.late {
            Some(LateHandling::NewestOfKey(times)) => own.into_iter().chain(times.next_timer()).min(),
            Some(LateHandling::SortsThenAsks(reorder)) => {
                reorder.next_event(own, self.task.timing()).map(|at| at.shifted(out.timeline.grace))
            }
            _ => own,
        }
    }

    /// A signal has ended the input at this time.
    pub fn interrupt(&mut self, last: i64, out: &mut Output) -> Result<()> {
        if let Some(LateHandling::SortsThenAsks(reorder)) = &mut self.late {
            reorder.flush(&mut *self.task, out)?;
        }
        out.now = last.max(out.clock.ms());
        out.late = Some(Late { freshness: Freshness::CutShort, ..Late::at(out.now) });
        let result = self.task.interrupt(out);
        out.late = None;
        result
    }

    /// The wall clock is about to step: gives the operator the tuples that were held back for it.
    pub fn flush(&mut self, out: &mut Output) -> Result<()> {
        match &mut self.late {
            Some(LateHandling::SortsThenAsks(reorder)) => reorder.flush(&mut *self.task, out),
            _ => Ok(()),
        }
    }

    /// The wall clock has stepped, and [`Output::clock`] with it.
    pub fn step(&mut self, delta: i64, out: &mut Output) -> Result<()> {
        self.downtimes.iter_mut().for_each(|span| *span = span.start + delta..span.end + delta);
        out.resumed = shifted(out.resumed, delta);
        match &mut self.late {
            Some(LateHandling::AsIfRecent(newest)) => *newest = shifted(*newest, delta),
            Some(LateHandling::NewestOfKey(times)) => times.step(delta),
            Some(LateHandling::SortsThenAsks(reorder)) => *reorder = Reorder::new(out.clock),
            None | Some(LateHandling::Asks) => {}
        }
        self.task.step(delta, out)
    }

    /// The operator's table and bytes, and what the runner adds to them.
    pub fn save(&mut self, whole: bool, out: &Output) -> Result<(Saved, Option<SavedRunner>)> {
        let mut saved = self.task.save(whole)?;
        if let Some(LateHandling::NewestOfKey(times)) = &mut self.late {
            times.save_rows(&mut saved)?;
        }
        let resumed = Some(out.resumed).filter(|resumed| *resumed > out.clock.ms());
        let late = self.late.as_ref().map(postcard::to_stdvec).transpose()?;
        let is_needed = late.is_some() || resumed.is_some() || !self.downtimes.is_empty();
        Ok((saved, is_needed.then(|| SavedRunner { downtimes: self.downtimes.clone(), resumed, late })))
    }

    /// Takes back what [`save`](Self::save) added, and gives the operator's own rows if `saved` has others too.
    pub fn restore(&mut self, runner: SavedRunner, saved: &Saved, out: &mut Output) -> Result<Option<Saved>> {
        self.downtimes = runner.downtimes;
        out.resumed = runner.resumed.unwrap_or(time::MIN);
        self.late = runner.late.map(|bytes| postcard::from_bytes(&bytes)).transpose()?;
        let Some(LateHandling::NewestOfKey(times)) = &mut self.late else { return Ok(None) };
        let (own, of_keys) = key_times::split_rows(saved);
        times.restore_rows(&of_keys)?;
        Ok(Some(own))
    }
}

/// A time after a step of the wall clock. The start of time stays where it is.
pub(crate) fn shifted(ms: i64, delta: i64) -> i64 {
    if ms == time::MIN { ms } else { ms + delta }
}
