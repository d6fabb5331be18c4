//! `dsm fmt`, as edits.

use crate::lines::Lines;
use crate::uri::path_of;
use crate::workspace::Workspace;
use dsm_runtime::Span;
use lsp_types::{DocumentFormattingParams, TextEdit};

/// None for a document with a syntax error, which its diagnostics show. Each edit is of one gap, so the cursor stays where it is.
pub fn format(workspace: &Workspace, params: DocumentFormattingParams) -> Option<Vec<TextEdit>> {
    let document = workspace.document(&params.text_document.uri)?;
    let old = &document.text;
    let new = dsm_mdsl::format(&path_of(&document.uri), old).ok()?;
    let lines = Lines::new(old);
    let changed = gaps(old).zip(gaps(&new)).filter(|(was, is)| old[was.clone()] != new[is.clone()]);
    let edit = |(was, is): (Span, Span)| TextEdit {
        range: lines.range(was),
        new_text: new[is].replace('\n', document.line_end),
    };
    Some(changed.map(edit).collect())
}

/// The white space before each other character, and at the end. The formatter changes nothing else.
fn gaps(text: &str) -> impl Iterator<Item = Span> {
    let visible = text.char_indices().filter(|&(_, c)| !c.is_whitespace() && c != '\u{FEFF}');
    let spans = visible.map(|(at, c)| at..at + c.len_utf8()).chain(std::iter::once(text.len()..text.len()));
    spans.scan(0, |start, next| Some(std::mem::replace(start, next.end)..next.start))
}
