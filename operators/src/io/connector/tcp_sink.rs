//! Writes records to TCP peers. The stage writes without waiting; a worker connects, and sends what had to wait.

use super::tcp;
use crate::io::format::Encoder;
use crate::io::live::{Backlog, PARTING, Waiting, Worker, shared};
use crate::io::location::Url;
use crate::io::message::Payload;
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Context, Error, Result, Sink, SinkStart};
use parking_lot::{Condvar, Mutex};
use std::collections::VecDeque;
use std::io::{ErrorKind, IoSlice};
use std::sync::Arc;
use tokio::net::{TcpStream, tcp::OwnedWriteHalf};
use tokio::sync::{Notify, oneshot};

/// How many records go into one write.
const ROUND: usize = 64;
/// How many bytes a peer may fall behind the fastest before it is dropped.
const MAX_LAG: usize = 4 << 20;

struct Peer {
    stream: Arc<OwnedWriteHalf>,
    /// Tells its task that something waits, or that it has been dropped.
    nudge: Arc<Notify>,
    header: Vec<u8>,
    unsent: VecDeque<Arc<Waiting>>,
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
    fn write(&mut self) -> bool {
        let mut wrote = false;
        while self.is_behind() && !self.broken {
            let records = self.unsent.iter().take(ROUND).enumerate();
            let records = records.map(|(at, record)| &record.payload[if at == 0 { self.offset } else { 0 }..]);
            let slices: Vec<_> = std::iter::once(&self.header[..]).chain(records).map(IoSlice::new).collect();
            match self.stream.try_write_vectored(&slices) {
                Ok(size) => {
                    wrote = true;
                    self.offset += size - self.header.drain(..size.min(self.header.len())).len();
                    while let Some(sent) = self.unsent.pop_front_if(|first| first.payload.len() <= self.offset) {
                        self.offset -= sent.payload.len();
                        self.lag -= sent.payload.len();
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(_) => self.broken = true,
            }
        }
        wrote
    }
}

struct State {
    context: Context,
    header: Vec<u8>,
    backlog: Backlog,
    peers: Vec<Peer>,
    /// No peer is taking anything, so the input is not held back.
    down: bool,
    failure: Option<Error>,
}

struct Hub {
    state: Mutex<State>,
    progress: Condvar,
}

impl Hub {
    /// Sends at the pace of the fastest peer.
    fn pump(&self, state: &mut State) {
        let crowded = state.backlog.is_crowded();
        loop {
            if state.peers.iter_mut().map(Peer::write).filter(|wrote| *wrote).count() > 0 {
                state.down = false;
                self.progress.notify_all();
            }
            state.drop_lost_peers();
            if state.backlog.is_empty() || state.peers.iter().all(Peer::is_behind) {
                break;
            }
            for _ in 0..ROUND {
                let next = state.backlog.pop(&state.context.reporter).map_err(|error| state.failure = Some(error));
                let Ok(Some(record)) = next.map(|record| record.map(Arc::new)) else { break };
                for peer in &mut state.peers {
                    peer.lag += record.payload.len();
                    peer.unsent.push_back(record.clone());
                }
            }
        }
        if crowded {
            state.context.waker.wake();
        }
    }

    async fn serve(self: Arc<Self>, stream: Option<TcpStream>) {
        let Some(stream) = stream else { return self.state.lock().give_way() };
        let ((mut input, output), nudge) = (stream.into_split(), Arc::new(Notify::new()));
        let output = Arc::new(output);
        {
            let mut state = self.state.lock();
            let (stream, nudge, header) = (output.clone(), nudge.clone(), state.header.clone());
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
                room = async { tokio::time::timeout(PARTING, output.writable()).await }, if behind => match room {
                    Ok(result) => gone = result.is_err(),
                    Err(_) => self.state.lock().give_way(),
                },
            }
        }
    }
}

impl State {
    fn give_way(&mut self) {
        self.down = true;
        self.context.waker.wake();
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
                self.give_way();
            } else if !peer.unsent.is_empty() {
                let missed = peer.unsent.len();
                let message =
                    || format!("a peer that left or fell {} MiB behind missed {missed} records", MAX_LAG >> 20);
                self.context.reporter.warn("peer dropped", message);
            }
        }
    }
}

