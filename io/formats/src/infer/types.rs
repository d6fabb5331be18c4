//! The type of each column, and which is `ts`.

use super::columns::Column;
use super::trial::Trial;
use super::{Result, numbered};
use crate::codecs::csv::names_time;
use crate::convert::{NumericDate, excerpt, is_null_word, split_unit};
use dsm_runtime::expr::Selector;
use dsm_runtime::{Type, Value};
use std::collections::HashSet;

/// A type must read this share of a column's values. The rest are taken for damage.
const ENOUGH: f64 = 0.9;
/// However short a file is, so many rows may lack a time, as those of units and totals do.
const ODD_ROWS: usize = 2;
/// The years 2000 to 2099. A number that counts to any other time is more likely a measurement.
const LIKELY_TIMES: std::ops::Range<i64> = 946_684_800_000..4_102_444_800_000;

/// The summary of a column that has no values.
pub(super) const ALWAYS_EMPTY: &str = "always empty";

pub(super) struct Profile {
    pub column: Column,
    pub ty: Type,
    pub is_stamp: bool,
    /// Its values as text, without those that stand for null.
    pub texts: Vec<String>,
    /// Its values as `ty` reads them, nulls included.
    values: Vec<Value<'static>>,
    /// Its values as times, if it can be `ts`.
    times: Option<Vec<i64>>,
    /// How many of its values are numbers, if that is most of them but too few.
    numbers: Option<usize>,
}

impl Profile {
    pub fn all(trial: &Trial<'_>, columns: Vec<Column>) -> Result<Vec<Self>> {
        let read = |ty, columns: &mut dyn Iterator<Item = &Column>| {
            let fields: Vec<_> = columns.enumerate().map(|(at, column)| numbered(at, ty, &column.from)).collect();
            if fields.is_empty() { Ok(Vec::new()) } else { trial.read(&fields).map(|read| read.columns) }
        };
        let new = |(values, column): (Vec<Value<'static>>, Column)| {
            let texts = values.iter().filter(|value| !value.is_null()).map(Value::to_string);
            let texts = texts.filter(|text| !is_null_word(text.trim())).collect();
            Self { column, ty: Type::String, is_stamp: false, texts, values, times: None, numbers: None }
        };
        let mut all: Vec<Self> = read(Type::String, &mut columns.iter())?.into_iter().zip(columns).map(new).collect();
        all.retain(|profile| !profile.texts.is_empty() || !profile.column.is_optional);
        for ty in [Type::Float, Type::Int, Type::Bool, Type::Time] {
            let mut open: Vec<&mut Self> = all.iter_mut().filter(|profile| profile.may_be(ty, trial)).collect();
            let typed = read(ty, &mut open.iter().map(|profile| &profile.column))?;
            open.iter_mut().zip(typed).for_each(|(profile, values)| profile.consider(ty, values));
        }
        Ok(all)
    }

    fn may_be(&self, ty: Type, trial: &Trial<'_>) -> bool {
        let is_digits = |text: &str| text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        // A number would lose its zeros, or its last digits.
        let is_code = |text: &String| {
            is_digits(text)
                && (text.len() > 1 && text.starts_with('0') || text.len() > 18 && text.parse::<i64>().is_err())
        };
        // `3B` is more likely a name than a number with a unit.
        let is_name = |text: &String| {
            let (number, unit) = split_unit(text);
            unit.is_some_and(|unit| {
                unit.starts_with(|c: char| c.is_ascii_alphabetic()) && number.len() + unit.len() == text.len()
            })
        };
        let is_grouped = |text: &String| text.split([',', ' ', '\u{a0}', '\u{202f}', '\'']).all(is_digits);
        let is_whole = |value: &Value<'_>| !matches!(value, Value::Float(x) if x.fract() != 0.0);
        match ty {
            _ if self.texts.is_empty() => false,
            Type::Float => !self.texts.iter().any(is_code) && !self.texts.iter().all(is_name),
            // More of the input may bring fractions, so a part shows an int only where a float would lose digits.
            Type::Int if self.ty == Type::Float && self.texts.iter().all(|text| is_digits(text)) => {
                trial.sample.is_all || self.texts.iter().any(|text| text.len() > 15)
            }
            Type::Int => {
                let are_whole = self.texts.iter().all(is_grouped) && self.values.iter().all(is_whole);
                trial.sample.is_all && are_whole && !self.texts.iter().any(is_code)
            }
            Type::Time if self.is_number() => self.texts[0].len() >= 8 || trial.sample.settings.time_format.is_some(),
            _ => self.ty == Type::String,
        }
    }

    fn consider(&mut self, ty: Type, values: Vec<Value<'static>>) {
        let read = values.iter().filter(|value| !value.is_null()).count();
        let is_enough = |all: usize| match ty {
            Type::Int => read >= all,
            // The row below a header may hold units.
            Type::Float if read + 1 == all && read > 1 && values[0].is_null() => true,
            Type::Time if read + ODD_ROWS >= all && 2 * read > all => true,
            _ => read as f64 >= all as f64 * ENOUGH,
        };
        if !is_enough(self.texts.len()) {
            self.numbers = self.numbers.or((ty == Type::Float && 2 * read > self.texts.len()).then_some(read));
            return;
        }
        if ty == Type::Time {
            let times = times(&values);
            let is_likely = !self.is_number() || times.iter().all(|time| LIKELY_TIMES.contains(time));
            self.times = (is_likely && is_enough(values.len())).then_some(times);
            if self.is_number() {
                return;
            }
        }
        (self.ty, self.values) = (ty, values);
    }

