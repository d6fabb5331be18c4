//! Times in milliseconds, the clock of a stream, and zones.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

/// The first millisecond of the year 1. It is the `ts` of a lookup table's tuples.
pub const MIN: i64 = -62_135_596_800_000;
/// The last time that every zone can show, late in the year 9999.
pub const MAX: i64 = 253_402_207_199_999;
/// Milliseconds in 24 hours.
pub const DAY: i64 = 86_400_000;

/// A point on a stream's time line: just before, or just after, the tuples of one millisecond.
///
/// As a stream's clock it promises that no earlier tuple follows. As a timer it says when to fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Clock(i64);

impl Clock {
    /// The clock of a stream that has promised nothing yet.
    pub const START: Clock = Clock::before(MIN);
    /// Later than every timer.
    pub const NEVER: Clock = Clock(i64::MAX);

    /// Before the tuples stamped `ms`: where a half-open deadline fires.
    #[inline]
    pub const fn before(ms: i64) -> Self {
        const LIMIT: i64 = i64::MAX / 4;
        Self(
            2 * if ms > LIMIT {
                LIMIT
            } else if ms < -LIMIT {
                -LIMIT
            } else {
                ms
            },
        )
    }

    /// After the tuples stamped `ms`: where an inclusive bound fires, or a window whose last millisecond that is.
    #[inline]
    pub const fn after(ms: i64) -> Self {
        Self(Self::before(ms).0 + 1)
    }

    /// [`before`](Self::before) a tuple's `ts`, which is known to be in range.
    #[inline]
    pub const fn of_tuple(ts: i64) -> Self {
        Self(ts << 1)
    }

    /// Its millisecond.
    #[inline]
    pub const fn ms(self) -> i64 {
        self.0 >> 1
    }

    /// The least stamp that a tuple can have once the clock is here.
    #[inline]
    pub const fn next_stamp(self) -> i64 {
        (self.0 >> 1) + (self.0 & 1)
    }

    /// The same phase, `delta` milliseconds later. The two ends of time stay where they are.
    pub fn shifted(self, delta: i64) -> Self {
        if self == Self::START || self == Self::NEVER {
            self
        } else {
            Self(Self::before(self.ms().saturating_add(delta)).0 + (self.0 & 1))
        }
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::START
    }
}

/// The zone of this IANA name, or of an offset such as `-08:00`; `local` is the machine's, if it has one.
pub fn zone(name: &str) -> Option<TimeZone> {
    match name {
        "local" => TimeZone::try_system().ok(),
        "UTC" => Some(TimeZone::UTC),
        _ if name.starts_with(['+', '-']) => jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).ok(),
        // The system's data is likely to be newer, but a router or a container has little of it or none.
        _ => TimeZone::get(name).or_else(|_| jiff::tz::TimeZoneDatabase::bundled().get(name)).ok(),
    }
}

/// A time as jiff has it, clamped to the years 1 to 9999.
pub fn timestamp(ms: i64) -> Timestamp {
    Timestamp::from_millisecond(ms.clamp(MIN, MAX)).unwrap_or(Timestamp::UNIX_EPOCH)
}

/// Reads an ISO 8601 date or time. One without an offset is in `zone`.
pub fn parse_iso(text: &str, zone: &TimeZone) -> Option<i64> {
    let stamp = match text.parse::<Timestamp>() {
        Ok(stamp) => stamp,
        Err(_) => zone.to_timestamp(text.parse::<DateTime>().ok()?).ok()?,
    };
    let ms = stamp.as_nanosecond().div_euclid(1_000_000) as i64;
    (MIN..=MAX).contains(&ms).then_some(ms)
}

/// A time as `2027-02-03T05:15:00.000Z`.
pub fn to_iso(ms: i64) -> String {
    IsoFormatter::default().format(ms).iter().map(|&byte| char::from(byte)).collect()
}

/// Formats times without allocating. It works the date out only when the day changes.
pub struct IsoFormatter {
    day: i64,
    /// Of the day.
    minute: u32,
    text: [u8; 24],
}

impl Default for IsoFormatter {
    fn default() -> Self {
        Self { day: 0, minute: 0, text: *b"1970-01-01T00:00:00.000Z" }
    }
}

