//! Ties the queries of a complex action to one instance: labels become events with its provenance.

use super::Rewriter;
use super::workflow::{Milestone, Moment, OWN, Workflow};
use crate::logic::{Alternative, MAX_ATOMS, alternatives, branches};
use crate::syntax::{Atom, Expr, Form, ID, Name, PROV, Query, Result};
use dsm_runtime::{Problem, Span};

/// The most alternatives that the negations of outcomes in one query can make.
const MAX_CASES: usize = 256;

/// Whether an atom is about the instance: its start, a sub-action, a mark or its outcome.
pub fn is_tied(atom: &Atom) -> bool {
    atom.term.vars_in(ID).chain(atom.term.vars_in(PROV)).any(|var| var == OWN)
}

impl Workflow {
    /// The alternatives of a query or a formula at some place in the action. Every atom has a label.
    pub(super) fn qualified(
        &self,
        rewriter: &Rewriter<'_>,
        query: &Query,
        context: &[(usize, bool)],
        span: &Span,
    ) -> Result<Vec<Alternative>> {
        // In a formula, a sub-action counts only if it succeeds.
        let (cases, ending) = match query {
            Query::Where(_, formula) if query.atoms().is_empty() => {
                (alternatives(formula, rewriter.environment, span)?, Moment::Succ)
            }
            _ => (branches(query, &self.reached(context), rewriter.environment, span)?, Moment::End),
        };
        let mut open = cases.iter().rev().map(|case| self.tied(case, context, ending)).collect::<Result<Vec<_>>>()?;
        let mut all = Vec::new();
        while let Some(mut case) = open.pop() {
            if all.len() + open.len() > MAX_CASES || case.atoms.len() > MAX_ATOMS {
                return Err(Problem::new("this query is too large").hint("split it into several").at(span));
            }
            // That an outcome does not come is known from the facts that preclude it.
            if let Some(index) = (0..case.atoms.len()).find(|&index| self.is_open_negation(&case, index)) {
                for fact in
                    self.fact_of(&case.atoms.remove(index)).map(|fact| self.precluding(fact)).unwrap_or_default()
                {
                    let mut other = case.clone();
                    self.require(&mut other, fact);
                    open.push(other);
                }
                continue;
            }
            for (index, atom) in case.atoms.iter_mut().enumerate() {
                rewriter.name_id(&mut atom.term);
                atom.label.get_or_insert_with(|| Name::new(format!("${index}"), &atom.term.name.span));
            }
            all.push(case);
        }
        Ok(all)
    }

    /// `ending` is where a sub-action ends as an interval.
    pub fn tied(&self, case: &Alternative, context: &[(usize, bool)], ending: Moment) -> Result<Alternative> {
        let mut tied = self.reached(context);
        let first = tied.atoms.len();
        for atom in &case.atoms {
            let (mut atom, name) = (atom.clone(), &atom.term.name);
            let kinds = [("initiated", Moment::Init), ("succeeded", Moment::Succ), ("failed", Moment::Fail)];
            let kind =
                name.split().and_then(|(label, kind)| Some((label, *kinds.iter().find(|(known, _)| *known == kind)?)));
            let term = match kind {
                Some(("action", (_, moment))) if moment != Moment::Init && !atom.negated => {
                    return Err(name.error("a cycle of waits: an action cannot wait for its own outcome"));
                }
                Some(("action", (kind, _))) => Some(self.own(kind, &name.span)),
                Some((label, (_, moment))) => {
                    self.step(label).map(|step| self.atom(Milestone::Step(step, moment)).term)
                }
                None => None,
            };
            if let Some(term) = term {
                atom.term.name.text = term.name.text;
                atom.term.fields.extend(term.fields);
            }
            tied.atoms.push(atom);
        }
        for atom in first..tied.atoms.len() {
            for field in 0..tied.atoms[atom].term.fields.len() {
                let value = tied.atoms[atom].term.fields[field].1.clone();
                tied.atoms[atom].term.fields[field].1 = self.resolved(&value, &mut tied, ending)?;
            }
        }
        tied.conditions = case
            .conditions
            .iter()
            .map(|condition| self.resolved(condition, &mut tied, ending))
            .collect::<Result<_>>()?;
        Ok(tied)
    }

    /// Adds the event of a fact, unless it is there, and gives its position.
    pub fn require(&self, branch: &mut Alternative, fact: Milestone) -> usize {
        branch.labelled(&self.label(fact)).unwrap_or_else(|| {
            branch.atoms.push(self.atom(fact));
            branch.atoms.len() - 1
        })
    }

