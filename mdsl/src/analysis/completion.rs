//! What can be written at the cursor. The analysis must be of text that has been [`mended`](super::mended) there.

use super::context::{Context, OpenCall};
use super::{Analysis, Meaning, Site, Symbol, SymbolKind};
use crate::scep::text::Prefixes;
use crate::syntax::{STATEMENT_WORDS, Token, verbs};
use dsm_runtime::expr::{function_names, quote_name};
use dsm_runtime::{Input, Kind, Parameter, Role, Span, Type, connection_options};
use std::collections::HashSet;

/// The prefixes that `equipment` knows without a declaration.
const OF_EQUIPMENT: [(&str, &str); 2] =
    [("brick", "https://brickschema.org/schema/Brick#"), ("unit", "http://qudt.org/vocab/unit/")];

/// The text to write, and what it would mean.
type Choice<'a> = (String, Meaning<'a>);

impl Analysis {
    /// If the cursor is in a prefixed name: the part of its local name before the cursor, and its namespace.
    pub fn namespace_at(&self, file: usize, cursor: usize) -> Option<(Span, String)> {
        let context = Context::at(self.text(file), cursor)?;
        let (prefix, local) = context.prefixed_name()?;
        let of_package = self.network.packages.get(&self.unit(file)?.package).map(|it| it.prefixes.clone());
        let known = Prefixes::with_built_in(of_package.unwrap_or_default()).0;
        let of_equipment = || OF_EQUIPMENT.iter().find(|(name, _)| *name == prefix).map(|&(_, namespace)| namespace);
        let namespace = context.declared_namespace(prefix).or(known.get(prefix).map(String::as_str));
        Some((local, namespace.or_else(of_equipment)?.into()))
    }

    /// The part of a name before the cursor, and all that can stand in its place, the likeliest first.
    pub fn choices_at(&self, file: usize, cursor: usize) -> Option<(Span, Vec<Choice<'_>>)> {
        let context = Context::at(self.text(file), cursor)?;
        let place = Place { analysis: self, here: Site { file, start: cursor, end: cursor }, context };
        let mut choices = place.choices();
        let mut seen = HashSet::new();
        choices.retain(|(text, _)| seen.insert(text.clone()));
        Some((place.context.word, choices))
    }
}

struct Place<'a> {
    analysis: &'a Analysis,
    here: Site,
    context: Context<'a>,
}

fn keywords<'a>(words: impl IntoIterator<Item = &'static str>) -> Vec<Choice<'a>> {
    words.into_iter().map(|word| (word.into(), Meaning::Keyword)).collect()
}

fn field<'a>(name: &str, ty: Type) -> Choice<'a> {
    (quote_name(name).into(), Meaning::Field { ty, origin: None })
}

fn options<'a>(parameters: impl Iterator<Item = &'a Parameter>) -> Vec<Choice<'a>> {
    let is_option = |it: &&Parameter| {
        !it.positional && !matches!(it.kind, Kind::Definitions | Kind::Body) && it.role != Role::InputNames
    };
    parameters.filter(is_option).map(|it| (format!("{}: ", it.name), Meaning::Option(it))).collect()
}

impl<'a> Place<'a> {
    fn choices(&self) -> Vec<Choice<'a>> {
        let context = &self.context;
        let calls = context.calls();
        let heads = context.heads_of_braces();
        let first_word = |head: &[Token<'a>]| head.first().map_or("", |token| token.text);
        let starts_item = matches!(context.back(1), "" | ";" | "," | "(" | "{" | "}");
        if context.back(1) == "." {
            return self.members(&calls);
        }
        if context.back(1) == "|>" {
            return self.operators();
        }
        if heads.iter().any(|head| first_word(head) == "rules") {
            return self.in_rules(heads[0], starts_item);
        }
        if !calls.is_empty() {
            return self.arguments(&calls);
        }
        let types = || [keywords(Type::ALL.map(Type::name)), self.symbols(SymbolKind::StreamType)].concat();
        let streams = || self.symbols(SymbolKind::Stream);
        match heads.first().map(|head| first_word(head)) {
            Some("connection") if starts_item => options(connection_options(&self.analysis.catalogue)),
            Some("stream") if starts_item => types(),
            Some("give" | "expect") if starts_item => self.fields_of_step(heads[0]),
            Some("test" | "repeat" | "down") if starts_item => keywords(verbs()),
            Some("test" | "repeat" | "down") => [streams(), self.values()].concat(),
            _ if starts_item => {
                [streams(), types(), keywords(["path"]), keywords(STATEMENT_WORDS), self.operators()].concat()
            }
            _ => [streams(), self.operators(), self.values()].concat(),
        }
    }

