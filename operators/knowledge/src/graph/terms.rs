//! Numbers for terms. A term is forgotten, and its number used again, once no triple holds it.

use hashbrown::HashTable;
use oxigraph::model::{NamedNode, Term, TermRef};
use std::hash::BuildHasher;

pub type Id = u32;

#[derive(Clone, Default)]
pub struct Dictionary {
    terms: Vec<Term>,
    uses: Vec<u32>,
    free: Vec<Id>,
    index: HashTable<Id>,
    hasher: foldhash::fast::RandomState,
}

impl Dictionary {
    pub fn find(&self, term: TermRef<'_>) -> Option<Id> {
        self.index.find(self.hasher.hash_one(term), |&id| self.get(id).as_ref() == term).copied()
    }

    pub fn get(&self, id: Id) -> &Term {
        &self.terms[id as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &Term> {
        self.index.iter().map(|&id| self.get(id))
    }

    /// The term's number, held until [`release`](Self::release).
    pub fn intern(&mut self, term: Term) -> Id {
        let id = self.find(term.as_ref()).unwrap_or_else(|| self.add(term));
        self.hold(id);
        id
    }

    fn add(&mut self, term: Term) -> Id {
        let hash = self.hasher.hash_one(term.as_ref());
        let id = self.free.pop().unwrap_or(self.terms.len() as Id);
        if let Some(slot) = self.terms.get_mut(id as usize) {
            *slot = term;
        } else {
            self.terms.push(term);
            self.uses.push(0);
        }
        self.index.insert_unique(hash, id, |&id| self.hasher.hash_one(self.terms[id as usize].as_ref()));
        id
    }

    pub fn hold(&mut self, id: Id) {
        self.uses[id as usize] += 1;
    }

    pub fn uses(&self, id: Id) -> u32 {
        self.uses[id as usize]
    }

    pub fn release(&mut self, id: Id) {
        self.uses[id as usize] -= 1;
        if self.uses(id) == 0 {
            let term = std::mem::replace(&mut self.terms[id as usize], NamedNode::new_unchecked("").into());
            if let Ok(entry) = self.index.find_entry(self.hasher.hash_one(term.as_ref()), |&other| other == id) {
                entry.remove();
            }
            self.free.push(id);
        }
    }

    /// How many terms there is room for.
    #[cfg(test)]
    pub fn slots(&self) -> usize {
        self.terms.len()
    }
}
