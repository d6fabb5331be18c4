//! Remembers which QoS 2 message the broker may hold, so that it arrives once across a crash.
//!
//! One such message is on its way at a time, always under the same packet id, which suits a broker with any window. It is written
//! down here before it is published, and is settled in its backlog before it is released. So if it is still the first of its backlog
//! on the next connection, it is published again under that id, which the broker knows for a repeat. Otherwise the id is released.

use crate::delivery::{QueuedMessage, digest};
use dsm_runtime::disk::Format;
use dsm_runtime::{Context, Ledger, Position, Result};

const FORMAT: Format = Format { name: "MQTT handover", magic: *b"dsm-mqho", version: 1 };
const MAX_BYTES: u64 = 1 << 30;

pub(super) struct Handover {
    ledger: Ledger,
    context: Context,
    /// The key of the message that the broker has not confirmed.
    pending: Option<u64>,
}

fn key(outbox: &str, message: &QueuedMessage) -> u64 {
    key_of(outbox, message.position().unwrap_or_default(), &message.target, &message.payload)
}

fn key_of(outbox: &str, position: Position, topic: &str, payload: &[u8]) -> u64 {
    digest(&[outbox.as_bytes(), &position.to_le_bytes(), topic.as_bytes(), payload])
}

/// The time, and a message's key.
type Record = (i64, u64);

impl Handover {
    /// `session` tells the session from all others of the state folder.
    pub fn open(session: u64, context: &Context) -> Result<Self> {
        let mut pending = None;
        let folder = format!("mqtt-handover/{session:016x}");
        let ledger = Ledger::open(context, &folder, FORMAT, "the record of QoS 2 output", MAX_BYTES, |_, record| {
            let (at, key): Record = postcard::from_bytes(record)?;
            pending = Some(key);
            Ok(at)
        })?;
        Ok(Self { ledger, context: context.clone(), pending })
    }

    /// This message is about to be published.
    pub fn begin(&mut self, outbox: &str, message: &QueuedMessage) {
        let key = key(outbox, message);
        self.pending = Some(key);
        let record = postcard::to_stdvec::<Record>(&(self.context.clock.now(), key));
        if record.is_ok_and(|record| self.ledger.append(&[record]).is_some()) {
            self.ledger.mend();
        }
    }

    /// The broker has confirmed it.
    pub fn end(&mut self) {
        self.pending = None;
    }

    pub fn is_pending(&self, outbox: &str, message: &QueuedMessage) -> bool {
        self.pending == Some(key(outbox, message))
    }

    /// A checkpoint has been committed.
    pub fn trim(&mut self) {
        self.ledger.trim(Position::MAX);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use dsm_runtime::disk::{HEADER_BYTES, RealDisk};

    #[test]
    fn version_1_still_names_its_message() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../cli/tests/fixtures/mqtt-handover-1");
        let mut keys = Vec::new();
        let visit = |_, record: &[u8]| {
            keys.push(postcard::from_bytes::<Record>(record)?.1);
            Ok(())
        };
        Ledger::survey(&RealDisk, folder.as_ref(), &FORMAT, visit).unwrap();
        assert_eq!(keys, [key_of("out ExactlyOnce false", 1 << 32 | HEADER_BYTES, "out", b"7")]);
    }
}
