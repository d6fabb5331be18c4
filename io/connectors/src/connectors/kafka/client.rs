//! librdkafka's consumer and producer, set up as all of dsm uses them.

use super::cluster::Cluster;
use dsm_runtime::{Error, Result};
use parking_lot::Mutex;
use rdkafka::client::{Client, ClientContext};
use rdkafka::config::{ClientConfig, FromClientConfigAndContext};
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use std::time::{Duration, Instant};

/// The most bytes in a record's key and value. With its framing, that is within the default limits of client and broker.
pub const RECORD_LIMIT: usize = 990_000;
/// How long a question to the cluster waits for its answer.
pub const ANSWER: Duration = Duration::from_secs(3);
/// The pause before a topic that a broker did not know is asked for again.
const ASK_AGAIN: Duration = Duration::from_millis(500);
/// rdkafka's `poll` takes all the time that it is given, so this is the step in which a producer waits.
const STEP: Duration = Duration::from_millis(2);

/// What librdkafka reports on the side.
#[derive(Default)]
pub struct Events {
    trouble: Mutex<Option<String>>,
    undelivered: Mutex<Vec<(usize, Code)>>,
}

impl Events {
    /// The first failure of a connection since this was last asked.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().take()
    }
}

impl ClientContext for Events {
    fn error(&self, error: KafkaError, reason: &str) {
        use Code::{AllBrokersDown, Authentication, BrokerTransportFailure, Resolve, SSL};
        if let KafkaError::Global(AllBrokersDown | Authentication | BrokerTransportFailure | Resolve | SSL) = error {
            self.trouble.lock().get_or_insert_with(|| reason.split(" (after ").next().unwrap_or(reason).into());
        }
    }
}

impl ConsumerContext for Events {}

impl ProducerContext for Events {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        if let Err((error, _)) = result {
            self.undelivered.lock().push((number, code(error)));
        }
    }
}

pub fn code(error: &KafkaError) -> Code {
    match error {
        KafkaError::Transaction(error) => error.code(),
        error => error.rdkafka_error_code().unwrap_or(Code::Unknown),
    }
}

/// Whether someone must change the cluster before another attempt can succeed.
pub fn is_lasting(code: Code) -> bool {
    use Code::*;
    matches!(
        code,
        TopicAuthorizationFailed
            | GroupAuthorizationFailed
            | ClusterAuthorizationFailed
            | TransactionalIdAuthorizationFailed
            | InvalidTransactionTimeout
            | InvalidSessionTimeout
            | InconsistentGroupProtocol
            | UnsupportedFeature
    )
}

/// Whether a broker does not know the topic. One that is starting says so of topics that exist.
pub fn is_unknown_topic(code: Code) -> bool {
    matches!(code, Code::UnknownTopic | Code::UnknownTopicOrPartition | Code::UnknownPartition)
}

pub fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(config: &ClientConfig, context: C) -> Result<T> {
    config.create_with_context(context).map_err(|error| match error {
        KafkaError::ClientCreation(cause) | KafkaError::ClientConfig(_, cause, ..) => {
            Error::new(format!("cannot make a Kafka client: {cause}"))
        }
        error => Error::new(format!("cannot make a Kafka client: {error}")),
    })
}

pub type Consumer = BaseConsumer<Events>;

/// A consumer that is told its partitions and offsets. librdkafka wants a group for it, which it never joins.
pub fn consumer(cluster: &Cluster, group: &str) -> Result<Consumer> {
    let defaults = [
        ("group.id", group),
        ("enable.auto.commit", "false"),
        ("enable.partition.eof", "true"),
        ("auto.offset.reset", "error"),
        ("isolation.level", "read_committed"),
        ("queued.max.messages.kbytes", "2048"),
        // A partition whose queue was full waits for both of these before it is fetched again.
        ("fetch.queue.backoff.ms", "5"),
        ("fetch.wait.max.ms", "100"),
    ];
    create(&cluster.config(&defaults), Events::default())
}

