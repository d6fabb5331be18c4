//! A query's tokens, respelt so that its expressions are mDSL: `?e.x = 1 AND …` becomes `$e.x == 1 and …`.

use super::Outcome;
use dsm_runtime::expr::{self, Ast};
use dsm_runtime::{Problem, ProblemKind, Span, Value};
use std::collections::BTreeMap;

/// The most tokens in a query or an `annotate`. It bounds the work on their lists.
const MAX_TOKENS: usize = 4096;
const WORDS: [&str; 8] = ["and", "or", "not", "is", "in", "null", "true", "false"];

pub const RDF: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";
pub const RDFS: &str = "http://www.w3.org/2000/01/rdf-schema#";
pub const XSD: &str = "http://www.w3.org/2001/XMLSchema#";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Word,
    /// `?e` or `$e`
    Variable,
    /// `<…>` or `bd:Office`
    Iri,
    String,
    Number,
    Symbol,
}

#[derive(Clone)]
pub struct Token {
    pub kind: Kind,
    /// A variable's name, a whole IRI, a string's contents, or else what is written.
    pub value: String,
    pub written: String,
    pub span: Span,
    /// Where it is in the source.
    origin: Span,
}

impl Token {
    /// Whether it is this keyword or symbol.
    pub fn is(&self, word: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.written.eq_ignore_ascii_case(word)
    }
}

/// Namespaces by prefix.
#[derive(Clone)]
pub struct Prefixes(pub BTreeMap<String, String>);

impl Prefixes {
    pub fn with_built_in(mut declared: BTreeMap<String, String>) -> Self {
        for (name, iri) in [("rdf", RDF), ("rdfs", RDFS), ("owl", "http://www.w3.org/2002/07/owl#"), ("xsd", XSD)] {
            declared.entry(name.into()).or_insert_with(|| iri.into());
        }
        Self(declared)
    }

    fn expand(&self, name: &str) -> Outcome<String> {
        let (prefix, local) = name.split_once(':').unwrap_or((name, ""));
        self.0.get(prefix).map(|namespace| format!("{namespace}{local}")).ok_or_else(|| {
            let hint = match dsm_runtime::nearest(prefix, self.0.keys().map(String::as_str)) {
                Some(meant) => format!("did you mean `{meant}:`?"),
                None => format!("add `prefix {prefix}: <…>;` to the file, or `PREFIX {prefix}: <…>` to the query"),
            };
            Problem::new(format!("unknown prefix `{prefix}:`")).hint(hint)
        })
    }

    /// An IRI with a prefix, if it can have one.
    pub fn spell(&self, iri: &str) -> String {
        let short = self.0.iter().find_map(|(prefix, namespace)| {
            let local = iri.strip_prefix(namespace.as_str())?;
            local.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then(|| format!("{prefix}:{local}"))
        });
        short.unwrap_or_else(|| format!("<{iri}>"))
    }
}

pub struct Text {
    text: String,
    /// Without the `PREFIX` clauses.
    pub tokens: Vec<Token>,
    pub prefixes: Prefixes,
}

/// A string, as mDSL writes it.
pub fn quoted(text: &str) -> String {
    Value::text(text).to_json().to_string()
}

/// A string, as SPARQL writes it. Some stores expand `\u` before they parse, so a `u` after a backslash is itself escaped.
pub fn sparql_string(text: &str) -> String {
    let inside = |piece: &str| quoted(piece).split_off(1).strip_suffix('"').unwrap_or_default().to_string();
    let mut pieces = text.split('\\');
    let first = pieces.next().map(inside).unwrap_or_default();
    let rest = pieces.map(|piece| match piece.chars().next() {
        Some(u @ ('u' | 'U')) => format!("\\\\\\U{:08X}{}", u32::from(u), inside(&piece[1..])),
        _ => format!("\\\\{}", inside(piece)),
    });
    format!("\"{first}{}\"", rest.collect::<String>())
}

