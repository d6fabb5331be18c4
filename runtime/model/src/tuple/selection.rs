//! Some of a batch's tuples, as one bit for each position.

use std::ops::Range;

const WORD: usize = 64;

/// A set of positions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection(Vec<u64>);

/// The positions of the bits that are set.
#[inline(always)]
pub(super) fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(bit)
    })
}

impl Selection {
    /// All of so many positions.
    pub fn all(count: usize) -> Self {
        let mut words = vec![u64::MAX; count.div_ceil(WORD)];
        if let Some(last) = words.last_mut() {
            *last >>= (WORD - count % WORD) % WORD;
        }
        Self(words)
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|word| *word == 0)
    }

    /// Whether it has this one.
    #[inline]
    pub fn contains(&self, at: usize) -> bool {
        self.0[at / WORD] >> (at % WORD) & 1 == 1
    }

    /// Visits its positions, rising.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        for (index, word) in self.0.iter().enumerate() {
            ones(*word).for_each(|bit| visit(index * WORD + bit));
        }
    }

    /// Its first position in this range.
    #[inline(always)]
    pub fn first_in(&self, range: Range<usize>) -> Option<usize> {
        let mut at = range.start;
        while at < range.end {
            let rest = self.0[at / WORD] >> (at % WORD);
            if rest != 0 {
                return Some(at + rest.trailing_zeros() as usize).filter(|found| *found < range.end);
            }
            at = (at / WORD + 1) * WORD;
        }
        None
    }

    /// A bit for each of the first 64 positions of this range, the first lowest.
    #[inline(always)]
    pub fn bits_in(&self, range: Range<usize>) -> u64 {
        let word = |index: usize| u128::from(self.0.get(index).copied().unwrap_or(0));
        let bits = (word(range.start / WORD) | word(range.start / WORD + 1) << WORD) >> (range.start % WORD);
        (bits & ((1 << range.len().min(WORD)) - 1)) as u64
    }

    /// Its last position in this range.
    #[inline(always)]
    pub fn last_in(&self, range: Range<usize>) -> Option<usize> {
        let mut end = range.end;
        while end > range.start {
            let at = end - 1;
            let rest = self.0[at / WORD] << (WORD - 1 - at % WORD);
            if rest != 0 {
                return Some(at - rest.leading_zeros() as usize).filter(|found| *found >= range.start);
            }
            end = at / WORD * WORD;
        }
        None
    }

    /// Its own positions and those of `other`.
    pub fn union(mut self, other: &Self) -> Self {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own |= other);
        self
    }

    /// Its own positions that `other` lacks.
    pub fn without(mut self, other: &Self) -> Self {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own &= !other);
        self
    }

    /// Keeps the positions that pass a test.
    #[inline(always)]
    pub fn retain(&mut self, mut keeps: impl FnMut(usize) -> bool) {
        for (index, word) in self.0.iter_mut().enumerate() {
            *word = ones(*word).fold(0, |kept, bit| kept | u64::from(keeps(index * WORD + bit)) << bit);
        }
    }

    /// Keeps the positions that are among these.
    pub(crate) fn retain_among(&mut self, positions: impl Iterator<Item = usize>) {
        let mut kept = vec![0; self.0.len()];
        positions.for_each(|at| kept[at / WORD] |= self.0[at / WORD] & 1 << (at % WORD));
        self.0 = kept;
    }

    /// Keeps the positions whose value passes a test. Where it has many, all are tested in a loop without a branch.
    #[inline(always)]
    pub(crate) fn retain_values(&mut self, values: &[f64], keeps: impl Fn(f64) -> bool) {
        const FEW: u32 = 8;
        /// Multiplying eight bytes of 0 or 1 by this gathers them in the highest byte.
        const GATHER: u64 = 0x0102_0408_1020_4080;
        for (word, values) in self.0.iter_mut().zip(values.chunks(WORD)).filter(|(word, _)| **word != 0) {
            match <&[f64; WORD]>::try_from(values) {
                Ok(values) if *word == u64::MAX || word.count_ones() > FEW => {
                    let bytes: [u8; WORD] = std::array::from_fn(|at| u8::from(keeps(values[at])));
                    let eights = bytes.as_chunks().0.iter().map(|eight| u64::from_le_bytes(*eight));
                    *word &= u64::from_le_bytes({
                        let mut gathered = [0; 8];
                        gathered
                            .iter_mut()
                            .zip(eights)
                            .for_each(|(byte, eight)| *byte = (eight.wrapping_mul(GATHER) >> 56) as u8);
                        gathered
                    });
                }
                _ => *word = ones(*word).fold(0, |kept, bit| kept | u64::from(keeps(values[bit])) << bit),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Selection;

    #[test]
    fn agrees_with_a_list_of_flags() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 0..200 {
            let (mut selection, share) = (Selection::all(count), [0.02, 0.5, 1.0][count % 3]);
            let mut flags: Vec<bool> = (0..count).map(|_| random.f64() < share).collect();
            selection.retain(|at| flags[at]);
            let values: Vec<f64> = (0..count).map(|_| random.f64()).collect();
            selection.retain_values(&values, |x| x < 0.7);
            flags.iter_mut().zip(&values).for_each(|(flag, x)| *flag &= *x < 0.7);

            let mut visited = Vec::new();
            selection.for_each(|at| visited.push(at));
            assert_eq!(visited, (0..count).filter(|at| flags[*at]).collect::<Vec<_>>());
            for _ in 0..20 {
                let range = random.usize(..=count)..random.usize(..=count);
                assert_eq!(selection.first_in(range.clone()), range.clone().find(|at| flags[*at]));
                assert_eq!(selection.last_in(range.clone()), range.rev().find(|at| flags[*at]));
            }
        }
    }
}
