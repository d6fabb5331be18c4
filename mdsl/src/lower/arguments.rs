//! The arguments of a call that are not inputs, to the parameters that its declaration lists.

use crate::findings::Findings;
use crate::origins::Origin;
use crate::source::{Site, Sources};
use crate::syntax::{Call, Flow, Label, Shape, Word};
use dsm_runtime::expr::{self, Syntax};
use dsm_runtime::{Declaration, Kind, Param, Parameter, Place, Problem, Value};
use std::collections::BTreeMap;

pub(super) struct Arguments<'a> {
    pub params: BTreeMap<String, Param>,
    pub origins: Vec<(Place, Origin)>,
    kind: &'a str,
    declaration: &'a Declaration,
    sources: &'a Sources,
}

type Outcome = Result<(), (Site, Problem)>;

impl<'a> Arguments<'a> {
    /// Reads the labelled arguments, and the first `positional` of the others. None if one of them is in error.
    pub fn read(
        call: &'a Call,
        declaration: &'a Declaration,
        positional: usize,
        sources: &'a Sources,
        findings: &mut Findings,
    ) -> Option<Self> {
        let mut this =
            Self { params: BTreeMap::new(), origins: Vec::new(), kind: &call.name.text, declaration, sources };
        let mut position = 0;
        let mut sound = true;
        for argument in &call.arguments {
            let outcome = match &argument.label {
                Label::Option(name) => this.option(name, &argument.flow),
                Label::Definition(name) => this.definition(name, &argument.flow),
                Label::None => {
                    position += 1;
                    if position > positional { Ok(()) } else { this.positional(position - 1, &argument.flow) }
                }
            };
            if let Err((site, problem)) = outcome {
                findings.report(site, problem);
                sound = false;
            }
        }
        sound.then_some(this)
    }

    fn option(&mut self, name: &Word, flow: &Flow) -> Outcome {
        let Some(parameter) = self.declaration.parameter(&name.text) else {
            let mut problem =
                Problem::unknown("option", &name.text, self.declaration.parameters.iter().map(|known| &known.name));
            problem.message = format!("`{}` has no option `{}`", self.kind, name.text);
            return Err((name.site, problem));
        };
        self.vacant(parameter, name.site)?;
        match &flow.head.shape {
            Shape::List(items) if parameter.kind.is_list() && flow.pipes.is_empty() => {
                self.params.insert(name.text.clone(), Param::List(Vec::new()));
                items.iter().try_for_each(|&item| self.push(parameter, item))
            }
            _ => self.set(parameter, flow),
        }
    }

    fn definition(&mut self, name: &Word, flow: &Flow) -> Outcome {
        let is_option = self.declaration.parameter(&name.text).is_some();
        match self.declaration.parameters.iter().find(|parameter| parameter.kind == Kind::Definitions) {
            Some(parameter) => self.push(parameter, name.site.to(flow.site)),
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
            Some((_, parameter)) if parameter.kind.is_list() => match flow.head.shape {
                Shape::Enumeration(name, values) if flow.pipes.is_empty() => {
                    let object = format!("{{{}: [{}]}}", self.sources.text(name), self.sources.text(values));
                    self.push_text(parameter, object, flow.site.into())
                }
                _ => self.push(parameter, flow.site),
            },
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
        if self.params.contains_key(&parameter.name) { Err(given_twice(parameter, site)) } else { Ok(()) }
    }

    /// Adds an item to a list.
    fn push(&mut self, parameter: &Parameter, site: Site) -> Outcome {
        self.push_text(parameter, self.sources.text(site).into(), Origin { site, verbatim: true })
    }

    fn push_text(&mut self, parameter: &Parameter, text: String, origin: Origin) -> Outcome {
        let Param::List(items) = self.params.entry(parameter.name.clone()).or_insert(Param::List(Vec::new())) else {
            return Err(given_twice(parameter, origin.site));
        };
        self.origins.push((Place::Parameter(parameter.name.clone(), items.len()), origin));
        items.push(Param::Text(text));
        Ok(())
    }

    fn set(&mut self, parameter: &Parameter, flow: &Flow) -> Outcome {
        let verbatim = |site| (Param::Text(self.sources.text(site).into()), Origin { site, verbatim: true });
        let site = flow.site;
        let (param, origin) = match parameter.kind {
            Kind::Body if matches!(flow.head.shape, Shape::Braces) && flow.pipes.is_empty() => {
                verbatim(Site { start: site.start + 1, end: site.end - 1, ..site })
            }
            Kind::Body => return Err((site, Problem::new(format!("`{}` needs a body in braces here", self.kind)))),
            Kind::Word(words) => constant(self.sources.text(site), site, false, words),
            Kind::DurationOrNever => constant(self.sources.text(site), site, true, &[Kind::NEVER]),
            kind if kind.is_constant() => constant(self.sources.text(site), site, kind == Kind::Duration, &[]),
            _ => verbatim(site),
        };
        self.params.insert(parameter.name.clone(), param);
        self.origins.push((Place::Parameter(parameter.name.clone(), 0), origin));
        Ok(())
    }
}

fn given_twice(parameter: &Parameter, site: Site) -> (Site, Problem) {
    (site, Problem::new(format!("`{}` is given twice", parameter.name)))
}

/// A constant as a plain value where it can be one, since that reads best in Lua. `words` need no quotes.
pub(super) fn constant(text: &str, site: Site, is_duration: bool, words: &[&str]) -> (Param, Origin) {
    let param = match expr::parse(text).map(|ast| ast.syntax) {
        Ok(Syntax::Literal(Value::Bool(value))) => Param::Bool(value),
        Ok(Syntax::Literal(Value::Int(value))) => Param::Int(value),
        Ok(Syntax::Literal(Value::Float(value))) => Param::Float(value),
        Ok(Syntax::Literal(Value::Text(value))) if !is_duration => Param::Text(value.to_string()),
        Ok(Syntax::Duration(_)) if is_duration => Param::Text(text.into()),
        _ if words.contains(&text) => Param::Text(text.into()),
        _ => return (Param::Expr(text.into()), Origin { site, verbatim: true }),
    };
    (param, site.into())
}
