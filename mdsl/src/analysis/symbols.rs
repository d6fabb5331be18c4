//! The names that a program defines.

use super::Analysis;
use crate::load::Unit;
use crate::lower::streams_of_rules;
use crate::source::{Site, Sources};
use crate::syntax::{Field, Form, Statement, Word};
use dsm_runtime::VariableType;
use std::collections::HashMap;

/// Each kind has names of its own, so a stream and a type can be called alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// Also an input of a defined operator.
    Stream,
    /// `stream NAME { … }`
    StreamType,
    /// Also a connection, and a parameter that is no input.
    Variable,
    /// `function NAME(…)`
    Function,
    /// `operator NAME(…)`
    Operator,
}

/// A name, as its definition has it.
pub struct Symbol {
    /// What it is.
    pub kind: SymbolKind,
    /// Without backticks.
    pub name: String,
    /// Where the definition has the name.
    pub site: Site,
    /// The text that says what it is: its statement, or the head of a function or an operator.
    pub declaration: Site,
    /// Rules define it, in a spelling of their own.
    pub is_from_rules: bool,
    pub(super) package: String,
    /// The function or the operator outside which it is not known.
    pub(super) owner: Option<Owner>,
    pub(super) is_parameter: bool,
}

#[derive(Clone)]
pub(super) struct Owner {
    pub name: Word,
    pub statement: Site,
}

pub(super) fn of(units: &[Unit], sources: &Sources) -> Vec<Symbol> {
    let mut collector = Collector { sources, package: "", symbols: Vec::new() };
    for unit in units {
        collector.package = &unit.package;
        unit.statements.iter().for_each(|statement| collector.statement(statement, None));
    }
    collector.symbols
}

/// The positions of the symbols of each name.
pub(super) fn by_name(symbols: &[Symbol]) -> HashMap<String, Vec<usize>> {
    let mut positions = HashMap::<String, Vec<usize>>::new();
    for (position, symbol) in symbols.iter().enumerate() {
        positions.entry(symbol.name.clone()).or_default().push(position);
    }
    positions
}

struct Collector<'a> {
    sources: &'a Sources,
    package: &'a str,
    symbols: Vec<Symbol>,
}

impl Collector<'_> {
    fn symbol(&self, kind: SymbolKind, name: &Word, declaration: Site, owner: Option<&Owner>) -> Symbol {
        Symbol {
            kind,
            name: name.text.clone(),
            site: name.site,
            declaration,
            is_from_rules: false,
            package: self.package.into(),
            owner: owner.cloned(),
            is_parameter: false,
        }
    }

    fn statement(&mut self, statement: &Statement, owner: Option<&Owner>) {
        let whole = statement.site;
        let (kind, names, declaration) = match &statement.form {
            Form::StreamType { name, .. } => (SymbolKind::StreamType, std::slice::from_ref(name), whole),
            Form::Streams { names, flow: Some(_), .. } => (SymbolKind::Stream, &names[..], whole),
            Form::Variable { name, .. } | Form::Connection { name, .. } => {
                (SymbolKind::Variable, std::slice::from_ref(name), whole)
            }
            Form::Function { name, parameters, .. } => {
                let head = self.parameters(&Owner { name: name.clone(), statement: whole }, parameters, false);
                (SymbolKind::Function, std::slice::from_ref(name), head)
            }
            Form::Operator(operator) => {
                let owner = Owner { name: operator.name.clone(), statement: whole };
                let head = self.parameters(&owner, &operator.parameters, true);
                operator.body.iter().for_each(|statement| self.statement(statement, Some(&owner)));
                (SymbolKind::Operator, std::slice::from_ref(&operator.name), head)
            }
            Form::Rules(rules) => {
                for (text, span) in streams_of_rules(self.sources.text(rules.text)) {
                    let name = Word { text, site: rules.text.part(&span) };
                    let symbol = self.symbol(SymbolKind::Stream, &name, name.site, None);
                    self.symbols.push(Symbol { is_from_rules: true, ..symbol });
                }
                return;
            }
            _ => return,
        };
        for name in names {
            self.symbols.push(self.symbol(kind, name, declaration, owner));
        }
    }

    /// Gives the head of the definition, up to the bracket after its parameters.
    fn parameters(&mut self, owner: &Owner, parameters: &[Field], takes_streams: bool) -> Site {
        for parameter in parameters {
            let is_value =
                |word: &str| matches!(word, "expression" | "connection") || VariableType::named(word).is_some();
            let is_named = matches!(parameter.ty.shape, crate::syntax::TypeShape::Named(_));
            let is_stream = takes_streams && is_named && !parameter.ty.word().is_some_and(is_value);
            let kind = if is_stream { SymbolKind::Stream } else { SymbolKind::Variable };
            let symbol = self.symbol(kind, &parameter.name, parameter.site, Some(owner));
            self.symbols.push(Symbol { is_parameter: true, ..symbol });
        }
        let last = parameters.last().map_or(owner.name.site, |last| last.site);
        let rest = self.sources.text(Site { start: last.end, ..owner.statement });
        Site { end: last.end + rest.find(')').map_or(0, |at| at + 1), ..owner.statement }
    }
}

impl Analysis {
    /// The symbols that can be named at a place, with `package.` before them if one is given. Those that hide others come first.
    pub(super) fn visible(&self, at: Site, package: Option<&str>) -> impl Iterator<Item = &Symbol> {
        self.visible_among(self.symbols.iter(), at, package)
    }

    fn visible_among<'a, I: Iterator<Item = &'a Symbol> + Clone>(
        &'a self,
        symbols: I,
        at: Site,
        package: Option<&str>,
    ) -> impl Iterator<Item = &'a Symbol> + use<'a, I> {
        let unit = self.unit(at.file);
        let wanted = unit.and_then(|unit| package.map_or(Some(&unit.package), |written| unit.visible.get(written)));
        let is_qualified = package.is_some();
        let own = symbols.clone().filter(move |symbol| {
            !is_qualified && symbol.owner.as_ref().is_some_and(|owner| owner.statement.contains(at))
        });
        own.chain(symbols.filter(move |symbol| symbol.owner.is_none() && Some(&symbol.package) == wanted))
    }

    pub(super) fn find(&self, kind: SymbolKind, package: Option<&str>, name: &str, at: Site) -> Option<&Symbol> {
        let namesakes = self.symbols_by_name.get(name)?.iter().map(|&index| &self.symbols[index]);
        self.visible_among(namesakes, at, package).find(|symbol| symbol.kind == kind)
    }

    pub(super) fn is_package(&self, name: &str, file: usize) -> bool {
        self.unit(file).is_some_and(|unit| unit.visible.contains_key(name))
    }

    /// Those of a function or an operator.
    pub(super) fn parameters(&self, definition: &Symbol) -> impl Iterator<Item = &Symbol> {
        let site = definition.site;
        self.symbols
            .iter()
            .filter(move |it| it.is_parameter && it.owner.as_ref().is_some_and(|it| it.name.site == site))
    }
}
