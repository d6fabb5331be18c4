//! One file of checkpoints: a whole one, and then what each later one changed.

use super::changes::{Changes, LARGE};
use super::patch::{Patch, Patched};
use super::{Checkpoint, Mark, Saved};
use crate::disk::{Disk, Entry, Format, RecordReader, RecordWriter};
use dsm_model::{Error, Network, Result};
use flate2::Compression;
use flate2::{bufread::DeflateDecoder, write::DeflateEncoder};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::Path;

/// The version also covers what the engine keeps of each node. An operator's own bytes have their kind's.
pub(super) const FORMAT: Format = Format { name: "checkpoint", magic: *b"dsm-ckpt", version: 2 };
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
    /// As `Operator`, with a patch of its head, deflated.
    PatchedOperator {
        name: &'a str,
        whole: bool,
        head: &'a [u8],
    },
    /// Of the operator before: keys, each followed by a patch of its row, deflated together.
    PatchedRows(&'a [u8]),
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
    read_up_to(RecordReader::open(disk, path, &FORMAT)?, path, u64::MAX)
}

/// The number and the mark of each checkpoint that has one, up to any damage.
pub(super) fn marks(mut reader: RecordReader) -> Result<Vec<(u64, Mark)>> {
    /// The first bytes of the records that are looked at. Rows are passed over unparsed.
    const OPERATOR_OR_COMMIT: [u8; 2] = [2, 4];
    let mut marks = Vec::new();
    let mut mark = None;
    while let Entry::Record(_, record) = reader.read()? {
        match record.first().filter(|kind| OPERATOR_OR_COMMIT.contains(kind)).and_then(|_| parse(record).ok()) {
            Some(Record::Operator { name: Mark::NAME, head, .. }) => mark = parse(head).ok(),
            Some(Record::Commit(number)) => marks.extend(mark.map(|mark| (number, mark))),
            _ => {}
        }
    }
    Ok(marks)
}

/// Reads as far as the checkpoint with the number `wanted`.
pub(super) fn read_up_to(mut reader: RecordReader, path: &Path, wanted: u64) -> Result<Contents> {
    let malformed = |cause: io::Error| Error::new(format!("cannot read {}: {cause}", path.display()));
    let mut state = State::default();
    let mut uncommitted = Vec::<Vec<u8>>::new();
    let mut last = None;
    let mut committed = 0;
    let end = loop {
        let record = match reader.read()? {
            Entry::Record(_, record) => record,
            Entry::Damaged(range) | Entry::Torn(range) => break range.end,
            Entry::End => break reader.offset(),
        };
        if let Record::Commit(number) = parse(record).map_err(malformed)? {
            state.commit(uncommitted.drain(..)).map_err(malformed)?;
            last = Some(number);
            committed = reader.offset();
            if number >= wanted {
                break committed;
            }
        } else {
            uncommitted.push(record.into());
        }
    };
    let unusable = (end > committed || last.is_none()).then_some(committed..end);
    Ok(Contents { last: last.map(|number| (number, state.into_checkpoint())), unusable })
}

fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(io::Error::other)
}

fn deflate(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes)?;
    encoder.finish()
}

fn inflate(deflated: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    DeflateDecoder::new(deflated).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// What the checkpoints that have been read add up to.
#[derive(Default)]
struct State {
    network: Network,
    operators: BTreeMap<String, OperatorState>,
}

#[derive(Default)]
struct OperatorState {
    head: Patched,
    rows: BTreeMap<Vec<u8>, Patched>,
}

impl State {
    /// Takes the records of one checkpoint.
    fn commit(&mut self, records: impl Iterator<Item = Vec<u8>>) -> io::Result<()> {
        let mut current = None;
        for record in records {
            match parse(&record)? {
                Record::Network(text) => self.network = serde_json::from_str(text)?,
                Record::Gone(name) => drop(self.operators.remove(name)),
                Record::Operator { name, whole, head } => {
                    self.begin(name, whole).head = head.into();
                    current = Some(name.to_string());
                }
                Record::PatchedOperator { name, whole, head } => {
                    patch(&mut self.begin(name, whole).head, parse(&inflate(head)?)?)?;
                    current = Some(name.to_string());
                }
                Record::Rows(rows) => self.owner(current.as_deref())?.set_rows(rows),
                Record::PatchedRows(rows) => self.owner(current.as_deref())?.patch_rows(&inflate(rows)?)?,
                Record::Commit(_) => {}
            }
        }
        Ok(())
    }

    fn begin(&mut self, name: &str, whole: bool) -> &mut OperatorState {
        let operator = self.operators.entry(name.into()).or_default();
        if whole {
            operator.rows.clear();
        }
        operator
    }

    /// The operator whose rows follow.
    fn owner(&mut self, name: Option<&str>) -> io::Result<&mut OperatorState> {
        name.and_then(|name| self.operators.get_mut(name)).ok_or_else(|| io::Error::other("it has rows of no operator"))
    }

    fn into_checkpoint(self) -> Checkpoint {
        let operators = self.operators.into_iter().map(|(name, OperatorState { head, rows })| {
            let rows = rows.into_iter().map(|(key, row)| (key, Some(row.into_bytes()))).collect();
            (name, Saved { head: head.into_bytes(), whole: true, rows })
        });
        Checkpoint { network: self.network, operators: operators.collect() }
    }
}

impl OperatorState {
    fn set_rows(&mut self, rows: Vec<(&[u8], Option<&[u8]>)>) {
        for (key, row) in rows {
            match row {
                Some(row) => self.rows.insert(key.into(), row.into()),
                None => self.rows.remove(key),
            };
        }
    }

    fn patch_rows(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let ((key, change), rest): ((&[u8], Patch), _) =
                postcard::take_from_bytes(bytes).map_err(io::Error::other)?;
            patch(self.rows.entry(key.into()).or_default(), change)?;
            bytes = rest;
        }
        Ok(())
    }
}

