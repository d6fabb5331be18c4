//! The thread that sends one destination's messages in order, and tries again until each is taken or expires.

use super::backlog::Addresses;
use super::batching::{self, BatchLimit, Batcher};
use super::suspect::{Suspects, Verdict};
use super::{Backlog, PEER_PATIENCE, QueuedMessage};
use dsm_net::Backoff;
use dsm_runtime::{Context, Error, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long the end waits for the answer to a message that is on its way, so that it need not be sent again.
const ANSWER_PATIENCE: Duration = Duration::from_secs(2);

/// Why a message was not delivered.
pub(crate) enum SendError {
    /// The peer is down, and a later attempt may succeed.
    Transient(String),
    /// The peer asks to be left alone for this long.
    Postponed(String, Duration),
    /// The fault may be the peer's or this message's. It is tried again, and set aside if it alone keeps failing.
    Refused {
        cause: String,
        /// The peer objects to where the message goes, and not to what it holds.
        blames_target: bool,
    },
    Permanent(String),
}

pub(crate) type Transport = Box<dyn FnMut(&QueuedMessage) -> Result<(), SendError> + Send>;

pub(crate) struct Destination {
    pub location: String,
    /// All else that its transport depends on. Sinks that agree in this and the location share a backlog and a thread.
    pub identity: String,
    /// The location without its credentials. If an edit changes only those, the new destination takes over what waits.
    pub place: String,
    /// Needed if a message's target is not its address.
    pub addresses: Option<Addresses>,
    /// How many messages its transport may be given as the lines of one.
    pub batch: BatchLimit,
    /// Runs when the sink opens, which is when files such as certificates may be read.
    pub transport: Box<dyn Fn() -> Result<Transport> + Send>,
}

impl Destination {
    /// One that depends on nothing but its location.
    pub fn new(location: String, transport: impl Fn() -> Result<Transport> + Send + 'static) -> Self {
        Self {
            place: location.clone(),
            location,
            identity: String::new(),
            addresses: None,
            batch: BatchLimit::NONE,
            transport: Box::new(transport),
        }
    }
}

pub(super) struct SenderState {
    pub backlog: Backlog,
    /// The message that is being sent, after those that it has passed over.
    in_hand: Vec<Arc<QueuedMessage>>,
    /// The later messages that are being sent in one batch with it.
    followers: Vec<QueuedMessage>,
    /// Since when every attempt has failed.
    pub down_since: Option<Instant>,
    /// The peer has been down for so long that no input is held back for it.
    pub gives_way: bool,
    /// Until when the peer has asked to be left alone.
    pub postponed: Option<Instant>,
    /// A sink is about to give up, so the next attempt should not wait.
    pub hurry: bool,
    /// How many messages have been dealt with.
    pub finished: u64,
    closing: bool,
}

impl SenderState {
    pub fn is_sending(&self) -> bool {
        !self.in_hand.is_empty()
    }

    /// Returns the messages in hand to the backlog. If one is being sent, the answer to it will be ignored.
    pub fn put_back(&mut self) {
        self.followers.drain(..).rev().for_each(|message| self.backlog.put_back(message));
        self.in_hand.drain(..).rev().for_each(|message| self.backlog.put_back(Arc::unwrap_or_clone(message)));
    }

    /// The message that was being sent has been delivered, or has this reason to be rejected.
    fn finish(&mut self, rejection: Option<&str>) {
        let Some(message) = self.in_hand.pop() else { return };
        if let Some(reason) = rejection {
            self.backlog.reject(&message, reason);
        } else {
            // An older command for the same target would undo this one.
            let is_overtaken =
                |older: &mut Arc<QueuedMessage>| older.expire.is_some() && older.target == message.target;
            for older in self.in_hand.extract_if(.., is_overtaken) {
                self.backlog.give_up_on(&older, "not sent: the peer took a later message in its place");
                self.backlog.finish(&older);
            }
        }
        self.backlog.finish(&message);
        self.followers.drain(..).for_each(|follower| self.backlog.finish(&follower));
        self.put_back();
        self.backlog.record();
        self.backlog.peer_recovered();
        self.down_since = None;
        self.gives_way = false;
        self.finished += 1;
    }

    fn fail(&mut self, cause: &str) {
        self.backlog.reporter().warn("disconnected", || format!("{cause}; trying again"));
        self.backlog.peer_failed(cause);
        self.put_back();
        if self.postponed.is_some() {
            self.down_since = None;
        } else if self.down_since.get_or_insert_with(Instant::now).elapsed() >= PEER_PATIENCE {
            self.gives_way = true;
            self.backlog.wake();
        }
    }
}

pub(super) struct Shared {
    pub state: Mutex<SenderState>,
    pub changed: Condvar,
}

/// The thread of one destination.
pub(super) struct Sender {
    pub shared: Arc<Shared>,
}

impl Sender {
    pub fn start(destination: &Destination, context: &Context) -> Result<Self> {
        let mut backlog = Backlog::new(&destination.location, &destination.identity, context);
        backlog.addresses.clone_from(&destination.addresses);
        let state = SenderState {
            backlog,
            in_hand: Vec::new(),
            followers: Vec::new(),
            down_since: None,
            gives_way: false,
            postponed: None,
            hurry: false,
            finished: 0,
            closing: false,
        };
        let shared = Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() });
        let theirs = shared.clone();
        let transport = (destination.transport)()?;
        let batcher = Batcher::new(destination.batch);
        let run = move || deliver(&mut theirs.state.lock(), &theirs.changed, transport, batcher);
        let thread = std::thread::Builder::new().name("dsm-sender".into());
        thread.spawn(run).map_err(|error| Error::io("cannot start a thread", &error))?;
        Ok(Self { shared })
    }
}

