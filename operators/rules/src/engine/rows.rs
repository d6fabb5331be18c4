//! What the engine keeps in its table. A key is a digest, or one of the numbers below, and then some cells.
//!
//! These layouts are those of checkpoints.

use crate::program::FOREVER;
use dsm_operators::GroupValues;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};

pub const INSTANCE: u64 = 0;
pub const DUE: u64 = 1;
pub const FAILURES: u64 = 2;
pub const EDIT: u64 = 3;
pub const LOSS: u64 = 4;

/// The end of a version that is still valid.
pub const OPEN: i64 = FOREVER;

/// Replaces the contents of `key` with a digest and these bytes.
#[inline]
pub fn write_key<'a>(key: &'a mut Vec<u8>, digest: u64, rest: &[u8]) -> &'a [u8] {
    key.clear();
    key.extend_from_slice(&digest.to_le_bytes());
    key.extend_from_slice(rest);
    key
}

pub fn split_key(key: &[u8]) -> (u64, &[u8]) {
    key.split_first_chunk().map_or((u64::MAX, key), |(digest, rest)| (u64::from_le_bytes(*digest), rest))
}

#[derive(Default, Serialize, Deserialize)]
pub enum Row {
    #[default]
    Empty,
    Events(Events),
    Object(Object),
    /// The objects' keys, or the actions' ids, that have certain values; the oldest first.
    Members(BTreeMap<u64, Vec<u8>>),
    /// The matches that wait for one moment, by rank and number.
    Due(BTreeMap<(u32, u64), Waiting>),
    Instance(Box<Instance>),
    /// The alternative that has matched certain events.
    Matched(u64),
    /// The trees of the actions that failed last, as JSON.
    Failures(VecDeque<String>),
    Group(Box<Group>),
}

/// The matches so far of a group that is still open.
#[derive(Serialize, Deserialize)]
pub struct Group {
    /// The match that begins first stands for all: its alternative, its frame, and its first time and turn.
    pub branch: u64,
    pub frame: Vec<u8>,
    pub begin: (i64, u64),
    /// For each aggregate.
    pub values: Vec<GroupValues>,
}

/// The events of two atoms that have the same values to join on.
#[derive(Serialize, Deserialize)]
pub struct Events {
    pub queues: [EventQueue; 2],
    /// An event has come since the row was made or last swept, so it is worth keeping for more.
    pub is_busy: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Object {
    pub serial: u64,
    pub past: EventQueue,
    /// One version, or none once it has been terminated.
    pub current: EventQueue,
}

#[derive(Serialize, Deserialize)]
pub struct Waiting {
    pub branch: u64,
    /// How many reactions have led to it in this millisecond.
    pub depth: u32,
    /// For the deadline of a group, that group's key.
    pub frame: Vec<u8>,
}

/// An action that has started.
#[derive(Default, Serialize, Deserialize)]
pub struct Instance {
    pub action: u64,
    pub serial: u64,
    pub started: i64,
    pub ended: Option<i64>,
    /// Its id, its parameters, `prov` and `prov_step`.
    pub cells: Vec<u8>,
    /// Its own events and its sub-actions', by their kind's digest, and the outside events that it holds.
    pub facts: Vec<(u64, EventQueue)>,
    pub steps: Vec<SubAction>,
    /// The marks that it has made, with the way that an `IF` took.
    pub marks: Vec<(String, Option<bool>)>,
    /// Its waiting matches: the moment, the rank and the number of each.
    pub waits: Vec<(i64, u32, u64)>,
    /// The keys of the rows that list it.
    pub listings: Vec<Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
pub struct SubAction {
    pub label: String,
    pub action: String,
    pub id: Vec<u8>,
    pub started: i64,
    /// When it ended, and if it failed, its tree as JSON.
    pub outcome: Option<(i64, Option<String>)>,
}

impl Instance {
    pub fn facts_mut(&mut self, digest: u64) -> &mut EventQueue {
        let at = self.facts.iter().position(|(known, _)| *known == digest).unwrap_or(self.facts.len());
        self.facts.extend((at == self.facts.len()).then(|| (digest, EventQueue::default())));
        &mut self.facts[at].1
    }
}

/// When an event or a version began and ended, and the turns in which those moments were handled.
#[derive(Clone, Copy, Default)]
pub struct Times {
    pub at: [i64; 2],
    pub turns: [u64; 2],
}

impl Times {
    pub const SIZE: usize = 32;

    #[inline]
    pub fn instant(now: i64, turn: u64) -> Self {
        Self { at: [now; 2], turns: [turn; 2] }
    }

    #[inline]
    pub fn end(&self) -> i64 {
        self.at[1]
    }

    /// No other event or version has this number.
    #[inline]
    pub fn turn(&self) -> u64 {
        self.turns[1]
    }

    #[inline(always)]
    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        let words = [self.at[0] as u64, self.at[1] as u64, self.turns[0], self.turns[1]];
        bytes.as_chunks_mut().0.iter_mut().zip(words).for_each(|(chunk, word)| *chunk = word.to_le_bytes());
        bytes
    }

    #[inline(always)]
    pub fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (head, rest) = bytes.split_first_chunk::<{ Self::SIZE }>()?;
        let word = |at: usize| u64::from_le_bytes(head.as_chunks().0[at]);
        Some((Self { at: [word(0) as i64, word(1) as i64], turns: [word(2), word(3)] }, rest))
    }
}

/// A queue of events or versions in one buffer, in order of their ends. Each is its times, the length of its cells, and those.
#[derive(Default, Serialize, Deserialize)]
pub struct EventQueue {
    bytes: Vec<u8>,
    /// Where the oldest starts.
    head: usize,
    count: usize,
}

impl EventQueue {
    /// An empty queue that uses this buffer again.
    pub fn reusing(mut bytes: Vec<u8>) -> Self {
        bytes.clear();
        Self { bytes, head: 0, count: 0 }
    }

    pub fn into_buffer(self) -> Vec<u8> {
        self.bytes
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = (Times, &[u8])> {
        let mut bytes = &self.bytes[self.head..];
        std::iter::from_fn(move || {
            let (times, rest) = Times::split(bytes)?;
            let (length, rest) = rest.split_first_chunk()?;
            let (cells, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            bytes = rest;
            Some((times, cells))
        })
    }

    #[inline(always)]
    pub fn first(&self) -> Option<(Times, &[u8])> {
        self.iter().next()
    }

    #[inline(always)]
    pub fn push(&mut self, times: Times, cells: &[u8]) {
        self.bytes.extend_from_slice(&times.to_bytes());
        self.bytes.extend_from_slice(&(cells.len() as u32).to_le_bytes());
        if !cells.is_empty() {
            self.bytes.extend_from_slice(cells);
        }
        self.count += 1;
    }

    #[inline(always)]
    pub fn pop(&mut self) {
        let Some((_, cells)) = self.first() else { return };
        self.head += Times::SIZE + 4 + cells.len();
        self.count -= 1;
        if self.count == 0 {
            self.bytes.clear();
            self.head = 0;
        } else if self.head > self.bytes.len() / 2 {
            self.bytes.drain(..std::mem::take(&mut self.head));
        }
    }

    /// Forgets what ended before this time.
    #[inline(always)]
    pub fn forget_before(&mut self, time: i64) {
        while self.first().is_some_and(|(times, _)| times.end() < time) {
            self.pop();
        }
    }
}
