//! What a manager offers to the operators and connectors that it opens.

use crate::disk::Disk;
use crate::flow::lending::Lendable;
use crate::state::StateFolder;
use crate::{ArrivalClock, Health, Reporter, Timeline};
use parking_lot::Mutex;
use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::thread::Thread;
use std::time::Duration;

/// One operator's ties to its manager. Its parts can be cloned and sent to other threads.
#[derive(Clone)]
pub struct Context {
    /// Rejects, warnings and counters, under the operator's name.
    pub reporter: Reporter,
    /// Wakes the thread that drives it.
    pub waker: Waker,
    /// The network's arrival clock. It is for connectors: an operator's time is its input's.
    pub clock: Arc<ArrivalClock>,
    /// The clocks of the sources above it.
    pub timeline: Timeline,
    /// What the manager's operators share.
    pub services: Services,
    /// Set once the run is stopping or has failed. Whoever waits for a peer must then give up.
    pub leaving: Arc<std::sync::atomic::AtomicBool>,
    /// Set once the run has been told to stop, as by a signal. It stays unset when the input ends by itself.
    pub stopping: Arc<std::sync::atomic::AtomicBool>,
    /// How many changes have begun. It tells whether a sink is dismissed by the change that opened another.
    pub changes: Arc<std::sync::atomic::AtomicUsize>,
    /// The file system, for whatever must survive a crash.
    pub disk: Arc<dyn Disk>,
    /// The folder of `--state`, if there is one.
    pub state: Option<Arc<StateFolder>>,
    /// Where to say that a guarantee cannot be kept for now.
    pub health: Health,
    /// How long what is written below the state folder may wait for a sync.
    pub sync: Duration,
    /// The most bytes that wait there for one peer.
    pub backlog_bytes: usize,
    /// The run has started from a checkpoint of another description. So input that is read again may give other results.
    pub is_restart_edited: bool,
}

/// Wakes whichever thread drives an operator at the moment. A wake-up is never lost, and may be needless.
#[derive(Clone, Debug, Default)]
pub struct Waker(Arc<Mutex<Option<Sleeper>>>);

#[derive(Debug)]
struct Sleeper {
    thread: Thread,
    stage: Weak<Lendable>,
}

impl Waker {
    /// Has the thread look for work.
    pub fn wake(&self) {
        if let Some(sleeper) = &*self.0.lock() {
            sleeper.thread.unpark();
        }
    }

    /// As [`wake`](Self::wake), but the calling thread may do that work itself, for about 2 ms at most. It must hold no lock that
    /// a source or a sink takes. See [`Source::polls_on_any_thread`](crate::Source::polls_on_any_thread).
    pub fn work_or_wake(&self) {
        let stage = self.0.lock().as_ref().and_then(|sleeper| sleeper.stage.upgrade());
        if !stage.is_some_and(|stage| stage.borrow()) {
            self.wake();
        }
    }

    /// From now on it wakes the calling thread, which must look for work before it first parks.
    pub(crate) fn attach(&self, stage: Weak<Lendable>) {
        *self.0.lock() = Some(Sleeper { thread: std::thread::current(), stage });
    }
}

/// Things that the operators of one manager share, one of each type, such as connections to a broker.
#[derive(Clone, Default)]
pub struct Services(Arc<Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>>);

impl Services {
    /// The one `T`, made when it is first asked for.
    pub fn get<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let service = self.0.lock().entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default())).clone();
        service.downcast().unwrap_or_default()
    }
}
