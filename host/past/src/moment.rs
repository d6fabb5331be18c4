//! Times as people give them.

use dsm_runtime::{Error, Result, time};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use std::ops::RangeInclusive;

/// A time of day that is this many milliseconds after the end of what is kept means today, and not the day before.
const SOON: i64 = 5 * 60_000;

/// The last such time up to the present: `03:10`, `Mon 03:10` or `yesterday 03:10`. It may have an offset.
fn time_of_day(text: &str, zone: &TimeZone, present: i64) -> Option<i64> {
    let (day, clock) = text.rsplit_once(' ').unwrap_or(("", text));
    let padding = if clock.find(':')? == 1 { "0" } else { "" };
    let today = zone.to_datetime(time::timestamp(present)).date();
    let is_named = |date: &Date| match day.trim().to_lowercase().as_str() {
        "" => true,
        "today" => *date == today,
        "yesterday" => date.tomorrow().is_ok_and(|next| next == today),
        name => name.len() >= 3 && date.strftime("%A").to_string().to_lowercase().starts_with(name),
    };
    let days = std::iter::successors(today.tomorrow().ok(), |date| date.yesterday().ok()).take(9).filter(is_named);
    let mut times = days.filter_map(|date| time::parse_iso(&format!("{date}T{padding}{clock}"), zone));
    times.find(|ms| *ms <= present + SOON || day.trim() == "today")
}

/// The milliseconds that a text stands for. One without a fraction is a whole second.
pub fn read(text: &str, option: &str, zone: &TimeZone, present: i64) -> Result<RangeInclusive<i64>> {
    let text = text.trim();
    if text == "now" {
        return Ok(present..=present);
    }
    let ms = time::parse_iso(text, zone).or_else(|| time_of_day(text, zone, present)).ok_or_else(|| {
        Error::new(format!(
            "{option} {text:?}: that is not a time; write it as 03:10, \"Mon 03:10\" or 2027-02-03T03:10"
        ))
    })?;
    Ok(ms..=if text.contains('.') { ms } else { ms + 999 })
}
