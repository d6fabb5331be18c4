//! Writes an archive's tuples as JSON, CSV, BSON or Parquet.

use super::check_none_lost;
use crate::{Error, Recipient, Result};
use dsm_archive::{Folder, Span, Step};
#[cfg(feature = "parquet")]
use dsm_connectors::ParquetExport;
use dsm_formats::{Encoder, Format, Unwritable, Writing};
use dsm_runtime::{Field, Schema, Type};

/// Writes the tuples of a span in the order in which they were stored. `sequence` names a field to add, for each tuple's
/// number in the archive.
pub fn export(
    folder: &Folder,
    span: Span,
    format: Format,
    sequence: Option<&str>,
    recipient: &mut dyn Recipient,
) -> Result<()> {
    let numbered = |schema: &Schema| {
        let number = sequence.map(|name| Field::new(name, Type::Int));
        Schema::new(schema.payload().iter().cloned().chain(number)).map_err(Error::SequenceField)
    };
    // The scan's end is fixed first, so the columns cover all that it meets.
    let mut scan = folder.scan(span)?;
    if let Some(note) = folder.starts_after(span)? {
        recipient.warn(&format!("warning: {note}"));
    }
    let mut bytes = Vec::new();
    let mut lost = 0;
    // CSV and Parquet have the same columns for all. In the other formats a tuple has the fields that it was stored with.
    let has_columns = [Format::CSV, Format::PARQUET].contains(&format);
    let columns = if has_columns { Some(numbered(&folder.info()?.schema)?) } else { None };
    #[cfg(feature = "parquet")]
    let mut parquet = columns.as_ref().filter(|_| format == Format::PARQUET).map(ParquetExport::new).transpose()?;
    if let Some(columns) = &columns {
        Encoder::new(Writing::new(format), columns).header(&mut bytes);
    }
    while recipient.output(&bytes)?.is_continue()
        && let Some(step) = scan.step()?
    {
        bytes.clear();
        match step {
            Step::Rows(mut rows) => {
                let schema = columns.clone().map_or_else(|| numbered(&rows.schema), Ok)?;
                if schema != rows.schema {
                    rows = rows.convert(&schema, sequence.map(|_| schema.payload().len()));
                }
                let mut encoder = Encoder::new(Writing::new(format), &schema);
                for (_, tuple) in rows.iter().filter(|(_, tuple)| span.contains(tuple.ts())) {
                    if let Err(Unwritable(reason)) = encoder.encode(tuple, &mut bytes) {
                        recipient.warn(&format!("warning: {} is left out: {reason}", tuple.to_json(&schema)));
                    }
                }
            }
            Step::Lost(loss) => {
                lost += loss.numbers.end - loss.numbers.start;
                recipient.warn(&format!("warning: {loss}"));
            }
            Step::Skipped { .. } => {}
        }
        #[cfg(feature = "parquet")]
        if let Some(parquet) = &mut parquet {
            bytes = parquet.write(&bytes)?;
        }
    }
    #[cfg(feature = "parquet")]
    if let Some(parquet) = parquet {
        let _ = recipient.output(&parquet.finish()?)?;
    }
    check_none_lost(lost)
}
