//! What an instance's connectors share: their partition, and the output that waits for a transaction.

use super::cluster::Cluster;
use super::partition::Cursor;
use dsm_runtime::{Context, Handle, Manager};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

/// With this much output waiting, the network is held back and a checkpoint is taken early.
const CROWDED_BYTES: usize = 8 << 20;

pub struct Outgoing {
    pub topic: Arc<str>,
    pub key: Option<Vec<u8>>,
    pub value: Vec<u8>,
}

/// What goes in one transaction, besides the state.
#[derive(Default)]
pub struct Sealed {
    pub output: Vec<Outgoing>,
    /// For each topic, the position of the source that is furthest behind. None if that has read nothing yet.
    pub cursors: BTreeMap<String, Option<Cursor>>,
}

#[derive(Default)]
struct Pending {
    /// The output since the last cut.
    output: Vec<Outgoing>,
    bytes: usize,
    sealed: Sealed,
}

#[derive(Default)]
struct Slot(OnceLock<Arc<Membership>>);

pub struct Membership {
    pub group: String,
    pub cluster: Cluster,
    pub partition: i32,
    pub partitions: i32,
    handle: Handle,
    pending: Mutex<Pending>,
}

impl Membership {
    /// Makes a new manager's Kafka connectors those of one partition.
    pub fn install(manager: &Manager, group: &str, cluster: &Cluster, partition: i32, partitions: i32) -> Arc<Self> {
        let membership = Self {
            group: group.into(),
            cluster: cluster.clone(),
            partition,
            partitions,
            handle: manager.handle(),
            pending: Mutex::default(),
        };
        manager.services().get::<Slot>().0.get_or_init(|| Arc::new(membership)).clone()
    }

    /// None outside a group.
    pub fn of(context: &Context) -> Option<Arc<Self>> {
        context.services.get::<Slot>().0.get().cloned()
    }

    pub fn push(&self, topic: &Arc<str>, key: Option<&str>, value: &[u8]) {
        let mut pending = self.pending.lock();
        let was_crowded = pending.bytes >= CROWDED_BYTES;
        pending.bytes += size_of::<Outgoing>() + key.map_or(0, str::len) + value.len();
        pending.output.push(Outgoing { topic: topic.clone(), key: key.map(Vec::from), value: value.into() });
        if !was_crowded && pending.bytes >= CROWDED_BYTES {
            self.handle.wake();
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.pending.lock().bytes >= CROWDED_BYTES
    }

    /// A source is giving its position. The network is then at rest, so the output so far belongs to this checkpoint.
    pub fn cut(&self, topic: &str, cursor: Option<Cursor>) {
        let Pending { output, bytes, sealed } = &mut *self.pending.lock();
        sealed.output.append(output);
        *bytes = 0;
        sealed.cursors.entry(topic.into()).and_modify(|other| *other = cursor.min(*other)).or_insert(cursor);
    }

    pub fn has_output(&self) -> bool {
        self.pending.lock().bytes > 0
    }

    pub fn forget_cursors(&self) {
        self.pending.lock().sealed.cursors.clear();
    }

    pub fn take_sealed(&self) -> Sealed {
        std::mem::take(&mut self.pending.lock().sealed)
    }
}
