//! The joins of one alternative: for each event that can come, where to put it, and in what order to find the others.

use super::lifetimes::{Lifetime, Lifetimes};
use super::typed::{PatternPart, TypedAlternative, VARIABLES};
use crate::digest;
use crate::logic::{Formula, Timeline, UNBOUNDED, end, whole_ms};
use crate::program::{
    Access, Age, CellTest, Destination, EventOrigin, Extent, FOREVER, Filter, Hold, Index, JoinStep, Operand, Program,
    Trigger,
};
use crate::syntax::Result;
use dsm_runtime::Type;
use dsm_runtime::expr::Expr;
use std::collections::BTreeSet;

type Set = BTreeSet<usize>;

/// Some atoms, and the slots that they bind.
#[derive(Clone, Default)]
struct Bindings {
    atoms: Set,
    slots: Set,
}

#[derive(Clone)]
struct Condition {
    formula: Formula<Expr>,
    negation: Option<usize>,
    needs: Bindings,
}

impl Condition {
    fn new(formula: Formula<Expr>, negation: Option<usize>) -> Self {
        let mut needs = Bindings::default();
        for leaf in formula.leaves() {
            match leaf {
                Formula::Gap { from: a, to: b, .. } | Formula::Handled { first: a, second: b, .. } => {
                    needs.atoms.extend([a / 2, b / 2])
                }
                Formula::Value(value) => value.slots().iter().for_each(|slot| {
                    if slot.group == VARIABLES {
                        needs.slots.insert(slot.index)
                    } else {
                        needs.atoms.insert(slot.index / 2)
                    };
                }),
                _ => {}
            }
        }
        Self { formula, negation, needs }
    }

    fn is_decided_by(&self, known: &Bindings) -> bool {
        self.needs.atoms.is_subset(&known.atoms) && self.needs.slots.is_subset(&known.slots)
    }
}

pub struct Planner<'a> {
    typed: &'a TypedAlternative<'a>,
    timeline: &'a Timeline,
    lifetimes: &'a Lifetimes,
    program: &'a mut Program,
    digest: u64,
    conditions: Vec<Condition>,
    /// The slots that matter beyond one atom.
    needed: Set,
    /// For each atom, what its events do.
    triggers: Vec<Trigger>,
    /// The atoms that are stored under each set of slots. Two share a row.
    queues: Vec<(Set, Vec<usize>)>,
}

impl<'a> Planner<'a> {
    /// `results` are the slots that the head reads.
    pub fn new(
        typed: &'a TypedAlternative<'a>,
        timeline: &'a Timeline,
        lifetimes: &'a Lifetimes,
        results: Set,
        digest: u64,
        program: &'a mut Program,
    ) -> Result<Self> {
        let mut conditions = Vec::new();
        for (negation, formula) in &timeline.formulas {
            let is_inherent = |part: &&Formula| matches!(**part, Formula::Gap { from, to, most } if from / 2 == to / 2 && timeline.inherent.gap(from, to) <= most);
            for part in formula.conjuncts().into_iter().filter(|part| !is_inherent(part)) {
                conditions.push(Condition::new(typed.condition(part, *negation)?, *negation));
            }
        }
        let triggers = Vec::new();
        let queues = Vec::new();
        let mut planner =
            Self { typed, timeline, lifetimes, program, digest, conditions, needed: results, triggers, queues };
        let atoms = 0..typed.kinds.len();
        let mut seen = Set::new();
        for atom in atoms.clone() {
            let own = planner.known([atom]).slots;
            planner.needed.extend(own.iter().filter(|slot| seen.contains(slot) || lifetimes.revisited.contains(&atom)));
            seen.extend(own);
        }
        let shared = planner.conditions.iter().filter(|one| !atoms.clone().any(|atom| planner.is_local(one, atom)));
        let read: Vec<usize> = shared.flat_map(|condition| condition.needs.slots.iter().copied()).collect();
        planner.needed.extend(read.into_iter().chain(lifetimes.anchor.map(|anchor| anchor.slot)));
        for atom in atoms {
            let local = planner.conditions.iter().filter(|condition| planner.is_local(condition, atom));
            let filter = Filter {
                tests: planner.tests(atom, &Set::new()),
                conditions: local.map(|one| one.formula.clone()).collect(),
            };
            let branch = planner.program.branches.len();
            planner.triggers.push(Trigger {
                branch,
                atom,
                filter,
                destinations: Vec::new(),
                holds: Vec::new(),
                join: None,
            });
        }
        Ok(planner)
    }

