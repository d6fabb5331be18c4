//! An archive that this process writes: the tuples that are not yet on disk, and the thread that takes them there.
//!
//! Every tuple has a sequence number from the moment that it is appended. It stays in memory until it has been synced, so a
//! follower finds each number in one place or the other, and never waits for the disk.

use super::Folder;
use super::rows::Rows;
use super::writer::{Position, Retention, SHARES, Writer};
use dsm_runtime::{ArrivalClock, Context, Error, Health, Reporter, Result, Waker, time};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// A block is full at this many bytes of tuples.
const BLOCK: usize = 256 << 10;
/// This many bytes are written without waiting for the flush interval.
const BURST: usize = 2 << 20;
/// With this many bytes waiting, a disk that works slows the stream, and one that fails loses the oldest.
const MAX_WAITING: usize = 8 << 20;
/// How long a disk that has failed is left alone.
const RETRY: Duration = Duration::from_secs(1);
/// The least and the most milliseconds between two looks for old tuples, while none is written.
const SWEEP: (u64, u64) = (1000, 3_600_000);

#[derive(Clone, Copy, Default)]
pub(super) struct Settings {
    pub retention: Retention,
    pub flush: Duration,
    /// The stream's time runs on in silence, though its clock moves only when something waits for it.
    pub is_live: bool,
}

impl Settings {
    /// How often to look for old tuples, if they can grow old while nothing is written.
    fn sweep(&self) -> Option<Duration> {
        let age = self.retention.age.filter(|_| self.is_live)?;
        Some(Duration::from_millis((age as u64 / SHARES).clamp(SWEEP.0, SWEEP.1)))
    }
}

/// A manager's open archives. An edited `archive` takes over from the one before it, without a second lock.
#[derive(Default)]
struct Stores(Mutex<HashMap<PathBuf, Weak<Store>>>);

struct StoreState {
    /// Blocks that wait for the disk, oldest first.
    full: VecDeque<Arc<Rows>>,
    filling: Option<Rows>,
    /// The bytes in both.
    waiting: usize,
    next: u64,
    /// When the thread next writes.
    due: Option<Instant>,
    /// How many writes it has begun, and how many it has ended.
    rounds: (u64, u64),
    /// Why the last write failed.
    failure: Option<Error>,
    /// Tuples have been dropped since then.
    dropping: bool,
    closing: bool,
    stream: Stream,
    feeders: usize,
    followers: Vec<Weak<Follower>>,
    settings: Settings,
    reporter: Reporter,
}

struct Shared {
    state: Mutex<StoreState>,
    work: Condvar,
    done: Condvar,
    writer: Mutex<Writer>,
    folder: Folder,
    wall: Arc<ArrivalClock>,
    health: Health,
}

pub(super) struct Store {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

/// Where the live stream stands.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    /// Its first clock, while no tuple carries that.
    pub began: Option<i64>,
    pub clock: i64,
}

/// A reader in this process. Retention by age spares what it has yet to read.
pub(super) struct Follower {
    waker: Waker,
    next: AtomicU64,
    /// The number that a restart may take it back to.
    saved: AtomicU64,
}

impl Follower {
    /// It needs nothing more.
    pub fn leave(&self) {
        self.next.store(u64::MAX, Relaxed);
    }

    /// A restart may need the tuples from this number on.
    pub fn may_return_to(&self, number: u64) {
        self.saved.store(number, Relaxed);
    }

    fn needs(&self) -> u64 {
        self.next.load(Relaxed).min(self.saved.load(Relaxed))
    }
}

/// Where a sequence number is to be found.
pub(super) enum Found {
    /// On disk, as are all before this one.
    OnDisk(u64),
    InMemory(Arc<Rows>),
    /// It is yet to come, unless the stream has ended.
    Nowhere {
        stream: Stream,
        ended: bool,
    },
}

