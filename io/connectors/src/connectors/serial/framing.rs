//! Cuts the bytes of a port into messages.

use dsm_formats::Format;
use dsm_runtime::{Args, Problem, Value};
use std::time::Duration;

const MAX_FRAME: usize = 64 << 10;
/// How long a message can stay without its end. At a wrong speed, no end may ever come.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const NO_END: &str = "the message has no end; `baud`, `parity` or `frame_end` may be wrong";

/// What ends a message.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Framing {
    /// A line feed, a carriage return, or both.
    Lines,
    Ending(Vec<u8>),
    Silence(Duration),
    /// The end of the line that has a `!`.
    Telegrams,
}

impl Framing {
    pub fn from_args(args: &Args<'_>, format: Option<Format>) -> Result<Self, Problem> {
        let refuse = |cause| Err(Problem::new(cause).in_parameter("frame_end"));
        match (frame_end(args)?, args.duration("frame_gap", 1)?) {
            (Some(_), Some(_)) => refuse("a message ends at `frame_end` or after `frame_gap`, and not both"),
            (Some(ending), None) if ending.is_empty() => refuse("`frame_end` is empty"),
            (Some(ending), None) => Ok(Self::Ending(ending)),
            (None, Some(gap)) => Ok(Self::Silence(Duration::from_millis(gap.unsigned_abs()).min(LONGEST_WAIT))),
            (None, None) if format == Some(Format::P1) => Ok(Self::Telegrams),
            (None, None) if format.is_some_and(Format::is_binary) => refuse("a binary format needs `frame_gap`"),
            (None, None) => Ok(Self::Lines),
        }
    }
}

pub(super) fn frame_end(args: &Args<'_>) -> Result<Option<Vec<u8>>, Problem> {
    let Some(snippet) = args.snippet("frame_end") else { return Ok(None) };
    let ending = args.compile(snippet, None, &mut ())?;
    match ending.eval(&()) {
        Value::Null if args.awaits_env() => Ok(None),
        value => match value.as_bytes().or(value.as_text().map(str::as_bytes)) {
            Some(bytes) => Ok(Some(bytes.into())),
            None => Err(snippet.blame(Problem::new(r#"expected a string or bytes, such as "\r" or `hex("03")`"#))),
        },
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Frame {
    Whole(Vec<u8>),
    /// Bytes that are no message, and why.
    Broken(Vec<u8>, &'static str),
}

pub(super) struct Framer {
    framing: Framing,
    pending: Vec<u8>,
    /// The start of the pending message was missed or has been rejected. Its tail could pass for a message, as `3.5` of `23.5`.
    is_tail: bool,
    /// The pending telegram has had its `!`.
    has_trailer: bool,
}

impl Framer {
    pub fn new(framing: Framing, starts_within_a_message: bool) -> Self {
        Self { framing, pending: Vec::new(), is_tail: starts_within_a_message, has_trailer: false }
    }

    pub fn push(&mut self, byte: u8) -> Option<Frame> {
        let is_line_end = matches!(byte, b'\n' | b'\r');
        // A telegram shows where it starts.
        if self.framing == Framing::Telegrams && byte == b'/' && self.is_tail {
            self.take();
        }
        self.pending.push(byte);
        self.has_trailer |= byte == b'!';
        let ending = match &self.framing {
            Framing::Lines => is_line_end.then_some(1),
            Framing::Ending(ending) => self.pending.ends_with(ending).then_some(ending.len()),
            Framing::Telegrams if is_line_end && self.pending.len() == 1 && !self.is_tail => Some(1),
            Framing::Telegrams => (is_line_end && self.has_trailer).then_some(1),
            Framing::Silence(_) => None,
        };
        match ending {
            Some(size) => {
                self.pending.truncate(self.pending.len() - size);
                self.finish()
            }
            None if self.pending.len() > MAX_FRAME => self.break_off(NO_END),
            None => None,
        }
    }

    /// How long to wait for more bytes before [`expire`](Self::expire), if the pending ones have waited this long.
    pub fn patience(&self, waited: Duration) -> Option<Duration> {
        match self.framing {
            Framing::Silence(gap) => (self.is_tail || !self.is_empty()).then_some(gap),
            _ => (!self.is_empty()).then_some(LONGEST_WAIT.saturating_sub(waited)),
        }
    }

    pub fn expire(&mut self) -> Option<Frame> {
        if self.is_empty() || matches!(self.framing, Framing::Silence(_)) {
            return self.finish();
        }
        self.is_tail = false;
        self.break_off(NO_END)
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Gives up on the pending message. What still comes of it is passed over.
    pub fn break_off(&mut self, reason: &'static str) -> Option<Frame> {
        let bytes = self.take();
        self.is_tail = true;
        bytes.map(|bytes| Frame::Broken(bytes, reason))
    }

    fn finish(&mut self) -> Option<Frame> {
        self.take().map(Frame::Whole)
    }

    /// The pending bytes, unless they are a tail or nothing. Text may start with the NUL of the C string before it.
    fn take(&mut self) -> Option<Vec<u8>> {
        let mut bytes = std::mem::take(&mut self.pending);
        if matches!(self.framing, Framing::Lines | Framing::Telegrams) {
            bytes.drain(..bytes.iter().take_while(|byte| **byte == 0).count());
        }
        self.has_trailer = false;
        let was_tail = std::mem::take(&mut self.is_tail);
        (!was_tail && !bytes.is_empty()).then_some(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(framing: Framing, starts_within: bool, bytes: &[u8]) -> Vec<String> {
        let mut framer = Framer::new(framing, starts_within);
        let shown = |frame| match frame {
            Frame::Whole(bytes) => String::from_utf8(bytes).unwrap(),
            Frame::Broken(..) => "broken".into(),
        };
        bytes.iter().filter_map(|byte| framer.push(*byte)).map(shown).collect()
    }

    #[test]
    fn the_tail_of_a_message_is_never_taken_for_one() {
        assert_eq!(frames(Framing::Lines, true, b"3.5\r\n23.5\r\n\0\n24\r"), ["23.5", "24"]);
        assert_eq!(frames(Framing::Lines, false, b"23.5\n2"), ["23.5"]);
        let endless = [&b"x".repeat(3 * MAX_FRAME)[..], b"7\n8\n"].concat();
        assert_eq!(frames(Framing::Lines, false, &endless), ["broken", "8"]);
    }

    #[test]
    fn frames_end_where_their_framing_says() {
        assert_eq!(frames(Framing::Ending(b";;".into()), false, b"a;b\n;;c;;;;"), ["a;b\n", "c"]);
        let telegrams = frames(Framing::Telegrams, true, b"8(1)\r\n/A\r\n\r\nb\r\n!12\r\n/B\r\n!\r\n");
        assert_eq!(telegrams, ["/A\r\n\r\nb\r\n!12", "/B\r\n!"]);

        let gap = Duration::from_millis(20);
        let mut framer = Framer::new(Framing::Silence(gap), false);
        assert_eq!(framer.patience(Duration::ZERO), None);
        assert!(b"\0\n\x01".iter().all(|byte| framer.push(*byte).is_none()));
        assert_eq!(framer.patience(LONGEST_WAIT), Some(gap));
        assert_eq!(framer.expire(), Some(Frame::Whole(b"\0\n\x01".into())));
    }
}
