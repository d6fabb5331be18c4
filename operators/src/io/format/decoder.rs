//! Turns bytes, cut anywhere, into tuples. What comes out never depends on where the cuts are.

use super::buffer::{Buffer, Point};
use super::convert::{Converter, Doubt, Habits, Memory, Outcome, Raw, decode_text};
use super::csv::{Columns, Csv};
use super::lines::Lines;
use super::reading::EACH_APPLIES;
use super::{Format, Found, Heading, MAX_RECORD, Reading, TOO_LONG, bson::Bson, json, json::Json};
use dsm_runtime::tuple::{Origin, Tuple};
use dsm_runtime::{Error, Reporter, Result};
use encoding_rs::{UTF_16BE, UTF_16LE};
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::sync::Arc;

/// The most bytes of a stream that wait for a date to show the order of day and month.
const MAX_HELD: usize = 4 << 20;

/// What [`Decoder::step`] came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// A [`tuple`](Decoder::tuple).
    Tuple,
    /// A tuple that lost a value, for a [`reason`](Decoder::reason).
    Flawed,
    /// A record that gives no tuple, for a reason.
    Reject,
    /// A value can be read in two ways. The next step reads it again, so [`settle`](Decoder::settle) first.
    Doubt(Doubt),
    /// It needs more bytes.
    Starved,
    /// The input has ended, and all of it has been decoded.
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Encoding {
    Unknown,
    /// UTF-8, Windows-1252 or BSON, which all go into the buffer as they are.
    Bytes,
    Utf16 {
        big_endian: bool,
    },
}

#[derive(Clone, Serialize, Deserialize)]
enum Parser {
    Unknown,
    Csv(Csv),
    Json(Json),
    Bson(Bson),
    Lines(Lines),
    /// A message that is one value.
    Bare {
        is_read: bool,
    },
}

/// All that a [`Decoder`] needs to go on from between two records.
#[derive(Serialize, Deserialize)]
pub struct Bookmark {
    point: Point,
    encoding: Encoding,
    parser: Parser,
    memory: Memory,
    tuples: u64,
}

/// Decodes one file, connection or series of messages. [`feed`](Self::feed) it, then [`step`](Self::step) until it is
/// starved. It holds at most one record's bytes beyond those last fed.
pub struct Decoder {
    source: Arc<str>,
    format: Option<Format>,
    /// The first bytes, until they show the encoding.
    opening: Vec<u8>,
    encoding: Encoding,
    utf16: Option<encoding_rs::Decoder>,
    buffer: Buffer,
    parser: Parser,
    /// The last message's parser, whose keys need not be worked out again.
    spare_json: Option<Json>,
    converter: Converter,
    in_glob: bool,
    tuples: u64,
    first_reject: Option<String>,
    /// Reads on through the buffer while a doubt holds this decoder up.
    scout: Option<Box<Decoder>>,
}

impl Decoder {
    /// A decoder for the file or location `source`, whose extension may show the format.
    pub fn new(reading: &Arc<Reading>, source: &str) -> Self {
        let path = Path::new(source);
        Self {
            source: source.into(),
            format: reading.format.or_else(|| Format::of_file(path)),
            opening: Vec::new(),
            encoding: Encoding::Unknown,
            utf16: None,
            buffer: Buffer::default(),
            parser: Parser::Unknown,
            converter: Converter::new(reading.clone(), path.file_name().unwrap_or_default().to_string_lossy().into()),
            spare_json: None,
            in_glob: false,
            tuples: 0,
            first_reject: None,
            scout: None,
        }
    }

    /// Lets a CSV lack declared columns other than those of `ts`, since the other files of its glob may have them.
    pub fn in_glob(self) -> Self {
        Self { in_glob: true, ..self }
    }

    /// Takes more bytes. The last record's [`origin`](Self::origin) is gone after this.
    pub fn feed(&mut self, bytes: &[u8]) {
        if self.encoding == Encoding::Unknown {
            self.opening.extend_from_slice(bytes);
        } else {
            self.push(bytes, false);
        }
    }

    /// Says that no more bytes follow.
    pub fn end(&mut self) {
        self.push(&[], true);
        self.buffer.ended = true;
    }

