//! Accepts TCP peers, up to a limit.

use crate::Backoff;
use dsm_model::{Error, Result};
use socket2::{SockRef, TcpKeepalive};
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::sleep;

const MAX_PEERS: usize = 256;
/// The silence after which the system asks whether a peer is still there.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// Binds `host:port`, within a [`Worker`](crate::Worker).
pub fn bind(address: &str) -> Result<TcpListener> {
    std::net::TcpListener::bind(address)
        .and_then(|listener| listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)))
        .map_err(|error| Error::io(format!("cannot listen on {address}"), &error))
}

/// Serves each peer in a task of its own. One too many is sent `refusal`, and closed.
pub async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    warn: impl Fn(String),
    refusal: &'static [u8],
    mut serve: impl FnMut(TcpStream, String) -> F,
) {
    let places = Arc::new(Semaphore::new(MAX_PEERS));
    let mut backoff = Backoff::default();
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

/// Turns on keep-alive, and turns off the delay of small writes. A socket that refuses these options still works.
pub fn tuned(stream: TcpStream) -> TcpStream {
    let _ = stream.set_nodelay(true);
    let _ = SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE));
    stream
}
