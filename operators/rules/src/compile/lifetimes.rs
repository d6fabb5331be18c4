//! What follows from the time bounds of one alternative: how long a match waits, and how long each event must be kept.

use super::typed::{PatternPart, TypedAlternative};
use crate::logic::{Bounds, Formula, Timeline, UNBOUNDED, begin, end, whole_ms};
use crate::program::{Anchor, EventOrigin, FOREVER, Program, Wait};
use crate::syntax::{ID, PROV, Result};
use dsm_runtime::Problem;

#[derive(Clone, PartialEq)]
pub enum Lifetime {
    /// An event is kept for so many milliseconds, and a version for so many past its end.
    Timed(i64),
    /// It is one of the anchor's own events.
    Fact,
    /// It is kept with each action that has these facts to go with it.
    Held(Vec<usize>),
    /// A version is kept while an action runs that started at most so many milliseconds after its end.
    Pinned(i64),
    Current,
}

pub struct Lifetimes {
    pub lives: Vec<Lifetime>,
    /// The atoms that can be the last of a match to come.
    pub triggers: Vec<usize>,
    pub waits: Vec<Wait>,
    /// The most milliseconds that a match waits.
    pub wait: i64,
    /// The states whose versions must be looked at again after the wait.
    pub revisited: Vec<usize>,
    pub anchor: Option<Anchor>,
    /// The atom that is the anchor's start.
    pub start: Option<usize>,
    /// The anchor's action, if an atom tells.
    pub action: Option<usize>,
    /// The most that a match can last, as a gap.
    pub longest: i64,
}

impl Lifetimes {
    /// The most milliseconds for which an event or a version is kept, other than for good.
    pub fn longest_kept(&self) -> i64 {
        let kept = |life: &Lifetime| if let Lifetime::Timed(keep @ ..FOREVER) = life { *keep } else { 0 };
        self.lives.iter().map(kept).fold(0, i64::max)
    }
}

struct Analysis<'a> {
    typed: &'a TypedAlternative<'a>,
    program: &'a Program,
    /// For each atom, the bounds that hold when it is there.
    bounds: Vec<Bounds>,
    timeline: &'a Timeline,
    events: Vec<usize>,
    /// Each trigger's moment.
    moments: Vec<usize>,
}

/// `owner` is the slot of the action whose own rule this is.
pub fn analyse(
    typed: &TypedAlternative<'_>,
    timeline: &Timeline,
    owner: Option<usize>,
    program: &Program,
) -> Result<Lifetimes> {
    let atoms = &typed.branch.atoms;
    let events: Vec<usize> = (0..atoms.len()).filter(|&atom| atoms[atom].is_awaited()).collect();
    if events.is_empty() {
        let hint = "add one outside any `not`; to react to a state, query its `$updated`";
        return Err(atoms[0].term.name.error("this query has no event to set it off").hint(hint));
    }
    let bounds = (0..atoms.len())
        .map(|atom| if atoms[atom].negated { timeline.given(Some(atom)) } else { timeline.bounds.clone() });
    let moment = |atom: usize| if atoms[atom].is_state { begin(atom) } else { end(atom) };
    let can_be_last = |&atom: &usize| {
        let least = i64::from(atoms[atom].is_state);
        let is_joined = !atoms[atom].negated && !typed.branch.is_current(&atoms[atom]);
        is_joined && events.iter().all(|&other| timeline.bounds.gap(end(other), moment(atom)) >= least)
    };
    let triggers: Vec<usize> = (0..atoms.len()).filter(can_be_last).collect();
    let moments = triggers.iter().map(|&atom| moment(atom)).collect();
    Analysis { typed, program, bounds: bounds.collect(), timeline, events, moments }.lifetimes(triggers, owner)
}

