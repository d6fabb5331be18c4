//! A path as an input. What it names shows only when it is opened: a file, a glob's files, or a pipe.

use super::files::MergedFiles;
use crate::live::Pipe;
use dsm_formats::Reading;
use dsm_runtime::{Context, Error, FileLister, Intake, Poll, Result, Source};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The most files that one glob can match.
const MAX_FILES: usize = 100_000;

pub(crate) struct PathSource {
    path: PathBuf,
    reading: Arc<Reading>,
    merges: bool,
    opened: Option<Box<dyn Source>>,
}

impl PathSource {
    /// With `merges`, a glob's files are merged by `ts`; otherwise they are read one after the other.
    pub fn new(path: PathBuf, reading: Arc<Reading>, merges: bool) -> Self {
        Self { path: path.strip_prefix(".").map_or(path.clone(), PathBuf::from), reading, merges, opened: None }
    }

    fn source(&mut self) -> Result<&mut Box<dyn Source>> {
        self.opened.as_mut().ok_or_else(|| Error::new("the input is not open"))
    }
}

impl Source for PathSource {
    fn open(&mut self, context: &Context) -> Result<()> {
        let path = &self.path;
        let name = self.path.display().to_string();
        let files = |paths| Box::new(MergedFiles::new(name.clone(), paths, self.reading.clone(), self.merges));
        self.opened = Some(match path.metadata() {
            Ok(found) if found.is_file() => files(vec![path.clone()]),
            Ok(found) if found.is_dir() => {
                return Err(Error::new(format!(
                    "{name} is a folder; a glob such as {} reads its files",
                    path.join("*.csv").display()
                )));
            }
            Ok(_) => Box::new(Pipe::named(path, name, &self.reading)),
            Err(error) => match pattern(path).filter(|_| error.kind() == ErrorKind::NotFound) {
                Some(pattern) => files(matches(&pattern, path)?),
                None => return Err(Error::io(format!("cannot read {name}"), &error)),
            },
        });
        self.source()?.open(context)
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        self.source()?.poll(intake)
    }

    fn is_fleeting(&self) -> bool {
        self.opened.as_ref().is_some_and(|source| source.is_fleeting())
    }

    fn duplicate(&self) -> Option<Box<dyn Source>> {
        self.opened.as_ref()?.duplicate()
    }

    fn stop_merging(&mut self) {
        if let Some(source) = &mut self.opened {
            source.stop_merging();
        }
    }

    fn stop(&mut self) -> bool {
        self.source().is_ok_and(|source| source.stop())
    }

    fn position(&mut self) -> Result<Vec<u8>> {
        self.source()?.position()
    }

    fn seek(&mut self, position: &[u8]) -> Result<()> {
        self.source()?.seek(position)
    }

    fn convert_position(&mut self, position: &[u8]) -> Result<Vec<u8>> {
        self.source()?.convert_position(position)
    }

    fn input_name(&self) -> Option<String> {
        Some(self.path.display().to_string())
    }

    fn has_more(&self) -> bool {
        self.opened.as_ref().is_some_and(|source| source.has_more())
    }

    fn files(&self) -> Vec<PathBuf> {
        match (&self.opened, pattern(&self.path).filter(|_| !self.path.exists())) {
            (Some(source), _) => source.files(),
            (None, Some(pattern)) => matches(&pattern, &self.path).unwrap_or_default(),
            (None, None) => vec![self.path.clone()],
        }
    }

    fn file_lister(&self) -> Option<FileLister> {
        let pattern = pattern(&self.path).filter(|_| !self.path.exists())?;
        let path = self.path.clone();
        Some(Arc::new(move || matches(&pattern, &path).unwrap_or_default()))
    }

    fn progress(&self) -> Option<(u64, u64)> {
        self.opened.as_ref()?.progress()
    }
}

/// The path as a pattern, if it has wildcards. Folders that exist are meant as they are written.
fn pattern(path: &Path) -> Option<String> {
    let folder = path.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new(""));
    let rest = path.strip_prefix(folder).ok()?.to_str().filter(|rest| rest.contains(['*', '?', '[']))?;
    Path::new(&glob::Pattern::escape(folder.to_str()?)).join(rest).to_str().map(String::from)
}

/// The files that match, in order of their names. As in a shell, only a dot matches the dot of a hidden file.
fn matches(pattern: &str, written: &Path) -> Result<Vec<PathBuf>> {
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let name = written.display();
    let mut paths = Vec::new();
    for found in glob::glob(pattern)
        .map_err(|error| Error::new(format!("{name} is neither a file nor a glob: {}", error.msg)))?
    {
        let path =
            found.map_err(|error| Error::io(format!("cannot read {}", error.path().display()), error.error()))?;
        // A link that leads nowhere is kept, so that opening it says so.
        if (is_hidden(written) || !is_hidden(&path)) && path.metadata().map_or(true, |found| found.is_file()) {
            paths.push(path);
        }
        if paths.len() > MAX_FILES {
            return Err(Error::new(format!("{name} matches more than the limit of {MAX_FILES} files")));
        }
    }
    paths.sort();
    if paths.is_empty() { Err(Error::new(format!("no file matches {name}"))) } else { Ok(paths) }
}
