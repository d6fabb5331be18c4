//! Parquet's name and extension. Its rows can only be reached through a whole file, so the connector of files does the work.

use crate::codec::{Codec, RecordWriter};
use crate::decoder::Parser;
use crate::{Format, Reading, Writing};
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Error, Result, Schema};

struct ParquetCodec;

impl Format {
    /// Columns in a file with a footer. Its encoder gives the tuples as they are, for the file's writer.
    pub const PARQUET: Self = Self(&ParquetCodec);
}

inventory::submit!(Format::PARQUET);

impl Codec for ParquetCodec {
    fn name(&self) -> &'static str {
        "parquet"
    }

    fn title(&self) -> &'static str {
        "Parquet"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("parquet.md"))
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["parquet", "parq", "pq"]
    }

    fn media_type(&self) -> &'static str {
        "application/vnd.apache.parquet"
    }

    fn is_binary(&self) -> bool {
        true
    }

    fn needs_file(&self) -> bool {
        true
    }

    fn parser(&self, _: &Reading) -> Result<Parser> {
        Err(Error::new("Parquet can only be read from a whole file, since its footer comes last"))
    }

    fn writer(&self, _: &Writing, _: &Schema) -> Box<dyn RecordWriter> {
        Box::new(|tuple: Tuple<'_>, out: &mut Vec<u8>| out.extend_from_slice(tuple.bytes()))
    }
}