impl Store {
    pub fn open(folder: &Folder, context: &Context) -> Result<Arc<Self>> {
        let key = Writer::make(folder)?;
        let stores = context.services.get::<Stores>();
        let mut stores = stores.0.lock();
        stores.retain(|_, store| store.strong_count() > 0);
        if let Some(store) = stores.get(&key).and_then(Weak::upgrade) {
            return Ok(store);
        }
        let writer = Writer::open(folder.clone(), &warner(&context.reporter))?;
        let state = StoreState {
            full: VecDeque::new(),
            filling: None,
            waiting: 0,
            next: writer.next(),
            due: None,
            rounds: (0, 0),
            failure: None,
            dropping: false,
            closing: false,
            stream: Stream { began: None, clock: time::MIN },
            feeders: 0,
            followers: Vec::new(),
            settings: Settings::default(),
            reporter: context.reporter.clone(),
        };
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            work: Condvar::new(),
            done: Condvar::new(),
            writer: Mutex::new(writer),
            folder: folder.clone(),
            wall: context.clock.clone(),
            health: context.health.clone(),
        });
        let served = shared.clone();
        let thread = std::thread::Builder::new().name("dsm-archive".into()).spawn(move || served.serve());
        let thread = thread.map_err(|error| Error::io("cannot start a thread", &error))?;
        let store = Arc::new(Self { shared, thread: Some(thread) });
        stores.insert(key, Arc::downgrade(&store));
        Ok(store)
    }

    pub fn folder(&self) -> &Folder {
        &self.shared.folder
    }

    /// The stream has not ended while any appender lasts. Its settings apply from its first use, so a change that is refused
    /// alters nothing.
    pub fn appender(&self, settings: Settings, reporter: &Reporter) -> Appender {
        self.shared.state.lock().feeders += 1;
        Appender { shared: self.shared.clone(), unused: Some((settings, reporter.clone())), counted: true }
    }

    pub fn follower(&self, waker: &Waker) -> Arc<Follower> {
        let follower =
            Arc::new(Follower { waker: waker.clone(), next: AtomicU64::new(0), saved: AtomicU64::new(u64::MAX) });
        let followers = &mut self.shared.state.lock().followers;
        followers.retain(|follower| follower.strong_count() > 0);
        followers.push(Arc::downgrade(&follower));
        follower
    }

    /// Finds the tuple with this number. The follower is woken when there is news.
    pub fn find(&self, number: u64, follower: &Follower) -> Found {
        follower.next.store(number, Relaxed);
        let state = self.shared.state.lock();
        let in_memory = state.unwritten().next().map_or(state.next, |rows| rows.first);
        if number < in_memory {
            return Found::OnDisk(in_memory);
        }
        if let Some(rows) = state.full.iter().find(|rows| number < rows.end()) {
            return Found::InMemory(rows.clone());
        }
        match state.filling.as_ref().filter(|rows| number < rows.end()) {
            Some(filling) => {
                let mut rows = Rows::new(number, &filling.schema);
                rows.extend(filling, (number - filling.first) as usize);
                Found::InMemory(Arc::new(rows))
            }
            None => Found::Nowhere { stream: state.stream, ended: state.feeders == 0 },
        }
    }

    /// The number that the next tuple gets.
    pub fn next(&self) -> u64 {
        self.shared.state.lock().next
    }

    /// The clock of the live stream.
    pub fn clock(&self) -> i64 {
        self.shared.state.lock().stream.clock
    }

    /// Whether the disk has failed for so long that tuples are being dropped.
    pub fn is_dropping(&self) -> bool {
        self.shared.state.lock().dropping
    }

    /// Waits until all that was appended is on disk, or the disk has refused it.
    pub fn flush(&self) -> Result<()> {
        let mut state = self.shared.state.lock();
        let round = state.rounds.0 + 1;
        while state.waiting > 0 && state.rounds.1 < round {
            self.shared.write_by(&mut state, Instant::now());
            self.shared.done.wait(&mut state);
        }
        let count: usize = state.unwritten().map(Rows::len).sum();
        let failure = state.failure.as_ref().filter(|_| count > 0);
        failure.map_or(Ok(()), |error| Err(Error::new(format!("{error}; {count} tuples are not stored"))))
    }

    /// What a checkpoint holds: the end of the archive, and the stream's clock.
    pub fn position(&self) -> (Position, i64) {
        let run = self.shared.writer.lock().run();
        let state = self.shared.state.lock();
        (Position { run, next: state.next }, state.stream.clock)
    }

    /// Cuts back to a checkpoint. Nothing has been appended since it was opened.
    pub fn go_back(&self, position: Position) -> Result<()> {
        let reporter = self.shared.state.lock().reporter.clone();
        let next = self.shared.writer.lock().go_back(position, &warner(&reporter))?;
        self.shared.state.lock().next = next;
        Ok(())
    }
}

fn warner(reporter: &Reporter) -> impl Fn(&'static str, String) {
    |kind, message| reporter.warn(kind, || message)
}

impl Drop for Store {
    fn drop(&mut self) {
        let flushed = self.flush();
        let mut state = self.shared.state.lock();
        state.closing = true;
        let reporter = state.reporter.clone();
        drop(state);
        self.shared.work.notify_one();
        drop(self.thread.take().map(JoinHandle::join));
        if let Err(error) = flushed.and(self.shared.writer.lock().close()) {
            reporter.warn("closing failed", || error.to_string());
        }
        self.shared.health.mend(&self.shared.part());
    }
}

/// The right to append.
pub(super) struct Appender {
    shared: Arc<Shared>,
    unused: Option<(Settings, Reporter)>,
    counted: bool,
}

impl Appender {
    /// Appends tuples, if there are any, and then says where the stream stands.
    pub fn append(&mut self, rows: &Rows, began: Option<i64>, clock: i64) {
        let mut state = self.shared.state.lock();
        if let Some((settings, reporter)) = self.unused.take() {
            (state.settings, state.reporter) = (settings, reporter);
            if settings.sweep().is_some() {
                self.shared.write_by(&mut state, Instant::now());
            }
        }
        if rows.len() > 0 {
            state.feeders += usize::from(!std::mem::replace(&mut self.counted, true));
            self.shared.make_room(&mut state);
            state.take(rows);
            let urgent = state.waiting >= BURST && state.failure.is_none();
            let due = Instant::now() + if urgent { Duration::ZERO } else { state.settings.flush };
            if state.failure.is_none() {
                self.shared.write_by(&mut state, due);
            }
        }
        state.stream = Stream { began, clock };
        state.wake_followers();
    }

