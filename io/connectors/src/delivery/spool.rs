//! A backlog's copy in the state folder: each message that it took, and how far they have been dealt with.

use super::QueuedMessage;
use super::concealed::{Concealed, Spellings};
use dsm_runtime::disk::Format;
use dsm_runtime::{Context, Result};
use dsm_runtime::{Ledger, Position};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The folder below the state folder that holds a folder for each backlog.
pub(super) const FOLDER: &str = "backlog";
pub(super) const FORMAT: Format = Format { name: "backlog", magic: *b"dsm-bklg", version: 2 };
/// Room for messages that have been delivered, and are kept until the oldest checkpoint has passed them.
const HISTORY_BYTES: u64 = 1 << 30;
/// How many milliseconds a message may seem to come from the future before its age counts as unknown.
const CLOCK_SLACK: i64 = 1000;

#[derive(Serialize, Deserialize)]
pub(super) enum Record<'a> {
    Taken {
        at: i64,
        sink: u32,
        ts: i64,
        expire: Option<u64>,
        target: &'a str,
        payload: &'a [u8],
    },
    /// Every message before this position has been delivered or rejected.
    Settled {
        at: i64,
        before: Position,
    },
    /// As `Taken`, for a message that holds a value from `env()`.
    TakenWithSecret {
        at: i64,
        sink: u32,
        ts: i64,
        expire: Option<u64>,
        target: Concealed,
        payload: Concealed,
    },
}

/// The folders that are in use.
#[derive(Default)]
struct Folders(Mutex<HashSet<u64>>);

/// A hash that is the same in every run: 64-bit FNV-1a, with each part ended by the byte 255.
pub fn digest(parts: &[&[u8]]) -> u64 {
    let bytes = parts.iter().flat_map(|part| part.iter().chain(&[255]));
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3))
}

/// Messages that lie one after the other on disk, and are not in memory.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Run {
    pub from: Position,
    pub count: usize,
    pub bytes: usize,
}

pub(super) struct Spool {
    pub ledger: Ledger,
    pub id: u64,
    context: Context,
    folders: Arc<Folders>,
    /// The messages that are on their way.
    pub unconfirmed: BTreeSet<Position>,
    settled: Position,
    /// The position after the last message taken.
    after_last: Position,
    /// Where the records of this run begin.
    pub opened_at: Position,
}

impl Spool {
    /// Opens the folder `id`, or the next that is free. Gives the messages that still wait there.
    pub fn open(context: &Context, mut id: u64, location: &str) -> Result<(Self, Run)> {
        let folders = context.services.get::<Folders>();
        let mut in_use = folders.0.lock();
        while in_use.contains(&id) {
            id = id.wrapping_add(1);
        }
        let mut settled = 0;
        let part = format!("the backlog for {location}");
        let limit = 2 * context.backlog_bytes as u64 + HISTORY_BYTES;
        let mut ledger = Ledger::open(context, &format!("{FOLDER}/{id:016x}"), FORMAT, &part, limit, |_, record| {
            Ok(match postcard::from_bytes(record)? {
                Record::Taken { at, .. } | Record::TakenWithSecret { at, .. } => at,
                Record::Settled { at, before } => {
                    settled = before;
                    at
                }
            })
        })?;
        ledger.reach(settled);
        let mut run = Run::default();
        let mut after_last = settled;
        ledger.read(settled, |position, record| {
            let cost = match postcard::from_bytes(record)? {
                Record::Taken { target, payload, .. } => QueuedMessage::cost_of(target.as_bytes(), payload),
                Record::TakenWithSecret { target, payload, .. } => {
                    QueuedMessage::cost_of(&target.reveal(&mut None), &payload.reveal(&mut None))
                }
                Record::Settled { .. } => return Ok(true),
            };
            run.from = if run.count == 0 { position } else { run.from };
            run.count += 1;
            run.bytes += cost;
            after_last = position + 1;
            Ok(true)
        })?;
        in_use.insert(id);
        drop(in_use);
        let context = context.clone();
        let opened_at = ledger.end();
        let unconfirmed = BTreeSet::new();
        Ok((Self { ledger, id, context, folders, unconfirmed, settled, after_last, opened_at }, run))
    }

