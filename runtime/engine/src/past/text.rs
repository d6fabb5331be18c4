//! Times and values, as an explanation writes them.

use crate::{Value, time};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde_json::Value as Json;

/// Writes times for a reader who has one day in mind.
#[derive(Clone)]
pub struct LocalTimes {
    zone: TimeZone,
    today: Date,
}

impl LocalTimes {
    /// The reader's day is the one of this time, in this zone.
    pub fn new(zone: TimeZone, now: i64) -> Self {
        Self { today: zone.to_datetime(time::timestamp(now)).date(), zone }
    }

    /// A time to the second. It has its weekday if that is another, and its date if it is further off.
    pub fn show(&self, ms: i64) -> String {
        let local = self.zone.to_datetime(time::timestamp(ms));
        let pattern = match local.date().duration_since(self.today).as_hours().abs() {
            0 => "%H:%M:%S",
            1..=144 => "%a %H:%M:%S",
            _ => "%Y-%m-%d %H:%M:%S",
        };
        self.format(ms, pattern)
    }

    /// A time with its date, as `--at` takes it.
    pub fn show_in_full(&self, ms: i64) -> String {
        self.format(ms, "%Y-%m-%d %H:%M:%S")
    }

    /// In the hour that the end of summer time repeats, it adds the offset.
    fn format(&self, ms: i64, pattern: &str) -> String {
        let stamp = time::timestamp(ms);
        let local = self.zone.to_datetime(stamp);
        let shown = local.strftime(pattern).to_string();
        if self.zone.to_ambiguous_timestamp(local).is_ambiguous() {
            return format!("{shown}{}", self.zone.to_offset(stamp));
        }
        shown
    }
}

/// A value, with text in quotes.
pub fn show_value(value: &Value<'_>, times: Option<&LocalTimes>) -> String {
    match (value, times) {
        (Value::Text(_), _) => value.to_json().to_string(),
        (Value::Time(ms), Some(times)) => times.show(*ms),
        // Six digits are enough to read, and a mean would have seventeen.
        (Value::Float(x), _) if (1e-3..1e15).contains(&x.abs()) || *x == 0.0 => {
            let decimals = (5.0 - x.abs().log10().floor()).clamp(3.0, 9.0) as usize;
            format!("{x:.decimals$}").trim_end_matches('0').trim_end_matches('.').into()
        }
        _ => value.to_string(),
    }
}

/// A JSON value as a user would type it, which is without the quotes of a string.
pub fn plain_text(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// An operator's [description](crate::Operator::describe) of a key, as one line.
pub(super) fn show_description(description: &Json, times: &LocalTimes) -> String {
    match description {
        Json::Object(members) => {
            // The rows of a lookup table have the earliest stamp that there is.
            let is_empty = |value: &Json| value.is_null() || *value == time::to_iso(time::MIN);
            let shown =
                members.iter().filter(|(name, value)| !matches!(name.as_str(), "key" | "timer") && !is_empty(value));
            let member = |(name, value): (&String, &Json)| match value {
                Json::Object(_) => show_description(value, times),
                _ => format!("{name} = {}", show_description(value, times)),
            };
            shown.map(member).filter(|text| !text.is_empty()).collect::<Vec<_>>().join(", ")
        }
        Json::Array(items) => {
            format!("[{}]", items.iter().map(|item| show_description(item, times)).collect::<Vec<_>>().join("; "))
        }
        Json::String(text) => match text.parse::<jiff::Timestamp>() {
            Ok(stamp) => times.show(stamp.as_millisecond()),
            Err(_) => description.to_string(),
        },
        Json::Number(number) if number.is_f64() => show_value(&Value::Float(number.as_f64().unwrap_or_default()), None),
        other => other.to_string(),
    }
}
