//! The grammar's pairs, to the syntax tree.

use super::grammar::Rule;
use super::{
    Argument, Call, Field, Flow, Form, Label, Reference, Rules, Setting, Shape, TypeName, TypeShape, Value, Word,
};
use crate::source::Site;
use dsm_runtime::expr::{Ast, Syntax, TreeReader};
use dsm_runtime::{Problem, Span};
use std::sync::LazyLock;

type Pair<'a> = pest::iterators::Pair<'a, Rule>;
pub type Built<T> = Result<T, (Site, Problem)>;

static READER: LazyLock<TreeReader<Rule>> = LazyLock::new(|| TreeReader::new(Rule::all_rules()));

/// The rules that end in something optional, and so take the gap after them too.
const OPEN_ENDED: [Rule; 9] = [
    Rule::flow,
    Rule::expression,
    Rule::reference,
    Rule::lambda,
    Rule::field,
    Rule::special,
    Rule::parameter,
    Rule::function,
    Rule::names,
];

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

pub fn required<'a>(pair: &Pair<'a>, rule: Rule) -> Pair<'a> {
    child(pair, rule).expect("the grammar demands this part")
}

fn first<'a>(pair: &Pair<'a>) -> Pair<'a> {
    pair.clone().into_inner().next().expect("the grammar demands a part")
}

impl Builder {
    pub fn range(self, span: Span) -> Site {
        Site { file: self.file, start: self.offset + span.start, end: self.offset + span.end }
    }

    /// Leaves out any gap at the end.
    pub fn site(self, pair: &Pair) -> Site {
        let whole = self.range(pair.as_span().start()..pair.as_span().end());
        let last = OPEN_ENDED.contains(&pair.as_rule()).then(|| pair.clone().into_inner().next_back()).flatten();
        last.map_or(whole, |last| whole.to(self.site(&last)))
    }

    pub fn first_name(self, pair: &Pair) -> Word {
        self.name(&required(pair, Rule::name))
    }

    fn name(self, pair: &Pair) -> Word {
        Word { text: pair.as_str().trim_matches('`').into(), site: self.site(pair) }
    }

    /// The spans count from the start of the pair.
    pub fn tree(self, pair: &Pair) -> Built<Ast> {
        READER.tree(pair.clone()).map_err(|problem| (self.site(pair).narrowed(problem.span.as_ref()), problem))
    }

    pub fn string(self, pair: &Pair) -> Built<Word> {
        let site = self.site(pair);
        match self.tree(pair)?.syntax {
            Syntax::Literal(value) => Ok(Word { text: value.as_text().unwrap_or_default().into(), site }),
            _ => Err((site, Problem::new("expected a string"))),
        }
    }

    fn reference(self, path: &Pair) -> Reference {
        Reference::of(children(path, Rule::name).map(|name| self.name(&name).text).collect(), self.site(path))
    }

    /// What is between a pair's braces.
    fn body(self, pair: &Pair) -> Site {
        self.site(&required(pair, Rule::braces)).inside()
    }

    fn settings(self, pair: &Pair) -> Built<Vec<Setting>> {
        let setting = |setting: Pair| Ok((self.name(&first(&setting)), self.flow(&required(&setting, Rule::flow))?));
        children(pair, Rule::setting).map(setting).collect()
    }

    /// Any statement that opens no block. A variable is still a [`Form::Streams`] here if its type is one word.
    pub fn statement(self, pair: &Pair) -> Built<Form> {
        let string = || self.string(&required(pair, Rule::string));
        Ok(match pair.as_rule() {
            Rule::import => Form::Import(string()?),
            Rule::plugin => Form::Plugin(string()?),
            Rule::zone => Form::Zone(string()?),
            Rule::test => Form::Test { name: string()?, body: self.body(pair) },
            Rule::prefix_statement => {
                let word = |rule| {
                    let part = required(pair, rule);
                    let text = part.as_str().strip_prefix('<').unwrap_or(part.as_str());
                    Word { text: text[..text.len() - 1].into(), site: self.site(&part) }
                };
                Form::Prefix { name: word(Rule::prefix_name), namespace: word(Rule::namespace) }
            }
            Rule::store => {
                let url = self.flow(&required(pair, Rule::flow))?;
                let location = (Word { text: "location".into(), site: url.site }, url);
                Form::Store(std::iter::once(location).chain(self.settings(pair)?).collect())
            }
            Rule::location => {
                let degrees = |part: Pair| part.as_str().parse().unwrap_or(f64::INFINITY);
                let degrees: Vec<f64> = children(pair, Rule::degrees).map(degrees).collect();
                Form::Location { latitude: degrees[0], longitude: degrees[1] }
            }
            Rule::connection => Form::Connection {
                name: self.first_name(pair),
                value: self.expression(&required(pair, Rule::expression))?,
                options: self.settings(pair)?,
            },
            Rule::function_statement => {
                let function = required(pair, Rule::function);
                Form::Function {
                    name: self.first_name(&function),
                    parameters: self.fields(&function, Rule::parameter)?,
                    body: self.expression(&required(&function, Rule::expression))?,
                }
            }
            Rule::result => {
                Form::Return(children(pair, Rule::flow).map(|flow| self.flow(&flow)).collect::<Built<_>>()?)
            }
            Rule::annotate => {
                Form::Annotate { stream: self.reference(&required(pair, Rule::path)), body: self.body(pair) }
            }
            Rule::rules => Form::Rules(Rules {
                name: child(pair, Rule::name).map(|name| self.name(&name).text),
                options: self.settings(pair)?,
                text: self.body(pair),
                site: self.site(&required(pair, Rule::rules_word)),
            }),
            _ => self.binding(pair)?,
        })
    }

