//! The source that asks a URL on a schedule. Its thread does the waiting, and hands over each poll whole.

use super::client::{Client, Failure};
use super::options::PollOptions;
use super::pages::Pages;
use crate::delivery::digest;
use crate::live::{Every, PeerHealth, PollSchedule};
use crate::message::{Incoming, MessageDecoder};
use dsm_formats::Reading;
use dsm_runtime::tuple::{Origin, Tuple, Writer};
use dsm_runtime::{Context, Error, Intake, Poll, Reporter, Result, Source};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

/// None if the server says that nothing has changed.
type Outcome = Result<Option<Pages>, Failure>;

/// What the source knows of the last reply. It is the source's position.
#[derive(Default, Serialize, Deserialize)]
struct LastReply {
    etag: Option<String>,
    digest: Option<u64>,
    /// It was one record, and so stands for the present values of one thing.
    was_one_record: bool,
    /// The first edit whose operators have yet to be given it.
    owed_since: Option<u32>,
}

pub(super) struct Poller {
    options: PollOptions,
    every: Every,
    reading: Arc<Reading>,
    decoder: MessageDecoder,
    last: LastReply,
    open: Option<Open>,
}

struct Open {
    context: Context,
    client: Client,
    peer_health: PeerHealth,
    /// It starts at the first poll, when the journal has been replayed and the source's predecessor has gone.
    thread: Option<PollThread>,
}

/// Dropping it ends the thread once its request has ended. It is not joined, since a peer can hold it.
struct PollThread {
    outcomes: Receiver<Outcome>,
    _stop: Sender<()>,
}

impl Poller {
    pub fn new(options: PollOptions, every: Every, reading: Arc<Reading>) -> Self {
        let decoder = MessageDecoder::new(&reading, &options.query.request.url);
        Self { options, every, reading, decoder, last: LastReply::default(), open: None }
    }

    fn start_thread(&self, Open { context, client, .. }: &Open) -> Result<PollThread> {
        let (stop, stopped) = mpsc::channel();
        let (sender, outcomes) = mpsc::sync_channel(1);
        let mut schedule = PollSchedule::new(self.every.clone(), context.clock.clone());
        let mut etag = self.last.etag.clone().filter(|_| self.last.owed_since.is_none());
        let PollOptions { query, paging, .. } = self.options.clone();
        let client = client.clone();
        let waker = context.waker.clone();
        let run = move || {
            while schedule.wait(&stopped) {
                let outcome = paging.read(&client, &query, etag.as_deref());
                match &outcome {
                    Ok(_) => schedule.answered(),
                    Err(failure) => put_off(&mut schedule, failure),
                }
                match &outcome {
                    Ok(None) => {}
                    Ok(Some(pages)) => etag.clone_from(&pages.etag),
                    // The values are now unknown, so they must be read again even if they have not changed.
                    Err(_) => etag = None,
                }
                if sender.send(outcome).is_err() {
                    return;
                }
                waker.wake();
            }
        };
        let thread = std::thread::Builder::new().name("dsm-poller".into());
        thread.spawn(run).map_err(|error| Error::io("cannot start a thread", &error))?;
        Ok(PollThread { outcomes, _stop: stop })
    }

    fn take(&mut self, outcome: Outcome, intake: &mut Intake, reporter: &Reporter) -> Result<()> {
        let failure = match outcome {
            Ok(None) => {
                reporter.count("unchanged", 1);
                return Ok(());
            }
            Ok(Some(pages)) => return self.admit(pages, intake, reporter),
            Err(failure) => failure,
        };
        self.admit_unknown(intake)?;
        self.last = LastReply::default();
        if !is_outage(&failure) {
            return intake.reject(&self.origin(), &failure.to_string());
        }
        let url = &self.options.query.request.url;
        reporter.warn("disconnected", || format!("cannot read {url}: {failure}; trying again"));
        Ok(())
    }

