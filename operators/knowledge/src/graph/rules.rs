//! The rules of inference. Comments give their names in the tables of OWL 2 RL.
//!
//! Left out are those that say only that a thing is itself, and that a class lies between `owl:Nothing` and `owl:Thing`.

use super::Ids;
use super::terms::{Dictionary, Id};
use super::words::*;
use foldhash::HashMap;
use oxigraph::model::Term;
use std::sync::{Arc, LazyLock, OnceLock};

/// The most premises of a rule, and the most variables.
pub const MAX_PREMISES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot<T = Id> {
    Is(T),
    Variable(usize),
}

pub type Atom<T = Id> = [Slot<T>; 3];

/// No atom holds a variable twice. Of premises that are equally selective, the first is matched first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule<T = Id> {
    pub premises: Vec<Atom<T>>,
    pub conclusion: Atom<T>,
    /// The object of its one premise must be a value of this datatype.
    pub datatype: Option<T>,
    /// It holds only between two different individuals, or two different classes.
    pub needs_two: bool,
}

use Slot::Is;
pub const X: Slot = Slot::Variable(0);
pub const Y: Slot = Slot::Variable(1);
pub const Z: Slot = Slot::Variable(2);
pub const P: Slot = Slot::Variable(3);

/// Each is its premises, and its conclusion. The first premise has the word that the rule is about.
const GENERAL: [(&[Atom], Atom); 24] = [
    // cax-sco, scm-sco, scm-eqc1 and scm-eqc2
    (&[[Y, Is(SUB_CLASS), Z], [X, Is(TYPE), Y]], [X, Is(TYPE), Z]),
    (&[[X, Is(SUB_CLASS), Y], [Y, Is(SUB_CLASS), Z]], [X, Is(SUB_CLASS), Z]),
    (&[[X, Is(EQUIVALENT_CLASS), Y]], [Y, Is(EQUIVALENT_CLASS), X]),
    (&[[X, Is(EQUIVALENT_CLASS), Y]], [X, Is(SUB_CLASS), Y]),
    (&[[X, Is(SUB_CLASS), Y], [Y, Is(SUB_CLASS), X]], [X, Is(EQUIVALENT_CLASS), Y]),
    // prp-spo1, scm-spo, scm-eqp1 and scm-eqp2
    (&[[P, Is(SUB_PROPERTY), Z], [X, P, Y]], [X, Z, Y]),
    (&[[X, Is(SUB_PROPERTY), Y], [Y, Is(SUB_PROPERTY), Z]], [X, Is(SUB_PROPERTY), Z]),
    (&[[X, Is(EQUIVALENT_PROPERTY), Y]], [Y, Is(EQUIVALENT_PROPERTY), X]),
    (&[[X, Is(EQUIVALENT_PROPERTY), Y]], [X, Is(SUB_PROPERTY), Y]),
    (&[[X, Is(SUB_PROPERTY), Y], [Y, Is(SUB_PROPERTY), X]], [X, Is(EQUIVALENT_PROPERTY), Y]),
    // prp-dom, scm-dom1 and scm-dom2
    (&[[P, Is(DOMAIN), Z], [X, P, Y]], [X, Is(TYPE), Z]),
    (&[[P, Is(DOMAIN), Y], [Y, Is(SUB_CLASS), Z]], [P, Is(DOMAIN), Z]),
    (&[[Y, Is(DOMAIN), Z], [P, Is(SUB_PROPERTY), Y]], [P, Is(DOMAIN), Z]),
    // prp-rng, scm-rng1 and scm-rng2
    (&[[P, Is(RANGE), Z], [X, P, Y]], [Y, Is(TYPE), Z]),
    (&[[P, Is(RANGE), Y], [Y, Is(SUB_CLASS), Z]], [P, Is(RANGE), Z]),
    (&[[Y, Is(RANGE), Z], [P, Is(SUB_PROPERTY), Y]], [P, Is(RANGE), Z]),
    // prp-inv1, prp-inv2, prp-trp and prp-symp
    (&[[X, Is(INVERSE), Y]], [Y, Is(INVERSE), X]),
    (&[[P, Is(INVERSE), Z], [X, P, Y]], [Y, Z, X]),
    (&[[P, Is(TYPE), Is(TRANSITIVE)], [X, P, Y], [Y, P, Z]], [X, P, Z]),
    (&[[P, Is(TYPE), Is(SYMMETRIC)], [X, P, Y]], [Y, P, X]),
    // eq-sym and eq-rep, from which eq-trans follows
    (&[[X, Is(SAME), Y]], [Y, Is(SAME), X]),
    (&[[X, Is(SAME), Z], [X, P, Y]], [Z, P, Y]),
    (&[[P, Is(SAME), Z], [X, P, Y]], [X, Z, Y]),
    (&[[Y, Is(SAME), Z], [X, P, Y]], [X, P, Z]),
];

