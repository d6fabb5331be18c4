//! UDP: one datagram is one message.

use crate::live::{Carrier, Claim, Destination, Inbox, Undelivered, shared};
use crate::location::Url;
use crate::message::{Incoming, Reader};
use dsm_net::Worker;
use dsm_runtime::{Context, Error, Intake, Poll, Result, Source};
use std::io;
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::Arc;

/// The most bytes that fit in a datagram over IPv4.
const MAX_DATAGRAM: usize = 65_507;

struct Endpoint {
    inbox: Inbox<Vec<u8>>,
    _worker: Worker,
}

pub(crate) struct UdpSource {
    url: Url,
    name: String,
    reader: Reader,
    claim: Claim,
    open: Option<(Context, Arc<Endpoint>)>,
}

impl UdpSource {
    pub fn new(url: Url, reader: Reader) -> Self {
        Self { name: url.to_string(), url, reader, claim: Claim::default(), open: None }
    }
}

impl Source for UdpSource {
    fn open(&mut self, context: &Context) -> Result<()> {
        let (address, reporter) = (self.url.authority(), context.reporter.clone());
        let endpoint = shared(context, &address, || {
            let (post, inbox) = Inbox::new();
            let worker = Worker::start(|| {
                let socket = UdpSocket::bind(&address)
                    .and_then(|it| it.set_nonblocking(true).and_then(|()| tokio::net::UdpSocket::from_std(it)))
                    .map_err(|error| Error::io(format!("cannot listen on {address}"), &error))?;
                Ok(async move {
                    let mut datagram = vec![0; 1 << 16];
                    loop {
                        match socket.recv(&mut datagram).await {
                            Ok(size) => post.send(datagram[..size].to_vec()).await,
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
        if self.claim.take(&endpoint.inbox, &self.name, context)? {
            intake.status(true);
        }
        self.claim.poll(&endpoint.inbox, intake, |payload, intake| {
            self.reader.read(Incoming { payload: &payload, ..Incoming::default() }, intake, &context.reporter).map(drop)
        })
    }

    fn is_fleeting(&self) -> bool {
        true
    }

    fn stop(&mut self) -> bool {
        self.claim.stop()
    }
}

pub(crate) fn destination(url: Url) -> Destination {
    Destination { location: url.to_string(), terms: String::new(), carrier: Box::new(move || Ok(carrier(url.clone()))) }
}

/// Sends each message as a datagram. The host is looked up again after a failure.
fn carrier(url: Url) -> Carrier {
    let mut route = None;
    Box::new(move |message| {
        if message.payload.len() > MAX_DATAGRAM {
            return Err(Undelivered::ForGood(format!("not sent: a datagram holds at most {MAX_DATAGRAM} bytes")));
        }
        let failed = |error| Undelivered::ForNow(format!("cannot send to {url}: {error}"));
        let (socket, peer) = route.take().map_or_else(|| find_route(&url), Ok).map_err(failed)?;
        socket.send_to(&message.payload, peer).map_err(failed)?;
        route = Some((socket, peer));
        Ok(())
    })
}

fn find_route(url: &Url) -> io::Result<(UdpSocket, SocketAddr)> {
    let peer = url.authority().to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound)?;
    Ok((UdpSocket::bind(if peer.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?, peer))
}
