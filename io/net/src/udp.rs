//! A socket that receives datagrams, and the count of those that the system had no room for.

use dsm_model::{Error, Result};
use socket2::SockRef;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use tokio::net::UdpSocket;

/// The room that is asked for. Linux gives at most `net.core.rmem_max`.
const RECEIVE_BUFFER: usize = 4 << 20;

/// Binds `host:port`, within a [`Worker`](crate::Worker).
pub fn bind(address: &str) -> Result<UdpSocket> {
    let socket = std::net::UdpSocket::bind(address)
        .and_then(|socket| socket.set_nonblocking(true).and_then(|()| UdpSocket::from_std(socket)))
        .map_err(|error| Error::io(format!("cannot listen on {address}"), &error))?;
    // A socket that refuses still works.
    let _ = SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER);
    Ok(socket)
}

/// How many datagrams the system has dropped for this socket. Only Linux tells, in the table that proc_net(5) describes.
pub fn drops(socket: &UdpSocket) -> Option<u64> {
    const INODE_COLUMN: usize = 9;
    const DROPS_COLUMN: usize = 12;
    let inode = std::fs::metadata(format!("/proc/self/fd/{}", socket.as_raw_fd())).ok()?.ino().to_string();
    let table = if socket.local_addr().ok()?.is_ipv4() { "/proc/net/udp" } else { "/proc/net/udp6" };
    let table = std::fs::read_to_string(table).ok()?;
    let row = table.lines().find(|row| row.split_whitespace().nth(INODE_COLUMN) == Some(&inode))?;
    row.split_whitespace().nth(DROPS_COLUMN)?.parse().ok()
}
