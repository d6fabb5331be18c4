//! Gives a replay the lookup tables and ontologies of its era, where today's files differ.

use super::era::Setting;
use crate::{Error, Network, Param, Result};
use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// Temporary files with the kept texts. They go with it.
pub(super) struct Copies {
    /// For each original, a private folder that has a file of its name, since the name tells the format.
    folders: BTreeMap<PathBuf, TempDir>,
}

fn write_copy(name: &Path, text: &str) -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("dsm-past").permissions(Permissions::from_mode(0o700)).tempdir()?;
    std::fs::write(folder.path().join(name), text)?;
    Ok(folder)
}

fn name_of(path: &Path) -> &Path {
    Path::new(path.file_name().unwrap_or_default())
}

/// The length comes first, since the path may now be that of a pipe or of a huge file.
fn holds(path: &Path, text: &str) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.len() == text.len() as u64)
        && std::fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes())
}

impl Copies {
    pub fn of(setting: &Setting) -> Result<Self> {
        let changed = setting.data.iter().filter(|(path, text)| !holds(path, text));
        let folders = changed.map(|(path, text)| Ok((path.clone(), write_copy(name_of(path), text)?)));
        let folders = folders.collect::<io::Result<_>>();
        Ok(Self { folders: folders.map_err(|error| Error::io("cannot write a temporary file", &error))? })
    }

    fn copy_of(&self, path: &Path) -> Option<PathBuf> {
        Some(self.folders.get(path)?.path().join(name_of(path)))
    }

    /// The network, with the copies in place of their originals.
    pub fn used_by(&self, network: &Network, setting: &Setting) -> Network {
        let mut network = network.clone();
        for path in &mut network.ontologies {
            *path = self.copy_of(path).unwrap_or_else(|| path.clone());
        }
        for spec in &mut network.operators {
            if let Some(copy) = setting.file_of_table(&spec.name).and_then(|path| self.copy_of(path)) {
                spec.params.insert("location".into(), Param::Text(copy.to_string_lossy().into()));
            }
        }
        network
    }

    /// A text that names the originals in place of their copies.
    pub fn with_originals(&self, text: &str) -> String {
        self.folders.keys().fold(text.into(), |text: String, path| {
            text.replace(&*self.copy_of(path).unwrap_or_default().to_string_lossy(), &path.to_string_lossy())
        })
    }
}
