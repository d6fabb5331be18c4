//! Reads JSON objects: one a line, spread over lines, or the items of an array.

mod codec;
mod each;
mod frame;
mod outline;
mod scan;
mod writer;

use crate::buffer::{Buffer, is_line_end};
use crate::codecs::senml::Pack;
use crate::convert::{Contents, Converter, Outcome, Quoting, Raw, unquote};
use crate::keys::Keys;
use crate::{Found, MAX_RECORD, Reading, TOO_LONG};
use dsm_runtime::Result;
use dsm_runtime::tuple::MAX_DEPTH;
use frame::Frame;
use scan::{Kind, Scanner, Token};
use serde::{Deserialize, Serialize};
use std::ops::Range;
pub(crate) use writer::nested_json;

/// How much white space is looked past to see what comes next.
const LOOKAHEAD: usize = 256;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Json {
    in_array: bool,
    /// The pack being read, if the objects are SenML entries.
    pub pack: Option<Pack>,
    frame: Frame,
    /// The record being framed is too long, and has been reported.
    discarding: bool,
    #[serde(skip)]
    keys: Keys,
    /// The value of each key.
    #[serde(skip)]
    tokens: Vec<Token>,
    /// A key of the last record is not valid text, so it may be one that is declared.
    #[serde(skip)]
    has_invalid_key: bool,
}

/// Whether this text starts as JSON records do; none if it is too soon to say.
pub(crate) fn is_at_start(text: &[u8], ended: bool) -> Option<bool> {
    let seen = &text[..text.len().min(LOOKAHEAD)];
    let mut marks = seen.iter().filter(|byte| !byte.is_ascii_whitespace());
    match (marks.next(), marks.next()) {
        (Some(b'{'), _) | (Some(b'['), Some(b'{' | b']')) => Some(true),
        (None | Some(b'['), None) if !ended && seen.len() < LOOKAHEAD => None,
        _ => Some(false),
    }
}

/// The text with `null` in place of each `nan` and `inf`, so that a strict parser reads it.
pub(crate) fn with_null_for_words(text: &str) -> String {
    let mut strict = String::with_capacity(text.len());
    let mut in_string = false;
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let mut scanner = Scanner::new(rest.as_bytes(), 0);
        if !in_string && scanner.word().is_some() {
            strict.push_str("null");
            rest = &rest[scanner.at..];
            continue;
        }
        in_string = in_string != (first == '"') && !matches!(first, '\n' | '\r');
        let size = if first == '\\' { rest.ceil_char_boundary(2.min(rest.len())) } else { first.len_utf8() };
        strict.push_str(&rest[..size]);
        rest = &rest[size..];
    }
    strict
}

impl Json {
    pub fn new(reading: &Reading) -> Result<Self> {
        let mut json = Self::default();
        json.bind(reading).map(|()| json)
    }

    pub fn bind(&mut self, reading: &Reading) -> Result<()> {
        self.keys = Keys::new(reading)?;
        self.tokens = vec![Token::default(); self.keys.tree.len()];
        Ok(())
    }

    /// Reads on for another declaration.
    pub fn rebound(mut self, reading: &Reading) -> Result<Self> {
        self.bind(reading).map(|()| self)
    }

    pub fn restarted(self) -> Self {
        Self { keys: self.keys, tokens: self.tokens, ..Self::default() }
    }

    #[inline]
    pub fn next(&mut self, buffer: &mut Buffer, converter: &mut Converter) -> Found {
        // The common case, a whole object on one line, needs no framing.
        if !self.frame.started && buffer.pass_while(is_between_records) == Some(b'{') {
            let rest = buffer.rest();
            let mut scanner = Scanner::new(&rest[..rest.len().min(MAX_RECORD)], 0);
            if self.scan(&mut scanner, rest).is_some() && !scanner.saw_line_end {
                let size = scanner.at;
                let outcome = self.convert(&rest[..size], converter);
                buffer.mark(size);
                if !matches!(outcome, Outcome::Ambiguity(_)) {
                    buffer.advance(size);
                }
                return Found::Record(outcome);
            }
        }
        self.next_framed(buffer, converter)
    }

    fn next_framed(&mut self, buffer: &mut Buffer, converter: &mut Converter) -> Found {
        if self.discarding {
            let end = self.frame.find(buffer.rest(), self.in_array);
            buffer.pass(std::mem::take(&mut self.frame.seen));
            if end.is_none() {
                return Found::Nothing;
            }
            (self.frame, self.discarding) = (Frame::default(), false);
        }
        if !self.frame.started && !self.find_start(buffer) {
            if buffer.ended && std::mem::take(&mut self.in_array) {
                buffer.mark(0);
                return Found::Broken("the input ends before its array does".into());
            }
            return Found::Nothing;
        }
        let rest = buffer.rest();
        let size = match self.frame.find(&rest[..rest.len().min(MAX_RECORD)], self.in_array) {
            Some(size) => size,
            None if rest.len() >= MAX_RECORD => {
                buffer.mark(MAX_RECORD);
                self.discarding = true;
                return Found::Broken(TOO_LONG.into());
            }
            None if buffer.ended => rest.len(),
            None => return Found::Nothing,
        };
        self.frame = Frame::default();
        let record = &rest[..rest[..size].trim_ascii_end().len().max(1)];
        let mut scanner = Scanner::new(record, 0);
        let found = match self.scan(&mut scanner, record) {
            Some(()) => Found::Record(self.convert(record, converter)),
            None => Found::Broken(explain(&scanner, record).into()),
        };
        buffer.mark(record.len());
        if !matches!(found, Found::Record(Outcome::Ambiguity(_))) {
            buffer.pass(size);
        }
        found
    }

