//! The messages of a network sink that wait for their peer.

use dsm_runtime::tuple::Origin;
use dsm_runtime::{Args, Problem, Reporter, Result, time};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a sink that is closing goes on trying to deliver.
pub const PARTING: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 8 << 20;
/// What a waiting message costs besides its bytes.
const OVERHEAD: usize = 96;

/// A message in a [`Backlog`].
#[derive(Debug)]
pub struct Waiting {
    /// Its topic or URL; empty if the sink has only one.
    pub target: String,
    /// What is to be sent.
    pub payload: Vec<u8>,
    since: Instant,
}

impl Waiting {
    fn cost(&self) -> usize {
        self.target.len() + self.payload.len() + OVERHEAD
    }
}

/// At most 8 MiB of messages, oldest first. Whatever leaves it undelivered is a reject, so a method that can set a message
/// aside fails under `--strict`.
#[derive(Debug)]
pub struct Backlog {
    location: Arc<str>,
    expire: Option<Duration>,
    messages: VecDeque<Waiting>,
    bytes: usize,
}

impl Backlog {
    /// Reads `expire:`. `location` names the sink in rejects.
    pub fn from_args(args: &Args<'_>, location: &str) -> Result<Self, Problem> {
        let expire = args.duration("expire", 1)?.map(|ms| Duration::from_millis(ms.unsigned_abs()));
        Ok(Self { location: location.into(), expire, messages: VecDeque::new(), bytes: 0 })
    }

    /// Takes over the `expire:` of the sink that replaces its own.
    pub fn expire_as(&mut self, other: &Self) {
        self.expire = other.expire;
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

    /// Adds a message. Past the limit, the oldest are rejected.
    pub fn push(&mut self, target: String, payload: Vec<u8>, reporter: &Reporter) -> Result<()> {
        let message = Waiting { target, payload, since: Instant::now() };
        self.bytes += message.cost();
        self.messages.push_back(message);
        while let Some(oldest) = self.take_if(|backlog, _| backlog.bytes > MAX_BYTES) {
            reporter.count("overflowed", 1);
            self.reject(
                &oldest,
                &format!("not sent: the backlog is at its limit of {} MiB", MAX_BYTES >> 20),
                reporter,
            )?;
        }
        Ok(())
    }

    /// Takes the oldest message that has not expired.
    pub fn pop(&mut self, reporter: &Reporter) -> Result<Option<Waiting>> {
        self.expire(reporter)?;
        Ok(self.take_if(|_, _| true))
    }

    /// Returns a message that could not be sent to the front. It keeps its age.
    pub fn put_back(&mut self, message: Waiting) {
        self.bytes += message.cost();
        self.messages.push_front(message);
    }

    /// Rejects the messages that have waited as long as `expire:`.
    pub fn expire(&mut self, reporter: &Reporter) -> Result<()> {
        let Some(span) = self.expire else { return Ok(()) };
        while let Some(stale) = self.take_if(|_, oldest| oldest.since.elapsed() >= span) {
            reporter.count("expired", 1);
            let span = time::duration_text(span.as_millis() as i64);
            self.reject(&stale, &format!("not sent: it expired after waiting {span}"), reporter)?;
        }
        Ok(())
    }

    /// Rejects all that waits, since the sink is closing. Returns how many messages that was.
    pub fn abandon(&mut self, reporter: &Reporter) -> Result<usize> {
        let count = self.messages.len();
        while let Some(message) = self.take_if(|_, _| true) {
            self.reject(&message, "not sent: the output closed before its peer took it", reporter)?;
        }
        Ok(count)
    }

    /// Reports a message that will not be delivered.
    pub fn reject(&self, message: &Waiting, reason: &str, reporter: &Reporter) -> Result<()> {
        let source = if message.target.is_empty() { self.location.clone() } else { message.target.as_str().into() };
        let raw = String::from_utf8_lossy(message.payload.trim_ascii_end()).into_owned();
        reporter.reject(&Origin { source, line: None, raw }, reason)
    }

    fn take_if(&mut self, wanted: impl FnOnce(&Self, &Waiting) -> bool) -> Option<Waiting> {
        self.messages.front().filter(|oldest| wanted(self, oldest))?;
        self.messages.pop_front().inspect(|message| self.bytes -= message.cost())
    }
}
