//! What the formats share in which each line is a record.

use crate::buffer::{Buffer, is_between_lines, is_line_end};
use crate::codec::RecordParser;
use crate::convert::{Converter, Outcome};
use crate::{Found, MAX_RECORD, TOO_LONG};
use dsm_runtime::Result;

/// Hands a line's values to the converter. None if the line is no record, as a comment is not.
type Convert = fn(&[u8], &mut Converter) -> Option<Outcome>;

/// Cuts the input into lines.
pub(crate) struct LineParser {
    convert: Convert,
    /// How many bytes are known to hold no line end.
    seen: usize,
    /// The line at the front is too long, and has been reported.
    discarding: bool,
}

impl RecordParser for LineParser {
    fn next(&mut self, buffer: &mut Buffer, converter: &mut Converter) -> Result<Found> {
        Ok(self.next_line(buffer, converter))
    }

    fn save(&self) -> Vec<u8> {
        postcard::to_stdvec(&(self.seen, self.discarding)).expect("a number and a bool can be serialised")
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        (self.seen, self.discarding) = postcard::from_bytes(saved)?;
        Ok(())
    }
}

impl LineParser {
    pub fn new(convert: Convert) -> Self {
        Self { convert, seen: 0, discarding: false }
    }

    fn next_line(&mut self, buffer: &mut Buffer, converter: &mut Converter) -> Found {
        loop {
            if self.discarding {
                self.discarding = buffer.pass_while(|byte| !is_line_end(byte)).is_none();
            }
            if buffer.pass_while(is_between_lines).is_none() {
                return Found::Nothing;
            }
            let rest = buffer.rest();
            let from = self.seen.min(rest.len());
            let size = memchr::memchr2(b'\n', b'\r', &rest[from..]).map_or(rest.len(), |at| from + at);
            self.seen = 0;
            if size > MAX_RECORD {
                buffer.mark(MAX_RECORD);
                self.discarding = true;
                return Found::Broken(TOO_LONG.into());
            }
            if size == rest.len() && !buffer.ended {
                self.seen = size;
                return Found::Nothing;
            }
            let Some(outcome) = (self.convert)(&rest[..size], converter) else {
                buffer.advance(size);
                continue;
            };
            buffer.mark(size);
            if !matches!(outcome, Outcome::Ambiguity(_)) {
                buffer.advance(size);
            }
            return Found::Record(outcome);
        }
    }
}

/// Ends the line that begins at `start`. Line ends within it become spaces, so that a value cannot add a record.
pub(crate) fn end_line(out: &mut Vec<u8>, start: usize) {
    out[start..].iter_mut().filter(|byte| is_line_end(**byte)).for_each(|byte| *byte = b' ');
    out.push(b'\n');
}
