//! A broker's address and the options that say how to log in.

use crate::location::Url;
use dsm_runtime::{Args, Problem};

/// All that decides a connection. It holds a password, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Broker {
    pub host: String,
    pub port: u16,
    pub tls: bool,
    pub ca: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub client_id: Option<String>,
    pub client_cert: Option<String>,
    pub client_key: Option<String>,
    /// A shared subscription has a connection to itself, since nothing would tell its messages from those of another filter.
    pub share: Option<String>,
}

impl Broker {
    /// Reads the options, and checks the location's topic.
    pub fn from_args(args: &Args<'_>, url: &Url, tls: bool) -> Result<Self, Problem> {
        let wrong = |message: &str| Problem::new(message).in_parameter("location");
        let topic = &url.path;
        match () {
            () if topic.is_empty() => {
                return Err(wrong("the location names no topic").hint("write `mqtt://host/topic`"));
            }
            () if !is_sendable(topic) => return Err(wrong("the topic is too long, or holds a control character")),
            () if args.is_given("password") && !args.is_given("user") => {
                return Err(Problem::new("a `password` needs a `user`").in_parameter("password"));
            }
            () => {}
        }
        let text = |name: &'static str| match args.text(name) {
            Some(text) if !is_sendable(text) => {
                Err(Problem::new(format!("`{name}` is too long, or holds a control character")).in_parameter(name))
            }
            text => Ok(text.map(str::to_owned)),
        };
        let host = url.host.to_ascii_lowercase();
        let ca = text("ca")?;
        let user = text("user")?;
        let password = text("password")?;
        let client_id = text("client_id")?;
        let client_cert = text("client_cert")?;
        let client_key = text("client_key")?;
        Ok(Self { host, port: url.port, tls, ca, user, password, client_id, client_cert, client_key, share: None })
    }

    /// A filter as the broker is asked for it.
    pub fn subscription(&self, filter: String) -> String {
        self.share.clone().unwrap_or(filter)
    }

    /// Whether the two differ at most in the password or the key, and so share a connection.
    pub fn is_same_account(&self, other: &Self) -> bool {
        let Self { host, port, tls, ca, user, password: _, client_id, client_cert, client_key: _, share } = self;
        (host, port, tls, ca, user) == (&other.host, &other.port, &other.tls, &other.ca, &other.user)
            && (client_id, client_cert, share) == (&other.client_id, &other.client_cert, &other.share)
    }
}

impl std::fmt::Display for Broker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let scheme = if self.tls { "mqtts" } else { "mqtt" };
        let (open, close) = if self.host.contains(':') { ("[", "]") } else { ("", "") };
        write!(f, "{scheme}://{open}{}{close}:{}", self.host, self.port)
    }
}

/// Whether text is a string that MQTT allows. A broker may hang up on any other.
pub(super) fn is_sendable(text: &str) -> bool {
    let is_noncharacter = |c: char| matches!(c as u32, 0xFDD0..=0xFDEF) || c as u32 & 0xFFFE == 0xFFFE;
    text.len() <= u16::MAX.into() && !text.chars().any(|c| c.is_control() || is_noncharacter(c))
}
