//! Stands between dsm and a counterpart, on loopback, and makes the faults.

use super::{Fault, Link};
use crate::support::{eventually, free_port, terminal};
use parking_lot::Mutex;
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const HOST: &str = "127.0.0.1";
const CHUNK: usize = 64 << 10;

/// A line that no protocol allows.
pub const NONSENSE: &[u8] = b"\x00\xffnonsense\r\n";

/// That line, and one without an end that is past the limit of any message.
pub fn endless_nonsense() -> Vec<u8> {
    [NONSENSE, &vec![b'x'; 2 << 20]].concat()
}

/// Its thread ends when it is dropped.
pub struct Proxy {
    pub address: String,
    relay: Arc<Mutex<Relay>>,
}

impl Proxy {
    /// `None` for a link that has no place for one.
    pub fn before(link: Link, folder: &Path) -> Option<Self> {
        let port = free_port();
        let device = folder.join("tty");
        let (address, peer_port) = match link {
            Link::Tcp(peer_port) | Link::Udp(peer_port) => (format!("{HOST}:{port}"), peer_port),
            Link::Serial(peer_port) => (device.display().to_string(), peer_port),
            _ => return None,
        };
        let mut relay =
            Relay { link, port, device, peer_port, fault: None, front: None, wires: Vec::new(), contacts: 0 };
        relay.open();
        let relay = Arc::new(Mutex::new(relay));
        let weak = Arc::downgrade(&relay);
        std::thread::spawn(move || {
            while let Some(relay) = weak.upgrade() {
                relay.lock().step();
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        Some(Self { address, relay })
    }

    pub fn fail(&self, fault: Fault) {
        let mut relay = self.relay.lock();
        relay.fault = Some(fault);
        relay.contacts = 0;
        if fault == Fault::Down {
            relay.close();
        }
    }

    /// A connection that got nonsense is cut. A serial line stays, as it would after noise.
    pub fn mend(&self) {
        let mut relay = self.relay.lock();
        match relay.fault.take() {
            Some(Fault::Down) => relay.open(),
            Some(Fault::Nonsense) if matches!(relay.link, Link::Serial(_)) => {
                relay.wires.iter_mut().for_each(Wire::clear);
            }
            Some(Fault::Nonsense) => relay.wires.clear(),
            Some(Fault::Hang) | None => {}
        }
    }

    /// The TCP connections that are open hang for good, as after a peer's loss of power.
    pub fn abandon_connections(&self) {
        let mut relay = self.relay.lock();
        if matches!(relay.link, Link::Tcp(_)) {
            relay.wires.iter_mut().for_each(|wire| wire.abandon());
        }
    }

    /// Whether dsm has connected, sent a datagram or been given nonsense, since the start or the last fault began.
    pub fn was_reached(&self) -> bool {
        self.relay.lock().contacts > 0
    }
}

struct Relay {
    link: Link,
    port: u16,
    device: PathBuf,
    peer_port: u16,
    fault: Option<Fault>,
    /// What dsm reaches, unless the peer is down.
    front: Option<Front>,
    wires: Vec<Wire>,
    contacts: usize,
}

enum Front {
    Tcp(TcpListener),
    /// With a socket towards the counterpart for each of dsm's.
    Udp(UdpSocket, HashMap<SocketAddr, UdpSocket>),
    /// dsm's end is held open, so that the line lasts while dsm does not have it.
    Serial {
        _line: File,
    },
}

impl Relay {
    fn open(&mut self) {
        // A process that another test is starting may still hold a copy of the last socket.
        eventually("the proxy's port", || {
            self.front = self.bind().ok();
            self.front.is_some()
        });
    }

    fn bind(&mut self) -> std::io::Result<Front> {
        Ok(match self.link {
            Link::Udp(_) => {
                let socket = UdpSocket::bind((HOST, self.port))?;
                socket.set_nonblocking(true)?;
                Front::Udp(socket, HashMap::new())
            }
            Link::Serial(_) => {
                let (ours, line) = terminal();
                let mut settings = tcgetattr(&line)?;
                settings.make_raw();
                tcsetattr(&line, OptionalActions::Now, &settings)?;
                let name = rustix::pty::ptsname(&ours, Vec::new())?;
                std::os::unix::fs::symlink(&*name.to_string_lossy(), &self.device)?;
                self.wires.push(Wire::new(ours.into()));
                Front::Serial { _line: line }
            }
            _ => {
                let listener = TcpListener::bind((HOST, self.port))?;
                listener.set_nonblocking(true)?;
                Front::Tcp(listener)
            }
        })
    }

    fn close(&mut self) {
        if let Some(Front::Serial { .. }) = self.front.take() {
            std::fs::remove_file(&self.device).unwrap();
        }
        self.wires.clear();
    }

    fn step(&mut self) {
        match &self.front {
            Some(Front::Tcp(listener)) => {
                while let Ok((stream, _)) = listener.accept() {
                    stream.set_nodelay(true).unwrap();
                    self.wires.push(Wire::new(stream.into()));
                    self.contacts += 1;
                }
            }
            Some(Front::Udp(..)) => self.relay_datagrams(),
            Some(Front::Serial { .. }) | None => {}
        }
        let is_serial = matches!(self.link, Link::Serial(_));
        self.wires.retain_mut(|wire| match self.fault {
            _ if wire.is_abandoned => true,
            Some(Fault::Nonsense) => {
                self.contacts += 1;
                wire.babble()
            }
            Some(_) => true,
            None => wire.relay(self.peer_port) || is_serial,
        });
    }

    fn relay_datagrams(&mut self) {
        let Some(Front::Udp(front, backs)) = &mut self.front else { return };
        let mut buffer = [0; CHUNK];
        while let Ok((length, sender)) = front.recv_from(&mut buffer) {
            self.contacts += 1;
            let back = backs.entry(sender).or_insert_with(|| {
                let socket = UdpSocket::bind((HOST, 0)).unwrap();
                socket.set_nonblocking(true).unwrap();
                socket
            });
            let _ = match self.fault {
                None => back.send_to(&buffer[..length], (HOST, self.peer_port)),
                Some(Fault::Nonsense) => front.send_to(NONSENSE, sender),
                Some(_) => continue,
            };
        }
        for (sender, back) in backs {
            while let Ok(length) = back.recv(&mut buffer) {
                let _ = match self.fault {
                    None => front.send_to(&buffer[..length], sender),
                    Some(Fault::Nonsense) => front.send_to(NONSENSE, sender),
                    Some(_) => continue,
                };
            }
        }
    }
}

/// One stream of bytes, in both directions.
struct Wire {
    dsm: File,
    peer: Option<TcpStream>,
    to_dsm: VecDeque<u8>,
    to_peer: VecDeque<u8>,
    has_babbled: bool,
    is_abandoned: bool,
}

impl Wire {
    fn new(dsm: OwnedFd) -> Self {
        rustix::io::ioctl_fionbio(&dsm, true).unwrap();
        Self {
            dsm: dsm.into(),
            peer: None,
            to_dsm: VecDeque::new(),
            to_peer: VecDeque::new(),
            has_babbled: false,
            is_abandoned: false,
        }
    }

    fn clear(&mut self) {
        self.to_dsm.clear();
        self.to_peer.clear();
        self.has_babbled = false;
    }

    /// The counterpart is let go, so that it holds no lock or session for this connection.
    fn abandon(&mut self) {
        self.is_abandoned = true;
        self.peer = None;
    }

    /// Gives whether both ends are still there.
    fn relay(&mut self, peer_port: u16) -> bool {
        if self.peer.is_none() {
            self.peer = TcpStream::connect((HOST, peer_port)).ok().inspect(|stream| {
                stream.set_nodelay(true).and_then(|()| stream.set_nonblocking(true)).unwrap();
            });
        }
        let Some(peer) = &mut self.peer else { return false };
        let is_sending = pump(&mut self.dsm, &mut self.to_peer, peer);
        let is_answering = pump(peer, &mut self.to_dsm, &mut self.dsm);
        if !is_answering {
            self.peer = None;
        }
        is_sending && is_answering
    }

    /// Gives whether dsm is still there.
    fn babble(&mut self) -> bool {
        if !std::mem::replace(&mut self.has_babbled, true) {
            self.to_dsm = endless_nonsense().into();
        }
        let is_open = pump(&mut self.dsm, &mut self.to_peer, &mut std::io::sink());
        flush(&mut self.to_dsm, &mut self.dsm) && is_open
    }
}

/// Moves what can be moved without waiting. It gives `false` once an end has gone, and all that it sent is passed on.
fn pump(from: &mut impl Read, waiting: &mut VecDeque<u8>, to: &mut impl Write) -> bool {
    let mut buffer = [0; CHUNK];
    if waiting.is_empty() {
        match from.read(&mut buffer) {
            Ok(0) => return false,
            Ok(length) => waiting.extend(&buffer[..length]),
            Err(error) => return error.kind() == ErrorKind::WouldBlock,
        }
    }
    flush(waiting, to)
}

fn flush(waiting: &mut VecDeque<u8>, to: &mut impl Write) -> bool {
    while !waiting.is_empty() {
        match to.write(waiting.as_slices().0) {
            Ok(length) => drop(waiting.drain(..length)),
            Err(error) => return error.kind() == ErrorKind::WouldBlock,
        }
    }
    true
}
