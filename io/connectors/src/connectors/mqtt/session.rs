//! MQTT over one stream, from the login until it is lost.
//!
//! It goes on reading, since the confirmations that let sinks go on come down the same stream as the input. A
//! crowded source slows the broker by holding back acknowledgements instead. In a session that the broker keeps, each is
//! also held back until its message is in the journal.
//!
//! Only while it catches up or subscribes does a crowded source stop the reading, since a whole queue or retained set can come at
//! once. A sink that then misses its confirmations counts as stalled, and holds nothing back.

use super::catch_up::{self, CatchUp};
use super::connection::{ConnectionState, Shared};
use super::dialer::{self, Socket, Stream};
use super::filter;
use super::flood::Flood;
use super::frames::{Frame, Frames};
use super::inbox::{Inbox, Notice, Subscription};
use super::packets::{self, Greeting, Limits, Outgoing};
use super::publisher::Publisher;
use super::reason::Reason;
use super::route::Route;
use super::terms::{Terms, Version};
use crate::delivery::PEER_PATIENCE;
use bytes::BytesMut;
use dsm_runtime::Waker;
use rumqttc::{Packet, PubAck, PubComp, PubRec, PubRel, Publish, QoS, Subscribe, SubscribeFilter, Unsubscribe};
use std::collections::{HashSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::timeout;

const LOGIN_TIME: Duration = Duration::from_secs(10);
const KEEP_ALIVE: Duration = Duration::from_secs(30);
const GOODBYE_TIME: Duration = Duration::from_secs(1);
/// After so many acknowledgements a ping makes sure that the broker has had them, so that their receipts can go.
const RECEIPTS: usize = 4;
const CHUNK: usize = 16 << 10;
/// A broker that leaves this much unread has stopped working.
const UNSENT_LIMIT: usize = 4 << 20;

/// Why a connection has ended.
pub(super) enum End {
    Closed,
    /// An edit has given it another address or user, or other terms.
    Moved,
    Lost {
        cause: io::Error,
        message_is_to_blame: bool,
    },
}

/// A request to subscribe that awaits its answer.
struct Request {
    pkid: u16,
    filters: Vec<SubscribeFilter>,
}

pub(super) struct Session<'a> {
    shared: &'a Shared,
    route: Arc<Route>,
    terms: Terms,
    /// How long it may be silent.
    ping_every: Duration,
    /// The reason that the broker gave for the end of the connection.
    last_words: Option<Reason>,
    reader: ReadHalf<Box<dyn Stream>>,
    writer: WriteHalf<Box<dyn Stream>>,
    socket: Socket,
    frames: Frames,
    unsent: BytesMut,
    asked: Option<Request>,
    publisher: Publisher,
    /// Acknowledgements, each with the serial number of its message.
    held_back: VecDeque<(u64, Packet)>,
    /// The serial numbers of the last message before this connection, and of the last that was acknowledged.
    began_after: u64,
    acknowledged: u64,
    /// How many have been acknowledged since the last ping.
    unverified: usize,
    /// The QoS 2 messages that were taken and not yet released.
    taken: HashSet<u16>,
    /// When a message was last confirmed, or none was waiting to be.
    moved: Instant,
    /// Of messages at QoS 0. The others come only as fast as they are acknowledged.
    flood: Flood,
    /// Until the end of what the broker kept has been found.
    catch_up: Option<CatchUp>,
    /// The pings that await their answer, each with the last message that was acknowledged before it.
    pings: VecDeque<u64>,
    has_answered_ping: bool,
}

impl<'a> Session<'a> {
    pub async fn open(shared: &'a Shared, route: Arc<Route>, terms: Terms) -> io::Result<Self> {
        let began_after = shared.state.lock().serial;
        let login = async {
            let (stream, socket) = route.dialer.connect(&route.broker).await?;
            let (reader, writer) = tokio::io::split(stream);
            let mut session = Self {
                shared,
                route,
                reader,
                writer,
                socket,
                frames: Frames::new(terms.version),
                terms,
                ping_every: KEEP_ALIVE,
                last_words: None,
                unsent: BytesMut::new(),
                asked: None,
                publisher: Publisher::new(Limits::of(None), false),
                held_back: VecDeque::new(),
                began_after,
                acknowledged: began_after,
                unverified: 0,
                taken: HashSet::new(),
                moved: Instant::now(),
                flood: Flood::new(Instant::now()),
                catch_up: None,
                pings: VecDeque::new(),
                has_answered_ping: false,
            };
            session.log_in().await.map(|()| session)
        };
        timeout(LOGIN_TIME, login).await.map_err(|_| io::Error::other("it does not answer"))?.map_err(dialer::explain)
    }