impl<T> Slot<T> {
    pub fn term(&self) -> Option<&T> {
        if let Is(term) = self { Some(term) } else { None }
    }
}

impl Rule {
    pub fn new(premises: impl Into<Vec<Atom>>, conclusion: Atom) -> Self {
        Self { premises: premises.into(), conclusion, datatype: None, needs_two: false }
    }

    pub fn between_two(premises: impl Into<Vec<Atom>>, conclusion: Atom) -> Self {
        Self { needs_two: true, ..Self::new(premises, conclusion) }
    }

    fn with_terms(&self, terms: &Dictionary) -> Rule<Term> {
        let atom = |atom: &Atom| {
            atom.map(|slot| match slot {
                Is(id) => Is(terms.get(id).clone()),
                Slot::Variable(number) => Slot::Variable(number),
            })
        };
        Rule {
            premises: self.premises.iter().map(atom).collect(),
            conclusion: atom(&self.conclusion),
            datatype: self.datatype.map(|id| terms.get(id).clone()),
            needs_two: self.needs_two,
        }
    }
}

/// Finds the atoms that a triple may fit, by their property and their object where these are constant.
struct AtomIndex<T>(HashMap<[Option<Id>; 2], Vec<T>>);

impl<T: Copy> AtomIndex<T> {
    fn add(&mut self, [_, property, object]: &Atom, entry: T) {
        let property = property.term().copied();
        self.0.entry([property, property.and(object.term().copied())]).or_default().push(entry);
    }

    fn find(&self, [_, property, object]: Ids) -> impl Iterator<Item = T> {
        let keys = [[None, None], [Some(property), None], [Some(property), Some(object)]];
        keys.into_iter().filter_map(|key| self.0.get(&key)).flatten().copied()
    }
}

/// The general rules, and those of one graph's definitions.
pub struct RuleSet {
    all: Vec<Rule>,
    /// A rule, and one of its premises.
    premises: AtomIndex<(usize, usize)>,
    conclusions: AtomIndex<usize>,
    about_individuals: OnceLock<Arc<[Rule<Term>]>>,
}

impl RuleSet {
    /// The set of a graph that defines nothing.
    pub fn general() -> Arc<Self> {
        static SET: LazyLock<Arc<RuleSet>> = LazyLock::new(|| Arc::new(RuleSet::new(Vec::new())));
        SET.clone()
    }

    pub fn new(defined: Vec<Rule>) -> Self {
        let general = GENERAL.into_iter().map(|(premises, conclusion)| Rule::new(premises, conclusion));
        let all: Vec<Rule> = general.chain(defined).collect();
        let mut premises = AtomIndex(HashMap::default());
        let mut conclusions = AtomIndex(HashMap::default());
        for (number, rule) in all.iter().enumerate() {
            rule.premises.iter().enumerate().for_each(|(at, premise)| premises.add(premise, (number, at)));
            conclusions.add(&rule.conclusion, number);
        }
        Self { all, premises, conclusions, about_individuals: OnceLock::new() }
    }

    pub fn defined(&self) -> &[Rule] {
        &self.all[GENERAL.len()..]
    }

    /// The conclusions of the rules that have no premise.
    pub fn facts(&self) -> impl Iterator<Item = Ids> {
        self.defined().iter().filter(|rule| rule.premises.is_empty()).filter_map(|rule| match rule.conclusion {
            [Is(s), Is(p), Is(o)] => Some([s, p, o]),
            _ => None,
        })
    }

    /// The rules that have a premise which this triple may fit, each with its position.
    pub fn starting_from(&self, triple: Ids) -> impl Iterator<Item = (&Rule, usize)> {
        self.premises.find(triple).map(|(number, at)| (&self.all[number], at))
    }

    /// The rules that may conclude this triple.
    pub fn leading_to(&self, triple: Ids) -> impl Iterator<Item = &Rule> {
        self.conclusions.find(triple).map(|number| &self.all[number])
    }

    pub fn about_individuals(&self, terms: &Dictionary) -> Arc<[Rule<Term>]> {
        let is_kept = |rule: &&Rule| !rule.premises.is_empty() && rule.conclusion[1] != Is(SUB_CLASS);
        let convert = || self.defined().iter().filter(is_kept).map(|rule| rule.with_terms(terms)).collect();
        self.about_individuals.get_or_init(convert).clone()
    }
}
