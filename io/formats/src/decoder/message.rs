//! Decodes whole messages, each apart from the one before.

use super::{Decoder, Encoding, Parser};
use crate::Format;
use crate::buffer::{Buffer, is_line_end};
use crate::codecs::json;

impl Decoder {
    /// Takes one whole message, in place of whatever was left. What earlier messages showed about dates and numbers stays.
    pub fn message(&mut self, bytes: &[u8]) {
        (self.encoding, self.utf16, self.buffer) = (Encoding::Unknown, None, Buffer::default());
        if let Parser::Json(json) = std::mem::replace(&mut self.parser, Parser::Unknown) {
            self.spare_json = Some(json.restarted());
        }
        self.opening.clear();
        self.lookahead = None;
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
        let is_line = !bytes.trim_ascii().iter().any(|&byte| byte == 0 || is_line_end(byte));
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
