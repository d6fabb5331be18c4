//! What keeps a running network from its guarantees.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The parts of a network that are degraded: it runs on, but a crash would lose more than it should.
#[derive(Clone, Debug, Default)]
pub struct Health(Arc<Mutex<BTreeMap<String, String>>>);

impl Health {
    /// Says that a part is degraded, and why. Returns whether it was well until now.
    pub fn degrade(&self, part: &str, cause: impl ToString) -> bool {
        self.0.lock().insert(part.into(), cause.to_string()).is_none()
    }

    /// Says that a part is well. Returns whether it was degraded until now.
    pub fn mend(&self, part: &str) -> bool {
        self.0.lock().remove(part).is_some()
    }

    /// Each degraded part, with the cause. Empty if all is well.
    pub fn degraded(&self) -> BTreeMap<String, String> {
        self.0.lock().clone()
    }
}
