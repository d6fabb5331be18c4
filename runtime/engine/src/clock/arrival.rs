//! The one clock that stamps arrivals.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// The wall clock has stepped if it is this many milliseconds from the arrival clock.
const STEP_THRESHOLD: i64 = 1000;
/// The start of 2020. A wall clock that shows an earlier time has never been set.
pub const FIRST_PLAUSIBLE_TIME: i64 = 1_577_836_800_000;
const NONE: i64 = i64::MIN;

/// A machine's two clocks. Tests put their own in.
pub trait TimeSource: Send + Sync {
    /// Milliseconds since the epoch. It can jump either way.
    fn wall(&self) -> i64;
    /// Milliseconds since some moment. It never jumps.
    fn elapsed(&self) -> i64;
}

/// The real clocks.
pub struct SystemTime(Instant);

impl Default for SystemTime {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl TimeSource for SystemTime {
    fn wall(&self) -> i64 {
        match std::time::UNIX_EPOCH.elapsed() {
            Ok(since) => since.as_millis() as i64,
            Err(before) => -(before.duration().as_millis() as i64),
        }
    }

    fn elapsed(&self) -> i64 {
        self.0.elapsed().as_millis() as i64
    }
}

/// Wall time that runs steadily. It follows a step of the wall clock only at a barrier, when every operator is told.
pub struct ArrivalClock {
    time: Arc<dyn TimeSource>,
    offset: AtomicI64,
    /// The elapsed time at which the wall clock was found to be earlier than the saved state, while it still is.
    unset_since: AtomicI64,
    /// The arrival time of the record that is being replayed from the journal.
    replayed: AtomicI64,
}

impl ArrivalClock {
    pub(crate) fn new(time: Arc<dyn TimeSource>) -> Self {
        Self {
            offset: AtomicI64::new(time.wall() - time.elapsed()),
            time,
            unset_since: NONE.into(),
            replayed: NONE.into(),
        }
    }

    /// Milliseconds since the epoch.
    pub fn now(&self) -> i64 {
        self.elapsed() + self.offset.load(Relaxed)
    }

    /// Milliseconds since some moment, which no step changes.
    pub fn elapsed(&self) -> i64 {
        self.time.elapsed()
    }

    /// While the journal is replayed: how long ago the input in hand first arrived. It is more than any limit if the wall
    /// clock cannot tell. At other times it is zero.
    pub fn replay_lag(&self) -> Duration {
        match self.replayed.load(Relaxed) {
            NONE => Duration::ZERO,
            then if self.now() - then < -STEP_THRESHOLD => Duration::MAX,
            then => Duration::from_millis((self.now() - then).max(0).unsigned_abs()),
        }
    }

    pub(crate) fn replay(&self, arrival: Option<i64>) {
        self.replayed.store(arrival.unwrap_or(NONE), Relaxed);
    }

    /// Goes on from this time if the wall clock is earlier, and so cannot have been set.
    pub(crate) fn start_no_earlier_than(&self, reached: i64) {
        let behind = reached - self.now();
        self.step(behind.max(0));
        if behind >= STEP_THRESHOLD {
            self.unset_since.store(self.elapsed(), Relaxed);
        }
    }

    /// Whether the wall clock is earlier than the saved state. It is then unknown how long ago the last run ended.
    pub fn is_unset(&self) -> bool {
        self.unset_for().is_some()
    }

    /// For how many milliseconds the wall clock has been waiting to be set, if it is.
    pub(crate) fn unset_for(&self) -> Option<i64> {
        Some(self.unset_since.load(Relaxed)).filter(|since| *since != NONE).map(|since| self.elapsed() - since)
    }

    pub(crate) fn note_set(&self) {
        self.unset_since.store(NONE, Relaxed);
    }

    /// How far the wall clock has stepped, if it has.
    pub(crate) fn pending_step(&self) -> Option<i64> {
        // The wall clock is read between two readings of ours, so a thread that stalls here sees no step.
        let (before, wall, after) = (self.now(), self.time.wall(), self.now());
        Some(wall - wall.clamp(before, after)).filter(|delta| delta.abs() >= STEP_THRESHOLD)
    }

    pub(crate) fn step(&self, delta: i64) {
        self.offset.fetch_add(delta, Relaxed);
    }
}

/// Clocks that move only when they are told to.
#[derive(Default)]
pub struct ManualTime {
    elapsed: AtomicI64,
    offset: AtomicI64,
}

impl ManualTime {
    /// Lets time pass.
    pub fn advance(&self, ms: i64) {
        self.elapsed.fetch_add(ms, SeqCst);
    }

    /// Makes the wall clock jump.
    pub fn step(&self, ms: i64) {
        self.offset.fetch_add(ms, SeqCst);
    }
}

impl TimeSource for ManualTime {
    fn wall(&self) -> i64 {
        self.elapsed() + self.offset.load(SeqCst)
    }

    fn elapsed(&self) -> i64 {
        self.elapsed.load(SeqCst)
    }
}
