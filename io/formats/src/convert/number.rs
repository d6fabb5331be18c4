//! Numbers, as programs and as people write them.

use super::conventions::{Ambiguity, Conventions};
use super::{Fault, words};

/// A number of at most 18 digits with no exponent: `digits / 10^decimals`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plain {
    digits: u64,
    decimals: usize,
    is_negative: bool,
}

impl Plain {
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let is_negative = text.first()? == &b'-';
        let text = &text[usize::from(is_negative)..];
        if text.len() > 19 || !text.last()?.is_ascii_digit() {
            return None;
        }
        let mut digits = 0_u64;
        let mut decimals = 0;
        for (at, &byte) in text.iter().enumerate() {
            match byte {
                b'0'..=b'9' => digits = digits * 10 + u64::from(byte - b'0'),
                b'.' if decimals == 0 => decimals = text.len() - at - 1,
                _ => return None,
            }
        }
        Some(Self { digits, decimals, is_negative })
    }

    /// Reads the number that starts these bytes if JSON would write it so, and gives its size. It needs some bytes after it.
    #[inline(always)]
    pub fn scan(bytes: &[u8]) -> Option<(Self, usize)> {
        let sign = usize::from(*bytes.first()? == b'-');
        match words::short_number(&bytes[sign..]) {
            Some((digits, decimals, size)) => Some((Self { digits, decimals, is_negative: sign == 1 }, sign + size)),
            None => Self::scan_any(bytes),
        }
    }

    /// As [`scan`](Self::scan), without its short cut.
    #[inline(never)]
    pub fn scan_any(bytes: &[u8]) -> Option<(Self, usize)> {
        let is_negative = *bytes.first()? == b'-';
        let start = usize::from(is_negative);
        let (mut digits, point) = words::digits(bytes, start, 0)?;
        if (bytes[start] == b'0') & (point > start + 1) {
            return None;
        }
        let mut end = point;
        let mut decimals = 0;
        if bytes[point] == b'.' {
            (digits, end) = words::digits(bytes, point + 1, digits)?;
            decimals = end - point - 1;
        }
        (end - start <= 19).then_some((Self { digits, decimals, is_negative }, end))
    }

    /// Exact, since both operands of the division are.
    #[inline]
    pub fn float(self) -> Option<f64> {
        const POWERS: [f64; 19] =
            [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18];
        let size = self.digits as i64 as f64 / POWERS[self.decimals];
        (self.digits < 1 << 53).then_some(if self.is_negative { -size } else { size })
    }

    #[inline]
    pub fn int(self) -> Option<i64> {
        let size = i64::try_from(self.digits).ok().filter(|_| self.decimals == 0)?;
        Some(if self.is_negative { -size } else { size })
    }

    /// Whether its point, if it has one, is a decimal point whatever the input's conventions. If so, it adds to them.
    #[inline]
    pub fn is_certain(self, conventions: &mut Conventions) -> bool {
        let may_group = self.decimals == 3 && (1000..1_000_000).contains(&self.digits);
        conventions.points = conventions.points.saturating_add(u32::from(self.decimals > 0 && !may_group));
        !(may_group && conventions.points_may_group)
    }
}

/// Rewrites a number as a program would: no grouping, and a decimal point. The result may still be no number.
pub(super) fn normalize(
    text: &str,
    is_int: bool,
    conventions: &mut Conventions,
    plain: &mut String,
) -> Result<(), Fault> {
    let is_group_mark = |c: char| matches!(c, ' ' | '\u{a0}' | '\u{202f}' | '\u{2009}' | '\'' | '’');
    let body = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
    let (body, exponent) = body.split_at(body.find(['e', 'E']).unwrap_or(body.len()));
    if !body.chars().all(|c| c.is_ascii_digit() || c == '.' || c == ',' || is_group_mark(c)) {
        return Err(Fault::Unreadable);
    }
    let mut whole = body;
    let mut fraction = None;
    let mut shown = None;
    if let Some(at) = body.rfind(['.', ',']) {
        let before = &body[..at];
        let mark = body.as_bytes()[at];
        let after = &body[at + 1..];
        let may_group =
            (1..=3).contains(&before.len()) && !before.starts_with('0') && after.len() == 3 && exponent.is_empty();
        let is_decimal = if before.as_bytes().contains(&mark) {
            shown = Some(if mark == b'.' { b',' } else { b'.' });
            false
        } else if !may_group {
            shown = Some(mark);
            true
        } else if mark == b'.' && !conventions.points_may_group {
            true
        } else {
            let settled = conventions.decimal_mark.ok_or(Fault::Ambiguity(Ambiguity::DecimalMark))?;
            conventions
                .is_decimal(mark, after, settled, is_int)
                .ok_or(Fault::Because("its mark may stand before either decimals or thousands"))?
        };
        if is_decimal {
            (whole, fraction) = (before, Some(after));
        }
    }
    plain.clear();
    plain.extend(text.starts_with(['-', '−']).then_some('-'));
    let group_mark = whole.chars().find(|c| !c.is_ascii_digit());
    for (index, group) in whole.split(|c| Some(c) == group_mark).enumerate() {
        let fits = if index > 0 {
            group.len() == 3
        } else {
            group_mark.is_none() || ((1..=3).contains(&group.len()) && !group.starts_with('0'))
        };
        if !fits || !group.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(Fault::Unreadable);
        }
        plain.push_str(group);
    }
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]).chain([exponent]));
    if let Some(mark) = shown {
        let count = if mark == b'.' { &mut conventions.points } else { &mut conventions.commas };
        *count = count.saturating_add(1);
    }
    Ok(())
}

