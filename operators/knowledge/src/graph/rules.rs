//! The rules of inference, and the join that applies them forwards and backwards.

use super::terms::Id;
use super::{Graph, Ids};
use std::ops::ControlFlow;

/// The terms that the rules name. Every graph gives them these numbers.
pub const VOCABULARY: [&str; 11] = [
    "http://www.w3.org/1999/02/22-rdf-syntax-ns#type",
    "http://www.w3.org/2000/01/rdf-schema#subClassOf",
    "http://www.w3.org/2000/01/rdf-schema#subPropertyOf",
    "http://www.w3.org/2000/01/rdf-schema#domain",
    "http://www.w3.org/2000/01/rdf-schema#range",
    "http://www.w3.org/2002/07/owl#equivalentClass",
    "http://www.w3.org/2002/07/owl#equivalentProperty",
    "http://www.w3.org/2002/07/owl#inverseOf",
    "http://www.w3.org/2002/07/owl#sameAs",
    "http://www.w3.org/2002/07/owl#TransitiveProperty",
    "http://www.w3.org/2002/07/owl#SymmetricProperty",
];

#[derive(Clone, Copy)]
enum Slot {
    Word(Id),
    Variable(usize),
}

const TYPE: Slot = Slot::Word(0);
const SUB_CLASS: Slot = Slot::Word(1);
const SUB_PROPERTY: Slot = Slot::Word(2);
const DOMAIN: Slot = Slot::Word(3);
const RANGE: Slot = Slot::Word(4);
const SAME_CLASS: Slot = Slot::Word(5);
const SAME_PROPERTY: Slot = Slot::Word(6);
const INVERSE: Slot = Slot::Word(7);
const SAME: Slot = Slot::Word(8);
const TRANSITIVE: Slot = Slot::Word(9);
const SYMMETRIC: Slot = Slot::Word(10);
const X: Slot = Slot::Variable(0);
const Y: Slot = Slot::Variable(1);
const P: Slot = Slot::Variable(2);
const Z: Slot = Slot::Variable(3);

type Atom = [Slot; 3];
type Bindings = [Option<Id>; 4];

/// Each is its premises, and its conclusion.
const RULES: [(&[Atom], Atom); 18] = [
    (&[[X, SUB_CLASS, Y], [Y, SUB_CLASS, Z]], [X, SUB_CLASS, Z]),
    (&[[Y, SUB_CLASS, Z], [X, TYPE, Y]], [X, TYPE, Z]),
    (&[[X, SUB_PROPERTY, Y], [Y, SUB_PROPERTY, Z]], [X, SUB_PROPERTY, Z]),
    (&[[P, SUB_PROPERTY, Z], [X, P, Y]], [X, Z, Y]),
    (&[[P, DOMAIN, Z], [X, P, Y]], [X, TYPE, Z]),
    (&[[P, RANGE, Z], [X, P, Y]], [Y, TYPE, Z]),
    (&[[X, SAME_CLASS, Y]], [Y, SAME_CLASS, X]),
    (&[[X, SAME_CLASS, Y]], [X, SUB_CLASS, Y]),
    (&[[X, SAME_PROPERTY, Y]], [Y, SAME_PROPERTY, X]),
    (&[[X, SAME_PROPERTY, Y]], [X, SUB_PROPERTY, Y]),
    (&[[X, INVERSE, Y]], [Y, INVERSE, X]),
    (&[[P, INVERSE, Z], [X, P, Y]], [Y, Z, X]),
    (&[[X, SAME, Y]], [Y, SAME, X]),
    (&[[X, SAME, Z], [X, P, Y]], [Z, P, Y]),
    (&[[P, SAME, Z], [X, P, Y]], [X, Z, Y]),
    (&[[Y, SAME, Z], [X, P, Y]], [X, P, Z]),
    (&[[P, TYPE, TRANSITIVE], [X, P, Y], [Y, P, Z]], [X, P, Z]),
    (&[[P, TYPE, SYMMETRIC], [X, P, Y]], [Y, P, X]),
];

fn fill(atom: &Atom, bindings: &Bindings) -> [Option<Id>; 3] {
    let value = |slot| match slot {
        Slot::Word(id) => Some(id),
        Slot::Variable(at) => bindings[at],
    };
    [value(atom[0]), value(atom[1]), value(atom[2])]
}

/// No atom holds a variable twice.
fn unify(atom: &Atom, triple: Ids, mut bindings: Bindings) -> Option<Bindings> {
    for (slot, id) in atom.iter().zip(triple) {
        match *slot {
            Slot::Word(word) if word != id => return None,
            Slot::Word(_) => {}
            Slot::Variable(at) => bindings[at] = Some(id),
        }
    }
    Some(bindings)
}

impl Graph {
    /// Whether some triple holds the word that a rule is about. If none does, only the vocabulary holds it.
    fn can_apply(&self, premises: &[Atom]) -> bool {
        match premises[0] {
            [_, _, Slot::Word(id)] | [_, Slot::Word(id), _] => self.terms.uses(id) > 1,
            _ => true,
        }
    }

    /// Matches the premises that are not marked in `done`, the most selective first.
    fn join(
        &self,
        premises: &[Atom],
        done: u8,
        bindings: Bindings,
        found: &mut dyn FnMut(&Bindings) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let weight = |at: &usize| {
            let [s, p, o] = fill(&premises[*at], &bindings);
            4 * u8::from(s.is_some()) + 2 * u8::from(o.is_some()) + u8::from(p.is_some())
        };
        let Some(next) = (0..premises.len()).rev().filter(|at| done & 1 << at == 0).max_by_key(weight) else {
            return found(&bindings);
        };
        for triple in self.matching(fill(&premises[next], &bindings)) {
            if let Some(bindings) = unify(&premises[next], triple, bindings) {
                self.join(premises, done | 1 << next, bindings, found)?;
            }
        }
        ControlFlow::Continue(())
    }

    /// Adds to `into` what follows in one step from this triple of the graph, with any others.
    pub(super) fn consequences(&self, triple: Ids, into: &mut Vec<Ids>) {
        for (premises, conclusion) in RULES.iter().filter(|(premises, _)| self.can_apply(premises)) {
            for (at, premise) in premises.iter().enumerate() {
                let Some(bindings) = unify(premise, triple, [None; 4]) else { continue };
                let _ = self.join(premises, 1 << at, bindings, &mut |bindings| {
                    if let [Some(s), Some(p), Some(o)] = fill(conclusion, bindings)
                        && !self.terms.get(s).is_literal()
                        && self.terms.get(p).is_named_node()
                    {
                        into.push([s, p, o]);
                    }
                    ControlFlow::Continue(())
                });
            }
        }
    }

    /// Whether a triple follows in one step from those of the graph.
    pub(super) fn follows(&self, triple: Ids) -> bool {
        RULES.iter().filter(|(premises, _)| self.can_apply(premises)).any(|(premises, conclusion)| {
            unify(conclusion, triple, [None; 4])
                .is_some_and(|bindings| self.join(premises, 0, bindings, &mut |_| ControlFlow::Break(())).is_break())
        })
    }
}
