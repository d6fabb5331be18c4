//! Registers JSON.

use super::Json;
use super::writer::JsonWriter;
use crate::codec::{Codec, RecordWriter};
use crate::decoder::Parser;
use crate::{Format, Reading, Writing};
use dsm_runtime::{Result, Schema};

struct JsonCodec;

impl Format {
    /// Objects: one a line, spread over lines, or in an array.
    pub const JSON: Self = Self(&JsonCodec);
}

inventory::submit!(Format::JSON);

impl Codec for JsonCodec {
    fn name(&self) -> &'static str {
        "json"
    }

    fn title(&self) -> &'static str {
        "JSON"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["json", "jsonl", "ndjson"]
    }

    fn media_type(&self) -> &'static str {
        "application/json"
    }

    fn takes_each(&self) -> bool {
        true
    }

    fn takes_time_format(&self) -> bool {
        true
    }

    fn parser(&self, reading: &Reading) -> Result<Parser> {
        Json::new(reading).map(Parser::Json)
    }

    fn writer(&self, writing: &Writing, schema: &Schema) -> Box<dyn RecordWriter> {
        Box::new(JsonWriter::new(writing, schema))
    }
}
