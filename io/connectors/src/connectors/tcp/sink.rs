//! Writes records to TCP peers. The stage writes without waiting; a worker connects, and sends what had to wait.

use crate::delivery::{Backlog, PEER_PATIENCE, PeerSink, QueuedMessage, SinkId};
use crate::live::{PeerHealth, shared, tcp};
use crate::location::Url;
use dsm_formats::{Encoder, Unwritable};
use dsm_net::Worker;
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Context, Reporter, Result, SinkStart, time};
use parking_lot::{Condvar, Mutex};
use std::collections::VecDeque;
use std::io::{ErrorKind, IoSlice};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::net::{TcpStream, tcp::OwnedWriteHalf};
use tokio::sync::{Notify, oneshot};

/// How many records go into one write.
const RECORDS_IN_A_WRITE: usize = 64;
/// How many bytes a peer may fall behind the fastest before it is dropped.
const MAX_LAG: usize = 4 << 20;

struct Peer {
    stream: Arc<OwnedWriteHalf>,
    /// Tells its task that something waits, or that it has been dropped.
    nudge: Arc<Notify>,
    header: Vec<u8>,
    unsent: VecDeque<Arc<QueuedMessage>>,
    /// How much of the first of those has been written.
    offset: usize,
    lag: usize,
    broken: bool,
}

impl Peer {
    fn is_behind(&self) -> bool {
        !self.header.is_empty() || !self.unsent.is_empty()
    }

