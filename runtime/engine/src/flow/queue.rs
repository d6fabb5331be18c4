//! What flows between operators, and the lock-free queue that carries it between threads.

use crate::tuple::Batch;
use crate::{Clock, Reporter, Waker};
use crossbeam::queue::ArrayQueue;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};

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
        std::thread::park();
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if self.parked {
            std::thread::current().unpark();
        }
    }
}

/// A bounded queue with one producer and one consumer. Each parks when it can do nothing.
pub(crate) struct Queue {
    slots: ArrayQueue<Message>,
    producer: Waker,
    producer_waits: AtomicBool,
    consumer: Waker,
    /// The consuming operator's, for its count of waiting tuples.
    reporter: Reporter,
}

impl Queue {
    pub fn new(capacity: usize, producer: Waker, consumer: Waker, reporter: Reporter) -> Self {
        Self {
            slots: ArrayQueue::new(capacity.max(1)),
            producer,
            producer_waits: AtomicBool::new(false),
            consumer,
            reporter,
        }
    }

    /// Waits while the queue is full. That cannot deadlock: stages form no cycle, and each takes from all its queues.
    pub fn push(&self, mut message: Message) {
        if let Message::Data(batch) = &message {
            self.reporter.gauges().queued.fetch_add(batch.len() as u64, Relaxed);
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
            self.reporter.gauges().queued.fetch_sub(batch.len() as u64, Relaxed);
        }
        // A producer that is woken only once there is room for several batches is woken less often.
        fence(SeqCst);
        if self.slots.len() <= self.slots.capacity() / 2 && self.producer_waits.swap(false, SeqCst) {
            self.producer.wake();
        }
        Some(message)
    }

    /// How many tuples wait for its consumer.
    pub fn backlog(&self) -> usize {
        self.reporter.gauges().queued.load(Relaxed) as usize
    }
}
