//! The CSV header of an input that cannot be read again.

use super::Csv;
use parking_lot::Mutex;

/// What a running source's decoder has read, so that a source that is to replace it can be refused in time.
#[derive(Default)]
pub struct SharedHeader(pub(crate) Mutex<Option<Csv>>);

impl SharedHeader {
    /// Another input follows, with a header of its own.
    pub fn forget(&self) {
        self.0.lock().take();
    }
}