    /// Those of the file's own package, and then those of its imports.
    fn symbols(&self, kind: SymbolKind) -> Vec<Choice<'a>> {
        let unit = self.analysis.unit(self.here.file);
        let imports = unit.into_iter().flat_map(|unit| unit.visible.iter().filter(|(_, it)| **it != unit.package));
        let mut packages: Vec<Option<&str>> = imports.map(|(written, _)| Some(written.as_str())).collect();
        packages.push(None);
        packages.sort_unstable();
        let mut choices = Vec::new();
        for package in packages {
            let prefix = package.map(|package| format!("{}.", quote_name(package))).unwrap_or_default();
            let visible = self.analysis.visible(self.here, package);
            let wanted = visible.filter(|symbol| symbol.kind == kind && !symbol.declaration.contains(self.here));
            choices.extend(wanted.map(|it| (format!("{prefix}{}", quote_name(&it.name)), Meaning::Symbol(it))));
        }
        choices
    }

    fn operators(&self) -> Vec<Choice<'a>> {
        let built_in = self.analysis.catalogue.iter().map(|it| (it.name.clone(), Meaning::Operator(it)));
        self.symbols(SymbolKind::Operator).into_iter().chain(built_in).collect()
    }

    fn values(&self) -> Vec<Choice<'a>> {
        let built_in = function_names().map(|name| (name.into(), Meaning::Function(name))).collect();
        [self.symbols(SymbolKind::Variable), self.symbols(SymbolKind::Function), built_in].concat()
    }

    fn inputs(&self, call: &OpenCall<'_>) -> Option<&'a [Input]> {
        self.analysis.inputs_of_call(Site { start: call.span.start, end: call.span.end, ..self.here })
    }

    fn fields_of(&self, streams: impl IntoIterator<Item = &'a Input>) -> Vec<Choice<'a>> {
        let schemas = streams.into_iter().filter_map(|stream| self.analysis.schema_of(stream));
        schemas.flat_map(|schema| schema.fields()).map(|it| field(&it.name, it.ty)).collect()
    }

    /// Those of the inputs of the operator around the cursor. Its input comes last, so until that is written any will do.
    fn fields(&self, calls: &[OpenCall<'_>]) -> Vec<Choice<'a>> {
        let Some((call, inputs)) = calls.iter().find_map(|call| Some((call, self.inputs(call)?))) else {
            return Vec::new();
        };
        let is_source = self.analysis.catalogue.get(call.name).is_some_and(|it| *it.inputs.end() == 0);
        let fields = self.fields_of(inputs);
        if !fields.is_empty() || is_source {
            return fields;
        }
        self.fields_of_any_stream()
    }

    fn fields_of_any_stream(&self) -> Vec<Choice<'a>> {
        let streams = self.analysis.visible(self.here, None).filter(|symbol| symbol.kind == SymbolKind::Stream);
        self.fields_of(streams.filter_map(|stream| self.analysis.output(stream)))
    }

    /// In the braces of `give air {…}`.
    fn fields_of_step(&self, head: &[Token<'a>]) -> Vec<Choice<'a>> {
        let names: Vec<&str> = head[1..].iter().take_while(|it| it.text != "{").filter_map(Token::name).collect();
        let stream = match names[..] {
            [name] => self.analysis.find(SymbolKind::Stream, None, name, self.here),
            [package, name] => self.analysis.find(SymbolKind::Stream, Some(package), name, self.here),
            _ => None,
        };
        let fields = self.fields_of(stream.and_then(|stream| self.analysis.output(stream)));
        fields.into_iter().map(|(name, meaning)| (name + ": ", meaning)).collect()
    }

    /// `head` stands before the innermost brace. In `event a: air{ … }` it ends with a stream, whose fields belong there.
    fn in_rules(&self, head: &[Token<'a>], starts_item: bool) -> Vec<Choice<'a>> {
        let (package, name) = match head {
            [.., package, dot, name] if dot.text == "." => (package.name(), name.name()),
            _ => (None, head.last().and_then(Token::name)),
        };
        let stream = name.and_then(|name| self.analysis.find(SymbolKind::Stream, package, name, self.here));
        match stream {
            Some(stream) if starts_item => self.fields_of(self.analysis.output(stream)),
            _ if self.context.back(1) == ":" => self.symbols(SymbolKind::Stream),
            _ => self.values(),
        }
    }

    fn arguments(&self, calls: &[OpenCall<'_>]) -> Vec<Choice<'a>> {
        let analysis = self.analysis;
        let context = &self.context;
        let call = &calls[0];
        let is_operator = self.inputs(call).is_some();
        let callee = analysis.callee(call.package, call.name, self.here, is_operator).filter(|_| call.is_innermost);
        let fields = self.fields(calls);
        if context.back(1) == ":"
            && let Some(Meaning::Option(option)) = callee.as_ref().and_then(|it| analysis.option(it, context.back(2)))
        {
            match option.kind {
                Kind::Word(words) => return keywords(words.iter().copied()),
                Kind::Names => return fields,
                Kind::Bool => return [keywords(["true", "false"]), self.values()].concat(),
                kind if kind.is_constant() => return self.values(),
                _ => {}
            }
        }
        let starts_argument = matches!(context.back(1), "(" | ",");
        let of_defined = |it: &'a Symbol| (format!("{}: ", quote_name(&it.name)), Meaning::Symbol(it));
        let labels = match callee.filter(|_| starts_argument) {
            Some(Meaning::Operator(declaration)) => options(declaration.parameters.iter()),
            Some(Meaning::Symbol(defined)) => analysis.parameters(defined).map(of_defined).collect(),
            _ => Vec::new(),
        };
        let may_be_stream = starts_argument && call.is_innermost && is_operator || context.back(1) == "in";
        let streams = if may_be_stream { self.symbols(SymbolKind::Stream) } else { Vec::new() };
        let operators = if may_be_stream { self.operators() } else { Vec::new() };
        [fields, labels, streams, self.values(), operators].concat()
    }

    /// After `package.`, `record.`, `prev.` the name of a step, or a query's `?event.`.
    fn members(&self, calls: &[OpenCall<'_>]) -> Vec<Choice<'a>> {
        if self.context.back(3) == "?" && calls.iter().all(|call| self.inputs(call).is_none()) {
            return self.fields_of_any_stream();
        }
        let qualifiers = self.context.qualifiers();
        if let [package] = qualifiers[..]
            && self.analysis.is_package(package, self.here.file)
        {
            let symbols = self.analysis.visible(self.here, Some(package));
            return symbols.map(|it| (quote_name(&it.name).into(), Meaning::Symbol(it))).collect();
        }
        let mut choices = self.fields(calls);
        for (index, qualifier) in qualifiers.into_iter().enumerate() {
            match choices.iter().find(|(name, _)| *name == quote_name(qualifier)) {
                Some((_, Meaning::Field { ty, .. })) => {
                    let members = ty.members().map_or(&[][..], |members| members.all());
                    choices = members.iter().map(|member| field(&member.name, member.ty)).collect();
                }
                _ if index == 0 => {}
                _ => return Vec::new(),
            }
        }
        choices
    }
}