/// How many partitions a topic has. The error is an [outage](Error::outage) unless the cluster has refused.
///
/// An unknown topic is waited for as long as the cluster's [patience](Cluster::topic_patience), or while `goes_on`.
pub fn partitions<C: ClientContext>(
    client: &Client<C>,
    cluster: &Cluster,
    topic: &str,
    goes_on: &dyn Fn() -> bool,
) -> Result<i32> {
    partitions_within(client, cluster, topic, cluster.topic_patience(), goes_on)
}

/// As [`partitions`], for a topic that may well not exist.
pub fn partitions_if_any<C: ClientContext>(client: &Client<C>, cluster: &Cluster, topic: &str) -> Result<i32> {
    partitions_within(client, cluster, topic, ASK_AGAIN, &|| true)
}

fn partitions_within<C: ClientContext>(
    client: &Client<C>,
    cluster: &Cluster,
    topic: &str,
    patience: Duration,
    goes_on: &dyn Fn() -> bool,
) -> Result<i32> {
    let location = cluster.location(topic);
    let ask = || {
        let metadata = client.fetch_metadata(Some(topic), ANSWER).map_err(|error| code(&error))?;
        let found = metadata.topics().first().ok_or(Code::UnknownTopicOrPartition)?;
        match found.error() {
            Some(error) => Err(error.into()),
            None if found.partitions().iter().any(|partition| partition.leader() < 0) => Err(Code::LeaderNotAvailable),
            None => Ok(found.partitions().len() as i32),
        }
    };
    let mut answer = ask();
    let start = Instant::now();
    while answer.is_err_and(is_unknown_topic) && start.elapsed() < patience {
        if !goes_on() {
            return Err(Error::outage(format!("{location}: the topic is not known")));
        }
        std::thread::sleep(ASK_AGAIN);
        answer = ask();
    }
    answer.map_err(|code| match code {
        code if is_unknown_topic(code) => Error::new(format!("{location}: there is no such topic; create it first")),
        code if is_lasting(code) => Error::new(format!("{location}: {code}")),
        code => Error::outage(format!("{location}: {code}")),
    })
}

/// A record to write. Without a value it is a tombstone.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub topic: &'a str,
    /// By default the key decides.
    pub partition: Option<i32>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}

/// An idempotent producer, which tries again for as long as it takes.
pub struct Producer(pub BaseProducer<Events>);

impl Producer {
    pub fn new(cluster: &Cluster, transactional_id: Option<&str>) -> Result<Self> {
        let defaults = [
            ("enable.idempotence", "true"),
            ("delivery.report.only.error", "true"),
            // As Java's clients partition, so that topics written by either are partitioned alike.
            ("partitioner", "murmur2_random"),
            transactional_id.map_or(("message.timeout.ms", "0"), |id| ("transactional.id", id)),
        ];
        create(&cluster.config(&defaults), Events::default()).map(Self)
    }

    pub fn events(&self) -> &Events {
        self.0.context()
    }

    /// Takes in what librdkafka has to report.
    pub fn serve(&self) {
        self.0.poll(STEP);
    }

    /// Queues a record, waiting for room while `goes_on`. [`flush`](Self::flush) tells of a failure, by this number.
    pub fn send(&self, number: usize, record: Record<'_>, goes_on: &mut dyn FnMut() -> bool) {
        let Record { topic, partition, key, value } = record;
        let record = || BaseRecord::<[u8], [u8], usize> {
            partition,
            key,
            payload: value,
            ..BaseRecord::with_opaque_to(topic, number)
        };
        while let Err((error, _)) = self.0.send(record()) {
            if code(&error) != Code::QueueFull || !goes_on() {
                return self.events().undelivered.lock().push((number, code(&error)));
            }
            self.serve();
        }
    }

    /// Waits until the cluster has answered for every record, and gives those that failed. None if it may not go on.
    pub fn flush(&self, goes_on: &mut dyn FnMut() -> bool) -> Option<Vec<(usize, Code)>> {
        while self.0.in_flight_count() > 0 {
            self.serve();
            if !goes_on() {
                return None;
            }
        }
        Some(std::mem::take(&mut self.events().undelivered.lock()))
    }
}
