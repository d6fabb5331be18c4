//! Finds each name in a program, and what it means there.
//!
//! Statements and calls come from the tree. Expressions and bodies go by tokens, as they do when a call is expanded.

use super::{Analysis, Meaning, Site, Symbol, SymbolKind, all_steps, parts};
use crate::load::Unit;
use crate::lower::lambda_head;
use crate::suite::{Action, Step};
use crate::syntax::{Call, Field, Flow, Form, Label, Setting, Shape, Statement, Token, TypeName, TypeShape, tokens};
use dsm_runtime::expr::{BUILT_IN, function_names};
use dsm_runtime::{Declaration, Input, Kind, Role, connection_options};

/// A name at one place.
pub struct Mention<'a> {
    /// Without any `package.` before it.
    pub site: Site,
    /// What it stands for.
    pub meaning: Meaning<'a>,
}

impl Analysis {
    /// Each name in a file that has a known meaning, in order.
    pub fn mentions(&self, file: usize) -> Vec<Mention<'_>> {
        let Some(unit) = self.unit(file) else { return Vec::new() };
        let mut reader = Reader { analysis: self, unit, found: Vec::new() };
        for symbol in &self.symbols {
            reader.note(symbol.site, Some(Meaning::Symbol(symbol)));
        }
        unit.statements.iter().for_each(|statement| reader.statement(statement));
        self.tests.iter().flat_map(|test| all_steps(&test.steps)).for_each(|step| reader.step(step));
        let mut found = reader.found;
        found.retain(|mention| mention.site.file == file);
        found.sort_by_key(|mention| mention.site);
        found.dedup_by_key(|mention| mention.site);
        found
    }
}

/// What the names in an expression can mean besides symbols.
#[derive(Clone, Copy, Default)]
struct Surroundings<'a> {
    /// The streams whose fields it reads.
    inputs: &'a [Input],
    /// The fields of the stream type in which it stands.
    siblings: &'a [Field],
}

struct Reader<'a> {
    analysis: &'a Analysis,
    unit: &'a Unit,
    found: Vec<Mention<'a>>,
}

impl<'a> Reader<'a> {
    fn note(&mut self, site: Site, meaning: Option<Meaning<'a>>) {
        self.found.extend(meaning.map(|meaning| Mention { site, meaning }));
    }

    /// The parts of a dotted name.
    fn words(&self, path: Site) -> Vec<(&'a str, Site)> {
        let text = self.analysis.sources.text(path);
        tokens(text).filter_map(|token| Some((token.name()?, path.part(&token.span)))).collect()
    }

