//! InfluxDB's line protocol: `measurement,tag=value field=value timestamp`.

mod writer;

use crate::codec::{Codec, FormatOptions, RecordWriter};
use crate::convert::{Converter, Outcome, Quoting, Raw, excerpt};
use crate::decoder::Parser;
use crate::lines::LineParser;
use crate::reading::Slot;
use crate::{Direction, Format, Reading, Writing};
use dsm_runtime::{Args, Kind, Parameter, Problem, Result, Schema};
use std::borrow::Cow;
use std::path::Path;
use writer::{PointWriter, Tags};

type Bytes<'a> = Cow<'a, [u8]>;

/// A value, and whether it is text. Any other is a number or `true` or `false`.
type Item<'a> = (Bytes<'a>, bool);

struct InfluxCodec;

impl Format {
    /// InfluxDB's line protocol.
    pub const INFLUX: Self = Self(&InfluxCodec);
}

inventory::submit!(Format::INFLUX);

impl Codec for InfluxCodec {
    fn name(&self) -> &'static str {
        "influx"
    }

    fn title(&self) -> &'static str {
        "line protocol"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["influx", "lp"]
    }

    fn media_type(&self) -> &'static str {
        "text/plain; charset=utf-8"
    }

    fn parameters(&self, direction: Direction) -> Vec<Parameter> {
        let help = "The fields that are tags in line protocol. By default they are the stream's keys, and its text.";
        if direction == Direction::Out { vec![Parameter::new("tags", Kind::Names, help)] } else { Vec::new() }
    }

    fn options(&self, args: &Args<'_>, _: Option<&Path>) -> Result<FormatOptions, Problem> {
        let is_output = !args.inputs().is_empty();
        Ok(if is_output { FormatOptions::new(Tags::from_args(args)?) } else { FormatOptions::default() })
    }

    fn holds_nested(&self) -> bool {
        false
    }

    fn parser(&self, _: &Reading) -> Result<Parser> {
        Ok(Parser::dynamic(Format::INFLUX, LineParser::new(convert)))
    }

    fn writer(&self, writing: &Writing, schema: &Schema) -> Box<dyn RecordWriter> {
        Box::new(PointWriter::new(&writing.options.get(), schema))
    }
}

/// None for a comment or a blank line.
fn convert(line: &[u8], converter: &mut Converter) -> Option<Outcome> {
    let line = line.trim_ascii();
    let is_point = !matches!(line.first(), None | Some(b'#'));
    is_point.then(|| convert_point(line, converter))
}

fn convert_point(mut rest: &[u8], converter: &mut Converter) -> Outcome {
    let Some(items) = parse(&mut rest) else {
        let place = if rest.is_empty() { "its end".into() } else { format!("`{}`", excerpt(rest)) };
        return converter.refuse(format!("the line is not valid line protocol at {place}"));
    };
    let reading = converter.reading.clone();
    let now = converter.envelope.now;
    converter.convert(|slot| {
        let Slot::Name(name) = &reading.slots[slot] else { return Raw::Absent };
        let exact = items.iter().rfind(|(key, _)| **key == *name.as_bytes());
        match exact.or_else(|| items.iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name.as_bytes()))) {
            Some((_, (value, true))) => Raw::Text(value, Quoting::None),
            Some((_, (value, _))) if matches!(value[0], b't' | b'f') => Raw::Bool(value[0] == b't'),
            Some((_, (value, _))) => Raw::Number(value),
            None => now.filter(|_| name == "ts").map_or(Raw::Absent, Raw::Time),
        }
    })
}

/// The names that a line offers, if it is valid.
pub(crate) fn keys(line: &[u8]) -> Option<Vec<String>> {
    Some(parse(&mut line.trim_ascii())?.iter().map(|(key, _)| String::from_utf8_lossy(key).into()).collect())
}

/// Gives none at a fault, and leaves `rest` there.
fn parse<'a>(rest: &mut &'a [u8]) -> Option<Vec<(Bytes<'a>, Item<'a>)>> {
    let mut items = vec![(b"measurement"[..].into(), (word(rest, b", ")?, true))];
    while skip(rest, b',').is_some() {
        items.push((key(rest)?, (word(rest, b", ")?, true)));
    }
    skip(rest, b' ')?;
    *rest = rest.trim_ascii_start();
    loop {
        items.push((key(rest)?, field(rest)?));
        if skip(rest, b',').is_none() {
            break;
        }
    }
    if !rest.is_empty() {
        skip(rest, b' ')?;
        let stamp = rest.trim_ascii_start();
        str::from_utf8(stamp).ok()?.parse::<i64>().ok()?;
        items.push((b"ts"[..].into(), (stamp.into(), false)));
    }
    Some(items)
}

fn skip(rest: &mut &[u8], byte: u8) -> Option<()> {
    rest.strip_prefix(&[byte]).map(|after| *rest = after)
}

fn key<'a>(rest: &mut &'a [u8]) -> Option<Bytes<'a>> {
    let key = word(rest, b", =")?;
    skip(rest, b'=').map(|()| key)
}

fn word<'a>(rest: &mut &'a [u8], ends: &[u8]) -> Option<Bytes<'a>> {
    Some(until(rest, ends, b", =\\")).filter(|word| !word.is_empty())
}

/// Takes the text before one of `ends`. A backslash escapes those of `escaped`, and otherwise stands for itself.
fn until<'a>(rest: &mut &'a [u8], ends: &[u8], escaped: &[u8]) -> Bytes<'a> {
    let all = *rest;
    let mut text = None::<Vec<u8>>;
    let mut at = 0;
    while all.get(at).is_some_and(|byte| !ends.contains(byte)) {
        if all[at] == b'\\' && all.get(at + 1).is_some_and(|next| escaped.contains(next)) {
            text.get_or_insert_with(|| all[..at].into());
            at += 1;
        }
        if let Some(text) = &mut text {
            text.push(all[at]);
        }
        at += 1;
    }
    *rest = &all[at..];
    text.map_or(all[..at].into(), Cow::Owned)
}

fn field<'a>(rest: &mut &'a [u8]) -> Option<Item<'a>> {
    if skip(rest, b'"').is_some() {
        let text = until(rest, b"\"", b"\"\\");
        return skip(rest, b'"').map(|()| (text, true));
    }
    let (value, after) = rest.split_at(rest.iter().position(|byte| b", ".contains(byte)).unwrap_or(rest.len()));
    let value = match str::from_utf8(value).ok()? {
        "t" | "T" | "true" | "True" | "TRUE" => "true",
        "f" | "F" | "false" | "False" | "FALSE" => "false",
        int if int.ends_with('i') => int.strip_suffix('i').filter(|digits| digits.parse::<i64>().is_ok())?,
        int if int.ends_with('u') => int.strip_suffix('u').filter(|digits| digits.parse::<u64>().is_ok())?,
        float => float.parse::<f64>().is_ok_and(f64::is_finite).then_some(float)?,
    };
    *rest = after;
    Some((value.as_bytes().into(), false))
}
