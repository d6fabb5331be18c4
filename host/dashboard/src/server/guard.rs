//! Where the dashboard may listen, and whom it answers.

use super::ErrorReply;
use dsm_net::http::{self, Request};
use hyper::body::Body;
use hyper::{Method, StatusCode};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

/// Guesses are not slowed down, so a token must be too long to guess.
const SHORTEST_TOKEN: usize = 16;

/// Why the dashboard does not listen.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ListenError {
    #[error("write a port, such as 8080, or HOST:PORT")]
    NoPort,
    #[error("that host is not known")]
    UnknownHost,
    #[error("other machines could read the data there, so it needs a token")]
    NeedsToken,
    #[error("the token needs at least {SHORTEST_TOKEN} characters; `openssl rand -hex 16` makes one")]
    ShortToken,
    /// One of the names under which it is reached has a port, a path or a wildcard.
    #[error("{0}: write only the name, such as hub.local")]
    BadHostName(String),
    #[error(transparent)]
    Failed(dsm_runtime::Error),
}

pub struct Guard {
    token: String,
    /// No token was given, so this one is random, and `/healthz` and `/metrics` are open. That is only so on loopback.
    is_random: bool,
    hosts: Vec<String>,
}

fn random_token() -> Result<String, ListenError> {
    let mut bytes = [0; 16];
    let failed = |error| ListenError::Failed(dsm_runtime::Error::new(format!("cannot make a token: {error}")));
    getrandom::fill(&mut bytes).map_err(failed)?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

fn refuse(status: StatusCode, cause: &str) -> Result<(), ErrorReply> {
    Err((status, cause.into()))
}

impl Guard {
    /// Also gives the address to listen on. A name is looked up once, so that what is checked is what is bound.
    pub fn new(text: &str, token: Option<String>, hosts: &[String]) -> Result<(SocketAddr, Self), ListenError> {
        let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
        let port = port.parse::<u16>().ok().filter(|_| !host.contains('/'));
        let port = port.ok_or(ListenError::NoPort)?;
        let address = if host.is_empty() || host.eq_ignore_ascii_case("localhost") {
            (Ipv4Addr::LOCALHOST, port).into()
        } else {
            let found = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
            found.ok_or(ListenError::UnknownHost)?
        };
        if token.is_none() && !address.ip().to_canonical().is_loopback() {
            return Err(ListenError::NeedsToken);
        }
        if token.as_ref().is_some_and(|token| token.len() < SHORTEST_TOKEN) {
            return Err(ListenError::ShortToken);
        }
        if let Some(name) = hosts.iter().find(|name| name.is_empty() || name.contains([':', '/', '*'])) {
            return Err(ListenError::BadHostName(name.clone()));
        }
        let hosts = hosts.iter().cloned().chain((!host.is_empty()).then(|| host.into())).collect();
        let is_random = token.is_none();
        let token = token.map_or_else(random_token, Ok)?;
        Ok((address, Self { token, is_random, hosts }))
    }

    /// The token, if the user has no other way to know it.
    pub fn random_token(&self) -> Option<&str> {
        self.is_random.then_some(&self.token)
    }

    /// What every request must pass.
    pub fn admit(&self, request: &Request) -> Result<(), ErrorReply> {
        if !http::is_for_us(request, &self.hosts) {
            refuse(StatusCode::MISDIRECTED_REQUEST, "the dashboard is not served under this host name; see --http-host")
        } else if ![Method::GET, Method::HEAD].contains(request.method()) {
            refuse(StatusCode::METHOD_NOT_ALLOWED, "the dashboard is read-only")
        } else if !request.body().is_end_stream() {
            refuse(StatusCode::PAYLOAD_TOO_LARGE, "a request has no body here")
        } else {
            Ok(())
        }
    }

    /// What a request for anything but the page's own files must pass too.
    pub fn admit_to_data(&self, request: &Request) -> Result<(), ErrorReply> {
        let says = |name: &str, value: &str| request.headers().get(name).is_some_and(|given| given == value);
        // Another site's page could not read the answer, but could make the network work for it. A link is fine.
        let is_foreign = says("sec-fetch-site", "cross-site") || says("sec-fetch-site", "same-site");
        let is_open = self.is_random && !request.uri().path().starts_with("/api/");
        if is_foreign && !says("sec-fetch-dest", "document") {
            refuse(StatusCode::FORBIDDEN, "pages of other sites are not answered")
        } else if !is_open && !http::bears(request, &self.token) {
            refuse(StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong")
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Guard, ListenError};

    /// Nothing is bound here.
    fn address(text: &str, token: Option<&str>) -> Result<String, ListenError> {
        let guard = Guard::new(text, token.map(String::from), &[]);
        guard.map(|(address, _)| address.to_string())
    }

    #[test]
    fn only_loopback_goes_without_a_token() {
        for text in ["8080", ":8080", "localhost:8080", "127.0.0.1:8080"] {
            assert_eq!(address(text, None).unwrap(), "127.0.0.1:8080");
        }
        assert_eq!(address("[::1]:8080", None).unwrap(), "[::1]:8080");
        for text in ["0.0.0.0:8080", "[::]:8080", "192.0.2.1:8080"] {
            assert_eq!(address(text, None), Err(ListenError::NeedsToken));
            assert_eq!(address(text, Some("short")), Err(ListenError::ShortToken));
            assert_eq!(address(text, Some("0123456789abcdef")).unwrap(), text);
        }
        for text in ["", "localhost", "70000", "http://localhost:8080"] {
            assert_eq!(address(text, None), Err(ListenError::NoPort));
        }
    }
}
