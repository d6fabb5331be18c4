//! Walks a file statement by statement, so that one syntax error does not hide the next.

use super::build::Builder;
use super::explain::explain;
use super::grammar::{Grammar, Rule};
use super::{File, Statement};
use crate::findings::Findings;
use crate::source::Site;
use dsm_runtime::Problem;
use pest::Parser;
use pest::iterators::Pair;

pub fn parse(file: usize, text: &str, findings: &mut Findings) -> File {
    let mut cursor = Cursor { file, text, at: 0, findings };
    cursor.skip_gap();
    let package = cursor.peek(Rule::package).map(|pair| {
        let name = cursor.builder().first_name(&pair);
        cursor.at += pair.as_str().len();
        name
    });
    let mut statements = Vec::new();
    while cursor.has_more(package.is_some()) {
        statements.extend(cursor.statement());
    }
    if let Some(name) = &package {
        cursor.close(name.site, "package");
        if cursor.has_more(false) {
            let problem = Problem::new("this stands after the end of the package").hint("a file is one package");
            cursor.findings.report(cursor.next_character(), problem);
        }
    }
    File { package, statements }
}

pub struct Cursor<'a> {
    pub file: usize,
    pub text: &'a str,
    pub at: usize,
    pub findings: &'a mut Findings,
}

impl<'a> Cursor<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn builder(&self) -> Builder {
        Builder { file: self.file, offset: self.at }
    }

    pub fn next_character(&self) -> Site {
        Site { file: self.file, start: self.at, end: self.text.ceil_char_boundary(self.at + 1) }
    }

    pub fn peek(&self, rule: Rule) -> Option<Pair<'a, Rule>> {
        Grammar::parse(rule, self.rest()).ok()?.next()
    }

    fn skip_gap(&mut self) {
        self.at += self.peek(Rule::gap).map_or(0, |gap| gap.as_str().len());
    }

    /// Moves to the next statement or field, if there is one before the end of the block.
    pub fn has_more(&mut self, in_braces: bool) -> bool {
        self.skip_gap();
        while self.rest().starts_with(';') {
            self.at += 1;
            self.skip_gap();
        }
        !(self.rest().is_empty() || self.findings.is_full() || in_braces && self.rest().starts_with('}'))
    }

    fn close(&mut self, name: Site, what: &str) {
        if self.rest().starts_with('}') {
            self.at += 1;
        } else if !self.findings.has_errors() {
            self.findings.report(name, Problem::new(format!("this {what} has no closing `}}`")));
        }
    }

    /// Takes what a rule matches. If it does not match, reports why and moves past the damage.
    pub fn take(&mut self, rule: Rule) -> Option<(Builder, Pair<'a, Rule>)> {
        let builder = self.builder();
        match Grammar::parse(rule, self.rest()) {
            Ok(mut pairs) => {
                let pair = pairs.next()?;
                self.at += pair.as_span().end();
                Some((builder, pair))
            }
            Err(error) => {
                let mistake = explain(self.rest(), rule, &error);
                self.findings.report(builder.range(mistake.span), mistake.problem);
                self.at += mistake.resume;
                None
            }
        }
    }

    fn statement(&mut self) -> Option<Statement> {
        let (builder, pair) = self.take(Rule::statement)?;
        if pair.as_rule() != Rule::stream_type {
            return builder.statement(pair).map_err(|(site, problem)| self.findings.report(site, problem)).ok();
        }
        let name = builder.first_name(&pair);
        let mut fields = Vec::new();
        while self.has_more(true) {
            let Some((builder, field)) = self.take(Rule::field) else { continue };
            let parts = field.into_inner().filter(|part| part.as_rule() != Rule::end);
            fields.extend(parts.map(|part| builder.site(&part)).reduce(Site::to));
        }
        self.close(name.site, "stream type");
        Some(Statement::StreamType { name, fields })
    }
}
