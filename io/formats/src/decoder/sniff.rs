//! Tells an input's encoding and format from its first bytes.

use super::{Decoder, Parser};
use crate::codecs::json;
use crate::convert::decode_text;
use crate::{Format, buffer::is_line_end, reading::EACH_APPLIES};
use dsm_runtime::{Error, Result};
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Encoding {
    Unknown,
    /// UTF-8, Windows-1252 or BSON, which all go into the buffer as they are.
    Bytes,
    Utf16 {
        big_endian: bool,
    },
}

impl Decoder {
    pub(super) fn choose_parser(&mut self) -> Result<Option<Parser>> {
        let mut format = self.format;
        if self.encoding == Encoding::Unknown {
            if !format.is_some_and(Format::is_binary) && !self.buffer.ended && !shows_encoding(&self.opening) {
                return Ok(None);
            }
            let opening = std::mem::take(&mut self.opening);
            if format.is_none()
                && matches!(opening[..], [_, _, 0, 0, 0..=0x13, ..])
                && !opening.starts_with(b"\xFF\xFE")
            {
                format = Some(Format::BSON);
            }
            let encoding = if format.is_some_and(Format::is_binary) { Encoding::Bytes } else { encoding(&opening)? };
            self.use_encoding(encoding);
            self.push(&opening, self.buffer.ended);
            if !format.is_some_and(Format::is_binary) && self.buffer.rest().starts_with(b"\xEF\xBB\xBF") {
                self.buffer.advance(3);
                self.converter.memory.is_unicode = true;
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

    pub(super) fn use_encoding(&mut self, encoding: Encoding) {
        self.encoding = encoding;
        if let Encoding::Utf16 { big_endian } = encoding {
            self.utf16 = Some(if big_endian { UTF_16BE } else { UTF_16LE }.new_decoder_with_bom_removal());
        }
    }
}

/// The text of an input, in whichever encoding it is.
pub(crate) fn text_of(bytes: &[u8]) -> Result<Cow<'_, str>> {
    Ok(match encoding(bytes)? {
        Encoding::Utf16 { big_endian } => if big_endian { UTF_16BE } else { UTF_16LE }.decode_with_bom_removal(bytes).0,
        _ => match std::str::from_utf8(bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes)) {
            Ok(text) => text.into(),
            // It is cut in the middle of a character.
            Err(error) if error.error_len().is_none() => UTF_8.decode_with_bom_removal(bytes).0,
            Err(_) => decode_text(bytes),
        },
    })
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
