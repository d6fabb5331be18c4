//! Commits an instance's checkpoints: its output, its changed state and its offsets, in one transaction.
//!
//! An error that is an [outage](Error::outage) means that the instance must start again from what the topic holds.

use super::changelog::{Changelog, Offsets};
use super::instance::Lease;
use super::member::GroupContext;
use dsm_connectors::kafka::client::{self, ANSWER, Producer, Record};
use dsm_connectors::kafka::{Membership, Outgoing, Sealed};
use dsm_runtime::state::{Checkpoint, StateStore};
use dsm_runtime::{Error, Result};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer as _;
use rdkafka::{Message, Offset, TopicPartitionList};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A restore that gets no record for this long is begun again.
const STALLED_AFTER: Duration = Duration::from_secs(30);
const STEP: Duration = Duration::from_millis(100);

pub(super) struct Store<'a> {
    shared: &'a GroupContext,
    lease: &'a Lease,
    membership: Arc<Membership>,
    topic: String,
    producer: Producer,
    changelog: Changelog,
    /// As last committed.
    offsets: Offsets,
}

fn failure(what: &str, code: Code, cause: impl std::fmt::Display) -> Error {
    match code {
        Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch => {
            Error::outage("fenced off, since another process has taken over or a transaction took too long")
        }
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord => {
            Error::new(format!("cannot {what}: {cause}"))
        }
        code if client::is_lasting(code) => Error::new(format!("cannot {what}: {cause}")),
        _ => Error::outage(format!("cannot {what}: {cause}")),
    }
}

impl<'a> Store<'a> {
    /// Fences off whoever ran this partition before, and reads what they committed.
    pub fn claim(shared: &'a GroupContext, lease: &'a Lease, membership: Arc<Membership>) -> Result<Self> {
        let id = format!("dsm-{}-{}", membership.group, membership.partition);
        let producer = Producer::new(&membership.cluster, Some(&id))?;
        let topic = shared.group.state_topic();
        let (changelog, offsets) = Default::default();
        let mut store = Self { shared, lease, membership, topic, producer, changelog, offsets };
        store.insist("begin transactions", || store.producer.0.init_transactions(ANSWER))?;
        // A broker that has just become the leader can report too early an end, so the end is a record of our own.
        let key = Changelog::claim_key()?;
        let mark = fastrand::u128(..).to_le_bytes();
        store.insist("begin a transaction", || store.producer.0.begin_transaction())?;
        let claim = Record {
            topic: &store.topic,
            partition: Some(store.membership.partition),
            key: Some(&key),
            value: Some(&mark),
        };
        store.producer.send(0, claim, &mut || !lease.is_over());
        store.finish(&[])?;
        store.read_until(&key, &mark)?;
        Ok(store)
    }

    fn read_until(&mut self, claim: &[u8], mark: &[u8]) -> Result<()> {
        let what = format!("read `{}`", self.topic);
        let failed = |error: KafkaError| failure(&what, client::code(&error), error);
        let consumer = client::consumer(&self.membership.cluster, &self.membership.group)?;
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.topic, self.membership.partition, Offset::Beginning).map_err(failed)?;
        consumer.assign(&list).map_err(failed)?;
        let mut heard = Instant::now();
        while !self.lease.is_ending() && heard.elapsed() < STALLED_AFTER {
            let record = match consumer.poll(STEP) {
                Some(Ok(record)) => record,
                Some(Err(error)) if client::is_lasting(client::code(&error)) => return Err(failed(error)),
                _ => continue,
            };
            heard = Instant::now();
            match (record.key().unwrap_or_default(), record.payload()) {
                (key, value) if key == claim && value == Some(mark) => return Ok(()),
                (key, _) if key == claim => {}
                (key, value) => self.changelog.read(key, value),
            }
        }
        Err(Error::outage(format!("cannot {what}: no answer")))
    }

    /// How far the inputs had been read, once the state has been loaded.
    pub fn offsets(&self) -> &Offsets {
        &self.offsets
    }

    /// Serves the producer's events, which would pile up while nothing is committed.
    pub fn idle(&self) {
        self.producer.serve();
    }

    /// Repeats a step of a transaction while librdkafka says that it may yet succeed.
    fn insist(&self, what: &str, step: impl Fn() -> KafkaResult<()>) -> Result<()> {
        loop {
            match step() {
                Ok(()) => return Ok(()),
                Err(KafkaError::Transaction(error)) if error.is_retriable() && !self.lease.is_over() => {
                    self.producer.serve();
                }
                Err(KafkaError::Flush(_)) if !self.lease.is_over() => {}
                Err(error) => return Err(self.failure(what, client::code(&error), error)),
            }
        }
    }

    /// A producer that has failed for good gives its reason only when asked.
    fn failure(&self, what: &str, code: Code, cause: impl std::fmt::Display) -> Error {
        match self.producer.0.client().fatal_error() {
            Some((code, cause)) => failure(what, code, cause),
            None => failure(what, code, cause),
        }
    }

    /// Commits what has been sent. Records are numbered from 1 if they are in `output`, and are otherwise 0.
    fn finish(&self, output: &[Outgoing]) -> Result<()> {
        let failed = self.producer.flush(&mut || !self.lease.is_over());
        let failed = failed.ok_or_else(|| Error::outage("the cluster does not answer"))?;
        // The first failure purges the rest.
        if let Some(&(number, code)) = failed.iter().min_by_key(|(_, code)| *code == Code::PurgeQueue) {
            let topic = number.checked_sub(1).and_then(|at| output.get(at)).map_or(&*self.topic, |it| &it.topic);
            return Err(self.failure(&format!("write to `{topic}`"), code, code));
        }
        self.insist("commit", || self.producer.0.commit_transaction(ANSWER))
    }

    /// The group's offsets are for the tools that show lag. A restore goes by the state.
    fn send_offsets(&self) -> KafkaResult<()> {
        let mut list = TopicPartitionList::new();
        for (topic, cursor) in &self.offsets {
            list.add_partition_offset(topic, self.membership.partition, Offset::Offset(cursor.offset))?;
        }
        self.producer.0.send_offsets_to_transaction(&list, &self.shared.committer, ANSWER)
    }
}

impl StateStore for Store<'_> {
    fn commit(&mut self, checkpoint: Checkpoint) -> Result<()> {
        let Sealed { output, cursors } = self.membership.take_sealed();
        self.offsets = cursors.into_iter().filter_map(|(topic, cursor)| Some((topic, cursor?))).collect();
        self.insist("begin a transaction", || self.producer.0.begin_transaction())?;
        let producer = &self.producer;
        let goes_on = &mut || !self.lease.is_over();
        for (Outgoing { topic, key, value }, number) in output.iter().zip(1..) {
            producer.send(number, Record { topic, partition: None, key: key.as_deref(), value: Some(value) }, goes_on);
        }
        let topic = &*self.topic;
        let partition = Some(self.membership.partition);
        let mut write = |key: &[u8], value: Option<&[u8]>| {
            producer.send(0, Record { topic, partition, key: Some(key), value }, goes_on)
        };
        self.changelog.write(&checkpoint, &self.offsets, &mut write)?;
        self.insist("commit the offsets", || self.send_offsets())?;
        self.finish(&output)
    }

    fn load(&mut self) -> Result<Option<Checkpoint>> {
        let checkpoint;
        (checkpoint, self.offsets) =
            self.changelog.state().map_err(|error| error.context(format_args!("`{}`", self.topic)))?;
        Ok(checkpoint)
    }
}
