//! Writes tuples as CSV rows, JSON lines or BSON documents.

use super::convert::is_formula;
use super::json::plain_run;
use super::{Format, extension, separator};
use crate::Payload;
use dsm_runtime::time::{self, IsoFormatter};
use dsm_runtime::tuple::{Cell, Tuple, Writer, short, tag};
use dsm_runtime::{Args, Problem, Schema, Type, Value};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;
use std::path::Path;

/// The options of one output.
#[derive(Clone, Debug)]
pub struct Writing {
    /// Its format.
    pub format: Format,
    /// Whether CSV starts with the fields' names.
    pub header: bool,
    /// What stands between CSV cells.
    pub separator: u8,
    /// The `strftime` pattern of times and their zone, if they are not to be ISO 8601 in UTC.
    pub times: Option<(String, TimeZone)>,
}

impl Writing {
    /// This format, with no options.
    pub fn new(format: Format) -> Self {
        Self { format, header: true, separator: b',', times: None }
    }

    /// Reads a sink's options. The name of its file, if it has one, gives the defaults.
    pub fn from_args(args: &Args<'_>, file: Option<&Path>) -> Result<Self, Problem> {
        let format = Format::given(args)?.or(file.and_then(Format::of_file)).unwrap_or(Format::Json);
        let usual = if file.and_then(extension).as_deref() == Some("tsv") { b'\t' } else { b',' };
        let pattern = args.text("time_format").or(args.is_given("zone").then_some("%Y-%m-%dT%H:%M:%S%.3f%:z"));
        let zone = args.zone_from("zone")?;
        if let Some(pattern) = pattern {
            let option = if args.is_given("time_format") { "time_format" } else { "zone" };
            let refuse = |cause: String| Problem::new(cause).in_parameter(option);
            if format == Format::Bson {
                return Err(refuse(format!("BSON has a type for times, so `{option}` does not apply")));
            }
            if !matches!(format, Format::Csv | Format::Json) {
                return Err(refuse(format!("`{option}` is for CSV and JSON only")));
            }
            strtime::format(pattern, &time::timestamp(0).to_zoned_datetime(zone.clone()))
                .map_err(|error| refuse(error.to_string()))?;
        }
        let header = args.flag("header") || !args.is_given("header");
        Ok(Self {
            format,
            header,
            separator: separator(args)?.unwrap_or(usual),
            times: pattern.map(|pattern| (pattern.into(), zone)),
        })
    }
}

/// Appends tuples of one schema to a buffer.
pub struct Encoder {
    writing: Writing,
    schema: Schema,
    /// What goes before each field's value.
    prefixes: Vec<Vec<u8>>,
    has_durations: bool,
    payload: Option<Payload>,
    iso: IsoFormatter,
    scratch: Vec<u8>,
}

impl Encoder {
    /// An encoder of tuples of this schema.
    pub fn new(writing: Writing, schema: &Schema) -> Self {
        let prefix = |(index, name): (usize, &str)| match writing.format {
            Format::Json => {
                let mut prefix = vec![if index == 0 { b'{' } else { b',' }];
                json_string(name.as_bytes(), &mut prefix);
                [prefix, vec![b':']].concat()
            }
            _ => Vec::from_iter((index > 0).then_some(writing.separator)),
        };
        let prefixes = schema.names().enumerate().map(prefix).collect();
        let has_durations = schema.fields().iter().any(|field| field.ty == Type::Duration);
        Self {
            writing,
            schema: schema.clone(),
            prefixes,
            has_durations,
            payload: None,
            iso: IsoFormatter::default(),
            scratch: Vec::new(),
        }
    }

    /// The encoder of a file or a stream of bytes, where each `payload` is a line.
    pub fn from_args(args: &Args<'_>, file: Option<&Path>) -> Result<Self, Problem> {
        let payload = Payload::from_args(args)?;
        let writing = Writing::from_args(args, file.filter(|_| payload.is_none()))?;
        Ok(Self { payload, ..Self::new(writing, args.input()) })
    }

    /// Whether its lines are JSON objects.
    pub fn writes_objects(&self) -> bool {
        self.writing.format == Format::Json && self.payload.is_none()
    }

    /// Its options.
    pub fn writing(&self) -> &Writing {
        &self.writing
    }

    /// Appends what goes before the first tuple, which may be nothing.
    pub fn header(&self, out: &mut Vec<u8>) {
        if self.writing.format == Format::Csv && self.writing.header {
            for (name, prefix) in self.schema.names().zip(&self.prefixes) {
                out.extend_from_slice(prefix);
                csv_text(name.as_bytes(), self.writing.separator, out);
            }
            out.push(b'\n');
        }
    }

