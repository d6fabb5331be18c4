//! Times as tests write them, in the package's zone.

use dsm_runtime::{Problem, Value, time};
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

/// A test starts on this Monday, unless it names a date.
const FIRST_DAY: Date = Date::constant(2027, 1, 4);

/// The simulated time while a test is checked.
pub struct Clock {
    pub now: i64,
    pub zone: TimeZone,
}

impl Clock {
    pub fn new(zone: TimeZone) -> Self {
        let now = zone.to_timestamp(FIRST_DAY.to_datetime(Time::midnight())).map_or(0, |start| start.as_millisecond());
        Self { now, zone }
    }

    /// A time. One without a date is the next such time, from now on.
    pub fn coming(&self, value: &Value<'_>) -> Result<i64, Problem> {
        self.read(value, |date| date.tomorrow().ok(), |time| time >= self.now)
    }

    /// A time. One without a date is the latest such time, up to now.
    pub fn past(&self, value: &Value<'_>) -> Result<i64, Problem> {
        self.read(value, |date| date.yesterday().ok(), |time| time <= self.now)
    }

    fn read(
        &self,
        value: &Value<'_>,
        step: fn(&Date) -> Option<Date>,
        fits: impl Fn(i64) -> bool,
    ) -> Result<i64, Problem> {
        let of_day = |text: &str| {
            let padding = if text.find(':')? == 1 { "0" } else { "" };
            let of_day: Time = format!("{padding}{text}").parse().ok()?;
            let days = std::iter::successors(Some(self.zone.to_datetime(time::timestamp(self.now)).date()), step);
            let mut times = days.map_while(|day| self.zone.to_timestamp(day.to_datetime(of_day)).ok());
            times.find(|time| fits(time.as_millisecond())).map(|time| time.as_millisecond())
        };
        let time = match value {
            Value::Time(time) => Some(*time),
            Value::Text(text) => time::parse_iso(text, &self.zone).or_else(|| of_day(text)),
            _ => None,
        };
        time.ok_or_else(|| Problem::new("this is not a time").hint("write it as \"08:00\" or \"2027-02-03 08:00\""))
    }
}

/// A time as a test would write it.
pub fn show(ms: i64, zone: &TimeZone) -> String {
    let pattern = if ms % 1000 == 0 { "%Y-%m-%d %H:%M:%S" } else { "%Y-%m-%d %H:%M:%S%.3f" };
    zone.to_datetime(time::timestamp(ms)).strftime(pattern).to_string()
}
