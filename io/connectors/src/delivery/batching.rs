//! Sends several messages as the lines of one, to a peer that takes a line twice without harm.
//!
//! A refusal does not say which line is at fault. So the refused lines are sent again in halves, until that line goes alone
//! and is dealt with as any message is.

use super::{Backlog, QueuedMessage};

/// The most that is sent at once.
#[derive(Clone, Copy)]
pub(crate) struct BatchLimit {
    pub messages: usize,
    pub bytes: usize,
}

impl BatchLimit {
    /// Each message goes alone.
    pub const NONE: Self = Self { messages: 1, bytes: 0 };
}

/// Chooses how many messages go together.
pub(super) struct Batcher {
    limit: BatchLimit,
    /// The most messages in the next batch.
    size: usize,
    /// So many of the oldest messages include one that was refused.
    doubtful: usize,
}

impl Batcher {
    pub fn new(limit: BatchLimit) -> Self {
        Self { limit, size: limit.messages, doubtful: 0 }
    }

    /// Takes the messages that follow `first` to the same target. Nothing waits for a batch to fill.
    pub fn followers(&self, first: &QueuedMessage, backlog: &mut Backlog) -> Vec<QueuedMessage> {
        let mut followers = Vec::new();
        let mut bytes = first.payload.len();
        while followers.len() + 1 < self.size {
            let Some(next) = backlog.pop() else { break };
            bytes += 1 + next.payload.len();
            if next.target != first.target || bytes > self.limit.bytes {
                backlog.put_back(next);
                break;
            }
            followers.push(next);
        }
        followers
    }

    pub fn taken(&mut self, count: usize) {
        self.doubtful = self.doubtful.saturating_sub(count);
        self.size = if self.doubtful > 0 { self.doubtful.div_ceil(2) } else { self.limit.messages.min(self.size * 2) };
    }

    /// After a single message, batches start small again, since the next is often refused for the same reason.
    pub fn refused(&mut self, count: usize) {
        self.doubtful = if count > 1 { count } else { 0 };
        self.size = count.div_ceil(2);
    }

    /// The batch may have been too large for a slow link.
    pub fn unanswered(&mut self, count: usize) {
        self.size = count.div_ceil(2);
    }
}

/// The message whose lines these are.
pub(super) fn joined(first: &QueuedMessage, followers: &[QueuedMessage]) -> QueuedMessage {
    let mut all = first.clone();
    for follower in followers {
        all.payload.push(b'\n');
        all.payload.extend_from_slice(&follower.payload);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many requests it takes to send 10,000 messages, and the messages that are refused alone.
    fn send(is_bad: impl Fn(usize) -> bool) -> (usize, Vec<usize>) {
        let mut batcher = Batcher::new(BatchLimit { messages: 5000, bytes: usize::MAX });
        let mut next = 0;
        let mut requests = 0;
        let mut rejected = Vec::new();
        while next < 10_000 {
            let count = batcher.size.min(10_000 - next);
            requests += 1;
            if !(next..next + count).any(&is_bad) {
                batcher.taken(count);
                next += count;
                continue;
            }
            batcher.refused(count);
            if count == 1 {
                rejected.push(next);
                next += 1;
            }
        }
        (requests, rejected)
    }

    #[test]
    fn bad_messages_are_found_in_few_requests() {
        assert_eq!(send(|_| false), (2, vec![]));
        for bad in [0, 1234, 4999, 9999] {
            let (requests, rejected) = send(|at| at == bad);
            assert!(requests < 45 && rejected == [bad], "{requests} requests for {bad}");
        }
        let (requests, rejected) = send(|_| true);
        assert!(requests < 10_020 && rejected.len() == 10_000);
    }
}