    /// Adds the triggers to their kinds. Gives the last steps, and the extents of a match before and after them.
    pub fn plan(mut self) -> (Vec<JoinStep>, [Extent; 2]) {
        let lifetimes = self.lifetimes;
        let atoms = &self.typed.branch.atoms;
        let positive = || (0..atoms.len()).filter(|&atom| !atoms[atom].negated);
        let (current, joined): (Vec<usize>, Vec<usize>) =
            positive().partition(|&atom| lifetimes.lives[atom] == Lifetime::Current);
        let is_late =
            |one: &Condition| one.formula.leaves().into_iter().any(|leaf| reads_end(leaf, &lifetimes.revisited));
        let (late, early): (Vec<_>, Vec<_>) =
            self.conditions.iter().filter(|one| one.negation.is_none()).cloned().partition(is_late);
        for &atom in &lifetimes.triggers {
            self.triggers[atom].join = Some(self.join(atom, &joined, early.clone(), None));
        }
        for (atom, life) in lifetimes.lives.iter().enumerate() {
            if let Lifetime::Held(partners) = life {
                self.hold(atom, partners);
            }
        }

        let mut known = self.known(joined.iter().copied());
        let mut steps = Vec::new();
        let before = self.extent(&known);
        let mut open: Vec<Condition> = early.into_iter().filter(|one| !one.is_decided_by(&known)).chain(late).collect();
        lifetimes.revisited.iter().for_each(|atom| _ = known.atoms.remove(atom));
        for &atom in &lifetimes.revisited {
            self.step(atom, Age::Same, false, &mut known, &mut open, &mut steps);
        }
        let mut rest = current;
        while let Some(atom) = self.take_best(&mut rest, &known, None) {
            self.step(atom, Age::Current, false, &mut known, &mut open, &mut steps);
        }
        for atom in (0..atoms.len()).filter(|&atom| atoms[atom].negated) {
            let mut own = self.conditions.iter().filter(|one| one.negation == Some(atom)).cloned().collect();
            let age = if lifetimes.lives[atom] == Lifetime::Current { Age::Current } else { Age::Any };
            self.step(atom, age, false, &mut known.clone(), &mut own, &mut steps);
            steps.last_mut().expect("a step was added").negation = Some(self.twins(atom));
        }
        let after = self.extent(&known);
        // An event that fits several atoms is held, or stored, before it is looked for.
        self.triggers.sort_by_key(|trigger| (!atoms[trigger.atom].negated, std::cmp::Reverse(trigger.atom)));
        for trigger in self
            .triggers
            .into_iter()
            .filter(|one| one.join.is_some() || !one.destinations.is_empty() || !one.holds.is_empty())
        {
            self.program.kinds[self.typed.kinds[trigger.atom]].triggers.push(trigger);
        }
        (steps, [before, after])
    }

    fn known(&self, atoms: impl IntoIterator<Item = usize>) -> Bindings {
        let atoms: Set = atoms.into_iter().collect();
        Bindings { slots: atoms.iter().flat_map(|&atom| self.typed.slots(atom)).collect(), atoms }
    }

    fn extent(&self, known: &Bindings) -> Extent {
        Extent {
            atoms: known.atoms.iter().copied().collect(),
            slots: known.slots.intersection(&self.needed).copied().collect(),
        }
    }

    fn twins(&self, negation: usize) -> Vec<usize> {
        let is_twin = |&atom: &usize| {
            self.typed.kinds[atom] == self.typed.kinds[negation] && self.typed.branch.atoms[atom].is_awaited()
        };
        (0..self.typed.kinds.len()).filter(is_twin).collect()
    }

