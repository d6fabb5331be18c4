//! The thread that takes one table's rows from their backlog, a batch at a time.

use super::inserter::{Inserter, Outcome, Progress};
use super::replay::Replay;
use super::{Column, Database, SqlError};
use crate::delivery::{Backlog, PEER_PATIENCE, QueuedMessage};
use dsm_net::Backoff;
use dsm_runtime::{Context, Error, Position, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The limits of one transaction.
const MAX_ROWS: usize = 10_000;
const MAX_BYTES: usize = 2 << 20;
/// So many bytes of rows are written at once, however recent the last transaction is.
const WORTH_A_TRANSACTION: usize = 64 << 10;
/// Fewer get a transaction this often on average, since each wears the disk.
const INTERVAL: Duration = Duration::from_secs(5);
/// How many transactions may follow each other at once after a quiet time.
const BURST: u32 = 12;
/// How long the end waits for a transaction that is under way, and for the database to be closed.
const END_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct WriterState {
    pub backlog: Backlog,
    /// That of the newest sink, whose password may be another.
    pub database: Arc<dyn Database>,
    /// Its key in the table of progress. It is random, and kept in checkpoints.
    pub id: u64,
    /// The columns of the sinks for which the table is yet to be made ready.
    pub to_fit: Vec<Vec<Column>>,
    /// What sinks that were dismissed in a replay leave to their successors, with the number of that change.
    pub bequeathed: Vec<(usize, Replay)>,
    /// A sink is closing, so nothing should wait.
    pub hurry: bool,
    /// When the database last did what it was asked, or was only locked.
    pub last_answer: Instant,
    /// The last attempt has failed, and not for a lock.
    pub is_down: bool,
    pub is_locked: bool,
    /// The database has been down for so long that no input is held back for it.
    pub gives_way: bool,
    in_hand: Arc<Vec<QueuedMessage>>,
    /// The bytes pushed since the backlog was last emptied.
    gathered: usize,
    untried_from: Position,
    closing: bool,
    has_ended: bool,
}

impl WriterState {
    pub fn is_writing(&self) -> bool {
        !self.in_hand.is_empty()
    }

    /// Notes new rows, and gives whether the thread must hear of them.
    pub fn gather(&mut self, bytes: usize) -> bool {
        let was_idle = self.gathered == 0;
        self.gathered += bytes;
        was_idle || self.gathered >= WORTH_A_TRANSACTION
    }

    fn take_batch(&mut self) -> Option<Progress> {
        let mut rows = Vec::new();
        let mut bytes = 0;
        while rows.len() < MAX_ROWS && bytes < MAX_BYTES {
            let Some(row) = self.backlog.pop() else { break };
            bytes += row.payload.len();
            rows.push(row);
        }
        self.gathered = if self.backlog.is_empty() { 0 } else { WORTH_A_TRANSACTION };
        self.in_hand = Arc::new(rows);
        // The database must never have a row that a power cut can take from the backlog, since the replay would add it again.
        let this_run_from = self.backlog.sync()?;
        let progress = Progress { writer: self.id, untried_from: self.untried_from.max(this_run_from) };
        let last = self.in_hand.iter().rev().find_map(QueuedMessage::position);
        self.untried_from = self.untried_from.max(last.map_or(0, |last| last + 1));
        Some(progress)
    }

    /// Settles the rows that are finished, and returns the others to the backlog.
    fn settle_batch(&mut self, outcome: &Outcome) {
        let rows = Arc::unwrap_or_clone(std::mem::take(&mut self.in_hand));
        for (row, cause) in outcome.refused.iter().filter_map(|(index, cause)| Some((rows.get(*index)?, cause))) {
            self.backlog.reject(row, &format!("the database refused it: {cause}"));
        }
        for (index, row) in rows.into_iter().enumerate().rev() {
            if index < outcome.finished {
                self.backlog.finish(&row);
            } else {
                self.backlog.put_back(row);
                self.gathered = WORTH_A_TRANSACTION;
            }
        }
        self.backlog.record();
    }

    fn note_success(&mut self) {
        self.backlog.peer_recovered();
        self.last_answer = Instant::now();
        self.is_down = false;
        self.is_locked = false;
        self.gives_way = false;
    }

    fn note_failure(&mut self, location: &str, error: &SqlError) {
        self.backlog.reporter().warn("disconnected", || format!("cannot write {location}: {error}; trying again"));
        self.backlog.peer_failed(&error.to_string());
        self.is_locked = matches!(error, SqlError::Locked(_));
        if self.is_locked || !self.is_down {
            self.last_answer = Instant::now();
        }
        self.is_down = !self.is_locked;
        self.gives_way = self.last_answer.elapsed() >= PEER_PATIENCE;
        self.backlog.wake();
    }
}

pub(super) struct Shared {
    pub state: Mutex<WriterState>,
    pub changed: Condvar,
}

/// The thread of one table. The sinks that write there share it.
pub(super) struct Writer {
    pub shared: Arc<Shared>,
}

impl Writer {
    pub fn start(database: &Arc<dyn Database>, table: &str, location: &str, context: &Context) -> Result<Self> {
        let state = WriterState {
            backlog: Backlog::new(location, &database.identity(), context).without_addresses(),
            database: database.clone(),
            id: fastrand::u64(..),
            to_fit: Vec::new(),
            bequeathed: Vec::new(),
            hurry: false,
            last_answer: Instant::now(),
            is_down: false,
            is_locked: false,
            gives_way: false,
            in_hand: Arc::default(),
            gathered: 0,
            untried_from: 0,
            closing: false,
            has_ended: false,
        };
        let shared = Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() });
        let theirs = shared.clone();
        let database = database.clone();
        let table = table.to_owned();
        let location = location.to_owned();
        let interval = context.sync.min(INTERVAL);
        let run = move || {
            write(&theirs, Inserter::new(database, table), &location, interval);
            theirs.state.lock().has_ended = true;
            theirs.changed.notify_all();
        };
        let thread = std::thread::Builder::new().name("dsm-sql".into());
        thread.spawn(run).map_err(|error| Error::io("cannot start a thread", &error))?;
        Ok(Self { shared })
    }
}

