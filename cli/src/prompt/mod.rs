//! Reads the console's input, from a person or from a pipe.

#[cfg(feature = "editor")]
mod editor;
#[cfg(not(feature = "editor"))]
mod plain;

use crate::failure::Failure;
use crate::terminal::{self, Terminal};
use dsm_host::Error;
use dsm_host::control::{Client, Reply, Request};
#[cfg(feature = "editor")]
use editor::Lines;
#[cfg(not(feature = "editor"))]
use plain::Lines;
use std::cell::RefCell;

enum Typed {
    Line(String),
    /// Ctrl-C.
    Cancel,
    /// Ctrl-D.
    End,
}

pub fn typed(client: Client) -> Result<(), Failure> {
    let interrupt = client.interrupt.clone();
    let client = RefCell::new(client);
    let mut lines = Lines::new(&client)?;
    signal_hook::flag::register(signal_hook::consts::SIGINT, interrupt).map_err(Failure::running)?;
    terminal::say("Type Lua, or `help`. Ctrl-D leaves.");
    let mut code = String::new();
    loop {
        match lines.read(if code.is_empty() { "dsm> " } else { "...> " })? {
            Typed::Line(line) => code += &line,
            Typed::Cancel => code.clear(),
            Typed::End => return Ok(()),
        }
        match code.trim() {
            "exit" | "quit" => return Ok(()),
            "" => {
                code.clear();
                continue;
            }
            _ => {}
        }
        match client.borrow_mut().ask(&Request::Eval { code: code.clone() }, &mut Terminal)? {
            Reply::Incomplete { .. } => {
                code.push('\n');
                continue;
            }
            Reply::Failed { why } => terminal::say(&why),
            _ => {}
        }
        lines.remember(std::mem::take(&mut code));
    }
}

/// Runs each statement as soon as it is whole, and stops at the first error.
pub fn piped(mut client: Client) -> Result<(), Failure> {
    let mut code = String::new();
    let mut unfinished = None;
    for line in std::io::stdin().lines() {
        code += &(line.map_err(|error| Failure::running(format_args!("cannot read standard input: {error}")))? + "\n");
        unfinished = match client.ask(&Request::Eval { code: code.clone() }, &mut Terminal)? {
            Reply::Incomplete { why } => Some(why),
            Reply::Failed { why } => return Err(Error::Remote(why).into()),
            _ => None,
        };
        if unfinished.is_none() {
            code.clear();
        }
    }
    unfinished.map_or(Ok(()), |why| Err(Error::Remote(why).into()))
}
