//! The messages that wait for one source.

use super::handled::{Handled, Novelty};
use super::{MESSAGE_LIMIT, filter};
use dsm_runtime::{Context, Waker};
use rumqttc::{Publish, QoS};
use std::collections::VecDeque;

/// Past this many bytes the broker is slowed down, and past twice as many its messages are dropped.
const BUFFER_LIMIT: usize = 4 << 20;

/// What a waiting message costs in memory.
fn weight(message: &Publish) -> usize {
    message.topic.len() + message.payload.len() + size_of::<Received>()
}

/// How far a source's subscription has come on this connection.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subscription {
    Wanted,
    Asked,
    /// It is the newest, so the retained messages that the broker sends are meant for it.
    Fresh,
    Settled,
    Refused,
}

/// A message, and how it came.
pub(super) struct Received {
    pub serial: u64,
    pub message: Publish,
    /// The broker queued it while there was no connection.
    pub was_kept: bool,
    /// It is retained, and its topic has had a live message on this connection.
    is_superseded: bool,
    /// This is known once it has been taken.
    pub novelty: Novelty,
}

/// What a source is told between its messages.
#[derive(Clone, Copy)]
pub(super) enum Notice {
    Connected(bool),
    CaughtUp,
}

pub(super) struct Inbox {
    pub filter: String,
    pub qos: QoS,
    pub retained: bool,
    /// The broker has been asked for the retained messages at QoS 0, so those at a higher QoS are copies.
    pub has_retained_set: bool,
    pub handled: Handled,
    pub context: Context,
    pub subscription: Subscription,
    /// Its source has been polled, so the change that opened it has taken effect.
    pub running: bool,
    /// Each with the serial number of the message that it follows.
    notices: VecDeque<(u64, Notice)>,
    messages: VecDeque<Received>,
    bytes: usize,
    has_news: bool,
}

impl Inbox {
    pub fn new(filter: String, qos: QoS, retained: bool, context: Context) -> Self {
        Self {
            filter,
            qos,
            retained,
            has_retained_set: false,
            handled: Handled::default(),
            context,
            subscription: Subscription::Wanted,
            running: false,
            notices: VecDeque::new(),
            messages: VecDeque::new(),
            bytes: 0,
            has_news: false,
        }
    }

    pub fn lacks_retained_set(&self) -> bool {
        self.retained && !self.has_retained_set
    }

    /// The operators of this edit lack the retained values. Gives whether the broker must be asked for them.
    pub fn want_values_again(&mut self, edit: u32) -> bool {
        let asks = self.handled.owe_values(edit) && self.subscription != Subscription::Refused;
        if asks {
            self.has_retained_set = false;
            self.subscription = Subscription::Wanted;
        }
        asks
    }

