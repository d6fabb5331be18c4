//! Where a Home Assistant is, and its token: from the call, from its connection, or from the environment.

use crate::connectors::websocket::{self, Server};
use crate::live::tls;
use crate::location::{Location, Url};
use dsm_runtime::{Args, Kind, Parameter, Problem};
use std::fmt;

/// The connection that a call takes if it names no location.
pub(super) const USUAL_CONNECTION: &str = "home_assistant";
const USUAL_PORT: u16 = 8123;
/// The first two are the names that Home Assistant's own command line reads. An add-on is given the third.
const SERVER_VARIABLE: &str = "HASS_SERVER";
const TOKEN_VARIABLE: &str = "HASS_TOKEN";
const ADD_ON_VARIABLE: &str = "SUPERVISOR_TOKEN";
const ADD_ON_ADDRESS: &str = "http://supervisor/core";
/// Stands for an address that waits for `env()`. The network is then only being checked.
const PLACEHOLDER: &str = "http://localhost";

/// The address of a Home Assistant's pages. Its API lies below that.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Address(Url);

impl Address {
    /// Reads an address as a browser shows it.
    fn parse(text: &str) -> Result<Self, Problem> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or_default();
        let url = match scheme.to_ascii_lowercase().as_str() {
            "http" => Url::parse("http", rest, Some(80))?,
            "https" if !cfg!(feature = "tls") => return Err(Problem::new(dsm_net::NO_TLS)),
            "https" => Url::parse("https", rest, Some(443))?,
            _ => {
                let problem = Problem::new("the address of Home Assistant starts with `http://` or `https://`");
                return Err(problem.hint("write it as a browser shows it: \"http://homeassistant.local:8123\""));
            }
        };
        Ok(Self(Url { path: url.path.trim_end_matches('/').into(), ..url }))
    }

    /// That of `ha://host/path` or `has://host/path`, and the path.
    pub fn of_location(location: &Location) -> Result<(Self, String), Problem> {
        let Url { host, port, path, .. } = location.url(Some(USUAL_PORT))?;
        let scheme = if location.is_secure() { "https" } else { "http" };
        Ok((Self(Url { scheme, host, port, path: String::new() }), path))
    }

    /// That of `ha`, `ha_call` or `ha_entity`.
    pub fn from_args(args: &Args<'_>) -> Result<Self, Problem> {
        let given =
            if args.is_given("location") { args.text("location").map(String::from) } else { usual_address(args)? };
        match given {
            Some(text) => Self::parse(&text).map_err(|problem| problem.in_parameter("location")),
            None if args.awaits_env() => Self::parse(PLACEHOLDER),
            None => Err(Problem::new("nothing says where Home Assistant is").hint(format!(
                "write `connection {USUAL_CONNECTION} = \"http://homeassistant.local:8123\" {{ token: env(\"{TOKEN_VARIABLE}\") }};`, \
                 or set {SERVER_VARIABLE} and {TOKEN_VARIABLE}"
            ))),
        }
    }

    pub fn host(&self) -> &str {
        &self.0.host
    }

    /// Whether it is the Supervisor's way to Home Assistant, which an add-on takes.
    pub fn is_supervisor(&self) -> bool {
        Self::parse(ADD_ON_ADDRESS).is_ok_and(|supervisor| supervisor == *self)
    }

    fn api(&self) -> Url {
        let Self(url) = self;
        let path = format!("{}/api/websocket", url.path).trim_start_matches('/').into();
        Url { scheme: if url.scheme == "https" { "wss" } else { "ws" }, path, ..url.clone() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn usual_address(args: &Args<'_>) -> Result<Option<String>, Problem> {
    match variable(args, SERVER_VARIABLE)? {
        Some(address) => Ok(Some(address)),
        None => Ok(variable(args, ADD_ON_VARIABLE)?.map(|_| ADD_ON_ADDRESS.into())),
    }
}

/// An environment variable, read as `env()` reads it, so that no message shows its value.
pub(super) fn variable(args: &Args<'_>, name: &str) -> Result<Option<String>, Problem> {
    let value = args.compiler().0.env(name, Some(""))?;
    Ok(value.as_text().filter(|text| !text.is_empty()).map(String::from))
}

/// All that it takes to log in. Its `Debug` shows the token, and is only for telling logins apart.
#[derive(Clone, Debug)]
pub(super) struct Instance {
    pub address: Address,
    pub server: Server,
    pub token: String,
}

impl Instance {
    pub fn parameters() -> Vec<Parameter> {
        let token = "A long-lived access token. By default it is the environment's `HASS_TOKEN`.";
        vec![Parameter::new("token", Kind::Text, token).secret(), websocket::ping_parameter(), tls::ca_parameter()]
    }

    pub fn from_args(args: &Args<'_>, address: Address) -> Result<Self, Problem> {
        let server = Server {
            url: address.api(),
            headers: Default::default(),
            ca: args.text("ca").map(String::from),
            ping: websocket::ping(args)?,
        };
        if server.request().is_err() || address.0.path.contains(['?', '#']) {
            return Err(Problem::new("the address holds no `?`, `#` or space").in_parameter("location"));
        }
        Ok(Self { token: token(args, &address)?, address, server })
    }
}

fn token(args: &Args<'_>, address: &Address) -> Result<String, Problem> {
    let token = if args.is_given("token") {
        args.text("token").map(String::from)
    } else if address.is_supervisor() {
        variable(args, ADD_ON_VARIABLE)?
    } else {
        variable(args, TOKEN_VARIABLE)?
    };
    match token.as_deref().map(str::trim).filter(|token| !token.is_empty()) {
        Some(token) => Ok(token.into()),
        None if args.awaits_env() => Ok(String::new()),
        None => Err(Problem::new("Home Assistant needs a token").hint(format!(
            "make a long-lived access token in its profile, under Security, and put it in {TOKEN_VARIABLE} or `token:`"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_lies_below_the_address() {
        for (address, api) in [
            ("http://hub:8123/", "ws://hub:8123/api/websocket"),
            ("HTTP://hub\n", "ws://hub:80/api/websocket"),
            (ADD_ON_ADDRESS, "ws://supervisor:80/core/api/websocket"),
        ] {
            assert_eq!(Address::parse(address).unwrap().api().to_string(), api);
        }
        assert!(Address::parse("hub:8123").is_err());
    }
}
