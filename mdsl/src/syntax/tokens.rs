//! The tokens of any text, for what has no tree: a body in braces, or a statement with an error.

use super::grammar::{Grammar, Rule};
use dsm_runtime::Span;
use pest::Parser;

pub struct Token<'a> {
    pub text: &'a str,
    pub span: Span,
    rule: Rule,
}

impl<'a> Token<'a> {
    /// The name without its backticks, if it is one.
    pub fn name(&self) -> Option<&'a str> {
        (self.rule == Rule::name).then(|| self.text.trim_matches('`'))
    }

    pub fn is_comment(&self) -> bool {
        self.rule == Rule::remark
    }
}

pub fn tokens_and_comments(text: &str) -> impl Iterator<Item = Token<'_>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let pair = Grammar::parse(Rule::token, &text[at..]).ok()?.next()?.into_inner().next()?;
        let span = at + pair.as_span().start()..at + pair.as_span().end();
        at = span.end;
        Some(Token { text: pair.as_str(), span, rule: pair.as_rule() })
    })
}

/// Leaves out the comments. A string that is not closed ends with its line.
pub fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    tokens_and_comments(text).filter(|token| !token.is_comment())
}

pub fn comments(text: &str) -> impl Iterator<Item = Span> {
    let last = text.rfind("//").max(text.rfind("/*"));
    let near = tokens_and_comments(text).take_while(move |token| last.is_some_and(|last| token.span.start <= last));
    near.filter(Token::is_comment).map(|token| token.span)
}
