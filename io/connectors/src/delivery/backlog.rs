//! The messages that wait for a peer.
//!
//! A backlog belongs to a destination, and the sinks that write there each join it. An edit upstream renames an
//! unnamed `out`, so this is what lets the new sink go on where the old one was.

use super::duplicates::Duplicates;
use super::queue::{MEMORY_BYTES, Queue};
use super::spool::{Spool, digest};
use crate::live::PeerHealth;
use dsm_runtime::Position;
use dsm_runtime::tuple::Origin;
use dsm_runtime::{Context, Error, Health, Reporter, Result, SinkStart, time};
use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// How long a peer may take nothing before it no longer holds back the input, or a sink that is closing.
pub const PEER_PATIENCE: Duration = Duration::from_secs(5);
/// How long a stop waits for the delivery of messages that the state folder would keep anyway.
const STOP_PATIENCE: Duration = Duration::from_secs(1);
/// How long a state can wait before a later one takes its place. Until then all are sent, so that a pulse has both edges.
const OVERTAKEN_AFTER: Duration = Duration::from_secs(2);
/// What a waiting message costs besides its bytes.
const OVERHEAD: usize = 96;

/// A message in a [`Backlog`].
#[derive(Clone, Debug)]
pub struct QueuedMessage {
    /// What sets it apart from other messages, such as its topic; empty if the destination has only one.
    pub target: String,
    /// What is to be sent.
    pub payload: Vec<u8>,
    pub(super) since: Instant,
    /// How long it had waited by then.
    pub(super) aged: Duration,
    pub(super) expire: Option<Duration>,
    /// The sink and the stamp of the tuple that it was made from.
    pub(super) sink: u32,
    pub(super) ts: i64,
    /// Where it is in the spool, if it is there.
    pub(super) position: Option<Position>,
    /// Why a secret that it held in an earlier run can no longer be read.
    pub(super) unreadable: Option<String>,
}

impl QueuedMessage {
    /// Where it is in the state folder, if it is there. No two messages of a backlog have the same position.
    pub fn position(&self) -> Option<Position> {
        self.position
    }

    /// When it expires, if it does.
    #[cfg(any(feature = "bacnet", feature = "modbus"))]
    pub fn deadline(&self) -> Option<Instant> {
        self.since.checked_add(self.expire?.saturating_sub(self.aged))
    }

    pub(super) fn cost_of(target: &[u8], payload: &[u8]) -> usize {
        target.len() + payload.len() + OVERHEAD
    }

    pub(super) fn cost(&self) -> usize {
        Self::cost_of(self.target.as_bytes(), &self.payload)
    }

    /// How much longer it may wait, if it can expire.
    pub fn time_left(&self) -> Option<Duration> {
        self.expire.map(|limit| limit.saturating_sub(self.age()))
    }

    pub(super) fn age(&self) -> Duration {
        self.since.elapsed().saturating_add(self.aged)
    }
}

/// Names one of the sinks of a [`Backlog`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SinkId(u64);

/// When the first sink began to close after a stop. All count from there, so a stop waits once and not for each in turn.
#[derive(Default)]
struct StopTime(OnceLock<Instant>);

/// Gives the address that a message's target stands for.
pub type Addresses = Arc<dyn Fn(&str) -> String + Send + Sync>;

struct AttachedSink {
    context: Context,
    /// What marks its messages in the spool.
    sink: u32,
    duplicates: Duplicates,
    is_dismissed: bool,
}

