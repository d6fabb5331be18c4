//! `operator name(…) { … }`: what a definition takes, and its check where it stands.
//!
//! That check is a call with inputs of just the declared fields, and with values and expressions that are not known. Its
//! operators go through the checker with the network, and are then dropped.

use super::instances::Given;
use super::scope::Binding;
use super::types::Fields;
use super::{Key, Lowering, Scope, key, qualified};
use crate::load::Unit;
use crate::origins::Position;
use crate::syntax::{Field, Flow, Form, Operator, Token, TypeShape, Word, tokens};
use dsm_runtime::{Input, OperatorSpec, Param, Place, Problem, ProblemKind, Subject, VariableType};
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

/// It is in the name of all that the check of a definition makes.
const TRIAL: &str = "(trial)";
/// A value of any type, which operators treat as they treat an `env()` that has not been read.
const UNKNOWN_VALUE: &str = r#"builtin.if(builtin.env("") == "", null, null)"#;
const UNKNOWN_EXPRESSION: &str = "(/* unknown */ null)";

pub(super) struct Definition<'a> {
    pub key: Key,
    pub unit: &'a Unit,
    pub syntax: &'a Operator,
    pub parameters: Vec<(&'a Field, Takes)>,
    /// What it returns.
    pub outputs: &'a [Flow],
}

pub(super) enum Takes {
    /// Any stream with these fields.
    Stream(Fields),
    Expression,
    Value(VariableType),
}

/// The name of the call that checks a definition.
pub fn trial_name(definition: &str) -> String {
    format!("{definition}{TRIAL}")
}

pub(super) fn is_trial(name: &str) -> bool {
    name.contains(TRIAL)
}

fn mentions(param: &Param, wanted: &str) -> bool {
    match param {
        Param::Text(text) | Param::Expr(text) => text.contains(wanted),
        Param::List(items) => items.iter().any(|item| mentions(item, wanted)),
        Param::Bool(_) | Param::Int(_) | Param::Float(_) => false,
    }
}

