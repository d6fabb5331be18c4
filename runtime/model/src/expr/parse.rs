//! Text to syntax tree.

use super::build::{TreeReader, name};
use super::{Ast, Declared, FunctionSyntax};
use crate::{Problem, ProblemKind, Span, Type};
use grammar::Grammar;
pub(super) use grammar::Rule;
use pest::Parser;
use pest::error::{ErrorVariant, InputLocation};
use pest::iterators::Pairs;
use std::borrow::Cow;
use std::sync::LazyLock;

mod grammar {
    #[derive(pest_derive::Parser)]
    #[grammar = "expr/grammar.pest"]
    pub struct Grammar;
}

/// How deep brackets may nest. The grammar's rule `shallow` enforces it.
pub const MAX_NESTING: usize = 64;

static READER: LazyLock<TreeReader<Rule>> = LazyLock::new(|| TreeReader::new(Rule::all_rules()));

pub(super) type Parsed<T> = Result<T, Problem>;

/// Parses an expression.
pub fn parse(text: &str) -> Parsed<Ast> {
    parse_at(text, 0)
}

/// Parses an expression that stands at `offset` in a longer text, to which spans then refer.
pub fn parse_at(text: &str, offset: usize) -> Parsed<Ast> {
    READER.at(offset).expression(first(pairs(Rule::lone_expression, text, offset)?)?, 0)
}

/// Parses the expression that starts at `offset` in a body, as far as it goes. Its span says where the body goes on.
pub fn parse_leading(body: &str, offset: usize) -> Parsed<Ast> {
    READER.at(offset).expression(first(pairs(Rule::leading, &body[offset..], offset)?)?, 0)
}

/// Parses `name = expression`, or a bare expression.
pub fn parse_definition(text: &str) -> Parsed<(Option<(String, Span)>, Ast)> {
    let builder = READER.at(0);
    let mut pairs = pairs(Rule::lone_definition, text, 0)?;
    let name = pairs.peek().filter(|pair| pair.as_rule() == Rule::name).map(|pair| (name(&pair), builder.span(&pair)));
    Ok((name, builder.expression(first(pairs.find(|pair| pair.as_rule() == Rule::expression))?, 0)?))
}

/// Parses one field of a stream declaration.
pub fn parse_declaration(text: &str) -> Parsed<Declared> {
    READER.at(0).field(first(pairs(Rule::lone_declaration, text, 0)?)?)
}

/// Parses a type, as it displays itself.
pub fn parse_type(text: &str) -> Parsed<Type> {
    Ok(READER.at(0).type_name(first(pairs(Rule::lone_type, text, 0)?)?)?.0)
}

/// Parses what follows the keyword `function`.
pub fn parse_function(text: &str) -> Parsed<FunctionSyntax> {
    READER.at(0).function(first(pairs(Rule::lone_function, text, 0)?)?)
}

/// A name as it must be written: in backticks unless it is a plain word.
pub fn quote_name(text: &str) -> Cow<'_, str> {
    let plain = Grammar::parse(Rule::name, text).is_ok_and(|pairs| pairs.as_str() == text);
    if plain { text.into() } else { format!("`{text}`").into() }
}

pub(super) fn first<T>(pairs: impl IntoIterator<Item = T>) -> Parsed<T> {
    pairs.into_iter().next().ok_or_else(|| Problem::new("something is missing here"))
}

fn pairs(rule: Rule, text: &str, offset: usize) -> Parsed<Pairs<'_, Rule>> {
    Grammar::parse(rule, text).map_err(|error| {
        let (InputLocation::Pos(at) | InputLocation::Span((at, _))) = error.location;
        let mut problem = match error.variant {
            ErrorVariant::ParsingError { positives, .. } => explain(text, at, &positives),
            ErrorVariant::CustomError { message } => Problem::new(message),
        };
        problem.span = problem.span.take().map(|span| span.start + offset..span.end + offset);
        problem
    })
}

fn explain(text: &str, at: usize, expected: &[Rule]) -> Problem {
    const A_VALUE: &str = "a value";
    if expected.contains(&Rule::shallow) {
        let bracket = text[..at].rfind(['(', '[', '{']).unwrap_or(0);
        return Problem::new(format!("brackets are nested more than {MAX_NESTING} deep")).at(&(bracket..bracket + 1));
    }
    let rest = &text[at..];
    let word = |c: char| c.is_alphanumeric() || c == '_';
    let size = rest.find(|c| !word(c)).filter(|&size| size > 0).or(rest
        .chars()
        .next()
        .filter(|&c| !word(c))
        .map(char::len_utf8));
    let token = &rest[..size.unwrap_or(rest.len())];
    let wanted = match () {
        () if expected.contains(&Rule::from) => "`from` or the end of the field",
        () if expected.contains(&Rule::special_name) => "a column's name or number, or a name such as `$file`",
        () if expected.contains(&Rule::add) => "an operator or a closing bracket",
        () if expected.contains(&Rule::number) || expected.contains(&Rule::expression) => A_VALUE,
        () if expected.contains(&Rule::null) => "`null`",
        () if expected.contains(&Rule::list) => "a list such as `[1, 2]`",
        () if expected.contains(&Rule::parameter) => "a parameter such as `float x`",
        () if expected.contains(&Rule::assign) => "`=`",
        () if [Rule::name, Rule::path, Rule::function].iter().any(|rule| expected.contains(rule)) => "a name",
        () => "something else",
    };
    let found = if token.is_empty() { "the end".into() } else { format!("`{token}`") };
    let kind = ProblemKind::UnexpectedToken { expected: wanted, found: token.into() };
    let problem = Problem::new(format!("expected {wanted}, found {found}")).of_kind(kind).at(&(at..at + token.len()));
    match token {
        "=" => problem.hint("compare with `==`"),
        "&" | "AND" => problem.hint("write `and`"),
        "|" | "OR" => problem.hint("write `or`"),
        "!" => problem.hint("write `not`"),
        "'" | "“" | "”" | "„" => problem.hint("a string stands in straight double quotes"),
        "\"" if wanted == A_VALUE => problem.hint("this string is not closed on its line"),
        _ => problem,
    }
}
