//! A file as the row of its words, signs, comments and bodies, each with the part that it plays in the grammar.

use super::grammar::{Grammar, Rule};
use super::parse::{Cursor, parse_with};
use super::{Form, Statement};
use crate::findings::Findings;
use dsm_runtime::Span;
use dsm_runtime::expr::BUILT_IN;
use pest::Parser;

type Pair<'a> = pest::iterators::Pair<'a, Rule>;

/// The operators that take a body. They are listed, so that a build which lacks one still leaves its body alone.
pub const TAKE_A_BODY: [&str; 9] = ["assert", "cep-seq", "machine", "ocl", "rules", "seq", "sparql", "swrl", "tag"];
/// The operators whose first argument can be a prefixed name, which reads as an option with no space after its colon.
pub const TAKE_A_CLASS: [&str; 1] = ["equipment"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bracket {
    /// Around statements, fields or steps.
    Block,
    /// Around the options of a connection, or the fields of a record's type.
    Padded,
    /// Around a group, a list or a record.
    Plain,
    /// Around arguments or an index, which follow a name directly.
    Attached,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// A name, a literal or an infix operator.
    Word,
    /// A comma or a semicolon.
    Separator,
    Colon,
    Dot,
    Negation,
    Open(Bracket),
    Close(Bracket),
    Comment,
    /// Text in braces, in another language.
    Body,
    /// Prefixed names, with the words between them.
    Classes,
}

pub struct Piece {
    pub part: Part,
    pub span: Span,
    /// The rule that it comes from. None between statements.
    rule: Option<Rule>,
    pub starts_statement: bool,
}

impl Piece {
    /// Whether the grammar reads the two alike, apart from their text.
    pub fn plays_as(&self, other: &Piece) -> bool {
        self.part == other.part && self.rule == other.rule && self.starts_statement == other.starts_statement
    }
}

#[derive(Default)]
pub struct Pieces {
    pub all: Vec<Piece>,
    /// The values of all arguments, whose text goes into the names of operators.
    pub arguments: Vec<Span>,
}

/// None if the file or one of its tests has a syntax error.
pub fn pieces(file: usize, text: &str, findings: &mut Findings) -> Option<Pieces> {
    let mut cursor = Cursor { matches: Some(Vec::new()), ..Cursor::new(file, text, findings) };
    let statements = parse_with(&mut cursor).statements;
    let mut pending: Vec<&Statement> = statements.iter().collect();
    while let Some(statement) = pending.pop() {
        match &statement.form {
            Form::Test { body, .. } => drop(cursor.steps_in(*body)),
            Form::Operator(operator) => pending.extend(&operator.body),
            _ => {}
        }
    }
    let mut matches = cursor.matches.take().filter(|_| !cursor.findings.has_errors())?;
    matches.sort_by_key(|&(offset, _)| offset);
    let mut splitter = Splitter { text, at: 0, pieces: Pieces::default() };
    for (offset, pair) in matches {
        splitter.signs(offset, None);
        let first = splitter.pieces.all.len();
        splitter.pair(offset, pair, false);
        splitter.pieces.all[first].starts_statement = true;
    }
    splitter.signs(text.len(), None);
    Some(splitter.pieces)
}

struct Splitter<'a> {
    text: &'a str,
    /// All before this has been split.
    at: usize,
    pieces: Pieces,
}

