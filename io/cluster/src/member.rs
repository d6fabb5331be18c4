//! This process's place in the consumer group. It starts and ends instances as partitions come and go.
//!
//! Members subscribe to the state topic alone, and read nothing through the subscription. So whichever partitions of it a
//! member is given, it has the same numbers of every input.

use super::instance::Instance;
use super::{Group, topics};
use dsm_connectors::kafka::client::{self, Events};
use dsm_runtime::{Error, Options, Result};
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// How long an instance that is told to go may take over its last commit.
const GRACE: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(200);
/// The least time between two warnings about the connection.
const QUIET: Duration = Duration::from_secs(10);

/// What all instances go by.
pub(super) struct GroupContext {
    pub group: Group,
    pub options: Options,
    pub every: Duration,
    pub partitions: i32,
    /// The group's name, with no generation. Offsets committed under it are not refused during a rebalance.
    pub committer: ConsumerGroupMetadata,
}

impl GroupContext {
    pub fn say(&self, line: &str) {
        (self.options.log)(&(self.group.redact)(line));
    }
}

#[derive(Default)]
struct Member {
    events: Events,
    shared: OnceLock<Arc<GroupContext>>,
    instances: Mutex<BTreeMap<i32, Instance>>,
    failure: Mutex<Option<Error>>,
    /// Closing the consumer can still bring an assignment, which must start nothing.
    has_left: AtomicBool,
}

impl Member {
    fn note(&self, result: Result<()>) {
        if let Err(error) = result {
            self.failure.lock().get_or_insert(error);
        }
    }

    fn end(&self, grace: Duration, chosen: impl Fn(i32, &Instance) -> bool) {
        let ending: Vec<_> = self.instances.lock().extract_if(.., |at, instance| chosen(*at, instance)).collect();
        ending.iter().for_each(|(_, instance)| instance.dismiss(grace));
        ending.into_iter().for_each(|(_, instance)| self.note(instance.join()));
    }

    fn begin(&self, partitions: &[i32]) -> Result<()> {
        let Some(shared) = self.shared.get().filter(|_| !self.has_left.load(SeqCst)) else { return Ok(()) };
        for &partition in partitions {
            self.instances.lock().insert(partition, Instance::start(shared, partition)?);
        }
        Ok(())
    }
}

impl ClientContext for Member {
    fn error(&self, error: KafkaError, reason: &str) {
        self.events.error(error, reason);
    }
}

impl ConsumerContext for Member {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let partitions: Vec<i32> = list.elements().iter().map(|element| element.partition()).collect();
        let told =
            |result: KafkaResult<()>| result.map_err(|error| Error::new(format!("cannot follow the group: {error}")));
        if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let assigned = list.set_all_offsets(Offset::End).and_then(|()| consumer.incremental_assign(list));
            self.note(told(assigned.and_then(|()| consumer.pause(list))).and_then(|()| self.begin(&partitions)));
        } else {
            let grace = if consumer.assignment_lost() { Duration::ZERO } else { GRACE };
            self.end(grace, |partition, _| partitions.contains(&partition));
            self.note(told(consumer.incremental_unassign(list)));
        }
    }
}

pub(super) fn run(group: Group, options: Options, every: Duration, stop: &AtomicBool) -> Result<()> {
    let redact = group.redact.clone();
    let log = options.log.clone();
    let mut warned = None::<Instant>;
    let mut warn = |cause: &str| {
        if warned.is_none_or(|at| at.elapsed() >= QUIET) {
            warned = Some(Instant::now());
            log(&redact(&format!("warning: {cause}; trying again")));
        }
    };
    take_part(group, options, every, stop, &mut warn).map_err(|error| Error::new(redact(&error.to_string())))
}

fn take_part(
    group: Group,
    options: Options,
    every: Duration,
    stop: &AtomicBool,
    warn: &mut dyn FnMut(&str),
) -> Result<()> {
    let mut config = group.cluster.config(&[
        ("enable.auto.commit", "false"),
        ("partition.assignment.strategy", "cooperative-sticky"),
        ("session.timeout.ms", "10000"),
        ("heartbeat.interval.ms", "1000"),
        ("topic.metadata.refresh.interval.ms", "15000"),
    ]);
    let consumer: BaseConsumer<Member> = client::create(config.set("group.id", &group.name), Member::default())?;
    let member = consumer.context();
    let topic = group.state_topic();
    let partitions = loop {
        match topics::prepare(&group, consumer.client()) {
            _ if stop.load(SeqCst) => return Ok(()),
            Err(error) if error.is_outage() => {
                let until = Instant::now() + TICK;
                while let Some(left) = until.checked_duration_since(Instant::now()) {
                    consumer.poll(left);
                }
                warn(&member.events.trouble().unwrap_or(error.to_string()));
            }
            found => break found?,
        }
    };
    let committer = consumer.group_metadata().ok_or_else(|| Error::new("the Kafka client has no group"))?;
    let shared = member.shared.get_or_init(|| Arc::new(GroupContext { group, options, every, partitions, committer }));
    let cannot_join = |cause: KafkaError| Error::new(format!("cannot join the group `{}`: {cause}", shared.group.name));
    consumer.subscribe(&[&topic]).map_err(cannot_join)?;
    while !stop.load(SeqCst) && member.failure.lock().is_none() {
        if let Some(Err(error)) = consumer.poll(TICK) {
            match client::code(&error) {
                // Not every broker knows a new topic at once. One that has gone fails the instances.
                Code::UnknownTopicOrPartition => warn(&format!("`{topic}` is not there")),
                code if client::is_lasting(code) || matches!(error, KafkaError::MessageConsumptionFatal(_)) => {
                    member.note(Err(cannot_join(error)));
                }
                _ => {}
            }
        }
        member.events.trouble().inspect(|cause| warn(cause));
        member.end(Duration::ZERO, |_, instance| instance.has_ended());
    }
    member.end(GRACE, |_, _| true);
    member.has_left.store(true, SeqCst);
    let failure = member.failure.lock().take();
    leave(consumer);
    failure.map_or(Ok(()), Err)
}

/// librdkafka waits a minute for a broker that is down. The group notices an absence without a goodbye, only later.
fn leave(consumer: BaseConsumer<Member>) {
    let (done, left) = std::sync::mpsc::channel::<()>();
    if std::thread::Builder::new().name("dsm-kafka".into()).spawn(move || drop((consumer, done))).is_ok() {
        let _ = left.recv_timeout(client::ANSWER);
    }
}