    /// Notes `name` or `package.name`. In a test, `hall.off` lies in the call that defines the stream `hall`.
    fn reference(&mut self, kind: SymbolKind, path: Site) -> Option<&'a Symbol> {
        let words = self.words(path);
        let (package, rest) = match &words[..] {
            [(package, _), rest @ ..] if !rest.is_empty() && self.analysis.is_package(package, path.file) => {
                (Some(*package), rest)
            }
            all => (None, all),
        };
        let &(name, site) = rest.first()?;
        let is_whole = rest.len() == 1;
        let symbol = self.analysis.find(if is_whole { kind } else { SymbolKind::Stream }, package, name, site)?;
        self.note(site, Some(Meaning::Symbol(symbol)));
        is_whole.then_some(symbol)
    }

    fn statement(&mut self, statement: &'a Statement) {
        let nothing = Surroundings::default();
        match &statement.form {
            Form::Import(target) => self.import(target.site, &target.text),
            Form::Store(options) => self.settings(options),
            Form::Connection { value, options, .. } => {
                self.flow(value, nothing);
                self.settings(options);
                for (name, _) in options {
                    let known = connection_options(&self.analysis.catalogue).find(|known| known.name == name.text);
                    self.note(name.site, known.map(Meaning::Option));
                }
            }
            Form::Function { parameters, body, .. } => {
                self.fields(parameters, &[]);
                self.flow(body, nothing);
            }
            Form::Operator(operator) => {
                self.fields(&operator.parameters, &[]);
                operator.body.iter().for_each(|statement| self.statement(statement));
            }
            Form::Return(flows) => flows.iter().for_each(|flow| self.flow(flow, nothing)),
            Form::StreamType { fields, .. } => self.fields(fields, fields),
            Form::Annotate { stream, .. } => drop(self.reference(SymbolKind::Stream, stream.site)),
            Form::Rules(rules) => {
                self.import(rules.site, "");
                self.settings(&rules.options);
                self.rules(rules.text);
            }
            Form::Variable { ty, value, .. } => {
                self.type_name(ty);
                self.flow(value, nothing);
            }
            Form::Streams { ty, names, flow } => {
                if let Some(ty) = ty {
                    self.reference(SymbolKind::StreamType, ty.site);
                }
                for name in names {
                    self.reference(SymbolKind::Stream, name.site);
                }
                flow.iter().for_each(|flow| self.flow(flow, nothing));
            }
            Form::Plugin(_) | Form::Prefix { .. } | Form::Zone(_) | Form::Location { .. } | Form::Test { .. } => {}
        }
    }

    fn import(&mut self, site: Site, written: &str) {
        let meaning = match self.unit.imports.iter().find(|(import, _)| *import == site) {
            Some(&(_, file)) => Some(Meaning::File(self.analysis.path(file).into(), Some(file))),
            None => crate::load::is_ontology(written).then(|| Meaning::File(self.unit.directory.join(written), None)),
        };
        self.note(site, meaning);
    }

    fn settings(&mut self, settings: &'a [Setting]) {
        settings.iter().for_each(|(_, value)| self.flow(value, Surroundings::default()));
    }

    fn fields(&mut self, fields: &'a [Field], siblings: &'a [Field]) {
        for field in fields {
            self.type_name(&field.ty);
            field.value.iter().for_each(|value| self.flow(value, Surroundings { inputs: &[], siblings }));
        }
    }

    fn type_name(&mut self, ty: &'a TypeName) {
        match &ty.shape {
            TypeShape::Named(reference) => drop(self.reference(SymbolKind::StreamType, reference.site)),
            TypeShape::List(item) => self.type_name(item),
            TypeShape::Record(fields) => self.fields(fields, fields),
        }
    }

    fn flow(&mut self, flow: &'a Flow, around: Surroundings<'a>) {
        let site = flow.head.site;
        match &flow.head.shape {
            Shape::Name(_) if self.analysis.notes.stream_uses.contains(&site) || !flow.pipes.is_empty() => {
                self.reference(SymbolKind::Stream, site);
            }
            Shape::Call(call) => self.call(call, around),
            Shape::Classes => {}
            _ => self.expression(site, around),
        }
        flow.pipes.iter().for_each(|call| self.call(call, around));
    }

    fn call(&mut self, call: &'a Call, around: Surroundings<'a>) {
        if let Some(body) = call.query {
            for &stream in self.analysis.notes.stream_uses.iter().filter(|&&stream| body.contains(stream)) {
                self.reference(SymbolKind::Stream, stream);
            }
            return self.expression(body, Surroundings::default());
        }
        let name = &call.name;
        let inputs = self.analysis.inputs_of_call(name.site);
        let callee = self.analysis.callee(name.package.as_deref(), &name.name, name.site, inputs.is_some());
        if let Some(&(_, site)) = self.words(name.site).last() {
            self.note(site, callee.clone());
        }
        let around = inputs.map_or(around, |inputs| Surroundings { inputs, ..around });
        let declaration = if let Some(Meaning::Operator(declaration)) = callee { Some(declaration) } else { None };
        for argument in &call.arguments {
            let mut option = None;
            if let Label::Option(label) = &argument.label {
                option = callee.as_ref().and_then(|callee| self.analysis.option(callee, &label.text));
                self.note(label.site, option.clone());
            }
            let is_word = matches!(option, Some(Meaning::Option(parameter))
                if matches!(parameter.kind, Kind::Word(words) if words.contains(&self.analysis.sources.text(argument.flow.site))));
            let is_foreign =
                matches!(argument.flow.alone(), Some(Shape::Braces)) && declaration.is_some_and(has_foreign_body);
            if !is_word && !is_foreign {
                self.flow(&argument.flow, around);
            }
        }
    }

    fn expression(&mut self, site: Site, around: Surroundings<'a>) {
        let analysis = self.analysis;
        let tokens: Vec<Token<'_>> = tokens(analysis.sources.text(site)).collect();
        let text = |at: usize| tokens.get(at).map_or("", |token| token.text);
        let mut locals = Vec::new();
        // For each open bracket, the function whose arguments it holds.
        let mut callees: Vec<Option<Meaning<'a>>> = Vec::new();
        let mut callee = None;
        for (at, token) in tokens.iter().enumerate() {
            locals.extend(lambda_head(&tokens[at..]).into_iter().flatten().map(|offset| text(at + offset)));
            match token.text {
                "(" | "[" | "{" => callees.push(callee.take()),
                ")" | "]" | "}" => drop(callees.pop()),
                _ => {}
            }
            let Some(name) = token.name() else { continue };
            let here = site.part(&token.span);
            let before = text(at.wrapping_sub(1));
            let after = text(at + 1);
            let qualifier = (before == ".").then(|| text(at.wrapping_sub(2)).trim_matches('`'));
            // As in the step `not b for 2 * span: …`.
            let is_label = after == ":" && !matches!(before, "for" | "+" | "-" | "*" | "/" | "in" | ".");
            let meaning = match qualifier {
                _ if matches!(before, "?" | "->") || matches!(after, "=" | "->") => None,
                _ if after == "(" => {
                    callee = analysis.callee(qualifier, name, here, false);
                    callee.clone()
                }
                _ if is_label => callees.last().and_then(|callee| analysis.option(callee.as_ref()?, name)),
                Some(package) if analysis.is_package(package, site.file) => {
                    let kind = if text(at.wrapping_sub(3)) == "in" { SymbolKind::Stream } else { SymbolKind::Variable };
                    analysis.find(kind, Some(package), name, here).map(Meaning::Symbol)
                }
                Some("prev") => analysis.field(name, around.inputs),
                Some(_) => None,
                None if locals.contains(&token.text) || after == "." && analysis.is_package(name, site.file) => None,
                None if before == "in" => analysis.find(SymbolKind::Stream, None, name, here).map(Meaning::Symbol),
                None => self.value(name, here, around),
            };
            self.note(here, meaning);
        }
    }

    /// A parameter hides a field, and a field hides any other variable.
    fn value(&self, name: &str, site: Site, around: Surroundings<'a>) -> Option<Meaning<'a>> {
        let analysis = self.analysis;
        if around.siblings.iter().any(|field| field.name.text == name) {
            return None;
        }
        let variable = analysis.find(SymbolKind::Variable, None, name, site);
        // After an error, the compiler may not have come to a stream's name.
        let stream = || analysis.find(SymbolKind::Stream, None, name, site).filter(|_| analysis.may_have_gaps());
        let own = variable.filter(|variable| variable.owner.is_some()).map(Meaning::Symbol);
        own.or_else(|| analysis.field(name, around.inputs)).or_else(|| variable.or_else(stream).map(Meaning::Symbol))
    }

    /// In Dura a stream is named after `event e:`, `EVENT` or `FROM`, and any other name before braces is a field's.
    fn rules(&mut self, text: Site) {
        let tokens: Vec<Token<'_>> = tokens(self.analysis.sources.text(text)).collect();
        let word = |at: usize| tokens.get(at).map_or("", |token| token.text);
        for (at, token) in tokens.iter().enumerate().filter(|(_, token)| token.name().is_some()) {
            let last = if word(at + 1) == "." { tokens.get(at + 2).unwrap_or(token) } else { token };
            let path = text.part(&(token.span.start..last.span.end));
            match (word(at.wrapping_sub(1)), word(at + 1)) {
                (":" | "EVENT" | "FROM", after) if after != "-" => self.reference(SymbolKind::Stream, path),
                ("var" | "." | "event" | "action" | "state", _) | (_, "{" | ":" | "(") => None,
                _ => self.reference(SymbolKind::Variable, path),
            };
        }
    }

    fn step(&mut self, step: &'a Step) {
        if let Action::Set(name, _) = &step.action {
            self.reference(SymbolKind::Variable, name.site);
        }
        let (stream, values) = parts(&step.action);
        if let Some(stream) = stream {
            self.reference(SymbolKind::Stream, stream.site);
        }
        values.iter().for_each(|value| self.expression(value.site, Surroundings::default()));
    }
}

