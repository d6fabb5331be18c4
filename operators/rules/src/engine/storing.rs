//! Puts events where later ones will look for them, and forgets them once none can.

use super::Evaluation;
use super::rows::{EventQueue, Events, Row, Times, split_key};
use crate::program::{Branch, Destination, FOREVER, Index};
use dsm_runtime::Output;
use dsm_runtime::state::Id;

/// A busy row is swept after so many of its events' lifetimes. Each new event also pushes out the old.
const BUSY_SWEEP: i64 = 8;

#[cold]
pub fn overflow(out: &Output, limit: usize) {
    let message =
        || format!("one key has more than {limit} events or versions, so the oldest was dropped; see `max_events:`");
    out.reporter().warn("dropped", message);
}

impl Evaluation<'_> {
    /// Gives the index and the row that the event went to.
    #[inline(always)]
    pub(super) fn store(&mut self, branch: &Branch, store: &Destination, times: Times) -> Option<(u64, Id)> {
        let (index, queue, keep, slots, copies) = match store {
            Destination::Queue { index, queue, keep, slots, copies } => (index, *queue, *keep, slots, *copies),
            Destination::Instances(index) => {
                self.list(branch, index);
                return None;
            }
        };
        let memory = &mut *self.memory;
        let id = match self.table.find(memory.frame.key(branch, index, &mut memory.key)) {
            Some(id) => self.table.mark_used(id),
            None => self.new_events(keep)?,
        };
        let memory = &mut *self.memory;
        let Row::Events(events) = self.table.get_mut(id) else { return None };
        events.is_busy |= events.queues[0].len() + events.queues[1].len() > 0;
        let queue = &mut events.queues[queue];
        memory.cells.clear();
        memory.frame.append_slots(slots, &mut memory.cells);
        queue.forget_before(self.now - keep);
        if copies
            .is_none_or(|copies| queue.iter().filter(|(_, cells)| *cells == memory.cells).nth(copies - 1).is_none())
        {
            queue.push(times, &memory.cells);
        }
        if queue.len() > memory.max_events {
            queue.pop();
            overflow(self.out, memory.max_events);
            self.lose_for(branch);
        }
        Some((index.digest, id))
    }

    /// Makes a row for the key in hand.
    fn new_events(&mut self, keep: i64) -> Option<Id> {
        let id = self.has_room().then(|| self.table.entry(&self.memory.key))?;
        let queues = [(); 2].map(|()| EventQueue::reusing(self.memory.outbox.buffer()));
        *self.table.get_mut(id) = Row::Events(Events { queues, is_busy: false });
        self.set_timer(id, 2 * (self.now + if keep == FOREVER { 0 } else { keep } + 1));
        Some(id)
    }

    pub(super) fn sweep(&mut self, id: Id) {
        let keeps = self.program.buckets.get(&split_key(self.table.key(id)).0).copied().unwrap_or_default();
        let Row::Events(Events { queues, is_busy }) = self.table.get_mut(id) else { return };
        queues.iter_mut().zip(keeps).for_each(|(queue, keep)| queue.forget_before(self.now - keep));
        let longest = keeps.into_iter().filter(|&keep| keep < FOREVER).max().unwrap_or(0);
        let is_lasting = queues.iter().zip(keeps).any(|(queue, keep)| keep == FOREVER && queue.len() > 0);
        let wait = match (std::mem::take(is_busy), queues[0].len() + queues[1].len()) {
            // The row stays in any case, and each new event pushes out the old.
            _ if is_lasting => return,
            (true, _) => BUSY_SWEEP * longest,
            (false, 1..) => longest,
            (false, 0) => {
                let Row::Events(events) = self.table.remove(id) else { return };
                return events.queues.into_iter().for_each(|queue| self.memory.outbox.recycle(queue.into_buffer()));
            }
        };
        self.set_timer(id, 2 * (self.now + wait.min(FOREVER) + 1));
    }

    /// Lists the anchor's action under the values of its event.
    fn list(&mut self, branch: &Branch, index: &Index) {
        let Some(anchor) = branch.anchor else { return };
        let id = self.memory.frame.slots[anchor.slot].clone();
        let key = self.memory.frame.key(branch, index, &mut self.memory.key).to_vec();
        let Some(instance) = self.instance_mut(&id) else { return };
        if !instance.listings.contains(&key) {
            instance.listings.push(key.clone());
        }
        let serial = instance.serial;
        self.add_member(&key, serial, id);
    }

    pub(super) fn add_member(&mut self, key: &[u8], serial: u64, member: Vec<u8>) {
        let id = self.table.entry(key);
        match self.table.get_mut(id) {
            Row::Members(members) => drop(members.insert(serial, member)),
            row => *row = Row::Members([(serial, member)].into()),
        }
    }

    pub(super) fn remove_member(&mut self, key: &[u8], serial: u64) {
        let Some(id) = self.table.find(key) else { return };
        if let Row::Members(members) = self.table.get_mut(id)
            && members.remove(&serial).is_some()
            && members.is_empty()
        {
            self.table.remove(id);
        }
    }
}
