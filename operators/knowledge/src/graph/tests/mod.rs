//! Inference against a naive fixed point, and against Python's `owlrl`.

mod naive;
mod owlrl;

use super::terms::Id;
use super::words::{self, *};
use super::{Graph, Ids, Overlay};
use oxigraph::model::{BlankNode, Literal, NamedNode, NamedOrBlankNode, Term, Triple};
use std::collections::BTreeSet;
use std::ops::Range;

/// Terms by number: the words, and then these.
const CLASSES: Range<Id> = 100..104;
const PROPERTIES: Range<Id> = 104..107;
const INDIVIDUALS: Range<Id> = 107..111;
const THINGS: Range<Id> = 100..105;
/// The literal `1`.
const ONE: Id = 199;
const FIRST_BLANK: Id = 200;

fn term(n: Id) -> Term {
    match n {
        ONE => Literal::from(1).into(),
        FIRST_BLANK.. => BlankNode::new_unchecked(format!("n{n}")).into(),
        _ => NamedNode::new_unchecked(words::ALL.get(n as usize).map_or(format!("urn:n{n}"), |word| word.to_string()))
            .into(),
    }
}

fn number(term: &Term) -> Id {
    match term {
        Term::Literal(_) => ONE,
        Term::BlankNode(blank) => blank.as_str()[1..].parse().unwrap(),
        Term::NamedNode(iri) => match iri.as_str().strip_prefix("urn:n") {
            Some(digits) => digits.parse().unwrap(),
            None => words::ALL.iter().position(|word| *word == iri.as_str()).unwrap() as Id,
        },
    }
}

fn triple([s, p, o]: Ids) -> Triple {
    Triple::new(NamedOrBlankNode::try_from(term(s)).unwrap(), NamedNode::try_from(term(p)).unwrap(), term(o))
}

fn contents(graph: &Graph) -> BTreeSet<Ids> {
    graph.index.iter().map(|(ids, _)| ids.map(|id| number(graph.terms.get(id)))).collect()
}

/// The triples of named things, less those that say that a thing is itself.
fn named(triples: &BTreeSet<Ids>) -> BTreeSet<Ids> {
    let is_named = |ids: &&Ids| ids.iter().all(|&id| id < FIRST_BLANK);
    triples.iter().filter(is_named).filter(|[s, p, o]| s != o || !is_word(*p)).copied().collect()
}

/// Makes the triples of random axioms and facts.
struct Generator {
    random: fastrand::Rng,
    blanks: Id,
    triples: Vec<Ids>,
}

impl Generator {
    fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), blanks: FIRST_BLANK, triples: Vec::new() }
    }

    fn blank(&mut self, triples: &[[Id; 2]]) -> Id {
        self.blanks += 1;
        let node = self.blanks;
        self.triples.extend(triples.iter().map(|&[property, object]| [node, property, object]));
        node
    }

    fn list(&mut self, mut member: impl FnMut(&mut Self) -> Id) -> Id {
        (0..self.random.usize(1..=3)).fold(NIL, |rest, _| {
            let member = member(self);
            self.blank(&[[FIRST, member], [REST, rest]])
        })
    }

    fn property(&mut self) -> Id {
        let named = self.random.u32(PROPERTIES);
        if self.random.u8(..6) == 0 { self.blank(&[[INVERSE, named]]) } else { named }
    }

    fn class(&mut self, depth: u8) -> Id {
        if depth == 0 || self.random.u8(..3) == 0 {
            return self.random.u32(CLASSES);
        }
        let part = |this: &mut Self| this.class(depth - 1);
        let triples = match self.random.u8(..10) {
            0 | 1 => vec![[INTERSECTION, self.list(part)]],
            2 => vec![[UNION, self.list(part)]],
            3 => vec![[ONE_OF, self.list(|this| this.random.u32(INDIVIDUALS))]],
            4 => vec![[ON_PROPERTY, self.property()], [SOME_VALUES, part(self)]],
            5 => vec![[ON_PROPERTY, self.property()], [SOME_VALUES, THING]],
            6 => vec![[ON_PROPERTY, self.property()], [ALL_VALUES, part(self)]],
            7 => vec![[ON_PROPERTY, self.property()], [HAS_VALUE, self.random.u32(INDIVIDUALS)]],
            8 => vec![[ON_PROPERTY, self.property()], [AT_MOST, ONE]],
            _ => vec![[ON_PROPERTY, self.property()], [AT_MOST_OF, ONE], [ON_CLASS, part(self)]],
        };
        self.blank(&triples)
    }

    fn axiom(&mut self) {
        let named = self.random.u32(PROPERTIES);
        let axiom = match self.random.u8(..12) {
            0..4 => [self.class(2), SUB_CLASS, self.class(2)],
            4..6 => [self.random.u32(CLASSES), EQUIVALENT_CLASS, self.class(2)],
            6 => [named, SUB_PROPERTY, self.property()],
            7 => [named, CHAIN, self.list(Self::property)],
            8 => [self.class(1), KEY, self.list(Self::property)],
            9 => [named, self.random.choice([DOMAIN, RANGE]).unwrap(), self.class(1)],
            _ => [named, TYPE, self.random.choice([FUNCTIONAL, INVERSE_FUNCTIONAL, TRANSITIVE, SYMMETRIC]).unwrap()],
        };
        self.triples.push(axiom);
    }

    fn fact(&mut self) -> Ids {
        let subject = self.random.u32(INDIVIDUALS);
        match self.random.u8(..12) {
            0..4 => [subject, TYPE, self.random.u32(CLASSES)],
            4 => [subject, self.random.u32(PROPERTIES), ONE],
            _ => [subject, self.random.u32(PROPERTIES), self.random.u32(INDIVIDUALS)],
        }
    }

    /// A triple of RDFS or its like, in which any thing can have any role.
    fn untyped(&mut self) -> Ids {
        let links =
            [TYPE, SUB_CLASS, SUB_PROPERTY, DOMAIN, RANGE, EQUIVALENT_CLASS, EQUIVALENT_PROPERTY, INVERSE, SAME];
        let [subject, property, object] = [(); 3].map(|()| self.random.u32(THINGS));
        match self.random.u8(..8) {
            0 => [subject, TYPE, self.random.choice([TRANSITIVE, SYMMETRIC]).unwrap()],
            1 => [subject, property, ONE],
            2 | 3 => [subject, property, object],
            _ => [subject, self.random.choice(links).unwrap(), object],
        }
    }
}

