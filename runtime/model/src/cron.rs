//! The times of a cron pattern, through the changes of a zone's clocks.

use crate::{Problem, time};
use croner::Cron;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

/// The times of a cron pattern in a zone.
pub struct CronTimes {
    cron: Cron,
    /// Then it keeps an interval rather than a time of day, so it also runs through an hour that is repeated.
    has_every_hour: bool,
    zone: TimeZone,
}

impl CronTimes {
    /// Reads a pattern of five fields, or of six with the second in front.
    pub fn parse(text: &str, zone: TimeZone) -> Result<Self, Problem> {
        let cron: Cron = text.parse().map_err(|error| {
            Problem::new(format!("bad schedule: {error}"))
                .hint("give minute, hour, day, month and weekday, as in \"0 10 * * *\", or write \"sunset - 30min\"")
        })?;
        let has_every_hour = (0..24).all(|hour| cron.pattern.hour_match(hour).unwrap_or(false));
        Ok(Self { cron, has_every_hour, zone })
    }

    /// When a local time fires.
    fn instant(&self, local: DateTime) -> Option<i64> {
        let ambiguous = self.zone.to_ambiguous_timestamp(local);
        let stamp = match ambiguous.offset() {
            AmbiguousOffset::Gap { .. } => self.zone.following(ambiguous.earlier().ok()?).next()?.timestamp(),
            _ => ambiguous.earlier().ok()?,
        };
        Some(stamp.as_millisecond())
    }

    /// The first firing at or after `from`. The search starts just before, in case a gap ends right there.
    pub fn next(&self, from: i64) -> Option<i64> {
        let after = time::timestamp((from - 1).div_euclid(1000) * 1000);
        if self.has_every_hour {
            return self.next_shown(after);
        }
        let mut local = self.zone.to_datetime(after);
        loop {
            local = self.cron.find_next_occurrence(&local, false).ok()?;
            match self.instant(local)? {
                instant if instant >= from => return Some(instant),
                _ => {}
            }
        }
    }

    /// The first time after this one at which the local clock shows a match, or jumps over one.
    fn next_shown(&self, after: Timestamp) -> Option<i64> {
        let mut offset = self.zone.to_offset(after);
        let mut local = offset.to_datetime(after);
        let mut changes = self.zone.following(after);
        loop {
            let matching = self.cron.find_next_occurrence(&local, false).ok()?;
            let at = offset.to_timestamp(matching).ok()?;
            let Some(change) = changes.next().filter(|change| change.timestamp() <= at) else {
                return Some(at.as_millisecond());
            };
            offset = change.offset();
            let shown = offset.to_datetime(change.timestamp());
            if matching < shown {
                return Some(change.timestamp().as_millisecond());
            }
            local = shown.checked_sub(SignedDuration::from_secs(1)).ok()?;
        }
    }
}