    fn binding(self, pair: &Pair) -> Built<Form> {
        let ty = child(pair, Rule::path).map(|path| self.reference(&path));
        let listed = children(pair, Rule::names).flat_map(|names| children(&names, Rule::name));
        let names: Vec<Word> = listed.map(|name| self.name(&name)).collect();
        let flow = child(pair, Rule::flow).map(|flow| self.flow(&flow)).transpose()?;
        let plain = ty.as_ref().filter(|ty| ty.package.is_none());
        if let Some(keyword) = plain.filter(|ty| flow.is_none() && matches!(&*ty.name, "zone" | "import")) {
            return Err((names[0].site, Problem::new(format!("`{}` takes a string in double quotes", keyword.name))));
        }
        match child(pair, Rule::list_type).or_else(|| child(pair, Rule::record_type)) {
            Some(nested) => variable(self.type_name(&nested)?, names, flow),
            None => Ok(Form::Streams { ty, names, flow }),
        }
    }

    /// The children of this rule, which is `field` or `parameter`.
    pub fn fields(self, pair: &Pair, rule: Rule) -> Built<Vec<Field>> {
        children(pair, rule).map(|field| self.field(&field)).collect()
    }

    pub fn field(self, pair: &Pair) -> Built<Field> {
        let value = child(pair, Rule::expression).map(|value| self.expression(&value)).transpose()?;
        Ok(Field { ty: self.type_name(&first(pair))?, name: self.first_name(pair), value, site: self.site(pair) })
    }

    fn type_name(self, pair: &Pair) -> Built<TypeName> {
        let shape = match pair.as_rule() {
            Rule::list_type => TypeShape::List(Box::new(self.type_name(&first(pair))?)),
            Rule::record_type => TypeShape::Record(self.fields(pair, Rule::field)?),
            _ => TypeShape::Named(self.reference(pair)),
        };
        Ok(TypeName { shape, site: self.site(pair) })
    }

    fn expression(self, pair: &Pair) -> Built<Flow> {
        let head = self.value(pair)?;
        Ok(Flow { site: head.site, head, pipes: Vec::new() })
    }

    fn flow(self, pair: &Pair) -> Built<Flow> {
        let head = self.value(&first(pair))?;
        let piped = pair.clone().into_inner().skip(1).filter(|part| part.as_rule() != Rule::pipe);
        Ok(Flow { head, pipes: piped.map(|call| self.call(&call)).collect::<Built<_>>()?, site: self.site(pair) })
    }

    fn value(self, pair: &Pair) -> Built<Value> {
        let site = self.site(pair);
        let shape = match pair.as_rule() {
            Rule::call | Rule::query => Shape::Call(self.call(pair)?),
            Rule::braces => Shape::Braces,
            Rule::classes => Shape::Classes,
            Rule::enumeration => Shape::Enumeration(self.site(&first(pair)), self.body(pair)),
            _ => match self.tree(pair)? {
                Ast { syntax: Syntax::Name(path), .. } if !pair.as_str().starts_with('(') => {
                    Shape::Name(Reference::of(path, site))
                }
                ast => Shape::Expression(ast),
            },
        };
        Ok(Value { shape, site })
    }

    fn call(self, pair: &Pair) -> Built<Call> {
        match pair.as_rule() {
            Rule::query => {
                let name = Reference::of(vec!["scep".into()], self.site(&first(pair)));
                Ok(Call { name, arguments: Vec::new(), query: Some(self.body(pair)) })
            }
            Rule::call => {
                let arguments = children(pair, Rule::call_argument).map(|argument| self.argument(&argument));
                Ok(Call {
                    name: self.reference(&first(pair)),
                    arguments: arguments.collect::<Built<_>>()?,
                    query: None,
                })
            }
            _ => {
                let problem = Problem::new("expected a call after `|>`").hint(format!("write `{}(…)`", pair.as_str()));
                Err((self.site(pair), problem))
            }
        }
    }

    fn argument(self, pair: &Pair) -> Built<Argument> {
        let head = first(pair);
        let label = match head.as_rule() {
            Rule::label => Label::Option(self.name(&head)),
            Rule::name => Label::Definition(self.name(&head)),
            _ => Label::None,
        };
        let flow = match child(pair, Rule::classes) {
            Some(classes) => self.expression(&classes)?,
            None => self.flow(&required(pair, Rule::flow))?,
        };
        Ok(Argument { label, flow })
    }
}

/// A statement whose type makes it a variable.
pub fn variable(ty: TypeName, mut names: Vec<Word>, flow: Option<Flow>) -> Built<Form> {
    match flow.filter(|_| names.len() == 1) {
        Some(value) if ty.word() == Some("connection") => {
            Ok(Form::Connection { name: names.remove(0), value, options: Vec::new() })
        }
        Some(value) => Ok(Form::Variable { ty, name: names.remove(0), value }),
        None => {
            let hint = format!("write `{} {} = …;`", ty.word().unwrap_or("TYPE"), names[0].text);
            Err((names[0].site, Problem::new("a variable has one name and a value").hint(hint)))
        }
    }
}
