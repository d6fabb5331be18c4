//! The rules that fire when a query can no longer match: they take `ELSE`, and give the outcome that was left unsaid.
//!
//! They come after the query's own rules, and the first mark or outcome wins, so one may fire after a match and do no harm.

use super::Rewriter;
use super::qualify::is_tied;
use super::workflow::{Milestone, Moment, Workflow, because};
use crate::logic::{Alternative, Bounds, Timeline, UNBOUNDED, begin, end};
use crate::syntax::{Atom, Expr, Head, ID, Name, PROV, Query, Result, Rule, STEP, Term};
use dsm_runtime::Value;

pub struct Exhaustion<'a> {
    pub flow: &'a Workflow,
    pub context: &'a [(usize, bool)],
    /// What its marks are named after.
    pub name: &'a str,
    /// What to derive.
    pub goal: Term,
    /// What a match derives.
    pub rival: Term,
    /// What the query is, if it must be bounded.
    pub needs_bound: Option<&'static str>,
}

/// A query that shows an alternative to be past matching, and why.
type Proof = (Query, String);

impl Exhaustion<'_> {
    pub(super) fn rules(&self, rewriter: &mut Rewriter<'_>, cases: &[Alternative]) -> Result<()> {
        let mut proofs = Vec::new();
        for case in cases {
            let longest = |atom: &Atom| if is_tied(atom) { 0 } else { rewriter.longest(atom) };
            proofs.push(
                Case { of: self, case, timeline: Timeline::new(case, &longest, rewriter.environment)? }.proofs()?,
            );
        }
        let goal = |reason: &str| match self.goal.name.split() {
            Some((_, "failed")) => Head::Detect(because(self.goal.clone(), reason)),
            _ => Head::Detect(self.goal.clone()),
        };
        if proofs.iter().any(Vec::is_empty) {
            return Ok(());
        }
        if let [only] = proofs.as_slice() {
            return only
                .iter()
                .try_for_each(|(query, why)| rewriter.add(Rule { query: query.clone(), head: goal(why) }));
        }
        let mut all = self.flow.reached(self.context);
        for (index, proofs) in proofs.into_iter().enumerate() {
            let term = self.flow.mark(&format!("{}_past_{}", self.name, index + 1), &self.goal.name.span);
            proofs
                .into_iter()
                .try_for_each(|(query, _)| rewriter.add(Rule { query, head: Head::Detect(term.clone()) }))?;
            all.atoms.push(Atom { label: None, is_state: false, negated: false, term });
        }
        rewriter.add(Rule { query: all.into_query(), head: goal("no way to succeed is left") })
    }
}

/// One alternative.
struct Case<'a> {
    of: &'a Exhaustion<'a>,
    case: &'a Alternative,
    timeline: Timeline,
}

/// An atom of the instance with no more of a pattern than says which it is.
fn bare(atom: &Atom) -> Atom {
    let mut atom = atom.clone();
    atom.term.fields.retain(|(name, value)| match name.text.as_str() {
        ID | PROV => value.as_var() == Some(super::workflow::OWN),
        name => name == STEP,
    });
    atom
}

fn label(atom: &Atom) -> &str {
    atom.label.as_ref().map_or("", |label| &label.text)
}

/// `end(later) <= end(earlier) + most`.
fn at_most(later: &Atom, earlier: &Atom, most: i64) -> Expr {
    let span = &later.term.name.span;
    let ms = (most + 1) >> 1;
    let limit = match Expr::end_of(label(earlier), span) {
        from if ms == 0 => from,
        from => from.binary(if ms < 0 { "-" } else { "+" }, Expr::literal(Value::Duration(ms.abs()), span)),
    };
    Expr::end_of(label(later), span).binary(if most & 1 == 0 { "<=" } else { "<" }, limit)
}

