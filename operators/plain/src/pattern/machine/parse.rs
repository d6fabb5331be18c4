//! The text of a machine's body, to its transitions.

use dsm_runtime::expr::{self, Ast};
use dsm_runtime::{Problem, Span};

const FORM: &str = "a transition is `from -> to: condition;` or `from -> to: after 20s;`";

/// A state, where the body names it.
pub(super) struct Mention {
    pub name: String,
    pub span: Span,
}

/// A transition as it is written.
pub(super) struct Written {
    /// Empty for `*`.
    pub from: Vec<Mention>,
    pub to: Mention,
    /// Its expression is the length of an `after`, and not a condition.
    pub is_wait: bool,
    pub expression: Ast,
    /// All that follows its colon.
    pub text: String,
}

pub(super) fn transitions(body: &str) -> Result<Vec<Written>, Problem> {
    let mut parser = Parser { body, at: 0 };
    let mut transitions = Vec::new();
    while !parser.rest().is_empty() {
        transitions.push(parser.transition()?);
    }
    Ok(transitions)
}

fn is_word_part(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

struct Parser<'a> {
    body: &'a str,
    at: usize,
}

impl<'a> Parser<'a> {
    /// Skips spaces and comments, and gives what follows.
    fn rest(&mut self) -> &'a str {
        loop {
            let rest = self.body[self.at..].trim_start();
            self.at = self.body.len() - rest.len();
            if rest.starts_with("//") {
                self.at += rest.find(['\n', '\r']).unwrap_or(rest.len());
            } else if let Some(length) = rest.strip_prefix("/*").and_then(|inside| inside.find("*/")) {
                self.at += length + "/**/".len();
            } else {
                return rest;
            }
        }
    }

    /// The word that follows, which is empty before anything else.
    fn word(&mut self) -> &'a str {
        let rest = self.rest();
        &rest[..rest.find(|c| !is_word_part(c)).unwrap_or(rest.len())]
    }

    fn takes(&mut self, symbol: &str) -> bool {
        let is_next = self.rest().starts_with(symbol);
        if is_next {
            self.at += symbol.len();
        }
        is_next
    }

    fn expected(&mut self, wanted: &str) -> Problem {
        let first = self.rest().chars().next().map_or(0, char::len_utf8);
        let span = self.at..self.at + self.word().len().max(first);
        let found = if span.is_empty() { "the end".into() } else { format!("`{}`", &self.body[span.clone()]) };
        Problem::new(format!("expected {wanted}, found {found}")).hint(FORM).at(&span)
    }

    fn demand(&mut self, symbol: &str) -> Result<(), Problem> {
        if self.takes(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    fn state(&mut self) -> Result<Mention, Problem> {
        let quoted = self.rest().strip_prefix('`').and_then(|inside| inside.split_once('`')).map(|(name, _)| name);
        let name = quoted.unwrap_or_else(|| self.word());
        if name.is_empty() || name.contains('\n') {
            return Err(self.expected("the name of a state"));
        }
        let start = self.at;
        self.at += name.len() + if quoted.is_some() { "``".len() } else { 0 };
        Ok(Mention { name: name.into(), span: start..self.at })
    }

    fn transition(&mut self) -> Result<Written, Problem> {
        let mut from = Vec::new();
        if !self.takes("*") {
            from.push(self.state()?);
            while self.takes(",") {
                from.push(self.state()?);
            }
        }
        self.demand("->")?;
        let to = self.state()?;
        self.demand(":")?;
        let is_wait = self.word() == "after";
        let start = self.at;
        if is_wait {
            self.demand("after")?;
        }
        let expression = self.expression()?;
        let text = self.body[start..expression.span.end].into();
        Ok(Written { from, to, is_wait, expression, text })
    }

    /// An expression, and the `;` that ends it unless it is the last.
    fn expression(&mut self) -> Result<Ast, Problem> {
        let start = self.at;
        let expression = expr::parse_leading(self.body, start)?;
        self.at = expression.span.end;
        if self.takes(";") || self.rest().is_empty() {
            return Ok(expression);
        }
        let unread = self.rest().split(';').next().unwrap_or_default();
        if !unread.contains("->") {
            // The expression is broken rather than ended, and its own parser says how.
            expr::parse_at(&self.body[start..self.at + unread.len()], start)?;
        }
        Err(self.expected("`;`"))
    }
}
