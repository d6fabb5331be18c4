//! Sees to it that no output is the same file as an input, or as another output, and remembers what has been written.

use crate::{Error, Result};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

/// What makes two paths one file, through links of either kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Identity {
    Existing(same_file::Key),
    /// It is not there yet.
    Planned(PathBuf),
}

mod same_file {
    #[cfg(unix)]
    pub type Key = (u64, u64);
    #[cfg(not(unix))]
    pub type Key = std::path::PathBuf;

    #[cfg(unix)]
    pub fn key(_: &std::path::Path, metadata: &std::fs::Metadata) -> Option<Key> {
        use std::os::unix::fs::MetadataExt;
        Some((metadata.dev(), metadata.ino()))
    }

    #[cfg(not(unix))]
    pub fn key(path: &std::path::Path, _: &std::fs::Metadata) -> Option<Key> {
        path.canonicalize().ok()
    }
}

/// None for a terminal, a pipe or a device, which can be shared.
pub(crate) fn identity(path: &Path) -> Option<Identity> {
    match path.metadata() {
        Ok(metadata) => same_file::key(path, &metadata).filter(|_| metadata.is_file()).map(Identity::Existing),
        Err(_) => Some(Identity::Planned(resolve(path))),
    }
}

/// The absolute path of a file with links followed, also if the file is not there yet.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    let planned = || {
        let path = std::path::absolute(path).ok()?;
        let path = path.read_link().map_or(Some(path.clone()), |target| Some(path.parent()?.join(target)))?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    path.canonicalize().ok().or_else(planned).unwrap_or_else(|| path.into())
}

/// Refuses an output in a folder whose files dsm manages, whichever run that is.
pub(crate) fn check_outside_stores(path: &Path, state: Option<&Path>) -> Result<()> {
    let file = resolve(path);
    let state = state.map(resolve);
    let is_state = |folder: &Path| {
        state.as_deref() == Some(folder) || ["lock", "checkpoint.a"].iter().all(|name| folder.join(name).is_file())
    };
    let place = match file.parent() {
        _ if identity(path).is_none() => return Ok(()),
        Some(folder) if folder.join("writer.lock").is_file() => "an archive",
        Some(folder) if folder.ancestors().any(is_state) => "a state folder",
        _ => return Ok(()),
    };
    Err(Error::new(format!("{}: an output cannot lie in {place}; nothing was written", path.display())))
}

/// The files that have been outputs. A sink that comes to one later goes on after what it holds.
#[derive(Default)]
pub(crate) struct Written {
    in_this_run: HashSet<Identity>,
    /// For checkpoints, a checksum of each path. An identity need not outlast a reboot, and a path can come from `env()`.
    pub paths: BTreeSet<u32>,
}

impl Written {
    pub fn add(&mut self, path: &Path) {
        self.in_this_run.extend(identity(path));
        self.paths.extend(checksum(path));
    }

    pub fn has(&self, path: &Path) -> bool {
        identity(path).is_some_and(|file| {
            self.in_this_run.contains(&file) || checksum(path).is_some_and(|sum| self.paths.contains(&sum))
        })
    }
}

fn checksum(path: &Path) -> Option<u32> {
    Some(crc32fast::hash(path.canonicalize().ok()?.as_os_str().as_encoded_bytes()))
}

/// Each file comes with a few words on who uses it.
pub(crate) fn check_apart<'a>(
    read: impl IntoIterator<Item = (String, &'a Path)>,
    written: impl IntoIterator<Item = (String, &'a Path)>,
) -> Result<()> {
    let mut users: HashMap<Identity, String> =
        read.into_iter().filter_map(|(user, path)| Some((identity(path)?, user))).collect();
    for (user, path) in written {
        if let Some(other) = identity(path).and_then(|identity| users.insert(identity, user.clone())) {
            return Err(Error::new(format!(
                "{}: {user} is the same file as {other}; nothing was written",
                path.display()
            )));
        }
    }
    Ok(())
}