impl Drop for Sender {
    /// The thread is not joined, since a stuck peer can hold it. It ends when its attempt does.
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        state.closing = true;
        self.shared.changed.notify_all();
        let deadline = state.backlog.stop_deadline().into_iter().fold(Instant::now(), Instant::min) + ANSWER_PATIENCE;
        while state.is_sending() && !self.shared.changed.wait_until(&mut state, deadline).timed_out() {}
        state.put_back();
        state.backlog.abandon();
    }
}

fn deliver(state: &mut MutexGuard<'_, SenderState>, changed: &Condvar, mut send: Transport, mut batcher: Batcher) {
    let mut backoff = Backoff::default();
    let mut suspects = Suspects::default();
    let mut to_pass_over = 0;
    while !state.closing {
        for _ in 0..=std::mem::take(&mut to_pass_over) {
            let Some(next) = state.backlog.pop() else { break };
            state.in_hand.push(Arc::new(next));
        }
        let Some(message) = state.in_hand.last().cloned() else {
            state.backlog.record();
            changed.notify_all();
            changed.wait(state);
            continue;
        };
        if state.in_hand.len() == 1 {
            state.followers = batcher.followers(&message, &mut state.backlog);
        }
        let count = 1 + state.followers.len();
        let batch = (count > 1).then(|| batching::joined(&message, &state.followers));
        let outcome = MutexGuard::unlocked(state, || send(batch.as_ref().unwrap_or(&message)));
        if !state.is_sending() {
            continue;
        }
        let oldest = (state.in_hand.len() > 1).then(|| state.in_hand[0].clone());
        state.postponed = None;
        changed.notify_all();
        match outcome {
            Ok(()) => batcher.taken(count),
            Err(SendError::Permanent(_) | SendError::Refused { .. }) => batcher.refused(count),
            Err(SendError::Transient(_)) => batcher.unanswered(count),
            Err(SendError::Postponed(..)) => {}
        }
        let cause = match outcome {
            Err(SendError::Permanent(_) | SendError::Refused { .. }) if count > 1 => {
                state.put_back();
                continue;
            }
            Ok(()) => {
                suspects.taken(&message, oldest.as_deref());
                state.finish(None);
                backoff.reset();
                continue;
            }
            Err(SendError::Permanent(cause)) => {
                state.finish(Some(&cause));
                backoff.reset();
                continue;
            }
            Err(SendError::Transient(cause)) => {
                suspects.outage();
                cause
            }
            Err(SendError::Postponed(cause, span)) => {
                state.postponed = Some(Instant::now() + span);
                cause
            }
            Err(SendError::Refused { cause, .. }) if oldest.is_some() => {
                suspects.later_refused(state.backlog.is_empty());
                cause
            }
            Err(SendError::Refused { cause, blames_target }) => {
                match suspects.oldest_refused(&message, blames_target) {
                    Verdict::SetAside => {
                        state.finish(Some(&format!("set aside, since other messages are taken: {cause}")));
                        backoff.reset();
                        continue;
                    }
                    Verdict::TryLater(count) if !state.backlog.is_empty() => {
                        to_pass_over = count;
                        state.put_back();
                        continue;
                    }
                    Verdict::TryLater(_) | Verdict::TryAgain => cause,
                }
            }
        };
        state.fail(&cause);
        let retry = state.postponed.into_iter().fold(Instant::now() + backoff.pause(), Instant::max);
        pause(state, changed, retry);
    }
}

/// A sink that is about to give up cuts it short, unless the peer has asked for it.
fn pause(state: &mut MutexGuard<'_, SenderState>, changed: &Condvar, until: Instant) {
    while !state.closing {
        let hurries = std::mem::take(&mut state.hurry) && state.postponed.is_none();
        if hurries || Instant::now() >= until {
            return;
        }
        changed.wait_until(state, until);
    }
}
