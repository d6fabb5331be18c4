//! Describes new bytes by the old ones, so that a long row costs only what has changed in it.

use foldhash::fast::FixedState;
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;

/// The old bytes are searched in blocks of this size. A stretch of twice as many that has stayed the same holds a whole block.
const BLOCK: usize = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Piece {
    Old { from: usize, length: usize },
    New(Vec<u8>),
}

impl Piece {
    fn len(&self) -> usize {
        match self {
            Self::Old { length, .. } => *length,
            Self::New(bytes) => bytes.len(),
        }
    }
}

/// The pieces of the new bytes, in order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Patch(Vec<Piece>);

impl Patch {
    /// One that takes nothing from the old bytes.
    pub fn whole(new: &[u8]) -> Self {
        Self(vec![Piece::New(new.into())])
    }

    /// None if less than half of the new bytes are found among the old.
    pub fn between(old: &[u8], new: &[u8]) -> Option<Self> {
        let blocks = Blocks::of(old);
        let mut patch = Self::default();
        let mut described = 0;
        let mut copied = 0;
        let mut at = 0;
        while let Some(block) = new.get(at..at + BLOCK).filter(|_| copied < old.len() && at - copied <= new.len() / 2) {
            let Some(from) = blocks.find(block) else {
                at += 1;
                continue;
            };
            let before = common_suffix(&old[..from], &new[described..at]);
            let length = (before + common_prefix(&old[from..], &new[at..])).min(old.len() - copied);
            patch.push_new(&new[described..at - before]);
            patch.push_old(from - before, length);
            copied += length;
            described = at - before + length;
            at = described;
        }
        (copied >= new.len() / 2).then(|| {
            patch.push_new(&new[described..]);
            patch
        })
    }

    fn push_new(&mut self, bytes: &[u8]) {
        match self.0.last_mut() {
            Some(Piece::New(last)) => last.extend_from_slice(bytes),
            _ if bytes.is_empty() => {}
            _ => self.0.push(Piece::New(bytes.into())),
        }
    }

    fn push_old(&mut self, from: usize, length: usize) {
        match self.0.last_mut() {
            Some(Piece::Old { from: start, length: last }) if *start + *last == from => *last += length,
            _ => self.0.push(Piece::Old { from, length }),
        }
    }

    /// Whether it can be applied to so many bytes. It may copy no more than that, so a small file cannot ask for much memory.
    fn fits(&self, old_length: usize) -> bool {
        let mut copied = 0;
        self.0.iter().all(|piece| match *piece {
            Piece::Old { from, length } if from > old_length || length > old_length - from => false,
            Piece::Old { length, .. } => {
                copied += length;
                copied <= old_length
            }
            Piece::New(_) => true,
        })
    }

    /// The length of the new bytes.
    fn len(&self) -> usize {
        self.0.iter().map(Piece::len).sum()
    }

    /// The memory that it takes.
    fn size(&self) -> usize {
        let own = |piece: &Piece| if let Piece::New(bytes) = piece { bytes.len() } else { 0 };
        self.0.iter().map(|piece| size_of::<Piece>() + own(piece)).sum()
    }

    fn apply(&self, old: &[u8]) -> Vec<u8> {
        let mut new = Vec::with_capacity(self.len());
        for piece in &self.0 {
            new.extend_from_slice(match piece {
                Piece::Old { from, length } => &old[*from..from + length],
                Piece::New(bytes) => bytes,
            });
        }
        new
    }

    /// The one patch that does what `earlier` and then this one do.
    fn after(&self, earlier: &Self) -> Self {
        let mut starts = vec![0];
        for piece in &earlier.0 {
            starts.push(starts[starts.len() - 1] + piece.len());
        }
        let mut both = Self::default();
        for piece in &self.0 {
            let (mut at, end) = match piece {
                Piece::Old { from, length } => (*from, from + length),
                Piece::New(bytes) => {
                    both.push_new(bytes);
                    continue;
                }
            };
            while at < end {
                let index = starts.partition_point(|start| *start <= at) - 1;
                let offset = at - starts[index];
                let length = starts[index + 1].min(end) - at;
                match &earlier.0[index] {
                    Piece::Old { from, .. } => both.push_old(from + offset, length),
                    Piece::New(bytes) => both.push_new(&bytes[offset..offset + length]),
                }
                at += length;
            }
        }
        both
    }
}