/// Messages, oldest first: at most 8 MiB, or more in the state folder. Whatever leaves it undelivered is a reject.
pub struct Backlog {
    location: Arc<str>,
    /// The spool's name, unless a checkpoint has another.
    id: u64,
    sinks: BTreeMap<SinkId, AttachedSink>,
    /// That of the sink that joined first.
    reporter: Reporter,
    queue: Queue,
    /// Pushed, and not yet in the queue.
    fresh: Vec<QueuedMessage>,
    /// How many messages are on their way, and how many of those are not in the spool.
    unconfirmed: (usize, usize),
    limit: usize,
    /// The bytes that an outage left on disk. They hold no input back.
    arrears: usize,
    /// The last sink to leave was taken away by a change.
    dismissed: bool,
    failure: Option<Error>,
    /// For rejects. Without it, a target is an address.
    pub(super) addresses: Option<Addresses>,
    /// Each message sets its target to a state.
    pub(super) holds_states: bool,
    /// One of its sinks was on a live stream.
    is_live: bool,
    /// One of its sinks was on a stream that a later run could not read again.
    is_fleeting: bool,
    /// One of its sinks was on a stream that cannot wait.
    must_flow: bool,
    stopping: Arc<AtomicBool>,
    stop_time: Arc<StopTime>,
    health: Health,
    peer_health: PeerHealth,
    /// Why the peer is taking nothing.
    peer_failure: Option<String>,
    /// How many messages its sinks were last told that it holds.
    reported: usize,
}

impl Backlog {
    /// `location` names the destination in rejects. `identity` is whatever else tells it from other destinations.
    pub fn new(location: &str, identity: &str, context: &Context) -> Self {
        Self {
            location: location.into(),
            id: digest(&[location.as_bytes(), identity.as_bytes()]),
            sinks: BTreeMap::new(),
            reporter: context.reporter.clone(),
            queue: Queue::default(),
            fresh: Vec::new(),
            unconfirmed: (0, 0),
            limit: if context.state.is_some() { context.backlog_bytes } else { MEMORY_BYTES },
            arrears: 0,
            dismissed: false,
            failure: None,
            addresses: None,
            holds_states: false,
            is_live: false,
            is_fleeting: false,
            must_flow: false,
            stopping: context.stopping.clone(),
            stop_time: context.services.get(),
            health: context.health.clone(),
            peer_health: PeerHealth::new(context),
            peer_failure: None,
            reported: 0,
        }
    }

    pub(super) fn id(&self) -> u64 {
        self.id
    }

    /// Adds a sink, which is woken whenever the backlog stops being crowded.
    pub fn join(&mut self, context: &Context) -> SinkId {
        let sink_id = SinkId(self.sinks.last_key_value().map_or(0, |(last, _)| last.0 + 1));
        self.is_live |= context.timeline.is_live;
        self.is_fleeting |= context.timeline.is_fleeting;
        self.must_flow |= context.timeline.must_flow;
        let sink = digest(&[context.reporter.name().as_bytes()]) as u32;
        self.sinks.insert(
            sink_id,
            AttachedSink { context: context.clone(), sink, duplicates: Duplicates::default(), is_dismissed: false },
        );
        sink_id
    }

    /// Takes up what an earlier run left in the state folder, and learns what this sink will be given a second time.
    pub fn start(&mut self, sink_id: SinkId, start: SinkStart<'_>) -> Result<()> {
        self.take_up(sink_id, start, |duplicates, taken| duplicates.expect(taken.ts, &taken.target, &taken.payload))
    }

