//! Between offsets in bytes and the protocol's positions, whose columns count UTF-16 units.

use dsm_runtime::Span;
use lsp_types::{Position, Range};

/// A text whose lines end in `\n`.
pub struct Lines<'a> {
    text: &'a str,
    starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, starts: std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect() }
    }

    /// A position past the end of its line, or of the text, is that end.
    pub fn offset(&self, position: Position) -> usize {
        let Some(&start) = self.starts.get(position.line as usize) else { return self.text.len() };
        let mut units = 0;
        let is_there = |c: char| {
            units += c.len_utf16();
            c == '\n' || units > position.character as usize
        };
        self.text[start..].find(is_there).map_or(self.text.len(), |at| start + at)
    }

    fn position(&self, offset: usize) -> Position {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.starts.partition_point(|&start| start <= offset) - 1;
        let character = self.text[self.starts[line]..offset].encode_utf16().count();
        Position { line: line as u32, character: character as u32 }
    }

    pub fn range(&self, span: Span) -> Range {
        Range { start: self.position(span.start), end: self.position(span.end) }
    }
}
