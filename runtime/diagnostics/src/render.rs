//! Diagnostics as text for a terminal.
//!
//! The first line is `file:line:column: error: cause`, the form that editors and `grep` understand.

use crate::location::Excerpt;
use crate::{Diagnostic, Severity};
use std::borrow::Borrow;
use unicode_width::UnicodeWidthStr;

// ANSI styles.
const BOLD: &str = "1";
const DIM: &str = "2";
const BOLD_RED: &str = "1;31";
const BOLD_YELLOW: &str = "1;33";
const BOLD_CYAN: &str = "1;36";

/// Several diagnostics, with an empty line between each two.
pub fn render_all(diagnostics: impl IntoIterator<Item = impl Borrow<Diagnostic>>, color: bool) -> String {
    let rendered: Vec<String> = diagnostics.into_iter().map(|diagnostic| diagnostic.borrow().render(color)).collect();
    rendered.join("\n")
}

impl Diagnostic {
    /// The place and the cause, the line with a caret, and the hint. Every line ends in a newline.
    pub fn render(&self, color: bool) -> String {
        let paint = |style: &str, text: &str| if color { format!("\x1b[{style}m{text}\x1b[0m") } else { text.into() };
        let (label, label_style) = match self.severity {
            Severity::Error => ("error:", BOLD_RED),
            Severity::Warning => ("warning:", BOLD_YELLOW),
        };

        let mut text = String::new();
        if let Some(location) = &self.location {
            text += &printable(&format!("{location}: "));
        }
        text += &format!("{} {}\n", paint(label_style, label), paint(BOLD, &printable(&self.message)));

        let mut margin = String::new();
        if let Some(location) = &self.location
            && let Some(Excerpt { before, marked, after, .. }) = &location.excerpt
        {
            let number = format!("  {}", location.line);
            margin = " ".repeat(number.len());
            let line = printable(&format!("{before}{marked}{after}"));
            text += &format!("{} {line}\n", paint(DIM, &format!("{number} |")));

            let indent = " ".repeat(printable(before).width());
            let carets = "^".repeat(printable(marked).width().max(1));
            text += &format!("{margin} {} {indent}{}\n", paint(DIM, "|"), paint(label_style, &carets));
        }

        if let Some(hint) = &self.hint {
            text += &format!("{margin} {} {}\n", paint(BOLD_CYAN, "= hint:"), printable(hint));
        }
        let uses = self.used_at.iter().map(|place| format!("this file is used at {place}"));
        let calls = self.called_at.iter().rev().map(|place| format!("in the call at {place}"));
        for note in uses.chain(calls) {
            text += &format!("{margin} {} {}\n", paint(BOLD_CYAN, "= note:"), printable(&note));
        }
        text
    }
}

/// Replaces the characters that would command a terminal, or reorder the line in it.
fn printable(text: &str) -> String {
    let shown = |c: char| match c {
        '\t' | '\n' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        c if c.is_control() => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.chars().map(shown).collect()
}
