//! The body of an operator, to standard SPARQL: `$field` becomes a placeholder, `?"x"` a variable, and comments go.

use dsm_runtime::{Problem, Span};
use spargebra::SparqlSyntaxError;
use std::collections::BTreeMap;

/// A field's placeholder is the IRI of this and its number.
pub const PLACEHOLDER: &str = "urn:x-dsm-field:";
/// The parser and the evaluator recurse on brackets, and on each item of a chain.
const MAX_NESTING: usize = 16;
const MAX_SYMBOLS: usize = 128;

#[derive(Default)]
pub struct StandardSparql {
    pub text: String,
    /// The fields, each with where it is first named.
    pub fields: Vec<(String, Span)>,
    /// Where each prefix stands, without its colon.
    prefixes: Vec<Span>,
    /// For each byte of `text`, its place in the body.
    origins: Vec<usize>,
}

fn word_size(text: &str) -> usize {
    text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len())
}

/// Up to and with the first `end` after the opening `start` bytes that no backslash escapes.
fn enclosed_size(text: &str, start: usize, end: &str) -> usize {
    let mut at = start;
    while at < text.len() && !text.as_bytes()[at..].starts_with(end.as_bytes()) {
        at += if text.as_bytes()[at] == b'\\' { 2 } else { 1 };
    }
    (at + end.len()).min(text.len())
}

fn iri_size(text: &str) -> Option<usize> {
    let end = 1 + text[1..].find(|c: char| c <= ' ' || "<>\"{}".contains(c))?;
    (text[end..].starts_with('>') && text[1..].starts_with(char::is_alphabetic) && text[..end].contains(':'))
        .then_some(end + 1)
}

impl StandardSparql {
    pub fn of(body: &str) -> Result<Self, Problem> {
        Self::scan(body, true)
    }

    /// For a query that has no tuple, in which `$x` is the variable `?x`.
    pub fn with_dollar_variables(body: &str) -> Result<Self, Problem> {
        Self::scan(body, false)
    }

    fn scan(body: &str, has_fields: bool) -> Result<Self, Problem> {
        let mut this = Self::default();
        let mut at = 0;
        let mut depth = 0usize;
        let mut symbols = 0;
        while at < body.len() {
            let rest = &body[at..];
            let (size, replacement) = match rest.as_bytes() {
                [b'#', ..] | [b'/', b'/', ..] => (rest.find('\n').unwrap_or(rest.len()), Some(" ".into())),
                [b'/', b'*', ..] => (rest.find("*/").map_or(rest.len(), |end| end + 2), Some(" ".into())),
                [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..] => (enclosed_size(rest, 3, &rest[..3]), None),
                [b'"' | b'\'', ..] => (enclosed_size(rest, 1, &rest[..1]), None),
                [b'<', ..] => (iri_size(rest).unwrap_or(1), None),
                [b'\\', ..] => (rest.ceil_char_boundary(2.min(rest.len())), None),
                [b'?', b'"', ..] => {
                    let size = enclosed_size(rest, 2, "\"");
                    (size, Some(format!("?{} ", rest[2..size].trim_end_matches('"'))))
                }
                [b'$', next, ..] if has_fields => {
                    let size = if *next == b'`' { enclosed_size(rest, 2, "`") } else { 1 + word_size(&rest[1..]) };
                    let number = this.field(rest[1..size].trim_matches('`'), at..at + size);
                    (size, Some(format!("<{PLACEHOLDER}{number}>")))
                }
                [b':', ..] => {
                    let word = body[..at].trim_end_matches(|c: char| c.is_alphanumeric() || "_-".contains(c));
                    if !word.ends_with(':') && &body[word.len()..at] != "_" {
                        this.prefixes.push(word.len()..at);
                    }
                    (1, None)
                }
                [byte, ..] => {
                    depth =
                        (depth + usize::from(b"{([".contains(byte))).saturating_sub(usize::from(b"})]".contains(byte)));
                    symbols += usize::from(b"{([.;,|&+-*/!^".contains(byte));
                    (word_size(rest).max(rest.ceil_char_boundary(1)), None)
                }
                [] => break,
            };
            if depth > MAX_NESTING || symbols > MAX_SYMBOLS {
                let limits =
                    format!("at most {MAX_SYMBOLS} operators and separators, in {MAX_NESTING} levels of brackets");
                return Err(Problem::new(format!("a query can have {limits}")).at(&(at..at + size)));
            }
            this.text += replacement.as_deref().unwrap_or(&rest[..size]);
            match replacement {
                Some(text) => this.origins.extend(std::iter::repeat_n(at, text.len())),
                None => this.origins.extend(at..at + size),
            }
            at += size;
        }
        Ok(this)
    }

    fn field(&mut self, name: &str, span: Span) -> usize {
        self.fields.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
            self.fields.push((name.into(), span));
            self.fields.len() - 1
        })
    }

    /// An error for the first prefix that is neither among `known` nor declared in the body.
    pub fn unknown_prefix(&self, body: &str, known: &BTreeMap<String, String>) -> Option<Problem> {
        let name = |span: &Span| &body[span.clone()];
        let declares = |span: &Span| body[..span.start].trim_end().to_lowercase().ends_with("prefix");
        let is_declared = |prefix| self.prefixes.iter().any(|span| name(span) == prefix && declares(span));
        let span = self.prefixes.iter().find(|span| !known.contains_key(name(span)) && !is_declared(name(span)))?;
        let problem = Problem::new(format!("unknown prefix `{}:`", name(span)));
        Some(problem.hint(format!("add `prefix {}: <…>;`", name(span))).at(&(span.start..span.end + 1)))
    }

    /// Places the parser's error in the body. `SparqlSyntaxError` gives its place and its cause only as text, which reads
    /// `error at LINE:COLUMN: expected …`. This is the one function that reads that text.
    pub fn explain(&self, error: &SparqlSyntaxError, body: &str) -> Problem {
        let message = error.to_string();
        let place = || {
            let (line, rest) = message.strip_prefix("error at ")?.split_once(':')?;
            let (column, expected) = rest.split_once(':')?;
            let before = self.text.split_inclusive('\n').take(line.parse::<usize>().ok()?.checked_sub(1)?);
            let start: usize = before.map(str::len).sum();
            let offset = self.text[start..].char_indices().nth(column.parse::<usize>().ok()?.checked_sub(1)?);
            Some((offset.map_or(body.len(), |(offset, _)| self.origins[start + offset]), expected.trim()))
        };
        let Some((at, expected)) = place() else { return Problem::new(format!("this is not valid SPARQL: {message}")) };
        let is_part = |c: char| c.is_alphanumeric() || "_-:?$".contains(c);
        let start = body[..at].trim_end_matches(is_part).len();
        let end = body.len() - body[at..].trim_start_matches(is_part).len();
        // The parser's lists of tokens mislead more than they help, but its sentences are worth showing.
        let sentence =
            expected.strip_prefix("expected ").filter(|text| !text.starts_with("one of") && text.contains(' '));
        let problem = Problem::new("this is not valid SPARQL");
        let problem = if let Some(sentence) = sentence { problem.hint(sentence) } else { problem };
        problem.at(&(start..end))
    }
}