fn patch(bytes: &mut Patched, change: Patch) -> io::Result<()> {
    if bytes.push(change) { Ok(()) } else { Err(io::Error::other("it has a patch that does not fit")) }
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
    pub fn create(disk: &dyn Disk, path: &Path, number: u64, whole: Checkpoint) -> io::Result<Self> {
        let writer = RecordWriter::create_private(disk, path, &FORMAT)?;
        let mut log = Self { writer, base_bytes: 0, network: None, heads: BTreeMap::new() };
        log.append(number, &whole.into())?;
        Ok(Self { base_bytes: log.writer.end(), ..log })
    }

    /// Whether it is mostly changes, and longer than `least`. The state has at least `large_bytes` by now.
    pub fn is_overgrown(&self, least: u64, large_bytes: u64) -> bool {
        self.writer.end() > least.max(4 * self.base_bytes.max(large_bytes))
    }

    pub fn append(&mut self, number: u64, changes: &Changes) -> io::Result<()> {
        let checkpoint = &changes.checkpoint;
        if self.network.as_ref() != Some(&checkpoint.network) {
            self.push(&Record::Network(&serde_json::to_string(&checkpoint.network)?))?;
            self.network = Some(checkpoint.network.clone());
        }
        let gone: Vec<_> = self.heads.extract_if(.., |name, _| !checkpoint.operators.contains_key(name)).collect();
        gone.iter().try_for_each(|(name, _)| self.push(&Record::Gone(name)))?;
        for (name, Saved { head, whole, rows }) in &checkpoint.operators {
            let patches = changes.patches.get(name).filter(|patches| !patches.is_empty());
            if !whole && rows.is_empty() && patches.is_none() && self.heads.get(name) == Some(head) {
                continue;
            }
            self.push_operator(name, *whole, head)?;
            let is_large = |row: &&Vec<u8>| row.len() >= LARGE;
            let small = rows.iter().filter(|(_, row)| row.as_ref().filter(is_large).is_none());
            self.push_rows(small.map(|(key, row)| (&key[..], row.as_deref())))?;
            let large = rows.iter().filter_map(|(key, row)| Some((key, Patch::whole(row.as_ref().filter(is_large)?))));
            self.push_patches(large)?;
            let patches = patches.into_iter().flatten();
            self.push_patches(patches.flat_map(|(key, patches)| patches.iter().map(move |patch| (key, patch))))?;
        }
        self.push(&Record::Commit(number))?;
        self.writer.sync()
    }

    fn push_operator(&mut self, name: &str, whole: bool, head: &[u8]) -> io::Result<()> {
        let old = self.heads.insert(name.into(), head.into());
        if head.len() < LARGE {
            return self.push(&Record::Operator { name, whole, head });
        }
        let patch = old.and_then(|old| Patch::between(&old, head)).unwrap_or_else(|| Patch::whole(head));
        let head = &deflate(&postcard::to_stdvec(&patch).map_err(io::Error::other)?)?;
        self.push(&Record::PatchedOperator { name, whole, head })
    }

    fn push_rows<'a>(&mut self, rows: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>) -> io::Result<()> {
        let mut rows = rows.peekable();
        while rows.peek().is_some() {
            let mut chunk = Vec::new();
            let mut bytes = 0;
            while let Some((key, row)) = rows.next_if(|_| bytes < CHUNK_BYTES) {
                bytes += key.len() + row.map_or(0, <[u8]>::len);
                chunk.push((key, row));
            }
            self.push(&Record::Rows(chunk))?;
        }
        Ok(())
    }

    fn push_patches<'a>(&mut self, patches: impl Iterator<Item = (&'a Vec<u8>, impl Serialize)>) -> io::Result<()> {
        let mut patches = patches.peekable();
        while patches.peek().is_some() {
            let mut chunk = Vec::new();
            while let Some(patch) = patches.next_if(|_| chunk.len() < CHUNK_BYTES) {
                chunk = postcard::to_extend(&patch, chunk).map_err(io::Error::other)?;
            }
            self.push(&Record::PatchedRows(&deflate(&chunk)?))?;
        }
        Ok(())
    }

    fn push(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.writer.push(&postcard::to_stdvec(record).map_err(io::Error::other)?)?;
        if self.writer.pending() >= CHUNK_BYTES { self.writer.flush() } else { Ok(()) }
    }
}
