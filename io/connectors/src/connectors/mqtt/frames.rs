//! Cuts a broker's bytes into packets, and passes over the payload of an oversized message without holding it.

use super::MESSAGE_LIMIT;
use bytes::{Buf, BytesMut};
use rumqttc::mqttbytes::{Error, check, qos};
use rumqttc::{Packet, Publish, QoS};

pub(super) enum Frame {
    Packet(Packet),
    /// A message without its payload, and its size.
    Oversized(Publish, usize),
}

#[derive(Default)]
pub(super) struct Frames {
    pub bytes: BytesMut,
    /// What is still to come of an oversized message.
    skip: usize,
}

impl Frames {
    pub fn next(&mut self) -> Result<Option<Frame>, Error> {
        let skipped = self.skip.min(self.bytes.len());
        self.bytes.advance(skipped);
        self.skip -= skipped;
        match check(self.bytes.iter(), MESSAGE_LIMIT) {
            Ok(_) => Packet::read(&mut self.bytes, MESSAGE_LIMIT).map(|packet| Some(Frame::Packet(packet))),
            Err(Error::InsufficientBytes(_)) => Ok(None),
            Err(Error::PayloadSizeLimitExceeded(size)) if self.bytes[0] >> 4 == 3 => {
                Ok(self.head(size, qos(self.bytes[0] >> 1 & 3)?))
            }
            Err(error) => Err(error),
        }
    }

    /// The topic and packet id of an oversized message, once they have come.
    fn head(&mut self, size: usize, qos: QoS) -> Option<Frame> {
        let start = 2 + self.bytes[1..].iter().position(|byte| byte & 0x80 == 0)?;
        let number = |at: usize| Some(u16::from_be_bytes(*self.bytes.get(at..)?.first_chunk()?));
        let end = start + 2 + usize::from(number(start)?);
        let mut head = Publish::new(String::from_utf8_lossy(self.bytes.get(start + 2..end)?), qos, []);
        head.retain = self.bytes[0] & 1 == 1;
        head.pkid = if qos == QoS::AtMostOnce { 0 } else { number(end)? };
        self.skip = start + size;
        Some(Frame::Oversized(head, size))
    }
}
