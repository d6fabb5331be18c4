//! A plugin's source. It is polled on a thread of its own, so its waits hold up no barrier. Each position travels with
//! the tuples before it, and so a checkpoint never has to ask the plugin.

use super::instance::{Event, Instance};
use super::library::Kind;
use super::reply::Reply;
use crate::tuple::Origin;
use crate::{Context, Error, Intake, Poll, Result, Schema, Source};
use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded};
use std::path::PathBuf;
use std::time::Duration;

/// How long a source that is stopping waits for a poll under way.
const GRACE: Duration = Duration::from_secs(1);
/// The most polls that wait to be admitted.
const AHEAD: usize = 2;

pub(super) struct PluginSource {
    kind: &'static Kind,
    schema: Schema,
    files: Vec<PathBuf>,
    position: Vec<u8>,
    /// Its thread takes it at the first poll, when the position is known.
    instance: Option<Instance>,
    context: Option<Context>,
    replies: Receiver<Result<Reply>>,
    /// Dropping this stops the thread.
    running: Option<Sender<()>>,
}

impl PluginSource {
    pub fn new(instance: Instance, schema: Schema) -> Self {
        let (kind, files, replies) = (instance.kind, instance.paths(0).collect(), bounded(0).1);
        Self {
            kind,
            schema,
            files,
            position: Vec::new(),
            instance: Some(instance),
            context: None,
            replies,
            running: None,
        }
    }

    fn spawn(&mut self, mut instance: Instance, context: Context) -> Result<()> {
        let ((sender, replies), (running, stopped)) = (bounded(AHEAD), bounded(0));
        (self.replies, self.running) = (replies, Some(running));
        let mut position = self.position.clone();
        let work = move || {
            loop {
                let reply = instance.call(Event::Poll, context.clock.now(), &position);
                let pause = reply.as_ref().ok().and_then(|reply| reply.pause);
                if let Ok(Reply { saved: Some(saved), .. }) = &reply {
                    position.clone_from(saved);
                }
                let heard = sender.send(reply).is_ok();
                context.waker.wake();
                let waited = pause.filter(|_| heard).map(|ms| stopped.recv_timeout(Duration::from_millis(ms)));
                if waited != Some(Err(RecvTimeoutError::Timeout)) {
                    break;
                }
            }
        };
        let thread = std::thread::Builder::new().name("dsm-plugin".into()).spawn(work);
        thread.map(drop).map_err(|error| Error::io("cannot start a thread", &error))
    }
}

impl Source for PluginSource {
    fn open(&mut self, context: &Context) -> Result<()> {
        self.context = Some(context.clone());
        let Some(instance) = &mut self.instance else { return Ok(()) };
        instance.call(Event::Open, 0, &[])?.settle(&context.reporter).map(drop)
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let Some(context) = self.context.clone() else { return Ok(Poll::Done) };
        if let Some(instance) = self.instance.take() {
            self.spawn(instance, context.clone())?;
            intake.status(true);
        }
        let reporter = &context.reporter;
        while !intake.is_full() {
            let stopping = self.running.is_none();
            let mut reply = match self.replies.recv_timeout(if stopping { GRACE } else { Duration::ZERO }) {
                Ok(reply) => reply?,
                Err(RecvTimeoutError::Timeout) if !stopping => return Ok(Poll::Idle),
                Err(RecvTimeoutError::Timeout) => {
                    let cause = "it stopped while a poll was waiting, so whatever that poll gives is dropped";
                    reporter.warn("abandoned", || self.kind.blame(cause));
                    return Ok(Poll::Done);
                }
                Err(RecvTimeoutError::Disconnected) => return Ok(Poll::Done),
            };
            for (raw, reason) in std::mem::take(&mut reply.rejects) {
                intake.reject(&Origin { source: reporter.name().into(), line: None, raw }, &reason)?;
            }
            reply.report(reporter)?;
            reply.tuples(self.kind, std::slice::from_ref(&self.schema), |_, tuple| {
                let raw = || tuple.to_json(&self.schema).to_string();
                intake.admit(tuple, || Origin { source: reporter.name().into(), line: None, raw: raw() })
            })?;
            if let Some(position) = reply.saved {
                self.position = position;
            }
            if reply.pause.is_none() {
                return Ok(Poll::Done);
            } else if reply.batches.is_empty() {
                // Empty polls never fill the intake, and the stage must get to see a barrier.
                break;
            }
        }
        Ok(Poll::More)
    }

    fn files(&self) -> Vec<PathBuf> {
        self.files.clone()
    }

    fn stop(&mut self) -> bool {
        self.running.take().is_some()
    }

    fn position(&mut self) -> Result<Vec<u8>> {
        Ok(self.position.clone())
    }

    fn seek(&mut self, position: &[u8]) -> Result<()> {
        self.position = position.into();
        Ok(())
    }
}
