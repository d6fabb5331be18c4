//! Dates and times, as programs and as people write them.

use super::Fault;
use super::conventions::{Ambiguity, Conventions};
use dsm_runtime::time::{self, DAY};
use jiff::tz::TimeZone;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Milliseconds since the start of 1970.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stamp {
    Utc(i64),
    /// On a clock whose zone is not written.
    Local(i64),
}

/// The start of a day, if there is such a day.
#[inline]
fn midnight(year: u32, month: u32, day: u32) -> Option<i64> {
    const BEFORE: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    let is_leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    let before = |month: u32| Some(BEFORE.get(month as usize)? + u32::from(is_leap && month >= 2));
    let start = before(month.checked_sub(1)?)?;
    let end = before(month)?;
    let past = year.checked_sub(1)?;
    let days = past * 365 + past / 4 - past / 100 + past / 400 + start + day.checked_sub(1)?;
    (start + day <= end).then_some(time::MIN + i64::from(days) * DAY)
}

/// Reads `2027-02-03T05:15:00`, with or without milliseconds and `Z`, and nothing else.
#[inline]
pub(super) fn parse_common(text: &[u8]) -> Option<Stamp> {
    let (head, tail) = text.split_first_chunk::<19>()?;
    let digit = |byte: u8| byte.is_ascii_digit().then(|| u32::from(byte - b'0'));
    let pair = |at: usize| Some(digit(head[at])? * 10 + digit(head[at + 1])?);
    if head[4] != b'-' || head[7] != b'-' || !matches!(head[10], b'T' | b' ') || head[13] != b':' || head[16] != b':' {
        return None;
    }
    let (ms, zone) = match tail {
        [b'.', a, b, c, zone @ ..] => (digit(*a)? * 100 + digit(*b)? * 10 + digit(*c)?, zone),
        zone => (0, zone),
    };
    let hour = pair(11)?;
    let minute = pair(14)?;
    let second = pair(17)?;
    let at = midnight(pair(0)? * 100 + pair(2)?, pair(5)?, pair(8)?)?
        + i64::from(((hour * 60 + minute) * 60 + second) * 1000 + ms);
    match zone {
        _ if hour > 23 || minute > 59 || second > 59 => None,
        b"Z" => Some(Stamp::Utc(at)),
        b"" => Some(Stamp::Local(at)),
        _ => None,
    }
}

/// Reads any spelling that needs no pattern.
pub(super) fn parse(text: &str, conventions: &mut Conventions, zone: &TimeZone) -> Result<Stamp, Fault> {
    let mut cursor = Cursor(text);
    let parts = (|| Some((cursor.date()?, cursor.time_of_day()?, cursor.offset()?)))();
    let abbreviation = cursor.take(|c| c.is_ascii_uppercase());
    let is_whole = |offset: Option<i64>| cursor.0.is_empty() && (abbreviation.is_empty() || offset.is_none());
    let Some((date, time_of_day, offset)) = parts.filter(|&(.., offset)| is_whole(offset)) else {
        return parse_with_offset(text).ok_or(Fault::Unreadable);
    };
    let start = match date {
        Date::Certain(year, month, day) => midnight(year, month, day).ok_or(Fault::Because("there is no such day"))?,
        Date::Either(year, first, second) => {
            match (midnight(year, second, first), midnight(year, first, second), conventions.day_first) {
                (None, None, _) => return Err(Fault::Because("there is no such day")),
                (Some(_), None, Some(false)) => return Err(Fault::Because("the other dates have the month first")),
                (None, Some(_), Some(true)) => return Err(Fault::Because("the other dates have the day first")),
                (Some(a), Some(b), None) if a != b => return Err(Fault::Ambiguity(Ambiguity::DayOrMonth)),
                (Some(start), Some(_), None | Some(true)) | (Some(_), Some(start), Some(false)) => start,
                (Some(start), None, _) => {
                    conventions.day_first = Some(true);
                    start
                }
                (None, Some(start), _) => {
                    conventions.day_first = Some(false);
                    start
                }
            }
        }
    };
    if !abbreviation.is_empty() {
        return by_abbreviation(start + time_of_day, abbreviation, zone);
    }
    Ok(offset.map_or(Stamp::Local(start + time_of_day), |offset| Stamp::Utc(start + time_of_day - offset)))
}

/// Any ISO 8601 time that says its offset.
pub(super) fn parse_with_offset(text: &str) -> Option<Stamp> {
    text.parse().ok().map(|stamp| Stamp::Utc(milliseconds(stamp)))
}

pub(super) fn milliseconds(stamp: jiff::Timestamp) -> i64 {
    stamp.as_nanosecond().div_euclid(1_000_000) as i64
}

