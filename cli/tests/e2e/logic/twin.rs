//! Random rules and ontologies, against a twin that tries every value for every variable until nothing changes.

use super::{PREFIXES, columns};
use crate::support::Folder;
use fastrand::Rng;
use serde_json::{Value, json};
use std::collections::BTreeSet;

const INDIVIDUALS: usize = 5;
/// The first two are classes, and `e` is also a field.
const PREDICATES: [&str; 6] = ["A", "B", "p", "q", "e", "sameAs"];
const SAME: usize = 5;
const ARGUMENTS: [&str; 6] = ["?x", "?y", "?z", "this", "$e", ":i0"];

/// A predicate and two arguments or individuals. A class has 0 as its second.
type Atom = [usize; 3];
type Rule = (Vec<Atom>, Atom);

type Meaning = &'static [(&'static [Atom], Atom)];

const AXIOMS: [(&str, Meaning); 11] = [
    (":A rdfs:subClassOf :B .", &[(&[[0, 0, 0]], [1, 0, 0])]),
    (":p a owl:TransitiveProperty .", &[(&[[2, 0, 1], [2, 1, 2]], [2, 0, 2])]),
    (":q a owl:SymmetricProperty .", &[(&[[3, 0, 1]], [3, 1, 0])]),
    (":e rdfs:subPropertyOf :q .", &[(&[[4, 0, 1]], [3, 0, 1])]),
    (":q rdfs:range :A .", &[(&[[3, 0, 1]], [0, 1, 0])]),
    (":p owl:inverseOf :e .", &[(&[[2, 0, 1]], [4, 1, 0]), (&[[4, 0, 1]], [2, 1, 0])]),
    (":q owl:propertyChainAxiom (:e :p) .", &[(&[[4, 0, 1], [2, 1, 2]], [3, 0, 2])]),
    ("[ owl:onProperty :e ; owl:someValuesFrom :A ] rdfs:subClassOf :B .", &[(&[[4, 0, 1], [0, 1, 0]], [1, 0, 0])]),
    (":B rdfs:subClassOf [ owl:onProperty :p ; owl:allValuesFrom :A ] .", &[(&[[1, 0, 0], [2, 0, 1]], [0, 1, 0])]),
    (
        "[ owl:intersectionOf (:A :B) ] rdfs:subClassOf [ owl:onProperty :p ; owl:hasValue :i0 ] .",
        &[(&[[0, 0, 0], [1, 0, 0]], [2, 0, 5])],
    ),
    (":e a owl:InverseFunctionalProperty .", &[(&[[4, 0, 2], [4, 1, 2]], [SAME, 0, 1])]),
];

fn rule(rng: &mut Rng) -> Rule {
    let arguments = if rng.bool() { 3 } else { 6 };
    let mut body: Vec<Atom> =
        (0..rng.usize(1..4)).map(|_| [rng.usize(..5), rng.usize(..arguments), rng.usize(..arguments)]).collect();
    let bound: Vec<usize> = body.iter().flat_map(|atom| atom[1..if atom[0] < 2 { 2 } else { 3 }].to_vec()).collect();
    let mut pick = || bound[rng.usize(..bound.len())];
    let (subject, object, other) = (Some(pick()).filter(|subject| *subject != 4).unwrap_or(3), pick(), pick());
    body.extend((rng.u8(..6) == 0).then_some([SAME, object, other]));
    (body, [if rng.u8(..8) == 0 { SAME } else { rng.usize(..4) }, subject, object])
}

fn text([predicate, subject, object]: Atom) -> String {
    let object = if predicate < 2 { String::new() } else { format!(", {}", ARGUMENTS[object]) };
    format!("{}{}({}{object})", if predicate == SAME { "" } else { ":" }, PREDICATES[predicate], ARGUMENTS[subject])
}

