//! Syncs written files in the background, so that a slow card holds up no tuple.

use super::{Disk, DiskFile};
use parking_lot::{Condvar, Mutex};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// A handle of its own on a file, so that a sync does not wait for the writer, nor the writer for a sync.
pub type SyncHandle = Arc<Mutex<Box<dyn DiskFile>>>;

#[derive(Default)]
struct Unsynced {
    files: Vec<SyncHandle>,
    /// A file was made, and its name is not safe yet.
    folder: bool,
    since: Option<Instant>,
    closing: bool,
}

struct Inner {
    disk: Arc<dyn Disk>,
    folder: PathBuf,
    unsynced: Mutex<Unsynced>,
    changed: Condvar,
    /// Held during a sync. It keeps the failure of one that nobody waited for.
    failure: Mutex<Option<io::Error>>,
}

impl Inner {
    fn pay(&self) -> io::Result<()> {
        let (files, folder) = {
            let mut unsynced = self.unsynced.lock();
            unsynced.since = None;
            (std::mem::take(&mut unsynced.files), std::mem::take(&mut unsynced.folder))
        };
        let synced = files.iter().map(|file| file.lock().sync()).fold(Ok(()), Result::and);
        let named = if folder { self.disk.sync_folder(&self.folder) } else { Ok(()) };
        self.unsynced.lock().folder |= named.is_err();
        synced.and(named)
    }
}

/// Syncs the files of one folder at most `interval` after they were written, and does nothing while none is.
pub struct Syncer {
    inner: Arc<Inner>,
    /// There is none if the interval is zero.
    thread: Option<JoinHandle<()>>,
}

impl Syncer {
    /// Starts the thread. `failed` hears of each sync that fails.
    pub fn start(
        disk: Arc<dyn Disk>,
        folder: PathBuf,
        interval: Duration,
        failed: impl Fn(&io::Error) + Send + 'static,
    ) -> io::Result<Self> {
        let inner = Arc::new(Inner {
            disk,
            folder,
            unsynced: Mutex::default(),
            changed: Condvar::new(),
            failure: Mutex::default(),
        });
        let theirs = inner.clone();
        let run = move || {
            let mut unsynced = theirs.unsynced.lock();
            while !unsynced.closing {
                match unsynced.since.map(|since| interval.saturating_sub(since.elapsed())) {
                    None => theirs.changed.wait(&mut unsynced),
                    Some(Duration::ZERO) => parking_lot::MutexGuard::unlocked(&mut unsynced, || {
                        let mut failure = theirs.failure.lock();
                        *failure = theirs.pay().inspect_err(&failed).err().or(failure.take());
                    }),
                    Some(left) => drop(theirs.changed.wait_for(&mut unsynced, left)),
                }
            }
        };
        let thread = (!interval.is_zero())
            .then(|| std::thread::Builder::new().name("dsm-sync".into()).stack_size(256 << 10).spawn(run));
        Ok(Self { inner, thread: thread.transpose()? })
    }

    /// A file has been written, and perhaps made. Fails if an earlier sync has, since that file can no longer be trusted.
    pub fn written(&self, file: &SyncHandle, is_new: bool) -> io::Result<()> {
        {
            let mut unsynced = self.inner.unsynced.lock();
            unsynced.folder |= is_new;
            if !unsynced.files.last().is_some_and(|last| Arc::ptr_eq(last, file)) {
                unsynced.files.push(file.clone());
            }
            if unsynced.since.is_none() {
                unsynced.since = Some(Instant::now());
                self.inner.changed.notify_one();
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
    fn drop(&mut self) {
        self.inner.unsynced.lock().closing = true;
        self.inner.changed.notify_one();
        drop(self.thread.take().map(JoinHandle::join));
    }
}
