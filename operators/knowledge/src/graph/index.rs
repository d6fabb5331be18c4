//! Triples of numbers, in the three orders that answer any pattern with one range.

use super::Ids;
use super::terms::Id;
use std::collections::{BTreeMap, BTreeSet, btree_map, btree_set};

#[derive(Clone, Default)]
pub struct Index {
    /// With whether each is stated, rather than only inferred.
    spo: BTreeMap<Ids, bool>,
    pos: BTreeSet<Ids>,
    osp: BTreeSet<Ids>,
}

impl Index {
    pub fn len(&self) -> usize {
        self.spo.len()
    }

    pub fn contains(&self, triple: Ids) -> bool {
        self.spo.contains_key(&triple)
    }

    pub fn is_stated(&self, triple: Ids) -> bool {
        self.spo.get(&triple) == Some(&true)
    }

    /// The triple must be in the index.
    pub fn set_stated(&mut self, triple: Ids, is_stated: bool) {
        self.spo.insert(triple, is_stated);
    }

    /// Adds a triple as inferred. Gives whether it is new.
    pub fn add(&mut self, [s, p, o]: Ids) -> bool {
        let is_new = self.pos.insert([p, o, s]);
        if is_new {
            self.spo.insert([s, p, o], false);
            self.osp.insert([o, s, p]);
        }
        is_new
    }

    pub fn remove(&mut self, [s, p, o]: Ids) {
        self.spo.remove(&[s, p, o]);
        self.pos.remove(&[p, o, s]);
        self.osp.remove(&[o, s, p]);
    }

    /// Every triple, with whether it is stated.
    pub fn iter(&self) -> impl Iterator<Item = (Ids, bool)> {
        self.spo.iter().map(|(&triple, &is_stated)| (triple, is_stated))
    }

    pub fn matching(&self, [s, p, o]: [Option<Id>; 3]) -> Matches<'_> {
        let range = |a: Option<Id>, b: Option<Id>, c: Option<Id>| {
            [a.unwrap_or(0), b.unwrap_or(0), c.unwrap_or(0)]
                ..=[a.unwrap_or(Id::MAX), b.unwrap_or(Id::MAX), c.unwrap_or(Id::MAX)]
        };
        match (s, p, o) {
            (None, Some(_), _) => Matches::Pos(self.pos.range(range(p, o, s))),
            (_, None, Some(_)) => Matches::Osp(self.osp.range(range(o, s, p))),
            _ => Matches::Spo(self.spo.range(range(s, p, o))),
        }
    }

    pub fn stated(&self, pattern: [Option<Id>; 3]) -> impl Iterator<Item = Ids> {
        self.matching(pattern).filter(|&triple| self.is_stated(triple))
    }
}

pub enum Matches<'a> {
    Spo(btree_map::Range<'a, Ids, bool>),
    Pos(btree_set::Range<'a, Ids>),
    Osp(btree_set::Range<'a, Ids>),
}

impl Iterator for Matches<'_> {
    type Item = Ids;

    fn next(&mut self) -> Option<Ids> {
        match self {
            Self::Spo(range) => range.next().map(|(&ids, _)| ids),
            Self::Pos(range) => range.next().map(|&[p, o, s]| [s, p, o]),
            Self::Osp(range) => range.next().map(|&[o, s, p]| [s, p, o]),
        }
    }
}
