//! One connection to a broker, shared by a network's sources and sinks, and the thread that keeps it up.

use super::broker::Broker;
use super::dialer::Dialer;
use super::identity;
use super::inbox::{Inbox, Notice, Subscription};
use super::outbox::Outbox;
use super::session::Session;
use dsm_net::Backoff;
use dsm_runtime::{Context, Error, Result};
use parking_lot::{Condvar, Mutex};
use rumqttc::QoS;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use tokio::sync::Notify;

/// A connection that lasted this long was sound, and the back-off starts again. It is longer than the longest pause, so
/// that two clients with one id slow down.
const SOUND: Duration = Duration::from_secs(15);
/// How often messages that wait are checked for expiry. Each is also checked as it is sent.
const EXPIRY_CHECK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct ConnectionState {
    pub inboxes: BTreeMap<u64, Inbox>,
    pub outboxes: BTreeMap<String, Outbox>,
    /// The key of the newest inbox.
    pub last_id: u64,
    /// A source has come or gone since the subscriptions were last worked out.
    pub resubscribe: bool,
    /// Why there is no connection, once an attempt has failed.
    pub outage: Option<String>,
    /// The broker is connected, but has confirmed nothing for a while.
    pub stalled: bool,
    /// A sink is about to give up, so the next attempt should not wait.
    pub hurry: bool,
    /// All that the broker had kept has come on the present connection.
    pub caught_up: bool,
    pub closing: bool,
    /// A broker that has kept a session sends its messages at once, so the connection waits until every source runs.
    pub waits: bool,
    /// The filters that the broker has been asked for.
    pub subscribed: BTreeMap<String, QoS>,
    /// The serial number of the last message received.
    pub serial: u64,
    /// By inbox, the first message that its source has taken and not yet journalled.
    pub taken: BTreeMap<u64, u64>,
    /// The filters of the sources that have stopped, and will be back in the next run.
    pub absent: Vec<String>,
    /// The first message that is left with the broker for them.
    pub left: Option<u64>,
}

impl ConnectionState {
    /// The first message that is not yet safe with every source that wants it.
    pub fn first_unsafe(&self) -> u64 {
        let waiting = self.inboxes.values().filter_map(Inbox::first);
        waiting.chain(self.taken.values().copied()).chain(self.left).min().unwrap_or(u64::MAX)
    }

    /// Whether the broker should be slowed down for any source.
    pub fn is_crowded(&self) -> bool {
        self.inboxes.values().any(Inbox::is_crowded)
    }

    /// A change is taking effect. Returns whether a connection that waited for that can now be made.
    pub fn begin(&mut self) -> bool {
        self.inboxes.values().all(|inbox| inbox.running) && std::mem::take(&mut self.waits)
    }

    /// Tells the sources that all that the broker had kept is in their inboxes.
    pub fn end_catch_up(&mut self) {
        self.caught_up = true;
        self.inboxes.values_mut().for_each(|inbox| inbox.notify(Notice::CaughtUp));
    }

    /// Warns once for the whole connection.
    pub fn warn(&self, kind: &'static str, message: &str) {
        let sources = self.inboxes.values().map(|inbox| &inbox.context.reporter);
        if let Some(reporter) = sources.chain(self.outboxes.values().map(|outbox| outbox.backlog.reporter())).next() {
            reporter.warn(kind, || message.into());
        }
    }

    /// Rejects what has expired, and says when to look again.
    pub fn expire(&mut self, now: Instant) -> Option<Instant> {
        self.outboxes.values_mut().for_each(|outbox| outbox.backlog.expire());
        self.outboxes.values().any(|outbox| !outbox.backlog.is_empty()).then(|| now + EXPIRY_CHECK)
    }
}

pub(super) struct Shared {
    pub broker: Broker,
    /// The broker keeps the session, and a message is acknowledged only once it is in the journal.
    pub persistent: bool,
    pub state: Mutex<ConnectionState>,
    /// Wakes the connection's thread.
    pub work: Notify,
    /// Wakes a sink that waits for its last messages to go.
    pub progress: Condvar,
}

#[derive(Default)]
struct Connections(Mutex<HashMap<Broker, Weak<Connection>>>);

