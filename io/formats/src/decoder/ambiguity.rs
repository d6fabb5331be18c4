//! Settles values that can be read in two ways, by what the rest of the input shows.

use super::{Content, DecodeError, Decoder, Parser, Step};
use crate::convert::{Ambiguity, Conventions};
use dsm_runtime::Result;

/// The most bytes of a stream that wait for a date to show the order of day and month.
const MAX_HELD: usize = 4 << 20;

impl Decoder {
    /// What the records so far show about the way that dates and numbers are written.
    pub fn conventions(&self) -> Conventions {
        self.converter.memory.conventions
    }

    /// Starts with the choices that another decoder of the same input has made.
    pub fn adopt(&mut self, conventions: Conventions) {
        self.converter.memory.conventions.adopt(conventions);
    }

    /// Makes it pass over ambiguous values, so that it can look ahead for [`conventions`](Self::conventions).
    pub fn looking_ahead(mut self) -> Self {
        self.converter.looking_ahead = true;
        self
    }

    /// Resolves an ambiguity by what is known of the input. It fails if day and month cannot be told apart.
    pub fn settle(&mut self, ambiguity: Ambiguity, known: Conventions) -> Result<(), DecodeError> {
        self.converter
            .settle(ambiguity, known)
            .map_err(|cause| DecodeError::new(format_args!("{}:{}", self.source, self.buffer.record_line), cause))
    }

    /// Resolves an ambiguity in an input that cannot be read twice, and returns whether it has. A number goes by the numbers so
    /// far. A date waits for a later one to show the order: feed more, and call this again.
    pub fn settle_in_stream(&mut self, ambiguity: Ambiguity) -> Result<bool, DecodeError> {
        if ambiguity == Ambiguity::DecimalMark {
            return self.settle(ambiguity, self.conventions()).map(|()| true);
        }
        if matches!(self.parser, Parser::Bare { .. }) {
            return self.settle(ambiguity, self.conventions()).map(|()| true);
        }
        let mut lookahead = match self.lookahead.take() {
            Some(lookahead) => lookahead,
            None => {
                let reading = &self.converter.reading;
                let parser = self.parser.save().restore(reading);
                let mut lookahead = Box::new(Self::new(reading, &self.source).looking_ahead());
                lookahead.parser = parser.map_err(|error| DecodeError::unreadable(&self.source, error))?;
                // It is fed from the buffer, whose bytes need nothing more done to them.
                lookahead.content = Some(Content::Binary);
                lookahead
            }
        };
        let held = &self.buffer.rest()[..self.buffer.rest().len().min(MAX_HELD)];
        lookahead.feed(&held[lookahead.buffer.point.offset as usize + lookahead.buffer.rest().len()..]);
        lookahead.buffer.ended = self.buffer.ended || held.len() == MAX_HELD;
        while !lookahead.conventions().answers(ambiguity) && !matches!(lookahead.step()?, Step::Starved | Step::End) {}
        if lookahead.conventions().answers(ambiguity) || lookahead.buffer.ended {
            return self.settle(ambiguity, lookahead.conventions()).map(|()| true);
        }
        self.lookahead = Some(lookahead);
        Ok(false)
    }
}
