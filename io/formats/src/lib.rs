//! Formats: a [`Decoder`] turns bytes into tuples, and an [`Encoder`] tuples into bytes. Neither does any I/O.
//!
//! What is special to a format lies in its file or folder below `codecs`. The rest is shared by all formats.

mod buffer;
mod codec;
mod codecs;
mod computed;
mod convert;
mod decoder;
mod each;
mod encoder;
mod envelope;
mod format;
mod infer;
mod keys;
mod lines;
mod members;
mod payload;
mod reading;
mod rows;
mod scalars;
#[cfg(test)]
mod tests;

pub use codec::Unwritable;
pub use codecs::csv::{Columns, SharedHeader};
pub use computed::{Computed, Record, SourceCalls};
pub use convert::{Ambiguity, Conventions};
pub use decoder::{Bookmark, Cause, DecodeError, Decoder, Step};
pub use encoder::{Encoder, Writing};
pub use format::{Direction, Format, check_is_no_database};
pub use infer::{FieldNames, Inferred, RowSample, Sample, Settings, infer};
pub use reading::Reading;
pub use rows::{Datum, RowLayout};

use codec::Found;

/// The most bytes in one record.
pub const MAX_RECORD: usize = 1 << 20;
const TOO_LONG: &str = "the record is longer than the limit of 1 MiB";
