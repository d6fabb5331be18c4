//! Reads the console's input, from a person or from a pipe.

use crate::control::{Client, Reply, Request};
use crate::failure::Failure;
use crate::terminal;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context, Editor};
use std::cell::RefCell;
use std::path::PathBuf;

struct Completion<'a>(&'a RefCell<Client>);

impl rustyline::completion::Completer for Completion<'_> {
    type Candidate = String;

    fn complete(&self, line: &str, at: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        match self.0.borrow_mut().ask(&Request::Complete { line: line[..at].into() }) {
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

pub fn typed(client: Client) -> Result<(), Failure> {
    let interrupt = client.interrupt.clone();
    let client = RefCell::new(client);
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(1000);
    let config = config.map_err(Failure::running)?.build();
    let mut editor = Editor::<Completion<'_>, FileHistory>::with_config(config).map_err(Failure::running)?;
    editor.set_helper(Some(Completion(&client)));
    signal_hook::flag::register(signal_hook::consts::SIGINT, interrupt).map_err(Failure::running)?;
    // A console without its history is still of use, so trouble with that file is passed over.
    let history = history_file();
    history.iter().for_each(|path| drop(editor.load_history(path)));
    terminal::say("Type Lua, or `help`. Ctrl-D leaves.");
    let mut code = String::new();
    loop {
        match editor.readline(if code.is_empty() { "dsm> " } else { "...> " }) {
            Ok(line) => code += &line,
            Err(ReadlineError::Interrupted) => code.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(Failure::running(error)),
        }
        match code.trim() {
            "exit" | "quit" => return Ok(()),
            "" => {
                code.clear();
                continue;
            }
            _ => {}
        }
        match client.borrow_mut().ask(&Request::Eval { code: code.clone() })? {
            Reply::Incomplete { .. } => {
                code.push('\n');
                continue;
            }
            Reply::Failed { why } => terminal::say(&why),
            _ => {}
        }
        let _ = editor.add_history_entry(std::mem::take(&mut code));
        history.iter().for_each(|path| drop(editor.append_history(path)));
    }
}

/// Runs each statement as soon as it is whole, and stops at the first error.
pub fn piped(mut client: Client) -> Result<(), Failure> {
    let (mut code, mut unfinished) = (String::new(), None);
    for line in std::io::stdin().lines() {
        code += &(line.map_err(|error| Failure::running(format_args!("cannot read standard input: {error}")))? + "\n");
        unfinished = match client.ask(&Request::Eval { code: code.clone() })? {
            Reply::Incomplete { why } => Some(why),
            Reply::Failed { why } => return Err(Failure::reported(why)),
            _ => None,
        };
        if unfinished.is_none() {
            code.clear();
        }
    }
    unfinished.map_or(Ok(()), |why| Err(Failure::reported(why)))
}
