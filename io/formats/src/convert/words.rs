//! Scans text eight bytes at a time. The lengths of values vary, so a loop over single bytes would keep ending where the
//! processor did not predict. Each function gives none if it comes within eight bytes of the end.

const ONES: u64 = u64::MAX / 255;
const TOPS: u64 = ONES << 7;

#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Appends the digits at `start` to `number`, wrapping around, and gives where they end. There must be at least one.
#[inline(always)]
pub(super) fn digits(bytes: &[u8], start: usize, mut number: u64) -> Option<(u64, usize)> {
    const POWERS: [u64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let mut at = start;
    loop {
        let word = word_at(bytes, at)? ^ (ONES * u64::from(b'0'));
        // Addition carries only upwards, so the lowest byte that is flagged is the first above 9.
        let count = ((word.wrapping_add(ONES * 0x76) | word) & TOPS).trailing_zeros() as usize / 8;
        if count == 0 {
            return (at > start).then_some((number, at));
        }
        // Neighbours are joined into pairs, fours and then all eight.
        let pairs = (word << (64 - 8 * count)).wrapping_mul(10 << 8 | 1) >> 8 & 0x00FF_00FF_00FF_00FF;
        let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_FFFF_0000_FFFF;
        number = number.wrapping_mul(POWERS[count]).wrapping_add(fours.wrapping_mul(10_000 << 32 | 1) >> 32);
        at += count;
        if count < 8 {
            return Some((number, at));
        }
    }
}

/// Where the next quote, control character or `stop` is, and whether all before it is ASCII.
#[inline(always)]
pub(super) fn text_end(bytes: &[u8], mut at: usize, stop: u8) -> Option<(usize, bool)> {
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & TOPS;
    let mut seen = 0;
    loop {
        let word = word_at(bytes, at)?;
        let flags =
            below(word, 0x20) | below(word ^ (ONES * u64::from(b'"')), 1) | below(word ^ (ONES * u64::from(stop)), 1);
        if flags != 0 {
            let before = (flags - 1) & !flags;
            return Some((at + flags.trailing_zeros() as usize / 8, (seen | word & before) & TOPS == 0));
        }
        (seen, at) = (seen | word, at + 8);
    }
}