fn has_foreign_body(declaration: &Declaration) -> bool {
    declaration.parameters.iter().any(|parameter| parameter.role == Role::ForeignBody)
}

impl Analysis {
    fn may_have_gaps(&self) -> bool {
        self.lacks_plugins
            || self.findings.iter().any(|finding| finding.diagnostic.severity == dsm_diagnostics::Severity::Error)
    }

    /// What a name before `(` calls. Unless it is known to be an operator, a function comes first.
    pub(super) fn callee(&self, package: Option<&str>, name: &str, at: Site, is_operator: bool) -> Option<Meaning<'_>> {
        let may_be_built_in = package.is_none_or(|package| package == BUILT_IN);
        let defined = |kind| self.find(kind, package, name, at).map(Meaning::Symbol);
        let function = || {
            let built_in = || function_names().find(|known| may_be_built_in && *known == name).map(Meaning::Function);
            defined(SymbolKind::Function).or_else(built_in)
        };
        let operator = || {
            let built_in = || self.catalogue.get(name).filter(|_| may_be_built_in).map(Meaning::Operator);
            defined(SymbolKind::Operator).or_else(built_in)
        };
        if is_operator { operator() } else { function().or_else(operator) }
    }

    pub(super) fn option<'a>(&'a self, callee: &Meaning<'a>, name: &str) -> Option<Meaning<'a>> {
        match *callee {
            Meaning::Operator(declaration) => declaration.parameter(name).map(Meaning::Option),
            Meaning::Symbol(defined) => self.parameters(defined).find(|it| it.name == name).map(Meaning::Symbol),
            _ => None,
        }
    }
}
