//! A disk that fails where a test says, and forgets what was not synced.

use dsm_runtime::disk::{Access, Disk, DiskFile, Lock, RealDisk, folder_of};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

/// What goes wrong at a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It fails, and has no effect.
    Fail,
    /// It fails, but half of a write is stored, and any other step takes effect.
    Tear,
    /// Half of a write is stored. Until [`FaultyDisk::mend`], what needs space fails for lack of it.
    Full,
    /// As `Tear`, and then every step fails until [`FaultyDisk::mend`] or a power cut, as if the process had died.
    Crash,
}

impl Fault {
    /// Every fault.
    pub const ALL: [Self; 4] = [Self::Fail, Self::Tear, Self::Full, Self::Crash];
}

/// Works on real files, which a test can read as usual. It counts each create, append, truncate, sync, rename and remove
/// as a step. Its clones are the same disk.
#[derive(Clone, Default)]
pub struct FaultyDisk(Arc<Mutex<Model>>);

#[derive(Default)]
struct Model {
    steps: u64,
    written: u64,
    planned: Option<(u64, Fault)>,
    lasting: Option<Fault>,
    power_cuts: u64,
    room: Option<u64>,
    /// Every file that has been touched.
    files: Vec<Contents>,
    /// The file that each path names now, and the one that it named when its folder was last synced.
    names: BTreeMap<PathBuf, (Option<usize>, Option<usize>)>,
}

#[derive(Default)]
struct Contents {
    now: Vec<u8>,
    synced: Vec<u8>,
}

impl Model {
    /// Takes a step. The work is told whether it is torn.
    fn step<T>(&mut self, needs_space: bool, work: impl FnOnce(&mut Self, bool) -> io::Result<T>) -> io::Result<T> {
        let fault = self.planned.filter(|(step, _)| *step == self.steps).map(|(_, fault)| fault);
        self.steps += 1;
        let lasting = self.lasting;
        self.lasting = fault.filter(|fault| matches!(fault, Fault::Full | Fault::Crash)).or(lasting);
        let broken = || Err(io::Error::other("the disk failed"));
        let full = || Err(rustix::io::Errno::NOSPC.into());
        match (lasting, fault) {
            (Some(Fault::Crash), _) | (_, Some(Fault::Fail)) => broken(),
            (Some(Fault::Full), _) if needs_space => full(),
            (_, Some(Fault::Full)) if needs_space => work(self, true).and(full()),
            (_, Some(Fault::Tear | Fault::Crash)) => work(self, true).and(broken()),
            _ => work(self, false),
        }
    }

    /// The file at a path. One that was there before this disk came to it counts as synced.
    fn name(&mut self, path: &Path) -> &mut Option<usize> {
        let entry = self.names.entry(path.into()).or_insert_with(|| {
            let file = fs::read(path).ok().map(|now| {
                self.files.push(Contents { synced: now.clone(), now });
                self.files.len() - 1
            });
            (file, file)
        });
        &mut entry.0
    }
}

impl FaultyDisk {
    /// How many steps have been tried, and so the number of the next.
    pub fn steps(&self) -> u64 {
        self.0.lock().steps
    }

    /// How many bytes have been appended.
    pub fn bytes_written(&self) -> u64 {
        self.0.lock().written
    }

    /// Plans a fault for the step with this number.
    pub fn fail_at(&self, step: u64, fault: Fault) {
        self.0.lock().planned = Some((step, fault));
    }

    /// Says from now on that so many bytes are free. No step fails for it.
    pub fn report_room(&self, bytes: u64) {
        self.0.lock().room = Some(bytes);
    }

    /// Every step fails from now on, as if the process had died between two.
    pub fn die(&self) {
        let mut model = self.0.lock();
        (model.planned, model.lasting) = (None, Some(Fault::Crash));
    }

    /// Whether a power cut would lose nothing.
    pub fn is_synced(&self) -> bool {
        let model = self.0.lock();
        let is_whole = |file: usize| model.files[file].now == model.files[file].synced;
        model.names.values().all(|(now, synced)| now == synced && now.is_none_or(is_whole))
    }

    /// No step fails from now on, and nothing is lost.
    pub fn mend(&self) {
        let mut model = self.0.lock();
        (model.planned, model.lasting) = (None, None);
    }

    /// Loses all that was not synced, and mends the disk. Files that were open can no longer be written.
    pub fn power_cut(&self) {
        self.cut(|_| 0);
    }

