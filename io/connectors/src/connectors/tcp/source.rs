//! Reads records from TCP peers. Each has a decoder of its own, so none can garble another's records.

use crate::live::tcp;
use crate::live::{Inbox, InboxReader, InboxSender, PeerHealth, UnseenKeys, shared};
use crate::location::Url;
use dsm_formats::{Ambiguity, DecodeError, Decoder, Reading, Step};
use dsm_net::Worker;
use dsm_net::tcp::Place;
use dsm_runtime::tuple::Origin;
use dsm_runtime::{Context, Intake, Poll, Reporter, Result, Source};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::sync::oneshot;

const CHUNK: usize = 16 << 10;

enum Event {
    /// Dropping `connection` hangs up on the peer.
    Opened {
        name: String,
        address: String,
        connection: oneshot::Sender<()>,
    },
    Bytes(Vec<u8>),
    Closed,
    /// The connection broke, or could not be made.
    Broken,
}

struct Peer {
    name: String,
    /// Its IP address.
    address: String,
    decoder: Decoder,
    ambiguity: Option<Ambiguity>,
    _connection: oneshot::Sender<()>,
}

struct Endpoint {
    inbox: Inbox<(u64, Event)>,
    peers: Mutex<BTreeMap<u64, Peer>>,
    _worker: Worker,
}

pub(crate) struct TcpSource {
    url: Url,
    name: String,
    listens: bool,
    reading: Arc<Reading>,
    context: Option<Context>,
    inbox_reader: InboxReader,
    unseen_keys: UnseenKeys,
    endpoint: Option<Arc<Endpoint>>,
    /// Tells the connection's task that the change has been accepted, so that a refused one connects to nobody.
    go: Option<oneshot::Sender<()>>,
}

impl TcpSource {
    /// `name` stands for the peer that it connects to in reports.
    pub fn new(url: Url, name: String, listens: bool, reading: Arc<Reading>) -> Self {
        Self {
            url,
            name,
            listens,
            reading,
            context: None,
            inbox_reader: InboxReader::default(),
            unseen_keys: UnseenKeys::default(),
            endpoint: None,
            go: None,
        }
    }
}

impl Source for TcpSource {
    fn open(&mut self, context: &Context) -> Result<()> {
        let url = self.url.clone();
        let name = self.name.clone();
        let reporter = context.reporter.clone();
        let key = if self.listens { url.authority() } else { format!("{url} {}", reporter.name()) };
        self.endpoint = Some(shared(context, &key, || {
            let (sender, inbox) = Inbox::new();
            let mut id = 0;
            let mut serve = move |stream, name, place| {
                id += 1;
                receive(stream, id, name, place, sender.clone())
            };
            let worker = if self.listens {
                let serve = move |stream, name, place| serve(Some(stream), name, place);
                Worker::start(|| Ok(tcp::accept(dsm_net::tcp::bind(&url.authority())?, reporter, b"", serve)))
            } else {
                let (go, accepted) = oneshot::channel();
                self.go = Some(go);
                let health = PeerHealth::new(context);
                Worker::start(|| {
                    Ok(async move {
                        if accepted.await.is_ok() {
                            let serve = move |stream| serve(stream, name.clone(), Place::default());
                            tcp::connect(url, reporter, health, serve).await;
                        }
                    })
                })
            };
            Ok(Endpoint { inbox, peers: Mutex::default(), _worker: worker? })
        })?);
        self.context = Some(context.clone());
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let (Some(context), Some(endpoint)) = (&self.context, &self.endpoint) else { return Ok(Poll::Done) };
        let mut peers = endpoint.peers.lock();
        let reporter = &context.reporter;
        if self.inbox_reader.take(&endpoint.inbox, &self.name, context)? {
            let _ = self.go.take().map(|go| go.send(()));
            peers.retain(|_, peer| peer.read_as(&self.reading, reporter));
            if self.listens || !peers.is_empty() {
                intake.status(!peers.is_empty());
            }
        }
        let poll = self.inbox_reader.poll(&endpoint.inbox, intake, |(id, event), intake| {
            if let Some(peer) = peers.get_mut(&id).filter(|_| self.reading.is_live) {
                peer.decoder.arrived(intake.now());
            }
            let stays = match (event, peers.get_mut(&id)) {
                (Event::Opened { name, address, connection }, _) => {
                    let decoder = Decoder::new(&self.reading, &name);
                    peers.insert(id, Peer { name, address, decoder, ambiguity: None, _connection: connection });
                    true
                }
                (Event::Bytes(bytes), Some(peer)) => {
                    peer.decoder.feed(&bytes);
                    peer.decode(intake, &mut self.unseen_keys, reporter)?
                }
                (Event::Closed, Some(peer)) => {
                    peer.decoder.end();
                    peer.decode(intake, &mut self.unseen_keys, reporter).map(|_| false)?
                }
                (Event::Broken, Some(peer)) => peer.cut_off(intake).map(|()| false)?,
                (_, None) => false,
            };
            if !stays {
                peers.remove(&id);
            }
            intake.status(!peers.is_empty());
            Ok(())
        })?;
        if poll == Poll::Done && Arc::strong_count(endpoint) == 1 {
            peers.values().try_for_each(|peer| peer.cut_off(intake))?;
        }
        drop(peers);
        self.endpoint.take_if(|_| poll == Poll::Done);
        Ok(poll)
    }

