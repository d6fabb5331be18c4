//! The arguments of a call that are not inputs, to the parameters that its declaration lists.

use super::scope::Binding;
use super::written::{Edit, Writer, Written};
use crate::origins::Origin;
use crate::source::Site;
use crate::syntax::{Call, Flow, Label, Shape, Word};
use dsm_runtime::expr::{self, Ast, Syntax};
use dsm_runtime::{Declaration, Kind, Param, Parameter, Place, Problem, Role, Value};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Default)]
pub(super) struct Parameters {
    pub params: BTreeMap<String, Param>,
    pub origins: Vec<(Place, Origin)>,
}

struct Arguments<'a> {
    read: Parameters,
    kind: &'a str,
    declaration: &'a Declaration,
    writer: Writer<'a>,
}

type Outcome = Result<(), (Site, Problem)>;

/// Reads the labelled arguments, and the first `positional` of the others.
pub(super) fn read(
    call: &Call,
    declaration: &Declaration,
    positional: usize,
    writer: Writer<'_>,
) -> Result<Parameters, Vec<(Site, Problem)>> {
    let mut arguments = Arguments { read: Parameters::default(), kind: &call.name.name, declaration, writer };
    let mut position = 0;
    let mut mistakes = Vec::new();
    for (index, argument) in call.arguments.iter().enumerate() {
        let outcome = match &argument.label {
            Label::Option(prefix) if index == 0 && positional == 0 && arguments.is_class(prefix, &argument.flow) => {
                arguments.class(prefix.site.to(argument.flow.site))
            }
            Label::Option(name) => arguments.option(name, &argument.flow),
            Label::Definition(name) => arguments.definition(name, &argument.flow),
            Label::None => {
                position += 1;
                if position > positional { Ok(()) } else { arguments.positional(position - 1, &argument.flow) }
            }
        };
        mistakes.extend(outcome.err());
    }
    if mistakes.is_empty() { Ok(arguments.read) } else { Err(mistakes) }
}

impl<'a> Arguments<'a> {
    /// Whether what reads as an option is a prefixed name, such as `brick:AHU`, in a place for a class.
    fn is_class(&self, prefix: &Word, flow: &Flow) -> bool {
        let takes_class = self.declaration.parameters.first().is_some_and(|first| first.role == Role::Classes);
        takes_class && flow.site.start == prefix.site.end + 1 && self.declaration.parameter(&prefix.text).is_none()
    }

    fn class(&mut self, site: Site) -> Outcome {
        let name = &self.declaration.parameters[0].name;
        self.read.params.insert(name.clone(), Param::Text(self.writer.sources.text(site).into()));
        self.read.origins.push((Place::Parameter(name.clone(), 0), self.writer.scope.origin(site)));
        Ok(())
    }

