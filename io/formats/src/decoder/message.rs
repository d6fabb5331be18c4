//! Decodes whole messages, each apart from the one before.

use super::{Content, Decoder, Parser};
use crate::Format;
use crate::buffer::{Buffer, is_line_end};
use crate::codecs::json;
use dsm_runtime::text::{self, Transcoder, UTF_8};

impl Decoder {
    /// Takes one whole message, in place of whatever was left. What earlier messages showed about dates and numbers stays.
    pub fn message(&mut self, bytes: &[u8]) {
        self.content = None;
        self.buffer = Buffer::default();
        if let Parser::Json(json) = std::mem::replace(&mut self.parser, Parser::Unknown) {
            self.spare_json = Some(json.restarted());
        }
        self.opening.clear();
        self.lookahead = None;
        while self.converter.dequeue().is_some() {}
        let reading = &self.converter.reading;
        let as_it_came = bytes;
        let is_utf8 = text::encoding_of(bytes, reading.encoding) == UTF_8;
        let transcoded = (!is_utf8).then(|| Transcoder::new(reading.encoding).convert(bytes, true));
        let bytes =
            if is_utf8 && !reading.format.is_some_and(Format::is_binary) { without_final_nuls(bytes) } else { bytes };
        let text = transcoded
            .as_deref()
            .map(without_final_nuls)
            .unwrap_or_else(|| bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes));
        let is_json = json::is_at_start(text, true) == Some(true);
        let has_records = reading.format.is_some() || is_json || !reading.header;
        if reading.reads_payload() {
            let payload = if reading.reads_payload_bytes() { as_it_came } else { text };
            payload.clone_into(&mut self.converter.envelope.payload);
            if (reading.slots.is_empty() && reading.each.is_none()) || !has_records {
                self.content = Some(Content::Binary);
                self.parser = Parser::Bare { is_read: false };
            }
        }
        // One line is no CSV with a header, so a word such as `online` is reported as broken JSON.
        let is_line = !text.trim_ascii().iter().any(|&byte| byte == 0 || is_line_end(byte));
        self.format = reading.format.or((is_line && reading.header).then_some(Format::JSON));
        self.feed(bytes);
        self.end();
    }

    /// Says when the next records arrived, for those whose time is relative or left out.
    pub fn arrived(&mut self, now: i64) {
        self.converter.envelope.now = Some(now);
    }

    /// Gives the message its `$topic`, `$key` and `$retained`.
    pub fn address(&mut self, topic: Option<&str>, key: &[u8], retained: bool) {
        let envelope = &mut self.converter.envelope;
        match topic {
            Some(topic) => topic.clone_into(envelope.topic.get_or_insert_default()),
            None => envelope.topic = None,
        }
        key.clone_into(&mut envelope.record_key);
        envelope.retained = retained;
    }
}

/// Firmware often sends a C string with its NUL. BSON ends in a NUL too, but has others or starts with a control character.
fn without_final_nuls(message: &[u8]) -> &[u8] {
    if message.last() != Some(&0) {
        return message;
    }
    let (text, rest) = message.split_at(memchr::memchr(0, message).unwrap_or(message.len()));
    let starts_as_text = text.first().is_none_or(|byte| byte.is_ascii_whitespace() || !byte.is_ascii_control());
    if starts_as_text && rest.iter().all(|&byte| byte == 0) { text } else { message }
}
