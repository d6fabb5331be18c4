//! One connection to a broker, shared by a network's sources and sinks, and the thread that keeps it up.

use super::broker::Broker;
use super::handover::Handover;
use super::inbox::{Inbox, Notice, Subscription};
use super::outbox::Outbox;
use super::route::{Route, Routes};
use super::session::{End, Session};
use super::suspects::Suspects;
use super::terms::Terms;
use crate::live::{PeerHealth, Returns};
use dsm_net::Backoff;
use dsm_runtime::{Context, Error, Reporter, Result};
use parking_lot::{Condvar, Mutex};
use rumqttc::QoS;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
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
    /// Filters that the broker may have from an earlier run, and must be told of if they are no longer wanted.
    pub perhaps_subscribed: BTreeSet<String>,
    /// The broker has granted a subscription in a session that it should keep.
    pub has_session: bool,
    /// There is one in a session that the broker keeps, once a sink at QoS 2 has started.
    pub handover: Option<Handover>,
    pub suspects: Suspects,
    /// It lasts as long as the connection's thread.
    health: Option<PeerHealth>,
    /// The serial number of the last message received.
    pub serial: u64,
    /// By inbox, the first message that its source has taken and not yet journalled.
    pub taken: BTreeMap<u64, u64>,
    /// The filters of the sources that have stopped, and will be back in the next run.
    pub absent: Vec<String>,
    /// The first message that is left with the broker for them.
    pub left: Option<u64>,
    /// The last source that a change took away, unless it has warned of the session that it left.
    pub dismissed_source: Option<Context>,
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
        for inbox in self.inboxes.values_mut() {
            inbox.notify(Notice::CaughtUp);
            if inbox.lacks_retained_set() && inbox.subscription != Subscription::Refused {
                inbox.subscription = Subscription::Wanted;
                self.resubscribe = true;
            }
        }
    }

    /// Tells the sources that the connection has ended.
    fn disconnect(&mut self) {
        self.caught_up = false;
        for inbox in self.inboxes.values_mut() {
            inbox.has_retained_set = false;
            inbox.handled.note_disconnection();
            inbox.set(Subscription::Wanted, false);
        }
    }

    /// Shows that the broker is down.
    pub fn degrade(&mut self, cause: &str) {
        let Some(health) = &mut self.health else { return };
        let sources = self.inboxes.values().map(|inbox| &inbox.context.reporter);
        let sinks = self.outboxes.values().flat_map(|outbox| outbox.backlog.reporters());
        sources.chain(sinks).for_each(|reporter| health.set_down(reporter, &cause));
    }

    pub fn mend(&mut self) {
        self.health.iter_mut().for_each(PeerHealth::set_up);
    }

    /// Whether it has a source of this name.
    pub fn has_source(&self, name: &str) -> bool {
        self.inboxes.values().any(|inbox| inbox.context.reporter.name() == name)
    }

    /// That of the source or sink which speaks for the whole connection.
    fn reporter(&self) -> Option<&Reporter> {
        let sources = self.inboxes.values().map(|inbox| &inbox.context.reporter);
        sources.chain(self.outboxes.values().map(|outbox| outbox.backlog.reporter())).next()
    }

    /// Warns once for the whole connection.
    pub fn warn(&self, kind: &'static str, message: &str) {
        if let Some(reporter) = self.reporter() {
            reporter.warn(kind, || message.into());
        }
    }

    /// Rejects what has expired, and says when to look again.
    pub fn expire(&mut self, now: Instant) -> Option<Instant> {
        let mut any_waits = false;
        for outbox in self.outboxes.values_mut() {
            outbox.backlog.expire();
            any_waits |= !outbox.backlog.is_empty();
        }
        any_waits.then(|| now + EXPIRY_CHECK)
    }
}

pub(super) struct Shared {
    /// No other lock is taken while this one is held.
    pub routes: Mutex<Routes>,
    pub client_id: String,
    /// The broker keeps the session, and a message is acknowledged only once it is in the journal.
    pub persistent: bool,
    pub state: Mutex<ConnectionState>,
    /// Wakes the connection's thread.
    pub work: Notify,
    /// Wakes a sink that waits for its last messages to go.
    pub progress: Condvar,
}

impl Shared {
    /// The address and login that it should use now.
    pub fn route(&self) -> Arc<Route> {
        self.routes.lock().current()
    }

    /// What it should ask for in a login now.
    pub fn terms(&self) -> Terms {
        self.routes.lock().terms()
    }
}

