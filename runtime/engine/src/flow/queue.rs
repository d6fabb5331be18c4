//! What flows between operators, and the lock-free queue that carries it between threads.

use crate::flow::node::Node;
use crate::manager::pulse;
use crate::tuple::Batch;
use crate::{Clock, Reporter, Waker};
use crossbeam::queue::{ArrayQueue, SegQueue};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, fence};

/// How many bytes a queue takes while a slow operator is busy with one tuple.
const ROOMY_BYTES: usize = 16 << 20;
/// What a message costs besides its tuples.
const MESSAGE_BYTES: usize = 128;

/// Data and signals travel in one order.
#[derive(Clone, Debug)]
pub(crate) enum Message {
    Data(Arc<Batch>),
    Signal(Signal),
    /// The producer's stage has stopped. It passes between stages only.
    Barrier,
}

/// A signal may be repeated, as it is after each barrier, and means nothing the second time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Signal {
    /// No earlier tuple follows. A stream's first clock comes before its first tuple, so its start is the same on every run.
    Clock(Clock),
    /// Whether the sources above, which follow their data, have nothing to read for now.
    Quiet(bool),
    /// The input has ended with this final clock. Flushed windows may follow.
    End(i64),
    /// Nothing follows.
    Close,
}

/// Parks a stage's thread for want of room. That can use up a wake-up meant for the stage's own loop, so one is left behind.
#[derive(Default)]
pub(crate) struct Wait {
    parked: bool,
}

impl Wait {
    pub fn park(&mut self) {
        self.parked = true;
        pulse::wait(std::thread::park);
    }

    pub fn park_at_most(&mut self, timeout: std::time::Duration) {
        self.parked = true;
        pulse::wait(|| std::thread::park_timeout(timeout));
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if self.parked {
            std::thread::current().unpark();
        }
    }
}

/// The room in a queue.
pub(crate) enum Slots {
    /// For so many messages.
    Counted(Box<ArrayQueue<Message>>),
    /// For [`ROOMY_BYTES`], with the bytes that it holds.
    Roomy(Box<SegQueue<Message>>, AtomicUsize),
}

fn weight(message: &Message) -> usize {
    MESSAGE_BYTES + if let Message::Data(batch) = message { batch.bytes().len() } else { 0 }
}

impl Slots {
    pub fn counted(capacity: usize) -> Self {
        Self::Counted(ArrayQueue::new(capacity.max(1)).into())
    }

    pub fn roomy() -> Self {
        Self::Roomy(Box::default(), AtomicUsize::new(0))
    }

    fn push(&self, message: Message) -> Result<(), Message> {
        match self {
            Self::Counted(slots) => slots.push(message),
            Self::Roomy(..) if self.is_full() => Err(message),
            Self::Roomy(slots, bytes) => {
                bytes.fetch_add(weight(&message), SeqCst);
                slots.push(message);
                Ok(())
            }
        }
    }

    fn pop(&self) -> Option<Message> {
        match self {
            Self::Counted(slots) => slots.pop(),
            Self::Roomy(slots, bytes) => slots.pop().inspect(|message| _ = bytes.fetch_sub(weight(message), SeqCst)),
        }
    }

    fn is_full(&self) -> bool {
        match self {
            Self::Counted(slots) => slots.is_full(),
            Self::Roomy(_, bytes) => bytes.load(SeqCst) >= ROOMY_BYTES,
        }
    }

    fn is_half_empty(&self) -> bool {
        match self {
            Self::Counted(slots) => slots.len() <= slots.capacity() / 2,
            Self::Roomy(_, bytes) => bytes.load(SeqCst) <= ROOMY_BYTES / 2,
        }
    }
}

/// A bounded queue with one producer and one consumer. Each parks when it can do nothing.
pub(crate) struct Queue {
    slots: Slots,
    producer: Waker,
    producer_waits: AtomicBool,
    consumer: Waker,
    /// Those of the nodes that it leads to, for their counts of waiting tuples.
    reporters: Vec<Reporter>,
    /// The consumer may be slow, so its input waits in its merge as well.
    feeds_slow_node: bool,
}

impl Queue {
    pub fn new(slots: Slots, producer: Waker, consumer: Waker, nodes: &[&Node]) -> Self {
        Self {
            slots,
            producer,
            producer_waits: AtomicBool::new(false),
            consumer,
            reporters: nodes.iter().map(|node| node.info().context.reporter.clone()).collect(),
            feeds_slow_node: nodes.iter().any(|node| node.pace.is_some()),
        }
    }

    /// Waits while the queue is full. That cannot deadlock: stages form no cycle, and each takes from all its queues.
    pub fn push(&self, mut message: Message) {
        if let Message::Data(batch) = &message {
            self.reporters.iter().for_each(|it| _ = it.gauges().queued.fetch_add(batch.len() as u64, Relaxed));
        }
        let mut wait = Wait::default();
        while let Err(returned) = self.slots.push(message) {
            message = returned;
            self.producer_waits.store(true, SeqCst);
            fence(SeqCst);
            if self.slots.is_full() {
                wait.park();
            }
        }
        self.consumer.wake();
    }

    pub fn pop(&self) -> Option<Message> {
        let message = self.slots.pop()?;
        if let Message::Data(batch) = &message {
            self.reporters.iter().for_each(|it| _ = it.gauges().queued.fetch_sub(batch.len() as u64, Relaxed));
        }
        // A producer that is woken only once there is room for several batches is woken less often.
        fence(SeqCst);
        if self.slots.is_half_empty() && self.producer_waits.swap(false, SeqCst) {
            self.producer.wake();
        }
        Some(message)
    }

    /// How many tuples wait for the first node that it leads to.
    pub fn backlog(&self) -> usize {
        let gauges = self.reporters[0].gauges();
        let in_merge = if self.feeds_slow_node { gauges.merging.load(Relaxed) } else { 0 };
        (gauges.queued.load(Relaxed) + in_merge) as usize
    }
}
