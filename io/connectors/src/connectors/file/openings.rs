//! A log in the state folder of how each file stood when a sink that names its files opened it.
//!
//! A checkpoint holds the marks of the files that were open. This holds those of the others, for the crash that follows it.

use super::mark::Mark;
use dsm_runtime::disk::{Disk, Entry, Format, RecordReader, RecordWriter, folder_of};
use dsm_runtime::state::StateFolder;
use dsm_runtime::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

const FORMAT: Format = Format { name: "list of opened files", magic: *b"dsm-open", version: 1 };

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Opening {
    /// How many positions the sink had given by then.
    pub round: u64,
    /// The newest checkpoint at the time.
    checkpoint: u64,
    pub name: String,
    pub mark: Mark,
}

pub(super) struct Openings {
    disk: Arc<dyn Disk>,
    state: Arc<StateFolder>,
    path: PathBuf,
    all: Vec<Opening>,
    /// None until the file has been written in this run, and after a failure.
    writer: Option<RecordWriter>,
}

impl Openings {
    /// Reads the log of this sink. None without a state folder.
    pub fn read(context: &Context) -> Result<Option<Self>> {
        let Some(state) = context.state.clone() else { return Ok(None) };
        let name = format!("{:016x}.opened", super::files::hash(context.reporter.name().as_bytes()));
        let path = state.path().join("outputs").join(name);
        let mut all = Vec::new();
        if path.exists() {
            let mut reader = RecordReader::open(&*context.disk, &path, &FORMAT)?;
            loop {
                match reader.read()? {
                    Entry::Record(_, record) => all.push(postcard::from_bytes(record)?),
                    Entry::Damaged(_) => {}
                    Entry::Torn(_) | Entry::End => break,
                }
            }
        }
        Ok(Some(Self { disk: context.disk.clone(), state, path, all, writer: None }))
    }

    /// The openings, the oldest first.
    pub fn all(&self) -> &[Opening] {
        &self.all
    }

    /// Notes a file, before anything is written to it.
    pub fn add(&mut self, round: u64, name: &str, mark: Mark) -> Result<()> {
        let opening = Opening { round, checkpoint: self.state.newest(), name: name.into(), mark };
        let record = postcard::to_stdvec(&opening)?;
        // An opening can follow the cut of a checkpoint that is committed later.
        let is_needed = |opening: &Opening| opening.checkpoint + 1 >= self.state.oldest_kept();
        if self.all.first().is_some_and(|oldest| !is_needed(oldest)) {
            self.all.retain(is_needed);
            self.writer = None;
        }
        self.append(&record)
            .map_err(|error| Error::io(format_args!("cannot write {}", self.path.display()), &error))?;
        self.all.push(opening);
        Ok(())
    }

    /// Forgets what another sink of this name has opened.
    pub fn clear(&mut self) -> Result<()> {
        self.writer = None;
        if std::mem::take(&mut self.all).is_empty() {
            return Ok(());
        }
        self.disk
            .remove(&self.path)
            .map_err(|error| Error::io(format_args!("cannot remove {}", self.path.display()), &error))
    }

    fn append(&mut self, record: &[u8]) -> io::Result<()> {
        let mut writer = match self.writer.take() {
            Some(writer) => writer,
            None => self.write_anew()?,
        };
        writer.push(record)?;
        writer.sync()?;
        self.writer = Some(writer);
        Ok(())
    }

    fn write_anew(&self) -> io::Result<RecordWriter> {
        let new = self.path.with_extension("new");
        self.disk.create_folder(folder_of(&self.path))?;
        let mut writer = RecordWriter::create_private(&*self.disk, &new, &FORMAT)?;
        for opening in &self.all {
            writer.push(&postcard::to_stdvec(opening).map_err(io::Error::other)?)?;
        }
        writer.sync()?;
        self.disk.rename(&new, &self.path)?;
        self.disk.sync_folder(folder_of(&self.path))?;
        Ok(writer)
    }
}
