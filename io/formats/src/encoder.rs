//! Turns tuples into bytes, through their format's writer.

use crate::codec::{FormatOptions, RecordWriter, Unwritable};
use crate::convert::SPREADSHEET;
use crate::format::foreign_extension;
use crate::payload::Payload;
use crate::{Direction, Format};
use dsm_runtime::time;
use dsm_runtime::tuple::{Batch, Origin, Tuple};
use dsm_runtime::{Args, Field, Parameter, Problem, Reporter, Result, Schema};
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use std::path::Path;

/// How times are written under `zone:`, unless `time_format:` says otherwise.
const WITH_OFFSET: &str = "%Y-%m-%dT%H:%M:%S%.3f%:z";

/// The options of one output.
#[derive(Clone, Debug)]
pub struct Writing {
    pub(crate) format: Format,
    pub(crate) options: FormatOptions,
    /// The `strftime` pattern of times and their zone, if they are not to be ISO 8601 in UTC.
    pub(crate) times: Option<(String, TimeZone)>,
}

impl Writing {
    /// This format, with no options.
    pub fn new(format: Format) -> Self {
        Self { format, options: FormatOptions::default(), times: None }
    }

    /// The options of `out` that no single format owns.
    pub fn parameters() -> [Parameter; 4] {
        use dsm_runtime::Kind::{Expr, Text};
        [
            Parameter::new("format", Format::choice(), "By default the extension decides, or else it is `json`."),
            Parameter::new("zone", Text, "Writes times in this zone, with their offset, in place of UTC."),
            Parameter::new("time_format", Text, "Writes times by this pattern, in `zone` or else the package's zone."),
            Parameter::new("payload", Expr, "Sent in place of the tuple: a value or an object. A null sends nothing."),
        ]
    }

    /// Reads a sink's options. The name of its file, if it has one, gives the defaults.
    fn from_args(args: &Args<'_>, file: Option<&Path>) -> Result<Self, Problem> {
        if let Some(extension) = file.and_then(foreign_extension).filter(|_| !args.is_given("format")) {
            let problem = Problem::new(format!("dsm cannot write `.{extension}` files"));
            let hint = match extension.as_str() {
                "db" | "sqlite" | "sqlite3" => {
                    r#"a database is written as `out("sqlite://home.db", table: "energy", …)`"#
                }
                _ => {
                    "write `.csv`, which a spreadsheet opens, or `.jsonl`; `format:` writes that format under any name"
                }
            };
            return Err(problem.hint(hint).in_parameter("location"));
        }
        if args.text("time_format") == Some(SPREADSHEET) {
            let problem = Problem::new("day numbers are only read");
            return Err(problem.hint(r#"a spreadsheet understands "%Y-%m-%d %H:%M:%S""#).in_parameter("time_format"));
        }
        let format = Format::given(args, Direction::Out)?.or(file.and_then(Format::of_file)).unwrap_or(Format::JSON);
        if file.is_none() {
            format.check_needs_no_file()?;
        }
        if !format.0.is_written() {
            return Err(Problem::new(format!("{} are only read", format.title())).in_parameter("format"));
        }
        let nested = args.input().payload().iter().find(|field| field.ty.is_nested());
        if let Some(Field { name, ty, .. }) = nested.filter(|_| !format.0.holds_nested() && !args.is_given("payload")) {
            let apart = if ty.item().is_some() {
                format!("give each item a tuple with `each(item = {name}, …)`")
            } else {
                "`select` its members".into()
            };
            let problem = Problem::new(format!("{} cannot hold `{name}`, which is a {}", format.0.title(), ty.name()));
            return Err(problem.hint(format!("{apart}, or make it text with `json({name})`")));
        }
        let pattern = args.text("time_format").or(args.is_given("zone").then_some(WITH_OFFSET));
        let zone = args.zone_from("zone")?;
        if let Some(pattern) = pattern {
            let option = if args.is_given("time_format") { "time_format" } else { "zone" };
            if !format.0.takes_time_format() {
                return Err(Format::only_for(option, |format| format.0.takes_time_format()));
            }
            strtime::format(pattern, &time::timestamp(0).to_zoned_datetime(zone.clone()))
                .map_err(|error| Problem::new(error.to_string()).in_parameter(option))?;
        }
        let times = pattern.map(|pattern| (pattern.into(), zone));
        Ok(Self { format, options: format.0.options(args, file)?, times })
    }
}

struct HeaderAlone(Vec<u8>);

impl RecordWriter for HeaderAlone {
    fn header(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.0);
    }

    fn write(&mut self, _: Tuple<'_>, _: &mut Vec<u8>) -> Result<(), Unwritable> {
        Err(Unwritable("this encoder has only a header"))
    }
}

/// Appends tuples of one schema to a buffer.
pub struct Encoder {
    format: Format,
    media_type: &'static str,
    is_binary: bool,
    has_payload: bool,
    schema: Schema,
    writer: Box<dyn RecordWriter>,
}

impl Encoder {
    /// An encoder of tuples of this schema.
    pub fn new(writing: Writing, schema: &Schema) -> Self {
        let format = writing.format;
        Self {
            format,
            media_type: format.media_type(),
            is_binary: format.is_binary(),
            has_payload: false,
            schema: schema.clone(),
            writer: format.0.writer(&writing, schema),
        }
    }

