//! The messages that wait for a peer.
//!
//! A backlog belongs to a destination, and the sinks that write there each have a seat at it. An edit upstream renames an
//! unnamed `out`, so this is what lets the new sink go on where the old one was.

use dsm_runtime::tuple::Origin;
use dsm_runtime::{Args, Context, Error, Problem, Reporter, Result, time};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a peer may take nothing before it no longer holds back the input, or a sink that is closing.
pub const PARTING: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 8 << 20;
/// What a waiting message costs besides its bytes.
const OVERHEAD: usize = 96;
/// How long an action's command is worth sending, unless `expire:` says otherwise.
const COMMAND_LIFE: i64 = 60_000;

/// Reads `expire:`.
pub fn expiry(args: &Args<'_>) -> Result<Option<Duration>, Problem> {
    let default = args.input_name(0).ends_with("$initiated").then_some(COMMAND_LIFE);
    Ok(args.duration("expire", 1)?.or(default).map(|ms| Duration::from_millis(ms.unsigned_abs())))
}

/// A message in a [`Backlog`].
#[derive(Debug)]
pub struct Waiting {
    /// Its topic or URL; empty if the destination has only one.
    pub target: String,
    /// What is to be sent.
    pub payload: Vec<u8>,
    since: Instant,
    expire: Option<Duration>,
}

impl Waiting {
    fn cost(&self) -> usize {
        self.target.len() + self.payload.len() + OVERHEAD
    }
}

/// One sink's place at a [`Backlog`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seat(u64);

/// At most 8 MiB of messages, oldest first. Whatever leaves it undelivered is a reject.
pub struct Backlog {
    location: Arc<str>,
    seats: BTreeMap<Seat, Context>,
    /// That of the sink that has been seated longest.
    reporter: Reporter,
    messages: VecDeque<Waiting>,
    bytes: usize,
    failure: Option<Error>,
}

impl Backlog {
    /// `location` names the destination in rejects.
    pub fn new(location: &str, context: &Context) -> Self {
        let (seats, reporter) = (BTreeMap::new(), context.reporter.clone());
        Self { location: location.into(), seats, reporter, messages: VecDeque::new(), bytes: 0, failure: None }
    }

    /// Seats a sink, which is woken whenever the backlog stops being crowded.
    pub fn join(&mut self, context: &Context) -> Seat {
        let seat = Seat(self.seats.last_key_value().map_or(0, |(last, _)| last.0 + 1));
        self.seats.insert(seat, context.clone());
        seat
    }

    /// Returns whether this was the last sink, which must see to what still waits.
    pub fn leave(&mut self, seat: Seat) -> bool {
        self.seats.remove(&seat);
        self.seats.values().next().map(|oldest| self.reporter = oldest.reporter.clone()).is_none()
    }

    /// Wakes its sinks.
    pub fn wake(&self) {
        self.seats.values().for_each(|context| context.waker.wake());
    }

    /// Reports on behalf of its sinks.
    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    /// Fails if a reject has, as under `--strict`. That may have been on another thread.
    pub fn check(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Whether nothing waits.
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Whether a sink whose peer is merely slow should hold its input back. The other half of the room is for what was
    /// already on its way.
    pub fn is_crowded(&self) -> bool {
        self.bytes >= MAX_BYTES / 2
    }

    /// Adds a message that may wait as long as `expire`. Past the limit, the oldest are rejected.
    pub fn push(&mut self, target: String, payload: Vec<u8>, expire: Option<Duration>) {
        let message = Waiting { target, payload, since: Instant::now(), expire };
        self.bytes += message.cost();
        self.messages.push_back(message);
        while let Some(oldest) = self.take_if(|backlog, _| backlog.bytes > MAX_BYTES) {
            self.reporter.count("overflowed", 1);
            self.reject(&oldest, &format!("not sent: the backlog is at its limit of {} MiB", MAX_BYTES >> 20));
        }
    }

    /// Takes the oldest message that has not expired.
    pub fn pop(&mut self) -> Option<Waiting> {
        self.expire();
        self.take_if(|_, _| true)
    }

    /// Returns a message that could not be sent to the front. It keeps its age.
    pub fn put_back(&mut self, message: Waiting) {
        self.bytes += message.cost();
        self.messages.push_front(message);
    }

    /// Rejects the oldest messages, while they have waited too long.
    pub fn expire(&mut self) {
        while let Some(stale) = self.take_if(|_, it| it.expire.is_some_and(|span| it.since.elapsed() >= span)) {
            self.reporter.count("expired", 1);
            let span = time::duration_text(stale.expire.unwrap_or_default().as_millis() as i64);
            self.reject(&stale, &format!("not sent: it expired after waiting {span}"));
        }
    }

    /// Rejects all that waits, since its last sink is closing. Returns how many messages that was.
    pub fn abandon(&mut self) -> usize {
        let count = self.messages.len();
        while let Some(message) = self.take_if(|_, _| true) {
            self.reject(&message, "not sent: the output closed before its peer took it");
        }
        count
    }

    /// Reports a message that will not be delivered.
    pub fn reject(&mut self, message: &Waiting, reason: &str) {
        let source = if message.target.is_empty() { self.location.clone() } else { message.target.as_str().into() };
        let raw = String::from_utf8_lossy(message.payload.trim_ascii_end()).into_owned();
        if let Err(error) = self.reporter.reject(&Origin { source, line: None, raw }, reason) {
            self.failure.get_or_insert(error);
        }
    }

    fn take_if(&mut self, wanted: impl FnOnce(&Self, &Waiting) -> bool) -> Option<Waiting> {
        self.messages.front().filter(|oldest| wanted(self, oldest))?;
        let (was_crowded, message) = (self.is_crowded(), self.messages.pop_front()?);
        self.bytes -= message.cost();
        if was_crowded && !self.is_crowded() {
            self.wake();
        }
        Some(message)
    }
}
