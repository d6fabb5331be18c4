//! The rules that a graph's class expressions, property chains, keys and functional properties stand for.
//!
//! They are read from the stated triples alone, so inference never changes them.

use super::expressions::{Constraint, Expression};
use super::rules::Slot::{Is, Variable};
use super::rules::{Atom, MAX_PREMISES, P, Rule, Slot, X, Y, Z};
use super::terms::Id;
use super::words::*;
use super::{Graph, Ids, datatypes};

/// The most members of an intersection, a chain or a key. A key has two premises for each, and two more.
pub const MAX_MEMBERS: usize = (MAX_PREMISES - 2) / 2;

/// Whether stating this triple, or taking it back, can change the [`rules`].
pub fn can_depend_on([_, property, object]: Ids) -> bool {
    match property {
        TYPE => [FUNCTIONAL, INVERSE_FUNCTIONAL].contains(&object),
        SAME | DIFFERENT => false,
        _ => is_word(property),
    }
}

/// They come sorted.
pub fn rules(graph: &Graph) -> Vec<Rule> {
    let mut rules = Vec::new();
    let stated = |property, object| graph.index.stated([None, Some(property), object]);
    for class in graph.defined_classes() {
        for expression in graph.expressions(class) {
            rules.extend(of_members(class, &expression));
            if is_sufficient(graph, class) {
                rules.extend(finding_members(graph, class, &expression));
            }
        }
    }
    // prp-fp and prp-ifp
    for [property, ..] in stated(TYPE, Some(FUNCTIONAL)) {
        rules.push(Rule::between_two([[X, Is(property), Y], [X, Is(property), Z]], [Y, Is(SAME), Z]));
    }
    for [property, ..] in stated(TYPE, Some(INVERSE_FUNCTIONAL)) {
        rules.push(Rule::between_two([[Y, Is(property), X], [Z, Is(property), X]], [Y, Is(SAME), Z]));
    }
    rules
        .extend(stated(CHAIN, None).filter_map(|[property, _, list]| Some(chain(property, &short_list(graph, list)?))));
    rules.extend(stated(KEY, None).filter_map(|[class, _, list]| Some(key(class, &short_list(graph, list)?))));
    // scm-cls, where something follows from it.
    let says_of_all =
        [SUB_CLASS, EQUIVALENT_CLASS].into_iter().any(|word| graph.stated_values(THING, word).next().is_some());
    if says_of_all || stated(EQUIVALENT_CLASS, Some(THING)).next().is_some() {
        rules.push(Rule::between_two([[X, Is(TYPE), Is(CLASS)]], [X, Is(SUB_CLASS), Is(THING)]));
    }
    rules.sort_unstable();
    rules.dedup();
    rules
}

/// A list of one to [`MAX_MEMBERS`] members.
pub fn short_list(graph: &Graph, list: Id) -> Option<Vec<Id>> {
    graph.list(list).filter(|members| (1..=MAX_MEMBERS).contains(&members.len()))
}

/// Whether anything is gained by finding the members of an expression. Most restrictions are unnamed, and stand only as a
/// superclass. An ontology repeats them by the hundred, and each copy would be a subclass of all the others.
fn is_sufficient(graph: &Graph, class: Id) -> bool {
    let has = |pattern| graph.index.stated(pattern).next().is_some();
    let as_subject = [SUB_CLASS, EQUIVALENT_CLASS, DISJOINT_CLASS, KEY];
    let as_object = [EQUIVALENT_CLASS, DISJOINT_CLASS, FIRST, SOME_VALUES, ALL_VALUES, ON_CLASS, COMPLEMENT];
    graph.terms.get(class).is_named_node()
        || as_subject.into_iter().any(|word| has([Some(class), Some(word), None]))
        || as_object.into_iter().any(|word| has([None, Some(word), Some(class)]))
}

fn is_a(individual: Slot, class: Id) -> Atom {
    [individual, Is(TYPE), Is(class)]
}

/// The premise that an individual is of a class. Everything is an `owl:Thing`, so that needs none.
fn unless_thing(individual: Slot, class: Id) -> Option<Atom> {
    (class != THING).then(|| is_a(individual, class))
}

