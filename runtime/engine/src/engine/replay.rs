//! Feeds a network what the journal holds from earlier runs, before any live tuple.

use super::journal::{Entry, JournalSlot, Record};
use super::layout::single_stage;
use super::node::Work;
use super::stage::Stage;
use super::{Manager, source::Journalled};
use crate::Position;

/// A source that has yet to be given its records.
struct Claim {
    node: usize,
    key: u32,
    /// Where its checkpoint was cut. Without one, it was added since the newest.
    from: Option<Position>,
}

impl Manager {
    /// The network is at rest. The records go in the order in which they were written, on this thread.
    pub(super) fn replay(&mut self) {
        let Some(journal) = self.services.get::<JournalSlot>().get() else { return };
        let mut journal = journal.lock();
        let (is_first, newest) = (journal.replayed.is_empty(), journal.newest_checkpoint());
        let mut claims = Vec::new();
        for (node, source) in self.nodes.iter().enumerate() {
            if let Some(&Journalled { key, from, .. }) = source.source().and_then(|source| source.journalled.as_ref())
                && journal.replayed.insert(key)
                && !source.is_closed()
            {
                claims.push(Claim { node, key, from });
            }
        }
        let Some(start) = claims.iter().map(|claim| claim.from.unwrap_or(0)).min() else { return };
        let mut stage = None;
        let outcome = journal.ledger.read(start, |at, record| {
            let Record { checkpoint, now, entry } = Record::parse(record)?;
            let mut owed = claims.iter().filter(|claim| claim.from.map_or(checkpoint >= newest, |from| at >= from));
            match entry {
                Entry::Poll { source, clock, position, tape } => {
                    let Some(claim) = owed.find(|claim| claim.key == source) else { return Ok(true) };
                    stage = stage.take().or_else(|| self.replay_stage());
                    stage.iter_mut().for_each(|stage| {
                        stage.with(claim.node, |core, down| match &mut core.work {
                            Work::Source(source) => {
                                source.replay(now, clock, position, tape, &core.card)?;
                                source.send(&core.card.context, &mut core.outlets, down);
                                Ok(())
                            }
                            _ => Ok(()),
                        });
                    });
                }
                Entry::Step(delta) if is_first && owed.next().is_some() => {
                    let stage = stage.take().or_else(|| self.replay_stage());
                    self.nodes.extend(stage.into_iter().flat_map(|stage| stage.nodes));
                    self.shift(delta);
                }
                Entry::Step(_) => {}
            }
            Ok(self.shared.failure.lock().is_none())
        });
        self.nodes.extend(stage.into_iter().flat_map(|stage| stage.nodes));
        if let Err(error) = outcome {
            self.shared.failure.lock().get_or_insert(error);
        }
    }

    /// All the nodes in one stage, with each told how far its inputs have come.
    fn replay_stage(&mut self) -> Option<Stage> {
        let mut stage = single_stage(std::mem::take(&mut self.nodes), &self.shared)?;
        stage.repeat_progress();
        Some(stage)
    }
}
