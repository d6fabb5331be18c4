//! The messages that wait for the broker on behalf of one sink.

use crate::io::live::{Backlog, Waiting};
use dsm_runtime::{Context, Error, Result};
use rumqttc::QoS;

/// What a sink brings to its outbox.
pub(super) struct Owner {
    pub id: u64,
    pub context: Context,
    pub backlog: Backlog,
    pub qos: QoS,
    pub retain: bool,
}

/// It passes from a sink to the one that replaces it, so a change neither drops nor reorders what waits.
pub(super) struct Outbox {
    pub owner: Owner,
    pub heir: Option<Owner>,
    /// How many messages are on their way, and not yet confirmed.
    pub unconfirmed: usize,
    pub confirmed: u64,
    /// A reject that ends the run, under `--strict`.
    pub failure: Option<Error>,
}

impl Outbox {
    pub fn is_done(&self) -> bool {
        self.owner.backlog.is_empty() && self.unconfirmed == 0
    }

    /// The next message that is still worth sending.
    pub fn take(&mut self) -> Option<Waiting> {
        let Owner { backlog, context, .. } = &mut self.owner;
        let (was_crowded, waiting) = (backlog.is_crowded(), backlog.pop(&context.reporter));
        if was_crowded && !backlog.is_crowded() {
            context.waker.wake();
        }
        self.checked(waiting).inspect(|_| self.unconfirmed += 1)
    }

    /// Rejects what has waited too long.
    pub fn expire(&mut self) {
        let Owner { backlog, context, .. } = &mut self.owner;
        let (was_crowded, result) = (backlog.is_crowded(), backlog.expire(&context.reporter));
        if was_crowded && !backlog.is_crowded() {
            context.waker.wake();
        }
        self.checked(result);
    }

    /// Gives what waits to the heir. Returns whether there is one.
    pub fn bequeath(&mut self) -> bool {
        let Some(mut heir) = self.heir.take() else { return false };
        let waiting: Vec<Waiting> = std::iter::from_fn(|| self.take()).collect();
        self.unconfirmed -= waiting.len();
        waiting.into_iter().rev().for_each(|waiting| heir.backlog.put_back(waiting));
        self.owner = heir;
        true
    }

    fn checked<T: Default>(&mut self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| {
            self.failure.get_or_insert(error);
            T::default()
        })
    }
}