impl IsoFormatter {
    /// The ASCII text of this time.
    #[inline]
    pub fn format(&mut self, ms: i64) -> &[u8; 24] {
        let ms = ms.clamp(MIN, MAX);
        let (day, rest) = (ms.div_euclid(DAY), ms.rem_euclid(DAY) as u32);
        if day != self.day {
            let date = TimeZone::UTC.to_datetime(timestamp(ms));
            self.day = day;
            digits(&mut self.text[0..4], date.year() as u32);
            digits(&mut self.text[5..7], date.month() as u32);
            digits(&mut self.text[8..10], date.day() as u32);
        }
        if std::mem::replace(&mut self.minute, rest / 60_000) != self.minute {
            digits(&mut self.text[11..13], self.minute / 60);
            digits(&mut self.text[14..16], self.minute % 60);
        }
        digits(&mut self.text[17..19], rest / 1000 % 60);
        digits(&mut self.text[20..23], rest % 1000);
        &self.text
    }
}

#[inline]
fn digits(text: &mut [u8], mut n: u32) {
    for digit in text.iter_mut().rev() {
        *digit = b'0' + (n % 10) as u8;
        n /= 10;
    }
}

/// A duration as mDSL writes it, in the largest unit that divides it.
pub fn duration_text(ms: i64) -> String {
    let units = [(DAY, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s")];
    match units.into_iter().find(|(size, _)| ms % size == 0) {
        _ if ms == 0 => "0s".into(),
        Some((size, unit)) => format!("{}{unit}", ms / size),
        None => format!("{ms}ms"),
    }
}

/// A measured length of time, for people: rounded to two units, and without its sign.
pub fn rough_text(ms: i64) -> String {
    const UNITS: [(u64, &str); 5] =
        [(31_557_600_000, "year"), (DAY as u64, "day"), (3_600_000, "hour"), (60_000, "minute"), (1000, "second")];
    let words = |count: u64, unit: &str| format!("{count} {unit}{}", if count == 1 { "" } else { "s" });
    let ms = ms.unsigned_abs();
    for pair in UNITS.windows(2) {
        let ((large, large_unit), (small, small_unit)) = (pair[0], pair[1]);
        let rounded = ms + small / 2;
        match (rounded / large, rounded % large / small) {
            (0, _) => {}
            (count, 0) => return words(count, large_unit),
            (count, rest) => return format!("{} {}", words(count, large_unit), words(rest, small_unit)),
        }
    }
    if ms < 1000 { format!("{ms} ms") } else { words((ms + 500) / 1000, "second") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn measured_lengths_are_rounded() {
        for (ms, text) in [
            (250, "250 ms"),
            (-1400, "1 second"),
            (59_600, "1 minute"),
            (301_000, "5 minutes 1 second"),
            (7_199_000, "2 hours"),
            (308_078 * 60_000, "213 days 23 hours"),
            (1_798_756_671_000, "57 years"),
        ] {
            assert_eq!(rough_text(ms), text);
        }
        assert!(rough_text(i64::MIN).starts_with("292271023 years"));
    }

    #[test]
    fn formatting_agrees_with_jiff() {
        let mut random = fastrand::Rng::with_seed(1);
        for ms in [MIN, MAX, 0, -1].into_iter().chain((0..2000).map(|_| random.i64(MIN..=MAX))) {
            assert_eq!(to_iso(ms), format!("{:.3}", timestamp(ms)));
            assert_eq!(parse_iso(&to_iso(ms), &TimeZone::UTC), Some(ms));
        }
    }

    #[test]
    fn a_time_without_an_offset_is_in_the_zone() {
        let ms = parse_iso("2027-02-03 06:15", &zone("Europe/Brussels").unwrap());
        assert_eq!(to_iso(ms.unwrap()), "2027-02-03T05:15:00.000Z");
    }

    #[test]
    fn phases_lie_around_their_millisecond() {
        assert!(Clock::before(-5) < Clock::after(-5) && Clock::after(-5) < Clock::before(-4));
        assert_eq!((Clock::after(-5).ms(), Clock::after(-5).next_stamp()), (-5, -4));
        assert_eq!(Clock::after(7).shifted(-10), Clock::after(-3));
    }
}
