//! Reads a topic's partitions, merged by `ts`.
//!
//! A tuple goes only when every other partition has a later one ready, or is idle. So the order within a partition decides
//! what is late, and not the order in which fetches return.

use super::client::{self, Consumer};
use super::cluster::Cluster;
use super::metadata::{MetadataPoller, MetadataThread};
use super::options::InputOptions;
use super::partition::{Cursor, Head, PartitionReader};
use super::topic_writer::TopicWriter;
use super::{Membership, TopicUsage, TopicUse};
use crate::STEPS_IN_A_POLL;
use crate::live::{self, Pace};
use crate::message::MessageDecoder;
use dsm_formats::Reading;
use dsm_runtime::tuple::Origin;
use dsm_runtime::{Admission, Args, Context, Error, Intake, Plan, Poll, Problem, Result, SinkStart, Source};
use parking_lot::Mutex;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The most bytes of a record, or of its key, that are copied to the topic of rejects.
const REJECT_LIMIT: usize = 64 << 10;

/// A source's position, by partition.
type Cursors = BTreeMap<i32, Cursor>;

/// Where the sources that a change took away had got to, by location and then by name.
#[derive(Default)]
pub struct Handover(Mutex<BTreeMap<String, BTreeMap<String, Cursors>>>);

impl Handover {
    pub fn leave(&self, location: String, name: &str, cursors: Cursors) {
        self.0.lock().entry(location).or_default().insert(name.into(), cursors);
    }

    /// A source goes on from its namesake or, if it was renamed, from the one that had got furthest.
    fn find(&self, location: &str, name: &str) -> Cursors {
        let all = self.0.lock();
        all.get(location).and_then(|left| left.get(name).or(left.values().max())).cloned().unwrap_or_default()
    }
}

pub(super) fn plan(args: &Args<'_>, options: InputOptions, reading: &Arc<Reading>) -> Result<Plan, Problem> {
    let InputOptions { url, cluster, follow, from_latest, partition_idle, rejects } = options;
    let admission = live::admission(args, reading.is_stamped(), Pace::Pipe)?;
    if follow && admission.sort {
        let problem = Problem::new("a topic that is followed has no end, so it cannot be sorted");
        return Err(problem.hint("give it `lateness:`, or `follow: false`").in_parameter("sort"));
    }
    let key_fields = reading.key_fields();
    let source = Subscriber {
        decoder: MessageDecoder::new(reading, &url.to_string()),
        topic: url.path.clone(),
        rejects: rejects.clone(),
        follows: follow,
        from_latest,
        merges: admission.stamped && !admission.live,
        reads_key: !key_fields.is_empty(),
        patience: partition_idle,
        cluster: cluster.clone(),
        start: None,
        readers: Vec::new(),
        open: None,
    };
    let used = TopicUse { cluster, reads: Some(url.path), writes: rejects, key_fields, ends: !follow };
    args.services().get::<TopicUsage>().note(args.name(), used);
    Ok(Plan::source(source, reading.schema.clone(), Admission { order_may_vary: true, ..admission }))
}

struct Subscriber {
    cluster: Cluster,
    topic: String,
    rejects: Option<String>,
    decoder: MessageDecoder,
    follows: bool,
    from_latest: bool,
    /// Its clock follows the data, so partitions wait for each other.
    merges: bool,
    reads_key: bool,
    patience: Duration,
    /// Where it starts, once that has been settled.
    start: Option<Cursors>,
    readers: Vec<PartitionReader>,
    open: Option<Open>,
}

struct Open {
    context: Context,
    consumer: Arc<Consumer>,
    metadata: MetadataThread,
    rejects: Option<TopicWriter>,
    /// Something has gone to `rejects` since the last position.
    has_rejected: bool,
    membership: Option<Arc<Membership>>,
}

impl Open {
    /// The partitions that this source reads, out of so many.
    fn partitions(&self, count: i32) -> impl Iterator<Item = i32> + use<> {
        let own = self.membership.as_ref().map(|membership| membership.partition);
        (0..count).filter(move |partition| own.is_none_or(|own| own == *partition))
    }

