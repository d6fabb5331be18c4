//! Asks on another thread, tries again where that is safe, and leaves a peer that is down alone.

use crate::connectors::http::client::{Client, Failure, Query};
use crate::live::PeerHealth;
use dsm_net::Backoff;
use dsm_runtime::{Context, Error, Reporter, Result};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

/// How often one request is sent, to a peer that was not known to be down.
const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// The body of the reply, or why there is none.
pub(super) type Outcome = Result<Vec<u8>, String>;

/// One request, until it has an outcome.
pub(super) struct Pending {
    query: Query,
    attempts: u32,
    on_its_way: Option<Receiver<Result<Vec<u8>, Failure>>>,
}

impl Pending {
    pub fn new(query: Query) -> Self {
        Self { query, attempts: 0, on_its_way: None }
    }
}

/// A time in which the peer is not asked.
struct Pause {
    until: Instant,
    cause: String,
}

pub(super) struct Asker {
    client: Client,
    /// Its tuples lose their worth as they wait. So they are not kept through an outage.
    is_live: bool,
    pause: Option<Pause>,
    /// A request has been given up, and none has been answered since.
    is_down: bool,
    backoff: Backoff,
    peer_health: PeerHealth,
    reporter: Reporter,
}

impl Asker {
    pub fn new(client: Client, context: &Context) -> Self {
        Self {
            client,
            is_live: context.timeline.is_live,
            pause: None,
            is_down: false,
            backoff: Backoff::between(FIRST_PAUSE, LONGEST_PAUSE),
            peer_health: PeerHealth::new(context),
            reporter: context.reporter.clone(),
        }
    }

    /// Works on a request for at most about `span`, and gives its outcome once it has one.
    pub fn advance(&mut self, pending: &mut Pending, span: Duration) -> Result<Option<Outcome>> {
        let Some(on_its_way) = &pending.on_its_way else { return self.send(pending, span) };
        let result = match on_its_way.recv_timeout(span) {
            Ok(result) => result,
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            Err(RecvTimeoutError::Disconnected) => return Err(Error::new("the thread of a request has failed")),
        };
        pending.on_its_way = None;
        Ok(match result {
            Err(failure) if is_outage(&failure) => self.note_outage(pending, &failure).map(Err),
            answered => {
                self.is_down = false;
                self.backoff.reset();
                self.peer_health.set_up();
                Some(answered.map_err(|failure| explain(&pending.query, &failure)))
            }
        })
    }

    fn send(&mut self, pending: &mut Pending, span: Duration) -> Result<Option<Outcome>> {
        self.pause.take_if(|pause| pause.until <= Instant::now());
        match &self.pause {
            Some(pause) if self.is_down && self.is_live => {
                return Ok(Some(Err(format!("not sent, since an earlier request has just failed: {}", pause.cause))));
            }
            Some(pause) => {
                std::thread::sleep(span.min(pause.until.saturating_duration_since(Instant::now())));
                return Ok(None);
            }
            None => {}
        }
        let (sender, receiver) = mpsc::channel();
        let client = self.client.clone();
        let query = pending.query.clone();
        let run = move || drop(sender.send(client.ask(&query).map(|reply| reply.body)));
        let thread = std::thread::Builder::new().name("dsm-fetch".into());
        thread.spawn(run).map_err(|error| Error::io("cannot start a thread", &error))?;
        self.reporter.count("requests", 1);
        pending.attempts += 1;
        pending.on_its_way = Some(receiver);
        Ok(None)
    }

    /// Gives the cause, if the request is given up.
    fn note_outage(&mut self, pending: &Pending, failure: &Failure) -> Option<String> {
        let cause = explain(&pending.query, failure);
        let asked_for = failure.retry_after();
        let span = self.backoff.pause().max(asked_for.unwrap_or_default());
        let is_repeated = can_repeat(&pending.query, failure)
            && pending.attempts < ATTEMPTS
            && (!self.is_down || asked_for.is_some())
            && (!self.is_live || span <= LONGEST_PAUSE);
        // A run over files asks for every tuple, and so would never end if it paused before each.
        if is_repeated || self.is_live || asked_for.is_some() {
            self.pause = Some(Pause { until: Instant::now() + span, cause: cause.clone() });
        }
        self.is_down = !is_repeated;
        if self.is_down {
            self.peer_health.set_down(&self.reporter, &cause);
        }
        self.is_down.then_some(cause)
    }
}

/// Whether the fault is the peer's as a whole, and not this request's.
fn is_outage(failure: &Failure) -> bool {
    match failure {
        Failure::Unreachable(_) | Failure::NoAnswer(_) | Failure::Endless(_) => true,
        Failure::Status { status, .. } => matches!(status.as_u16(), 401 | 408 | 429 | 502..=504),
        Failure::Unusable(_) => false,
    }
}

/// A request that must not take effect twice is repeated only if it cannot have. A wrong login stays wrong.
fn can_repeat(query: &Query, failure: &Failure) -> bool {
    match failure {
        Failure::Unreachable(_) => true,
        Failure::Status { status, .. } if matches!(status.as_u16(), 408 | 429 | 503) => true,
        Failure::Status { status, .. } if status.as_u16() == 401 => false,
        _ => query.method.is_idempotent(),
    }
}

fn explain(query: &Query, failure: &Failure) -> String {
    format!("cannot fetch {}: {failure}", query.request.url)
}
