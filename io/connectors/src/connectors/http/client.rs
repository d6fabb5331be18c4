//! Asks a server for a reply, in bounded time and memory. It follows redirects, and keeps credentials to their origin.

use super::links::{self, WebOrigin};
use super::request::Request;
use super::status::{quote, retry_after};
use dsm_net::http;
use dsm_runtime::{Result, time};
use flate2::read::MultiGzDecoder;
use std::fmt;
use std::io::{self, Read};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};
use ureq::http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, HeaderMap, HeaderName, LOCATION, USER_AGENT};
use ureq::http::{Method, Response, StatusCode};
use ureq::{Agent, Body, Timeout};

/// The most bytes in a reply, once it is unpacked.
pub(super) const MAX_REPLY: usize = 8 << 20;
const MAX_REDIRECTS: usize = 10;
/// How much of a refusal is read, to be quoted.
const MAX_REFUSAL: u64 = 64 << 10;
/// The user's other headers may be credentials, so only these go to another origin.
const PUBLIC_HEADERS: [HeaderName; 3] = [ACCEPT, ACCEPT_ENCODING, USER_AGENT];

/// A request, with all that is sent in it.
#[derive(Clone)]
pub(super) struct Query {
    pub method: Method,
    pub request: Request,
    pub payload: Vec<u8>,
}

/// What a server has answered with a status of 2xx or 304.
pub(super) struct Reply {
    /// Where it came from, after any redirects.
    pub url: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// Why there is no reply.
#[derive(Debug)]
pub(super) enum Failure {
    /// The request did not reach the server.
    Unreachable(String),
    /// It may have, and nothing came back.
    NoAnswer(String),
    Status {
        status: StatusCode,
        quote: String,
        retry_after: Option<Duration>,
    },
    /// The reply began, and did not end in time.
    Endless(String),
    /// What came back is too large or malformed.
    Unusable(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(cause) | Self::NoAnswer(cause) | Self::Endless(cause) | Self::Unusable(cause) => {
                f.write_str(cause)
            }
            Self::Status { status, quote, .. } => write!(f, "the server answered {status}{quote}"),
        }
    }
}

impl Failure {
    /// For how long the server has asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Status { retry_after, .. } = self { *retry_after } else { None }
    }

    pub fn too_large() -> Self {
        Self::Unusable(format!("the reply is over the limit of {} MiB", MAX_REPLY >> 20))
    }
}

/// The settings of a [`Client`].
#[derive(Clone)]
pub(super) struct ClientOptions {
    /// The user's URL is one of HTTPS.
    pub is_secure: bool,
    pub ca: Option<String>,
    /// For one query, with its redirects.
    pub timeout: Duration,
}

/// Its clones share their connections.
#[derive(Clone)]
pub(super) struct Client {
    agent: Agent,
    /// For when a plain server leads on to a secure one. Only then are the system's authorities read.
    upgraded: Arc<OnceLock<Result<Agent>>>,
    options: ClientOptions,
}

impl Client {
    pub fn new(options: &ClientOptions) -> Result<Self> {
        let agent = http::client(options.is_secure, options.ca.as_deref(), options.timeout)?;
        Ok(Self { agent, upgraded: Arc::default(), options: options.clone() })
    }

