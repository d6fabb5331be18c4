//! Calls of defined operators. Each is expanded into the operators of the definition, under the name of the call.
//!
//! A value becomes a variable such as `hall.delay`, so it is typed and worked out once, and no field can hide it. An
//! `expression` is put in place of its name.

use super::calls::Link;
use super::definitions::{Definition, Takes};
use super::scope::{Binding, Instance};
use super::streams::Stream;
use super::verify::{Demander, WantedFields};
use super::{Key, Lowering, Scope, qualified};
use crate::origins::Origin;
use crate::source::Site;
use crate::syntax::{Call, Flow, Form, Label, Reference, Word};
use dsm_runtime::{Input, OperatorSpec, Param, Problem, ProblemKind, expr};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

/// How many defined operators can each call the next.
const MAX_CHAIN: usize = 16;
/// What a call costs besides its text, which bounds their number.
const CALL_COST: usize = 512;

/// One argument of a call.
pub(super) enum Given {
    Stream(Link),
    Value(Param, Origin),
    Expression(Binding),
    Default,
}

#[derive(Default)]
pub(super) struct Instances {
    /// The names of the calls.
    names: HashSet<String>,
    /// The names of their outputs. A link to one may be made before the call is expanded.
    pub outputs: HashSet<String>,
    /// Those outputs that turned out to be another operator's, and where they are named.
    redirects: BTreeMap<String, (Input, Site)>,
    /// The calls that have no output, each with the name of its operator.
    pub sinks: HashMap<String, String>,
    /// The names that inputs have inside a call.
    pub inputs: HashSet<Key>,
}

impl Definition<'_> {
    fn usage(&self) -> String {
        let usage = |(field, _): &(&crate::syntax::Field, Takes)| match field.value {
            Some(_) => format!("{}: …", field.name.text),
            None => field.name.text.clone(),
        };
        format!("write `{}({})`", self.key.1, self.parameters.iter().map(usage).collect::<Vec<_>>().join(", "))
    }

    /// The argument for each parameter. `piped` is the one that has a stream piped in.
    fn arguments<'c>(&self, call: &'c Call, piped: Option<usize>) -> Result<Vec<Option<&'c Flow>>, (Site, Problem)> {
        let kind = &self.key.1;
        let misused =
            |site, complaint: String| (site, Problem::new(format!("`{kind}` {complaint}")).hint(self.usage()));
        let names = || self.parameters.iter().map(|(field, _)| &field.name.text);
        let required =
            (0..self.parameters.len()).filter(|&at| self.parameters[at].0.value.is_none() && Some(at) != piped);
        let mut positions = required.clone();
        let mut flows = vec![None; self.parameters.len()];
        for argument in &call.arguments {
            let site = argument.flow.site;
            let at = match &argument.label {
                Label::None => {
                    positions.next().ok_or_else(|| misused(site, "has no place for this argument".into()))?
                }
                Label::Definition(name) => return Err(misused(name.site.to(site), "defines no fields".into())),
                Label::Option(name) => names().position(|known| *known == name.text).ok_or_else(|| {
                    let mut problem = Problem::unknown("option", &name.text, names());
                    problem.message = format!("`{kind}` has no option `{}`", name.text);
                    (name.site, problem)
                })?,
            };
            if flows[at].replace(&argument.flow).is_some() || Some(at) == piped {
                return Err((site, Problem::new(format!("`{}` is given twice", self.parameters[at].0.name.text))));
            }
        }
        match required.clone().find(|&at| flows[at].is_none()) {
            Some(at) => Err(misused(call.name.site, format!("needs `{}`", self.parameters[at].0.name.text))),
            None => Ok(flows),
        }
    }
}

impl<'a> Lowering<'a> {
    /// The defined operator that a call means, if any.
    pub(super) fn defined_operator(&self, scope: &Scope<'a>, call: &Call) -> Option<Key> {
        scope.resolve(&call.name).ok().filter(|key| call.query.is_none() && self.definitions.contains_key(key))
    }

