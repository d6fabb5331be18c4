//! The formats in which each line is a record: `text` and `influx`.

use super::buffer::{Buffer, is_line_end};
use super::convert::{Converter, Outcome, Quoting, Raw};
use super::{Found, MAX_RECORD, TOO_LONG, influx};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Lines {
    is_influx: bool,
    /// How many bytes are known to hold no line end.
    seen: usize,
    /// The line at the front is too long, and has been reported.
    discarding: bool,
}

impl Lines {
    pub fn new(is_influx: bool) -> Self {
        Self { is_influx, ..Self::default() }
    }

    pub fn next(&mut self, buffer: &mut Buffer, converter: &mut Converter) -> Found {
        loop {
            if self.discarding {
                self.discarding = buffer.pass_while(|byte| !is_line_end(byte)).is_none();
            }
            if buffer.pass_while(is_line_end).is_none() {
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
            let line = &rest[..size];
            let outcome = if !self.is_influx {
                line.clone_into(&mut converter.envelope.payload);
                converter.convert(|_| Raw::Text(line, Quoting::None))
            } else if matches!(line.trim_ascii_start().first(), None | Some(b'#')) {
                buffer.advance(size);
                continue;
            } else {
                influx::convert(line, converter)
            };
            buffer.mark(size);
            if !matches!(outcome, Outcome::Doubt(_)) {
                buffer.advance(size);
            }
            return Found::Record(outcome);
        }
    }
}
