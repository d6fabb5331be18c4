//! Sends a topic's [`Backlog`] from a thread of its own. A full backlog holds back the input that can wait, so an outage loses none of that.

use super::client::{self, Producer, Record};
use super::cluster::Cluster;
use crate::delivery::{Backlog, PEER_PATIENCE, QueuedMessage, SinkId};
use crate::live::{self};
use dsm_runtime::{Context, Error, Result, SinkStart};
use parking_lot::{Condvar, Mutex};
use rdkafka::producer::Producer as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// About the most bytes that are on their way at once.
const FLIGHT_BYTES: usize = 1 << 20;
/// How often an idle producer's events are served.
const TICK: Duration = Duration::from_secs(1);
/// A message's target, by which a reject names it, is this and its key, or empty if it has no key.
const KEYED: &str = "key ";

struct ProducerState {
    backlog: Backlog,
    down: bool,
    /// When the cluster last took something.
    progress: Instant,
    closing: bool,
    /// The settings of the writer that started last, until the thread has taken them up.
    newest: Option<Cluster>,
    /// Why the thread has ended.
    failure: Option<Error>,
}

struct Shared {
    state: Mutex<ProducerState>,
    changed: Condvar,
}

/// The thread of one topic, which the sinks that write there share.
struct SenderThread {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl SenderThread {
    fn start(cluster: &Cluster, topic: &str, context: &Context) -> Result<Self> {
        // The settings are no part of its name, so that what waits on disk outlasts a change of password.
        let backlog = Backlog::new(&cluster.location(topic), "", context);
        let progress = Instant::now();
        let state =
            Mutex::new(ProducerState { backlog, down: false, progress, closing: false, newest: None, failure: None });
        let shared = Arc::new(Shared { state, changed: Condvar::new() });
        let producer = Producer::new(cluster, None)?;
        let mut sender = Sender { shared: shared.clone(), producer, cluster: cluster.clone(), topic: topic.into() };
        let is_found = sender.finds_topic()?;
        let run = move || {
            let failure = sender.run(is_found).err();
            let mut state = sender.shared.state.lock();
            failure.iter().for_each(|error| state.backlog.reporter().warn("failed", || error.to_string()));
            state.failure = failure;
            state.backlog.wake();
            sender.shared.changed.notify_all();
        };
        let thread = std::thread::Builder::new().name("dsm-kafka".into()).spawn(run);
        Ok(Self { shared, thread: Some(thread.map_err(|error| Error::io("cannot start a thread", &error))?) })
    }
}

impl Drop for SenderThread {
    fn drop(&mut self) {
        self.shared.state.lock().closing = true;
        self.shared.changed.notify_all();
        drop(self.thread.take().map(JoinHandle::join));
        self.shared.state.lock().backlog.abandon();
    }
}

struct Sender {
    shared: Arc<Shared>,
    producer: Producer,
    cluster: Cluster,
    topic: String,
}

impl Sender {
    /// Gives false in an outage.
    fn finds_topic(&self) -> Result<bool> {
        let found = client::partitions(self.producer.0.client(), &self.cluster, &self.topic, &|| self.goes_on());
        self.producer.serve();
        self.goes_on();
        self.shared.state.lock().down = found.is_err();
        found.map(|_| true).or_else(|error| if error.is_outage() { Ok(false) } else { Err(error) })
    }

    /// Whether to wait longer for the cluster. It also takes note of an outage.
    fn goes_on(&self) -> bool {
        let mut state = self.shared.state.lock();
        if let Some(cause) = self.producer.events().trouble() {
            state.backlog.reporter().warn("disconnected", || format!("{cause}; trying again"));
            // Only a delivery ends that, and an idle connection may break harmlessly.
            if !state.backlog.is_done() {
                state.backlog.peer_failed(&cause);
            }
            state.down = true;
            state.backlog.wake();
            self.shared.changed.notify_all();
        }
        !(state.closing || state.down && state.newest.as_ref().is_some_and(|newest| *newest != self.cluster))
    }

    fn run(&mut self, mut is_found: bool) -> Result<()> {
        while self.goes_on() || !self.shared.state.lock().closing {
            let newest = self.shared.state.lock().newest.take();
            if let Some(cluster) = newest.filter(|cluster| *cluster != self.cluster) {
                (self.producer, self.cluster) = (Producer::new(&cluster, None)?, cluster);
            }
            let mut state = self.shared.state.lock();
            let mut bytes = 0;
            let next =
                || (is_found && bytes < FLIGHT_BYTES).then(|| state.backlog.pop())?.inspect(|it| bytes += cost(it));
            let flight: Vec<QueuedMessage> = std::iter::from_fn(next).collect();
            if flight.is_empty() {
                self.shared.changed.notify_all();
                if !state.closing {
                    self.shared.changed.wait_for(&mut state, TICK);
                }
                let asks = !is_found && !state.closing;
                drop(state);
                self.producer.serve();
                is_found |= asks && self.finds_topic()?;
                continue;
            }
            drop(state);
            let sent = self.send(&flight);
            let mut state = self.shared.state.lock();
            if sent == Ok(true) {
                flight.iter().for_each(|message| state.backlog.finish(message));
                state.backlog.peer_recovered();
                state.down = false;
                state.progress = Instant::now();
            } else {
                is_found = false;
                flight.into_iter().rev().for_each(|message| state.backlog.put_back(message));
            }
            state.backlog.record();
            state.backlog.wake();
            sent?;
        }
        Ok(())
    }