/// What holds for the members of an expression, and the classes that it lies between.
fn of_members(class: Id, expression: &Expression) -> Vec<Rule> {
    let fact = |subject: Id, property: Id, object: Id| Rule::new([], [Is(subject), Is(property), Is(object)]);
    match *expression {
        // scm-int, scm-uni and cls-oo
        Expression::Intersection(ref members) => members.iter().map(|&member| fact(class, SUB_CLASS, member)).collect(),
        Expression::Union(ref members) => members.iter().map(|&member| fact(member, SUB_CLASS, class)).collect(),
        Expression::OneOf(ref members) => members.iter().map(|&member| fact(member, TYPE, class)).collect(),
        // cls-avf
        Expression::Restriction(property, Constraint::Only(filler)) => {
            vec![Rule::new([[X, Is(property), Y], is_a(X, class)], is_a(Y, filler))]
        }
        // cls-hv1
        Expression::Restriction(property, Constraint::Value(value)) => {
            vec![Rule::new([is_a(X, class)], [X, Is(property), Is(value)])]
        }
        // cls-maxc2, cls-maxqc3 and cls-maxqc4
        Expression::Restriction(property, Constraint::AtMost(1, filler)) => {
            let mut premises = vec![is_a(X, class), [X, Is(property), Y], [X, Is(property), Z]];
            premises.extend([Y, Z].into_iter().filter_map(|value| unless_thing(value, filler)));
            vec![Rule::between_two(premises, [Y, Is(SAME), Z])]
        }
        _ => Vec::new(),
    }
}

/// What makes an individual a member of an expression, and another restriction its subclass.
fn finding_members(graph: &Graph, class: Id, expression: &Expression) -> Vec<Rule> {
    match *expression {
        // cls-int1
        Expression::Intersection(ref members) if members.len() <= MAX_MEMBERS => {
            let premises: Vec<Atom> = members.iter().filter_map(|&member| unless_thing(X, member)).collect();
            (!premises.is_empty()).then(|| Rule::new(premises, is_a(X, class))).into_iter().collect()
        }
        // cls-svf1, cls-svf2, scm-svf1 and scm-svf2
        Expression::Restriction(property, Constraint::Some(filler)) => {
            let mut member = Rule::new([[X, Is(property), Y]], is_a(X, class));
            if datatypes::is_datatype(graph.terms.get(filler)) {
                member.datatype = Some(filler);
            } else {
                member.premises.extend(unless_thing(Y, filler));
            }
            let mut rules =
                narrower(class, property, [P, Is(SUB_PROPERTY), Is(property)], &fillers(SOME_VALUES, filler));
            rules.push(member);
            rules
        }
        // cls-hv2 and scm-hv
        Expression::Restriction(property, Constraint::Value(value)) => {
            let same_value = vec![[X, Is(HAS_VALUE), Is(value)]];
            let mut rules = narrower(class, property, [P, Is(SUB_PROPERTY), Is(property)], &[same_value]);
            rules.push(Rule::new([[X, Is(property), Is(value)]], is_a(X, class)));
            rules
        }
        // scm-avf1 and scm-avf2
        Expression::Restriction(property, Constraint::Only(filler)) => {
            narrower(class, property, [Is(property), Is(SUB_PROPERTY), P], &fillers(ALL_VALUES, filler))
        }
        _ => Vec::new(),
    }
}

/// The ways in which a restriction `X` can have this filler, or a narrower one.
fn fillers(word: Id, filler: Id) -> Vec<Vec<Atom>> {
    match filler {
        THING => vec![vec![[X, Is(word), Y]]],
        _ => vec![vec![[X, Is(word), Is(filler)]], vec![[X, Is(word), Y], [Y, Is(SUB_CLASS), Is(filler)]]],
    }
}

/// A restriction `X` is a subclass of `class` if it has one of these `constraints`, on `property` or on a `related` one, `P`.
fn narrower(class: Id, property: Id, related: Atom, constraints: &[Vec<Atom>]) -> Vec<Rule> {
    let properties = [vec![[X, Is(ON_PROPERTY), Is(property)]], vec![[X, Is(ON_PROPERTY), P], related]];
    let premises =
        properties.iter().flat_map(|on| constraints.iter().map(move |constraint| [&on[..], constraint].concat()));
    premises.map(|premises| Rule::between_two(premises, [X, Is(SUB_CLASS), Is(class)])).collect()
}

/// prp-spo2
fn chain(property: Id, steps: &[Id]) -> Rule {
    let premises = steps.iter().enumerate().map(|(at, &step)| [Variable(at), Is(step), Variable(at + 1)]);
    Rule::new(premises.collect::<Vec<_>>(), [Variable(0), Is(property), Variable(steps.len())])
}

/// prp-key
fn key(class: Id, properties: &[Id]) -> Rule {
    let shared = |(at, &property): (usize, &Id)| [X, Y].map(|holder| [holder, Is(property), Variable(at + 2)]);
    let members = [X, Y].into_iter().filter_map(|holder| unless_thing(holder, class));
    let premises: Vec<Atom> = properties.iter().enumerate().flat_map(shared).chain(members).collect();
    Rule::between_two(premises, [X, Is(SAME), Y])
}
