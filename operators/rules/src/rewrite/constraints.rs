//! The temporal dependency analysis: which constraints can be guaranteed, what each step waits for, and whether waits form a cycle.

use super::workflow::{Milestone, Moment, Workflow};
use crate::logic::{Alternative, ConditionReader, Environment, Formula, branches, conjuncts, needs_first};
use crate::syntax::{Expr, Form, Result};
use dsm_runtime::{Problem, Span};

fn unguaranteed(constraint: &Expr, why: &str) -> Problem {
    constraint.error(format!("the system cannot guarantee this constraint: {why}")).hint(
        "a `where` can only delay a start, as `a before b` does; to test how things went, use `succeeds on { … }`",
    )
}

impl Workflow {
    pub fn analyse(&mut self, environment: &Environment<'_>) -> Result<()> {
        let mut constraints = Vec::new();
        self.constraints.iter().for_each(|constraint| conjuncts(constraint, &mut constraints));
        constraints.iter().try_for_each(|constraint| self.constrain(constraint, environment))?;
        for step in 0..self.steps.len() {
            for (_, value) in self.steps[step].term.fields.clone() {
                if let Form::Id(label) = &value.form {
                    let other = self.step(label).ok_or_else(|| self.unknown_label(label, &value.span))?;
                    self.steps[step].waits.push((Milestone::Step(other, Moment::Init), 0, value.span));
                }
            }
        }
        let mut needs: Vec<Vec<(Milestone, Span)>> = Vec::new();
        for step in &self.steps {
            needs.push(step.waits.iter().map(|(fact, _, span)| (*fact, span.clone())).collect());
        }
        for step in needs.iter().flatten().filter_map(|(fact, _)| match fact {
            Milestone::Step(step, Moment::Fail) => Some(*step),
            _ => None,
        }) {
            self.steps[step].is_covered = true;
        }
        for choice in 0..self.choices.len() {
            needs.push(self.awaited_by(choice, environment)?);
        }
        self.refuse_cycle(&needs)
    }

    fn constrain(&mut self, constraint: &Expr, environment: &Environment<'_>) -> Result<()> {
        let mut branch = self.reached(&[]);
        let mut resolved = self.resolved(constraint, &mut branch, Moment::Succ)?;
        if let (Form::Relation(_), Some(stranger)) =
            (&resolved.form, resolved.args.iter().find(|arg| arg.as_name().is_some()))
        {
            return Err(self.unknown_label(&stranger.to_string(), &stranger.span));
        }
        // An action may start in the very millisecond of the success that it waits for.
        if let Form::Relation(order @ ("before" | "after")) = resolved.form {
            resolved.form = Form::Binary(if order == "before" { "<=" } else { ">=" });
        }
        let mut open = vec![ConditionReader { branch: &branch, environment }.formula(&resolved, true)?];
        while let Some(formula) = open.pop() {
            let (later, earlier, most) = match formula {
                Formula::All(parts) => {
                    open.extend(parts);
                    continue;
                }
                Formula::Gap { from, to, most } => (from / 2, to / 2, most),
                Formula::Any(_) => return Err(unguaranteed(constraint, "it leaves a choice, or bounds an outcome")),
                _ => return Err(unguaranteed(constraint, "it is not of the form `time + duration <= init(b)`")),
            };
            let fact = |atom: usize| self.fact_of(&branch.atoms[atom]).unwrap_or(Milestone::Started);
            match (fact(earlier), fact(later)) {
                (a, b) if most >= 0 && (a == b || a == Milestone::Started) => {}
                (Milestone::Step(a, Moment::Init), Milestone::Step(b, _)) if most >= 0 && a == b => {}
                (_, Milestone::Step(_, Moment::Init)) if most > 0 => {
                    return Err(unguaranteed(constraint, "it sets a latest time, and only an earliest can be kept"));
                }
                (fact, Milestone::Step(step, Moment::Init)) => {
                    self.steps[step].waits.push((fact, -(most >> 1), constraint.span.clone()));
                }
                (_, Milestone::Step(step, _)) => {
                    let why = format!("it has no say in when `{}` ends", self.steps[step].label);
                    return Err(unguaranteed(constraint, &why));
                }
                _ => return Err(unguaranteed(constraint, "the whole action has started before any of its parts")),
            }
        }
        Ok(())
    }

    /// The facts without which an `IF` cannot be decided. It also notes the failures that the `IF` reacts to.
    fn awaited_by(&mut self, choice: usize, environment: &Environment<'_>) -> Result<Vec<(Milestone, Span)>> {
        let span = self.choices[choice].span.clone();
        let has_else = self.choices[choice].has_else;
        let mut awaited = Vec::new();
        for case in branches(&self.choices[choice].query, &Alternative::default(), environment, &span)? {
            let case = self.tied(&case, &[], Moment::End)?;
            for (index, atom) in case.atoms.iter().enumerate() {
                let Some(fact @ Milestone::Step(step, moment)) = self.fact_of(atom) else { continue };
                self.steps[step].is_covered |=
                    moment == Moment::Fail || moment == Moment::Succ && (has_else || atom.negated);
                if !atom.negated || self.is_open_negation(&case, index) {
                    awaited.push((fact, span.clone()));
                }
            }
        }
        Ok(awaited)
    }

    /// `needs` has the steps, and then the choices.
    fn refuse_cycle(&self, needs: &[Vec<(Milestone, Span)>]) -> Result<()> {
        let node = |fact: Milestone| match fact {
            Milestone::Started => None,
            Milestone::Step(step, _) => Some(step),
            Milestone::Choice(choice, _) => Some(self.steps.len() + choice),
        };
        let contexts =
            self.steps.iter().map(|step| &step.context).chain(self.choices.iter().map(|choice| &choice.context));
        let edges = needs.iter().zip(contexts).map(|(waits, context)| {
            let choices = context.iter().map(|&(choice, taken)| Milestone::Choice(choice, taken));
            waits.iter().map(|(fact, _)| *fact).chain(choices).filter_map(node).collect()
        });
        let Some(cycle) = needs_first(&edges.collect::<Vec<_>>()).1 else { return Ok(()) };
        let name = |&at: &usize| self.steps.get(at).map_or("an `IF`".into(), |step| format!("`{}`", step.label));
        let names: Vec<String> = cycle.iter().chain(&cycle[..1]).map(name).collect();
        let mut waits = cycle.iter().flat_map(|&at| &needs[at]);
        let wait = waits.find(|(fact, _)| node(*fact).is_some_and(|at| cycle.contains(&at)));
        Err(Problem::new(format!("a cycle of waits, so none of these can start: {}", names.join(" waits for ")))
            .hint("drop one of the waits; to test an order afterwards, use `succeeds on { … }`")
            .at(wait.map_or(&self.head.name.span, |(_, span)| span)))
    }
}
