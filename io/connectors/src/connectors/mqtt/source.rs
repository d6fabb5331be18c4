//! Subscribes to a topic filter.

use super::connection::{ConnectionState, warn_of_left_session};
use super::endpoint::{Endpoint, Member};
use super::filter;
use super::handled::{Novelty, Values};
use super::inbox::{Inbox, Notice, Received};
use super::options::InputOptions;
use crate::live::{self, Pace};
use crate::message::{Incoming, MessageDecoder};
use dsm_formats::Reading;
use dsm_runtime::{Args, Context, Intake, Plan, Poll, Problem, Result, Source};
use rumqttc::QoS;
use std::sync::Arc;

/// The most messages in one poll, during which the connection's lock is free.
const MESSAGES_IN_A_POLL: usize = 256;

pub(super) fn plan(args: &Args<'_>, options: InputOptions, reading: &Arc<Reading>) -> Result<Plan, Problem> {
    let InputOptions { url, filter, broker, terms, qos, retained } = options;
    let admission = live::admission(args, reading.is_stamped(), Pace::Live)?;
    let decoder = MessageDecoder::new(reading, &url.to_string());
    let source = Subscriber {
        endpoint: Endpoint::plan(args, broker, terms),
        filter,
        qos,
        retained,
        decoder,
        open: None,
        last: None,
        dismissed: false,
    };
    Ok(Plan::source(source, reading.schema.clone(), admission))
}

struct Subscriber {
    endpoint: Arc<Endpoint>,
    filter: String,
    qos: QoS,
    retained: bool,
    decoder: MessageDecoder,
    open: Option<(Member, u64, Context)>,
    /// Its inbox, once it has stopped and taken that from the connection.
    last: Option<Inbox>,
    dismissed: bool,
}

impl Subscriber {
    fn leave(&self, stopped: bool, then: impl FnOnce(&mut ConnectionState, &Inbox)) -> Option<Inbox> {
        let (connection, id, _) = self.open.as_ref()?;
        let mut state = connection.shared().state.lock();
        if connection.shared().persistent {
            let cover = filter::cover(state.inboxes.values().map(|inbox| (inbox.filter.as_str(), inbox.qos)));
            state.perhaps_subscribed.extend(cover.into_keys());
        }
        let inbox = state.inboxes.remove(id)?;
        if let Some(first) = inbox.first() {
            state.taken.entry(*id).or_insert(first);
        }
        // One that is dropped without having run belongs to a change that was refused.
        if connection.shared().persistent && (stopped || inbox.running) && !self.dismissed {
            state.absent.push(self.filter.clone());
        }
        then(&mut state, &inbox);
        state.resubscribe = true;
        connection.shared().work.notify_one();
        Some(inbox)
    }

    fn encode_position(&mut self, values: Values) -> Result<Vec<u8>> {
        let Some((connection, id, _)) = &self.open else { return Ok(Vec::new()) };
        let mut state = connection.shared().state.lock();
        let has_session = state.has_session;
        let Some(inbox) = self.last.as_mut().or(state.inboxes.get_mut(id)) else { return Ok(Vec::new()) };
        let waiting = inbox.first().unwrap_or(u64::MAX);
        inbox.handled.position(waiting, has_session, values)
    }
}

impl Source for Subscriber {
    fn open(&mut self, context: &Context) -> Result<()> {
        let was_here = |state: &ConnectionState| state.has_source(context.reporter.name());
        let (connection, id) = self.endpoint.join(context, was_here, |state| {
            let mut inbox = Inbox::new(self.filter.clone(), self.qos, self.retained, context.clone());
            inbox.follow(state.inboxes.values());
            if state.outage.is_some() {
                inbox.notify(Notice::Connected(false));
            }
            if state.caught_up {
                inbox.notify(Notice::CaughtUp);
            }
            state.last_id += 1;
            state.inboxes.insert(state.last_id, inbox);
            state.resubscribe = true;
            state.last_id
        })?;
        self.open = Some((connection, id, context.clone()));
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let Some((connection, id, context)) = &self.open else { return Ok(Poll::Done) };
        let (messages, has_moved) = {
            let mut state = connection.shared().state.lock();
            let Some(inbox) = self.last.as_mut().or(state.inboxes.get_mut(id)) else { return Ok(Poll::Done) };
            inbox.running = true;
            let first = inbox.first();
            while let Some(notice) = inbox.take_notice() {
                match notice {
                    Notice::Connected(connected) => intake.status(connected),
                    Notice::CaughtUp => intake.caught_up(),
                }
            }
            let was_crowded = inbox.is_crowded();
            let messages = inbox.take(MESSAGES_IN_A_POLL);
            let has_moved = inbox.first() != first;
            let has_room_again = was_crowded && !inbox.is_crowded();
            if (state.waits && state.begin()) || has_room_again {
                connection.shared().work.notify_one();
            }
            if let Some(first) = first {
                // An earlier poll may not have been confirmed.
                state.taken.entry(*id).or_insert(first);
            }
            (messages, has_moved)
        };
        for Received { message, was_kept, novelty, .. } in &messages {
            intake.are_repeats(if let Novelty::Repeat(since) = novelty { Some(*since) } else { None });
            intake.were_kept(*was_kept);
            let incoming =
                Incoming { payload: &message.payload, topic: Some(&message.topic), key: &[], retained: message.retain };
            self.decoder.read(incoming, intake, &context.reporter)?;
        }
        Ok(if has_moved { Poll::More } else { Poll::Idle })
    }