/// Dropping the last handle says goodbye to the broker and ends the thread.
pub(super) struct Connection {
    pub shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Connection {
    /// Joins the connection to this broker. `register` runs before a new one is tried, so its warnings have an owner.
    pub fn join<T>(
        broker: &Broker,
        context: &Context,
        register: impl FnOnce(&mut ConnectionState) -> T,
    ) -> Result<(Arc<Self>, T)> {
        let connections = context.services.get::<Connections>();
        let mut connections = connections.0.lock();
        connections.retain(|_, connection| connection.strong_count() > 0);
        if let Some(connection) = connections.get(broker).and_then(Weak::upgrade) {
            let place = register(&mut connection.shared.state.lock());
            connection.shared.work.notify_one();
            return Ok((connection, place));
        }
        let dialer = Dialer::new(broker)?;
        let mut state = ConnectionState::default();
        let (id, persistent) = identity::client_id(broker, context)?;
        state.waits = persistent;
        let place = register(&mut state);
        let state = Mutex::new(state);
        let work = Notify::new();
        let progress = Condvar::new();
        let shared = Arc::new(Shared { broker: broker.clone(), persistent, state, work, progress });
        let failed = |error| Error::io("cannot start the MQTT client", &error);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
        let theirs = shared.clone();
        let thread = std::thread::Builder::new().name("dsm-mqtt".into()).spawn(move || {
            runtime.block_on(keep_up(&theirs, &dialer, &id));
            // A name lookup that hangs must not hold up the end of a run.
            runtime.shutdown_background();
        });
        let connection = Arc::new(Self { shared, thread: Some(thread.map_err(failed)?) });
        connections.insert(broker.clone(), Arc::downgrade(&connection));
        Ok((connection, place))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.shared.state.lock().closing = true;
        self.shared.work.notify_one();
        drop(self.thread.take().map(JoinHandle::join));
    }
}

async fn keep_up(shared: &Shared, dialer: &Dialer, id: &str) {
    let broker = &shared.broker;
    tend(shared, |state| state.closing || !state.waits).await;
    if shared.state.lock().closing {
        return;
    }
    let mut backoff = Backoff::default();
    let mut short_lived = 0;
    loop {
        let opened = tokio::select! {
            opened = Session::open(shared, dialer, id) => opened,
            () = tend(shared, |state| state.closing) => return,
        };
        let problem = match opened {
            Err(cause) => {
                short_lived = 0;
                format!("cannot connect to {broker}: {cause}")
            }
            Ok(session) => {
                let start = Instant::now();
                if shared.state.lock().outage.take().is_some() {
                    shared.state.lock().warn("reconnections", &format!("{broker} was away, and is connected now"));
                }
                let Err(cause) = session.run().await else { return };
                short_lived += 1;
                if start.elapsed() >= SOUND {
                    (backoff, short_lived) = (Backoff::default(), 0);
                }
                if short_lived == 3 {
                    let message =
                        format!("{broker} keeps hanging up: another client may be using the client id {id:?}");
                    shared.state.lock().warn("suspected client id clashes", &message);
                }
                format!("lost {broker}: {cause}")
            }
        };
        begin_outage(&mut shared.state.lock(), problem);
        tokio::select! {
            () = tokio::time::sleep(backoff.pause()) => {}
            () = tend(shared, |state| state.closing || std::mem::take(&mut state.hurry)) => {}
        }
    }
}

fn begin_outage(state: &mut ConnectionState, problem: String) {
    if state.outage.as_ref() != Some(&problem) {
        state.warn("connection failures", &format!("{problem}; trying again"));
    }
    state.outage = Some(problem);
    state.caught_up = false;
    state.inboxes.values_mut().for_each(|inbox| inbox.set(Subscription::Wanted, false));
    state.outboxes.values().for_each(|outbox| outbox.backlog.wake());
}

/// Expires messages while there is no connection, until `done`.
async fn tend(shared: &Shared, done: impl Fn(&mut ConnectionState) -> bool) {
    while !done(&mut shared.state.lock()) {
        let next = shared.state.lock().expire(Instant::now());
        shared.progress.notify_all();
        match next {
            Some(next) => drop(tokio::time::timeout_at(next.into(), shared.work.notified()).await),
            None => shared.work.notified().await,
        }
    }
}