    /// As [`start`](Self::start), for a sink that passes over its repeats by itself. `expect` gets the stamp of each message
    /// that it took after its checkpoint.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub fn start_with(&mut self, sink_id: SinkId, start: SinkStart<'_>, mut expect: impl FnMut(i64)) -> Result<()> {
        self.take_up(sink_id, start, |_, taken| expect(taken.ts))
    }

    fn take_up(
        &mut self,
        sink_id: SinkId,
        start: SinkStart<'_>,
        mut expect: impl FnMut(&mut Duplicates, &QueuedMessage),
    ) -> Result<()> {
        let Some(AttachedSink { context, sink, duplicates, .. }) = self.sinks.get_mut(&sink_id) else { return Ok(()) };
        let Some(state) = &context.state else { return Ok(()) };
        let mut from = (state.newest() == 0).then_some(0);
        if let SinkStart::Recover(saved @ [_, ..]) = start {
            (self.id, from, *duplicates) =
                postcard::from_bytes(saved).map(|(id, from, duplicates)| (id, Some(from), duplicates))?;
        }
        if self.queue.spool.is_none() {
            let (spool, waiting) = Spool::open(context, self.id, &self.location)?;
            self.queue.attach(spool, waiting);
            self.arrears = self.queue.bytes;
        }
        context.reporter.set_backlog(self.queue.len());
        self.reported = self.queue.len();
        let (Some(spool), Some(from)) = (&mut self.queue.spool, from) else { return Ok(()) };
        spool.ledger.reach(from);
        spool.read(from, |position, message| {
            if message.sink == *sink && position < spool.opened_at {
                expect(duplicates, &message);
            }
            position < spool.opened_at
        })
    }

    /// Makes what waits safe, and gives a sink's position for a checkpoint.
    pub fn prepare(&mut self, sink_id: SinkId) -> Result<Vec<u8>> {
        self.record();
        let (Some(spool), Some(attached)) = (&mut self.queue.spool, self.sinks.get(&sink_id)) else {
            return Ok(Vec::new());
        };
        if spool.ledger.sync() && self.queue.unsaved == 0 && self.unconfirmed.1 == 0 {
            spool.ledger.mend();
        }
        Ok(postcard::to_stdvec(&(spool.id, spool.ledger.end(), &attached.duplicates))?)
    }

    /// Makes what it has taken outlast a power cut, and gives the position at which this run's messages begin. None without a
    /// state folder.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub fn sync(&mut self) -> Option<Position> {
        let spool = self.queue.spool.as_mut()?;
        spool.ledger.sync();
        Some(spool.opened_at)
    }

    /// Makes its rejects name its location, whatever their targets are.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub fn without_addresses(self) -> Self {
        let location = self.location.clone();
        Self { addresses: Some(Arc::new(move |_| location.to_string())), ..self }
    }

    /// A checkpoint has been committed.
    pub fn commit(&mut self) {
        self.queue.spool.iter_mut().for_each(Spool::trim);
    }

    /// Returns whether this was the last sink, which must see to what still waits. One that was
    /// [dismissed](Self::dismiss) leaves nothing for a later run.
    pub fn leave(&mut self, sink_id: SinkId) -> bool {
        self.dismissed = self.sinks.remove(&sink_id).is_some_and(|attached| attached.is_dismissed);
        self.sinks.values().next().map(|oldest| self.reporter = oldest.context.reporter.clone()).is_none()
    }

    /// Whether it has no sink. One can join while the last is closing.
    pub fn is_deserted(&self) -> bool {
        self.sinks.is_empty()
    }

    /// Whether all that is undelivered would wait for the next run.
    pub fn is_kept(&self) -> bool {
        self.queue.spool.is_some() && !self.dismissed && self.queue.unsaved == 0 && self.unconfirmed.1 == 0
    }

    /// Wakes its sinks.
    pub fn wake(&self) {
        self.sinks.values().for_each(|attached| attached.context.waker.wake());
    }

    /// Reports on behalf of its sinks.
    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    /// Those of all its sinks.
    pub fn reporters(&self) -> impl Iterator<Item = &Reporter> {
        self.sinks.values().map(|attached| &attached.context.reporter)
    }

    /// Ends a write. Fails if a reject has, as under `--strict`. That may have been on another thread.
    pub fn check(&mut self) -> Result<()> {
        self.store();
        self.report_length();
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Whether nothing waits.
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.fresh.is_empty()
    }

    /// Whether nothing waits, and nothing is on its way.
    pub fn is_done(&self) -> bool {
        self.is_empty() && self.unconfirmed.0 == 0
    }

    /// Whether this sink should hold its input back for a peer that is merely slow. One on a live stream never does, since
    /// that would delay every other rule on the stream. Its messages wait here, up to the limit. A pipe can wait, and does.
    pub fn holds_back(&self, sink_id: SinkId) -> bool {
        self.is_crowded() && self.can_wait(sink_id)
    }

    fn can_wait(&self, sink_id: SinkId) -> bool {
        self.sinks.get(&sink_id).is_some_and(|attached| !attached.context.timeline.must_flow)
    }

    /// Until when the last sink waits as it closes, if its peer last took something at `progress`.
    pub fn deadline(&self, progress: Instant) -> Instant {
        self.stop_deadline().into_iter().fold(progress + PEER_PATIENCE, Instant::min)
    }

    /// Once the run has been told to stop, when to give up however well the peer is doing. What comes from files, and would
    /// be lost, is waited for.
    pub fn stop_deadline(&self) -> Option<Instant> {
        let patience = if self.is_kept() { Some(STOP_PATIENCE) } else { self.is_live.then_some(PEER_PATIENCE) };
        let patience = patience.filter(|_| self.is_stopping())?;
        Some(*self.stop_time.0.get_or_init(Instant::now) + patience)
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(SeqCst)
    }

    /// Says why the peer is taking nothing. Health shows it, and the rejects of messages that wait in vain give the cause.
    pub fn peer_failed(&mut self, cause: &str) {
        self.peer_health.set_down(&self.reporter, &cause);
        self.sinks.values().for_each(|attached| self.peer_health.set_down(&attached.context.reporter, &cause));
        self.peer_failure = Some(cause.into());
    }

    /// Ends what [`peer_failed`](Self::peer_failed) began.
    pub fn peer_recovered(&mut self) {
        self.peer_health.set_up();
        self.peer_failure = None;
    }

    /// Counts messages that will never reach a peer.
    pub fn note_loss(&self, count: usize) {
        self.health.note_loss(self.reporter.name(), count as u64);
    }

    /// Takes all that waits in another backlog, with its folder. This one is empty, and neither has a message on its way.
    pub(super) fn take_over(&mut self, other: &mut Self) {
        other.record();
        std::mem::swap(&mut self.id, &mut other.id);
        std::mem::swap(&mut self.queue, &mut other.queue);
        std::mem::swap(&mut self.arrears, &mut other.arrears);
    }

    /// Notes that a change is taking this sink away.
    pub fn dismiss(&mut self, sink_id: SinkId) {
        self.sinks.entry(sink_id).and_modify(|attached| attached.is_dismissed = true);
    }

    pub(super) fn are_all_dismissed(&self) -> bool {
        self.sinks.values().all(|attached| attached.is_dismissed)
    }

    /// The other half of the room is for what was already on its way.
    fn is_crowded(&self) -> bool {
        self.queue.bytes >= self.arrears + MEMORY_BYTES.min(self.limit) / 2
    }

    /// Whether a sink that waits out any outage should hold its input back, even though its peer is down.
    #[cfg(feature = "kafka")]
    pub fn holds_back_in_outage(&self, sink_id: SinkId) -> bool {
        (self.queue.bytes >= self.limit / 2 || self.queue.unsaved >= MEMORY_BYTES / 2) && self.can_wait(sink_id)
    }

    /// Adds a message that may wait as long as `expire`, unless it was taken before a crash. `ts` is its tuple's.
    pub fn push(&mut self, sink_id: SinkId, ts: i64, target: String, payload: Vec<u8>, expire: Option<Duration>) {
        let Some(AttachedSink { context, sink, duplicates, .. }) = self.sinks.get_mut(&sink_id) else { return };
        if duplicates.take(ts, &target, &payload) {
            return context.reporter.count("not repeated", 1);
        }
        let since = Instant::now();
        // A message that the journal brings back has been waiting since its input first arrived.
        let aged = context.clock.replay_lag().min(expire.unwrap_or_default());
        self.fresh.push(QueuedMessage {
            target,
            payload,
            since,
            aged,
            expire,
            sink: *sink,
            ts,
            position: None,
            unreadable: None,
        });
    }

    /// Queues what was pushed. Past the limit, the oldest messages are rejected, or a run over files fails.
    fn store(&mut self) {
        if self.fresh.is_empty() {
            return;
        }
        self.queue.extend(&mut self.fresh);
        let is_full = self.queue.bytes > self.limit || self.queue.unsaved > MEMORY_BYTES;
        if is_full && !self.is_fleeting && !self.is_stopping() {
            return self.fail("the backlog is at its limit");
        }
        while let Some(oldest) = self.take_if(|backlog, _| backlog.queue.bytes > backlog.limit) {
            self.overflow(&oldest, self.limit);
        }
        while let Some(oldest) = (self.queue.unsaved > MEMORY_BYTES).then(|| self.queue.pop_unsaved()).flatten() {
            self.overflow(&oldest, MEMORY_BYTES);
        }
        self.arrears = self.arrears.clamp(self.queue.bytes.saturating_sub(MEMORY_BYTES), self.queue.bytes);
    }

    /// Ends the run, whose output is not all going to arrive.
    fn fail(&mut self, reason: &str) {
        let cause = self.peer_failure.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
        self.failure.get_or_insert(Error::new(format!("cannot deliver to {}: {reason}{cause}", self.location)));
    }

    fn overflow(&mut self, message: &QueuedMessage, limit: usize) {
        self.reporter.count("overflowed", 1);
        self.give_up_on(message, &format!("not sent: the backlog is at its limit of {} MiB", limit >> 20));
    }

    /// Takes the oldest message that has not expired. It is on its way until [`finish`](Self::finish) or
    /// [`put_back`](Self::put_back).
    pub fn pop(&mut self) -> Option<QueuedMessage> {
        if self.holds_states && self.is_live {
            self.skip_overtaken();
        }
        self.pop_oldest()
    }

    /// A device that has been away must not be led through all the states that it missed, as a relay would rattle. They are no loss.
    fn skip_overtaken(&mut self) {
        self.reject_stale();
        if !self.queue.front().is_some_and(|oldest| oldest.expire.is_some() && oldest.age() >= OVERTAKEN_AFTER) {
            return;
        }
        let waiting: Vec<QueuedMessage> = std::iter::from_fn(|| self.pop_oldest()).collect();
        let mut overtaken = 0;
        let mut later_targets = HashSet::new();
        for message in waiting.into_iter().rev() {
            if later_targets.insert(message.target.clone()) || message.expire.is_none() {
                self.put_back(message);
            } else {
                overtaken += 1;
                self.finish(&message);
            }
        }
        if overtaken > 0 {
            let message = || format!("writes that are left out, since a later value took their place: {overtaken}");
            self.reporter.warn_of("overtaken", overtaken, message);
        }
    }

    fn pop_oldest(&mut self) -> Option<QueuedMessage> {
        self.reject_stale();
        while let Some(incomplete) = self.take_if(|_, oldest| oldest.unreadable.is_some()) {
            let reason = incomplete.unreadable.as_deref().unwrap_or_default();
            self.reject(&incomplete, &format!("not sent: {reason}"));
            self.reject_stale();
        }
        let message = self.take_if(|_, _| true)?;
        self.unconfirmed = (self.unconfirmed.0 + 1, self.unconfirmed.1 + usize::from(message.position.is_none()));
        self.queue.spool.iter_mut().for_each(|spool| spool.unconfirmed.extend(message.position));
        Some(message)
    }

    /// A message that was on its way has been delivered, or never will be. [`record`](Self::record) should follow.
    pub fn finish(&mut self, message: &QueuedMessage) {
        let (all, unsaved) = self.unconfirmed;
        self.unconfirmed = (all.saturating_sub(1), unsaved.saturating_sub(message.position.is_none().into()));
        if let (Some(spool), Some(position)) = (&mut self.queue.spool, message.position) {
            spool.unconfirmed.remove(&position);
        }
    }

    /// Writes down how far delivery has come, so that a later run does not repeat it.
    pub fn record(&mut self) {
        self.store();
        self.queue.settle();
        self.report_length();
    }

    fn report_length(&mut self) {
        let length = self.queue.len() + self.unconfirmed.0;
        if std::mem::replace(&mut self.reported, length) != length {
            self.reporters().for_each(|reporter| reporter.set_backlog(length));
        }
    }

    /// Returns a message that could not be sent to the front. It keeps its age.
    pub fn put_back(&mut self, message: QueuedMessage) {
        self.finish(&message);
        self.queue.push_front(message);
    }

    /// Rejects the oldest messages, while they have waited too long.
    pub fn expire(&mut self) {
        // A connection asks each of its backlogs after every read.
        if self.is_empty() && self.queue.spool.is_none() && self.reported == 0 {
            return;
        }
        self.reject_stale();
        self.record();
    }

    fn has_expired(&self, message: &QueuedMessage) -> bool {
        let in_spool = self.queue.spool.as_ref().zip(message.position);
        let is_of_unknown_age = in_spool.is_some_and(|(spool, position)| spool.is_of_unknown_age(position));
        message.expire.is_some_and(|span| is_of_unknown_age || message.age() >= span)
    }

    fn reject_stale(&mut self) {
        self.store();
        while let Some(stale) = self.take_if(Self::has_expired) {
            self.reporter.count("expired", 1);
            let span = time::duration_text(stale.expire.unwrap_or_default().as_millis() as i64);
            self.give_up_on(&stale, &format!("not sent: it expired after waiting {span}"));
        }
    }

    /// Its last sink is closing. What is in the state folder waits there for the next run, unless the sink was dismissed.
    /// The rest is rejected, and a run whose files or pipes have ended then fails. Returns how many messages are lost.
    pub fn abandon(&mut self) -> usize {
        self.record();
        let keeps = self.queue.spool.is_some() && !self.dismissed;
        let mut lost = if keeps { self.unconfirmed.1 } else { self.unconfirmed.0 };
        if lost > 0 {
            self.note_loss(lost);
        }
        while let Some(message) = if keeps { self.queue.pop_unsaved() } else { self.take_if(|_, _| true) } {
            self.give_up_on(&message, "not sent: the output closed before its peer took it");
            lost += 1;
        }
        if lost > 0 && !self.must_flow && !self.dismissed && !self.is_stopping() {
            self.fail(&format!(
                "the peer has taken nothing for {} s; messages not delivered: {lost}",
                PEER_PATIENCE.as_secs()
            ));
        }
        let kept = self.queue.len() + self.unconfirmed.0 - self.unconfirmed.1;
        if keeps && kept > 0 {
            self.reporter.log(&format!("messages that wait on disk for {}, until the next run: {kept}", self.location));
        }
        self.queue.spool.iter_mut().filter(|_| !keeps).for_each(|spool| spool.ledger.clear());
        (self.queue, self.arrears) = (Queue::default(), 0);
        self.peer_health.leave();
        self.peer_recovered();
        lost
    }

    /// Rejects a message that has waited in vain.
    pub(super) fn give_up_on(&mut self, message: &QueuedMessage, reason: &str) {
        match &self.peer_failure {
            Some(cause) => self.reject(message, &format!("{reason} ({cause})")),
            None => self.reject(message, reason),
        }
    }

    /// Reports a message that will not be delivered.
    pub fn reject(&mut self, message: &QueuedMessage, reason: &str) {
        self.note_loss(1);
        let source = match &self.addresses {
            Some(addresses) => addresses(&message.target).into(),
            None if message.target.is_empty() => self.location.clone(),
            None => message.target.as_str().into(),
        };
        let raw = String::from_utf8_lossy(message.payload.trim_ascii_end()).into_owned();
        if let Err(error) = self.reporter.reject(&Origin { source, line: None, raw }, reason) {
            self.failure.get_or_insert(error);
        }
    }

    fn take_if(&mut self, wanted: impl FnOnce(&Self, &QueuedMessage) -> bool) -> Option<QueuedMessage> {
        while let Err((lost, error)) = self.queue.load() {
            self.note_loss(lost);
            self.reporter.warn("unreadable backlogs", || error.to_string());
        }
        self.queue.front().filter(|oldest| wanted(self, oldest))?;
        let was_crowded = self.is_crowded();
        let message = self.queue.pop_front()?;
        self.arrears = self.arrears.min(self.queue.bytes);
        if was_crowded && !self.is_crowded() {
            self.wake();
        }
        Some(message)
    }
}
