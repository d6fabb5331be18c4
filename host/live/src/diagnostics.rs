//! The errors and warnings of a program, at their places in its source.

use dsm_diagnostics::{Diagnostic, Severity, render_all};
use dsm_mdsl::Compilation;
use std::fmt;

/// Errors and warnings, in the order of the source. They display without colour.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub(crate) fn of_compilation(compilation: &Compilation) -> Self {
        compilation.diagnostics.iter().cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn render(&self, color: bool) -> String {
        render_all(&self.0, color)
    }

    /// Each error's place, cause and hint, without its line of the source.
    pub(crate) fn brief_errors(&self) -> Vec<String> {
        let brief = |error: &Diagnostic| {
            let place = error.location.as_ref().map(|place| format!("{place}: "));
            let hint = error.hint.as_ref().map(|hint| format!(" ({hint})"));
            format!("{}{}{}", place.unwrap_or_default(), error.message, hint.unwrap_or_default())
        };
        self.0.iter().filter(|it| it.severity == Severity::Error).map(brief).collect()
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(diagnostics: I) -> Self {
        Self(diagnostics.into_iter().collect())
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}
