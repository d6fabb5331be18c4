//! Lines with editing, history and completion.

use super::Typed;
use crate::failure::Failure;
use crate::terminal::Terminal;
use dsm_host::control::{Client, Reply, Request};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context, Editor};
use std::cell::RefCell;
use std::path::PathBuf;

struct Completion<'a>(&'a RefCell<Client>);

impl rustyline::completion::Completer for Completion<'_> {
    type Candidate = String;

    fn complete(&self, line: &str, at: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        match self.0.borrow_mut().ask(&Request::Complete { line: line[..at].into() }, &mut Terminal) {
            Ok(Reply::Completions { start, words }) if line[..at].is_char_boundary(start) => Ok((start, words)),
            _ => Ok((at, Vec::new())),
        }
    }
}

impl rustyline::hint::Hinter for Completion<'_> {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Completion<'_> {}
impl rustyline::validate::Validator for Completion<'_> {}
impl rustyline::Helper for Completion<'_> {}

fn history_file() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")))?.join("dsm");
    std::fs::create_dir_all(&folder).ok().map(|()| folder.join("history"))
}

/// A console without its history is still of use, so trouble with that file is passed over.
pub struct Lines<'a> {
    editor: Editor<Completion<'a>, FileHistory>,
    history: Option<PathBuf>,
}

impl<'a> Lines<'a> {
    pub fn new(client: &'a RefCell<Client>) -> Result<Self, Failure> {
        let config = Config::builder().completion_type(CompletionType::List).max_history_size(1000);
        let mut editor = Editor::with_config(config.map_err(Failure::running)?.build()).map_err(Failure::running)?;
        editor.set_helper(Some(Completion(client)));
        let history = history_file();
        history.iter().for_each(|path| drop(editor.load_history(path)));
        Ok(Self { editor, history })
    }

    pub fn read(&mut self, prompt: &str) -> Result<Typed, Failure> {
        match self.editor.readline(prompt) {
            Ok(line) => Ok(Typed::Line(line)),
            Err(ReadlineError::Interrupted) => Ok(Typed::Cancel),
            Err(ReadlineError::Eof) => Ok(Typed::End),
            Err(error) => Err(Failure::running(error)),
        }
    }

    pub fn remember(&mut self, statement: String) {
        let _ = self.editor.add_history_entry(statement);
        self.history.iter().for_each(|path| drop(self.editor.append_history(path)));
    }
}
