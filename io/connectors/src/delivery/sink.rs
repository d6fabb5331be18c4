//! A sink whose messages go one at a time from another thread, which tries again until each is taken or expires.

use super::{Backlog, PEER_PATIENCE, QueuedMessage, SinkId};
use crate::live::shared;
use crate::message::MessageEncoder;
use dsm_net::Backoff;
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Context, Error, Reporter, Result, Sink, SinkStart};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Why a message was not delivered.
pub(crate) enum SendError {
    /// A later attempt may succeed.
    Transient(String),
    Permanent(String),
}

pub(crate) type Transport = Box<dyn FnMut(&QueuedMessage) -> Result<(), SendError> + Send>;

pub(crate) struct Destination {
    pub location: String,
    /// All else that its transport depends on. Sinks that agree in this and the location share a backlog and a thread.
    pub identity: String,
    /// Runs when the sink opens, which is when files such as certificates may be read.
    pub transport: Box<dyn Fn() -> Result<Transport> + Send>,
}

struct SenderState {
    backlog: Backlog,
    /// The last attempt failed, so the input is not held back for this peer.
    down: bool,
    /// A sink is about to give up, so the next attempt should not wait.
    hurry: bool,
    /// How many messages have been dealt with.
    finished: u64,
    closing: bool,
}

/// The thread of one destination.
struct SenderThread {
    shared: Arc<(Mutex<SenderState>, Condvar)>,
    thread: Option<JoinHandle<()>>,
}

impl SenderThread {
    fn start(destination: &Destination, context: &Context) -> Result<Self> {
        let state = SenderState {
            backlog: Backlog::new(&destination.location, &destination.identity, context),
            down: false,
            hurry: false,
            finished: 0,
            closing: false,
        };
        let shared = Arc::new((Mutex::new(state), Condvar::new()));
        let theirs = shared.clone();
        let transport = (destination.transport)()?;
        let run = move || deliver(&mut theirs.0.lock(), &theirs.1, transport);
        let thread = std::thread::Builder::new().name("dsm-sender".into()).spawn(run);
        Ok(Self { shared, thread: Some(thread.map_err(|error| Error::io("cannot start a thread", &error))?) })
    }
}

impl Drop for SenderThread {
    fn drop(&mut self) {
        self.shared.0.lock().closing = true;
        self.shared.1.notify_all();
        drop(self.thread.take().map(JoinHandle::join));
    }
}

pub(crate) struct ForwardingSink {
    destination: Destination,
    encoder: MessageEncoder,
    expire: Option<Duration>,
    open: Option<(Arc<SenderThread>, SinkId, Reporter)>,
    dismissed: bool,
}

impl ForwardingSink {
    pub fn new(destination: Destination, encoder: MessageEncoder, expire: Option<Duration>) -> Self {
        Self { destination, encoder, expire, open: None, dismissed: false }
    }

    fn with_backlog<T>(&self, work: impl FnOnce(&mut Backlog, SinkId) -> T) -> Option<T> {
        self.open.as_ref().map(|(sender, sink_id, _)| work(&mut sender.shared.0.lock().backlog, *sink_id))
    }
}

impl Sink for ForwardingSink {
    fn blocks(&self) -> bool {
        false
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        let Destination { location, identity, .. } = &self.destination;
        let sender =
            shared(context, &format!("{location}\n{identity}"), || SenderThread::start(&self.destination, context))?;
        let sink_id = sender.shared.0.lock().backlog.join(context);
        self.open = Some((sender, sink_id, context.reporter.clone()));
        Ok(())
    }

    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        self.with_backlog(|backlog, sink_id| backlog.start(sink_id, start)).transpose()?;
        self.open.iter().for_each(|(sender, ..)| _ = sender.shared.1.notify_all());
        Ok(())
    }

    fn ready(&mut self) -> bool {
        self.open
            .iter()
            .map(|(sender, ..)| sender.shared.0.lock())
            .all(|state| state.down || !state.backlog.is_crowded())
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let Some((sender, sink_id, reporter)) = &self.open else { return Ok(()) };
        let mut state = sender.shared.0.lock();
        sender.shared.1.notify_all();
        for tuple in batch.iter() {
            if let Some(message) = self.encoder.make(tuple, reporter)? {
                state.backlog.push(*sink_id, tuple.ts(), message.address.into(), message.payload.into(), self.expire);
            }
        }
        state.backlog.check()
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn prepare(&mut self) -> Result<Vec<u8>> {
        self.with_backlog(Backlog::prepare).unwrap_or(Ok(Vec::new()))
    }

    fn commit(&mut self) -> Result<()> {
        self.with_backlog(|backlog, _| backlog.commit());
        Ok(())
    }

    fn dismiss(&mut self) -> bool {
        self.dismissed = true;
        self.with_backlog(|backlog, _| !backlog.is_done()).unwrap_or(false)
    }

    fn close(&mut self) -> Result<()> {
        let Some((sender, sink_id, _)) = self.open.take() else { return Ok(()) };
        let shared = sender.shared.clone();
        let mut state = shared.0.lock();
        if state.backlog.leave(sink_id, self.dismissed) {
            state.hurry = true;
            shared.1.notify_all();
            let mut finished = state.finished;
            let mut deadline = Instant::now() + PEER_PATIENCE;
            let waits = |SenderState { backlog, down, .. }: &SenderState| {
                backlog.is_deserted() && !backlog.is_done() && !(*down && backlog.is_kept())
            };
            while waits(&state) && !shared.1.wait_until(&mut state, deadline).timed_out() {
                if std::mem::replace(&mut finished, state.finished) != state.finished {
                    deadline = Instant::now() + PEER_PATIENCE;
                }
            }
        }
        drop(state);
        drop(sender);
        shared.0.lock().backlog.check()
    }
}

impl Drop for ForwardingSink {
    fn drop(&mut self) {
        // Only a refused change or a run that has already failed drops a sink without closing it.
        drop(self.close());
    }
}

fn deliver(state: &mut MutexGuard<'_, SenderState>, changed: &Condvar, mut send: Transport) {
    let mut backoff = Backoff::default();
    while !state.closing {
        let Some(message) = state.backlog.pop() else {
            state.backlog.record();
            changed.notify_all();
            changed.wait(state);
            continue;
        };
        match MutexGuard::unlocked(state, || send(&message)) {
            Ok(()) => {}
            Err(SendError::Permanent(cause)) => state.backlog.reject(&message, &cause),
            Err(SendError::Transient(cause)) => {
                state.backlog.reporter().warn("disconnected", || format!("{cause}; trying again"));
                state.backlog.put_back(message);
                state.down = true;
                state.backlog.wake();
                changed.notify_all();
                let retry = Instant::now() + backoff.pause();
                while !state.closing
                    && !std::mem::take(&mut state.hurry)
                    && !changed.wait_until(state, retry).timed_out()
                {}
                continue;
            }
        }
        state.backlog.finish(&message);
        state.backlog.record();
        backoff.reset();
        (state.down, state.finished) = (false, state.finished + 1);
        changed.notify_all();
    }
    state.backlog.abandon();
}
