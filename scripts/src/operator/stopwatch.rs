//! Measures the CPU time of one call, so that a busy machine makes no script fail.

use rustix::time::{ClockId, clock_gettime};
use std::time::{Duration, Instant};

/// Reading the CPU time is a system call, so it is done only after each such span of wall time.
const READ_EVERY: Duration = Duration::from_micros(500);

#[derive(Clone, Copy, Default)]
pub struct Stopwatch {
    next_reading: Option<Instant>,
    /// The thread's CPU time at the first reading.
    start: Option<Duration>,
    used: Duration,
}

impl Stopwatch {
    /// Brings it up to date. It starts at the first look, so a short call reads no clock.
    pub fn look(&mut self) {
        let now = Instant::now();
        if now < *self.next_reading.get_or_insert(now + READ_EVERY) {
            return;
        }
        self.next_reading = Some(now + READ_EVERY);
        let cpu = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        self.used = cpu.saturating_sub(*self.start.get_or_insert(cpu));
    }

    pub fn used(&self) -> Duration {
        self.used
    }
}