    /// Two events of an `and` are two different events. But the rules of an action are given its own events, such as its start,
    /// whether or not the query names them too. And the event that a group is about can be a member of it.
    fn must_differ(&self, atom: usize, other: usize) -> bool {
        let is_own_rule = self.lifetimes.anchor.is_some_and(|anchor| anchor.linger.is_none());
        let counts = |atom: usize| {
            self.typed.branch.atoms[atom].is_awaited() && !(is_own_rule && self.lifetimes.lives[atom] == Lifetime::Fact)
        };
        let is_grouped = |atom: usize| self.typed.grouped.contains(&atom);
        let are_alike = self.typed.kinds[atom] == self.typed.kinds[other] && is_grouped(atom) == is_grouped(other);
        are_alike && counts(atom) && counts(other)
    }

    /// Whether an event can be held to this condition as it comes.
    fn is_local(&self, condition: &Condition, atom: usize) -> bool {
        let own = &self.typed.branch.atoms[atom];
        !own.is_state
            && condition.negation == own.negated.then_some(atom)
            && condition.is_decided_by(&self.known([atom]))
    }

    fn test(&self, atom: usize, slot: usize, is_bound: bool) -> CellTest {
        let atoms = &self.typed.branch.atoms;
        let is_float = self.typed.vars[slot].ty == Some(Type::Float);
        let sharers = (0..atoms.len()).filter(|&other| other == atom || !atoms[other].negated);
        let required = sharers.flat_map(|other| self.typed.slots(other)).filter(|own| *own == slot).count() > 1;
        if is_bound { CellTest::Same { slot, is_float } } else { CellTest::Bind { slot, is_float, required } }
    }

    /// The tests of a whole event or version.
    fn tests(&self, atom: usize, bound: &Set) -> Vec<(usize, CellTest)> {
        let mut seen = Set::new();
        let test = |(cell, part): &(usize, PatternPart)| match part {
            PatternPart::Var(slot) => (*cell, self.test(atom, *slot, !seen.insert(*slot) || bound.contains(slot))),
            PatternPart::Constant(bytes) => (*cell, CellTest::Is(bytes.clone())),
        };
        self.typed.patterns[atom].iter().map(test).collect()
    }

    /// The steps from a trigger to all the members. `fresh` is the one that is being held, and so is not held yet.
    fn join(
        &mut self,
        trigger: usize,
        members: &[usize],
        mut open: Vec<Condition>,
        fresh: Option<usize>,
    ) -> Vec<JoinStep> {
        let mut known = self.known([trigger]);
        let mut steps = Vec::new();
        open.retain(|condition| !self.is_local(condition, trigger));
        let mut rest: Vec<usize> = members.iter().copied().filter(|&atom| atom != trigger).collect();
        while let Some(atom) = self.take_best(&mut rest, &known, fresh) {
            let age = if atom < trigger { Age::BeforeTrigger } else { Age::UpToTrigger };
            self.step(atom, age, fresh == Some(atom), &mut known, &mut open, &mut steps);
        }
        steps
    }

    /// Takes the atom that is likely to have the fewest candidates.
    fn take_best(&self, rest: &mut Vec<usize>, known: &Bindings, fresh: Option<usize>) -> Option<usize> {
        let is_anchored = self.lifetimes.anchor.is_some_and(|anchor| known.slots.contains(&anchor.slot));
        let merit = |atom: usize| {
            let shared = self.typed.slots(atom).filter(|slot| known.slots.contains(slot)).count();
            match &self.lifetimes.lives[atom] {
                Lifetime::Fact if is_anchored => (4, 0),
                Lifetime::Held(_) if fresh != Some(atom) => (if is_anchored { 2 } else { 0 }, shared),
                _ if self.object_key(atom, &known.slots).is_some() => (3, 0),
                life => (1, 2 * shared + usize::from(*life == Lifetime::Fact)),
            }
        };
        let best = (0..rest.len()).rev().max_by_key(|&at| merit(rest[at]))?;
        Some(rest.remove(best))
    }