/// Dropping the last handle says goodbye to the broker and ends the thread.
pub(super) struct Connection {
    pub shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Connection {
    /// `register` runs before the broker is tried.
    pub fn start<T>(
        routes: Routes,
        client_id: String,
        persistent: bool,
        context: &Context,
        register: impl FnOnce(&mut ConnectionState) -> T,
    ) -> Result<(Arc<Self>, T)> {
        let mut state =
            ConnectionState { waits: persistent, health: Some(PeerHealth::new(context)), ..Default::default() };
        let place = register(&mut state);
        let state = Mutex::new(state);
        let routes = Mutex::new(routes);
        let work = Notify::new();
        let progress = Condvar::new();
        let shared = Arc::new(Shared { routes, client_id, persistent, state, work, progress });
        let failed = |error| Error::io("cannot start the MQTT client", &error);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
        let (theirs, returns) = (shared.clone(), context.services.get::<Returns>());
        let thread = std::thread::Builder::new().name("dsm-mqtt".into()).spawn(move || {
            runtime.block_on(keep_up(&theirs, &returns));
            theirs.state.lock().health = None;
            // A name lookup that hangs must not hold up the end of a run.
            runtime.shutdown_background();
        });
        Ok((Arc::new(Self { shared, thread: Some(thread.map_err(failed)?) }), place))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let broker = &self.shared.route().broker;
        let mut state = self.shared.state.lock();
        state.closing = true;
        let by_change = state.dismissed_source.take().filter(|source| !source.leaving.load(SeqCst));
        if let Some(source) = by_change.filter(|_| state.has_session) {
            warn_of_left_session(&source.reporter, &self.shared.client_id, broker);
        }
        drop(state);
        self.shared.work.notify_one();
        drop(self.thread.take().map(JoinHandle::join));
    }
}

pub(super) fn warn_of_left_session(source: &Reporter, id: &str, broker: &Broker) {
    source.warn("lost sessions", || {
        format!("it leaves the session of client {id:?} at {broker}; what the broker still holds there is not read")
    });
}

async fn keep_up(shared: &Shared, returns: &Returns) {
    // The address under which a session was last seen.
    let mut last_seen = shared.route();
    tend(shared, |state| state.closing || !state.waits).await;
    let mut backoff = Backoff::default();
    let mut short_lived = 0;
    while !shared.state.lock().closing {
        let route = shared.route();
        let broker = &route.broker;
        let terms = shared.terms();
        let is_outdated =
            |state: &ConnectionState| state.closing || !Arc::ptr_eq(&route, &shared.route()) || shared.terms() != terms;
        let is_back = returns.of(&broker.to_string());
        let another_is_back = is_back.notified();
        let opened = tokio::select! {
            opened = Session::open(shared, route.clone(), terms.clone()) => opened,
            () = tend(shared, |state| is_outdated(state)) => continue,
        };
        let was_connected = opened.is_ok();
        let problem = match opened {
            Err(cause) => {
                short_lived = 0;
                format!("cannot connect to {broker}: {cause}")
            }
            Ok(session) => {
                is_back.notify_waiters();
                let start = Instant::now();
                end_outage(&mut shared.state.lock(), &route);
                if !session.was_kept() {
                    note_new_session(shared, &last_seen, &route);
                }
                last_seen = route.clone();
                let (cause, message_is_to_blame) = match session.run().await {
                    End::Closed => return,
                    End::Moved => {
                        shared.state.lock().disconnect();
                        continue;
                    }
                    End::Lost { cause, message_is_to_blame } => (cause, message_is_to_blame),
                };
                short_lived += 1;
                if start.elapsed() >= SOUND || message_is_to_blame {
                    backoff.reset();
                    short_lived = 0;
                }
                if short_lived == 3 {
                    let id = &shared.client_id;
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
            () = another_is_back, if !was_connected => {}
            () = tend(shared, |state| is_outdated(state) || std::mem::take(&mut state.hurry)) => {}
        }
    }
}

fn begin_outage(state: &mut ConnectionState, problem: String) {
    if state.outage.as_ref() != Some(&problem) {
        state.warn("connection failures", &format!("{problem}; trying again"));
    }
    state.degrade(&problem);
    state.outage = Some(problem);
    state.disconnect();
    state.outboxes.values().for_each(|outbox| outbox.backlog.wake());
}

fn end_outage(state: &mut ConnectionState, route: &Route) {
    state.mend();
    if state.outage.take().is_some() {
        state.warn("reconnections", &format!("{} was away, and is connected now", route.broker));
    }
}

/// The broker has no session for this client, so it has no subscriptions and will send nothing again.
fn note_new_session(shared: &Shared, before: &Route, now: &Route) {
    let mut state = shared.state.lock();
    state.subscribed.clear();
    state.inboxes.values_mut().for_each(|inbox| inbox.handled.forget(&(0..=u64::MAX)));
    if !std::mem::take(&mut state.has_session) || state.inboxes.is_empty() {
        return;
    }
    let id = &shared.client_id;
    let before = before.broker.to_string();
    let now = now.broker.to_string();
    let message = if before == now {
        format!(
            "{now} has lost the session of client {id:?}, and any messages that it kept; Mosquitto needs `persistence true`"
        )
    } else {
        format!(
            "the session of client {id:?} stays behind at {before}, with any messages that it holds; {now} has none"
        )
    };
    state.warn("lost sessions", &message);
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