    fn position(&mut self) -> Result<Vec<u8>> {
        self.encode_position(Values::All)
    }

    fn journal_position(&mut self) -> Result<Vec<u8>> {
        self.encode_position(Values::Changed)
    }

    fn seek(&mut self, position: &[u8]) -> Result<()> {
        let Some((connection, id, _)) = &self.open else { return Ok(()) };
        let mut state = connection.shared().state.lock();
        let Some(inbox) = self.last.as_mut().or(state.inboxes.get_mut(id)) else { return Ok(()) };
        let has_session = inbox.handled.restore(position)?;
        state.has_session |= has_session && connection.shared().persistent;
        Ok(())
    }

    fn replayed(&mut self, position: &[u8]) -> Result<()> {
        self.seek(position)
    }

    fn has_current_values(&self) -> bool {
        self.retained
    }

    fn repeat_current_values(&mut self, edit: u32) {
        let Some((connection, id, _)) = &self.open else { return };
        let mut state = connection.shared().state.lock();
        if state.inboxes.get_mut(id).is_some_and(|inbox| inbox.want_values_again(edit)) {
            state.resubscribe = true;
            connection.shared().work.notify_one();
        }
    }

    fn polls_on_any_thread(&self) -> bool {
        true
    }

    fn is_fleeting(&self) -> bool {
        true
    }

    fn peer_keeps_input(&self) -> bool {
        self.open.as_ref().is_some_and(|(connection, ..)| connection.shared().persistent)
    }

    fn confirm(&mut self) {
        let Some((connection, id, _)) = self.open.as_ref().filter(|(it, ..)| it.shared().persistent) else { return };
        let mut state = connection.shared().state.lock();
        if state.taken.remove(id).is_some() {
            state.taken.extend(self.last.as_ref().and_then(Inbox::first).map(|first| (*id, first)));
            connection.shared().work.notify_one();
        }
    }

    fn dismiss(&mut self) {
        self.dismissed = true;
        let Some((connection, _, context)) = &self.open else { return };
        connection.resign();
        let has_session = connection.shared().state.lock().has_session;
        if has_session && connection.is_elsewhere(context, |state| state.has_source(context.reporter.name())) {
            warn_of_left_session(&context.reporter, &connection.shared().client_id, &self.endpoint.broker);
        } else {
            connection.shared().state.lock().dismissed_source = Some(context.clone());
        }
    }

    /// One lock covers leaving and telling the sources of the same change, so each message is the old one's or theirs.
    fn stop(&mut self) -> bool {
        self.last = self.leave(true, |state, leaver| {
            // The name finds the successor even when changes come so fast that the leaver was never polled.
            let newcomers = state.inboxes.values_mut().filter(|inbox| {
                inbox.context.reporter.name() == leaver.context.reporter.name() || (!inbox.running && leaver.running)
            });
            newcomers.for_each(|inbox| inbox.succeed(leaver));
        });
        true
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        let is_refused = self.leave(false, |_, _| {}).is_some_and(|inbox| !inbox.running);
        // Otherwise what it has not journalled stays unacknowledged, and so with the broker.
        if let Some((connection, id, _)) = &self.open
            && (is_refused || self.dismissed || !connection.shared().persistent)
        {
            connection.shared().state.lock().taken.remove(id);
            connection.shared().work.notify_one();
        }
    }
}