/// Finds the blocks of some bytes by their contents. Of those that share a slot, it knows only the first.
struct Blocks<'a> {
    bytes: &'a [u8],
    /// The number of a block, by its hash.
    slots: Vec<u32>,
}

impl<'a> Blocks<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        let mut blocks = Self { bytes, slots: vec![0; (2 * bytes.len() / BLOCK).next_power_of_two()] };
        for (number, block) in bytes.chunks_exact(BLOCK).enumerate().rev() {
            let slot = blocks.slot(block);
            blocks.slots[slot] = number as u32;
        }
        blocks
    }

    fn slot(&self, block: &[u8]) -> usize {
        FixedState::default().hash_one(block) as usize & (self.slots.len() - 1)
    }

    /// The offset of a block with these contents.
    fn find(&self, block: &[u8]) -> Option<usize> {
        let from = self.slots[self.slot(block)] as usize * BLOCK;
        (self.bytes.get(from..from + BLOCK) == Some(block)).then_some(from)
    }
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    const STRIDE: usize = 256;
    let strides = a.chunks_exact(STRIDE).zip(b.chunks_exact(STRIDE));
    let start = STRIDE * strides.take_while(|(a, b)| a == b).count();
    start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count()
}

fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count()
}

/// Bytes that take patch after patch. Patches are merged until they are as large as the bytes, since applying each at once would
/// copy all the bytes each time.
#[derive(Default)]
pub(super) struct Patched {
    base: Vec<u8>,
    /// Each is less than half the size of the one before.
    patches: Vec<Patch>,
}

impl From<&[u8]> for Patched {
    fn from(bytes: &[u8]) -> Self {
        Self { base: bytes.into(), patches: Vec::new() }
    }
}

impl Patched {
    /// False if the patch does not fit.
    pub fn push(&mut self, mut patch: Patch) -> bool {
        if !patch.fits(self.patches.last().map_or(self.base.len(), Patch::len)) {
            return false;
        }
        while let Some(earlier) = self.patches.pop_if(|earlier| earlier.size() <= 2 * patch.size()) {
            patch = patch.after(&earlier);
        }
        if self.patches.is_empty() && patch.size() >= self.base.len() {
            self.base = patch.apply(&self.base);
        } else {
            self.patches.push(patch);
        }
        true
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.patches.iter().fold(self.base, |bytes, patch| patch.apply(&bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;

    fn noise(length: usize, kinds: u8, random: &mut Rng) -> Vec<u8> {
        (0..length).map(|_| random.u8(..=kinds)).collect()
    }

    #[test]
    fn patches_give_back_the_bytes_through_any_edits() {
        for seed in 0..90 {
            let mut random = Rng::with_seed(seed);
            let kinds = [0, 1, 255][seed as usize % 3];
            let mut old = noise(random.usize(..4000), kinds, &mut random);
            let mut patched = Patched::from(&old[..]);
            for _ in 0..random.usize(1..50) {
                let mut new = old.clone();
                for _ in 0..random.u8(..4) {
                    let at = random.usize(..=new.len());
                    let span = at..new.len().min(at + random.usize(..200));
                    match random.u8(..4) {
                        0 => drop(new.drain(span)),
                        1 => new.extend_from_within(span),
                        2 => new.rotate_left(at),
                        _ => drop(new.splice(at..at, noise(random.usize(..100), kinds, &mut random))),
                    }
                }
                let patch = Patch::between(&old, &new).unwrap_or_else(|| Patch::whole(&new));
                assert!(patch.apply(&old) == new && patched.push(patch), "seed {seed}");
                old = new;
            }
            assert!(patched.into_bytes() == old, "seed {seed}");
        }
    }

    #[test]
    fn a_queue_costs_what_it_has_gained() {
        let bytes = noise(50_000, 255, &mut Rng::with_seed(1));
        let patch = Patch::between(&bytes[..49_000], &bytes[333..49_100]).unwrap();
        assert!(matches!(&patch.0[..], [Piece::Old { from: 333, .. }, Piece::New(new)] if new.len() == 100));
        assert!(Patch::between(&bytes[..25_000], &bytes[20_000..]).is_none());
    }

    #[test]
    fn a_patch_that_asks_for_too_much_is_refused() {
        let old = |from, length| Piece::Old { from, length };
        for pieces in [vec![old(11, 0)], vec![old(5, 6)], vec![old(1, usize::MAX)], vec![old(0, 6), old(0, 6)]] {
            assert!(!Patched::from(&[0; 10][..]).push(Patch(pieces)));
        }
    }
}