    fn step(
        &mut self,
        atom: usize,
        age: Age,
        is_fresh: bool,
        known: &mut Bindings,
        open: &mut Vec<Condition>,
        steps: &mut Vec<JoinStep>,
    ) {
        let key: Set = self.typed.slots(atom).filter(|slot| known.slots.contains(slot)).collect();
        let kind = self.typed.kinds[atom];
        let (access, kept) = match (self.program.kinds[kind].origin, &self.lifetimes.lives[atom]) {
            (EventOrigin::Version(state), _) => (self.versions(atom, state, &known.slots), None),
            (_, Lifetime::Fact) => {
                if let Some(anchor) = self.lifetimes.anchor.filter(|anchor| !known.slots.contains(&anchor.slot)) {
                    let access = Access::Instances(self.list(atom, &key));
                    let filter = Filter::default();
                    steps.push(JoinStep { atom, access, age, filter, distinct_from: Vec::new(), negation: None });
                    known.slots.insert(anchor.slot);
                }
                (Access::Facts(self.program.kinds[kind].digest), None)
            }
            (_, Lifetime::Held(_)) if !is_fresh => {
                let Hold { digest, slots, .. } = self.held(atom);
                (Access::Facts(digest), Some(slots))
            }
            _ => self.queue(atom, key),
        };
        let tests = match &kept {
            Some(slots) => {
                slots.iter().map(|slot| self.test(atom, *slot, known.slots.contains(slot))).enumerate().collect()
            }
            None if age == Age::Same => Vec::new(),
            None => self.tests(atom, &known.slots),
        };
        let distinct_from = known.atoms.iter().copied().filter(|&other| self.must_differ(atom, other)).collect();
        known.atoms.insert(atom);
        known.slots.extend(self.typed.slots(atom));
        open.retain(|condition| kept.is_none() || !self.is_local(condition, atom));
        let conditions =
            open.extract_if(.., |condition| condition.is_decided_by(known)).map(|one| one.formula).collect();
        steps.push(JoinStep { atom, access, age, filter: Filter { tests, conditions }, distinct_from, negation: None });
    }

    fn index(&self, name: &str, key: &Set) -> Index {
        let digest = digest(&format!("{:x} {name} {key:?}", self.digest));
        Index { digest, values: key.iter().map(|&slot| Operand::Slot(slot)).collect() }
    }

    /// The slots of an atom that are worth keeping.
    fn kept(&self, atom: usize) -> Set {
        &self.known([atom]).slots & &self.needed
    }

    fn queue(&mut self, atom: usize, key: Set) -> (Access, Option<Vec<usize>>) {
        let group = self.queues.iter().position(|(other, _)| *other == key).unwrap_or_else(|| {
            self.queues.push((key.clone(), Vec::new()));
            self.queues.len() - 1
        });
        let members = &mut self.queues[group].1;
        let is_new = !members.contains(&atom);
        members.extend(is_new.then_some(atom));
        let at = members.iter().position(|&member| member == atom).unwrap_or(0);
        let index = self.index(&format!("events {}", at / 2), &key);
        let queue = at % 2;
        let slots: Vec<usize> = self.kept(atom).difference(&key).copied().collect();
        if is_new {
            let keep = match &self.lifetimes.lives[atom] {
                Lifetime::Held(partners) => {
                    let bounds = self.timeline.given(Some(atom));
                    partners.iter().map(|&partner| whole_ms(bounds.between(atom, partner))).max().unwrap_or(0)
                }
                Lifetime::Timed(keep) => *keep,
                _ => 0,
            };
            self.program.buckets.entry(index.digest).or_default()[queue] = keep;
            let copies = (keep == FOREVER).then(|| self.twins(atom).len() + 1);
            self.triggers[atom].destinations.push(Destination::Queue {
                index: index.clone(),
                queue,
                keep,
                slots: slots.clone(),
                copies,
            });
        }
        (Access::Queue(index, queue), Some(slots))
    }

