//! A client with a connection and a last will of its own, and no session or backlog. It suits a connector that says all that it
//! has to say again on each connection.

use super::broker::Broker;
use super::dialer::{self, Stream};
use super::frames::{Frame, Frames};
use super::packets::{self, Greeting};
use super::route::Route;
use super::terms::{Terms, Version, Will};
use crate::location::Url;
use bytes::{Bytes, BytesMut};
use dsm_runtime::{Args, Problem, Result};
use rumqttc::{Packet, Publish, QoS, Subscribe, SubscribeFilter};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, timeout, timeout_at};

const ANSWER_TIME: Duration = Duration::from_secs(10);
const KEEP_ALIVE: Duration = Duration::from_secs(30);

/// A broker, and the login there.
pub(crate) struct Account(Broker);

impl Account {
    /// Reads `user:`, `password:` and `ca:`.
    pub fn from_args(args: &Args<'_>, url: Url) -> Result<Self, Problem> {
        let is_secure = url.scheme == "mqtts";
        Broker::from_args(args, &Url { path: "#".into(), ..url }, is_secure).map(Self)
    }

    /// Logs in as this user, unless `user:` has named one.
    pub fn or_login(self, user: Option<String>, password: Option<String>) -> Self {
        match self {
            Self(broker) if broker.user.is_none() && user.is_some() => Self(Broker { user, password, ..broker }),
            account => account,
        }
    }

    /// What tells it from other accounts. It holds the password.
    pub fn identity(&self) -> String {
        let Self(broker) = self;
        format!("{broker} {:?}", [&broker.user, &broker.password, &broker.ca])
    }

    /// Reads the certificates.
    pub fn dialer(&self) -> Result<Dialer> {
        Route::new(&self.0).map(Dialer)
    }
}

/// Opens connections with one account. It displays as the broker.
pub(crate) struct Dialer(Arc<Route>);

impl Dialer {
    /// The broker retains `will` on `will_topic` as soon as the client is dropped, or cut off.
    pub async fn connect(&self, client_id: &str, will_topic: &str, will: &str) -> io::Result<Client> {
        let Route { broker, dialer } = &*self.0;
        let will = Will { topic: will_topic.into(), payload: will.into(), birth: None };
        let terms = Terms { will: Some(will), ..Terms::default() };
        let login = async {
            let (stream, _) = dialer.connect(broker).await?;
            let frames = Frames::new(Version::V3);
            let due = Instant::now() + KEEP_ALIVE;
            let mut client = Client { stream, frames, unsent: BytesMut::new(), unanswered: 0, due };
            let greeting = Greeting { broker, terms: &terms, client_id, persistent: false, keep_alive: 2 * KEEP_ALIVE };
            greeting.write(&mut client.unsent)?;
            client.flush().await?;
            match client.read().await? {
                Frame::ConnAck { code: 0, .. } => Ok(client),
                Frame::ConnAck { code, .. } => Err(io::Error::other(packets::login_refusal(Version::V3, code))),
                _ => Err(io::Error::other("it does not speak MQTT")),
            }
        };
        timeout(ANSWER_TIME, login).await.map_err(|_| no_answer())?.map_err(dialer::explain)
    }
}

impl fmt::Display for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.broker.fmt(f)
    }
}

pub(crate) enum Incoming {
    /// A message that has just been published, and is not one that the broker had retained.
    Live {
        topic: String,
        payload: Bytes,
    },
    Other,
}

pub(crate) struct Client {
    stream: Box<dyn Stream>,
    frames: Frames,
    unsent: BytesMut,
    /// How many pings await their answers.
    unanswered: usize,
    /// When to ping the broker or, if it has been pinged, to give up on it.
    due: Instant,
}

impl Client {
    pub async fn subscribe(&mut self, topics: &[&str]) -> io::Result<()> {
        let filters = topics.iter().map(|topic| SubscribeFilter::new(topic.to_string(), QoS::AtMostOnce)).collect();
        self.queue(Packet::Subscribe(Subscribe { pkid: 1, filters }))?;
        self.flush().await
    }

    /// Publishes these topics and payloads for the broker to retain. A ping follows, whose answer shows that it has read them.
    pub async fn retain(&mut self, messages: Vec<(String, String)>) -> io::Result<()> {
        let needs_ping = !messages.is_empty();
        for (topic, payload) in messages {
            self.queue(Packet::Publish(Publish { retain: true, ..Publish::new(topic, QoS::AtMostOnce, payload) }))?;
        }
        if needs_ping {
            self.ping()?;
        }
        self.flush().await
    }

    /// Whether the broker has read all that was published.
    pub fn is_settled(&self) -> bool {
        self.unanswered == 0
    }

    /// The connection is kept alive only while this is awaited. It can be cancelled.
    pub async fn next(&mut self) -> io::Result<Incoming> {
        match timeout_at(self.due, self.read()).await.ok().transpose()? {
            Some(Frame::Publish(Publish { topic, payload, retain: false, .. })) => {
                return Ok(Incoming::Live { topic, payload });
            }
            Some(Frame::PingResp) => {
                self.unanswered = self.unanswered.saturating_sub(1);
                self.due = Instant::now() + if self.is_settled() { KEEP_ALIVE } else { ANSWER_TIME };
            }
            Some(_) => {}
            None if self.is_settled() => {
                self.ping()?;
                self.flush().await?;
            }
            None => return Err(no_answer()),
        }
        Ok(Incoming::Other)
    }

    fn ping(&mut self) -> io::Result<()> {
        if self.is_settled() {
            self.due = Instant::now() + ANSWER_TIME;
        }
        self.unanswered += 1;
        self.queue(Packet::PingReq)
    }

    fn queue(&mut self, packet: Packet) -> io::Result<()> {
        packets::write(Version::V3, packet.into(), &mut self.unsent)
    }

    async fn flush(&mut self) -> io::Result<()> {
        let writing = async {
            self.stream.write_all_buf(&mut self.unsent).await?;
            self.stream.flush().await
        };
        timeout(ANSWER_TIME, writing).await.map_err(|_| no_answer())?
    }

    async fn read(&mut self) -> io::Result<Frame> {
        loop {
            if let Some(frame) = self.frames.next().map_err(|_| io::Error::other("it does not speak MQTT"))? {
                return Ok(frame);
            }
            self.frames.bytes.reserve(1 << 10);
            if self.stream.read_buf(&mut self.frames.bytes).await? == 0 {
                return Err(io::Error::other("it hung up"));
            }
        }
    }
}

fn no_answer() -> io::Error {
    io::Error::other("it does not answer")
}
