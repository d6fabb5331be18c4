//! What dsm's HTTP servers and clients have in common.

use crate::{Worker, tcp};
use dsm_model::{Error, Result};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Bytes};
use hyper::header::{AUTHORIZATION, HOST};
use hyper::http::uri::Authority;
use hyper::{Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::time::Duration;
use subtle::ConstantTimeEq;
use tokio::net::TcpStream;

/// How long a client has for a request's head, and again for its body.
const PATIENCE: Duration = Duration::from_secs(10);
/// The most bytes in the body of a request.
const MAX_BODY: usize = 1 << 20;
/// The answer to one peer too many.
pub const CROWDED: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

pub type Request = hyper::Request<hyper::body::Incoming>;

/// Answers the requests of one connection, whose heads have at most `max_head` bytes.
pub async fn converse<F: Future<Output = Response<String>>>(
    stream: TcpStream,
    max_head: usize,
    answer: impl Fn(Request) -> F,
) {
    let service = hyper::service::service_fn(move |request| {
        let response = answer(request);
        async move { Ok::<_, Infallible>(response.await) }
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(max_head);
    // What goes wrong with a connection concerns only its client, which has had no acknowledgement.
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
}

/// A server outside any network. Dropping it closes its sockets.
pub struct Listener {
    pub address: SocketAddr,
    _worker: Worker,
}

impl Listener {
    pub fn start<F: Future<Output = ()> + Send + 'static>(
        address: &str,
        warn: impl Fn(String) + Send + 'static,
        serve: impl Fn(TcpStream) -> F + Send + 'static,
    ) -> Result<Self> {
        let failed = |error| Error::io(format!("cannot listen on {address}"), &error);
        let socket = TcpListener::bind(address).map_err(failed)?;
        let address = socket.set_nonblocking(true).and_then(|()| socket.local_addr()).map_err(failed)?;
        let worker = Worker::start(|| {
            let socket = tokio::net::TcpListener::from_std(socket).map_err(failed)?;
            Ok(tcp::accept(socket, warn, CROWDED, move |stream, _| serve(stream)))
        })?;
        Ok(Self { address, _worker: worker })
    }
}

/// The body of a request, up to 1 MiB.
pub async fn body(request: Request) -> Result<Bytes, (StatusCode, &'static str)> {
    const TOO_LARGE: (StatusCode, &str) = (StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 1 MiB");
    if request.body().size_hint().lower() > MAX_BODY as u64 {
        return Err(TOO_LARGE);
    }
    match tokio::time::timeout(PATIENCE, Limited::new(request.into_body(), MAX_BODY).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(TOO_LARGE),
        Ok(Err(_)) => Err((StatusCode::BAD_REQUEST, "the body is cut short or garbled")),
        Err(_) => Err((StatusCode::REQUEST_TIMEOUT, "the body took more than 10 s")),
    }
}

/// Whether a request is meant for an address, `localhost` or one of these names. A web page can point a name of its own at
/// this machine, and a browser would then let it read the answers.
pub fn is_for_us(request: &Request, names: &[String]) -> bool {
    let host = request.headers().get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    host.is_some_and(|host| {
        let name = host.host().trim_matches(['[', ']']);
        let mut known = names.iter().map(String::as_str).chain(["localhost"]);
        name.parse::<IpAddr>().is_ok() || known.any(|known| known.eq_ignore_ascii_case(name))
    })
}

/// Whether a request carries this bearer token.
pub fn bears(request: &Request, token: &str) -> bool {
    let given = request.headers().get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(7));
    given.is_some_and(|(scheme, given)| scheme.eq_ignore_ascii_case(b"bearer ") && given.ct_eq(token.as_bytes()).into())
}

/// A client that follows no redirect and uses no proxy. If it is `secure`, it trusts `ca`, or else the system's authorities.
pub fn client(secure: bool, ca: Option<&str>, timeout: Duration) -> Result<ureq::Agent> {
    let config = ureq::Agent::config_builder().http_status_as_error(false);
    #[cfg(feature = "tls")]
    let config = config.tls_config(crate::tls::for_https(secure, ca)?);
    #[cfg(not(feature = "tls"))]
    if secure || ca.is_some() {
        return Err(Error::new(crate::NO_TLS));
    }
    Ok(config.max_redirects(0).proxy(None).timeout_global(Some(timeout)).build().new_agent())
}
