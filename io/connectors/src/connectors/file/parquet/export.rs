//! Writes Parquet to a stream of bytes, as `dsm archive export` does.

use super::failure::guarded;
use super::footer::MAGIC;
use super::layout::{GROUP_BYTES, Layout};
use dsm_runtime::{Error, Result, Schema};
use parquet::file::metadata::RowGroupMetaData;

/// Turns tuples into the bytes of one Parquet file.
pub struct ParquetExport {
    layout: Layout,
    groups: Vec<RowGroupMetaData>,
    pending: Vec<u8>,
    /// How many bytes it has given.
    length: u64,
}

impl ParquetExport {
    pub fn new(schema: &Schema) -> Result<Self> {
        let layout = guarded(|| Layout::new(schema)).map_err(failure)?;
        Ok(Self { layout, groups: Vec::new(), pending: Vec::new(), length: 0 })
    }

    /// Takes whole tuples, and gives the file's next bytes, if there are any yet.
    pub fn write(&mut self, tuples: &[u8]) -> Result<Vec<u8>> {
        self.pending.extend_from_slice(tuples);
        if self.pending.len() >= GROUP_BYTES { self.write_pending() } else { Ok(Vec::new()) }
    }

    /// Gives the file's last bytes.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        let mut bytes = self.write_pending()?;
        guarded(|| self.layout.write_footer(&self.groups, None, &mut bytes)).map_err(failure)?;
        Ok(bytes)
    }

    fn write_pending(&mut self) -> Result<Vec<u8>> {
        let mut bytes = if self.length == 0 { MAGIC.to_vec() } else { Vec::new() };
        if !self.pending.is_empty() {
            let mut leaves = self.layout.empty_leaves();
            self.layout.shred(&self.pending, &mut leaves);
            self.pending.clear();
            self.groups.push(guarded(|| self.layout.write_group(&leaves, self.length, &mut bytes)).map_err(failure)?);
        }
        self.length += bytes.len() as u64;
        Ok(bytes)
    }
}

fn failure(error: std::io::Error) -> Error {
    Error::io("cannot write Parquet", &error)
}
