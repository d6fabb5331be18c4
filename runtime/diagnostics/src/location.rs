//! Source files, and places in them.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// How many characters of a long line are kept on each side of the column.
const CONTEXT: usize = 100;

/// A range of bytes in a text.
pub type Span = Range<usize>;

/// The text of a file, whose lines end in `\n`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// The name that messages give to it.
    pub path: PathBuf,
    /// Its text.
    pub text: String,
}

impl SourceFile {
    /// The place of a span of its text.
    pub fn locate(&self, span: &Span) -> Location {
        Location::of_span(&self.path, &self.text, span)
    }
}

/// A place in a file. It is displayed as `file:line:column`, or as `file:line` if only the line is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The file.
    pub path: PathBuf,
    /// The line, from 1.
    pub line: usize,
    pub(crate) excerpt: Option<Excerpt>,
}

/// The part of a line around a span. Its size is bounded, since a generated file can be one line of many megabytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Excerpt {
    /// The character of the line at which the span starts, from 1.
    pub column: usize,
    pub before: String,
    pub marked: String,
    pub after: String,
}

impl Location {
    /// A line whose text and column are not known.
    pub fn of_line(path: impl Into<PathBuf>, line: usize) -> Self {
        Self { path: path.into(), line, excerpt: None }
    }

    /// The line that holds this byte of `text`, for a parser that tells no more than how far it has read.
    pub fn of_line_at(path: &Path, text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        Self::of_line(path, before.matches('\n').count() + 1)
    }

    /// The place of a span of `text`. Any span will do: it is cut to whole characters of the line on which it starts.
    pub fn of_span(path: &Path, text: &str, span: &Span) -> Self {
        let start = text.floor_char_boundary(span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |at| start + at);

        let shown_start = text[line_start..start].char_indices().nth_back(CONTEXT - 1);
        let shown_start = shown_start.map_or(line_start, |(at, _)| line_start + at);
        let shown_end = text[start..line_end].char_indices().nth(CONTEXT).map_or(line_end, |(at, _)| start + at);
        let end = text.floor_char_boundary(span.end.clamp(start, shown_end));

        let ellipsis = |is_cut: bool| if is_cut { "…" } else { "" };
        let excerpt = Excerpt {
            column: text[line_start..start].chars().count() + 1,
            before: format!("{}{}", ellipsis(shown_start > line_start), &text[shown_start..start]),
            marked: text[start..end].into(),
            after: format!("{}{}", &text[end..shown_end], ellipsis(shown_end < line_end)),
        };
        Self { excerpt: Some(excerpt), ..Self::of_line_at(path, text, start) }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.path.display(), self.line)?;
        match &self.excerpt {
            Some(excerpt) => write!(f, ":{}", excerpt.column),
            None => Ok(()),
        }
    }
}
