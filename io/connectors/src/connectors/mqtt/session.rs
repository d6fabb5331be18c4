//! MQTT 3.1.1 over one stream, from the login until it is lost.
//!
//! It goes on reading, since the confirmations that let sinks go on come down the same stream as the input. A
//! crowded source slows the broker by holding back acknowledgements instead. In a session that the broker keeps, each is
//! also held back until its message is in the journal.
//!
//! Only while it catches up does a crowded source stop the reading, since a broker with no window sends its whole queue at
//! once. A sink that then misses its confirmations counts as stalled, and holds nothing back.

use super::catch_up::CatchUp;
use super::connection::{ConnectionState, Shared};
use super::dialer::{Dialer, Socket, Stream};
use super::filter;
use super::flood::Flood;
use super::frames::{Frame, Frames};
use super::inbox::{Notice, Subscription};
use crate::delivery::{PEER_PATIENCE, QueuedMessage};
use bytes::BytesMut;
use rumqttc::{Connect, ConnectReturnCode, Packet, PubAck, PubComp, PubRec, PubRel, Publish, QoS};
use rumqttc::{SubAck, Subscribe, SubscribeFilter, SubscribeReasonCode, Unsubscribe};
use std::collections::{HashSet, VecDeque};
use std::io;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::timeout;

const LOGIN_TIME: Duration = Duration::from_secs(10);
const KEEP_ALIVE: Duration = Duration::from_secs(30);
const GOODBYE_TIME: Duration = Duration::from_secs(1);
/// The most unconfirmed messages. It is what Mosquitto takes by default.
const IN_FLIGHT: usize = 20;
const CHUNK: usize = 16 << 10;
/// A broker that leaves this much unread has stopped working.
const UNSENT_LIMIT: usize = 4 << 20;

/// A message on its way.
struct Sent {
    outbox: String,
    pkid: u16,
    waiting: QueuedMessage,
}

pub(super) struct Session<'a> {
    shared: &'a Shared,
    reader: ReadHalf<Box<dyn Stream>>,
    writer: WriteHalf<Box<dyn Stream>>,
    socket: Socket,
    frames: Frames,
    unsent: BytesMut,
    last_id: u16,
    /// The filters of the one request that awaits its answer.
    asked: Option<Vec<String>>,
    in_flight: VecDeque<Sent>,
    /// Messages at QoS 0, which count as delivered once they are written.
    unwritten: Vec<Sent>,
    /// Acknowledgements, each with the serial number of its message.
    held_back: VecDeque<(u64, Packet)>,
    /// The broker may still hold the ids of QoS 2 messages from an earlier connection.
    has_stale_ids: bool,
    /// How many of those it has yet to let go.
    releasing: usize,
    /// The QoS 2 messages that were taken and not yet released.
    taken: HashSet<u16>,
    /// The outbox that was served last, so that each gets its turn.
    turn: usize,
    /// When a message was last confirmed, or none was waiting to be.
    moved: Instant,
    /// Of messages at QoS 0. The others come only as fast as they are acknowledged.
    flood: Flood,
    /// Until the end of what the broker kept has been found.
    catch_up: Option<CatchUp>,
    /// How many pings await their answer.
    pings: usize,
}

impl<'a> Session<'a> {
    pub async fn open(shared: &'a Shared, dialer: &Dialer, id: &str) -> io::Result<Self> {
        let login = async {
            let (stream, socket) = dialer.connect(&shared.broker).await?;
            let (reader, writer) = tokio::io::split(stream);
            let mut session = Self {
                shared,
                reader,
                writer,
                socket,
                frames: Frames::default(),
                unsent: BytesMut::new(),
                last_id: 0,
                asked: None,
                in_flight: VecDeque::new(),
                unwritten: Vec::new(),
                held_back: VecDeque::new(),
                has_stale_ids: false,
                releasing: 0,
                taken: HashSet::new(),
                turn: 0,
                moved: Instant::now(),
                flood: Flood::new(Instant::now()),
                catch_up: None,
                pings: 0,
            };
            session.log_in(id).await.map(|()| session)
        };
        timeout(LOGIN_TIME, login).await.map_err(|_| io::Error::other("it does not answer"))?
    }

