//! How far apart the events of a match can be. Forgetting, deadlines and "it can no longer match" all follow from this.

use super::{Alternative, ConditionReader, Environment, Formula, begin, end};
use crate::syntax::{Atom, ID, PROV, Result};

pub const UNBOUNDED: i64 = i64::MAX / 4;

/// A gap in milliseconds, rounded up, and no less than zero.
pub fn whole_ms(gap: i64) -> i64 {
    (gap.max(0) + 1) / 2
}

/// For each two points, the most by which the second can follow the first, in the units of [`Formula::Gap`].
#[derive(Clone)]
pub struct Bounds {
    points: usize,
    most: Vec<i64>,
}

impl Bounds {
    fn new(points: usize) -> Self {
        Self {
            points,
            most: (0..points * points).map(|at| if at % (points + 1) == 0 { 0 } else { UNBOUNDED }).collect(),
        }
    }

    pub fn gap(&self, from: usize, to: usize) -> i64 {
        self.most[from * self.points + to]
    }

    /// The most by which the end of one atom can follow the end of another.
    pub fn between(&self, from: usize, to: usize) -> i64 {
        self.gap(end(from), end(to))
    }

    /// A limit that contradicts the others is left out: the bounds are then loose, but no match exists to break them.
    fn limit(&mut self, from: usize, to: usize, most: i64) {
        if most >= self.gap(from, to) || most + self.gap(to, from) < 0 {
            return;
        }
        for a in 0..self.points {
            let before = self.gap(a, from);
            for b in (0..self.points).filter(|_| before < UNBOUNDED) {
                let after = self.gap(to, b);
                if after < UNBOUNDED {
                    self.most[a * self.points + b] = self.gap(a, b).min(before + most + after);
                }
            }
        }
    }

    fn assume(&mut self, formula: &Formula) {
        match formula {
            &Formula::Gap { from, to, most } => self.limit(from, to, most),
            Formula::All(parts) => parts.iter().for_each(|part| self.assume(part)),
            Formula::Any(parts) => {
                let cases = parts.iter().map(|part| {
                    let mut case = self.clone();
                    case.assume(part);
                    case.most
                });
                if let Some(hull) = cases.reduce(|a, b| a.into_iter().zip(b).map(|(a, b)| a.max(b)).collect()) {
                    self.most = hull;
                }
            }
            Formula::Handled { .. } | Formula::Value(_) => {}
        }
    }
}

/// The conditions of an alternative, and their bounds.
pub struct Timeline {
    /// Each with the negated atom that it belongs to.
    pub formulas: Vec<(Option<usize>, Formula)>,
    /// What holds whatever the conditions say.
    pub inherent: Bounds,
    /// What holds for every match.
    pub bounds: Bounds,
}

impl Timeline {
    /// `longest` gives the most that an atom can last.
    pub fn new(branch: &Alternative, longest: &dyn Fn(&Atom) -> i64, environment: &Environment<'_>) -> Result<Self> {
        let reading = ConditionReader { branch, environment };
        let read = |condition| Ok((branch.negation_of(condition)?, reading.formula(condition, true)?));
        let formulas = branch.conditions.iter().map(read).collect::<Result<Vec<_>>>()?;
        let atoms = branch.atoms.len();
        let leaves = formulas.iter().map(|(_, formula)| formula.leaves().len());
        environment.spend(4 * atoms * atoms * (atoms + leaves.sum::<usize>()), &branch.atoms[0].term.name.span)?;
        let mut inherent = Bounds::new(2 * branch.atoms.len());
        for (index, atom) in branch.atoms.iter().enumerate() {
            inherent.limit(end(index), begin(index), 0);
            inherent.limit(begin(index), end(index), if atom.is_state { UNBOUNDED } else { longest(atom) });
            for (other, _) in branch.atoms.iter().enumerate().filter(|(_, other)| follows(other, atom)) {
                inherent.limit(end(other), end(index), 0);
            }
        }
        let mut timeline = Self { formulas, bounds: inherent.clone(), inherent };
        timeline.bounds = timeline.given(None);
        Ok(timeline)
    }

    /// The bounds, given an event that this negation forbids. Twice, since an `or` can gain from what follows it.
    pub fn given(&self, negation: Option<usize>) -> Bounds {
        let mut bounds = self.bounds.clone();
        let own = self.formulas.iter().filter(|(owner, _)| *owner == negation);
        own.clone().chain(own).for_each(|(_, formula)| bounds.assume(formula));
        bounds
    }

    /// The moments up to which conditions ask whether a state's version has ended, each as a gap after a point.
    pub fn questions(&self, state: usize) -> Vec<(usize, i64)> {
        let question = |leaf: &Formula| match *leaf {
            Formula::Gap { from, to, most } if from == end(state) && most < -1 => Some((to, -most & !1)),
            Formula::Gap { from, to, most } if to == end(state) && most > 0 => Some((from, (most + 1) & !1)),
            _ => None,
        };
        self.formulas.iter().flat_map(|(_, formula)| formula.leaves()).filter_map(question).collect()
    }
}

/// Nothing that holds an action's id comes before that action's start, and neither does a sub-action's outcome.
fn follows(later: &Atom, start: &Atom) -> bool {
    let (Some((action, "initiated")), true) = (start.term.name.split(), start.is_awaited() && !later.is_state) else {
        return false;
    };
    let same_step = start.term.step().is_some()
        && start.term.step() == later.term.step()
        && later.term.name.split().is_some_and(|(other, _)| other == action)
        && start.term.vars_in(PROV).any(|id| later.term.vars_in(PROV).any(|other| other == id));
    same_step || start.term.vars_in(ID).any(|id| later.term.vars().any(|other| other == id))
}
