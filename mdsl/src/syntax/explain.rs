//! Words a syntax error, and finds where to go on after it.

use super::grammar::{Grammar, Rule};
use dsm_runtime::{Problem, Span, nearest};
use pest::Parser;
use pest::error::{Error, ErrorVariant, InputLocation};

/// How deep brackets may nest. The grammar's rule `deeper` enforces it.
const MAX_NESTING: usize = 64;
const KEYWORDS: [&str; 8] = ["annotate", "import", "package", "plugin", "rules", "stream", "test", "zone"];

pub struct Mistake {
    pub problem: Problem,
    pub span: Span,
    /// Where parsing can go on; never 0.
    pub resume: usize,
}

/// `text` runs from the start of the statement or field, which is what `rule` failed to match, to the end of the file.
pub fn explain(text: &str, rule: Rule, error: &Error<Rule>) -> Mistake {
    let (InputLocation::Pos(at) | InputLocation::Span((at, _))) = error.location;
    let expects =
        |rule| matches!(&error.variant, ErrorVariant::ParsingError { positives, .. } if positives.contains(&rule));
    let token = first_token(&text[at..]);
    let mistake = |problem, span| Mistake { problem, span, resume: statement_end(text, at) };
    let fatal = |problem, span| Mistake { problem, span, resume: text.len() };

    if expects(Rule::deeper) {
        return fatal(Problem::new(format!("brackets are nested more than {MAX_NESTING} deep")), at - 1..at);
    }
    if text[at..].starts_with("/*") {
        return fatal(Problem::new("this comment has no closing `*/`"), at..at + 2);
    }
    if expects(Rule::close_braces) {
        let open = text.find('{').unwrap_or(at);
        return fatal(Problem::new("this `{` has no closing `}`"), open..open + 1);
    }
    let first = first_token(text);
    if let Some(meant) = nearest(first, KEYWORDS).filter(|&meant| meant != first && rule == Rule::statement)
        && matches!(token, "{" | "\"")
    {
        let problem = Problem::new(format!("unknown statement `{first}`")).hint(format!("did you mean `{meant}`?"));
        return mistake(problem, 0..first.len());
    }
    if first == "test" && text[first.len()..].trim_start().starts_with('{') {
        let hint = "write `test \"the door opens\" { … }`";
        let problem = Problem::new("a test needs a name").hint(hint);
        return Mistake { problem, span: 0..first.len(), resume: statement_end(text, 0) };
    }
    let before = text[..at].trim_end();
    if expects(Rule::end) && (token.is_empty() || text[before.len()..at].contains('\n')) {
        let end = last_token_end(before);
        return Mistake { problem: Problem::new("expected `;`"), span: end..end, resume: at };
    }

    let wanted = match () {
        () if at == 0 && rule == Rule::field => "a field such as `float co2;`",
        () if at == 0 => "a statement",
        () if expects(Rule::count) => "a number of times",
        () if expects(Rule::duration) || (rule == Rule::down_step && expects(Rule::number)) => "a duration",
        () if expects(Rule::open_braces) && expects(Rule::end) => "`{` or `;`",
        () if expects(Rule::open_braces) => "`{`",
        () if expects(Rule::modifier) => "a stream's name, or a topic in quotes",
        () if expects(Rule::namespace) => "an IRI in angle brackets",
        () if expects(Rule::number) && rule != Rule::field => "a value",
        () if expects(Rule::comma) && expects(Rule::close) => "`,` or `)`",
        () if expects(Rule::comma) && expects(Rule::close_list) => "`,` or `]`",
        () if expects(Rule::from_word) => "`from` or `;`",
        () if expects(Rule::end) && expects(Rule::assign) => "`=` or `;`",
        () if expects(Rule::end) => "`;`",
        () if before.ends_with("|>") => "a call",
        () if expects(Rule::assign) => "`=`",
        () if expects(Rule::string) && rule == Rule::field => "a column's name or number",
        () if expects(Rule::name) && !expects(Rule::close) => "a name",
        () => "a value",
    };
    let found = if token.is_empty() { "the end of the file".into() } else { format!("`{token}`") };
    let problem = Problem::new(format!("expected {wanted}, found {found}"));
    let problem = match token {
        "AND" | "OR" | "NOT" | "IS" | "IN" => problem.hint(format!("write `{}`", token.to_lowercase())),
        "'" | "“" | "”" | "„" => problem.hint("a string stands in straight double quotes"),
        "\"" if Grammar::parse(Rule::string, &text[at..]).is_err() => {
            problem.hint("this string is not closed on its line")
        }
        ":" if rule == Rule::time_step => problem.hint("write `at \"08:00\";` or `wait 5min;`"),
        _ if first == "prefix" => problem.hint("write `prefix name: <iri>;`"),
        "#" => problem.hint("a comment starts with `//`"),
        _ if rule == Rule::field && at > 0 => {
            problem.hint("a field is written `float co2;` or `float co2 from \"CO2\";`")
        }
        _ => problem,
    };
    mistake(problem, at..at + token.len())
}

/// A word, or else one character.
fn first_token(text: &str) -> &str {
    let word = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    &text[..if word > 0 { word } else { text.ceil_char_boundary(1) }]
}

/// The pieces of a text with their offsets: strings whole, comments and spaces left out, all else by the character.
fn pieces(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let rest = text[at..].trim_start();
            let line = || rest.find('\n').unwrap_or(rest.len());
            let (size, is_comment) = match rest.as_bytes() {
                [] => return None,
                [b'/', b'/', ..] => (line(), true),
                [b'/', b'*', ..] => (rest.find("*/").map_or(rest.len(), |end| end + 2), true),
                [b'"', ..] => (string_size(rest), false),
                _ => (rest.ceil_char_boundary(1), false),
            };
            let start = text.len() - rest.len();
            at = start + size;
            if !is_comment {
                return Some((start, &rest[..size]));
            }
        }
    })
}

/// A string that is not closed ends with its line.
fn string_size(text: &str) -> usize {
    let mut escaped = true;
    let closes = |c: char| {
        let closes = c == '\n' || c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        closes
    };
    text.find(closes).map_or(text.len(), |at| at + 1)
}

fn last_token_end(text: &str) -> usize {
    pieces(text).last().map_or(0, |(at, piece)| at + piece.len())
}

/// Where the statement that is wrong at `error` ends: after its `;` or its own braces, or before its block's `}`.
fn statement_end(text: &str, error: usize) -> usize {
    let mut braces = 0;
    let mut in_call = false;
    for (at, piece) in pieces(text) {
        match piece {
            "(" if braces == 0 => in_call = true,
            "{" => braces += 1,
            "}" if braces > 0 => braces -= 1,
            "}" if at >= error => return at.max(1),
            _ => {}
        }
        let ends = piece == ";" || piece == "}" && !in_call || piece.ends_with(";\n");
        if ends && braces == 0 && at >= error {
            return at + piece.len();
        }
    }
    text.len()
}
