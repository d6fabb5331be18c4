//! The text of a program's files, and places in it.

use dsm_diagnostics::{Location, SourceFile, Span};
use std::path::{Path, PathBuf};

/// A range of bytes in one of a program's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    /// The number of the file.
    pub file: usize,
    /// Its first byte.
    pub start: usize,
    /// The byte after its last.
    pub end: usize,
}

impl Site {
    /// Whether `inner` lies within it, or at one of its ends.
    pub fn contains(self, inner: Site) -> bool {
        self.file == inner.file && self.start <= inner.start && inner.end <= self.end
    }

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

    pub fn count(&self) -> usize {
        self.files.len()
    }

    pub fn path(&self, file: usize) -> &Path {
        &self.files[file].path
    }

    pub fn is_built_in(&self, file: usize) -> bool {
        !self.on_disk.contains(&self.files[file].path)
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
