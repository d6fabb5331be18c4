//! Chains rules to their fixed point.
//!
//! What follows from the store alone is worked out once for each state of the store. A tuple then adds its facts, and each
//! new fact wakes only the atoms that it can fit.

use super::definitions::Definitions;
use super::layer::{Fact, Layer};
use super::program::{Program, Step};
use super::rule::{Argument, Pattern, Rule};
use crate::Store;
use crate::logic::{EvaluationError, Facts, Node, TupleIndividual, terms};

/// How far chaining may go.
#[derive(Clone, Copy)]
struct Limits {
    facts: usize,
    steps: usize,
    source: &'static str,
}

const FOR_STORE: Limits = Limits { facts: 100_000, steps: 20_000_000, source: "the store" };
const FOR_TUPLE: Limits = Limits { facts: 10_000, steps: 1_000_000, source: "one tuple" };

pub struct Reasoner {
    program: Program,
    definitions: Definitions,
    /// What follows from the store alone, once that is known.
    background: Option<Result<Layer, EvaluationError>>,
    foreground: Layer,
}

impl Reasoner {
    pub fn new(program: Program) -> Self {
        Self { program, definitions: Definitions::default(), background: None, foreground: Layer::default() }
    }

    /// The store has changed.
    pub fn forget(&mut self, store: &Store) {
        let failure = self.definitions.follow(store.definitions()).err();
        self.background = failure.map(|problem| Err(EvaluationError::Limit(problem.to_string())));
    }

    /// All that is known, given this tuple.
    pub fn run<'a>(
        &'a mut self,
        store: &'a mut Facts<'static>,
        tuple: &'a TupleIndividual,
    ) -> Result<FactBase<'a>, EvaluationError> {
        let program = &self.program;
        let definitions = &self.definitions;
        let background = match self.background.take() {
            Some(known) => known,
            None => match background(program, definitions, store) {
                Err(outage @ EvaluationError::Store(_)) => return Err(outage),
                result => result,
            },
        };
        let below = self.background.insert(background).as_ref().map_err(EvaluationError::clone)?;
        self.foreground.clear();
        let mut fact_base = FactBase {
            program,
            definitions,
            store,
            below,
            layer: &mut self.foreground,
            tuple: Some(tuple),
            limits: FOR_TUPLE,
            steps: 0,
        };
        for (property, field) in &program.fields {
            if let Some(value) = &tuple.fields[*field] {
                fact_base.conclude(Fact::new(&tuple.this, property, value))?;
            }
        }
        fact_base.saturate()?;
        Ok(fact_base)
    }
}

fn background(
    program: &Program,
    definitions: &Definitions,
    store: &mut Facts<'static>,
) -> Result<Layer, EvaluationError> {
    let below = Layer::default();
    let mut layer = Layer::default();
    let mut fact_base = FactBase {
        program,
        definitions,
        store,
        below: &below,
        layer: &mut layer,
        tuple: None,
        limits: FOR_STORE,
        steps: 0,
    };
    fact_base.state_differences()?;
    fact_base.saturate()?;
    Ok(layer)
}

/// The store, and what has been concluded on top of it.
pub struct FactBase<'a> {
    pub(super) program: &'a Program,
    pub(super) definitions: &'a Definitions,
    pub(super) store: &'a mut Facts<'static>,
    below: &'a Layer,
    layer: &'a mut Layer,
    tuple: Option<&'a TupleIndividual>,
    limits: Limits,
    steps: usize,
}

/// The values of a rule's variables.
type Bindings = [Option<Node>];

