//! The lines of one telegram, and its checksum.

use crate::convert::excerpt;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use std::fmt;

const CHECKSUM: crc::Crc<u16> = crc::Crc::<u16>::new(&crc::CRC_16_ARC);
/// The codes that hold the version, in the Netherlands and in Belgium. Every meter that sends one also sends a checksum.
pub(super) const VERSION_CODES: [&str; 2] = ["1-3:0.2.8", "0-0:96.1.4"];
/// The zone of a stamp that does not say whether it is summer, as those before DSMR 4 do not.
const CENTRAL_EUROPE: &str = "CET-1CEST,M3.5.0,M10.5.0/3";

/// Why a telegram is not believed.
#[derive(Debug)]
pub(super) enum Fault {
    WrongChecksum { sent: String, computed: u16 },
    NoChecksum,
    GarbledLine(String),
    Empty,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WrongChecksum { sent, computed } => {
                write!(f, "the telegram's checksum is {sent}, but its bytes give {computed:04X}")
            }
            Self::NoChecksum => f.write_str("the telegram has no checksum, though its version has one"),
            Self::GarbledLine(line) => write!(f, "the telegram has a garbled line: {line}"),
            Self::Empty => f.write_str("the telegram has no values"),
        }
    }
}

/// One line: an OBIS code, and what stands in each pair of brackets after it.
pub(super) struct Entry<'a> {
    pub code: &'a str,
    pub groups: Vec<&'a str>,
}

pub(super) struct Telegram<'a> {
    pub entries: Vec<Entry<'a>>,
}

impl<'a> Telegram<'a> {
    /// `bytes` run from the `/` to the end of the checksum.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Fault> {
        let (body, sent) = bytes.split_at(memchr::memchr(b'!', bytes).unwrap_or(bytes.len()));
        let sent = sent.get(1..).unwrap_or_default().trim_ascii();
        let lines = || body.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
        let has_checksum = !sent.is_empty();
        if has_checksum {
            verify(lines(), sent)?;
        }
        let mut telegram = Self { entries: Vec::new() };
        for line in lines().skip(1).map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()) {
            // Where a checksum vouches for it, a strange line is only a maker's own.
            if telegram.add(line).is_none() && !has_checksum {
                return Err(Fault::GarbledLine(excerpt(line)));
            }
        }
        if !has_checksum && VERSION_CODES.iter().any(|code| telegram.entry(code).is_some()) {
            return Err(Fault::NoChecksum);
        }
        if telegram.entries.is_empty() { Err(Fault::Empty) } else { Ok(telegram) }
    }

    /// A line without a code continues the one before, as the gas reading does before DSMR 4.
    fn add(&mut self, line: &'a [u8]) -> Option<()> {
        let line = std::str::from_utf8(line).ok().filter(|line| !line.contains(char::is_control))?;
        let (code, groups) = line.strip_suffix(')')?.split_once('(')?;
        let groups: Vec<&str> = groups.split(")(").collect();
        if groups.iter().any(|group| group.contains(['(', ')'])) {
            return None;
        }
        let code = code.strip_suffix("*255").unwrap_or(code);
        if code.is_empty() {
            self.entries.last_mut()?.groups.extend(groups);
        } else {
            self.entries.push(is_code(code).then_some(Entry { code, groups })?);
        }
        Some(())
    }

    pub fn entry(&self, code: &str) -> Option<&Entry<'a>> {
        self.entries.iter().find(|entry| entry.code == code)
    }

    /// What stands in the last brackets after this code.
    pub fn value(&self, code: &str) -> Option<&'a str> {
        self.entry(code)?.groups.last().copied()
    }
}

/// A meter ends its lines in CR LF. The checksum is worked out as if they still did, since a saved log may have lost the CR.
fn verify<'a>(lines: impl Iterator<Item = &'a [u8]>, sent: &[u8]) -> Result<(), Fault> {
    let mut digest = CHECKSUM.digest();
    for (number, line) in lines.enumerate() {
        if number > 0 {
            digest.update(b"\r\n");
        }
        digest.update(line);
    }
    digest.update(b"!");
    let computed = digest.finalize();
    let sent = excerpt(sent);
    if u16::from_str_radix(&sent, 16) == Ok(computed) { Ok(()) } else { Err(Fault::WrongChecksum { sent, computed }) }
}

/// Whether it has the form `1-0:1.8.1`.
pub(super) fn is_code(text: &str) -> bool {
    let is_number = |part: &str| part.parse::<u8>().is_ok();
    text.chars().filter(|c| !c.is_ascii_digit()).eq("-:..".chars()) && text.split(['-', ':', '.']).all(is_number)
}

/// Whether it has the form `YYMMDDhhmmss`, with a `W` for winter or an `S` for summer.
pub(super) fn is_flagged_stamp(text: &str) -> bool {
    text.strip_suffix(['W', 'S'])
        .is_some_and(|digits| digits.len() == 12 && digits.bytes().all(|it| it.is_ascii_digit()))
}

/// The time of a stamp, with or without its flag. A meter that has no reading sends a date that cannot be, or 1970.
pub(super) fn stamp(text: &str) -> Option<i64> {
    let (digits, flag) = text.split_at_checked(12)?;
    let local = DateTime::strptime("%y%m%d%H%M%S", digits).ok().filter(|local| local.year() >= 2000)?;
    let zone = match flag {
        "W" => TimeZone::fixed(Offset::constant(1)),
        "S" => TimeZone::fixed(Offset::constant(2)),
        "" => TimeZone::posix(CENTRAL_EUROPE).ok()?,
        _ => return None,
    };
    Some(zone.to_timestamp(local).ok()?.as_millisecond())
}