    /// Appends one tuple, with its line end.
    #[inline]
    pub fn encode(&mut self, tuple: Tuple<'_>, out: &mut Vec<u8>) {
        if let Some(payload) = &mut self.payload {
            let start = out.len();
            if payload.write(tuple, out) {
                end_line(out, start);
            }
            return;
        }
        let is_json = match self.writing.format {
            Format::Bson => return self.bson(tuple, out),
            Format::Senml => return super::senml::write(tuple, &self.schema, out),
            Format::Influx => return super::influx::write(tuple, &self.schema, out),
            Format::Text => {
                let (start, values) = (out.len(), tuple.values(&self.schema).skip(1));
                out.extend_from_slice(values.map(|value| value.to_string()).collect::<Vec<_>>().join(" ").as_bytes());
                return end_line(out, start);
            }
            format => format == Format::Json,
        };
        let separator = self.writing.separator;
        let text = |text: &[u8], out: &mut Vec<u8>| {
            if is_json { json_string(text, out) } else { csv_text(text, separator, out) }
        };
        // These separators can occur in a number or a time.
        let quotes_all = !is_json && matches!(separator, b'.' | b'-' | b'+' | b':');
        for ((cell, field), prefix) in tuple.cells(&self.schema).zip(self.schema.fields()).zip(&self.prefixes) {
            short::append(out, prefix);
            match (cell.tag, &self.writing.times) {
                (tag::STRING, _) => text(cell.bytes(), out),
                (tag::NULL, _) if is_json => out.extend_from_slice(b"null"),
                (tag::NULL, _) => {}
                (tag::DATETIME, Some((pattern, zone))) => {
                    self.scratch.clear();
                    let local = time::timestamp(word(cell)).to_zoned_datetime(zone.clone());
                    // A pattern can fail for some times, as `%y` does outside its century.
                    let fits = BrokenDownTime::from(&local).format(pattern, &mut self.scratch).is_ok();
                    text(if fits { &self.scratch } else { self.iso.format(word(cell)) }, out);
                }
                (tag::DATETIME, None) if is_json || quotes_all => {
                    out.push(b'"');
                    out.extend_from_slice(self.iso.format(word(cell)));
                    out.push(b'"');
                }
                (tag::DATETIME, None) => out.extend_from_slice(self.iso.format(word(cell))),
                _ if quotes_all => {
                    out.push(b'"');
                    scalar(cell, field.ty, out);
                    out.push(b'"');
                }
                _ => scalar(cell, field.ty, out),
            }
        }
        if is_json {
            out.push(b'}');
        }
        out.push(b'\n');
    }

    fn bson(&self, tuple: Tuple<'_>, out: &mut Vec<u8>) {
        if !self.has_durations {
            return out.extend_from_slice(tuple.bytes());
        }
        let mut writer = Writer::new(out, &self.schema, tuple.ts());
        for (cell, field) in tuple.cells(&self.schema).zip(self.schema.fields()).skip(1) {
            match (field.ty, cell.tag) {
                (Type::Duration, tag::INT64) => writer.float(word(cell) as f64 / 1000.0),
                _ => writer.cell(cell),
            };
        }
    }
}

/// Ends the line that begins at `start`. Line ends within it become spaces, so that a value cannot add a record.
fn end_line(out: &mut Vec<u8>, start: usize) {
    out[start..].iter_mut().filter(|byte| super::buffer::is_line_end(**byte)).for_each(|byte| *byte = b' ');
    out.push(b'\n');
}

#[inline]
fn word(cell: Cell<'_>) -> i64 {
    cell.payload.first_chunk().map_or(0, |bytes| i64::from_le_bytes(*bytes))
}

#[inline]
fn scalar(cell: Cell<'_>, ty: Type, out: &mut Vec<u8>) {
    let mut float = |x: f64| short::append(out, zmij::Buffer::new().format_finite(x).as_bytes());
    match cell.value(ty) {
        Value::Float(x) => float(x),
        Value::Duration(ms) => float(ms as f64 / 1000.0),
        Value::Int(n) => short::append(out, itoa::Buffer::new().format(n).as_bytes()),
        Value::Bool(b) => out.extend_from_slice(if b { b"true" } else { b"false" }),
        Value::Null | Value::Text(_) | Value::Time(_) => {}
    }
}

#[inline]
fn json_string(mut text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    loop {
        let (plain, rest) = text.split_at(plain_run(text));
        short::append(out, plain);
        let Some((&byte, rest)) = rest.split_first() else { return out.push(b'"') };
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => out.extend_from_slice(&[
                b'\\',
                b'u',
                b'0',
                b'0',
                b'0' + (byte >> 4),
                b"0123456789abcdef"[usize::from(byte & 15)],
            ]),
        }
        text = rest;
    }
}

/// Text with any usual separator is quoted, since a spreadsheet that splits on another could find a formula inside it.
fn csv_text(text: &[u8], separator: u8, out: &mut Vec<u8>) {
    let is_special = |&byte: &u8| byte == separator || matches!(byte, b'"' | b',' | b';' | b'\t' | b'\n' | b'\r');
    let needs_guard = is_formula(text);
    if !needs_guard && text.trim_ascii().len() == text.len() && !text.iter().any(is_special) {
        return short::append(out, text);
    }
    out.extend_from_slice(if needs_guard { b"\"'" } else { b"\"" });
    for &byte in text {
        out.push(byte);
        out.extend((byte == b'"').then_some(byte));
    }
    out.push(b'"');
}
