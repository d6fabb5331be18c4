//! Messages in order. With a spool, only the oldest are in memory.

use super::QueuedMessage;
use super::spool::{Run, Spool};
use dsm_runtime::Error;
use std::collections::VecDeque;

/// The most bytes of messages in memory.
pub(super) const MEMORY_BYTES: usize = 8 << 20;
/// How many bytes are read back from disk at a time.
const LOAD_BYTES: usize = 256 << 10;

enum Slot {
    Here(QueuedMessage),
    OnDisk(Run),
}

#[derive(Default)]
pub(super) struct Queue {
    pub spool: Option<Spool>,
    slots: VecDeque<Slot>,
    /// How many messages the slots hold.
    count: usize,
    /// The cost of all that waits, of the part in memory, and of the part that is nowhere else.
    pub bytes: usize,
    in_memory: usize,
    pub unsaved: usize,
}

impl Queue {
    pub fn attach(&mut self, spool: Spool, waiting: Run) {
        self.spool = Some(spool);
        if waiting.count > 0 {
            self.bytes += waiting.bytes;
            self.count += waiting.count;
            self.slots.push_front(Slot::OnDisk(waiting));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn len(&self) -> usize {
        self.count
    }

    /// Adds messages, in one write.
    pub fn extend(&mut self, messages: &mut Vec<QueuedMessage>) {
        self.spool.iter_mut().for_each(|spool| spool.write(messages));
        for message in messages.drain(..) {
            let bytes = message.cost();
            self.bytes += bytes;
            self.count += 1;
            match (message.position, self.slots.back_mut()) {
                (Some(_), Some(Slot::OnDisk(run))) => (run.count, run.bytes) = (run.count + 1, run.bytes + bytes),
                (Some(from), _) if self.in_memory + bytes > MEMORY_BYTES => {
                    self.slots.push_back(Slot::OnDisk(Run { from, count: 1, bytes }));
                }
                _ => {
                    self.hold(&message);
                    self.slots.push_back(Slot::Here(message));
                }
            }
        }
    }

    fn hold(&mut self, message: &QueuedMessage) {
        self.in_memory += message.cost();
        self.unsaved += if message.position.is_none() { message.cost() } else { 0 };
    }

    fn release(&mut self, slot: Option<Slot>) -> Option<QueuedMessage> {
        let Slot::Here(message) = slot? else { return None };
        self.bytes -= message.cost();
        self.count -= 1;
        self.in_memory -= message.cost();
        self.unsaved -= if message.position.is_none() { message.cost() } else { 0 };
        Some(message)
    }

    pub fn push_front(&mut self, message: QueuedMessage) {
        self.bytes += message.cost();
        self.count += 1;
        self.hold(&message);
        self.slots.push_front(Slot::Here(message));
    }

    /// The oldest message, if it is in memory; see [`load`](Self::load).
    pub fn front(&self) -> Option<&QueuedMessage> {
        if let Slot::Here(message) = self.slots.front()? { Some(message) } else { None }
    }

    pub fn pop_front(&mut self) -> Option<QueuedMessage> {
        let slot = self.slots.pop_front_if(|slot| matches!(slot, Slot::Here(_)));
        self.release(slot)
    }

    /// The oldest message that is only in memory.
    pub fn pop_unsaved(&mut self) -> Option<QueuedMessage> {
        let at =
            self.slots.iter().position(|slot| matches!(slot, Slot::Here(message) if message.position.is_none()))?;
        let slot = self.slots.remove(at);
        self.release(slot)
    }

    /// Brings the oldest messages into memory. Those that cannot be read back are lost, and come as a count with the error.
    pub fn load(&mut self) -> Result<(), (usize, Error)> {
        let (Some(&Slot::OnDisk(mut run)), Some(spool)) = (self.slots.front(), &self.spool) else { return Ok(()) };
        let mut loaded = Vec::new();
        let mut bytes = 0;
        let mut has_more = false;
        let outcome = spool.read(run.from, |position, message| {
            (run.from, has_more) = (position, bytes >= LOAD_BYTES);
            if !has_more {
                bytes += message.cost();
                loaded.push(message);
            }
            !has_more && loaded.len() < run.count
        });
        self.slots.pop_front();
        self.bytes -= run.bytes;
        self.count -= run.count;
        (run.count, run.bytes) = (run.count - loaded.len(), run.bytes.saturating_sub(bytes));
        if has_more {
            self.bytes += run.bytes;
            self.count += run.count;
            self.slots.push_front(Slot::OnDisk(run));
        }
        loaded.into_iter().rev().for_each(|message| self.push_front(message));
        if has_more || run.count == 0 {
            return Ok(());
        }
        let cause = outcome.err().unwrap_or_else(|| Error::new("its files are damaged"));
        Err((run.count, cause.context(format_args!("{} messages of the backlog are lost", run.count))))
    }

    /// Records how far delivery has come.
    pub fn settle(&mut self) {
        let Some(spool) = &mut self.spool else { return };
        // Looking past messages that are not on disk would take as long as there are such.
        match self.slots.front().map(|slot| match slot {
            Slot::Here(message) => message.position,
            Slot::OnDisk(run) => Some(run.from),
        }) {
            Some(None) => {}
            oldest => spool.settle(oldest.flatten()),
        }
    }
}
