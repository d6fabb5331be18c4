//! Settles values that can be read in two ways, by what the rest of the input shows.

use super::{Decoder, Encoding, Parser, Step};
use crate::convert::{Doubt, Habits};
use dsm_runtime::Result;

/// The most bytes of a stream that wait for a date to show the order of day and month.
const MAX_HELD: usize = 4 << 20;

impl Decoder {
    /// What the records so far show about the way that dates and numbers are written.
    pub fn habits(&self) -> Habits {
        self.converter.memory.habits
    }

    /// Starts with the choices that another decoder of the same input has made.
    pub fn adopt(&mut self, habits: Habits) {
        self.converter.memory.habits.adopt(habits);
    }

    /// Makes it pass over doubtful values, so that it can look ahead for [`habits`](Self::habits).
    pub fn scouting(mut self) -> Self {
        self.converter.scouting = true;
        self
    }

    /// Resolves a doubt by what is known of the input. It fails if day and month cannot be told apart.
    pub fn settle(&mut self, doubt: Doubt, known: Habits) -> Result<()> {
        self.converter
            .settle(doubt, known)
            .map_err(|error| error.context(format!("{}:{}", self.source, self.buffer.record_line)))
    }

    /// Resolves a doubt in an input that cannot be read twice, and returns whether it has. A number goes by the numbers so
    /// far. A date waits for a later one to show the order: feed more, and call this again.
    pub fn settle_in_stream(&mut self, doubt: Doubt) -> Result<bool> {
        if doubt == Doubt::DecimalMark {
            return self.settle(doubt, self.habits()).map(|()| true);
        }
        if matches!(self.parser, Parser::Bare { .. }) {
            return self.settle(doubt, self.habits()).map(|()| true);
        }
        let mut scout = self.scout.take().unwrap_or_else(|| {
            let mut scout = Self::new(&self.converter.reading, &self.source).scouting();
            (scout.parser, scout.encoding) = (self.parser.clone(), Encoding::Bytes);
            Box::new(scout)
        });
        let held = &self.buffer.rest()[..self.buffer.rest().len().min(MAX_HELD)];
        scout.feed(&held[scout.buffer.point.offset as usize + scout.buffer.rest().len()..]);
        scout.buffer.ended = self.buffer.ended || held.len() == MAX_HELD;
        while !scout.habits().answers(doubt) && !matches!(scout.step()?, Step::Starved | Step::End) {}
        if scout.habits().answers(doubt) || scout.buffer.ended {
            return self.settle(doubt, scout.habits()).map(|()| true);
        }
        self.scout = Some(scout);
        Ok(false)
    }
}
