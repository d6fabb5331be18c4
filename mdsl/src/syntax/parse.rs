//! Walks a file statement by statement, so that one syntax error does not hide the next.

use super::build::{Builder, Built, required, variable};
use super::explain::explain;
use super::grammar::{Grammar, Rule};
use super::tokens::comments;
use super::{Field, File, Form, Operator, Statement, TypeName, TypeShape};
use crate::findings::Findings;
use crate::source::Site;
use dsm_runtime::{Problem, VariableType};
use pest::Parser;
use pest::iterators::Pair;

pub fn parse(file: usize, text: &str, findings: &mut Findings) -> File {
    parse_with(&mut Cursor::new(file, text, findings))
}

pub fn parse_with(cursor: &mut Cursor<'_, '_>) -> File {
    cursor.skip_gap();
    let package = cursor.peek(Rule::package).map(|pair| {
        let name = cursor.builder().first_name(&pair);
        cursor.pass(&pair);
        name
    });
    let mut statements = Vec::new();
    while cursor.has_more(package.is_some()) {
        statements.extend(cursor.statement(Rule::statement));
    }
    if let Some(name) = &package {
        cursor.close(name.site, "package");
        if cursor.has_more(false) {
            let problem = Problem::new("this stands after the end of the package").hint("a file is one package");
            cursor.findings.report(cursor.next_character(), problem);
            cursor.findings.lose(cursor.rest());
        }
    }
    let stream_types = statements.iter().filter_map(|statement| match &statement.form {
        Form::StreamType { name, .. } if matches!(&*name.text, "bytes" | "connection") => Some(name.text.clone()),
        _ => None,
    });
    let stream_types: Vec<String> = stream_types.collect();
    let statements = cursor.tell_variables(statements, &stream_types);
    let comments =
        comments(cursor.text).map(|span| Site { file: cursor.file, start: span.start, end: span.end }).collect();
    File { package, statements, comments }
}

pub struct Cursor<'a, 'f> {
    pub file: usize,
    pub text: &'a str,
    pub at: usize,
    pub findings: &'f mut Findings,
    /// How many statements and fields could not be read.
    pub failures: usize,
    /// What the grammar has matched, each with its place in the text. It is kept only for the formatter.
    pub matches: Option<Vec<(usize, Pair<'a, Rule>)>>,
}

impl<'a, 'f> Cursor<'a, 'f> {
    pub fn new(file: usize, text: &'a str, findings: &'f mut Findings) -> Self {
        Self { file, text, at: 0, findings, failures: 0, matches: None }
    }

    /// Moves past what a rule has matched here.
    fn pass(&mut self, pair: &Pair<'a, Rule>) {
        if let Some(matches) = &mut self.matches {
            matches.push((self.at, pair.clone()));
        }
        self.at += pair.as_span().end();
    }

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
            return;
        }
        if self.failures == 0 {
            self.findings.report(name, Problem::new(format!("this {what} has no closing `}}`")));
        }
        self.failures += 1;
    }

    /// Takes what a rule matches. If it does not match, reports why and moves past the damage.
    pub fn take(&mut self, rule: Rule) -> Option<(Builder, Pair<'a, Rule>)> {
        let builder = self.builder();
        match Grammar::parse(rule, self.rest()) {
            Ok(mut pairs) => {
                let pair = pairs.next()?;
                self.pass(&pair);
                Some((builder, pair))
            }
            Err(error) => {
                let mistake = explain(self.rest(), rule, &error);
                self.findings.report(builder.range(mistake.span), mistake.problem);
                self.failures += 1;
                self.at += mistake.resume;
                None
            }
        }
    }

    pub fn accept<T>(&mut self, built: Built<T>) -> Option<T> {
        self.failures += usize::from(built.is_err());
        built.map_err(|(site, problem)| self.findings.report(site, problem)).ok()
    }

    fn statement(&mut self, rule: Rule) -> Option<Statement> {
        let start = self.at;
        let form = self.take(rule).and_then(|(builder, pair)| match pair.as_rule() {
            Rule::stream_type => self.stream_type(builder, &pair),
            // This bounds the recursion.
            Rule::operator if rule == Rule::inner_statement => {
                let problem = Problem::new("an operator cannot be defined inside another");
                self.at = start + super::explain::statement_end(&self.text[start..], 0);
                self.accept(Err((builder.first_name(&pair).site, problem)))
            }
            Rule::operator => self.operator(builder, &pair),
            _ => self.accept(builder.statement(&pair)),
        });
        if form.is_none() {
            self.findings.lose(&self.text[start..self.at]);
        }
        Some(Statement { form: form?, site: Site { file: self.file, start, end: self.at } })
    }

    fn stream_type(&mut self, builder: Builder, head: &Pair<'_, Rule>) -> Option<Form> {
        let name = builder.first_name(head);
        let failures = self.failures;
        let mut fields = Vec::<Field>::new();
        while self.has_more(true) {
            let Some((builder, pair)) = self.take(Rule::field_statement) else { continue };
            fields.extend(self.accept(builder.field(&required(&pair, Rule::field))));
        }
        self.close(name.site, "stream type");
        (self.failures == failures).then_some(Form::StreamType { name, fields })
    }

    fn operator(&mut self, builder: Builder, head: &Pair<'_, Rule>) -> Option<Form> {
        let name = builder.first_name(head);
        let failures = self.failures;
        let parameters = self.accept(builder.fields(head, Rule::parameter));
        let mut body = Vec::new();
        while self.has_more(true) {
            body.extend(self.statement(Rule::inner_statement));
        }
        let is_closed = self.rest().starts_with('}');
        self.close(name.site, "operator");
        let site = Site { end: self.at, ..name.site };
        let is_whole = self.failures == failures;
        let parameters = parameters.filter(|_| is_closed)?;
        Some(Form::Operator(Operator { name, parameters, body, is_whole, site }))
    }

    /// Variables and streams look alike, and the type tells them apart. The file's `stream_types` hide the built-in words.
    fn tell_variables(&mut self, statements: Vec<Statement>, stream_types: &[String]) -> Vec<Statement> {
        let is_variable = |word: &String| {
            (word == "connection" || VariableType::named(word).is_some()) && !stream_types.contains(word)
        };
        let tell = |Statement { form, site }| {
            let form = match form {
                Form::Streams { ty: Some(ty), names, flow } if ty.package.is_none() && is_variable(&ty.name) => {
                    self.accept(variable(TypeName { site: ty.site, shape: TypeShape::Named(ty) }, names, flow))
                }
                Form::Operator(mut operator) => {
                    let failures = self.failures;
                    operator.body = self.tell_variables(operator.body, stream_types);
                    operator.is_whole &= self.failures == failures;
                    Some(Form::Operator(operator))
                }
                form => Some(form),
            };
            if form.is_none() {
                self.findings.lose(&self.text[site.start..site.end]);
            }
            Some(Statement { form: form?, site })
        };
        statements.into_iter().filter_map(tell).collect()
    }
}