    pub(super) fn call_defined(
        &mut self,
        scope: &Scope<'a>,
        call: &'a Call,
        key: &Key,
        mut piped: Option<Link>,
        names: &[Word],
    ) -> Option<Input> {
        let definition = self.definitions[key].clone()?;
        let last_input = definition.parameters.iter().rposition(|(_, takes)| matches!(takes, Takes::Stream(_)));
        let flows = check_call(scope, &call.name, &definition, piped.is_some() && last_input.is_none(), names)
            .and_then(|()| definition.arguments(call, last_input.filter(|_| piped.is_some())));
        let flows = flows.map_err(|(site, problem)| self.findings.report(site, problem)).ok()?;

        let mut given = Vec::new();
        for ((_, takes), flow) in definition.parameters.iter().zip(flows) {
            given.push(match (takes, flow) {
                (Takes::Stream(_), Some(flow)) => Given::Stream(self.argument_input(scope, flow)),
                (Takes::Stream(_), None) => Given::Stream(piped.take()?),
                (Takes::Value(ty), Some(flow)) => {
                    let (param, origin) = self.value_of_variable(scope, *ty, flow);
                    Given::Value(param, origin)
                }
                (Takes::Expression, Some(flow)) => Given::Expression(self.writer(scope).binding(flow)),
                (_, None) => Given::Default,
            });
        }
        let inputs =
            given.iter().filter_map(|it| if let Given::Stream((input, _)) = it { input.as_ref() } else { None });
        self.note_call(call.name.site, inputs);
        let invented;
        let names = if names.is_empty() || names.iter().any(|name| self.follows_to_nothing(scope, name)) {
            invented = [Word { text: self.name_call(scope, &definition, &given), site: call.name.site }];
            &invented
        } else {
            names
        };
        let calls = [scope.calls(), &[call.name.site]].concat();
        self.expand_call(scope, &definition, given, names, calls)
    }

    /// A name for a call that defines no named stream, made as that of any other operator is.
    fn name_call(&mut self, scope: &Scope<'a>, definition: &Definition<'a>, given: &[Given]) -> String {
        let mut spec = OperatorSpec { package: scope.package.into(), ..OperatorSpec::new(&definition.key.1, "") };
        for ((field, _), given) in definition.parameters.iter().zip(given) {
            match given {
                Given::Stream((input, _)) => spec.inputs.extend(input.clone()),
                Given::Value(param, _) => spec = spec.param(&field.name.text, param.clone()),
                Given::Expression(binding) => spec = spec.param(&field.name.text, binding.text.as_str()),
                Given::Default => {}
            }
        }
        self.invent_name(scope, &spec).split_off(qualified(scope.package, "").len())
    }

    /// Makes the operators of one call, and gives its first output. `names` are in full, and there is at least one.
    pub(super) fn expand_call(
        &mut self,
        caller: &Scope<'a>,
        definition: &Definition<'a>,
        given: Vec<Given>,
        names: &[Word],
        calls: Vec<Site>,
    ) -> Option<Input> {
        let size = definition.syntax.site.end - definition.syntax.site.start;
        if !self.budget.spend(
            size + names[0].text.len() + CALL_COST,
            calls.first().copied().unwrap_or(definition.syntax.name.site),
        ) {
            return None;
        }
        let outer_calls = std::mem::replace(&mut self.findings.calls, calls.clone());
        let scope = self.enter(caller, definition, &given, &names[0].text, calls);
        self.bind(&scope, caller, definition, given);
        for statement in &definition.syntax.body {
            self.read(&scope, statement);
        }
        for statement in &definition.syntax.body {
            self.build(&scope, statement);
        }
        for (index, flow) in definition.outputs.iter().enumerate() {
            let own = names.get(index..=index).unwrap_or_default();
            let output = self.flow(&scope, flow, own);
            let ([own], Some(output)) = (own, output) else { continue };
            let name = qualified(scope.package, &own.text);
            self.instances.outputs.insert(name.clone());
            if output.from != name || flow.last_call().is_none() {
                self.instances.redirects.insert(name, (output, own.site));
            }
        }
        self.findings.calls = outer_calls;
        let from = qualified(scope.package, &names[0].text);
        if definition.outputs.is_empty() {
            self.instances.sinks.insert(from.clone(), definition.key.1.clone());
        }
        Some(Input { from, output: 0, queue: None })
    }