impl FactBase<'_> {
    fn saturate(&mut self) -> Result<(), EvaluationError> {
        let program = self.program;
        let mut bindings = Vec::new();
        for (rule, (steps, needs_tuple)) in program.rules.iter().zip(&program.whole) {
            if *needs_tuple == self.tuple.is_some() && self.applies(rule) {
                bindings.resize(rule.variables.len(), None);
                self.solve(rule, steps, &mut bindings)?;
            }
        }
        let mut next = 0;
        while let Some(fact) = self.layer.facts.get(next).cloned() {
            next += 1;
            self.entail(&fact)?;
            self.apply_definitions(&fact)?;
            for trigger in program.triggers(&fact.property, &fact.object) {
                let rule = &program.rules[trigger.rule];
                if !program.whole[trigger.rule].1 || self.applies(rule) {
                    bindings.resize(rule.variables.len(), None);
                    self.fit(
                        rule,
                        &rule.body[trigger.atom],
                        [&fact.subject, &fact.object],
                        &trigger.rest,
                        &mut bindings,
                    )?;
                }
            }
        }
        Ok(())
    }

    /// The store has applied them to its own facts, so only a new fact can lead to more.
    fn apply_definitions(&mut self, fact: &Fact) -> Result<(), EvaluationError> {
        let definitions = self.definitions;
        if definitions.program.rules.is_empty() {
            return Ok(());
        }
        let triggers = definitions.program.triggers(&fact.property, &fact.object);
        for trigger in triggers.filter(|trigger| definitions.accepts(trigger.rule, &fact.object)) {
            let rule = &definitions.program.rules[trigger.rule];
            let mut bindings = vec![None; rule.variables.len()];
            self.fit(rule, &rule.body[trigger.atom], [&fact.subject, &fact.object], &trigger.rest, &mut bindings)?;
        }
        Ok(())
    }

    /// Whether `this` and the `$field`s of a rule all have values.
    fn applies(&self, rule: &Rule) -> bool {
        let of_tuple = |argument: &&Argument| matches!(argument, Argument::This | Argument::Field(_));
        rule.arguments().filter(of_tuple).all(|argument| self.value(argument, &[]).is_some())
    }

    pub fn value(&self, argument: &Argument, bindings: &Bindings) -> Option<Node> {
        match argument {
            Argument::Variable(index) => bindings[*index].clone(),
            Argument::Constant(node) => Some(node.clone()),
            Argument::This => Some(self.tuple?.this.clone()),
            Argument::Field(index) => self.tuple?.fields[*index].clone(),
        }
    }

    /// Concludes the head for each way to take these steps. The bindings are left as they were.
    fn solve(&mut self, rule: &Rule, steps: &[Step], bindings: &mut Bindings) -> Result<(), EvaluationError> {
        match steps.split_first() {
            None => rule.head.iter().try_for_each(|pattern| {
                let [Some(subject), Some(object)] = pattern.arguments().map(|argument| self.value(argument, bindings))
                else {
                    return Ok(());
                };
                self.conclude(Fact { subject, property: pattern.property.clone(), object })
            }),
            Some((Step::Match(atom), rest)) => {
                let pattern = &rule.body[*atom];
                let [subject, object] = pattern.arguments().map(|argument| self.value(argument, bindings));
                let pairs = self.pairs(subject.as_ref(), &pattern.property, object.as_ref())?;
                pairs
                    .iter()
                    .try_for_each(|(subject, object)| self.fit(rule, pattern, [subject, object], rest, bindings))
            }
            Some((Step::Call(call), rest)) => {
                let builtin = &rule.calls[*call].builtin;
                let arguments = &rule.calls[*call].arguments;
                let operands: Vec<Node> =
                    arguments[1..].iter().filter_map(|argument| self.value(argument, bindings)).collect();
                self.spend(1)?;
                if builtin.computes() {
                    let Some(result) = builtin.compute(&operands)? else { return Ok(()) };
                    self.bind(&arguments[0], &result, bindings, |fact_base, bindings| {
                        fact_base.solve(rule, rest, bindings)
                    })
                } else if self.value(&arguments[0], bindings).is_some_and(|first| builtin.holds(&first, &operands[0])) {
                    self.solve(rule, rest, bindings)
                } else {
                    Ok(())
                }
            }
        }
    }

    /// Goes on with the rest, if a subject and an object fit this atom.
    fn fit(
        &mut self,
        rule: &Rule,
        pattern: &Pattern,
        [subject, object]: [&Node; 2],
        rest: &[Step],
        bindings: &mut Bindings,
    ) -> Result<(), EvaluationError> {
        self.spend(1)?;
        self.bind(&pattern.subject, subject, bindings, |fact_base, bindings| {
            fact_base
                .bind(&pattern.object, object, bindings, |fact_base, bindings| fact_base.solve(rule, rest, bindings))
        })
    }

    fn bind(
        &mut self,
        argument: &Argument,
        node: &Node,
        bindings: &mut Bindings,
        then: impl FnOnce(&mut Self, &mut Bindings) -> Result<(), EvaluationError>,
    ) -> Result<(), EvaluationError> {
        match (argument, self.value(argument, bindings)) {
            (Argument::Variable(index), None) => {
                bindings[*index] = Some(node.clone());
                let result = then(self, bindings);
                bindings[*index] = None;
                result
            }
            (_, value) if value.as_ref() == Some(node) => then(self, bindings),
            _ => Ok(()),
        }
    }

    fn spend(&mut self, steps: usize) -> Result<(), EvaluationError> {
        self.steps += steps;
        let Limits { steps, source, .. } = self.limits;
        if self.steps > steps {
            Err(EvaluationError::Limit(format!("the rules take more than {steps} steps on {source}")))
        } else {
            Ok(())
        }
    }

    pub(super) fn conclude(&mut self, fact: Fact) -> Result<(), EvaluationError> {
        self.spend(1)?;
        if !fact.subject.is_individual() || self.holds(&fact)? {
            return Ok(());
        }
        self.layer.insert(fact);
        let Limits { facts, source, .. } = self.limits;
        if self.layer.weight > facts {
            return Err(EvaluationError::Limit(format!("the rules conclude more than {facts} facts from {source}")));
        }
        Ok(())
    }

    pub fn holds(&mut self, fact: &Fact) -> Result<bool, EvaluationError> {
        let Fact { subject, property, object } = fact;
        Ok(self.layer.contains(fact)
            || self.below.contains(fact)
            || (subject == object && *property == terms().same_as && subject.is_individual())
            || self.store.holds(subject, property, object)?)
    }

    /// The subjects and objects that a property links, within those given.
    pub fn pairs(
        &mut self,
        subject: Option<&Node>,
        property: &Node,
        object: Option<&Node>,
    ) -> Result<Vec<(Node, Node)>, EvaluationError> {
        if let (Some(subject), Some(object)) = (subject, object) {
            let holds = self.holds(&Fact::new(subject, property, object))?;
            return Ok(holds.then(|| (subject.clone(), object.clone())).into_iter().collect());
        }
        let mut pairs = self.store.pairs(subject, property, object)?.to_vec();
        let concluded = self.below.find(subject, property, object).chain(self.layer.find(subject, property, object));
        pairs.extend(concluded.map(|fact| (fact.subject.clone(), fact.object.clone())));
        if let Some(known) = subject.or(object).filter(|known| *property == terms().same_as && known.is_individual()) {
            pairs.retain(|(a, b)| a != b);
            pairs.push((known.clone(), known.clone()));
        }
        Ok(pairs)
    }
}