    /// Gives whether every message has been delivered or rejected. If not, the wait was given up, or a broker did not know the topic.
    fn send(&self, flight: &[QueuedMessage]) -> Result<bool> {
        for (number, QueuedMessage { target, payload, .. }) in flight.iter().enumerate() {
            let key = target.strip_prefix(KEYED).map(str::as_bytes);
            let record = Record { topic: &self.topic, partition: None, key, value: Some(payload) };
            self.producer.send(number, record, &mut || self.goes_on());
        }
        let Some(mut failed) = self.producer.flush(&mut || self.goes_on()) else { return Ok(false) };
        let lasting = failed.iter().find(|(_, code)| client::is_lasting(*code)).map(|(_, code)| code.to_string());
        if let Some(cause) = self.producer.0.client().fatal_error().map(|(_, cause)| cause).or(lasting) {
            return Err(Error::new(format!("cannot write to {}: {cause}", self.cluster.location(&self.topic))));
        }
        if failed.iter().any(|(_, code)| client::is_unknown_topic(*code)) {
            self.shared.state.lock().down = true;
            return Ok(false);
        }
        failed.sort_by_key(|(number, _)| *number);
        for (number, code) in failed {
            // A broker refuses a whole batch for the sake of one record, so each is tried alone.
            if flight.len() == 1 {
                self.shared.state.lock().backlog.reject(&flight[0], &format!("not sent: {code}"));
            } else if !self.send(&flight[number..=number])? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn cost(message: &QueuedMessage) -> usize {
    message.target.len() + message.payload.len() + size_of::<QueuedMessage>()
}

/// One writer of a topic's backlog.
pub(super) struct Forwarder {
    /// None once it has closed.
    sender_thread: Option<Arc<SenderThread>>,
    shared: Arc<Shared>,
    sink_id: SinkId,
    cluster: Cluster,
    leaving: Arc<AtomicBool>,
}

impl Forwarder {
    pub fn open(cluster: &Cluster, topic: &str, context: &Context) -> Result<Self> {
        let sender_thread =
            live::shared(context, &cluster.location(topic), || SenderThread::start(cluster, topic, context))?;
        let shared = sender_thread.shared.clone();
        let sink_id = shared.state.lock().backlog.join(context);
        Ok(Self {
            sender_thread: Some(sender_thread),
            shared,
            sink_id,
            cluster: cluster.clone(),
            leaving: context.leaving.clone(),
        })
    }

    pub fn start(&self, start: SinkStart<'_>) -> Result<()> {
        let mut state = self.shared.state.lock();
        state.backlog.start(self.sink_id, start)?;
        state.newest = Some(self.cluster.clone());
        drop(state);
        self.check()
    }

    pub fn has_room(&self) -> bool {
        let ProducerState { backlog, down, failure, .. } = &*self.shared.state.lock();
        let holds_up_the_end = (*down || backlog.is_kept()) && self.leaving.load(SeqCst);
        let holds_back = backlog.holds_back_in_outage(self.sink_id) || (!down && backlog.holds_back(self.sink_id));
        failure.is_some() || holds_up_the_end || !holds_back
    }

    pub fn push(&self, ts: i64, key: Option<&str>, value: &[u8]) {
        let target = key.map(|key| [KEYED, key].concat()).unwrap_or_default();
        self.shared.state.lock().backlog.push(self.sink_id, ts, target, value.into(), None);
    }

    /// Has what was pushed sent, and fails if sending has.
    pub fn check(&self) -> Result<()> {
        let mut state = self.shared.state.lock();
        self.shared.changed.notify_all();
        state.backlog.check().and(state.failure.clone().map_or(Ok(()), Err))
    }

    pub fn prepare(&self) -> Result<Vec<u8>> {
        self.shared.state.lock().backlog.prepare(self.sink_id)
    }

    pub fn commit(&self) {
        self.shared.state.lock().backlog.commit();
    }

    /// A change is taking it away. Gives whether closing may wait for the cluster.
    pub fn dismiss(&mut self) -> bool {
        let backlog = &mut self.shared.state.lock().backlog;
        backlog.dismiss(self.sink_id);
        !backlog.is_done()
    }

    /// The last writer waits until all is delivered, however long that takes, unless the state folder keeps it or the run is stopped.
    pub fn close(&mut self) -> Result<()> {
        let Some(sender_thread) = self.sender_thread.take() else { return Ok(()) };
        let mut state = self.shared.state.lock();
        state.backlog.leave(self.sink_id);
        state.progress = Instant::now();
        let waits = |ProducerState { backlog, down, progress, failure, .. }: &ProducerState| {
            let is_overdue = backlog.stop_deadline().is_some_and(|deadline| Instant::now() >= deadline);
            let gives_up = is_overdue || (backlog.is_stopping() && progress.elapsed() >= PEER_PATIENCE);
            let is_kept_for_later = *down && backlog.is_kept();
            backlog.is_deserted() && !backlog.is_done() && failure.is_none() && !is_kept_for_later && !gives_up
        };
        while waits(&state) {
            self.shared.changed.notify_all();
            self.shared.changed.wait_for(&mut state, TICK);
        }
        drop(state);
        drop(sender_thread);
        self.check()
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        // A source's rejects are closed in this way. Their failure has been warned about.
        drop(self.close());
    }
}