    /// The scope of a definition's statements.
    fn enter(
        &mut self,
        caller: &Scope<'a>,
        definition: &Definition<'a>,
        given: &[Given],
        name: &str,
        calls: Vec<Site>,
    ) -> Scope<'a> {
        // A call that another returns has that one's name, but must not share its streams.
        let mut name = name.to_string();
        while !self.instances.names.insert(qualified(caller.package, &name)) {
            name = format!("{name}.{}", definition.key.1);
        }
        let mut chain = caller.instance.as_ref().map(|outer| outer.chain.clone()).unwrap_or_default();
        chain.push(definition.key.clone());
        let mut instance = Instance { name, streams: Default::default(), bindings: BTreeMap::new(), chain, calls };
        let mut variables = Vec::new();
        for (field, takes) in &definition.parameters {
            match takes {
                Takes::Stream(_) => drop(instance.streams.insert(field.name.text.clone())),
                Takes::Value(_) => variables.push(&field.name.text),
                Takes::Expression => {}
            }
        }
        for statement in &definition.syntax.body {
            match &statement.form {
                Form::Streams { names, .. } => instance.streams.extend(names.iter().map(|name| name.text.clone())),
                Form::Variable { name, .. } => variables.push(&name.text),
                _ => {}
            }
        }
        for variable in variables {
            let text = expr::quote_name(&qualified(&instance.name, variable)).into_owned();
            instance.bindings.insert(variable.clone(), Binding { text, is_compound: false, origin: None });
        }
        let scope_of =
            |instance| Scope { unit: definition.unit, package: caller.package, instance: Some(Rc::new(instance)) };
        for ((field, takes), given) in definition.parameters.iter().zip(given) {
            let binding = match (given, takes, &field.value) {
                (Given::Expression(binding), ..) => binding.clone(),
                (_, Takes::Expression, Some(default)) => self.writer(&scope_of(instance.clone())).binding(default),
                _ => continue,
            };
            instance.bindings.insert(field.name.text.clone(), binding);
        }
        scope_of(instance)
    }

    /// Makes a call's variables, and names its inputs.
    fn bind(&mut self, scope: &Scope<'a>, caller: &Scope<'a>, definition: &Definition<'a>, given: Vec<Given>) {
        for ((field, takes), given) in definition.parameters.iter().zip(given) {
            let key = scope.key(&field.name);
            match (takes, given, &field.value) {
                (Takes::Value(ty), Given::Value(param, origin), _) => {
                    self.set_variable(&key.0, key.1, *ty, (param, origin))
                }
                (Takes::Value(ty), _, Some(default)) => {
                    let value = self.value_of_variable(scope, *ty, default);
                    self.set_variable(&key.0, key.1, *ty, value);
                }
                (Takes::Stream(fields), Given::Stream((input, site)), _) => {
                    self.demands.fields.extend(input.clone().map(|output| WantedFields {
                        output,
                        fields: fields.clone(),
                        position: caller.origin(site).position,
                        by: Demander::Call(definition.key.1.clone(), scope.calls().into()),
                    }));
                    self.instances.inputs.insert(key.clone());
                    self.streams.insert(key, input.map_or(Stream::Broken, Stream::Output));
                }
                _ => {}
            }
        }
    }

    /// Leads each link to a call's output on to the operator that gives it.
    pub(super) fn redirect(&mut self) {
        let mut redirects = std::mem::take(&mut self.instances.redirects);
        for name in redirects.keys().cloned().collect::<Vec<_>>() {
            let (mut output, site) = redirects[&name].clone();
            let mut path = vec![name];
            while let Some((next, _)) = redirects.get(&output.from) {
                if path.len() > redirects.len() {
                    let problem = Problem::new("these calls only pass a stream round, and nothing feeds it");
                    self.findings.report(site, problem.of_kind(ProblemKind::Cycle));
                    output.from.clear();
                    break;
                }
                path.push(std::mem::replace(&mut output, next.clone()).from);
            }
            for name in path {
                redirects.entry(name).and_modify(|(known, _)| *known = output.clone());
            }
        }
        let links = self.network.operators.iter_mut().flat_map(|spec| &mut spec.inputs);
        let named = self.streams.values_mut().filter_map(|stream| match stream {
            Stream::Output(output) => Some(output),
            _ => None,
        });
        let queried = self.queries.iter_mut().flat_map(|query| &mut query.inputs);
        let demanded = self.demands.fields.iter_mut().map(|wanted| &mut wanted.output);
        let noted = self.notes.iter_mut().flat_map(|notes| notes.calls.values_mut().flatten());
        for input in links.chain(named).chain(queried).chain(demanded).chain(noted) {
            if let Some((output, _)) = redirects.get(&input.from) {
                *input = Input { queue: input.queue, ..output.clone() };
            }
        }
    }
}

/// What can be wrong with a call besides its arguments.
fn check_call(
    scope: &Scope<'_>,
    name: &Reference,
    definition: &Definition<'_>,
    has_stray_pipe: bool,
    names: &[Word],
) -> Result<(), (Site, Problem)> {
    let kind = &definition.key.1;
    let chain = scope.instance.as_ref().map_or(&[][..], |instance| &instance.chain);
    let count = definition.outputs.len();
    let problem = match names.get(count) {
        _ if chain.contains(&definition.key) => {
            Problem::new(format!("`{kind}` calls itself, which an operator cannot"))
        }
        _ if chain.len() == MAX_CHAIN => {
            Problem::new(format!("operators can call one another at most {MAX_CHAIN} deep"))
        }
        _ if has_stray_pipe => Problem::new(format!("`{kind}` takes no input")),
        Some(extra) => return Err((extra.site, super::verify::too_many_names(kind, count, names.len()))),
        None => return Ok(()),
    };
    Err((name.site, problem))
}