fn run_of(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|c| !belongs(c)).unwrap_or(text.len())
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn gap_size(text: &str) -> usize {
    match text.as_bytes() {
        [b'#', ..] | [b'/', b'/', ..] => text.find('\n').unwrap_or(text.len()),
        [b'/', b'*', ..] => text[2..].find("*/").map_or(text.len(), |end| end + 4),
        _ => run_of(text, |c| c.is_whitespace() || c == '\u{FEFF}'),
    }
}

fn enclosed_size(text: &str) -> Outcome<usize> {
    let bytes = text.as_bytes();
    let mut at = 1;
    while bytes.get(at).is_some_and(|&byte| byte != bytes[0] && byte != b'\n') {
        at += if bytes[at] == b'\\' && bytes[0] != b'`' { 2 } else { 1 };
    }
    if bytes.get(at) == Some(&bytes[0]) { Ok(at + 1) } else { Err(Problem::new("this is not closed on its line")) }
}

fn iri_size(text: &str) -> Option<usize> {
    let size = 1 + run_of(&text[1..], |c| c > ' ' && !"<>\"|^`\\".contains(c));
    let scheme = &text[1..size][run_of(&text[1..size], |c| c.is_ascii_alphanumeric() || "+-.".contains(c))..];
    (text[size..].starts_with('>') && scheme.starts_with([':', '{'])).then_some(size + 1)
}

fn prefixed_size(text: &str) -> Option<usize> {
    let prefix = run_of(&text[..text.floor_char_boundary(256)], |c| is_word(c) || c == '-');
    let local = text[prefix..].strip_prefix(':')?;
    Some(prefix + 1 + local[..run_of(local, |c| is_word(c) || "-.:%".contains(c))].trim_end_matches('.').len())
}

/// The kind and the size of the first token.
fn first_token(text: &str) -> Outcome<(Kind, usize)> {
    let first = text.chars().next().unwrap_or_default();
    let after = &text[first.len_utf8()..];
    Ok(match first {
        '"' | '\'' => (Kind::String, enclosed_size(text)?),
        '`' => (Kind::Word, enclosed_size(text)?),
        '$' if after.starts_with('`') => (Kind::Variable, 1 + enclosed_size(after)?),
        '?' | '$' if after.starts_with(is_word) => (Kind::Variable, 1 + run_of(after, is_word)),
        '<' if let Some(size) = iri_size(text) => (Kind::Iri, size),
        '0'..='9' => {
            let digits = text[..run_of(text, |c| is_word(c) || c == '.')].trim_end_matches('.');
            let exponent = text[digits.len()..].strip_prefix(['+', '-']).filter(|_| digits.ends_with(['e', 'E']));
            (Kind::Number, digits.len() + exponent.map_or(0, |rest| 1 + run_of(rest, |c| c.is_ascii_digit())))
        }
        _ if is_word(first) || first == ':' => {
            prefixed_size(text).map_or((Kind::Word, run_of(text, |c| is_word(c) || c == '$')), |size| (Kind::Iri, size))
        }
        _ => {
            let is_pair = ["==", "!=", "<>", "<=", ">=", "&&", "||", "^^"].iter().any(|pair| text.starts_with(pair));
            (Kind::Symbol, if is_pair { 2 } else { first.len_utf8() })
        }
    })
}

fn contents(string: &str) -> Outcome<String> {
    let inner = &string[1..string.len() - 1];
    let double = match string.starts_with('"') {
        true => string.into(),
        false => format!("\"{}\"", inner.replace("\\'", "'").replace("\\\"", "\"").replace('"', "\\\"")),
    };
    match expr::parse(&double).map(|ast| ast.syntax) {
        Ok(expr::Syntax::Literal(Value::Text(text))) => Ok(text.into_owned()),
        _ => Err(Problem::new("this string has a bad escape or a control character")),
    }
}

