//! The output of one connection: which message goes next, and which are on their way.

use super::connection::ConnectionState;
use super::handover::Handover;
use super::packets::{Limits, Outgoing};
use super::reason::Reason;
use super::suspects::HANG_UPS;
use super::terms::Will;
use crate::delivery::QueuedMessage;
use rumqttc::{Packet, PubRel, Publish, QoS};
use std::collections::VecDeque;
use std::ops::Bound;

/// The most unconfirmed messages. It is what Mosquitto takes by default.
const IN_FLIGHT: usize = 20;
/// The packet id of each message at QoS 2.
const EXACTLY_ONCE_ID: u16 = 1;
/// The ids up to this one are released at the start of a session that the broker has kept. Version 0.1 used them all for QoS 2.
const RESERVED_IDS: u16 = 20;

/// A message on its way.
struct Sent {
    outbox: String,
    pkid: u16,
    waiting: QueuedMessage,
}

pub(super) struct Publisher {
    limits: Limits,
    /// The packet id of the birth message, until it is confirmed.
    birth: Option<u16>,
    last_id: u16,
    in_flight: VecDeque<Sent>,
    /// Messages at QoS 0, which count as delivered once they are written.
    unwritten: Vec<Sent>,
    /// The broker may still hold the id of a QoS 2 message from an earlier connection.
    has_stale_ids: bool,
    /// How many ids it has yet to let go, whose messages are no longer in flight.
    releasing: usize,
    /// The outbox that was served last, so that each gets its turn.
    turn: String,
    /// The last message was sent alone, as a suspect is.
    is_probing: bool,
}

impl Publisher {
    pub fn new(limits: Limits, has_stale_ids: bool) -> Self {
        Self {
            limits,
            birth: None,
            last_id: 0,
            in_flight: VecDeque::new(),
            unwritten: Vec::new(),
            has_stale_ids,
            releasing: 0,
            turn: String::new(),
            is_probing: false,
        }
    }

    /// The birth message, if there is one.
    pub fn announce_birth(&mut self, will: &Will) -> Option<Packet> {
        let message = self.presence(will, will.birth.as_ref()?);
        self.birth = Some(message.pkid);
        Some(Packet::Publish(message))
    }

    /// A broker drops the will of a client that says goodbye, so the client publishes it. With a full window, that can only be at
    /// QoS 0.
    pub fn announce_end(&mut self, will: &Will) -> Packet {
        let message = self.presence(will, &will.payload);
        let has_room = self.unconfirmed() < self.limits.window;
        Packet::Publish(if has_room { message } else { Publish { qos: QoS::AtMostOnce, pkid: 0, ..message } })
    }

    fn presence(&mut self, will: &Will, payload: &str) -> Publish {
        Publish { pkid: self.next_id(), retain: true, ..Publish::new(&will.topic, Will::QOS, payload) }
    }

    /// How many places in the broker's window are taken.
    fn unconfirmed(&self) -> usize {
        self.in_flight.len() + self.releasing + usize::from(self.birth.is_some())
    }

    /// How many messages are on their way.
    pub fn count(&self) -> usize {
        self.in_flight.len() + self.unwritten.len()
    }

    pub fn awaits_confirmation(&self) -> bool {
        !self.in_flight.is_empty()
    }

    /// A packet id for anything but a message at QoS 2.
    pub fn next_id(&mut self) -> u16 {
        loop {
            self.last_id = (self.last_id % u16::MAX).max(RESERVED_IDS) + 1;
            if self.is_free(self.last_id) {
                return self.last_id;
            }
        }
    }

    fn is_free(&self, id: u16) -> bool {
        self.in_flight.iter().all(|sent| sent.pkid != id)
    }

    /// All that was sent has been written.
    pub fn note_written(&mut self, state: &mut ConnectionState) {
        self.unwritten.drain(..).for_each(|sent| confirm(state, &sent));
    }

