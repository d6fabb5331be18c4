//! What can be written at the cursor.

use crate::hover::describe;
use crate::lines::Lines;
use crate::uri::path_of;
use crate::workspace::{Drafts, View, Workspace, identity};
use dsm_mdsl::analysis::{Analysis, Meaning, SymbolKind, mended};
use dsm_runtime::Span;
use lsp_types::{
    CompletionItem, CompletionItemKind as Kind, CompletionItemTextEdit, CompletionParams, Documentation, TextEdit,
};
use std::rc::Rc;

pub fn complete(workspace: &mut Workspace, params: CompletionParams) -> Option<Vec<CompletionItem>> {
    let at = params.text_document_position_params;
    let path = path_of(&at.text_document.uri);
    let text = &workspace.document(&at.text_document.uri)?.text;
    let lines = Lines::new(text);
    let cursor = lines.offset(at.position);
    let drafts = Drafts::from([(identity(&path), mended(text, cursor))]);
    let view = View::of(Rc::new(workspace.analyse(&workspace.main_file(&path), &drafts)), &path)?;

    let (word, mut items) = terms(&view, cursor).or_else(|| names(&view, cursor))?;
    let range = lines.range(word);
    for (rank, item) in items.iter_mut().enumerate() {
        let new_text = item.insert_text.clone().unwrap_or_else(|| item.label.clone());
        item.text_edit = Some(CompletionItemTextEdit::TextEdit(TextEdit { range, new_text }));
        item.sort_text = Some(format!("{rank:06}"));
    }
    Some(items)
}

#[cfg(feature = "knowledge")]
fn terms(view: &View, cursor: usize) -> Option<(Span, Vec<CompletionItem>)> {
    let (local_name, namespace) = view.analysis.namespace_at(view.file, cursor)?;
    Some((local_name, crate::ontology::terms(view.analysis.checked()?.resource()?, &namespace)))
}

#[cfg(not(feature = "knowledge"))]
fn terms(_: &View, _: usize) -> Option<(Span, Vec<CompletionItem>)> {
    None
}

fn names(view: &View, cursor: usize) -> Option<(Span, Vec<CompletionItem>)> {
    let (word, choices) = view.analysis.choices_at(view.file, cursor)?;
    Some((word, choices.into_iter().map(|(text, meaning)| item(&view.analysis, text, &meaning)).collect()))
}

fn item(analysis: &Analysis, text: String, meaning: &Meaning<'_>) -> CompletionItem {
    let (kind, detail) = match meaning {
        Meaning::Field { ty, .. } => (Kind::Field, ty.to_string()),
        Meaning::Option(option) => (Kind::Property, option.kind.describe()),
        Meaning::Operator(_) => (Kind::Method, "operator".into()),
        Meaning::Function(_) => (Kind::Function, "function".into()),
        Meaning::Symbol(symbol) => match symbol.kind {
            SymbolKind::Stream => (Kind::Event, "stream".into()),
            SymbolKind::StreamType => (Kind::Struct, "stream type".into()),
            SymbolKind::Variable => (Kind::Variable, "variable".into()),
            SymbolKind::Function => (Kind::Function, "function".into()),
            SymbolKind::Operator => (Kind::Method, "operator".into()),
        },
        Meaning::File(..) | Meaning::Keyword => (Kind::Keyword, "keyword".into()),
    };
    CompletionItem {
        label: text.trim_end().into(),
        kind: Some(kind),
        detail: Some(detail),
        documentation: describe(analysis, text.trim_end_matches(": "), meaning).map(Documentation::MarkupContent),
        insert_text: Some(text),
        ..CompletionItem::default()
    }
}
