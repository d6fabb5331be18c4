//! Plain lines. Each is one value.

use crate::codec::{Codec, RecordWriter, plain_writer};
use crate::convert::{Converter, Outcome, Quoting, Raw};
use crate::decoder::Parser;
use crate::lines::{LineParser, end_line};
use crate::{Format, Reading, Writing};
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Problem, Result, Schema};

struct TextCodec;

impl Format {
    /// Plain lines.
    pub const TEXT: Self = Self(&TextCodec);
}

inventory::submit!(Format::TEXT);

impl Codec for TextCodec {
    fn name(&self) -> &'static str {
        "text"
    }

    fn title(&self) -> &'static str {
        "text"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("text.md"))
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["text"]
    }

    fn media_type(&self) -> &'static str {
        "text/plain; charset=utf-8"
    }

    fn dollar_names(&self) -> &'static [&'static str] {
        &["payload"]
    }

    fn check(&self, reading: &Reading) -> Result<(), Problem> {
        if reading.slots.len() > 1 {
            let problem = Problem::new("a line of `text` is one value, but several fields are declared");
            return Err(problem.in_parameter("format"));
        }
        Ok(())
    }

    fn parser(&self, _: &Reading) -> Result<Parser> {
        Ok(Parser::dynamic(Format::TEXT, LineParser::new(convert)))
    }

    fn writer(&self, _: &Writing, schema: &Schema) -> Box<dyn RecordWriter> {
        plain_writer(schema, write)
    }
}

fn convert(line: &[u8], converter: &mut Converter) -> Option<Outcome> {
    line.clone_into(&mut converter.envelope.payload);
    Some(converter.convert(|_| Raw::Text(line, Quoting::None)))
}

/// The values after `ts`, with spaces between them.
fn write(tuple: Tuple<'_>, schema: &Schema, out: &mut Vec<u8>) {
    let start = out.len();
    let values: Vec<String> = tuple.values(schema).skip(1).map(|value| value.to_string()).collect();
    out.extend_from_slice(values.join(" ").as_bytes());
    end_line(out, start);
}