    pub fn ask(&self, query: &Query) -> Result<Reply, Failure> {
        let deadline = Instant::now() + self.options.timeout;
        let mut hop = query.clone();
        hop.request.url = links::normalised(&hop.request.url);
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(&hop, deadline)?;
            let status = response.status();
            let target = response.headers().get(LOCATION).filter(|_| is_redirect(status));
            match target.map(|target| links::resolve(&hop.request.url, &String::from_utf8_lossy(target.as_bytes()))) {
                Some(url) => hop = hop.redirected(url, status)?,
                None if status.is_success() || status == StatusCode::NOT_MODIFIED => {
                    return self.read(hop.request.url, response);
                }
                None => return Err(refusal(response, &query.request)),
            }
        }
        Err(Failure::Unusable(format!("the server redirects more than {MAX_REDIRECTS} times")))
    }

    fn send(&self, query: &Query, deadline: Instant) -> Result<Response<Body>, Failure> {
        let Query { method, request, payload } = query;
        let agent = self.agent_for(&request.url)?;
        let start = ureq::http::Request::builder().method(method).uri(&request.url);
        let head = request.headers.iter().fold(start, |head, (name, value)| head.header(name, value.as_bytes()));
        let time_left = Some(deadline.saturating_duration_since(Instant::now()));
        let outcome = if payload.is_empty() && matches!(*method, Method::GET | Method::DELETE) {
            head.body(()).map(|it| agent.run(agent.configure_request(it).timeout_global(time_left).build()))
        } else {
            head.body(&payload[..]).map(|it| agent.run(agent.configure_request(it).timeout_global(time_left).build()))
        };
        outcome.map_err(ureq::Error::Http).flatten().map_err(|error| self.failure(error))
    }

    fn agent_for(&self, url: &str) -> Result<&Agent, Failure> {
        if self.options.is_secure || !WebOrigin::of(url).is_some_and(|origin| origin.is_secure) {
            return Ok(&self.agent);
        }
        let agent = self.upgraded.get_or_init(|| http::client(true, None, self.options.timeout));
        agent.as_ref().map_err(|error| Failure::Unreachable(error.to_string()))
    }

    fn failure(&self, error: ureq::Error) -> Failure {
        use io::ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable};
        use ureq::Error::{BadUri, ConnectionFailed, HostNotFound, Http, Io, LargeResponseHeader, Protocol};
        match &error {
            ureq::Error::Timeout(Timeout::Resolve | Timeout::Connect) | HostNotFound | ConnectionFailed => {
                Failure::Unreachable(error.to_string())
            }
            Io(cause) if matches!(cause.kind(), ConnectionRefused | HostUnreachable | NetworkUnreachable) => {
                Failure::Unreachable(dsm_runtime::Error::io("cannot connect", cause).to_string())
            }
            ureq::Error::Timeout(_) => Failure::NoAnswer(format!("no answer came within {}", self.timeout_text())),
            Http(_) | BadUri(_) => Failure::Unusable(format!("the request cannot be made: {error}")),
            Protocol(_) | LargeResponseHeader(..) => Failure::Unusable(format!("the reply is malformed: {error}")),
            _ => Failure::NoAnswer(http::explain(error)),
        }
    }

    fn read(&self, url: String, response: Response<Body>) -> Result<Reply, Failure> {
        let status = response.status();
        let headers = response.headers().clone();
        let packed = self.read_to_limit(response.into_body().into_reader(), "the reply is cut short or garbled")?;
        let body = match encoding(&headers).as_str() {
            _ if packed.is_empty() => packed,
            "" | "identity" => packed,
            "gzip" | "x-gzip" => self.read_to_limit(MultiGzDecoder::new(&packed[..]), "the reply is not whole gzip")?,
            other => return Err(Failure::Unusable(format!("the reply has the encoding `{other}`, and not gzip"))),
        };
        Ok(Reply { url, status, headers, body })
    }

    /// `fault` says what an error of the reader means.
    fn read_to_limit(&self, reader: impl Read, fault: &str) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        match reader.take(MAX_REPLY as u64 + 1).read_to_end(&mut bytes).map_err(ureq::Error::from) {
            Ok(..=MAX_REPLY) => Ok(bytes),
            Ok(_) => Err(Failure::too_large()),
            Err(ureq::Error::Timeout(_)) => {
                Err(Failure::Endless(format!("the reply did not end within {}", self.timeout_text())))
            }
            Err(error) => Err(Failure::Unusable(format!("{fault}: {error}"))),
        }
    }

    fn timeout_text(&self) -> String {
        time::duration_text(self.options.timeout.as_millis() as i64)
    }
}

impl Query {
    /// The query for a URL that the reply to this one has named. At another origin it has no credentials, nor gets any back.
    pub fn moved_to(mut self, url: String) -> Result<Self, Failure> {
        let refuse = |cause: &str| Err(Failure::Unusable(format!("the server leads on to {url}, {cause}")));
        let from = WebOrigin::of(&self.request.url);
        let Some(to) = WebOrigin::of(&url) else { return refuse("which is not a URL of HTTP") };
        if from.as_ref().is_some_and(|from| from.is_secure) && !to.is_secure {
            return refuse("which is not secure");
        }
        if from != Some(to) {
            if !self.payload.is_empty() {
                return refuse("and a payload goes to no other origin");
            }
            self.request.headers.retain(|(name, _)| PUBLIC_HEADERS.contains(name));
        }
        self.request.url = url;
        Ok(self)
    }

    /// As browsers do, it turns a POST into a GET unless the status forbids that.
    fn redirected(mut self, url: String, status: StatusCode) -> Result<Self, Failure> {
        if status == StatusCode::SEE_OTHER || (self.method == Method::POST && matches!(status.as_u16(), 301 | 302)) {
            self.method = Method::GET;
            self.payload.clear();
        }
        self.moved_to(url)
    }
}

fn is_redirect(status: StatusCode) -> bool {
    matches!(status.as_u16(), 301 | 302 | 303 | 307 | 308)
}

fn encoding(headers: &HeaderMap) -> String {
    let value = headers.get(CONTENT_ENCODING).map(|value| String::from_utf8_lossy(value.as_bytes()));
    value.unwrap_or_default().trim().to_ascii_lowercase()
}

fn refusal(response: Response<Body>, request: &Request) -> Failure {
    let status = response.status();
    let retry_after = retry_after(response.headers(), SystemTime::now());
    let is_gzip = encoding(response.headers()).ends_with("gzip");
    let reader = response.into_body().into_reader().take(MAX_REFUSAL);
    let reader: Box<dyn Read> = if is_gzip { Box::new(MultiGzDecoder::new(reader)) } else { Box::new(reader) };
    let mut body = Vec::new();
    // What came before a failure is still worth quoting.
    let _ = reader.take(MAX_REFUSAL).read_to_end(&mut body);
    Failure::Status { status, quote: quote(&request.hide_in(&String::from_utf8_lossy(&body))), retry_after }
}