    /// The parameter whose definitions name classes, if there is one.
    fn class_definitions(&self) -> Option<&'a Parameter> {
        let is_it = |parameter: &&Parameter| parameter.role == Role::Classes && parameter.kind == Kind::Definitions;
        self.declaration.parameters.iter().find(is_it)
    }

    fn option(&mut self, name: &Word, flow: &Flow) -> Outcome {
        let Some(parameter) = self.declaration.parameter(&name.text) else {
            if let Some(parameter) = self.class_definitions() {
                return self.push(parameter, self.writer.definition(name, flow));
            }
            let mut problem =
                Problem::unknown("option", &name.text, self.declaration.parameters.iter().map(|known| &known.name));
            problem.message = format!("`{}` has no option `{}`", self.kind, name.text);
            return Err((name.site, problem));
        };
        self.vacant(parameter, name.site)?;
        self.set(parameter, flow)
    }

    fn definition(&mut self, name: &Word, flow: &Flow) -> Outcome {
        if let Some(parameter) = self.class_definitions() {
            return self.push(parameter, self.writer.definition(name, flow));
        }
        let is_option = self.declaration.parameter(&name.text).is_some();
        match self.declaration.parameters.iter().find(|parameter| parameter.kind == Kind::Definitions) {
            Some(parameter) => self.push(parameter, self.writer.expression(name.site.to(flow.site))),
            None => {
                let hint = if is_option {
                    format!("an option is written `{}: …`", name.text)
                } else {
                    "compare with `==`".into()
                };
                Err((name.site.to(flow.site), Problem::new(format!("`{}` defines no fields", self.kind)).hint(hint)))
            }
        }
    }

    fn positional(&mut self, position: usize, flow: &Flow) -> Outcome {
        let parameters = self.declaration.parameters.iter().filter(|parameter| parameter.positional);
        match parameters.enumerate().find(|(index, parameter)| *index == position || parameter.kind.is_list()) {
            Some((_, parameter)) if parameter.kind.is_list() => self.push(parameter, self.writer.item(parameter, flow)),
            Some((_, parameter)) => self.vacant(parameter, flow.site).and_then(|()| self.set(parameter, flow)),
            None => {
                let problem = Problem::new(format!("`{}` has no place for this argument", self.kind));
                Err((flow.site, problem.hint(format!("write `{}`", self.usage()))))
            }
        }
    }

    /// The form of a call, without its options.
    fn usage(&self) -> String {
        let parameters = self.declaration.parameters.iter().filter_map(|parameter| match parameter.kind {
            Kind::Definitions => Some("name = value, …".into()),
            kind if parameter.positional => {
                Some(format!("{}{}", parameter.name, if kind.is_list() { ", …" } else { "" }))
            }
            _ => None,
        });
        let inputs = ["stream", "…"].into_iter().take(*self.declaration.inputs.end()).map(String::from);
        format!("{}({})", self.kind, parameters.chain(inputs).collect::<Vec<_>>().join(", "))
    }

    fn vacant(&self, parameter: &Parameter, site: Site) -> Outcome {
        if self.read.params.contains_key(&parameter.name) { Err(given_twice(parameter, site)) } else { Ok(()) }
    }

    /// Adds an item to a list.
    fn push(&mut self, parameter: &Parameter, Written { text, origin }: Written) -> Outcome {
        let Param::List(items) = self.read.params.entry(parameter.name.clone()).or_insert(Param::List(Vec::new()))
        else {
            return Err(given_twice(parameter, origin.position.site));
        };
        self.read.origins.push((Place::Parameter(parameter.name.clone(), items.len()), origin));
        items.push(Param::Text(text));
        Ok(())
    }

    fn set(&mut self, parameter: &Parameter, flow: &Flow) -> Outcome {
        if parameter.kind == Kind::Body && !matches!(flow.alone(), Some(Shape::Braces)) {
            return Err((flow.site, Problem::new(format!("`{}` needs a body in braces here", self.kind))));
        }
        let (param, origins) = self.writer.option(parameter, flow);
        self.read.params.insert(parameter.name.clone(), param);
        let place = |(index, origin)| (Place::Parameter(parameter.name.clone(), index), origin);
        self.read.origins.extend(origins.into_iter().enumerate().map(place));
        Ok(())
    }
}

fn given_twice(parameter: &Parameter, site: Site) -> (Site, Problem) {
    (site, Problem::new(format!("`{}` is given twice", parameter.name)))
}