fn closure(mut facts: BTreeSet<Atom>, rules: &[Rule], this: usize, e: usize) -> BTreeSet<Atom> {
    facts.extend((0..INDIVIDUALS).map(|one| [SAME, one, one]).chain([[4, this, e]]));
    loop {
        let before = facts.len();
        for n in 0..INDIVIDUALS.pow(3) {
            let values = [n % INDIVIDUALS, n / INDIVIDUALS % INDIVIDUALS, n / INDIVIDUALS.pow(2), this, e, 0];
            let ground = |[p, s, o]: Atom| [p, values[s], if p < 2 { 0 } else { values[o] }];
            for (body, head) in rules {
                if body.iter().all(|atom| facts.contains(&ground(*atom))) {
                    facts.insert(ground(*head));
                }
            }
        }
        if facts.len() == before {
            return facts;
        }
    }
}

#[test]
fn chaining_agrees_with_trying_everything() {
    let iri = |one: usize| format!("http://example.org/home#i{one}");
    for seed in 0..40 {
        let (mut rng, mut turtle) = (Rng::with_seed(seed), PREFIXES.to_string());
        let mut rules: Vec<Rule> = (0..5).map(|_| rule(&mut rng)).collect();
        // These conclude nothing new, and make a tag of each predicate.
        rules.extend((0..4).map(|p| (vec![[p, 0, 1]], [p, 0, 1])));
        let body = |atoms: &[Atom]| atoms.iter().map(|atom| text(*atom)).collect::<Vec<_>>().join(" ^ ");
        let written: Vec<_> =
            rules.iter().map(|(atoms, head)| format!("{} -> {}\n", body(atoms), text(*head))).collect();
        for (axiom, meaning) in AXIOMS.iter().filter(|_| rng.u8(..4) == 0) {
            turtle += &format!("{axiom}\n");
            rules.extend(meaning.iter().map(|(body, head)| (body.to_vec(), *head)));
        }
        rules.push((vec![[SAME, 0, 1]], [SAME, 1, 0]));
        rules.extend((0..=SAME).map(|p| (vec![[p, 0, 2], [SAME, 0, 1]], [p, 1, 2])));
        rules.extend((2..=SAME).map(|p| (vec![[p, 2, 0], [SAME, 0, 1]], [p, 2, 1])));
        let mut facts = BTreeSet::new();
        for _ in 0..6 {
            let (p, s, o) = (rng.usize(..5), rng.usize(..INDIVIDUALS), rng.usize(..INDIVIDUALS));
            facts.insert([p, s, if p < 2 { 0 } else { o }]);
            turtle += &if p < 2 {
                format!(":i{s} a :{} .\n", PREDICATES[p])
            } else {
                format!(":i{s} :{} :i{o} .\n", PREDICATES[p])
            };
        }
        let tuples: Vec<_> = (0..INDIVIDUALS).map(|this| (this, rng.usize(..INDIVIDUALS))).collect();
        let rows: Vec<_> = tuples.iter().map(|(this, e)| format!("1,{},{}\n", iri(*this), iri(*e))).collect();
        let network = format!(
            r#"import "o.ttl"; prefix : <http://example.org/home#>; stream t {{ time ts; iri id; iri e; }} t s = in("s.csv");
               out("-", swrl({{ {} }}, about: id, s));"#,
            written.concat()
        );
        let expected = tuples.iter().map(|&(this, e)| {
            let all = closure(facts.clone(), &rules, this, e);
            let is_least_name = |o: &usize| !(0..*o).any(|other| all.contains(&[SAME, *o, other]));
            let values = |p| {
                (0..INDIVIDUALS)
                    .filter(|o| all.contains(&[p, this, *o]))
                    .filter(is_least_name)
                    .map(iri)
                    .collect::<Vec<_>>()
            };
            json!([all.contains(&[0, this, 0]), all.contains(&[1, this, 0]), values(2), values(3)])
        });
        let folder = Folder::with(&[
            ("o.ttl", &turtle),
            ("n.mdsl", &network),
            ("s.csv", &format!("ts,id,e\n{}", rows.concat())),
        ]);
        assert_eq!(
            columns(folder.dsm("run n.mdsl"), &PREDICATES[..4]),
            expected.collect::<Value>(),
            "{network}\n{turtle}"
        );
    }
}
