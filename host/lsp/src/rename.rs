//! Renames a symbol in each program that has it.
//!
//! Names in expressions and bodies are found by tokens, so the result is compiled before it is offered. It must draw no new
//! error or warning, and every stream must keep its fields.

use crate::lines::Lines;
use crate::uri::path_of;
use crate::workspace::{Drafts, View, Workspace, identity};
use dsm_diagnostics::Severity;
use dsm_mdsl::analysis::{Analysis, Meaning, Symbol};
use dsm_runtime::expr::quote_name;
use lsp_types::{Range, RenameParams, TextDocumentPositionParams, TextEdit, WorkspaceEdit};
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// The most folders that are searched for other programs, the nearest to a root first.
const MAX_FOLDERS: usize = 5000;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "only a stream, a stream type, a variable, a parameter, or a function or an operator of your own can be renamed"
    )]
    NoSymbol,
    #[error("a field is not renamed for you, since devices and outputs know it by its name")]
    Field,
    #[error("`{0}` is part of the standard library")]
    BuiltIn(String),
    #[error("rules define `{0}`, so rename it there by hand")]
    FromRules(String),
    #[error("a name cannot be empty, or hold a backtick or a line end")]
    BadName,
    #[error("mend this error first: {0}")]
    Broken(String),
    #[error("the program has a plugin, whose calls are understood only under `dsm lsp --plugins`")]
    Plugin,
    #[error("the new name does not fit: {0}")]
    Conflict(String),
    #[error("the new name would change what the program means")]
    ChangesMeaning,
}

/// The places of a name in each file, by the file's identity.
type Places = BTreeMap<PathBuf, BTreeSet<(usize, usize)>>;

fn symbol_at<'a>(view: &'a View, at: &TextDocumentPositionParams) -> Result<(&'a Symbol, Range), Refusal> {
    let mention = view.mention(at.position).ok_or(Refusal::NoSymbol)?;
    match mention.meaning {
        Meaning::Symbol(it) if view.analysis.is_built_in(it.site.file) => Err(Refusal::BuiltIn(it.name.clone())),
        Meaning::Symbol(it) if it.is_from_rules => Err(Refusal::FromRules(it.name.clone())),
        Meaning::Symbol(it) => Ok((it, view.lines().range(mention.site.start..mention.site.end))),
        Meaning::Field { .. } => Err(Refusal::Field),
        _ => Err(Refusal::NoSymbol),
    }
}

/// The name that would be renamed.
pub fn prepare(workspace: &mut Workspace, at: TextDocumentPositionParams) -> Result<Range, Refusal> {
    let view = workspace.view(&at.text_document.uri).ok_or(Refusal::NoSymbol)?;
    Ok(symbol_at(&view, &at)?.1)
}

pub fn rename(workspace: &mut Workspace, params: RenameParams) -> Result<WorkspaceEdit, Refusal> {
    let at = params.text_document_position_params;
    let view = workspace.view(&at.text_document.uri).ok_or(Refusal::NoSymbol)?;
    let (symbol, _) = symbol_at(&view, &at)?;
    let bare = params.new_name.trim().trim_matches('`');
    if bare.is_empty() || bare.contains(['`', '\n', '\r']) {
        return Err(Refusal::BadName);
    }
    let new_name = quote_name(bare);
    let home = identity(view.analysis.path(symbol.site.file));

    let mut programs: Vec<(PathBuf, Rc<Analysis>)> = Vec::new();
    let mut places = Places::new();
    for main in main_files(workspace, &home, &symbol.name) {
        let analysis = workspace.analysis(&main);
        let Some(View { file, .. }) = View::of(analysis.clone(), &home) else { continue };
        if let Some(error) = error_about(&analysis, &symbol.name) {
            return Err(Refusal::Broken(error));
        }
        if analysis.lacks_plugins {
            return Err(Refusal::Plugin);
        }
        for (path, span) in places_of(&analysis, file, symbol.site.start) {
            places.entry(path).or_default().insert(span);
        }
        programs.push((main, analysis));
    }

    let mut drafts = Drafts::new();
    let mut changes = HashMap::new();
    for (path, spans) in places {
        let mut text = workspace.text(&path).ok_or(Refusal::ChangesMeaning)?;
        let lines = Lines::new(&text);
        let edit = |&(start, end): &(usize, usize)| TextEdit {
            range: lines.range(start..end),
            new_text: new_name.to_string(),
        };
        changes.insert(workspace.uri(&path), spans.iter().map(edit).collect());
        for &(start, end) in spans.iter().rev() {
            text.replace_range(start..end, &new_name);
        }
        drafts.insert(path, text);
    }
    for (main, before) in programs {
        let after = workspace.analyse(&main, &drafts);
        if let Some(error) = error_about(&after, bare) {
            return Err(Refusal::Conflict(error));
        }
        if outline(&before) != outline(&after) {
            return Err(Refusal::ChangesMeaning);
        }
    }
    Ok(WorkspaceEdit { changes: Some(changes), ..WorkspaceEdit::default() })
}

/// The mentions of the symbol whose name starts at this offset of this file.
fn places_of(analysis: &Analysis, home: usize, start: usize) -> Vec<(PathBuf, (usize, usize))> {
    let mut places = Vec::new();
    for file in analysis.files().filter(|&file| !analysis.is_built_in(file)) {
        let path = identity(analysis.path(file));
        for mention in analysis.mentions(file) {
            if matches!(mention.meaning, Meaning::Symbol(it) if it.site.file == home && it.site.start == start) {
                places.push((path.clone(), (mention.site.start, mention.site.end)));
            }
        }
    }
    places
}

/// The first error that quotes the name, or else the first of all.
fn error_about(analysis: &Analysis, name: &str) -> Option<String> {
    let errors = analysis.findings.iter().map(|it| &it.diagnostic).filter(|it| it.severity == Severity::Error);
    let error = errors.min_by_key(|error| !error.message.contains(&format!("`{name}`")))?;
    Some(error.location.as_ref().map(|place| format!("{place}: ")).unwrap_or_default() + &error.message)
}

/// What a rename must keep: the number of warnings, the fields of all streams, and which names mean the same symbol.
fn outline(analysis: &Analysis) -> (usize, Vec<Vec<String>>, Vec<Option<usize>>) {
    let mut fields: Vec<Vec<String>> = analysis.schemas().map(|it| it.names().map(String::from).collect()).collect();
    fields.sort();
    let mut numbers = BTreeMap::new();
    let mut meanings = Vec::new();
    for mention in analysis.files().flat_map(|file| analysis.mentions(file)) {
        let next = numbers.len();
        let symbol = if let Meaning::Symbol(symbol) = mention.meaning { Some(symbol) } else { None };
        meanings.push(symbol.map(|symbol| *numbers.entry(symbol.site).or_insert(next)));
    }
    (analysis.findings.len(), fields, meanings)
}

/// The programs that may use a name of the file `home`: those that are open, beside it, or in the editor's folders.
fn main_files(workspace: &Workspace, home: &Path, name: &str) -> BTreeSet<PathBuf> {
    let mut files: Vec<PathBuf> = workspace.documents().map(|document| path_of(&document.uri)).collect();
    let mut folders: VecDeque<PathBuf> =
        home.parent().map(PathBuf::from).into_iter().chain(workspace.roots.clone()).collect();
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = folders.pop_front() else { break };
        let entries = folder.read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push_back(path);
            } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("mdsl")) {
                files.push(path);
            }
        }
    }
    files.retain(|path| workspace.text(path).is_some_and(|text| text.contains(name)));
    files.iter().map(|path| workspace.main_file(path)).collect()
}
