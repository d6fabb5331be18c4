//! Rules in SWRL's syntax for people.

use super::builtins::SWRLB;
use super::program::field_of;
use super::rule::{Argument, MAX_ATOMS, Pattern, Rule, unsupported};
use crate::logic::{Dialect, EntityKind, Name, NameResolver, Node, RuleSource, Token, Tokens, terms};
use dsm_runtime::{Problem, Span};
use oxigraph::model::{Literal, NamedNode};
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

/// The prefixes of other tools' libraries of built-ins.
const LIBRARIES: [&str; 7] = ["sqwrl", "swrlx", "swrlm", "temporal", "abox", "tbox", "rbox"];

/// The classes and properties that bodies ask for. Whether one is known shows only once all heads have been read.
#[derive(Default)]
pub struct UsedPredicates(Vec<(Node, EntityKind, Span, Arc<RuleSource>)>);

impl UsedPredicates {
    pub fn check(&self, rules: &[Rule], names: &NameResolver<'_>) -> Result<(), Problem> {
        let heads = rules.iter().flat_map(|rule| &rule.head);
        let concluded: HashSet<&Node> = heads.map(Pattern::predicate).collect();
        for (node, role, span, origin) in &self.0 {
            if concluded.contains(node) || (*role == EntityKind::Property && field_of(node, names.input()).is_some()) {
                continue;
            }
            names.warn_if_unknown(node, *role, span);
            let unknown = |bare| {
                let others: BTreeSet<&str> = concluded.iter().filter_map(|node| node.as_text()).collect();
                Err(names.unknown(bare, *role, others.into_iter().chain(names.input().names())).at(span))
            };
            names.read(origin, node.as_text().map_or(Ok(()), unknown))?;
        }
        Ok(())
    }
}

pub fn rules(
    origin: &Arc<RuleSource>,
    names: &NameResolver<'_>,
    used: &mut UsedPredicates,
) -> Result<Vec<Rule>, Problem> {
    let tokens = Tokens::new(origin.text(), Dialect::Swrl, &|_| true)?;
    let mut parser = Parser { tokens, names, used, rule: Rule::new(origin.clone()) };
    let mut rules = Vec::new();
    while *parser.tokens.peek() != Token::End {
        parser.rule()?;
        rules.push(std::mem::replace(&mut parser.rule, Rule::new(origin.clone())));
    }
    Ok(rules)
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    names: &'a NameResolver<'a>,
    used: &'a mut UsedPredicates,
    rule: Rule,
}

