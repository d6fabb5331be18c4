//! Goes on from where another decoder was: after a change, or from a checkpoint.

use super::parser::SavedParser;
use super::{Decoder, Encoding, Parser};
use crate::codecs::bson::Bson;
use crate::{Format, SharedHeader, buffer::Point, convert::Memory};
use dsm_runtime::Result;
use serde::{Deserialize, Serialize};

/// All that a [`Decoder`] needs to go on from between two records.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bookmark {
    point: Point,
    encoding: Encoding,
    parser: SavedParser,
    memory: Memory,
    tuples: u64,
}

impl Decoder {
    /// Goes on where a starved decoder of the same input stopped, with its header and its half record.
    pub fn succeed(&mut self, old: Self) -> Result<()> {
        self.adopt(old.conventions());
        self.converter.memory.is_unicode = old.converter.memory.is_unicode;
        (self.opening, self.encoding, self.utf16, self.buffer) = (old.opening, old.encoding, old.utf16, old.buffer);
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
        Bookmark { point: self.buffer.point, encoding: self.encoding, parser, memory, tuples: self.tuples }
    }

    /// Takes a new decoder to a bookmark, and gives the offset in the input from which it must be fed. That is 0 for
    /// UTF-16, or unless `can_seek`; it then passes over what it had read.
    pub fn resume(&mut self, bookmark: Bookmark, can_seek: bool) -> Result<u64> {
        self.parser = bookmark.parser.restore(&self.converter.reading)?;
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
