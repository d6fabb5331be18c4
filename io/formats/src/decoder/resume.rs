//! Goes on from where another decoder was: after a change, or from a checkpoint.

use super::parser::SavedParser;
use super::{Content, Decoder, Parser};
use crate::codecs::bson::Bson;
use crate::{Format, SharedHeader, buffer::Point, convert::Memory};
use dsm_runtime::text::{self, UTF_8, UTF_16BE, UTF_16LE};
use dsm_runtime::{Error, Result};
use serde::{Deserialize, Serialize};

/// All that a [`Decoder`] needs to go on from between two records.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bookmark {
    point: Point,
    encoding: SavedEncoding,
    parser: SavedParser,
    memory: Memory,
    tuples: u64,
}

impl Bookmark {
    /// How many tuples come before it.
    pub fn tuples(&self) -> u64 {
        self.tuples
    }

    /// How many bytes come before it.
    pub fn offset(&self) -> u64 {
        self.point.offset
    }
}

/// Checkpoints hold the number of the variant, so the order must not change.
#[derive(Clone, Serialize, Deserialize)]
enum SavedEncoding {
    Unknown,
    /// UTF-8 or a binary format, which go into the buffer as they are.
    Bytes,
    /// How version 0.1 saved UTF-16.
    Utf16 {
        big_endian: bool,
    },
    Named(String),
}

impl SavedEncoding {
    fn of(content: Option<&Content>) -> Self {
        match content.map(Content::transcoded_from) {
            None => Self::Unknown,
            Some(None) => Self::Bytes,
            Some(Some(encoding)) => Self::Named(encoding.name().into()),
        }
    }

    fn restore(self, parser: &Parser) -> Result<Option<Content>> {
        Ok(Some(match self {
            Self::Unknown => return Ok(None),
            Self::Bytes if matches!(parser, Parser::Bson(_)) => Content::Binary,
            Self::Bytes => Content::text(UTF_8),
            Self::Utf16 { big_endian } => Content::text(if big_endian { UTF_16BE } else { UTF_16LE }),
            Self::Named(name) => {
                let unknown = || Error::new(format!("the saved state is for the unknown encoding `{name}`"));
                Content::text(text::encoding_named(&name).ok_or_else(unknown)?)
            }
        }))
    }
}

impl Decoder {
    /// Goes on where a starved decoder of the same input stopped, with its header and its half record.
    pub fn succeed(&mut self, old: Self) -> Result<()> {
        self.adopt(old.conventions());
        self.converter.adopt_units(&old.converter);
        let changes_encoding =
            old.content.is_some() && old.converter.reading.encoding != self.converter.reading.encoding;
        self.opening = old.opening;
        self.content = old.content;
        self.buffer = old.buffer;
        let is_still = |format| self.format.is_none_or(|given| given == format);
        let parser = match old.parser {
            Parser::Csv(csv) if is_still(Format::CSV) => csv.rebound(&mut self.converter).map(Parser::Csv),
            Parser::Json(json) if is_still(if json.pack.is_some() { Format::SENML } else { Format::JSON }) => {
                json.rebound(&self.converter.reading).map(Parser::Json)
            }
            Parser::Bson(_) if is_still(Format::BSON) => Bson::new(&self.converter.reading).map(Parser::Bson),
            _ => Ok(Parser::Unknown),
        };
        self.parser = parser.map_err(|error| error.context(&self.source))?;
        if changes_encoding {
            self.converter.warning = Some("the new `encoding` does not apply to what is already being read".into());
        }
        Ok(())
    }

    /// Shares its header, once it has read one.
    pub fn share_header(&self, heading: &SharedHeader) {
        if let (Parser::Csv(csv), Some(_)) = (&self.parser, self.columns()) {
            heading.0.lock().get_or_insert_with(|| csv.clone());
        }
    }

    /// Fails if it could not [`succeed`](Self::succeed) the decoder that noted this header.
    pub fn check_header(&self, heading: &SharedHeader) -> Result<()> {
        let Some(csv) = heading.0.lock().clone() else { return Ok(()) };
        let fresh = || Self::new(&self.converter.reading, &self.source);
        fresh().succeed(Self { parser: Parser::Csv(csv), ..fresh() })
    }

    /// Its place, just after the last record.
    pub fn bookmark(&self) -> Bookmark {
        let parser = self.parser.save();
        let memory = self.converter.memory.clone();
        let encoding = SavedEncoding::of(self.content.as_ref());
        Bookmark { point: self.buffer.point, encoding, parser, memory, tuples: self.tuples }
    }

    /// Takes a new decoder to a bookmark, and gives the offset in the input from which it must be fed. That is 0 for
    /// another encoding than UTF-8, or unless `can_seek`; it then passes over what it had read.
    pub fn resume(&mut self, bookmark: Bookmark, can_seek: bool) -> Result<u64> {
        self.parser = bookmark.parser.restore(&self.converter.reading)?;
        self.content = bookmark.encoding.restore(&self.parser)?;
        (self.buffer.point, self.converter.memory, self.tuples) = (bookmark.point, bookmark.memory, bookmark.tuples);
        let is_transcoded = self.content.as_ref().and_then(Content::transcoded_from).is_some();
        let from = if can_seek && !is_transcoded { bookmark.point.offset } else { 0 };
        self.buffer.to_skip = bookmark.point.offset - from;
        Ok(from)
    }

    /// Whether it has been fed all that lies before its bookmark.
    pub fn has_caught_up(&self) -> bool {
        self.buffer.to_skip == 0
    }
}
