//! Where records come from or go to. A location's scheme chooses its connector.

use crate::connector::Connector;
use crate::live::STANDARD_INPUT;
use crate::registry;
use dsm_formats::Direction;
use dsm_runtime::{Args, Problem};
use std::fmt;
use std::net::Ipv6Addr;

/// How a location begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scheme {
    /// With no scheme.
    Path,
    /// It is `-`, or the device of that standard stream.
    Standard,
    /// With this name and `://`.
    Plain(&'static str),
    /// The same, for a protocol that needs the feature `tls`.
    Secure(&'static str),
}

impl Scheme {
    /// What stands before `://`.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Plain(name) | Self::Secure(name) => Some(name),
            Self::Path | Self::Standard => None,
        }
    }

    pub fn is_secure(self) -> bool {
        matches!(self, Self::Secure(_))
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path => f.write_str("a file"),
            Self::Standard => f.write_str("a standard stream"),
            Self::Plain(name) | Self::Secure(name) => write!(f, "`{name}://`"),
        }
    }
}

/// A location, and the connector that serves it.
pub(crate) struct Location {
    pub connector: &'static dyn Connector,
    pub scheme: Scheme,
    /// What follows `://`, or all of a path. The connector says what it means.
    pub rest: String,
}

impl Location {
    /// Reads the parameter `location`, and refuses the options of other connectors. There is none while it waits for
    /// `env()`: the network is then only being checked, and any option may turn out to apply.
    pub fn from_args(args: &Args<'_>, direction: Direction) -> Result<Option<Self>, Problem> {
        let implied = match direction {
            Direction::In => registry::connectors().find_map(|it| it.implied_location(args).transpose()).transpose()?,
            Direction::Out => None,
        };
        let Some(text) = implied.as_deref().or(args.text("location")) else { return Ok(None) };
        let location = Self::parse(text, direction).map_err(|problem| problem.in_parameter("location"))?;
        registry::refuse_foreign_options(args, &location, direction)?;
        Ok(Some(location))
    }

    /// Finds the connector of a location, and looks at no options.
    pub fn parse(text: &str, direction: Direction) -> Result<Self, Problem> {
        if text.is_empty() {
            return Err(Problem::new("the location is empty").hint("give a file, or `-` for a standard stream"));
        }
        let device = if direction == Direction::In { STANDARD_INPUT } else { "/dev/stdout" };
        let is_scheme = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
        let url = text.split_once("://").filter(|(name, _)| is_scheme(name));
        let fits = |scheme: Scheme| match url {
            Some((name, _)) => scheme.name().is_some_and(|known| known.eq_ignore_ascii_case(name)),
            None if text == "-" || text == device => scheme == Scheme::Standard,
            None => scheme == Scheme::Path,
        };
        let (name, rest) = url.unwrap_or(("", text));
        let found = registry::schemes().find(|(scheme, _)| fits(*scheme));
        let (scheme, connector) = found.ok_or_else(|| unknown_scheme(name))?;
        if scheme.is_secure() && !cfg!(feature = "tls") {
            return Err(Problem::new(dsm_net::NO_TLS));
        }
        Ok(Self { connector, scheme, rest: rest.into() })
    }

    pub fn is_secure(&self) -> bool {
        self.scheme.is_secure()
    }

    /// Reads it as a host, a port and a path. Without a `usual_port`, it must give one.
    pub fn url(&self, usual_port: Option<u16>) -> Result<Url, Problem> {
        let scheme = self.scheme.name().unwrap_or_default();
        Url::parse(scheme, &self.rest, usual_port).map_err(|problem| problem.in_parameter("location"))
    }

    /// Reads it as a host and a port, with nothing after them.
    pub fn socket_address(&self) -> Result<Url, Problem> {
        let url = self.url(None)?;
        if !url.path.is_empty() {
            return Err(Problem::new(format!("a {} location has no path", self.scheme)).in_parameter("location"));
        }
        Ok(url)
    }

    pub fn unreadable(&self) -> Problem {
        Problem::new(format!("`in` cannot read {}", self.scheme)).in_parameter("location")
    }

    pub fn unwritable(&self) -> Problem {
        Problem::new(format!("`out` cannot write to {}", self.scheme)).in_parameter("location")
    }
}

/// The cargo feature of a scheme whose connector a build can lack.
fn feature_of(scheme: &str) -> Option<&'static str> {
    match scheme {
        "bacnet" => Some("bacnet"),
        "modbus" | "modbus+rtu" => Some("modbus"),
        "postgres" | "postgresql" => Some("postgres"),
        "sqlite" => Some("sqlite"),
        "ws" | "wss" | "ha" | "has" => Some("websocket"),
        _ => None,
    }
}

fn unknown_scheme(name: &str) -> Problem {
    if let Some(feature) = feature_of(name) {
        return dsm_runtime::needs_feature(&format!("`{name}://`"), feature);
    }
    let known = registry::schemes().map(|(scheme, _)| scheme).filter(|scheme| scheme.name().is_some());
    let known: Vec<String> = known.map(|scheme| scheme.to_string()).collect();
    let hint = format!("give a file, `-` for a standard stream, or one of {}", known.join(", "));
    Problem::new(format!("unknown kind of location `{name}://`")).hint(hint)
}

/// `scheme://host:port/path`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Url {
    pub scheme: &'static str,
    /// A name or an address, without brackets.
    pub host: String,
    pub port: u16,
    /// All that follows the first `/`, as it was written: `#`, `+` and `?` are ordinary characters.
    pub path: String,
}

impl Url {
    /// `rest` is what follows `://`.
    pub fn parse(scheme: &'static str, rest: &str, usual_port: Option<u16>) -> Result<Self, Problem> {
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
        let parsed = |text: &str, usual_port| Location::parse(text, Direction::In).and_then(|it| it.url(usual_port));
        assert_eq!(parsed("MQTT://hub/a/+/#", Some(1883)).unwrap().to_string(), "mqtt://hub:1883/a/+/#");
        assert_eq!(parsed("http://[::1]/a:b", Some(80)).unwrap().to_string(), "http://[::1]:80/a:b");
        assert_eq!(parsed("tcp://[::1]:7", None).unwrap().host, "::1");
        for rest in ["hub", ":7", "hub:0", "hub:70000", "::1:7", "[hub]:7", "me@hub:7"] {
            assert!(parsed(&format!("tcp://{rest}"), None).is_err(), "{rest}");
        }
    }
}