/// The tokens as they are written. The spans of their problems are in the source.
fn split(source: &str) -> Outcome<Vec<Token>> {
    let mut tokens = Vec::<Token>::new();
    let mut at = 0;
    while at < source.len() {
        let rest = &source[at..];
        let here = at..at + 1;
        if let gap @ 1.. = gap_size(rest) {
            at += gap;
            continue;
        }
        if tokens.len() == MAX_TOKENS {
            return Err(Problem::new(format!("a query can have at most {MAX_TOKENS} words and symbols")).at(&here));
        }
        let (mut kind, mut size) = first_token(rest).map_err(|problem| problem.at(&here))?;
        // The colon of a time is no prefix.
        if rest.starts_with(':') && tokens.last().is_some_and(|last| last.kind == Kind::Number && last.origin.end == at)
        {
            kind = Kind::Symbol;
            size = 1;
        }
        let written = &rest[..size];
        let origin = at..at + size;
        let value = match kind {
            Kind::String => contents(written).map_err(|problem| problem.at(&origin))?,
            Kind::Variable => written[1..].trim_matches('`').into(),
            _ => written.trim_matches('`').into(),
        };
        tokens.push(Token { kind, value, written: written.into(), span: 0..0, origin });
        at += size;
    }
    Ok(tokens)
}

impl Text {
    /// The spans of its problems are in the source.
    pub fn read(source: &str, prefixes: Prefixes) -> Outcome<Self> {
        let mut this = Self { text: String::new(), tokens: Vec::new(), prefixes };
        let tokens = split(source)?;
        let mut rest = tokens.as_slice();
        while let [token, following @ ..] = rest {
            rest = following;
            let is_attribute =
                this.tokens.last().is_some_and(|last| last.is(".") && last.origin.end == token.origin.start);
            if token.is("prefix") && !is_attribute {
                let [name, iri, following @ ..] = following else { return Err(bad_prefix(token)) };
                let namespace =
                    iri.value.strip_prefix('<').filter(|_| iri.kind == Kind::Iri && !iri.value.contains('{'));
                let (name, namespace) =
                    name.written.strip_suffix(':').zip(namespace).ok_or_else(|| bad_prefix(token))?;
                this.prefixes.0.insert(name.into(), namespace.trim_end_matches('>').into());
                rest = following;
            } else {
                this.push(token.clone(), is_attribute, following.first().is_some_and(|next| next.is("(")))?;
            }
        }
        Ok(this)
    }

    fn push(&mut self, mut token: Token, is_attribute: bool, is_called: bool) -> Outcome<()> {
        if token.kind == Kind::Iri {
            token.value = match token.value.strip_prefix('<') {
                Some(iri) => iri.trim_end_matches('>').into(),
                None => self.prefixes.expand(&token.value).map_err(|problem| problem.at(&token.origin))?,
            };
        }
        let spelling = match (token.kind, token.written.as_str()) {
            (Kind::Variable, _) => format!("${}", token.value),
            (Kind::Iri | Kind::String, _) => quoted(&token.value),
            (Kind::Word, word) if !is_attribute && (is_called || WORDS.iter().any(|known| token.is(known))) => {
                word.to_lowercase()
            }
            (_, "=") => "==".into(),
            (_, "<>") => "!=".into(),
            (_, "&&") => " and ".into(),
            (_, "||") => " or ".into(),
            (_, "!") => " not ".into(),
            // `COUNT(*)` is `count()`.
            (_, "*") if self.text.trim_end().ends_with("count(") => " ".into(),
            (_, written) => written.into(),
        };
        if self.tokens.last().is_some_and(|last| last.origin.end < token.origin.start) {
            self.text.push(' ');
        }
        token.span = self.text.len()..self.text.len() + spelling.len();
        self.text += &spelling;
        self.tokens.push(token);
        Ok(())
    }

    pub fn slice(&self, span: &Span) -> &str {
        &self.text[span.clone()]
    }

    pub fn whole(&self) -> Span {
        0..self.text.len()
    }

    /// Where the tokens of a span are in the source.
    pub fn origin(&self, span: &Span) -> Span {
        let first = self.tokens.iter().find(|token| token.span.end > span.start).or(self.tokens.last());
        let last = self.tokens.iter().rfind(|token| token.span.start < span.end);
        first.map_or(0..0, |first| first.origin.start..last.unwrap_or(first).origin.end.max(first.origin.end))
    }

