//! Errors and warnings, as a person reads them.

use crate::source::{Site, Sources};
use dsm_runtime::Problem;
use std::path::PathBuf;

/// The most errors, and the most warnings, that one run reports.
const MAX_FINDINGS: usize = 50;
/// How much of a long line is shown on each side of the column.
const CONTEXT: usize = 100;

/// An error or a warning.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    /// A warning does not stop the network.
    pub warning: bool,
    /// The cause.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// Where it is, unless it is about the program as a whole.
    pub location: Option<Location>,
}

/// A place in a source file.
#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    /// The file.
    pub path: PathBuf,
    /// The line, from 1.
    pub line: usize,
    /// The character in that line, from 1.
    pub column: usize,
    /// How many characters of the line are meant.
    pub width: usize,
    /// The line's text.
    pub text: String,
}

impl Diagnostic {
    /// A problem at this place.
    pub fn new(problem: &Problem, location: Option<Location>) -> Self {
        Self { warning: problem.warning, message: problem.message.clone(), hint: problem.hint.clone(), location }
    }

    /// `file:line:column`, the cause, the line with a caret, and the hint. Every line ends in a newline.
    pub fn render(&self, color: bool) -> String {
        let paint = |code: &str, text: &str| if color { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into() };
        let (label, tint) = if self.warning { ("warning:", "1;33") } else { ("error:", "1;31") };
        let mut text = format!("{} {}\n", paint(tint, label), paint("1", &printable(self.message.chars())));
        let mut margin = String::new();
        if let Some(at) = &self.location {
            let (line, indent, width) = at.excerpt();
            margin = " ".repeat(at.line.to_string().len() + 2);
            text = format!("{}:{}:{}: {text}", at.path.display(), at.line, at.column);
            text += &format!("{} {line}\n", paint("2", &format!("  {} |", at.line)));
            text +=
                &format!("{margin} {} {}{}\n", paint("2", "|"), " ".repeat(indent), paint(tint, &"^".repeat(width)));
        }
        if let Some(hint) = &self.hint {
            text += &format!("{margin} {} {}\n", paint("1;36", "= hint:"), printable(hint.chars()));
        }
        text
    }
}

impl Location {
    /// The part of the line to show, and the caret's indent and width.
    fn excerpt(&self) -> (String, usize, usize) {
        let column = self.column.saturating_sub(1);
        let skipped = column.saturating_sub(CONTEXT);
        let before = printable(self.text.chars().take(column).skip(skipped));
        let after = printable(self.text.chars().skip(column).take(CONTEXT));
        let cut = |is_cut: bool| if is_cut { "…" } else { "" };
        let before = format!("{}{before}", cut(skipped > 0));
        let line = format!("{before}{after}{}", cut(self.text.chars().count() > column + CONTEXT));
        (line, before.chars().count(), self.width.clamp(1, CONTEXT))
    }
}

/// Keeps a file's control characters from the terminal, one character for one so that the caret stays in place.
fn printable(text: impl Iterator<Item = char>) -> String {
    let shown = |c: char| match c {
        '\t' | '\n' => ' ',
        c if c.is_control() => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.map(shown).collect()
}

/// The problems found so far.
#[derive(Default)]
pub(crate) struct Findings {
    found: Vec<(Option<Site>, Problem)>,
    errors: usize,
}

impl Findings {
    pub fn report(&mut self, site: impl Into<Option<Site>>, problem: Problem) {
        let finding = (site.into(), problem);
        let same = |(site, known): &(Option<Site>, Problem)| *site == finding.0 && known.message == finding.1.message;
        let count = if finding.1.warning { self.found.len() - self.errors } else { self.errors };
        if count < MAX_FINDINGS && !self.found.iter().any(same) {
            self.errors += usize::from(!finding.1.warning);
            self.found.push(finding);
        }
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    /// Whether to stop looking, which bounds the time spent on a file that is no mDSL at all.
    pub fn is_full(&self) -> bool {
        self.errors == MAX_FINDINGS
    }

    pub fn into_diagnostics(mut self, sources: &Sources) -> Vec<Diagnostic> {
        self.found.sort_by_key(|(site, _)| *site);
        if self.found.len() - self.errors == MAX_FINDINGS {
            self.found.push((None, Problem::new(format!("only {MAX_FINDINGS} warnings are shown")).as_warning()));
        }
        if self.is_full() {
            self.found.push((None, Problem::new(format!("stopped after {MAX_FINDINGS} errors"))));
        }
        self.found
            .iter()
            .map(|(site, problem)| Diagnostic::new(problem, site.map(|site| sources.locate(site))))
            .collect()
    }
}
