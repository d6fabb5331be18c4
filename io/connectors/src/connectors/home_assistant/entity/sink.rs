//! The sink of `ha_entity`, and its stand-in.

use super::announcer::Announcer;
use super::board::{Board, MAX_ENTITIES};
use super::definition::{Definition, Entity};
use crate::connectors::mqtt::plain::Account;
use crate::delivery::PEER_PATIENCE;
use crate::live::shared;
use dsm_runtime::simulation::{Message, Sender};
use dsm_runtime::tuple::{Batch, Origin, Tuple};
use dsm_runtime::{Context, Error, Reporter, Result, Sink, SinkStart};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

pub(super) struct EntitySink {
    definition: Definition,
    account: Account,
    open: Option<Open>,
    has_input_ended: bool,
}

struct Open {
    context: Context,
    board: Arc<Mutex<Board>>,
    announcer: Arc<Announcer>,
}

impl EntitySink {
    pub fn new(definition: Definition, account: Account) -> Self {
        Self { definition, account, open: None, has_input_ended: false }
    }
}

impl Sink for EntitySink {
    fn blocks(&self) -> bool {
        false
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        let family = &self.definition.family;
        let board = shared(context, &family.id, || Ok(Mutex::new(Board::new(family.clone()))))?;
        let announcer = shared(context, &format!("{} {}", family.id, self.account.identity()), || {
            Announcer::start(self.account.dialer()?, family.availability_topic(), board.clone(), context)
        })?;
        self.open = Some(Open { context: context.clone(), board, announcer });
        Ok(())
    }

    /// After a crash, the journal brings the states since the checkpoint again. None of those is sent, since Home Assistant
    /// would take a total that goes back for a reset. The first checkpoint of a run follows them.
    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        let Some(Open { board, announcer, .. }) = &self.open else { return Ok(()) };
        let mut board = board.lock();
        board.set_family(&self.definition.family);
        if let SinkStart::Recover(position) = start {
            board.restore(position)?;
        } else {
            announcer.release();
        }
        announcer.prepare();
        announcer.wake();
        Ok(())
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let Some(Open { context, board, announcer }) = &self.open else { return Ok(()) };
        for tuple in batch.iter() {
            let full = |_| format!("there are already {MAX_ENTITIES} entities of this name");
            if let Err(reason) =
                self.definition.entity(tuple).and_then(|entity| board.lock().update(entity).map_err(full))
            {
                reject(&self.definition, tuple, &reason, &context.reporter)?;
            }
        }
        announcer.wake();
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn prepare(&mut self) -> Result<Vec<u8>> {
        self.open.as_ref().map_or(Ok(Vec::new()), |open| open.board.lock().position())
    }

    fn commit(&mut self) -> Result<()> {
        self.open.iter().for_each(|open| open.announcer.release());
        Ok(())
    }

    fn input_ended(&mut self) {
        self.has_input_ended = true;
    }

    /// Only a run that ends by itself waits for the broker. After a stop the entities are unavailable, whatever their states.
    fn close(&mut self) -> Result<()> {
        let Some(Open { context, announcer, .. }) = self.open.take() else { return Ok(()) };
        if !self.has_input_ended || context.stopping.load(SeqCst) {
            return Ok(());
        }
        announcer.release();
        if announcer.wait_until_settled(PEER_PATIENCE) {
            return Ok(());
        }
        Err(Error::new(format!("the broker has not taken the last states within {} s", PEER_PATIENCE.as_secs())))
    }
}

fn reject(definition: &Definition, tuple: Tuple<'_>, reason: &str, reporter: &Reporter) -> Result<()> {
    reporter.reject(&Origin { source: reporter.name().into(), line: None, raw: definition.record(tuple) }, reason)
}

/// In a test, a message's address is an entity's name, and its payload is that of the state topic.
pub(super) struct TestEntities(pub Definition);

impl Sender for TestEntities {
    fn pattern(&self) -> &str {
        &self.0.pattern
    }

    fn address(&self, written: &str) -> Option<String> {
        self.0.names.can_give(written).then(|| written.into())
    }

    fn make(&mut self, tuple: Tuple<'_>, reporter: &Reporter) -> Result<Option<Message>> {
        match self.0.entity(tuple) {
            Ok(Entity { name, state, .. }) => {
                Ok(Some(Message { address: Some(name), payload: state.into(), retained: true }))
            }
            Err(reason) => reject(&self.0, tuple, &reason, reporter).map(|()| None),
        }
    }
}
