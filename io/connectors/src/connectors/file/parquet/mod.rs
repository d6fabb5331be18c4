//! Parquet files, through the column readers and writers of the `parquet` crate.

mod appender;
mod column;
mod export;
mod failure;
mod footer;
mod layout;
mod leaf;
mod meaning;
mod probe;
mod reader;
mod shape;
mod sink;

pub use export::ParquetExport;
pub use probe::infer_parquet;
pub(super) use reader::ParquetReader;
pub(super) use sink::ParquetSink;
