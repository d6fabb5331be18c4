//! Calls and pipes, to operators and their links.

use super::streams::Stream;
use super::{Lowering, Scope, arguments, qualified};
use crate::source::Site;
use crate::syntax::{Argument, Call, Flow, Label, Reference, Shape, Word};
use dsm_runtime::{Declaration, Input, MAX_OPERATORS, OperatorSpec, Place, Problem, ProblemKind, Role, Subject, expr};

/// An input and where it is written. It is none if its error has been reported.
pub(super) type Link = (Option<Input>, Site);

/// How deep calls may lie in one another, with those in definitions. It bounds the stack.
const MAX_DEPTH: usize = 128;

impl<'a> Lowering<'a> {
    /// Makes the operators of a flow, and gives the last one's first output. That one is named after `names`, if any,
    /// which are as the package has them.
    pub(super) fn flow(&mut self, scope: &Scope<'a>, flow: &'a Flow, names: &[Word]) -> Option<Input> {
        let names_after = |calls: usize| if calls == flow.pipes.len() { names } else { &[] };
        let mut link = match &flow.head.shape {
            Shape::Name(reference) => (self.stream(scope, reference), reference.site),
            Shape::Call(call) => (self.call(scope, call, None, names_after(0)), call.name.site),
            _ => {
                self.findings.report(flow.head.site, Problem::new("expected a stream or an operator's call"));
                (None, flow.head.site)
            }
        };
        for (index, call) in flow.pipes.iter().enumerate() {
            if index > 0 || matches!(flow.head.shape, Shape::Call(_)) {
                self.demands.first_output(&link);
            }
            link = (self.call(scope, call, Some(link), names_after(index + 1)), call.name.site);
        }
        link.0
    }

    fn call(&mut self, scope: &Scope<'a>, call: &'a Call, piped: Option<Link>, names: &[Word]) -> Option<Input> {
        if self.findings.is_full() || self.network.operators.len() > MAX_OPERATORS {
            return None;
        }
        let problem = match call.query {
            _ if self.depth == MAX_DEPTH => Problem::new(format!("calls are nested more than {MAX_DEPTH} deep")),
            Some(_) if scope.instance.is_some() => Problem::new("a query cannot stand in an operator's definition"),
            Some(body) => return self.query(scope, body, piped.map(|(input, _)| input), names),
            None => {
                self.depth += 1;
                let output = match self.defined_operator(scope, call) {
                    Some(key) => self.call_defined(scope, call, &key, piped, names),
                    None => self.call_built_in(scope, call, piped, names),
                };
                self.depth -= 1;
                return output;
            }
        };
        self.findings.report(call.name.site, problem);
        None
    }

    fn unknown_operator(&self, scope: &Scope<'a>, name: &Reference, unknown: Problem) -> Problem {
        let Ok(key) = scope.resolve(name) else { return unknown };
        if self.functions.contains(&key) {
            return Problem::new(format!("`{}` is a function, not an operator", name.name))
                .hint("use it in `map` or `filter`");
        }
        let among_defined = scope.unknown("operator", &key, self.definitions.keys(), &[]);
        let is_near = |problem: &Problem| matches!(problem.kind, ProblemKind::UnknownName { suggestion: Some(_) });
        let is_elsewhere = self.definitions.keys().any(|(_, defined)| *defined == name.name);
        if is_elsewhere || is_near(&among_defined) || name.package.is_some() { among_defined } else { unknown }
    }

    fn call_built_in(
        &mut self,
        scope: &Scope<'a>,
        call: &'a Call,
        piped: Option<Link>,
        names: &[Word],
    ) -> Option<Input> {
        let kind = built_in_name(&call.name);
        if self.findings.lacks_plugins && self.catalogue.get(&kind).is_none() {
            return None;
        }
        let found = self.catalogue.find(&kind).map_err(|problem| self.unknown_operator(scope, &call.name, problem));
        let declaration = found.map_err(|problem| self.findings.report(call.name.site, problem)).ok()?;
        let unlabelled = call.arguments.iter().filter(|argument| matches!(argument.label, Label::None));
        let mut positional: Vec<&Flow> = unlabelled.map(|argument| &argument.flow).collect();
        let count = self.count_inputs(scope, declaration, &positional, usize::from(piped.is_some()));
        let inputs = positional.split_off(positional.len() - count);
        let mut links: Vec<Link> =
            inputs.into_iter().map(|flow| self.argument_input(scope, flow)).chain(piped).collect();
        let stream_options: Vec<&Argument> =
            call.arguments.iter().filter(|argument| self.is_stream_option(scope, declaration, argument)).collect();
        links.extend(stream_options.iter().map(|argument| self.argument_input(scope, &argument.flow)));
        self.note_call(call.name.site, links.iter().filter_map(|(input, _)| input.as_ref()));

        let arguments = arguments::read(call, declaration, positional.len(), self.writer(scope));
        let report = |mistakes: Vec<(Site, Problem)>| {
            mistakes.into_iter().for_each(|(site, problem)| self.findings.report(site, problem));
        };
        let arguments = arguments.map_err(report).ok()?;
        let mut spec = OperatorSpec::new(&kind, "");
        spec.package = scope.package.into();
        spec.params = arguments.params;
        for argument in stream_options {
            if let Label::Option(name) = &argument.label {
                spec.params.remove(&name.text);
            }
        }
        self.name_inputs(declaration, &links, &mut spec);
        // A link in error leads to no operator, so the checker still reads the parameters, and goes no further.
        let nowhere = Input { from: String::new(), output: 0, queue: None };
        spec.inputs = links.iter().map(|(input, _)| input.as_ref().unwrap_or(&nowhere).clone()).collect();
        spec.name = match names.first() {
            Some(name) if !self.follows_to_nothing(scope, name) => qualified(scope.package, &name.text),
            _ => self.invent_name(scope, &spec),
        };

        for argument in &call.arguments {
            if let Label::Definition(field) = &argument.label {
                self.note_field(&spec.name, &field.text, field.site);
            }
        }
        let subject = Subject::Operator(spec.name.clone());
        let inputs = links.iter().enumerate().map(|(index, &(_, site))| (Place::Input(index), scope.origin(site)));
        for (place, origin) in
            arguments.origins.into_iter().chain(inputs).chain([(Place::Whole, scope.origin(call.name.site))])
        {
            self.origins.note(subject.clone(), place, origin);
        }
        if !names.is_empty() {
            self.demands.outputs.push((spec.name.clone(), names.iter().map(|name| name.site).collect()));
        }
        // The checker cannot say where the limit was passed.
        if self.network.operators.len() == MAX_OPERATORS {
            let problem = Problem::new(format!("a network can have at most {MAX_OPERATORS} operators"));
            self.findings.report(call.name.site, problem);
        }
        let output = Input { from: spec.name.clone(), output: 0, queue: None };
        self.network.operators.push(spec);
        Some(output)
    }

