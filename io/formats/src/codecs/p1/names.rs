//! The names by which a field reads a telegram: plain ones, and OBIS codes.

use super::telegram::{Entry, Telegram, VERSION_CODES, is_code, is_flagged_stamp, stamp};
use crate::convert::{Quoting, Raw};
use dsm_runtime::Problem;

/// The M-Bus types of the meters that report through the electricity meter.
const GAS: u8 = 3;
const WATER: u8 = 7;
/// A value that says that it is now unknown.
const UNKNOWN: Raw<'static> = Raw::Float(f64::NAN);

/// What a plain name stands for.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    /// The number of this code, with watts as kilowatts.
    Quantity(&'static str),
    /// The whole number of this code.
    Count(&'static str),
    /// The stamp in the first brackets of this code.
    Stamp(&'static str),
    /// The text that this code has in hexadecimal.
    Text(&'static str),
    /// The number of the first code, or else the sum of the two tariffs.
    Total([&'static str; 3]),
    /// What is drawn less what is fed in.
    NetPower,
    Version,
    /// The reading of the meter with this M-Bus type.
    Volume(u8),
    /// When that reading was taken.
    VolumeStamp(u8),
}

use Meaning::{Count, NetPower, Quantity, Stamp, Text, Total, Version, Volume, VolumeStamp};

const NAMES: &[(&str, Meaning)] = &[
    ("ts", Stamp("0-0:1.0.0")),
    ("meter_id", Text("0-0:96.1.1")),
    ("version", Version),
    ("tariff", Count("0-0:96.14.0")),
    ("import_kwh", Total(["1-0:1.8.0", "1-0:1.8.1", "1-0:1.8.2"])),
    ("import_kwh_1", Quantity("1-0:1.8.1")),
    ("import_kwh_2", Quantity("1-0:1.8.2")),
    ("export_kwh", Total(["1-0:2.8.0", "1-0:2.8.1", "1-0:2.8.2"])),
    ("export_kwh_1", Quantity("1-0:2.8.1")),
    ("export_kwh_2", Quantity("1-0:2.8.2")),
    ("import_kw", Quantity("1-0:1.7.0")),
    ("export_kw", Quantity("1-0:2.7.0")),
    ("net_kw", NetPower),
    ("import_kw_l1", Quantity("1-0:21.7.0")),
    ("import_kw_l2", Quantity("1-0:41.7.0")),
    ("import_kw_l3", Quantity("1-0:61.7.0")),
    ("export_kw_l1", Quantity("1-0:22.7.0")),
    ("export_kw_l2", Quantity("1-0:42.7.0")),
    ("export_kw_l3", Quantity("1-0:62.7.0")),
    ("volts_l1", Quantity("1-0:32.7.0")),
    ("volts_l2", Quantity("1-0:52.7.0")),
    ("volts_l3", Quantity("1-0:72.7.0")),
    ("amps_l1", Quantity("1-0:31.7.0")),
    ("amps_l2", Quantity("1-0:51.7.0")),
    ("amps_l3", Quantity("1-0:71.7.0")),
    ("demand_kw", Quantity("1-0:1.4.0")),
    ("peak_kw", Quantity("1-0:1.6.0")),
    ("peak_time", Stamp("1-0:1.6.0")),
    ("failures", Count("0-0:96.7.21")),
    ("long_failures", Count("0-0:96.7.9")),
    ("message", Text("0-0:96.13.0")),
    ("gas_m3", Volume(GAS)),
    ("gas_time", VolumeStamp(GAS)),
    ("water_m3", Volume(WATER)),
    ("water_time", VolumeStamp(WATER)),
];

/// The plain names, in the order of the manual.
pub(crate) fn all_names() -> impl Iterator<Item = &'static str> {
    NAMES.iter().map(|(name, _)| *name)
}

/// What a field reads.
pub(super) enum Item {
    Named(Meaning),
    /// What stands in these brackets of this code, counted from 0, or else in the last.
    Coded {
        code: String,
        group: Option<usize>,
    },
}

impl Item {
    pub fn named(name: &str) -> Result<Self, Problem> {
        if let Some((_, meaning)) = NAMES.iter().find(|(known, _)| *known == name) {
            return Ok(Self::Named(*meaning));
        }
        let numbered = name.strip_suffix(']').and_then(|rest| rest.split_once('['));
        let numbered = numbered.and_then(|(code, number)| Some((code, number.parse::<usize>().ok()?.checked_sub(1)?)));
        let code = numbered.map_or(name, |(code, _)| code);
        if is_code(code) {
            return Ok(Self::Coded { code: code.into(), group: numbered.map(|(_, group)| group) });
        }
        let problem = Problem::unknown("P1 value", name, all_names());
        let advice = r#"use a name such as `import_kw`, or an OBIS code, as in `from "1-0:1.7.0"`"#;
        Err(if problem.hint.is_some() { problem } else { problem.hint(advice) })
    }

    pub fn of<'a>(&self, telegram: &Telegram<'a>) -> Raw<'a> {
        let found = match self {
            Self::Named(meaning) => meaning.of(telegram),
            Self::Coded { code, group } => telegram.entry(code).and_then(|entry| coded(entry, *group)),
        };
        found.unwrap_or(Raw::Absent)
    }
}

impl Meaning {
    fn of<'a>(self, telegram: &Telegram<'a>) -> Option<Raw<'a>> {
        let number = |code| telegram.value(code).map(quantity);
        Some(match self {
            Quantity(code) => Raw::Float(number(code)?),
            Count(code) => telegram.value(code).map(|text| text.parse().map_or(as_text(text), Raw::Int))?,
            Stamp(code) => stamp(telegram.entry(code)?.groups[0]).map_or(Raw::Null, Raw::Time),
            Text(code) => Raw::Encoded(telegram.value(code)?.as_bytes(), text_of_hex),
            Total([both, one, two]) => Raw::Float(number(both).or_else(|| Some(tidy(number(one)? + number(two)?)))?),
            NetPower => Raw::Float(tidy(number("1-0:1.7.0")? - number("1-0:2.7.0").unwrap_or(0.0))),
            Version => as_text(VERSION_CODES.iter().find_map(|code| telegram.value(code))?),
            Volume(kind) => match reading_of(kind, telegram)? {
                (Some(_), volume) => Raw::Float(quantity(volume)),
                (None, _) => UNKNOWN,
            },
            VolumeStamp(kind) => reading_of(kind, telegram)?.0.map_or(Raw::Null, Raw::Time),
        })
    }
}

