//! What keeps a running network from its guarantees.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

/// The messages that one source could not take, or that one sink gave up on.
#[derive(Clone, Copy, Debug)]
pub struct Loss {
    /// How many, since the run began.
    pub count: u64,
    /// When the last was lost.
    pub last: Instant,
}

/// The parts of a network that are degraded: it runs on, but a peer is down, or a crash would lose more than it should.
#[derive(Clone, Debug, Default)]
pub struct Health {
    degraded: Arc<Mutex<BTreeMap<String, String>>>,
    losses: Arc<Mutex<BTreeMap<String, Loss>>>,
}

impl Health {
    /// Says that a part is degraded, and why. Returns whether it was well until now.
    pub fn degrade(&self, part: &str, cause: impl ToString) -> bool {
        self.degraded.lock().insert(part.into(), cause.to_string()).is_none()
    }

    /// Says that a part is well. Returns whether it was degraded until now.
    pub fn mend(&self, part: &str) -> bool {
        self.degraded.lock().remove(part).is_some()
    }

    /// Each degraded part, with the cause. Empty if all is well.
    pub fn degraded(&self) -> BTreeMap<String, String> {
        self.degraded.lock().clone()
    }

    /// Says that an operator has just lost messages.
    pub fn note_loss(&self, operator: &str, count: u64) {
        let mut losses = self.losses.lock();
        let before = losses.get(operator).map_or(0, |loss| loss.count);
        losses.insert(operator.into(), Loss { count: before + count, last: Instant::now() });
    }

    /// The operators that have lost messages, also those that a change has since removed.
    pub fn losses(&self) -> BTreeMap<String, Loss> {
        self.losses.lock().clone()
    }
}
