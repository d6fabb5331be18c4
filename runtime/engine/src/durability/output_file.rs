//! How a run owns a file that it writes: it keeps other runs out, notices a rotation, and replaces old contents only with
//! whole new ones.

use crate::change::files::{Identity, check_outside_stores, identity, resolve};
use crate::disk::{Access, Disk, DiskFile, Lock, folder_of, is_full};
use crate::{Context, Error};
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

    /// The files with drafts whose names this sink has made from its tuples.
    pub fn drafts_named_by(&self, sink: &str) -> Vec<Arc<OutputFile>> {
        let files = self.0.lock();
        let is_its_draft = |held: &Held| held.is_drafting && held.named_by.as_deref() == Some(sink);
        files.values().filter_map(Weak::upgrade).filter(|file| is_its_draft(&file.held.lock())).collect()
    }

    pub fn has_drafts(&self) -> bool {
        self.0.lock().values().filter_map(Weak::upgrade).any(|file| file.held.lock().is_drafting)
    }
}

/// The files that the running network reads, or writes under a fixed name, each with a few words on who does.
#[derive(Default)]
pub(crate) struct UsedFiles(pub Mutex<Vec<(String, PathBuf)>>);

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
    /// The sink that made its name from a tuple, if one did.
    named_by: Option<String>,
}

impl OutputFile {
    /// Takes a file for this run, and changes nothing in it. Fails if another run has it.
    pub fn claim(context: &Context, path: &Path) -> io::Result<Arc<Self>> {
        let files = context.services.get::<OutputFiles>();
        let mut files = files.0.lock();
        if files.len().is_power_of_two() {
            files.retain(|_, file| file.strong_count() > 0);
        }
        let target = resolve(path);
        let found = identity(path);
        let is_same = |file: &Arc<Self>| file.target == target || (found.is_some() && file.held.lock().open == found);
        let is_there = matches!(found, Some(Identity::Existing(_)));
        let linked = || files.values().take_while(|_| is_there).filter_map(Weak::upgrade).find(is_same);
        if let Some(file) = files.get(&target).and_then(Weak::upgrade).or_else(linked) {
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

    /// As [`claim`](Self::claim), for a name that was made from a tuple, and so could not be checked at the start.
    pub fn claim_named(context: &Context, path: &Path) -> crate::Result<Arc<Self>> {
        let refuse = |cause: &str| Error::new(format!("cannot write {}: {cause}", path.display()));
        check_outside_stores(path, context.state.as_ref().map(|state| state.path()))?;
        let found = identity(path).ok_or_else(|| refuse("it is not a plain file"))?;
        let used = context.services.get::<UsedFiles>();
        if let Some((user, _)) = used.0.lock().iter().find(|(_, other)| identity(other).as_ref() == Some(&found)) {
            return Err(refuse(&format!("it is {user}")));
        }
        let file = Self::claim(context, path).map_err(|error| refuse(&error.to_string()))?;
        let sink = context.reporter.name();
        let mut held = file.held.lock();
        match held.named_by.get_or_insert_with(|| sink.into()) {
            other if other != sink => return Err(refuse(&format!("it is an output of `{other}`"))),
            _ => drop(held),
        }
        Ok(file)
    }

    /// Gives up its locks until it is opened again, since each takes a file descriptor.
    pub fn unlock(&self) {
        self.held.lock().locks.clear();
    }

    /// Its path, as the network names it.
    pub(crate) fn path(&self) -> &Path {
        &self.path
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