/// The stamp and the volume from the meter of this M-Bus type. One that was replaced can stay on its channel, so the newest
/// counts. A channel that does not say its type has gas.
fn reading_of<'a>(kind: u8, telegram: &Telegram<'a>) -> Option<(Option<i64>, &'a str)> {
    let reading = |entry: &Entry<'a>| {
        let (channel, item) = entry.code.split_once(':')?;
        if !matches!(item, "24.2.1" | "24.2.3" | "24.3.0" | "23.2.1") {
            return None;
        }
        let stated = telegram.value(&format!("{channel}:24.1.0")).map_or(Some(GAS), |text| text.parse().ok());
        (stated == Some(kind)).then_some((stamp(entry.groups[0]), *entry.groups.last()?))
    };
    telegram.entries.iter().filter_map(reading).max_by_key(|(at, _)| *at)
}

/// A value as the meter sent it, without its unit.
fn coded<'a>(entry: &Entry<'a>, group: Option<usize>) -> Option<Raw<'a>> {
    let text = *entry.groups.get(group.unwrap_or(entry.groups.len() - 1))?;
    if is_flagged_stamp(text) {
        return Some(stamp(text).map_or(Raw::Null, Raw::Time));
    }
    if matches!(entry.groups[..], [taken, _] if is_flagged_stamp(taken) && stamp(taken).is_none()) {
        return Some(UNKNOWN);
    }
    let (digits, _) = text.split_once('*').unwrap_or((text, ""));
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit() || b".-".contains(&byte));
    Some(if is_number { Raw::Number(digits.as_bytes()) } else { as_text(text) })
}

fn as_text(text: &str) -> Raw<'_> {
    Raw::Text(text.as_bytes(), Quoting::None)
}

/// The number in `01.193*kW`. It is NaN, and so unknown, if there is none.
fn quantity(text: &str) -> f64 {
    let (digits, unit) = text.split_once('*').unwrap_or((text, ""));
    let number = digits.parse().ok().filter(|number: &f64| number.is_finite()).unwrap_or(f64::NAN);
    if matches!(unit, "W" | "Wh") { tidy(number / 1000.0) } else { number }
}

/// Takes away what binary arithmetic adds to a sum of decimals.
fn tidy(number: f64) -> f64 {
    (number * 1e7).round() / 1e7
}

/// Some meters send the text itself, and that stays as it is.
fn text_of_hex(digits: &[u8]) -> String {
    let decoded = hex::decode(digits).ok().filter(|bytes| bytes.iter().all(|byte| (b' '..=b'~').contains(byte)));
    String::from_utf8_lossy(decoded.as_deref().unwrap_or(digits)).trim().into()
}
