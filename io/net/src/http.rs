//! What dsm's HTTP servers and clients have in common.

use crate::{Worker, tcp};
use dsm_model::{Error, Result};
use hyper::Response;
use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::http::uri::Authority;
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::time::Duration;
use subtle::ConstantTimeEq;
use tokio::net::TcpStream;

pub use crate::body::body;

/// How long a client has for a request's head, and again for its body.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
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
    // A small device may send its request and close at once.
    builder.half_close(true);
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
            Ok(tcp::accept(socket, warn, CROWDED, move |stream, _, _| serve(stream)))
        })?;
        Ok(Self { address, _worker: worker })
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

/// Whether a browser sends this request for a page of another site. Other clients send neither of these headers.
pub fn is_cross_site(request: &Request) -> bool {
    let header = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    if let Some(site) = header("sec-fetch-site") {
        return !["same-origin", "none"].contains(&site);
    }
    header(ORIGIN.as_str()).is_some_and(|origin| {
        origin.split_once("://").map(|(_, host)| host) != header(HOST.as_str()) || !is_for_us(request, &[])
    })
}

/// Whether a request carries this token, after `Bearer`, or after `Token` as InfluxDB's clients write it.
pub fn bears(request: &Request, token: &str) -> bool {
    let value = request.headers().get(AUTHORIZATION).and_then(|value| std::str::from_utf8(value.as_bytes()).ok());
    value.and_then(|value| value.split_once(' ')).is_some_and(|(scheme, given)| {
        ["bearer", "token"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
            && given.as_bytes().ct_eq(token.as_bytes()).into()
    })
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

/// Says why a request failed and, if the server's certificate was refused, how to mend that.
pub fn explain(error: ureq::Error) -> String {
    match error {
        #[cfg(feature = "tls")]
        ureq::Error::Rustls(cause) => crate::tls::explain(std::io::Error::other(cause)).to_string(),
        #[cfg(feature = "tls")]
        ureq::Error::Io(cause) => crate::tls::explain(cause).to_string(),
        ureq::Error::Timeout(_) => "no answer came in time".into(),
        other => other.to_string(),
    }
}