    /// An index of the actions that have a fact for this atom.
    fn list(&mut self, atom: usize, key: &Set) -> Index {
        let index = self.index(&format!("actions {atom}"), key);
        let destinations = &mut self.triggers[atom].destinations;
        if !destinations
            .iter()
            .any(|store| matches!(store, Destination::Instances(other) if other.digest == index.digest))
        {
            destinations.push(Destination::Instances(index.clone()));
        }
        index
    }

    fn held(&self, atom: usize) -> Hold {
        Hold {
            atom,
            digest: self.index(&format!("held {atom}"), &Set::new()).digest,
            slots: self.kept(atom).into_iter().collect(),
        }
    }

    /// Joins an outside event with the facts that it must be near, to find the actions that should keep it.
    fn hold(&mut self, atom: usize, partners: &[usize]) {
        let members = [partners, &[atom]].concat();
        let known = self.known(members.iter().copied());
        let bounds = self.timeline.given(Some(atom));
        let applies =
            |one: &&Condition| one.negation.is_none_or(|negation| negation == atom) && one.is_decided_by(&known);
        let mut conditions: Vec<Condition> = self.conditions.iter().filter(applies).cloned().collect();
        let pairs = partners.iter().flat_map(|&partner| [(end(atom), end(partner)), (end(partner), end(atom))]);
        let gaps = pairs.map(|(from, to)| (from, to, bounds.gap(from, to))).filter(|(.., most)| *most < UNBOUNDED);
        conditions.extend(gaps.map(|(from, to, most)| Condition::new(Formula::Gap { from, to, most }, None)));
        for &trigger in &members {
            let hold = (self.join(trigger, &members, conditions.clone(), Some(atom)), self.held(atom));
            self.triggers[trigger].holds.push(hold);
        }
    }

    fn cell(&self, atom: usize, cell: usize, bound: &Set) -> Option<Operand> {
        let column = &self.program.kinds[self.typed.kinds[atom]].columns[cell];
        self.typed.known(atom, cell, column, &|slot| bound.contains(&slot))
    }

    fn object_key(&self, atom: usize, bound: &Set) -> Option<Index> {
        let EventOrigin::Version(state) = self.program.kinds[self.typed.kinds[atom]].origin else { return None };
        let state = &self.program.states[state];
        let values = state.key.iter().map(|&cell| self.cell(atom, cell, bound)).collect::<Option<_>>()?;
        Some(Index { digest: state.digest, values })
    }

    fn versions(&mut self, atom: usize, state: usize, bound: &Set) -> Access {
        let (pin, keep) = match self.lifetimes.lives[atom] {
            Lifetime::Timed(keep) => (None, Some(keep)),
            Lifetime::Pinned(back) => {
                (self.lifetimes.start.map(|start| (self.list(start, &Set::new()).digest, back)), Some(0))
            }
            _ => (None, None),
        };
        let width = self.program.kinds[self.typed.kinds[atom]].columns.len();
        let (cells, values): (Vec<usize>, _) =
            (1..width).filter_map(|cell| Some((cell, self.cell(atom, cell, bound)?))).unzip();
        let key = self.object_key(atom, bound);
        let state = &mut self.program.states[state];
        state.history = state.history.max(keep);
        state.pins.extend(pin.filter(|pin| !state.pins.contains(pin)));
        key.map(Access::Object).unwrap_or_else(|| {
            let index = (digest(&format!("{:x} {cells:?}", state.digest)), cells);
            let access = Access::Objects(Index { digest: index.0, values });
            state.indexes.extend((!state.indexes.contains(&index)).then_some(index));
            access
        })
    }
}

/// Whether a leaf depends on the end of one of these atoms.
fn reads_end(leaf: &Formula<Expr>, atoms: &[usize]) -> bool {
    let is_end = |point: usize| atoms.iter().any(|&atom| end(atom) == point);
    match leaf {
        Formula::Gap { from, to, .. } => is_end(*from) || is_end(*to),
        Formula::Value(value) => value.slots().iter().any(|slot| slot.group != VARIABLES && is_end(slot.index)),
        _ => false,
    }
}