    /// Moves past the brackets of an array of records. Returns whether a record starts here.
    fn find_start(&mut self, buffer: &mut Buffer) -> bool {
        loop {
            match buffer.pass_while(is_between_records) {
                None => return false,
                Some(b']') if self.in_array => {
                    (self.in_array, self.pack) = (false, self.pack.take().map(|_| Pack::default()))
                }
                Some(b'[') if !self.in_array => {
                    let rest = buffer.rest();
                    match rest[1..].iter().take(LOOKAHEAD).find(|&&byte| byte != b' ' && byte != b'\t') {
                        Some(&byte) if matches!(byte, b'{' | b']' | b'n') || is_line_end(byte) => self.in_array = true,
                        Some(_) => return true,
                        None => return buffer.ended || rest.len() > LOOKAHEAD,
                    }
                }
                Some(_) => return true,
            }
            buffer.advance(1);
        }
    }

    #[inline(always)]
    fn scan(&mut self, scanner: &mut Scanner<'_>, bytes: &[u8]) -> Option<()> {
        self.tokens.fill(Token::default());
        self.has_invalid_key = false;
        self.members(scanner, bytes, self.keys.tree[0].children.clone())
    }

    #[inline(always)]
    fn members(&mut self, scanner: &mut Scanner<'_>, bytes: &[u8], among: Range<usize>) -> Option<()> {
        let keys = &self.keys;
        let tokens = &mut self.tokens;
        let has_invalid_key = &mut self.has_invalid_key;
        // Keys mostly come in the order of their declaration.
        let mut likely = among.start;
        scanner.object(1, |key, value| {
            let name = key.of(bytes);
            if key.kind == Kind::Text && likely < among.end && is_same(keys.tree[likely].name.as_bytes(), name) {
                tokens[likely] = value;
                likely += 1;
                return;
            }
            *has_invalid_key |= !name.is_ascii() && str::from_utf8(name).is_err();
            let mut scratch = String::new();
            let name = match key.kind {
                Kind::Escaped => unquote(&String::from_utf8_lossy(name), Quoting::Json, &mut scratch)
                    .map_or(name, |()| scratch.as_bytes()),
                _ => name,
            };
            keys.matching(among.clone(), name, |at, exact| {
                if exact || tokens[at].kind == Kind::Absent {
                    (tokens[at], likely) = (value, at + 1);
                }
            });
        })
    }

    /// Follows the pointers into a record that has been scanned.
    fn descend(&mut self, bytes: &[u8]) {
        for index in 1..self.tokens.len() {
            let token = self.tokens[index];
            let among = self.keys.tree[index].children.clone();
            let mut scanner = Scanner::new(bytes, token.start as usize);
            if token.kind == Kind::Object && !among.is_empty() {
                self.members(&mut scanner, bytes, among);
            } else if token.kind == Kind::Array && !among.is_empty() {
                let mut count = 0_usize;
                scanner.array(1, |item| {
                    self.keys.matching(among.clone(), itoa::Buffer::new().format(count).as_bytes(), |at, _| {
                        self.tokens[at] = item
                    });
                    count += 1;
                });
            }
        }
    }

    #[inline]
    fn convert(&mut self, bytes: &[u8], converter: &mut Converter) -> Outcome {
        if let Some(pack) = &mut self.pack {
            return pack.convert(bytes, converter);
        }
        if self.keys.tree[0].children.end < self.tokens.len() {
            self.descend(bytes);
        }
        if self.has_invalid_key {
            return converter.refuse_as_no_text();
        }
        if converter.reading.each.is_some() {
            let reading = converter.reading.clone();
            return reading.each.as_ref().map_or(Outcome::Queued, |each| self.convert_each(each, bytes, converter));
        }
        converter.convert(|slot| raw(self.tokens[self.keys.of_slot[slot]], bytes))
    }
}

/// What this text holds, if it is one array or one object.
pub(crate) fn contents(text: &[u8]) -> Option<Contents<'_>> {
    let text = text.trim_ascii();
    let is_array = text.starts_with(b"[");
    let mut entries = Vec::new();
    let mut scanner = Scanner::new(text, 0);
    if is_array {
        scanner.array(1, |item| entries.push((entries.len().to_string().into(), raw(item, text))))?;
    } else {
        scanner.object(1, |key, value| {
            let mut name = String::new();
            unquote(&String::from_utf8_lossy(key.of(text)), Quoting::Json, &mut name);
            entries.push((name.into(), raw(value, text)));
        })?;
    }
    (scanner.at == text.len()).then_some(Contents { is_array, entries })
}

#[inline(always)]
fn raw(token: Token, bytes: &[u8]) -> Raw<'_> {
    match token.kind {
        Kind::Absent => Raw::Absent,
        Kind::Null => Raw::Null,
        Kind::True => Raw::Bool(true),
        Kind::False => Raw::Bool(false),
        Kind::Number => Raw::Number(token.of(bytes)),
        Kind::Escaped => Raw::Text(token.of(bytes), Quoting::Json),
        Kind::Text | Kind::Word | Kind::Object | Kind::Array => Raw::Text(token.of(bytes), Quoting::None),
    }
}

#[inline]
pub(crate) fn is_between_records(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r' | b' ' | b'\t' | b',' | 0)
}

/// Keys are short, so this is quicker than a call to `memcmp`.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b)
}

fn explain(scanner: &Scanner<'_>, record: &[u8]) -> String {
    let rest = &record[scanner.at..];
    if !record.starts_with(b"{") {
        format!("expected a JSON object, not `{}`", crate::convert::excerpt(record))
    } else if scanner.too_deep {
        format!("the record is nested more than {MAX_DEPTH} deep")
    } else if rest.is_empty() {
        "not valid JSON: the record is cut short".into()
    } else {
        format!("not valid JSON at `{}`", crate::convert::excerpt(rest))
    }
}