    fn polls_on_any_thread(&self) -> bool {
        true
    }

    fn is_fleeting(&self) -> bool {
        true
    }

    fn stop(&mut self) -> bool {
        self.inbox_reader.stop()
    }
}

impl Peer {
    /// Goes on under another declaration, with the header and the part of a record that it has sent. Returns whether it can.
    fn read_as(&mut self, reading: &Arc<Reading>, reporter: &Reporter) -> bool {
        let old = std::mem::replace(&mut self.decoder, Decoder::new(reading, &self.name));
        self.ambiguity = None;
        self.decoder.succeed(old).map_err(|error| reporter.warn("hung up", || format!("{error}; hanging up"))).is_ok()
    }

    /// Admits the whole records, and returns whether more can follow.
    fn decode(&mut self, intake: &mut Intake, unseen_keys: &mut UnseenKeys, reporter: &Reporter) -> Result<bool> {
        intake.sent_by(&self.address);
        loop {
            let step = match self.step() {
                Ok(step) => step,
                Err(error) => return self.reject(&format!("{error}; hanging up"), intake).map(|()| false),
            };
            self.decoder.report(step, intake, reporter)?;
            match step {
                Step::Tuple | Step::Flawed => {
                    intake.admit(self.decoder.tuple(), || self.decoder.origin())?;
                    unseen_keys.note(&self.decoder, reporter);
                }
                Step::Ambiguity(ambiguity) => self.ambiguity = Some(ambiguity),
                Step::Reject => {}
                Step::Starved | Step::End => return Ok(step == Step::Starved),
            }
        }
    }

    fn step(&mut self) -> Result<Step, DecodeError> {
        if let Some(ambiguity) = self.ambiguity
            && !self.decoder.settle_in_stream(ambiguity)?
        {
            return Ok(Step::Starved);
        }
        self.ambiguity = None;
        self.decoder.step()
    }

    fn cut_off(&self, intake: &mut Intake) -> Result<()> {
        if self.decoder.has_rest() { self.reject("the connection ended within a record", intake) } else { Ok(()) }
    }

    fn reject(&self, reason: &str, intake: &mut Intake) -> Result<()> {
        let raw = String::from_utf8_lossy(&self.decoder.rest()).into_owned();
        intake.reject(&Origin { source: self.name.as_str().into(), line: None, raw }, reason)
    }
}

async fn receive(stream: Option<TcpStream>, id: u64, name: String, place: Place, sender: InboxSender<(u64, Event)>) {
    let Some(mut stream) = stream else { return sender.send((id, Event::Broken)).await };
    let ((connection, mut hung_up), mut chunk) = (oneshot::channel(), vec![0; CHUNK]);
    sender.send((id, Event::Opened { name, address: tcp::sender(&stream), connection })).await;
    let mut has_spoken = false;
    let last = loop {
        tokio::select! {
            read = stream.read(&mut chunk) => match read {
                Ok(0) => break Event::Closed,
                Ok(size) => sender.send_and_work((id, Event::Bytes(chunk[..size].to_vec()))).await,
                Err(_) => break Event::Broken,
            },
            _ = &mut hung_up => return,
            () = place.taken(has_spoken) => break Event::Broken,
        }
        has_spoken = true;
    };
    sender.send((id, last)).await;
}
