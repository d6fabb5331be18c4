//! Sends each message as a datagram.

use crate::delivery::{Destination, SendError, Transport};
use crate::location::Url;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};

/// The most bytes that fit in a datagram over IPv4.
const MAX_DATAGRAM: usize = 65_507;

pub(crate) fn destination(url: Url) -> Destination {
    Destination::new(url.to_string(), move || Ok(transport(url.clone())))
}

/// The host is looked up again after a failure.
fn transport(url: Url) -> Transport {
    let mut route = None;
    Box::new(move |message| {
        if message.payload.len() > MAX_DATAGRAM {
            return Err(SendError::Permanent(format!("not sent: a datagram holds at most {MAX_DATAGRAM} bytes")));
        }
        let failed = |error| SendError::Transient(format!("cannot send to {url}: {error}"));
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
