//! Output that waits on another disk while its own is full. The journal is what keeps it through a crash.

use dsm_runtime::Context;
use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// Pieces of output, in a file without a name.
#[derive(Default)]
pub(super) struct Overflow {
    file: Option<File>,
    /// The offset and length of each.
    pieces: VecDeque<(u64, usize)>,
}

impl Overflow {
    /// Returns whether there was room for the piece.
    pub fn push(&mut self, piece: &[u8], context: &Context) -> bool {
        let end = self.pieces.back().map_or(0, |(offset, length)| offset + *length as u64);
        if self.file.is_none() {
            let folder = context.state.as_ref().map_or_else(std::env::temp_dir, |state| state.path().into());
            self.file = tempfile::tempfile_in(folder).ok();
        }
        let Some(file) = self.file.as_ref().filter(|_| end < context.backlog_bytes as u64) else { return false };
        if file.write_all_at(piece, end).is_err() {
            // Half a piece would only take the room that the journal needs.
            let _ = file.set_len(end);
            return false;
        }
        self.pieces.push_back((end, piece.len()));
        true
    }

    /// Takes the oldest piece.
    pub fn pop(&mut self) -> io::Result<Option<Vec<u8>>> {
        let (Some(file), Some((offset, length))) = (&self.file, self.pieces.pop_front()) else {
            self.file = None;
            return Ok(None);
        };
        let mut piece = vec![0; length];
        file.read_exact_at(&mut piece, offset)?;
        Ok(Some(piece))
    }
}
