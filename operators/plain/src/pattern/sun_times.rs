//! The times of a schedule such as `"sunset - 30min"`.

use dsm_runtime::expr::{self, Compiler};
use dsm_runtime::sun::{Crossing, Location};
use dsm_runtime::{Problem, Type, time};
use jiff::ToSpan;
use jiff::tz::TimeZone;

/// How many days are searched for the next crossing. At a pole there is one a year, and some years' fall between two days.
const SEARCHED_DAYS: usize = 3660;

/// A time at a fixed distance from each sunrise, or from each sunset.
pub(super) struct SunTimes {
    crossing: Crossing,
    offset: i64,
    location: Location,
    zone: TimeZone,
}

impl SunTimes {
    /// None if the text names neither sunrise nor sunset.
    pub fn parse(text: &str, compiler: Compiler<'_>) -> Result<Option<Self>, Problem> {
        let text = text.trim();
        let words = [("sunrise", Crossing::Sunrise), ("sunset", Crossing::Sunset)];
        let found = words.into_iter().find_map(|(word, crossing)| Some((crossing, text.strip_prefix(word)?.trim())));
        let Some((crossing, rest)) = found else { return Ok(None) };
        let offset = offset(rest, compiler).ok_or_else(|| {
            Problem::new(format!("bad schedule: `{rest}` is no offset of less than a day"))
                .hint("write it as in \"sunset - 30min\" or \"sunrise + 1h\"")
        })?;
        let location = compiler.0.location().ok_or_else(Location::missing)?;
        Ok(Some(Self { crossing, offset, location, zone: compiler.0.zone() }))
    }

    /// The first time at or after `from`. A day without that crossing has none.
    pub fn next(&self, from: i64) -> Option<i64> {
        // Far north, the sunset of the day before can lie after midnight.
        let start = (from - self.offset - time::DAY).clamp(time::MIN, time::MAX);
        let days = self.zone.to_datetime(time::timestamp(start)).date().series(1.day()).take(SEARCHED_DAYS);
        let middays = days.filter_map(|day| self.zone.to_timestamp(day.at(12, 0, 0, 0)).ok());
        let crossings = middays.filter_map(|at| self.location.crossing(self.crossing, at.as_millisecond(), &self.zone));
        crossings.map(|crossing| crossing + self.offset).find(|at| *at >= from)
    }
}

/// The milliseconds of a text such as `- 1h - 30min`.
fn offset(text: &str, compiler: Compiler<'_>) -> Option<i64> {
    if !text.is_empty() && !text.starts_with(['+', '-']) {
        return None;
    }
    let sum = expr::parse(&format!("0s {text}")).ok()?;
    let ms = compiler.constant(&sum, Some(Type::Duration)).ok()?.as_int()?;
    (ms.unsigned_abs() < time::DAY as u64).then_some(ms)
}
