//! A note in the state folder of which bytes other programs have added to an output. A file that is cut back after a crash gets
//! those again.
//!
//! The note is never synced. Whatever it does not name counts as dsm's own, so that no record of dsm's is doubled.

use super::seal::note_path;
use dsm_runtime::Context;
use dsm_runtime::disk::folder_of;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Tells this boot of the machine from others. It is empty if the system does not say.
static BOOT: LazyLock<Vec<u8>> = LazyLock::new(|| fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default());

#[derive(Default, Serialize, Deserialize)]
struct Note {
    /// After a power cut, dsm may have written beyond `end`.
    boot: Vec<u8>,
    /// Where dsm's last write ends.
    end: u64,
    /// What others have added before that.
    added: Vec<Range<u64>>,
}

pub(super) struct Others {
    path: PathBuf,
    note: Note,
}

impl Others {
    /// None without a state folder.
    pub fn of(output: &Path, context: &Context) -> Option<Self> {
        let path = note_path(output, context)?.with_extension("others");
        let note = fs::read(&path).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok());
        Some(Self { path, note: note.unwrap_or_default() })
    }

    /// What others had added to the output from this offset on, when the last run ended.
    pub fn added_since(&self, start: u64, output: &Path) -> io::Result<Vec<u8>> {
        let Note { boot, end, added } = &self.note;
        let file = File::open(output)?;
        let size = file.metadata()?.len();
        let rest = (!boot.is_empty() && *boot == *BOOT).then_some(*end..size);
        let mut bytes = Vec::new();
        for part in added.iter().chain(&rest) {
            let (from, held) = (part.start.max(start), bytes.len());
            bytes.resize(held + part.end.min(size).saturating_sub(from) as usize, 0);
            file.read_exact_at(&mut bytes[held..], from)?;
        }
        Ok(bytes)
    }

    /// The output has been opened at this length.
    pub fn begin(&mut self, length: u64) {
        self.note = Note { boot: BOOT.clone(), end: length, added: Vec::new() };
        drop(fs::create_dir_all(folder_of(&self.path)));
        self.save();
    }

    /// dsm is about to write this part of the output.
    pub fn note_write(&mut self, part: Range<u64>) {
        self.note.added.extend(Some(self.note.end..part.start).filter(|added| !added.is_empty()));
        self.note.end = part.end;
        self.save();
    }

    /// The output has this length after that write, which may have failed or have met another.
    pub fn note_length(&mut self, length: u64) {
        if std::mem::replace(&mut self.note.end, length) != length {
            self.save();
        }
    }

    /// No recovery goes back further than this.
    pub fn forget_before(&mut self, offset: u64) {
        self.note.added.retain(|added| added.end > offset);
    }

    /// The note is no longer kept up.
    pub fn remove(&self) {
        drop(fs::remove_file(&self.path));
    }

    /// It is written in place, which takes no room on a full disk.
    fn save(&self) {
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(&self.path);
        let bytes = postcard::to_stdvec(&self.note).unwrap_or_default();
        if file.and_then(|mut file| file.write_all(&bytes)).is_err() {
            self.remove();
        }
    }
}
