//! The formatter. It changes only white space, and keeps the author's line breaks.
//!
//! State belongs to an operator's name and fingerprint, so neither may change. A name ignores spacing. A fingerprint does
//! too, but of a body it ignores only the space at the ends of each line. So a body is indented as a whole and no more.

mod body;
mod layout;

use crate::findings::Findings;
use crate::lower::without_layout;
use crate::source::{Site, Sources};
use crate::syntax::pieces::{Part, Piece, Pieces, pieces};
use crate::{Diagnostic, MAX_SOURCE};
use dsm_runtime::{Problem, Span};
use std::path::Path;

/// The text of a file, laid out in the usual way. Its lines end in `\n`, and `path` names it in errors.
///
/// It fails with the syntax errors, and also if the result would not read as the same program.
pub fn format(path: &Path, text: &str) -> Result<String, Vec<Diagnostic>> {
    let mut sources = Sources::default();
    let mut findings = Findings::default();
    let file = sources.add(path, text);
    let too_large = || Problem::new(format!("{} is too large: the limit is {} MiB", path.display(), MAX_SOURCE >> 20));
    if text.len() > MAX_SOURCE {
        findings.report(None, too_large());
    } else if let Some(before) = pieces(file, text, &mut findings) {
        let Some(formatted) = layout::lay_out(text, &before.all) else {
            findings.report(None, too_large().hint("it would pass that once it is formatted"));
            return Err(findings.into_diagnostics(&sources));
        };
        let Some(span) = first_change(text, &before, &formatted) else { return Ok(formatted) };
        let problem = Problem::new("formatting would change how this is read, or the name that its state has");
        let site = Site { file, start: span.start, end: span.end };
        findings.report(site, problem.hint("space it by hand, or move any comment out of it"));
    }
    Err(findings.into_diagnostics(&sources))
}

/// The first place in the old text that the new one does not say alike.
pub(crate) fn first_change(old: &str, before: &Pieces, new: &str) -> Option<Span> {
    let Some(after) = pieces(0, new, &mut Findings::default()) else { return Some(0..0) };
    let is_same = |was: &Piece, is: &Piece| {
        let old_text = &old[was.span.clone()];
        let new_text = &new[is.span.clone()];
        let has_same_text = match was.part {
            Part::Body | Part::Classes => trimmed_lines(old_text).eq(trimmed_lines(new_text)),
            Part::Comment => old_text.trim_end() == new_text.trim_end(),
            _ => old_text == new_text,
        };
        has_same_text && was.plays_as(is)
    };
    if let Some((was, _)) = before.all.iter().zip(&after.all).find(|(was, is)| !is_same(was, is)) {
        return Some(was.span.clone());
    }
    if before.all.len() != after.all.len() {
        return Some(old.len()..old.len());
    }
    let mut arguments = before.arguments.iter().cloned().zip(after.arguments);
    arguments
        .find(|(was, is)| without_layout(&old[was.clone()]) != without_layout(&new[is.clone()]))
        .map(|(was, _)| was)
}

/// A body as a fingerprint has it.
fn trimmed_lines(body: &str) -> impl Iterator<Item = &str> {
    body.strip_suffix('}').unwrap_or(body).trim_end().lines().map(str::trim)
}
