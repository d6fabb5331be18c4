//! The grammar's pairs, to the syntax tree.

use super::grammar::Rule;
use super::{Argument, Call, Flow, Label, Reference, Rules, Shape, Statement, Value, Word};
use crate::source::Site;
use dsm_runtime::expr::{self, Syntax};
use dsm_runtime::{Problem, Span, VariableType};

type Pair<'a> = pest::iterators::Pair<'a, Rule>;
type Built<T> = Result<T, (Site, Problem)>;

/// Builds from text that starts at `offset` in `file`.
#[derive(Clone, Copy)]
pub struct Builder {
    pub file: usize,
    pub offset: usize,
}

pub fn children<'a>(pair: &Pair<'a>, rule: Rule) -> impl Iterator<Item = Pair<'a>> + use<'a> {
    pair.clone().into_inner().filter(move |child| child.as_rule() == rule)
}

pub fn child<'a>(pair: &Pair<'a>, rule: Rule) -> Option<Pair<'a>> {
    children(pair, rule).next()
}

fn required<'a>(pair: &Pair<'a>, rule: Rule) -> Pair<'a> {
    child(pair, rule).expect("the grammar demands this part")
}

impl Builder {
    pub fn range(self, span: Span) -> Site {
        Site { file: self.file, start: self.offset + span.start, end: self.offset + span.end }
    }

    /// A rule that ends in something optional takes the gap after it too, which is left out here.
    pub fn site(self, pair: &Pair) -> Site {
        let whole = self.range(pair.as_span().start()..pair.as_span().end());
        let open_ended = matches!(pair.as_rule(), Rule::flow | Rule::value | Rule::duration | Rule::call);
        pair.clone().into_inner().next_back().filter(|_| open_ended).map_or(whole, |last| whole.to(self.site(&last)))
    }

    pub fn first_name(self, pair: &Pair) -> Word {
        self.name(&required(pair, Rule::name))
    }

    fn name(self, pair: &Pair) -> Word {
        Word { text: pair.as_str().trim_matches('`').into(), site: self.site(pair) }
    }

    pub fn string(self, pair: &Pair) -> Built<Word> {
        let site = self.site(pair);
        match expr::parse(pair.as_str()).map_err(|problem| (site, problem))?.syntax {
            Syntax::Literal(value) => Ok(Word { text: value.as_text().unwrap_or_default().into(), site }),
            _ => Err((site, Problem::new("expected a string"))),
        }
    }

    fn reference(self, path: &Pair) -> Reference {
        let mut parts: Vec<String> = children(path, Rule::name).map(|name| self.name(&name).text).collect();
        let name = parts.pop().unwrap_or_default();
        Reference { package: (!parts.is_empty()).then(|| parts.join(".")), name, site: self.site(path) }
    }

    /// What is between a pair's braces.
    fn body(self, pair: &Pair) -> Site {
        let braces = self.site(&required(pair, Rule::braces));
        Site { start: braces.start + 1, end: braces.end - 1, ..braces }
    }

    pub fn statement(self, pair: Pair) -> Built<Statement> {
        match pair.as_rule() {
            Rule::import => Ok(Statement::Import(self.string(&required(&pair, Rule::string))?)),
            Rule::plugin => Ok(Statement::Plugin(self.string(&required(&pair, Rule::string))?)),
            Rule::prefix => {
                let word = |rule| {
                    let part = required(&pair, rule);
                    let text = part.as_str().strip_prefix('<').unwrap_or(part.as_str());
                    Word { text: text[..text.len() - 1].into(), site: self.site(&part) }
                };
                Ok(Statement::Prefix { name: word(Rule::prefix_name), namespace: word(Rule::namespace) })
            }
            Rule::store => {
                let value = |pair: &Pair| self.site(&required(pair, Rule::value));
                let location = (Word { text: "location".into(), site: value(&pair) }, value(&pair));
                let options = children(&pair, Rule::setting).map(|option| (self.first_name(&option), value(&option)));
                Ok(Statement::Store(std::iter::once(location).chain(options).collect()))
            }
            Rule::zone => Ok(Statement::Zone(self.string(&required(&pair, Rule::string))?)),
            Rule::test => {
                Ok(Statement::Test { name: self.string(&required(&pair, Rule::string))?, body: self.body(&pair) })
            }
            Rule::annotate => {
                Ok(Statement::Annotate { stream: self.reference(&required(&pair, Rule::path)), body: self.body(&pair) })
            }
            Rule::rules => {
                let braces = self.site(&required(&pair, Rule::braces));
                let option = |option: Pair| (self.first_name(&option), self.site(&required(&option, Rule::value)));
                Ok(Statement::Rules(Rules {
                    name: child(&pair, Rule::name).map(|name| self.name(&name).text),
                    options: children(&pair, Rule::setting).map(option).collect(),
                    text: Site { start: braces.start + 1, end: braces.end - 1, ..braces },
                    site: self.site(&required(&pair, Rule::rules_word)),
                }))
            }
            _ => self.binding(&pair),
        }
    }

