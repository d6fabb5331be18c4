//! Runs a window a little behind its stream's clock, and gives it its tuples sorted.
//!
//! The stream's clock is passed on as it is, so that nothing below waits. The window's results are therefore marked as late.

use crate::clock::runner::Arrival;
use crate::flow::driver::Task;
use crate::tuple::{Late, Tuple, restamp};
use crate::{Clock, Output, Result, time};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The most bytes that wait. Past it, the window takes them all at once.
const MAX_WAITING: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Reorder {
    /// The window's own clock.
    clock: Clock,
    /// Each tuple with its input, by stamp and then by arrival.
    waiting: BTreeMap<(i64, u64), (usize, Vec<u8>)>,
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
                    task.handle(input, tuple, out.late.clone(), out)?;
                }
                Ok(is_taken)
            });
        }
        self.arrivals += 1;
        self.bytes += tuple.bytes().len();
        self.waiting.insert((tuple.ts(), self.arrivals), (input, tuple.bytes().to_vec()));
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

    /// The window's clock at which a tuple is due, or else its first timer.
    pub fn next_event(&self, timer: Option<Clock>) -> Option<Clock> {
        timer.into_iter().chain(self.waiting.first_key_value().map(|(&(ts, _), _)| Clock::of_tuple(ts))).min()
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
        while let Some(next) = self.next_event(task.next_timer()).filter(|next| *next <= to) {
            out.clock = out.clock.max(next.shifted(grace).min(Clock::after(time::MAX)));
            if out.full || !self.behind(out, |out| task.advance(next, out))? {
                return Ok(false);
            }
            if let Some(first) = self.waiting.first_entry().filter(|first| Clock::of_tuple(first.key().0) <= next) {
                let (input, bytes) = first.remove();
                self.bytes -= bytes.len();
                self.behind(out, |out| task.handle(input, Tuple::new(&bytes), out.late.clone(), out))?;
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
        for (input, mut bytes) in std::mem::take(&mut self.waiting).into_values() {
            restamp(&mut bytes, now.next_stamp());
            self.behind(out, |out| task.handle(input, Tuple::new(&bytes), out.late.clone(), out))?;
        }
        Ok(())
    }
}
