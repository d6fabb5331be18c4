//! What a manager shares with its threads.

use crate::ArrivalClock;
use crate::Options;
use crate::clock::freeze::FreezeWatch;
use crate::manager::pulse::Pulse;
use crate::memory::MemoryWatch;
use crate::past::notes::Notebook;
use crate::report::Report;
use crate::{Error, Health, Waker};
use parking_lot::{Condvar, Mutex};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// How long a stop waits for an operator that is slow, or a sink that is blocked.
pub(crate) const STOP_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Shared {
    pub options: Options,
    pub report: Arc<Report>,
    pub clock: Arc<ArrivalClock>,
    pub freeze: FreezeWatch,
    pub health: Health,
    /// The sources are to send a barrier.
    pub pausing: AtomicBool,
    /// The sources are to end their input.
    pub stopping: Arc<AtomicBool>,
    /// When they were first told so.
    stop_time: OnceLock<Instant>,
    /// See [`Handle::end`].
    has_ended: AtomicBool,
    /// See [`Context::is_restart_edited`](crate::Context::is_restart_edited).
    pub is_restart_edited: AtomicBool,
    /// See [`Context::changes`](crate::Context::changes).
    pub changes: Arc<AtomicUsize>,
    /// See [`Context::leaving`](crate::Context::leaving).
    pub leaving: Arc<AtomicBool>,
    /// A stop leaves streams open, for the next start to go on with.
    pub suspends: AtomicBool,
    /// How many stages have not yet handed their nodes back.
    pub running: AtomicUsize,
    pub stages: Mutex<Vec<Waker>>,
    pub pulses: Mutex<Vec<Arc<Pulse>>>,
    /// How often the manager has been polled.
    pub polls: AtomicU64,
    /// The failure that ends the run.
    pub failure: Mutex<Option<Error>>,
    pub memory: MemoryWatch,
    /// Memory is short, and the stages wait for the manager to make room.
    pub needs_room: AtomicBool,
    /// A source that has found its input out of order, and waits for the run to start over.
    pub unordered: Mutex<Option<String>>,
    news: Mutex<bool>,
    news_came: Condvar,
}

impl Shared {
    pub fn new(options: Options) -> Self {
        let report = Arc::new(Report::new(options.log.clone(), options.strict));
        let clock = Arc::new(ArrivalClock::new(options.time.clone()));
        if let Some(state) = options.state.as_ref().filter(|state| state.retention().is_some()) {
            report.witness.get_or_init(|| Arc::new(Notebook::new(state.clone(), clock.clone())));
        }
        Self {
            report,
            clock,
            memory: MemoryWatch::new(options.memory),
            needs_room: AtomicBool::new(false),
            options,
            freeze: FreezeWatch::default(),
            health: Health::default(),
            pausing: AtomicBool::new(false),
            stopping: Arc::default(),
            stop_time: OnceLock::new(),
            has_ended: AtomicBool::new(false),
            is_restart_edited: AtomicBool::new(false),
            changes: Arc::default(),
            leaving: Arc::default(),
            suspends: AtomicBool::new(false),
            running: AtomicUsize::new(0),
            stages: Mutex::default(),
            pulses: Mutex::default(),
            polls: AtomicU64::new(0),
            failure: Mutex::default(),
            unordered: Mutex::default(),
            news: Mutex::new(false),
            news_came: Condvar::new(),
        }
    }

    /// Whether the run was told to stop at least this long ago.
    pub fn has_stop_waited(&self, patience: Duration) -> bool {
        self.stop_time.get().is_some_and(|stopped| stopped.elapsed() >= patience)
    }

    pub fn wake_stages(&self) {
        self.stages.lock().iter().for_each(Waker::wake);
    }

    pub fn notify(&self) {
        *self.news.lock() = true;
        self.news_came.notify_all();
    }

    pub fn request_pause(&self) {
        self.pausing.store(true, SeqCst);
        self.wake_stages();
    }

    pub fn request_start_over(&self, source: &str) {
        self.unordered.lock().get_or_insert_with(|| source.into());
        self.request_pause();
        self.notify();
    }

    pub fn request_room(&self) {
        self.needs_room.store(true, SeqCst);
        self.request_pause();
        self.notify();
    }

    /// Whether the stages have stopped only so that the manager can do something for them.
    pub fn awaits_manager(&self) -> bool {
        self.needs_room.load(SeqCst) || self.unordered.lock().is_some()
    }

    /// An operator has failed. Returns whether the rest of the network goes on.
    pub fn fail(&self, name: &str, error: Error) -> bool {
        let error = if crate::flow::hidden::is_hidden(name) { error } else { error.context(format_args!("`{name}`")) };
        if self.options.interactive && !self.options.strict && !error.is_closed_pipe() {
            self.report.log(&format!("error: {error}; that branch has stopped"));
            return true;
        }
        self.failure.lock().get_or_insert(error);
        self.leaving.store(true, SeqCst);
        self.request_pause();
        self.notify();
        false
    }
}

/// Runs an operator's own code, and turns a panic in it into an error.
pub(crate) fn guarded<T>(work: impl FnOnce() -> crate::Result<T>) -> crate::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
        Err(Error::new(format!("it panicked: {}", text.unwrap_or("no message"))))
    })
}

/// Reaches a [`Manager`](crate::Manager) from any thread, without holding it.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Shared>);

impl Handle {
    /// Also gives a listener, for as long as it lives, the warnings of the operators whose names start with `prefix`.
    pub fn overhear(&self, prefix: &str, listener: &crate::Log) {
        self.0.report.overhear(prefix, listener);
    }

    /// Ends every source's input. The network then drains, as at the end of a file, unless its state is kept.
    pub fn stop(&self) {
        self.0.stop_time.get_or_init(Instant::now);
        self.0.stopping.store(true, SeqCst);
        self.0.leaving.store(true, SeqCst);
        self.wake();
    }

    /// Says that the run is about to finish, since its input has ended. Unlike a stop, that hurries no output.
    pub fn end(&self) {
        self.0.has_ended.store(true, SeqCst);
        self.wake();
    }

    /// Whether [`stop`](Self::stop) or [`end`](Self::end) was called.
    pub fn is_stopping(&self) -> bool {
        self.0.stopping.load(SeqCst) || self.0.has_ended.load(SeqCst)
    }

    /// Has every stage look at the time again, and ends a [`wait`](Self::wait).
    pub fn wake(&self) {
        self.0.wake_stages();
        self.0.notify();
    }

    /// Waits until it is worth calling [`Manager::poll`](crate::Manager::poll), or at most this long.
    pub fn wait(&self, timeout: Duration) {
        let mut news = self.0.news.lock();
        if !*news {
            self.0.news_came.wait_for(&mut news, timeout);
        }
        *news = false;
    }

    /// What is degraded, such as checkpoints on a full disk.
    pub fn health(&self) -> &Health {
        &self.0.health
    }

    /// Shows a line on standard error, with the values from `env()` hidden.
    pub fn log(&self, line: &str) {
        self.0.report.log(line);
    }

    /// This text, with the values from `env()` hidden.
    pub fn redact(&self, text: &str) -> String {
        self.0.report.redact(text)
    }
}
