//! A sink that sends one message at a time from a thread of its own, and tries again until each is taken or expires.

use super::{Backlog, Backoff, PARTING, Waiting};
use crate::io::message::Maker;
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Context, Error, Result, Sink, SinkStart};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

/// Why a message was not delivered.
pub(in crate::io) enum Undelivered {
    /// A later attempt may succeed.
    ForNow(String),
    ForGood(String),
}

pub(in crate::io) type Carrier = Box<dyn FnMut(&Waiting) -> Result<(), Undelivered> + Send>;
/// Makes a carrier when its sink opens, which is when files such as certificates may be read.
pub(in crate::io) type Opener = Box<dyn FnOnce() -> Result<Carrier> + Send>;

struct State {
    backlog: Backlog,
    /// The last attempt failed, so the input is not held back for this peer.
    down: bool,
    /// Once closing, the time by which the peer must take another message.
    deadline: Option<Instant>,
    failure: Option<Error>,
}

pub(in crate::io) struct Courier {
    maker: Maker,
    opener: Option<Opener>,
    carrier: Option<Carrier>,
    shared: Arc<(Mutex<State>, Condvar)>,
    context: Option<Context>,
    thread: Option<JoinHandle<()>>,
}

impl Courier {
    pub fn new(maker: Maker, backlog: Backlog, opener: Opener) -> Self {
        let state = Mutex::new(State { backlog, down: false, deadline: None, failure: None });
        Self {
            maker,
            opener: Some(opener),
            carrier: None,
            shared: Arc::new((state, Condvar::new())),
            context: None,
            thread: None,
        }
    }

    fn part(&mut self) {
        self.shared.0.lock().deadline = Some(Instant::now() + PARTING);
        self.shared.1.notify_one();
        drop(self.thread.take().map(JoinHandle::join));
    }
}

impl Sink for Courier {
    fn blocks(&self) -> bool {
        false
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.carrier = self.opener.take().map(|open| open()).transpose()?;
        self.context = Some(context.clone());
        Ok(())
    }

    fn start(&mut self, _: SinkStart<'_>) -> Result<()> {
        let (Some(carrier), Some(context)) = (self.carrier.take(), self.context.clone()) else { return Ok(()) };
        let shared = self.shared.clone();
        let run = move || {
            let mut state = shared.0.lock();
            state.failure = deliver(&mut state, &shared.1, carrier, &context).err();
            state.down = true;
            context.waker.wake();
        };
        let thread = std::thread::Builder::new().name("dsm-courier".into()).spawn(run);
        self.thread = Some(thread.map_err(|error| Error::io("cannot start a thread", &error))?);
        Ok(())
    }

    fn ready(&mut self) -> bool {
        let state = self.shared.0.lock();
        state.down || !state.backlog.is_crowded()
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let Some(Context { reporter, .. }) = &self.context else { return Ok(()) };
        for tuple in batch.iter() {
            if let Some(message) = self.maker.make(tuple, reporter)? {
                self.shared.0.lock().backlog.push(message.address.into(), message.payload.into(), reporter)?;
            }
        }
        self.shared.1.notify_one();
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        self.shared.0.lock().failure.take().map_or(Ok(()), Err)
    }

    fn close(&mut self) -> Result<()> {
        self.part();
        self.flush()
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        self.part();
    }
}

fn deliver(state: &mut MutexGuard<'_, State>, changed: &Condvar, mut send: Carrier, context: &Context) -> Result<()> {
    let (reporter, mut backoff) = (&context.reporter, Backoff::default());
    while state.deadline.is_none_or(|deadline| Instant::now() < deadline) {
        let crowded = state.backlog.is_crowded();
        let next = state.backlog.pop(reporter)?;
        if crowded {
            context.waker.wake();
        }
        let Some(message) = next else {
            if state.deadline.is_some() {
                break;
            }
            changed.wait(state);
            continue;
        };
        match MutexGuard::unlocked(state, || send(&message)) {
            Ok(()) => {}
            Err(Undelivered::ForGood(cause)) => state.backlog.reject(&message, &cause, reporter)?,
            Err(Undelivered::ForNow(cause)) => {
                reporter.warn("disconnected", || format!("{cause}; trying again"));
                state.backlog.put_back(message);
                state.down = true;
                context.waker.wake();
                let (retry, was_closing) = (Instant::now() + backoff.pause(), state.deadline.is_some());
                let until = state.deadline.map_or(retry, |deadline| deadline.min(retry));
                while state.deadline.is_some() == was_closing && !changed.wait_until(state, until).timed_out() {}
                continue;
            }
        }
        backoff.reset();
        state.down = false;
        state.deadline = state.deadline.map(|_| Instant::now() + PARTING);
    }
    state.backlog.abandon(reporter).map(drop)
}