/// A decimal number of any length, kept exact: `digits × 10^power`, and less than one more in the last place if `is_cut`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Exact {
    digits: i128,
    power: i32,
    is_cut: bool,
}

impl Exact {
    pub fn parse(text: &str) -> Option<Self> {
        let (body, exponent) = text
            .split_once(['e', 'E'])
            .map_or(Some((text, 0)), |(body, exponent)| Some((body, exponent.parse::<i16>().ok()?)))?;
        let unsigned = body.strip_prefix('-').unwrap_or(body);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let mut exact =
            Self { digits: 0, power: i32::from(exponent) - i32::try_from(fraction.len()).ok()?, is_cut: false };
        for byte in whole.bytes().chain(fraction.bytes()) {
            let digit = char::from(byte).to_digit(10)?;
            if exact.digits < 10_i128.pow(30) {
                exact.digits = exact.digits * 10 + i128::from(digit);
            } else {
                (exact.power, exact.is_cut) = (exact.power + 1, exact.is_cut || digit > 0);
            }
        }
        exact.digits *= if body.starts_with('-') { -1 } else { 1 };
        (whole.len() + fraction.len() > 0).then_some(exact)
    }

    /// The number times `10^shift`, rounded down, and whether that is exact.
    pub fn scaled(self, shift: i32) -> Option<(i64, bool)> {
        let power = self.power + shift;
        let factor = 10_i128.pow(power.unsigned_abs().min(38));
        let (whole, rest) = if power >= 0 {
            (self.digits.checked_mul(factor)?, 0)
        } else {
            (self.digits.div_euclid(factor), self.digits % factor)
        };
        Some((whole.try_into().ok()?, rest == 0 && !self.is_cut))
    }

    pub fn int(self) -> Option<i64> {
        self.scaled(0).and_then(|(whole, is_exact)| is_exact.then_some(whole))
    }

    /// The nearest number of milliseconds, if it counts seconds.
    pub fn milliseconds(self) -> Option<i64> {
        let tenths = self.scaled(4).map(|(tenths, _)| tenths.saturating_add(5).div_euclid(10));
        tenths.or_else(|| Some(self.scaled(3)?.0))
    }

    /// The time, if it counts from the epoch.
    pub fn epoch(self) -> Option<i64> {
        let size = self.scaled(0).map_or(u64::MAX, |(whole, _)| whole.unsigned_abs());
        Some(self.scaled(epoch_shift(size))?.0)
    }
}

/// The power of ten that turns a count since the epoch into milliseconds. Each unit covers the years 1973 to 5138.
#[inline]
fn epoch_shift(size: u64) -> i32 {
    match size {
        ..100_000_000_000 => 3,
        100_000_000_000..100_000_000_000_000 => 0,
        100_000_000_000_000..100_000_000_000_000_000 => -3,
        _ => -6,
    }
}

/// The time of a whole count since the epoch.
#[inline]
pub(super) fn epoch(count: i64) -> i64 {
    match epoch_shift(count.unsigned_abs()) {
        3 => count * 1000,
        0 => count,
        -3 => count.div_euclid(1000),
        _ => count.div_euclid(1_000_000),
    }
}

/// A date that is written as a number, and so would be misread as a count since 1970.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct NumericDate {
    /// The `time_format` that reads it.
    pub format: &'static str,
    pub advice: &'static str,
}

impl NumericDate {
    /// The kind of date that a number with this whole part looks like, in the years 1970 to 2099.
    #[inline]
    pub fn like(whole: i64) -> Option<Self> {
        macro_rules! date {
            ($what:literal, $format:literal) => {
                Self {
                    format: $format,
                    advice: concat!(
                        "it looks like ",
                        $what,
                        "; say `time_format: \"",
                        $format,
                        "\"`, or `\"%s\"` if it counts seconds from 1970"
                    ),
                }
            };
        }
        let (day, hour, date) = match whole {
            36_526..55_000 => return Some(date!("a spreadsheet's day number", "spreadsheet")),
            19_700_101..21_000_000 => (whole, 0, date!("a date", "%Y%m%d")),
            1_970_010_100..2_100_000_000 => (whole / 100, whole % 100, date!("a date and an hour", "%Y%m%d%H")),
            197_001_010_000..210_000_000_000 => (whole / 10_000, 0, date!("a date and a time", "%Y%m%d%H%M")),
            19_700_101_000_000..21_000_000_000_000 => {
                (whole / 1_000_000, 0, date!("a date and a time", "%Y%m%d%H%M%S"))
            }
            _ => return None,
        };
        ((1..=12).contains(&(day / 100 % 100)) && (1..=31).contains(&(day % 100)) && hour <= 24).then_some(date)
    }
}
