//! Source files as editors save them.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use std::borrow::Cow;
use std::fmt;

/// Why a file's bytes are no text that dsm reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeError {
    /// It starts as UTF-32 or a binary file does.
    NotText,
    /// A line is not in the encoding of the rest.
    MixedEncodings {
        /// The line, from 1.
        line: usize,
        /// The name of the encoding of the rest.
        encoding: &'static str,
    },
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotText => f.write_str("it is UTF-32, or not text")?,
            Self::MixedEncodings { line, encoding } => write!(f, "line {line} is not {encoding}, as the rest is")?,
        }
        f.write_str("; save it as UTF-8")
    }
}

impl std::error::Error for DecodeError {}

/// The text of a file in UTF-8, UTF-16 or Windows-1252, without its byte order mark and with every line end made `\n`.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, DecodeError> {
    let text = match (bytes, Encoding::for_bom(bytes)) {
        ([0xFF, 0xFE, 0, 0, ..] | [0, 0, ..] | [_, 0, 0, 0, ..], _) => Err(DecodeError::NotText),
        (_, Some((encoding, mark))) => strictly(encoding, &bytes[mark..]),
        ([_, 0, ..], _) => strictly(UTF_16LE, bytes),
        ([0, _, ..], _) => strictly(UTF_16BE, bytes),
        // One stray byte must not make all the other letters of a UTF-8 file into different ones.
        _ if bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) => strictly(UTF_8, bytes),
        _ => strictly(WINDOWS_1252, bytes),
    }?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text })
}

fn strictly<'a>(encoding: &'static Encoding, bytes: &'a [u8]) -> Result<Cow<'a, str>, DecodeError> {
    encoding.decode_without_bom_handling_and_without_replacement(bytes).ok_or_else(|| {
        let text = encoding.decode_without_bom_handling(bytes).0.replace("\r\n", "\n");
        let line = text.split('\u{fffd}').next().unwrap_or_default().split(['\n', '\r']).count();
        DecodeError::MixedEncodings { line, encoding: encoding.name() }
    })
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn every_way_to_save_a_text_gives_that_text() {
        for end in ["\n", "\r\n", "\r"] {
            let plain = format!("# Küche{end}a{end}");
            assert_eq!(decode(&encoding_rs::WINDOWS_1252.encode(&plain).0).unwrap(), "# Küche\na\n");
            for text in [format!("\u{feff}{plain}"), plain] {
                let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
                for bytes in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), text.clone().into_bytes()] {
                    assert_eq!(decode(&bytes).unwrap(), "# Küche\na\n");
                }
            }
        }
    }

    #[test]
    fn mixed_encodings_and_utf_32_are_named() {
        assert!(decode(b"K\xC3\xBCche\r\nB\xFCro").unwrap_err().to_string().starts_with("line 2 is not UTF-8"));
        assert!(decode(b"\xFF\xFE\0\0a\0\0\0").unwrap_err().to_string().contains("UTF-32"));
    }
}
