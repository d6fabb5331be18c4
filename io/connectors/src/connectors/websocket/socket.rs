//! One WebSocket connection: how it is opened, and how a dead peer is found.

use crate::location::Url;
use dsm_net::tcp::tuned;
use dsm_runtime::Result;
use futures_util::{SinkExt, StreamExt};
use std::fmt;
use std::io;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_tungstenite::WebSocketStream;
use tungstenite::client::IntoClientRequest;
use tungstenite::error::{CapacityError, ProtocolError};
use tungstenite::handshake::client::Request;
use tungstenite::http::{HeaderMap, StatusCode};
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{Bytes, Error, Message};

/// The silence after which a peer is pinged, unless `ping:` says otherwise.
pub(crate) const PING: Duration = Duration::from_secs(20);
/// The time for the TCP, TLS and WebSocket handshakes together.
const CONNECT_TIME: Duration = Duration::from_secs(10);
const GOODBYE_TIME: Duration = Duration::from_millis(200);
/// The most bytes of one message that are held. The protocol has no way to pass over a larger one.
const MAX_HELD: usize = 16 << 20;
const READ_BUFFER: usize = 16 << 10;

/// Why a connection could not be made, or has ended.
#[derive(Debug)]
pub(crate) enum Failure {
    Io(io::Error),
    /// The server answered the handshake with this status.
    Refused(StatusCode),
    /// The peer closed the connection, with this code and reason if it gave any.
    Closed(Option<(u16, String)>),
    Silent,
    TooLarge,
    Protocol(Box<Error>),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Io(error) => Self::Io(error),
            Error::Http(response) => Self::Refused(response.status()),
            Error::Capacity(CapacityError::MessageTooLong { .. }) => Self::TooLarge,
            Error::ConnectionClosed
            | Error::AlreadyClosed
            | Error::Protocol(ProtocolError::ResetWithoutClosingHandshake | ProtocolError::HandshakeIncomplete) => {
                Self::Closed(None)
            }
            other => Self::Protocol(other.into()),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::Refused(status) => write!(f, "it answered {status}, and opened no WebSocket"),
            Self::Closed(None) => f.write_str("it hung up"),
            Self::Closed(Some((code, reason))) if reason.is_empty() => write!(f, "it closed with the code {code}"),
            Self::Closed(Some((code, reason))) => write!(f, "it closed with the code {code}: {reason:?}"),
            Self::Silent => f.write_str("it does not answer"),
            Self::TooLarge => write!(f, "it sent a message of over {} MiB", MAX_HELD >> 20),
            Self::Protocol(error) => write!(f, "it does not speak WebSocket ({error})"),
        }
    }
}

/// All that decides a connection. Its `Debug` shows secrets, and is only for telling servers apart.
#[derive(Clone, Debug)]
pub(crate) struct Server {
    /// Its scheme is `ws` or `wss`.
    pub url: Url,
    pub headers: HeaderMap,
    pub ca: Option<String>,
    /// The silence after which the peer is pinged. It has as long again to answer, or to take a message.
    pub ping: Duration,
}

impl Server {
    fn is_secure(&self) -> bool {
        self.url.scheme == "wss"
    }

    /// The opening request, with a new key.
    pub fn request(&self) -> Result<Request, Failure> {
        let Url { scheme, path, .. } = &self.url;
        let authority = self.url.authority();
        // Some servers do not know themselves by a `Host` that has the usual port.
        let host = authority.strip_suffix(if self.is_secure() { ":443" } else { ":80" }).unwrap_or(&authority);
        let mut request = format!("{scheme}://{host}/{path}").into_client_request()?;
        request.headers_mut().extend(self.headers.clone());
        Ok(request)
    }
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Opens connections to one server.
pub(crate) struct Dialer {
    server: Server,
    #[cfg(feature = "tls")]
    tls: Option<(dsm_net::tls::TlsConnector, dsm_net::tls::ServerName<'static>)>,
}

impl Dialer {
    /// Reads the certificates, so that a wrong `ca` fails at the start.
    pub fn new(server: Server) -> Result<Self> {
        #[cfg(feature = "tls")]
        let tls = server.is_secure().then(|| dsm_net::tls::for_host(&server.url.host, server.ca.as_deref()));
        Ok(Self {
            #[cfg(feature = "tls")]
            tls: tls.transpose()?,
            server,
        })
    }

    pub async fn connect(&self) -> Result<Socket, Failure> {
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER)
            .max_message_size(Some(MAX_HELD))
            .max_frame_size(Some(MAX_HELD));
        let handshakes = async {
            let stream = self.open_stream().await.map_err(Failure::Io)?;
            let request = self.server.request()?;
            let (stream, _) = tokio_tungstenite::client_async_with_config(request, stream, Some(config)).await?;
            Ok(Socket { stream, ping: self.server.ping, due: Instant::now() + self.server.ping, is_pinged: false })
        };
        timeout(CONNECT_TIME.min(2 * self.server.ping), handshakes).await.map_err(|_| Failure::Silent)?
    }

    async fn open_stream(&self) -> io::Result<Box<dyn Stream>> {
        let stream = tuned(TcpStream::connect(self.server.url.authority()).await?);
        #[cfg(feature = "tls")]
        if let Some((connector, name)) = &self.tls {
            return Ok(Box::new(connector.connect(name.clone(), stream).await.map_err(dsm_net::tls::explain)?));
        }
        Ok(Box::new(stream))
    }
}

/// An open connection. After a failure it is of no more use.
pub(crate) struct Socket {
    stream: WebSocketStream<Box<dyn Stream>>,
    ping: Duration,
    /// When to ping the peer or, if it has been pinged, to give up on it.
    due: Instant,
    is_pinged: bool,
}

impl Socket {
    /// The next text or binary message. Pings are sent and answered only while this is awaited. It can be cancelled.
    pub async fn receive(&mut self) -> Result<Bytes, Failure> {
        loop {
            let Ok(next) = timeout_at(self.due, self.stream.next()).await else {
                if std::mem::replace(&mut self.is_pinged, true) {
                    return Err(Failure::Silent);
                }
                self.due = Instant::now() + self.ping;
                self.send(Message::Ping(Bytes::new())).await?;
                continue;
            };
            self.due = Instant::now() + self.ping;
            self.is_pinged = false;
            match next.ok_or(Failure::Closed(None))?? {
                Message::Text(text) => return Ok(text.into()),
                Message::Binary(bytes) => return Ok(bytes),
                Message::Close(frame) => {
                    // This writes the answer that the protocol asks for.
                    drop(timeout(GOODBYE_TIME, self.stream.flush()).await);
                    return Err(Failure::Closed(frame.map(|frame| (frame.code.into(), frame.reason.to_string()))));
                }
                Message::Ping(_) | Message::Pong(_) | Message::Frame(_) => {}
            }
        }
    }

    /// Returns once the system has taken the message.
    pub async fn send(&mut self, message: Message) -> Result<(), Failure> {
        Ok(timeout(self.ping, self.stream.send(message)).await.map_err(|_| Failure::Silent)??)
    }

    /// Says goodbye, and reads until the peer has: closing with input unread would reset the stream, and lose what is unsent.
    pub async fn close(mut self) {
        let goodbye = async {
            if self.stream.close(None).await.is_ok() {
                while let Some(Ok(_)) = self.stream.next().await {}
            }
        };
        drop(timeout(GOODBYE_TIME, goodbye).await);
    }
}
