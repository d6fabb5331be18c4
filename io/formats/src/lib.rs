//! Formats: a [`Decoder`] turns bytes into tuples, and an [`Encoder`] tuples into bytes. Neither does any I/O.

mod bson;
mod buffer;
mod convert;
mod csv;
mod decoder;
mod each;
mod encoder;
mod envelope;
mod heading;
mod infer;
mod influx;
mod json;
mod keys;
mod lines;
mod payload;
mod reading;
mod senml;
#[cfg(test)]
mod tests;

pub use convert::{Doubt, Habits};
pub use csv::Columns;
pub use decoder::{Bookmark, Decoder, Step};
pub use encoder::{Encoder, Writing};
pub use heading::Heading;
pub use infer::{Inferred, Sample, infer};
pub use payload::Payload;
pub use reading::Reading;

use dsm_runtime::{Args, Problem};
use std::path::Path;

/// The most bytes in one record.
pub const MAX_RECORD: usize = 1 << 20;
const TOO_LONG: &str = "the record is longer than the limit of 1 MiB";

/// A way to write records as bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Rows of cells.
    Csv,
    /// Objects: one a line, spread over lines, or in an array.
    Json,
    /// Documents laid end to end.
    Bson,
    /// Packs of measurements in JSON, as RFC 8428 has them.
    Senml,
    /// InfluxDB's line protocol.
    Influx,
    /// Plain lines.
    Text,
}

impl Format {
    /// The choices for `format:`.
    pub const NAMES: &[&str] = &["csv", "json", "bson", "senml", "influx", "text"];

    /// The format of this name or extension.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "csv" | "tsv" => Some(Self::Csv),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            "bson" => Some(Self::Bson),
            "senml" | "sensml" => Some(Self::Senml),
            "influx" | "lp" => Some(Self::Influx),
            "text" => Some(Self::Text),
            _ => None,
        }
    }

    /// Its media type.
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Csv => "text/csv; charset=utf-8",
            Self::Json => "application/json",
            Self::Bson => "application/bson",
            Self::Senml => "application/senml+json",
            Self::Influx | Self::Text => "text/plain; charset=utf-8",
        }
    }

    /// The format that a file's name shows.
    pub fn of_file(path: &Path) -> Option<Self> {
        Self::named(&extension(path)?)
    }

    /// The format that `format:` names, or that an option for CSV implies.
    fn given(args: &Args<'_>) -> Result<Option<Self>, Problem> {
        let for_csv = ["header", "separator"].into_iter().find(|option| args.is_given(option));
        match (args.text("format").and_then(Self::named), for_csv) {
            (None | Some(Self::Csv), Some(_)) => Ok(Some(Self::Csv)),
            (Some(_), Some(option)) => Err(Problem::new(format!("`{option}` is for CSV only")).in_parameter(option)),
            (format, None) => Ok(format),
        }
    }
}

/// The extension in lower case, looking past `.gz`.
fn extension(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    Some(name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?.1.into())
}

fn separator(args: &Args<'_>) -> Result<Option<u8>, Problem> {
    match args.text("separator").map(str::as_bytes) {
        None => Ok(None),
        Some(&[byte]) if csv::can_separate(byte) => Ok(Some(byte)),
        Some(_) => {
            let problem = Problem::new("a separator is one ASCII punctuation mark, a space or a tab");
            Err(problem.hint(r#"such as ";" or "\t""#).in_parameter("separator"))
        }
    }
}

/// What a format finds at the front of its buffer.
enum Found {
    /// A record, which it has taken from the buffer unless the outcome is a doubt.
    Record(convert::Outcome),
    /// Bytes that are no record, which it has taken.
    Broken(std::borrow::Cow<'static, str>),
    /// Less than a record.
    Nothing,
}
