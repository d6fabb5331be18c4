//! A sink whose messages go one at a time from another thread, which tries again until each is taken or expires.

use super::{Backlog, PARTING, Seat, Waiting, shared};
use crate::message::Maker;
use dsm_net::Backoff;
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Context, Error, Reporter, Result, Sink, SinkStart};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Why a message was not delivered.
pub(crate) enum Undelivered {
    /// A later attempt may succeed.
    ForNow(String),
    ForGood(String),
}

pub(crate) type Carrier = Box<dyn FnMut(&Waiting) -> Result<(), Undelivered> + Send>;

pub(crate) struct Destination {
    pub location: String,
    /// All else that its carrier depends on. Sinks that agree in this and the location share a backlog and a thread.
    pub terms: String,
    /// Runs when the sink opens, which is when files such as certificates may be read.
    pub carrier: Box<dyn Fn() -> Result<Carrier> + Send>,
}

struct State {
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
struct Round {
    shared: Arc<(Mutex<State>, Condvar)>,
    thread: Option<JoinHandle<()>>,
}

impl Round {
    fn start(destination: &Destination, context: &Context) -> Result<Self> {
        let state = State {
            backlog: Backlog::new(&destination.location, &destination.terms, context),
            down: false,
            hurry: false,
            finished: 0,
            closing: false,
        };
        let shared = Arc::new((Mutex::new(state), Condvar::new()));
        let (theirs, carrier) = (shared.clone(), (destination.carrier)()?);
        let run = move || deliver(&mut theirs.0.lock(), &theirs.1, carrier);
        let thread = std::thread::Builder::new().name("dsm-courier".into()).spawn(run);
        Ok(Self { shared, thread: Some(thread.map_err(|error| Error::io("cannot start a thread", &error))?) })
    }
}

impl Drop for Round {
    fn drop(&mut self) {
        self.shared.0.lock().closing = true;
        self.shared.1.notify_all();
        drop(self.thread.take().map(JoinHandle::join));
    }
}

pub(crate) struct Courier {
    destination: Destination,
    maker: Maker,
    expire: Option<Duration>,
    open: Option<(Arc<Round>, Seat, Reporter)>,
    dismissed: bool,
}

impl Courier {
    pub fn new(destination: Destination, maker: Maker, expire: Option<Duration>) -> Self {
        Self { destination, maker, expire, open: None, dismissed: false }
    }

    fn seated<T>(&self, work: impl FnOnce(&mut Backlog, Seat) -> T) -> Option<T> {
        self.open.as_ref().map(|(round, seat, _)| work(&mut round.shared.0.lock().backlog, *seat))
    }
}

impl Sink for Courier {
    fn blocks(&self) -> bool {
        false
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        let Destination { location, terms, .. } = &self.destination;
        let round = shared(context, &format!("{location}\n{terms}"), || Round::start(&self.destination, context))?;
        let seat = round.shared.0.lock().backlog.join(context);
        self.open = Some((round, seat, context.reporter.clone()));
        Ok(())
    }

    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        self.seated(|backlog, seat| backlog.start(seat, start)).transpose()?;
        self.open.iter().for_each(|(round, ..)| _ = round.shared.1.notify_all());
        Ok(())
    }

    fn ready(&mut self) -> bool {
        self.open.iter().map(|(round, ..)| round.shared.0.lock()).all(|state| state.down || !state.backlog.is_crowded())
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let Some((round, seat, reporter)) = &self.open else { return Ok(()) };
        let mut state = round.shared.0.lock();
        round.shared.1.notify_all();
        for tuple in batch.iter() {
            if let Some(message) = self.maker.make(tuple, reporter)? {
                state.backlog.push(*seat, tuple.ts(), message.address.into(), message.payload.into(), self.expire);
            }
        }
        state.backlog.check()
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn prepare(&mut self) -> Result<Vec<u8>> {
        self.seated(Backlog::prepare).unwrap_or(Ok(Vec::new()))
    }

    fn commit(&mut self) -> Result<()> {
        self.seated(|backlog, _| backlog.commit());
        Ok(())
    }

    fn dismiss(&mut self) -> bool {
        self.dismissed = true;
        self.seated(|backlog, _| !backlog.is_done()).unwrap_or(false)
    }

    fn close(&mut self) -> Result<()> {
        let Some((round, seat, _)) = self.open.take() else { return Ok(()) };
        let shared = round.shared.clone();
        let mut state = shared.0.lock();
        if state.backlog.leave(seat, self.dismissed) {
            state.hurry = true;
            shared.1.notify_all();
            let (mut finished, mut deadline) = (state.finished, Instant::now() + PARTING);
            let waits = |State { backlog, down, .. }: &State| {
                backlog.is_deserted() && !backlog.is_done() && !(*down && backlog.is_kept())
            };
            while waits(&state) && !shared.1.wait_until(&mut state, deadline).timed_out() {
                if std::mem::replace(&mut finished, state.finished) != state.finished {
                    deadline = Instant::now() + PARTING;
                }
            }
        }
        drop(state);
        drop(round);
        shared.0.lock().backlog.check()
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        // Only a refused change or a run that has already failed drops a sink without closing it.
        drop(self.close());
    }
}

fn deliver(state: &mut MutexGuard<'_, State>, changed: &Condvar, mut send: Carrier) {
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
            Err(Undelivered::ForGood(cause)) => state.backlog.reject(&message, &cause),
            Err(Undelivered::ForNow(cause)) => {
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
