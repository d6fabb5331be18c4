//! Copies and compares a few bytes. Names, keys and values are mostly so short that a call to the C library costs more than the
//! work, so these use two words that may overlap.

#[inline(always)]
fn ends<const N: usize>(bytes: &[u8]) -> Option<(&[u8; N], &[u8; N])> {
    if bytes.len() <= 2 * N { bytes.first_chunk().zip(bytes.last_chunk()) } else { None }
}

#[inline(always)]
fn append_ends<const N: usize>(buffer: &mut Vec<u8>, bytes: &[u8]) {
    let Some((first, last)) = ends::<N>(bytes) else { return buffer.extend_from_slice(bytes) };
    let overlap_at = buffer.len() + bytes.len() - N;
    buffer.extend_from_slice(first);
    buffer.truncate(overlap_at);
    buffer.extend_from_slice(last);
}

/// As `extend_from_slice`.
#[inline(always)]
pub fn append(buffer: &mut Vec<u8>, bytes: &[u8]) {
    match bytes.len() {
        1 => buffer.push(bytes[0]),
        2..4 => append_ends::<2>(buffer, bytes),
        4..8 => append_ends::<4>(buffer, bytes),
        8..=16 => append_ends::<8>(buffer, bytes),
        17..=32 => append_ends::<16>(buffer, bytes),
        33..=64 => append_ends::<32>(buffer, bytes),
        _ => buffer.extend_from_slice(bytes),
    }
}

/// As `==`.
#[inline(always)]
pub fn equal(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && ends::<8>(a).zip(ends::<8>(b)).map_or_else(|| a == b, |(a, b)| a == b)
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
        }
    }
}