    /// Points a problem into the source.
    pub fn place(&self, mut problem: Problem) -> Problem {
        problem.span = Some(self.origin(&problem.span.take().unwrap_or_else(|| self.whole())));
        problem
    }

    pub fn expression(&self, span: &Span) -> Outcome<Ast> {
        expr::parse_at(self.slice(span), span.start).map_err(|mut problem| {
            // The user wrote `?name`, which reaches the parser as `$name`.
            if let ProblemKind::UnexpectedToken { expected, found } = &problem.kind
                && found == "$"
            {
                problem.message = format!("expected {expected}, found a variable");
            }
            problem.at(span)
        })
    }

    /// An expression's text, in which `replace` can give any part another.
    pub fn rewrite(&self, ast: &Ast, replace: &dyn Fn(&Ast) -> Option<String>) -> String {
        if let Some(text) = replace(ast) {
            return text;
        }
        let mut text = String::new();
        let mut at = ast.span.start;
        let mut children = ast.children();
        children.sort_by_key(|child| child.span.start);
        for child in children {
            text += &self.text[at..child.span.start];
            text += &self.rewrite(child, replace);
            at = child.span.end;
        }
        text + &self.text[at..ast.span.end]
    }
}

fn bad_prefix(keyword: &Token) -> Problem {
    Problem::new("expected a prefix and its IRI")
        .hint("write `PREFIX bd: <http://example.org/building#>`")
        .at(&keyword.origin)
}

/// Takes tokens from the front.
pub struct Cursor<'a> {
    pub text: &'a Text,
    pub rest: &'a [Token],
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a Text) -> Self {
        Self { text, rest: &text.tokens }
    }

    pub fn next_if(&mut self, fits: impl FnOnce(&Token) -> bool) -> Option<&'a Token> {
        let (first, rest) = self.rest.split_first().filter(|(first, _)| fits(first))?;
        self.rest = rest;
        Some(first)
    }

    pub fn eat(&mut self, word: &str) -> bool {
        self.next_if(|token| token.is(word)).is_some()
    }

    pub fn expected(&self, wanted: &str) -> Problem {
        let end = self.text.whole().end;
        match self.rest.first() {
            Some(token) => Problem::new(format!("expected {wanted}, found `{}`", token.written)).at(&token.span),
            None => Problem::new(format!("expected {wanted}, found the end")).at(&(end..end)),
        }
    }

    pub fn demand(&mut self, symbol: &str) -> Outcome<&'a Token> {
        self.next_if(|token| token.is(symbol)).ok_or_else(|| self.expected(&format!("`{symbol}`")))
    }

    pub fn take(&mut self, kind: Kind, wanted: &str) -> Outcome<&'a Token> {
        self.next_if(|token| token.kind == kind).ok_or_else(|| self.expected(wanted))
    }

    /// Takes all up to a bracket that it has not opened or, outside brackets, a token that `ends` it. An attribute ends nothing.
    pub fn until(&mut self, ends: impl Fn(&Token) -> bool) -> &'a [Token] {
        let tokens = self.rest;
        let mut depth = 0;
        let is_end = |&at: &usize| {
            let token = &tokens[at];
            let follows_dot = at > 0 && tokens[at - 1].is(".");
            let is_end = depth == 0 && ends(token) && !follows_dot;
            let is_among = |symbols: [&str; 3]| i32::from(symbols.iter().any(|symbol| token.is(symbol)));
            depth += is_among(["(", "[", "{"]) - is_among([")", "]", "}"]);
            is_end || depth < 0
        };
        let (taken, rest) = tokens.split_at((0..tokens.len()).find(is_end).unwrap_or(tokens.len()));
        self.rest = rest;
        taken
    }
}

/// From the first token to the last, if there are any.
pub fn extent(tokens: &[Token]) -> Option<Span> {
    Some(tokens.first()?.span.start..tokens.last()?.span.end)
}