    /// A source that is being replaced has the subscription already. Asking again would repeat the retained messages.
    pub fn follow<'a>(&mut self, mut others: impl Iterator<Item = &'a Inbox>) {
        let name = self.context.reporter.name();
        if let Some(old) = others.find(|old| {
            (old.context.reporter.name(), &old.filter, old.retained) == (name, &self.filter, self.retained)
                && matches!(old.subscription, Subscription::Fresh | Subscription::Settled)
        }) {
            self.has_retained_set = old.has_retained_set;
            self.set(Subscription::Settled, true);
        }
    }

    pub fn set(&mut self, subscription: Subscription, connected: bool) {
        self.subscription = subscription;
        self.notify(Notice::Connected(connected));
    }

    /// Tells the source, after the messages that wait.
    pub fn notify(&mut self, notice: Notice) {
        // A source that is held up sees only the latest changes.
        if self.notices.len() >= 64 {
            self.notices.pop_front();
        }
        self.notices.push_back((self.messages.back().map_or(0, |last| last.serial), notice));
        self.context.waker.wake();
    }

    /// Whether the broker should be slowed down.
    pub fn is_crowded(&self) -> bool {
        self.bytes > BUFFER_LIMIT
    }

    /// Takes a message if it is for this source. `oversized` is the size of one whose payload was passed over.
    pub fn offer(&mut self, serial: u64, message: &Publish, oversized: Option<usize>, was_kept: bool) {
        let topic = message.topic.as_str();
        let asked = matches!(self.subscription, Subscription::Asked | Subscription::Fresh);
        let is_copy = self.has_retained_set && message.qos != QoS::AtMostOnce;
        if !filter::matches(&self.filter, topic) || (message.retain && (!asked || is_copy)) {
            return;
        }
        let reporter = &self.context.reporter;
        if message.retain && !self.retained {
            reporter.count("retained messages skipped", 1);
        } else if self.handled.note_redelivery(serial, message) {
            reporter.count("redeliveries skipped", 1);
        } else if let Some(size) = oversized {
            self.context.health.note_loss(reporter.name(), 1);
            reporter.warn("oversized messages", || {
                format!("dropped a message of {size} bytes on {topic:?}: the limit is {} MiB", MESSAGE_LIMIT >> 20)
            });
        } else if self.bytes > 2 * BUFFER_LIMIT {
            self.context.health.note_loss(reporter.name(), 1);
            reporter
                .warn("dropped messages", || format!("dropped a message on {topic:?}: the network is too far behind"));
        } else {
            // A slice would keep the whole read buffer alive, and the count of bytes would be wrong.
            let mut copy = Publish::new(topic, message.qos, &message.payload[..]);
            copy.retain = message.retain;
            if message.qos != QoS::AtMostOnce && self.context.state.is_some() {
                self.handled.add_receipt(serial, message);
            }
            self.bytes += weight(&copy);
            let is_superseded = self.retained && self.handled.note_arrival(message, was_kept);
            self.messages.push_back(Received { serial, message: copy, was_kept, is_superseded, novelty: Novelty::New });
            self.has_news |= self.messages.len() == 1;
        }
    }

    /// Its source's waker, if the first messages have come since this was last asked.
    pub fn take_news(&mut self) -> Option<Waker> {
        std::mem::take(&mut self.has_news).then(|| self.context.waker.clone())
    }

    /// The serial number of the oldest message.
    pub fn first(&self) -> Option<u64> {
        self.messages.front().map(|first| first.serial)
    }

    /// The next notice, unless a message comes before it.
    pub fn take_notice(&mut self) -> Option<Notice> {
        let first = self.first().unwrap_or(u64::MAX);
        self.notices.pop_front_if(|(after, _)| *after < first).map(|(_, notice)| notice)
    }

    /// The oldest messages, up to the next notice. A retained one that no operator lacks is left out.
    pub fn take(&mut self, most: usize) -> Vec<Received> {
        let last = self.notices.front().map_or(u64::MAX, |(after, _)| *after);
        let count = self.messages.partition_point(|received| received.serial <= last).min(most);
        let mut taken: Vec<Received> = self.messages.drain(..count).collect();
        self.bytes -= taken.iter().map(|received| weight(&received.message)).sum::<usize>();
        if self.retained {
            taken.retain_mut(|received| {
                received.novelty = self.handled.judge(&received.message, received.is_superseded);
                received.novelty != Novelty::Known
            });
        }
        if taken.len() < count {
            self.context.reporter.count("retained messages skipped", (count - taken.len()) as u64);
        }
        taken
    }

    /// Forgets what a source that is leaving has also received, and will hand over itself.
    pub fn succeed(&mut self, leaver: &Inbox) {
        self.handled.inherit_receipts(&leaver.handled);
        let is_same_stream = self.context.reporter.name() == leaver.context.reporter.name();
        if is_same_stream && self.retained && leaver.retained {
            self.handled.inherit_values(&leaver.handled);
            for received in &leaver.messages {
                self.handled.judge(&received.message, received.is_superseded);
            }
        }
        self.messages.retain(|Received { message, .. }| {
            (message.retain && !leaver.retained) || !filter::matches(&leaver.filter, &message.topic)
        });
        self.bytes = self.messages.iter().map(|received| weight(&received.message)).sum();
    }
}
