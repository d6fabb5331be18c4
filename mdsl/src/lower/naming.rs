//! Names for the operators that define no named stream.
//!
//! State belongs to a name, so a name comes from what an operator is, and never from where it stands.

use super::qualified;
use dsm_runtime::{OperatorSpec, Param};
use std::collections::HashMap;

/// The names in use. One that was invented has the digest of its operator, and the number of twins so far.
#[derive(Default)]
pub(super) struct Names(HashMap<String, Option<(u64, usize)>>);

impl Names {
    pub fn reserve(&mut self, name: String) {
        self.0.insert(name, None);
    }

    pub fn is_taken(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// A name such as `filter_3fa2`. A twin gets a suffix, and a stranger with the same digits gets more digits.
    pub fn invent(&mut self, spec: &OperatorSpec) -> String {
        let digest = digest(spec);
        let kind = qualified(&spec.package, &spec.kind);
        let short = format!("{kind}_{:04x}", (digest ^ digest >> 16 ^ digest >> 32 ^ digest >> 48) & 0xffff);
        let is_strangers = self.0.get(&short).is_some_and(|owner| owner.is_none_or(|(other, _)| other != digest));
        let base = if is_strangers { format!("{kind}_{digest:016x}") } else { short };
        let mut twins = self.0.get(&base).copied().flatten().map_or(1, |(_, twins)| twins);
        let mut name = base.clone();
        while self.0.contains_key(&name) {
            twins += 1;
            name = format!("{base}_{twins}");
        }
        self.reserve(name.clone());
        self.0.insert(base, Some((digest, twins)));
        name
    }
}

/// FNV-1a. Saved state is found by these names, so the hash must not change with the compiler or the platform.
fn digest(spec: &OperatorSpec) -> u64 {
    let params = spec.params.iter().map(|(name, param)| format!("{name}={}", canonical(param)));
    let inputs = spec.inputs.iter().map(|input| format!("{}#{}", input.from, input.output));
    let text = params.chain(inputs).collect::<Vec<_>>().join("\0");
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

fn canonical(param: &Param) -> String {
    match param {
        Param::Bool(value) => value.to_string(),
        Param::Int(value) => value.to_string(),
        Param::Float(value) => value.to_bits().to_string(),
        Param::Text(text) | Param::Expr(text) => without_layout(text),
        Param::List(items) => items.iter().map(canonical).collect::<Vec<_>>().join(","),
    }
}

/// Drops the spaces and comments outside strings. After a colon, `//` is part of a location.
///
/// So a comment after a colon or a slash stays, as does one in the style of another language. Saved state has the names that
/// this gives, so what it keeps must not change.
pub fn without_layout(text: &str) -> String {
    let mut kept = String::new();
    let mut rest = text;
    let mut in_string = false;
    while let Some(c) = rest.chars().next() {
        let may_be_comment = !in_string && !kept.ends_with([':', '/']);
        let (size, keep) = match c {
            '/' if may_be_comment && rest.starts_with("//") => (rest.find('\n').unwrap_or(rest.len()), false),
            // In a glob such as `logs/*.csv` nothing closes it.
            '/' if may_be_comment && rest.starts_with("/*") => {
                rest.find("*/").map_or((rest.len(), true), |end| (end + 2, false))
            }
            '\\' => (rest.ceil_char_boundary(2), true),
            c => (c.len_utf8(), in_string || !c.is_whitespace()),
        };
        in_string ^= c == '"';
        kept += if keep { &rest[..size] } else { "" };
        rest = &rest[size..];
    }
    kept
}