    /// Writes what the socket takes, and returns whether that was anything.
    fn write(&mut self, backlog: &mut Backlog) -> bool {
        let mut wrote = false;
        while self.is_behind() && !self.broken {
            let records = self.unsent.iter().take(RECORDS_IN_A_WRITE).enumerate();
            let records = records.map(|(at, record)| &record.payload[if at == 0 { self.offset } else { 0 }..]);
            let slices: Vec<_> = std::iter::once(&self.header[..]).chain(records).map(IoSlice::new).collect();
            match self.stream.try_write_vectored(&slices) {
                Ok(size) => {
                    wrote = true;
                    self.offset += size - self.header.drain(..size.min(self.header.len())).len();
                    while let Some(sent) = self.unsent.pop_front_if(|first| first.payload.len() <= self.offset) {
                        self.offset -= sent.payload.len();
                        self.lag -= sent.payload.len();
                        finish(sent, backlog);
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(_) => self.broken = true,
            }
        }
        wrote
    }
}

/// A record has been delivered once the last peer that it was meant for has let go of it.
fn finish(record: Arc<QueuedMessage>, backlog: &mut Backlog) {
    Arc::into_inner(record).inspect(|record| backlog.finish(record));
}

struct FanoutState {
    header: Vec<u8>,
    backlog: Backlog,
    peers: Vec<Peer>,
    /// No peer is taking anything, so the input is not held back.
    down: bool,
}

struct Fanout {
    state: Mutex<FanoutState>,
    progress: Condvar,
}

impl Fanout {
    /// Sends at the pace of the fastest peer.
    fn pump(&self, state: &mut FanoutState) {
        loop {
            if state.peers.iter_mut().map(|peer| peer.write(&mut state.backlog)).filter(|wrote| *wrote).count() > 0 {
                state.down = false;
                state.backlog.peer_recovered();
                self.progress.notify_all();
            }
            state.drop_lost_peers();
            if state.backlog.is_empty() || state.peers.iter().all(Peer::is_behind) {
                break;
            }
            for _ in 0..RECORDS_IN_A_WRITE {
                let Some(record) = state.backlog.pop().map(Arc::new) else { break };
                for peer in &mut state.peers {
                    peer.lag += record.payload.len();
                    peer.unsent.push_back(record.clone());
                }
            }
        }
        state.backlog.record();
    }

    async fn serve(self: Arc<Self>, stream: Option<TcpStream>) {
        let Some(stream) = stream else { return self.state.lock().give_way() };
        let (mut input, output) = stream.into_split();
        let nudge = Arc::new(Notify::new());
        let output = Arc::new(output);
        {
            let mut state = self.state.lock();
            let stream = output.clone();
            let nudge = nudge.clone();
            let header = state.header.clone();
            state.peers.push(Peer { stream, nudge, header, unsent: VecDeque::new(), offset: 0, lag: 0, broken: false });
        }
        // What a peer says is of no use, but its end shows that the peer has gone.
        let mut ended = std::pin::pin!(async {
            let _ = tokio::io::copy(&mut input, &mut tokio::io::sink()).await;
        });
        let mut gone = false;
        loop {
            let behind = {
                let mut state = self.state.lock();
                let is_ours = |peer: &Peer| Arc::ptr_eq(&peer.nudge, &nudge);
                state.peers.iter_mut().filter(|peer| is_ours(peer)).for_each(|peer| peer.broken |= gone);
                self.pump(&mut state);
                state.nudge(Some(&nudge));
                let Some(peer) = state.peers.iter().find(|peer| is_ours(peer)) else { return };
                peer.is_behind()
            };
            tokio::select! {
                () = &mut ended => gone = true,
                () = nudge.notified(), if !behind => {}
                room = async { tokio::time::timeout(PEER_PATIENCE, output.writable()).await }, if behind => match room {
                    Ok(result) => gone = result.is_err(),
                    Err(_) => self.state.lock().stall(),
                },
            }
        }
    }
}

impl FanoutState {
    fn give_way(&mut self) {
        self.down = true;
        self.backlog.expire();
        self.backlog.wake();
    }

    /// A peer has taken nothing for too long.
    fn stall(&mut self) {
        if self.peers.iter().all(Peer::is_behind) {
            const CAUSE: &str = "the peer has stopped reading";
            if !self.down {
                self.backlog.reporter().warn("stalled", || CAUSE.into());
            }
            self.backlog.peer_failed(CAUSE);
        }
        self.give_way();
    }

    /// Wakes the tasks of the peers that have something waiting, other than the caller's own.
    fn nudge(&self, own: Option<&Arc<Notify>>) {
        let others = self.peers.iter().filter(|peer| own.is_none_or(|own| !Arc::ptr_eq(own, &peer.nudge)));
        others.filter(|peer| peer.is_behind()).for_each(|peer| peer.nudge.notify_one());
    }

    fn drop_lost_peers(&mut self) {
        let is_lost = |peer: &Peer, count| peer.broken || (count > 1 && peer.lag > MAX_LAG);
        while let Some(at) = self.peers.iter().position(|peer| is_lost(peer, self.peers.len())) {
            let peer = self.peers.swap_remove(at);
            peer.nudge.notify_one();
            if self.peers.is_empty() {
                peer.unsent.into_iter().rev().filter_map(Arc::into_inner).for_each(|it| self.backlog.put_back(it));
                self.backlog.peer_recovered();
                self.give_way();
            } else if !peer.unsent.is_empty() {
                let missed = peer.unsent.len();
                let message =
                    || format!("a peer that left or fell {} MiB behind missed {missed} records", MAX_LAG >> 20);
                self.backlog.reporter().warn("peer dropped", message);
                self.backlog.note_loss(missed);
                peer.unsent.into_iter().for_each(|record| finish(record, &mut self.backlog));
            }
        }
    }
}

struct Endpoint {
    fanout: Arc<Fanout>,
    _worker: Worker,
}

pub(crate) struct TcpSink {
    url: Url,
    listens: bool,
    encoder: Encoder,
    header: Vec<u8>,
    expire: Option<Duration>,
    open: Option<(Arc<Endpoint>, SinkId)>,
    reporter: Option<Reporter>,
    /// Tells the worker that the change has been accepted, so that a refused one meets no peer.
    go: Option<oneshot::Sender<()>>,
}

impl TcpSink {
    pub fn new(url: Url, listens: bool, encoder: Encoder, expire: Option<Duration>) -> Self {
        let mut header = Vec::new();
        encoder.header(&mut header);
        Self { url, listens, encoder, header, expire, open: None, reporter: None, go: None }
    }

    fn endpoint(&mut self, context: &Context) -> Result<Endpoint> {
        let url = self.url.clone();
        let reporter = context.reporter.clone();
        let backlog = Backlog::new(&url.to_string(), &String::from_utf8_lossy(&self.header), context);
        let state = FanoutState { header: self.header.clone(), backlog, peers: Vec::new(), down: self.listens };
        let fanout = Arc::new(Fanout { state: Mutex::new(state), progress: Condvar::new() });
        let (go, accepted) = oneshot::channel();
        let served = fanout.clone();
        let health = PeerHealth::new(context);
        self.go = Some(go);
        let worker = Worker::start(|| {
            let listener = self.listens.then(|| dsm_net::tcp::bind(&url.authority())).transpose()?;
            Ok(async move {
                let serve = move |stream| served.clone().serve(stream);
                match (accepted.await, listener) {
                    (Err(_), _) => {}
                    (_, Some(listener)) => tcp::accept(listener, reporter, b"", move |it, _, _| serve(Some(it))).await,
                    (_, None) => tcp::connect(url, reporter, health, serve).await,
                }
            })
        })?;
        Ok(Endpoint { fanout, _worker: worker })
    }
}

impl PeerSink for TcpSink {
    fn with_backlog<T>(&self, work: impl FnOnce(&mut Backlog, SinkId) -> T) -> Option<T> {
        self.open.as_ref().map(|(endpoint, sink_id)| work(&mut endpoint.fanout.state.lock().backlog, *sink_id))
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        // An address can be bound only once, whatever is written there. A connection carries one kind of record.
        let kind = (!self.listens).then(|| (self.encoder.format(), &self.header));
        let endpoint = shared(context, &format!("{} {kind:?}", self.url), || self.endpoint(context))?;
        let sink_id = endpoint.fanout.state.lock().backlog.join(context);
        self.open = Some((endpoint, sink_id));
        self.reporter = Some(context.reporter.clone());
        Ok(())
    }

    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        self.with_backlog(|backlog, sink_id| backlog.start(sink_id, start)).transpose()?;
        let _ = self.go.take().map(|go| go.send(()));
        Ok(())
    }

    fn ready(&mut self) -> bool {
        let Some((endpoint, sink_id)) = &self.open else { return true };
        let state = endpoint.fanout.state.lock();
        state.down || !state.backlog.holds_back(*sink_id)
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let Some((endpoint, sink_id)) = &self.open else { return Ok(()) };
        let mut state = endpoint.fanout.state.lock();
        if state.header != self.header {
            // The columns have changed. Peers that have had the old header need the new one.
            if !(self.header.is_empty() || state.peers.is_empty()) {
                state.backlog.push(*sink_id, time::MIN, String::new(), self.header.clone(), None);
            }
            state.header.clone_from(&self.header);
        }
        for tuple in batch.iter() {
            let mut record = Vec::with_capacity(2 * tuple.bytes().len());
            if let (Err(Unwritable(reason)), Some(reporter)) = (self.encoder.encode(tuple, &mut record), &self.reporter)
            {
                self.encoder.reject(tuple, reason, reporter)?;
            }
            if !record.is_empty() {
                state.backlog.push(*sink_id, tuple.ts(), String::new(), record, self.expire);
            }
        }
        state.backlog.expire();
        endpoint.fanout.pump(&mut state);
        state.nudge(None);
        state.backlog.check()
    }

    fn close(&mut self) -> Result<()> {
        let Some((endpoint, sink_id)) = self.open.take() else { return Ok(()) };
        let mut state = endpoint.fanout.state.lock();
        if !state.backlog.leave(sink_id) {
            return Ok(());
        }
        while !state.backlog.is_empty() || state.peers.iter().any(Peer::is_behind) {
            let deadline = state.backlog.deadline(Instant::now());
            if (state.down && state.backlog.is_kept())
                || Instant::now() >= deadline
                || endpoint.fanout.progress.wait_until(&mut state, deadline).timed_out()
            {
                break;
            }
        }
        if !state.backlog.is_deserted() {
            return Ok(());
        }
        state.peers.iter_mut().for_each(|peer| peer.broken = true);
        state.drop_lost_peers();
        state.backlog.abandon();
        state.backlog.check()
    }
}
