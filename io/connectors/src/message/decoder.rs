//! Turns one message into tuples. No payload can fail the run, unless that is `--strict`.

use crate::live::UnseenKeys;
use dsm_formats::{Decoder, MAX_RECORD, Reading, Step};
use dsm_runtime::tuple::{Origin, Tuple};
use dsm_runtime::{Intake, Reporter, Result};
use std::sync::Arc;

/// A message that has arrived.
#[derive(Clone, Copy, Debug, Default)]
pub struct Incoming<'a> {
    /// All its bytes.
    pub payload: &'a [u8],
    /// Its topic, if the protocol has them.
    pub topic: Option<&'a str>,
    /// Its key; empty if it has none.
    pub key: &'a [u8],
    /// A broker had kept it from before the subscription.
    pub retained: bool,
}

/// What became of a message's records.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecordCounts {
    /// How many gave a tuple.
    pub tuples: usize,
    /// How many gave none.
    pub rejects: usize,
    /// Why the first of those gave none.
    pub reason: Option<String>,
}

/// Reads the messages of one source.
pub struct MessageDecoder {
    decoder: Decoder,
    source: Arc<str>,
    unseen_keys: UnseenKeys,
}

/// A record as the reader hands it on.
pub(crate) enum Record<'a> {
    Tuple(Tuple<'a>),
    Fault(&'a str),
    Warning(&'a str),
}

impl MessageDecoder {
    /// `source` names the location in reports on messages without a topic. See [`Reading::from_args`] for the `$` names.
    pub fn new(reading: &Arc<Reading>, source: &str) -> Self {
        Self { decoder: Decoder::new(reading, source), source: source.into(), unseen_keys: UnseenKeys::default() }
    }

    /// Admits all the message's tuples, and reports its rejects. Its topic, if it has one, is named as their sender.
    pub fn read(&mut self, message: Incoming<'_>, intake: &mut Intake, reporter: &Reporter) -> Result<RecordCounts> {
        self.arrived(intake.now());
        if let Some(topic) = message.topic {
            intake.sent_by(topic);
        }
        let counts = self.records(message, |record, origin| match record {
            Record::Tuple(tuple) => intake.admit(tuple, origin),
            Record::Fault(reason) => intake.reject(&origin(), reason),
            Record::Warning(warning) => {
                reporter.warn("doubtful", || warning.into());
                Ok(())
            }
        })?;
        self.note_keys(&counts, reporter);
        Ok(counts)
    }

    /// Sees to it that the declared keys which no message has are named. `counts` are those of the last message.
    pub(crate) fn note_keys(&mut self, counts: &RecordCounts, reporter: &Reporter) {
        if counts.tuples > 0 {
            self.unseen_keys.note(&self.decoder, reporter);
        }
    }

    /// Says when the next messages arrived.
    pub(crate) fn arrived(&mut self, now: i64) {
        self.decoder.arrived(now);
    }

    pub(crate) fn records(
        &mut self,
        message: Incoming<'_>,
        mut take: impl FnMut(Record<'_>, &dyn Fn() -> Origin) -> Result<()>,
    ) -> Result<RecordCounts> {
        let Self { decoder, source, .. } = self;
        let place = |raw| Origin { source: message.topic.map_or_else(|| source.clone(), Arc::from), line: None, raw };
        let whole = || place(String::from_utf8_lossy(&message.payload[..message.payload.len().min(MAX_RECORD)]).into());
        let mut counts = RecordCounts::default();
        decoder.message(message.payload);
        decoder.address(message.topic, message.key, message.retained);
        loop {
            let step = decoder.step().and_then(|step| match step {
                Step::Ambiguity(ambiguity) => decoder.settle_in_stream(ambiguity).map(|_| step),
                _ => Ok(step),
            });
            let origin = || place(decoder.origin().raw);
            match step {
                Ok(Step::Ambiguity(_)) => {}
                Ok(Step::End | Step::Starved) => break,
                Ok(Step::Reject) => {
                    counts.reject(decoder.reason());
                    take(Record::Fault(decoder.reason()), &origin)?;
                }
                Ok(step @ (Step::Tuple | Step::Flawed)) => {
                    if step == Step::Flawed {
                        take(Record::Fault(decoder.reason()), &origin)?;
                    }
                    counts.tuples += 1;
                    take(Record::Tuple(decoder.tuple()), &origin)?;
                }
                Err(error) => {
                    let reason = error.cause().to_string();
                    counts.reject(&reason);
                    take(Record::Fault(&reason), &whole)?;
                    break;
                }
            }
        }
        if let Some(warning) = decoder.take_warning() {
            take(Record::Warning(&warning), &whole)?;
        }
        Ok(counts)
    }
}

impl RecordCounts {
    fn reject(&mut self, reason: &str) {
        self.rejects += 1;
        self.reason.get_or_insert_with(|| reason.into());
    }
}
