//! Scans text eight bytes at a time. The lengths of values vary, so a loop over single bytes would keep ending where the
//! processor did not predict. Each function gives none if it comes within eight bytes of the end.

const ONES: u64 = u64::MAX / 255;
const TOPS: u64 = ONES << 7;
const POWERS: [u64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// A word with each digit turned into its value, and the top bit of each other byte. Addition carries only upwards, and not from
/// ASCII, so the flags are right up to the first byte that is not ASCII.
#[inline(always)]
fn values_at(bytes: &[u8], at: usize) -> Option<(u64, u64)> {
    let word = word_at(bytes, at)? ^ (ONES * u64::from(b'0'));
    Some((word, (word.wrapping_add(ONES * 0x76) | word) & TOPS))
}

#[inline(always)]
fn first_flagged(flags: u64) -> usize {
    flags.trailing_zeros() as usize / 8
}

/// The number that the first 1 to 8 values of a word spell. Neighbours are joined into pairs, fours and then all eight.
#[inline(always)]
fn join(values: u64, count: usize) -> u64 {
    let pairs = (values << (64 - 8 * count)).wrapping_mul(10 << 8 | 1) >> 8 & 0x00FF_00FF_00FF_00FF;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_FFFF_0000_FFFF;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// Appends the digits at `start` to `number`, wrapping around, and gives where they end. There must be at least one.
#[inline(always)]
pub(super) fn digits(bytes: &[u8], start: usize, mut number: u64) -> Option<(u64, usize)> {
    let mut at = start;
    loop {
        let (values, others) = values_at(bytes, at)?;
        let count = first_flagged(others);
        if count == 0 {
            return (at > start).then_some((number, at));
        }
        number = number.wrapping_mul(POWERS[count]).wrapping_add(join(values, count));
        at += count;
        if count < 8 {
            return Some((number, at));
        }
    }
}

/// Reads a number of at most seven bytes with no sign, if JSON would write it so. Gives its digits, how many of them are decimals,
/// and its size. Most readings are that short.
#[inline(always)]
pub(super) fn short_number(bytes: &[u8]) -> Option<(u64, usize, usize)> {
    let (values, others) = values_at(bytes, 0)?;
    let whole = first_flagged(others);
    if !(1..8).contains(&whole) || (values as u8 == 0) & (whole > 1) {
        return None;
    }
    if bytes[whole] != b'.' {
        return Some((join(values, whole), 0, whole));
    }
    let size = first_flagged(others & (others - 1));
    // The whole part moves up, over the point.
    let through_point = others ^ (others - 1);
    let closed = values << 8 & through_point | values & !through_point;
    (whole + 1 < size && size < 8).then(|| (join(closed, size), size - whole - 1, size))
}

/// Reads a whole number of 9 to 15 digits with no sign and no leading zero, as most stamps are. Gives its size too.
#[inline(always)]
pub(super) fn long_whole(bytes: &[u8]) -> Option<(i64, usize)> {
    let ((low, after), (high, within)) = (values_at(bytes, 8)?, values_at(bytes, 0)?);
    let count = first_flagged(after);
    (within == 0 && high as u8 != 0 && (1..8).contains(&count) && bytes[8 + count] != b'.')
        .then(|| ((join(high, 8) * POWERS[count] + join(low, count)) as i64, 8 + count))
}

/// Where the first quote, control character or `stop` is, and whether all before it is ASCII.
#[inline(always)]
pub(super) fn text_end(bytes: &[u8], stop: u8) -> Option<(usize, bool)> {
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
    let (mut seen, mut at) = (0, 0);
    loop {
        let word = word_at(bytes, at)?;
        // Flipping one bit puts the quote next to the control characters.
        let flags = (below(word ^ (ONES * 2), 0x21) | below(word ^ (ONES * u64::from(stop)), 1)) & TOPS;
        if flags != 0 {
            let before = (flags - 1) & !flags;
            return Some((at + first_flagged(flags), (seen | word & before) & TOPS == 0));
        }
        (seen, at) = (seen | word, at + 8);
    }
}
