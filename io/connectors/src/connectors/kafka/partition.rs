//! One partition of a source's topic, with its next record decoded.

use super::client::{self, Consumer, Events};
use crate::message::{Incoming, MessageDecoder, Record};
use dsm_runtime::tuple::{Origin, Tuple};
use dsm_runtime::{Context, Error, Reporter, Result};
use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

/// How far a partition has been handed over. Checkpoints hold it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cursor {
    /// The first record that has not been handed over whole.
    pub offset: i64,
    /// How many of its tuples and rejects have been.
    pub taken: usize,
}

enum Item {
    Tuple(Range<usize>),
    Fault { raw: String, reason: String },
}

/// What is next in a partition reader.
pub(super) enum Head<'a> {
    Tuple(Tuple<'a>),
    Fault { raw: &'a str, reason: &'a str },
}

pub(super) struct PartitionReader {
    pub partition: i32,
    /// None until it has read something, if it starts at the beginning.
    pub cursor: Option<Cursor>,
    /// Since when it has been at the end of its partition.
    pub at_end: Option<Instant>,
    /// The key of the head's record; empty if it has none.
    pub key: Vec<u8>,
    topic: String,
    /// `topic[partition]`.
    name: Arc<str>,
    consumer: Arc<Consumer>,
    queue: PartitionQueue<Events>,
    payload: Vec<u8>,
    tuples: Vec<u8>,
    items: Vec<Item>,
}

impl PartitionReader {
    pub fn new(
        consumer: &Arc<Consumer>,
        topic: &str,
        partition: i32,
        cursor: Option<Cursor>,
        context: &Context,
    ) -> Result<Self> {
        let name: Arc<str> = format!("{topic}[{partition}]").into();
        // The queue is split off first, so that no record goes to the consumer's own.
        let queue = consumer.split_partition_queue(topic, partition);
        let mut queue = queue.ok_or_else(|| Error::new(format!("cannot read {name}")))?;
        let waker = context.waker.clone();
        queue.set_nonempty_callback(move || waker.wake());
        let reader = Self {
            partition,
            cursor,
            at_end: None,
            key: Vec::new(),
            topic: topic.into(),
            name,
            consumer: consumer.clone(),
            queue,
            payload: Vec::new(),
            tuples: Vec::new(),
            items: Vec::new(),
        };
        reader.assign(Consumer::incremental_assign).map(|()| reader)
    }

    fn assign(&self, how: fn(&Consumer, &TopicPartitionList) -> Result<(), KafkaError>) -> Result<()> {
        let mut list = TopicPartitionList::new();
        let offset = self.cursor.map_or(Offset::Beginning, |cursor| Offset::Offset(cursor.offset));
        let assigned = list.add_partition_offset(&self.topic, self.partition, offset);
        assigned
            .and_then(|()| how(&self.consumer, &list))
            .map_err(|error| Error::new(format!("{}: {error}", self.name)))
    }

    pub fn head(&self) -> Option<Head<'_>> {
        Some(match self.items.get(self.cursor?.taken)? {
            Item::Tuple(range) => Head::Tuple(Tuple::new(&self.tuples[range.clone()])),
            Item::Fault { raw, reason } => Head::Fault { raw, reason },
        })
    }

    /// The place of the head's record, with its offset for a line. By default its text is the whole record.
    pub fn origin(&self, raw: Option<&str>) -> Origin {
        let raw = raw.map_or_else(|| String::from_utf8_lossy(&self.payload).into(), String::from);
        Origin { source: self.name.clone(), line: self.cursor.map(|cursor| cursor.offset.unsigned_abs()), raw }
    }

    /// The head has been handed over.
    pub fn pop(&mut self) {
        self.cursor.iter_mut().for_each(|cursor| cursor.taken += 1);
        self.pass_if_spent();
    }

    fn pass_if_spent(&mut self) {
        if let Some(cursor) = self.cursor.as_mut().filter(|cursor| cursor.taken >= self.items.len()) {
            *cursor = Cursor { offset: cursor.offset + 1, taken: 0 };
            self.items.clear();
        }
    }

    /// Takes one record or event from the client, for a partition reader that has no head. Gives whether there was any.
    pub fn fetch(&mut self, decoder: &mut MessageDecoder, reporter: &Reporter) -> Result<bool> {
        let Some(event) = self.queue.poll(std::time::Duration::ZERO) else { return Ok(false) };
        let message = match event {
            Ok(message) => message,
            Err(error) => return self.suffer(&error, reporter).map(|()| true),
        };
        let offset = message.offset();
        self.cursor = self.cursor.filter(|cursor| cursor.offset == offset).or(Some(Cursor { offset, taken: 0 }));
        self.at_end = None;
        message.key().unwrap_or_default().clone_into(&mut self.key);
        message.payload().unwrap_or_default().clone_into(&mut self.payload);
        drop(message);
        self.tuples.clear();
        if self.payload.is_empty() {
            reporter.count("empty", 1);
        } else {
            let incoming =
                Incoming { payload: &self.payload, topic: Some(&self.topic), key: &self.key, retained: false };
            let counts = decoder.records(incoming, |record, origin| {
                match record {
                    Record::Tuple(tuple) => {
                        self.items.push(Item::Tuple(self.tuples.len()..self.tuples.len() + tuple.bytes().len()));
                        self.tuples.extend_from_slice(tuple.bytes());
                    }
                    Record::Fault(reason) => self.items.push(Item::Fault { raw: origin().raw, reason: reason.into() }),
                    Record::Warning(warning) => reporter.warn("doubtful", || warning.into()),
                }
                Ok(())
            })?;
            decoder.note_keys(&counts, reporter);
        }
        self.pass_if_spent();
        Ok(true)
    }

    #[cold]
    fn suffer(&mut self, error: &KafkaError, reporter: &Reporter) -> Result<()> {
        match (error, client::code(error)) {
            (KafkaError::PartitionEOF(_), _) => self.at_end = self.at_end.or(Some(Instant::now())),
            (_, Code::AutoOffsetReset) => {
                if let Some(Cursor { offset, .. }) = self.cursor.take() {
                    reporter.warn("gaps", || {
                        let lost = "records were deleted before they were read, or the topic is a new one";
                        format!("{} has no offset {offset}: {lost}; going on from its oldest", self.name)
                    });
                }
                self.at_end = None;
                self.assign(Consumer::incremental_unassign)?;
                self.assign(Consumer::incremental_assign)?;
            }
            (_, code) if client::is_lasting(code) => return Err(Error::new(format!("{}: {code}", self.name))),
            (_, code) => reporter.warn("fetch errors", || format!("{}: {code}", self.name)),
        }
        Ok(())
    }
}
