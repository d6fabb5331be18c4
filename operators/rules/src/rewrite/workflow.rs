//! One complex action, flattened into steps and choices, and the rules that start its steps and decide its outcome.

use super::exhaustion::Exhaustion;
use super::{Rewriter, bound_in_all, passing};
use crate::logic::{Alternative, branches};
use crate::syntax::{
    Action, Atom, BECAUSE, Expr, Group, Head, ID, Name, PROV, Query, Result, Rule, STEP, Term, spelled,
};
use dsm_runtime::{Problem, Span, Value};
use std::collections::BTreeSet;

/// The most sub-actions in a complex action, and the most `IF`s.
const MAX_STEPS: usize = 48;
/// The variable for the instance's id.
pub const OWN: &str = "$Id";
/// The label of the instance's start.
pub const START: &str = "action$init";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Moment {
    Init,
    Succ,
    Fail,
    /// Either outcome.
    End,
}

/// Something that happens at most once for an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Milestone {
    Started,
    Step(usize, Moment),
    /// An `IF` took `THEN`, or did not.
    Choice(usize, bool),
}

/// The choices that lead to a place.
pub type ChoicePath = Vec<(usize, bool)>;

pub struct Step {
    pub label: Name,
    pub term: Term,
    pub context: ChoicePath,
    /// It starts this many milliseconds after each of these, at the earliest.
    pub waits: Vec<(Milestone, i64, Span)>,
    /// Something reacts to its failure, which then does not fail the whole.
    pub is_covered: bool,
}

pub struct Choice {
    pub query: Query,
    pub context: ChoicePath,
    pub has_else: bool,
    pub span: Span,
    /// The variables that its query gives to `THEN`.
    passes: Vec<String>,
}

pub struct Workflow {
    pub head: Term,
    /// The label of the event that sets it off, if that is the same instant as its start.
    pub cause: Option<String>,
    pub steps: Vec<Step>,
    pub choices: Vec<Choice>,
    pub constraints: Vec<Expr>,
}

pub(super) fn rewrite(rewriter: &mut Rewriter<'_>, head: &Term, group: &Group, cause: Option<&str>) -> Result<()> {
    let mut flow = Workflow {
        head: head.clone(),
        cause: cause.map(String::from),
        steps: Vec::new(),
        choices: Vec::new(),
        constraints: Vec::new(),
    };
    flow.flatten(rewriter, group, &ChoicePath::new(), &head.vars().map(String::from).collect())?;
    flow.analyse(rewriter.environment)?;
    (0..flow.steps.len()).try_for_each(|step| rewriter.add(flow.start(step)?))?;
    let first = rewriter.plain.rules.len();
    (0..flow.choices.len()).try_for_each(|choice| flow.decide(rewriter, choice))?;
    if group.has_verdict() { flow.judge(rewriter, group) } else { flow.judge_by_steps(rewriter) }?;
    for step in 0..flow.steps.len() {
        let ended = flow.atom(Milestone::Step(step, Moment::End)).term;
        let mut atoms = rewriter.plain.rules[first..].iter().flat_map(|rule| rule.query.atoms());
        let is_awaited =
            |step_: &Step| step_.waits.iter().any(|(fact, ..)| *fact == Milestone::Step(step, Moment::End));
        if atoms.any(|atom| atom.term.name.text == ended.name.text) || flow.steps.iter().any(is_awaited) {
            let outcomes = [Moment::Succ, Moment::Fail].map(|moment| Milestone::Step(step, moment));
            rewriter.add(Rule { query: flow.any_of(&[], outcomes), head: Head::Detect(ended) })?;
        }
    }
    Ok(())
}

