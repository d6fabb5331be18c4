//! Finds where a row ends, and splits it into cells.
//!
//! Unlike a general CSV reader it allows padding around quotes, and tells a broken quote from a good one, so that a row
//! with a broken quote takes no other row with it.

use crate::MAX_RECORD;
use crate::buffer::is_line_end;
use crate::convert::{Quoting, Raw};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The most lines in one row. It bounds how often the lines after an unclosed quote are read.
const MAX_LINES: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum CellState {
    #[default]
    CellStart,
    Bare,
    Quoted,
    /// After a quote that either closes the cell or is the first of a pair.
    Quote,
    Closed,
}

/// The extent of the row at the front of the input, without its line end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Extent {
    /// One line with no quote in it.
    Plain(usize),
    Quoted(usize),
    /// The first line of a row with a broken quote.
    Broken(usize),
    /// A line of at least [`MAX_RECORD`] bytes.
    TooLong,
}

/// The state of the search through one row, which goes on where it stopped when more arrives.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Frame {
    seen: usize,
    has_quote: bool,
    is_broken: bool,
    state: CellState,
    lines: usize,
}

impl Frame {
    #[inline]
    pub fn find(&mut self, bytes: &[u8], ended: bool, separators: &[u8]) -> Option<Extent> {
        let bytes = &bytes[..bytes.len().min(MAX_RECORD)];
        if !self.has_quote {
            let seen = self.seen.min(bytes.len());
            self.seen = 0;
            match memchr::memchr3(b'\n', b'\r', b'"', &bytes[seen..]) {
                Some(at) if bytes[seen + at] == b'"' => self.has_quote = true,
                Some(at) => return Some(Extent::Plain(seen + at)),
                None if bytes.len() == MAX_RECORD => return Some(Extent::TooLong),
                None if ended && !bytes.is_empty() => return Some(Extent::Plain(bytes.len())),
                None => {
                    self.seen = bytes.len();
                    return None;
                }
            }
        }
        let extent = self.find_quoted(bytes, ended, separators)?;
        *self = Self::default();
        Some(extent)
    }

    fn find_quoted(&mut self, bytes: &[u8], ended: bool, separators: &[u8]) -> Option<Extent> {
        while !self.is_broken
            && let Some(&byte) = bytes.get(self.seen)
        {
            self.state = match (self.state, byte) {
                (CellState::Quoted, b'"') => CellState::Quote,
                (CellState::Quoted, _) if self.lines == MAX_LINES => return self.give_up(bytes, ended),
                (CellState::Quoted, _) => {
                    self.lines += usize::from(byte == b'\r' || (byte == b'\n' && bytes[self.seen - 1] != b'\r'));
                    CellState::Quoted
                }
                (_, b'\n' | b'\r') => return Some(Extent::Quoted(self.seen)),
                _ if separators.contains(&byte) => CellState::CellStart,
                (CellState::CellStart | CellState::Quote, b'"') => CellState::Quoted,
                (CellState::CellStart, b' ' | b'\t') => CellState::CellStart,
                (CellState::CellStart | CellState::Bare, _) => CellState::Bare,
                (CellState::Quote | CellState::Closed, b' ' | b'\t') => CellState::Closed,
                (CellState::Quote | CellState::Closed, _) => return self.give_up(bytes, ended),
            };
            self.seen += 1;
        }
        match bytes.len() == MAX_RECORD {
            _ if self.is_broken => self.give_up(bytes, ended),
            false if !ended => None,
            false if self.state != CellState::Quoted => Some(Extent::Quoted(bytes.len())),
            _ => self.give_up(bytes, ended),
        }
    }

    /// Finds the end of the first line of a row that is broken.
    fn give_up(&mut self, bytes: &[u8], ended: bool) -> Option<Extent> {
        let from = if self.is_broken { self.seen.min(bytes.len()) } else { 0 };
        (self.is_broken, self.seen) = (true, bytes.len());
        match bytes[from..].iter().position(|&byte| is_line_end(byte)) {
            Some(at) => Some(Extent::Broken(from + at)),
            None if bytes.len() == MAX_RECORD => Some(Extent::TooLong),
            None => ended.then_some(Extent::Broken(bytes.len())),
        }
    }
}

/// A cell's place in its row, without padding and quotes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cell {
    start: u32,
    end: u32,
    pub is_quoted: bool,
}

impl Cell {
    #[inline]
    pub fn text(self, row: &[u8]) -> &[u8] {
        let text = &row[self.start as usize..self.end as usize];
        if self.is_quoted { text } else { text.trim_ascii() }
    }

    /// Where its [`text`](Self::text) lies.
    pub fn span(self, row: &[u8]) -> Range<usize> {
        let whole = &row[self.start as usize..self.end as usize];
        let start = self.end as usize - if self.is_quoted { whole } else { whole.trim_ascii_start() }.len();
        start..start + self.text(row).len()
    }

    #[inline]
    pub fn raw(self, row: &[u8]) -> Raw<'_> {
        match self.text(row) {
            [] => Raw::Null,
            text => Raw::Text(text, if self.is_quoted { Quoting::Csv } else { Quoting::Cell }),
        }
    }
}

/// Splits a row that holds no quote.
#[inline]
pub(super) fn split_plain(row: &[u8], separator: u8, cells: &mut Vec<Cell>) {
    const LOW: u64 = u64::MAX / 255 * 0x7F;
    cells.clear();
    let mut start = 0;
    let mut cut = |at: usize| {
        cells.push(Cell { start, end: at as u32, is_quoted: false });
        start = at as u32 + 1;
    };
    let (words, tail) = row.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        // The top bit of each byte that equals the separator.
        let other = u64::from_le_bytes(*word) ^ u64::from_le_bytes([separator; 8]);
        let mut matches = !(((other & LOW) + LOW) | other | LOW);
        while matches != 0 {
            cut(index * 8 + matches.trailing_zeros() as usize / 8);
            matches &= matches - 1;
        }
    }
    tail.iter().enumerate().filter(|(_, byte)| **byte == separator).for_each(|(at, _)| cut(words.len() * 8 + at));
    cut(row.len());
}

/// Splits any row. It gives none if its quotes do not fit this separator.
pub(super) fn split(row: &[u8], separator: u8, cells: &mut Vec<Cell>) -> Option<()> {
    cells.clear();
    let past_padding = |at: usize| {
        at + row[at..].iter().take_while(|&&byte| byte != separator && matches!(byte, b' ' | b'\t')).count()
    };
    let find = |wanted: u8, from: usize| row[from..].iter().position(|&byte| byte == wanted).map(|at| from + at);
    let mut at = 0;
    loop {
        at = past_padding(at);
        let is_quoted = row.get(at) == Some(&b'"');
        let start = at + usize::from(is_quoted);
        let mut end = if is_quoted { find(b'"', start)? } else { find(separator, start).unwrap_or(row.len()) };
        while is_quoted && row.get(end + 1) == Some(&b'"') {
            end = find(b'"', end + 2)?;
        }
        cells.push(Cell { start: start as u32, end: end as u32, is_quoted });
        at = if is_quoted { past_padding(end + 1) } else { end };
        match row.get(at) {
            None => return Some(()),
            Some(&byte) if byte == separator => at += 1,
            Some(_) => return None,
        }
    }
}
