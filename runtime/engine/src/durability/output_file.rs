//! How a run owns a file that it writes: it keeps other runs out, notices a rotation, and replaces old contents only with
//! whole new ones.

use crate::Context;
use crate::change::files::{Identity, identity, resolve};
use crate::disk::{Access, Disk, DiskFile, Lock, folder_of, is_full};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

/// The files that one manager owns, by their resolved paths.
#[derive(Default)]
pub(crate) struct OutputFiles(Mutex<HashMap<PathBuf, Weak<OutputFile>>>);

impl OutputFiles {
    /// The file at this path, if its new contents wait in a draft.
    pub fn with_draft(&self, path: &Path) -> Option<Arc<OutputFile>> {
        let files = self.0.lock();
        files
            .values()
            .filter_map(Weak::upgrade)
            .find(|file| file.held.lock().is_drafting && file.target == resolve(path))
    }

    pub fn has_drafts(&self) -> bool {
        self.0.lock().values().filter_map(Weak::upgrade).any(|file| file.held.lock().is_drafting)
    }
}

/// A plain file that a sink writes. The sink that replaces it in a change shares the same one.
pub struct OutputFile {
    /// As the network names it.
    path: PathBuf,
    /// With its links followed.
    target: PathBuf,
    /// A hidden file beside the target.
    draft: PathBuf,
    disk: Arc<dyn Disk>,
    /// A later run goes on with an unfinished draft.
    keeps_draft: bool,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    locks: HashMap<Identity, Lock>,
    /// The file that was last opened.
    open: Option<Identity>,
    is_drafting: bool,
    /// Its sink has been given all its input.
    is_complete: bool,
}

impl OutputFile {
    /// Takes a file for this run, and changes nothing in it. Fails if another run has it.
    pub fn claim(context: &Context, path: &Path) -> io::Result<Arc<Self>> {
        let files = context.services.get::<OutputFiles>();
        let mut files = files.0.lock();
        files.retain(|_, file| file.strong_count() > 0);
        let target = resolve(path);
        let found = identity(path);
        let is_same = |file: &Arc<Self>| file.target == target || (found.is_some() && file.held.lock().open == found);
        if let Some(file) = files.values().filter_map(Weak::upgrade).find(is_same) {
            return Ok(file);
        }
        let mut draft = OsString::from(".");
        draft.extend([target.file_name().unwrap_or_default(), ".dsm-draft".as_ref()]);
        let file = Arc::new(Self {
            path: path.into(),
            draft: target.with_file_name(draft),
            target: target.clone(),
            disk: context.disk.clone(),
            keeps_draft: context.state.is_some(),
            held: Mutex::default(),
        });
        if path.exists() {
            file.lock(path)?;
        }
        files.insert(target, Arc::downgrade(&file));
        Ok(file)
    }

    fn lock(&self, path: &Path) -> io::Result<()> {
        let mut held = self.held.lock();
        let Some(file) = identity(path).filter(|file| !held.locks.contains_key(file)) else { return Ok(()) };
        match self.disk.lock(path) {
            Ok(Some(lock)) => drop(held.locks.insert(file, lock)),
            Ok(None) => return Err(io::Error::other("it is in use by another dsm, or locked by another program")),
            // Some network file systems have no locks.
            Err(_) => {}
        }
        Ok(())
    }

    /// Where bytes go for now: the file itself, or its draft.
    pub fn written_path(&self) -> &Path {
        if self.held.lock().is_drafting { &self.draft } else { &self.path }
    }

    /// Opens the [written path](Self::written_path) for appending, and lets go of a file that has been moved away.
    pub fn open(&self) -> io::Result<Box<dyn DiskFile>> {
        let path = self.written_path();
        let file = self.disk.open(path, Access::Append)?;
        self.lock(path)?;
        let mut held = self.held.lock();
        let current = [identity(path), identity(&self.path)];
        held.locks.retain(|file, _| current.iter().flatten().any(|it| it == file));
        held.open.clone_from(&current[0]);
        Ok(file)
    }

    /// Whether the file that was opened has since been renamed or removed.
    pub fn has_moved(&self) -> bool {
        let found = identity(self.written_path());
        self.held.lock().open != found
    }

    /// Starts new contents. If there are old ones, the new ones go to a draft. Returns false if the folder takes no draft, so
    /// that the old ones cannot be kept.
    pub fn begin_draft(&self) -> io::Result<bool> {
        if self.draft.symlink_metadata().is_ok() {
            let _ = self.disk.remove(&self.draft);
        }
        let Some(old) = self.path.metadata().ok().filter(|old| old.len() > 0) else { return Ok(true) };
        match self.disk.open(&self.draft, Access::Private) {
            Err(error) if is_full(&error) => return Err(error),
            Err(_) => return Ok(false),
            Ok(_) => self.held.lock().is_drafting = true,
        }
        // Only root can give a file away. `publish` looks at what came of it.
        let _ = chown(&self.draft, Some(old.uid()), Some(old.gid()));
        Ok(true)
    }

    /// Goes on with the draft that an earlier run of this state has left, if there is one and `is_wanted` agrees.
    pub fn resume_draft(&self, is_wanted: impl FnOnce(&Path) -> bool) {
        if self.keeps_draft && self.draft.is_file() && is_wanted(&self.draft) {
            self.held.lock().is_drafting = true;
        }
    }

    pub(crate) fn set_complete(&self) {
        self.held.lock().is_complete = true;
    }

    pub(crate) fn take_complete(&self) -> bool {
        std::mem::take(&mut self.held.lock().is_complete)
    }

    /// Puts the draft in the file's place. Its sink has written all that it was given.
    pub(crate) fn publish(&self) -> io::Result<()> {
        let mut held = self.held.lock();
        // A file that is a mount point cannot be renamed over.
        if !self.dress_draft()? || self.disk.rename(&self.draft, &self.target).is_err() {
            let mut target = File::create(&self.target)?;
            io::copy(&mut File::open(&self.draft)?, &mut target)?;
            target.sync_data()?;
            self.disk.remove(&self.draft)?;
        }
        held.is_drafting = false;
        if self.keeps_draft {
            // If the new name is lost, the next run finds the draft again.
            let _ = self.disk.sync_folder(folder_of(&self.target));
        }
        Ok(())
    }

    /// Gives the draft the file's mode. Returns whether renaming it then keeps the file's owner, links and access list.
    fn dress_draft(&self) -> io::Result<bool> {
        let old = match self.target.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(true),
            old => old?,
        };
        let new = self.draft.metadata()?;
        let has_access_list = rustix::fs::getxattr(&self.target, "system.posix_acl_access", &mut [0_u8; 0]).is_ok();
        let is_alike = old.nlink() == 1 && (old.uid(), old.gid()) == (new.uid(), new.gid()) && !has_access_list;
        Ok(is_alike && fs::set_permissions(&self.draft, old.permissions()).is_ok())
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        if self.held.get_mut().is_drafting && !self.keeps_draft {
            let _ = self.disk.remove(&self.draft);
        }
    }
}