    async fn log_in(&mut self, id: &str) -> io::Result<()> {
        let mut connect = Connect::new(id);
        (connect.keep_alive, connect.clean_session) = (2 * KEEP_ALIVE.as_secs() as u16, !self.shared.persistent);
        match (self.shared.broker.user.clone(), self.shared.broker.password.clone()) {
            (Some(user), Some(password)) => connect.set_credentials(user, password),
            (Some(user), None) => connect.set_username(user),
            (None, _) => connect.clear_auth(),
        };
        self.send(Packet::Connect(connect))?;
        self.writer.write_all_buf(&mut self.unsent).await?;
        self.writer.flush().await?;
        let code = loop {
            read(&mut self.reader, &mut self.frames).await?;
            match self.frames.next() {
                Ok(None) => {}
                Ok(Some(Frame::Packet(Packet::ConnAck(answer)))) => {
                    self.has_stale_ids = answer.session_present;
                    self.catch_up = answer.session_present.then(|| CatchUp::new(Instant::now()));
                    break answer.code;
                }
                _ => return Err(io::Error::other("it does not speak MQTT")),
            }
        };
        Err(io::Error::other(match code {
            ConnectReturnCode::Success => return Ok(()),
            ConnectReturnCode::RefusedProtocolVersion => "it does not speak MQTT 3.1.1",
            ConnectReturnCode::BadClientId => "it refused the client id",
            ConnectReturnCode::ServiceUnavailable => "it is out of service",
            _ => "it refused the login: check `user` and `password`",
        }))
    }

    /// Runs until the connection is lost or no longer needed. What was not confirmed goes back to its outbox.
    pub async fn run(mut self) -> io::Result<()> {
        self.shared.state.lock().resubscribe = true;
        if !self.shared.persistent {
            self.shared.state.lock().subscribed.clear();
        }
        if self.catch_up.is_none() {
            self.shared.state.lock().end_catch_up();
        }
        let result = self.serve().await;
        if result.is_ok() {
            drop(timeout(GOODBYE_TIME, self.say_goodbye()).await);
        }
        let mut state = self.shared.state.lock();
        for Sent { outbox, waiting, .. } in self.in_flight.into_iter().chain(self.unwritten).rev() {
            if let Some(outbox) = state.outboxes.get_mut(&outbox) {
                outbox.backlog.put_back(waiting);
            }
        }
        result
    }

    /// Waits for the broker to hang up: closing with input unread would reset the stream, and could lose our last words.
    async fn say_goodbye(&mut self) -> io::Result<u64> {
        self.send(Packet::Disconnect)?;
        self.writer.write_all_buf(&mut self.unsent).await?;
        self.writer.flush().await?;
        tokio::io::copy(&mut self.reader, &mut tokio::io::sink()).await
    }

    async fn serve(&mut self) -> io::Result<()> {
        let shared = self.shared;
        let mut next_ping = Instant::now() + KEEP_ALIVE;
        let mut heard = true;
        let mut flushed = true;
        loop {
            let now = Instant::now();
            if now >= next_ping {
                if !std::mem::take(&mut heard) || self.unsent.len() > UNSENT_LIMIT {
                    return Err(io::Error::other("it has stopped answering"));
                }
                self.ping()?;
                next_ping = now + KEEP_ALIVE;
            }
            let Some(wake) = self.exchange(now, flushed, next_ping)? else { return Ok(()) };
            flushed &= self.unsent.is_empty();
            let is_settled = flushed && self.in_flight.is_empty();
            if is_settled && let Some(pause) = self.flood.pause(now) {
                // The thread has no other task, and in an asynchronous sleep each packet would still wake it.
                std::thread::sleep(pause);
            }
            let waits_for_room = self.catch_up.is_some() && shared.state.lock().is_crowded();
            heard |= waits_for_room;
            let listening = self.unsent.len() <= UNSENT_LIMIT && !waits_for_room;
            tokio::select! {
                result = read(&mut self.reader, &mut self.frames), if listening => heard = result.map(|()| true)?,
                result = write(&mut self.writer, &mut self.unsent), if !flushed => flushed = result.map(|()| true)?,
                () = shared.work.notified() => {}
                () = tokio::time::sleep_until(wake.into()) => {}
            }
        }
    }

