//! Reads times as `time_format:` says: by a `strptime` pattern, or as a spreadsheet's day numbers.

use super::Fault;
use super::date::{Stamp, by_abbreviation, milliseconds, parse_with_offset};
use dsm_runtime::Problem;
use dsm_runtime::time::{self, DAY};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;

/// The `time_format` of days that count from 30 December 1899.
pub(crate) const SPREADSHEET: &str = "spreadsheet";
/// A spreadsheet's number for 1 January 1970.
const EPOCH_DAY: f64 = 25_569.0;
/// Its number for 1 March 1900. Spreadsheets disagree about earlier days, and a number below 1 is only a time of day.
const FIRST_DAY: f64 = 61.0;
/// Its number for 1 January 10000.
const END_DAY: f64 = 2_958_466.0;

/// A time in ISO 8601 with an offset can mean only one thing, so it is read whatever the pattern.
pub(super) fn parse(pattern: &str, text: &str, zone: &TimeZone) -> Result<Stamp, Fault> {
    let read = if pattern == SPREADSHEET { day_number(text) } else { by_pattern(pattern, text, zone) };
    match read {
        Err(Fault::Unreadable) => {
            parse_with_offset(text).or_else(|| end_of_day(pattern, text, zone)).ok_or(Fault::Unreadable)
        }
        read => read,
    }
}

/// The day and the time of day may come from two cells.
fn day_number(text: &str) -> Result<Stamp, Fault> {
    let parts = text.split(' ').map(|part| part.replace(',', ".").parse::<f64>().ok());
    let days = parts.sum::<Option<f64>>().filter(|days| (FIRST_DAY..END_DAY).contains(days));
    days.map(|days| Stamp::Local(((days - EPOCH_DAY) * DAY as f64).round() as i64)).ok_or(Fault::Unreadable)
}

fn by_pattern(pattern: &str, text: &str, zone: &TimeZone) -> Result<Stamp, Fault> {
    let (parts, abbreviation) = take_apart(pattern, text).map_err(|_| Fault::Unreadable)?;
    if parts.year().is_some_and(|year| year < 1000 && !text.contains(&format!("{year:04}"))) {
        return Err(Fault::Because("`%Y` in `time_format` is a year of four digits, and `%y` one of two"));
    }
    match (stamp_of(&parts).ok_or(Fault::Unreadable)?, abbreviation) {
        (Stamp::Local(local), Some(abbreviation)) => by_abbreviation(local, abbreviation, zone),
        (stamp, _) => Ok(stamp),
    }
}

/// The parts of a time, and what stands for `%Z`, which jiff does not read.
fn take_apart<'t>(pattern: &str, text: &'t str) -> Result<(BrokenDownTime, Option<&'t str>), jiff::Error> {
    let Some((before, after)) = pattern.split_once("%Z") else {
        return Ok((BrokenDownTime::parse(pattern, text)?, None));
    };
    let (_, start) = BrokenDownTime::parse_prefix(before, text)?;
    let rest = text.get(start..).unwrap_or_default();
    let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '+' && c != '-').unwrap_or(rest.len());
    let abbreviation = &rest[..end];
    Ok((BrokenDownTime::parse(format!("{before}{abbreviation}{after}"), text)?, Some(abbreviation)))
}

fn stamp_of(parts: &BrokenDownTime) -> Option<Stamp> {
    if parts.iana_time_zone().is_some() {
        Some(Stamp::Utc(milliseconds(parts.to_zoned_datetime().ok()?.timestamp())))
    } else if parts.offset().is_some() || parts.timestamp().is_some() {
        Some(Stamp::Utc(milliseconds(parts.to_timestamp().ok()?)))
    } else {
        Some(Stamp::Local(milliseconds(TimeZone::UTC.to_timestamp(parts.to_datetime().ok()?).ok()?)))
    }
}

/// Reads `24:00`, which jiff refuses, as `00:00` of the next day.
fn end_of_day(pattern: &str, text: &str, zone: &TimeZone) -> Option<Stamp> {
    /// The year, the day and the hour may each hold `24`.
    const MAX_TRIES: usize = 4;
    text.match_indices("24").take(MAX_TRIES).find_map(|(at, _)| {
        let at_midnight = format!("{}00{}", &text[..at], &text[at + 2..]);
        let (mut parts, abbreviation) = take_apart(pattern, &at_midnight).ok()?;
        if parts.hour() != Some(0) || parts.to_time().ok()? != jiff::civil::Time::midnight() {
            return None;
        }
        let next_day = parts.to_date().ok().filter(|date| date.year() >= 1000)?.tomorrow().ok()?;
        parts.set_year(Some(next_day.year())).ok()?;
        parts.set_month(Some(next_day.month())).ok()?;
        parts.set_day(Some(next_day.day())).ok()?;
        parts.set_weekday(None);
        match (stamp_of(&parts)?, abbreviation) {
            (Stamp::Local(local), Some(abbreviation)) => by_abbreviation(local, abbreviation, zone).ok(),
            (stamp, _) => Some(stamp),
        }
    })
}

/// Checks that a pattern can read the times that it writes.
pub fn check_pattern(pattern: &str) -> Result<(), Problem> {
    const SAMPLE: i64 = 1_802_542_500_000;
    if pattern == SPREADSHEET {
        return Ok(());
    }
    let refuse = |cause: String| Problem::new(cause).hint(r#"a pattern looks like "%d/%m/%Y %H:%M""#);
    let text = strtime::format(pattern, &time::timestamp(SAMPLE).to_zoned_datetime(TimeZone::UTC))
        .map_err(|error| refuse(error.to_string()))?;
    let (parts, _) = take_apart(pattern, &text).map_err(|error| refuse(error.to_string()))?;
    stamp_of(&parts).map(drop).ok_or_else(|| refuse("this pattern does not give a year, a month and a day".into()))
}
