//! The tuples of a record that gives several. All are converted at once, so a record is scanned only once.

use super::{Converter, Outcome, Raw};
use crate::decoder::ENCODING_ADVICE;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// The most bytes in the tuples of one record.
const MAX_QUEUED: usize = 4 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Queue {
    /// Each tuple, and what was wrong with it.
    tuples: VecDeque<(Vec<u8>, String)>,
    bytes: usize,
}

impl Converter {
    /// Queues the tuple of one match. If it gives an outcome, that is the whole record's.
    pub fn enqueue<'a>(&mut self, key: &'a str, value: Raw<'a>, get: impl Fn(usize) -> Raw<'a>) -> Option<Outcome> {
        let outcome = match self.convert_match(key, value, get) {
            Outcome::Clean | Outcome::Flawed if self.memory.queue.bytes > MAX_QUEUED => {
                self.refuse("the record's tuples are larger than the limit of 4 MiB".into())
            }
            Outcome::Clean | Outcome::Flawed => {
                self.memory.queue.bytes += self.tuple.len() + self.reason.len();
                self.memory.queue.tuples.push_back((self.tuple.clone(), self.reason.clone()));
                return None;
            }
            other => other,
        };
        self.memory.queue = Queue::default();
        Some(outcome)
    }

    /// Makes the next queued tuple the current one, and gives whether it is flawed.
    #[inline]
    pub fn dequeue(&mut self) -> Option<bool> {
        (self.tuple, self.reason) = self.memory.queue.tuples.pop_front()?;
        self.memory.queue.bytes = 0;
        Some(!self.reason.is_empty())
    }

    /// Rejects a record whose bytes are not valid in the input's encoding.
    pub fn refuse_as_no_text(&mut self) -> Outcome {
        self.refuse(format!("the record is not valid text; {ENCODING_ADVICE}"))
    }

    /// Rejects the record.
    pub fn refuse(&mut self, reason: String) -> Outcome {
        self.reason = reason;
        Outcome::Unstamped
    }
}