    /// Variables and streams look alike, and the type tells them apart.
    fn binding(self, pair: &Pair) -> Built<Statement> {
        let ty = child(pair, Rule::path).map(|path| self.reference(&path));
        let listed = children(pair, Rule::names).flat_map(|names| children(&names, Rule::name));
        let names: Vec<Word> = listed.map(|name| self.name(&name)).collect();
        if let Some(name) = names.iter().find(|name| matches!(&*name.text, "null" | "true" | "false")) {
            return Err((name.site, Problem::new(format!("`{}` is reserved", name.text))));
        }
        let flow = child(pair, Rule::flow).map(|flow| self.flow(&flow)).transpose()?;
        let plain = ty.as_ref().filter(|ty| ty.package.is_none());
        if let Some(keyword) = plain.filter(|ty| flow.is_none() && matches!(&*ty.name, "zone" | "import")) {
            return Err((names[0].site, Problem::new(format!("`{}` takes a string in double quotes", keyword.name))));
        }
        let Some(ty) = plain.and_then(|ty| VariableType::named(&ty.name)) else {
            return Ok(Statement::Streams { ty, names, flow });
        };
        match (names.as_slice(), flow) {
            ([name], Some(flow)) => Ok(Statement::Variable { ty, name: name.clone(), value: flow.site }),
            _ => {
                let hint = format!("write `{} {} = …;`", ty.name(), names[0].text);
                Err((names[0].site, Problem::new("a variable has one name and a value").hint(hint)))
            }
        }
    }

    fn flow(self, pair: &Pair) -> Built<Flow> {
        let pipes = children(pair, Rule::call).map(|call| self.call(&call)).collect::<Built<_>>()?;
        Ok(Flow { head: self.value(&required(pair, Rule::value))?, pipes, site: self.site(pair) })
    }

    fn value(self, pair: &Pair) -> Built<Value> {
        let mut parts = pair.clone().into_inner();
        let shape = match parts.next().filter(|_| parts.next().is_none()) {
            Some(only) => match only.as_rule() {
                Rule::call if child(&only, Rule::arguments).or(child(&only, Rule::braces)).is_some() => {
                    Shape::Call(self.call(&only)?)
                }
                Rule::call if matches!(only.as_str().trim_end(), "null" | "true" | "false") => Shape::Other,
                Rule::call => Shape::Name(self.reference(&required(&only, Rule::path))),
                Rule::list => Shape::List(children(&only, Rule::value).map(|item| self.site(&item)).collect()),
                Rule::braces => Shape::Braces,
                _ => Shape::Other,
            },
            None => self.enumeration(pair).unwrap_or(Shape::Other),
        };
        Ok(Value { shape, site: self.site(pair) })
    }

    fn enumeration(self, value: &Pair) -> Option<Shape> {
        let mut parts = value.clone().into_inner();
        let name = parts.next()?;
        let braces = parts.next()?;
        let site = self.site(&braces);
        (name.as_rule() == Rule::string && braces.as_rule() == Rule::braces && parts.next().is_none())
            .then(|| Shape::Enumeration(self.site(&name), Site { start: site.start + 1, end: site.end - 1, ..site }))
    }

    fn call(self, pair: &Pair) -> Built<Call> {
        if let Some(word) = child(pair, Rule::scep_word) {
            return Ok(Call { name: self.name(&word), arguments: Vec::new(), query: Some(self.body(pair)) });
        }
        let name = self.name(&required(pair, Rule::path));
        let Some(arguments) = child(pair, Rule::arguments) else {
            let problem = Problem::new("expected a call after `|>`").hint(format!("write `{}(…)`", name.text));
            return Err((name.site, problem));
        };
        let arguments = children(&arguments, Rule::argument).map(|argument| self.argument(&argument));
        Ok(Call { name, arguments: arguments.collect::<Built<_>>()?, query: None })
    }

    fn argument(self, pair: &Pair) -> Built<Argument> {
        let label = match child(pair, Rule::name).map(|name| self.name(&name)) {
            Some(name) if child(pair, Rule::colon).is_some() => Label::Option(name),
            Some(name) => Label::Definition(name),
            None => Label::None,
        };
        Ok(Argument { label, flow: self.flow(&required(pair, Rule::flow))? })
    }
}
