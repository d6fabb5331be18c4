//! Runs a window, or a lookup for windows' results, a little behind its stream's clock, and gives it its tuples sorted.
//!
//! The stream's clock is passed on as it is, so that nothing below waits. The window's results are therefore marked as late.

use crate::clock::runner::Arrival;
use crate::flow::driver::Task;
use crate::tuple::{Freshness, Late, Tuple, restamp};
use crate::{Clock, Output, Result, Schema, Timing, time};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The most bytes that wait. Past it, the window takes them all at once.
const MAX_WAITING: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
struct Waiting {
    input: usize,
    bytes: Vec<u8>,
    freshness: Freshness,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reorder {
    /// The window's own clock.
    clock: Clock,
    /// By stamp. On a tie the first input goes last, since any others are sides, and then arrival decides.
    waiting: BTreeMap<(i64, bool, u64), Waiting>,
    bytes: usize,
    arrivals: u64,
}

impl Reorder {
    pub fn new(clock: Clock) -> Self {
        Self { clock, waiting: BTreeMap::new(), bytes: 0, arrivals: 0 }
    }

    /// Gives whether the window takes the tuple.
    pub fn take(&mut self, arrival: &Arrival<'_>, task: &mut dyn Task, out: &mut Output) -> Result<bool> {
        let Arrival { input, tuple, .. } = *arrival;
        if Clock::of_tuple(tuple.ts()) < self.clock {
            return self.behind(out, |out| {
                let is_taken = task.takes_late(input, tuple, out);
                if is_taken {
                    task.handle(input, tuple, Some(arrival.mark.clone()), out)?;
                }
                Ok(is_taken)
            });
        }
        self.arrivals += 1;
        self.bytes += tuple.bytes().len();
        let waiting = Waiting { input, bytes: tuple.bytes().to_vec(), freshness: arrival.mark.freshness };
        self.waiting.insert((tuple.ts(), input == 0, self.arrivals), waiting);
        if self.bytes > MAX_WAITING {
            self.flush(task, out)?;
        }
        Ok(true)
    }

    /// Lets the window work at its own clock. What it emits has the stream's clock as its place.
    fn behind<T>(&mut self, out: &mut Output, work: impl FnOnce(&mut Output) -> Result<T>) -> Result<T> {
        let stream = std::mem::replace(&mut out.clock, self.clock);
        out.late = Some(Late::at(stream.ms()));
        let result = work(out);
        out.late = None;
        self.clock = std::mem::replace(&mut out.clock, stream);
        result
    }

    fn first_stamp(&self) -> Option<i64> {
        self.waiting.first_key_value().map(|(&(ts, ..), _)| ts)
    }

    /// Its own clock at which it next has something to emit, or a timer to set.
    pub fn next_event(&self, timer: Option<Clock>, timing: Timing) -> Option<Clock> {
        // No tuple opens a window that closes before those which are open, so the clock need not be woken for it.
        let tuple = self.first_stamp().filter(|_| timing != Timing::Windows || timer.is_none());
        timer.into_iter().chain(tuple.map(Clock::after)).min()
    }

    /// An edit has changed the inputs or their fields. `inputs` has the old position of each.
    pub fn convert(&mut self, from: &[Schema], to: &[Schema], inputs: &[Option<usize>]) {
        self.waiting.retain(|_, Waiting { input, bytes, .. }| {
            let Some(now) = inputs.iter().position(|before| *before == Some(*input)) else { return false };
            let old = std::mem::take(bytes);
            Tuple::new(&old).convert(&from[*input], &to[now], bytes);
            *input = now;
            true
        });
        self.bytes = self.waiting.values().map(|waiting| waiting.bytes.len()).sum();
    }

    fn hand_over(&mut self, waiting: &Waiting, task: &mut dyn Task, out: &mut Output) -> Result<()> {
        let mark = Late { freshness: waiting.freshness, ..Late::at(out.clock.ms()) };
        self.behind(out, |out| task.handle(waiting.input, Tuple::new(&waiting.bytes), Some(mark), out))
    }

    /// As [`Task::advance`].
    pub fn advance(&mut self, to: Clock, task: &mut dyn Task, out: &mut Output) -> Result<bool> {
        if out.clock == Clock::START {
            let arrived = task.advance(to, out)?;
            self.clock = out.clock;
            if to != Clock::NEVER {
                return Ok(arrived);
            }
        }
        // Once the input has ended, there is nothing to wait for.
        let grace = if out.final_clock.is_some() { 0 } else { out.timeline.grace };
        self.run_to(to.shifted(-grace), grace, task, out).inspect(|&arrived| {
            if arrived && to != Clock::NEVER {
                out.clock = out.clock.max(to);
            }
        })
    }

    /// Moves the window's clock to `to`, and the stream's along with it at a distance of `grace`.
    fn run_to(&mut self, to: Clock, grace: i64, task: &mut dyn Task, out: &mut Output) -> Result<bool> {
        let last_timer = match (task.timing(), out.final_clock) {
            (Timing::Deadlines, Some(last)) => to.min(Clock::after(last)),
            _ => to,
        };
        loop {
            // A tuple goes once all of its millisecond have come.
            let tuple = self.first_stamp().filter(|ts| Clock::after(*ts) <= to).map(Clock::of_tuple);
            let timer = task.next_timer().filter(|due| *due <= last_timer);
            let Some(next) = timer.into_iter().chain(tuple).min() else { break };
            out.clock = out.clock.max(next.shifted(grace).min(Clock::after(time::MAX)));
            if out.full || !self.behind(out, |out| task.advance(next, out))? {
                return Ok(false);
            }
            if let Some((_, waiting)) = (tuple == Some(next)).then(|| self.waiting.pop_first()).flatten() {
                self.bytes -= waiting.bytes.len();
                self.hand_over(&waiting, task, out)?;
            }
        }
        if to != Clock::NEVER {
            self.clock = self.clock.max(to);
        }
        Ok(true)
    }

    /// Brings the window up to the stream's clock, with all that waits. A tuple that is ahead counts as of now.
    pub fn flush(&mut self, task: &mut dyn Task, out: &mut Output) -> Result<()> {
        let now = out.clock;
        // The caller sends the output on, however full it is.
        while !self.run_to(now, 0, task, out)? {
            out.full = false;
        }
        self.bytes = 0;
        for mut waiting in std::mem::take(&mut self.waiting).into_values() {
            restamp(&mut waiting.bytes, now.next_stamp());
            self.hand_over(&waiting, task, out)?;
        }
        Ok(())
    }
}
