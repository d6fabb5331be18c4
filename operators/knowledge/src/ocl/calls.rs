//! Names, navigation, and the operations that follow `.` and `->`.

use super::parse::Parser;
use super::syntax::{Expr, Iteration, Many, Operation, Single, Ty, Typed, unsupported};
use crate::logic::{Arithmetic, EntityKind, Name, Node, Token, round_half_up};
use dsm_runtime::{Problem, Span, nearest};
use std::cmp::Ordering::{Greater, Less};

/// A name, the types of the source and the arguments, and that of the result.
type Signature = (&'static str, &'static [Ty], Ty, Operation);

const fn unary(function: fn(&Node) -> Option<Node>) -> Operation {
    Operation::Single(Single::Unary(function))
}

const AFTER_DOT: [Signature; 17] = [
    ("oclIsUndefined", &[Ty::Any], Ty::Boolean, Operation::IsUndefined),
    ("oclIsInvalid", &[Ty::Any], Ty::Boolean, Operation::IsInvalid),
    ("abs", &[Ty::Number], Ty::Number, unary(Node::abs)),
    ("floor", &[Ty::Number], Ty::Number, unary(|x| x.rounded(f64::floor))),
    ("round", &[Ty::Number], Ty::Number, unary(|x| x.rounded(round_half_up))),
    ("min", &[Ty::Number, Ty::Number], Ty::Number, Operation::Single(Single::Extreme(Less))),
    ("max", &[Ty::Number, Ty::Number], Ty::Number, Operation::Single(Single::Extreme(Greater))),
    ("div", &[Ty::Number, Ty::Number], Ty::Number, Operation::Single(Single::Arithmetic(Arithmetic::Quotient))),
    ("mod", &[Ty::Number, Ty::Number], Ty::Number, Operation::Single(Single::Arithmetic(Arithmetic::Remainder))),
    ("size", &[Ty::String], Ty::Number, unary(|x| Some(Node::Int(x.as_text()?.chars().count() as i64)))),
    ("concat", &[Ty::String, Ty::String], Ty::String, Operation::Single(Single::Concat)),
    ("substring", &[Ty::String, Ty::Number, Ty::Number], Ty::String, Operation::Single(Single::Substring)),
    ("toUpperCase", &[Ty::String], Ty::String, unary(|x| Some(Node::text(x.as_text()?.to_uppercase())))),
    ("toLowerCase", &[Ty::String], Ty::String, unary(|x| Some(Node::text(x.as_text()?.to_lowercase())))),
    ("toInteger", &[Ty::String], Ty::Number, unary(|x| x.as_text()?.parse().ok().map(Node::Int))),
    ("toReal", &[Ty::String], Ty::Number, unary(|x| Node::parse_number(x.as_text()?))),
    ("toString", &[Ty::Any], Ty::String, unary(|x| x.to_text().map(Node::text))),
];

const AFTER_ARROW: [Signature; 12] = [
    ("size", &[Ty::Any], Ty::Number, Operation::Many(Many::Size)),
    ("isEmpty", &[Ty::Any], Ty::Boolean, Operation::Many(Many::Empty(true))),
    ("notEmpty", &[Ty::Any], Ty::Boolean, Operation::Many(Many::Empty(false))),
    ("includes", &[Ty::Any, Ty::Any], Ty::Boolean, Operation::Many(Many::Includes(true))),
    ("excludes", &[Ty::Any, Ty::Any], Ty::Boolean, Operation::Many(Many::Includes(false))),
    ("includesAll", &[Ty::Any, Ty::Collection], Ty::Boolean, Operation::Many(Many::IncludesAll)),
    ("excludesAll", &[Ty::Any, Ty::Collection], Ty::Boolean, Operation::Many(Many::ExcludesAll)),
    ("count", &[Ty::Any, Ty::Any], Ty::Number, Operation::Many(Many::Count)),
    ("sum", &[Ty::Any], Ty::Number, Operation::Many(Many::Sum)),
    ("min", &[Ty::Any], Ty::Any, Operation::Many(Many::Extreme(Less))),
    ("max", &[Ty::Any], Ty::Any, Operation::Many(Many::Extreme(Greater))),
    ("asSet", &[Ty::Any], Ty::Collection, Operation::Many(Many::AsSet)),
];

/// A name, and the types of the body and of the result.
const ITERATIONS: [(&str, Ty, Ty, Iteration); 7] = [
    ("exists", Ty::Boolean, Ty::Boolean, Iteration::Exists),
    ("forAll", Ty::Boolean, Ty::Boolean, Iteration::ForAll),
    ("select", Ty::Boolean, Ty::Collection, Iteration::Select),
    ("reject", Ty::Boolean, Ty::Collection, Iteration::Reject),
    ("collect", Ty::Any, Ty::Collection, Iteration::Collect),
    ("one", Ty::Boolean, Ty::Boolean, Iteration::One),
    ("isUnique", Ty::Any, Ty::Boolean, Iteration::IsUnique),
];

