//! The errors and warnings of a program, at their places in its source.

use dsm_mdsl::{Compilation, Diagnostic};
use std::fmt;

/// Errors and warnings, in the order of the source. They display without colour.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics(Vec<Entry>);

#[derive(Clone, Debug)]
enum Entry {
    Mdsl(Diagnostic),
    /// One line, as the Lua layer words it.
    Lua(String),
}

impl Diagnostics {
    pub(crate) fn of_compilation(compilation: &Compilation) -> Self {
        compilation.diagnostics.iter().cloned().collect()
    }

    pub(crate) fn of_lua(lines: impl Iterator<Item = String>) -> Self {
        Self(lines.map(Entry::Lua).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn render(&self, color: bool) -> String {
        let render = |entry: &Entry| match entry {
            Entry::Mdsl(diagnostic) => diagnostic.render(color),
            Entry::Lua(line) => line.clone(),
        };
        self.0.iter().map(render).collect::<Vec<_>>().join("\n")
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(diagnostics: I) -> Self {
        Self(diagnostics.into_iter().map(Entry::Mdsl).collect())
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}