    /// An expression without the labels of actions. The events that stand for those are added to the branch.
    pub fn resolved(&self, expr: &Expr, branch: &mut Alternative, ending: Moment) -> Result<Expr> {
        let is_action = |expr: &Expr| {
            expr.as_name().is_some_and(|label| {
                label == "action"
                    || (self.step(label).is_some() || self.cause.as_deref() == Some(label))
                        && branch.labelled(label).is_none()
            })
        };
        let time = |label: &Expr, moment: Moment, branch: &mut Alternative| {
            let fact = label
                .as_name()
                .and_then(|label| self.step(label))
                .map_or(Milestone::Started, |step| Milestone::Step(step, moment));
            self.require(branch, fact);
            Expr::end_of(&self.label(fact), &label.span)
        };
        let of_actions: Vec<bool> = expr.args.iter().map(is_action).collect();
        Ok(match (&expr.form, expr.args.as_slice()) {
            (Form::Name(_), _) if is_action(expr) => {
                Expr::call("interval", vec![time(expr, Moment::Init, branch), time(expr, ending, branch)])
            }
            (Form::Id(label), _) => {
                let step = self.step(label).ok_or_else(|| self.unknown_label(label, &expr.span))?;
                let at = self.require(branch, Milestone::Step(step, Moment::Init));
                let id = Expr::var(&format!("{label}$id"), &expr.span);
                if branch.atoms[at].term.get(ID).is_none() {
                    branch.atoms[at].term.fields.push((Name::new(ID, &expr.span), id.clone()));
                }
                id
            }
            (Form::Call(name), [label]) if ["init", "succ", "fail"].contains(&name.as_str()) => match label.as_name() {
                Some(whole) if name != "init" && of_actions[0] && self.step(whole).is_none() => {
                    return Err(expr.error("a cycle of waits: an action cannot wait for its own outcome"));
                }
                _ if !of_actions[0] => return Err(self.unknown_label(&label.to_string(), &label.span)),
                _ if name == "init" => time(label, Moment::Init, branch),
                _ => time(label, if name == "succ" { Moment::Succ } else { Moment::Fail }, branch),
            },
            (Form::Call(name), [label]) if of_actions[0] && (name == "begin" || name == "end") => {
                time(label, if name == "begin" { Moment::Init } else { ending }, branch)
            }
            (form, args) => {
                let mut resolved = Vec::new();
                for (index, arg) in args.iter().enumerate() {
                    resolved.push(match (form, index) {
                        _ if !of_actions[index] => self.resolved(arg, branch, ending)?,
                        (Form::Relation("before"), 0) | (Form::Relation("after"), 1) => time(arg, Moment::Succ, branch),
                        (Form::Relation("before" | "after"), _) => time(arg, Moment::Init, branch),
                        _ => self.resolved(arg, branch, ending)?,
                    });
                }
                Expr { form: form.clone(), args: resolved, span: expr.span.clone() }
            }
        })
    }

    /// The fact that an atom is about.
    pub fn fact_of(&self, atom: &Atom) -> Option<Milestone> {
        let moments = [Moment::Init, Moment::Succ, Moment::Fail, Moment::End];
        let named = atom.term.step().map(|label| self.step(label));
        let steps = (0..self.steps.len()).filter(|&step| named.is_none_or(|named| named == Some(step)));
        let steps = steps.flat_map(|step| moments.map(|moment| Milestone::Step(step, moment)));
        let taken = atom.term.get("taken").is_some_and(|taken| taken.to_string() == "true");
        let choices = (0..self.choices.len()).map(|choice| Milestone::Choice(choice, taken));
        let mut facts = [Milestone::Started].into_iter().chain(steps).chain(choices).filter(|_| is_tied(atom));
        facts.find(|&fact| self.atom(fact).term.name.text == atom.term.name.text)
    }

    /// Whether an atom denies an event of a sub-action, with no conditions: it is then bounded by that sub-action.
    pub fn is_open_negation(&self, case: &Alternative, index: usize) -> bool {
        let atom = &case.atoms[index];
        let has_conditions = || case.conditions.iter().any(|one| case.negation_of(one).ok() == Some(Some(index)));
        atom.negated && atom.term.step().is_some() && atom.term.fields.len() == 2 && is_tied(atom) && !has_conditions()
    }
}
