//! Counts the bytes that the state of all keys takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The sum of all [`Share`]s.
#[derive(Default)]
pub struct StateMemory(Arc<AtomicUsize>);

/// One key's part. It is given back when dropped, also when the table evicts the key.
#[derive(Default)]
pub struct Share {
    bytes: usize,
    total: Option<Arc<AtomicUsize>>,
}

impl StateMemory {
    /// Whether a share can have this size within `limit`. One that does not grow always can.
    pub fn has_room(&self, share: &Share, bytes: usize, limit: usize) -> bool {
        bytes <= share.bytes || self.0.load(Relaxed) - share.bytes + bytes <= limit
    }

    pub fn resize(&self, share: &mut Share, bytes: usize) {
        if bytes != share.bytes {
            let total = share.total.get_or_insert_with(|| self.0.clone());
            total.fetch_add(bytes, Relaxed);
            total.fetch_sub(std::mem::replace(&mut share.bytes, bytes), Relaxed);
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if let Some(total) = &self.total {
            total.fetch_sub(self.bytes, Relaxed);
        }
    }
}