    fn reject(&mut self, origin: &Origin, key: &[u8], reason: &str, intake: &mut Intake) -> Result<()> {
        intake.reject(origin, reason)?;
        let Some(writer) = &self.rejects else { return Ok(()) };
        let cut = |text: &str| text[..text.floor_char_boundary(REJECT_LIMIT)].to_owned();
        let Origin { source, line, raw } = origin;
        let record = serde_json::json!({ "source": source, "offset": line, "reason": cut(reason), "raw": cut(raw) });
        let key = Some(cut(&String::from_utf8_lossy(key))).filter(|key| !key.is_empty());
        writer.push(0, key.as_deref(), record.to_string().as_bytes());
        self.has_rejected = true;
        writer.check()
    }
}

impl Subscriber {
    /// A predecessor leaves its cursors only after this source has been opened.
    fn cursors(&mut self) -> Cursors {
        let Some(Open { context, metadata, .. }) = &self.open else { return Cursors::new() };
        let handed =
            || context.services.get::<Handover>().find(&self.cluster.location(&self.topic), context.reporter.name());
        let start = self.start.get_or_insert_with(handed);
        if start.is_empty() {
            start
                .extend((0..).zip(&metadata.latest.lock().ends).map(|(at, &offset)| (at, Cursor { offset, taken: 0 })));
        }
        let mut cursors = start.clone();
        for reader in &self.readers {
            match reader.cursor {
                Some(cursor) => cursors.insert(reader.partition, cursor),
                None => cursors.remove(&reader.partition),
            };
        }
        cursors
    }

    /// Takes up the latest metadata, and gives since when the cluster has been within reach.
    fn catch_up(&mut self) -> Result<Option<Instant>> {
        let Some(open) = &self.open else { return Ok(None) };
        let (count, up) = {
            let mut latest = open.metadata.latest.lock();
            latest.failure.take().map_or(Ok((latest.partitions, latest.up)), Err)?
        };
        if let Some(membership) =
            open.membership.as_ref().filter(|membership| count != 0 && count != membership.partitions)
        {
            return Err(Error::new(format!(
                "`{}` now has {count} partitions, and the group's state is in {}; its keys have moved, so use a new group",
                self.topic, membership.partitions
            )));
        }
        for partition in open.partitions(count).skip(self.readers.len()) {
            let cursor = self.cursors().get(&partition).copied();
            let Some(Open { consumer, context, .. }) = &self.open else { break };
            self.readers.push(PartitionReader::new(consumer, &self.topic, partition, cursor, context)?);
        }
        Ok(up)
    }

    /// Hands over heads in order. Gives whether it stopped only because it had done enough for one poll.
    fn merge(&mut self, is_idle: impl Fn(&PartitionReader) -> bool, intake: &mut Intake) -> Result<bool> {
        let Self { open: Some(open), readers, decoder, .. } = self else { return Ok(false) };
        let mut heads = BinaryHeap::new();
        let mut empty = Vec::from_iter(0..readers.len());
        let mut steps = 0;
        let mut waits = false;
        let most_steps = STEPS_IN_A_POLL + 2 * readers.len();
        loop {
            for at in empty.drain(..) {
                let reader = &mut readers[at];
                let has_ended = |reader: &PartitionReader| !self.follows && reader.at_end.is_some();
                while reader.head().is_none() && !has_ended(reader) && reader.fetch(decoder, &open.context.reporter)? {
                    steps += 1;
                    if steps > most_steps {
                        return Ok(true);
                    }
                }
                match reader.head() {
                    // With no time to go by, partitions take turns.
                    Some(_) if !self.merges => heads.push(Reverse((steps as i64, at))),
                    Some(Head::Tuple(tuple)) => heads.push(Reverse((tuple.ts(), at))),
                    Some(Head::Fault { .. }) => heads.push(Reverse((i64::MIN, at))),
                    None => waits |= self.merges && !has_ended(reader) && !is_idle(reader),
                }
            }
            let Some(Reverse((_, at))) = heads.pop().filter(|_| !waits) else { return Ok(false) };
            if intake.is_full() {
                return Ok(true);
            }
            let reader = &mut readers[at];
            match reader.head() {
                Some(Head::Tuple(tuple)) => {
                    if self.reads_key && reader.key.is_empty() && open.membership.is_some() {
                        let message = "a record has no key, so the state of the null key is split between partitions";
                        open.context.reporter.warn("keyless", || message.into());
                    }
                    intake.admit(tuple, || reader.origin(None))?;
                }
                Some(Head::Fault { .. }) if open.rejects.as_ref().is_some_and(|it| !it.has_room()) => return Ok(false),
                Some(Head::Fault { raw, reason }) => {
                    open.reject(&reader.origin(Some(raw)), &reader.key, reason, intake)?
                }
                None => {}
            }
            reader.pop();
            empty.push(at);
        }
    }
}

