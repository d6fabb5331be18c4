//! Reads a topic's partitions, merged by `ts`.
//!
//! A tuple goes only when every other partition has a later one ready, or is idle. So the order within a partition decides
//! what is late, and not the order in which fetches return.

use super::client::{self, Consumer};
use super::cluster::{self, Cluster};
use super::lane::{Cursor, Head, Lane};
use super::outlet::Outlet;
use super::watch::{Watch, Watcher};
use super::{Share, Survey, Use};
use crate::connector::STEPS_IN_A_POLL;
use crate::live::{self, Pace};
use crate::location::Url;
use crate::message::Reader;
use dsm_formats::Reading;
use dsm_runtime::tuple::Origin;
use dsm_runtime::{Args, Context, Error, Intake, Plan, Poll, Problem, Result, SinkStart, Source};
use parking_lot::Mutex;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How many milliseconds an empty partition holds the others back, unless `partition_idle:` says otherwise.
const PARTITION_IDLE: i64 = 5000;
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

pub fn plan(args: &Args<'_>, url: &Url) -> Result<Plan, Problem> {
    let cluster = Cluster::from_args(args, url)?;
    let reading = Arc::new(Reading::offering(args, Reading::KAFKA)?);
    let admission = live::admission(args, reading.is_stamped(), Pace::Pipe)?;
    let follows = args.flag("follow") || !args.is_given("follow");
    if follows && admission.sort {
        let problem = Problem::new("a topic that is followed has no end, so it cannot be sorted");
        return Err(problem.hint("give it `lateness:`, or `follow: false`").in_parameter("sort"));
    }
    let rejects = args.text("rejects");
    if let Some(topic) = rejects {
        cluster::check_name("a topic", topic).map_err(|problem| problem.in_parameter("rejects"))?;
        if topic == url.path {
            return Err(Problem::new("rejects cannot go to the topic that they came from").in_parameter("rejects"));
        }
    }
    let key_fields = reading.key_fields();
    let source = Subscriber {
        reader: Reader::new(&reading, &url.to_string()),
        topic: url.path.clone(),
        rejects: rejects.map(String::from),
        follows,
        from_latest: args.text("start") == Some("latest"),
        merges: admission.stamped && !admission.live,
        reads_key: !key_fields.is_empty(),
        patience: Duration::from_millis(args.duration("partition_idle", 1)?.unwrap_or(PARTITION_IDLE).unsigned_abs()),
        cluster: cluster.clone(),
        start: None,
        lanes: Vec::new(),
        open: None,
    };
    let (reads, writes) = (Some(source.topic.clone()), source.rejects.clone());
    args.services().get::<Survey>().note(args.name(), Use { cluster, reads, writes, key_fields, ends: !follows });
    Ok(Plan::source(source, reading.schema.clone(), admission))
}

struct Subscriber {
    cluster: Cluster,
    topic: String,
    rejects: Option<String>,
    reader: Reader,
    follows: bool,
    from_latest: bool,
    /// Its clock follows the data, so partitions wait for each other.
    merges: bool,
    reads_key: bool,
    patience: Duration,
    /// Where it starts, once that has been settled.
    start: Option<Cursors>,
    lanes: Vec<Lane>,
    open: Option<Open>,
}

struct Open {
    context: Context,
    consumer: Arc<Consumer>,
    watch: Watch,
    rejects: Option<Outlet>,
    /// Something has gone to `rejects` since the last position.
    has_rejected: bool,
    share: Option<Arc<Share>>,
}

impl Open {
    /// The partitions that this source reads, out of so many.
    fn partitions(&self, count: i32) -> impl Iterator<Item = i32> + use<> {
        let own = self.share.as_ref().map(|share| share.partition);
        (0..count).filter(move |partition| own.is_none_or(|own| own == *partition))
    }

    fn reject(&mut self, origin: &Origin, key: &[u8], reason: &str) -> Result<()> {
        self.context.reporter.reject(origin, reason)?;
        let Some(outlet) = &self.rejects else { return Ok(()) };
        let cut = |text: &str| text[..text.floor_char_boundary(REJECT_LIMIT)].to_owned();
        let Origin { source, line, raw } = origin;
        let record = serde_json::json!({ "source": source, "offset": line, "reason": cut(reason), "raw": cut(raw) });
        let key = Some(cut(&String::from_utf8_lossy(key))).filter(|key| !key.is_empty());
        outlet.push(0, key.as_deref(), record.to_string().as_bytes());
        self.has_rejected = true;
        outlet.check()
    }
}

impl Subscriber {
    /// A predecessor leaves its cursors only after this source has been opened.
    fn cursors(&mut self) -> Cursors {
        let Some(Open { context, watch, .. }) = &self.open else { return Cursors::new() };
        let handed =
            || context.services.get::<Handover>().find(&self.cluster.location(&self.topic), context.reporter.name());
        let start = self.start.get_or_insert_with(handed);
        if start.is_empty() {
            start.extend((0..).zip(&watch.news.lock().ends).map(|(at, &offset)| (at, Cursor { offset, taken: 0 })));
        }
        let mut cursors = start.clone();
        for lane in &self.lanes {
            match lane.cursor {
                Some(cursor) => cursors.insert(lane.partition, cursor),
                None => cursors.remove(&lane.partition),
            };
        }
        cursors
    }