    /// The encoder of a file or a stream of bytes, where each `payload` is a line.
    pub fn from_args(args: &Args<'_>, file: Option<&Path>) -> Result<Self, Problem> {
        let Some(payload) = Payload::from_args(args)? else {
            return Ok(Self::new(Writing::from_args(args, file)?, args.input()));
        };
        Ok(Self::with_payload(payload, Writing::from_args(args, None)?.format, args.input()))
    }

    /// The encoder of `payload:`, if that is given, for an operator whose options of a format are about what it reads.
    pub fn of_payload(args: &Args<'_>) -> Result<Option<Self>, Problem> {
        let payload = args.snippet("payload").map(|snippet| Payload::new(args, snippet)).transpose()?;
        Ok(payload.map(|payload| Self::with_payload(payload, Format::JSON, args.input())))
    }

    fn with_payload(payload: Payload, format: Format, schema: &Schema) -> Self {
        let media_type = match () {
            () if payload.is_bytes() => "application/octet-stream",
            () if payload.is_json() => Format::JSON.media_type(),
            () => Format::TEXT.media_type(),
        };
        let schema = schema.clone();
        Self { format, media_type, is_binary: false, has_payload: true, schema, writer: Box::new(payload) }
    }

    /// An encoder that tells the same format and header, and encodes no tuple. It is for a file whose records this one makes.
    pub fn outline(&self) -> Self {
        let mut header = Vec::new();
        self.header(&mut header);
        Self { schema: self.schema.clone(), writer: Box::new(HeaderAlone(header)), ..*self }
    }

    /// Its format.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The media type of what it writes.
    pub fn media_type(&self) -> &'static str {
        self.media_type
    }

    /// Whether its lines are JSON objects.
    pub fn writes_objects(&self) -> bool {
        self.format == Format::JSON && !self.has_payload
    }

    /// Appends what goes before the first tuple, which may be nothing.
    pub fn header(&self, out: &mut Vec<u8>) {
        self.writer.header(out);
    }

    /// The schema of its tuples.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Appends one tuple, with its line end. CSV, JSON and BSON hold any tuple.
    #[inline]
    pub fn encode(&mut self, tuple: Tuple<'_>, out: &mut Vec<u8>) -> Result<(), Unwritable> {
        self.writer.write(tuple, out)
    }

    /// Appends each tuple of a batch, and rejects those that the format cannot hold.
    pub fn encode_batch(&mut self, batch: &Batch, out: &mut Vec<u8>, reporter: &Reporter) -> Result<()> {
        let refused = self.writer.write_batch(batch, out);
        refused.into_iter().try_for_each(|(tuple, Unwritable(reason))| self.reject(tuple, reason, reporter))
    }

    /// Replaces `out` with a message that holds this tuple alone, with no final line end. Returns whether there is one.
    #[inline]
    pub fn encode_message(&mut self, tuple: Tuple<'_>, out: &mut Vec<u8>) -> Result<bool, Unwritable> {
        out.clear();
        self.writer.write_message(tuple, out, self.is_binary)
    }

    /// Reports a tuple that is not written.
    #[cold]
    pub fn reject(&self, tuple: Tuple<'_>, reason: &str, reporter: &Reporter) -> Result<()> {
        let raw = tuple.to_json(&self.schema).to_string();
        reporter.reject(&Origin { source: reporter.name().into(), line: None, raw }, reason)
    }
}
