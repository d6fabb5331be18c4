//! Reads a query's clauses.

use super::Outcome;
use super::patterns::{self, Pattern};
use super::text::{Cursor, Kind, Text, Token, extent, quoted};
use crate::source::Site;
use crate::syntax::Reference;
use dsm_runtime::expr::{Ast, Syntax};
use dsm_runtime::{Problem, Span, Value};

const CLAUSES: [&str; 7] = ["SELECT", "FROM", "WHERE", "SEQ", "WINDOW", "GROUP", "RANGE"];

#[derive(Default)]
pub struct Clauses {
    pub select: Vec<Item>,
    pub from: Vec<From>,
    pub condition: Option<Ast>,
    pub seq: Vec<Token>,
    pub window: Option<Window>,
    pub group: Vec<Ast>,
    pub patterns: Vec<Pattern>,
    pub range: Option<Range>,
}

pub struct Item {
    /// None for `*`.
    pub value: Option<Ast>,
    pub name: Option<String>,
    pub span: Span,
}

pub struct From {
    /// Without one, the stream is for every event variable that has none of its own.
    pub event: Option<Token>,
    /// Empty for a stream that is piped in.
    path: Vec<String>,
    pub span: Span,
}

impl From {
    /// None for the stream that is piped in.
    pub fn reference(&self, site: Site) -> Option<Reference> {
        let (name, package) = self.path.split_last()?;
        Some(Reference { package: (!package.is_empty()).then(|| package.join(".")), name: name.clone(), site })
    }
}

pub struct Window {
    pub by_time: bool,
    pub size: Ast,
    pub sliding: bool,
    pub span: Span,
}

pub struct Range {
    /// Each is an mDSL expression for a time, or is open.
    pub ends: [Option<(String, Ast)>; 2],
    pub span: Span,
}

/// A query that has a stream piped in needs no `FROM`.
pub fn clauses(text: &Text, is_piped: bool) -> Outcome<Clauses> {
    let mut cursor = Cursor::new(text);
    let mut clauses = Clauses::default();
    // A variable's name goes into expressions and SPARQL as it is. Only a field in `annotate` can be quoted.
    if let Some(odd) = text.tokens.iter().find(|token| token.kind == Kind::Variable && token.written.contains('`')) {
        return Err(Problem::new("a variable's name has only letters, digits and `_`").at(&odd.span));
    }
    let select = cursor.demand("SELECT")?;
    if cursor.rest.first().is_some_and(|token| token.is("DISTINCT"))
        && !cursor.rest.get(1).is_some_and(|next| next.is("("))
    {
        return Err(Problem::new("a query has no `DISTINCT`")
            .hint("feed its result to `changed`")
            .at(&cursor.rest[0].span));
    }
    clauses.select = list(&mut cursor, item)?;
    let mut seen = vec!["SELECT"];
    while let Some(first) = cursor.rest.first() {
        if cursor.eat("{") {
            patterns::group(&mut cursor, &mut clauses.patterns)?;
            cursor.eat(".");
            continue;
        }
        if cursor.rest.len() == 1 && cursor.eat(";") {
            break;
        }
        let Some(keyword) = CLAUSES.into_iter().find(|keyword| cursor.eat(keyword)) else {
            let problem = cursor.expected("a clause or a triple pattern in braces");
            return Err(match dsm_runtime::nearest(&first.written, CLAUSES) {
                Some(meant) => problem.hint(format!("did you mean `{meant}`?")),
                None => problem.hint("the clauses are FROM, WHERE, SEQ, WINDOW, GROUP BY and RANGE"),
            });
        };
        if seen.contains(&keyword) {
            return Err(Problem::new(format!("`{keyword}` is given twice")).at(&first.span));
        }
        seen.push(keyword);
        match keyword {
            "FROM" => clauses.from = from(&mut cursor)?,
            // As in SPARQL, the patterns may follow at once.
            "WHERE" if cursor.rest.first().is_some_and(|next| next.is("{")) => {}
            "WHERE" => clauses.condition = Some(expression(&mut cursor)?),
            "SEQ" => {
                cursor.demand("(")?;
                clauses.seq = list(&mut cursor, |cursor| cursor.take(Kind::Variable, "an event variable").cloned())?;
                cursor.demand(")")?;
            }
            "WINDOW" => clauses.window = Some(window(&mut cursor, first)?),
            "GROUP" => clauses.group = cursor.demand("BY").and_then(|_| list(&mut cursor, expression))?,
            _ => clauses.range = Some(range(&mut cursor, first)?),
        }
    }
    if is_piped {
        clauses.from.push(From { event: None, path: Vec::new(), span: select.span.clone() });
    }
    if clauses.from.is_empty() {
        return Err(Problem::new("this query has no `FROM`")
            .hint("name its stream, as in `FROM ?e air`")
            .at(&select.span));
    }
    Ok(clauses)
}

