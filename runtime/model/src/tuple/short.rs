//! Copies and compares a few bytes. Names, keys and values are mostly so short that a call to the C library costs more
//! than the work, so these use words of a fixed size.
//!
//! The copies write to a vector's spare room, and then set its length, which is `unsafe`. `extend_from_slice` checks the room
//! and stores the length for each word, and the compiler often leaves it a call. With it, a `map` takes a quarter longer.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;

/// Fills `room`, which is as long as `bytes`, if that is from `N` to twice `N`. The two words may overlap.
#[inline(always)]
fn copy_ends<const N: usize>(room: &mut [MaybeUninit<u8>], bytes: &[u8]) -> bool {
    if !(N..=2 * N).contains(&bytes.len()) {
        return false;
    }
    let last = bytes.len() - N;
    room[..N].write_copy_of_slice(&bytes[..N]);
    room[last..last + N].write_copy_of_slice(&bytes[last..last + N]);
    true
}

/// It is a function of its own so that the compiler does not turn the other copies into the same call.
#[inline(never)]
fn copy_any(room: &mut [MaybeUninit<u8>], bytes: &[u8]) {
    room.write_copy_of_slice(bytes);
}

/// As `extend_from_slice`.
#[inline(always)]
pub fn append(buffer: &mut Vec<u8>, bytes: &[u8]) {
    buffer.reserve(bytes.len());
    let end = buffer.len() + bytes.len();
    let room = &mut buffer.spare_capacity_mut()[..bytes.len()];
    let size = bytes.len();
    let is_copied = if size > 16 {
        if size > 32 { copy_ends::<32>(room, bytes) } else { copy_ends::<16>(room, bytes) }
    } else if size >= 4 {
        if size >= 8 { copy_ends::<8>(room, bytes) } else { copy_ends::<4>(room, bytes) }
    } else if size >= 2 {
        copy_ends::<2>(room, bytes)
    } else {
        copy_ends::<1>(room, bytes)
    };
    if !is_copied {
        copy_any(room, bytes);
    }
    // SAFETY: `room` is the spare capacity up to `end`, and one of the copies has filled it.
    unsafe { buffer.set_len(end) }
}

/// Appends the first `size` of these bytes. It copies all, so that it needs no branch.
#[inline(always)]
pub fn append_first<const N: usize>(buffer: &mut Vec<u8>, bytes: &[u8; N], size: usize) {
    buffer.reserve(N);
    let end = buffer.len() + size.min(N);
    buffer.spare_capacity_mut()[..N].write_copy_of_slice(bytes);
    // SAFETY: the `N` bytes after the old end have just been written, and `end` is not past them.
    unsafe { buffer.set_len(end) }
}

/// As `==`.
#[inline(always)]
pub fn equal(a: &[u8], b: &[u8]) -> bool {
    let word = |bytes: &[u8], at: usize| u64::from_ne_bytes(super::array(bytes, at));
    match a.len() {
        size if size != b.len() => false,
        size @ 8..=16 => (word(a, 0) ^ word(b, 0)) | (word(a, size - 8) ^ word(b, size - 8)) == 0,
        _ => a == b,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn agrees_with_the_plain_way_at_every_length() {
        for length in 0..70 {
            let (bytes, mut buffer): (Vec<u8>, _) = ((1..=length).collect(), vec![0]);
            super::append(&mut buffer, &bytes);
            assert_eq!(buffer, (0..=length).collect::<Vec<u8>>());
            assert!(super::equal(&bytes, &buffer[1..]) && !super::equal(&bytes, &buffer));
            for at in 0..bytes.len() {
                let mut other = bytes.clone();
                other[at] = 0;
                assert!(!super::equal(&bytes, &other));
            }
            super::append_first(&mut buffer, &[7, 8, 9], length.into());
            assert_eq!(buffer[bytes.len() + 1..], [7, 8, 9][..bytes.len().min(3)]);
        }
    }
}
