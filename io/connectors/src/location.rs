//! The one place where a location's text chooses a connector.

use dsm_runtime::{Args, Problem};
use std::fmt;
use std::net::Ipv6Addr;
use std::path::PathBuf;

/// The kinds of network location, each with its usual port.
const SCHEMES: &[(&str, Option<u16>)] = &[
    ("tcp", None),
    ("udp", None),
    ("http", Some(80)),
    ("https", Some(443)),
    ("mqtt", Some(1883)),
    ("mqtts", Some(8883)),
    ("kafka", Some(9092)),
];

/// The options that suit only some locations, with their [kinds](Location::kind).
const OPTIONS: &[(&str, &[&str])] = &[
    ("append", &["file", "-"]),
    ("follow", &["file", "kafka"]),
    ("listen", &["tcp", "udp"]),
    ("token", &["http", "https"]),
    ("headers", &["http", "https"]),
    ("qos", &["mqtt", "mqtts"]),
    ("user", &["mqtt", "mqtts", "kafka"]),
    ("password", &["mqtt", "mqtts", "kafka"]),
    ("client_id", &["mqtt", "mqtts"]),
    ("retain", &["mqtt", "mqtts"]),
    ("retained", &["mqtt", "mqtts"]),
    ("ca", &["mqtts", "https", "kafka"]),
    ("tls", &["kafka"]),
    ("settings", &["kafka"]),
    ("key", &["kafka"]),
    ("start", &["kafka"]),
    ("partition_idle", &["kafka"]),
    ("rejects", &["kafka"]),
    ("expire", &["tcp", "udp", "http", "https", "mqtt", "mqtts"]),
];

/// Where records come from or go to.
#[derive(Debug, PartialEq)]
pub(super) enum Location {
    /// Standard input or output.
    Standard,
    /// A file or, as an input, a glob.
    Path(PathBuf),
    /// A peer, or an address to listen on.
    Network(Url),
    /// It waits for `env()`, so the network is only being checked, and any option may turn out to apply.
    Pending,
}

impl Location {
    /// Reads the parameter `location`, and refuses the options that do not apply to it.
    pub fn from_args(args: &Args<'_>, standard: &str) -> Result<Self, Problem> {
        let Some(text) = args.text("location") else { return Ok(Self::Pending) };
        let location = Self::parse(text, standard).map_err(|problem| problem.in_parameter("location"))?;
        location.check_options(args)?;
        Ok(location)
    }

    fn parse(text: &str, standard: &str) -> Result<Self, Problem> {
        let is_scheme =
            |scheme: &str| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
        match text.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) {
            Some((scheme, rest)) => Url::parse(scheme, rest).map(Self::Network),
            None if text.is_empty() => {
                Err(Problem::new("the location is empty").hint("give a file, or `-` for a standard stream"))
            }
            None if text == "-" || text == standard => Ok(Self::Standard),
            None => Ok(Self::Path(text.into())),
        }
    }

    /// `-`, `file` or the scheme.
    fn kind(&self) -> &str {
        match self {
            Self::Standard => "-",
            Self::Path(_) | Self::Pending => "file",
            Self::Network(url) => url.scheme,
        }
    }

    pub fn check_options(&self, args: &Args<'_>) -> Result<(), Problem> {
        let what = match self {
            Self::Standard => "a standard stream".into(),
            Self::Path(_) => "a file".into(),
            Self::Network(url) => format!("`{}://`", url.scheme),
            Self::Pending => return Ok(()),
        };
        let mut foreign = OPTIONS.iter().filter(|(_, kinds)| !kinds.contains(&self.kind()));
        foreign.try_for_each(|(option, _)| refuse_options(args, &[option], &what))
    }
}

/// Fails if one of these options is given. `what` names the location, as in "a file".
pub(super) fn refuse_options(args: &Args<'_>, options: &[&str], what: &str) -> Result<(), Problem> {
    match options.iter().find(|option| args.is_given(option)) {
        Some(option) => Err(Problem::new(format!("`{option}` does not apply to {what}")).in_parameter(option)),
        None => Ok(()),
    }
}

/// `scheme://host:port/path`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Url {
    pub scheme: &'static str,
    /// A name or an address, without brackets.
    pub host: String,
    pub port: u16,
    /// All that follows the first `/`, as it was written: `#`, `+` and `?` are ordinary characters.
    pub path: String,
}

impl Url {
    /// `rest` is what follows `://`.
    pub fn parse(scheme: &str, rest: &str) -> Result<Self, Problem> {
        let Some(&(scheme, usual_port)) = SCHEMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(scheme)) else {
            let known: Vec<_> = SCHEMES.iter().map(|(known, _)| format!("`{known}://`")).collect();
            let hint = format!("give a file, `-` for a standard stream, or one of {}", known.join(", "));
            return Err(Problem::new(format!("unknown kind of location `{scheme}://`")).hint(hint));
        };
        if !cfg!(feature = "tls") && matches!(scheme, "mqtts" | "https") {
            return Err(Problem::new(dsm_net::NO_TLS));
        }
        let refuse = |cause: &str| {
            Problem::new(cause).hint(format!("write it as `{scheme}://host:9000`, or `{scheme}://[::1]:9000`"))
        };
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        if authority.contains('@') {
            return Err(Problem::new("a location holds no user or password").hint("give them as options"));
        }
        let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|port| *port > 0)),
            None => (authority, usual_port),
        };
        let is_name = |host: &&str| {
            !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        };
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(address) => Some(address).filter(|address| address.parse::<Ipv6Addr>().is_ok()),
            None => Some(host).filter(is_name),
        };
        let host = host.ok_or_else(|| refuse("the location needs a host's name or address"))?;
        let port = port.ok_or_else(|| refuse("the location needs a port from 1 to 65535"))?;
        Ok(Self { scheme, host: host.into(), port, path: path.into() })
    }

    /// `host:port`, as a socket takes it.
    pub fn authority(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.path.is_empty() { "" } else { "/" };
        write!(f, "{}://{}{slash}{}", self.scheme, self.authority(), self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_taken_apart() {
        let shown = |scheme, rest| Url::parse(scheme, rest).ok().map(|url| url.to_string());
        assert_eq!(shown("MQTT", "hub/a/+/#").as_deref(), Some("mqtt://hub:1883/a/+/#"));
        assert_eq!(shown("http", "[::1]/a:b").as_deref(), Some("http://[::1]:80/a:b"));
        assert_eq!(Url::parse("tcp", "[::1]:7").unwrap().host, "::1");
        for rest in ["hub", ":7", "hub:0", "hub:70000", "::1:7", "[hub]:7", "me@hub:7"] {
            assert_eq!(shown("tcp", rest), None, "{rest}");
        }
    }
}