    /// Writes messages, and gives each its position if that worked.
    pub fn write(&mut self, messages: &mut [QueuedMessage]) {
        let now = self.context.clock.now();
        let secrets = Spellings::of(self.context.reporter.secrets());
        let record = |message: &QueuedMessage| {
            let QueuedMessage { target, payload, sink, ts, .. } = message;
            let at = now - message.age().as_millis() as i64;
            let expire = message.expire.map(|span| span.as_millis() as u64);
            if [target.as_bytes(), payload].iter().any(|bytes| secrets.are_in(bytes)) {
                let target = Concealed::new(target.as_bytes(), &secrets);
                let payload = Concealed::new(payload, &secrets);
                return postcard::to_stdvec(&Record::TakenWithSecret {
                    at,
                    sink: *sink,
                    ts: *ts,
                    expire,
                    target,
                    payload,
                });
            }
            postcard::to_stdvec(&Record::Taken { at, sink: *sink, ts: *ts, expire, target, payload })
        };
        let records = messages.iter().map(record).collect::<Result<Vec<_>, _>>();
        let positions = records.ok().and_then(|records| self.ledger.append(&records));
        for (message, position) in messages.iter_mut().zip(positions.into_iter().flatten()) {
            (message.position, self.after_last) = (Some(position), position + 1);
        }
    }

    /// Shows `visit` the messages from a position on, while it answers true.
    pub fn read(&self, from: Position, mut visit: impl FnMut(Position, QueuedMessage) -> bool) -> Result<()> {
        let (now, since) = (self.context.clock.now(), Instant::now());
        self.ledger.read(from, |position, record| {
            let mut unreadable = None;
            let (at, sink, ts, expire, target, payload) = match postcard::from_bytes(record)? {
                Record::Taken { at, sink, ts, expire, target, payload } => {
                    (at, sink, ts, expire, target.into(), payload.into())
                }
                Record::TakenWithSecret { at, sink, ts, expire, target, payload } => {
                    let target = String::from_utf8_lossy(&target.reveal(&mut unreadable)).into_owned();
                    (at, sink, ts, expire, target, payload.reveal(&mut unreadable))
                }
                Record::Settled { .. } => return Ok(true),
            };
            // A gateway without a clock of its own can start in the past. A command of unknown age is not sent.
            let aged = Duration::from_millis(if at > now + CLOCK_SLACK || self.is_of_unknown_age(position) {
                u64::MAX
            } else {
                now.saturating_sub(at).max(0) as u64
            });
            let expire = expire.map(Duration::from_millis);
            Ok(visit(
                position,
                QueuedMessage { target, payload, since, aged, expire, sink, ts, position: Some(position), unreadable },
            ))
        })
    }

    /// Whether the message here is from an earlier run, while the wall clock cannot tell how long ago that was.
    pub fn is_of_unknown_age(&self, position: Position) -> bool {
        position < self.opened_at && self.context.clock.is_unset()
    }

    /// Records how far delivery has come, if that is news. `oldest` is the first message that waits.
    pub fn settle(&mut self, oldest: Option<Position>) {
        let before = self.unconfirmed.first().copied().into_iter().chain(oldest).fold(self.after_last, Position::min);
        if before > self.settled
            && let Ok(record) = postcard::to_stdvec(&Record::Settled { at: self.context.clock.now(), before })
            && self.ledger.append(&[record]).is_some()
        {
            self.settled = before;
        }
    }

    /// Lets go of what has been dealt with, as far as the checkpoints allow.
    pub fn trim(&mut self) {
        self.ledger.trim(if self.settled == self.after_last { Position::MAX } else { self.settled });
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.folders.0.lock().remove(&self.id);
    }
}
