//! Applies rules forwards and backwards.

use super::rules::{Atom, MAX_PREMISES, Rule, Slot};
use super::terms::Id;
use super::{Ids, View, datatypes};
use std::ops::ControlFlow;

type Bindings = [Option<Id>; MAX_PREMISES];

fn fill(atom: &Atom, bindings: &Bindings) -> [Option<Id>; 3] {
    let value = |slot| match slot {
        Slot::Is(id) => Some(id),
        Slot::Variable(at) => bindings[at],
    };
    [value(atom[0]), value(atom[1]), value(atom[2])]
}

/// Gives the atom's variables these values.
fn bind(atom: &Atom, values: [Option<Id>; 3], bindings: &mut Bindings) {
    for (slot, value) in atom.iter().zip(values) {
        if let Slot::Variable(at) = *slot {
            bindings[at] = value;
        }
    }
}

fn fits(atom: &Atom, triple: Ids) -> bool {
    atom.iter().zip(triple).all(|(slot, id)| slot.term().is_none_or(|&term| term == id))
}

impl View<'_> {
    /// Adds to `into` what follows in one step from this triple of the graph, with any others.
    pub(super) fn consequences(self, triple: Ids, into: &mut Vec<Ids>) {
        for (rule, at) in self.graph.rules.starting_from(triple) {
            let _ = self.apply(rule, &rule.premises[at], triple, 1 << at, &mut |conclusion| {
                into.push(conclusion);
                ControlFlow::Continue(())
            });
        }
    }

    /// Whether a triple follows in one step from those of the graph.
    pub(super) fn follows(self, triple: Ids) -> bool {
        let concludes = |rule: &Rule| self.apply(rule, &rule.conclusion, triple, 0, &mut |_| ControlFlow::Break(()));
        self.graph.rules.leading_to(triple).any(|rule| concludes(rule).is_break())
    }

    /// Whether the graph can hold this: a value has no properties, and is none.
    pub(super) fn is_triple(self, [subject, property, _]: Ids) -> bool {
        !self.term(subject).is_literal() && !self.term(property).is_literal()
    }

    /// Finds the conclusions of a rule in which `atom` stands for `triple`.
    fn apply(
        self,
        rule: &Rule,
        atom: &Atom,
        triple: Ids,
        done: u32,
        found: &mut dyn FnMut(Ids) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        if !fits(atom, triple) || !self.can_apply(rule) {
            return ControlFlow::Continue(());
        }
        let mut bindings = [None; MAX_PREMISES];
        bind(atom, triple.map(Some), &mut bindings);
        self.join(rule, done, &mut bindings, found)
    }

    /// Whether some triple has the word that a rule is about. Most graphs use few of the words.
    fn can_apply(self, rule: &Rule) -> bool {
        match rule.premises.first() {
            Some([_, _, Slot::Is(id)] | [_, Slot::Is(id), _]) => self.may_use(*id),
            _ => true,
        }
    }

    /// Matches the premises that are not marked in `done`, the most selective first. The bindings are left as they were.
    fn join(
        self,
        rule: &Rule,
        done: u32,
        bindings: &mut Bindings,
        found: &mut dyn FnMut(Ids) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let weight = |at: &usize| {
            let [s, p, o] = fill(&rule.premises[*at], bindings);
            4 * u8::from(s.is_some()) + 2 * u8::from(o.is_some()) + u8::from(p.is_some())
        };
        let Some(next) = (0..rule.premises.len()).rev().filter(|at| done & 1 << at == 0).max_by_key(weight) else {
            return self.conclusion(rule, bindings).map_or(ControlFlow::Continue(()), found);
        };
        let premise = &rule.premises[next];
        let pattern = fill(premise, bindings);
        let outcome = self.matching(pattern).try_for_each(|triple| {
            bind(premise, triple.map(Some), bindings);
            self.join(rule, done | 1 << next, bindings, found)
        });
        bind(premise, pattern, bindings);
        outcome
    }

    fn conclusion(self, rule: &Rule, bindings: &Bindings) -> Option<Ids> {
        let [s, p, o] = fill(&rule.conclusion, bindings);
        let triple @ [s, _, o] = [s?, p?, o?];
        if rule.needs_two && (s == o || self.term(o).is_literal()) {
            return None;
        }
        if let Some(datatype) = rule.datatype {
            let [.., value] = fill(&rule.premises[0], bindings);
            if !datatypes::holds(self.term(datatype), self.term(value?)) {
                return None;
            }
        }
        self.is_triple(triple).then_some(triple)
    }
}