fn list<T>(cursor: &mut Cursor<'_>, one: impl Fn(&mut Cursor<'_>) -> Outcome<T>) -> Outcome<Vec<T>> {
    let mut items = vec![one(cursor)?];
    while cursor.eat(",") {
        items.push(one(cursor)?);
    }
    Ok(items)
}

fn is_clause(token: &Token) -> bool {
    CLAUSES.iter().any(|keyword| token.is(keyword))
}

fn expression(cursor: &mut Cursor<'_>) -> Outcome<Ast> {
    let tokens = cursor.until(|token| is_clause(token) || [",", "{", ";", "AS"].iter().any(|end| token.is(end)));
    cursor.text.expression(&extent(tokens).ok_or_else(|| cursor.expected("a value"))?)
}

fn item(cursor: &mut Cursor<'_>) -> Outcome<Item> {
    if let Some(star) = cursor.next_if(|token| token.is("*")) {
        return Ok(Item { value: None, name: None, span: star.span.clone() });
    }
    let value = expression(cursor)?;
    let mut name = None;
    if cursor.eat("AS") {
        let given =
            cursor.next_if(|token| token.kind == Kind::Variable || token.kind == Kind::Word && !token.is("FROM"));
        name = Some(given.ok_or_else(|| cursor.expected("a name"))?.value.clone());
    }
    Ok(Item { span: value.span.clone(), value: Some(value), name })
}

/// A stream without a variable goes with the one before it.
fn from(cursor: &mut Cursor<'_>) -> Outcome<Vec<From>> {
    let mut all = list(cursor, |cursor| {
        let event = cursor.next_if(|token| token.kind == Kind::Variable).cloned();
        let first = cursor.next_if(|token| token.kind == Kind::Word && !is_clause(token));
        let first = first.ok_or_else(|| cursor.expected("a stream"))?;
        let mut from = From { event, path: vec![first.value.clone()], span: first.span.clone() };
        while cursor.eat(".") {
            let next = cursor.take(Kind::Word, "a stream")?;
            from.path.push(next.value.clone());
            from.span.end = next.span.end;
        }
        Ok(from)
    })?;
    for at in 1..all.len() {
        all[at].event = all[at].event.take().or_else(|| all[at - 1].event.clone());
    }
    Ok(all)
}

fn window(cursor: &mut Cursor<'_>, keyword: &Token) -> Outcome<Window> {
    let either = |cursor: &mut Cursor<'_>, yes: &str, no: &str| match () {
        () if cursor.eat(yes) => Ok(true),
        () if cursor.eat(no) => Ok(false),
        () => Err(cursor.expected(&format!("`{yes}` or `{no}`")).hint("write `WINDOW(time, 5min, sliding)`")),
    };
    cursor.demand("(")?;
    let by_time = either(cursor, "time", "length")?;
    cursor.demand(",")?;
    let size = expression(cursor)?;
    cursor.demand(",")?;
    let sliding = either(cursor, "sliding", "batch")?;
    Ok(Window { by_time, size, sliding, span: keyword.span.start..cursor.demand(")")?.span.end })
}

fn range(cursor: &mut Cursor<'_>, keyword: &Token) -> Outcome<Range> {
    let end = |cursor: &mut Cursor<'_>| {
        let tokens = cursor.until(|token| token.is(","));
        let Some(span) = extent(tokens) else { return Ok::<_, Problem>(None) };
        let written = cursor.text.slice(&span);
        Ok(Some(match tokens[0].kind {
            Kind::Number => (quoted(written), Ast { syntax: Syntax::Literal(Value::text(written.to_string())), span }),
            _ => (written.into(), cursor.text.expression(&span)?),
        }))
    };
    cursor.demand("[")?;
    let from = end(cursor)?;
    cursor.demand(",").map_err(|problem| problem.hint("an open end is empty, as in `RANGE[2027-02-03T09:00, ]`"))?;
    let to = end(cursor)?;
    let close = cursor.next_if(|token| token.is("]") || token.is(")")).ok_or_else(|| cursor.expected("`]`"))?;
    Ok(Range { ends: [from, to], span: keyword.span.start..close.span.end })
}
