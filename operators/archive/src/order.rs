//! Finds out whether a replay would have late tuples, from the stamps and the marks alone.

use super::Span;
use super::rows::Mark;
use dsm_runtime::time;

/// Follows the clock of a replay, block by block.
pub(super) struct OrderCheck {
    clock: i64,
    pub has_late: bool,
}

impl OrderCheck {
    pub fn new() -> Self {
        Self { clock: time::MIN, has_late: false }
    }

    pub fn add_block(&mut self, span: Span, marks: &[Mark], stamps: impl Iterator<Item = i64>) {
        let mut marks = marks.iter().peekable();
        for (index, ts) in stamps.enumerate() {
            let is_wanted = span.contains(ts);
            while let Some(&(_, clock)) = marks.next_if(|(at, _)| *at <= index) {
                if is_wanted || clock < span.to {
                    self.clock = self.clock.max(clock);
                }
            }
            if is_wanted {
                self.has_late |= ts < self.clock;
                self.clock = self.clock.max(ts);
            }
        }
    }
}