impl Source for Subscriber {
    fn open(&mut self, context: &Context) -> Result<()> {
        let membership = Membership::of(context);
        membership.iter().for_each(|membership| self.cluster = membership.cluster.clone());
        let consumer = Arc::new(client::consumer(
            &self.cluster,
            membership.as_ref().map_or("dsm", |membership| &membership.group),
        )?);
        let poller = MetadataPoller {
            consumer: consumer.clone(),
            cluster: self.cluster.clone(),
            topic: self.topic.clone(),
            wants_ends: self.from_latest,
            context: context.clone(),
        };
        let metadata = poller.start()?;
        let rejects =
            self.rejects.as_ref().map(|topic| TopicWriter::open(&self.cluster, topic, context)).transpose()?;
        rejects.iter().try_for_each(|writer| writer.start(SinkStart::Continue))?;
        self.open =
            Some(Open { context: context.clone(), consumer, metadata, rejects, has_rejected: false, membership });
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let up = self.catch_up()?;
        intake.status(up.is_some());
        self.decoder.arrived(intake.now());
        let now = Instant::now();
        let patience = self.patience;
        let is_idle =
            |reader: &PartitionReader| reader.at_end.zip(up).is_some_and(|(end, up)| now - end.max(up) >= patience);
        if self.merge(is_idle, intake)? {
            intake.stall();
            return Ok(Poll::More);
        }
        let is_read = !self.readers.is_empty() && self.readers.iter().all(|reader| reader.at_end.is_some());
        if is_read && !self.follows {
            return Ok(Poll::Done);
        }
        if !is_read || up.is_none() {
            intake.stall();
        } else if self.merges && self.readers.iter().all(is_idle) {
            intake.give_way();
        }
        Ok(Poll::Idle)
    }

    fn dismiss(&mut self) {
        let cursors = self.cursors();
        if let Some(Open { context, rejects, .. }) = &mut self.open {
            rejects.iter_mut().for_each(|writer| _ = writer.dismiss());
            let location = self.cluster.location(&self.topic);
            context.services.get::<Handover>().leave(location, context.reporter.name(), cursors);
        }
    }

    fn position(&mut self) -> Result<Vec<u8>> {
        let cursors = self.cursors();
        let Some(open) = &mut self.open else { return Ok(Vec::new()) };
        if std::mem::take(&mut open.has_rejected) {
            open.rejects.iter().try_for_each(|writer| writer.prepare().map(drop))?;
        }
        if let Some(membership) = &open.membership {
            membership.cut(&self.topic, cursors.get(&membership.partition).copied());
        }
        Ok(postcard::to_stdvec(&cursors)?)
    }

    fn seek(&mut self, position: &[u8]) -> Result<()> {
        self.start = Some(postcard::from_bytes(position)?);
        Ok(())
    }

    fn has_more(&self) -> bool {
        true
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.open.iter().flat_map(|open| &open.rejects).for_each(TopicWriter::commit);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_saved_position_is_read() {
        let cursors = Cursors::from([(0, Cursor { offset: 300, taken: 0 }), (5, Cursor { offset: 7, taken: 2 })]);
        assert_eq!(postcard::from_bytes::<Cursors>(&[2, 0, 216, 4, 0, 10, 14, 2]).unwrap(), cursors);
    }
}
