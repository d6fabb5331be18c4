//! A sink whose messages wait in a backlog, from which a [`Sender`] takes them.

use super::sender::{Sender, SenderState};
use super::{Backlog, Destination, PeerSink, SinkId};
use crate::live::shared;
use crate::message::{MessageEncoder, Outgoing};
use dsm_runtime::tuple::{Batch, Tuple};
use dsm_runtime::{Context, Reporter, Result, SinkStart};
use parking_lot::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

/// How often a sink that is closing looks whether the run has been told to stop.
const TICK: Duration = Duration::from_millis(200);

struct Newcomer {
    change: usize,
    place: String,
    sender: Weak<Sender>,
}

/// The senders that the latest change to start any has started.
#[derive(Default)]
struct Newcomers(Mutex<Vec<Newcomer>>);

impl Newcomers {
    fn add(&self, place: &str, sender: &Arc<Sender>, context: &Context) {
        let change = context.changes.load(SeqCst);
        let mut newcomers = self.0.lock();
        newcomers.retain(|newcomer| newcomer.change == change);
        newcomers.push(Newcomer { change, place: place.into(), sender: Arc::downgrade(sender) });
    }

    /// The sender that the present change has started for this place, unless there are several.
    fn only(&self, place: &str, context: &Context) -> Option<Arc<Sender>> {
        let change = context.changes.load(SeqCst);
        let newcomers = self.0.lock();
        let mut found = newcomers.iter().filter(|newcomer| newcomer.change == change && newcomer.place == place);
        found.next().filter(|_| found.next().is_none())?.sender.upgrade()
    }
}

/// Makes the messages of a [`ForwardingSink`].
pub(crate) trait Encode: Send + 'static {
    /// Whether a message sets its address to a state, so that a later one makes it needless.
    const SETS_A_STATE: bool = false;

    /// This tuple's message. There is none if it has nothing to send, or is a reject.
    fn make(&mut self, tuple: Tuple<'_>, reporter: &Reporter) -> Result<Option<Outgoing<'_>>>;
}

impl Encode for MessageEncoder {
    fn make(&mut self, tuple: Tuple<'_>, reporter: &Reporter) -> Result<Option<Outgoing<'_>>> {
        MessageEncoder::make(self, tuple, reporter)
    }
}

pub(crate) struct ForwardingSink<E = MessageEncoder> {
    destination: Destination,
    encoder: E,
    expire: Option<Duration>,
    open: Option<(Arc<Sender>, SinkId, Context)>,
    /// Gets its context when it opens.
    borrower: Option<Arc<OnceLock<Context>>>,
}

impl<E: Encode> ForwardingSink<E> {
    pub fn new(destination: Destination, encoder: E, expire: Option<Duration>) -> Self {
        Self { destination, encoder, expire, open: None, borrower: None }
    }

    /// For a transport that learns of some failures only after it has returned, and must report those itself.
    #[cfg(feature = "websocket")]
    pub fn lending_context(self, borrower: Arc<OnceLock<Context>>) -> Self {
        Self { borrower: Some(borrower), ..self }
    }

    /// If the change that dismisses it only gives the destination other credentials, what it cannot deliver goes with those.
    fn hand_over(&self) {
        let Some((sender, _, context)) = &self.open else { return };
        let successor = context.services.get::<Newcomers>().only(&self.destination.place, context);
        let Some(successor) = successor.filter(|successor| !Arc::ptr_eq(successor, sender)) else { return };
        let mut ours = sender.shared.state.lock();
        let mut theirs = successor.shared.state.lock();
        if !ours.backlog.are_all_dismissed() || ours.backlog.is_done() || !theirs.backlog.is_done() {
            return;
        }
        ours.put_back();
        theirs.backlog.take_over(&mut ours.backlog);
        successor.shared.changed.notify_all();
    }
}

impl<E: Encode> PeerSink for ForwardingSink<E> {
    fn with_backlog<T>(&self, work: impl FnOnce(&mut Backlog, SinkId) -> T) -> Option<T> {
        self.open.as_ref().map(|(sender, sink_id, _)| work(&mut sender.shared.state.lock().backlog, *sink_id))
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        let Destination { location, identity, place, batch, .. } = &self.destination;
        self.borrower.iter().for_each(|borrower| _ = borrower.set(context.clone()));
        let mut is_new = false;
        let sender = shared(context, &format!("{location}\n{identity}\n{}", batch.messages), || {
            is_new = true;
            Sender::start(&self.destination, context)
        })?;
        if is_new {
            context.services.get::<Newcomers>().add(place, &sender, context);
        }
        sender.shared.state.lock().backlog.holds_states = E::SETS_A_STATE;
        let sink_id = sender.shared.state.lock().backlog.join(context);
        self.open = Some((sender, sink_id, context.clone()));
        Ok(())
    }

    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        self.with_backlog(|backlog, sink_id| backlog.start(sink_id, start)).transpose()?;
        self.open.iter().for_each(|(sender, ..)| _ = sender.shared.changed.notify_all());
        Ok(())
    }

    fn ready(&mut self) -> bool {
        let Some((sender, sink_id, _)) = &self.open else { return true };
        let state = sender.shared.state.lock();
        let holds_up_a_stop = state.backlog.is_stopping() && (state.postponed.is_some() || state.backlog.is_kept());
        state.gives_way || holds_up_a_stop || !state.backlog.holds_back(*sink_id)
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let Some((sender, sink_id, context)) = &self.open else { return Ok(()) };
        let mut state = sender.shared.state.lock();
        sender.shared.changed.notify_all();
        for tuple in batch.iter() {
            if let Some(message) = self.encoder.make(tuple, &context.reporter)? {
                state.backlog.push(*sink_id, tuple.ts(), message.address.into(), message.payload.into(), self.expire);
            }
        }
        state.backlog.check()
    }

    fn dismissed(&mut self) -> bool {
        self.hand_over();
        false
    }

    fn close(&mut self) -> Result<()> {
        let Some((sender, sink_id, _)) = self.open.take() else { return Ok(()) };
        let shared = sender.shared.clone();
        let mut state = shared.state.lock();
        if state.backlog.leave(sink_id) {
            state.hurry = true;
            shared.changed.notify_all();
            let mut finished = state.finished;
            let mut progress = Instant::now();
            while is_worth_waiting(&state) && Instant::now() < state.backlog.deadline(progress) {
                shared.changed.wait_for(&mut state, TICK);
                if std::mem::replace(&mut finished, state.finished) != state.finished || is_merely_slow(&state) {
                    progress = Instant::now();
                }
            }
        }
        drop(state);
        drop(sender);
        shared.state.lock().backlog.check()
    }
}

fn is_worth_waiting(SenderState { backlog, down_since, .. }: &SenderState) -> bool {
    backlog.is_deserted() && !backlog.is_done() && !(down_since.is_some() && backlog.is_kept())
}

/// Whether the peer is working on a message, or has said when to come back, and no one has asked for a stop.
fn is_merely_slow(state: &SenderState) -> bool {
    (state.postponed.is_some() || (state.is_sending() && state.down_since.is_none())) && !state.backlog.is_stopping()
}