/// States each triple that is not stated, takes back each that is, and checks what then follows.
#[track_caller]
fn toggle(graph: &mut Graph, stated: &mut BTreeSet<Ids>, triples: &[Ids], seed: u64) {
    let before = contents(graph);
    for &ids in triples {
        if stated.remove(&ids) {
            graph.remove(&triple(ids));
        } else {
            stated.insert(ids);
            graph.insert(triple(ids));
        }
    }
    let has_changed = graph.infer();
    let after = contents(graph);
    assert!(has_changed || after == before, "seed {seed}");
    assert_eq!(named(&after), named(&naive::closure(stated)), "seed {seed}: {stated:?}");
}

#[test]
fn rdfs_is_the_fixed_point_after_every_insertion_and_deletion() {
    for seed in 0..60 {
        let mut generator = Generator::new(seed);
        let mut graph = Graph::default();
        let mut stated = BTreeSet::new();
        for _ in 0..24 {
            let removes = stated.len() > 8 || generator.random.u8(..5) == 0;
            let next =
                generator.random.choice(&stated).copied().filter(|_| removes).unwrap_or_else(|| generator.untyped());
            toggle(&mut graph, &mut stated, &[next], seed);
        }
    }
}

#[test]
fn owl_is_the_fixed_point_after_every_change_of_facts_or_axioms() {
    for seed in 0..120 {
        let mut generator = Generator::new(seed);
        (0..4).for_each(|_| generator.axiom());
        let axioms = generator.triples.clone();
        let mut graph = Graph::default();
        let mut stated = BTreeSet::new();
        toggle(&mut graph, &mut stated, &axioms, seed);
        let facts: Vec<Ids> = (0..8).map(|_| generator.fact()).collect();
        for _ in 0..14 {
            let random = &mut generator.random;
            let pool = if random.u8(..5) == 0 { &axioms } else { &facts };
            let batch: Vec<Ids> = (0..random.usize(1..=3)).map(|_| *random.choice(pool).unwrap()).collect();
            toggle(&mut graph, &mut stated, &batch, seed);
        }
        stated.iter().for_each(|&ids| graph.remove(&triple(ids)));
        graph.infer();
        assert_eq!((graph.index.len(), graph.terms.iter().count()), (0, words::ALL.len()), "seed {seed}");
    }
}

#[test]
fn an_overlay_holds_what_the_graph_would_gain() {
    for seed in 0..100 {
        let mut generator = Generator::new(seed);
        (0..4).for_each(|_| generator.axiom());
        let facts: Vec<Triple> = (0..7).map(|_| triple(generator.fact())).collect();
        let mut graph = Graph::default();
        generator.triples.iter().map(|&ids| triple(ids)).chain(facts[3..].to_vec()).for_each(|it| _ = graph.insert(it));
        graph.infer();
        let overlay = Overlay::new(&graph, facts[..3].to_vec(), NamedNode::new_unchecked("urn:none").as_ref()).unwrap();
        let view = overlay.over(&graph);
        let mut seen: Vec<Ids> = view.matching([None; 3]).map(|ids| ids.map(|id| number(view.term(id)))).collect();
        seen.sort_unstable();
        facts[..3].iter().for_each(|fact| _ = graph.insert(fact.clone()));
        graph.infer();
        assert_eq!(seen, Vec::from_iter(contents(&graph)), "seed {seed}");
    }
}

#[test]
fn a_replaced_value_leaves_nothing_behind() {
    let mut graph = Graph::default();
    graph.insert(triple([101, DOMAIN, 102]));
    let reading = |n: i64| Triple { object: Literal::from(n).into(), ..triple([100, 101, ONE]) };
    for n in 0..1000 {
        graph.remove(&reading(n - 1));
        graph.insert(reading(n));
        graph.infer();
    }
    assert_eq!((graph.index.len(), graph.terms.slots()), (3, words::ALL.len() + 5));
}
