//! Accepts TCP peers, up to a limit.

use crate::Backoff;
use dsm_model::{Error, Result};
use parking_lot::Mutex;
use socket2::{SockRef, TcpKeepalive};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::time::sleep;

const MAX_PEERS: usize = 256;
/// The silence after which the system asks whether a peer is still there.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// How long a peer that has sent something must be silent before a newcomer can take its place.
const IDLE: Duration = Duration::from_secs(5);

/// A peer's place among those of a listener. The peer keeps it, unless its server waits for [`taken`](Self::taken).
#[derive(Clone, Default)]
pub struct Place(Arc<Occupant>);

#[derive(Default)]
struct Occupant {
    /// While its server waits for it: whether it has ever sent anything, and since when it has not.
    silence: Mutex<Option<(bool, Instant)>>,
    taken: Notify,
}

/// Ends a silence when it is dropped.
struct Silent<'a>(&'a Occupant);

impl Drop for Silent<'_> {
    fn drop(&mut self) {
        *self.0.silence.lock() = None;
    }
}

impl Place {
    /// Ends when a newcomer needs the place, and the server must then hang up. The peer counts as silent while this is awaited.
    pub async fn taken(&self, has_spoken: bool) {
        *self.0.silence.lock() = Some((has_spoken, Instant::now()));
        let _silent = Silent(&self.0);
        self.0.taken.notified().await;
    }
}

/// Frees the place of a peer that has never sent anything, or else of the one that has been idle for longest, if there is one.
fn make_room(occupants: &mut Vec<Weak<Occupant>>) -> bool {
    let silences = occupants.iter().enumerate().filter_map(|(at, it)| Some(((*it.upgrade()?.silence.lock())?, at)));
    let idle = silences.filter(|((has_spoken, since), _)| !has_spoken || since.elapsed() >= IDLE);
    let Some((_, at)) = idle.min() else { return false };
    occupants.swap_remove(at).upgrade().inspect(|occupant| occupant.taken.notify_one());
    true
}

/// Binds `host:port`, within a [`Worker`](crate::Worker).
pub fn bind(address: &str) -> Result<TcpListener> {
    std::net::TcpListener::bind(address)
        .and_then(|listener| listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)))
        .map_err(|error| Error::io(format!("cannot listen on {address}"), &error))
}

/// Serves each peer in a task of its own. One too many takes the place of an idle peer, or else is sent `refusal`, and closed.
pub async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    warn: impl Fn(String),
    refusal: &'static [u8],
    mut serve: impl FnMut(TcpStream, String, Place) -> F,
) {
    let mut occupants: Vec<Weak<Occupant>> = Vec::new();
    let mut backoff = Backoff::default();
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                warn(format!("cannot accept a peer: {error}"));
                sleep(backoff.pause()).await;
                continue;
            }
        };
        backoff.reset();
        occupants.retain(|occupant| occupant.strong_count() > 0);
        if occupants.len() >= MAX_PEERS {
            // Peers that have only just been accepted get their turn to speak, or to be found silent.
            tokio::task::yield_now().await;
            occupants.retain(|occupant| occupant.strong_count() > 0);
        }
        if occupants.len() >= MAX_PEERS {
            if !make_room(&mut occupants) {
                let _ = SockRef::from(&stream).send(refusal);
                warn(format!("{peer} is turned away: the limit is {MAX_PEERS} peers"));
                continue;
            }
            warn(format!("an idle peer is hung up on to make room for {peer}: the limit is {MAX_PEERS} peers"));
        }
        let place = Place::default();
        occupants.push(Arc::downgrade(&place.0));
        let served = serve(tuned(stream), format!("tcp://{peer}"), place.clone());
        tokio::spawn(async move {
            served.await;
            drop(place);
        });
    }
}

/// Turns on keep-alive, and turns off the delay of small writes. A socket that refuses these options still works.
pub fn tuned(stream: TcpStream) -> TcpStream {
    let _ = stream.set_nodelay(true);
    let _ = SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE));
    stream
}