    /// Hands over what was read and takes what is to be written. Gives the time to look again, unless this is the end.
    fn exchange(&mut self, now: Instant, flushed: bool, latest: Instant) -> io::Result<Option<Instant>> {
        let shared = self.shared;
        let state = &mut *shared.state.lock();
        let on_their_way = self.in_flight.len() + self.unwritten.len();
        if flushed {
            self.unwritten.drain(..).for_each(|sent| confirm(state, &sent));
        }
        while let Some(frame) = self.frames.next().map_err(io::Error::other)? {
            self.receive(state, frame)?;
        }
        if on_their_way == 0 || self.in_flight.len() + self.unwritten.len() < on_their_way {
            self.moved = now;
        }
        self.note_stall(state, now);
        if !state.is_crowded() {
            self.acknowledge(if shared.persistent { state.first_unsafe() } else { u64::MAX })?;
        }
        if let Some(catch_up) = &mut self.catch_up {
            self.socket.acknowledge_now();
            if catch_up.take_ping(self.held_back.front().map(|(serial, _)| *serial), now) {
                self.ping()?;
            }
        }
        if self.asked.is_none() && state.absent.is_empty() && std::mem::take(&mut state.resubscribe) {
            self.subscribe(state)?;
        }
        self.publish(state)?;
        let wake = [state.expire(now), self.catch_up.as_ref().and_then(CatchUp::due)]
            .into_iter()
            .flatten()
            .fold(latest, Instant::min);
        shared.progress.notify_all();
        Ok((!state.closing).then_some(wake))
    }

    /// Acknowledges the messages before this serial number, as far as a catch-up allows.
    fn acknowledge(&mut self, first_unsafe: u64) -> io::Result<()> {
        loop {
            let count = self.held_back.len();
            let is_allowed = |serial| self.catch_up.as_ref().is_none_or(|it| it.may_acknowledge(serial, count));
            let next = self.held_back.pop_front_if(|(serial, _)| *serial < first_unsafe && is_allowed(*serial));
            let Some((_, packet)) = next else { return Ok(()) };
            self.catch_up.iter_mut().for_each(CatchUp::note_freed);
            self.send(packet)?;
        }
    }

    fn ping(&mut self) -> io::Result<()> {
        self.pings += 1;
        self.send(Packet::PingReq)
    }

    fn take_ping_answer(&mut self, state: &mut ConnectionState) {
        self.pings = self.pings.saturating_sub(1);
        if self.pings == 0
            && let Some(catch_up) = &mut self.catch_up
            && catch_up.end_round(self.held_back.len(), state.serial, Instant::now())
        {
            self.catch_up = None;
            state.end_catch_up();
        }
    }

    /// The keep-alive takes a minute to find a broker that hangs, which is too long to hold other outputs back.
    fn note_stall(&self, state: &mut ConnectionState, now: Instant) {
        let was_stalled = std::mem::replace(&mut state.stalled, now >= self.moved + PEER_PATIENCE);
        if state.stalled && !was_stalled {
            state
                .warn("stalls", &format!("{} has taken nothing for {} s", self.shared.broker, PEER_PATIENCE.as_secs()));
            state.outboxes.values().for_each(|outbox| outbox.backlog.wake());
        }
    }

