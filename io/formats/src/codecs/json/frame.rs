//! Finds where a JSON record ends, also one that is broken or has only partly arrived.

use crate::buffer::is_line_end;
use serde::{Deserialize, Serialize};

/// The state of the search through one record. It looks at each byte once, however the record arrives.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Frame {
    /// How many bytes it has seen, and the caller not yet taken.
    pub seen: usize,
    pub started: bool,
    is_object: bool,
    depth: usize,
    in_string: bool,
    after_backslash: bool,
    /// The opening brace is alone on its line.
    is_pretty: bool,
    at_line_start: bool,
    /// The last byte outside strings that was not white space.
    last: u8,
}

impl Frame {
    /// The size of the record that starts these bytes, if they hold its end.
    pub fn find(&mut self, bytes: &[u8], in_array: bool) -> Option<usize> {
        while let Some(&byte) = bytes.get(self.seen) {
            if !self.started {
                (self.started, self.is_object) = (true, byte == b'{');
            } else if self.ends_before(byte, in_array) {
                return Some(self.seen);
            }
            self.seen += 1;
            self.take(byte);
            if self.is_object && self.depth == 0 {
                return Some(self.seen);
            }
        }
        None
    }

    fn ends_before(&self, byte: u8, in_array: bool) -> bool {
        match (self.is_object, self.in_string) {
            (true, true) => is_line_end(byte) && !self.is_pretty,
            // A brace where a key should be, or one that starts a line, starts the next record: this one was cut short.
            (true, false) => {
                byte == b'{' && ((self.depth == 1 && self.last != b':') || (self.at_line_start && !self.is_pretty))
            }
            (false, false) if in_array => self.depth == 0 && (is_line_end(byte) || matches!(byte, b',' | b']')),
            (false, _) => is_line_end(byte),
        }
    }

    fn take(&mut self, byte: u8) {
        self.at_line_start = is_line_end(byte);
        if self.in_string {
            self.in_string = !self.at_line_start && (self.after_backslash || byte != b'"');
            self.after_backslash = self.in_string && byte == b'\\' && !self.after_backslash;
            return;
        }
        match byte {
            b'"' => self.in_string = true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            b'\n' | b'\r' => self.is_pretty |= self.depth == 1 && self.last == b'{',
            _ => {}
        }
        if !byte.is_ascii_whitespace() {
            self.last = byte;
        }
    }
}