    /// Whether this is an option such as `expect: devices`, whose value is a stream.
    fn is_stream_option(&self, scope: &Scope<'a>, declaration: &Declaration, argument: &Argument) -> bool {
        let Label::Option(name) = &argument.label else { return false };
        let is_stream = match &argument.flow.head.shape {
            Shape::Name(reference) => self.is_stream(scope, reference),
            Shape::Call(call) => self.is_operator(scope, call),
            _ => false,
        };
        is_stream && declaration.parameter(&name.text).is_some_and(|parameter| parameter.role == Role::ValueOrInput)
    }

    /// Tells an operator whose body names its inputs how the call spells them: an alias, say, or an output of `split`.
    fn name_inputs(&self, declaration: &Declaration, links: &[Link], spec: &mut OperatorSpec) {
        let Some(parameter) = declaration.parameters.iter().find(|parameter| parameter.role == Role::InputNames) else {
            return;
        };
        let spelling = |(input, site): &Link| {
            let text = self.sources.text(*site);
            let is_call = (text == "scep" || self.catalogue.get(text).is_some())
                && input.as_ref().is_some_and(|input| input.from.starts_with(&format!("{text}_")));
            input.as_ref().map_or("_".into(), |input| {
                if is_call { expr::quote_name(&input.from).into_owned() } else { text.into() }
            })
        };
        let names: Vec<String> = links.iter().map(spelling).collect();
        let differs = |name: &String, input: &Input| input.from != *name || self.instances.outputs.contains(name);
        if names.iter().zip(links).any(|(name, (input, _))| input.as_ref().is_some_and(|input| differs(name, input))) {
            spec.params.entry(parameter.name.clone()).or_insert(names.into());
        }
    }

    /// Whether a name was defined twice, so that no operator can have it.
    pub(super) fn follows_to_nothing(&self, scope: &Scope<'a>, name: &Word) -> bool {
        matches!(self.streams.get(&(scope.package.into(), name.text.clone())), Some(Stream::Broken))
    }

    pub(super) fn invent_name(&mut self, scope: &Scope<'a>, spec: &OperatorSpec) -> String {
        self.names.invent(&OperatorSpec { kind: scope.full_name(&spec.kind), ..spec.clone() })
    }

    fn is_operator(&self, scope: &Scope<'a>, call: &Call) -> bool {
        call.query.is_some()
            || self.defined_operator(scope, call).is_some()
            || self.catalogue.get(&built_in_name(&call.name)).is_some()
    }

    fn is_function(&self, scope: &Scope<'a>, name: &Reference) -> bool {
        let built_in = built_in_name(name);
        scope.resolve(name).is_ok_and(|key| self.functions.contains(&key))
            || expr::function_names().any(|it| it == built_in)
    }

    pub(super) fn argument_input(&mut self, scope: &Scope<'a>, flow: &'a Flow) -> Link {
        let call = flow.last_call();
        let link = (self.flow(scope, flow, &[]), call.map_or(flow.site, |call| call.name.site));
        if call.is_some() {
            self.demands.first_output(&link);
        }
        link
    }

    /// How many of the last positional arguments are inputs, when `piped` inputs follow them.
    fn count_inputs(&self, scope: &Scope<'a>, declaration: &Declaration, positional: &[&Flow], piped: usize) -> usize {
        let parameters = || declaration.parameters.iter().filter(|parameter| parameter.positional);
        let room =
            if parameters().any(|parameter| parameter.kind.is_list()) { usize::MAX } else { parameters().count() };
        let is_input = |(taken, flow): &(usize, &&Flow)| {
            let (certain, possible) = match &flow.head.shape {
                _ if !flow.pipes.is_empty() => (true, true),
                Shape::Name(reference) => (self.is_stream(scope, reference), true),
                Shape::Call(call) => (self.is_operator(scope, call), !self.is_function(scope, &call.name)),
                _ => (false, false),
            };
            // What can be nothing else is taken for a misspelt stream.
            let needed = taken + piped < *declaration.inputs.start() || positional.len() - taken > room;
            // Streams past the limit of an operator that takes several are inputs too, so that the checker names the limit.
            let most = *declaration.inputs.end();
            if taken + piped < most { certain || possible && needed } else { certain && most > 1 }
        };
        positional.iter().rev().enumerate().take_while(is_input).count()
    }
}

/// The name without any `builtin.` before it.
fn built_in_name(name: &Reference) -> String {
    if name.package.as_deref() == Some(expr::BUILT_IN) { name.name.clone() } else { name.dotted() }
}
