//! The names of streams: what each stands for, and the type declared for it.

use super::definitions::is_trial;
use super::types::Fields;
use super::verify::{Demander, WantedFields};
use super::{Key, Lowering, Scope, qualified};
use crate::source::Site;
use crate::syntax::{Flow, Form, Reference, Shape, Word};
use dsm_runtime::{Input, Place, Problem, ProblemKind, Subject};
use std::collections::{BTreeMap, HashMap};

#[derive(Clone)]
pub(super) enum Stream<'a> {
    Output(Input),
    /// `b = a;`, until it is first followed.
    Alias(Scope<'a>, &'a Reference),
    /// An alias that is being followed.
    Pending,
    /// Its error has been reported.
    Broken,
}

fn alias_of(flow: &Flow) -> Option<&Reference> {
    match &flow.head.shape {
        Shape::Name(target) if flow.pipes.is_empty() => Some(target),
        _ => None,
    }
}

impl<'a> Lowering<'a> {
    /// Learns what the names on the left of `=` stand for. Their operator is named after the first.
    pub(super) fn name_streams(&mut self, scope: &Scope<'a>, names: &[Word], flow: &'a Flow) {
        let is_defined = flow.last_call().is_some_and(|call| self.defined_operator(scope, call).is_some());
        let full_name = |name: &Word| qualified(scope.package, &scope.full_name(&name.text));
        for (output, name) in names.iter().enumerate() {
            let stream = match alias_of(flow) {
                Some(target) => Stream::Alias(scope.clone(), target),
                // Each output of a defined operator has an operator of its own.
                None if is_defined => {
                    self.instances.outputs.insert(full_name(name));
                    Stream::Output(Input { from: full_name(name), output: 0, queue: None })
                }
                None => Stream::Output(Input { from: full_name(&names[0]), output, queue: None }),
            };
            self.names.reserve(full_name(name));
            if self.streams.insert(scope.key(name), stream).is_some() {
                self.streams.insert(scope.key(name), Stream::Broken);
                self.defined_twice("stream", name);
            }
        }
    }

    pub(super) fn define_streams(&mut self, scope: &Scope<'a>, ty: Option<&Reference>, names: &[Word], flow: &'a Flow) {
        let is_value = flow.pipes.is_empty() && !matches!(flow.head.shape, Shape::Name(_) | Shape::Call(_));
        match (names, alias_of(flow)) {
            // A misspelt `float limit = 5;`, which is reported as an unknown type.
            _ if is_value && ty.is_some_and(|ty| !scope.resolve(ty).is_ok_and(|key| self.types.has(&key))) => {}
            ([name], None) if is_value && ty.is_none() => {
                let problem = Problem::new("expected a stream or an operator's call");
                let hint = format!("a variable needs a type, as in `float {} = …;`", name.text);
                self.findings.report(flow.site, problem.hint(hint));
            }
            ([], Some(target)) => {
                let problem = Problem::new("this statement does nothing");
                self.findings.report(target.site, problem.hint("to see a stream, write `s |> print();`"));
            }
            ([_, extra, ..], Some(_)) => {
                self.findings.report(extra.site, Problem::new("a stream takes one name at a time"))
            }
            ([name], Some(_)) => drop(self.follow(scope.key(name))),
            (_, None) => {
                let in_full = |name: &Word| Word { text: scope.full_name(&name.text), site: name.site };
                self.flow(scope, flow, &names.iter().map(in_full).collect::<Vec<_>>());
            }
        }
    }

    /// The output that each name stands for, as the main file spells it.
    pub(super) fn stream_names(&self) -> BTreeMap<String, Input> {
        let output = |((package, name), stream): (&Key, &Stream<'_>)| match stream {
            Stream::Output(output) => Some((qualified(package, name), output.clone())),
            _ => None,
        };
        self.streams.iter().filter(|(key, _)| !self.instances.inputs.contains(key)).filter_map(output).collect()
    }

    pub(super) fn is_stream(&self, scope: &Scope<'a>, reference: &Reference) -> bool {
        scope.resolve_stream(reference).is_ok_and(|key| self.streams.contains_key(&key))
    }

    /// The output that a name stands for.
    pub(super) fn stream(&mut self, scope: &Scope<'a>, reference: &Reference) -> Option<Input> {
        let key = self.stream_key(scope, reference)?;
        self.follow(key)
    }

