//! Finds the values that `each:` matches in a record.

use super::scan::{Kind, Scanner, Token};
use super::{Json, raw};
use crate::convert::{Converter, Outcome, Quoting, unquote};
use crate::each::Each;
use std::rc::Rc;

impl Json {
    /// A field is looked for in the matched value first, and then in the record.
    pub(super) fn convert_each(&mut self, each: &Each, bytes: &[u8], converter: &mut Converter) -> Outcome {
        if str::from_utf8(bytes).is_err() {
            return converter.refuse_as_no_text();
        }
        let outer = self.tokens.clone();
        for (key, value) in matches(each, bytes) {
            self.tokens.fill(Token::default());
            if value.kind == Kind::Object {
                self.scan(&mut Scanner::new(bytes, value.start as usize), bytes);
                self.descend(bytes);
            }
            let get = |slot: usize| {
                let at = self.keys.of_slot[slot];
                raw(if self.tokens[at].kind == Kind::Absent { outer[at] } else { self.tokens[at] }, bytes)
            };
            if let Some(outcome) = converter.enqueue(&key, raw(value, bytes), get) {
                return outcome;
            }
        }
        Outcome::Queued
    }
}

fn matches(each: &Each, bytes: &[u8]) -> Vec<(Rc<str>, Token)> {
    let mut found: Vec<(Rc<str>, _)> = vec![(Rc::from(""), Token { kind: Kind::Object, start: 0, end: 0 })];
    for (level, pattern) in each.levels.iter().enumerate() {
        for (key, parent) in std::mem::take(&mut found) {
            let mut offer = |name: &str, value| {
                if pattern.matches(name) {
                    found.push((if level == each.key_level { name.into() } else { key.clone() }, value));
                }
            };
            let mut scanner = Scanner::new(bytes, parent.start as usize);
            let mut indices = 0_usize..;
            match parent.kind {
                Kind::Object => scanner.object(1, |name, value| {
                    let mut text = String::new();
                    unquote(&String::from_utf8_lossy(name.of(bytes)), Quoting::Json, &mut text);
                    offer(&text, value);
                }),
                Kind::Array => scanner.array(1, |item| offer(&indices.next().unwrap_or_default().to_string(), item)),
                _ => None,
            };
        }
    }
    found
}
