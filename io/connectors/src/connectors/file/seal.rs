//! A note in the state folder of where a run stopped writing a file. Whatever follows that place was added by someone else.

use super::mark::Mark;
use dsm_runtime::Context;
use dsm_runtime::disk::{Access, Disk, folder_of};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) struct Seal {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    is_there: bool,
}

/// Where the state folder has a note on this output.
pub(super) fn note_path(output: &Path, context: &Context) -> Option<PathBuf> {
    let name = format!("{:016x}", super::files::hash(output.as_os_str().as_encoded_bytes()));
    Some(context.state.as_ref()?.path().join("outputs").join(name))
}

impl Seal {
    /// None without a state folder.
    pub fn of(output: &Path, context: &Context) -> Option<Self> {
        let path = note_path(output, context)?;
        Some(Self { disk: context.disk.clone(), is_there: path.exists(), path })
    }

    pub fn is_at(&self, mark: Mark) -> bool {
        std::fs::read(&self.path).is_ok_and(|bytes| postcard::from_bytes(&bytes) == Ok(mark))
    }

    pub fn set(&mut self, mark: Mark) -> io::Result<()> {
        self.is_there = true;
        self.disk.create_folder(folder_of(&self.path))?;
        let mut file = self.disk.open(&self.path, Access::Private)?;
        file.append(&postcard::to_stdvec(&mark).map_err(io::Error::other)?)?;
        file.sync()?;
        self.disk.sync_folder(folder_of(&self.path))
    }

    /// The file is about to be written again.
    pub fn remove(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.is_there) && self.path.exists() {
            self.disk.remove(&self.path)?;
            self.disk.sync_folder(folder_of(&self.path))?;
        }
        Ok(())
    }
}
