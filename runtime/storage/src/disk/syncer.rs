//! Syncs written files in the background, so that a slow card holds up no tuple.

use super::{Access, Disk};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

#[derive(Default)]
struct Unsynced {
    files: Vec<PathBuf>,
    /// A file was made, and its name is not safe yet.
    folder: bool,
    /// The thread has been asked for a sync that it has not begun.
    is_booked: bool,
}

struct Inner {
    disk: Arc<dyn Disk>,
    folder: PathBuf,
    unsynced: Mutex<Unsynced>,
    failed: Box<dyn Fn(&io::Error) + Send + Sync>,
    /// Held during a sync. It keeps the failure of one that nobody waited for.
    failure: Mutex<Option<io::Error>>,
}

impl Inner {
    /// The file is opened for the sync alone. So the writer need not wait, and a folder at rest holds no second descriptor.
    fn sync_file(&self, path: &Path) -> io::Result<()> {
        match self.disk.open(path, Access::Read) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            file => file?.sync(),
        }
    }

    fn pay(&self) -> io::Result<()> {
        let (files, folder) = {
            let mut unsynced = self.unsynced.lock();
            (std::mem::take(&mut unsynced.files), std::mem::take(&mut unsynced.folder))
        };
        let synced = files.iter().map(|path| self.sync_file(path)).fold(Ok(()), Result::and);
        let named = if folder { self.disk.sync_folder(&self.folder) } else { Ok(()) };
        self.unsynced.lock().folder |= named.is_err();
        synced.and(named)
    }

    fn pay_in_background(&self) {
        let mut failure = self.failure.lock();
        self.unsynced.lock().is_booked = false;
        *failure = self.pay().inspect_err(&self.failed).err().or(failure.take());
    }
}

#[derive(Default)]
struct Bookings {
    /// The folders to sync, by when each is due. The number keeps apart those of one instant.
    due: BTreeMap<(Instant, u64), Weak<Inner>>,
    count: u64,
    closing: bool,
}

#[derive(Default)]
struct Schedule {
    bookings: Mutex<Bookings>,
    changed: Condvar,
}

impl Schedule {
    fn book(&self, folder: &Arc<Inner>, due: Instant) {
        let mut bookings = self.bookings.lock();
        bookings.count += 1;
        let key = (due, bookings.count);
        bookings.due.insert(key, Arc::downgrade(folder));
        self.changed.notify_one();
    }

    fn run(&self) {
        let mut bookings = self.bookings.lock();
        while !bookings.closing {
            match bookings.due.first_key_value().map(|((due, _), _)| *due) {
                None => self.changed.wait(&mut bookings),
                Some(due) if due > Instant::now() => drop(self.changed.wait_until(&mut bookings, due)),
                Some(_) => {
                    let folder = bookings.due.pop_first().and_then(|(_, folder)| folder.upgrade());
                    MutexGuard::unlocked(&mut bookings, || folder.into_iter().for_each(|it| it.pay_in_background()));
                }
            }
        }
    }
}

/// The thread that syncs for all folders, since each backlog has its own. It ends with the last of them.
struct SyncThread {
    schedule: Arc<Schedule>,
    thread: Option<JoinHandle<()>>,
}

static THREAD: Mutex<Weak<SyncThread>> = Mutex::new(Weak::new());

impl SyncThread {
    fn shared() -> io::Result<Arc<Self>> {
        let mut shared = THREAD.lock();
        if let Some(thread) = shared.upgrade() {
            return Ok(thread);
        }
        let schedule = Arc::new(Schedule::default());
        let theirs = schedule.clone();
        let thread =
            std::thread::Builder::new().name("dsm-sync".into()).stack_size(256 << 10).spawn(move || theirs.run())?;
        let thread = Arc::new(Self { schedule, thread: Some(thread) });
        *shared = Arc::downgrade(&thread);
        Ok(thread)
    }
}

impl Drop for SyncThread {
    fn drop(&mut self) {
        self.schedule.bookings.lock().closing = true;
        self.schedule.changed.notify_one();
        drop(self.thread.take().map(JoinHandle::join));
    }
}

/// Has the files of one folder synced `interval` after they were written, and does nothing while none is.
pub struct Syncer {
    inner: Arc<Inner>,
    interval: Duration,
    /// There is none if the interval is zero.
    thread: Option<Arc<SyncThread>>,
}

impl Syncer {
    /// Starts the thread, unless it runs. `failed` hears of each sync that fails there.
    pub fn start(
        disk: Arc<dyn Disk>,
        folder: PathBuf,
        interval: Duration,
        failed: impl Fn(&io::Error) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let thread = (!interval.is_zero()).then(SyncThread::shared).transpose()?;
        let failed = Box::new(failed);
        let inner = Arc::new(Inner { disk, folder, unsynced: Mutex::default(), failed, failure: Mutex::default() });
        Ok(Self { inner, interval, thread })
    }

    /// A file has been written, and perhaps made. Fails if an earlier sync has, since that file can no longer be trusted.
    pub fn written(&self, file: &Path, is_new: bool) -> io::Result<()> {
        {
            let mut unsynced = self.inner.unsynced.lock();
            unsynced.folder |= is_new;
            if unsynced.files.last().is_none_or(|last| last != file) {
                unsynced.files.push(file.into());
            }
            if let Some(thread) = &self.thread
                && !std::mem::replace(&mut unsynced.is_booked, true)
                && let Some(due) = Instant::now().checked_add(self.interval)
            {
                thread.schedule.book(&self.inner, due);
            }
        }
        match self.thread {
            None => self.sync(),
            Some(_) => self.inner.failure.try_lock().and_then(|mut failure| failure.take()).map_or(Ok(()), Err),
        }
    }

    /// Makes safe all that has been written.
    pub fn sync(&self) -> io::Result<()> {
        let mut failure = self.inner.failure.lock();
        let paid = self.inner.pay();
        failure.take().map_or(paid, Err)
    }
}

impl Drop for Syncer {
    /// Waits for a sync that has begun, and leaves nothing for another.
    fn drop(&mut self) {
        let _no_sync = self.inner.failure.lock();
        *self.inner.unsynced.lock() = Unsynced::default();
    }
}