impl Workflow {
    fn flatten(
        &mut self,
        rewriter: &mut Rewriter<'_>,
        group: &Group,
        context: &ChoicePath,
        scope: &BTreeSet<String>,
    ) -> Result<()> {
        self.constraints.extend_from_slice(&group.constraints);
        for item in &group.items {
            if self.steps.len().max(self.choices.len()) == MAX_STEPS {
                let problem = format!("a complex action can have at most {MAX_STEPS} sub-actions, and as many `IF`s");
                return Err(self.head.name.error(problem).hint("give a part of it a name, with `FOR`"));
            }
            match item {
                Action::Start(label, term) => self.add_step(label.as_ref(), term.clone(), context)?,
                Action::Group(None, inner, _) if !inner.has_verdict() => {
                    self.flatten(rewriter, inner, context, scope)?
                }
                Action::Group(label, inner, span) => {
                    let name = format!("{}$part_{}", self.head.name.text, self.steps.len() + 1);
                    let part = passing(Term::new(name, span), scope.iter().filter(|var| inner.uses(var)));
                    rewriter.complex(&part, inner, None)?;
                    self.add_step(label.as_ref(), part, context)?;
                }
                Action::If { query, then, otherwise, span } => {
                    let bound = bound_in_all(&branches(query, &Alternative::default(), rewriter.environment, span)?);
                    let passes = bound.difference(scope).filter(|var| then.uses(var)).cloned().collect();
                    let index = self.choices.len();
                    let has_else = !otherwise.items.is_empty();
                    let query = query.clone();
                    let span = span.clone();
                    self.choices.push(Choice { query, context: context.clone(), has_else, span, passes });
                    self.flatten(rewriter, then, &[&context[..], &[(index, true)]].concat(), &(&bound | scope))?;
                    self.flatten(rewriter, otherwise, &[&context[..], &[(index, false)]].concat(), scope)?;
                }
            }
        }
        Ok(())
    }

    fn add_step(&mut self, label: Option<&Name>, term: Term, context: &ChoicePath) -> Result<()> {
        let twins = self.steps.iter().filter(|step| step.term.name.text == term.name.text).count();
        let label =
            label.cloned().unwrap_or_else(|| Name::new(format!("{}${}", term.name.text, twins + 1), &term.name.span));
        if self.step(&label.text).is_some() {
            return Err(label.error(format!("the label `{label}` is used twice in this action")));
        }
        self.steps.push(Step { label, term, context: context.clone(), waits: Vec::new(), is_covered: false });
        Ok(())
    }

    pub fn step(&self, label: &str) -> Option<usize> {
        self.steps.iter().position(|step| step.label.text == label)
    }

    pub fn unknown_label(&self, label: &str, span: &Span) -> Problem {
        let known = self.steps.iter().filter(|step| !step.label.text.contains('$')).map(|step| step.label.to_string());
        Problem::unknown("label", &spelled(label), known.chain(["action".into()])).at(span)
    }

    /// The instance's own event of this kind: `initiated`, `succeeded` or `failed`.
    pub fn own(&self, kind: &str, span: &Span) -> Term {
        Term::new(format!("{}${kind}", self.head.name.text), span).with(ID, Expr::var(OWN, span))
    }

    pub fn mark(&self, name: &str, span: &Span) -> Term {
        Term::new(format!("{}${name}", self.head.name.text), span).with(PROV, Expr::var(OWN, span))
    }

    pub fn label(&self, fact: Milestone) -> String {
        match fact {
            Milestone::Started => START.into(),
            Milestone::Step(step, moment) => {
                format!("{}${}", self.steps[step].label.text, ["init", "succ", "fail", "end"][moment as usize])
            }
            Milestone::Choice(choice, taken) => format!("{}${}", if taken { "then" } else { "else" }, choice + 1),
        }
    }

    pub fn atom(&self, fact: Milestone) -> Atom {
        let term = match fact {
            Milestone::Started => self.own("initiated", &self.head.name.span),
            Milestone::Step(step, Moment::End) => {
                self.mark(&format!("ended_{}", self.steps[step].label.text), &self.steps[step].label.span)
            }
            Milestone::Step(step, moment) => {
                let Step { label, term, .. } = &self.steps[step];
                let name = format!("{}${}", term.name.text, ["initiated", "succeeded", "failed"][moment as usize]);
                Term::new(name, &term.name.span)
                    .with(PROV, Expr::var(OWN, &label.span))
                    .with(STEP, Expr::literal(Value::text(label.text.clone()), &label.span))
            }
            Milestone::Choice(choice, taken) => {
                let span = &self.choices[choice].span;
                self.mark(&format!("if_{}", choice + 1), span).with("taken", Expr::literal(Value::Bool(taken), span))
            }
        };
        Atom { label: Some(Name::new(self.label(fact), &term.name.span)), is_state: false, negated: false, term }
    }

