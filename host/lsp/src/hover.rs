//! What a name is, in words.

use crate::workspace::Workspace;
use dsm_mdsl::analysis::{Analysis, Meaning, Symbol, SymbolKind};
use dsm_runtime::expr::{Function, families, quote_name};
use lsp_types::{Contents, Hover, HoverParams, MarkupContent, MarkupKind};

pub fn hover(workspace: &mut Workspace, params: HoverParams) -> Option<Hover> {
    let at = params.text_document_position_params;
    let view = workspace.view(&at.text_document.uri)?;
    let mention = view.mention(at.position)?;
    let span = mention.site.start..mention.site.end;
    let description = describe(&view.analysis, &view.analysis.text(view.file)[span.clone()], &mention.meaning)?;
    Some(Hover { contents: Contents::MarkupContent(description), range: Some(view.lines().range(span)) })
}

pub fn describe(analysis: &Analysis, name: &str, meaning: &Meaning<'_>) -> Option<MarkupContent> {
    let value = match meaning {
        Meaning::Symbol(symbol) => {
            let comment = comment_above(analysis, symbol);
            code(&declaration(analysis, symbol)) + &comment.map(|it| fenced("text", &it)).unwrap_or_default()
        }
        Meaning::Field { ty, .. } => code(&format!("{ty} {name}")),
        Meaning::Operator(it) => format!("{}\n\n{}\n{}", it.summary, code(&it.example), it.details),
        Meaning::Option(it) => {
            let default = it.default.as_ref().map(|value| format!(" The default is `{value}`.")).unwrap_or_default();
            format!("{}{}{default}", code(&format!("{}: {}", it.name, it.kind.describe())), it.help)
        }
        Meaning::Function(name) => {
            let all = families().iter().flat_map(|family| &family.functions);
            let entry = |function: &Function| format!("{}{}\n", code(function.signature), function.help);
            all.filter(|function| function.name() == *name).map(entry).collect()
        }
        Meaning::File(..) | Meaning::Keyword => return None,
    };
    Some(MarkupContent { kind: MarkupKind::Markdown, value: value.trim_end().into() })
}

/// A stream is shown with all its fields, as if it were declared.
fn declaration(analysis: &Analysis, symbol: &Symbol) -> String {
    match analysis.schema(symbol).filter(|_| symbol.kind == SymbolKind::Stream) {
        Some(schema) => {
            let fields = schema.fields().iter().map(|field| format!("  {} {};\n", field.ty, quote_name(&field.name)));
            format!("stream {} {{\n{}}}", quote_name(&symbol.name), fields.collect::<String>())
        }
        None => analysis.text(symbol.declaration.file)[symbol.declaration.start..symbol.declaration.end].into(),
    }
}

/// The lines of comment that stand directly above a definition which starts its line.
fn comment_above(analysis: &Analysis, symbol: &Symbol) -> Option<String> {
    let before = &analysis.text(symbol.declaration.file)[..symbol.declaration.start];
    let above = before.trim_end_matches([' ', '\t']).strip_suffix('\n')?;
    let mut lines: Vec<&str> = above.rsplit('\n').map_while(|line| line.trim_start().strip_prefix("//")).collect();
    lines.reverse();
    let lines: Vec<&str> = lines.iter().map(|line| line.strip_prefix(' ').unwrap_or(line)).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn code(text: &str) -> String {
    fenced("mdsl", text)
}

/// The fence is longer than any row of backticks in the text, so the user's text stays text.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}\n")
}
