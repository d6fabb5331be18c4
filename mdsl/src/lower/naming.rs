//! Names for the operators that define no named stream.
//!
//! State belongs to a name, so a name comes from what an operator is, and never from where it stands.

use super::qualified;
use dsm_runtime::{Declaration, OperatorSpec, Param, Role};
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
        Param::Text(text) | Param::Expr(text) => squeezed(text),
        Param::List(items) => items.iter().map(canonical).collect::<Vec<_>>().join(","),
    }
}

/// Drops the spacing and the comments from the parameters that are source text, so that they have no part in a name.
pub(super) fn drop_layout(spec: &mut OperatorSpec, declaration: Option<&Declaration>) {
    for (name, param) in &mut spec.params {
        let source = declaration.and_then(|it| it.parameter(name)).filter(|it| !it.kind.is_constant());
        let comment = if let Some(Role::ForeignBody(mark)) = source.map(|it| it.role) { mark } else { "//" };
        let items = if let Param::List(items) = param { items.as_mut_slice() } else { std::slice::from_mut(param) };
        for item in items {
            match item {
                Param::Text(_) if source.is_none() => {}
                Param::Text(text) | Param::Expr(text) => *text = without_layout(text, comment),
                _ => {}
            }
        }
    }
}

/// Source text without its spacing and comments. `comment` starts one that ends with its line, as `//` does.
fn without_layout(text: &str, comment: &str) -> String {
    let mut kept = String::new();
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        let (size, keep) = match c {
            _ if rest.starts_with("//") || rest.starts_with(comment) => (rest.find('\n').unwrap_or(rest.len()), false),
            '/' if rest.starts_with("/*") => (rest[2..].find("*/").map_or(rest.len(), |inside| inside + 4), false),
            '"' | '\'' | '`' => (quoted_size(rest), true),
            '<' => (iri_size(rest).unwrap_or(1), true),
            '\\' => (rest.ceil_char_boundary(2), true),
            c => (c.len_utf8(), c != '\u{FEFF}'),
        };
        kept += &squeezed(if keep { &rest[..size] } else { "" });
        rest = &rest[size..];
    }
    kept
}

/// The size of the string or the quoted name that starts here. SPARQL has strings in three quotes.
fn quoted_size(text: &str) -> usize {
    let quote = &text[..if text.starts_with(r#"""""#) || text.starts_with("'''") { 3 } else { 1 }];
    let mut at = quote.len();
    while at < text.len() && !text.as_bytes()[at..].starts_with(quote.as_bytes()) {
        at += if text.as_bytes()[at] == b'\\' && quote != "`" { 2 } else { 1 };
    }
    text.len().min(at + quote.len())
}

/// The size of the `<scheme:…>` that starts here, if one does.
fn iri_size(text: &str) -> Option<usize> {
    let end = 1 + text[1..].find(|c: char| c.is_whitespace() || "<>\"".contains(c))?;
    let (scheme, _) = text[1..end].split_once(':')?;
    let is_scheme = scheme.chars().all(|c| c.is_alphanumeric() || "+-.".contains(c));
    (is_scheme && text[end..].starts_with('>')).then_some(end + 1)
}

/// Any text, as a digest takes it: without spaces outside strings, nor what looks like a comment and follows no colon.
fn squeezed(text: &str) -> String {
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