pub(super) fn as_set(bag: Typed) -> Result<Typed, Problem> {
    let span = bag.span.clone();
    Typed::list(vec![bag], Ty::Collection, span, |bag| Expr::Call(Operation::Many(Many::AsSet), bag))
}

impl Parser<'_> {
    /// An expression that starts with a name.
    pub(super) fn named(&mut self) -> Result<Typed, Problem> {
        let implicit = self.variables.iter().rposition(|(name, _)| name.is_none());
        let source = |span: &Span| Typed::leaf(implicit.map_or(Expr::This, Expr::Variable), Ty::Any, span.clone());
        if *self.tokens.ahead(1) == Token::Symbol("(") {
            return self.after_dot(source(&self.tokens.span()));
        }
        let (name, span) = self.tokens.name("an expression")?;
        if self.tokens.sees(".") && *self.tokens.ahead(1) == Token::Word("allInstances".into()) {
            let class = self.names.resolve(&name, EntityKind::Class, &span)?;
            [".", "allInstances", "(", ")"].into_iter().try_for_each(|part| self.tokens.expect(part))?;
            return Ok(Typed::leaf(Expr::Instances(class), Ty::Collection, self.tokens.since(&span)));
        }
        let navigates = implicit.is_some() || self.about;
        let Name::Bare(bare) = &name else {
            let node = self.names.iri(&name, &span)?;
            if navigates && self.names.knows(&node, EntityKind::Property) {
                return navigate(source(&span), node, span);
            }
            return Ok(Typed::leaf(Expr::Constant(node), Ty::Individual, span));
        };
        if let Some(index) = self.variables.iter().rposition(|(name, _)| name.as_ref() == Some(bare)) {
            return Ok(Typed::leaf(Expr::Variable(index), self.variables[index].1, span));
        }
        let field = self.field(bare, &span);
        let wanted = implicit.is_some() || (self.about && field.is_none());
        let property = if wanted { self.names.find(bare, EntityKind::Property, &span)? } else { None };
        match (field, property, self.names.variable(bare)) {
            (Some(_), Some(_), _) => {
                let problem = Problem::new(format!("`{bare}` is both a field and a property"));
                Err(problem.hint(format!("write `self.{bare}`, or name the iterator, as in `x | x.{bare}`")).at(&span))
            }
            (Some(field), None, _) => Ok(field),
            (None, Some(property), _) => navigate(source(&span), property, span),
            (None, None, Some(value)) => Ok(Typed::leaf(Expr::Constant(value.clone()), Ty::of_node(&value), span)),
            (None, None, None) => {
                let variables = self.variables.iter().filter_map(|(name, _)| name.as_deref());
                let known = variables.chain(self.names.input().names());
                let individual = self.names.find(bare, EntityKind::Individual, &span)?;
                let individual = individual.ok_or_else(|| match navigates {
                    true => self.names.unknown(bare, EntityKind::Property, known).at(&span),
                    false => Problem::unknown("name", bare, known).at(&span),
                })?;
                Ok(Typed::leaf(Expr::Constant(individual), Ty::Individual, span))
            }
        }
    }

    fn field(&self, name: &str, span: &Span) -> Option<Typed> {
        let index = self.names.input().index_of(name)?;
        Some(Typed::leaf(Expr::Field(index), Ty::of_field(self.names.input().fields()[index].ty), span.clone()))
    }

    pub(super) fn calls(&mut self, mut source: Typed) -> Result<Typed, Problem> {
        loop {
            source = match () {
                () if self.tokens.eat(".") => self.after_dot(source)?,
                () if self.tokens.eat("->") => self.after_arrow(source)?,
                () => return Ok(source),
            };
        }
    }

    fn after_dot(&mut self, source: Typed) -> Result<Typed, Problem> {
        let (name, span) = self.tokens.name("a property or an operation")?;
        if !self.tokens.eat("(") {
            return self.property(source, &name, &span);
        }
        match self.tokens.source(&span) {
            "oclIsKindOf" => {
                self.refuse_bare_tuple(&source)?;
                let kind = self.kind()?;
                self.tokens.expect(")")?;
                let span = self.tokens.since(&source.span);
                Typed::of([source], Ty::Boolean, span, |[source]| Expr::IsKindOf(source.into(), kind))
            }
            name => match AFTER_DOT.iter().find(|(known, ..)| *known == name) {
                Some(signature) => self.operation(source, signature),
                None if arrow_names().any(|known| known == name) => {
                    Err(Problem::new(format!("`{name}` is an operation of collections"))
                        .hint(format!("write `->{name}(…)`"))
                        .at(&span))
                }
                None => Err(unknown(name, AFTER_DOT.iter().map(|(known, ..)| *known).chain(["oclIsKindOf"])).at(&span)),
            },
        }
    }

    fn refuse_bare_tuple(&self, source: &Typed) -> Result<(), Problem> {
        if matches!(source.expr, Expr::This) && !self.about {
            let problem = Problem::new("the store knows nothing of the tuple itself");
            return Err(problem.hint("start from an `iri` field, or name one with `about:`").at(&source.span));
        }
        Ok(())
    }

    fn property(&mut self, source: Typed, name: &Name, span: &Span) -> Result<Typed, Problem> {
        let whole = self.tokens.since(&source.span);
        if let (Expr::This, Name::Bare(bare)) = (&source.expr, name) {
            if let Some(field) = self.field(bare, &whole) {
                return Ok(field);
            }
            if !self.about {
                return Err(Problem::unknown("field", bare, self.names.input().names()).at(span));
            }
            if self.names.find(bare, EntityKind::Property, span)?.is_none() {
                return Err(self.names.unknown(bare, EntityKind::Property, self.names.input().names()).at(span));
            }
        }
        self.refuse_bare_tuple(&source)?;
        if source.ty != Ty::Collection {
            source.must_be(Ty::Individual).map_err(|problem| problem.hint("only an `iri` leads into the store"))?;
        }
        navigate(source, self.names.resolve(name, EntityKind::Property, span)?, whole)
    }

    fn after_arrow(&mut self, source: Typed) -> Result<Typed, Problem> {
        let span = self.tokens.span();
        let name = self.word("an operation of collections")?;
        if let Some(signature) = AFTER_ARROW.iter().find(|(known, ..)| *known == name) {
            self.tokens.expect("(")?;
            return self.operation(source, signature);
        }
        let found = ITERATIONS.iter().find(|(known, ..)| *known == name);
        let &(_, body_type, ty, iteration) = found.ok_or_else(|| unknown(&name, arrow_names()).at(&span))?;
        self.tokens.expect("(")?;
        let outer = self.variables.len();
        let iterators = self.iterators()?;
        let pairs = iterators.len() == 2 && matches!(iteration, Iteration::Exists | Iteration::ForAll);
        if iterators.len() > 1 && !pairs {
            return Err(unsupported(&format!("`{name}` with {} iterators", iterators.len())).at(&span));
        }
        // Two iterators both run over the source, which a hidden variable then holds.
        self.variables.extend(pairs.then(|| (Some(String::new()), Ty::Any)));
        self.variables.extend(iterators);
        let body = self.typed(body_type)?;
        self.variables.truncate(outer);
        self.tokens.expect(")")?;
        let span = self.tokens.since(&source.span);
        let over =
            |source, body| Typed::of([source, body], ty, span.clone(), |parts| Expr::Iterate(iteration, parts.into()));
        if !pairs {
            return over(source, body);
        }
        let held = || Typed::leaf(Expr::Variable(outer), Ty::Any, span.clone());
        Typed::of([source, over(held(), over(held(), body)?)?], ty, span.clone(), |parts| Expr::Let(parts.into()))
    }

    /// The variables before `|`, or one without a name.
    fn iterators(&mut self) -> Result<Vec<(Option<String>, Ty)>, Problem> {
        if !matches!(self.tokens.ahead(1), Token::Symbol("|" | "," | ":")) {
            return Ok(vec![(None, Ty::Any)]);
        }
        let mut iterators = Vec::new();
        while iterators.is_empty() || self.tokens.eat(",") {
            let name = self.word("an iterator's name")?;
            iterators.push((Some(name), if self.tokens.eat(":") { self.declared_type()? } else { Ty::Any }));
        }
        self.tokens.expect("|").map(|()| iterators)
    }

    /// Takes the arguments, after their opening bracket.
    fn operation(&mut self, source: Typed, &(name, types, ty, operation): &Signature) -> Result<Typed, Problem> {
        let start = source.span.clone();
        let operands: Vec<Typed> = std::iter::once(source).chain(self.expressions(")")?).collect();
        let span = self.tokens.since(&start);
        if operands.len() != types.len() {
            let count = ["no arguments", "one argument", "two arguments"][types.len() - 1];
            return Err(Problem::new(format!("`{name}` takes {count}")).at(&span));
        }
        operands.iter().zip(types).try_for_each(|(operand, ty)| operand.must_be(*ty))?;
        Typed::list(operands, ty, span, |operands| Expr::Call(operation, operands))
    }
}

fn navigate(source: Typed, property: Node, span: Span) -> Result<Typed, Problem> {
    Typed::of([source], Ty::Any, span, |[source]| Expr::Navigate(source.into(), property))
}

fn arrow_names() -> impl Iterator<Item = &'static str> {
    AFTER_ARROW.iter().map(|(name, ..)| *name).chain(ITERATIONS.iter().map(|(name, ..)| *name))
}

fn unknown(name: &str, known: impl Iterator<Item = &'static str>) -> Problem {
    let problem = unsupported(&format!("the operation `{name}`"));
    match nearest(name, known) {
        Some(meant) => problem.hint(format!("did you mean `{meant}`?")),
        None => problem,
    }
}
