//! How TCP connections come about, for sources and sinks alike.

use super::PeerHealth;
use crate::location::Url;
use dsm_net::Backoff;
use dsm_net::tcp::{Place, tuned};
use dsm_runtime::Reporter;
use std::io;
use std::time::{Duration, Instant};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

const CONNECT_TIME: Duration = Duration::from_secs(5);
/// A connection that lasted this long was a success, and the next attempt is prompt.
const SETTLED: Duration = Duration::from_secs(2);

/// Serves each peer in a task of its own. One too many is sent `refusal`, and closed.
pub(crate) async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    reporter: Reporter,
    refusal: &'static [u8],
    serve: impl FnMut(TcpStream, String, Place) -> F,
) {
    dsm_net::tcp::accept(listener, move |warning| reporter.warn("turned away", || warning), refusal, serve).await;
}

/// The sender of what comes over this connection. It leaves out the port, which changes with each connection.
pub(crate) fn sender(stream: &TcpStream) -> String {
    stream.peer_addr().map(|peer| peer.ip().to_canonical().to_string()).unwrap_or_default()
}

/// Connects, and connects again whenever `serve` returns. `serve` gets nothing for an attempt that failed.
pub(crate) async fn connect<F: Future<Output = ()>>(
    url: Url,
    reporter: Reporter,
    mut health: PeerHealth,
    mut serve: impl FnMut(Option<TcpStream>) -> F,
) {
    let mut backoff = Backoff::default();
    let mut warned = false;
    loop {
        let attempt = timeout(CONNECT_TIME, TcpStream::connect(url.authority())).await;
        let cause = match attempt.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
            Ok(stream) => {
                let since = Instant::now();
                health.set_up();
                serve(Some(tuned(stream))).await;
                let cause = format!("lost the connection to {url}");
                reporter.warn("disconnected", || format!("{cause}; trying again"));
                if since.elapsed() >= SETTLED {
                    backoff.reset();
                }
                cause
            }
            Err(error) => {
                let cause = format!("cannot connect to {url}: {error}");
                if !warned {
                    reporter.warn("disconnected", || format!("{cause}; trying again"));
                }
                serve(None).await;
                cause
            }
        };
        health.set_down(&reporter, &cause);
        warned = true;
        sleep(backoff.pause()).await;
    }
}
