//! The rules of OWL 2 RL as its tables state them, each tried on all triples until nothing more follows.

use super::ONE;
use crate::graph::Ids;
use crate::graph::terms::Id;
use crate::graph::words::*;
use std::collections::BTreeSet;

/// Each as its property, its subject and its object.
struct Triples(BTreeSet<Ids>);

impl Triples {
    fn has(&self, s: Id, p: Id, o: Id) -> bool {
        self.0.contains(&[p, s, o])
    }

    fn pairs(&self, p: Id) -> impl Iterator<Item = (Id, Id)> {
        self.0.range([p, 0, 0]..[p + 1, 0, 0]).map(|&[_, s, o]| (s, o))
    }

    fn values(&self, s: Id, p: Id) -> impl Iterator<Item = Id> {
        self.0.range([p, s, 0]..[p, s + 1, 0]).map(|&[.., o]| o)
    }

    fn members(&self, class: Id) -> impl Iterator<Item = Id> {
        self.pairs(TYPE).filter(move |(_, other)| *other == class).map(|(member, _)| member)
    }

    fn is_a(&self, x: Id, class: Id) -> bool {
        class == THING || self.has(x, TYPE, class)
    }

    fn is_under(&self, a: Id, link: Id, b: Id) -> bool {
        a == b || b == THING || self.has(a, link, b)
    }

    /// Each subject of `word`, with the members of its list.
    fn lists(&self, word: Id) -> Vec<(Id, Vec<Id>)> {
        let members = |mut cell| {
            let mut members = Vec::new();
            while cell != NIL {
                members.push(self.values(cell, FIRST).next()?);
                cell = self.values(cell, REST).next()?;
            }
            Some(members)
        };
        self.pairs(word).filter_map(|(subject, list)| Some((subject, members(list)?))).collect()
    }

    /// Each restriction that has `word`, with its property and that word's value.
    fn restrictions(&self, word: Id) -> Vec<Ids> {
        self.pairs(word).flat_map(|(r, value)| self.values(r, ON_PROPERTY).map(move |p| [r, p, value])).collect()
    }
}

pub fn closure(stated: &BTreeSet<Ids>) -> BTreeSet<Ids> {
    let mut all = Triples(stated.iter().map(|&[s, p, o]| [p, s, o]).collect());
    loop {
        let mut new = Vec::new();
        of_properties(&all, &mut new);
        of_lists(&all, &mut new);
        of_restrictions(&all, &mut new);
        let before = all.0.len();
        all.0.extend(new.into_iter().filter(|&[s, p, _]| s != ONE && p != ONE).map(|[s, p, o]| [p, s, o]));
        if all.0.len() == before {
            return all.0.into_iter().map(|[p, s, o]| [s, p, o]).collect();
        }
    }
}

/// A literal is the same as nothing else.
fn same(a: Id, b: Id) -> Option<Ids> {
    (a != b && b != ONE).then_some([a, SAME, b])
}

fn of_properties(all: &Triples, new: &mut Vec<Ids>) {
    for &[p, s, o] in &all.0 {
        if [EQUIVALENT_CLASS, EQUIVALENT_PROPERTY, INVERSE, SAME].contains(&p) || all.has(p, TYPE, SYMMETRIC) {
            new.push([o, p, s]);
        }
        if [SUB_CLASS, SUB_PROPERTY].contains(&p) || all.has(p, TYPE, TRANSITIVE) {
            new.extend(all.values(o, p).map(|next| [s, p, next]));
        }
        for (equivalent, under) in [(EQUIVALENT_CLASS, SUB_CLASS), (EQUIVALENT_PROPERTY, SUB_PROPERTY)] {
            new.extend((p == equivalent).then_some([s, under, o]));
            new.extend((p == under && all.has(o, under, s)).then_some([s, equivalent, o]));
        }
        if [TYPE, DOMAIN, RANGE].contains(&p) {
            new.extend(all.values(o, SUB_CLASS).map(|wider| [s, p, wider]));
        }
        for word in [DOMAIN, RANGE].into_iter().filter(|_| p == SUB_PROPERTY) {
            new.extend(all.values(o, word).map(|class| [s, word, class]));
        }
        if all.has(p, TYPE, FUNCTIONAL) {
            new.extend(all.values(s, p).filter_map(|other| same(o, other)));
        }
        if all.has(p, TYPE, INVERSE_FUNCTIONAL) {
            new.extend(all.pairs(p).filter(|(_, value)| *value == o).filter_map(|(other, _)| same(s, other)));
        }
        new.extend(all.values(p, SUB_PROPERTY).chain(all.values(p, SAME)).map(|other| [s, other, o]));
        new.extend(all.values(p, INVERSE).map(|inverse| [o, inverse, s]));
        new.extend(all.values(p, DOMAIN).map(|class| [s, TYPE, class]));
        new.extend(all.values(p, RANGE).map(|class| [o, TYPE, class]));
        new.extend(all.values(s, SAME).map(|alias| [alias, p, o]));
        new.extend(all.values(o, SAME).map(|alias| [s, p, alias]));
    }
}

