//! UDP in the conformance suite.

use crate::conformance::{Case, Counterpart, Link, Numbers, conforms, lines, numbers_in};
use crate::support::free_port;
use std::net::UdpSocket;

const SOURCE: Case = Case {
    guarantee: "UDP",
    network: r#"stream r { int n; } r s = in("udp://ADDRESS");"#,
    start: |_| Box::new(Sender { socket: socket(), port: free_port() }),
    ..Case::SOURCE
};

const SINK: Case = Case {
    guarantee: "UDP",
    network: r#"out("udp://ADDRESS", s);"#,
    start: |_| Box::new(Receiver { socket: socket(), taken: Vec::new() }),
    test: r#"give s {n: 7}; expect "udp://ADDRESS" {"n": 7};"#,
    ..Case::SINK
};

conforms!(source, SOURCE);
conforms!(sink, SINK);

fn socket() -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_nonblocking(true).unwrap();
    socket
}

struct Sender {
    socket: UdpSocket,
    port: u16,
}

impl Counterpart for Sender {
    fn link(&self) -> Link {
        Link::UdpListener(self.port)
    }

    fn give(&mut self, numbers: Numbers) -> bool {
        lines(numbers).lines().all(|line| self.socket.send_to(line.as_bytes(), ("127.0.0.1", self.port)).is_ok())
    }
}

struct Receiver {
    socket: UdpSocket,
    taken: Vec<u64>,
}

impl Counterpart for Receiver {
    fn link(&self) -> Link {
        Link::Udp(self.socket.local_addr().unwrap().port())
    }

    fn taken(&mut self) -> Vec<u64> {
        let mut buffer = [0; 1024];
        while let Ok(length) = self.socket.recv(&mut buffer) {
            self.taken.extend(numbers_in(&format!("{}\n", String::from_utf8_lossy(&buffer[..length]))));
        }
        self.taken.clone()
    }
}
