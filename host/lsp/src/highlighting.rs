//! Colours, as the protocol's semantic tokens.

use crate::workspace::Workspace;
use dsm_mdsl::analysis::Highlight;
use lsp_types::{Position, Range, SemanticTokensParams};
use serde_json::{Value, json};

/// The protocol's name for each. A token's type is a position in this list.
pub const LEGEND: [(Highlight, &str); 9] = [
    (Highlight::Comment, "comment"),
    (Highlight::String, "string"),
    (Highlight::Number, "number"),
    (Highlight::Keyword, "keyword"),
    (Highlight::Type, "type"),
    (Highlight::Function, "function"),
    (Highlight::Variable, "variable"),
    (Highlight::Field, "property"),
    (Highlight::Option, "parameter"),
];

/// A token is five numbers: its line and its column, counted from the token before, its length, its type and its modifiers.
pub fn tokens(workspace: &mut Workspace, params: SemanticTokensParams) -> Option<Value> {
    let view = workspace.view(&params.text_document.uri)?;
    let text = view.analysis.text(view.file);
    let lines = view.lines();
    let mut data: Vec<u32> = Vec::new();
    let mut previous = Position::default();
    for (span, highlight) in view.analysis.highlights(view.file) {
        let token_type = LEGEND.iter().position(|(known, _)| *known == highlight)? as u32;
        let mut offset = span.start;
        // Not every editor can show a token of several lines.
        for part in text[span].split('\n') {
            let Range { start, end } = lines.range(offset..offset + part.len());
            offset += part.len() + 1;
            if !part.is_empty() {
                let column = start.character - if start.line == previous.line { previous.character } else { 0 };
                data.extend([start.line - previous.line, column, end.character - start.character, token_type, 0]);
                previous = start;
            }
        }
    }
    Some(json!({ "data": data }))
}
