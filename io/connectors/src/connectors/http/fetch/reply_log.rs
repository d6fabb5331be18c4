//! The answers that `fetch` has had since a checkpoint. When a restart gives it the same tuples again, it asks nothing twice.
//!
//! One ledger serves every `fetch` of a network, so one that an edit removes leaves no folder behind.

use super::replies::Answer;
use crate::delivery::digest;
use crate::live::shared;
use dsm_runtime::disk::Format;
use dsm_runtime::past::KeptLedger;
use dsm_runtime::{ArrivalClock, Context, Ledger, Position, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;

const FOLDER: &str = "replies";
const FORMAT: Format = Format { name: "log of replies", magic: *b"dsm-rply", version: 1 };
const MAX_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Record<A> {
    at: i64,
    /// A digest of the operator's name.
    operator: u64,
    /// A digest of the tuple that asked.
    key: u64,
    answer: A,
}

/// An answer of an earlier run.
struct Earlier {
    position: Position,
    key: u64,
    answer: Answer,
}

struct Shared {
    ledger: Ledger,
    /// By operator, until that takes them.
    earlier: HashMap<u64, VecDeque<Earlier>>,
    /// For each operator that has yet to use some of those: where the first is.
    needed: HashMap<u64, Position>,
}

/// All the answers that a state folder keeps for one operator, by the digest of the tuple that asked.
pub(super) fn kept_answers(state: &Path, name: &str) -> Result<HashMap<u64, VecDeque<Answer>>> {
    let own = digest(&[name.as_bytes()]);
    let mut answers = HashMap::<u64, VecDeque<Answer>>::new();
    KeptLedger::open(state, FOLDER, FORMAT).read(0, |_, bytes| {
        let Record { operator, key, answer, .. } = postcard::from_bytes(bytes)?;
        if operator == own {
            answers.entry(key).or_default().push_back(answer);
        }
        Ok(true)
    })?;
    Ok(answers)
}

/// One operator's part of the log.
pub(super) struct ReplyLog {
    shared: Arc<Mutex<Shared>>,
    operator: u64,
    /// What it has yet to be asked for again, oldest first. None until it is known which checkpoint it goes on from.
    unused: Option<VecDeque<Earlier>>,
    /// No checkpoint had been taken when it opened, so all that the log holds is still to come.
    is_from_start: bool,
    clock: Arc<ArrivalClock>,
}

impl ReplyLog {
    /// There is none without a state folder.
    pub fn open(context: &Context) -> Result<Option<Self>> {
        let Some(state) = &context.state else { return Ok(None) };
        let shared = shared(context, FOLDER, || {
            let mut earlier = HashMap::<u64, VecDeque<Earlier>>::new();
            let ledger = Ledger::open(context, FOLDER, FORMAT, "the log of replies", MAX_BYTES, |position, bytes| {
                let Record { at, operator, key, answer } = postcard::from_bytes(bytes)?;
                earlier.entry(operator).or_default().push_back(Earlier { position, key, answer });
                Ok(at)
            })?;
            Ok(Mutex::new(Shared { ledger: ledger.kept_for_past(), earlier, needed: HashMap::new() }))
        })?;
        let operator = digest(&[context.reporter.name().as_bytes()]);
        let clock = context.clock.clone();
        Ok(Some(Self { shared, operator, unused: None, is_from_start: state.newest() == 0, clock }))
    }

    /// `restored` is the position that its checkpoint holds. An operator without one was added or reset, and is owed nothing.
    fn unused(&mut self, restored: Option<Position>) -> &mut VecDeque<Earlier> {
        self.unused.get_or_insert_with(|| {
            let mut shared = self.shared.lock();
            let from = restored.unwrap_or(if self.is_from_start { 0 } else { Position::MAX });
            shared.ledger.reach(restored.unwrap_or(0));
            let mut own = shared.earlier.remove(&self.operator).unwrap_or_default();
            own.retain(|earlier| earlier.position >= from);
            own
        })
    }

    /// The answer that an earlier run had to this request. Tuples come again in their order, so older answers are passed over,
    /// and the first request without one ends the replay.
    pub fn take(&mut self, key: u64, restored: Option<Position>) -> Option<Answer> {
        let unused = self.unused(restored);
        std::iter::from_fn(|| unused.pop_front()).find(|earlier| earlier.key == key).map(|earlier| earlier.answer)
    }

    /// If it cannot be written, health is degraded, and a restart asks again.
    pub fn add(&mut self, key: u64, answer: &Answer) {
        let record = Record { at: self.clock.now(), operator: self.operator, key, answer };
        if let Ok(bytes) = postcard::to_stdvec(&record) {
            self.shared.lock().ledger.append(&[bytes]);
        }
    }

    /// A checkpoint is being cut. Gives the position that a restart from it needs.
    pub fn cut(&mut self, restored: Option<Position>) -> Position {
        let first_unused = self.unused(restored).front().map(|earlier| earlier.position);
        let mut shared = self.shared.lock();
        shared.needed.insert(self.operator, first_unused.unwrap_or(Position::MAX));
        let wanted = shared.needed.values().copied().min().unwrap_or(Position::MAX);
        shared.ledger.trim(wanted);
        if shared.ledger.sync() {
            shared.ledger.mend();
        }
        first_unused.unwrap_or(shared.ledger.end())
    }
}

impl Drop for ReplyLog {
    fn drop(&mut self) {
        self.shared.lock().needed.remove(&self.operator);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_version_1_is_read() {
        let record: Record<Answer> = postcard::from_bytes(&[14, 2, 3, 0, 1, 2, 8, 9]).unwrap();
        assert_eq!((record.at, record.operator, record.key), (7, 2, 3));
        assert_eq!(record.answer, Answer::Records(vec![vec![8, 9]]));
    }
}