impl Writer<'_> {
    /// A parameter's whole value, and the origin of each of its items.
    pub fn option(&self, parameter: &Parameter, flow: &Flow) -> (Param, Vec<Origin>) {
        let text = |written: Written| (Param::Text(written.text), written.origin);
        let (param, origin) = match (parameter.kind, flow.alone()) {
            (kind, Some(Shape::Expression(Ast { syntax: Syntax::List(items), .. })))
                if kind.is_list() && self.sources.text(flow.site).starts_with('[') =>
            {
                let (items, origins) =
                    items.iter().map(|item| text(self.expression(flow.site.part(&item.span)))).unzip();
                return (Param::List(items), origins);
            }
            (Kind::Body, Some(Shape::Braces)) if parameter.role == Role::ForeignBody => {
                text(self.splice(flow.site.inside(), Vec::new()))
            }
            (Kind::Body, Some(Shape::Braces)) => text(self.expression(flow.site.inside())),
            (Kind::Word(words), _) => self.constant(flow, false, words),
            (Kind::DurationOrNever, _) => self.constant(flow, true, &[Kind::NEVER]),
            (kind, _) if kind.is_constant() => self.constant(flow, kind == Kind::Duration, &[]),
            _ => text(self.expression(flow.site)),
        };
        (param, vec![origin])
    }

    /// `name = value`, whichever sign stands between them in the source. Prefixed names become a string.
    fn definition(&self, name: &Word, flow: &Flow) -> Written {
        let sign = Site { start: name.site.end, end: flow.site.start, ..name.site };
        let mut edits = vec![Edit::new(sign, " = ".into())];
        match flow.alone() {
            Some(Shape::Classes) => edits.push(Edit::new(flow.site, format!("\"{}\"", self.classes(flow)))),
            _ => edits.extend(self.edits(flow.site, &[])),
        }
        self.splice(name.site.to(flow.site), edits)
    }

    /// The text that prefixed names stand for.
    fn classes(&self, flow: &Flow) -> String {
        self.sources.text(flow.site).replace('/', " / ").split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// One of the items that a call gives by position.
    fn item(&self, parameter: &Parameter, flow: &Flow) -> Written {
        let origin = self.scope.origin(flow.site);
        if let Some(&Shape::Enumeration(name, values)) = flow.alone() {
            let text = format!("{{{}: [{}]}}", self.sources.text(name), self.expression(values).text);
            return Written { text, origin };
        }
        let written = self.expression(flow.site);
        let source = self.sources.text(flow.site);
        let is_bare = parameter.kind == Kind::Definitions
            && matches!(flow.alone(), Some(Shape::Name(it)) if it.package.is_none());
        // A parameter that stands alone names its field, unless its argument is a field.
        let is_field = expr::quote_name(&written.text) == written.text && !written.text.contains('.');
        if is_bare && written.text != source && !is_field {
            return Written { text: format!("{source} = {}", written.text), origin };
        }
        written
    }

    /// A constant as a plain value where it can be one, since that reads best in Lua. `words` need no quotes.
    pub fn constant(&self, flow: &Flow, is_duration: bool, words: &[&str]) -> (Param, Origin) {
        let source = self.sources.text(flow.site);
        let syntax = if let Some(Shape::Expression(ast)) = flow.alone() { Some(&ast.syntax) } else { None };
        let param = match syntax {
            _ if matches!(flow.alone(), Some(Shape::Classes)) => Param::Text(self.classes(flow)),
            Some(Syntax::Literal(Value::Bool(value))) => Param::Bool(*value),
            Some(Syntax::Literal(Value::Int(value))) => Param::Int(*value),
            Some(Syntax::Literal(Value::Float(value))) => Param::Float(*value),
            Some(Syntax::Literal(Value::Text(value))) if !is_duration => Param::Text(value.to_string()),
            Some(Syntax::Duration(_)) if is_duration => Param::Text(source.into()),
            _ if words.contains(&source) && self.scope.binding(source).is_none() => Param::Text(source.into()),
            _ => return self.computed(flow),
        };
        (param, self.scope.origin(flow.site))
    }

    /// A constant that the checker works out.
    pub fn computed(&self, flow: &Flow) -> (Param, Origin) {
        let Written { text, origin } = self.expression(flow.site);
        (Param::Expr(text), origin)
    }

    /// The argument for a parameter of the type `expression`.
    pub fn binding(&self, flow: &Flow) -> Binding {
        let Written { text, origin } = self.expression(flow.site);
        let is_compound = match flow.alone() {
            Some(Shape::Name(name)) => self.scope.binding(&name.dotted()).is_some_and(|outer| outer.is_compound),
            Some(Shape::Call(_)) => false,
            Some(Shape::Expression(ast)) => !matches!(ast.syntax, Syntax::List(_) | Syntax::Lambda(..)),
            _ => true,
        };
        Binding { text, is_compound, origin: Some(Arc::new(origin)) }
    }
}
