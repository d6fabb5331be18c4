//! The bytes that wait to be decoded, and their place in the input.

use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A point in the input. For another encoding, `offset` counts the bytes of the same text in UTF-8.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Point {
    pub offset: u64,
    /// How many lines have ended.
    pub lines: u64,
    /// A line feed here ends no further line.
    after_return: bool,
}

#[derive(Clone, Default)]
pub(super) struct Buffer {
    bytes: Vec<u8>,
    start: usize,
    pub point: Point,
    pub ended: bool,
    /// Bytes still to come that lie before `point`.
    pub to_skip: u64,
    record: Range<usize>,
    /// The line at which the last record starts.
    pub record_line: u64,
}

impl Buffer {
    pub fn push(&mut self, bytes: &[u8]) {
        let skipped = self.to_skip.min(bytes.len() as u64);
        self.to_skip -= skipped;
        self.record = 0..0;
        // Moving the rest only when it is the smaller part keeps the cost linear.
        if self.start >= self.bytes.len() - self.start {
            self.bytes.drain(..self.start);
            self.start = 0;
        }
        self.bytes.extend_from_slice(&bytes[skipped as usize..]);
    }

    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// The last record, until more is pushed.
    #[inline]
    pub fn record(&self) -> &[u8] {
        &self.bytes[self.record.clone()]
    }

    /// Makes the next `size` bytes the record that reports are about.
    #[inline]
    pub fn mark(&mut self, size: usize) {
        self.record = self.start..self.start + size;
        self.record_line = self.point.lines + 1;
    }

    /// Makes these bytes the record that reports are about, in a buffer that is fed nothing.
    #[inline]
    pub fn replace_record(&mut self, record: &[u8]) {
        record.clone_into(&mut self.bytes);
        self.mark(record.len());
    }

    /// Moves on over bytes that hold no line end.
    #[inline]
    pub fn advance(&mut self, size: usize) {
        self.start += size;
        self.point.offset += size as u64;
        self.point.after_return = false;
    }

    /// Moves on over bytes that end this many lines, and are not themselves ended by one.
    pub fn advance_lines(&mut self, size: usize, lines: u64) {
        self.advance(size);
        self.point.lines += lines;
    }

    /// Moves on over any text.
    pub fn pass(&mut self, size: usize) {
        let end = self.start + size;
        (self.start..end).for_each(|at| self.pass_byte(self.bytes[at]));
    }

    /// Moves on over the bytes that `skips` accepts, and gives the next.
    #[inline]
    pub fn pass_while(&mut self, skips: impl Fn(u8) -> bool) -> Option<u8> {
        loop {
            match self.bytes.get(self.start) {
                Some(&byte) if skips(byte) => self.pass_byte(byte),
                other => return other.copied(),
            }
        }
    }

    #[inline]
    fn pass_byte(&mut self, byte: u8) {
        self.point.lines += u64::from(byte == b'\r' || (byte == b'\n' && !self.point.after_return));
        self.point.after_return = byte == b'\r';
        self.point.offset += 1;
        self.start += 1;
    }
}

/// Firmware may send a C string's NUL after its line end, and a power cut leaves NULs in a log.
#[inline]
pub(super) fn is_between_lines(byte: u8) -> bool {
    is_line_end(byte) || byte == 0
}

#[inline]
pub(super) fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}