    fn stream_key(&mut self, scope: &Scope<'a>, reference: &Reference) -> Option<Key> {
        let problem = match scope.resolve_stream(reference) {
            Ok(key) if self.streams.contains_key(&key) => {
                if let Some(notes) = &mut self.notes {
                    notes.stream_uses.insert(reference.site);
                }
                return Some(key);
            }
            _ if self.findings.is_full() => return None,
            Ok(key) if self.types.has(&key) => {
                let hint = format!("define a stream of it, as in `{} s = in(…);`", reference.name);
                Problem::new(format!("`{}` is a stream type, not a stream", reference.name)).hint(hint)
            }
            Ok(key) if self.variables.contains(&key) => {
                Problem::new(format!("`{}` is a variable, not a stream", reference.name))
            }
            Ok(key) => {
                let own = scope.instance.iter().flat_map(|instance| &instance.streams);
                scope.unknown("stream", &key, self.streams.keys(), &own.map(String::as_str).collect::<Vec<_>>())
            }
            Err(problem) => problem,
        };
        self.findings.report(reference.site, problem);
        None
    }

    /// Follows aliases to an output, and remembers it for each of them.
    fn follow(&mut self, mut key: Key) -> Option<Input> {
        let mut chain: Vec<(Key, Site)> = Vec::new();
        let output = loop {
            match self.streams[&key].clone() {
                Stream::Output(output) => break Some(output),
                Stream::Broken => break None,
                Stream::Pending => {
                    let cycle = chain.iter().map(|(key, _)| key).skip_while(|link| **link != key).chain([&key]);
                    let names: Vec<&str> = cycle.map(|(_, name)| name.as_str()).collect();
                    let problem = Problem::new(format!("these streams form a cycle: {}", names.join(" -> ")));
                    self.findings.report(chain.last().map(|&(_, site)| site), problem.of_kind(ProblemKind::Cycle));
                    break None;
                }
                Stream::Alias(scope, target) => {
                    self.streams.insert(key.clone(), Stream::Pending);
                    chain.push((key, target.site));
                    let Some(next) = self.stream_key(&scope, target) else { break None };
                    key = next;
                }
            }
        };
        let outcome = output.clone().map_or(Stream::Broken, Stream::Output);
        self.streams.extend(chain.into_iter().map(|(key, _)| (key, outcome.clone())));
        output
    }

    /// Gives each declared stream's fields to its operator.
    pub(super) fn declare_streams(&mut self) {
        let mut declared = HashMap::new();
        let mut aliases = std::collections::HashSet::new();
        let mut pending = Vec::new();
        let statements = std::mem::take(&mut self.declarations);
        for (scope, statement) in &statements {
            let Form::Streams { ty, names, flow } = statement else { continue };
            aliases.extend(
                names.iter().filter(|_| flow.as_ref().and_then(alias_of).is_some()).map(|name| scope.key(name)),
            );
            let Some(ty) = ty else { continue };
            let fields = self.fields(scope, ty, &["path"]);
            for name in names {
                let identity = scope.resolve(ty).ok();
                match declared.insert(scope.key(name), identity.clone()) {
                    Some(earlier) if earlier == identity => {}
                    Some(_) => self
                        .findings
                        .report(name.site, Problem::new(format!("`{}` is declared with two types", name.text))),
                    None => pending.push((scope.key(name), scope, name, fields.clone())),
                }
            }
        }
        // A stream's own declaration goes before any on its aliases, since it may define a source.
        pending.sort_by_key(|(key, ..)| aliases.contains(key));
        for (key, scope, name, fields) in pending {
            if !self.streams.contains_key(&key) {
                let problem = Problem::new(format!("`{}` is declared but never defined", name.text));
                let problem = problem.of_kind(ProblemKind::UnknownName { suggestion: None });
                self.findings.report(name.site, problem.hint(format!("write `{} = …;`", name.text)));
            } else if let Some(output) = self.follow(key) {
                self.declare(scope, output, name, fields);
            }
        }
    }

    fn declare(&mut self, scope: &Scope<'a>, output: Input, name: &Word, fields: Option<Fields>) {
        let Some(fields) = fields else { return self.network.operators.retain(|spec| spec.name != output.from) };
        let Some(spec) = self.network.operator_mut(&output.from) else { return };
        // The check of a definition must leave no trace on a stream outside it.
        let is_outside = scope.instance.as_ref().is_some_and(|it| is_trial(&it.name)) && !is_trial(&spec.name);
        if spec.declared.contains_key(&output.output) || is_outside {
            let position = scope.origin(name.site).position;
            return self.demands.fields.push(WantedFields { output, fields, position, by: Demander::Declaration });
        }
        spec.declared.insert(output.output, fields.iter().map(|field| field.written.text.clone()).collect());
        for (index, field) in fields.iter().enumerate() {
            self.note_field(&output.from, &field.name, field.site);
            let place = Place::Declared(output.output, index);
            self.origins.note(Subject::Operator(output.from.clone()), place, field.written.origin.clone());
        }
    }
}
