//! Where the cursor stands in a statement that may be incomplete. It goes by tokens, since such a statement has no tree.

use crate::findings::Findings;
use crate::syntax::{self, Token, tokens};
use dsm_runtime::Span;

/// The most brackets that are closed for the user.
const MAX_CLOSED: usize = 8;

/// The text with a name at the cursor, and with the statement there ended if it needs that. All before the cursor stays in
/// its place.
pub fn mended(text: &str, cursor: usize) -> String {
    let named = format!("{}_{}", &text[..cursor], &text[cursor..]);
    let line_end = named[cursor..].find('\n').map_or(named.len(), |at| cursor + at);
    let ends: Vec<usize> = tokens(&named[cursor..line_end]).map(|token| cursor + token.span.end).collect();
    let mut candidates = vec![named.clone()];
    // The statement ends with the line, or else with the name.
    for &end in [ends.last(), ends.first()].into_iter().flatten() {
        let before: Vec<Token<'_>> = tokens(&named[..end]).collect();
        let closing = |&at: &usize| match before[at].text {
            "(" => ')',
            "[" => ']',
            _ => '}',
        };
        let closers: String = open_brackets(&before).iter().rev().take(MAX_CLOSED).map(closing).collect();
        let ended = |count| format!("{}{};{}", &named[..end], &closers[..count], &named[line_end..]);
        candidates.extend((0..=closers.len()).map(ended));
    }
    let mut best = (usize::MAX, named);
    for candidate in candidates {
        let mut findings = Findings::default();
        syntax::parse(0, &candidate, &mut findings);
        match findings.errors() {
            0 => return candidate,
            errors if errors < best.0 => best = (errors, candidate),
            _ => {}
        }
    }
    best.1
}

/// Where the brackets that are still open stand among the tokens, the outermost first.
fn open_brackets(tokens: &[Token<'_>]) -> Vec<usize> {
    let mut open: Vec<usize> = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        match token.text {
            "(" | "[" | "{" => open.push(at),
            ")" | "]" | "}" => drop(open.pop()),
            // Only braces can hold a semicolon, so a statement that lacks a bracket does not reach past its end.
            ";" => while open.pop_if(|at| tokens[*at].text != "{").is_some() {},
            _ => {}
        }
    }
    open
}

/// What stands before the name that is being written.
pub struct Context<'a> {
    text: &'a str,
    /// The part of the name before the cursor.
    pub word: Span,
    tokens: Vec<Token<'a>>,
    open: Vec<usize>,
}

/// A call whose closing bracket has not come yet.
pub struct OpenCall<'a> {
    pub package: Option<&'a str>,
    pub name: &'a str,
    /// Of both.
    pub span: Span,
    /// No other bracket is open inside it.
    pub is_innermost: bool,
}

impl<'a> Context<'a> {
    /// None in a string or a comment. `text` has a name at the cursor, as [`mended`] leaves it.
    pub fn at(text: &'a str, cursor: usize) -> Option<Self> {
        let mut tokens: Vec<Token<'a>> = tokens(text).take_while(|token| token.span.start <= cursor).collect();
        let word = tokens.pop().filter(|token| token.span.end > cursor && token.name().is_some())?;
        Some(Self { text, word: word.span.start..cursor, open: open_brackets(&tokens), tokens })
    }

    /// The token this many places before the name, from 1.
    pub fn back(&self, places: usize) -> &'a str {
        self.tokens.len().checked_sub(places).map_or("", |at| self.tokens[at].text)
    }

    /// The parts of `a.b.` before the name.
    pub fn qualifiers(&self) -> Vec<&'a str> {
        let dotted = self.tokens.rchunks_exact(2).map_while(|pair| pair[0].name().filter(|_| pair[1].text == "."));
        dotted.collect::<Vec<_>>().into_iter().rev().collect()
    }

    /// The prefix in `brick:Air-Han`, and the part of the local name before the cursor.
    pub fn prefixed_name(&self) -> Option<(&'a str, Span)> {
        let is_part = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
        let up_to_colon = self.text[..self.word.end].trim_end_matches(is_part);
        let before = up_to_colon.strip_suffix(':')?;
        Some((&before[before.trim_end_matches(is_part).len()..], up_to_colon.len()..self.word.end))
    }

    /// The namespace that the last `PREFIX name: <…>` before the cursor gives, in a body or in the file.
    pub fn declared_namespace(&self, prefix: &str) -> Option<&'a str> {
        self.tokens.iter().rev().filter(|token| token.text.eq_ignore_ascii_case("prefix")).find_map(|keyword| {
            let rest = self.text[keyword.span.end..].trim_start().strip_prefix(prefix)?.strip_prefix(':')?;
            Some(rest.trim_start().strip_prefix('<')?.split_once('>')?.0)
        })
    }

    /// The innermost comes first.
    pub fn calls(&self) -> Vec<OpenCall<'a>> {
        let call = |&bracket: &usize| {
            let [before @ .., last] = &self.tokens[..bracket] else { return None };
            let name = last.name().filter(|_| self.tokens[bracket].text == "(")?;
            let first = if let [.., package, dot] = before { (dot.text == ".").then_some(package) } else { None };
            let span = first.unwrap_or(last).span.start..last.span.end;
            let is_innermost = self.open.last() == Some(&bracket);
            Some(OpenCall { package: first.and_then(Token::name), name, span, is_innermost })
        };
        self.open.iter().rev().filter_map(call).collect()
    }

    /// For each open brace, the tokens of its statement that stand before it. The innermost comes first.
    pub fn heads_of_braces(&self) -> Vec<&[Token<'a>]> {
        let head = |&brace: &usize| {
            let mut depth = 0;
            let starts = |at: &usize| {
                // Braces after a comma or a name can be a value of this statement. Others have ended the one before.
                let is_value = self.tokens.get(at + 1).is_some_and(|next| next.text == ",");
                match self.tokens[*at].text {
                    "}" if depth > 0 || is_value => depth += 1,
                    "{" if depth > 0 => depth -= 1,
                    ";" | "{" | "}" => return depth == 0,
                    _ => {}
                }
                false
            };
            &self.tokens[(0..brace).rev().find(starts).map_or(0, |at| at + 1)..brace]
        };
        self.open.iter().rev().filter(|&&at| self.tokens[at].text == "{").map(head).collect()
    }
}