    fn admit(&mut self, pages: Pages, intake: &mut Intake, reporter: &Reporter) -> Result<()> {
        let Pages { bodies, etag, cut_short } = pages;
        let digest = Some(digest(&bodies.iter().map(Vec::as_slice).collect::<Vec<_>>()));
        let is_repeat = digest == self.last.digest;
        intake.are_repeats(self.last.owed_since.filter(|_| is_repeat));
        let mut tuples = 0;
        let mut rejects = 0;
        for payload in &bodies {
            let counts = self.decoder.read(Incoming { payload, ..Incoming::default() }, intake, reporter)?;
            tuples += counts.tuples;
            rejects += counts.rejects;
        }
        intake.are_repeats(None);
        if tuples == 0 && rejects > 0 {
            self.admit_unknown(intake)?;
        }
        self.last = LastReply { etag, digest, was_one_record: tuples == 1, owed_since: None };
        cut_short.map_or(Ok(()), |reason| intake.reject(&self.origin(), &reason))
    }

    /// Ends what operators carry from the last reply. A list of records has no key that this could speak for, and a clock that
    /// follows the data has no time for it.
    fn admit_unknown(&self, intake: &mut Intake) -> Result<()> {
        if !self.last.was_one_record || (self.reading.is_stamped() && !self.reading.is_live) {
            return Ok(());
        }
        let schema = &self.reading.schema;
        let mut bytes = Vec::new();
        schema.payload().iter().fold(&mut Writer::new(&mut bytes, schema, intake.now()), |writer, _| writer.unknown());
        intake.admit(Tuple::new(&bytes), || self.origin())
    }

    fn url_digest(&self) -> u64 {
        digest(&[self.options.query.request.url.as_bytes()])
    }

    fn origin(&self) -> Origin {
        Origin { source: self.options.query.request.url.as_str().into(), ..Origin::default() }
    }
}

/// Whether the fault is one that passes without a change of the network. Any other is a reject.
fn is_outage(failure: &Failure) -> bool {
    match failure {
        Failure::Unreachable(_) | Failure::NoAnswer(_) => true,
        Failure::Status { status, .. } => matches!(status.as_u16(), 401 | 403 | 404 | 408 | 429 | 500..),
        Failure::Endless(_) | Failure::Unusable(_) => false,
    }
}

fn put_off(schedule: &mut PollSchedule, failure: &Failure) {
    match failure {
        Failure::Status { retry_after: Some(span), .. } => schedule.failed_for(*span),
        // Early attempts would use up a quota, or lock an account. A 404 may be tomorrow's prices, which are about to appear.
        Failure::Status { status, .. } if status.is_client_error() && !matches!(status.as_u16(), 404 | 408) => {
            schedule.refused();
        }
        _ => schedule.failed(),
    }
}

impl Source for Poller {
    fn open(&mut self, context: &Context) -> Result<()> {
        let client = Client::new(&self.options.client)?;
        self.open =
            Some(Open { context: context.clone(), client, peer_health: PeerHealth::new(context), thread: None });
        Ok(())
    }

    fn asks_for_input(&self) -> bool {
        true
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let idle = self.open.as_ref().filter(|open| open.thread.is_none());
        let started = idle.map(|open| self.start_thread(open)).transpose()?;
        let Some(open) = &mut self.open else { return Ok(Poll::Done) };
        open.thread = started.or(open.thread.take());
        let Some(outcome) = open.thread.as_ref().and_then(|thread| thread.outcomes.try_recv().ok()) else {
            return Ok(Poll::Idle);
        };
        let reporter = open.context.reporter.clone();
        intake.status(outcome.is_ok());
        match &outcome {
            Ok(_) => open.peer_health.set_up(),
            Err(failure) => open.peer_health.set_down(&reporter, failure),
        }
        self.take(outcome, intake, &reporter).map(|()| Poll::More)
    }

    fn is_fleeting(&self) -> bool {
        true
    }

    fn has_current_values(&self) -> bool {
        true
    }

    /// A new thread asks at once. If the reply is the last one again, only the new operators get it.
    fn repeat_current_values(&mut self, edit: u32) {
        if self.last.digest.is_some() {
            self.last.owed_since.get_or_insert(edit);
            self.open.iter_mut().for_each(|open| open.thread = None);
        }
    }

    fn stop(&mut self) -> bool {
        self.open = None;
        false
    }

    fn position(&mut self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&(self.url_digest(), &self.last))?)
    }

    fn seek(&mut self, position: &[u8]) -> Result<()> {
        if position.is_empty() {
            return Ok(());
        }
        let (url_digest, last): (u64, _) = postcard::from_bytes(position)?;
        // The URL can differ though the network is the same, through `env()`.
        self.last = if self.url_digest() == url_digest { last } else { LastReply::default() };
        Ok(())
    }
}
