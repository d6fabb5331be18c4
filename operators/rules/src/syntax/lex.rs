//! Text to tokens, and a cursor over them.

use super::{Name, Result, spelled};
use dsm_runtime::expr::{Syntax, parse_at};
use dsm_runtime::{Problem, Span, Value};

/// How deep anything can nest.
pub const MAX_DEPTH: usize = 48;
const SYMBOLS: [&str; 18] =
    ["==", "!=", "<=", ">=", "<", ">", "=", "{", "}", "(", ")", ",", ":", "+", "-", "*", "/", "%"];
const UNITS: &str = "ms s sec secs second seconds min mins minute minutes h hour hours d day days w week weeks";

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Word(String),
    Literal(Value<'static>),
    Symbol(&'static str),
    End,
}

pub fn is_word_part(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// A hyphen joins the parts of a name. After a variable's name, one before a digit or another variable subtracts.
fn word_length(text: &str, is_variable: bool) -> usize {
    let ends = |&(at, c): &(usize, char)| {
        let rest = &text[at + c.len_utf8()..];
        let joins = match c {
            '-' if is_variable => rest.starts_with(char::is_alphabetic) && !rest.starts_with("var "),
            '-' => rest.starts_with(char::is_alphanumeric),
            '.' => rest.starts_with(char::is_alphabetic),
            c => is_word_part(c),
        };
        !joins
    };
    text.char_indices().find(ends).map_or(text.len(), |(at, _)| at)
}

fn number_length(text: &str) -> usize {
    let is_sign = |at: usize, c: char| matches!(c, '+' | '-') && text[..at].ends_with('e');
    let mut characters = text.char_indices();
    let end = characters.find(|&(at, c)| !(c.is_alphanumeric() || c == '.' || is_sign(at, c)));
    let end = end.map_or(text.len(), |(at, _)| at);
    let rest = text[end..].trim_start_matches([' ', '\t']);
    let unit = &rest[..rest.find(|c| !is_word_part(c)).unwrap_or(rest.len())];
    if UNITS.split(' ').any(|known| known == unit) { text.len() - rest.len() + unit.len() } else { end }
}

fn string_length(text: &str) -> Option<usize> {
    let mut escaped = false;
    let closes = |&(_, c): &(usize, char)| {
        !std::mem::replace(&mut escaped, false) && {
            escaped = c == '\\';
            c == '"'
        }
    };
    text.char_indices().skip(1).take_while(|&(_, c)| c != '\n').find(closes).map(|(at, _)| at + 1)
}

/// Numbers, strings and durations are written as in mDSL.
fn literal(text: &str, at: usize) -> Result<Token> {
    let value = match parse_at(text, at)?.syntax {
        Syntax::Literal(value) => Some(value),
        Syntax::Duration(length) => length.ms().map(Value::Duration),
        _ => None,
    };
    let invalid = || Problem::new("expected a number, a string or a duration of fixed length");
    value.map(Token::Literal).ok_or_else(|| invalid().at(&(at..at + text.len())))
}

pub struct Cursor {
    tokens: Vec<(Token, Span)>,
    at: usize,
    depth: usize,
}

impl Cursor {
    pub fn new(text: &str) -> Result<Self> {
        let mut tokens = Vec::<(Token, Span)>::new();
        let mut at = 0;
        while let Some(first) = text[at..].chars().next() {
            let rest = &text[at..];
            let error = |message: &str| Problem::new(message).at(&(at..at + first.len_utf8()));
            let (length, token) = match first {
                c if c.is_whitespace() || c == '\u{feff}' => (c.len_utf8(), None),
                _ if rest.starts_with("//") => (rest.find('\n').unwrap_or(rest.len()), None),
                _ if rest.starts_with("/*") => {
                    (rest[2..].find("*/").ok_or_else(|| error("this comment is never closed"))? + 4, None)
                }
                '"' => {
                    let length = string_length(rest).ok_or_else(|| error("this string is never closed"))?;
                    (length, Some(literal(&rest[..length], at)?))
                }
                '`' => {
                    let end = rest[1..].find(['`', '\n']).filter(|&end| end > 0 && rest[1 + end..].starts_with('`'));
                    let end = end.ok_or_else(|| error("this name is empty, or never closed"))?;
                    (end + 2, Some(Token::Word(rest[1..=end].into())))
                }
                '0'..='9' => (number_length(rest), Some(literal(&rest[..number_length(rest)], at)?)),
                c if is_word_part(c) => {
                    let length = word_length(rest, matches!(tokens.last(), Some((Token::Word(w), _)) if w == "var"));
                    (length, Some(Token::Word(rest[..length].replace('-', "_"))))
                }
                c => match SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)) {
                    Some(symbol) => (symbol.len(), Some(Token::Symbol(symbol))),
                    None => return Err(error(&format!("`{c}` has no meaning in rules"))),
                },
            };
            tokens.extend(token.map(|token| (token, at..at + length)));
            at += length;
        }
        let end = tokens.last().map_or(0, |(_, span)| span.end);
        tokens.push((Token::End, end..end));
        Ok(Self { tokens, at: 0, depth: 0 })
    }

    pub fn peek(&self, ahead: usize) -> &Token {
        &self.tokens[(self.at + ahead).min(self.tokens.len() - 1)].0
    }

    pub fn span(&self) -> Span {
        self.tokens[self.at].1.clone()
    }

    /// From the start of `first` to the end of the last token taken.
    pub fn since(&self, first: &Span) -> Span {
        first.start..self.tokens[self.at.saturating_sub(1)].1.end.max(first.end)
    }

    pub fn skip(&mut self) {
        self.at = (self.at + 1).min(self.tokens.len() - 1);
    }

    pub fn sees(&self, ahead: usize, text: &str) -> bool {
        match self.peek(ahead) {
            Token::Word(word) => word == text,
            Token::Symbol(symbol) => *symbol == text,
            _ => false,
        }
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let seen = self.sees(0, text);
        self.at += usize::from(seen);
        seen
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn expected(&self, what: &str) -> Problem {
        let found = match self.peek(0) {
            Token::Word(word) => format!("`{}`", spelled(word)),
            Token::Symbol(symbol) => format!("`{symbol}`"),
            Token::Literal(_) => "a value".into(),
            Token::End => "the end of the rules".into(),
        };
        Problem::new(format!("expected {what}, but found {found}")).at(&self.span())
    }

    pub fn name(&mut self, what: &str) -> Result<Name> {
        let Token::Word(word) = self.peek(0) else { return Err(self.expected(what)) };
        let name = Name::new(word, &self.span());
        self.skip();
        Ok(name)
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(Problem::new(format!("rules can nest at most {MAX_DEPTH} deep")).at(&self.span()));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// `{ item, … }`.
    pub fn braced<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("{")?;
        let mut items = Vec::new();
        while !self.eat("}") {
            items.push(self.nested(&mut item)?);
            if !self.eat(",") && !self.sees(0, "}") {
                return Err(self.expected("`,` or `}`"));
            }
        }
        Ok(items)
    }
}
