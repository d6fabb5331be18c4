//! `dsm infer` of a file.

use super::super::reader::{is_parquet, read_opening};
use super::reader::Batches;
use dsm_formats::{Format, Inferred, RowSample, Settings};
use dsm_runtime::Result;
use std::path::Path;

/// None if the file is not Parquet.
pub fn infer_parquet(path: &Path, settings: Settings<'_>) -> Result<Option<Inferred>> {
    let opening = if path.is_file() { read_opening(path).unwrap_or_default() } else { Vec::new() };
    if !is_parquet(Format::of_file(path), &opening) {
        return Ok(None);
    }
    let mut batches = Batches::open(path, false)?;
    let mut sample = RowSample::new(batches.columns.iter().map(|it| (it.name.clone(), it.field_type)).collect());
    while !sample.is_full() && batches.advance()? {
        for row in batches.rows.clone() {
            sample.push(|column| batches.columns[column].get(row));
        }
    }
    Ok(Some(sample.infer(&path.to_string_lossy(), settings)?))
}
