//! Keeps checkpoints in a folder.
//!
//! Two files take them in turn, and neither needs the other. So whatever happens to the file that is being written, the
//! checkpoint before is whole. The price is that a row which changes once is written twice.

use super::changes::{Changes, LargeRows};
use super::log::{self, Log};
use super::{Checkpoint, Mark, StateFolder, StateStore, past};
use crate::disk::{Disk, Lock};
use dsm_model::{Error, Result};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) const NAMES: [&str; 2] = ["checkpoint.a", "checkpoint.b"];
/// A file is written under this name until its first checkpoint is safe.
const UNFINISHED: &str = "checkpoint.new";
/// A shorter file is not worth compacting.
const COMPACT_FROM: u64 = 1 << 20;
/// A file that is replaced is kept for the past only if none has been for so many milliseconds, or if an era begins in it.
const RETIRE_EVERY: i64 = 30 * 60_000;

struct Slot {
    path: PathBuf,
    /// Its last checkpoint; 0 if it has none.
    number: u64,
    /// None if it must be written anew.
    log: Option<Log>,
    damaged: bool,
    /// It may hold the first checkpoint of an era.
    begins_era: bool,
}

/// The store behind `--state`.
pub struct DiskStore {
    disk: Arc<dyn Disk>,
    folder: Arc<StateFolder>,
    /// The one with the newest checkpoint is last.
    slots: [Slot; 2],
    /// What the newest checkpoint changed, which the other slot lacks. None if that is everything.
    owed: Option<Changes>,
    large: LargeRows,
    /// What was read on opening, until it is loaded.
    found: Option<Checkpoint>,
    compact_from: u64,
    /// That of the checkpoint in hand.
    mark: Mark,
    /// When a file was last kept for the past.
    retired: i64,
    _lock: Lock,
}

impl DiskStore {
    /// Makes the folder if need be, locks it, and finds the newest whole checkpoint. `warn` hears of any damage.
    pub fn open(disk: Arc<dyn Disk>, path: &Path, warn: &dyn Fn(&str)) -> Result<Self> {
        let unusable = |error| Error::io(format_args!("cannot keep state in {}", path.display()), &error);
        if !path.is_dir() {
            disk.create_folder(path).map_err(unusable)?;
            // State holds readings and `--set` values. Some file systems have no permissions.
            let _ = std::fs::set_permissions(path, PermissionsExt::from_mode(0o700));
        }
        let in_use = || Error::new(format!("the state in {} is in use by another dsm", path.display()));
        let lock = disk.lock(&path.join("lock")).map_err(unusable)?.ok_or_else(in_use)?;
        // Whoever can open the lock can take it.
        let _ = std::fs::set_permissions(path.join("lock"), PermissionsExt::from_mode(0o600));
        let present = disk.list(path).map_err(unusable)?;
        let slot = |name| Slot { path: path.join(name), number: 0, log: None, damaged: false, begins_era: true };
        let mut slots = NAMES.map(slot);
        let (mut newest, mut found) = (0, None);
        for slot in slots.iter_mut().filter(|slot| present.contains(&slot.path)) {
            let contents = log::read(&*disk, &slot.path)?;
            if let Some(range) = contents.unusable {
                let (file, from, to) = (slot.path.display(), range.start, range.end);
                let what = if to == 0 { "empty".into() } else { format!("torn or damaged in bytes {from} to {to}") };
                warn(&format!("warning: {file} is {what}"));
                slot.damaged = true;
            }
            slot.number = contents.last.as_ref().map_or(0, |(number, _)| *number);
            if slot.number > newest {
                (newest, found) = (slot.number, contents.last.map(|(_, checkpoint)| checkpoint));
            }
        }
        if found.is_none() && slots.iter().any(|slot| slot.damaged) {
            return Err(Error::new(format!(
                "no checkpoint in {} can be read; move that folder away to start afresh",
                path.display()
            )));
        }
        if found.is_none() {
            // The numbers of checkpoints start again, so what is left of an earlier past would mix with the new.
            past::trim(path, None);
        }
        slots.sort_by_key(|slot| (slot.number, !slot.damaged));
        let folder = Arc::new(StateFolder::new(path));
        folder.fill_reserve();
        let disk = folder.with_reserve(disk);
        let large = LargeRows::default();
        let mut store = Self {
            disk,
            folder,
            slots,
            owed: None,
            large,
            found,
            compact_from: COMPACT_FROM,
            mark: Mark::default(),
            retired: 0,
            _lock: lock,
        };
        if store.slots[0].damaged {
            let aside = store.set_aside().map_err(unusable)?;
            warn(&format!("warning: it is set aside as {}, and checkpoint {newest} is used", aside.display()));
        }
        store.announce();
        Ok(store)
    }

