//! One file of checkpoints: a whole one, and then what each later one changed.

use super::store::overlay;
use super::{Checkpoint, Saved};
use crate::disk::{Disk, Entry, Format, RecordReader, RecordWriter};
use dsm_model::{Error, Network, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::Path;

/// The version also covers what the engine keeps of each node. An operator's own bytes have their kind's.
const FORMAT: Format = Format { name: "checkpoint", magic: *b"dsm-ckpt", version: 2 };
/// Rows are gathered into records, and records into writes, of about this size.
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
enum Record<'a> {
    /// The description as JSON, which can gain fields.
    Network(&'a str),
    Gone(&'a str),
    Operator {
        name: &'a str,
        whole: bool,
        head: &'a [u8],
    },
    /// Of the operator before.
    Rows(Vec<(&'a [u8], Option<&'a [u8]>)>),
    /// The records since the last commit are the checkpoint with this number.
    Commit(u64),
}

/// What a file holds.
#[derive(Default)]
pub(super) struct Contents {
    /// The last checkpoint before any damage, and its number.
    pub last: Option<(u64, Checkpoint)>,
    /// The bytes that come after it.
    pub unusable: Option<Range<u64>>,
}

pub(super) fn read(disk: &dyn Disk, path: &Path) -> Result<Contents> {
    let mut reader = RecordReader::open(disk, path, &FORMAT)?;
    let (mut last, mut committed) = (None::<(u64, Checkpoint)>, 0);
    let (mut network, mut gone, mut changed) = (None, Vec::new(), Vec::<(String, Saved)>::new());
    let malformed = |cause: &dyn std::fmt::Display| Error::new(format!("cannot read {}: {cause}", path.display()));
    let end = loop {
        let record = match reader.read()? {
            Entry::Record(_, record) => postcard::from_bytes(record).map_err(|error| malformed(&error))?,
            Entry::Damaged(range) | Entry::Torn(range) => break range.end,
            Entry::End => break reader.offset(),
        };
        match record {
            Record::Network(text) => network = Some(serde_json::from_str(text).map_err(|error| malformed(&error))?),
            Record::Gone(name) => gone.push(name.to_string()),
            Record::Operator { name, whole, head } => {
                changed.push((name.into(), Saved { head: head.into(), whole, rows: BTreeMap::new() }))
            }
            Record::Rows(rows) => {
                let (_, saved) = changed.last_mut().ok_or_else(|| malformed(&"it has rows of no operator"))?;
                saved.rows.extend(rows.into_iter().map(|(key, row)| (key.into(), row.map(Vec::from))));
            }
            Record::Commit(number) => {
                let mut state = last.take().unwrap_or_default().1;
                state.network = network.take().unwrap_or(state.network);
                gone.drain(..).for_each(|name| drop(state.operators.remove(&name)));
                for (name, mut saved) in changed.drain(..) {
                    overlay(&mut saved, state.operators.remove(&name));
                    state.operators.insert(name, saved);
                }
                (last, committed) = (Some((number, state)), reader.offset());
            }
        }
    };
    last.iter_mut().for_each(|(_, state)| state.make_whole());
    Ok(Contents { unusable: (end > committed || last.is_none()).then_some(committed..end), last })
}

/// A file that is being written. After a failure it is of no more use.
pub(super) struct Log {
    writer: RecordWriter,
    /// Its length after the first checkpoint.
    base_bytes: u64,
    /// What the file says by now, and so need not say again.
    network: Option<Network>,
    heads: BTreeMap<String, Vec<u8>>,
}

impl Log {
    pub fn create(disk: &dyn Disk, path: &Path, number: u64, whole: &Checkpoint) -> io::Result<Self> {
        let writer = RecordWriter::create_private(disk, path, &FORMAT)?;
        let mut log = Self { writer, base_bytes: 0, network: None, heads: BTreeMap::new() };
        log.append(number, whole)?;
        Ok(Self { base_bytes: log.writer.end(), ..log })
    }

    /// Whether it is mostly changes, and longer than `least`. A rewrite then adds at most a third to the bytes written.
    pub fn is_overgrown(&self, least: u64) -> bool {
        self.writer.end() > least.max(4 * self.base_bytes)
    }

    pub fn append(&mut self, number: u64, checkpoint: &Checkpoint) -> io::Result<()> {
        if self.network.as_ref() != Some(&checkpoint.network) {
            self.push(&Record::Network(&serde_json::to_string(&checkpoint.network)?))?;
            self.network = Some(checkpoint.network.clone());
        }
        let gone: Vec<_> = self.heads.extract_if(.., |name, _| !checkpoint.operators.contains_key(name)).collect();
        gone.iter().try_for_each(|(name, _)| self.push(&Record::Gone(name)))?;
        for (name, Saved { head, whole, rows }) in &checkpoint.operators {
            if !whole && rows.is_empty() && self.heads.get(name) == Some(head) {
                continue;
            }
            self.push(&Record::Operator { name, whole: *whole, head })?;
            self.heads.insert(name.clone(), head.clone());
            let mut rows = rows.iter().map(|(key, row)| (&key[..], row.as_deref())).peekable();
            while rows.peek().is_some() {
                let (mut chunk, mut bytes) = (Vec::new(), 0);
                while let Some((key, row)) = rows.next_if(|_| bytes < CHUNK_BYTES) {
                    bytes += key.len() + row.map_or(0, <[u8]>::len);
                    chunk.push((key, row));
                }
                self.push(&Record::Rows(chunk))?;
            }
        }
        self.push(&Record::Commit(number))?;
        self.writer.sync()
    }

    fn push(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.writer.push(&postcard::to_stdvec(record).map_err(io::Error::other)?)?;
        if self.writer.pending() >= CHUNK_BYTES { self.writer.flush() } else { Ok(()) }
    }
}
