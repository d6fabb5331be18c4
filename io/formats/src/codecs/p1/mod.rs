//! The telegrams of a smart meter's P1 port: Dutch DSMR 2.2 to 5, and Belgian eMUCS.

mod names;
mod telegram;

use crate::buffer::{Buffer, is_line_end};
use crate::codec::{Codec, RecordParser, RecordWriter};
use crate::convert::{Converter, Outcome};
use crate::decoder::Parser;
use crate::reading::Slot;
use crate::{Format, Found, Reading, Writing};
use dsm_runtime::{Error, Problem, Result, Schema};
use names::Item;
use telegram::Telegram;

pub(crate) use names::all_names;

/// The most bytes in a telegram. One with the longest text message has about 4,000.
const MAX_TELEGRAM: usize = 16 << 10;

struct P1Codec;

impl Format {
    /// The telegrams of a smart meter.
    pub const P1: Self = Self(&P1Codec);
}

inventory::submit!(Format::P1);

impl Codec for P1Codec {
    fn name(&self) -> &'static str {
        "p1"
    }

    fn title(&self) -> &'static str {
        "P1 telegrams"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["p1"]
    }

    fn media_type(&self) -> &'static str {
        "text/plain"
    }

    fn is_written(&self) -> bool {
        false
    }

    fn check(&self, reading: &Reading) -> Result<(), Problem> {
        items(reading).map(drop)
    }

    fn parser(&self, reading: &Reading) -> Result<Parser> {
        let items = items(reading).map_err(|problem| Error::new(problem.to_string()))?;
        Ok(Parser::dynamic(Format::P1, P1Parser { items, has_only_noise: None }))
    }

    fn writer(&self, _: &Writing, _: &Schema) -> Box<dyn RecordWriter> {
        unreachable!("no output has a format that is not written")
    }
}

/// What each slot of the reading stands for.
fn items(reading: &Reading) -> Result<Vec<Item>, Problem> {
    let item = |slot: &Slot| match slot {
        Slot::Name(name) => Item::named(name),
        Slot::Column(_) => Err(Problem::new("a telegram has no columns").hint(r#"write `from "1-0:1.7.0"`"#)),
    };
    reading.slots.iter().map(item).collect()
}

/// Whether this text holds a telegram.
pub(crate) fn is_in(text: &str) -> bool {
    let mut headers = text.match_indices('/').map(|(at, _)| &text.as_bytes()[at..]).take(4);
    headers
        .any(|rest| matches!(extent(rest, true), Some(Extent::Whole(size)) if Telegram::parse(&rest[..size]).is_ok()))
}

struct P1Parser {
    items: Vec<Item>,
    /// Whether all so far lay outside any telegram. None before the first byte that is not white space.
    has_only_noise: Option<bool>,
}

impl RecordParser for P1Parser {
    /// A port that is opened within a telegram starts with its tail, so what lies between telegrams is passed over.
    fn next(&mut self, buffer: &mut Buffer, converter: &mut Converter) -> Result<Found> {
        let Some(first) = buffer.pass_while(|byte| byte.is_ascii_whitespace()) else {
            return Ok(self.nothing(buffer));
        };
        self.has_only_noise.get_or_insert(first != b'/');
        if buffer.pass_while(|byte| byte != b'/').is_none() {
            return Ok(self.nothing(buffer));
        }
        self.has_only_noise = Some(false);
        let rest = buffer.rest();
        let (size, found) = match extent(rest, buffer.ended) {
            None => return Ok(Found::Nothing),
            Some(Extent::Cut(size)) => (size, Found::Broken("the telegram breaks off before its `!`".into())),
            Some(Extent::TooLong) => (MAX_TELEGRAM, Found::Broken("the telegram is longer than 16 KiB".into())),
            Some(Extent::Whole(size)) => match Telegram::parse(&rest[..size]) {
                Ok(telegram) => (size, Found::Record(converter.convert(|slot| self.items[slot].of(&telegram)))),
                Err(fault) => (size, Found::Broken(fault.to_string().into())),
            },
        };
        buffer.mark(size);
        if !matches!(found, Found::Record(Outcome::Ambiguity(_))) {
            buffer.pass(size);
        }
        Ok(found)
    }

    fn save(&self) -> Vec<u8> {
        postcard::to_stdvec(&self.has_only_noise).expect("a bool can be serialised")
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.has_only_noise = postcard::from_bytes(saved)?;
        Ok(())
    }
}

impl P1Parser {
    /// An input that has ended without any telegram is reported once.
    fn nothing(&mut self, buffer: &mut Buffer) -> Found {
        if !buffer.ended || self.has_only_noise != Some(true) {
            return Found::Nothing;
        }
        self.has_only_noise = Some(false);
        buffer.mark(0);
        Found::Broken("this is no P1 telegram, which starts with `/`".into())
    }
}

/// How many bytes a telegram takes.
enum Extent {
    /// Up to the end of its checksum.
    Whole(usize),
    /// Up to the next telegram, or to the end of the input.
    Cut(usize),
    TooLong,
}

/// The extent of the telegram that `bytes` start with, unless more bytes are needed to tell. Neither `/` nor `!` can stand
/// inside one.
fn extent(bytes: &[u8], has_ended: bool) -> Option<Extent> {
    let window = &bytes[..bytes.len().min(MAX_TELEGRAM)];
    let mark = memchr::memchr2(b'/', b'!', &window[1..]).map(|at| at + 1);
    let trailer = mark.filter(|at| window[*at] == b'!');
    let end =
        trailer.and_then(|at| Some(at + window[at..].iter().position(|&byte| is_line_end(byte) || byte == b'/')?));
    match (mark, trailer, end) {
        (_, _, Some(end)) => Some(Extent::Whole(end)),
        (Some(next), None, _) => Some(Extent::Cut(next)),
        _ if window.len() == MAX_TELEGRAM => Some(Extent::TooLong),
        _ if !has_ended => None,
        (_, Some(_), _) => Some(Extent::Whole(window.len())),
        (None, None, _) => Some(Extent::Cut(window.len())),
    }
}
