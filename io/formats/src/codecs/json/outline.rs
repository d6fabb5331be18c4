//! Finds every value of a record that has been checked, at any depth.

use super::scan::{Kind, plain_run};
use super::{Json, Token};
use crate::convert::{Filling, Outline, Spelling};

impl Json {
    /// Where the values lie in the record that was last read. None if it has escapes, or a slot holds no plain value.
    pub fn outline(&self, record: &[u8]) -> Option<Outline> {
        if self.pack.is_some() || record.contains(&b'\\') {
            return None;
        }
        let mut values = Vec::new();
        let mut at = 0;
        while let Some(&byte) = record.get(at) {
            let run = |accepts: fn(&u8) -> bool| at..at + record[at..].iter().take_while(|byte| accepts(byte)).count();
            let (span, spelling) = match byte {
                b'"' => (at + 1..at + 1 + plain_run(&record[at + 1..]), Some(Spelling::JsonText)),
                b'-' | b'0'..=b'9' => (run(|byte| b"+-.eE0123456789".contains(byte)), Some(Spelling::JsonNumber)),
                b't' | b'f' => (run(u8::is_ascii_alphabetic), Some(Spelling::JsonBool)),
                b'n' if record[at..].starts_with(b"null") => (run(u8::is_ascii_alphabetic), None),
                b'n' | b'N' | b'i' | b'I' => return None,
                _ => (at..at + 1, None),
            };
            at = span.end + usize::from(byte == b'"');
            let is_key = || record.get(at..).is_some_and(|rest| rest.trim_ascii_start().starts_with(b":"));
            values.extend(spelling.filter(|_| !is_key()).map(|spelling| (span, spelling)));
        }
        let filling = |&key: &usize| match self.tokens[key] {
            Token { kind: Kind::Absent, .. } => Some(Filling::Absent),
            Token { kind: Kind::Null, .. } => Some(Filling::Null),
            Token { kind: Kind::Number | Kind::Text | Kind::True | Kind::False, start, .. } => {
                Some(Filling::At(start as usize))
            }
            _ => None,
        };
        let slots = self.keys.of_slot.iter().map(filling).collect::<Option<_>>()?;
        Some(Outline { values, slots, ends_with_line: false })
    }
}
