//! Finds out whether a replay would have late tuples, from the stamps and the marks alone.

use super::rows::Mark;
use super::scan::Step;
use super::{Folder, Span};
use dsm_runtime::{Result, time};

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

impl Folder {
    /// Whether a span has late tuples, and comes from a live stream. Only those store their tuples' places.
    pub fn has_late_live_tuples(&self, span: Span) -> Result<bool> {
        if self.scan(span)?.check_order()? {
            return Ok(false);
        }
        let mut scan = self.scan(span)?;
        while let Some(step) = scan.step()? {
            if matches!(step, Step::Rows(rows) if !rows.placements.is_empty()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