    /// As [`power_cut`](Self::power_cut), but some of what was not synced survives: names, and the starts of appends, which
    /// may be followed by zeros.
    pub fn power_cut_seeded(&self, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        self.cut(|most| random.usize(..=most));
    }

    fn cut(&self, mut up_to: impl FnMut(usize) -> usize) {
        let mut model = self.0.lock();
        (model.planned, model.lasting, model.power_cuts) = (None, None, model.power_cuts + 1);
        let (files, names_survive) = (std::mem::take(&mut model.files), up_to(1) == 1);
        for (path, (now, synced)) in std::mem::take(&mut model.names) {
            let Some(Contents { now, synced }) = if names_survive { now } else { synced }.map(|file| &files[file])
            else {
                drop(fs::remove_file(path));
                continue;
            };
            let tail = now.strip_prefix(&synced[..]).unwrap_or_default();
            let kept = up_to(tail.len());
            let bytes = [synced, &tail[..kept], &vec![0; up_to(1) * (tail.len() - kept)]].concat();
            fs::write(path, bytes).expect("the test's folder is writable");
        }
    }
}

impl Disk for FaultyDisk {
    fn room(&self, _: &Path) -> Option<u64> {
        self.0.lock().room
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        if access == Access::Read {
            let real = RealDisk.open(path, access)?;
            let model = self.0.lock();
            return Ok(match model.names.get(path).and_then(|(now, _)| *now) {
                Some(file) => Box::new(FaultyFile { disk: self.clone(), real, file, power_cuts: model.power_cuts }),
                None => real,
            });
        }
        let mut model = self.0.lock();
        let known = *model.name(path);
        let open = |model: &mut Model, _| -> io::Result<Box<dyn DiskFile>> {
            let real = RealDisk.open(path, access)?;
            let file = known.unwrap_or_else(|| {
                model.files.push(Contents::default());
                model.files.len() - 1
            });
            *model.name(path) = Some(file);
            if access != Access::Append {
                model.files[file].now.clear();
            }
            Ok(Box::new(FaultyFile { disk: self.clone(), real, file, power_cuts: model.power_cuts }))
        };
        if known.is_some() && access == Access::Append {
            open(&mut model, false)
        } else {
            model.step(known.is_none(), open)
        }
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.0.lock().step(false, |model, _| {
            let (file, _) = (*model.name(from), *model.name(to));
            RealDisk.rename(from, to)?;
            *model.name(from) = None;
            *model.name(to) = file;
            Ok(())
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.lock().step(false, |model, _| {
            let name = model.name(path);
            RealDisk.remove(path).map(|()| *name = None)
        })
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        RealDisk.list(folder)
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        if folder.is_dir() { Ok(()) } else { self.0.lock().step(true, |_, _| fs::create_dir_all(folder)) }
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        self.0.lock().step(false, |model, _| {
            let names = model.names.iter_mut().filter(|(path, _)| folder_of(path) == folder);
            names.for_each(|(_, (now, synced))| *synced = *now);
            Ok(())
        })
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        RealDisk.lock(path)
    }
}

struct FaultyFile {
    disk: FaultyDisk,
    real: Box<dyn DiskFile>,
    file: usize,
    power_cuts: u64,
}

impl FaultyFile {
    fn step(
        &mut self,
        needs_space: bool,
        work: impl FnOnce(&mut dyn DiskFile, &mut Contents, bool) -> io::Result<usize>,
    ) -> io::Result<()> {
        let mut model = self.disk.0.lock();
        if model.power_cuts != self.power_cuts {
            return Err(io::Error::other("the file was opened before a power cut"));
        }
        model.step(needs_space, |model, torn| {
            model.written += work(&mut *self.real, &mut model.files[self.file], torn)? as u64;
            Ok(())
        })
    }
}

impl DiskFile for FaultyFile {
    fn size(&self) -> io::Result<u64> {
        self.real.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.real.read_at(offset, buffer)
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.step(true, |real, contents, torn| {
            let bytes = if torn { &bytes[..bytes.len() / 2] } else { bytes };
            contents.now.extend_from_slice(bytes);
            real.append(bytes).map(|()| bytes.len())
        })
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.step(false, |real, contents, _| {
            contents.now.resize(length as usize, 0);
            real.truncate(length).map(|()| 0)
        })
    }

    fn sync(&mut self) -> io::Result<()> {
        self.step(false, |_, contents, _| {
            contents.synced.clone_from(&contents.now);
            Ok(0)
        })
    }
}
