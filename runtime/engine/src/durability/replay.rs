//! Feeds a network what the journal holds from earlier runs, before any live tuple.

use crate::Manager;
use crate::Position;
use crate::clock::step::Step;
use crate::durability::journal::{Entry, JournalSlot, Record};
use crate::flow::layout::single_stage;
use crate::flow::node::Work;
use crate::flow::source::Journalled;
use crate::flow::stage::Stage;

/// A source that has yet to be given its records.
struct PendingSource {
    node: usize,
    key: u32,
    /// Where its checkpoint was cut. Without one, it was added since the newest.
    from: Option<Position>,
}

impl Manager {
    /// The network is at rest. The records go in the order in which they were written, on this thread.
    pub(crate) fn replay(&mut self) {
        let Some(journal) = self.services.get::<JournalSlot>().get() else { return };
        let mut journal = journal.lock();
        let (is_first, newest) = (journal.replayed.is_empty(), journal.newest_checkpoint());
        let mut pending = Vec::new();
        for (node, source) in self.nodes.iter().enumerate() {
            if let Some(&Journalled { key, from, .. }) = source.source().and_then(|source| source.journalled.as_ref())
                && journal.replayed.insert(key)
                && !source.is_closed()
            {
                pending.push(PendingSource { node, key, from });
            }
        }
        let Some(start) = pending.iter().map(|waiting| waiting.from.unwrap_or(0)).min() else { return };
        let mut stage = None;
        let outcome = journal.ledger.read(start, |at, record| {
            let Record { checkpoint, now, entry } = Record::parse(record)?;
            let mut owed =
                pending.iter().filter(|waiting| waiting.from.map_or(checkpoint >= newest, |from| at >= from));
            match entry {
                Entry::Poll { source, clock, position, log } => {
                    let Some(waiting) = owed.find(|waiting| waiting.key == source) else { return Ok(true) };
                    self.shared.clock.replay(Some(now));
                    stage = stage.take().or_else(|| self.replay_stage());
                    stage.iter_mut().for_each(|stage| {
                        stage.with(waiting.node, |core, down| match &mut core.work {
                            Work::Source(source) => {
                                source.replay(now, clock, position, log, &core.info)?;
                                source.send(&core.info.context, &mut core.outlets, down);
                                Ok(())
                            }
                            _ => Ok(()),
                        });
                    });
                }
                Entry::Step(delta) if is_first && owed.next().is_some() => {
                    let stage = stage.take().or_else(|| self.replay_stage());
                    self.nodes.extend(stage.into_iter().flat_map(|stage| stage.nodes));
                    self.shift(delta, Step::All);
                }
                Entry::Downtime { from, cause } if is_first && owed.next().is_some() => {
                    self.nodes.extend(stage.take().into_iter().flat_map(|stage| stage.nodes));
                    self.tell_of_downtime(from..now, cause);
                }
                Entry::Step(_) | Entry::Downtime { .. } => {}
            }
            Ok(self.shared.failure.lock().is_none())
        });
        self.nodes.extend(stage.into_iter().flat_map(|stage| stage.nodes));
        self.shared.clock.replay(None);
        if let Err(error) = outcome {
            self.shared.failure.lock().get_or_insert(error);
        }
    }

    /// All the nodes in one stage, with each told how far its inputs have come.
    pub(crate) fn replay_stage(&mut self) -> Option<Stage> {
        let mut stage = single_stage(std::mem::take(&mut self.nodes), &self.shared)?;
        stage.context.is_replay = true;
        stage.repeat_progress();
        Some(stage)
    }
}
