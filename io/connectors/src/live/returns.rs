//! Tells the connections that wait for a peer that another has got through. Otherwise each would come back after a pause of its
//! own, and for seconds a rule would join fresh values with stale ones.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::Notify;

/// A service of the network.
#[derive(Default)]
pub(crate) struct Returns(Mutex<BTreeMap<String, Arc<Notify>>>);

impl Returns {
    /// A connection that has just been lost must not listen to this, or two that keep being lost would hurry each other.
    pub fn of(&self, peer: &str) -> Arc<Notify> {
        self.0.lock().entry(peer.into()).or_default().clone()
    }
}
