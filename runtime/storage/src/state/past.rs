//! The folder `past`: files that recovery no longer needs, and that are kept so that the past can be replayed.
//!
//! They get there by being renamed, so keeping them writes no data. Nothing here can fail a run.

use super::Checkpoint;
use super::log;
use crate::disk::RecordReader;
use dsm_model::{Error, Result};
use serde::{Deserialize, Serialize};
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// The name of the folder, below the state folder.
pub const PAST: &str = "past";
/// Files stay this much longer than they are wanted, since a replay starts at a checkpoint before its span.
const MARGIN: Duration = Duration::from_secs(3600);
/// The past takes at most one part in so many of the room that would be free without it.
const SHARE_OF_ROOM: u64 = 4;

/// How much of the past is kept.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// For how long.
    pub time: Duration,
    /// In at most so many bytes.
    pub bytes: u64,
}

/// Where a checkpoint stands in time. It is the head of the entry [`Mark::NAME`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// The number of the first checkpoint since the last start, edit or gap in the journal.
    pub era: u64,
    /// The arrival time.
    pub taken: i64,
    /// The same if a source is live, and otherwise the furthest clock of any source.
    pub clock: i64,
    /// The end of the journal.
    pub journal: u64,
    /// Where in the journal the era before ended.
    pub last_era_ended: u64,
    /// How many milliseconds are kept.
    pub keep: i64,
    /// A source runs on the arrival clock.
    pub is_live: bool,
    /// The run ended with this checkpoint.
    pub is_last: bool,
    /// All input had ended.
    pub has_ended: bool,
    /// The journal lacks some input from before this checkpoint.
    pub follows_gap: bool,
}

impl Mark {
    /// The name under which a checkpoint holds it.
    pub const NAME: &str = "\0mark";

    pub(super) fn of(checkpoint: &Checkpoint) -> Option<Self> {
        postcard::from_bytes(&checkpoint.operators.get(Self::NAME)?.head).ok()
    }
}

/// Whether a run has this state folder.
pub fn is_in_use(state: &Path) -> bool {
    File::open(state.join("lock")).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

/// Makes the folder, for its owner alone.
pub(super) fn create(state: &Path) -> PathBuf {
    let folder = state.join(PAST);
    let _ = DirBuilder::new().mode(0o700).create(&folder);
    folder
}

/// Removes the oldest files, until the rest are within the retention. Without one, it removes all.
pub(super) fn trim(state: &Path, retention: Option<Retention>) {
    let folder = state.join(PAST);
    let Ok(entries) = fs::read_dir(&folder) else { return };
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len().max(metadata.blocks() * 512), entry.path()))
    };
    let mut files: Vec<(SystemTime, u64, PathBuf)> = entries.filter_map(|entry| describe(entry.ok()?)).collect();
    files.sort();
    let mut bytes: u64 = files.iter().map(|(_, bytes, _)| bytes).sum();
    let free = rustix::fs::statvfs(&folder).map_or(u64::MAX, |system| system.f_bavail.saturating_mul(system.f_frsize));
    let Retention { time, bytes: limit } = retention.unwrap_or(Retention { time: Duration::ZERO, bytes: 0 });
    let limit = limit.min(free.saturating_add(bytes) / SHARE_OF_ROOM);
    for (written, size, path) in files {
        let is_old = written.elapsed().is_ok_and(|age| age > time.saturating_add(MARGIN));
        if (is_old || bytes > limit || retention.is_none()) && fs::remove_file(path).is_ok() {
            bytes -= size;
        }
    }
}

#[derive(Clone)]
enum Holder {
    /// One of the two that a run writes to. It is held open, since the run may put another under its name.
    Current(Arc<File>),
    Retired,
}

/// A checkpoint that a state folder still has.
#[derive(Clone)]
pub struct KeptCheckpoint {
    /// Its number.
    pub number: u64,
    /// Where it stands in time.
    pub mark: Mark,
    path: Arc<Path>,
    holder: Holder,
}

impl KeptCheckpoint {
    /// All that have a mark, oldest first. It takes no lock and changes nothing, so a run may be using the folder.
    pub fn list(state: &Path) -> Result<Vec<Self>> {
        let mut files = Vec::new();
        // A file that is retired meanwhile is then found twice, and never missed.
        for name in super::disk_store::NAMES {
            let path = state.join(name);
            match File::open(&path) {
                Ok(file) => files.push((path, Holder::Current(file.into()))),
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                Err(error) => return Err(Error::io(format_args!("cannot read {}", path.display()), &error)),
            }
        }
        let retired = fs::read_dir(state.join(PAST)).into_iter().flatten().flatten();
        let retired = retired.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"checkpoints-"));
        files.extend(retired.map(|entry| (entry.path(), Holder::Retired)));

        let mut kept = Vec::new();
        for (path, holder) in files {
            let path: Arc<Path> = path.into();
            let reader = match read(&path, &holder) {
                Err(_) if !path.exists() => continue,
                reader => reader?,
            };
            let marks = log::marks(reader)?.into_iter();
            kept.extend(marks.map(|(number, mark)| Self { number, mark, path: path.clone(), holder: holder.clone() }));
        }
        // After damage, a run goes back to an earlier checkpoint and uses the next number again.
        kept.sort_by_key(|kept| (kept.number, std::cmp::Reverse(kept.mark.taken)));
        kept.dedup_by_key(|kept| kept.number);
        Ok(kept)
    }

    /// Reads it.
    pub fn load(&self) -> Result<Checkpoint> {
        let last = log::read_up_to(read(&self.path, &self.holder)?, &self.path, self.number)?.last;
        let found = last.filter(|(number, _)| *number == self.number);
        found.map(|(_, checkpoint)| checkpoint).ok_or_else(|| Error::new(format!("{} is damaged", self.path.display())))
    }
}

fn read(path: &Path, holder: &Holder) -> Result<RecordReader> {
    let unreadable = |error| Error::io(format_args!("cannot read {}", path.display()), &error);
    match holder {
        Holder::Current(file) => RecordReader::buffered(file.try_clone().map_err(unreadable)?, path, &log::FORMAT),
        Holder::Retired => RecordReader::buffered(File::open(path).map_err(unreadable)?, path, &log::FORMAT),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_files_go_first_by_age_and_by_size() {
        let state = tempfile::tempdir().unwrap();
        let folder = create(state.path());
        for hours in [1, 5, 20, 60] {
            let mut file = File::create(folder.join(hours.to_string())).unwrap();
            std::io::Write::write_all(&mut file, &[1; 1 << 16]).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
        }
        let left = |retention| {
            trim(state.path(), retention);
            ["1", "5", "20", "60"].into_iter().filter(|name| folder.join(name).exists()).collect::<Vec<_>>()
        };
        let time = Duration::from_secs(48 * 3600);
        assert_eq!(left(Some(Retention { time, bytes: u64::MAX })), ["1", "5", "20"]);
        assert_eq!(left(Some(Retention { time, bytes: 150_000 })), ["1", "5"]);
        assert!(left(None).is_empty());
    }
}
