//! Turns bytes, cut anywhere, into tuples. What comes out never depends on where the cuts are.

mod ambiguity;
mod content;
mod error;
mod message;
mod parser;
mod repeat;
mod resume;
mod rows;
mod sniff;

pub(crate) use content::{ENCODING_ADVICE, text_of};
pub use error::{Cause, DecodeError};
pub(crate) use parser::Parser;
pub use resume::Bookmark;

use super::buffer::Buffer;
use super::convert::{Ambiguity, Converter, Outcome, Raw};
use super::{Format, Found, MAX_RECORD, Reading, TOO_LONG};
use crate::codecs::csv::Columns;
use crate::codecs::json::Json;
use content::Content;
use dsm_runtime::tuple::{Origin, Tuple};
use dsm_runtime::{Error, Intake, Reporter, Result};
use std::path::Path;
use std::sync::Arc;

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
    Ambiguity(Ambiguity),
    /// It needs more bytes.
    Starved,
    /// The input has ended, and all of it has been decoded.
    End,
}

/// Decodes one file, connection or series of messages. [`feed`](Self::feed) it, then [`step`](Self::step) until it is
/// starved. It holds at most one record's bytes beyond those last fed.
pub struct Decoder {
    source: Arc<str>,
    format: Option<Format>,
    /// The first bytes, until they show whether the input is text, and has a byte order mark.
    opening: Vec<u8>,
    content: Option<Content>,
    buffer: Buffer,
    parser: Parser,
    /// The last message's parser, whose keys need not be worked out again.
    spare_json: Option<Json>,
    converter: Converter,
    in_glob: bool,
    tuples: u64,
    first_reject: Option<String>,
    /// Reads on through the buffer while an ambiguity holds this decoder up.
    lookahead: Option<Box<Decoder>>,
    repeater: repeat::Repeater,
}

impl Decoder {
    /// A decoder for the file or location `source`, whose extension may show the format.
    pub fn new(reading: &Arc<Reading>, source: &str) -> Self {
        let path = Path::new(source);
        Self {
            source: source.into(),
            format: reading.format.or_else(|| Format::of_file(path)),
            opening: Vec::new(),
            content: None,
            buffer: Buffer::default(),
            parser: Parser::Unknown,
            converter: Converter::new(reading.clone(), path.file_name().unwrap_or_default().to_string_lossy().into()),
            spare_json: None,
            in_glob: false,
            tuples: 0,
            first_reject: None,
            lookahead: None,
            repeater: repeat::Repeater::default(),
        }
    }

    /// Lets a CSV lack declared columns other than those of `ts`, since the other files of its glob may have them.
    pub fn in_glob(self) -> Self {
        Self { in_glob: true, ..self }
    }

    /// Takes more bytes. The last record's [`origin`](Self::origin) is gone after this.
    pub fn feed(&mut self, bytes: &[u8]) {
        if self.content.is_none() {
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

    /// Decodes the next record. An error means that the rest of the input cannot be read.
    // Not `#[inline]`: compiled in another crate, it could not inline the parsers that it calls.
    pub fn step(&mut self) -> Result<Step, DecodeError> {
        loop {
            if let Some(is_flawed) = self.converter.dequeue() {
                return Ok(self.count(if is_flawed { Step::Flawed } else { Step::Tuple }));
            }
            if let Some(step) = self.next_record()? {
                return Ok(step);
            }
        }
    }

    /// None if the record's tuples have been queued, or it was a header.
    #[inline]
    fn next_record(&mut self) -> Result<Option<Step>, DecodeError> {
        let buffer = &mut self.buffer;
        let converter = &mut self.converter;
        let found = match &mut self.parser {
            Parser::Json(json) => Ok(json.next(buffer, converter)),
            Parser::Csv(csv) => csv.next(buffer, converter, self.in_glob),
            Parser::Bson(bson) => bson.next(buffer, converter),
            Parser::Bare { is_read: true } | Parser::Rows => Ok(Found::Nothing),
            Parser::Bare { is_read } => {
                let size = buffer.rest().len();
                buffer.mark(size.min(MAX_RECORD));
                let found = if size > MAX_RECORD {
                    Found::Broken(TOO_LONG.into())
                } else {
                    Found::Record(converter.convert(|_| Raw::Absent))
                };
                *is_read = !matches!(found, Found::Record(Outcome::Ambiguity(_)));
                Ok(found)
            }
            Parser::Unknown => return self.first_step().map(Some),
            Parser::Dynamic(_, parser) => parser.next(buffer, converter),
        };
        Ok(Some(match found.map_err(|error| DecodeError::unreadable(&self.source, error))? {
            Found::Record(Outcome::Queued) => return Ok(None),
            Found::Header => {
                self.repeater = repeat::Repeater::default();
                return Ok(None);
            }
            Found::Record(Outcome::Clean) => self.count(Step::Tuple),
            Found::Record(Outcome::Flawed) => self.count(Step::Flawed),
            Found::Record(Outcome::Ambiguity(ambiguity)) => Step::Ambiguity(ambiguity),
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
        let unit = match self.parser {
            Parser::Bson(_) => "document",
            Parser::Rows => "row",
            _ => "line",
        };
        self.first_reject
            .get_or_insert_with(|| format!("{unit} {}: {}", self.buffer.record_line, self.converter.reason));
        Step::Reject
    }

    #[cold]
    fn first_step(&mut self) -> Result<Step, DecodeError> {
        match self.choose_parser().map_err(|error| DecodeError::unreadable(&self.source, error))? {
            Some(parser) => {
                self.parser = parser;
                self.step()
            }
            None => Ok(if self.buffer.ended { Step::End } else { Step::Starved }),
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
            Parser::Bson(_) => crate::codecs::bson::hex(self.buffer.record()),
            Parser::Rows if self.buffer.record().is_empty() => {
                self.tuple().to_json(&self.converter.reading.schema).to_string()
            }
            _ => String::from_utf8_lossy(self.buffer.record()).into_owned(),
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
    pub fn report(&mut self, step: Step, intake: &mut Intake, reporter: &Reporter) -> Result<()> {
        if let Some(warning) = self.take_warning().or_else(|| (step == Step::End).then(|| self.unseen_keys())?) {
            reporter.warn("doubtful", || warning);
        }
        if matches!(step, Step::Flawed | Step::Reject) { intake.reject(&self.origin(), self.reason()) } else { Ok(()) }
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

    /// The declared fields that every record so far has lacked.
    pub fn unseen_fields(&self) -> Vec<&str> {
        self.converter.unseen_fields()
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
}
