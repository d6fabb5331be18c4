//! Tells an input's format from its first bytes.

use super::{Decoder, Parser};
use crate::codecs::json;
use crate::{Format, buffer::is_line_end, reading::EACH_APPLIES};
use dsm_runtime::text::{self, UTF_8};
use dsm_runtime::{Error, Result};

impl Decoder {
    pub(super) fn choose_parser(&mut self) -> Result<Option<Parser>> {
        let mut format = self.format;
        if self.content.is_none() {
            if !format.is_some_and(Format::is_binary) && !self.buffer.ended && !is_long_enough(&self.opening) {
                return Ok(None);
            }
            let opening = std::mem::take(&mut self.opening);
            let encoding = text::encoding_of(&opening, self.converter.reading.encoding);
            if format.is_none() && encoding == UTF_8 && matches!(opening[..], [_, _, 0, 0, 0..=0x13, ..]) {
                format = Some(Format::BSON);
            }
            if format.is_some_and(Format::is_binary) {
                self.start_binary(&opening);
            } else {
                self.start_text(&opening, encoding)?;
            }
        }
        let format = format.or_else(|| match self.buffer.pass_while(is_line_end) {
            Some(_) => json::is_at_start(self.buffer.rest(), self.buffer.ended)
                .map(|is| if is { Format::JSON } else { Format::CSV }),
            None => None,
        });
        let Some(format) = format else { return Ok(None) };
        let reading = &self.converter.reading;
        if reading.each.is_some() && !format.0.takes_each() {
            return Err(Error::new(EACH_APPLIES));
        }
        match self.spare_json.take_if(|_| format == Format::JSON) {
            Some(json) => Ok(Some(Parser::Json(json))),
            None => format.0.parser(reading).map(Some),
        }
    }
}

/// Whether more bytes cannot turn these into a byte order mark or BSON. A short line of plain text is enough.
fn is_long_enough(opening: &[u8]) -> bool {
    matches!(
        opening,
        [_, _, _, _, _, ..] | [b' '..=b'~', 1..=255, b'\n' | b'\r', ..] | [b' '..=b'~', _, 1..=255, b'\n' | b'\r']
    )
}
