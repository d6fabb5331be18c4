//! Calls and pipes, to operators and their links.

use super::arguments::Arguments;
use super::{Lowering, qualified};
use crate::load::Unit;
use crate::source::Site;
use crate::syntax::{Argument, Call, Flow, Label, Shape, Word};
use dsm_runtime::{Declaration, Input, MAX_OPERATORS, OperatorSpec, Place, Problem, Role, Subject, expr};

/// An input and where it is written. It is none if its error has been reported.
type Link = (Option<Input>, Site);

impl<'a> Lowering<'a> {
    /// Makes the operators of a flow, and gives the last one's first output. That one is named after `names`, if any.
    pub(super) fn flow(&mut self, unit: &'a Unit, flow: &'a Flow, names: &'a [Word]) -> Option<Input> {
        let names_after = |calls: usize| if calls == flow.pipes.len() { names } else { &[] };
        let mut link = match &flow.head.shape {
            Shape::Name(reference) => (self.stream(unit, reference), reference.site),
            Shape::Call(call) => (self.call(unit, call, None, names_after(0)), call.name.site),
            _ => {
                self.findings.report(flow.head.site, Problem::new("expected a stream or an operator's call"));
                (None, flow.head.site)
            }
        };
        for (index, call) in flow.pipes.iter().enumerate() {
            if index > 0 || matches!(flow.head.shape, Shape::Call(_)) {
                self.demands.first_output(&link);
            }
            link = (self.call(unit, call, Some(link), names_after(index + 1)), call.name.site);
        }
        link.0
    }

    fn call(&mut self, unit: &'a Unit, call: &'a Call, piped: Option<Link>, names: &'a [Word]) -> Option<Input> {
        if self.findings.is_full() || self.network.operators.len() > MAX_OPERATORS {
            return None;
        }
        if let Some(body) = call.query {
            return self.query(unit, body, piped.map(|(input, _)| input), names);
        }
        let found = self.catalogue.find(&call.name.text);
        let declaration = found.map_err(|problem| self.findings.report(call.name.site, problem)).ok()?;
        let unlabelled = call.arguments.iter().filter(|argument| matches!(argument.label, Label::None));
        let mut positional: Vec<&Flow> = unlabelled.map(|argument| &argument.flow).collect();
        let count = self.count_inputs(unit, declaration, &positional, usize::from(piped.is_some()));
        let inputs = positional.split_off(positional.len() - count);
        let mut links: Vec<Link> =
            inputs.into_iter().map(|flow| self.argument_input(unit, flow)).chain(piped).collect();
        let stream_options: Vec<&Argument> =
            call.arguments.iter().filter(|argument| self.is_stream_option(unit, declaration, argument)).collect();
        links.extend(stream_options.iter().map(|argument| self.argument_input(unit, &argument.flow)));

        let arguments = Arguments::read(call, declaration, positional.len(), self.sources, self.findings)?;
        let mut spec = OperatorSpec::new(&call.name.text, "");
        spec.package = unit.package.clone();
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
            Some(name) if self.follows_to_nothing(unit, name) => self.names.invent(&spec),
            Some(name) => qualified(&unit.package, &name.text),
            None => self.names.invent(&spec),
        };

        let subject = Subject::Operator(spec.name.clone());
        let inputs = links.iter().enumerate().map(|(index, &(_, site))| (Place::Input(index), site.into()));
        for (place, origin) in
            arguments.origins.into_iter().chain(inputs).chain([(Place::Whole, call.name.site.into())])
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
    fn is_stream_option(&self, unit: &Unit, declaration: &Declaration, argument: &Argument) -> bool {
        let Label::Option(name) = &argument.label else { return false };
        let is_stream = match &argument.flow.head.shape {
            Shape::Name(reference) => self.is_stream(unit, reference),
            Shape::Call(call) => call.query.is_some() || self.catalogue.get(&call.name.text).is_some(),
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
        if names.iter().zip(links).any(|(name, (input, _))| input.as_ref().is_some_and(|input| input.from != *name)) {
            spec.params.entry(parameter.name.clone()).or_insert(names.into());
        }
    }

    /// Whether a name was defined twice, so that no operator can have it.
    pub(super) fn follows_to_nothing(&self, unit: &Unit, name: &Word) -> bool {
        matches!(self.streams[&super::key(unit, name)], super::streams::Stream::Broken)
    }

    fn argument_input(&mut self, unit: &'a Unit, flow: &'a Flow) -> Link {
        let call = flow.pipes.last().or(if let Shape::Call(call) = &flow.head.shape { Some(call) } else { None });
        let link = (self.flow(unit, flow, &[]), call.map_or(flow.site, |call| call.name.site));
        if call.is_some() {
            self.demands.first_output(&link);
        }
        link
    }

    /// How many of the last positional arguments are inputs, when `piped` inputs follow them.
    fn count_inputs(&self, unit: &Unit, declaration: &Declaration, positional: &[&Flow], piped: usize) -> usize {
        let parameters = || declaration.parameters.iter().filter(|parameter| parameter.positional);
        let room =
            if parameters().any(|parameter| parameter.kind.is_list()) { usize::MAX } else { parameters().count() };
        let is_input = |(taken, flow): &(usize, &&Flow)| {
            let (certain, possible) = match &flow.head.shape {
                _ if !flow.pipes.is_empty() => (true, true),
                Shape::Name(reference) => (self.is_stream(unit, reference), true),
                Shape::Call(Call { query: Some(_), .. }) => (true, true),
                Shape::Call(Call { name, .. }) => {
                    (self.catalogue.get(&name.text).is_some(), expr::function_names().all(|known| known != name.text))
                }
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