    /// Matches once an instance has reached a place, and binds the variables that are visible there.
    pub fn reached(&self, context: &[(usize, bool)]) -> Alternative {
        let mut start = self.atom(Milestone::Started);
        start.term.fields.extend_from_slice(&self.head.fields);
        let marks = context.iter().map(|&(choice, taken)| {
            let atom = self.atom(Milestone::Choice(choice, taken));
            Atom { term: passing(atom.term, self.choices[choice].passes.iter().filter(|_| taken)), ..atom }
        });
        Alternative { atoms: std::iter::once(start).chain(marks).collect(), conditions: Vec::new() }
    }

    /// Matches when one of these facts is known, at a place that has been reached.
    pub fn any_of(&self, context: &[(usize, bool)], facts: impl IntoIterator<Item = Milestone>) -> Query {
        let bare = |fact| Query::Atom(Atom { label: None, ..self.atom(fact) });
        let mut options: Vec<Query> = facts.into_iter().map(bare).collect();
        let any = if options.len() == 1 { options.remove(0) } else { Query::Or(options) };
        let place = context.iter().map(|&(choice, taken)| Milestone::Choice(choice, taken));
        Query::And([Milestone::Started].into_iter().chain(place).map(bare).chain([any]).collect())
    }

    /// The facts of which each means that this one will never be. If it is never to be, one of them comes.
    pub fn precluding(&self, fact: Milestone) -> BTreeSet<Milestone> {
        let mut found = BTreeSet::new();
        let mut seen = BTreeSet::from([fact]);
        let mut open = vec![fact];
        while let Some(fact) = open.pop() {
            let (context, waits) = match fact {
                Milestone::Started => continue,
                Milestone::Step(step, _) => (&self.steps[step].context, self.steps[step].waits.as_slice()),
                Milestone::Choice(choice, _) => (&self.choices[choice].context, &[][..]),
            };
            found.extend(match fact {
                Milestone::Step(step, Moment::Succ) => Some(Milestone::Step(step, Moment::Fail)),
                Milestone::Step(step, Moment::Fail) => Some(Milestone::Step(step, Moment::Succ)),
                Milestone::Choice(choice, taken) => Some(Milestone::Choice(choice, !taken)),
                _ => None,
            });
            found.extend(context.iter().map(|&(choice, taken)| Milestone::Choice(choice, !taken)));
            open.extend(waits.iter().map(|&(fact, ..)| fact).filter(|&fact| seen.insert(fact)));
        }
        found
    }

    /// A delay is a negation that nothing can break, since it is about the very start that it holds up.
    fn start(&self, index: usize) -> Result<Rule> {
        let step = &self.steps[index];
        let mut branch = self.reached(&step.context);
        let mut term = step.term.clone();
        for (number, (fact, delay, span)) in step.waits.iter().enumerate() {
            self.require(&mut branch, *fact);
            if *delay > 0 {
                let own = self.atom(Milestone::Step(index, Moment::Init));
                let label = Name::new(format!("$early{}", number + 1), span);
                let earliest =
                    Expr::end_of(&self.label(*fact), span).binary("+", Expr::literal(Value::Duration(*delay), span));
                branch.conditions.push(Expr::end_of(&label.text, span).binary("<", earliest));
                branch.atoms.push(Atom { label: Some(label), negated: true, ..own });
            }
        }
        for (_, value) in &mut term.fields {
            let known = branch.atoms.len();
            *value = self.resolved(value, &mut branch, Moment::End)?;
            if branch.atoms.len() > known {
                let problem = value.error("a parameter can only use a moment that its step waits for");
                return Err(problem.hint("add a constraint such as `a before b`, and use `succ(a)`"));
            }
        }
        let term = term.with(PROV, Expr::var(OWN, &step.label.span));
        Ok(Rule { query: branch.into_query(), head: Head::Start(vec![(Some(step.label.clone()), term)]) })
    }

