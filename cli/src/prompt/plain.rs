//! Lines as the terminal gives them, for a build without the editor.

use super::Typed;
use crate::failure::Failure;
use crate::terminal;
use dsm_host::control::Client;
use std::cell::RefCell;
use std::io::Write;
use std::sync::atomic::Ordering::SeqCst;

pub struct Lines<'a> {
    client: &'a RefCell<Client>,
    /// What was typed after a Ctrl-C, which is only noticed at the end of that line.
    waiting: Option<String>,
}

impl<'a> Lines<'a> {
    pub fn new(client: &'a RefCell<Client>) -> Result<Self, Failure> {
        terminal::say("History and completion need the cargo feature `editor`, which this build lacks.");
        Ok(Self { client, waiting: None })
    }

    pub fn read(&mut self, prompt: &str) -> Result<Typed, Failure> {
        if let Some(line) = self.waiting.take() {
            return Ok(Typed::Line(line));
        }
        let _ = std::io::stderr().write_all(prompt.as_bytes());
        let Some(line) = std::io::stdin().lines().next().transpose().map_err(Failure::running)? else {
            return Ok(Typed::End);
        };
        if self.client.borrow().interrupt.swap(false, SeqCst) {
            self.waiting = Some(line);
            return Ok(Typed::Cancel);
        }
        Ok(Typed::Line(line))
    }

    pub fn remember(&mut self, _: String) {}
}