impl Parser<'_> {
    fn rule(&mut self) -> Result<(), Problem> {
        if !self.arrow() {
            self.atoms(false)?;
            if !self.arrow() {
                return Err(self.tokens.expected("`^` and an atom, or `->` and the rule's head"));
            }
        }
        if matches!(self.tokens.peek(), Token::End | Token::Symbol(";" | ".")) {
            return Err(unsupported("a rule without a head")
                .hint("check a constraint with `ocl`")
                .at(&self.tokens.span()));
        }
        self.atoms(true)?;
        let _ = self.tokens.eat(";") || self.tokens.eat(".");
        Ok(())
    }

    fn arrow(&mut self) -> bool {
        self.tokens.eat("->") || self.tokens.eat("→")
    }

    fn atoms(&mut self, in_head: bool) -> Result<(), Problem> {
        self.atom(in_head)?;
        while ["^", "∧", ","].iter().any(|and| self.tokens.eat(and)) {
            self.atom(in_head)?;
        }
        if ["or", "|", "∨"].iter().any(|or| self.tokens.sees(or)) {
            return Err(unsupported("disjunction").hint("write a rule for each case").at(&self.tokens.span()));
        }
        Ok(())
    }

    fn atom(&mut self, in_head: bool) -> Result<(), Problem> {
        let start = self.tokens.span();
        if self.tokens.sees("(") {
            return Err(unsupported("a class expression").hint("name the class, and conclude it by a rule").at(&start));
        }
        if self.tokens.sees("not") || self.tokens.sees("!") {
            return Err(unsupported("negation").hint("filter on the tag, which is false unless concluded").at(&start));
        }
        let (name, name_span) = self.tokens.name("an atom, such as `Room(?r)`")?;
        if let Name::Prefixed(prefix, local) = &name {
            if LIBRARIES.contains(&prefix.as_str()) {
                return Err(unsupported(&format!("the built-in `{prefix}:{local}`")).at(&name_span));
            }
            if prefix == "xsd" {
                return Err(unsupported(&format!("the data range atom `xsd:{local}`")).at(&name_span));
            }
        }
        let arguments = self.arguments()?;
        let span = self.tokens.since(&start);
        if let Some(iri) = builtin(&name) {
            return self.rule.call(&iri, arguments, span, in_head);
        }
        let (subject, property, object) = match &arguments[..] {
            [member] => {
                let class = self.predicate(&name, EntityKind::Class, &name_span, in_head)?;
                (member.clone(), terms().is_a.clone(), Argument::Constant(class))
            }
            [subject, object] => {
                (subject.clone(), self.predicate(&name, EntityKind::Property, &name_span, in_head)?, object.clone())
            }
            _ => {
                let problem = unsupported(&format!("an atom with {} arguments", arguments.len()));
                return Err(problem
                    .hint("a class takes one, a property two, and built-ins start with `swrlb:`")
                    .at(&span));
            }
        };
        self.rule.add(Pattern { subject, property, object, span }, in_head)
    }

    fn predicate(&mut self, name: &Name, role: EntityKind, span: &Span, in_head: bool) -> Result<Node, Problem> {
        let node = match name {
            Name::Bare(bare) if role == EntityKind::Property && bare == "sameAs" => terms().same_as.clone(),
            Name::Bare(bare) if role == EntityKind::Property && bare == "differentFrom" => {
                terms().different_from.clone()
            }
            Name::Bare(bare) => match self.names.find(bare, role, span) {
                Err(_) if role == EntityKind::Property && self.names.input().index_of(bare).is_some() => None,
                found => found?,
            }
            .unwrap_or_else(|| Node::text(bare.as_str())),
            _ => self.names.iri(name, span)?,
        };
        if !in_head && !terms().is_logical(&node) {
            self.used.0.push((node.clone(), role, span.clone(), self.rule.origin.clone()));
        }
        Ok(node)
    }

    fn arguments(&mut self) -> Result<Vec<Argument>, Problem> {
        self.tokens.expect("(")?;
        let mut arguments = vec![self.argument()?];
        while self.tokens.eat(",") {
            if arguments.len() == MAX_ATOMS {
                return Err(
                    Problem::new(format!("an atom can have at most {MAX_ATOMS} arguments")).at(&self.tokens.span())
                );
            }
            arguments.push(self.argument()?);
        }
        self.tokens.expect(")")?;
        Ok(arguments)
    }

    fn argument(&mut self) -> Result<Argument, Problem> {
        let span = self.tokens.span();
        let negative = matches!(self.tokens.ahead(1), Token::Number(_)) && self.tokens.eat("-");
        let argument = match self.tokens.peek().clone() {
            Token::Variable(name) => self.rule.variable(&name),
            Token::Field(name) => match (self.names.input().find(&name), self.names.variable(&name)) {
                (Ok(index), _) => Argument::Field(index),
                (_, Some(value)) => Argument::Constant(value),
                (Err(problem), None) => return Err(problem.at(&span)),
            },
            Token::Number(number) => Argument::Constant(number.negated().filter(|_| negative).unwrap_or(number)),
            Token::Text(text) => {
                self.tokens.skip();
                return self.literal(text).map(Argument::Constant);
            }
            Token::Word(word) if word == "this" => Argument::This,
            Token::Word(word) if word == "true" || word == "false" => Argument::Constant(Node::Bool(word == "true")),
            Token::Word(_) | Token::Name(_) => return self.individual().map(Argument::Constant),
            Token::Symbol("(" | "[") => return Err(unsupported("a list").at(&span)),
            _ => return Err(self.tokens.expected("`?variable`, `$field`, `this`, an individual or a value")),
        };
        self.tokens.skip();
        Ok(argument)
    }

    fn individual(&mut self) -> Result<Node, Problem> {
        let (name, span) = self.tokens.name("an individual")?;
        if self.tokens.sees("(") {
            return Err(unsupported("an atom within an atom").hint("pass its result in a variable").at(&span));
        }
        let Name::Bare(bare) = &name else { return self.names.iri(&name, &span) };
        self.names.resolve(&name, EntityKind::Individual, &span).map_err(|problem| {
            match self.names.input().index_of(bare) {
                Some(_) => problem.hint(format!("the field is written `${bare}`")),
                None => problem,
            }
        })
    }

    /// A string, with the datatype or language that may follow it.
    fn literal(&mut self, text: String) -> Result<Node, Problem> {
        if self.tokens.eat("^^") {
            let (name, span) = self.tokens.name("a datatype")?;
            let datatype = NamedNode::new_unchecked(self.names.iri(&name, &span)?.to_text().unwrap_or_default());
            return Ok(Node::of_term(Literal::new_typed_literal(text, datatype).into()));
        }
        if self.tokens.eat("@") {
            let (_, span) = self.tokens.name("a language")?;
            let literal = Literal::new_language_tagged_literal(text, self.tokens.source(&span));
            return Ok(Node::of_term(
                literal.map_err(|_| Problem::new("this is not a language tag").at(&span))?.into(),
            ));
        }
        Ok(Node::text(text))
    }
}

fn builtin(name: &Name) -> Option<String> {
    match name {
        Name::Prefixed(prefix, local) if prefix == "swrlb" => Some(format!("{SWRLB}{local}")),
        Name::Full(iri) if iri.starts_with(SWRLB) => Some(iri.clone()),
        _ => None,
    }
}