    /// The broker has answered a message with a reason code of failure, which ends its exchange at any QoS.
    pub fn note_refused(&mut self, state: &mut ConnectionState, pkid: u16, reason: Reason) {
        if self.birth.take_if(|birth| *birth == pkid).is_some() {
            state.warn("refused births", &format!("the broker refused the birth message: {reason}"));
        }
        let Some(at) = self.in_flight.iter().position(|sent| sent.pkid == pkid) else { return };
        if pkid == EXACTLY_ONCE_ID {
            state.handover.iter_mut().for_each(Handover::end);
        }
        if let Some(sent) = self.in_flight.remove(at) {
            reject(state, &sent, &format!("not sent: the broker refused it: {reason}"));
        }
    }

    /// The broker has sent PUBACK.
    pub fn note_confirmed(&mut self, state: &mut ConnectionState, pkid: u16) -> Option<String> {
        self.birth.take_if(|birth| *birth == pkid);
        let at = self.in_flight.iter().position(|sent| sent.pkid == pkid)?;
        let sent = self.in_flight.remove(at)?;
        confirm(state, &sent);
        Some(sent.outbox)
    }

    /// The broker has sent PUBREC. If it keeps the session it now owns the message, which must be on record before the release.
    pub fn note_received(&mut self, state: &mut ConnectionState, pkid: u16) {
        let Some(handover) = &mut state.handover else { return };
        handover.end();
        self.releasing += 1;
        if let Some(outbox) = self.note_confirmed(state, pkid).and_then(|name| state.outboxes.get_mut(&name)) {
            outbox.backlog.record();
        }
    }

    /// The broker has sent PUBCOMP.
    pub fn note_completed(&mut self, state: &mut ConnectionState, pkid: u16) {
        if self.releasing > 0 {
            self.releasing -= 1;
        } else {
            self.note_confirmed(state, pkid);
        }
    }

    /// The packets that end what an earlier connection began at QoS 2. It waits until each backlog has what an earlier run left.
    pub fn resume(&mut self, state: &mut ConnectionState) -> Vec<Packet> {
        let ConnectionState { outboxes, handover: Some(handover), .. } = state else { return Vec::new() };
        if !self.has_stale_ids || outboxes.values().any(|outbox| !outbox.has_started) || !self.in_flight.is_empty() {
            return Vec::new();
        }
        self.has_stale_ids = false;
        let mut pending = None;
        for (name, outbox) in outboxes.iter_mut().filter(|(_, outbox)| outbox.qos == QoS::ExactlyOnce) {
            match outbox.backlog.pop() {
                Some(first) if handover.is_pending(name, &first) => {
                    pending = Some((name.clone(), first, outbox.retain))
                }
                Some(first) => outbox.backlog.put_back(first),
                None => {}
            }
        }
        let stale = (1..=RESERVED_IDS).filter(|id| *id != EXACTLY_ONCE_ID || pending.is_none());
        let mut packets: Vec<Packet> = stale.map(|id| Packet::PubRel(PubRel::new(id))).collect();
        self.releasing = packets.len();
        if let Some((outbox, waiting, retain)) = pending {
            self.is_probing = !state.suspects.is_empty();
            let message = self.message(&waiting, QoS::ExactlyOnce, retain);
            self.launch(Sent { outbox, pkid: message.pkid, waiting });
            packets.push(Packet::Publish(Publish { dup: true, ..message }));
        }
        packets
    }

    /// The next message, if there is one and the window has room. One that the broker has said it would not take is a reject.
    pub fn next(&mut self, state: &mut ConnectionState) -> Option<Outgoing> {
        loop {
            let (message, sent) = self.take(state)?;
            let time_left = sent.waiting.time_left();
            if let Some(reason) = self.limits.refusal(&message, time_left) {
                reject(state, &sent, &format!("not sent: the broker would refuse it: {reason}"));
                continue;
            }
            if let Some(handover) = state.handover.as_mut().filter(|_| message.qos == QoS::ExactlyOnce) {
                handover.begin(&sent.outbox, &sent.waiting);
            }
            self.launch(sent);
            return Some(Outgoing { packet: Packet::Publish(message), time_left });
        }
    }