    fn receive(&mut self, state: &mut ConnectionState, frame: Frame) -> io::Result<()> {
        match frame {
            Frame::Oversized(head, size) => self.deliver(state, &head, Some(size))?,
            Frame::Packet(Packet::Publish(message)) => self.deliver(state, &message, None)?,
            Frame::Packet(Packet::PubComp(_)) if self.releasing > 0 => self.releasing -= 1,
            Frame::Packet(Packet::PubAck(PubAck { pkid }) | Packet::PubComp(PubComp { pkid })) => {
                let at = self.in_flight.iter().position(|sent| sent.pkid == pkid);
                if let Some(sent) = at.and_then(|at| self.in_flight.remove(at)) {
                    confirm(state, &sent);
                }
                // No packet answers a confirmation, so the next message could wait behind this one.
                if self.in_flight.is_empty() {
                    self.socket.acknowledge_now();
                }
            }
            Frame::Packet(Packet::PubRec(PubRec { pkid })) => self.send(Packet::PubRel(PubRel::new(pkid)))?,
            Frame::Packet(Packet::PubRel(PubRel { pkid })) => {
                self.taken.remove(&pkid);
                self.catch_up.iter_mut().for_each(CatchUp::note_freed);
                self.send(Packet::PubComp(PubComp::new(pkid)))?;
            }
            Frame::Packet(Packet::SubAck(answer)) => self.settle(state, &answer),
            Frame::Packet(Packet::PingResp) => self.take_ping_answer(state),
            Frame::Packet(_) => {}
        }
        Ok(())
    }

    fn deliver(&mut self, state: &mut ConnectionState, message: &Publish, oversized: Option<usize>) -> io::Result<()> {
        state.serial += 1;
        let serial = state.serial;
        if message.qos != QoS::ExactlyOnce || self.taken.insert(message.pkid) {
            let topic = String::from_utf8_lossy(&message.topic);
            let was_kept = self.catch_up.is_some() && message.qos != QoS::AtMostOnce && !message.retain;
            state.inboxes.values_mut().for_each(|inbox| inbox.offer(serial, &topic, message, oversized, was_kept));
            if state.absent.iter().any(|path| filter::matches(path, &topic)) {
                state.left.get_or_insert(serial);
            }
        }
        match message.qos {
            QoS::AtMostOnce => self.flood.count(message.topic.len() + message.payload.len()),
            _ if self.held_back.len() > u16::MAX.into() => return Err(io::Error::other("it reuses packet ids")),
            QoS::AtLeastOnce => self.held_back.push_back((serial, Packet::PubAck(PubAck::new(message.pkid)))),
            QoS::ExactlyOnce => self.held_back.push_back((serial, Packet::PubRec(PubRec::new(message.pkid)))),
        }
        Ok(())
    }

    /// Subscribes before it unsubscribes, so that a topic that stays wanted has no gap.
    fn subscribe(&mut self, state: &mut ConnectionState) -> io::Result<()> {
        let cover = filter::cover(state.inboxes.values().map(|inbox| (inbox.filter.as_str(), inbox.qos)));
        let mut filters = Vec::new();
        for (path, qos) in &cover {
            let mut needed = state.subscribed.get(path) != Some(qos);
            for inbox in state.inboxes.values_mut() {
                if inbox.subscription == Subscription::Wanted && filter::overlap(&inbox.filter, path) {
                    (inbox.subscription, needed) = (Subscription::Asked, true);
                }
            }
            filters.extend(needed.then(|| SubscribeFilter::new(path.clone(), *qos)));
        }
        if !filters.is_empty() {
            self.asked = Some(filters.iter().map(|filter| filter.path.clone()).collect());
            let pkid = self.next_id();
            self.send(Packet::Subscribe(Subscribe { pkid, filters }))?;
        }
        let topics: Vec<String> = state.subscribed.keys().filter(|path| !cover.contains_key(*path)).cloned().collect();
        if !topics.is_empty() {
            let pkid = self.next_id();
            self.send(Packet::Unsubscribe(Unsubscribe { pkid, topics }))?;
        }
        state.subscribed = cover;
        Ok(())
    }

