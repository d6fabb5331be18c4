//! Reads the datagrams that come to an address.

use crate::live::{Inbox, InboxReader, shared};
use crate::location::Url;
use crate::message::{Incoming, MessageDecoder};
use dsm_net::Worker;
use dsm_runtime::{Context, Error, Intake, Poll, Result, Source};
use std::net::{IpAddr, UdpSocket};
use std::sync::Arc;

struct Endpoint {
    inbox: Inbox<(IpAddr, Vec<u8>)>,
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
        let reporter = context.reporter.clone();
        let endpoint = shared(context, &address, || {
            let (sender, inbox) = Inbox::new();
            let worker = Worker::start(|| {
                let socket = UdpSocket::bind(&address)
                    .and_then(|it| it.set_nonblocking(true).and_then(|()| tokio::net::UdpSocket::from_std(it)))
                    .map_err(|error| Error::io(format!("cannot listen on {address}"), &error))?;
                Ok(async move {
                    let mut datagram = vec![0; 1 << 16];
                    loop {
                        match socket.recv_from(&mut datagram).await {
                            Ok((size, peer)) => sender.send((peer.ip(), datagram[..size].to_vec())).await,
                            Err(error) => reporter.warn("unreceived", || format!("cannot receive: {error}")),
                        }
                    }
                })
            })?;
            Ok(Endpoint { inbox, _worker: worker })
        })?;
        self.open = Some((context.clone(), endpoint));
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let Some((context, endpoint)) = &self.open else { return Ok(Poll::Done) };
        if self.inbox_reader.take(&endpoint.inbox, &self.name, context)? {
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
        self.inbox_reader.stop()
    }
}