struct Endpoint {
    hub: Arc<Hub>,
    _worker: Worker,
}

pub(in crate::io) struct TcpSink {
    url: Url,
    listens: bool,
    encoder: Encoder,
    payload: Option<Payload>,
    /// Its own backlog, until an endpoint has it.
    backlog: Option<Backlog>,
    open: Option<(Context, Arc<Endpoint>)>,
    /// Tells the worker that the change has been accepted, so that a refused one meets no peer.
    go: Option<oneshot::Sender<()>>,
}

impl TcpSink {
    pub fn new(url: Url, listens: bool, encoder: Encoder, payload: Option<Payload>, backlog: Backlog) -> Self {
        Self { url, listens, encoder, payload, backlog: Some(backlog), open: None, go: None }
    }

    fn endpoint(&mut self, context: &Context) -> Result<Endpoint> {
        let backlog = self.backlog.take().ok_or_else(|| Error::new("it has been opened before"))?;
        let (url, reporter, context) = (self.url.clone(), context.reporter.clone(), context.clone());
        let state =
            State { context, header: Vec::new(), backlog, peers: Vec::new(), down: self.listens, failure: None };
        let hub = Arc::new(Hub { state: Mutex::new(state), progress: Condvar::new() });
        let ((go, accepted), served) = (oneshot::channel(), hub.clone());
        self.go = Some(go);
        let worker = Worker::start(|| {
            let listener = self.listens.then(|| tcp::bind(&url)).transpose()?;
            Ok(async move {
                let serve = move |stream| served.clone().serve(stream);
                match (accepted.await, listener) {
                    (Err(_), _) => {}
                    (_, Some(listener)) => tcp::accept(listener, reporter, b"", move |it, _| serve(Some(it))).await,
                    (_, None) => tcp::connect(url, reporter, serve).await,
                }
            })
        })?;
        Ok(Endpoint { hub, _worker: worker })
    }
}

impl Sink for TcpSink {
    fn blocks(&self) -> bool {
        false
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        let key = format!("{} {} {}", self.url, self.listens, context.reporter.name());
        self.open = Some((context.clone(), shared(context, &key, || self.endpoint(context))?));
        Ok(())
    }

    fn start(&mut self, _: SinkStart<'_>) -> Result<()> {
        let Some((context, endpoint)) = &self.open else { return Ok(()) };
        let mut state = endpoint.hub.state.lock();
        state.context = context.clone();
        state.header.clear();
        if self.payload.is_none() {
            self.encoder.header(&mut state.header);
        }
        if let Some(own) = self.backlog.take() {
            state.backlog.expire_as(&own);
        }
        let _ = self.go.take().map(|go| go.send(()));
        Ok(())
    }

    fn ready(&mut self) -> bool {
        self.open.iter().map(|(_, it)| it.hub.state.lock()).all(|state| state.down || !state.backlog.is_crowded())
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let Some((context, endpoint)) = &self.open else { return Ok(()) };
        let mut state = endpoint.hub.state.lock();
        for tuple in batch.iter() {
            let mut record = Vec::with_capacity(2 * tuple.bytes().len());
            match self.payload.as_mut().map(|payload| payload.write(tuple, &mut record)) {
                Some(true) => record.push(b'\n'),
                Some(false) => continue,
                None => self.encoder.encode(tuple, &mut record),
            }
            state.backlog.push(String::new(), record, &context.reporter)?;
        }
        state.backlog.expire(&context.reporter)?;
        endpoint.hub.pump(&mut state);
        state.nudge(None);
        state.failure.take().map_or(Ok(()), Err)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        // A replacement that holds the endpoint takes over its peers and its backlog.
        let Some((context, endpoint)) = self.open.take().filter(|(_, it)| Arc::strong_count(it) == 1) else {
            return Ok(());
        };
        let mut state = endpoint.hub.state.lock();
        while !state.backlog.is_empty() || state.peers.iter().any(Peer::is_behind) {
            if endpoint.hub.progress.wait_for(&mut state, PARTING).timed_out() {
                break;
            }
        }
        state.peers.iter_mut().for_each(|peer| peer.broken = true);
        state.drop_lost_peers();
        state.backlog.abandon(&context.reporter)?;
        state.failure.take().map_or(Ok(()), Err)
    }
}
