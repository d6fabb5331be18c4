//! The reason codes of MQTT 5. Those of a subscription are the same in 3.1.1, as far as that has them.

use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Reason(pub u8);

impl Reason {
    pub const PACKET_TOO_LARGE: Self = Self(0x95);
    pub const QUOTA_EXCEEDED: Self = Self(0x97);
    pub const RETAIN_NOT_SUPPORTED: Self = Self(0x9A);
    pub const QOS_NOT_SUPPORTED: Self = Self(0x9B);

    pub fn is_failure(self) -> bool {
        self.0 >= 0x80
    }

    /// Whether a broker that hangs up for it would have done so whatever was published.
    pub fn is_no_fault_of_a_message(self) -> bool {
        matches!(self.0, 0x00 | 0x88 | 0x89 | 0x8B | 0x8D | 0x8E | 0x98 | 0x9C | 0x9D | 0x9F | 0xA0)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.0 {
            0x81 | 0x82 => "it found a packet malformed",
            0x84 => "it does not speak this version of MQTT",
            0x85 => "the client id is not valid",
            0x86 => "the user or the password is wrong",
            0x87 => "not authorised",
            0x88 => "it is out of service",
            0x89 => "it is busy",
            0x8A => "the client is banned",
            0x8B => "it is shutting down",
            0x8C => "it wants another method of login",
            0x8D => "it heard nothing for too long",
            0x8E => "another client has taken the session over",
            0x8F => "the topic filter is not valid",
            0x90 => "the topic is not valid",
            0x91 => "the packet id is in use",
            0x93 => "too many messages were on their way",
            0x95 => "the message is too large",
            0x96 => "the messages come too fast",
            0x97 => "a quota is used up",
            0x98 => "an administrator has ended the connection",
            0x99 => "the payload is not of the right format",
            0x9A => "it retains no messages",
            0x9B => "it does not take that QoS",
            0x9C | 0x9D => "another server is to be used",
            0x9E => "it has no shared subscriptions",
            0x9F => "the connections come too fast",
            0xA0 => "the connection has lasted too long",
            0xA2 => "it takes no wildcards",
            _ => "it names no cause",
        };
        write!(f, "{cause} (0x{:02X})", self.0)
    }
}
