//! Converts rows whose values come ready from their columns. The decoder is then fed nothing, and counts rows as its lines.

use super::{Decoder, Parser, Step};
use crate::convert::Outcome;
use crate::reading::EACH_APPLIES;
use crate::{Datum, Format, Reading, RowLayout};
use dsm_runtime::{Error, Result};

impl Decoder {
    /// The format that was asked for, or that the source's extension shows.
    pub fn format(&self) -> Option<Format> {
        self.format
    }

    /// What it reads.
    pub fn reading(&self) -> &Reading {
        &self.converter.reading
    }

    /// Finds the declared columns among these.
    pub fn row_layout(&self, names: Vec<String>) -> Result<RowLayout> {
        if self.reading().each.is_some() {
            return Err(Error::new(EACH_APPLIES));
        }
        RowLayout::new(self.reading(), names, self.in_glob)
    }

    /// Converts the next row, whose columns `get` gives. After an [ambiguity](Step::Ambiguity), give it the same row again.
    #[inline]
    pub fn convert_row<'a>(&mut self, layout: &RowLayout, get: impl Fn(usize) -> Datum<'a>) -> Step {
        self.parser = Parser::Rows;
        let outcome = self.converter.convert(|slot| layout.raw(slot, &get));
        let shown = if outcome == Outcome::Clean { String::new() } else { layout.show(&get) };
        self.buffer.replace_record(shown.as_bytes());
        let step = match outcome {
            Outcome::Ambiguity(ambiguity) => return Step::Ambiguity(ambiguity),
            Outcome::Clean | Outcome::Queued => self.count(Step::Tuple),
            Outcome::Flawed => self.count(Step::Flawed),
            Outcome::Unstamped => self.reject(),
        };
        self.buffer.point.lines += 1;
        step
    }

    /// Counts rows that the caller has dealt with itself.
    pub fn count_rows(&mut self, count: u64) {
        self.buffer.point.lines += count;
        self.tuples += count;
    }

    /// How many rows it has passed.
    pub fn rows(&self) -> u64 {
        self.buffer.point.lines
    }
}
