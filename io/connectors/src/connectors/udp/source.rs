//! Reads the datagrams that come to an address.

use crate::live::{Inbox, InboxReader, InboxSender, shared};
use crate::location::Url;
use crate::message::{Incoming, MessageDecoder};
use dsm_net::{Worker, udp};
use dsm_runtime::{Context, Health, Intake, Poll, Reporter, Result, Source};
use parking_lot::Mutex;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::UdpSocket;
use tokio::sync::Notify;

/// How often the system's drops are counted while datagrams come.
const COUNT_EVERY: Duration = Duration::from_millis(250);

struct Socket {
    socket: UdpSocket,
    received: Notify,
    health: Health,
    /// That of the source which reads it now, and how many drops have been reported.
    account: Mutex<(Reporter, u64)>,
}

impl Socket {
    async fn receive(&self, sender: InboxSender<(IpAddr, Vec<u8>)>) {
        let mut datagram = vec![0; 1 << 16];
        loop {
            match self.socket.recv_from(&mut datagram).await {
                Ok((size, peer)) => {
                    self.received.notify_one();
                    sender.send((peer.ip(), datagram[..size].to_vec())).await;
                }
                Err(error) => self.account.lock().0.warn("unreceived", || format!("cannot receive: {error}")),
            }
        }
    }

    /// The system drops datagrams only while others wait, so a quiet socket needs no look.
    async fn watch_drops(&self) {
        loop {
            self.received.notified().await;
            tokio::time::sleep(COUNT_EVERY).await;
            self.count_drops();
        }
    }

    fn count_drops(&self) {
        let (reporter, reported) = &mut *self.account.lock();
        let Some(drops) = udp::drops(&self.socket).filter(|drops| drops > reported) else { return };
        let count = drops - std::mem::replace(reported, drops);
        self.health.note_loss(reporter.name(), count);
        reporter.warn_of("dropped", count, || {
            format!("datagrams that the system dropped, since they came faster than they were read: {count}")
        });
    }
}

struct Endpoint {
    inbox: Inbox<(IpAddr, Vec<u8>)>,
    socket: Arc<Socket>,
    _worker: Worker,
}

pub(crate) struct UdpSource {
    url: Url,
    name: String,
    decoder: MessageDecoder,
    inbox_reader: InboxReader,
    open: Option<(Context, Arc<Endpoint>)>,
}

impl UdpSource {
    pub fn new(url: Url, decoder: MessageDecoder) -> Self {
        Self { name: url.to_string(), url, decoder, inbox_reader: InboxReader::default(), open: None }
    }
}

impl Source for UdpSource {
    fn open(&mut self, context: &Context) -> Result<()> {
        let address = self.url.authority();
        let endpoint = shared(context, &address, || {
            let (sender, inbox) = Inbox::new();
            let (worker, socket) = Worker::start_with(|| {
                let socket = Arc::new(Socket {
                    socket: udp::bind(&address)?,
                    received: Notify::new(),
                    health: context.health.clone(),
                    account: Mutex::new((context.reporter.clone(), 0)),
                });
                let theirs = socket.clone();
                let task = async move {
                    tokio::join!(theirs.receive(sender), theirs.watch_drops());
                };
                Ok((task, socket))
            })?;
            Ok(Endpoint { inbox, socket, _worker: worker })
        })?;
        self.open = Some((context.clone(), endpoint));
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let Some((context, endpoint)) = &self.open else { return Ok(Poll::Done) };
        if self.inbox_reader.take(&endpoint.inbox, &self.name, context)? {
            endpoint.socket.account.lock().0 = context.reporter.clone();
            intake.status(true);
        }
        self.inbox_reader.poll(&endpoint.inbox, intake, |(peer, payload), intake| {
            intake.sent_by(&peer.to_canonical().to_string());
            self.decoder
                .read(Incoming { payload: &payload, ..Incoming::default() }, intake, &context.reporter)
                .map(drop)
        })
    }

    fn is_fleeting(&self) -> bool {
        true
    }

    fn stop(&mut self) -> bool {
        self.open.iter().for_each(|(_, endpoint)| endpoint.socket.count_drops());
        self.inbox_reader.stop()
    }
}
