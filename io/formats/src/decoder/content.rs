//! Fills the buffer. Text is UTF-8 there, whatever the input's encoding, and each value is checked as it is read.

use super::Decoder;
use dsm_runtime::text::{self, Encoding, Transcoder, UTF_8};
use dsm_runtime::{Error, Result};

/// What the user is told about bytes that are not valid.
pub(crate) const ENCODING_ADVICE: &str =
    r#"if the input is not UTF-8, name its encoding, as in `encoding: "windows-1252"`"#;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// The most NULs at the end of a text that are ignored.
const MAX_FINAL_NULS: usize = 4096;

/// What an input's bytes are.
pub(super) enum Content {
    Binary,
    Text {
        encoding: &'static Encoding,
        /// None for UTF-8, and once the input has ended.
        transcoder: Option<Transcoder>,
        /// The NULs that came last. They reach the buffer only if something follows them.
        held_nuls: usize,
    },
}

impl Content {
    pub fn text(encoding: &'static Encoding) -> Self {
        Self::Text { encoding, transcoder: (encoding != UTF_8).then(|| Transcoder::new(encoding)), held_nuls: 0 }
    }

    /// The encoding, if offsets in the buffer are not those of the input.
    pub fn transcoded_from(&self) -> Option<&'static Encoding> {
        match self {
            Self::Text { encoding, .. } if *encoding != UTF_8 => Some(encoding),
            _ => None,
        }
    }
}

impl Decoder {
    pub(super) fn start_binary(&mut self, opening: &[u8]) {
        self.content = Some(Content::Binary);
        self.buffer.push(opening);
    }

    pub(super) fn start_text(&mut self, opening: &[u8], encoding: &'static Encoding) -> Result<()> {
        refuse_what_is_no_text(opening, encoding)?;
        self.content = Some(Content::text(encoding));
        self.push(opening, self.buffer.ended);
        if self.buffer.rest().starts_with(BYTE_ORDER_MARK) {
            self.buffer.advance(BYTE_ORDER_MARK.len());
        }
        Ok(())
    }

    pub(super) fn push(&mut self, bytes: &[u8], is_last: bool) {
        let Some(Content::Text { transcoder, held_nuls, .. }) = &mut self.content else {
            return self.buffer.push(bytes);
        };
        let transcoded = transcoder.as_mut().map(|transcoder| transcoder.convert(bytes, is_last));
        if is_last {
            *transcoder = None;
        }
        let text = transcoded.as_deref().unwrap_or(bytes);
        let final_nuls = text.iter().rev().take_while(|&&byte| byte == 0).count();
        let (text, _) = text.split_at(text.len() - final_nuls);
        if !text.is_empty() && *held_nuls > 0 {
            self.buffer.push(&vec![0; std::mem::take(held_nuls)]);
        }
        self.buffer.push(text);
        *held_nuls += final_nuls;
        if *held_nuls > MAX_FINAL_NULS {
            self.buffer.push(&vec![0; *held_nuls - MAX_FINAL_NULS]);
            *held_nuls = MAX_FINAL_NULS;
        }
    }
}

/// The text of the start of an input, with a replacement character wherever its bytes are not valid.
pub(crate) fn text_of(bytes: &[u8], declared: &'static Encoding) -> Result<String> {
    refuse_what_is_no_text(bytes, text::encoding_of(bytes, declared))?;
    Ok(String::from_utf8_lossy(&Transcoder::new(declared).convert(bytes, false)).into_owned())
}

fn refuse_what_is_no_text(opening: &[u8], encoding: &'static Encoding) -> Result<()> {
    let what = match opening {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => "UTF-32 text",
        [b'P', b'K', 3, 4, ..] => "a ZIP archive or a workbook",
        [0xD0, 0xCF, 0x11, 0xE0, ..] => "an Excel workbook",
        _ if encoding == UTF_8 && text::starts_with_nul(opening) => {
            let advice = r#"if it is UTF-16 without a byte order mark, say `encoding: "utf-16le"` or `"utf-16be"`"#;
            return Err(Error::new(format!("line 1 has a NUL byte, so this is not UTF-8 text; {advice}")));
        }
        _ => return Ok(()),
    };
    Err(Error::new(format!("this is {what}; save it as CSV or JSON, in UTF-8")))
}
