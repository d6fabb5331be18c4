//! The one place where bytes become text. Text is UTF-8, unless a byte order mark or the user says otherwise.

use encoding_rs::DecoderResult;
pub use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use std::fmt;

/// Stands for bytes that are not valid in their encoding. It is not valid in UTF-8 either, so all damage looks alike.
const INVALID: u8 = 0xFF;

/// The encoding of this name, as the web knows them: `windows-1252`, `latin1`, `utf-16le`, `shift_jis`.
pub fn encoding_named(name: &str) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(name.as_bytes())
}

/// The encoding of an input that starts with these bytes. Its byte order mark overrules what was declared.
pub fn encoding_of(opening: &[u8], declared: &'static Encoding) -> &'static Encoding {
    Encoding::for_bom(opening).map_or(declared, |(encoding, _)| encoding)
}

/// Turns an input, cut anywhere, into UTF-8 without a byte order mark. Bytes that are not valid stay invalid.
pub struct Transcoder(encoding_rs::Decoder);

impl Transcoder {
    /// For an input in this encoding, unless it has a byte order mark.
    pub fn new(declared: &'static Encoding) -> Self {
        Self(declared.new_decoder())
    }

    /// The text of the next bytes. It must not be called again once `is_last` has been true.
    pub fn convert(&mut self, mut bytes: &[u8], is_last: bool) -> Vec<u8> {
        let mut text = Vec::with_capacity(bytes.len());
        let mut piece = [0; 1024];
        loop {
            let (result, read, written) = self.0.decode_to_utf8_without_replacement(bytes, &mut piece, is_last);
            text.extend_from_slice(&piece[..written]);
            bytes = &bytes[read..];
            match result {
                DecoderResult::InputEmpty => return text,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => text.push(INVALID),
            }
        }
    }
}

/// A file is not text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DecodeError {
    /// The first line that shows it, from 1.
    pub line: usize,
}

impl DecodeError {
    fn after(valid: &[u8]) -> Self {
        let line_ends = valid.iter().filter(|byte| matches!(byte, b'\n' | b'\r')).count();
        let pairs = valid.windows(2).filter(|pair| pair == b"\r\n").count();
        Self { line: 1 + line_ends - pairs }
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {} is not UTF-8 text; save the file as UTF-8", self.line)
    }
}

impl std::error::Error for DecodeError {}

/// The text of a whole file, with its line ends as they are.
pub fn decode_verbatim(bytes: &[u8]) -> Result<String, DecodeError> {
    match String::from_utf8(Transcoder::new(UTF_8).convert(bytes, true)) {
        Ok(text) if starts_with_nul(text.as_bytes()) => Err(DecodeError { line: 1 }),
        Ok(text) => Ok(text),
        Err(error) => Err(DecodeError::after(&error.as_bytes()[..error.utf8_error().valid_up_to()])),
    }
}

/// The text of a whole file, with every line end made `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, DecodeError> {
    let text = decode_verbatim(bytes)?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// Whether one of the first two bytes is NUL. That is valid UTF-8, but no text starts so.
pub fn starts_with_nul(text: &[u8]) -> bool {
    text.iter().take(2).any(|&byte| byte == 0)
}

#[cfg(test)]
mod tests {
    use super::decode;

    fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(order).collect()
    }

    #[test]
    fn a_byte_order_mark_and_line_ends_leave_the_text_as_it_is() {
        for end in ["\n", "\r\n", "\r"] {
            let plain = format!("# Küche{end}a{end}");
            let marked = format!("\u{feff}{plain}");
            for bytes in
                [utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes), marked.into(), plain.into()]
            {
                assert_eq!(decode(&bytes).unwrap(), "# Küche\na\n");
            }
        }
    }

    #[test]
    fn no_other_encoding_is_guessed() {
        let line = |bytes: &[u8]| decode(bytes).unwrap_err().line;
        assert_eq!(line(b"K\xC3\xBCche\r\nB\xFCro"), 2);
        assert_eq!(line(b"a\rb\n\nB\xFCro"), 4);
        assert_eq!(line(b"\xFF\xFEa\0\n\0\0\xD8b\0"), 2);
        assert_eq!(line(&utf16("unmarked", u16::to_le_bytes)), 1);
        assert_eq!(line(b"\xFF\xFE\0\0a\0\0\0"), 1);
    }
}
