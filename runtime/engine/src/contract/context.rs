//! What a manager offers to the operators and connectors that it opens.

use crate::disk::Disk;
use crate::state::StateFolder;
use crate::{ArrivalClock, Health, Reporter, Timeline};
use parking_lot::Mutex;
use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;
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
pub struct Waker(Arc<Mutex<Option<Thread>>>);

impl Waker {
    /// Has the thread look for work.
    pub fn wake(&self) {
        if let Some(thread) = &*self.0.lock() {
            thread.unpark();
        }
    }

    /// From now on it wakes the calling thread, which must look for work before it first parks.
    pub(crate) fn attach(&self) {
        *self.0.lock() = Some(std::thread::current());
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