    /// The folder, for `Options::state`.
    pub fn folder(&self) -> Arc<StateFolder> {
        self.folder.clone()
    }

    /// Compacts files from this length, so that a short test sees it happen.
    pub fn compacting_from(self, bytes: u64) -> Self {
        Self { compact_from: bytes, ..self }
    }

    fn announce(&self) {
        let [older, newest] = self.slots.each_ref().map(|slot| slot.number);
        self.folder.set_kept(if older == 0 { newest } else { older }, newest);
    }

    /// Gives the older slot's file a name that nothing has.
    fn set_aside(&mut self) -> io::Result<PathBuf> {
        let (slot, present) = (&mut self.slots[0], self.disk.list(self.folder.path())?);
        let mut names = (1..).map(|count| slot.path.with_added_extension(format!("damaged-{count}")));
        let aside = names.find(|name| !present.contains(name)).unwrap_or_default();
        self.disk.rename(&slot.path, &aside)?;
        (slot.number, slot.damaged) = (0, false);
        Ok(aside)
    }

    /// Replaces the older slot's file.
    fn rewrite(&mut self, number: u64, whole: Checkpoint) -> io::Result<Log> {
        let unfinished = self.folder.path().join(UNFINISHED);
        // On a full disk, half a file would take the space that others need.
        let log = Log::create(&*self.disk, &unfinished, number, whole)
            .inspect_err(|_| drop(self.disk.remove(&unfinished)))?;
        if self.slots[0].damaged {
            self.set_aside()?;
        }
        self.retire_older();
        self.disk.rename(&unfinished, &self.slots[0].path)?;
        self.slots[0].begins_era = false;
        self.disk.sync_folder(self.folder.path())?;
        Ok(log)
    }

    /// Keeps the older slot's file for the past. A crash may then leave only the other, which has the newest checkpoint.
    fn retire_older(&mut self) {
        let Slot { path, number, begins_era, .. } = &self.slots[0];
        let is_wanted = *number > 0 && (*begins_era || (self.mark.taken - self.retired).abs() >= RETIRE_EVERY);
        if is_wanted && self.folder.retire(path, &format!("checkpoints-{number:010}-{}.log", self.mark.taken)) {
            self.retired = self.mark.taken;
        }
    }

    /// The newest checkpoint, from its file.
    fn read_back(&self) -> Result<Checkpoint> {
        let Slot { path, number, .. } = &self.slots[1];
        let last = log::read(&*self.disk, path)?.last.filter(|(found, _)| found == number);
        last.map(|(_, checkpoint)| checkpoint).ok_or_else(|| Error::new(format!("{} is damaged", path.display())))
    }

    fn write(&mut self, number: u64, checkpoint: Checkpoint) -> Result<()> {
        let owed = self.owed.take();
        let is_whole = checkpoint.is_whole();
        let mut changes = self.large.shorten(checkpoint);
        let owed_next = (!is_whole).then(|| changes.clone());
        let log = self.slots[0].log.take().filter(|log| !log.is_overgrown(self.compact_from, self.large.bytes()));
        let written = match log.zip(owed) {
            Some((mut log, owed)) if !is_whole => {
                changes.lay_over(owed);
                log.append(number, &changes).map(|()| log)
            }
            _ => {
                let mut checkpoint = self.large.lengthen(changes);
                if !is_whole {
                    checkpoint.lay_over(self.read_back().inspect_err(|_| self.slots[1].damaged = true)?);
                }
                checkpoint.make_whole();
                self.rewrite(number, checkpoint)
            }
        };
        let slot = &mut self.slots[0];
        let log = written.map_err(|error| Error::io(format_args!("cannot write {}", slot.path.display()), &error))?;
        (slot.log, slot.number, self.owed) = (Some(log), number, owed_next);
        slot.begins_era |= self.mark.era == number;
        self.slots.swap(0, 1);
        Ok(())
    }
}

impl StateStore for DiskStore {
    fn commit(&mut self, checkpoint: Checkpoint) -> Result<()> {
        self.found = None;
        self.mark = Mark::of(&checkpoint).unwrap_or_default();
        let number = self.slots[1].number + 1;
        // The first has none before it to fall back on, so both files get it.
        let first = if number == 1 { self.write(number, checkpoint.clone()) } else { Ok(()) };
        let written = first.and_then(|()| self.write(number, checkpoint));
        past::trim(self.folder.path(), self.folder.retention());
        self.folder.fill_reserve();
        written?;
        self.announce();
        Ok(())
    }

    fn load(&mut self) -> Result<Option<Checkpoint>> {
        match self.found.take() {
            None if self.slots[1].number > 0 => self.read_back().map(Some),
            found => Ok(found),
        }
    }
}
