//! TCP in the conformance suite.

use crate::conformance::{Case, Counterpart, Link, Numbers, conforms, lines, numbers_in};
use crate::support::free_port;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};

const SOURCE: Case = Case {
    guarantee: "TCP",
    network: r#"stream r { int n; } r s = in("tcp://ADDRESS");"#,
    start: |_| Box::new(Peer::server()),
    ..Case::SOURCE
};

const LISTENING_SOURCE: Case = Case {
    network: r#"stream r { int n; } r s = in("tcp://ADDRESS", listen: true);"#,
    start: |_| Box::new(Peer::client()),
    ..SOURCE
};

const SINK: Case = Case {
    guarantee: "TCP",
    network: r#"out("tcp://ADDRESS", s);"#,
    start: |_| Box::new(Peer::server()),
    test: r#"give s {n: 7}; expect "tcp://ADDRESS" {"n": 7};"#,
    ..Case::SINK
};

const LISTENING_SINK: Case =
    Case { network: r#"out("tcp://ADDRESS", listen: true, s);"#, start: |_| Box::new(Peer::client()), ..SINK };

conforms!(source, SOURCE);
conforms!(listening_source, LISTENING_SOURCE);
conforms!(sink, SINK);
conforms!(listening_sink, LISTENING_SINK);

/// A server, or a client that connects again whenever it has no connection.
pub(super) struct Peer {
    is_behind_a_terminal: bool,
    listener: Option<TcpListener>,
    port: u16,
    /// Each with what it has brought.
    connections: Vec<(TcpStream, Vec<u8>)>,
    /// What closed connections brought.
    taken: Vec<u64>,
}

impl Peer {
    fn server() -> Self {
        let (listener, port) = crate::connectors::listener();
        listener.set_nonblocking(true).unwrap();
        Self { is_behind_a_terminal: false, listener: Some(listener), port, connections: Vec::new(), taken: Vec::new() }
    }

    pub(super) fn behind_a_terminal() -> Self {
        Self { is_behind_a_terminal: true, ..Self::server() }
    }

    fn client() -> Self {
        Self {
            is_behind_a_terminal: false,
            listener: None,
            port: free_port(),
            connections: Vec::new(),
            taken: Vec::new(),
        }
    }

    fn attend(&mut self) {
        while let Some(stream) = self.new_connection() {
            stream.set_nonblocking(true).and_then(|()| stream.set_nodelay(true)).unwrap();
            self.connections.push((stream, Vec::new()));
        }
        self.connections.retain_mut(|(stream, read)| {
            let is_open = stream.read_to_end(read).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
            if !is_open {
                self.taken.extend(numbers_in(&String::from_utf8_lossy(read)));
            }
            is_open
        });
    }

    fn new_connection(&self) -> Option<TcpStream> {
        match &self.listener {
            Some(listener) => listener.accept().ok().map(|(stream, _)| stream),
            None if self.connections.is_empty() => TcpStream::connect(("127.0.0.1", self.port)).ok(),
            None => None,
        }
    }
}

impl Counterpart for Peer {
    fn link(&self) -> Link {
        if self.is_behind_a_terminal {
            return Link::Serial(self.port);
        }
        if self.listener.is_some() { Link::Tcp(self.port) } else { Link::TcpListener(self.port) }
    }

    fn give(&mut self, numbers: Numbers) -> bool {
        self.attend();
        self.connections.last_mut().is_some_and(|(stream, _)| stream.write_all(lines(numbers).as_bytes()).is_ok())
    }

    fn taken(&mut self) -> Vec<u64> {
        self.attend();
        let open = self.connections.iter().flat_map(|(_, read)| numbers_in(&String::from_utf8_lossy(read)));
        self.taken.iter().copied().chain(open).collect()
    }
}
