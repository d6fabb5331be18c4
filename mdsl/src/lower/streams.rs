//! The names of streams: what each stands for, and the type declared for it.

use super::{Key, Lowering, key, qualified};
use crate::load::Unit;
use crate::origins::Origin;
use crate::source::Site;
use crate::syntax::{Flow, Reference, Shape, Statement, Word};
use dsm_runtime::{Input, Place, Problem, ProblemKind, Subject, Type};
use std::collections::{BTreeMap, HashMap};

#[derive(Clone)]
pub(super) enum Stream<'a> {
    Output(Input),
    /// `b = a;`, until it is first followed.
    Alias(&'a Unit, &'a Reference),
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

fn resolve(unit: &Unit, reference: &Reference) -> Result<Key, Problem> {
    let Some(written) = &reference.package else { return Ok((unit.package.clone(), reference.name.clone())) };
    let unknown = || {
        let problem =
            Problem::unknown("package", written, unit.visible.keys().collect::<std::collections::BTreeSet<_>>());
        if unit.visible.len() > 1 { problem } else { problem.hint("`import` its file first") }
    };
    Ok((unit.visible.get(written).ok_or_else(unknown)?.clone(), reference.name.clone()))
}

/// An error for a name that a table lacks, which suggests among those that the file can see.
fn unknown<T>(what: &str, unit: &Unit, (package, name): &Key, table: &BTreeMap<Key, T>, others: &[&str]) -> Problem {
    let written = |package: &str, name: &str| qualified(if package == unit.package { "" } else { package }, name);
    let visible = table.keys().filter(|(package, _)| unit.visible.values().any(|visible| visible == package));
    let known = visible.clone().map(|(package, name)| written(package, name));
    let problem =
        Problem::unknown(what, &written(package, name), known.chain(others.iter().map(|&other| other.into())));
    match visible.into_iter().find(|(_, known)| known == name) {
        Some((package, name)) => problem.hint(format!("did you mean `{}`?", written(package, name))),
        None => problem,
    }
}

impl<'a> Lowering<'a> {
    /// Learns what the names on the left of `=` stand for. Their operator is named after the first.
    pub(super) fn name_streams(&mut self, unit: &'a Unit, names: &[Word], flow: &'a Flow) {
        for (output, name) in names.iter().enumerate() {
            let from = qualified(&unit.package, &names[0].text);
            let stream = match alias_of(flow) {
                Some(target) => Stream::Alias(unit, target),
                None => Stream::Output(Input { from, output, queue: None }),
            };
            self.names.reserve(qualified(&unit.package, &name.text));
            if self.streams.insert(key(unit, name), stream).is_some() {
                self.streams.insert(key(unit, name), Stream::Broken);
                self.defined_twice("stream", name);
            }
        }
    }

    pub(super) fn define_streams(&mut self, unit: &'a Unit, ty: Option<&Reference>, names: &'a [Word], flow: &'a Flow) {
        let is_value = flow.pipes.is_empty() && !matches!(flow.head.shape, Shape::Name(_) | Shape::Call(_));
        match (names, alias_of(flow)) {
            // A misspelt `float limit = 5;`, which is reported as an unknown type.
            _ if is_value && ty.is_some_and(|ty| !resolve(unit, ty).is_ok_and(|key| self.types.contains_key(&key))) => {
            }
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
            ([name], Some(_)) => drop(self.follow(key(unit, name))),
            (_, None) => drop(self.flow(unit, flow, names)),
        }
    }

    /// The output that each name stands for, as the main file spells it.
    pub(super) fn stream_names(&self) -> BTreeMap<String, Input> {
        let output = |((package, name), stream): (&Key, &Stream<'_>)| match stream {
            Stream::Output(output) => Some((qualified(package, name), output.clone())),
            _ => None,
        };
        self.streams.iter().filter_map(output).collect()
    }

    pub(super) fn is_stream(&self, unit: &Unit, reference: &Reference) -> bool {
        resolve(unit, reference).is_ok_and(|key| self.streams.contains_key(&key))
    }

