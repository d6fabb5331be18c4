//! Finds the networks that have tests.

use crate::{Suite, main_file};
use dsm_host::ProgramFile;
use dsm_runtime::Catalogue;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// Something that is wrong at one of the paths.
#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    /// A folder cannot be listed.
    #[error(transparent)]
    Unreadable(dsm_runtime::Error),
    /// A network or one of its tests cannot be loaded.
    #[error(transparent)]
    Load(dsm_host::Error),
    #[error("{} has no tests; write one as `test \"name\" {{ … }}`", .0.display())]
    NoTests(PathBuf),
}

/// Loads each network with tests at these paths, once. It checks them all, and gives all that is wrong.
pub fn find_suites(paths: &[PathBuf], catalogue: &Catalogue) -> Result<Vec<(PathBuf, Suite)>, Vec<SearchError>> {
    let mut suites = Vec::new();
    let mut errors = Vec::new();
    for path in paths {
        let before = (suites.len(), errors.len());
        let mut files = Vec::new();
        find_networks(path, &mut files).map_err(|error| vec![SearchError::Unreadable(error)])?;
        for file in once_each(files, |file| file) {
            match Suite::load(ProgramFile::new(&file), catalogue) {
                Ok(suite) if suite.tests.is_empty() => {}
                Ok(suite) => suites.push((file, suite)),
                Err(error) => errors.push(SearchError::Load(error)),
            }
        }
        if before == (suites.len(), errors.len()) {
            errors.push(SearchError::NoTests(path.clone()));
        }
    }
    if errors.is_empty() { Ok(once_each(suites, |(file, _)| file)) } else { Err(errors) }
}

fn once_each<T>(mut items: Vec<T>, file: impl Fn(&T) -> &PathBuf) -> Vec<T> {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(file(item).canonicalize().unwrap_or_else(|_| file(item).clone())));
    items
}

/// The networks at a path, in order of name. Hidden entries are skipped, and links to folders are not followed.
fn find_networks(path: &Path, files: &mut Vec<PathBuf>) -> dsm_runtime::Result<()> {
    if !path.is_dir() {
        files.push(main_file(path));
        return Ok(());
    }
    let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> =
        entries.map_err(|error| dsm_runtime::Error::io(format_args!("cannot read {}", path.display()), &error))?;
    entries.sort();
    let is_wanted = |entry: &&PathBuf| {
        let is_hidden = entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let is_network =
            entry.is_file() && entry.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("mdsl"));
        !is_hidden && (is_network || entry.is_dir() && !entry.is_symlink())
    };
    entries.iter().filter(is_wanted).try_for_each(|entry| find_networks(entry, files))
}