impl Analysis<'_> {
    fn lifetimes(&self, triggers: Vec<usize>, owner: Option<usize>) -> Result<Lifetimes> {
        let (waits, revisited) = self.waits()?;
        let least = |wait: &Wait| wait.iter().map(|&(_, gap)| whole_ms(gap)).min().unwrap_or(0);
        let wait = waits.iter().map(least).max().unwrap_or(0);
        let slot = owner.or_else(|| self.tying_slot());
        let ties = |atom: usize, field: &str| slot.is_some() && self.tie(atom, field) == slot;
        let is_fact = |atom: usize| ties(atom, ID) || ties(atom, PROV);
        let facts: Vec<usize> = self.events.iter().copied().filter(|&atom| is_fact(atom)).collect();
        let origin = |atom: usize| self.program.kinds[self.typed.kinds[atom]].origin;
        let own = || facts.iter().copied().filter(|&atom| ties(atom, ID));
        let start =
            own().find(|&atom| matches!(origin(atom), EventOrigin::Action(_, crate::program::Phase::Initiated)));
        let action =
            own().find_map(|atom| if let EventOrigin::Action(action, _) = origin(atom) { Some(action) } else { None });
        let life = |atom: usize| if is_fact(atom) { Ok(Lifetime::Fact) } else { self.life(atom, wait, &facts, start) };
        let lives = (0..self.bounds.len()).map(life).collect::<Result<_>>()?;
        let linger = slot.filter(|_| owner.is_none()).map(|slot| self.linger(slot, &facts, action)).transpose()?;
        let anchor = slot.map(|slot| Anchor { slot, linger: linger.map(|linger| linger + wait) });
        let span = self.events.iter().map(|&atom| self.reach(atom, begin(atom))).max().unwrap_or(0);
        Ok(Lifetimes {
            lives,
            triggers,
            waits,
            wait,
            revisited,
            anchor,
            start,
            action,
            longest: UNBOUNDED.min(span + 2 * wait),
        })
    }

    /// The most by which the last event of a match can follow a point of this atom.
    fn reach(&self, atom: usize, point: usize) -> i64 {
        self.moments.iter().map(|&moment| self.bounds[atom].gap(point, moment)).max().unwrap_or(0)
    }

    /// The slot in this field, if the atom is an event of one of the block's actions.
    fn tie(&self, atom: usize, field: &str) -> Option<usize> {
        let kind = &self.program.kinds[self.typed.kinds[atom]];
        let is_own =
            matches!(kind.origin, EventOrigin::Action(..)) || kind.origin == EventOrigin::Mark && field == PROV;
        self.typed.patterns[atom].iter().find_map(|(cell, part)| match part {
            PatternPart::Var(slot) if is_own && kind.columns[*cell].name == field => Some(*slot),
            _ => None,
        })
    }

    /// The action's id that most events share, if time alone does not bound them.
    fn tying_slot(&self) -> Option<usize> {
        let is_unbounded = self.events.iter().any(|&atom| self.reach(atom, end(atom)) >= UNBOUNDED);
        let ids = self.events.iter().flat_map(|&atom| [self.tie(atom, ID), self.tie(atom, PROV)]).flatten();
        let holders =
            |slot: usize| self.events.iter().filter(|&&atom| self.typed.slots(atom).any(|own| own == slot)).count();
        ids.filter(|_| is_unbounded).max_by_key(|&slot| holders(slot))
    }

    /// How long after an action's end the last event of a match can come.
    fn linger(&self, slot: usize, facts: &[usize], action: Option<usize>) -> Result<i64> {
        let ends_at_once = action.is_some_and(|action| self.program.actions[action].branches.is_empty());
        let mut linger = 0;
        for &moment in &self.moments {
            let atom = moment / 2;
            match facts.iter().map(|&fact| self.timeline.bounds.gap(end(fact), moment)).min() {
                Some(gap) if gap < UNBOUNDED => linger = linger.max(whole_ms(gap)),
                _ if self.typed.slots(atom).all(|own| own != slot) => return Err(self.unbounded(atom)),
                _ if ends_at_once => {
                    let hint = "an id ties events only while its action runs, and this one succeeds at once";
                    return Err(self.unbounded(atom).hint(hint));
                }
                _ => {}
            }
        }
        Ok(linger)
    }

    fn waits(&self) -> Result<(Vec<Wait>, Vec<usize>)> {
        let mut waits = Vec::new();
        let mut revisited = Vec::new();
        for (index, atom) in
            self.typed.branch.atoms.iter().enumerate().filter(|(_, atom)| !self.typed.branch.is_current(atom))
        {
            let for_state = atom.is_state;
            let name = &atom.term.name;
            if for_state {
                let questions =
                    self.timeline.questions(index).into_iter().filter(|(point, _)| self.events.contains(&(point / 2)));
                let before = waits.len();
                waits.extend(questions.map(|limit| vec![limit]));
                revisited.extend((waits.len() > before && !atom.negated).then_some(index));
            }
            if atom.negated {
                let last = if for_state { begin(index) } else { end(index) };
                let points = self.events.iter().flat_map(|&event| [begin(event), end(event)]);
                let limits: Vec<(usize, i64)> = points
                    .map(|point| (point, self.bounds[index].gap(point, last)))
                    .filter(|(_, gap)| *gap < UNBOUNDED)
                    .collect();
                if limits.is_empty() {
                    let problem =
                        name.error(format!("this negation is unbounded: nothing says how long to wait for `{name}`"));
                    return Err(problem.hint("label it, and add a condition such as `f during extend(e, 1 min)`"));
                }
                // A state is taken as it is, without waiting for the rest of the present millisecond.
                waits.push(
                    limits.into_iter().map(|(point, gap)| (point, gap - i64::from(for_state && gap == 0))).collect(),
                );
            }
        }
        Ok((waits, revisited))
    }

    fn life(&self, index: usize, wait: i64, facts: &[usize], start: Option<usize>) -> Result<Lifetime> {
        let atom = &self.typed.branch.atoms[index];
        let bounds = &self.bounds[index];
        let reach = self.reach(index, end(index));
        let near = |fact: &usize| bounds.between(index, *fact) < UNBOUNDED;
        let partners: Vec<usize> = facts.iter().copied().filter(near).collect();
        Ok(match start.filter(near) {
            _ if self.typed.branch.is_current(atom) => Lifetime::Current,
            _ if reach < UNBOUNDED => Lifetime::Timed(whole_ms(reach) + if atom.is_awaited() { 0 } else { wait }),
            Some(start) if atom.is_state => Lifetime::Pinned(whole_ms(bounds.between(index, start))),
            _ if !atom.is_state && !partners.is_empty() => Lifetime::Held(partners),
            _ if !atom.is_state && atom.negated && self.has_upper_bounds_only(index) => Lifetime::Timed(FOREVER),
            _ => return Err(self.unbounded(index)),
        })
    }

    /// If so, the earliest event with certain values does all that later ones can.
    fn has_upper_bounds_only(&self, negation: usize) -> bool {
        let own = self.timeline.formulas.iter().filter(|(owner, _)| *owner == Some(negation));
        own.flat_map(|(_, formula)| formula.leaves()).all(|leaf| match leaf {
            Formula::Gap { from, to, .. } => from / 2 != negation && *to != begin(negation),
            Formula::Value(value) => value
                .parts()
                .into_iter()
                .filter_map(|part| part.as_name())
                .all(|label| !self.typed.branch.atoms[negation].is_labelled(label)),
            _ => false,
        })
    }

    fn unbounded(&self, atom: usize) -> Problem {
        let atom = &self.typed.branch.atoms[atom];
        let name = &atom.term.name;
        if atom.is_state {
            let problem =
                name.error(format!("this join is unbounded: nothing says how old a version of `{name}` can be"));
            return problem.hint("add a condition such as `s valid-at end(e)`");
        }
        name.error(format!("this join is unbounded: nothing says how far `{name}` can be from the other events"))
            .hint("add a time bound, such as `{e,f} within 2 min` or `f during extend(e, 1 min)`")
    }
}