/// Whether a problem may be about the value of a constant that is not known: it marks no part, or a part made of such.
fn may_be_about_unknown_value(problem: &Problem, spec: &OperatorSpec) -> bool {
    let (Place::Parameter(name, index), Some(span)) = (&problem.place, &problem.span) else {
        return spec.params.values().any(|param| mentions(param, TRIAL));
    };
    let item = match spec.params.get(name) {
        Some(Param::List(items)) => items.get(*index),
        single => single,
    };
    let Some(Param::Text(text) | Param::Expr(text)) = item else { return false };
    let marked = text.get(span.clone()).unwrap_or_default();
    let is_called = |token: &Token<'_>| marked[token.span.end..].trim_start().starts_with('(');
    is_trial(marked) && tokens(marked).all(|token| token.name().is_none_or(is_trial) || is_called(&token))
}

impl<'a> Lowering<'a> {
    pub(super) fn define_operator(&mut self, scope: &Scope<'a>, syntax: &'a Operator) {
        let mut names = HashSet::new();
        let mut is_sound = syntax.is_whole;
        let mut outputs = None;
        let mut variables = Vec::new();
        for statement in &syntax.body {
            let problem = match &statement.form {
                Form::Streams { .. } => continue,
                Form::Variable { name, .. } => {
                    variables.push(name);
                    continue;
                }
                Form::Return(flows) if outputs.is_none() => {
                    outputs = Some(&flows[..]);
                    continue;
                }
                Form::Return(_) => {
                    Problem::new("an operator has one `return`").hint("give several outputs as `return a, b;`")
                }
                _ => {
                    Problem::new("an operator holds only streams, variables and a `return`").hint("move this before it")
                }
            };
            self.findings.report(statement.site, problem);
            is_sound = false;
        }
        for name in syntax.parameters.iter().map(|parameter| &parameter.name).chain(variables) {
            if !names.insert(&name.text) {
                self.defined_twice("name", name);
                is_sound = false;
            }
        }
        let parameters: Vec<_> = syntax.parameters.iter().map(|it| Some((it, self.takes(scope, it)?))).collect();
        if let Some(parameters) = parameters.into_iter().collect::<Option<Vec<_>>>().filter(|_| is_sound) {
            let key = key(scope.unit, &syntax.name);
            let outputs = outputs.unwrap_or_default();
            self.definitions
                .insert(key.clone(), Some(Rc::new(Definition { key, unit: scope.unit, syntax, parameters, outputs })));
        }
    }

    fn takes(&mut self, scope: &Scope<'a>, parameter: &Field) -> Option<Takes> {
        let TypeShape::Named(reference) = &parameter.ty.shape else {
            return self.variable_type(scope, &parameter.ty).map(Takes::Value);
        };
        let is_stream_type = scope.resolve(reference).is_ok_and(|key| self.types.has(&key));
        match parameter.ty.word().filter(|_| !is_stream_type) {
            Some("expression") => return Some(Takes::Expression),
            Some("connection") => return Some(Takes::Value(VariableType::Path)),
            Some(word) if let Some(ty) = VariableType::named(word) => return Some(Takes::Value(ty)),
            _ => {}
        }
        let fields = self.fields(scope, reference, &["path", "connection", "expression"])?;
        if let Some(default) = &parameter.value {
            self.findings.report(default.site, Problem::new("an input cannot have a default"));
            return None;
        }
        Some(Takes::Stream(fields))
    }

    /// Makes the operators that check each definition.
    pub(super) fn try_definitions(&mut self) {
        for definition in self.definitions.values().flatten().cloned().collect::<Vec<_>>() {
            let scope = Scope::of(definition.unit);
            let name = trial_name(&definition.syntax.name.text);
            let stand_in = |(field, takes): &(&Field, Takes)| match takes {
                _ if field.value.is_some() && !matches!(takes, Takes::Expression) => Given::Default,
                Takes::Value(_) => Given::Value(Param::Expr(UNKNOWN_VALUE.into()), field.name.site.into()),
                Takes::Expression => {
                    let origin = Some(Arc::new(field.name.site.into()));
                    Given::Expression(Binding { text: UNKNOWN_EXPRESSION.into(), is_compound: false, origin })
                }
                Takes::Stream(fields) => {
                    // The checker takes a source's declared fields for its output, whatever else it lacks.
                    let from = qualified(scope.package, &format!("{name} {}", field.name.text));
                    let mut source = OperatorSpec::new("in", &from);
                    source.declared.insert(0, fields.iter().map(|field| field.written.text.clone()).collect());
                    self.network.operators.push(source);
                    fields.iter().for_each(|field| self.note_field(&from, &field.name, field.site));
                    Given::Stream((Some(Input { from, output: 0, queue: None }), field.name.site))
                }
            };
            let given = definition.parameters.iter().map(stand_in).collect();
            let site = definition.outputs.first().map_or(definition.syntax.name.site, |output| output.site);
            self.expand_call(&scope, &definition, given, &[Word { text: name, site }], Vec::new());
        }
    }

    pub(super) fn take_trials(&mut self) -> Vec<OperatorSpec> {
        self.network.operators.extract_if(.., |spec| is_trial(&spec.name)).collect()
    }

    pub(super) fn forget_trials(&mut self) {
        self.take_trials();
        self.streams.retain(|(_, name), _| !is_trial(name));
        for package in self.network.packages.values_mut() {
            package.variables.retain(|name, _| !is_trial(name));
        }
    }

    /// Whether a problem in the check of a definition may be due to what only a call can give.
    pub(super) fn depends_on_call(&self, problem: &Problem, position: Option<&Position>) -> bool {
        let spec = match &problem.subject {
            Subject::Operator(name) if is_trial(name) => self.network.operator(name),
            Subject::Variable(_, name) if is_trial(name) => None,
            _ => return false,
        };
        let Some(position) = position else { return true };
        let uses = |text| spec.is_some_and(|spec| spec.params.values().any(|param| mentions(param, text)));
        let is_unknown_name = matches!(problem.kind, ProblemKind::UnknownName { .. });
        let is_parameter = |definition: &Rc<Definition<'_>>| {
            definition.parameters.iter().any(|(field, _)| field.name.site == position.site)
        };
        problem.warning
            || matches!(problem.kind, ProblemKind::NoLocation | ProblemKind::Undeclared | ProblemKind::Echo)
            || matches!(problem.place, Place::Input(_))
            || self.definitions.values().flatten().any(is_parameter)
            || !is_unknown_name
                && (uses(UNKNOWN_EXPRESSION) || spec.is_some_and(|spec| may_be_about_unknown_value(problem, spec)))
    }
}
