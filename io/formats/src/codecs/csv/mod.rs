//! CSV, as people save it.

mod header;
mod parser;
mod row;
mod shared_header;
mod survey;
mod writer;

pub use header::Columns;
pub(crate) use parser::Csv;
pub use shared_header::SharedHeader;
pub(crate) use survey::{names_time, survey};

use crate::codec::{Codec, FormatOptions, RecordWriter};
use crate::decoder::Parser;
use crate::format::extension;
use crate::{Direction, Format, Reading, Writing};
use dsm_runtime::{Args, Kind, Parameter, Problem, Result, Schema};
use parser::looks_like_time;
use std::path::Path;
use writer::CsvWriter;

/// The separators that are detected. Those that are rarer in text and numbers come first, and win a tie.
const SEPARATORS: &[u8] = b"\t;,|";

#[derive(Clone, Copy)]
pub(crate) struct CsvOptions {
    pub header: bool,
    /// None leaves it to be detected in an input, and is a comma in an output.
    pub separator: Option<u8>,
}

impl Default for CsvOptions {
    fn default() -> Self {
        Self { header: true, separator: None }
    }
}

fn can_separate(byte: u8) -> bool {
    (byte.is_ascii_punctuation() && byte != b'"') || byte == b' ' || byte == b'\t'
}

struct CsvCodec;

impl Format {
    /// Rows of cells.
    pub const CSV: Self = Self(&CsvCodec);
}

inventory::submit!(Format::CSV);

impl Codec for CsvCodec {
    fn name(&self) -> &'static str {
        "csv"
    }

    fn title(&self) -> &'static str {
        "CSV"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["csv", "tsv"]
    }

    fn media_type(&self) -> &'static str {
        "text/csv; charset=utf-8"
    }

    fn takes_each(&self) -> bool {
        true
    }

    fn takes_time_format(&self) -> bool {
        true
    }

    fn parameters(&self, direction: Direction) -> Vec<Parameter> {
        let header = match direction {
            Direction::In => "Whether a CSV names its columns.",
            Direction::Out => "Whether a CSV starts with the fields' names.",
        };
        let separator = match direction {
            Direction::In => "The character between CSV cells. By default it is detected.",
            Direction::Out => "The character between CSV cells: by default a comma, or a tab for `.tsv`.",
        };
        vec![
            Parameter::new("header", Kind::Bool, header).default("true"),
            Parameter::new("separator", Kind::Text, separator),
        ]
    }

    fn options(&self, args: &Args<'_>, file: Option<&Path>) -> Result<FormatOptions, Problem> {
        let separator = match args.text("separator").map(str::as_bytes) {
            None => (file.and_then(extension).as_deref() == Some("tsv")).then_some(b'\t'),
            Some(&[byte]) if can_separate(byte) => Some(byte),
            Some(_) => {
                let problem = Problem::new("a separator is one ASCII punctuation mark, a space or a tab");
                return Err(problem.hint(r#"such as ";" or "\t""#).in_parameter("separator"));
            }
        };
        let header = args.flag("header") || !args.is_given("header");
        Ok(FormatOptions::new(CsvOptions { header, separator }))
    }

    fn parser(&self, reading: &Reading) -> Result<Parser> {
        Ok(Parser::Csv(Csv::new(reading)))
    }

    fn writer(&self, writing: &Writing, schema: &Schema) -> Box<dyn RecordWriter> {
        Box::new(CsvWriter::new(writing, schema))
    }
}
