//! Adds rows to a Parquet file, which stays readable.
//!
//! A write appends a row group and a new footer, and changes no byte before them. So a reader that has found one footer
//! can go on, and after a crash the file is whole up to some footer. Small row groups at the end are written again with the new
//! rows, which keeps them few. Once the old footers and row groups outweigh the rest, the file is copied without them.

use super::failure::guarded;
use super::footer::{FileBytes, MAGIC};
use super::layout::Layout;
use super::leaf::{Leaf, column_reader};
use crate::CHUNK;
use dsm_runtime::OutputFile;
use dsm_runtime::disk::{Access, Disk, DiskFile, folder_of};
use dsm_runtime::tuple::Tuples;
use parquet::file::metadata::{KeyValue, ParquetStatisticsPolicy, RowGroupMetaData};
use parquet::schema::types::SchemaDescPtr;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;
use std::sync::Arc;

/// The key of the note in a footer, which holds its owner and its own offset.
const NOTE: &str = "dsm";
/// A row group with fewer values and bytes is written again with later rows.
const SMALL_VALUES: i64 = 128 << 10;
const SMALL_BYTES: i64 = 1 << 20;
/// Less waste is not worth a copy while the file is being written.
const TOLERATED_WASTE: u64 = 64 << 10;

/// A file up to one of its footers.
pub(super) struct Version {
    pub schema: SchemaDescPtr,
    groups: Vec<RowGroupMetaData>,
    /// What stands for the state folder of the run that wrote it. None if another program did.
    pub owner: Option<u32>,
    pub end: u64,
}

