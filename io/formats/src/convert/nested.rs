//! Converts JSON and BSON to lists and records. An item that cannot be read becomes null, and the rest is kept.

use super::local::Trail;
use super::value::{Values, is_null_word, says_unknown, show};
use super::{Fault, Memory, Quoting, Raw};
use crate::codecs::{bson, json};
use crate::computed::Record;
use crate::members::{MemberReading, MemberReadings};
use dsm_runtime::tuple::{Writer, elements, tag};
use dsm_runtime::{Members, Type, Value};
use std::borrow::Cow;

/// What an array or an object holds. The keys of an array are its positions, from 0.
pub(crate) struct Contents<'a> {
    pub is_array: bool,
    pub entries: Vec<(Cow<'a, str>, Raw<'a>)>,
}

impl<'a> Contents<'a> {
    pub fn of(raw: Raw<'a>) -> Option<Self> {
        match raw {
            Raw::Text(text, Quoting::None) => json::contents(text),
            Raw::Bson(cell) => {
                let entries = elements(cell.payload).map(|(key, cell)| (String::from_utf8_lossy(key), bson::raw(cell)));
                Some(Self { is_array: cell.tag == tag::ARRAY, entries: entries.collect() })
            }
            _ => None,
        }
    }

    /// The value that these keys lead to. A key matches in any letter case if none matches exactly.
    pub fn find(&self, path: &[String]) -> Raw<'a> {
        let Some((key, rest)) = path.split_first() else { return Raw::Absent };
        let exact = self.entries.iter().rfind(|(name, _)| name == key);
        let lower = || self.entries.iter().find(|(name, _)| name.to_lowercase() == key.to_lowercase());
        match exact.or_else(lower) {
            Some(&(_, raw)) if rest.is_empty() => raw,
            Some(&(_, raw)) => Self::of(raw).map_or(Raw::Absent, |inner| inner.find(rest)),
            None => Raw::Absent,
        }
    }
}

impl Values<'_> {
    /// As [`write`](Self::write), for a list or a record.
    #[inline(never)]
    pub fn write_nested(
        &mut self,
        raw: Raw<'_>,
        ty: Type,
        field: usize,
        scratch: &mut String,
        writer: &mut Writer<'_>,
    ) -> Result<(), Fault> {
        let members = &self.reading.members[field];
        // Each member has a trail of its own, so that a list of local times can run through a repeated hour.
        let trails = vec![Trail::default(); members.last_number() + 1];
        let mut memory = Memory { conventions: self.memory.conventions, trails, ..Memory::default() };
        let values =
            Values { reading: self.reading, memory: &mut memory, fixed_offset: self.fixed_offset, digits: self.digits };
        let mut inside = Inside { values, flaw: None };
        let value = inside.value(raw, ty, members, MemberReadings::ITEMS);
        let flaw = inside.flaw;
        self.memory.conventions = memory.conventions;
        match value? {
            Value::Null if says_unknown(raw) => writer.unknown(),
            value => writer.push(&value),
        };
        let Some(flaw) = flaw else { return Ok(()) };
        *scratch = format!("`{}{}`: {}", self.reading.schema.fields()[field].name, flaw.path, flaw.cause);
        Err(Fault::Inside)
    }
}

/// The first thing inside a value that could not be read.
struct Flaw {
    /// As in `[2].eur`.
    path: String,
    cause: String,
}

struct Inside<'a> {
    values: Values<'a>,
    flaw: Option<Flaw>,
}

impl Inside<'_> {
    fn value(
        &mut self,
        raw: Raw<'_>,
        ty: Type,
        members: &MemberReadings,
        number: usize,
    ) -> Result<Value<'static>, Fault> {
        let mut text = String::new();
        if !ty.is_nested() {
            self.values.memory.records += 1;
            return self.values.convert(raw, ty, number, &mut text).map(Value::into_owned);
        }
        // JSON can also stand in a CSV cell, or in a string.
        let raw = match raw {
            Raw::Absent | Raw::Null => return Ok(Value::Null),
            Raw::Text(_, quoting) if quoting != Quoting::None => {
                self.values.append_text(raw, &mut text)?;
                Raw::Text(text.as_bytes(), Quoting::None)
            }
            other => other,
        };
        let value = match (ty, Contents::of(raw)) {
            (Type::List(item), Some(contents)) if contents.is_array => {
                let mut items = Vec::new();
                for (position, &(_, raw)) in (1..).zip(&contents.entries) {
                    items.push(self.part(raw, item.ty(), members, number, &|| format!("[{position}]"))?);
                }
                Value::list(items)
            }
            (Type::Record(types), Some(contents)) => self.record(&contents, types, members)?,
            _ if matches!(raw, Raw::Text(text, _) if str::from_utf8(text.trim_ascii()).is_ok_and(is_null_word)) => {
                return Ok(Value::Null);
            }
            _ => return Err(Fault::Unreadable),
        };
        if value.is_null() { Err(Fault::Because("it is larger than 16 MiB")) } else { Ok(value) }
    }

    fn record(
        &mut self,
        contents: &Contents<'_>,
        types: Members,
        readings: &MemberReadings,
    ) -> Result<Value<'static>, Fault> {
        let mut record = Record { values: Vec::new(), unknown: Vec::new() };
        let mut joined = String::new();
        let mut is_any_found = false;
        for (member, MemberReading { paths, number, inner }) in types.all().iter().zip(&readings.members) {
            let raw = match &paths[..] {
                [path] => contents.find(path),
                [] => Raw::Absent,
                paths => self.values.join(paths.iter().map(|path| contents.find(path)), member.ty, &mut joined),
            };
            is_any_found |= !matches!(raw, Raw::Absent);
            record.values.push(self.part(raw, member.ty, inner, *number, &|| format!(".{}", member.name))?);
        }
        // An array is a record only to members that go by position.
        if contents.is_array && !is_any_found {
            return Err(Fault::Unreadable);
        }
        readings.computed.fill(&mut record);
        Ok(Value::record(types, record.values))
    }

    /// An item or a member. Only an ambiguity fails the whole value.
    fn part(
        &mut self,
        raw: Raw<'_>,
        ty: Type,
        members: &MemberReadings,
        number: usize,
        step: &dyn Fn() -> String,
    ) -> Result<Value<'static>, Fault> {
        let was_clean = self.flaw.is_none();
        let value = match self.value(raw, ty, members, number) {
            Ok(value) => value,
            Err(fault @ Fault::Ambiguity(_)) => return Err(fault),
            Err(fault) => {
                self.flaw.get_or_insert_with(|| {
                    let why = if let Fault::Because(why) = fault { format!(": {why}") } else { String::new() };
                    Flaw { path: String::new(), cause: format!("{} is not {}{why}", show(raw), ty.with_article()) }
                });
                Value::Null
            }
        };
        if let Some(flaw) = self.flaw.as_mut().filter(|_| was_clean) {
            flaw.path.insert_str(0, &step());
        }
        Ok(value)
    }
}
