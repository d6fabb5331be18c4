//! The memory budget.
//!
//! The kernel says what the process uses, so nothing is counted on the data path and nothing escapes the count. Only past the
//! budget are the tables weighed, to find out whose state it is.

mod relief;
mod system;

use parking_lot::Mutex;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use system::Limits;

/// State is taken to grow by at most this many bytes in a millisecond, which says how soon to look again.
const FASTEST_GROWTH: u64 = 2 << 20;
/// State that weighs less than this is not to blame, whatever the process uses.
const LEAST_ALLOWANCE: usize = 1 << 20;
/// Past the budget, the tables are weighed at most this often unless the process grows.
const WEIGH_EVERY: Duration = Duration::from_secs(1);
/// Weighing takes at most one part in so many of the time.
const WEIGHING_SHARE: u32 = 20;

/// The bytes in a size such as `500MB` or `2 GiB`.
pub fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let unit = unit.trim().to_ascii_lowercase();
    let power = ["b", "kb", "mb", "gb", "tb"].iter().position(|name| *name == unit.replace("ib", "b"))?;
    let base: f64 = if unit.ends_with("ib") { 1024.0 } else { 1000.0 };
    Some((number.trim().parse::<f64>().ok()? * base.powi(power as i32)) as u64)
}

/// A process that is past its budget. The allocator keeps what is freed, so it can stay there although there is room again. From
/// here on, the tables are therefore held to a weight, which is lowered whenever the process grows further.
struct Shortage {
    /// The excess over the budget that counts as further growth.
    threshold: i64,
    /// What all tables together may weigh.
    allowance: usize,
    next_weighing: Instant,
}

pub(crate) struct MemoryWatch {
    chosen: Option<u64>,
    limits: OnceLock<Limits>,
    began: Instant,
    /// In milliseconds since it began.
    next_look: AtomicU64,
    shortage: Mutex<Option<Shortage>>,
    /// When state was last dropped, until health has been mended.
    last_drop: Mutex<Option<Instant>>,
}

impl MemoryWatch {
    /// `chosen` is the user's budget.
    pub fn new(chosen: Option<u64>) -> Self {
        Self {
            chosen,
            limits: OnceLock::new(),
            began: Instant::now(),
            next_look: AtomicU64::new(0),
            shortage: Mutex::default(),
            last_drop: Mutex::default(),
        }
    }

    fn limits(&self) -> &Limits {
        self.limits.get_or_init(|| Limits::find(self.chosen))
    }

    /// Whether the tables should be weighed. Asked after each batch.
    #[inline]
    pub fn is_short(&self) -> bool {
        let now = self.began.elapsed().as_millis() as u64;
        now >= self.next_look.load(Relaxed) && self.look(now)
    }

    #[cold]
    fn look(&self, now: u64) -> bool {
        let excess = self.limits().excess();
        let mut shortage = self.shortage.lock();
        shortage.take_if(|_| excess <= 0);
        let room = shortage.as_ref().map_or(0, |shortage| shortage.threshold).saturating_sub(excess);
        let pause = (room.max(0) as u64 / FASTEST_GROWTH).clamp(1, WEIGH_EVERY.as_millis() as u64);
        self.next_look.store(now + pause, Relaxed);
        room < 0 || shortage.as_ref().is_some_and(|shortage| Instant::now() >= shortage.next_weighing)
    }

    /// Reading a checkpoint leaves free memory behind, which is no reason to drop what was read. Only growth from here on counts.
    pub fn accept_present_use(&self) {
        let excess = self.limits().excess();
        *self.shortage.lock() = (excess > 0).then(|| Shortage {
            threshold: excess + self.limits().slack(),
            allowance: usize::MAX,
            next_weighing: Instant::now() + WEIGH_EVERY,
        });
    }

    /// What the tables may weigh, given that they weigh `total`, and that it took this long to find out.
    fn allowance(&self, total: usize, took: Duration) -> usize {
        let excess = self.limits().excess();
        let mut shortage = self.shortage.lock();
        let next_weighing = Instant::now() + WEIGH_EVERY.max(took * WEIGHING_SHARE);
        let shortage = shortage.get_or_insert(Shortage { threshold: 0, allowance: usize::MAX, next_weighing });
        shortage.next_weighing = next_weighing;
        if excess > shortage.threshold {
            shortage.threshold = excess + self.limits().slack();
            shortage.allowance = a_little_below(total.min(shortage.allowance)).max(LEAST_ALLOWANCE);
        }
        shortage.allowance
    }
}

fn a_little_below(weight: usize) -> usize {
    weight - weight / 8
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn a_size_needs_a_unit() {
        let sizes = ["500MB", "1.5 GiB", "64kb", "512", "5 pints", "MB"].map(parse_size);
        assert_eq!(sizes, [Some(500_000_000), Some(3 << 29), Some(64_000), None, None, None]);
    }
}