impl Case<'_> {
    fn atoms(&self, wanted: impl Fn(&Atom) -> bool) -> Vec<usize> {
        (0..self.case.atoms.len()).filter(|&index| wanted(&self.case.atoms[index])).collect()
    }

    /// The instance's own events that a match needs.
    fn own(&self) -> Vec<usize> {
        self.atoms(|atom| atom.is_awaited() && is_tied(atom))
    }

    /// What takes time to settle: the events from outside, the negations, and the states that are asked about the future.
    fn timed(&self) -> Vec<usize> {
        let mut timed = self.atoms(|atom| !self.case.is_current(atom) && (atom.negated || !is_tied(atom)));
        let is_past = |state: usize| {
            self.own().into_iter().any(|own| self.reach(&self.timeline.given(Some(state)), own, state) <= 0)
        };
        timed.retain(|&atom| !self.case.atoms[atom].is_state || !is_past(atom));
        timed
    }

    /// How long after an own event an atom can still come, or a version can still begin or end in a way that matters.
    fn reach(&self, bounds: &Bounds, own: usize, atom: usize) -> i64 {
        if !self.case.atoms[atom].is_state {
            return bounds.between(own, atom);
        }
        let questions = self.timeline.questions(atom).into_iter().map(|(point, gap)| bounds.gap(end(own), point) + gap);
        questions.fold(bounds.gap(end(own), begin(atom)), i64::max).min(UNBOUNDED)
    }

    fn place(&self) -> usize {
        1 + self.of.context.len()
    }

    /// The place of the query, and these of its atoms.
    fn subset(&self, atoms: &[usize], form: fn(&Atom) -> Atom) -> Alternative {
        let rest = atoms.iter().filter(|&&index| index >= self.place()).map(|&index| form(&self.case.atoms[index]));
        Alternative {
            atoms: self.case.atoms[..self.place()].iter().cloned().chain(rest).collect(),
            conditions: Vec::new(),
        }
    }

    /// The own events after which `atom` must come within some time, without those that another makes needless.
    fn limits(&self, bounds: &Bounds, atom: usize) -> Vec<(usize, i64)> {
        let mut kept: Vec<(usize, i64)> = Vec::new();
        let covers = |a: (usize, i64), b: (usize, i64)| self.timeline.inherent.between(b.0, a.0) + a.1 <= b.1;
        for limit in self.own().into_iter().map(|own| (own, self.reach(bounds, own, atom))) {
            if limit.0 != atom && limit.1 < UNBOUNDED && !kept.iter().any(|&other| covers(other, limit)) {
                kept.retain(|&other| !covers(limit, other));
                kept.push(limit);
            }
        }
        kept
    }

    /// Whether one own event can only follow another.
    fn implies(&self, later: usize, earlier: usize) -> bool {
        let fact = |index: usize| self.of.flow.fact_of(&self.case.atoms[index]);
        let same_step = matches!((fact(later), fact(earlier)), (Some(Milestone::Step(a, _)), Some(Milestone::Step(b, Moment::Init))) if a == b);
        same_step || earlier < self.place() || self.timeline.inherent.between(later, earlier) <= 0
    }

    fn describe(&self, index: usize) -> String {
        let atom = &self.case.atoms[index];
        match self.of.flow.fact_of(atom) {
            Some(Milestone::Step(step, moment)) => {
                let verb = ["start", "succeed", "fail", "end"][moment as usize];
                format!("`{}` did not {verb}", self.of.flow.steps[step].label)
            }
            _ => format!("`{}` did not come", atom.term.name),
        }
    }

    fn proofs(&self) -> Result<Vec<Proof>> {
        let mut proofs = Vec::new();
        for own in self.own().into_iter().filter(|&own| own >= self.place()) {
            let facts = self.of.flow.fact_of(&self.case.atoms[own]).map(|fact| self.of.flow.precluding(fact));
            let mut facts = facts.unwrap_or_default();
            facts.retain(|fact| {
                !self.of.context.iter().any(|&(choice, taken)| *fact == Milestone::Choice(choice, !taken))
            });
            proofs
                .extend((!facts.is_empty()).then(|| (self.of.flow.any_of(self.of.context, facts), self.describe(own))));
        }
        for atom in self.atoms(Atom::is_awaited).into_iter().filter(|&atom| atom >= self.place()) {
            proofs.extend(
                self.limits(&self.timeline.bounds, atom).into_iter().filter_map(|limit| self.overdue(atom, limit)),
            );
        }
        for negation in self.atoms(|atom| atom.negated && !atom.is_state) {
            proofs.extend(self.broken(negation));
        }
        proofs.extend(self.lapsed()?);
        Ok(proofs)
    }

    fn conditions_within(&self, part: &Alternative) -> Vec<Expr> {
        let is_missing = |leaf: &Expr| self.case.knows(leaf) && !part.knows(leaf);
        self.case
            .conditions
            .iter()
            .filter(|condition| !condition.parts().into_iter().any(is_missing))
            .cloned()
            .collect()
    }

    /// An own event has come, and an event that had to follow it within some time has not.
    fn overdue(&self, atom: usize, (own, most): (usize, i64)) -> Option<Proof> {
        let missing = &self.case.atoms[atom];
        let mut part = match is_tied(missing) {
            true if self.implies(own, atom) => return None,
            true => self.subset(&[own], bare),
            false if self.timed().len() == 1 && self.own().iter().all(|&other| self.implies(own, other)) => {
                return None;
            }
            false => self.subset(&[own], Atom::clone),
        };
        if is_tied(missing) {
            part.atoms.push(Atom { negated: true, ..bare(missing) });
        } else {
            part.atoms.push(Atom { negated: true, ..missing.clone() });
            let needs_others =
                |(_, value): &(Name, Expr)| value.parts().iter().any(|leaf| self.case.knows(leaf) && !part.knows(leaf));
            if part.atoms.iter().flat_map(|atom| &atom.term.fields).any(needs_others) {
                return None;
            }
            part.conditions = self.conditions_within(&part);
            let back = self.timeline.bounds.between(atom, 0);
            part.conditions.extend((back < UNBOUNDED).then(|| at_most(&self.case.atoms[0], missing, back)));
        }
        part.conditions.push(at_most(missing, &self.case.atoms[own], most));
        Some((part.into_query(), format!("{} in time", self.describe(atom))))
    }

    /// An event that a negation forbids has come.
    fn broken(&self, negation: usize) -> Option<Proof> {
        let mut part = self.subset(&self.own(), Atom::clone);
        let forbidden = &self.case.atoms[negation];
        let is_open = |var: &str| self.case.binds(var) && !part.binds(var);
        let values = part.atoms.iter().chain([forbidden]).flat_map(|atom| &atom.term.fields);
        if forbidden.term.vars_in(ID).any(|var| var == super::workflow::OWN)
            || values.flat_map(|(_, value)| value.parts()).filter_map(Expr::as_var).any(is_open)
        {
            return None;
        }
        part.atoms.push(Atom { negated: false, ..forbidden.clone() });
        let is_its = |condition: &&Expr| self.case.negation_of(condition).ok() == Some(Some(negation));
        part.conditions = self.conditions_within(&part).iter().filter(is_its).cloned().collect();
        if part.conditions.len() < self.case.conditions.iter().filter(is_its).count() {
            return None;
        }
        if self.timeline.given(Some(negation)).between(negation, 0) == UNBOUNDED {
            part.conditions.push(at_most(&self.case.atoms[0], forbidden, 0));
        }
        Some((part.into_query(), format!("`{}` came", forbidden.term.name)))
    }

    /// All the own events have come, and the time for all the others has passed.
    fn lapsed(&self) -> Result<Option<Proof>> {
        let is_certain =
            |atom: &Atom| atom.is_awaited() && is_tied(atom) && bare(atom).term.fields.len() == atom.term.fields.len();
        if self.case.conditions.is_empty() && self.case.atoms[self.place()..].iter().all(is_certain) {
            return Ok(None);
        }
        let mut part = self.subset(&self.own(), bare);
        let mut seen = Vec::new();
        for atom in self.timed() {
            let bounds = self.timeline.given(Some(atom));
            let limits = self.limits(&bounds, atom);
            let name = &self.case.atoms[atom].term.name;
            match self.of.needs_bound {
                Some(what) if limits.is_empty() => {
                    let problem = name
                        .error(format!("{what} needs a time bound, and nothing says how long to wait for `{name}`"));
                    return Err(problem.hint("add a condition such as `e during extend(init(action), 1 min)`"));
                }
                None if limits.is_empty() => return Ok(None),
                _ if seen.contains(&limits) => continue,
                _ => seen.push(limits.clone()),
            }
            let label = Some(Name::new(format!("$match{}", seen.len()), &name.span));
            let rival = Atom { label, is_state: false, negated: true, term: self.of.rival.clone() };
            part.conditions.extend(limits.iter().map(|&(own, most)| at_most(&rival, &self.case.atoms[own], most)));
            part.atoms.push(rival);
        }
        let outside = self.atoms(|atom| atom.is_awaited() && !is_tied(atom));
        let names: Vec<String> = outside.iter().map(|&atom| format!("`{}`", self.case.atoms[atom].term.name)).collect();
        let reason = match names.as_slice() {
            [] => "its conditions were not met".into(),
            _ => format!("no fitting {} came in time", names.join(" and ")),
        };
        Ok(Some((part.into_query(), reason)))
    }
}
