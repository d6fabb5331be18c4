//! Numbers the classes of a label, or the values of a nominal feature, in the order in which they first come.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

#[derive(Default, Serialize, Deserialize)]
pub struct Dictionary {
    names: Vec<SmallVec<[u8; 16]>>,
    /// Each name's [`digest`] and number, sorted by the digest and then the name.
    sorted: Vec<(u64, u16)>,
}

/// A name's last eight bytes, which tell most names apart in one comparison. IRIs differ at their ends.
#[inline]
fn digest(name: &[u8]) -> u64 {
    match name.last_chunk() {
        Some(end) => u64::from_le_bytes(*end),
        None => name.iter().fold(1, |digest, &byte| digest << 8 | u64::from(byte)),
    }
}

impl Dictionary {
    /// What a name costs, in bytes.
    pub fn price(name: &[u8]) -> u64 {
        64 + name.len() as u64
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn name(&self, number: usize) -> &[u8] {
        &self.names[number]
    }

    #[inline]
    fn search(&self, name: &[u8]) -> Result<usize, usize> {
        let wanted = digest(name);
        let start = self.sorted.partition_point(|&(digest, _)| digest < wanted);
        let of = |&(digest, number): &(u64, u16)| (digest, self.name(number.into()));
        // Up to eight bytes, the digest and the length say all.
        let is_same = |known: &[u8]| known.len() == name.len() && (name.len() <= 8 || known == name);
        if self.sorted.get(start).map(of).is_some_and(|(digest, known)| digest == wanted && is_same(known)) {
            return Ok(start);
        }
        self.sorted.binary_search_by(|entry| of(entry).cmp(&(wanted, name)))
    }

    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<u16> {
        self.search(name).ok().map(|at| self.sorted[at].1)
    }

    /// Numbers a name that it does not have.
    pub fn add(&mut self, name: &[u8]) -> u16 {
        let (Ok(at) | Err(at), number) = (self.search(name), self.names.len() as u16);
        self.sorted.insert(at, (digest(name), number));
        self.names.push(name.into());
        number
    }
}