    async fn log_in(&mut self) -> io::Result<()> {
        let greeting = Greeting {
            broker: &self.route.broker,
            terms: &self.terms,
            client_id: &self.shared.client_id,
            persistent: self.shared.persistent,
            keep_alive: 2 * KEEP_ALIVE,
        };
        greeting.write(&mut self.unsent)?;
        write(&mut self.writer, &mut self.unsent).await?;
        let (session_present, limits) = loop {
            read(&mut self.reader, &mut self.frames).await?;
            match self.frames.next() {
                Ok(None) => {}
                Ok(Some(Frame::ConnAck { session_present, code: 0, properties })) => {
                    break (session_present, Limits::of(properties.as_deref()));
                }
                Ok(Some(Frame::ConnAck { code, .. })) => {
                    return Err(io::Error::other(packets::login_refusal(self.terms.version, code)));
                }
                _ => return Err(io::Error::other("it does not speak MQTT")),
            }
        };
        self.publisher = Publisher::new(limits, session_present);
        self.catch_up = session_present.then(|| CatchUp::new(Instant::now()));
        self.ping_every = limits.keep_alive.map_or(KEEP_ALIVE, |longest| KEEP_ALIVE.min(longest / 2));
        let birth = self.terms.will.as_ref().and_then(|will| self.publisher.announce_birth(will));
        birth.map_or(Ok(()), |birth| self.send(birth))
    }

    /// Whether the broker had a session for this client. Asked before it runs.
    pub fn was_kept(&self) -> bool {
        self.catch_up.is_some()
    }

    /// Runs until the connection is lost or no longer needed. What was not confirmed goes back to its outbox.
    pub async fn run(mut self) -> End {
        self.shared.state.lock().resubscribe = true;
        if self.catch_up.is_none() {
            self.shared.state.lock().end_catch_up();
        }
        let result = self.serve().await;
        if result.is_ok() {
            drop(timeout(GOODBYE_TIME, self.say_goodbye()).await);
        }
        let mut state = self.shared.state.lock();
        let has_hung_up = result.is_err() && !std::mem::take(&mut state.stalled);
        let has_hung_up = has_hung_up && !self.last_words.is_some_and(Reason::is_no_fault_of_a_message);
        let message_is_to_blame = self.publisher.give_back(&mut state, has_hung_up, self.last_words);
        match result {
            Ok(()) if state.closing => End::Closed,
            Ok(()) => End::Moved,
            Err(cause) => End::Lost { cause, message_is_to_blame },
        }
    }

    /// Waits for the broker to hang up: closing with input unread would reset the stream, and could lose our last words.
    async fn say_goodbye(&mut self) -> io::Result<u64> {
        if let Some(will) = self.terms.will.as_ref().map(|will| self.publisher.announce_end(will)) {
            self.send(will)?;
        }
        self.send(Packet::Disconnect)?;
        self.writer.write_all_buf(&mut self.unsent).await?;
        self.writer.flush().await?;
        tokio::io::copy(&mut self.reader, &mut tokio::io::sink()).await
    }

