//! Cuts a broker's bytes into packets, and passes over the payload of an oversized message without holding it.
//!
//! Reason codes are read here as the bytes that they are. The crate takes one that it does not expect for a broken packet, and
//! cannot read a DISCONNECT that has no properties. Mosquitto sends both.

use super::MESSAGE_LIMIT;
use super::reason::Reason;
use super::terms::Version;
use bytes::{Buf, Bytes, BytesMut};
use rumqttc::mqttbytes::{Error, PacketType, check, qos};
use rumqttc::v5::mqttbytes::v5;
use rumqttc::{Packet, Publish, QoS};

pub(super) enum Frame {
    ConnAck {
        session_present: bool,
        code: u8,
        properties: Option<Box<v5::ConnAckProperties>>,
    },
    Publish(Publish),
    /// A message without its payload, and its size.
    Oversized(Publish, usize),
    PubAck(u16, Reason),
    PubRec(u16, Reason),
    PubRel(u16),
    PubComp(u16),
    /// Its bytes end with a reason code for each filter.
    SubAck(u16, Bytes),
    PingResp,
    Disconnect(Reason),
    Other,
}

pub(super) struct Frames {
    version: Version,
    pub bytes: BytesMut,
    /// What is still to come of an oversized message.
    skip: usize,
}

impl Frames {
    pub fn new(version: Version) -> Self {
        Self { version, bytes: BytesMut::new(), skip: 0 }
    }

    pub fn next(&mut self) -> Result<Option<Frame>, Error> {
        let skipped = self.skip.min(self.bytes.len());
        self.bytes.advance(skipped);
        self.skip -= skipped;
        match check(self.bytes.iter(), MESSAGE_LIMIT) {
            Ok(header) => {
                let packet = self.bytes.split_to(header.frame_length());
                read(self.version, header.packet_type()?, packet).map(Some)
            }
            Err(Error::InsufficientBytes(_)) => Ok(None),
            Err(Error::PayloadSizeLimitExceeded(size)) if self.bytes[0] >> 4 == 3 => {
                Ok(self.head(size, qos(self.bytes[0] >> 1 & 3)?))
            }
            Err(error) => Err(error),
        }
    }

    /// The topic and packet id of an oversized message, once they have come.
    fn head(&mut self, size: usize, qos: QoS) -> Option<Frame> {
        let start = header_length(&self.bytes)?;
        let end = start + 2 + usize::from(number(&self.bytes, start)?);
        let mut head = Publish::new(String::from_utf8_lossy(self.bytes.get(start + 2..end)?), qos, []);
        head.retain = self.bytes[0] & 1 == 1;
        head.pkid = if qos == QoS::AtMostOnce { 0 } else { number(&self.bytes, end)? };
        self.skip = start + size;
        Some(Frame::Oversized(head, size))
    }
}

fn header_length(packet: &[u8]) -> Option<usize> {
    Some(2 + packet[1..].iter().position(|byte| byte & 0x80 == 0)?)
}

fn number(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn read(version: Version, kind: PacketType, mut packet: BytesMut) -> Result<Frame, Error> {
    let body = &packet[header_length(&packet).ok_or(Error::MalformedPacket)?..];
    let pkid = || number(body, 0).ok_or(Error::MalformedPacket);
    let reason_at = |at: usize| body.get(at).copied().map(Reason).unwrap_or_default();
    Ok(match kind {
        PacketType::Publish => Frame::Publish(read_message(version, packet)?),
        PacketType::PubAck => Frame::PubAck(pkid()?, reason_at(2)),
        PacketType::PubRec => Frame::PubRec(pkid()?, reason_at(2)),
        PacketType::PubRel => Frame::PubRel(pkid()?),
        PacketType::PubComp => Frame::PubComp(pkid()?),
        PacketType::SubAck => Frame::SubAck(pkid()?, Bytes::copy_from_slice(&body[2..])),
        PacketType::PingResp => Frame::PingResp,
        PacketType::Disconnect => Frame::Disconnect(reason_at(0)),
        PacketType::ConnAck => {
            let &[flags, code] = body.first_chunk().ok_or(Error::MalformedPacket)?;
            let mut properties = None;
            if version == Version::V5 && code == 0 {
                let Ok(v5::Packet::ConnAck(answer)) = v5::Packet::read(&mut packet, None) else {
                    return Err(Error::MalformedPacket);
                };
                properties = answer.properties.map(Box::new);
            }
            Frame::ConnAck { session_present: flags & 1 == 1, code, properties }
        }
        _ => Frame::Other,
    })
}

/// The properties of MQTT 5 are dropped.
fn read_message(version: Version, mut packet: BytesMut) -> Result<Publish, Error> {
    if version == Version::V3 {
        let Packet::Publish(message) = Packet::read(&mut packet, MESSAGE_LIMIT)? else {
            return Err(Error::MalformedPacket);
        };
        return Ok(message);
    }
    let Ok(v5::Packet::Publish(message)) = v5::Packet::read(&mut packet, None) else {
        return Err(Error::MalformedPacket);
    };
    let v5::Publish { dup, retain, pkid, payload, .. } = message;
    let topic = String::from_utf8_lossy(&message.topic).into_owned();
    Ok(Publish { dup, qos: qos(message.qos as u8)?, retain, topic, pkid, payload })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(version: Version, bytes: &[u8]) -> Frames {
        Frames { bytes: bytes.into(), ..Frames::new(version) }
    }

    #[test]
    fn short_forms_and_unlisted_reason_codes_are_read() {
        let mut frames = frames(Version::V5, &[0x40, 3, 0, 21, 0x95, 0xE0, 1, 0x8E, 0xE0, 0]);
        assert!(matches!(frames.next(), Ok(Some(Frame::PubAck(21, Reason(0x95))))));
        assert!(matches!(frames.next(), Ok(Some(Frame::Disconnect(Reason(0x8E))))));
        assert!(matches!(frames.next(), Ok(Some(Frame::Disconnect(Reason(0))))));
    }

    #[test]
    fn no_bytes_cause_a_panic() {
        let mut random = fastrand::Rng::with_seed(5);
        for round in 0..50_000 {
            let length = random.u8(..12);
            let small = |random: &mut fastrand::Rng| if random.bool() { random.u8(..4) } else { random.u8(..44) };
            let mut bytes = vec![random.u8(..), length];
            bytes.extend((0..length).map(|_| small(&mut random)));
            let mut frames = frames([Version::V3, Version::V5][round % 2], &bytes);
            assert!(!matches!(frames.next(), Ok(None)), "{bytes:?} is a whole packet");
        }
    }
}