    /// Takes one whole message, in place of whatever was left. What earlier messages showed about dates and numbers stays.
    pub fn message(&mut self, bytes: &[u8]) {
        (self.encoding, self.utf16, self.buffer) = (Encoding::Unknown, None, Buffer::default());
        if let Parser::Json(json) = std::mem::replace(&mut self.parser, Parser::Unknown) {
            self.spare_json = Some(json.restarted());
        }
        self.opening.clear();
        self.scout = None;
        self.converter.memory.is_unicode = false;
        while self.converter.dequeue().is_some() {}
        let reading = &self.converter.reading;
        let is_json = json::is_at_start(bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes), true) == Some(true);
        let has_records = reading.format.is_some() || is_json || !reading.header;
        if reading.reads_payload() {
            bytes.clone_into(&mut self.converter.envelope.payload);
            if (reading.slots.is_empty() && reading.each.is_none()) || !has_records {
                (self.encoding, self.parser) = (Encoding::Bytes, Parser::Bare { is_read: false });
            }
        }
        // One line is no CSV with a header, so a word such as `online` is reported as broken JSON.
        let is_line = !bytes.trim_ascii().iter().any(|&byte| byte == 0 || super::buffer::is_line_end(byte));
        self.format = reading.format.or((is_line && reading.header).then_some(Format::Json));
        self.feed(bytes);
        self.end();
    }

    /// Says when the next records arrived, for those whose time is relative or left out.
    pub fn arrived(&mut self, now: i64) {
        self.converter.envelope.now = Some(now);
    }

    /// Goes on where a starved decoder of the same input stopped, with its header and its half record.
    pub fn succeed(&mut self, old: Self) -> Result<()> {
        self.adopt(old.habits());
        self.converter.memory.is_unicode = old.converter.memory.is_unicode;
        (self.opening, self.encoding, self.utf16, self.buffer) = (old.opening, old.encoding, old.utf16, old.buffer);
        let is_still = |format| self.format.is_none_or(|given| given == format);
        let parser = match old.parser {
            Parser::Csv(csv) if is_still(Format::Csv) => csv.rebound(&mut self.converter).map(Parser::Csv),
            Parser::Json(json) if is_still(if json.pack.is_some() { Format::Senml } else { Format::Json }) => {
                json.rebound(&self.converter.reading).map(Parser::Json)
            }
            Parser::Bson(_) if is_still(Format::Bson) => Bson::new(&self.converter.reading).map(Parser::Bson),
            _ => Ok(Parser::Unknown),
        };
        self.parser = parser.map_err(|error| error.context(&self.source))?;
        Ok(())
    }

    /// Shares its header, once it has read one.
    pub fn note_heading(&self, heading: &Heading) {
        if let (Parser::Csv(csv), Some(_)) = (&self.parser, self.columns()) {
            heading.0.lock().get_or_insert_with(|| csv.clone());
        }
    }

    /// Fails if it could not [`succeed`](Self::succeed) the decoder that noted this header.
    pub fn check_heading(&self, heading: &Heading) -> Result<()> {
        let Some(csv) = heading.0.lock().clone() else { return Ok(()) };
        let fresh = || Self::new(&self.converter.reading, &self.source);
        fresh().succeed(Self { parser: Parser::Csv(csv), ..fresh() })
    }

    /// Gives the message its `$topic` and `$retained`.
    pub fn address(&mut self, topic: Option<&str>, retained: bool) {
        let envelope = &mut self.converter.envelope;
        match topic {
            Some(topic) => topic.clone_into(envelope.topic.get_or_insert_default()),
            None => envelope.topic = None,
        }
        envelope.retained = retained;
    }

    fn push(&mut self, bytes: &[u8], last: bool) {
        let Some(utf16) = &mut self.utf16 else { return self.buffer.push(bytes) };
        let mut text = String::with_capacity(utf16.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = utf16.decode_to_string(bytes, &mut text, last);
        self.buffer.push(text.as_bytes());
        self.utf16.take_if(|_| last);
    }

    /// Decodes the next record. An error means that the rest of the input cannot be read.
    #[inline]
    pub fn step(&mut self) -> Result<Step> {
        loop {
            if let Some(is_flawed) = self.converter.dequeue() {
                return Ok(self.count(if is_flawed { Step::Flawed } else { Step::Tuple }));
            }
            if let Some(step) = self.next_record()? {
                return Ok(step);
            }
        }
    }

    /// None if the record's tuples have been queued.
    #[inline]
    fn next_record(&mut self) -> Result<Option<Step>> {
        let (buffer, converter) = (&mut self.buffer, &mut self.converter);
        let found = match &mut self.parser {
            Parser::Json(json) => Ok(json.next(buffer, converter)),
            Parser::Csv(csv) => csv.next(buffer, converter, self.in_glob),
            Parser::Bson(bson) => bson.next(buffer, converter),
            Parser::Bare { is_read: true } => Ok(Found::Nothing),
            Parser::Bare { is_read } => {
                let size = buffer.rest().len();
                buffer.mark(size.min(MAX_RECORD));
                let found = if size > MAX_RECORD {
                    Found::Broken(TOO_LONG.into())
                } else {
                    Found::Record(converter.convert(|_| Raw::Absent))
                };
                *is_read = !matches!(found, Found::Record(Outcome::Doubt(_)));
                Ok(found)
            }
            Parser::Unknown => return self.first_step().map(Some),
            Parser::Lines(lines) => Ok(lines.next(buffer, converter)),
        };
        Ok(Some(match found.map_err(|error| error.context(&self.source))? {
            Found::Record(Outcome::Queued) => return Ok(None),
            Found::Record(Outcome::Clean) => self.count(Step::Tuple),
            Found::Record(Outcome::Flawed) => self.count(Step::Flawed),
            Found::Record(Outcome::Doubt(doubt)) => Step::Doubt(doubt),
            Found::Record(Outcome::Unstamped) => self.reject(),
            Found::Broken(reason) => {
                self.converter.reason = reason.into();
                self.reject()
            }
            Found::Nothing if self.buffer.ended => Step::End,
            Found::Nothing => Step::Starved,
        }))
    }

    #[inline]
    fn count(&mut self, step: Step) -> Step {
        self.tuples += 1;
        step
    }

    fn reject(&mut self) -> Step {
        let unit = if matches!(self.parser, Parser::Bson(_)) { "document" } else { "line" };
        self.first_reject
            .get_or_insert_with(|| format!("{unit} {}: {}", self.buffer.record_line, self.converter.reason));
        Step::Reject
    }

    #[cold]
    fn first_step(&mut self) -> Result<Step> {
        match self.choose_parser().map_err(|error| error.context(&self.source))? {
            Some(parser) => {
                self.parser = parser;
                self.step()
            }
            None => Ok(if self.buffer.ended { Step::End } else { Step::Starved }),
        }
    }

    fn choose_parser(&mut self) -> Result<Option<Parser>> {
        let mut format = self.format;
        if self.encoding == Encoding::Unknown {
            if format != Some(Format::Bson) && !self.buffer.ended && !shows_encoding(&self.opening) {
                return Ok(None);
            }
            let opening = std::mem::take(&mut self.opening);
            if format.is_none()
                && matches!(opening[..], [_, _, 0, 0, 0..=0x13, ..])
                && !opening.starts_with(b"\xFF\xFE")
            {
                format = Some(Format::Bson);
            }
            let encoding = if format == Some(Format::Bson) { Encoding::Bytes } else { encoding(&opening)? };
            self.use_encoding(encoding);
            self.push(&opening, self.buffer.ended);
            if format != Some(Format::Bson) && self.buffer.rest().starts_with(b"\xEF\xBB\xBF") {
                self.buffer.advance(3);
                self.converter.memory.is_unicode = true;
            }
        }
        let format = format.or_else(|| match self.buffer.pass_while(super::buffer::is_line_end) {
            Some(_) => json::is_at_start(self.buffer.rest(), self.buffer.ended)
                .map(|is| if is { Format::Json } else { Format::Csv }),
            None => None,
        });
        let reading = &self.converter.reading;
        Ok(match format {
            Some(Format::Csv) => Some(Parser::Csv(Csv::new(reading))),
            Some(Format::Json) => Some(Parser::Json(self.spare_json.take().map_or_else(|| Json::new(reading), Ok)?)),
            Some(_) if reading.each.is_some() => return Err(Error::new(EACH_APPLIES)),
            Some(Format::Senml) => {
                let mut json = Json::new(reading)?;
                json.pack = Some(Default::default());
                Some(Parser::Json(json))
            }
            Some(Format::Influx | Format::Text) => Some(Parser::Lines(Lines::new(format == Some(Format::Influx)))),
            Some(Format::Bson) => Some(Parser::Bson(Bson::new(reading)?)),
            None => None,
        })
    }

    fn use_encoding(&mut self, encoding: Encoding) {
        self.encoding = encoding;
        if let Encoding::Utf16 { big_endian } = encoding {
            self.utf16 = Some(if big_endian { UTF_16BE } else { UTF_16LE }.new_decoder_with_bom_removal());
        }
    }

    /// The tuple of the last step. Its `ts` is 0 if records carry none.
    #[inline]
    pub fn tuple(&self) -> Tuple<'_> {
        Tuple::new(&self.converter.tuple)
    }

    /// What was wrong with the last record.
    pub fn reason(&self) -> &str {
        &self.converter.reason
    }

    /// The last record and its place. A BSON document is shown in hexadecimal, with its number as its line.
    pub fn origin(&self) -> Origin {
        let raw = match self.parser {
            Parser::Bson(_) => super::bson::hex(self.buffer.record()),
            _ => decode_text(self.buffer.record()).into_owned(),
        };
        Origin { source: self.source.clone(), line: Some(self.buffer.record_line), raw }
    }

    /// Takes the warning about the input as a whole that the last steps gave rise to, if any.
    #[inline]
    pub fn take_warning(&mut self) -> Option<String> {
        self.converter.warning.take().map(|warning| format!("{}: {warning}", self.source))
    }

    /// Reports what there is to report about this step. A series of messages should leave out [`Step::End`].
    #[inline]
    pub fn report(&mut self, step: Step, reporter: &Reporter) -> Result<()> {
        if let Some(warning) = self.take_warning().or_else(|| (step == Step::End).then(|| self.unseen_keys())?) {
            reporter.warn("doubtful", || warning);
        }
        if matches!(step, Step::Flawed | Step::Reject) {
            reporter.reject(&self.origin(), self.reason())
        } else {
            Ok(())
        }
    }

    /// Fails if there have been records, and none gave a tuple.
    pub fn verdict(&self) -> Result<()> {
        match &self.first_reject {
            Some(first) if self.tuples == 0 => {
                Err(Error::new(format!("{}: no record can be read; {first}", self.source)))
            }
            _ => Ok(()),
        }
    }

    /// A warning about the declared keys that no record has had, which are likely to be misspelt.
    fn unseen_keys(&self) -> Option<String> {
        let names = Some(self.converter.unseen_fields()).filter(|names| !names.is_empty() && !self.in_glob)?;
        Some(format!("{}: no record has a key for `{}`, so it was always null", self.source, names.join("`, `")))
    }

    /// The header of a CSV, once it has been read.
    pub fn columns(&self) -> Option<&Columns> {
        if let Parser::Csv(csv) = &self.parser { csv.columns() } else { None }
    }

    /// The bytes that it has been fed and has not decoded.
    pub fn rest(&self) -> Vec<u8> {
        [&self.opening[..], self.buffer.rest()].concat()
    }

    /// Whether it holds part of a record.
    pub fn has_rest(&self) -> bool {
        !self.buffer.rest().trim_ascii().is_empty() || !self.opening.is_empty()
    }

    /// What the records so far show about the way that dates and numbers are written.
    pub fn habits(&self) -> Habits {
        self.converter.memory.habits
    }

    /// Starts with the choices that another decoder of the same input has made.
    pub fn adopt(&mut self, habits: Habits) {
        self.converter.memory.habits.adopt(habits);
    }

    /// Makes it pass over doubtful values, so that it can look ahead for [`habits`](Self::habits).
    pub fn scouting(mut self) -> Self {
        self.converter.scouting = true;
        self
    }

    /// Resolves a doubt by what is known of the input. It fails if day and month cannot be told apart.
    pub fn settle(&mut self, doubt: Doubt, known: Habits) -> Result<()> {
        self.converter
            .settle(doubt, known)
            .map_err(|error| error.context(format!("{}:{}", self.source, self.buffer.record_line)))
    }

    /// Resolves a doubt in an input that cannot be read twice, and returns whether it has. A number goes by the numbers so
    /// far. A date waits for a later one to show the order: feed more, and call this again.
    pub fn settle_in_stream(&mut self, doubt: Doubt) -> Result<bool> {
        if doubt == Doubt::DecimalMark {
            return self.settle(doubt, self.habits()).map(|()| true);
        }
        if matches!(self.parser, Parser::Bare { .. }) {
            return self.settle(doubt, self.habits()).map(|()| true);
        }
        let mut scout = self.scout.take().unwrap_or_else(|| {
            let mut scout = Self::new(&self.converter.reading, &self.source).scouting();
            (scout.parser, scout.encoding) = (self.parser.clone(), Encoding::Bytes);
            Box::new(scout)
        });
        let held = &self.buffer.rest()[..self.buffer.rest().len().min(MAX_HELD)];
        scout.feed(&held[scout.buffer.point.offset as usize + scout.buffer.rest().len()..]);
        scout.buffer.ended = self.buffer.ended || held.len() == MAX_HELD;
        while !scout.habits().answers(doubt) && !matches!(scout.step()?, Step::Starved | Step::End) {}
        if scout.habits().answers(doubt) || scout.buffer.ended {
            return self.settle(doubt, scout.habits()).map(|()| true);
        }
        self.scout = Some(scout);
        Ok(false)
    }

    /// Its place, just after the last record.
    pub fn bookmark(&self) -> Bookmark {
        let (parser, memory) = (self.parser.clone(), self.converter.memory.clone());
        Bookmark { point: self.buffer.point, encoding: self.encoding, parser, memory, tuples: self.tuples }
    }

    /// Takes a new decoder to a bookmark, and gives the offset in the input from which it must be fed. That is 0 for
    /// UTF-16, or unless `can_seek`; it then passes over what it had read.
    pub fn resume(&mut self, bookmark: Bookmark, can_seek: bool) -> Result<u64> {
        let reading = &self.converter.reading;
        self.parser = bookmark.parser;
        match &mut self.parser {
            Parser::Json(json) => json.bind(reading)?,
            Parser::Bson(bson) => bson.bind(reading)?,
            Parser::Csv(_) | Parser::Lines(_) | Parser::Bare { .. } | Parser::Unknown => {}
        }
        self.use_encoding(bookmark.encoding);
        (self.buffer.point, self.converter.memory, self.tuples) = (bookmark.point, bookmark.memory, bookmark.tuples);
        let from = if can_seek && self.utf16.is_none() { bookmark.point.offset } else { 0 };
        self.buffer.to_skip = bookmark.point.offset - from;
        Ok(from)
    }

    /// Whether it has been fed all that lies before its bookmark.
    pub fn has_caught_up(&self) -> bool {
        self.buffer.to_skip == 0
    }
}

/// Whether more bytes cannot change what these say about the encoding. A short line of plain text is enough.
fn shows_encoding(opening: &[u8]) -> bool {
    matches!(
        opening,
        [_, _, _, _, _, ..] | [b' '..=b'~', 1..=255, b'\n' | b'\r', ..] | [b' '..=b'~', _, 1..=255, b'\n' | b'\r']
    )
}

fn encoding(opening: &[u8]) -> Result<Encoding> {
    let foreign = |what: &str| Err(Error::new(format!("this is {what}; save it as CSV or JSON, in UTF-8")));
    match opening {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => foreign("UTF-32 text"),
        [b'P', b'K', 3, 4, ..] => foreign("a ZIP archive or a workbook"),
        [0xD0, 0xCF, 0x11, 0xE0, ..] => foreign("an Excel workbook"),
        [0xFF, 0xFE, ..] | [1..=255, 0, ..] => Ok(Encoding::Utf16 { big_endian: false }),
        [0xFE, 0xFF, ..] | [0, 1..=255, ..] => Ok(Encoding::Utf16 { big_endian: true }),
        _ => Ok(Encoding::Bytes),
    }
}
