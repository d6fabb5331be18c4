//! Notices a flood of small messages. Waking up for each costs many times what the message does, so they are left to gather.

use std::time::{Duration, Instant};

/// How long they gather.
const PAUSE: Duration = Duration::from_millis(1);
/// A flood is at least so many messages, at most `GAP` apart on average.
const MESSAGES: u32 = 10;
const GAP: Duration = Duration::from_micros(100);
/// With this much in one go, reads are large already, and a pause would limit the rate.
const BYTES: usize = 8 << 10;

pub(super) struct Flood {
    since: Instant,
    messages: u32,
    bytes: usize,
}

impl Flood {
    pub fn new(now: Instant) -> Self {
        Self { since: now, messages: 0, bytes: 0 }
    }

    pub fn count(&mut self, bytes: usize) {
        (self.messages, self.bytes) = (self.messages.saturating_add(1), self.bytes.saturating_add(bytes));
    }

    /// How long to leave the connection alone, if at all.
    pub fn pause(&mut self, now: Instant) -> Option<Duration> {
        if self.messages < MESSAGES {
            return None;
        }
        let Self { since, messages, bytes } = std::mem::replace(self, Self::new(now));
        (bytes < BYTES && now - since <= GAP * messages).then_some(PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(gap: Duration, bytes: usize) -> usize {
        let start = Instant::now();
        let mut flood = Flood::new(start);
        let pause = |n| {
            flood.count(bytes);
            flood.pause(start + gap * n)
        };
        (1..=100).filter_map(pause).count()
    }

    #[test]
    fn only_many_small_messages_are_left_to_gather() {
        assert_eq!(pauses(Duration::from_micros(50), 60), 10);
        assert_eq!(pauses(Duration::from_micros(200), 60), 0);
        assert_eq!(pauses(Duration::from_micros(50), 1000), 0);
    }
}
