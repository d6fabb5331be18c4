//! How TCP connections come about, for sources and sinks alike.

use crate::live::Backoff;
use crate::location::Url;
use dsm_runtime::{Error, Reporter, Result};
use socket2::{SockRef, TcpKeepalive};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

const MAX_PEERS: usize = 256;
const CONNECT_TIME: Duration = Duration::from_secs(5);
/// The silence after which the system asks whether a peer is still there.
const KEEPALIVE: Duration = Duration::from_secs(30);
/// A connection that lasted this long was a success, and the next attempt is prompt.
const SETTLED: Duration = Duration::from_secs(2);

/// Binds an address, within a [`Worker`](crate::live::Worker).
pub(super) fn bind(url: &Url) -> Result<TcpListener> {
    std::net::TcpListener::bind(url.authority())
        .and_then(|listener| listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)))
        .map_err(|error| Error::io(format!("cannot listen on {}", url.authority()), &error))
}

/// Serves each peer in a task of its own. One too many is sent `refusal`, and closed.
pub(super) async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    reporter: Reporter,
    refusal: &'static [u8],
    serve: impl FnMut(TcpStream, String) -> F,
) {
    accept_with(listener, move |warning| reporter.warn("turned away", || warning), refusal, serve).await;
}

/// As [`accept`], for a server that has no operator to report under.
pub(crate) async fn accept_with<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    warn: impl Fn(String),
    refusal: &'static [u8],
    mut serve: impl FnMut(TcpStream, String) -> F,
) {
    let (places, mut backoff) = (Arc::new(Semaphore::new(MAX_PEERS)), Backoff::default());
    loop {
        match (listener.accept().await, places.clone().try_acquire_owned()) {
            (Ok((stream, peer)), Ok(place)) => {
                backoff.reset();
                let served = serve(tuned(stream), format!("tcp://{peer}"));
                tokio::spawn(async move {
                    served.await;
                    drop(place);
                });
            }
            (Ok((stream, peer)), Err(_)) => {
                let _ = SockRef::from(&stream).send(refusal);
                warn(format!("{peer} is turned away: the limit is {MAX_PEERS} peers"));
            }
            (Err(error), _) => {
                warn(format!("cannot accept a peer: {error}"));
                sleep(backoff.pause()).await;
            }
        }
    }
}

/// Connects, and connects again whenever `serve` returns. `serve` gets nothing for an attempt that failed.
pub(super) async fn connect<F: Future<Output = ()>>(
    url: Url,
    reporter: Reporter,
    mut serve: impl FnMut(Option<TcpStream>) -> F,
) {
    let (mut backoff, mut warned) = (Backoff::default(), false);
    loop {
        let attempt = timeout(CONNECT_TIME, TcpStream::connect(url.authority())).await;
        match attempt.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
            Ok(stream) => {
                let since = Instant::now();
                serve(Some(tuned(stream))).await;
                reporter.warn("disconnected", || format!("lost the connection to {url}; trying again"));
                if since.elapsed() >= SETTLED {
                    backoff.reset();
                }
            }
            Err(error) => {
                if !warned {
                    reporter.warn("disconnected", || format!("cannot connect to {url}: {error}; trying again"));
                }
                serve(None).await;
            }
        }
        warned = true;
        sleep(backoff.pause()).await;
    }
}

/// A socket that refuses these options still works.
fn tuned(stream: TcpStream) -> TcpStream {
    let _ = stream.set_nodelay(true);
    let _ = SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE));
    stream
}