    fn take(&mut self, state: &mut ConnectionState) -> Option<(Publish, Sent)> {
        let window = if state.suspects.is_empty() { IN_FLIGHT } else { 1 };
        let must_resume = self.has_stale_ids && state.handover.is_some();
        if self.in_flight.len() >= window || self.unconfirmed() >= self.limits.window || must_resume {
            return None;
        }
        let is_id_free = !self.has_stale_ids && self.releasing == 0 && self.is_free(EXACTLY_ONCE_ID);
        let turn = self.turn.as_str();
        let ranges = [(Bound::Excluded(turn), Bound::Unbounded), (Bound::Unbounded, Bound::Included(turn))];
        let next = ranges.into_iter().find_map(|range| {
            let outboxes = state.outboxes.range_mut::<str, _>(range);
            outboxes
                .filter(|(_, outbox)| !outbox.backlog.is_empty() && (is_id_free || outbox.qos != QoS::ExactlyOnce))
                .find_map(|(name, outbox)| Some((outbox.backlog.pop()?, name.clone(), outbox.qos, outbox.retain)))
        });
        let Some((waiting, outbox, qos, retain)) = next else {
            if self.in_flight.is_empty() && state.outboxes.values().all(|it| it.has_started && it.backlog.is_empty()) {
                state.suspects.clear();
            }
            return None;
        };
        self.turn.clone_from(&outbox);
        self.is_probing = window == 1;
        let message = self.message(&waiting, qos, retain);
        let sent = Sent { outbox, pkid: message.pkid, waiting };
        Some((message, sent))
    }

    fn message(&mut self, waiting: &QueuedMessage, qos: QoS, retain: bool) -> Publish {
        let pkid = match qos {
            QoS::AtMostOnce => 0,
            QoS::AtLeastOnce => self.next_id(),
            QoS::ExactlyOnce => EXACTLY_ONCE_ID,
        };
        Publish { pkid, retain, ..Publish::new(&waiting.target, qos, &waiting.payload[..]) }
    }

    fn launch(&mut self, sent: Sent) {
        if sent.pkid == 0 {
            self.unwritten.push(sent);
        } else {
            self.in_flight.push_back(sent);
        }
    }

    /// The connection has ended, so what was not confirmed goes back to its outbox. Gives whether one message is to blame.
    /// `said` is the reason that the broker gave.
    pub fn give_back(mut self, state: &mut ConnectionState, has_hung_up: bool, said: Option<Reason>) -> bool {
        let is_to_blame = has_hung_up && self.is_probing && self.in_flight.len() == 1;
        if has_hung_up {
            self.in_flight.iter().for_each(|sent| state.suspects.add(&sent.waiting));
        }
        if let Some(refused) = self.in_flight.pop_front_if(|sent| is_to_blame && state.suspects.blame(&sent.waiting)) {
            let bytes = refused.waiting.payload.len();
            let advice = "check its limits on size and QoS, and who may publish there";
            let cause = said.map_or(advice.into(), |reason| reason.to_string());
            let reason =
                format!("not sent: the broker hung up on it {HANG_UPS} times; {cause} (the payload has {bytes} bytes)");
            reject(state, &refused, &reason);
        }
        for Sent { outbox, waiting, .. } in self.in_flight.into_iter().chain(self.unwritten).rev() {
            if let Some(outbox) = state.outboxes.get_mut(&outbox) {
                outbox.backlog.put_back(waiting);
            }
        }
        is_to_blame
    }
}

fn reject(state: &mut ConnectionState, sent: &Sent, reason: &str) {
    confirm(state, sent);
    if let Some(outbox) = state.outboxes.get_mut(&sent.outbox) {
        outbox.backlog.reject(&sent.waiting, reason);
        outbox.backlog.record();
    }
}

fn confirm(state: &mut ConnectionState, sent: &Sent) {
    state.suspects.remove(&sent.waiting);
    if let Some(outbox) = state.outboxes.get_mut(&sent.outbox) {
        outbox.backlog.finish(&sent.waiting);
        outbox.confirmed += 1;
    }
}