    /// Says where the stream stood at a checkpoint.
    pub fn announce(&self, began: Option<i64>, clock: i64) {
        self.shared.state.lock().stream = Stream { began, clock };
    }

    /// The stream has ended.
    pub fn end(&mut self) {
        let mut state = self.shared.state.lock();
        state.feeders -= usize::from(std::mem::take(&mut self.counted));
        state.wake_followers();
    }
}

impl Drop for Appender {
    fn drop(&mut self) {
        self.end();
    }
}

impl StoreState {
    fn unwritten(&self) -> impl Iterator<Item = &Rows> {
        self.full.iter().map(Arc::as_ref).chain(&self.filling)
    }

    fn take(&mut self, rows: &Rows) {
        let done = self.filling.take_if(|filling| filling.size() >= BLOCK || filling.schema != rows.schema);
        self.full.extend(done.map(Arc::new));
        self.filling.get_or_insert_with(|| Rows::new(self.next, &rows.schema)).extend(rows, 0);
        self.next += rows.len() as u64;
        self.waiting += rows.size();
    }

    /// Lets go of the oldest block, and gives its number of tuples.
    fn release(&mut self) -> Option<u64> {
        let rows = self.full.pop_front()?;
        self.waiting -= rows.size();
        Some(rows.len() as u64)
    }

    fn wake_followers(&self) {
        self.followers.iter().filter_map(Weak::upgrade).for_each(|follower| follower.waker.wake());
    }
}

impl Shared {
    /// What health calls it.
    fn part(&self) -> String {
        format!("the archive {}", self.folder.path.display())
    }

    fn write_by(&self, state: &mut StoreState, time: Instant) {
        if state.due.is_none_or(|due| time < due) {
            state.due = Some(time);
            self.work.notify_one();
        }
    }

    fn make_room(&self, state: &mut MutexGuard<'_, StoreState>) {
        while state.waiting >= MAX_WAITING {
            if state.failure.is_none() {
                self.write_by(state, Instant::now());
                self.done.wait(state);
                continue;
            }
            let Some(count) = state.release() else { break };
            state.dropping = true;
            state.reporter.warn_of("not stored", count, || {
                let path = self.folder.path.display();
                format!("{path} still cannot be written, so {count} tuples that waited for it are dropped")
            });
        }
    }

    fn serve(&self) {
        let mut state = self.state.lock();
        while !state.closing {
            match state.due {
                None => self.work.wait(&mut state),
                Some(due) if due > Instant::now() => drop(self.work.wait_until(&mut state, due)),
                Some(_) => self.write(&mut state),
            }
        }
    }

    fn write(&self, state: &mut MutexGuard<'_, StoreState>) {
        let filling = state.filling.take();
        state.full.extend(filling.map(Arc::new));
        state.due = None;
        state.rounds.0 += 1;
        let (blocks, retention, reporter) =
            (Vec::from(state.full.clone()), state.settings.retention, state.reporter.clone());
        // One stamp from the far future must not age the whole archive.
        let wall = self.wall.now();
        let now = if state.settings.is_live { wall } else { state.stream.clock.min(wall) };
        let followers = state.followers.iter().filter_map(Weak::upgrade);
        let needed = followers.map(|follower| follower.needs()).min().unwrap_or(u64::MAX);
        let (result, synced) = MutexGuard::unlocked(state, || {
            let mut writer = self.writer.lock();
            writer.set_wall(wall);
            let result = writer.append(&blocks, retention);
            if let Err(error) = writer.retire(retention, now, needed, &warner(&reporter)) {
                reporter.warn("retention failed", || error.to_string());
            }
            (result, writer.next())
        });
        while state.full.front().is_some_and(|rows| rows.end() <= synced) {
            state.release();
        }
        match (result.err(), state.failure.take()) {
            (Some(error), before) => {
                if before.is_none() {
                    let limit = MAX_WAITING >> 20;
                    reporter.warn("write failed", || format!("{error}; up to {limit} MiB of tuples wait in memory"));
                }
                self.health.degrade(&self.part(), &error);
                state.failure = Some(error);
                self.write_by(state, Instant::now() + RETRY);
            }
            (None, Some(_)) => {
                state.dropping = false;
                self.health.mend(&self.part());
                reporter.log(&format!("`{}`: {} is written again", reporter.name(), self.folder.path.display()));
                if state.waiting > 0 {
                    self.write_by(state, Instant::now());
                }
            }
            (None, None) => {}
        }
        if let Some(pause) = state.settings.sweep() {
            self.write_by(state, Instant::now() + pause);
        }
        state.rounds.1 += 1;
        self.done.notify_all();
    }
}
