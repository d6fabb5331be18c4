//! Inference against a naive fixed point.

use super::Graph;
use super::rules::VOCABULARY;
use oxigraph::model::{Literal, NamedNode, Term, Triple};
use std::collections::BTreeSet;

/// Terms by number: the vocabulary, then things, and last a literal.
type Plain = (usize, usize, usize);
const THINGS: std::ops::Range<usize> = 11..16;
const LITERAL: usize = 16;

fn iri(n: usize) -> NamedNode {
    NamedNode::new_unchecked(VOCABULARY.get(n).map_or(format!("urn:thing:{n}"), |word| word.to_string()))
}

fn term(n: usize) -> Term {
    if n == LITERAL { Literal::from("text").into() } else { iri(n).into() }
}

fn fixed_point(stated: &BTreeSet<Plain>) -> BTreeSet<Plain> {
    let [ty, class, property, domain, range, same_class, same_property, inverse, same, transitive, symmetric] =
        std::array::from_fn(|n| n);
    let mut all = stated.clone();
    loop {
        let mut new = Vec::new();
        for &(a, word, b) in &all {
            let mut when = |condition: bool, triple: Plain| new.extend(condition.then_some(triple));
            when([same_class, same_property, inverse, same].contains(&word), (b, word, a));
            when(word == same_class, (a, class, b));
            when(word == same_property, (a, property, b));
            when(all.contains(&(word, ty, symmetric)), (b, word, a));
            let chains = word == class || word == property || all.contains(&(word, ty, transitive));
            for &(s, p, o) in &all {
                when(chains && p == word && s == b, (a, word, o));
                when(word == class && p == ty && o == a, (s, ty, b));
                when((word == property || word == same) && p == a, (s, b, o));
                when(word == domain && p == a, (s, ty, b));
                when(word == range && p == a, (o, ty, b));
                when(word == inverse && p == a, (o, b, s));
                when(word == same && s == a, (b, p, o));
                when(word == same && o == a, (s, p, b));
            }
        }
        let before = all.len();
        all.extend(new.into_iter().filter(|&(s, p, _)| s != LITERAL && p != LITERAL));
        if all.len() == before {
            return all;
        }
    }
}

#[test]
fn inference_is_the_fixed_point_after_every_insertion_and_deletion() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut graph = Graph::default();
        let mut stated = BTreeSet::<Plain>::new();
        for _ in 0..24 {
            let (s, p, o) = match random.u8(..10) {
                _ if stated.len() > 8 => *random.choice(&stated).unwrap(),
                0..2 if !stated.is_empty() => *random.choice(&stated).unwrap(),
                0..3 => (random.usize(THINGS), 0, random.usize(9..11)),
                3..6 => (random.usize(THINGS), random.usize(THINGS), random.usize(THINGS.start..=LITERAL)),
                _ => (random.usize(THINGS), random.usize(..9), random.usize(THINGS)),
            };
            let triple = Triple::new(iri(s), iri(p), term(o));
            let before = graph.len();
            let changed = if stated.remove(&(s, p, o)) {
                graph.remove(&triple)
            } else {
                stated.insert((s, p, o));
                graph.insert(triple)
            };
            let terms: Vec<Term> = (0..=LITERAL).map(term).collect();
            let number = |term: &Term| terms.iter().position(|known| known == term).unwrap();
            let found = graph.triples([None; 3]).into_iter().map(|[s, p, o]| (number(&s), number(&p), number(&o)));
            assert_eq!(found.collect::<BTreeSet<_>>(), fixed_point(&stated), "seed {seed}: {stated:?}");
            assert_eq!(changed, graph.len() != before);
        }
    }
}

#[test]
fn a_replaced_value_leaves_nothing_behind() {
    let mut graph = Graph::default();
    graph.insert(Triple::new(iri(12), iri(3), iri(13)));
    let reading = |n: i64| Triple::new(iri(11), iri(12), Literal::from(n));
    for n in 0..1000 {
        graph.remove(&reading(n - 1));
        graph.insert(reading(n));
    }
    assert_eq!((graph.len(), graph.terms.slots()), (3, VOCABULARY.len() + 4));
}