impl Version {
    /// The last whole version, which may be followed by what a crash has left. None if the file is missing or empty.
    pub fn latest(path: &Path) -> io::Result<Option<Self>> {
        let file = match FileBytes::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Ok(file) if file.length == 0 => return Ok(None),
            file => file?,
        };
        match Self::at(&file, file.length) {
            Ok(version) => Ok(Some(version)),
            Err(error) => Self::before(&file, file.length)?.ok_or(error).map(Some),
        }
    }

    /// The oldest of its owner's versions that has at least so many rows. A checkpoint has made that one safe.
    pub fn back_to(mut self, path: &Path, rows: u64) -> io::Result<Self> {
        let file = FileBytes::open(path)?;
        while self.rows() > rows {
            match Self::before(&file, self.end)? {
                Some(older) if older.owner == self.owner && older.rows() >= rows => self = older,
                _ => break,
            }
        }
        Ok(self)
    }

    pub fn rows(&self) -> u64 {
        count_rows(&self.groups)
    }

    fn at(file: &FileBytes, end: u64) -> io::Result<Self> {
        let (metadata, start) = file.footer_at(end, ParquetStatisticsPolicy::KeepAll)?;
        let note = metadata.file_metadata().key_value_metadata().into_iter().flatten().find(|pair| pair.key == NOTE);
        let note = note.and_then(|pair| pair.value.as_deref()?.split_once(' '));
        // A value can hold a Parquet file too, and another program can copy the note.
        let owner = note.filter(|(_, offset)| offset.parse() == Ok(start)).and_then(|(owner, _)| owner.parse().ok());
        Ok(Self {
            schema: metadata.file_metadata().schema_descr_ptr(),
            groups: metadata.row_groups().into(),
            owner,
            end,
        })
    }

    /// The last version that dsm has written and that ends before this offset.
    fn before(file: &FileBytes, mut end: u64) -> io::Result<Option<Self>> {
        while let Some(earlier) = file.magic_before(end)? {
            end = earlier;
            if let Some(version) = Self::at(file, end).ok().filter(|version| version.owner.is_some()) {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }
}

fn count_rows(groups: &[RowGroupMetaData]) -> u64 {
    groups.iter().map(|group| group.num_rows().unsigned_abs()).sum()
}

fn is_small(group: &RowGroupMetaData) -> bool {
    let values: i64 = group.columns().iter().map(|chunk| chunk.num_values()).sum();
    values < SMALL_VALUES && group.total_byte_size() < SMALL_BYTES
}

pub(super) struct Appender {
    output: Arc<OutputFile>,
    file: Box<dyn DiskFile>,
    layout: Layout,
    groups: Vec<RowGroupMetaData>,
    pub owner: u32,
    length: u64,
    /// The size of the footer that ends the file, unless a row group does.
    footer_bytes: Option<u64>,
}

impl Appender {
    /// Goes on after a version of the file, or empties it.
    pub fn open(output: Arc<OutputFile>, layout: Layout, version: Option<Version>, owner: u32) -> io::Result<Self> {
        let mut file = output.open()?;
        let length = version.as_ref().map_or(0, |version| version.end);
        if file.size()? > length {
            file.truncate(length)?;
        }
        let footer_bytes = version.is_some().then_some(0);
        let groups = version.map(|version| version.groups).unwrap_or_default();
        Ok(Self { output, file, layout, groups, owner, length, footer_bytes })
    }

    pub fn rows(&self) -> u64 {
        count_rows(&self.groups)
    }

    pub fn footer_bytes(&self) -> Option<u64> {
        self.footer_bytes
    }

    /// Whether the file has been renamed, removed or changed by someone else.
    pub fn is_disturbed(&self) -> io::Result<bool> {
        Ok(self.output.has_moved() || self.file.size()? != self.length)
    }

    /// Adds tuples. After a failure the file is as it was.
    pub fn append(&mut self, tuples: &[u8], with_footer: bool) -> io::Result<()> {
        let mut rows = Tuples::new(tuples).count() as u64;
        let mut kept = self.groups.len();
        // As in a binary counter, each row is written again only a few times.
        while let Some(last) = self.groups[..kept].last().filter(|last| is_small(last))
            && last.num_rows().unsigned_abs() < 2 * rows
        {
            rows += last.num_rows().unsigned_abs();
            kept -= 1;
        }
        let mut leaves = self.read_back(kept, u64::MAX)?;
        self.layout.shred(tuples, &mut leaves);
        self.write(kept, (rows > 0).then_some(&leaves), with_footer)
    }

    /// Takes away all rows but so many.
    pub fn cut_to(&mut self, rows: u64) -> io::Result<()> {
        if self.rows() <= rows {
            return Ok(());
        }
        let mut left = rows;
        let fits = |group: &&RowGroupMetaData| {
            left.checked_sub(group.num_rows().unsigned_abs()).map(|rest| left = rest).is_some()
        };
        let kept = self.groups.iter().take_while(fits).count();
        let leaves = self.read_back(kept, left)?;
        self.write(kept, (left > 0).then_some(&leaves), true)
    }

    /// At most so many rows, from a row group on.
    fn read_back(&self, from: usize, mut rows: u64) -> io::Result<Vec<Leaf>> {
        let mut leaves = self.layout.empty_leaves();
        for group in &self.groups[from..] {
            let file = Arc::new(FileBytes::open(self.output.written_path())?);
            let count = rows.min(group.num_rows().unsigned_abs());
            rows -= count;
            for (index, leaf) in leaves.iter_mut().enumerate() {
                guarded(|| leaf.read(&mut column_reader(&file, group, index)?, count as usize))?;
                // A column without lists stores no repetitions.
                leaf.repetitions.resize(leaf.definitions.len(), 0);
            }
        }
        Ok(leaves)
    }

    /// Keeps the first row groups, and puts these leaves after them.
    fn write(&mut self, kept: usize, leaves: Option<&Vec<Leaf>>, with_footer: bool) -> io::Result<()> {
        let mut bytes = if self.length == 0 { MAGIC.to_vec() } else { Vec::new() };
        let mut groups = self.groups[..kept].to_vec();
        if let Some(leaves) = leaves {
            groups.push(guarded(|| self.layout.write_group(leaves, self.length, &mut bytes))?);
        }
        let footer = with_footer.then(|| self.footer(&groups, self.length + bytes.len() as u64)).transpose()?;
        bytes.extend(footer.iter().flatten());
        if let Err(error) = self.file.append(&bytes) {
            self.file.truncate(self.length)?;
            return Err(error);
        }
        self.length += bytes.len() as u64;
        self.groups = groups;
        self.footer_bytes = footer.map(|footer| footer.len() as u64);
        Ok(())
    }

    fn footer(&self, groups: &[RowGroupMetaData], offset: u64) -> io::Result<Vec<u8>> {
        let note = KeyValue::new(NOTE.into(), format!("{} {offset}", self.owner));
        let mut bytes = Vec::new();
        guarded(|| self.layout.write_footer(groups, Some(note), &mut bytes))?;
        Ok(bytes)
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.file.sync()
    }

    /// Copies the file without its waste, if there is enough of that. At the end of a run, less is enough.
    pub fn compact(&mut self, disk: &dyn Disk, is_last: bool) -> io::Result<()> {
        let Some(footer) = self.footer_bytes.filter(|bytes| *bytes > 0) else { return Ok(()) };
        let used = self.groups.iter().map(|group| group.compressed_size().unsigned_abs()).sum::<u64>() + footer;
        let tolerated = if is_last { used / 8 } else { used.max(TOLERATED_WASTE) };
        if self.length.saturating_sub(used) <= tolerated {
            return Ok(());
        }
        let target = self.output.written_path().canonicalize()?;
        let mut name = OsString::from(".");
        name.extend([target.file_name().unwrap_or_default(), ".dsm-copy".as_ref()]);
        let copy = target.with_file_name(name);
        // A file that cannot be replaced, or whose disk has no room for the copy, is only larger than it need be.
        let Ok((groups, length)) =
            self.copy(disk, &target, &copy).and_then(|it| disk.rename(&copy, &target).map(|()| it))
        else {
            let _ = disk.remove(&copy);
            return Ok(());
        };
        self.groups = groups;
        self.length = length;
        self.file = self.output.open()?;
        // Not every file system can sync a folder.
        let _ = disk.sync_folder(folder_of(&target));
        Ok(())
    }

    /// Gives the row groups of the copy, and its length.
    fn copy(&self, disk: &dyn Disk, original: &Path, copy: &Path) -> io::Result<(Vec<RowGroupMetaData>, u64)> {
        let metadata = original.metadata()?;
        if metadata.nlink() > 1 {
            return Err(io::Error::other("it has other names"));
        }
        let mut file = disk.open(copy, Access::Private)?;
        chown(copy, Some(metadata.uid()), Some(metadata.gid()))?;
        std::fs::set_permissions(copy, metadata.permissions())?;
        let mut bytes = MAGIC.to_vec();
        let mut length = bytes.len() as u64;
        let mut groups = Vec::new();
        for group in &self.groups {
            groups.push(guarded(|| self.layout.moved(group, length))?);
            for (start, size) in group.columns().iter().map(|chunk| chunk.byte_range()) {
                for from in (start..start + size).step_by(CHUNK) {
                    let end = bytes.len();
                    bytes.resize(end + CHUNK.min((start + size - from) as usize), 0);
                    self.file.read_at(from, &mut bytes[end..])?;
                    if bytes.len() >= CHUNK {
                        file.append(&bytes)?;
                        bytes.clear();
                    }
                }
                length += size;
            }
        }
        let footer = self.footer(&groups, length)?;
        bytes.extend(&footer);
        file.append(&bytes)?;
        file.sync()?;
        Ok((groups, length + footer.len() as u64))
    }
}