fn of_lists(all: &Triples, new: &mut Vec<Ids>) {
    for (class, parts) in all.lists(INTERSECTION) {
        new.extend(parts.iter().map(|&part| [class, SUB_CLASS, part]));
        new.extend(
            all.members(parts[0]).filter(|&x| parts.iter().all(|&part| all.is_a(x, part))).map(|x| [x, TYPE, class]),
        );
    }
    for (word, link) in [(UNION, SUB_CLASS), (ONE_OF, TYPE)] {
        for (class, parts) in all.lists(word) {
            new.extend(parts.iter().map(|&part| [part, link, class]));
        }
    }
    for (property, steps) in all.lists(CHAIN) {
        let mut ends: BTreeSet<(Id, Id)> = all.pairs(steps[0]).collect();
        for &step in &steps[1..] {
            ends = ends.iter().flat_map(|&(start, end)| all.values(end, step).map(move |next| (start, next))).collect();
        }
        new.extend(ends.into_iter().map(|(start, end)| [start, property, end]));
    }
    for (class, properties) in all.lists(KEY) {
        for x in all.members(class) {
            let shares = |y: &Id| properties.iter().all(|&p| all.values(x, p).any(|value| all.has(*y, p, value)));
            new.extend(all.members(class).filter(shares).filter_map(|y| same(x, y)));
        }
    }
}

fn of_restrictions(all: &Triples, new: &mut Vec<Ids>) {
    for [r, p, filler] in all.restrictions(SOME_VALUES) {
        new.extend(all.pairs(p).filter(|&(_, y)| all.is_a(y, filler)).map(|(x, _)| [x, TYPE, r]));
    }
    for [r, p, filler] in all.restrictions(ALL_VALUES) {
        new.extend(all.pairs(p).filter(|&(x, _)| all.is_a(x, r)).map(|(_, y)| [y, TYPE, filler]));
    }
    for [r, p, value] in all.restrictions(HAS_VALUE) {
        new.extend(all.members(r).map(|x| [x, p, value]));
        new.extend(all.pairs(p).filter(|&(_, y)| y == value).map(|(x, _)| [x, TYPE, r]));
    }
    let unqualified = all.restrictions(AT_MOST).into_iter().map(|[r, p, _]| [r, p, THING]);
    let qualified = all.restrictions(ON_CLASS).into_iter().filter(|&[r, ..]| all.has(r, AT_MOST_OF, ONE));
    for [r, p, class] in unqualified.chain(qualified) {
        for (x, y) in all.pairs(p).filter(|&(x, y)| all.is_a(x, r) && all.is_a(y, class)) {
            new.extend(all.values(x, p).filter(|&z| all.is_a(z, class)).filter_map(|z| same(y, z)));
        }
    }
    for word in [SOME_VALUES, ALL_VALUES, HAS_VALUE] {
        let restrictions = all.restrictions(word);
        for &[r1, p1, y1] in &restrictions {
            for &[r2, p2, y2] in restrictions.iter().filter(|[r2, ..]| *r2 != r1) {
                let [lower, upper] = if word == ALL_VALUES { [p2, p1] } else { [p1, p2] };
                if all.is_under(lower, SUB_PROPERTY, upper) && all.is_under(y1, SUB_CLASS, y2) {
                    new.push([r1, SUB_CLASS, r2]);
                }
            }
        }
    }
}