    /// Takes up the watch's news, and gives since when the cluster has been within reach.
    fn catch_up(&mut self) -> Result<Option<Instant>> {
        let Some(open) = &self.open else { return Ok(None) };
        let (count, up) = {
            let mut news = open.watch.news.lock();
            news.failure.take().map_or(Ok((news.partitions, news.up)), Err)?
        };
        if let Some(share) = open.share.as_ref().filter(|share| count != 0 && count != share.partitions) {
            return Err(Error::new(format!(
                "`{}` now has {count} partitions, and the group's state is in {}; its keys have moved, so use a new group",
                self.topic, share.partitions
            )));
        }
        for partition in open.partitions(count).skip(self.lanes.len()) {
            let cursor = self.cursors().get(&partition).copied();
            let Some(Open { consumer, context, .. }) = &self.open else { break };
            self.lanes.push(Lane::new(consumer, &self.topic, partition, cursor, context)?);
        }
        Ok(up)
    }

    /// Hands over heads in order. Gives whether it stopped only because it had done enough for one poll.
    fn merge(&mut self, is_idle: impl Fn(&Lane) -> bool, intake: &mut Intake) -> Result<bool> {
        let Self { open: Some(open), lanes, reader, .. } = self else { return Ok(false) };
        let (mut heads, mut empty) = (BinaryHeap::new(), Vec::from_iter(0..lanes.len()));
        let (mut steps, mut waits) = (0, false);
        let most_steps = STEPS_IN_A_POLL + 2 * lanes.len();
        loop {
            for at in empty.drain(..) {
                let lane = &mut lanes[at];
                let has_ended = |lane: &Lane| !self.follows && lane.at_end.is_some();
                while lane.head().is_none() && !has_ended(lane) && lane.fetch(reader, &open.context.reporter)? {
                    steps += 1;
                    if steps > most_steps {
                        return Ok(true);
                    }
                }
                match lane.head() {
                    // With no time to go by, partitions take turns.
                    Some(_) if !self.merges => heads.push(Reverse((steps as i64, at))),
                    Some(Head::Tuple(tuple)) => heads.push(Reverse((tuple.ts(), at))),
                    Some(Head::Fault { .. }) => heads.push(Reverse((i64::MIN, at))),
                    None => waits |= self.merges && !has_ended(lane) && !is_idle(lane),
                }
            }
            let Some(Reverse((_, at))) = heads.pop().filter(|_| !waits) else { return Ok(false) };
            if intake.is_full() {
                return Ok(true);
            }
            let lane = &mut lanes[at];
            match lane.head() {
                Some(Head::Tuple(tuple)) => {
                    if self.reads_key && lane.key.is_empty() && open.share.is_some() {
                        let message = "a record has no key, so the state of the null key is split between partitions";
                        open.context.reporter.warn("keyless", || message.into());
                    }
                    intake.admit(tuple, || lane.origin(None))?;
                }
                Some(Head::Fault { .. }) if open.rejects.as_ref().is_some_and(|it| !it.has_room()) => return Ok(false),
                Some(Head::Fault { raw, reason }) => open.reject(&lane.origin(Some(raw)), &lane.key, reason)?,
                None => {}
            }
            lane.pop();
            empty.push(at);
        }
    }
}

impl Source for Subscriber {
    fn open(&mut self, context: &Context) -> Result<()> {
        let share = Share::of(context);
        share.iter().for_each(|share| self.cluster = share.cluster.clone());
        let consumer = Arc::new(client::consumer(&self.cluster, share.as_ref().map_or("dsm", |share| &share.group))?);
        let watcher = Watcher {
            consumer: consumer.clone(),
            cluster: self.cluster.clone(),
            topic: self.topic.clone(),
            wants_ends: self.from_latest,
            context: context.clone(),
        };
        let watch = watcher.start()?;
        let rejects = self.rejects.as_ref().map(|topic| Outlet::open(&self.cluster, topic, context)).transpose()?;
        rejects.iter().try_for_each(|outlet| outlet.start(SinkStart::Continue))?;
        self.open = Some(Open { context: context.clone(), consumer, watch, rejects, has_rejected: false, share });
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let up = self.catch_up()?;
        intake.status(up.is_some());
        self.reader.arrived(intake.now());
        let (now, patience) = (Instant::now(), self.patience);
        let is_idle = |lane: &Lane| lane.at_end.zip(up).is_some_and(|(end, up)| now - end.max(up) >= patience);
        if self.merge(is_idle, intake)? {
            intake.stall();
            return Ok(Poll::More);
        }
        let is_read = !self.lanes.is_empty() && self.lanes.iter().all(|lane| lane.at_end.is_some());
        if is_read && !self.follows {
            return Ok(Poll::Done);
        }
        if !is_read || up.is_none() {
            intake.stall();
        } else if self.merges && self.lanes.iter().all(is_idle) {
            intake.give_way();
        }
        Ok(Poll::Idle)
    }

    fn dismiss(&mut self) {
        let cursors = self.cursors();
        if let Some(Open { context, rejects, .. }) = &mut self.open {
            rejects.iter_mut().for_each(|outlet| _ = outlet.dismiss());
            let location = self.cluster.location(&self.topic);
            context.services.get::<Handover>().leave(location, context.reporter.name(), cursors);
        }
    }

    fn position(&mut self) -> Result<Vec<u8>> {
        let cursors = self.cursors();
        let Some(open) = &mut self.open else { return Ok(Vec::new()) };
        if std::mem::take(&mut open.has_rejected) {
            open.rejects.iter().try_for_each(|outlet| outlet.prepare().map(drop))?;
        }
        if let Some(share) = &open.share {
            share.cut(&self.topic, cursors.get(&share.partition).copied());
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
        self.open.iter().flat_map(|open| &open.rejects).for_each(Outlet::commit);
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