impl Splitter<'_> {
    fn push(&mut self, part: Part, rule: Option<Rule>, end: usize) {
        self.pieces.all.push(Piece { part, span: self.at..end, rule, starts_statement: false });
        self.at = end;
    }

    /// Splits the text up to `end`, which has no pairs: the comments, and the signs that `rule` spells out.
    fn signs(&mut self, end: usize, rule: Option<Rule>) {
        let bracket = match rule {
            None | Some(Rule::package | Rule::stream_type) => Bracket::Block,
            Some(Rule::connection | Rule::record_type) => Bracket::Padded,
            Some(Rule::group | Rule::lambda | Rule::list | Rule::list_type | Rule::object) => Bracket::Plain,
            Some(_) => Bracket::Attached,
        };
        while let Some(sign) = self.text.get(self.at..end).and_then(|rest| rest.chars().next()) {
            let rest = &self.text[self.at..];
            let (part, size) = match sign {
                '/' if rest.starts_with("//") => (Part::Comment, rest.find('\n').unwrap_or(rest.len())),
                '/' => (Part::Comment, rest[2..].find("*/").map_or(rest.len(), |inside| inside + 4)),
                '(' | '[' | '{' => (Part::Open(bracket), 1),
                ')' | ']' | '}' => (Part::Close(bracket), 1),
                ',' | ';' => (Part::Separator, 1),
                ':' => (Part::Colon, 1),
                '.' => (Part::Dot, 1),
                '=' => (Part::Word, "=>".len()),
                space => {
                    self.at += space.len_utf8();
                    continue;
                }
            };
            self.push(part, rule.filter(|_| part != Part::Comment), self.at + size);
        }
    }

    /// `may_be_record` says that braces in this place are no body.
    fn pair(&mut self, offset: usize, pair: Pair<'_>, may_be_record: bool) {
        let rule = pair.as_rule();
        let end = offset + pair.as_span().end();
        let part = match rule {
            Rule::call => return self.call(offset, pair),
            Rule::braces => match record(pair.as_str()).filter(|_| may_be_record) {
                Some(record) => return self.pair(self.at, record, true),
                None => Part::Body,
            },
            Rule::classes => Part::Classes,
            Rule::comma | Rule::end => Part::Separator,
            Rule::colon => Part::Colon,
            Rule::negate => Part::Negation,
            Rule::open_braces => Part::Open(Bracket::Block),
            Rule::path | Rule::duration => Part::Word,
            Rule::list | Rule::object | Rule::arguments => return self.children(offset, pair, true),
            Rule::flow | Rule::call_argument => return self.children(offset, pair, may_be_record),
            Rule::definition | Rule::setting => return self.children(offset, pair, true),
            _ if pair.clone().into_inner().next().is_some() => return self.children(offset, pair, false),
            _ => Part::Word,
        };
        self.push(part, Some(rule), end);
    }

    fn children(&mut self, offset: usize, pair: Pair<'_>, may_be_record: bool) {
        let rule = pair.as_rule();
        let end = offset + pair.as_span().end();
        for child in pair.into_inner() {
            self.signs(offset + child.as_span().start(), Some(rule));
            if rule == Rule::test && child.as_rule() == Rule::braces {
                // Its steps are matches of their own.
                return self.push(Part::Open(Bracket::Block), Some(rule), self.at + 1);
            }
            self.pair(offset, child, may_be_record);
        }
        self.signs(end, Some(rule));
    }

    fn call(&mut self, offset: usize, call: Pair<'_>) {
        let end = offset + call.as_span().end();
        let written = call.clone().into_inner().next().map(|path| path.as_str().replace('`', "")).unwrap_or_default();
        let built_in = written.strip_prefix(BUILT_IN).and_then(|rest| rest.strip_prefix('.')).unwrap_or(&written);
        for (index, child) in call.into_inner().enumerate() {
            self.signs(offset + child.as_span().start(), Some(Rule::call));
            let first = self.pieces.all.len();
            let value = child.clone().into_inner().next_back().filter(|_| child.as_rule() == Rule::call_argument);
            let is_class = index == 1 && TAKE_A_CLASS.contains(&built_in) && is_prefixed_name(&child);
            self.pair(offset, child, !TAKE_A_BODY.contains(&built_in));
            let Some(value) = value else { continue };
            let start = offset + value.as_span().start();
            let last =
                self.pieces.all.iter().rfind(|piece| piece.part != Part::Comment).map_or(start, |it| it.span.end);
            self.pieces.arguments.push(start..last);
            if is_class {
                self.at = self.pieces.all[first].span.start;
                self.pieces.all.truncate(first);
                self.push(Part::Word, Some(Rule::classes), last);
            }
        }
        self.signs(end, Some(Rule::call));
    }
}

fn record(braces: &str) -> Option<Pair<'_>> {
    Grammar::parse(Rule::object, braces).ok()?.next().filter(|record| record.as_str().len() == braces.len())
}

/// Whether an argument is written as `brick:AHU` is.
fn is_prefixed_name(argument: &Pair<'_>) -> bool {
    let parts: Vec<Pair<'_>> = argument.clone().into_inner().collect();
    matches!(&parts[..], [label, _, value]
        if label.as_rule() == Rule::label && value.as_span().start() == label.as_span().end() + 1)
}