impl Drop for Writer {
    /// The thread is not joined, since a stuck database can hold it.
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        state.closing = true;
        self.shared.changed.notify_all();
        let deadline = state.backlog.stop_deadline().into_iter().fold(Instant::now(), Instant::min) + END_PATIENCE;
        while !state.has_ended && !self.shared.changed.wait_until(&mut state, deadline).timed_out() {}
        state.settle_batch(&Outcome::default());
        state.backlog.abandon();
    }
}

fn write(Shared { state, changed }: &Shared, mut inserter: Inserter, location: &str, interval: Duration) {
    let mut state = state.lock();
    let mut backoff = Backoff::default();
    // Each transaction moves this on by the interval. A small batch waits while it is more than a burst ahead.
    let mut paid_until = Instant::now();
    while !state.closing {
        let pause = paid_until.saturating_duration_since(Instant::now()).saturating_sub(interval * BURST);
        let database = state.database.clone();
        let failure = if !state.backlog.is_empty() {
            if !pause.is_zero() && state.gathered < WORTH_A_TRANSACTION && !state.hurry {
                changed.wait_for(&mut state, pause);
                continue;
            }
            if pause.is_zero() {
                paid_until = paid_until.max(Instant::now()) + interval;
            }
            let progress = state.take_batch();
            let rows = state.in_hand.clone();
            let outcome = MutexGuard::unlocked(&mut state, || {
                inserter.use_database(&database);
                inserter.insert(&rows, progress)
            });
            drop(rows);
            state.settle_batch(&outcome);
            outcome.failure
        } else if let Some(columns) = state.to_fit.first().cloned() {
            let fitted = MutexGuard::unlocked(&mut state, || {
                inserter.use_database(&database);
                inserter.fit(&columns)
            });
            state.to_fit.retain(|waiting| fitted.is_err() || *waiting != columns);
            fitted.err()
        } else {
            changed.wait(&mut state);
            continue;
        };
        changed.notify_all();
        match failure {
            None => {
                state.note_success();
                backoff.reset();
            }
            Some(error) => {
                state.note_failure(location, &error);
                let retry = Instant::now() + backoff.pause();
                let was_hurried = state.hurry;
                while !state.closing && state.hurry == was_hurried && !changed.wait_until(&mut state, retry).timed_out()
                {
                }
            }
        }
    }
}
