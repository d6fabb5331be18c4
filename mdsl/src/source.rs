//! The text of a program's files, and places in it.

use dsm_diagnostics::{Location, SourceFile, Span};
use std::path::{Path, PathBuf};

/// A range of bytes in one of the [`Sources`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub file: usize,
    pub start: usize,
    pub end: usize,
}

impl Site {
    /// From the start of this to the end of `last`.
    pub fn to(self, last: Site) -> Site {
        Site { end: last.end, ..self }
    }

    /// Without the brackets at its ends.
    pub fn inside(self) -> Site {
        Site { start: self.start + 1, end: self.end - 1, ..self }
    }

    /// The part of it that a span marks. The span counts from the start of the site.
    pub fn part(self, span: &Span) -> Site {
        Site { start: self.start + span.start, end: self.start + span.end, ..self }
    }

    /// The part that a span marks, or the whole if there is no span or it reaches past the end.
    pub fn narrowed(self, span: Option<&Span>) -> Site {
        span.map(|span| self.part(span)).filter(|part| part.end <= self.end).unwrap_or(self)
    }
}

#[derive(Default)]
pub struct Sources {
    files: Vec<SourceFile>,
    /// Those that are not built into the compiler.
    on_disk: Vec<PathBuf>,
}

impl Sources {
    /// Adds a file, and gives its number.
    pub fn add(&mut self, path: &Path, text: &str) -> usize {
        self.on_disk.push(path.into());
        self.add_built_in(path, text)
    }

    pub fn add_built_in(&mut self, path: &Path, text: &str) -> usize {
        self.files.push(SourceFile { path: path.into(), text: text.into() });
        self.files.len() - 1
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.on_disk.clone()
    }

    pub fn file(&self, file: usize) -> &str {
        &self.files[file].text
    }

    pub fn text(&self, site: Site) -> &str {
        &self.file(site.file)[site.start..site.end]
    }

    pub fn locate(&self, site: Site) -> Location {
        self.files[site.file].locate(&(site.start..site.end))
    }
}