    async fn serve(&mut self) -> io::Result<()> {
        let shared = self.shared;
        let mut next_ping = Instant::now() + self.ping_every;
        let mut heard = true;
        let mut flushed = true;
        loop {
            let now = Instant::now();
            if now >= next_ping {
                if !std::mem::take(&mut heard) || self.unsent.len() > UNSENT_LIMIT {
                    return Err(io::Error::other("it has stopped answering"));
                }
                self.ping()?;
                next_ping = now + self.ping_every;
            }
            let exchanged = self.exchange(now, flushed, next_ping);
            let has_had_news = self.tell_sources();
            let Some(wake) = exchanged? else { return Ok(()) };
            flushed &= self.unsent.is_empty();
            if has_had_news {
                // What the rules have just sent then goes in one write with the acknowledgements.
                continue;
            }
            let is_settled = flushed && !self.publisher.awaits_confirmation();
            if is_settled && let Some(pause) = self.flood.pause(now) {
                // The thread has no other task, and in an asynchronous sleep each packet would still wake it.
                std::thread::sleep(pause);
            }
            let expects_burst = self.catch_up.is_some() || self.asked.is_some();
            let waits_for_room = expects_burst && shared.state.lock().is_crowded();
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

    /// Has the sources take their new messages, on this thread if they can. Gives whether there were any.
    fn tell_sources(&self) -> bool {
        let sources: Vec<Waker> = self.shared.state.lock().inboxes.values_mut().filter_map(Inbox::take_news).collect();
        sources.iter().for_each(Waker::work_or_wake);
        !sources.is_empty()
    }

    /// Hands over what was read and takes what is to be written. Gives the time to look again, unless this is the end.
    fn exchange(&mut self, now: Instant, flushed: bool, latest: Instant) -> io::Result<Option<Instant>> {
        let shared = self.shared;
        let state = &mut *shared.state.lock();
        let on_their_way = self.publisher.count();
        if flushed {
            self.publisher.note_written(state);
        }
        while let Some(frame) = self.frames.next().map_err(io::Error::other)? {
            self.receive(state, frame)?;
        }
        if on_their_way == 0 || self.publisher.count() < on_their_way {
            self.moved = now;
        }
        self.note_stall(state, now);
        if self.catch_up.take_if(|catch_up| catch_up.is_overdue(now)).is_some() {
            let minutes = catch_up::LONGEST.as_secs() / 60;
            let message =
                format!("the queue at {} has not ended in {minutes} min; the rest counts as live", self.route.broker);
            state.warn("unfinished catch-ups", &message);
            state.end_catch_up();
        }
        if !state.is_crowded() {
            self.acknowledge(if shared.persistent { state.first_unsafe() } else { u64::MAX })?;
        }
        if let Some(catch_up) = &mut self.catch_up {
            self.socket.acknowledge_now();
            if catch_up.take_ping(self.held_back.front().map(|(serial, _)| *serial), now) {
                self.ping()?;
            }
        } else if shared.persistent && self.unverified >= RECEIPTS && self.pings.is_empty() {
            self.ping()?;
        }
        if self.asked.is_none() && state.absent.is_empty() && std::mem::take(&mut state.resubscribe) {
            self.subscribe(state)?;
        }
        let stays = shared.route().broker.is_same_account(&self.route.broker) && self.terms.meet(&shared.terms());
        if stays {
            self.publish(state)?;
        }
        let wake = [state.expire(now), self.catch_up.as_ref().and_then(CatchUp::due)]
            .into_iter()
            .flatten()
            .fold(latest, Instant::min);
        shared.progress.notify_all();
        Ok((stays && !state.closing).then_some(wake))
    }

    /// Acknowledges the messages before this serial number, as far as a catch-up allows.
    fn acknowledge(&mut self, first_unsafe: u64) -> io::Result<()> {
        loop {
            let count = self.held_back.len();
            let is_allowed = |serial| self.catch_up.as_ref().is_none_or(|it| it.may_acknowledge(serial, count));
            let next = self.held_back.pop_front_if(|(serial, _)| *serial < first_unsafe && is_allowed(*serial));
            let Some((serial, packet)) = next else { return Ok(()) };
            self.acknowledged = serial;
            self.unverified += 1;
            self.catch_up.iter_mut().for_each(CatchUp::note_freed);
            self.send(packet)?;
        }
    }

    fn ping(&mut self) -> io::Result<()> {
        self.pings.push_back(self.acknowledged);
        self.unverified = 0;
        self.send(Packet::PingReq)
    }

    fn take_ping_answer(&mut self, state: &mut ConnectionState) {
        let Some(acknowledged) = self.pings.pop_front() else { return };
        self.has_answered_ping = true;
        if self.pings.is_empty()
            && let Some(catch_up) = &mut self.catch_up
            && catch_up.end_round(self.held_back.len(), state.serial, Instant::now())
        {
            self.catch_up = None;
            state.end_catch_up();
        }
        // What came on an earlier connection can come again until the queue has ended.
        let first = if state.caught_up { 0 } else { self.began_after + 1 };
        state.inboxes.values_mut().for_each(|inbox| inbox.handled.forget(&(first..=acknowledged)));
        self.socket.acknowledge_now();
    }

    /// The keep-alive takes a minute to find a broker that hangs, which is too long to hold other outputs back.
    fn note_stall(&self, state: &mut ConnectionState, now: Instant) {
        let was_stalled = std::mem::replace(&mut state.stalled, now >= self.moved + PEER_PATIENCE);
        if state.stalled && !was_stalled {
            let problem = format!("{} has taken nothing for {} s", self.route.broker, PEER_PATIENCE.as_secs());
            state.warn("stalls", &problem);
            state.degrade(&problem);
            state.outboxes.values().for_each(|outbox| outbox.backlog.wake());
        } else if was_stalled && !state.stalled {
            state.mend();
        }
    }

    fn receive(&mut self, state: &mut ConnectionState, frame: Frame) -> io::Result<()> {
        match frame {
            Frame::Oversized(head, size) => self.deliver(state, &head, Some(size))?,
            Frame::Publish(message) => self.deliver(state, &message, None)?,
            // A quota can be free again later, so the message is kept, as if the broker had hung up.
            Frame::PubAck(_, reason @ Reason::QUOTA_EXCEEDED)
            | Frame::PubRec(_, reason @ Reason::QUOTA_EXCEEDED)
            | Frame::Disconnect(reason) => {
                self.last_words = Some(reason);
                return Err(io::Error::other(reason.to_string()));
            }
            Frame::PubAck(pkid, reason) | Frame::PubRec(pkid, reason) if reason.is_failure() => {
                self.publisher.note_refused(state, pkid, reason);
            }
            Frame::PubAck(pkid, _) => {
                self.publisher.note_confirmed(state, pkid);
                self.acknowledge_confirmation();
            }
            Frame::PubRec(pkid, _) => {
                self.publisher.note_received(state, pkid);
                self.send(Packet::PubRel(PubRel::new(pkid)))?;
            }
            Frame::PubComp(pkid) => {
                self.publisher.note_completed(state, pkid);
                self.acknowledge_confirmation();
            }
            Frame::PubRel(pkid) => {
                self.taken.remove(&pkid);
                self.catch_up.iter_mut().for_each(CatchUp::note_freed);
                self.send(Packet::PubComp(PubComp::new(pkid)))?;
            }
            Frame::SubAck(pkid, answer) => self.settle(state, pkid, &answer),
            Frame::PingResp => self.take_ping_answer(state),
            Frame::ConnAck { .. } | Frame::Other => {}
        }
        Ok(())
    }

    /// No packet answers a confirmation, so the next message could wait behind the last one.
    fn acknowledge_confirmation(&self) {
        if !self.publisher.awaits_confirmation() {
            self.socket.acknowledge_now();
        }
    }

    fn deliver(&mut self, state: &mut ConnectionState, message: &Publish, oversized: Option<usize>) -> io::Result<()> {
        state.serial += 1;
        let serial = state.serial;
        if message.qos != QoS::ExactlyOnce || self.taken.insert(message.pkid) {
            let was_kept = self.catch_up.is_some() && message.qos != QoS::AtMostOnce && !message.retain;
            state.inboxes.values_mut().for_each(|inbox| inbox.offer(serial, message, oversized, was_kept));
            if state.absent.iter().any(|path| filter::matches(path, &message.topic)) {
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
    ///
    /// At QoS 1 and 2 a broker cuts the retained set off at the limit of its queue. So a source that reads them first subscribes at
    /// QoS 0, in the same write. That waits for the end of a catch-up, since those messages would overtake older ones.
    fn subscribe(&mut self, state: &mut ConnectionState) -> io::Result<()> {
        let cover = filter::cover(state.inboxes.values().map(|inbox| (inbox.filter.as_str(), inbox.qos)));
        let mut filters = Vec::new();
        let mut for_retained = Vec::new();
        for (path, qos) in &cover {
            let mut needed = state.subscribed.get(path) != Some(qos);
            let mut needs_retained = false;
            for inbox in state.inboxes.values_mut() {
                if inbox.subscription == Subscription::Wanted && filter::overlap(&inbox.filter, path) {
                    inbox.subscription = Subscription::Asked;
                    needed = true;
                    if inbox.lacks_retained_set() && (state.caught_up || *qos == QoS::AtMostOnce) {
                        inbox.has_retained_set = true;
                        needs_retained = *qos != QoS::AtMostOnce;
                    }
                }
            }
            for_retained.extend(needs_retained.then(|| SubscribeFilter::new(path.clone(), QoS::AtMostOnce)));
            filters.extend(needed.then(|| SubscribeFilter::new(path.clone(), *qos)));
        }
        if !for_retained.is_empty() {
            let pkid = self.publisher.next_id();
            self.send(Packet::Subscribe(Subscribe { pkid, filters: for_retained }))?;
        }
        if !filters.is_empty() {
            let pkid = self.publisher.next_id();
            self.asked = Some(Request { pkid, filters: filters.clone() });
            let broker = &self.route.broker;
            let filters =
                filters.into_iter().map(|it| SubscribeFilter::new(broker.subscription(it.path), it.qos)).collect();
            self.send(Packet::Subscribe(Subscribe { pkid, filters }))?;
        }
        let mut earlier = std::mem::take(&mut state.perhaps_subscribed);
        earlier.extend(state.subscribed.keys().cloned());
        let unwanted = earlier.into_iter().filter(|path| !cover.contains_key(path));
        let topics: Vec<String> = unwanted.map(|path| self.route.broker.subscription(path)).collect();
        if !topics.is_empty() {
            let pkid = self.publisher.next_id();
            self.send(Packet::Unsubscribe(Unsubscribe { pkid, topics }))?;
        }
        state.subscribed = cover;
        Ok(())
    }

    fn settle(&mut self, state: &mut ConnectionState, pkid: u16, answer: &[u8]) {
        let Some(request) = self.asked.take_if(|request| request.pkid == pkid) else { return };
        let broker = &self.route.broker;
        let codes = &answer[answer.len().saturating_sub(request.filters.len())..];
        for (SubscribeFilter { path, .. }, code) in request.filters.iter().zip(codes) {
            for inbox in state.inboxes.values_mut().filter(|inbox| filter::overlap(&inbox.filter, path)) {
                let Ok(granted) = rumqttc::qos(*code) else {
                    let cause = (self.terms.version == Version::V5).then(|| format!(": {}", Reason(*code)));
                    let message =
                        || format!("{broker} refused the subscription to {path:?}{}", cause.unwrap_or_default());
                    inbox.context.reporter.warn("refused subscriptions", message);
                    inbox.set(Subscription::Refused, false);
                    // That was no outage, so the broker keeps nothing from it.
                    if state.caught_up {
                        inbox.notify(Notice::CaughtUp);
                    }
                    continue;
                };
                state.has_session = self.shared.persistent;
                let [granted, wanted] = [granted, inbox.qos].map(|qos| qos as u8);
                if granted < wanted {
                    let message = || format!("{broker} grants only QoS {granted} for {path:?}, and not {wanted}");
                    inbox.context.reporter.warn("lowered subscriptions", message);
                }
                match inbox.subscription {
                    Subscription::Wanted => {}
                    Subscription::Asked => inbox.set(Subscription::Fresh, true),
                    _ => inbox.set(Subscription::Settled, true),
                }
            }
        }
    }

    fn publish(&mut self, state: &mut ConnectionState) -> io::Result<()> {
        // A suspect must not be blamed for a connection that would have broken anyway.
        if !state.suspects.is_empty() && !self.has_answered_ping {
            return if self.pings.is_empty() { self.ping() } else { Ok(()) };
        }
        self.publisher.resume(state).into_iter().try_for_each(|packet| self.send(packet))?;
        while self.unsent.len() < CHUNK
            && let Some(packet) = self.publisher.next(state)
        {
            self.send(packet)?;
        }
        Ok(())
    }

    fn send(&mut self, packet: impl Into<Outgoing>) -> io::Result<()> {
        packets::write(self.terms.version, packet.into(), &mut self.unsent)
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
