//! Rules made ready to run: the order in which each takes its atoms, and the facts that wake it.

use super::rule::{Argument, Pattern, Rule};
use crate::logic::{Node, local_name, terms};
use dsm_runtime::{Problem, Schema, Span};
use foldhash::HashMap;

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// An atom of [`Rule::body`].
    Match(usize),
    /// One of [`Rule::calls`].
    Call(usize),
}

/// What to do with a new fact that may fit an atom of a rule.
pub struct Trigger {
    pub rule: usize,
    pub atom: usize,
    pub rest: Vec<Step>,
}

#[derive(Default)]
pub struct Program {
    pub rules: Vec<Rule>,
    /// The steps of each whole rule, and whether it needs a tuple.
    pub whole: Vec<(Vec<Step>, bool)>,
    /// By property, and by object if the atom's is a constant.
    triggers: HashMap<(Node, Option<Node>), Vec<Trigger>>,
    /// Every property that a rule names, or that the tuple has.
    pub properties: Vec<Node>,
    /// The properties that the tuple has, each with its field.
    pub fields: Vec<(Node, usize)>,
}

impl Program {
    /// `properties` are those that the tuple has even if no rule names them. Rules that know no tuple have no `input`.
    pub fn new(rules: Vec<Rule>, mut properties: Vec<Node>, input: Option<&Schema>) -> Result<Self, Problem> {
        let mut whole = Vec::new();
        let mut triggers = HashMap::<_, Vec<_>>::default();
        for (index, rule) in rules.iter().enumerate() {
            let steps = |seed| steps(rule, seed).map_err(|problem| rule.origin.blame(problem));
            whole.push((steps(None)?, rule.needs_tuple()));
            for (atom, pattern) in rule.body.iter().enumerate() {
                let object = if let Argument::Constant(node) = &pattern.object { Some(node.clone()) } else { None };
                let trigger = Trigger { rule: index, atom, rest: steps(Some(atom))? };
                triggers.entry((pattern.property.clone(), object)).or_default().push(trigger);
            }
            properties.extend(rule.patterns().map(|pattern| pattern.property.clone()));
        }
        properties.sort_by(Node::order);
        properties.dedup();
        let fields =
            properties.iter().filter_map(|property| Some((property.clone(), field_of(property, input?)?))).collect();
        Ok(Self { rules, whole, triggers, properties, fields })
    }

    pub fn triggers(&self, property: &Node, object: &Node) -> impl Iterator<Item = &Trigger> {
        let keys = [(property.clone(), None), (property.clone(), Some(object.clone()))];
        keys.into_iter().filter_map(|key| self.triggers.get(&key)).flatten()
    }
}

/// The field that gives the tuple this property: the one of its local name.
pub fn field_of(property: &Node, input: &Schema) -> Option<usize> {
    match property {
        _ if terms().is_logical(property) => None,
        Node::Iri(iri) => input.index_of(local_name(iri)),
        _ => input.index_of(property.as_text()?),
    }
}

/// Orders a body, less the atom that a new fact has matched: tests as early as they can be made, and otherwise the atom of
/// which most is known.
fn steps(rule: &Rule, seed: Option<usize>) -> Result<Vec<Step>, Problem> {
    let mut bound = Bound { rule, known: vec![false; rule.variables.len()] };
    let mut atoms: Vec<usize> = (0..rule.body.len()).filter(|atom| Some(*atom) != seed).collect();
    let mut calls: Vec<usize> = (0..rule.calls.len()).collect();
    let mut steps = Vec::new();
    bound.add(seed.iter().flat_map(|atom| rule.body[*atom].arguments()));
    loop {
        let needs = |call: usize| &rule.calls[call].arguments[usize::from(rule.calls[call].builtin.computes())..];
        let best = atoms.iter().enumerate().rev().filter_map(|(at, atom)| Some((bound.score(&rule.body[*atom])?, at)));
        if let Some(at) = calls.iter().position(|call| needs(*call).iter().all(|argument| bound.has(argument))) {
            let call = calls.remove(at);
            bound.add(&rule.calls[call].arguments);
            steps.push(Step::Call(call));
        } else if let Some((_, at)) = best.max_by_key(|(score, _)| *score) {
            let atom = atoms.remove(at);
            bound.add(rule.body[atom].arguments());
            steps.push(Step::Match(atom));
        } else {
            calls.iter().try_for_each(|call| bound.demand(needs(*call), &rule.calls[*call].span))?;
            let rest = atoms.iter().map(|atom| &rule.body[*atom]).chain(&rule.head);
            rest.into_iter().try_for_each(|pattern| bound.demand(pattern.arguments(), &pattern.span))?;
            return Ok(steps);
        }
    }
}

struct Bound<'a> {
    rule: &'a Rule,
    known: Vec<bool>,
}

impl Bound<'_> {
    fn has(&self, argument: &Argument) -> bool {
        if let Argument::Variable(index) = argument { self.known[*index] } else { true }
    }

    fn add<'a>(&mut self, arguments: impl IntoIterator<Item = &'a Argument>) {
        for argument in arguments {
            if let Argument::Variable(index) = argument {
                self.known[*index] = true;
            }
        }
    }

    /// Higher for an atom that should have fewer matches. Everything is the same as itself, so `sameAs` needs one side.
    fn score(&self, pattern: &Pattern) -> Option<u8> {
        match (self.has(&pattern.subject), self.has(&pattern.object)) {
            (true, true) => Some(4),
            (true, false) => Some(3),
            (false, true) => Some(if pattern.property == terms().is_a { 1 } else { 2 }),
            (false, false) => (pattern.property != terms().same_as).then_some(0),
        }
    }

    fn demand<'a>(&self, arguments: impl IntoIterator<Item = &'a Argument>, span: &Span) -> Result<(), Problem> {
        match arguments.into_iter().find(|argument| !self.has(argument)) {
            Some(Argument::Variable(index)) => {
                let name = local_name(&self.rule.variables[*index]);
                let hint = "a class or property atom in the body gives it one, and so does a built-in that has it as its result";
                Err(Problem::new(format!("nothing gives `?{name}` a value")).hint(hint).at(span))
            }
            _ => Ok(()),
        }
    }
}
