//! The words of SWRL and OCL, and a cursor over them.

use super::Node;
use dsm_runtime::{Problem, Span};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Swrl,
    Ocl,
}

/// An IRI as it is written.
#[derive(Clone, Debug, PartialEq)]
pub enum Name {
    Bare(String),
    Prefixed(String, String),
    Full(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// A keyword, or a name without a prefix.
    Word(String),
    /// Any other name.
    Name(Name),
    /// `?x`
    Variable(String),
    /// `$x`
    Field(String),
    Number(Node),
    Text(String),
    Symbol(&'static str),
    End,
}

/// Longer symbols come before those that they start with.
const SYMBOLS: [&str; 34] = [
    "->", "^^", "<=", ">=", "<>", "::", "..", "==", "!=", "(", ")", "{", "}", "[", "]", ",", ";", ":", ".", "|", "^",
    "=", "<", ">", "+", "-", "*", "/", "@", "∧", "→", "∨", "&", "!",
];

pub struct Tokens<'a> {
    text: &'a str,
    all: Vec<(Token, Span)>,
    at: usize,
}

impl<'a> Tokens<'a> {
    /// In OCL, `a:b` is one name only if `a` is a prefix, since `:` also gives a variable its type.
    pub fn new(text: &'a str, dialect: Dialect, is_prefix: &dyn Fn(&str) -> bool) -> Result<Self, Problem> {
        let mut lexer = Lexer { text, at: 0, dialect, is_prefix };
        let mut all = Vec::new();
        while lexer.skip_gaps()? {
            let start = lexer.at;
            let token = lexer.token().map_err(|problem| problem.at(&(start..lexer.at)))?;
            all.push((token, start..lexer.at));
        }
        let end = all.last().map_or(0, |(_, span)| span.end);
        all.push((Token::End, end..end));
        Ok(Self { text, all, at: 0 })
    }

    pub fn peek(&self) -> &Token {
        self.ahead(0)
    }

    pub fn ahead(&self, count: usize) -> &Token {
        self.all.get(self.at + count).map_or(&Token::End, |(token, _)| token)
    }

    /// Where the next token stands.
    pub fn span(&self) -> Span {
        self.all[self.at].1.clone()
    }

    /// From the start of `first` to the end of the last token taken.
    pub fn since(&self, first: &Span) -> Span {
        first.start..self.all[self.at.saturating_sub(1)].1.end.max(first.start)
    }

    pub fn source(&self, span: &Span) -> &'a str {
        &self.text[span.clone()]
    }

    pub fn skip(&mut self) {
        self.at = (self.at + 1).min(self.all.len() - 1);
    }

    /// Whether this symbol or keyword is next.
    pub fn sees(&self, wanted: &str) -> bool {
        match self.peek() {
            Token::Symbol(symbol) => *symbol == wanted,
            Token::Word(word) => word == wanted,
            _ => false,
        }
    }

    pub fn eat(&mut self, wanted: &str) -> bool {
        self.sees(wanted).then(|| self.skip()).is_some()
    }

    pub fn expect(&mut self, wanted: &str) -> Result<(), Problem> {
        if self.eat(wanted) { Ok(()) } else { Err(self.expected(&format!("`{wanted}`"))) }
    }

    /// Takes a word or another name.
    pub fn name(&mut self, what: &str) -> Result<(Name, Span), Problem> {
        let name = match self.peek() {
            Token::Word(word) => Name::Bare(word.clone()),
            Token::Name(name) => name.clone(),
            _ => return Err(self.expected(what)),
        };
        let span = self.span();
        self.skip();
        Ok((name, span))
    }

    pub fn expected(&self, what: &str) -> Problem {
        let found = match self.peek() {
            Token::End => "the end".into(),
            _ => format!("`{}`", self.source(&self.span()).chars().take(40).collect::<String>()),
        };
        Problem::new(format!("expected {what}, but found {found}")).at(&self.span())
    }
}

struct Lexer<'a> {
    text: &'a str,
    at: usize,
    dialect: Dialect,
    is_prefix: &'a dyn Fn(&str) -> bool,
}