    /// The output that a name stands for.
    pub(super) fn stream(&mut self, unit: &Unit, reference: &Reference) -> Option<Input> {
        let key = self.stream_key(unit, reference)?;
        self.follow(key)
    }

    fn stream_key(&mut self, unit: &Unit, reference: &Reference) -> Option<Key> {
        let problem = match resolve(unit, reference) {
            Ok(key) if self.streams.contains_key(&key) => return Some(key),
            _ if self.findings.is_full() => return None,
            Ok(key) if self.types.contains_key(&key) => {
                let hint = format!("define a stream of it, as in `{} s = in(…);`", reference.name);
                Problem::new(format!("`{}` is a stream type, not a stream", reference.name)).hint(hint)
            }
            Ok(key) if self.network.packages[&key.0].variables.contains_key(&key.1) => {
                Problem::new(format!("`{}` is a variable, not a stream", reference.name))
            }
            Ok(key) => unknown("stream", unit, &key, &self.streams, &[]),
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
                Stream::Alias(unit, target) => {
                    self.streams.insert(key.clone(), Stream::Pending);
                    chain.push((key, target.site));
                    let Some(next) = self.stream_key(unit, target) else { break None };
                    key = next;
                }
            }
        };
        let outcome = output.clone().map_or(Stream::Broken, Stream::Output);
        self.streams.extend(chain.into_iter().map(|(key, _)| (key, outcome.clone())));
        output
    }

    /// The fields of a stream type; none if it is unknown or in error.
    fn fields(&mut self, unit: &Unit, ty: &Reference) -> Option<&'a [Site]> {
        let problem = match resolve(unit, ty) {
            Ok(key) if self.types.contains_key(&key) => return self.types[&key],
            _ if self.findings.is_full() => return None,
            Ok(key) => unknown("type", unit, &key, &self.types, &[&Type::ALL.map(Type::name)[..], &["path"]].concat()),
            Err(problem) => problem,
        };
        self.findings.report(ty.site, problem);
        None
    }

    /// Gives each declared stream's fields to its operator.
    pub(super) fn declare_streams(&mut self, statements: impl Iterator<Item = (&'a Unit, &'a Statement)>) {
        let mut declared = HashMap::new();
        let mut aliases = std::collections::HashSet::new();
        let mut pending = Vec::new();
        for (unit, statement) in statements {
            let Statement::Streams { ty, names, flow } = statement else { continue };
            aliases.extend(
                names.iter().filter(|_| flow.as_ref().and_then(alias_of).is_some()).map(|name| key(unit, name)),
            );
            let Some(ty) = ty else { continue };
            let fields = self.fields(unit, ty);
            for name in names {
                let identity = resolve(unit, ty).ok();
                match declared.insert(key(unit, name), identity.clone()) {
                    Some(earlier) if earlier == identity => {}
                    Some(_) => self
                        .findings
                        .report(name.site, Problem::new(format!("`{}` is declared with two types", name.text))),
                    None => pending.push((key(unit, name), name, fields)),
                }
            }
        }
        // A stream's own declaration goes before any on its aliases, since it may define a source.
        pending.sort_by_key(|(key, ..)| aliases.contains(key));
        for (key, name, fields) in pending {
            if !self.streams.contains_key(&key) {
                let problem = Problem::new(format!("`{}` is declared but never defined", name.text));
                self.findings.report(name.site, problem.hint(format!("write `{} = …;`", name.text)));
            } else if let Some(output) = self.follow(key) {
                self.declare(output, name, fields);
            }
        }
    }

    fn declare(&mut self, output: Input, name: &'a Word, fields: Option<&'a [Site]>) {
        let Some(fields) = fields else { return self.network.operators.retain(|spec| spec.name != output.from) };
        let Some(spec) = self.network.operator_mut(&output.from) else { return };
        if spec.declared.contains_key(&output.output) {
            return self.demands.fields.push((output, name, fields));
        }
        spec.declared.insert(output.output, fields.iter().map(|&field| self.sources.text(field).into()).collect());
        for (index, &site) in fields.iter().enumerate() {
            let place = Place::Declared(output.output, index);
            self.origins.note(Subject::Operator(output.from.clone()), place, Origin { site, verbatim: true });
        }
    }
}