    fn decide(&self, rewriter: &mut Rewriter<'_>, index: usize) -> Result<()> {
        let Choice { query, context, span, passes, .. } = &self.choices[index];
        let cases = self.qualified(rewriter, query, context, span)?;
        let mark = |taken| self.atom(Milestone::Choice(index, taken)).term;
        for case in &cases {
            rewriter.add(Rule { query: case.clone().into_query(), head: Head::Detect(passing(mark(true), passes)) })?;
        }
        let name = format!("if_{}", index + 1);
        let goal = mark(false);
        let rival = self.mark(&name, span);
        Exhaustion { flow: self, context, name: &name, goal, rival, needs_bound: Some("`IF`") }.rules(rewriter, &cases)
    }

    fn judge(&self, rewriter: &mut Rewriter<'_>, group: &Group) -> Result<()> {
        let mut all = Vec::new();
        let mut span = &self.head.name.span;
        for (verdict, kind) in [(&group.succeeds, "succeeded"), (&group.fails, "failed")] {
            let Some(verdict) = verdict else { continue };
            span = &verdict.span;
            let head = self.own(kind, span);
            let head = if kind == "failed" { because(head, "its `fails on` matched") } else { head };
            for case in self.qualified(rewriter, &verdict.query, &[], span)? {
                rewriter.add(Rule { query: case.clone().into_query(), head: Head::Detect(head.clone()) })?;
                all.push(case);
            }
        }
        let (goal, rival, needs_bound) = match (&group.succeeds, &group.fails) {
            (None, _) => ("succeeded", "failed", Some("a lone `fails on`")),
            (_, None) => ("failed", "succeeded", Some("a lone `succeeds on`")),
            _ => ("failed", "succeeded", None),
        };
        let goal = self.own(goal, span);
        let rival = self.own(rival, span);
        Exhaustion { flow: self, context: &[], name: "outcome", goal, rival, needs_bound }.rules(rewriter, &all)
    }

    /// It succeeds when each step has succeeded, can no longer start, or has failed and is covered.
    fn judge_by_steps(&self, rewriter: &mut Rewriter<'_>) -> Result<()> {
        let mut settled = Alternative { atoms: vec![self.atom(Milestone::Started)], conditions: Vec::new() };
        for (index, Step { label, is_covered, .. }) in self.steps.iter().enumerate() {
            let [init, succ, fail] =
                [Moment::Init, Moment::Succ, Moment::Fail].map(|moment| Milestone::Step(index, moment));
            let mut ways = self.precluding(init);
            if *is_covered {
                ways.insert(fail);
            } else {
                let head = because(self.own("failed", &label.span), &format!("`{label}` failed"));
                rewriter.add(Rule { query: self.any_of(&[], [fail]), head: Head::Detect(head) })?;
            }
            let mut atom = Atom { label: None, ..self.atom(succ) };
            if !ways.is_empty() {
                atom.term = self.mark(&format!("settled_{}", label.text), &label.span);
                let query = self.any_of(&[], std::iter::once(succ).chain(ways));
                rewriter.add(Rule { query, head: Head::Detect(atom.term.clone()) })?;
            }
            settled.atoms.push(atom);
        }
        if self.steps.is_empty() {
            return Ok(());
        }
        rewriter
            .add(Rule { query: settled.into_query(), head: Head::Detect(self.own("succeeded", &self.head.name.span)) })
    }
}

pub fn because(failure: Term, reason: &str) -> Term {
    let span = failure.name.span.clone();
    failure.with(BECAUSE, Expr::literal(Value::text(reason.to_string()), &span))
}
