//! Words a syntax error, and finds where to go on after it.

use super::grammar::{Grammar, Rule};
use super::{STATEMENT_WORDS, tokens};
use dsm_runtime::expr::MAX_NESTING;
use dsm_runtime::{Problem, Span, nearest};
use pest::Parser;
use pest::error::{Error, ErrorVariant, InputLocation};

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

    if expects(Rule::shallow) {
        let bracket = text[..at].rfind(['(', '[', '{']).unwrap_or(0);
        return fatal(Problem::new(format!("brackets are nested more than {MAX_NESTING} deep")), bracket..bracket + 1);
    }
    // After a value, its `/` is taken for a division.
    if let Some(open) = [at, at.saturating_sub(1)].into_iter().find(|&at| text.as_bytes()[at..].starts_with(b"/*")) {
        return fatal(Problem::new("this comment has no closing `*/`"), open..open + 2);
    }
    if expects(Rule::close_braces) {
        let open = text.find('{').unwrap_or(at);
        return fatal(Problem::new("this `{` has no closing `}`"), open..open + 1);
    }
    let first = first_token(text);
    let is_statement = matches!(rule, Rule::statement | Rule::inner_statement);
    if let Some(meant) = nearest(first, STATEMENT_WORDS).filter(|&meant| meant != first && is_statement)
        && matches!(token, "{" | "\"" | "(")
        && tokens(&text[..at]).count() <= 2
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
        let end = tokens(before).last().map_or(0, |last| last.span.end);
        return Mistake { problem: Problem::new("expected `;`"), span: end..end, resume: at };
    }
    if let Some(word) = [token, first].into_iter().find(|word| matches!(*word, "null" | "true" | "false")) {
        if word == token && (expects(Rule::name) || expects(Rule::names)) {
            return mistake(Problem::new(format!("`{word}` is reserved")), at..at + word.len());
        } else if token == "=" && before == word {
            return mistake(Problem::new(format!("`{word}` is reserved")), 0..word.len());
        }
    }

    let is_field = rule == Rule::field_statement;
    let follows_value = expects(Rule::add) || expects(Rule::comma);
    let bracket = open_bracket(before);
    let wanted = match () {
        () if at == 0 && is_field => "a field such as `float co2;`",
        () if at == 0 => "a statement",
        () if expects(Rule::count) => "a number of times",
        () if rule == Rule::down_step && expects(Rule::expression) => "a duration",
        () if expects(Rule::open_braces) && expects(Rule::end) => "`{` or `;`",
        () if expects(Rule::open_braces) => "`{`",
        () if expects(Rule::modifier) => "a stream's name, or a topic in quotes",
        () if expects(Rule::namespace) => "an IRI in angle brackets",
        () if expects(Rule::degrees) => "a number of degrees",
        () if expects(Rule::parameter) => "a parameter such as `float x`",
        () if expects(Rule::setting) => "an option such as `user: \"dsm\"`",
        () if expects(Rule::member) => "a member such as `co2: 900`",
        () if expects(Rule::null) && !expects(Rule::number) => "`null`",
        () if expects(Rule::number) || expects(Rule::expression) || expects(Rule::flow) => "a value",
        () if follows_value && bracket == Some("(") => "`,` or `)`",
        () if follows_value && bracket == Some("[") => "`,` or `]`",
        () if follows_value && bracket == Some("{") => "`,` or `}`",
        () if expects(Rule::from) => "`from`, `=` or `;`",
        () if expects(Rule::end) && expects(Rule::assign) => "`=` or `;`",
        () if expects(Rule::end) => "`;`",
        () if before.ends_with("|>") => "a call",
        () if expects(Rule::assign) => "`=`",
        () if expects(Rule::colon) => "`:`",
        () if expects(Rule::comma) => "`,`",
        () if expects(Rule::string) && is_field => "a column's name or number",
        () if expects(Rule::name) || expects(Rule::names) => "a name",
        () => "a value",
    };
    let found = if token.is_empty() { "the end of the file".into() } else { format!("`{token}`") };
    let problem = Problem::new(format!("expected {wanted}, found {found}"));
    let problem = match token {
        "AND" | "OR" | "NOT" | "IS" | "IN" => problem.hint(format!("write `{}`", token.to_lowercase())),
        "=" if expects(Rule::add) => problem.hint("compare with `==`"),
        "&" => problem.hint("write `and`"),
        "|" if !text[at..].starts_with("|>") => problem.hint("write `or`"),
        "!" => problem.hint("write `not`"),
        "'" | "“" | "”" | "„" => problem.hint("a string stands in straight double quotes"),
        "\"" if Grammar::parse(Rule::string, &text[at..]).is_err() => {
            problem.hint("this string is not closed on its line")
        }
        ":" if rule == Rule::time_step => problem.hint("write `at \"08:00\";` or `wait 5min;`"),
        _ if first == "prefix" => problem.hint("write `prefix name: <iri>;`"),
        _ if first == "location" && is_statement => problem.hint("write `location 50.85, 4.35;`"),
        "#" => problem.hint("a comment starts with `//`"),
        _ if is_field && at > 0 && !before.contains('=') => {
            problem.hint("a field is written `float co2;` or `float co2 from \"CO2\";`")
        }
        _ if matches!(first, "function" | "operator") && expects(Rule::name) && bracket == Some("(") => {
            problem.hint("a parameter has a type and a name, as in `float x`")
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

/// The innermost bracket that is open at the end of a text.
fn open_bracket(text: &str) -> Option<&str> {
    let mut open = Vec::new();
    for token in tokens(text) {
        match token.text {
            "(" | "[" | "{" => open.push(token.text),
            ")" | "]" | "}" => drop(open.pop()),
            _ => {}
        }
    }
    open.pop()
}

/// Where the statement that is wrong at `error` ends: after its `;` or its own braces, or before its block's `}`.
pub fn statement_end(text: &str, error: usize) -> usize {
    let has_block = nearest(first_token(text), ["operator"]).is_some();
    let mut braces = 0;
    let mut in_call = false;
    for token in tokens(text) {
        let at = token.span.start;
        match token.text {
            "(" | "[" if braces == 0 && !has_block => in_call = true,
            "{" => braces += 1,
            "}" if braces > 0 => braces -= 1,
            "}" if at >= error => return at.max(1),
            _ => {}
        }
        // A string that is not closed takes its line's `;` with it.
        let ends = token.text.ends_with(';') || token.text == "}" && !in_call;
        if ends && braces == 0 && at >= error {
            return token.span.end;
        }
    }
    text.len()
}