fn starts_name(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn eat(&mut self, start: &str) -> bool {
        self.rest().starts_with(start).then(|| self.at += start.len()).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !wanted(c)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    /// Skips spaces and comments, and says whether anything follows.
    fn skip_gaps(&mut self) -> Result<bool, Problem> {
        loop {
            self.take_while(|c| c.is_whitespace() || c == '\u{FEFF}');
            if self.eat("//") || self.eat(if self.dialect == Dialect::Swrl { "#" } else { "--" }) {
                self.take_while(|c| c != '\n');
            } else if self.eat("/*") {
                let open = || Problem::new("this comment does not end").at(&(self.at - 2..self.at));
                self.at += self.rest().find("*/").ok_or_else(open)? + 2;
            } else {
                return Ok(!self.rest().is_empty());
            }
        }
    }

    fn token(&mut self) -> Result<Token, Problem> {
        let first = self.rest().chars().next().unwrap_or_default();
        let swrl = self.dialect == Dialect::Swrl;
        if let Some(iri) = self.iri() {
            return Ok(Token::Name(Name::Full(iri.into())));
        }
        match first {
            '"' | '\'' => self.string().map(Token::Text),
            '0'..='9' => self.number(),
            '?' if swrl && self.eat("?") => self.name().map(Token::Variable),
            '$' if swrl && self.eat("$") => self.name().map(Token::Field),
            '_' if !swrl && self.eat("_'") => {
                self.at -= 1;
                self.string().map(|name| Token::Name(Name::Bare(name)))
            }
            '`' => self.name().map(|name| Token::Name(Name::Bare(name))),
            ':' if swrl && self.rest()[1..].starts_with(starts_name) => self.prefixed(String::new()),
            _ if starts_name(first) => {
                let word = self.name()?;
                let qualifies = self.rest().starts_with("::")
                    || self.rest().strip_prefix(':').is_some_and(|local| {
                        local.starts_with(|c: char| c.is_alphanumeric() || c == '_')
                            && (swrl || (self.is_prefix)(&word))
                    });
                if qualifies { self.prefixed(word) } else { Ok(Token::Word(word)) }
            }
            _ => SYMBOLS.into_iter().find(|symbol| self.eat(symbol)).map(Token::Symbol).ok_or_else(|| {
                self.at += first.len_utf8();
                Problem::new(format!("`{first}` has no meaning here"))
            }),
        }
    }

    fn iri(&mut self) -> Option<&'a str> {
        let rest = self.rest().strip_prefix('<')?;
        let iri = &rest[..rest.find(|c: char| c.is_whitespace() || c == '<' || c == '>')?];
        let (scheme, path) = iri.split_once(':')?;
        // In OCL, `<` is also a comparison.
        let plain = self.dialect == Dialect::Swrl || path.starts_with("//") || scheme == "urn";
        (plain && rest[iri.len()..].starts_with('>')).then(|| {
            self.at += iri.len() + 2;
            iri
        })
    }

    fn prefixed(&mut self, prefix: String) -> Result<Token, Problem> {
        self.take_while(|c| c == ':');
        Ok(Token::Name(Name::Prefixed(prefix, self.name()?)))
    }

    fn name(&mut self) -> Result<String, Problem> {
        if self.eat("`") {
            let name = self.take_while(|c| c != '`' && c != '\n');
            return if self.eat("`") { Ok(name.into()) } else { Err(Problem::new("this name lacks its closing `")) };
        }
        let start = self.at;
        loop {
            self.take_while(|c| c.is_alphanumeric() || c == '_');
            let joined =
                self.rest().strip_prefix(['-', '.']).is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
            if self.dialect == Dialect::Ocl || !joined {
                break;
            }
            self.at += 1;
        }
        if self.at == start { Err(Problem::new("expected a name")) } else { Ok(self.text[start..self.at].into()) }
    }

    fn number(&mut self) -> Result<Token, Problem> {
        let start = self.at;
        self.take_while(|c| c.is_ascii_digit());
        for marks in [&["."][..], &["e", "E", "e-", "E-", "e+", "E+"]] {
            let digits = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit());
            if let Some(mark) = marks.iter().find(|mark| self.rest().strip_prefix(**mark).is_some_and(digits)) {
                self.at += mark.len();
                self.take_while(|c| c.is_ascii_digit());
            }
        }
        if !self.take_while(char::is_alphanumeric).is_empty() {
            return Err(Problem::new("this is not a number").hint("a duration is written as its number of seconds"));
        }
        let number = Node::parse_number(&self.text[start..self.at]);
        number.map(Token::Number).ok_or_else(|| Problem::new("this number is too large"))
    }

    fn string(&mut self) -> Result<String, Problem> {
        let quote = &self.rest()[..1];
        self.at += 1;
        let mut text = String::new();
        loop {
            text += self.take_while(|c| c != '\\' && c != '\n' && !quote.starts_with(c));
            if self.eat(quote) {
                return Ok(text);
            }
            if !self.eat("\\") {
                return Err(Problem::new("this string does not end on its line"));
            }
            let escapes = [("n", '\n'), ("t", '\t'), ("r", '\r'), ("\\", '\\'), ("\"", '"'), ("'", '\''), ("/", '/')];
            let simple = escapes.into_iter().find(|(mark, _)| self.eat(mark)).map(|(_, c)| c);
            let escaped = simple.or_else(|| self.code_point());
            text.push(
                escaped
                    .ok_or_else(|| Problem::new("this string has an unknown escape").hint("write `\\\\` for `\\`"))?,
            );
        }
    }

    fn code_point(&mut self) -> Option<char> {
        let c = char::from_u32(u32::from_str_radix(self.rest().strip_prefix('u')?.get(..4)?, 16).ok()?)?;
        self.at += 5;
        Some(c)
    }
}
