//! The thread that asks the cluster about a source's topic, so that the source itself never waits.

use super::client::{self, ANSWER, Consumer};
use super::cluster::Cluster;
use dsm_runtime::{Context, Error, Result};
use parking_lot::Mutex;
use rdkafka::consumer::Consumer as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// How often the source is woken, to see whether a partition has become idle.
const TICK: Duration = Duration::from_millis(200);
/// How often it looks for new partitions.
const REFRESH: Duration = Duration::from_secs(30);

/// What is known of a topic.
#[derive(Default)]
pub(super) struct TopicMetadata {
    pub partitions: i32,
    /// Where each partition ended when the source began, if that was asked for.
    pub ends: Vec<i64>,
    /// Since when the cluster has been within reach.
    pub up: Option<Instant>,
    pub failure: Option<Error>,
}

pub(super) struct MetadataPoller {
    pub consumer: Arc<Consumer>,
    pub cluster: Cluster,
    pub topic: String,
    pub wants_ends: bool,
    pub context: Context,
}

pub(super) struct MetadataThread {
    pub latest: Arc<Mutex<TopicMetadata>>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl MetadataPoller {
    /// Fails if the cluster refuses the topic. One that is out of reach is only warned about.
    pub fn start(self) -> Result<MetadataThread> {
        let latest = Arc::new(Mutex::default());
        let stop = Arc::new(AtomicBool::new(false));
        self.look(&latest, &stop)?;
        let theirs = latest.clone();
        let stopped = stop.clone();
        let run = move || {
            let failure = self.run(&theirs, &stopped).err();
            theirs.lock().failure = failure;
            self.context.waker.wake();
        };
        let thread = std::thread::Builder::new().name("dsm-kafka".into()).spawn(run);
        Ok(MetadataThread {
            latest,
            stop,
            thread: Some(thread.map_err(|error| Error::io("cannot start a thread", &error))?),
        })
    }

    fn run(&self, latest: &Mutex<TopicMetadata>, stop: &AtomicBool) -> Result<()> {
        let mut looked = Instant::now();
        while !stop.load(SeqCst) {
            let mut wait = TICK;
            while let Some(event) = self.consumer.poll(std::mem::take(&mut wait)) {
                if event.is_ok() {
                    return Err(Error::new("the Kafka client has delivered a record to the wrong queue"));
                }
            }
            if let Some(cause) = self.consumer.context().trouble() {
                latest.lock().up = None;
                self.context.reporter.warn("disconnected", || format!("{cause}; trying again"));
            }
            if latest.lock().up.is_none() || looked.elapsed() >= REFRESH {
                self.context.waker.wake();
                self.look(latest, stop)?;
                looked = Instant::now();
            }
            self.context.waker.wake();
        }
        Ok(())
    }

    fn look(&self, latest: &Mutex<TopicMetadata>, stop: &AtomicBool) -> Result<()> {
        let lacks_ends = self.wants_ends && latest.lock().partitions == 0;
        let end = |partition| match self.consumer.fetch_watermarks(&self.topic, partition, ANSWER) {
            Ok((_, end)) => Ok(end),
            Err(error) => Err(Error::outage(error.to_string())),
        };
        let goes_on = || {
            // The wait for a topic is an outage, in which no partition becomes idle.
            latest.lock().up = None;
            !stop.load(SeqCst) && !self.context.stopping.load(SeqCst)
        };
        let found = client::partitions(self.consumer.client(), &self.cluster, &self.topic, &goes_on)
            .and_then(|count| Ok((count, (0..count).filter(|_| lacks_ends).map(end).collect::<Result<Vec<_>>>()?)));
        let mut latest = latest.lock();
        match found {
            Ok((partitions, ends)) => {
                latest.partitions = partitions;
                latest.ends.extend(ends);
                latest.up.get_or_insert_with(Instant::now);
            }
            Err(error) if error.is_outage() => latest.up = None,
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl Drop for MetadataThread {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
        drop(self.thread.take().map(JoinHandle::join));
    }
}