    /// Also a code such as `007`.
    fn is_number(&self) -> bool {
        matches!(self.ty, Type::Int | Type::Float) || self.texts.iter().take(2).any(|text| text.parse::<f64>().is_ok())
    }

    fn is_named_like_time(&self) -> bool {
        names_time(&self.column.label)
    }

    /// Whether it is written as a date, with nothing that says its zone.
    pub fn is_local_time(&self, time_format: Option<&str>) -> bool {
        if let Some(pattern) = time_format {
            return !["%s", "%z", "%:z", "%Z", "%Q"].iter().any(|zone| pattern.contains(zone));
        }
        self.texts.first().is_some_and(|text| {
            let after_clock = text.split_once(':').map_or("", |(_, rest)| rest);
            text.parse::<f64>().is_err() && !after_clock.contains(['Z', 'z', '+', '-', 'U', 'G'])
        })
    }

    /// Why it has not the type that a user would expect.
    pub fn surprise(&self, name: &str) -> Option<String> {
        let numbers = self.numbers.filter(|_| self.ty == Type::String)?;
        Some(format!("`{name}` is text, since only {numbers} of its {} values are numbers.", self.texts.len()))
    }

    /// A few words on its values.
    pub fn summary(&self) -> String {
        let values = || self.values.iter().filter(|value| !value.is_null());
        let order = |a: &&Value<'_>, b: &&Value<'_>| a.compare(b).unwrap_or(std::cmp::Ordering::Equal);
        let (Some(least), Some(most)) = (values().min_by(order), values().max_by(order)) else {
            return ALWAYS_EMPTY.into();
        };
        let shown = match self.ty {
            Type::String | Type::Bool => {
                let mut seen = HashSet::new();
                let distinct: Vec<&String> = self.texts.iter().filter(|text| seen.insert(*text)).take(4).collect();
                let first: Vec<_> = distinct.iter().take(3).map(|text| excerpt(text.as_bytes())).collect();
                first.join(", ") + if distinct.len() > 3 { ", …" } else { "" }
            }
            _ if least == most => least.to_string(),
            _ => format!("{least} to {most}"),
        };
        match self.values.len() - values().count() {
            0 => shown,
            nulls => format!("{shown}; {nulls} null"),
        }
    }
}

fn times(values: &[Value<'_>]) -> Vec<i64> {
    values.iter().filter_map(|value| if let Value::Time(at) = value { Some(*at) } else { None }).collect()
}

/// The `time_format` of a column that is named like a time and holds dates written as numbers, if no column is `ts`.
pub(super) fn numeric_date_format(profiles: &[Profile]) -> Option<&'static str> {
    if profiles.iter().any(|profile| profile.is_stamp) {
        return None;
    }
    let format = |text: &String| Some(NumericDate::like(text.split(['.', ',']).next()?.trim().parse().ok()?)?.format);
    profiles.iter().filter(|profile| profile.is_named_like_time()).find_map(|profile| {
        let first = format(profile.texts.first()?)?;
        let alike = profile.texts.iter().filter(|text| format(text) == Some(first)).count();
        (alike as f64 >= profile.texts.len() as f64 * ENOUGH).then_some(first)
    })
}

/// Marks the column that tells the records' times best, and moves it to the front. A date takes the time of day beside it.
pub(super) fn choose_stamp(trial: &Trial<'_>, profiles: &mut Vec<Profile>) -> Result<()> {
    let rank = |at: usize| {
        let profile = &profiles[at];
        let times = profiles[at].times.as_ref()?;
        let is_named = profile.is_named_like_time();
        let distinct = times.iter().collect::<HashSet<_>>().len();
        // A large number is a time only if its name or its place says so.
        (profile.ty == Type::Time || is_named || at == 0 && !trial.header).then_some((
            profile.column.label == "ts",
            distinct,
            is_named,
            std::cmp::Reverse(at),
        ))
    };
    let Some((.., std::cmp::Reverse(at))) = (0..profiles.len()).filter_map(rank).max() else { return Ok(()) };
    let mut stamp = profiles.remove(at);
    let is_clock = |profile: &Profile| {
        profile.ty == Type::String && profile.texts.first().is_some_and(|text| matches!(text.find(':'), Some(1 | 2)))
    };
    let clock = [at, at.wrapping_sub(1)].into_iter().find(|&at| profiles.get(at).is_some_and(is_clock));
    if let Some(clock) = clock.filter(|_| !stamp.texts[0].contains(':'))
        && let (Selector::Names(date), Selector::Names(time)) = (&stamp.column.from, &profiles[clock].column.from)
    {
        let from = Selector::Names([&date[..], time].concat());
        let joined = trial.read(&[numbered(0, Type::Time, &from)])?.columns.concat();
        if times(&joined).len() as f64 >= stamp.times.as_ref().map_or(0, Vec::len) as f64 * ENOUGH {
            (stamp.column.from, stamp.times) = (from, Some(times(&joined)));
            profiles.remove(clock);
        }
    }
    stamp.values = stamp.times.iter().flatten().map(|&at| Value::Time(at)).collect();
    profiles.insert(0, Profile { ty: Type::Time, is_stamp: true, ..stamp });
    Ok(())
}