/// The instant of a local time that is followed by an abbreviation such as `EST`. Those mean different offsets around the
/// world, so it must be one that the zone has, or has had just before or after.
pub(super) fn by_abbreviation(local: i64, abbreviation: &str, zone: &TimeZone) -> Result<Stamp, Fault> {
    let is_meant = |name: &str| name.eq_ignore_ascii_case(abbreviation);
    if ["Z", "UTC", "GMT"].into_iter().any(is_meant) {
        return Ok(Stamp::Utc(local));
    }
    let about = time::timestamp(local);
    let current = zone.to_offset_info(about);
    let offset = is_meant(current.abbreviation()).then(|| current.offset()).or_else(|| {
        let mut changes = zone.preceding(about).take(2).chain(zone.following(about).take(2));
        changes.find(|change| is_meant(change.abbreviation())).map(|change| change.offset())
    });
    let foreign = Fault::Because("its abbreviation is not one of the zone's own; name the zone with `zone:`");
    Ok(Stamp::Utc(local - i64::from(offset.ok_or(foreign)?.seconds()) * 1000))
}

enum Date {
    /// Year, month and day.
    Certain(u32, u32, u32),
    /// The year, then day and month in either order.
    Either(u32, u32, u32),
}

#[derive(Clone, Copy)]
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn take(&mut self, accepts: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !accepts(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    fn eat(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

    fn number(&mut self, least: usize, most: usize) -> Option<u32> {
        Some(self.take(|c| c.is_ascii_digit())).filter(|digits| (least..=most).contains(&digits.len()))?.parse().ok()
    }

    /// The number, from 1, of an English name that is written out or cut short.
    fn name(&mut self, names: &[&str]) -> Option<u32> {
        let mut ahead = *self;
        let word = ahead.take(|c| c.is_ascii_alphabetic());
        let at = names.iter().position(|name| {
            word.len() >= 3 && name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
        })?;
        *self = ahead;
        Some(at as u32 + 1)
    }

    fn gap(&mut self) -> &'a str {
        self.take(|c| c.is_whitespace() || matches!(c, '-' | '/' | '.' | ','))
    }

    fn date(&mut self) -> Option<Date> {
        if self.name(&WEEKDAYS).is_some() {
            self.gap();
        }
        if let Some(month) = self.name(&MONTHS) {
            let _ = self.gap();
            let day = self.number(1, 2)?;
            let _ = self.gap();
            let year = self.number(4, 4)?;
            return Some(Date::Certain(year, month, day));
        }
        let is_year_first = self.0.bytes().take_while(u8::is_ascii_digit).count() == 4;
        let first = self.number(1, if is_year_first { 4 } else { 2 })?;
        let mark = self.gap();
        let named = self.name(&MONTHS);
        let second = named.or_else(|| self.number(1, 2))?;
        if self.gap() != mark && named.is_none() {
            return None;
        }
        if is_year_first {
            return Some(Date::Certain(first, second, self.number(1, 2)?));
        }
        // Wherever dates are written with points, the day comes first.
        let year = self.number(4, 4)?;
        Some(if named.is_some() || mark.starts_with('.') {
            Date::Certain(year, second, first)
        } else {
            Date::Either(year, first, second)
        })
    }

    fn time_of_day(&mut self) -> Option<i64> {
        if !self.eat("T") && self.take(|c| c.is_whitespace() || c == ',' || c == '_').is_empty() {
            return self.0.is_empty().then_some(0);
        }
        let mut hour = self.number(1, 2)?;
        let minute = if self.eat(":") { Some(self.number(2, 2)?) } else { None };
        let mut second = 0;
        let mut ms = 0;
        if self.eat(":") {
            second = self.number(2, 2)?;
            if self.eat(".") || self.eat(",") {
                let digits = Some(self.take(|c| c.is_ascii_digit())).filter(|digits| !digits.is_empty())?;
                ms = digits.bytes().chain(*b"00").take(3).fold(0, |ms, digit| ms * 10 + u32::from(digit - b'0'));
            }
        }
        self.take(char::is_whitespace);
        match ["am", "pm", "a.m.", "p.m."].iter().position(|word| self.eat(word)) {
            Some(half) if (1..=12).contains(&hour) => hour = hour % 12 + half as u32 % 2 * 12,
            None if minute.is_some() => {}
            _ => return None,
        }
        // A leap second counts as the second before it, and 24:00 is the end of the day.
        let minute = minute.unwrap_or(0);
        let at = i64::from(((hour * 60 + minute) * 60 + second.min(59)) * 1000 + ms);
        (minute < 60 && second <= 60 && at <= DAY).then_some(at)
    }

    /// The offset in milliseconds, if one is written.
    fn offset(&mut self) -> Option<Option<i64>> {
        self.take(char::is_whitespace);
        let is_utc = ["Z", "UTC", "GMT"].iter().any(|word| self.eat(word));
        let Some(sign) = ["+", "-", "−"].iter().position(|sign| self.eat(sign)) else {
            return Some(is_utc.then_some(0));
        };
        let (hours, minutes) = match self.0.bytes().take_while(u8::is_ascii_digit).count() {
            4 => self.number(4, 4).map(|both| (both / 100, both % 100))?,
            _ => (self.number(1, 2)?, if self.eat(":") { self.number(2, 2)? } else { 0 }),
        };
        (hours < 24 && minutes < 60)
            .then_some(Some(i64::from(hours * 60 + minutes) * if sign == 0 { 60_000 } else { -60_000 }))
    }
}
