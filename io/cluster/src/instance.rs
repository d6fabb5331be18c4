//! The thread that runs the network for one partition number.

use super::member::GroupContext;
use super::store::Store;
use dsm_connectors::kafka::Handover;
use dsm_connectors::kafka::Membership;
use dsm_net::Backoff;
use dsm_runtime::state::StateStore;
use dsm_runtime::{Error, Handle, Manager, Options, Result, Status};
use parking_lot::Mutex;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// The least pause before an instance starts again. One that was fenced off learns in that time that its partition has gone.
const RESPITE: Duration = Duration::from_secs(2);
/// The longest that a manager goes unpolled.
const BEAT: Duration = Duration::from_secs(1);

/// How long an instance has its partition.
#[derive(Default)]
pub(super) struct Lease {
    /// When it must have gone, once it has been told to.
    deadline: Mutex<Option<Instant>>,
    handle: Mutex<Option<Handle>>,
}

impl Lease {
    /// It should commit and go.
    pub fn is_ending(&self) -> bool {
        self.deadline.lock().is_some()
    }

    /// It must go, committed or not.
    pub fn is_over(&self) -> bool {
        self.deadline.lock().is_some_and(|deadline| Instant::now() >= deadline)
    }
}

pub(super) struct Instance {
    lease: Arc<Lease>,
    thread: JoinHandle<Result<()>>,
}

impl Instance {
    pub fn start(shared: &Arc<GroupContext>, partition: i32) -> Result<Self> {
        let lease = Arc::new(Lease::default());
        let runner = Runner { shared: shared.clone(), lease: lease.clone(), partition };
        let run = move || runner.run().map_err(|error| error.context(format_args!("partition {partition}")));
        let thread = std::thread::Builder::new().name("dsm-instance".into()).stack_size(8 << 20).spawn(run);
        Ok(Self { lease, thread: thread.map_err(|error| Error::io("cannot start a thread", &error))? })
    }

    /// Tells it to go, and how long its last commit may take.
    pub fn dismiss(&self, grace: Duration) {
        *self.lease.deadline.lock() = Some(Instant::now() + grace);
        self.lease.handle.lock().iter().for_each(Handle::wake);
        self.thread.thread().unpark();
    }

    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    pub fn join(self) -> Result<()> {
        self.thread.join().unwrap_or_else(|_| Err(Error::new("an instance has panicked")))
    }
}

struct Runner {
    shared: Arc<GroupContext>,
    lease: Arc<Lease>,
    partition: i32,
}

impl Runner {
    fn say(&self, line: &str) {
        self.shared.say(&format!("partition {}: {line}", self.partition));
    }

    fn run(&self) -> Result<()> {
        let mut backoff = Backoff::default();
        while !self.lease.is_ending() {
            match self.attempt(&mut backoff) {
                Err(error) if error.is_outage() => {
                    self.say(&format!("warning: {error}; what was not committed will be done again"));
                    if !self.lease.is_ending() {
                        std::thread::park_timeout(RESPITE + backoff.pause());
                    }
                }
                ended => return ended,
            }
        }
        Ok(())
    }

    fn manager(&self) -> Manager {
        let GroupContext { group, options, .. } = &*self.shared;
        let partition = self.partition;
        let log = options.log.clone();
        let options = Options {
            log: Arc::new(move |line| log(&format!("partition {partition}: {line}"))),
            rejects: options.rejects.as_deref().map(|path| numbered(path, partition)),
            ..options.clone()
        };
        Manager::new(group.catalogue.clone(), options)
    }

    /// Restores the state, and runs until the lease ends.
    fn attempt(&self, backoff: &mut Backoff) -> Result<()> {
        let GroupContext { group, partitions, .. } = &*self.shared;
        let mut manager = self.manager();
        *self.lease.handle.lock() = Some(manager.handle());
        let membership = Membership::install(&manager, &group.name, &group.cluster, self.partition, *partitions);
        let mut store = Store::claim(&self.shared, &self.lease, membership.clone())?;
        let saved = store.load()?;
        for (topic, cursor) in store.offsets() {
            let cursors = [(self.partition, *cursor)].into();
            manager.services().get::<Handover>().leave(group.cluster.location(topic), "", cursors);
        }
        manager.hold();
        let change = manager.start_from(&group.network, saved).map_err(|refusal| Error::new(refusal.to_string()))?;
        // An edit's sources have given positions that belong to no checkpoint.
        membership.forget_cursors();
        manager.checkpoint(&mut store)?;
        let mut committed = activity(&manager);
        manager.release();
        backoff.reset();
        self.say(&change.map_or("started".into(), |change| {
            let edits = [("reset", change.reset), ("added", change.added), ("removed", change.removed)];
            let edits = edits.iter().filter(|(_, names)| !names.is_empty());
            edits.fold("restored".to_string(), |text, (what, names)| format!("{text}; {what}: {}", names.join(", ")))
        }));

        let mut due = Instant::now() + self.shared.every;
        while !self.lease.is_ending() {
            manager.handle().wait(due.saturating_duration_since(Instant::now()).min(BEAT));
            if manager.poll() == Status::Failed {
                return manager.finish();
            }
            if Instant::now() >= due || membership.is_crowded() {
                due = Instant::now() + self.shared.every;
                let now = activity(&manager);
                if std::mem::replace(&mut committed, now) == now && !membership.has_output() {
                    store.idle();
                } else if let Err(error) = manager.checkpoint(&mut store) {
                    return if manager.poll() == Status::Failed { manager.finish() } else { Err(error) };
                }
            }
        }
        if self.lease.is_over() {
            self.say("warning: the group has given it to another process; what was not committed will be done there");
            return Ok(());
        }
        manager.hold();
        if activity(&manager) != committed || membership.has_output() {
            manager.checkpoint(&mut store)?;
        }
        self.say("released");
        manager.finish()
    }
}

/// A number that moves when a record is read or a tuple is made.
fn activity(manager: &Manager) -> u64 {
    let stats = manager.operators().into_iter().map(|operator| operator.stats);
    stats.map(|stats| stats.received + stats.emitted + stats.counts.values().sum::<u64>()).sum()
}

/// `rejects.jsonl` becomes `rejects.3.jsonl`.
fn numbered(path: &Path, partition: i32) -> PathBuf {
    let numbered = path.with_extension(partition.to_string());
    path.extension().map_or(numbered.clone(), |extension| numbered.with_added_extension(extension))
}
