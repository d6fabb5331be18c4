//! Writes the packets that differ between the versions of MQTT, and knows what a broker of version 5 says that it takes.

use super::broker::Broker;
use super::reason::Reason;
use super::terms::{Terms, Version, Will};
use bytes::BytesMut;
use rumqttc::v5::mqttbytes::{self, v5};
use rumqttc::{Connect, LastWill, Login, Packet, Publish, QoS, Subscribe, Unsubscribe};
use std::io;
use std::time::Duration;

/// How many unacknowledged messages a broker of version 5 may send. Without a limit, a crowded source could not slow it down.
const RECEIVE_MAXIMUM: u16 = 20;

/// A packet to write.
pub(super) struct Outgoing {
    pub packet: Packet,
    /// For a message, how much longer it is worth delivering.
    pub time_left: Option<Duration>,
}

impl From<Packet> for Outgoing {
    fn from(packet: Packet) -> Self {
        Self { packet, time_left: None }
    }
}

/// What a broker takes. One of version 3.1.1 does not say.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// The most unconfirmed messages.
    pub window: usize,
    /// The longest silence, if it is not the one that was asked for.
    pub keep_alive: Option<Duration>,
    qos: u8,
    retains: bool,
    packet_bytes: usize,
}

impl Limits {
    pub fn of(properties: Option<&v5::ConnAckProperties>) -> Self {
        let keep_alive = properties.and_then(|it| it.server_keep_alive).filter(|seconds| *seconds > 0);
        Self {
            window: properties.and_then(|it| it.receive_max).unwrap_or(u16::MAX).max(1).into(),
            keep_alive: keep_alive.map(|seconds| Duration::from_secs(seconds.into())),
            qos: properties.and_then(|it| it.max_qos).unwrap_or(2),
            retains: properties.and_then(|it| it.retain_available) != Some(0),
            packet_bytes: properties.and_then(|it| it.max_packet_size).map_or(usize::MAX, |bytes| bytes as usize),
        }
    }

    /// Why the broker would hang up on this message.
    pub fn refusal(&self, message: &Publish, time_left: Option<Duration>) -> Option<Reason> {
        if message.qos as u8 > self.qos {
            return Some(Reason::QOS_NOT_SUPPORTED);
        }
        if message.retain && !self.retains {
            return Some(Reason::RETAIN_NOT_SUPPORTED);
        }
        let is_too_large =
            self.packet_bytes < usize::MAX && message_5(message.clone(), time_left).size() > self.packet_bytes;
        is_too_large.then_some(Reason::PACKET_TOO_LARGE)
    }
}

/// What a CONNECT says.
pub(super) struct Greeting<'a> {
    pub broker: &'a Broker,
    pub terms: &'a Terms,
    pub client_id: &'a str,
    pub persistent: bool,
    pub keep_alive: Duration,
}

impl Greeting<'_> {
    pub fn write(self, out: &mut BytesMut) -> io::Result<()> {
        let Self { broker, terms, client_id, persistent, keep_alive } = self;
        let keep_alive = keep_alive.as_secs() as u16;
        let login = broker.user.as_ref().map(|user| (user, broker.password.clone().unwrap_or_default()));
        if terms.version == Version::V3 {
            let connect = Connect {
                keep_alive,
                clean_session: !persistent,
                last_will: terms.will.as_ref().map(|will| LastWill::new(&will.topic, &*will.payload, Will::QOS, true)),
                login: login.map(|(user, password)| Login::new(user, password)),
                ..Connect::new(client_id)
            };
            return write(Version::V3, Packet::Connect(connect).into(), out);
        }
        let properties = v5::ConnectProperties {
            session_expiry_interval: persistent.then(|| terms.session_expiry.unwrap_or(u32::MAX)),
            receive_maximum: Some(RECEIVE_MAXIMUM),
            ..v5::ConnectProperties::new()
        };
        let connect = v5::Connect {
            keep_alive,
            client_id: client_id.into(),
            clean_start: !persistent,
            properties: Some(properties),
        };
        let will = terms.will.as_ref();
        let will = will.map(|will| v5::LastWill::new(&will.topic, &*will.payload, qos_5(Will::QOS), true, None));
        let login = login.map(|(user, password)| v5::Login::new(user, password));
        connect.write(&will, &login, out).map(drop).map_err(io::Error::other)
    }
}

/// An acknowledgement, a ping and a goodbye have the same bytes in both versions.
pub(super) fn write(version: Version, outgoing: Outgoing, out: &mut BytesMut) -> io::Result<()> {
    let packet = match (version, outgoing.packet) {
        (Version::V5, Packet::Publish(message)) => v5::Packet::Publish(message_5(message, outgoing.time_left)),
        (Version::V5, Packet::Subscribe(Subscribe { pkid, filters })) => {
            let filters = filters.into_iter().map(|filter| v5::Filter::new(filter.path, qos_5(filter.qos))).collect();
            v5::Packet::Subscribe(v5::Subscribe { pkid, filters, properties: None })
        }
        (Version::V5, Packet::Unsubscribe(Unsubscribe { pkid, topics })) => {
            v5::Packet::Unsubscribe(v5::Unsubscribe { pkid, filters: topics, properties: None })
        }
        (_, packet) => return packet.write(out, usize::MAX).map(drop).map_err(io::Error::other),
    };
    packet.write(out, None).map(drop).map_err(io::Error::other)
}

fn message_5(message: Publish, time_left: Option<Duration>) -> v5::Publish {
    let Publish { dup, qos, retain, topic, pkid, payload } = message;
    // To some brokers 0 means that it never expires.
    let seconds = time_left.map(|left| (left.as_secs_f64().ceil() as u32).max(1));
    let properties = seconds.map(|_| v5::PublishProperties { message_expiry_interval: seconds, ..Default::default() });
    v5::Publish { dup, qos: qos_5(qos), retain, topic: topic.into(), pkid, payload, properties }
}

fn qos_5(qos: QoS) -> mqttbytes::QoS {
    match qos {
        QoS::AtMostOnce => mqttbytes::QoS::AtMostOnce,
        QoS::AtLeastOnce => mqttbytes::QoS::AtLeastOnce,
        QoS::ExactlyOnce => mqttbytes::QoS::ExactlyOnce,
    }
}

/// Why a broker refused the login, by the code in its CONNACK. The codes of 3.1.1 lie below those of 5.
pub(super) fn login_refusal(version: Version, code: u8) -> String {
    match (code, version) {
        (1 | 0x84, Version::V5) => "it does not speak MQTT 5: leave out `version`".into(),
        (1 | 0x84, Version::V3) => "it does not speak MQTT 3.1.1: try `version: 5`".into(),
        (2, _) => "it refused the client id".into(),
        (3, _) => "it is out of service".into(),
        (4 | 5 | 0x86 | 0x87, _) => "it refused the login: check `user` and `password`".into(),
        _ => format!("it refused the connection: {}", Reason(code)),
    }
}
