//! The file that `save:` writes and `load:` reads, laid out as `docs/formats.md` says.

use super::column::Column;
use super::label::Predictor;
use super::model::Model;
use super::task::Task;
use super::tree::LeafKind;
use dsm_runtime::disk::{Disk, Entry, Format, RealDisk, RecordReader, RecordWriter};
use dsm_runtime::tuple::Key;
use dsm_runtime::{Error, Result, Type};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

const FORMAT: Format = Format { name: "dtree", magic: *b"dsm-tree", version: 1 };

/// Each key's [`Model`], in postcard.
pub type Models = BTreeMap<Vec<u8>, Vec<u8>>;

/// The name and type of each field that the trees were made for, and the options that their predictions depend on.
#[derive(Serialize, Deserialize)]
pub struct Header {
    pub label: (String, Type),
    pub numeric: Vec<(String, Type)>,
    pub nominal: Vec<(String, Type)>,
    pub key: Vec<(String, Type)>,
    pub leaf: LeafKind,
    pub drift: bool,
    pub memory: u64,
}

impl Header {
    pub fn of(task: &Task, key: &Key) -> Self {
        let field = |column: &Column| (column.name.clone(), column.ty);
        Self {
            label: field(&task.label),
            numeric: task.numeric.iter().map(field).collect(),
            nominal: task.nominal.iter().map(field).collect(),
            key: key.fields().iter().map(|field| (field.name.clone(), field.ty)).collect(),
            leaf: task.settings.leaf,
            drift: task.settings.drift,
            memory: task.settings.memory,
        }
    }
}

pub struct Loaded {
    pub header: Header,
    pub models: Models,
    /// It tells this file from a later one in its place. None if the operator writes that itself.
    pub checksum: Option<u32>,
}

/// Refuses anything but a file of trees.
pub fn open(disk: &dyn Disk, path: &Path) -> Result<RecordReader> {
    let foreign = || Error::new(format!("{} is not a file that `dtree` has saved", path.display()));
    if path.exists() && !path.is_file() {
        return Err(foreign());
    }
    let reader = RecordReader::open(disk, path, &FORMAT)?;
    if reader.version().is_none() { Err(foreign()) } else { Ok(reader) }
}

impl Loaded {
    pub fn read(path: &Path) -> Result<Self> {
        let damaged = || Error::new(format!("{} is damaged or cut short", path.display()));
        let mut reader = open(&RealDisk, path)?;
        let mut checksum = crc32fast::Hasher::new();
        let mut next = || {
            let Entry::Record(_, record) = reader.read()? else { return Err(damaged()) };
            checksum.update(record);
            Ok(record.to_vec())
        };
        let (header, count): (Header, u64) = postcard::from_bytes(&next()?).map_err(|_| damaged())?;
        let models = (0..count).map(|_| Ok((next()?, next()?))).collect::<Result<_>>()?;
        Ok(Self { header, models, checksum: Some(checksum.finalize()) })
    }

    pub fn is_readable<L: Predictor>(&self) -> bool {
        self.models.values().all(|bytes| postcard::from_bytes::<Model<L>>(bytes).is_ok())
    }

    /// This key's tree, with no score yet.
    pub fn model<L: Predictor>(&self, key: &[u8]) -> Option<Model<L>> {
        let mut model: Model<L> = postcard::from_bytes(self.models.get(key)?).ok()?;
        L::clear(&mut model.score);
        Some(model)
    }
}

/// Writes a whole file, and syncs it.
pub fn write(disk: &dyn Disk, path: &Path, header: &Header, models: &Models) -> std::io::Result<()> {
    let mut writer = RecordWriter::create(disk, path, &FORMAT)?;
    writer.push(&postcard::to_stdvec(&(header, models.len() as u64)).map_err(std::io::Error::other)?)?;
    for (key, model) in models {
        writer.push(key)?;
        writer.push(model)?;
    }
    writer.sync()
}
