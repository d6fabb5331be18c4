//! A source whose tuples are a device's answers.

use super::{Answer, DeviceFields, Point, device_thread};
use crate::live::{self, Every, Inbox, InboxReader, InboxSender, Pace, PeerHealth, PollSchedule};
use dsm_runtime::tuple::{Origin, Tuple};
use dsm_runtime::{Args, Context, Intake, Plan, Poll, Problem, Result, Source, Value};
use std::sync::Arc;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

/// Why a device gave no answer at all.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Outage {
    Unreachable(String),
    /// It sent something that is no answer.
    Garbled(String),
}

impl Outage {
    pub fn cause(&self) -> &str {
        let (Self::Unreachable(cause) | Self::Garbled(cause)) = self;
        cause
    }
}

/// One answer for each point.
type Sample = Result<Vec<Answer>, Outage>;

/// Asks one device, on the [`device_thread`].
pub(crate) trait Poller: Send + 'static {
    /// It never ends, and may be dropped wherever it waits.
    fn run(self, polls: Polls) -> impl Future<Output = ()> + Send;
}

/// When a [`Poller`] asks, and where its answers go.
pub(crate) struct Polls {
    pub schedule: PollSchedule,
    pub reporter: dsm_runtime::Reporter,
    samples: InboxSender<Sample>,
}

impl Polls {
    /// Hands over the outcome of a poll, and chooses the time of the next.
    pub async fn finish(&mut self, sample: Sample) {
        let has_answered = sample.is_ok();
        self.samples.send(sample).await;
        if has_answered {
            self.schedule.answered();
        } else {
            self.schedule.failed();
        }
    }

    /// Hands over answers that came between polls.
    #[cfg(feature = "bacnet")]
    pub async fn tell(&mut self, answers: Vec<Answer>) {
        self.samples.send(Ok(answers)).await;
    }
}

/// Plans the source. `start` makes its poller when it opens, and must not yet reach for the device.
pub(crate) fn polling_source<P: Point, D: Poller>(
    args: &Args<'_>,
    location: String,
    every: Every,
    fields: DeviceFields<P>,
    start: impl Fn(&[P]) -> Result<D> + Send + 'static,
) -> Result<Plan, Problem> {
    if args.text("clock") == Some("data") {
        return Err(Problem::new("a device is polled on the arrival clock").in_parameter("clock"));
    }
    let admission = live::admission(args, fields.is_stamped, Pace::Live)?;
    let schema = fields.schema.clone();
    let source = DeviceSource { location: location.into(), every, fields, start: Box::new(start), open: None };
    Ok(Plan::source(source, schema, admission))
}

type Start<P, D> = Box<dyn Fn(&[P]) -> Result<D> + Send>;

struct DeviceSource<P, D> {
    location: Arc<str>,
    every: Every,
    fields: DeviceFields<P>,
    start: Start<P, D>,
    open: Option<OpenDevice<D>>,
}

struct OpenDevice<D> {
    context: Context,
    thread: Handle,
    /// It starts at the first poll, so that a change which is refused asks nobody.
    waiting: Option<(D, Polls)>,
    task: Option<JoinHandle<()>>,
    inbox: Inbox<Sample>,
    inbox_reader: InboxReader,
    condition: Condition,
}

impl<D> Drop for OpenDevice<D> {
    fn drop(&mut self) {
        self.task.iter().for_each(JoinHandle::abort);
    }
}

/// What has been said about the device, so that a lasting fault is reported once and not at every poll.
struct Condition {
    health: PeerHealth,
    outage: Option<Outage>,
    faults: Vec<String>,
}

impl<P: Point, D: Poller> Source for DeviceSource<P, D> {
    fn open(&mut self, context: &Context) -> Result<()> {
        let (samples, inbox) = Inbox::new();
        let schedule = PollSchedule::new(self.every.clone(), context.clock.clone());
        let polls = Polls { schedule, reporter: context.reporter.clone(), samples };
        self.open = Some(OpenDevice {
            context: context.clone(),
            thread: device_thread()?,
            waiting: Some(((self.start)(&self.fields.points)?, polls)),
            task: None,
            inbox,
            inbox_reader: InboxReader::default(),
            condition: Condition { health: PeerHealth::new(context), outage: None, faults: Vec::new() },
        });
        Ok(())
    }

    fn asks_for_input(&self) -> bool {
        true
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let Some(open) = &mut self.open else { return Ok(Poll::Done) };
        if open.inbox_reader.take(&open.inbox, &self.location, &open.context)? {
            open.task = open.waiting.take().map(|(poller, polls)| open.thread.spawn(poller.run(polls)));
        }
        let origin = || Origin { source: self.location.clone(), ..Origin::default() };
        let mut tuple = Vec::new();
        open.inbox_reader.poll(&open.inbox, intake, |sample, intake| {
            intake.status(sample.is_ok());
            let answers = match sample {
                Ok(answers) => {
                    open.condition.answered(self.fields.faults(&answers), &origin, intake)?;
                    answers
                }
                Err(outage) => {
                    let was_down = open.condition.outage.is_some();
                    open.condition.failed(outage, &origin(), &open.context, intake)?;
                    // One tuple says that all is unknown. The rest of an outage is silence.
                    if was_down {
                        return Ok(());
                    }
                    vec![Ok(Value::Null); self.fields.points.len()]
                }
            };
            self.fields.write(&answers, &mut tuple);
            intake.admit(Tuple::new(&tuple), origin)
        })
    }

    fn is_fleeting(&self) -> bool {
        true
    }

    fn stop(&mut self) -> bool {
        let Some(open) = &mut self.open else { return false };
        open.task.iter().for_each(JoinHandle::abort);
        open.inbox_reader.stop()
    }
}

impl Condition {
    fn answered(&mut self, faults: Vec<String>, origin: &dyn Fn() -> Origin, intake: &mut Intake) -> Result<()> {
        self.health.set_up();
        self.outage = None;
        let known = std::mem::replace(&mut self.faults, faults);
        let mut new = self.faults.iter().filter(|fault| !known.contains(fault));
        new.try_for_each(|fault| intake.reject(&origin(), fault))
    }

    fn failed(&mut self, outage: Outage, origin: &Origin, context: &Context, intake: &mut Intake) -> Result<()> {
        let (Outage::Garbled(cause) | Outage::Unreachable(cause)) = &outage;
        self.health.set_down(&context.reporter, cause);
        if self.outage.replace(outage.clone()).as_ref() == Some(&outage) {
            context.reporter.count("disconnected", 1);
            return Ok(());
        }
        match outage {
            Outage::Garbled(cause) => return intake.reject(origin, &cause),
            Outage::Unreachable(cause) => {
                context.reporter.warn("disconnected", || format!("{}: {cause}; trying again", origin.source));
            }
        }
        Ok(())
    }
}
