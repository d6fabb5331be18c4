//! The text of a program's files, and places in it.

use crate::Location;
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
}

#[derive(Default)]
pub struct Sources(Vec<(PathBuf, String)>);

impl Sources {
    /// Adds a file, and gives its number.
    pub fn add(&mut self, path: &Path, text: &str) -> usize {
        self.0.push((path.into(), text.into()));
        self.0.len() - 1
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.0.iter().map(|(path, _)| path.clone()).collect()
    }

    pub fn file(&self, file: usize) -> &str {
        &self.0[file].1
    }

    pub fn text(&self, site: Site) -> &str {
        &self.file(site.file)[site.start..site.end]
    }

    pub fn locate(&self, site: Site) -> Location {
        let (path, text) = &self.0[site.file];
        let start = text.floor_char_boundary(site.start);
        let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |at| start + at);
        Location {
            path: path.clone(),
            line: text[..start].matches('\n').count() + 1,
            column: text[line_start..start].chars().count() + 1,
            width: text[start..text.floor_char_boundary(site.end.clamp(start, line_end))].chars().count(),
            text: text[line_start..line_end].into(),
        }
    }
}
