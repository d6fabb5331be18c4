//! A queue in a ring. Unlike a `VecDeque`, it lets the slot of the next item be fetched into the cache ahead of time.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Default)]
pub(super) struct Ring<T> {
    slots: Box<[T]>,
    head: usize,
    len: usize,
}

impl<T> Ring<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The slot that lies `index` after the oldest item, for an index of at most the number of slots.
    #[inline(always)]
    fn slot(&self, index: usize) -> usize {
        let at = self.head + index;
        at.min(at.wrapping_sub(self.slots.len()))
    }

    /// Asks for the slot that the item with this index has, or would have, to be brought into the cache, and for one a little
    /// further on.
    #[inline(always)]
    pub fn touch(&self, index: usize) {
        prefetch_index::prefetch_index(&self.slots, self.slot(index));
        prefetch_index::prefetch_index(&self.slots, self.slot(index) + 2);
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &T {
        &self.slots[self.slot(index)]
    }

    #[inline(always)]
    pub fn get_mut(&mut self, index: usize) -> &mut T {
        &mut self.slots[self.slot(index)]
    }

    /// The oldest `N` slots, unless the ring's end comes between them.
    #[inline(always)]
    pub fn oldest<const N: usize>(&self) -> Option<&[T; N]> {
        self.slots.get(self.head..)?.first_chunk()
    }

    /// Oldest first.
    pub fn iter_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut T> {
        let (wrapped, first) = self.slots.split_at_mut(self.head);
        let unwrapped = self.len.min(first.len());
        first[..unwrapped].iter_mut().chain(&mut wrapped[..self.len - unwrapped])
    }

    /// Forgets so many of the oldest items, and leaves them in their slots.
    #[inline(always)]
    pub fn skip(&mut self, count: usize) {
        (self.head, self.len) = (self.slot(count), self.len - count);
    }
}

impl<T: Default> Ring<T> {
    #[inline(always)]
    pub fn push(&mut self, item: T) -> &mut T {
        if self.len == self.slots.len() {
            self.grow();
        }
        self.len += 1;
        let slot = self.get_mut(self.len - 1);
        *slot = item;
        slot
    }

    /// Puts an item before the one at this index.
    pub fn insert(&mut self, index: usize, item: T) {
        self.push(T::default());
        let mut moving = item;
        (index..self.len).for_each(|at| std::mem::swap(self.get_mut(at), &mut moving));
    }

    #[cold]
    fn grow(&mut self) {
        let (mut slots, more) = (std::mem::take(&mut self.slots).into_vec(), self.len / 2 + 2);
        slots.rotate_left(std::mem::take(&mut self.head));
        slots.reserve_exact(more);
        slots.resize_with(self.len + more, T::default);
        self.slots = slots.into();
    }

    /// Removes the oldest item, which must be there.
    #[inline(always)]
    pub fn pop(&mut self) -> T {
        let item = std::mem::take(self.get_mut(0));
        self.skip(1);
        item
    }
}

impl<T: Serialize> Serialize for Ring<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.len).map(|index| self.get(index)))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Ring<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(|items| Self { head: 0, len: items.len(), slots: items.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::Ring;
    use std::collections::VecDeque;

    #[test]
    fn agrees_with_a_deque_and_is_saved_as_one() {
        let (mut ring, mut plain, mut random) = (Ring::default(), VecDeque::new(), fastrand::Rng::with_seed(1));
        for step in 0..3000u32 {
            match random.u8(..20) {
                0..11 => {
                    ring.push(step);
                    plain.push_back(step);
                }
                11..17 if !plain.is_empty() => assert_eq!(Some(ring.pop()), plain.pop_front()),
                17 | 18 => {
                    let count = random.usize(..=plain.len().min(4));
                    ring.skip(count);
                    plain.drain(..count);
                }
                _ => {
                    let saved = postcard::to_stdvec(&ring).unwrap();
                    assert_eq!(saved, postcard::to_stdvec(&plain).unwrap());
                    ring = postcard::from_bytes(&saved).unwrap();
                }
            }
            assert!(ring.iter_mut().eq(plain.iter_mut()));
        }
    }
}
