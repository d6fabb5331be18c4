//! What an editor should colour. It goes by tokens, so that a statement with an error keeps its colours.

use super::{Analysis, Meaning, SymbolKind};
use crate::syntax::{STATEMENT_WORDS, Token, tokens_and_comments, verbs};
use dsm_runtime::{Span, VariableType};
use std::collections::HashMap;

/// The words that count as keywords wherever they name nothing.
const WITHIN_STATEMENTS: [&str; 10] = ["and", "false", "from", "in", "is", "not", "null", "or", "scep", "true"];

/// The part that a token plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Highlight {
    /// Of either form.
    Comment,
    /// Also an IRI.
    String,
    /// Also a duration.
    Number,
    /// Of mDSL, or of a body that writes its own in capitals.
    Keyword,
    /// Built in, or a stream type.
    Type,
    /// Also an operator.
    Function,
    /// Also a stream.
    Variable,
    /// Of a stream.
    Field,
    /// The name of one, in a call or a connection.
    Option,
}

impl Analysis {
    /// The tokens of a file that have a colour, in order.
    pub fn highlights(&self, file: usize) -> Vec<(Span, Highlight)> {
        let mentions = self.mentions(file);
        let meanings: HashMap<usize, &Meaning<'_>> = mentions.iter().map(|it| (it.site.start, &it.meaning)).collect();
        let (comments, tokens): (Vec<_>, Vec<_>) = tokens_and_comments(self.text(file)).partition(Token::is_comment);
        let mut highlights: Vec<_> = comments.into_iter().map(|it| (it.span, Highlight::Comment)).collect();
        for (at, token) in tokens.iter().enumerate() {
            let before = tokens.get(at.wrapping_sub(1)).map_or("", |it| it.text);
            let meaning = meanings.get(&token.span.start).filter(|_| token.name().is_some());
            let highlight =
                meaning.and_then(|it| of_meaning(it)).or_else(|| of_spelling(before, token.text, tokens.get(at + 1)));
            highlights.extend(highlight.map(|highlight| (token.span.clone(), highlight)));
        }
        highlights.sort_by_key(|(span, _)| span.start);
        highlights
    }
}

fn of_meaning(meaning: &Meaning<'_>) -> Option<Highlight> {
    Some(match meaning {
        Meaning::Symbol(symbol) => match symbol.kind {
            SymbolKind::StreamType => Highlight::Type,
            SymbolKind::Function | SymbolKind::Operator => Highlight::Function,
            SymbolKind::Stream | SymbolKind::Variable => Highlight::Variable,
        },
        Meaning::Field { .. } => Highlight::Field,
        Meaning::Operator(_) | Meaning::Function(_) => Highlight::Function,
        Meaning::Option(_) => Highlight::Option,
        Meaning::File(..) | Meaning::Keyword => return None,
    })
}

/// Few words are reserved, so a word's neighbours decide.
fn of_spelling(before: &str, text: &str, next: Option<&Token<'_>>) -> Option<Highlight> {
    let after = next.map_or("", |next| next.text);
    let is_first = matches!(before, "" | ";" | "{" | "}") && !matches!(after, "=" | ":" | "," | "|>" | "." | "->");
    let is_type = text == "expression" || VariableType::named(text).is_some();
    let is_in_capitals = text.len() > 1 && text.bytes().all(|byte| byte.is_ascii_uppercase());
    match text.as_bytes() {
        [b'"', ..] | [b'\'', _, ..] | [b'<', .., b'>'] => Some(Highlight::String),
        [b'0'..=b'9', ..] => Some(Highlight::Number),
        _ if matches!(before, "." | "?" | "var") => None,
        _ if is_first && (STATEMENT_WORDS.contains(&text) || verbs().contains(&text)) => Some(Highlight::Keyword),
        _ if is_type && (after == "]" || next.is_some_and(|next| next.name().is_some())) => Some(Highlight::Type),
        _ if WITHIN_STATEMENTS.contains(&text) || is_in_capitals && before != ":" => Some(Highlight::Keyword),
        _ if after == "(" && text.starts_with(char::is_alphabetic) => Some(Highlight::Function),
        _ => None,
    }
}
