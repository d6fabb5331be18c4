//! The source that takes the place of every other. It hands what a test gives to the real intake.

use super::stand_in::{Message, Receiver, SharedPorts};
use crate::contract::plan::rejects_schema;
use crate::tuple::{Batch, Origin};
use crate::{Admission, Context, Error, Intake, Poll, Reporter, Result, Source, Tuning};

/// What has been sent to a source.
pub(super) enum Arrival {
    Tuples(Batch),
    /// With the stamp that replaces those of its records, if theirs are not to be believed.
    Message(Message, Option<i64>),
}

/// What a simulation knows of one source, also while the network is down.
#[derive(Default)]
pub(super) struct Inlet {
    pub receiver: Option<Box<dyn Receiver>>,
    pub is_table: bool,
    /// Its stream declares `ts`.
    pub is_stamped: bool,
    /// What its peer has kept while the network was down.
    kept: Vec<Arrival>,
    waiting: Vec<Arrival>,
    /// How many arrivals nothing has kept.
    pub lost: usize,
}

impl Inlet {
    fn keeps_input(&self) -> bool {
        self.receiver.as_ref().is_some_and(|receiver| receiver.keeps_input())
    }

    fn keeps_last_only(&self) -> bool {
        self.receiver.as_ref().is_some_and(|receiver| receiver.keeps_last_only())
    }

    pub fn arrive(&mut self, arrival: Arrival) {
        self.waiting.push(arrival);
    }

    /// Takes what is sent while the network is down.
    pub fn arrive_unheard(&mut self, mut arrival: Arrival) {
        let takes_retained = self.receiver.as_ref().is_some_and(|receiver| receiver.takes_retained());
        match &mut arrival {
            // A broker queues a message for its subscribers in the same way, whether or not it also retains it.
            Arrival::Message(message, _) if self.keeps_input() => {
                message.retained = false;
                if self.keeps_last_only() {
                    self.kept.retain(|old| !matches!(old, Arrival::Message(old, _) if old.address == message.address));
                }
                self.kept.push(arrival);
            }
            Arrival::Tuples(_) if self.keeps_input() => self.kept.push(arrival),
            // The next subscription brings the last retained message of each topic.
            Arrival::Message(message, _) if message.retained && takes_retained => {
                self.waiting.retain(|old| !matches!(old, Arrival::Message(old, _) if old.address == message.address));
                self.waiting.push(arrival);
            }
            _ => self.lost += 1,
        }
    }

    fn admit(&mut self, arrival: Arrival, intake: &mut Intake, reporter: &Reporter) -> Result<()> {
        let (message, stamp) = match arrival {
            Arrival::Tuples(batch) => {
                intake.sent_by("");
                let origin = || Origin { source: reporter.name().into(), ..Origin::default() };
                return batch.iter().try_for_each(|tuple| intake.admit(tuple, origin));
            }
            Arrival::Message(message, stamp) => (message, stamp),
        };
        let receiver = self.receiver.as_mut().ok_or_else(|| Error::new("it reads no messages"))?;
        if message.retained && !receiver.takes_retained() {
            return Ok(());
        }
        intake.sent_by(message.address.as_deref().unwrap_or_default());
        let Some(stamp) = stamp.filter(|_| self.is_stamped) else { return receiver.read(&message, intake, reporter) };

        // An intake that believes no stamp gives each record the time of its poll.
        let unstamped = Admission { live: true, ..Admission::default() };
        let mut stamper = Intake::new(unstamped, false, &Tuning::default(), reporter.clone());
        stamper.begin_poll(stamp);
        stamper.rejected.is_wanted = intake.rejected.is_wanted;
        receiver.read(&message, &mut stamper, reporter)?;
        for reject in stamper.rejected.batch.iter() {
            let texts = [1, 2, 3].map(|index| reject.get(&rejects_schema(), index));
            intake.keep_reject(texts.each_ref().map(|text| text.as_text().unwrap_or_default()));
        }
        let origin = || Origin {
            source: message.address.as_deref().unwrap_or(reporter.name()).into(),
            line: None,
            raw: String::from_utf8_lossy(&message.payload).into(),
        };
        stamper.batch.iter().try_for_each(|tuple| intake.admit(tuple, origin))
    }
}

pub(super) struct Feed {
    pub ports: SharedPorts,
    pub reporter: Option<Reporter>,
}

impl Source for Feed {
    fn open(&mut self, context: &Context) -> Result<()> {
        self.reporter = Some(context.reporter.clone());
        Ok(())
    }

    fn peer_keeps_input(&self) -> bool {
        let Some(reporter) = &self.reporter else { return false };
        self.ports.lock().inlets.get(reporter.name()).is_some_and(Inlet::keeps_input)
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let mut ports = self.ports.lock();
        let Some(reporter) = &self.reporter else { return Ok(Poll::Done) };
        let Some(inlet) = ports.inlets.get_mut(reporter.name()) else { return Ok(Poll::Done) };
        for arrival in std::mem::take(&mut inlet.kept) {
            match arrival {
                Arrival::Message(_, Some(sent)) if inlet.keeps_last_only() => intake.were_kept_since(sent),
                _ => intake.were_kept(true),
            }
            inlet.admit(arrival, intake, reporter)?;
        }
        intake.were_kept(false);
        intake.caught_up();
        for arrival in std::mem::take(&mut inlet.waiting) {
            inlet.admit(arrival, intake, reporter)?;
        }
        Ok(if inlet.is_table { Poll::Done } else { Poll::Idle })
    }
}