    fn settle(&mut self, state: &mut ConnectionState, answer: &SubAck) {
        for (path, code) in self.asked.take().unwrap_or_default().iter().zip(&answer.return_codes) {
            for inbox in state.inboxes.values_mut().filter(|inbox| filter::overlap(&inbox.filter, path)) {
                match (code, inbox.subscription) {
                    (SubscribeReasonCode::Failure, _) => {
                        let message = || format!("{} refused the subscription to {path:?}", self.shared.broker);
                        inbox.context.reporter.warn("refused subscriptions", message);
                        inbox.set(Subscription::Refused, false);
                        // That was no outage, so the broker keeps nothing from it.
                        if state.caught_up {
                            inbox.notify(Notice::CaughtUp);
                        }
                    }
                    (_, Subscription::Wanted) => {}
                    (_, Subscription::Asked) => inbox.set(Subscription::Fresh, true),
                    _ => inbox.set(Subscription::Settled, true),
                }
            }
        }
    }

    fn publish(&mut self, state: &mut ConnectionState) -> io::Result<()> {
        // Under an id that the broker still holds, a new message would be taken for a repeat.
        if self.has_stale_ids && state.outboxes.values().any(|outbox| outbox.qos == QoS::ExactlyOnce) {
            (self.has_stale_ids, self.releasing) = (false, IN_FLIGHT);
            (1..=IN_FLIGHT as u16).try_for_each(|pkid| self.send(Packet::PubRel(PubRel::new(pkid))))?;
        }
        let mut empty = 0;
        while self.releasing == 0
            && empty < state.outboxes.len()
            && self.in_flight.len() < IN_FLIGHT
            && self.unsent.len() < CHUNK
        {
            self.turn = (self.turn + 1) % state.outboxes.len();
            let outbox = state.outboxes.iter_mut().nth(self.turn);
            let next = outbox
                .and_then(|(name, outbox)| Some((outbox.backlog.pop()?, name.clone(), outbox.qos, outbox.retain)));
            let Some((waiting, outbox, qos, retain)) = next else {
                empty += 1;
                continue;
            };
            empty = 0;
            let pkid = match qos {
                QoS::AtMostOnce => 0,
                QoS::AtLeastOnce => self.next_id(),
                QoS::ExactlyOnce => (1..IN_FLIGHT as u16).find(|id| self.is_free(*id)).unwrap_or(IN_FLIGHT as u16),
            };
            let message = Publish::new(&waiting.target, qos, &waiting.payload[..]);
            let sent = Sent { outbox, pkid, waiting };
            if pkid == 0 {
                self.unwritten.push(sent);
            } else {
                self.in_flight.push_back(sent);
            }
            self.send(Packet::Publish(Publish { pkid, retain, ..message }))?;
        }
        Ok(())
    }

    fn is_free(&self, id: u16) -> bool {
        self.in_flight.iter().all(|sent| sent.pkid != id)
    }

    /// The lowest ids are kept for QoS 2.
    fn next_id(&mut self) -> u16 {
        loop {
            self.last_id = (self.last_id % u16::MAX).max(IN_FLIGHT as u16) + 1;
            if self.is_free(self.last_id) {
                return self.last_id;
            }
        }
    }

    fn send(&mut self, packet: Packet) -> io::Result<()> {
        packet.write(&mut self.unsent, usize::MAX).map(drop).map_err(io::Error::other)
    }
}

fn confirm(state: &mut ConnectionState, sent: &Sent) {
    if let Some(outbox) = state.outboxes.get_mut(&sent.outbox) {
        outbox.backlog.finish(&sent.waiting);
        outbox.confirmed += 1;
    }
}

async fn read(reader: &mut ReadHalf<Box<dyn Stream>>, frames: &mut Frames) -> io::Result<()> {
    frames.bytes.reserve(CHUNK);
    match reader.read_buf(&mut frames.bytes).await? {
        0 => Err(io::Error::other("it hung up")),
        _ => Ok(()),
    }
}

/// It can be cancelled, since `unsent` loses only what was written.
async fn write(writer: &mut WriteHalf<Box<dyn Stream>>, unsent: &mut BytesMut) -> io::Result<()> {
    writer.write_all_buf(unsent).await?;
    writer.flush().await
}
